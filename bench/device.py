#!/usr/bin/env python3
"""What an event costs through the ring and through the socket, in turns, in the guest of tests/test_devices.py."""

import argparse
import importlib
import statistics
import sys
import tempfile
from pathlib import Path

import servers

sys.path.append(str(servers.ROOT / "tests"))
guests = importlib.import_module("guest")

ADDRESSES = {"ring": "/dev/llm0", "socket": "/var/llmd/llmd.sock"}


def measure(folder: Path, n_rounds: int) -> dict[str, list[list[float]]]:
    guest = guests.Guest("oldest", servers.install(folder), folder, {}, threads="multi")
    rounds: dict[str, list[list[float]]] = {name: [] for name in ADDRESSES}
    try:
        guest.run(guests.LOAD_MODULE + guests.START_LLMD + guests.ADD_PROVIDER + "llmctl alias default up/m")
        for _ in range(n_rounds):
            for name, address in ADDRESSES.items():
                output = guest.run(f"device-driver cost {address} $(cat /tmp/llmd.pid)")
                rounds[name].append([float(word) for word in output.split()])
    finally:
        guest.stop()
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(servers.describe_machine())

    with tempfile.TemporaryDirectory() as folder:
        rounds = measure(Path(folder), arguments.rounds)
    print("median µs an event    ring  socket   ratio")
    for column, title in enumerate(["elapsed", "the client's CPU", "llmd's CPU"]):
        ring, socket = (statistics.median(figures[column] for figures in rounds[name]) for name in ADDRESSES)
        print(f"{title:18} {ring:7.0f} {socket:7.0f} {ring / socket:7.2f}")


if __name__ == "__main__":
    main()
