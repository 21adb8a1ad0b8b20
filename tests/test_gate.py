"""Where the gate's stages meet: what happens to requests that are waiting in one of them, with every stage in use."""

import os
import random
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

import pytest
from auditing import on_disk, records
from harness import CallError, read_until, refusal, user, wait_for
from metering import AT_NOON, HI_TOKENS, REMOTE, allowance, allowances, held_at_provider, tokens, used
from scripted_filter import PASS, ScriptedFilter
from scripted_provider import CUT, failure, usage
from web import CHAT, LISTEN, Web, chat

ENDLESS = {"model": "m", "messages": [user("Write to ada@example.com.")], "ignore_eos": True}
EVERYTHING = """wait = 5m
[cluster]
redis = {redis}
timeout = 5m
lease = 5m
[filter judge]
type = external
socket = {socket}
timeout = 4m
[rule all]
filters = redact, judge
max_class = normal
watermark = yes
audit_content = yes
[filter bad]
type = match
words = bad
[rule strict]
model = up/strict
filters = bad
[price *]
input = 1
[quota q]
concurrency = 100
requests_per_day = 1M
cost_per_day = 100
tokens_per_day = {limit}
"""


@pytest.fixture
def judge(scratch):
    with ScriptedFilter(Path(tempfile.mkdtemp(dir=scratch)) / "judge.sock") as scripted:
        yield scripted


@pytest.fixture
def start(start_tiny, provider, redis, judge):
    def start(limit="1G"):
        config = AT_NOON + EVERYTHING.format(redis=redis.url, socket=judge.server_address, limit=limit)
        daemon = start_tiny(config, arguments=LISTEN)
        provider.add_to(daemon, local=True)
        return daemon

    return start


def held_in_filter(daemon, judge, **request):
    """A request that policy has let in, and the Event that lets it go on."""
    reached, released = threading.Event(), threading.Event()

    def respond(call):
        reached.set()
        released.wait()
        return PASS

    judge.respond = respond
    call = daemon.submit(messages=[user("Hi")], **request)
    wait_for(reached.is_set)
    judge.reset()
    return call, released


def assert_settled(daemon):
    wait_for(lambda: not any(item["held"] for item in allowances(daemon).values()))
    wait_for(lambda: allowance(daemon)["used"] == tokens(used(daemon)))


def assert_every_start_has_an_end(daemon):
    log = on_disk(daemon.home)
    starts, ends = ({record["id"] for record in log if record["kind"] == kind} for kind in ["start", "end"])
    assert starts and starts <= ends
    daemon.llmctl("audit", "verify")


def test_a_model_that_was_removed_meanwhile_is_not_loaded(start, judge):
    daemon = start()
    call, released = held_in_filter(daemon, judge, model="m", max_tokens=1)
    daemon.call("RemoveModel", model="m")
    released.set()
    assert "removed or replaced" in refusal(list, call).message and daemon.engine() is None
    assert_settled(daemon)


def test_a_prompt_that_was_filtered_for_this_machine_does_not_leave_it(start, judge, provider):
    daemon = start()
    call, released = held_in_filter(daemon, judge, model=REMOTE)
    provider.add_to(daemon, replace=True)
    released.set()
    assert "removed or replaced" in refusal(list, call).message and provider.requests == []


def test_llmd_stops_with_a_request_waiting_in_each_stage(start, judge, provider):
    daemon = start(limit=500)
    at_provider, _ = held_at_provider(daemon, provider, max_tokens=400)
    for_a_piece = daemon.submit(**ENDLESS)
    wait_for(lambda: allowance(daemon)["used"] == 500 - 400 - HI_TOKENS)
    to_begin = Web(daemon).send(CHAT, chat(max_tokens=50))
    wait_for(lambda: daemon.engine()["requests"] == 2)
    in_filter, released = held_in_filter(daemon, judge, model="m")

    daemon.stop()
    released.set()
    for call in [at_provider, for_a_piece, to_begin, in_filter]:
        call.close()
    assert_settled(daemon.start())
    assert_every_start_has_an_end(daemon)


def live(daemon):
    return daemon.call("ListRequests")["requests"]


def cancel(daemon, request, call):
    daemon.call("CancelRequest", id=request["id"])
    assert refusal(list, call).name == "Cancelled"
    (end,) = wait_for(lambda: records(daemon, "end", id=request["id"]))
    assert (end["outcome"], end["notes"]["cancelled_by"]) == ("cancelled", request["user"])


def test_a_request_can_be_cancelled_in_each_stage(start, judge, provider):
    daemon = start(limit=500)
    at_provider, _ = held_at_provider(daemon, provider, max_tokens=400)
    for_a_piece = daemon.submit(**ENDLESS)
    wait_for(lambda: allowance(daemon)["used"] == 500 - 400 - HI_TOKENS)
    to_begin = daemon.submit(model="m", messages=[user("Hi")], max_tokens=50)
    wait_for(lambda: daemon.engine()["requests"] == 2)
    in_filter, released = held_in_filter(daemon, judge, model="m")

    requests = live(daemon)
    assert [request["state"] for request in requests] == ["waiting", "waiting", "preparing", "preparing"]
    for request, call in zip(requests[::-1], [in_filter, to_begin, for_a_piece, at_provider], strict=True):
        cancel(daemon, request, call)
    released.set()
    assert live(daemon) == []
    assert_settled(daemon)
    assert_every_start_has_an_end(daemon)


@pytest.mark.parametrize("answer", ["Fine.", "Fine, but bad too."], ids=["whole", "blocked"])
def test_cancelling_does_not_wait_for_the_verdict_on_an_answer(start, judge, provider, answer):
    daemon = start()
    judge.respond = lambda call: PASS if call["method"] == "CheckRequest" else None
    provider.script(answer)
    call = daemon.submit(model="up/strict", messages=[user("Hi")])
    wait_for(lambda: len(judge.calls) == 2)
    (request,) = live(daemon)
    daemon.call("CancelRequest", id=request["id"])
    wait_for(judge.hung_up.is_set)
    assert refusal(list, call).name == "Cancelled"
    assert_settled(daemon)


def test_hang_ups_reloads_and_deaths_leave_nothing_behind(start, provider, redis):
    daemon = start()
    endings = [usage(9, 2), usage(9, 2), CUT]
    provider.respond = lambda request: (
        ["one ", "two", endings[seed % 3]] if (seed := request.body["seed"]) % 7 else failure(400)
    )

    def kill_engine():
        if engine := daemon.engine():
            with suppress(ProcessLookupError):
                os.kill(engine["pid"], signal.SIGKILL)

    troubles = {
        **dict.fromkeys([10, 50, 90, 110], lambda: daemon.call("Reload")),
        **dict.fromkeys([30, 80], lambda: daemon.call("UnloadModel", model="m")),
        60: kill_engine,
        100: lambda: redis.run("CLIENT", "KILL", "TYPE", "normal"),
    }

    def visit(seed):
        choose = random.Random(seed).choice
        request = ENDLESS | {"model": choose(["m", REMOTE]), "seed": seed, "max_tokens": choose([3, 30])}
        if request["model"] == REMOTE:
            del request["ignore_eos"]
        elif seed % 20 == 3:
            del request["max_tokens"]
        troubles.get(seed, lambda: None)()
        if choose([True, False, False]):
            Web(daemon).send(CHAT, request | {"stream": choose([True, False])}).close()
            return 0
        with suppress(CallError), closing(daemon.submit(**request)) as call:
            n_events = choose([0, 1, 2, 99]) if "max_tokens" in request else 1
            return sum(reply["event"]["type"] == "done" for reply in islice(call, n_events))
        return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(visit, range(140))) > 0
    wait_for(lambda: daemon.call("GetStatus")["cluster"]["connected"])
    assert_settled(daemon)
    daemon.stop()
    assert_settled(daemon.start())
    assert_every_start_has_an_end(daemon)
    assert read_until(daemon.submit(max_tokens=1, **ENDLESS), "done")
