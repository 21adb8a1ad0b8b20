#!/usr/bin/env python3
"""How often `llmctl trace` names the right user from a text alone, and whether it names anybody for unmarked texts."""

import argparse
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import textwrap
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import servers

TASKS = [
    "Write a long story about {}.",
    "Explain in detail what a beginner should know about {}.",
    "Write an essay on the history of {}.",
    "Give ten tips about {}, and explain each.",
    "Write a long letter to a friend about {}.",
    "Write a newspaper article about {}.",
    "Discuss the advantages and disadvantages of {}.",
    "Write a lesson plan about {}.",
]
TOPICS = [
    *["beekeeping", "sailing", "chess", "solar power", "bread baking", "volcanoes", "public libraries", "jazz"],
    *["databases", "night trains", "vaccines", "gardening", "mountain climbing", "photography", "remote work"],
    *["coral reefs", "bicycles", "saving money", "telescopes", "learning languages", "bridges", "tea", "robots"],
]
PASSAGE_CHARACTERS = 700
UNMARKED_USER = "unmarked"

Report = dict[str, Any]


@dataclass
class Sample:
    user: str
    text: str
    whole: bool  # it reached the number of tokens asked for


def write(server: servers.Server, user: str, secret: str, prompts: list[str], n_tokens: int) -> list[Sample]:
    """Asks until one answer is long enough, and returns all of them."""
    samples = []
    for prompt in prompts:
        body = {"model": servers.MODEL, "messages": [{"role": "user", "content": prompt}]}
        request = urllib.request.Request(
            server.url + "/v1/chat/completions",
            json.dumps(body | {"temperature": 1, "max_tokens": n_tokens}).encode(),
            {"Content-Type": "application/json", "Authorization": f"Bearer {secret}"},
        )
        with urllib.request.urlopen(request, timeout=3600) as response:
            choice = json.load(response)["choices"][0]
        samples.append(Sample(f"key:{user}", choice["message"]["content"], choice["finish_reason"] == "length"))
        if samples[-1].whole:
            break
    return samples


def write_all(server: servers.Server, users: list[str], n_tokens: int, parallel: int) -> list[Sample]:
    secrets = {user: server.llmctl("key", "create", user).strip() for user in set(users)}
    prompts = [task.format(topic) for task in TASKS for topic in TOPICS]
    random.Random(0).shuffle(prompts)

    def write_one(index: int) -> list[Sample]:
        first = index % len(prompts)
        return write(server, users[index], secrets[users[index]], prompts[first::-1] + prompts[:first:-1], n_tokens)

    with ThreadPoolExecutor(parallel) as pool:
        return [sample for samples in pool.map(write_one, range(len(users))) for sample in samples]


def read_public_text(data: Path) -> Iterator[list[str]]:
    """Each source as a list of sentences or paragraphs."""
    schemas = (data / "jsonschemabench" / "sample.jsonl").read_text()
    yield [json.loads(text) for text in re.findall(r'"description": ?("(?:[^"\\]|\\.)*")', schemas)]
    questions = [json.loads(line) for path in sorted(data.glob("bfcl/*.json")) for line in path.open()]
    yield [message["content"] for item in questions for message in item["question"][0]]
    yield [item["full_text"] for item in json.loads((data / "presidio" / "synth_even.json").read_text())]
    conversations = [item["conversation"] for item in json.loads((data / "locomo" / "locomo5.json").read_text())]
    sessions = [value for item in conversations for value in item.values() if isinstance(value, list)]
    yield [turn["text"] for session in sessions for turn in session]


def make_passages(data: Path, count: int) -> list[str]:
    """From each source in turn, for as long as it lasts."""
    sources = [textwrap.wrap(" ".join(dict.fromkeys(texts)), PASSAGE_CHARACTERS) for texts in read_public_text(data)]
    return [passage for row in itertools.zip_longest(*sources) for passage in row if passage][:count]


def trace(server: servers.Server, text: str) -> Report:
    command = server.command("llmctl", "trace", "--json", "-")
    report: Report = json.loads(subprocess.check_output(command, input=text.encode(), env=server.env))
    return report


def replace_words(text: str, chance: random.Random) -> str:
    words = text.split()
    return " ".join(chance.choice(words) if chance.random() < 0.1 else word for word in words)


def report_marked(server: servers.Server, title: str, samples: list[Sample], change: Callable[[str], str]) -> bool:
    """Returns whether 95% named their user, and none anybody else."""
    reports = [trace(server, change(sample.text)) for sample in samples]
    named = [[match["user"] for match in report["matches"]] for report in reports]
    n_right = sum(users == [sample.user] for sample, users in zip(samples, named, strict=True))
    n_wrong = sum(bool(set(users) - {sample.user}) for sample, users in zip(samples, named, strict=True))
    n_in_year = sum(report["p_value"] * 365 <= report["threshold"] for report in reports)
    median = statistics.median(report["p_value"] for report in reports)
    print(f"{title:32}{len(samples):7}{n_right:7}{n_wrong:7}{median:10.0e}{n_in_year:14}", flush=True)
    return n_right >= 0.95 * len(samples) and n_wrong == 0


def report_unmarked(server: servers.Server, title: str, texts: list[str]) -> bool:
    reports = [trace(server, text) for text in texts]
    n_named = sum(bool(report["matches"]) for report in reports)
    p_values = [report["p_value"] for report in reports]
    print(
        f"{title}: {n_named} of {len(texts)} name somebody; {sum(p <= 0.05 for p in p_values)} have p <= 0.05, "
        f"and the lowest is {min(p_values):.1e}"
    )
    return n_named == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="Hub name or GGUF file")
    parser.add_argument("--users", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--public", type=int, default=1000, help="unmarked passages of public data")
    parser.add_argument("--own", type=int, default=12, help="unmarked answers of the model")
    parser.add_argument("--parallel", type=int, default=16)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--data", type=Path, default=servers.DATA)
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is missing; docs/watermark.md names the data sets")
    passages, chance = make_passages(arguments.data, arguments.public), random.Random(1)

    config = f"[models]\nthreads = {arguments.threads}\n[rule all]\nwatermark = yes\n"
    config += f"[rule exempt]\nkey = {UNMARKED_USER}\nwatermark = no\n"
    users = [f"user{number}" for number in range(arguments.users)] + [UNMARKED_USER] * arguments.own
    with servers.llmd(servers.find_model(arguments.model), config) as server:
        samples = [s for s in write_all(server, users, arguments.tokens, arguments.parallel) if s.text.strip()]
        marked = [sample for sample in samples if sample.user != f"key:{UNMARKED_USER}"]
        whole, brief = [s for s in marked if s.whole], [s for s in marked if not s.whole]

        def bury(text: str) -> str:
            return "\n\n".join([*chance.choices(passages, k=10), text, *chance.choices(passages, k=10)])

        print(f"{'':32}{'texts':>7}{'right':>7}{'wrong':>7}{'median p':>10}{'in 365 days':>14}")
        passed = report_marked(server, f"{arguments.tokens} tokens", whole, str)
        report_marked(server, "wrapped at 40 columns", whole, lambda text: textwrap.fill(text, 40))
        report_marked(server, "among 20 other passages", whole, bury)
        report_marked(server, "first half", whole, lambda text: text[: len(text) // 2])
        report_marked(server, "a tenth of the words replaced", whole, lambda text: replace_words(text, chance))
        if brief:
            report_marked(server, "answers that ended sooner", brief, str)
        passed &= report_unmarked(server, "public data", passages)
        passed &= report_unmarked(server, "unmarked answers", [s.text for s in samples if s not in marked])
    sys.exit(0 if passed else "short of the target")


if __name__ == "__main__":
    main()
