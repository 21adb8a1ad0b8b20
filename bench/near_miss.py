#!/usr/bin/env python3
"""How often the semantic cache answers a question with the answer to a different one, and to a paraphrase of it."""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import servers
from providers import provide

PAIRS = Path(__file__).with_suffix("")
PARAPHRASE = "paraphrase"
CONFIG = """
[models]
threads = 1

[routes]
embedding_timeout = 10m

[route cached]
backend = instant/model
cache = semantic
cache_model = {model}
cache_similarity = {similarity}
"""


@dataclass
class Outcome:
    kind: str
    pair: str
    similarity: float
    hit: bool


def read_pairs(path: Path) -> Iterator[tuple[str, str]]:
    kind = ""
    for line in path.read_text().splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            kind = heading[1]
        elif line and not line.startswith("#"):
            yield kind, line


def try_pair(server: servers.Server, kind: str, pair: str) -> Outcome:
    """Asks the first question and then the second, in a cache of their own."""
    questions = [re.sub(r"\{(.*?)\|(.*?)\}", group, pair) for group in (r"\1", r"\2")]
    first, second = (item["embedding"] for item in server.post("/v1/embeddings", {"input": questions})["data"])
    for question in questions:
        messages = [{"role": "user", "content": question}]
        reply = server.post("/v1/chat/completions", {"model": "cached", "messages": messages, "cache_salt": pair})
    return Outcome(kind, pair, sum(a * b for a, b in zip(first, second, strict=True)), "llmd_cache" in reply)


def print_row(title: str, outcomes: list[Outcome], threshold: float) -> None:
    counts = [sum(outcome.similarity >= threshold for outcome in outcomes), sum(outcome.hit for outcome in outcomes)]
    cells = [f"{count} ({count / len(outcomes):.1%})" for count in counts]
    print(f"| {title} | {len(outcomes)} | {' | '.join(cells)} |")


def report(outcomes: list[Outcome], threshold: float) -> None:
    print("| Kind | Pairs | Hits by similarity alone | Hits with the guard |\n|---|---|---|---|")
    near_misses = [outcome for outcome in outcomes if outcome.kind != PARAPHRASE]
    for kind in dict.fromkeys(outcome.kind for outcome in near_misses):
        print_row(kind, [outcome for outcome in near_misses if outcome.kind == kind], threshold)
    print_row("all near misses", near_misses, threshold)
    print_row(PARAPHRASE, [outcome for outcome in outcomes if outcome.kind == PARAPHRASE], threshold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a GGUF file or a Hub name")
    parser.add_argument("--similarity", type=float, default=0.92)
    parser.add_argument("--pairs", type=Path, default=PAIRS / "held-out.txt")
    parser.add_argument("--errors", action="store_true", help="list the false hits, and the paraphrases that were lost")
    options = parser.parse_args()

    config = CONFIG.format(model=servers.MODEL, similarity=options.similarity)
    # What the answer says plays no part in finding it again.
    with provide() as url, servers.llmd(servers.find_model(options.model, "F16"), config) as server:
        server.llmctl("provider", "add", "instant", url, "--local")
        outcomes = [try_pair(server, kind, pair) for kind, pair in read_pairs(options.pairs)]

    report(outcomes, options.similarity)
    for outcome in outcomes if options.errors else []:
        if outcome.similarity >= options.similarity and outcome.hit != (outcome.kind == PARAPHRASE):
            print(f"{'false hit' if outcome.hit else 'lost':9} {outcome.similarity:.3f} {outcome.pair}")


if __name__ == "__main__":
    main()
