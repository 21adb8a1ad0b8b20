#!/usr/bin/env python3
"""What a recorded request costs, with no model behind it: loading a provider's model passes the gate and does nothing.

Its peer is a call on the same connection that passes no gate, so the difference is the most that the log can add."""

import argparse
import json
import socket
import statistics
import time
from pathlib import Path

import servers
from processes import cpu_seconds


def encode(method: str, **parameters: object) -> bytes:
    return json.dumps({"method": f"io.llmd.{method}", "parameters": parameters}).encode() + b"\0"


RECORDED, PLAIN = encode("LoadModel", model="up/m"), encode("ListEngines")


def connect(home: Path) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    sock.connect(str(home / "llmd.sock"))
    return sock


def receive(sock: socket.socket) -> None:
    reply = sock.recv(65536)
    assert reply.startswith(b'{"parameters"') and reply.endswith(b"\0"), reply


def round_trip_usec(sock: socket.socket, message: bytes) -> float:
    start = time.perf_counter()
    sock.sendall(message)
    receive(sock)
    return (time.perf_counter() - start) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000, help="of one client; many clients make 20 times as many")
    parser.add_argument("--clients", type=int, default=64)
    arguments = parser.parse_args()
    print(servers.describe_machine())

    with servers.llmd(None) as server:
        home = Path(server.env["LLMD_HOME"])
        server.llmctl("provider", "add", "up", f"http://127.0.0.1:{servers.free_port()}")
        socks = [connect(home) for _ in range(arguments.clients)]

        # Each is timed on its own: the pause lets the log's thread finish, and go back to sleep.
        times: dict[bytes, list[float]] = {RECORDED: [], PLAIN: []}
        for message in [RECORDED, PLAIN] * arguments.requests:
            times[message].append(round_trip_usec(socks[0], message))
            time.sleep(0.0002)
        for name, message in [("recorded", RECORDED), ("no gate", PLAIN)]:
            cuts = statistics.quantiles(times[message], n=100)
            print(f"one client, {name:9} {cuts[49]:6.0f} us at the median, {cuts[98]:.0f} us at the 99th percentile")

        n_rounds = arguments.requests * 20 // len(socks)
        start, cpu = time.perf_counter(), cpu_seconds(server.pid)
        for _ in range(n_rounds):
            for sock in socks:
                sock.sendall(RECORDED)
            for sock in socks:
                receive(sock)
        count, seconds = n_rounds * len(socks), time.perf_counter() - start
        cpu_usec = (cpu_seconds(server.pid) - cpu) / count * 1e6
        print(f"{len(socks)} clients {count / seconds:17.0f} requests/s, {cpu_usec:.0f} us of llmd's CPU time for each")

        start = time.perf_counter()
        n_records = json.loads(server.llmctl("audit", "verify", "--json"))["records"]
        seconds, n_bytes = time.perf_counter() - start, sum(path.stat().st_size for path in home.glob("audit/*"))
        print(f"verify {n_bytes / seconds / 1e6:21.0f} MB/s, at {n_bytes / n_records:.0f} bytes for each record")


if __name__ == "__main__":
    main()
