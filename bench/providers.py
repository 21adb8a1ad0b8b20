"""Providers on loopback, for benchmarks that do not time them. instant-provider.c is for those that do."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(BaseHTTPRequestHandler):
    """Lists no models, and has one answer to everything."""

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def read_body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def reply(self, text: str, kind: str = "application/json") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self) -> None:
        self.reply('{"data": []}')

    def do_POST(self) -> None:
        self.read_body()
        choice = {"index": 0, "message": {"content": "An answer."}, "finish_reason": "stop"}
        self.reply(json.dumps({"choices": [choice]}))


@contextmanager
def provide(kind: type[Provider] = Provider) -> Iterator[str]:
    """Gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), kind) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
