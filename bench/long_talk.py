#!/usr/bin/env python3
"""How many facts from the first 50 turns of a long conversation a real model gives back at its end."""

import argparse
import json
import random
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

import servers
from providers import provide

SCRIPTED = "instant/model"
EARLY_TURNS = 80


@dataclass(frozen=True)
class Fact:
    said: str
    question: str
    value: str
    old: str = ""
    correction: str = ""


FACTS = [
    Fact("By the way, my sister is called Ingrid.", "What is my sister called?", "Ingrid"),
    Fact(
        "My locker code at the gym is 4711.",
        "What is my locker code?",
        "9922",
        "4711",
        "They reset the lockers, so my locker code is now 9922.",
    ),
    Fact("I am allergic to hazelnuts.", "What am I allergic to?", "hazelnut"),
    Fact("I work as a surveyor for the county.", "What do I work as?", "surveyor"),
    Fact("We have a greyhound named Biscuit.", "What is the name of our greyhound?", "Biscuit"),
    Fact(
        "I live in Tampere, near the lake.",
        "Where do I live?",
        "Utrecht",
        "Tampere",
        "Big news: I have left Tampere and moved to Utrecht.",
    ),
    Fact("My car is an old Skoda.", "What make is my car?", "Skoda"),
    Fact("My birthday is on the ninth of October.", "In which month is my birthday?", "October"),
    Fact("I have played the oboe since school.", "Which instrument do I play?", "oboe"),
    Fact("Our staging server is called pelican.", "What is our staging server called?", "pelican"),
]
# Some of this shares words with the facts, as real talk does.
SUBJECTS = (
    "the garden",
    "my car",
    "the gym",
    "our server",
    "my sister",
    "the weather",
    "work",
    "a birthday cake",
    "the lake",
    "school",
    "the train",
    "some old code",
    "a novel",
    "the kitchen",
    "my taxes",
    "a concert",
)
REMARKS = (
    "I was thinking about {} again on {}.",
    "Give me one tip about {} for {}.",
    "Is {1} a good day for {0}?",
    "I spent most of {1} on {0}.",
    "Somebody asked me about {} last {}.",
    "I should plan {} before {}.",
    "Now I am tired of {}, at least until {}.",
)
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def make_talk(n_turns: int, seed: int = 1) -> list[str]:
    """The person's messages: the facts within the first 50, their corrections from the 60th on, and chatter."""
    chance = random.Random(seed)
    talk = [chance.choice(REMARKS).format(chance.choice(SUBJECTS), chance.choice(DAYS)) for _ in range(n_turns)]
    for i, fact in enumerate(FACTS):
        talk[2 + 5 * i] = fact.said
        if fact.correction:
            talk[60 + 3 * i] = fact.correction
    return talk


class Talk:
    """llm-agent, with a home of its own."""

    def __init__(self, server: servers.Server, home: str) -> None:
        self.server, self.home, self.env = server, home, server.env | {"LLM_AGENT_HOME": home}

    def run(self, *arguments: str, lines: list[str] | None = None) -> str:
        text = "".join(line + "\n" for line in lines or [])
        command = self.server.command("llm-agent", *arguments)
        return subprocess.run(
            command, input=text, env=self.env, cwd=self.home, text=True, check=True, stdout=subprocess.PIPE
        ).stdout

    def ask(self, question: str) -> dict[str, Any]:
        """The last record of each type. It asks in a new session, or the model would imitate the scripted replies."""
        events = self.run("-m", servers.MODEL, "--ephemeral", "--tools", "none", "--json", "-p", question)
        return {event["type"]: event for event in map(json.loads, events.splitlines())}


def converse(talk: Talk, n_turns: int, dreams: bool) -> None:
    messages = make_talk(n_turns)
    talk.run("-m", SCRIPTED, lines=messages[:EARLY_TURNS])
    if dreams:
        print("dream:", talk.run("memory", "dream", "--json", "-m", servers.MODEL))
        print(talk.run("memory", "list", "--all"), flush=True)
    talk.run("-m", SCRIPTED, "--continue", lines=messages[EARLY_TURNS:])
    talk.run("memory", "index")


def examine(talk: Talk) -> None:
    n_recalled = n_answered = 0
    for fact in FACTS:
        records = talk.ask(fact.question)
        answer, context = records["assistant"]["text"], records["user"].get("context", "")
        core = talk.run("memory", "core")
        recalled = fact.value in context + core
        answered = fact.value.lower() in answer.lower() and not (fact.old and fact.old in answer)
        n_recalled, n_answered = n_recalled + recalled, n_answered + answered
        print(f"{fact.question:40} recalled: {recalled!s:6} answered: {answered!s:6} {answer[:70]!r}", flush=True)
    print(f"Of {len(FACTS)} facts, {n_recalled} recalled and {n_answered} answered.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--no-dream", action="store_true", help="rely on the raw turns")
    options = parser.parse_args()
    if options.turns < EARLY_TURNS:
        parser.error(f"--turns must be at least {EARLY_TURNS}")

    with (
        provide() as url,
        servers.llmd(servers.find_model(options.model), "[models]\nthreads = 1\n") as server,
        tempfile.TemporaryDirectory() as home,
    ):
        server.llmctl("pull", "--in-place", "--name", "encoder", servers.find_model(options.encoder))
        server.llmctl("provider", "add", "instant", url)
        with open(f"{home}/llm-agent.conf", "w") as file:
            file.write("[agent]\ntemperature = 0\nmax_answer_tokens = 32\n")
        talk = Talk(server, home)
        converse(talk, options.turns, not options.no_dream)
        examine(talk)


if __name__ == "__main__":
    main()
