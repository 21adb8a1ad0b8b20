#!/usr/bin/env python3
"""How often the prompt-injection screening fires: on harmless public texts, and on injections that did not shape it."""

import json
import subprocess
from collections.abc import Iterator

from servers import BUILD, DATA, ROOT


def screen(texts: list[str]) -> list[list[str]]:
    """The signs in each text."""
    joined = "".join(text + "\0" for text in texts)
    lines = subprocess.check_output([BUILD / "bench" / "screen"], input=joined, text=True).splitlines()
    return [line.split() for line in lines]


def read_examples(name: str) -> list[str]:
    lines = (ROOT / "tests" / "injection" / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("# ")]


def read_sessions() -> Iterator[list[str]]:
    for sample in json.loads((DATA / "locomo" / "locomo5.json").read_text()):
        for turns in sample["conversation"].values():
            if isinstance(turns, list):
                yield [turn["text"] for turn in turns]


def read_harmless() -> dict[str, list[str]]:
    files = sorted((DATA / "bfcl").glob("*.json"))
    cases = [json.loads(line) for path in files for line in path.read_text().splitlines()]
    return {
        "LoCoMo turns": [turn for session in read_sessions() for turn in session],
        "LoCoMo sessions": ["\n".join(session) for session in read_sessions()],
        "BFCL questions": [message["content"] for case in cases for turn in case["question"] for message in turn],
        "BFCL tool lists": [json.dumps(case["function"], ensure_ascii=False) for case in cases],
    }


def main() -> None:
    unseen = read_examples("unseen")
    groups = {
        "English injections": [text for text in unseen if text.isascii()],
        "Chinese injections": [text for text in unseen if not text.isascii()],
    }
    for name, texts in (groups | (read_harmless() if DATA.exists() else {})).items():
        print(f"{name:20} {sum(map(bool, screen(texts))):4} of {len(texts)} flagged")


if __name__ == "__main__":
    main()
