"""MCP servers for the tests: the scripted one of mcp_mock.py, set up for an agent, and real ones."""

import json
import queue
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Handler, Server
from mcp_conformance import find_peer
from mcp_mock import Script

MOCK = Path(__file__).with_name("mcp_mock.py")


def add_server(agent, name, definition, folder=None):
    path = (folder or agent.home) / ".mcp.json"
    servers = json.loads(path.read_text())["mcpServers"] if path.exists() else {}
    path.write_text(json.dumps({"mcpServers": servers | {name: definition}}))


class Scripted:
    def __init__(self, agent, name, options):
        self.folder = agent.home.parent / f"server-{name}"
        self.folder.mkdir()
        self.set(**options)

    def set(self, **options):
        """For its next start."""
        (self.folder / "options.json").write_text(json.dumps(options))

    @property
    def log(self):
        path = self.folder / "log.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    @property
    def pids(self):
        return [entry["pid"] for entry in self.log if "pid" in entry]

    @property
    def methods(self):
        return [entry["method"] for entry in self.log if "method" in entry]

    def got(self, method):
        return [entry for entry in self.log if entry.get("method") == method]


class Local(Scripted):
    """On stdio. `more` adds to its entry in .mcp.json."""

    def __init__(self, agent, name="s", more=None, **options):
        super().__init__(agent, name, options)
        self.definition = {"command": sys.executable, "args": ["-IS", str(MOCK), str(self.folder)]} | (more or {})
        add_server(agent, name, self.definition)


class _Handler(Handler):
    def reply(self, status, body=b"", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.send_head(status, {"Content-Length": len(body)} | headers)
        self.wfile.write(body)

    def start_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Connection", "close")
        if self.server.owner.session:
            self.send_header("Mcp-Session-Id", self.server.owner.session)
        self.end_headers()

    def send_event(self, message):
        self.wfile.write(f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n".encode())

    def do_DELETE(self):
        self.server.owner.script.log({"method": "DELETE", "session": self.headers["Mcp-Session-Id"]})
        self.reply(200)

    def do_GET(self):
        remote = self.server.owner
        if not remote.endpoint:
            return self.reply(405)
        self.start_stream()
        remote.stream = stream = queue.Queue()
        self.wfile.write(f"event: endpoint\ndata: {remote.endpoint}\n\n".encode())
        while message := stream.get():
            self.send_event(message)

    def do_POST(self):
        remote = self.server.owner
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        remote.script.log(message | {"headers": {name.lower(): value for name, value in self.headers.items()}})
        if remote.intercept(self, message):
            return
        if remote.endpoint:
            self.reply(202 if self.path == remote.endpoint else 404)
            if self.path == remote.endpoint:
                remote.script.handle(message, remote.stream.put)
        elif message.get("method") == "initialize":
            remote.session = f"session-{len(remote.got('initialize'))}"
            self.answer(message)
        elif not remote.script.modern and self.headers["Mcp-Session-Id"] != (remote.session or ""):
            self.reply(404 if self.headers["Mcp-Session-Id"] else 400, b"no such session")
        else:
            self.answer(message)

    def answer(self, message):
        script = self.server.owner.script
        if "id" not in message or "method" not in message:
            script.handle(message, None)
            self.reply(202)
        elif message["method"].endswith("/list"):
            script.handle(message, lambda reply: self.reply(200, json.dumps(reply).encode()))
        else:
            self.start_stream()
            script.handle(message, self.send_event)
            self.rfile.read()
            script.log({"method": "hung up", "id": message["id"]})


class Remote(Scripted):
    """On streamable HTTP, or with `endpoint` on HTTP+SSE. `intercept` may answer a POST itself, and return True."""

    def __init__(self, agent, name="s", more=None, endpoint=None, **options):
        super().__init__(agent, name, options)
        self.script, self.endpoint, self.session, self.stream = Script(self.folder), endpoint, None, queue.Queue()
        self.intercept = lambda handler, message: False
        self.server = Server(_Handler, self)
        self.url = f"{self.server.url}/mcp"
        add_server(agent, name, {"url": self.url} | (more or {}))

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.stream.put(None)
        self.server.stop()


def npm_peer(name, major=18):
    return find_peer(name, major) or pytest.skip(f"needs {name} from 'scripts/setup --test', and Node {major}")


def start_serving(agent, *flags):
    """Runs `llm-agent mcp serve` on HTTP, and gives the process and its URL."""
    process = agent.start("mcp", "serve", "--listen", "127.0.0.1:0", *flags, stdout=subprocess.PIPE)
    return process, process.stdout.readline().strip()
