"""The folders of a release's samples, with today's programs around them.

Stored files name their workspace, a key file and a provider's address. Rewriting those would make them other files than
the ones that the release wrote. So they are always made and opened at one path, under a lock."""

import base64
import fcntl
import hmac
import json
import os
import re
import shutil
import tarfile
import time
import urllib.request
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from agents import Agent, Mock
from harness import Daemon, wait_for
from memories import Dreamer
from pulling import isolated_environment
from redis_server import RedisServer
from scripted_provider import Received, finish, tool_call, whole
from tasks import Service
from web import CHAT, chat

PLACE = Path("/tmp/llmd-promises")
# Its port is below those that the system hands out. The samples name it too.
HOST, PORT = "127.77.0.1", 18431
KEPT = ["llmd", "node", "agent", "queue", "work", "files", "redis"]
ARCHIVE = "state.tar.xz"
# The disk cache knows its model by the file's time, of which an archive loses the last digits.
MODEL_TIME = 1_700_000_000


def _embed(text: str) -> list[float]:
    """Texts are close if their words start alike. So a search finds by meaning what it would not by keywords."""
    vector = [0.01] * 64
    for start in re.findall(r"\b(\w{4})\w*", text.lower()):
        vector[zlib.crc32(start.encode()) % len(vector)] += 1
    return vector


def _answer_as_mcp_server(message: dict[str, Any]) -> Any:
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop"}},
        "tools/list": {"tools": [{"name": "price", "description": "Of a tea.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "4 euros"}]},
    }
    if "id" not in message:
        return whole(b"", 202)
    known = message["method"] in results
    reply = {"result": results[message["method"]]} if known else {"error": {"code": -32601, "message": "Unknown."}}
    return whole({"jsonrpc": "2.0", "id": message["id"]} | reply)


class Place:
    """`outside` is the provider, the MCP server and the chat platform in one."""

    def __init__(self, prefix: Path, cleanup: ExitStack) -> None:
        self.prefix, self.cleanup = prefix, cleanup
        self.outside = cleanup.enter_context(Mock(host=HOST, port=PORT))
        self.outside.models = ["m", "e"]
        self.dreamer = Dreamer(self.outside, {"bakery": ("Ana lives behind the bakery.", "fact")})
        # The model's next replies. The mock's own scripts would also go to requests for embeddings.
        self.replies: deque[Any] = deque()
        self.outside.respond = self._respond
        self.daemons = cleanup.enter_context(ExitStack())
        self.daemon = self.make_daemon("llmd")
        self.agent = Agent(self.daemon, PLACE)
        cleanup.callback(self.agent.close)

    def _respond(self, request: Received) -> Any:
        if request.path == "/mcp":
            return _answer_as_mcp_server(request.body)
        if request.path == "/replies":
            return whole({})
        if request.path.endswith("/embeddings"):
            vectors = [{"index": i, "embedding": _embed(text)} for i, text in enumerate(request.body["input"])]
            return whole({"data": vectors, "usage": {"prompt_tokens": 1}})
        return self.replies.popleft() if self.replies else self.dreamer.respond(request)

    def call_tools(self, *calls: tuple[str, dict[str, Any]]) -> None:
        self.replies.append([*(tool_call(*call, index=i) for i, call in enumerate(calls)), finish("tool_calls")])

    def received(self, path: str) -> list[Any]:
        return [request.body for request in self.outside.requests if request.path.endswith(path)]

    def make_daemon(self, name: str, like: str = "") -> Daemon:
        """It is not started yet, and may get the configuration of the home `like`. Its Hub is `outside`."""
        config = PLACE / (like or name) / "llmd.conf"
        env = isolated_environment(PLACE / "home", self.outside.url) | {"TZ": "UTC"}
        daemon = Daemon(self.prefix, PLACE / name, config.read_text() if config.exists() else "", env=env)
        self.daemons.callback(daemon.stop)
        return daemon

    def start_node(self, name: str, like: str = "") -> Daemon:
        node = self.make_daemon(name, like)
        node.start()
        wait_for(lambda: node.call("GetStatus")["cluster"]["connected"])
        return node

    def start_redis(self) -> RedisServer:
        (PLACE / "redis").mkdir(exist_ok=True)
        server: RedisServer = self.cleanup.enter_context(RedisServer(PLACE / "redis", "--rdbcompression", "no"))
        return server

    def use_redis(self) -> None:
        """From now on the agent is the one whose tasks and runs are in Redis."""
        self.agent.env["LLM_AGENT_HOME"] = str(PLACE / "queue")

    def report(self, command: str) -> Any:
        """What a command prints with --json. No word of it has a space."""
        program, *words = command.split()
        run = self.daemon.llmctl if program == "llmctl" else self.agent.run
        return json.loads(run(*words, "--json").stdout)

    def chat(self, key: str, text: str, **fields: Any) -> Any:
        """The body of the reply, be it an error."""
        route = ["--noproxy", "*", "--unix-socket", self.daemon.home / "http.sock", f"http://localhost{CHAT}"]
        request = ["--header", f"Authorization: Bearer {key}", "--json", json.dumps(chat(text, **fields))]
        return json.loads(self.daemon.run("curl", "--disable", "--silent", "--show-error", *route, *request).stdout)

    def serve(self) -> Service:
        service = Service(self.agent)
        service.wait_line("channel chat is connected")
        return service

    def say_in_chat(self, sender: str, text: str) -> None:
        """Through the webhook. Returns once all is answered."""
        body = json.dumps({"type": "message", "sender": sender, "text": text})
        id, now = text.split()[0], int(time.time())
        secret = base64.b64decode((self.agent.home / "webhook.secret").read_text().removeprefix("whsec_"))
        signature = base64.b64encode(hmac.digest(secret, f"{id}.{now}.{body}".encode(), "sha256")).decode()
        headers = {"webhook-id": id, "webhook-timestamp": str(now), "webhook-signature": f"v1,{signature}"}
        address = self.report("llm-agent channel list")[0]["detail"]
        request = urllib.request.Request(f"http://{address}/", body.encode(), headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        wait_for(lambda: (state := self.report("llm-agent channel list")[0])["inbox"] == state["outbox"] == 0)

    def fix_model_times(self) -> None:
        for path in PLACE.rglob("*.gguf"):
            os.utime(path, (MODEL_TIME, MODEL_TIME))

    def list_files(self) -> list[str]:
        """No daemon may be running: its temporary files come and go."""
        paths = [path for name in KEPT for path in (PLACE / name).rglob("*") if path.is_file()]
        return sorted(str(path.relative_to(PLACE)) for path in paths if path.name != "redis.log")

    def pack(self, release: Path) -> None:
        """An archive keeps modes and times, which git does not."""
        with tarfile.open(release / ARCHIVE, "w:xz") as archive:
            for name in self.list_files():
                entry = archive.gettarinfo(PLACE / name, name)
                entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
                with (PLACE / name).open("rb") as file:
                    archive.addfile(entry, file)

    def unpack(self, release: Path) -> None:
        """The files become ours."""
        with tarfile.open(release / ARCHIVE) as archive:
            for entry in archive:
                path, content = PLACE / entry.name, archive.extractfile(entry)
                assert content and ".." not in path.parts and path.is_relative_to(PLACE)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())
                path.chmod(entry.mode)
                os.utime(path, (entry.mtime, entry.mtime))


@contextmanager
def occupy(prefix: Path) -> Iterator[Place]:
    """An empty Place, as soon as no other process has it."""
    with ExitStack() as cleanup:
        lock = os.open(PLACE.parent, os.O_RDONLY)
        cleanup.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(PLACE, ignore_errors=True)
        PLACE.mkdir(mode=0o700)
        cleanup.callback(shutil.rmtree, PLACE)
        yield Place(prefix, cleanup)
