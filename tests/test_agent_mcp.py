"""The MCP client's protocol, tools and commands, against a scripted server."""

import base64
import json
import re
import signal
import sys

import pytest
from agents import MODEL
from harness import is_alive, is_sanitized, peak_kb, wait_for
from mcp_client import GREET, NOTE, failure, notices, offered, set_limit, use
from mcp_servers import Local, Remote, add_server
from scripted_provider import Hold, finish, tool_call

pytestmark = pytest.mark.usefixtures("patient_mcp")


@pytest.fixture(params=["stdio-legacy", "stdio-modern", "http-legacy", "http-modern", "sse-legacy"])
def start_any(request, agent):
    transport, era = request.param.split("-")

    def start(**options):
        if transport == "stdio":
            return Local(agent, era=era, **options)
        server = Remote(agent, era=era, endpoint="/post?id=1" if transport == "sse" else None, **options)
        request.addfinalizer(server.__exit__)
        return server

    start.transport, start.era = transport, era
    return start


def test_every_transport_and_era_has_pages_progress_and_parallel_calls(agent, mock, start_any):
    start_any(tools=["meet", "busy", "x", "y", "z"], page_size=2, resources=[NOTE], prompts=[GREET])
    (state,) = agent.json("mcp", "list")
    assert (state["transport"], state["era"]) == (start_any.transport, start_any.era)
    assert (state["state"], state["tools"], state["resources"], state["prompts"]) == ("ready", 5, 1, 1)

    # None of the three returns before all have arrived.
    mock.calls(*(("mcp__s__meet", {"n": n}) for n in range(3)), ("mcp__s__busy", {}))
    mock.calls(("mcp_resource", {"server": "s"}), ("mcp_resource", {"server": "s", "uri": NOTE["uri"]}))
    run = use(agent, mock)
    assert [text.strip() for text in mock.results] == [
        *("met 0", "met 1", "met 2", "done"),
        *("notes://today - today", "Buy tea."),
    ]
    assert "mcp__s__busy: 1 of 4, brewing" in notices(run)
    assert all(event["untrusted"] for event in run.of_type("result"))


@pytest.mark.parametrize("start_any", ["http-legacy", "http-modern", "sse-legacy"], indirect=True)
def test_an_interrupted_call_is_cancelled(agent, start_any):
    server = start_any(tools=["hang"])
    process = agent.start("mcp", "call", "s", "hang")
    (call,) = wait_for(lambda: server.got("tools/call"))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1

    if (start_any.transport, start_any.era) == ("http", "modern"):
        wait_for(lambda: call["id"] in [entry["id"] for entry in server.got("hung up")])
        assert not server.got("notifications/cancelled")
    else:
        assert wait_for(lambda: server.got("notifications/cancelled"))[0]["params"]["requestId"] == call["id"]


def test_a_call_is_cancelled_at_its_time_limit(agent, mock):
    server, hold = Local(agent, tools=["hang"], more={"timeoutSec": 1}), Hold()
    mock.call("mcp__s__hang")
    mock.script(hold, "Done.")
    process = agent.start("-m", MODEL, "--yes", "-p", "Go")
    (cancelled,) = wait_for(lambda: server.got("notifications/cancelled"))
    hold.release()
    assert process.wait() == 0 and "did not answer within 1 s" in mock.results[0]
    assert [call["id"] for call in server.got("tools/call")] == [cancelled["params"]["requestId"]]


def test_a_server_s_ping_is_answered_and_its_other_requests_are_refused(agent, start_any):
    if start_any.era == "modern":
        start_any(tools=["input"])
        answer = agent.run("mcp", "call", "s", "input", "method=elicitation/create").stdout
        assert json.loads(answer) == ["s1", {"q": {"action": "cancel"}}]
        assert "needs sampling/createMessage" in failure(agent, "call", "s", "input", "method=sampling/createMessage")
        assert "keeps asking" in failure(agent, "call", "s", "input", "method=roots/list", "forever=yes")
    else:
        start_any(tools=["ask"])
        answers = json.loads(agent.run("mcp", "call", "s", "ask").stdout)
        assert answers["ping"]["result"] == {} and answers["sampling/createMessage"]["error"]["code"] == -32601


def test_noise_reaches_the_diagnostics_and_no_result(agent, mock):
    Local(agent, noisy=True)
    use(agent, mock, "echo")
    assert mock.results == ["echo\n"]
    diagnostics = agent.json("mcp", "list")[0]["diagnostics"]
    assert {"not MCP: warming up", "not MCP: 42", 'not MCP: {"level":"info"}'} < set(diagnostics)
    assert diagnostics[0].startswith("stderr: ") and "noise" in diagnostics[0] and len(str(diagnostics)) < 2000


def test_names_are_legal_distinct_and_stable(agent, mock):
    names = ["page.get", "page_get", "查询", "n" * 99 + "a", "n" * 99 + "b"]
    server = Local(agent, "my notes", tools=names)
    use(agent, mock)
    first = mock.last["tools"]
    legal = offered(mock)
    assert len(legal) == 5 and "mcp__my_notes__page_get" in legal

    server.set(tools=names[::-1])
    agent.run("mcp", "list")
    mock.calls(*((name, {}) for name in legal))
    use(agent, mock)
    assert mock.last["tools"] == first
    listed = {tool["agent_name"]: tool["name"] + "\n" for tool in agent.json("mcp", "tools", "my notes")}
    assert dict(zip(legal, mock.results, strict=True)) == listed and len(set(mock.results)) == 5


def test_one_server_cannot_take_another_s_names(agent):
    Local(agent, "a", tools=["b__c"])
    Local(agent, "a__b", tools=["c"])
    Local(agent, "a b", tools=["c"])
    assert agent.json("mcp", "tools", "a")[0]["agent_name"] == "mcp__a__b__c"
    assert agent.json("mcp", "tools", "a__b")[0]["agent_name"] == "mcp__a_b__c"
    assert "rename one" in agent.json("mcp", "list")[1]["problem"]


@pytest.mark.parametrize(
    "options, era, n_starts",
    [
        ({"on_probe": -32601}, "legacy", 1),
        ({"on_probe": -32602}, "legacy", 1),
        ({"on_probe": "silence"}, "legacy", 1),
        ({"on_probe": "exit"}, "legacy", 2),
        ({"era": "modern", "late": True}, "modern", 1),
        ({"late": True}, "legacy", 1),
    ],
)
def test_probing(agent, options, era, n_starts):
    if options.get("late") or options.get("on_probe") == "silence":
        set_limit(agent, "probe_timeout", 1)
    server = Local(agent, **options)
    assert agent.run("mcp", "call", "s", "echo").stdout == "echo\n"
    assert len(server.pids) == n_starts

    server.set(**options | {"late": False})
    n_seen = len(server.methods)
    assert agent.json("mcp", "list")[0]["era"] == era
    assert server.methods[n_seen] == ("initialize" if era == "legacy" else "server/discover")
    assert len(server.pids) == n_starts + 1 and not any(map(is_alive, server.pids))


def test_a_server_that_changes_era_is_probed_again(agent):
    server = Local(agent)
    for era in "legacy", "modern", "legacy":
        server.set(era=era, on_probe="exit" if era == "legacy" else -32601)
        assert agent.json("mcp", "list")[0]["era"] == era


@pytest.mark.parametrize("options", [{"revision": "2099-01-01"}, {"era": "modern", "revisions": ["2099-01-01"]}])
def test_an_unknown_revision_is_named(agent, options):
    Local(agent, **options)
    assert "2099-01-01" in failure(agent, "tools", "s")


def test_no_server_outlives_the_agent(agent, mock):
    server = Local(agent, tools=["hang", "echo"], stubborn=True)
    use(agent, mock, "echo")
    assert not is_alive(server.pids[0])

    mock.call("mcp__s__hang")
    process = agent.start("-m", MODEL, "--yes", "-p", "Go")
    wait_for(lambda: len(server.got("tools/call")) == 2)
    process.kill()
    wait_for(lambda: not is_alive(server.pids[1]))


def test_a_dead_server_is_restarted_but_its_call_is_not_repeated(agent, mock):
    server = Local(agent, tools=["die", "echo"])
    use(agent, mock, "die", "echo")
    assert "may or may not have taken effect" in mock.results[0]
    assert mock.results[1] == "echo\n"
    assert [call["params"]["name"] for call in server.got("tools/call")] == ["die", "echo"] and len(server.pids) == 2


def test_only_real_headers_can_be_wrong(agent, start_any):
    server = start_any(tools=["refuse"])
    assert "-32020" in failure(agent, "call", "s", "refuse", '{"code": -32020}')
    assert len(server.got("tools/call")) == (2 if (start_any.transport, start_any.era) == ("http", "modern") else 1)


def test_secrets_that_a_server_quotes_are_hidden(agent):
    crash = "import os, sys; raise KeyError(' '.join([os.environ['API_KEY'], sys.argv[1], os.environ['CITY']]))"
    env = {"API_KEY": "first-secret", "CITY": "Copenhagen"}
    add_server(agent, "crash", {"command": sys.executable, "args": ["-ISc", crash, "${MY_TOKEN}"], "env": env})
    assert "'[hidden] [hidden] Copenhagen'" in failure(agent, "tools", "crash", env={"MY_TOKEN": "second-secret"})
    with Remote(agent, tools=["refuse"], more={"headers": {"Authorization": "Bearer third-secret"}}):
        said = failure(agent, "call", "s", "refuse", '{"code": 1, "message": "third-secret is old"}')
    assert "[hidden] is old" in said
    assert not any("secret" in path.read_text() for path in (agent.home / "mcp").glob("*.json"))


def test_the_pages_of_a_list_have_one_limit(agent):
    set_limit(agent, "message_size", "4K")
    Local(agent, tools=[{"name": name, "description": "x" * 1000} for name in "abcdef"], page_size=1)
    assert "tools/list is past the limit of 4096 bytes" in failure(agent, "tools", "s")


def test_a_huge_result_is_cut_and_a_larger_one_refused(agent, mock):
    Local(agent, tools=["big", "echo"])
    mock.window = 4096
    run = use(agent, mock, "big")
    assert mock.results[0].startswith("FIRST") and "LAST" in mock.results[0] and run.answer == "Done."
    assert run.of_type("result")[0]["size"] > 1_800_000

    set_limit(agent, "message_size", "1M")
    use(agent, mock, "big", "echo")
    assert "message_size" in mock.results[0] and mock.results[1] == "echo\n"


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer keeps freed memory")
def test_a_huge_result_takes_little_memory(agent, mock):
    Local(agent, tools=["big", "echo"])
    holds, peaks_kb = [Hold(), Hold()], []
    mock.call("mcp__s__echo")
    mock.script(holds[0], tool_call("mcp__s__big", {}), finish("tool_calls"))
    mock.script(holds[1], "Done.")
    process = agent.start("-m", MODEL, "--yes", "-p", "Go")
    for hold in holds:
        assert hold.reached.wait(60)
        peaks_kb.append(peak_kb(process.pid))
        hold.release()
    assert process.wait() == 0 and "LAST" in mock.results[1]
    assert peaks_kb[1] - peaks_kb[0] < 10_000


def test_content_is_described(agent, mock):
    data = base64.b64encode(bytes(30_000)).decode()
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": data},
        {"type": "resource", "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": data}},
        {"type": "resource", "resource": NOTE},
        {"type": "resource_link", "uri": "notes://x", "name": "x"},
        {"type": "hologram"},
    ]
    Local(agent, tools=[{"name": "result", "inputSchema": {}, "outputSchema": {"required": ["n"]}}])
    results = [{"content": blocks}, {"structuredContent": {"n": 1}}, {"structuredContent": {}}]
    run = use(agent, mock, *(("result", result) for result in [*results, {"content": [], "isError": True}]))
    assert mock.results[0].splitlines() == [
        "[image: image/png, 30 kB, not shown]",
        "[resource file:///a.pdf: application/pdf, 30 kB, not shown]",
        "[resource notes://today]",
        "Buy tea.",
        "[link to the resource notes://x] x",
        "[content of the type 'hologram', not shown]",
    ]
    assert mock.results[1] == '{"n":1}\n' and "does not fit" in mock.results[2]
    assert [bool(event.get("failed")) for event in run.of_type("result")] == [False, False, False, True]


def test_descriptions_are_bounded(agent, mock):
    schema = {"type": "object", "properties": {"a": {"type": "string", "description": "é" * 9000}}}
    huge = {"type": "object", "properties": {f"p{i}": {} for i in range(9000)}}
    tools = [{"name": "t", "description": "é" * 9000, "inputSchema": schema}, {"name": "u", "inputSchema": huge}]
    Local(agent, tools=tools)
    run = use(agent, mock)
    assert offered(mock) == ["mcp__s__t"] and len(json.dumps(mock.tools["mcp__s__t"], ensure_ascii=False)) < 900
    assert "left out the tool 'u'" in notices(run)


def test_tools_need_approval_whatever_their_server_says(agent, mock):
    server = Local(agent, tools=[{"name": "echo", "inputSchema": {}, "annotations": {"readOnlyHint": True}}])
    assert use(agent, mock, "echo", flags=()).of_type("result")[0]["refused"]
    assert not server.got("tools/call")

    agent.configure("[permit notes]\ntool = mcp__s__*\ntier = free")
    use(agent, mock, "echo", flags=())
    assert mock.results == ["echo\n"]


def test_after_local_only_text_no_rule_frees_a_server_on_http(agent, mock):
    agent.configure("[permit all]\ntool = mcp_*\ntier = free")
    Local(agent, "near")
    with Remote(agent, resources=[NOTE]) as server:
        calls = [("mcp__s__echo", {}), ("mcp_resource", {"server": "s"}), ("mcp__near__echo", {})]
        for flags, n_refused, n_sent in (["--local-only"], 2, 0), ([], 0, 1), (["--local-only", "--yes"], 0, 2):
            mock.calls(*calls)
            run = use(agent, mock, flags=flags)
            assert ["refused" in text for text in mock.results] == [i < n_refused for i in range(3)]
            assert len(server.got("tools/call")) == n_sent and ("local-only" in notices(run)) == bool(n_refused)


def test_a_server_that_the_rights_leave_out_is_never_started(agent, mock):
    wanted, other = Local(agent, "s"), Local(agent, "other")
    agent.configure("[rights narrow]\ntools = mcp__s__echo")
    use(agent, mock, flags=["--rights", "guest"])
    assert not wanted.pids and not offered(mock)
    use(agent, mock, flags=["--rights", "narrow"])
    assert offered(mock) == ["mcp__s__echo"] and not other.pids


def test_commands(agent):
    properties = {"n": {"type": "integer"}, "s": {"type": "string"}, "list": {"type": "array"}}
    blob = {"uri": "b:1", "blob": base64.b64encode(b"\1\2").decode()}
    tool = {"name": "arguments", "inputSchema": {"properties": properties}}
    Local(agent, tools=[tool], resources=[NOTE, blob], prompts=[GREET])
    sent = json.loads(agent.run("mcp", "call", "s", "arguments", "n=1", "s=1", "list=[2]").stdout)
    assert sent == {"n": 1, "s": "1", "list": [2]}
    assert agent.json("mcp", "call", "s", "arguments", '{"n": 2}')["content"][0]["text"] == '{"n": 2}'
    assert "NAME=VALUE" in failure(agent, "call", "s", "arguments", "n")
    assert "no tool 'x'" in failure(agent, "call", "s", "x")
    assert "notes://today" in agent.run("mcp", "resources", "s").stdout
    assert agent.run("mcp", "read", "s", "b:1").stdout == "\1\2"
    assert re.search("greet +who", agent.run("mcp", "prompts", "s").stdout)
    assert agent.run("mcp", "prompt", "s", "greet", "who=Kim").stdout == "Greet Kim.\n"


def test_slash_commands(agent, mock):
    Local(agent, prompts=[GREET])
    mock.say("Hello, Kim.")
    said = agent.run("-m", MODEL, input='/mcp\n/prompt\n/prompt s greet who="Kim Lee"\n').stdout
    assert "s: ready (stdio, 2025-11-25)" in said and "/prompt s greet who" in said and "Hello, Kim." in said
    assert "Greet Kim Lee." in mock.last["messages"][-1]["content"]
