"""For the tests of llm-agent's memory: stored sessions of any date, and scripted models that embed and dream."""

import hashlib
import itertools
import json
import re
import sqlite3
import time
from contextlib import closing

from agents import MODEL
from scripted_provider import whole

# Noon of a Wednesday, UTC: the days around it are in one week in any time zone.
LONG_AGO = 1_699_444_800
DAY = 86400
SYNONYMS = {"dog": "beagle", "hound": "beagle", "railway": "train"}
_numbers = itertools.count(1)


def exchange(text, answer="Fine.", **marks):
    return [
        {"type": "user", "text": text} | marks,
        {"type": "assistant", "text": answer, "calls": []} | marks,
        {"type": "end", "outcome": "answered"} | marks,
    ]


def write_session(agent, *turns, at=None, name=None, **header):
    """A log as llm-agent leaves it when it is killed before indexing. A turn is a text, or a list of records."""
    name, at = name or f"{next(_numbers):012x}", at or int(time.time()) - 60
    records = [{"type": "session", "version": 1, "id": name, "workspace": str(agent.workspace.resolve())} | header]
    for turn in turns:
        records += exchange(turn) if isinstance(turn, str) else turn
    (agent.home / "sessions").mkdir(exist_ok=True)
    lines = (json.dumps(record | {"seq": i, "time": at}, ensure_ascii=False) + "\n" for i, record in enumerate(records))
    (agent.home / "sessions" / f"{name}.jsonl").write_text("".join(lines))
    return name


def sql(agent, statement, *values):
    with closing(sqlite3.connect(agent.home / "memory" / "memory.db")) as db, db:
        return db.execute(statement, values).fetchall()


def items(agent, kind):
    number = ["turn", "summary", "fact", "lesson"].index(kind)
    with closing(sqlite3.connect(agent.home / "memory" / "memory.db")) as db:
        db.row_factory = sqlite3.Row
        rows = db.execute("SELECT * FROM items WHERE kind = ? ORDER BY time, number", [number])
        return [dict(row) | {"details": json.loads(row["details"] or "{}")} for row in rows]


def facts(agent, *flags):
    return [fact["text"] for fact in agent.json("memory", "list", *flags)]


def remember(agent, text, *flags):
    return agent.json("memory", "remember", *flags, text)["id"]


def without_ids(text):
    """An id is random, and may hold any digits."""
    return re.sub(r"\[[0-9a-f]{12}\]", "[]", text)


def recalled(agent, mock, question, *flags, **options):
    """What a new conversation is told with its first message."""
    mock.say("Fine.")
    (message,) = agent.ask(question, "--ephemeral", *flags, **options).of_type("user")
    assert message.get("context", "") in mock.last["messages"][-1]["content"]
    return without_ids(message.get("context", ""))


def files_holding(folder, word):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in paths if word.lower().encode() in path.read_bytes().lower()]


def encoder(dimensions=64, salt=""):
    """A model for which a text is the sum of a random vector for each word."""

    def embed(text):
        words = [SYNONYMS.get(word, word) for word in re.findall(r"\w+", text.lower())] or [""]
        digests = [hashlib.shake_128((salt + word).encode()).digest(dimensions) for word in words]
        return [sum(column) - 127.5 * len(words) for column in zip(*digests, strict=True)]

    def respond(request):
        if documents := request.body.get("documents"):
            results = [{"index": i, "relevance_score": float("favoured" in text)} for i, text in enumerate(documents)]
            return whole({"results": results})
        return whole({"data": [{"index": i, "embedding": embed(t)} for i, t in enumerate(request.body["input"])]})

    return respond


def step_of(body):
    """Which step of a dream asks, or None for a conversation."""
    system = body["messages"][0]["content"]
    return next((key for key in ("facts", "relation", "lesson", "summary") if f'{{"{key}":' in system), None)


class Dreamer:
    """Answers a dream's requests. `facts` maps words of a message to (fact, kind); a summary repeats its record."""

    def __init__(self, mock, facts=(), relation="different", lesson="Check first."):
        self.mock, self.facts, self.relation, self.lesson = mock, dict(facts), relation, lesson
        mock.respond = self.respond

    def respond(self, request):
        step, text = step_of(request.body), request.body["messages"][-1]["content"]
        found = sorted((text.index(words), *fact) for words, fact in self.facts.items() if words in text)
        answers = {
            "facts": [{"fact": fact, "kind": kind} for _, fact, kind in found],
            "relation": self.relation,
            "lesson": self.lesson,
            "summary": " ".join(text.split())[:300],
        }
        return json.dumps({step: answers[step]}) if step else "Fine."

    def asked(self, step):
        return [r.body["messages"][-1]["content"] for r in self.mock.requests if step_of(r.body) == step]


def dream(agent, model=MODEL):
    return agent.json("memory", "dream", "-m", model)
