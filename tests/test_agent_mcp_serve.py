"""llm-agent mcp serve, and the HTTP server under it."""

import http.client
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from harness import is_sanitized, peak_kb
from mcp_conformance import IMAGE, NOTE, add_fixtures
from mcp_mock import MODERN, REVISION
from mcp_servers import add_server, start_serving

META = {REVISION: MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
# It holds the FIFO open for as long as it lives.
ENDLESS = "exec sleep 600 >alive"


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def shell(id, command, **more):
    return request(id, "tools/call", name="shell", arguments={"command": command}, **more)


def cancellation(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


def pipe_through(agent, *messages, flags=()):
    """The answers, by id."""
    lines = "".join((item if isinstance(item, str) else json.dumps(item)) + "\r\n" for item in messages)
    answers = map(json.loads, agent.run("mcp", "serve", *flags, input=lines).stdout.splitlines())
    return {answer.get("id"): answer.get("result") or answer["error"] for answer in answers if "method" not in answer}


@pytest.fixture
def alive(agent):
    """Opening it waits for ENDLESS to start, and reading it for that to end."""
    os.mkfifo(agent.workspace / "alive")
    return agent.workspace / "alive"


class Endpoint:
    def __init__(self, agent, *flags):
        self.process, self.url = start_serving(agent, *flags)

    def open(self, message, headers=None, method="POST", path="/mcp"):
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc)
        if isinstance(message, dict):
            if REVISION in message["params"].get("_meta", {}):
                mirrored = {"MCP-Protocol-Version": MODERN, "Mcp-Method": message["method"]}
                headers = mirrored | {"Mcp-Name": message["params"].get("name", "")} | (headers or {})
            message = json.dumps(message)
        connection.request(method, path, message, headers or {})
        return connection

    def send(self, *arguments, **options):
        connection = self.open(*arguments, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def open_session(self):
        return {"Mcp-Session-Id": self.send(request(0, "initialize", **HELLO)).getheader("Mcp-Session-Id")}


def test_both_eras_on_one_pipe(agent):
    (agent.workspace / "a.txt").write_text("tea\n")
    read = {"name": "read", "arguments": {"path": "a.txt"}}
    answers = pipe_through(
        agent,
        request(1, "server/discover", _meta=META),
        request(2, "tools/call", _meta=META, **read),
        request(3, "tools/list"),
        request(4, "initialize", **HELLO),
        request(5, "tools/list"),
        request("six", "tools/call", **read),
        request(7, "tools/list", _meta=META | {REVISION: "2099-01-01"}),
        request(8, "tools/call", name="read", arguments={}),
        request(9, "tools/call", name="nothing"),
        request(10, "prompts/list"),
        "",
        "{broken",
    )
    assert MODERN in answers[1]["supportedVersions"] and answers[4]["protocolVersion"] == "2025-06-18"
    assert "tea" in answers[2]["content"][0]["text"] and answers[2]["resultType"] == "complete"
    assert answers["six"]["content"] == answers[2]["content"] and "resultType" not in answers["six"]
    names = {tool["name"] for tool in answers[5]["tools"]}
    assert {"read", "write", "edit", "shell"} <= names and "plan" not in names
    assert answers[8]["isError"] and "path" in answers[8]["content"][0]["text"]
    assert [answers[id]["code"] for id in (3, 7, 9, 10, None)] == [-32602, -32022, -32602, -32601, -32700]


def test_tiers_rights_and_confinement_hold(agent):
    call = shell(1, f"touch made {agent.user_home}/made", _meta=META)
    assert pipe_through(agent, call)[1]["isError"] and not (agent.workspace / "made").exists()
    assert pipe_through(agent, call, flags=["--yes", "--rights", "guest"])[1]["code"] == -32602
    pipe_through(agent, call, flags=["--yes"])
    assert (agent.workspace / "made").exists() and not (agent.user_home / "made").exists()


def test_an_added_tool_s_mcp_result_is_passed_on_with_a_hook_s_remark(agent):
    add_fixtures(agent.home)
    agent.configure("[hook note]\ntool = test_multiple_*\nafter = echo Checked")
    names = "test_image_content", "test_multiple_content_types"
    answers = pipe_through(agent, *(request(name, "tools/call", name=name, _meta=META) for name in names), flags=["-y"])
    assert answers[names[0]]["content"] == [IMAGE] and "structuredContent" not in answers[names[0]]
    _, image, note, remark = answers[names[1]]["content"]
    assert (image, note) == (IMAGE, NOTE) and "Checked" in remark["text"] and "A note" not in remark["text"]


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer keeps freed memory")
def test_results_do_not_pile_up_in_memory(agent):
    (agent.workspace / "a.txt").write_text("tea\n" * 25_000)
    process = agent.start("mcp", "serve", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def peak_after(n_calls):
        for i in range(n_calls):
            call = request(i, "tools/call", name="read", arguments={"path": "a.txt"}, _meta=META)
            print(json.dumps(call), file=process.stdin, flush=True)
            assert len(process.stdout.readline()) > 100_000
        return peak_kb(process.pid)

    first = peak_after(10)
    assert peak_after(80) - first < 5000


def test_it_does_not_start_itself(agent):
    add_server(agent, "self", {"command": str(agent.program), "args": ["mcp", "serve", "-C", "${workspaceFolder}"]})
    names = [tool["name"] for tool in agent.json("mcp", "tools", "self")]
    assert "read" in names and not [name for name in names if name.startswith("mcp_")]


@pytest.mark.parametrize("how", ["notification", "death"])
def test_a_call_on_stdio_is_cancelled(agent, alive, how):
    process = agent.start("mcp", "serve", "--yes", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    print(json.dumps(shell(1, ENDLESS, _meta=META)), file=process.stdin, flush=True)
    with alive.open() as fifo:
        if how == "notification":
            print(json.dumps(cancellation(1)), file=process.stdin, flush=True)
        else:
            process.stdout.close()
        process.stdin.close()
        assert fifo.read() == ""
    assert process.wait() == 0 and (how == "death" or process.stdout.read() == "")


def test_calls_on_http_run_together_and_are_cancelled(agent, alive):
    endpoint = Endpoint(agent, "--yes")
    with ThreadPoolExecutor() as pool:
        meeting = [shell(1, command, _meta=META) for command in ("echo met >alive", "cat alive")]
        assert "met" in list(pool.map(endpoint.send, meeting))[1].text

    connection = endpoint.open(shell(1, ENDLESS, _meta=META | {"progressToken": "p"}))
    with alive.open() as fifo:
        response = connection.getresponse()
        assert response.readline() == b"event: message\n" and b'"progressToken":"p"' in response.readline()
        response.close()
        connection.close()
        assert fifo.read() == ""

    session = endpoint.open_session()
    connection = endpoint.open(shell(1, ENDLESS), session)
    with alive.open() as fifo:
        assert endpoint.send(cancellation(1), session).status == 202
        assert fifo.read() == ""
    connection.close()

    connection = endpoint.open(shell(2, ENDLESS), session)
    with alive.open():
        endpoint.process.send_signal(signal.SIGTERM)
        assert endpoint.process.wait() == 0
    connection.close()


def test_sessions_and_headers(agent):
    endpoint = Endpoint(agent)
    session, listing = endpoint.open_session(), request(1, "tools/list")
    assert [endpoint.send(listing, headers).status for headers in (session, None)] == [200, 400]
    assert endpoint.send(None, session, method="DELETE").status == 200
    assert endpoint.send(listing, session).status == 404

    call = request(1, "tools/call", name="glob", arguments={"pattern": "*"}, _meta=META)
    assert endpoint.send(call, {"Mcp-Name": "=?base64?Z2xvYg==?="}).status == 200
    for headers in {"Mcp-Name": "read"}, {"Mcp-Name": "=?base64?Z2xvYg?="}, {"MCP-Protocol-Version": "2025-11-25"}:
        response = endpoint.send(call, headers)
        assert (response.status, json.loads(response.text)["error"]["code"]) == (400, -32020)
    assert endpoint.send(request(1, "ping", _meta=META)).status == 404
    assert endpoint.send(None, method="GET").status == 405 and endpoint.send("[]").status == 400


def test_web_pages_and_large_bodies_are_refused(agent):
    endpoint = Endpoint(agent)
    discover = request(1, "server/discover", _meta=META)
    for headers in {"Origin": "http://page.example"}, {"Host": "page.example"}, {"Sec-Fetch-Site": "cross-site"}:
        assert endpoint.send(discover, headers).status == 403
    assert endpoint.send(discover, {"Origin": endpoint.url.removesuffix("/mcp")}).status == 200
    assert endpoint.send(None, {"Content-Length": str(33 << 20)}).status == 413
    assert endpoint.send(iter([bytes(1 << 20)] * 33)).status == 413


def test_a_token_is_needed_once_there_is_one(agent):
    (agent.home / "token").write_text("sesame\n")
    endpoint = Endpoint(agent, "--token-file", agent.home / "token")
    for value in "", "Bearer ", "Bearer sesam", "Bearer sesame2", "Basic sesame":
        assert endpoint.send(None, {"Authorization": value, "Content-Length": "100"}).status == 401
    assert "OAuth" in agent.run("mcp", "tools", endpoint.url, check=False).stderr
    (state,) = agent.json("mcp", "list", endpoint.url, "--token-file", agent.home / "token")
    assert (state["era"], state["server"]["name"]) == ("modern", "llm-agent")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_without_a_token_other_users_are_refused(agent):
    endpoint = Endpoint(agent)
    stranger = {"user": 65534, "cwd": "/", "env": {"LLM_AGENT_HOME": "/nonexistent"}}
    assert "HTTP 403" in agent.run("mcp", "tools", endpoint.url, check=False, **stranger).stderr
    assert agent.json("mcp", "tools", endpoint.url)
