"""Engines start on demand, die without harming others, and are not trusted."""

import json
import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest
from harness import Answer, Daemon, freeze, letters, read_until, refusal, wait_for
from people import set_policy

# More than the socket holds, so the request stays open until the test reads it.
ENDLESS = {"prompt": "a", "ignore_eos": True, "logprobs": 20, "max_tokens": 800}


def hold(daemon, model="m"):
    call = daemon.submit(model=model, **ENDLESS)
    read_until(call, "text")
    return call


def wait_until_paused(call):
    """The daemon pauses a request once its socket is full, and so takes no more bytes."""
    sizes = []

    def is_full():
        sizes.append(len(call.socket.recv(1 << 22, socket.MSG_PEEK)))
        return len(sizes) >= 5 and sizes[-5] == sizes[-1]

    wait_for(is_full)


def test_an_engine_starts_on_demand_and_goes_when_idle(start_tiny):
    daemon = start_tiny("idle = 1s")
    assert daemon.engine() is None
    assert daemon.ask("Hi", max_tokens=1).usage["load_usec"] > 0
    wait_for(lambda: daemon.engine() is None)
    assert daemon.call("LoadModel", model="m")["model"]["loaded"]


def test_the_running_engine_is_confined(start_tiny):
    daemon = start_tiny()
    daemon.ask("Hi", max_tokens=1)
    threads = list(Path(f"/proc/{daemon.engine()['pid']}/task").iterdir())
    assert len(threads) >= 3
    for thread in threads:
        status = (thread / "status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "CapEff:\t0000000000000000" in status


def test_a_dead_engine_fails_only_its_own_callers(start_tiny, tiny_gguf):
    daemon = start_tiny()
    daemon.add_model(tiny_gguf, "other")
    victim, bystander, pid = hold(daemon), hold(daemon, "other"), daemon.engine()["pid"]

    os.kill(pid, signal.SIGKILL)
    error = refusal(list, victim)
    assert error.name == "Unavailable" and "'m' stopped" in error.message and "SIGKILL" in error.message
    assert Answer(bystander).done["reason"] == "length"
    assert daemon.ask("Hi", model="m", max_tokens=2).usage["output_tokens"] == 2
    assert daemon.engine()["pid"] != pid


def test_a_request_right_after_a_death_is_served(start_tiny):
    daemon = start_tiny()
    daemon.call("LoadModel")
    for _ in range(3):
        os.kill(daemon.engine()["pid"], signal.SIGKILL)
        assert daemon.ask("Hi", max_tokens=1).usage["output_tokens"] == 1


def test_a_model_that_cannot_load_is_tried_ever_less_often(start_tiny, tiny_gguf, scratch):
    path = Path(shutil.copy(tiny_gguf, scratch / "spoilt.gguf"))
    daemon = start_tiny(model=path)
    os.truncate(path, path.stat().st_size // 2)

    errors = [refusal(daemon.ask, "Hi", model="m") for _ in range(9)]
    assert all(error.name == "Unavailable" and "cannot load 'm'" in error.message for error in errors)
    assert "retry_after" not in errors[0].parameters and errors[-1].parameters["retry_after"] > 1
    assert daemon.log.read_text().count("cannot load 'm'") < 9

    # Pulling it again forgives all.
    shutil.copy(tiny_gguf, path)
    daemon.add_model(path)
    assert daemon.ask("Hi", model="m", max_tokens=1).usage["output_tokens"] == 1


def test_a_hung_engine_is_replaced(start_tiny):
    daemon = start_tiny()
    call, pid = hold(daemon), daemon.engine()["pid"]
    freeze(pid)
    # The limit is also for loading, so it is short only while the daemon takes in the hang-up.
    set_policy(daemon, "[limits]\nengine_timeout = 1s")
    call.close()
    daemon.call("GetStatus")
    set_policy(daemon, "")
    assert daemon.ask("Hi", max_tokens=1).usage["output_tokens"] == 1
    assert daemon.engine()["pid"] != pid and "did not answer" in daemon.log.read_text()


def test_unloading_does_not_wait_for_a_caller_who_stopped_reading(start_tiny):
    daemon = start_tiny()
    call = hold(daemon)
    daemon.call("UnloadModel", model="m")
    assert daemon.engine() is None
    assert "was unloaded" in refusal(list, call).message


def test_unloading_waits_for_a_caller_who_only_fell_behind(start_tiny):
    daemon = start_tiny()
    call = hold(daemon)
    wait_until_paused(call)
    unloading = daemon.open("UnloadModel", model="m")
    daemon.call("GetStatus")
    assert Answer(call).usage["output_tokens"] == ENDLESS["max_tokens"]
    assert next(unloading) == {} and daemon.engine() is None


def test_a_caller_who_hangs_up_leaves_the_queue_at_once(start_tiny):
    """Otherwise the requests that a slow one holds up would fill the memory, charged to nobody."""
    daemon = start_tiny()
    daemon.call("LoadModel")
    slow = daemon.submit(task="tokenize", input=[letters(0, 1000) * 1000])
    wait_for(lambda: daemon.engine()["requests"] == 1)
    queued = daemon.submit(prompt="a")
    wait_for(lambda: daemon.engine()["requests"] == 2)
    queued.close()
    wait_for(lambda: daemon.engine()["requests"] < 2)
    slow.close()
    wait_for(lambda: daemon.engine()["requests"] == 0)
    # So the slow one was still being prepared.
    assert daemon.engine()["prompt_tokens"] == 0


def test_the_largest_number_in_a_request_reaches_the_engine(start_tiny):
    schema = {"type": "object", "properties": {"x": {"type": "number", "maximum": sys.float_info.max}}}
    answer = start_tiny().ask("Hi", task="tokenize", tools=[{"name": "f", "parameters": schema}])
    assert answer.usage["prompt_tokens"] > 0


def test_removing_a_model_ends_its_engine(start_tiny):
    daemon = start_tiny()
    daemon.call("LoadModel")
    daemon.call("RemoveModel", model="m")
    wait_for(lambda: daemon.engine() is None)
    assert refusal(daemon.ask, "Hi", model="m").name == "NotFound"


ROGUE_ENGINE = """#!{python}
import json, socket
channel = socket.socket(fileno=3)
def send(text):
    channel.sendall(text.encode() + b"\\0")
send('{{"ready": {{"cores": 1, "threads": 1, "device": "CPU"}}}}')
received = b""
while b"prepare" not in received:
    received += channel.recv(65536)
send('{{"id": 1, "prepared": {{"prompt_tokens": 1, "max_tokens": 1}}}}')
for text in {messages!r}:
    send(text)
while channel.recv(65536):
    pass
"""


def event(**fields):
    return json.dumps({"id": 1, "event": fields})


@pytest.mark.parametrize(
    "messages",
    [
        ["not json"],
        ['{"id": 77, "event": {"type": "text", "text": "for someone else"}}'],
        ['{"id": 1, "prepared": {"prompt_tokens": 1, "max_tokens": 1}}'],
        [event(type="text", text="before the start")],
        [event(type="started"), event(type="started")],
        [event(type="started"), event(type="text")],
        [event(type="started"), event(type="text", text="", logprobs=[7])],
        [event(type="started"), event(type="tool_call", index=5, id="a", name="b", text="")],
        [event(type="started"), event(type="embedding", index=0, vector="")],
        [event(type="started"), event(type="done", usage={"output_tokens": -5})],
    ],
)
def test_an_engine_that_breaks_the_protocol_is_ended(start_tiny, tmp_path, messages):
    daemon = start_tiny()
    daemon.stop()
    for folder in ("bin", "lib/llmd"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(daemon.prefix / "bin" / "llmd", tmp_path / "bin")
    rogue = tmp_path / "lib/llmd/llmd-engine"
    rogue.write_text(ROGUE_ENGINE.format(python=sys.executable, messages=messages))
    rogue.chmod(0o755)

    daemon = Daemon(tmp_path, daemon.home).start()
    try:
        message = refusal(daemon.ask, "Hi").message
        assert "broke the protocol" in message or "malformed message" in message
        assert daemon.call("ListEngines")["engines"] == []
    finally:
        daemon.stop()
