"""Helps the tests of llm-agent's tasks and schedules."""

import itertools
import json
import re
import sqlite3
import urllib.error
import urllib.request
from contextlib import closing

from agents import MODEL
from harness import wait_for

# It is not set up to send, so what is delivered stays in the outbox.
CHANNEL = "[channel chat]\nplatform = webhook"
_numbers = itertools.count()


class Worker:
    def __init__(self, agent, *arguments, command="worker", **options):
        self.path = agent.user_home / f"{command}-{next(_numbers)}.log"
        with self.path.open("w") as file:
            self.process = agent.start(command, *arguments, stderr=file, **options)

    def wait_line(self, pattern):
        def search():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.path.read_text())
            assert found or not has_ended, self.path.read_text()
            return found

        return wait_for(search)

    def stop(self):
        self.process.terminate()
        self.join()

    def join(self):
        assert self.process.wait(60) == 0, self.path.read_text()


class Service(Worker):
    def __init__(self, agent, *arguments, **options):
        super().__init__(agent, *arguments, command="serve", **options)
        self.wait_line("serving")


class Api:
    """A Service, and a client of its task API. The settings continue [task_api]."""

    def __init__(self, agent, settings=""):
        agent.configure(f"[task_api]\nlisten = 127.0.0.1:0\n{settings}")
        self.service = Service(agent)
        self.url = self.service.wait_line(r"http://\S+/v1/tasks")[0]
        self.token = (agent.home / "tasks" / "api.token").read_text()

    def open(self, path="", body=None, headers=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(urllib.request.Request(self.url + path, data, headers), timeout=240)
        except urllib.error.HTTPError as error:
            return error

    def call(self, *arguments):
        with self.open(*arguments) as reply:
            return reply.status, json.load(reply)


def submit(agent, prompt="Go", *words):
    return agent.run("task", "submit", prompt, "-m", MODEL, *words).stdout.strip()


def wait_state(agent, id, state):
    return wait_for(lambda: (task := agent.json("task", "show", id))["state"] == state and task)


def states(agent, kind):
    return [task["state"] for task in agent.json("task", "list") if task["kind"] == kind]


def outbox(agent):
    path = agent.home / "channels" / "channels.db"
    if not path.exists():
        return []
    with closing(sqlite3.connect(path, timeout=60)) as db:
        has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'outbox'").fetchone()
        return [text for (text,) in db.execute("SELECT text FROM outbox ORDER BY seq")] if has_table else []
