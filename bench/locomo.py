#!/usr/bin/env python3
"""The mean share of a LoCoMo question's evidence turns that `llm-agent memory search` has among 10 hits.

Each conversation is imported into a memory of its own, as plain text without the image captions."""

import argparse
import json
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import servers

DATA = servers.DATA / "locomo" / "locomo5.json"
ENCODER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
# The ranking's weights were fitted to these.
FITTED = ("conv-26", "conv-41", "conv-43")
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}
WAYS = {
    "default": [],
    "keywords": ["--mode", "keywords"],
    "vectors": ["--mode", "meaning"],
    "relevant": ["--relevant"],
    "reranked": [],
}
# Model-written messages, for which nothing in those conversations is worth recalling. The threshold was set with
# the first 40 in view.
IDLE = """\
hi|Hello there!|hey, how's it going?|Good morning|thanks!|Thank you so much, that helps|ok|Sure, go ahead|lol|👍
That's awesome, congrats!|Have a nice weekend|What's up?|No worries|Talk to you tomorrow|You're the best|Are you there?
Can you help me?|Hmm, I'm not sure|Wow, that's so cool|Take care!|Could you say that again?|Not bad, and you?|你好
谢谢，辛苦了|Bonjour, ça va ?|What is 17 times 23?|Fix the failing test in parser.c|What is the capital of Mongolia?
Convert this table to CSV|Explain how TCP slow start works|List the files in this folder|Translate 'ladder' into German
Why is my disk full?|Write a regex for postal codes|How many moons does Saturn have?|Make it shorter|Restart nginx
What is the boiling point of ethanol?|Summarize the attached report
Howdy|Nice one, mate|Sleep well|That made my day|Fair enough|Be right back|You rock|What a relief|Oh no, that's a shame
Long time no see|Much obliged|I'm bored|Who are you?|Hang on a second|Danke schön|Sort these numbers|Undo that
Is 91 a prime?|Rename the variable to count|How do I rebase onto main?"""


@dataclass
class Memory:
    server: servers.Server
    home: Path

    def command(self, *arguments: str) -> list[str]:
        return self.server.command("llm-agent", "memory", *arguments)

    @property
    def env(self) -> dict[str, str]:
        return self.server.env | {"LLM_AGENT_HOME": str(self.home)}

    def run(self, verb: str, *arguments: str, stdin: str = "") -> Any:
        command = self.command(verb, "--json", *arguments)
        result = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True)
        # A search that did without its model would be counted under the wrong name.
        if result.returncode or (result.stderr and verb == "search"):
            raise SystemExit(result.stderr)
        return json.loads(result.stdout)

    def add(self, turns: list[dict[str, str]]) -> None:
        self.run("import", "-", stdin="\n".join(map(json.dumps, turns)))


def read_turns(sample: dict[str, Any]) -> Iterator[dict[str, str]]:
    for name, session in sample["conversation"].items():
        for turn in session if isinstance(session, list) else []:
            yield {
                "id": turn["dia_id"],
                "conversation": sample["sample_id"],
                "speaker": turn["speaker"],
                "time": sample["conversation"][name + "_date_time"],
                "text": turn["text"],
            }


def score(memory: Memory, sample: dict[str, Any], way: str) -> Iterator[tuple[int, float]]:
    (memory.home / "llm-agent.conf").write_text(
        "[recall]\ntimeout = 10m\n" + ("rerank_model = reranker\n" if way == "reranked" else "")
    )
    for question in sample["qa"]:
        if evidence := set(re.findall(r"D\d+:\d+", " ".join(question["evidence"]))):
            hits = memory.run("search", *WAYS[way], "-k", "10", "--", question["question"])
            yield question["category"], len(evidence & {hit["id"] for hit in hits}) / len(evidence)


def print_row(way: str, group: str, shares: list[tuple[int, float]]) -> None:
    subsets = [set(CATEGORIES), {1, 2, 3, 4}, *({category} for category in CATEGORIES)]
    means = [mean(share for category, share in shares if category in subset) for subset in subsets]
    print(f"| {way} | {group} | {len(shares)} |", " | ".join(f"{value:.3f}" for value in means), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--only", nargs="+", metavar="ID", help="these conversations alone")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the memories here, to embed them only once")
    options = parser.parse_args()
    samples = [s for s in json.loads(options.data.read_text()) if not options.only or s["sample_id"] in options.only]

    with (
        servers.llmd(servers.find_model(ENCODER), "[models]\nthreads = 1\n") as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        if "reranked" in options.ways:
            server.llmctl("pull", "--in-place", "--name", "reranker", servers.find_model(RERANKER, "F16"))
        memories = [Memory(server, Path(options.keep or folder, sample["sample_id"])) for sample in samples]
        for memory, sample in zip(memories, samples, strict=True):
            memory.add(list(read_turns(sample)))

        print("| Search | Conversations | Questions | All | Not adversarial |", " | ".join(CATEGORIES.values()), "|")
        for way in options.ways:
            groups: dict[str, list[tuple[int, float]]] = defaultdict(list)
            for memory, sample in zip(memories, samples, strict=True):
                groups["fitted" if sample["sample_id"] in FITTED else "held out"] += score(memory, sample, way)
            for group, shares in groups.items():
                print_row(way, group, shares)
        if "relevant" in options.ways:
            idle = [(memory, text) for memory in memories for text in re.split("[|\n]", IDLE)]
            noisy = [text for memory, text in idle if memory.run("search", "--relevant", "--", text)]
            print(f"Idle messages that recalled something: {len(noisy)} of {len(idle)}", sorted(set(noisy)))


if __name__ == "__main__":
    main()
