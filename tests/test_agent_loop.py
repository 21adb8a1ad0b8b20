"""The loop: calls, limits, what a script sees, and sub-agents."""

import json
import os
import re
import signal
import subprocess

import pytest
from agents import MODEL, Agent, Mock, noon_zone, shell_calls
from harness import is_sanitized, wait_for
from mcp_servers import Local
from scripted_provider import Hold, finish, reasoning, tool_call, usage


def test_stdout_has_only_the_answer(agent, mock):
    mock.script("Let me look.", shell_calls("echo hi"))
    mock.script(reasoning("Hm."), "It says ", "hi\x1b[2J.")
    assert agent.run("-m", MODEL, "--yes", "-p", "Say hi").stdout == "It says hi␛[2J.\n"
    assert mock.results == ["hi\n"]


def test_events_are_the_records_and_the_pieces(agent, mock):
    mock.call("shell", command="echo hi")
    mock.script(reasoning("Hm."), "Do", "ne.", usage(50, 3))
    run = agent.ask("Say hi", "--yes")
    assert [event["text"] for event in run.of_type("text")] == ["Do", "ne."]
    assert [event for event in run.events if "seq" in event] == agent.records(run.session)
    types = [record["type"] for record in agent.records(run.session) if record["type"] != "checkpoint"]
    assert types == ["session", "prompt", "user", "assistant", "approval", "call", "result", "assistant", "end"]
    assert run.of_type("end")[0]["usage"]["steps"] == 2
    assert (agent.home / "sessions" / f"{run.session}.jsonl").stat().st_mode & 0o777 == 0o600


def test_calls_of_one_reply_run_at_once(agent, mock):
    meet = "touch {}; until [ -e {} ]; do sleep 0.01; done; echo {}"
    mock.script(shell_calls(meet.format("a", "b", "first"), meet.format("b", "a", "second")))
    mock.say("Done.")
    agent.ask("Go", "--yes")
    assert mock.results == ["first\n", "second\n"]


def test_without_a_terminal_approval_is_refused(agent, mock):
    mock.call("write", path="a.txt", content="x")
    mock.say("I may not.")
    result = agent.run("-m", MODEL, "-p", "Write")
    assert "needs approval" in mock.results[0] and "--yes" in result.stderr
    assert not (agent.workspace / "a.txt").exists()


def test_bad_calls_are_fed_back(agent, mock):
    (agent.workspace / "a.txt").write_text("tea\n")
    mock.call("read", path=7)
    mock.script(tool_call("read", '{"path": '), finish("tool_calls"))
    mock.script(tool_call("functions.look", {}, id="same"), tool_call("read", [], index=1, id="same"))
    mock.call("read", path="a.txt")
    mock.say("Tea.")
    assert agent.ask("Read").answer == "Tea."
    for result, words in zip(
        mock.results, ["'path' has the type", "not JSON", "no tool", "object", "tea"], strict=True
    ):
        assert words in result


def test_a_call_that_was_written_as_text(agent, mock):
    mock.say('```json\n[{"name": "plan", "arguments": {"checklist": "- a"}}]\n```')
    mock.say('{"name": "Tea", "arguments": {}}')
    assert json.loads(agent.ask("Plan").answer)["name"] == "Tea" and "Noted" in mock.results[0]


def test_a_call_that_the_token_limit_cut_is_never_run(agent, mock):
    mock.respond = lambda _: [tool_call("write", '{"path":"n.txt","content":"hal'), finish("length")]
    run = agent.ask("Write", "--yes", check=False)
    assert run.status == 1 and "cut off by the token limit" in run.stderr
    assert len(mock.requests) == 4 and not (agent.workspace / "n.txt").exists()


def test_repeated_calls_end_the_turn(agent, mock):
    mock.respond = lambda _: tool_call("glob", {"pattern": "ab"[len(mock.requests) % 2]})
    run = agent.ask("Look", check=False)
    assert "repeated the same call of glob" in run.stderr
    assert "You have repeated" in mock.results[-1] and len(mock.requests) <= 10


def test_the_same_check_after_different_work_is_no_repeat(agent, mock):
    for i in range(6):
        mock.call("plan", checklist=f"- {i}")
        mock.call("glob", pattern="*")
    mock.say("Done.")
    assert agent.ask("Work").answer == "Done."
    assert not any("repeated" in result for result in mock.results)


@pytest.mark.parametrize(
    ("flags", "n_requests", "words"),
    [(["--max-steps", "3"], 3, "limit of 3 steps"), (["--max-tokens", "2.5k"], 3, "limit of 2500 tokens")],
)
def test_limits(agent, mock, flags, n_requests, words):
    mock.respond = lambda _: [tool_call("plan", {"checklist": str(len(mock.requests))}), usage(990, 10)]
    run = agent.ask("Work", *flags, check=False)
    assert run.status == 1 and words in run.stderr and len(mock.requests) == n_requests
    assert run.of_type("end")[0]["outcome"] == "limit"


def test_the_time_limit_ends_the_request(agent, mock):
    mock.script(Hold())
    assert "time limit of 1 s" in agent.ask("Wait", "--timeout", "1s", check=False).stderr


def test_the_cost_limit_needs_a_price(start_daemon, tmp_path):
    daemon = start_daemon("[price up/m]\ninput = 1000\noutput = 2000\n")
    with Mock() as mock:
        mock.add_to(daemon)
        mock.respond = lambda _: [tool_call("plan", {"checklist": str(len(mock.requests))}), usage(100, 50)]
        agent = Agent(daemon, tmp_path)
        run = agent.ask("Work", "--max-cost", "0.5", check=False)
        assert "cost limit of 0.5" in run.stderr and run.of_type("end")[0]["usage"]["cost"] == pytest.approx(0.6)
        assert "no [price]" in agent.ask("Work", "--max-cost", "1", model="up/other", check=False).stderr

        n_requests = len(mock.requests)
        assert "leaves this machine" in agent.ask("Work", "--local-only", check=False).stderr
        assert len(mock.requests) == n_requests


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--max-steps", "many", "-p", "x"], "--max-steps"),
        (["-p", " "], "empty"),
        (["-p", "two", "words"], "in quotes"),
        (["--json", "session", "list"], "a command goes before its options"),
        (["-p", "\udcff"], "not UTF-8"),
        (["-C", "/nowhere", "-p", "x"], "/nowhere"),
        (["-m", "nothing", "-p", "x"], "nothing"),
        (["-r", "abc", "-p", "x"], "no session 'abc'"),
        (["-c", "-p", "x"], "no session in"),
        (["hello"], "no command 'hello'"),
        (["fix the tests " * 100], "give a task with -p"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_session(agent, arguments, words):
    result = agent.run(*arguments, check=False)
    assert result.returncode == 1 and words in result.stderr and result.stderr.count("\n") == 1
    assert not (agent.home / "sessions").exists()


def test_a_misspelled_tool_is_named(agent, mock):
    mock.say("Ok.")
    (notice,) = agent.ask("Hi", "--tools", "gre*,raed").of_type("notice")
    assert "'raed'" in notice["text"] and list(mock.tools) == ["grep"]


def test_piped_input_is_attached(agent, mock, at_noon):
    mock.say("Ok.")
    run = agent.ask("Sum up", input="\ufeffone\r\ntwo\r\n")
    assert mock.last["messages"][-1]["content"] == "Sum up\n\n<attached>\none\ntwo\n\n</attached>"
    assert run.of_type("assistant")[0]["untrusted"]


def test_a_slow_pipeline_is_awaited_but_not_a_pipe_without_a_writer(agent, mock, at_noon):
    mock.respond = lambda request: request.body["messages"][-1]["content"]
    arguments = ["-m", MODEL, "-p", "Hi"]
    with subprocess.Popen(["sh", "-c", "read x; echo late"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as producer:
        patient = agent.start(*arguments, stdin=producer.stdout, stdout=subprocess.PIPE)
        hasty = agent.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert hasty.stdout.read() == "Hi\n"
        producer.stdin.close()
        assert "late" in patient.stdout.read()


def start_with_one_call_unfinished(agent, mock):
    mock.script(shell_calls("echo a", "touch begun; sleep 60"))
    process = agent.start("-m", MODEL, "--json", "--yes", "-p", "Go", stdout=subprocess.PIPE)
    next(line for line in process.stdout if json.loads(line)["type"] == "result")
    wait_for((agent.workspace / "begun").exists)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_call_gets_one_result(agent, mock, number):
    process = start_with_one_call_unfinished(agent, mock)
    assert "in use" in agent.ask("go on", "-c", check=False).stderr
    process.send_signal(number)
    assert process.wait() == -number
    mock.say("Ok.")
    agent.ask("go on", "-c")
    assert mock.results[0] == "a\n" and "interrupted" in mock.results[1]


def test_a_sub_agent_has_its_own_context_and_no_more_rights(agent, mock):
    mock.call("agent", task="Find the colour.")
    mock.calls(("write", {"path": "a.txt", "content": "x"}), ("agent", {"task": "Deeper."}))
    mock.say("It is blue.")
    mock.say("Blue.")
    run = agent.ask("The parent's secret.")
    parent, child, child_again, _ = (request.body for request in mock.requests)
    assert "secret" not in json.dumps(child["messages"][1:]) and child["messages"][0] == parent["messages"][0]
    refusal, too_deep = (message["content"] for message in child_again["messages"][-2:])
    assert "needs approval" in refusal and "sub-agent yourself" in too_deep
    assert mock.results == ["It is blue."] and run.answer == "Blue."
    assert [entry["id"] for entry in agent.json("session", "list")] == [run.session]
    assert len(agent.json("session", "list", "--all")) == 2


def test_a_sub_agent_gets_half_of_what_is_left(agent, mock):
    mock.call("agent", task="Work.")
    for i in range(4):
        mock.call("plan", checklist=str(i))
    mock.say("Gave up.")
    assert agent.ask("Go", "--max-steps", "9").of_type("end")[-1]["usage"]["steps"] == 6
    assert "limit of 4 steps" in mock.results[0]


def test_parallel_sub_agents_share_that_half(agent, mock):
    mock.calls(*(("agent", {"task": f"Part {i}."}) for i in range(6)))
    mock.respond = lambda request: (
        "Gave up."
        if "The whole" in request.body["messages"][1]["content"]
        else tool_call("plan", {"checklist": str(len(request.body["messages"]))})
    )
    assert agent.ask("The whole.", "--max-steps", "9").answer == "Gave up."
    assert len(mock.requests) == 6 and all("limit of 4 steps" in result for result in mock.results)


def test_parallel_sub_agents_lose_no_edit(agent, mock):
    (agent.workspace / "a.txt").write_text("".join(f"old{i}\n" for i in range(6)))
    mock.calls(*(("agent", {"task": str(i)}) for i in range(6)))

    def respond(request):
        last = request.body["messages"][-1]
        part = last["content"][-1]
        edit = {"path": "a.txt", "old": f"old{part}", "new": f"new{part}"}
        return "Done." if last["role"] == "tool" else tool_call("edit", edit)

    mock.respond = respond
    agent.ask("Go", "--yes")
    assert (agent.workspace / "a.txt").read_text() == "".join(f"new{i}\n" for i in range(6))


def test_beyond_twenty_tools_the_model_searches(agent, mock, patient_mcp):
    schema = {"type": "object", "required": ["cups"]}
    brew = {"name": "brew", "description": "Makes a pot of tea.", "inputSchema": schema}
    Local(agent, tools=[brew, *(f"other{i}" for i in range(25))])
    mock.calls(("find_tools", {"query": "making tea"}), ("find_tools", {"query": "zebra"}))
    mock.call("use_tool", name="mcp__s__brew", arguments={})
    mock.say(json.dumps({"name": "use_tool", "arguments": {"name": "mcp__s__brew", "arguments": {"cups": 2}}}))
    mock.say("Done.")
    run = agent.ask("Tea", "--yes")
    found, nothing, invalid, brewed = mock.results
    assert json.loads(found.splitlines()[0])["parameters"]["required"] == ["cups"] and "mcp__s__other7" in nothing
    assert "lacks the required 'cups'" in invalid and brewed.strip() == "brew"
    assert [event["tool"] for event in run.of_type("approval")] == ["mcp__s__brew"]
    assert not any("mcp__" in name for name in mock.tools) and mock.requests[0].body["tools"] == mock.last["tools"]


def add_tool(agent, name, script, **description):
    path = agent.home / "tools" / name
    path.parent.mkdir()
    path.with_suffix(".json").write_text(json.dumps(description | {"read_only": True}))
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o700)


def test_a_tool_that_keeps_timing_out_is_paused(agent, mock):
    agent.configure("[agent]\ntool_timeout = 1\nbreaker_failures = 2\nbreaker_time = 1h")
    add_tool(agent, "slow", "exec sleep 600", description="Waits.")
    mock.calls(("slow", {"n": 1}), ("slow", {"n": 2}))
    mock.call("slow")
    mock.say("Gave up.")
    agent.ask("Go", "--yes")
    assert ["timed out after 1 s" in result for result in mock.results] == [True, True, False]
    assert "is paused" in mock.results[2]


def test_reasoning_that_was_cut_off_is_no_answer(agent, mock):
    mock.script(reasoning("Hm"), finish("length"))
    result = agent.run("-m", MODEL, "-p", "Hi", check=False)
    assert (result.returncode, result.stdout) == (1, "") and "still reasoning" in result.stderr


def test_closed_descriptors_get_no_file_of_ours(agent, mock):
    mock.respond = lambda _: "Ok."
    result = agent.run("-m", MODEL, "-p", "Hi", check=False, preexec_fn=lambda: os.closerange(0, 2))
    assert result.returncode == 1 and "cannot write the output: Bad file descriptor" in result.stderr
    assert agent.run("-c", "-p", "Hi", preexec_fn=lambda: os.close(2)).stdout == "Ok.\n"


def test_llmd_dies_in_the_middle_of_an_answer(start_daemon, tmp_path):
    daemon = start_daemon()
    with Mock() as mock:
        mock.add_to(daemon, local=True)
        mock.script("Half an answer ", Hold())
        agent = Agent(daemon, tmp_path)
        process = agent.start("-m", MODEL, "--json", "-p", "Hi", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        next(line for line in process.stdout if json.loads(line)["type"] == "text")
        daemon.kill()
        *_, answer, end = map(json.loads, process.stdout)
        assert process.wait() == 1 and process.stderr.read().count("\n") == 1
        assert answer["interrupted"] and end["outcome"] == "failed"

        result = agent.run("-c", "-p", "Go on", check=False)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)


@pytest.mark.skipif(is_sanitized(), reason="the scripted model takes the same paths")
def test_a_real_model_completes_a_round_trip(start_daemon, hub_model, tmp_path):
    daemon = start_daemon("[models]\nthreads = 1\n")
    daemon.add_model(hub_model("HuggingFaceTB/SmolLM2-360M-Instruct"))
    agent = Agent(daemon, tmp_path)
    agent.env["TZ"] = noon_zone()
    agent.configure("[agent]\ntemperature = 0\nmax_answer_tokens = 60\nguided = yes\n[memory]\nenabled = no")
    # The CPU's rounding can tip so small a model. So any call that the schema allows gives the code, and there is more
    # than one way to ask.
    schema = {"type": "object", "properties": {"door": {"enum": ["front", "back"]}}, "required": ["door"]}
    description = "Gives the code of a door."
    add_tool(agent, "get_code", "echo The code is 4711.", description=description, parameters=schema)
    questions = ["What is the code of the front door?", "Tell me the code.", "Which code opens the back door?"]
    flags = "--yes", "--tools", "get_code"

    # The date could tip it too, so each run goes on from a stored prompt with the same one.
    session = agent.ask("Hi", *flags, "--max-tokens", "1", model="m", check=False).session
    path = agent.home / "sessions" / f"{session}.jsonl"
    start = "".join(path.read_text().splitlines(keepends=True)[:2])
    start, n_dates = re.subn(r"Today is \w+, [\d-]+", "Today is Friday, 2026-12-25", start)
    assert n_dates == 1

    def ask(text):
        path.write_text(start)
        return agent.ask(text, *flags, "--max-steps", "3", "-r", session, model="m", check=False)

    runs = map(ask, questions)
    run = next(run for run in runs if run.status == 0 and "4711" in run.answer)
    assert any("4711" in result["text"] for result in run.of_type("result"))
    first, second = (event["usage"] for event in run.of_type("assistant")[:2])
    assert second["cached_tokens"] >= first["prompt_tokens"]


@pytest.mark.skipif(is_sanitized(), reason="it only counts tokens")
def test_the_fixed_prompt_is_small(start_tiny, smollm, scratch):
    daemon = start_tiny(model=smollm)
    # The workspace's path is in the prompt, and pytest's own is unusually long.
    (scratch / "p").mkdir()
    agent = Agent(daemon, scratch / "p")
    agent.configure("[agent]\nmax_answer_tokens = 1\n[web]\nsearxng = http://127.0.0.1:9")
    run = agent.ask("Hi", "--max-steps", "1", model="m", check=False)
    assert len(run.of_type("prompt")[0]["tools"]) >= 12
    assert run.of_type("assistant")[0]["usage"]["prompt_tokens"] < 900
