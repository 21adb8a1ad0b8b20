"""A server on loopback that speaks OpenAI's and Anthropic's APIs, whose answers a test scripts. It records requests.

    def test_something(start_daemon, provider):
        daemon = start_daemon()
        provider.add_to(daemon)  # its models are now up/ANYTHING
        provider.script(reasoning("Hm."), "Hel", "lo", tool_call("get", '{"a"', ": 1}"), usage(10, 4))
        assert daemon.ask("Hi", model="up/m").text == "Hello"
        assert provider.last["messages"] == [{"role": "user", "content": "Hi"}]

Each call of script() answers one request. Its steps are:

    a str           a piece of text
    a dict          a chunk, as it is; reasoning(), delta(), finish() and usage() make them
    a list          more steps; tool_call() makes one
    bytes           exactly these bytes
    a Hold          waits until the test releases it, its seconds have passed, or llmd hangs up
    CUT             breaks the connection
    END             ends the body in order, but with no finish reason and no [DONE]

Unless the steps say otherwise, the stream ends with the finish reason "stop" and [DONE]. A single whole() or failure()
stands for an answer that is no stream. llmd does not retry a failure(), but it does retry a glitch(), and a stream
that breaks before any output.

After add_to(daemon, preset="anthropic") the stream is Anthropic's. Its steps are the same, but a dict is an event;
thinking(), redacted(), tool_use() and stop() make them. The first and last events are added, and blocks are numbered.
"""

import itertools
import json
import math
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message

from loopback import Handler, Server

CUT, END = object(), object()
_call_numbers = itertools.count(1)


def delta(**fields):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": fields}]}


def reasoning(text):
    return delta(reasoning_content=text)


def tool_call(name, *pieces, index=0, id=None):
    """`pieces` are those of the arguments' text; a dict stands for its JSON."""
    first = {"index": index, "id": id or f"call_{next(_call_numbers)}", "type": "function"}
    texts = [piece if isinstance(piece, str) else json.dumps(piece) for piece in pieces]
    return [delta(tool_calls=[first | {"function": {"name": name, "arguments": ""}}])] + [
        delta(tool_calls=[{"index": index, "function": {"arguments": text}}]) for text in texts
    ]


def finish(reason, **fields):
    return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason} | fields]}


def usage(prompt, output, cached=0, reasoning=0):
    details = {
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
    return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": output} | details}


@dataclass
class Whole:
    body: bytes
    status: int
    headers: dict


def whole(body, status=200, headers=None):
    """`body` is bytes, or else goes as JSON."""
    return Whole(body if isinstance(body, bytes) else json.dumps(body).encode(), status, headers or {})


def glitch(status, message="It went wrong.", headers=None, **details):
    return whole({"error": {"message": message} | details}, status, headers)


def failure(status, message="It went wrong.", headers=None, **details):
    return glitch(status, message, {"x-should-retry": "false"} | (headers or {}), **details)


def _block(start, *deltas):
    return [
        {"type": "content_block_start", "content_block": start},
        [{"type": "content_block_delta", "delta": delta} for delta in deltas],
        {"type": "content_block_stop"},
    ]


def thinking(*pieces, signature):
    deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces]
    start = {"type": "thinking", "thinking": "", "signature": ""}
    return _block(start, *deltas, {"type": "signature_delta", "signature": signature})


def redacted(data):
    return _block({"type": "redacted_thinking", "data": data})


def tool_use(name, *pieces, id=None):
    start = {"type": "tool_use", "id": id or f"toolu_{next(_call_numbers)}", "name": name, "input": {}}
    return _block(start, *({"type": "input_json_delta", "partial_json": piece} for piece in pieces))


def message_start(**usage):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    return {"type": "message_start", "message": message | {"usage": {"input_tokens": 3, "output_tokens": 1} | usage}}


def stop(reason, sequence=None, **usage):
    delta = {"stop_reason": reason, "stop_sequence": sequence}
    return {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 2} | usage}


def _anthropic_events(steps):
    types = {step.get("type") for step in steps if isinstance(step, dict)}
    if "message_start" not in types:
        yield message_start()
    for is_text, group in itertools.groupby(steps, lambda step: isinstance(step, str)):
        run = list(group)
        deltas = ({"type": "text_delta", "text": text} for text in run)
        yield from _flatten(_block({"type": "text", "text": ""}, *deltas)) if is_text else run
    if "message_delta" not in types:
        yield stop("end_turn")
    yield from [{"type": "message_stop"}, END]


def _frame_anthropic(steps):
    index = -1
    for step in _anthropic_events(steps):
        if isinstance(step, dict):
            index += step.get("type") == "content_block_start"
            event = ({"index": index} if step.get("type", "").startswith("content_block") else {}) | step
            step = f"event: {event.get('type', 'error')}\ndata: {json.dumps(event)}\n\n".encode()
        yield step


class Hold:
    """`reached` is set once the steps before it have been sent. As the first step, it holds back the headers too."""

    def __init__(self, seconds=math.inf):
        self.seconds = seconds
        self.reached, self.released = threading.Event(), threading.Event()

    def release(self):
        self.released.set()


@dataclass
class Received:
    path: str
    headers: Message
    body: dict
    port: int  # the same for requests that shared a connection
    n_sent: int = 0  # bytes of the answer so far
    hung_up: threading.Event = field(default_factory=threading.Event)


def _flatten(steps):
    for step in steps:
        yield from _flatten(step) if isinstance(step, list) else [step]


class _Handler(Handler):
    def handle(self):
        self.server.owner.connections.append(self.connection)
        super().handle()

    def do_GET(self):
        provider = self.server.owner
        provider.listings.append(Received(self.path, self.headers, {}, self.client_address[1]))
        models = provider.models
        self.play(
            provider.listings[-1], [whole({"data": [{"id": n} for n in models]}) if type(models) is list else models]
        )

    def do_POST(self):
        provider = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Received(self.path, self.headers, body, self.client_address[1])
        provider.requests.append(request)
        if refusal := provider.refuse(body):
            self.play(request, [refusal])
        else:
            self.play(request, provider.scripts.popleft() if provider.scripts else [provider.respond(request)])

    def play(self, request, steps):
        steps = deque(_flatten(steps))
        try:
            while steps and isinstance(steps[0], Hold):
                self.hold(steps.popleft())
            if steps and isinstance(steps[0], Whole):
                self.send_whole(steps[0])
            else:
                self.send_stream(request, steps)
        except OSError:
            request.hung_up.set()
            raise

    def hold(self, hold):
        hold.reached.set()
        deadline = time.monotonic() + hold.seconds
        while not hold.released.is_set() and time.monotonic() < deadline:
            if select.select([self.connection], [], [], 0.01)[0]:
                raise ConnectionResetError

    def send_whole(self, answer):
        self.send_head(
            answer.status, {"Content-Type": "application/json", "Content-Length": len(answer.body)} | answer.headers
        )
        self.wfile.write(answer.body)

    def send_stream(self, request, steps):
        def send(data, last=False):
            data = data if isinstance(data, bytes) else b"data: %s\n\n" % json.dumps(data).encode()
            self.wfile.write((b"%x\r\n%s\r\n" % (len(data), data) if data else b"") + (b"0\r\n\r\n" if last else b""))
            request.n_sent += len(data)

        self.send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for step in _frame_anthropic(steps) if request.path.endswith("/messages") else steps:
            if step is CUT:
                self.close_connection = True
                return
            if step is END:
                send(b"", last=True)
                return
            if isinstance(step, Hold):
                self.hold(step)
            elif isinstance(step, str):
                send(delta(content=step) if "messages" in request.body else {"choices": [{"index": 0, "text": step}]})
            else:
                send(step)

        chunks = [step for step in steps if isinstance(step, dict)]
        if not any(choice.get("finish_reason") for chunk in chunks for choice in chunk.get("choices", [])):
            send(finish("stop"))
        send(b"data: [DONE]\n\n", last=True)


class ScriptedProvider:
    """`tls` is a server's SSLContext."""

    def __init__(self, port=0, tls=None, host="127.0.0.1"):
        # What /models answers: a list of names, or one step.
        self.models = ["m"]
        # Gives the steps for a Received when no script is left.
        self.respond = lambda request: failure(500, "the test scripted no answer")
        self.requests, self.listings = [], []
        self.scripts, self.connections = deque(), []

        self.server = Server(_Handler, self, tls, host, port)
        self.url, self.port = self.server.url, self.server.server_port

    def refuse(self, body):
        """A stricter provider gives a failure() here, and its next script waits."""
        return None

    def script(self, *steps):
        self.scripts.append(steps)

    @property
    def last(self):
        """The body of the latest request."""
        return self.requests[-1].body

    def add_to(self, daemon, name="up", **parameters):
        """This also grants NAME/* to the user who runs the test."""
        return daemon.add_provider(name, self.url, patient=not isinstance(self.models, Hold), **parameters)

    def stop(self):
        self.server.stop()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.stop()
