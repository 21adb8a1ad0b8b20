"""What the stand-ins for chat platforms share. chat_platforms.py has one for each.

    platform.say("Hi")                      # from OWNER, in their direct chat
    assert platform.next().text == "Hello"  # what a reader sees of the bot's next message

A request that breaks the platform's rules is refused, and also lands in `faults`, which fails the test."""

import itertools
import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from harness import wait_for
from loopback import Handler, Server
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

OWNER, GUEST, STRANGER, GROUP = "1001", "1002", "1003", "-500"


@dataclass
class Said:
    """A person's message. `file` is a name and bytes."""

    id: int
    text: str
    sender: str
    group: str | None
    addressed: bool
    file: tuple | None


@dataclass
class Sent:
    """The bot's message. `chat` is a person's id, or "group:" and a group's."""

    chat: str
    text: str
    is_plain: bool = False
    key: str | None = None
    raw: object = None
    time: float = 0


@dataclass
class Request:
    path: str
    query: dict
    headers: object
    raw: bytes

    @property
    def body(self):
        if "x-www-form-urlencoded" in self.headers.get("Content-Type", ""):
            return dict(parse_qsl(self.raw.decode()))
        return json.loads(self.raw or "{}")


class _Handler(Handler):
    def do_POST(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        request = Request(url.path, dict(parse_qsl(url.query)), self.headers, self.rfile.read(size))
        if len(request.raw) < size:
            raise ConnectionResetError
        try:
            status, body, headers = (*self.server.owner.answer(request), {})[:3]
        except Exception as error:
            self.server.owner.faults.append(f"{request.path}: {error!r}")
            status, body, headers = 400, {}, {}
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json; charset=utf-8"
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_head(status, {"Content-Type": kind, "Content-Length": len(body)} | headers)
        self.wfile.write(body)

    do_GET = do_POST


class StandIn:
    """`tls` is a server's SSLContext, and `host` the name by which clients know it."""

    name, id, secret = None, "app-1", "s3cret-0123456789"
    has_socket = has_acks = True
    has_keys = False  # for idempotency

    def __init__(self, tls=None, host="127.0.0.1"):
        self.sent, self.attempts, self.acks, self.faults, self.files = [], [], [], [], {}
        # What becomes of the next attempts to send: None, "limit", "markup", "gone", "glitch" or "lost answer".
        self.script, self.judge = deque(), lambda sent: None
        self.ids, self.n_read, self.n_connections, self.n_pings = itertools.count(1), 0, 0, 0
        self.socket, self.token = None, "token-1"

        self.http = Server(_Handler, self, tls)
        self.url = f"http{'s' * bool(tls)}://{host}:{self.http.server_port}"
        if self.has_socket:
            self.sockets = serve(self._serve, "127.0.0.1", 0, ssl=tls, ping_interval=None, close_timeout=1)
            self.socket_url = f"ws{'s' * bool(tls)}://{host}:{self.sockets.socket.getsockname()[1]}"
            threading.Thread(target=self.sockets.serve_forever, daemon=True).start()

    def _serve(self, connection):
        try:
            with suppress(ConnectionClosed):
                url = urlsplit(connection.request.path)
                if self.greet(connection, dict(parse_qsl(url.query))):
                    self.socket = connection
                    self.n_connections += 1
                    for frame in connection:
                        self.hear(connection, frame)
        except Exception as error:
            self.faults.append(repr(error))

    def push(self, frame):
        wait_for(lambda: self.socket).send(frame if isinstance(frame, bytes) else json.dumps(frame))

    def take_socket(self):
        """What is pushed after this waits for the next connection."""
        connection, self.socket = wait_for(lambda: self.socket), None
        return connection

    def hang_up(self):
        connection = self.take_socket()
        connection.socket.shutdown(socket.SHUT_RDWR)

    def forget_client(self):
        self.socket = None

    def settings(self):
        return f"url = {self.url}\nid = {self.id}\n"

    def say(self, text, sender=OWNER, group=None, addressed=True, file=None):
        said = Said(next(self.ids), text, sender, group, addressed, file)
        if file:
            self.files[f"f{said.id}"] = file
        self.deliver(said)
        return said

    def take(self, sent):
        """Gives the fault that the platform must answer with, if any."""
        assert sent.text.strip(), "the message is empty"
        sent.time = time.monotonic()
        self.attempts.append(sent)
        fault = self.script.popleft() if self.script else self.judge(sent)
        if fault in (None, "lost answer") and not (sent.key and any(sent.key == old.key for old in self.sent)):
            self.sent.append(sent)
        return "glitch" if fault == "lost answer" else fault

    def next(self):
        wait_for(lambda: len(self.sent) > self.n_read or self.faults)
        assert self.faults == []
        self.n_read += 1
        return self.sent[self.n_read - 1]

    def texts(self, chat):
        return [sent.text for sent in self.sent if sent.chat == chat]

    def stop(self):
        self.http.stop()
        if self.has_socket:
            self.sockets.shutdown()

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.stop()
        assert self.faults == []


class Gateway:
    """`llm-agent serve` with one channel, named "c", whose owner and guest are paired."""

    def __init__(self, agent, platform, settings="", secret=None, env=None):
        self.agent, self.platform, self.env, self.process = agent, platform, env, None
        self.log_path = agent.home / "serve.log"
        self.log_path.touch()
        (agent.home / "secret").write_text(f"{secret or platform.secret}\r\n")
        (agent.home / "app-token").write_text("xapp-1")
        # A dream would take the answers that a test has scripted.
        agent.configure("[serve]\ndream_every = 0\nreindex_every = 0")
        channel = f"[channel c]\nplatform = {platform.name}\nmodel = up/m\nsecret_file = secret\n"
        agent.configure(channel + platform.settings() + settings)
        agent.run("channel", "pair", f"c:{OWNER}", "--owner")
        agent.run("channel", "pair", f"c:{GUEST}")

    @property
    def state(self):
        return self.agent.json("channel", "list")[0]

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self, until="channel c is connected"):
        self.platform.forget_client()
        with self.log_path.open("w") as log:
            self.process = self.agent.start("serve", stderr=log, env=self.env)
        wait_for(lambda: until in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.platform.gateway = self
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0, self.log
        assert "Sanitizer" not in self.log and "runtime error:" not in self.log, self.log

    def settle(self):
        """Waits until all that was acknowledged is answered."""
        wait_for(lambda: (state := self.state)["inbox"] == state["outbox"] == 0)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        if self.process and self.process.poll() is None:
            self.stop()
        print(self.log)
