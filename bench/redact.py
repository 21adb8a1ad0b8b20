#!/usr/bin/env python3
"""Measures `llmctl redact`: recall and precision, false alarms, and speed on ordinary and on hostile input."""

import argparse
import hashlib
import itertools
import json
import random
import string
import subprocess
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import servers

PARTS = ["accuracy", "alarms", "speed", "hostile"]
TYPES = {
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "ssn",
    "EMAIL_ADDRESS": "email",
    "IP_ADDRESS": "ip",
    "PHONE_NUMBER": "phone",
    "CN_RESIDENT_ID": "resident_id",
}
# Each is repeated, to keep a detector busy with what is almost a value.
HOSTILE = [
    *["1", "1 ", "111 ", "4111 ", "1.", "12-", "+1 ", "(12) ", "1234567,", "call 123 4567 a", "DE00 ", "a:", "::"],
    *["a@", "a.a@a", "%40", "sk-", "eyJ", "-----BEGIN PRIVATE KEY-----", "pwd=", 'password="', "://a:", "Bearer "],
    *["\\", "\\n", "\\ud800", "１", "\u200b", "密码", "a,tel\n1234567,"],
]

# The peer: what one might write by hand, for e-mail addresses and long numbers alone.
SED_SCRIPT = r"s/[[:alnum:]._%+-]+@[[:alnum:].-]+|[0-9][0-9 .-]{6,}[0-9]/PRIVATE/g"

Find = Callable[[bytes], list[dict[str, Any]]]


@dataclass
class Score:
    """A value counts as found only if one finding of its type covers all of it."""

    values: int = 0
    found: int = 0
    findings: int = 0
    right: int = 0

    @property
    def recall(self) -> float:
        return self.found / self.values if self.values else 1

    @property
    def precision(self) -> float:
        return self.right / self.findings if self.findings else 1


def score(records: Sequence[dict[str, Any]], find: Find) -> dict[str, Score]:
    scores: dict[str, Score] = defaultdict(Score)
    for record in records:
        text = record["full_text"]
        findings = [(item["type"], item["start"], item["end"]) for item in find(text.encode())]
        offsets = [0, *itertools.accumulate(len(character.encode()) for character in text)]
        values = [
            (TYPES[span["entity_type"]], offsets[span["start_position"]], offsets[span["end_position"]])
            for span in record["spans"]
            if span["entity_type"] in TYPES
        ]
        for name, start, end in values:
            scores[name].values += 1
            scores[name].found += any(name == kind and a <= start and end <= b for kind, a, b in findings)
        for name, start, end in findings:
            scores[name].findings += 1
            scores[name].right += any(name == kind and a < end and start < b for kind, a, b in values)
    return scores


def machine_output(rng: random.Random, n_lines: int) -> str:
    """Lines that are full of numbers, and hold nothing private."""

    def line() -> str:
        moment = 1.5e9 + rng.random() * 3e8
        stamp = time.strftime(rng.choice(["%F %T", "%FT%TZ", "%Y%m%d%H%M%S", "%d/%m/%Y %R"]), time.gmtime(moment))
        fields = [
            f"id={uuid.UUID(int=rng.getrandbits(128))}",
            f"sha={hashlib.sha256(rng.randbytes(8)).hexdigest()[: rng.choice([7, 12, 40, 64])]}",
            f"time={int(moment * rng.choice([1, 1e3, 1e6, 1e9]))}",
            f"version {'.'.join(str(rng.randrange(30)) for _ in range(rng.choice([3, 4])))}",
            json.dumps({"score": rng.random(), "at": [round(rng.uniform(-180, 180), 6) for _ in range(2)]}),
            f"took {rng.randrange(10**6)} us for {rng.randrange(10**10)} bytes",
            f"mac {rng.randbytes(6).hex(':')} at 0x{rng.getrandbits(48):x}",
        ]
        return f"{stamp} message {' '.join(rng.sample(fields, 3))}\n"

    return "".join(line() for _ in range(n_lines))


def access_log(rng: random.Random, n_lines: int) -> str:
    """Another address on every line."""
    request = '- - [05/Mar/2026:10:11:12 +0000] "GET /docs/index.html HTTP/1.1" 200 5120 "-" "curl/8.5.0"\n'
    return "".join(f"{'.'.join(str(rng.randrange(1, 224)) for _ in range(4))} {request}" for _ in range(n_lines))


def read_all(paths: Sequence[Path]) -> bytes:
    return b"\n".join(path.read_bytes() for path in sorted(paths))


def print_accuracy(records: Sequence[dict[str, Any]], find: Find) -> None:
    for part, remainders in [("all", {0, 2}), ("tuned on", {0}), ("held out", {2})]:
        scores = score([record for record in records if record["template_id"] % 4 in remainders], find)
        for name, s in sorted(scores.items()):
            print(f"{part:9} {name:12} {s.found:3} of {s.values:3}  recall {s.recall:.3f}  precision {s.precision:.3f}")


def print_findings(name: str, text: bytes, find: Find, verbose: bool) -> None:
    findings = find(text)
    print(f"{name:16} {len(text) / 1e6:5.1f} MB  {dict(Counter(item['type'] for item in findings))}")
    shown = {text[item["start"] : item["end"]]: item for item in findings} if verbose else {}
    for value, item in shown.items():
        print(f"    {item['type']:12} {text[max(item['start'] - 30, 0) : item['start']]!r} {value[:80]!r}")


def measure(command: Sequence[str | Path], env: dict[str, str], piece: bytes, size: int, rounds: int = 1) -> float:
    """MB/s for `size` bytes of `piece` over and over."""

    def run() -> float:
        file.seek(0)
        start = time.perf_counter()
        subprocess.run(command, env=env, stdin=file, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    with tempfile.TemporaryFile() as file:
        file.write((piece * (size // len(piece) + 1))[:size])
        file.flush()
        return size / 1e6 / min(run() for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--verbose", action="store_true", help="show what was found where nothing should be")
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    print(servers.describe_machine())

    rng = random.Random(1)
    records = json.loads((servers.DATA / "presidio" / "synth_even.json").read_text())
    sources = [path for path in servers.ROOT.glob("src/**/*.[ch]") if "gate/redact" not in str(path)]
    clean = {
        "conversations": read_all(list(servers.DATA.glob("locomo/*.json"))),
        "tool calls": read_all(list(servers.DATA.glob("bfcl/**/*.json"))),
        "source code": read_all(sources),
        "machine output": machine_output(rng, 20000).encode(),
    }
    dense = {
        "presidio": "\n".join(record["full_text"] for record in records).encode(),
        "access log": access_log(rng, 20000).encode(),
        "Chinese": "".join(
            f"请在周五之前联系张先生，他的手机是139{i:08}。会议在三楼举行，请准时参加。\n" for i in range(9999)
        ).encode(),
    }

    with servers.llmd(None) as server:
        command = server.command("llmctl", "redact")

        def find(text: bytes) -> Any:
            return json.loads(subprocess.check_output([*command, "--json"], input=text, env=server.env))

        if "accuracy" in arguments.parts:
            print_accuracy(records, find)
        for name, text in clean.items() if "alarms" in arguments.parts else []:
            print_findings(name, text, find, arguments.verbose)
        for name, text in (clean | dense).items() if "speed" in arguments.parts else []:
            ours = measure(command, server.env, text, 16 << 20, 3)
            peer = measure(["sed", "-E", SED_SCRIPT], {"LC_ALL": "C"}, text, 2 << 20)
            print(f"{name:16} {ours:5.0f} MB/s, {ours / peer:.1f} times as fast as sed")
        if "hostile" in arguments.parts:
            print_hostile(command, server.env)

    if "speed" in arguments.parts:
        print_with_words(rng, clean["conversations"])


def print_hostile(command: Sequence[str | Path], env: dict[str, str]) -> None:
    """The same number of bytes, in runs of two lengths. Linear time gives both the same speed."""
    for piece in HOSTILE:
        runs = [piece.encode() * (size // len(piece.encode())) + b"(\n" for size in [25_000, 400_000]]
        short, long = (measure(command, env, run, 2 << 20, 2) for run in runs)
        print(f"{piece!r:32} {long:5.0f} MB/s; runs 16 times as long take {short / long:.2f} times as long a byte")


def print_with_words(rng: random.Random, text: bytes) -> None:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines("".join(rng.choices(string.ascii_lowercase, k=10)) + "\n" for _ in range(100_000))
        file.flush()
        for name, setting in [
            ("100,000 words", f"word_files = {file.name}"),
            ("a pattern", r"pattern = \bEMP-\d{6}\b"),
        ]:
            with servers.llmd(None, f"[detector extra]\n{setting}") as server:
                speed = measure(server.command("llmctl", "redact"), server.env, text, 16 << 20, 3)
                print(f"conversations, with {name}: {speed:.0f} MB/s")


if __name__ == "__main__":
    main()
