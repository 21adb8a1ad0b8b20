"""A site with a bit of everything, and the work of its users. bench/soak.py and test_under_load.py run it.

Every errand checks its own answer. Whatever may grow up to a limit has a small one, which is soon reached."""

import ctypes
import json
import os
import platform
import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import tiny
from agents import Agent
from auditing import records
from harness import Answer, CallError, Daemon, Identity, letters, read_until, refusal, user, wait_for
from metering import charges
from mock_hub import MockHub
from people import set_policy
from pulling import isolated_environment
from scripted_provider import CUT, Hold, ScriptedProvider, failure, finish, glitch, tool_call
from tasks import Api
from web import CHAT, LISTEN, Web, chat

CONFIG = """
[models]
threads = 1
context = 512
cache = 1M
[model m]
pin = yes
[model e]
pin = yes
context = 128
[model victim]
disk_cache = 1M
[providers]
retries = 1
retry_delay = 0.001
breaker_failures = 0
[audit]
file_size = 512K
keep_size = 2M
[routes]
cache_size = 64K
sticky_size = 16K
[rule everybody]
allow = m, e, up/*, r
[quota all]
tokens_per_day = 1000M
[price up/*]
input = 1
output = 2
"""
POLICY = """
[route r]
backend = up/broken
backend = up/echo
cache = semantic
cache_model = e
[filter words]
type = match
input = user
words = forbidden, taboo{n}
[rule screened]
filters = words
watermark = {watermark}
[quota rate]
requests_per_minute = {n}000000
"""
AGENT_CONFIG = """
[agent]
model = up/agent
[recall]
embedding_model = e
[queue]
keep = 30s
[serve]
dream_every = 0
reindex_every = 20s
"""
API_SETTINGS = """
workspaces = {workspace}
rights = guest, owner
yes = yes
flows = digest
"""
WORKFLOW = """
version: 1
inputs: {word: string}
steps:
  asked: {each: "[1, 2]", ask: "${{ inputs.word }}", model: up/echo}
  listed: {after: [], shell: "echo ${{ inputs.word }}"}
  joined: {after: [asked, listed], value: "${{ asked[1] }} ${{ listed.text }}"}
"""
N_USERS = 4


class Person(Identity):
    @contextmanager
    def assumed(self):
        """For this thread alone. The C library would change the uid of all."""
        setresuid, call = {"x86_64": 117, "aarch64": 147}[platform.machine()], ctypes.CDLL(None).syscall
        assert call(setresuid, -1, self.uid, -1) == 0
        try:
            yield
        finally:
            call(setresuid, -1, 0, -1)


def respond(request):
    """The provider's models are named after what they do."""
    messages = request.body["messages"]
    said = messages[-1]["content"]
    if request.body["model"] == "agent" and messages[-1]["role"] == "user":
        calls = [tool_call("read", {"path": "note.md"}), tool_call("shell", {"command": "echo hi"}, index=1)]
        return [calls, finish("tool_calls")]
    return {
        "echo": [said[:5], said[5:]],
        "agent": "Done.",
        "broken": failure(500),
        "flaky": glitch(503),
        "cut": ["Hel", CUT],
        "endless": ["Hel", Hold()],
        "long": ["word " * 2000] * 40,
    }[request.body["model"]]


class Site:
    def __init__(self, prefix, folder):
        with ExitStack() as stack:
            self.provider, self.hub = stack.enter_context(ScriptedProvider()), stack.enter_context(MockHub())
            environment = isolated_environment(folder, self.hub.url)
            self.daemon = Daemon(prefix, folder / "llmd", CONFIG, LISTEN, environment).start()
            stack.callback(self.daemon.stop)
            self._add_models(folder)
            self.agent = Agent(self.daemon, folder)
            stack.callback(self.agent.close)
            self._start_service()
            self.close = stack.pop_all().close

        self.people = [Person(61200 + n) if os.geteuid() == 0 else None for n in range(N_USERS)]
        key = self.daemon.call("CreateKey", name="k", models=["*", "up/*"])["secret"]
        self.webs = [Web(self.daemon, unix=True, identity=person) for person in self.people]
        self.webs.append(Web(self.daemon, key=key))
        # For the errands that would be in each other's way.
        self.admin = threading.Lock()

    def _add_models(self, folder):
        weights = tiny.build("qwen2").write_gguf(folder / "m.gguf")
        self.hub.add("o/r", {"m.gguf": weights.read_bytes()})
        self.daemon.add_model(weights, "victim")
        for name, path in {"m": weights, "e": tiny.build("bert-cased").write_gguf(folder / "e.gguf")}.items():
            self.daemon.add_model(path, name)
            self.daemon.call("LoadModel", model=name)
        self.provider.respond = respond
        self.provider.add_to(self.daemon)
        set_policy(self.daemon, POLICY.format(n=1, watermark="no"))

    def _start_service(self):
        agent = self.agent
        agent.configure(AGENT_CONFIG)
        (agent.home / "flows").mkdir()
        (agent.home / "flows" / "digest.yaml").write_text(WORKFLOW)
        (agent.workspace / "note.md").write_text("Tea is good.\n")
        agent.run("kb", "add", agent.workspace)
        self.api = Api(agent, API_SETTINGS.format(workspace=agent.workspace))
        self.service = self.api.service

    def pids(self):
        """The processes that last. One that was replaced has another."""
        engines = {f"engine {name}": self.daemon.engine(name)["pid"] for name in ["m", "e"]}
        return {"llmd": self.daemon.process.pid} | engines | {"llm-agent": self.service.process.pid}

    def run_task(self, **order):
        def call(path, body=None):
            status, task = self.api.call(path, body)
            assert status < 300, task
            return task

        order |= {"workspace": str(self.agent.workspace), "rights": "owner", "yes": True}
        path = f"/{call('', order)['id']}?wait=60"
        task = wait_for(lambda: (task := call(path))["state"] not in ("queued", "running") and task, timeout=240)
        assert task["state"] == "succeeded", task
        return json.dumps(task)

    def run_round(self, seed, seconds=0, scale=1):
        """Does the errands in the seed's order, four at a time and spread over `seconds`. Returns their number."""
        rng, start = random.Random(seed), time.monotonic()
        deck = [errand for errand, count in ERRANDS.items() for _ in range(max(1, round(count * scale)))]
        rng.shuffle(deck)

        def run(index, errand_seed):
            time.sleep(max(0, start + seconds * index / len(deck) - time.monotonic()))
            deck[index](self, random.Random(errand_seed))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run, range(len(deck)), [rng.random() for _ in deck]))
        wait_for(lambda: not charges(self.daemon))
        self.provider.requests.clear()
        return len(deck)

    def finish(self):
        self.service.stop()
        assert self.daemon.call("VerifyAudit")["report"]["ok"]


def text(rng):
    return letters(rng.random(), rng.randint(8, 60))


def generate(site, rng):
    answer = site.daemon.ask(text(rng), model="m", max_tokens=6, ignore_eos=True, identity=rng.choice(site.people))
    assert answer.usage["output_tokens"] == 6


def dialect(site, rng):
    words, model = text(rng), rng.choice(["m", "up/echo"])
    body = {"model": model, "stream": rng.random() < 0.5}
    path, fields = rng.choice(
        [
            (CHAT, {"messages": [user(words)], "max_tokens": 4}),
            ("/v1/messages", {"messages": [user(words)], "max_tokens": 4}),
            ("/v1/responses", {"input": words, "max_output_tokens": 16}),
            ("/api/chat", {"messages": [user(words)], "options": {"num_predict": 4}}),
        ]
    )
    reply = rng.choice(site.webs).call(path, body | fields)
    assert reply.status == 200 and (model == "m" or words[5:] in reply.text), reply.text


def schema(site, rng):
    word = text(rng)[:8]
    shape = {"type": "object", "properties": {"a": {"const": word}}, "required": ["a"], "additionalProperties": False}
    answer = site.daemon.ask("Hi", model="m", format={"type": "schema", "schema": shape}, max_tokens=200)
    assert json.loads(answer.text) == {"a": word}


def embed(site, rng):
    body = {"model": "e", "input": [text(rng), text(rng)]}
    assert len(rng.choice(site.webs).call("/v1/embeddings", body).json()["data"]) == 2


def route(site, rng):
    words = letters(rng.randrange(200), 30)
    answer = site.daemon.ask(words, model="r", identity=rng.choice(site.people))
    # To random weights, any two texts may be alike.
    assert answer.text == words or answer.events[0]["cache"] == "semantic"


def redact(site, rng):
    words = f"Write to {text(rng)}@example.org."
    assert site.daemon.ask(words, model="up/echo").text == words
    assert "@" not in site.daemon.call("Redact", text=words)["text"]


def provider_failure(site, rng):
    refusal(site.daemon.ask, text(rng), model=rng.choice(["up/broken", "up/flaky", "up/cut"]))


def hang_up(site, rng):
    model = rng.choice(["m", "up/endless"])
    if rng.random() < 0.5:
        with closing(site.daemon.submit(model=model, messages=[user(text(rng))], max_tokens=300)) as call:
            read_until(call, "started")
    else:
        with closing(rng.choice(site.webs).send(CHAT, chat(model=model, stream=True, max_tokens=300))) as connection:
            if rng.random() < 0.5:
                connection.sock.recv(1)


def slow_reader(site, rng):
    call = site.daemon.submit(model="up/long", messages=[user("Hi")])
    time.sleep(0.2)
    assert len(Answer(call).text) == 400000


def bad_input(site, rng):
    body = rng.choice([b"{", b"[" * 500, chat(model=text(rng)), chat("x" * 20000), chat("forbidden"), chat(top_p=7)])
    reply = rng.choice(site.webs).call(CHAT, body)
    assert 400 <= reply.status < 500, reply.text


def nonsense(site, rng):
    with socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(site.daemon.home / rng.choice(["llmd.sock", "http.sock"])))
        sock.sendall(rng.randbytes(300))


def report(site, rng):
    site.daemon.call(rng.choice(["ListModels", "ListEngines", "GetUsage", "ListQuotas", "GetMetrics", "ListRoutes"]))


def read_audit(site, rng):
    assert records(site.daemon, last=20)


def reload(site, rng):
    with site.admin:
        set_policy(site.daemon, POLICY.format(n=rng.randint(1, 999), watermark=rng.choice(["yes", "no"])))


def use_a_new_key(site, rng):
    secret = site.daemon.call("CreateKey", name="passing")["secret"]
    assert Web(site.daemon, key=secret).call(CHAT, chat()).status == 200
    site.daemon.call("RevokeKey", name="passing")


def load_and_unload(site, rng):
    with site.admin:
        site.daemon.ask(letters(rng.random(), 300), model="victim", max_tokens=1)
        site.daemon.call("UnloadModel", model="victim")


def kill_engine(site, rng):
    with site.admin:
        call = site.daemon.submit(model="victim", messages=[user("Hi")], max_tokens=400, ignore_eos=True)
        read_until(call, "started")
        os.kill(site.daemon.engine("victim")["pid"], signal.SIGKILL)
        # It may have been quicker.
        with suppress(CallError):
            list(call)
        wait_for(lambda: not site.daemon.engine("victim"))


def pull_and_remove(site, rng):
    name = text(rng)
    assert list(site.daemon.open("Pull", more=True, source="o/r", name=name))[-1]["models"]
    site.daemon.call("RemoveModel", model=name)


def task(site, rng):
    assert "Done." in site.run_task(prompt=f"Tell me of tea and {text(rng)}")


def workflow(site, rng):
    word = text(rng)
    assert f"{word} {word}" in site.run_task(flow="digest", inputs={"word": word})


# How often each is done in a round.
ERRANDS = {
    generate: 30,
    dialect: 60,
    schema: 6,
    embed: 12,
    route: 20,
    redact: 10,
    provider_failure: 10,
    hang_up: 12,
    slow_reader: 1,
    bad_input: 12,
    nonsense: 4,
    report: 8,
    read_audit: 1,
    reload: 2,
    use_a_new_key: 1,
    load_and_unload: 1,
    kill_engine: 1,
    pull_and_remove: 1,
    task: 3,
    workflow: 3,
}
