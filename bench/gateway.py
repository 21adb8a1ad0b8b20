#!/usr/bin/env python3
"""What the gate costs in front of a provider that answers at once, and how that compares with the LiteLLM proxy."""

import argparse
import json
import os
import random
import resource
import socket
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import race
import servers
from processes import cpu_seconds, peak_mb, resident_mb

MEASURES = ("latency", "throughput", "tokens", "streams")
LITELLM = servers.DEPS / "litellm" / "bin" / "litellm"
# On a busy machine, uvicorn would otherwise kill its workers while they start.
LITELLM_SERVERS = {"uvicorn": ["--timeout_worker_healthcheck", "120"], "granian": ["--run_granian"]}
# As instant-provider reads a model's name.
SHORT_ANSWER, PACED_ANSWER, ENDLESS_ANSWER = "20", "200x2", "100000x1000"
N_PROMPTS, N_CLIENTS, N_STREAMS = 256, 64, 2000

LIMITS = "[limits]\nconnections_per_user = 4096\nrequests_per_user = 4096\n"
GATE_OFF = "[redact]\nremote = no\n"
GATE_ON = """
[model up/*]
labels = cloud
[rule sandboxes]
sandboxed = yes
key = !*
only = label:safe
[rule interns]
group = interns
deny = label:cloud
[rule applications]
key = bench
allow = up/*
max_class = normal
[price up/*]
input = 3
output = 15
[quota applications]
key = *
concurrency = 4096
requests_per_minute = 100M
tokens_per_day = 1000000M
cost_per_month = 1000000
"""
FILTERS = r"""
[filter projects]
type = match
words = Falcon, Osprey, Kestrel, 蓝鲸
pattern = \bPRJ-\d{4}\b
action = replace
[filter screen]
type = injection
input = all
[rule filtered]
filters = projects, screen
"""

INSTRUCTIONS = """You are the support assistant of an online shop for bicycles and spare parts. Answer in the customer's
language, briefly and politely. You may look up orders, start a refund of up to 200 euros, and change a delivery address
until the parcel has left the warehouse. Refunds take five or six working days, and go back to the card that paid. Parts
that have been fitted cannot be returned, unless they were faulty. If a customer reports an injury or asks for legal
advice, hand the conversation to a colleague. Never promise a delivery date that the carrier has not confirmed. The
workshop is open from 09:00 to 18:00 on weekdays, and until 14:00 on Saturdays.""".replace("\n", " ")


def write_chat(number: int) -> list[dict[str, str]]:
    """About 1.5 kB, with a card, a phone number and an e-mail address."""
    draw = random.Random(number)
    complaint = (
        f"Hello, I ordered a rear wheel on 3 March (order {draw.randrange(10**5, 10**6)}), and it came with two broken "
        f"spokes. I paid 149.90 with my card 4111 1111 1111 1111. You can call me at +44 20 7946 0{number % 1000:03}."
    )
    return [
        {"role": "system", "content": INSTRUCTIONS},
        race.user(complaint),
        {"role": "assistant", "content": "I am sorry to hear that. Would you like a new wheel, or your money back?"},
        race.user(f"My money, please. {race.words(60)} Reply to customer{number}@example.org when it is done."),
    ]


@dataclass
class Load:
    requests: int
    seconds: float
    median_ms: float
    p99_ms: float


@dataclass
class Target:
    """A server that has instant-provider's models, under names that start with `prefix`."""

    server: servers.Server
    key: str = "none"
    prefix: str = ""

    @property
    def port(self) -> int:
        return int(self.server.url.rpartition(":")[2])

    def write_request(self, number: int, answer: str, stream: bool) -> bytes:
        body = json.dumps({"model": self.prefix + answer, "messages": write_chat(number), "stream": stream})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.key}\r\n"
        return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    def load(self, n_connections: int, seconds: float, stream: bool, answer: str = SHORT_ANSWER) -> Load:
        requests = b"\0".join(self.write_request(number, answer, stream) for number in range(N_PROMPTS))
        command = [str(word) for word in (servers.BUILD / "bench" / "load", self.port, n_connections, seconds)]
        return Load(**json.loads(subprocess.check_output(command, input=requests)))


@contextmanager
def gateway(provider: Target, config: str) -> Iterator[Target]:
    with servers.llmd(None, LIMITS + config) as server:
        server.llmctl("provider", "add", "up", provider.server.url)
        target = Target(server, server.llmctl("key", "create", "bench", "--model", "up/*").strip(), "up/")
        target.load(N_CLIENTS, 0, False)
        yield target


def check_gate(llmd: Target, filters: set[str]) -> None:
    """A figure means nothing if the gate let the request by untouched."""
    (record,) = json.loads(llmd.server.llmctl("audit", "--json", "--kind", "end", "--last", "1"))
    verdicts = record["notes"]["filters"]
    found = next(item["found"] for item in verdicts if item["filter"] == "redact")
    quotas = json.loads(llmd.server.llmctl("usage", "--json"))["allowances"]
    if set(found) != {"card", "phone", "email"} or {item["filter"] for item in verdicts} != filters or not quotas:
        raise SystemExit(f"the gate is not doing its work: {record}")


@contextmanager
def litellm(provider: Target, options: list[str]) -> Iterator[Target]:
    """With a key, but no database, budget, guardrail or logging: it does less than llmd has to."""
    key = "sk-" + os.urandom(16).hex()
    model = {"model": f"openai/{SHORT_ANSWER}", "api_base": provider.server.url + "/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": SHORT_ANSWER, "litellm_params": model}],
        "general_settings": {"master_key": key, "disable_spend_logs": True, "disable_error_logs": True},
    }
    # Each of these lists would otherwise be downloaded.
    lists = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {f"LITELLM_LOCAL_{name}": "True" for name in lists}
    env |= {"LITELLM_TELEMETRY_DISABLED": "True", "HF_HUB_OFFLINE": "1", "LITELLM_MODE": "PRODUCTION"}
    env |= {"LITELLM_LOG": "ERROR", "PATH": os.defpath}

    with tempfile.TemporaryDirectory(prefix="litellm-bench-") as folder:
        Path(folder, "config.yaml").write_text(json.dumps(config))
        command: list[str | Path] = [LITELLM, "--config", Path(folder, "config.yaml"), "--host", "127.0.0.1", *options]
        command += ["--num_workers", str(len(os.sched_getaffinity(0)))]
        with servers.serve(
            lambda port: [*command, "--port", str(port)], env | {"HOME": folder}, "/health/liveliness"
        ) as server:
            target = Target(server, key)
            for stream in (False, True):
                target.load(N_CLIENTS, 1, stream)
            yield target


def name_reply(stream: bool) -> str:
    return "streamed" if stream else "whole"


def measure_latency(direct: Target, targets: dict[str, Target], rounds: int, seconds: float) -> None:
    for stream in (False, True):
        runs = [[target.load(1, seconds / 4, stream) for target in (direct, *targets.values())] for _ in range(rounds)]
        base = statistics.median(run[0].median_ms for run in runs)
        print(f"latency of a {name_reply(stream)} reply: the provider alone takes {base:.3f} ms")
        for column, name in enumerate(targets, 1):
            added = sorted(run[column].median_ms - run[0].median_ms for run in runs)
            tail = statistics.median(run[column].p99_ms - run[0].p99_ms for run in runs)
            spread = f"rounds from {added[0]:.3f} to {added[-1]:.3f}; {tail:.2f} at the 99th percentile"
            print(f"  {name:16} adds {statistics.median(added):.3f} ms at the median ({spread})", flush=True)


def measure_throughput(direct: Target, targets: dict[str, Target], rounds: int, seconds: float) -> None:
    def count(target: Target, stream: bool) -> float:
        load = target.load(N_CLIENTS, seconds / 4 if target is direct else seconds, stream)
        return load.requests / load.seconds

    for stream in (False, True):
        runs = [[count(target, stream) for target in (direct, *targets.values())] for _ in range(rounds)]
        alone, *rates = (statistics.median(column) for column in zip(*runs, strict=True))
        print(f"{name_reply(stream)} replies a second to {N_CLIENTS} clients: the provider alone gives {alone:.0f}")
        for name, rate in zip(targets, rates, strict=True):
            print(f"  {name:16} {rate:6.0f}" + (f", of which llmd has {rates[0] / rate:.1f} times" * (name != "llmd")))


def measure_tokens(direct: Target, rounds: int, seconds: float) -> None:
    """Tokens come one at a time, as from a model, so that none shares the work of reading and writing with another."""

    def spend(target: Target) -> float:
        before = cpu_seconds(target.server.pid)
        load = target.load(2, seconds / 2, True, PACED_ANSWER)
        return 1e3 * (cpu_seconds(target.server.pid) - before) / (load.requests * int(PACED_ANSWER.split("x")[0]))

    with gateway(direct, GATE_ON + FILTERS) as full, gateway(direct, GATE_OFF) as bare:
        runs = [(spend(full), spend(bare)) for _ in range(rounds)]
        check_gate(full, {"projects", "screen", "redact"})
    on, off = (statistics.median(column) for column in zip(*runs, strict=True))
    print(f"CPU time for each streamed token: {on:.4f} ms with the gate fully on, {off:.4f} with only its audit log,")
    print(f"  so the rest adds {on - off:.4f} ms", flush=True)


def read_token(client: socket.socket) -> None:
    text = b""
    while b'"content":" ' not in text and b"@example.org" not in text:
        text += (chunk := client.recv(65536))
        if not chunk or b'"error"' in text:
            raise SystemExit(f"a stream failed: {text!r}")


def measure_streams(direct: Target) -> None:
    with gateway(direct, GATE_ON) as llmd, ExitStack() as stack:
        clients = []
        for number in range(N_STREAMS):
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", llmd.port), timeout=60)))
            clients[-1].sendall(llmd.write_request(number, ENDLESS_ANSWER, True))
        for client in 2 * clients:
            read_token(client)
        (provider,) = json.loads(llmd.server.llmctl("provider", "list", "--json"))
        peak = peak_mb(llmd.server.pid)
        held = f"{resident_mb(llmd.server.pid):.1f} MB with {provider['requests']} open streams"
    print(f"resident memory: {held}, and at most {peak:.1f} MB", flush=True)


def measure_idle(direct: Target) -> None:
    with servers.llmd(None, GATE_ON) as server:
        fresh = resident_mb(server.pid)
        server.llmctl("provider", "add", "up", direct.server.url)
        server.llmctl("run", f"up/{SHORT_ANSWER}", "Hello.")
        print(f"resident memory: {fresh:.1f} MB when idle, and {resident_mb(server.pid):.1f} after calling a provider")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each measurement of throughput")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument(
        "--peers", nargs="*", choices=LITELLM_SERVERS, default=LITELLM_SERVERS, help="LiteLLM's servers"
    )
    arguments = parser.parse_args()
    only, rounds, seconds = arguments.only, arguments.rounds, arguments.seconds
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * (resource.getrlimit(resource.RLIMIT_NOFILE)[1],))
    print(servers.describe_machine(), flush=True)

    with servers.serve(lambda port: [servers.BUILD / "bench" / "instant-provider", str(port)], {}) as server:
        direct = Target(server)
        with ExitStack() as stack:
            targets = {"llmd": stack.enter_context(gateway(direct, GATE_ON))}
            check_gate(targets["llmd"], {"redact"})
            for name in arguments.peers if {"latency", "throughput"} & {*only} else []:
                targets[f"LiteLLM {name}"] = stack.enter_context(litellm(direct, LITELLM_SERVERS[name]))
            if "latency" in only:
                measure_latency(direct, targets, rounds, seconds)
            if "throughput" in only:
                measure_throughput(direct, targets, rounds, seconds)
        if "tokens" in only:
            measure_tokens(direct, rounds, seconds)
        if "streams" in only:
            measure_streams(direct)
            measure_idle(direct)


if __name__ == "__main__":
    main()
