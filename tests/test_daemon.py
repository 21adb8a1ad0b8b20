"""Starting and stopping, the configuration, what is stored, and the native socket."""

import json
import re
import shutil
import socket
import sqlite3
import subprocess

import pytest
from harness import ROOT, Daemon, is_alive, read_until, refusal, user, wait_for


@pytest.fixture(scope="module")
def daemon(start_module_daemon, tiny_gguf):
    daemon = start_module_daemon("[models]\nthreads = 1\n[limits]\nrequest_size = 4K")
    daemon.add_model(tiny_gguf)
    return daemon


def run_llmd(prefix, home, *arguments):
    command = [prefix / "bin" / "llmd", *arguments]
    return subprocess.run(command, env={"LLMD_HOME": str(home)}, capture_output=True, text=True, timeout=60)


def connect(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(daemon.home / "llmd.sock"))
    return connection


def exchange(daemon, data):
    """Sends raw bytes, stops sending, and returns every reply."""
    with connect(daemon) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        received = b""
        try:
            while chunk := connection.recv(65536):
                received += chunk
        except ConnectionResetError:  # the daemon left some of our bytes unread
            pass
    return [json.loads(text) for text in received.split(b"\0")[:-1]]


def frame(method, **rest):
    return json.dumps({"method": method, **rest}).encode() + b"\0"


@pytest.mark.parametrize(
    "text, line, reason",
    [
        ("[limits]\n\nrequest_size = huge", 3, "'request_size' must be a size such as 512M or 8G, not 'huge'"),
        ("[limits]\njson_depth = 1", 2, "'json_depth' must be from 16 to 1024, not 1"),
        ("[limit]", 1, "there is no section [limit]"),
        ("[model]", 1, "write this header as [model NAME]"),
        ("context = 5", 1, "must follow a '[section]'"),
        ("[models]\r\ncontxt = 5", 2, "[models] has no setting 'contxt'"),
        ("[models]\ncontext = 5\ncontext = 6", 3, "set twice"),
        ("[models]\ntop_p = 0,9", 2, "'top_p' must be a number, not '0,9'"),
        ("[models]\nidle = 5 years", 2, "a time such as"),
        ("[audit]\nkeep_time = 90", 2, "such as 30min, 12h, 90d or 4w, not '90'"),
        ("[audit]\nkeep_time = 0\n[audit]\nkeep_time = 4w\n[audit]\nkeep_time = 6M", 6, "not '6M'"),
        ("[audit]\nkeep_size = 10", 2, "a size such as 512M or 8G, not '10'"),
        ("[daemon]\nmemory = 0\n[daemon]\nmemory = 24B\n[daemon]\nmemory = 24", 6, "not '24'"),
        ("[models]\nspeculate = maybe", 2, "must be true or false"),
        ('[model m]\nsystem = "open', 2, "a quoted value"),
        ("[models]\ncontext", 2, "expected 'key = value'"),
    ],
)
def test_a_mistake_in_the_configuration_is_reported_with_its_line(prefix, tmp_path, text, line, reason):
    (tmp_path / "llmd.conf").write_bytes(text.encode())
    result = run_llmd(prefix, tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert f"llmd.conf:{line}: " in result.stderr and reason in result.stderr


@pytest.mark.parametrize(
    "setting",
    ["origins = http://localhost:5173/", "origins = localhost:5173", "hosts = box.lan:11435", "hosts = http://box"],
)
def test_a_pattern_that_could_never_match_is_refused(prefix, tmp_path, setting):
    (tmp_path / "llmd.conf").write_text(f"[http]\n{setting}")
    result = run_llmd(prefix, tmp_path, "--check")
    assert result.returncode == 1 and "[http] {}: write '{}'".format(*setting.split(" = ")) in result.stderr


@pytest.mark.parametrize("word", ["-listen", "--lisen", "--listen", "serve"])
def test_a_wrong_argument_is_named(prefix, tmp_path, word):
    result = run_llmd(prefix, tmp_path, "--check", word)
    assert result.returncode == 1 and f"'{word}'" in result.stderr


def test_the_configuration_as_people_save_it(start_daemon, tiny_gguf):
    daemon = start_daemon(
        "\ufeff# Mine.\r\n\r\n[ Model  M* ]  # all of them\r\n  Context=300 # tokens\r\n"
        'SYSTEM = "Be #1.\\n"\r\n[models]\r\ncontext\xa0=\xa0200\r\nkv-type = F16\r\nidle = 1.5 h\r\nthreads = 1\r\n'
    )
    assert daemon.add_model(tiny_gguf, "mine")["context"] == 300
    assert daemon.add_model(tiny_gguf, "other")["context"] == 200
    assert "Be #1.\n" in daemon.ask("Hi", model="mine", task="tokenize").of_type("tokens")[0]["text"]
    assert 5300 < daemon.engine("mine")["expires_in"] <= 5400

    daemon.stop()
    (daemon.home / "conf.d").mkdir()
    for name, context in (("10-first.conf", 310), ("20-last.conf", 320), ("30-old.conf.bak", 330)):
        (daemon.home / "conf.d" / name).write_text(f"[model mine]\ncontext = {context}")
    assert daemon.start().call("ShowModel", model="mine")["model"]["context"] == 320


def test_every_setting_is_in_the_manual():
    sources = [path for path in ROOT.glob("src/daemon/**/*.c") if re.search(r"Section \w+.* = \{", path.read_text())]
    sources.append(ROOT / "src/protocol/model-settings.c")
    settings = [name for path in sources for name in re.findall(r'\{"(\w+)", FIELD_', path.read_text())]
    manual = (ROOT / "man" / "llmd.conf.5.scd").read_text().replace("\\_", "_")
    assert len(settings) > 20 and [name for name in settings if f"*{name}*" not in manual] == []


def test_a_second_daemon_leaves_the_first_alone(daemon):
    result = run_llmd(daemon.prefix, daemon.home)
    assert result.returncode == 1 and "another llmd is using" in result.stderr
    assert daemon.call("GetStatus")["pid"] == daemon.process.pid


def test_a_killed_daemon_takes_its_engines_along_and_can_start_again(start_tiny):
    daemon = start_tiny()
    daemon.call("LoadModel")
    pid = daemon.engine()["pid"]
    daemon.kill()
    wait_for(lambda: not is_alive(pid))
    assert daemon.start().ask("Hi", max_tokens=2).usage["output_tokens"] == 2


def test_a_stopped_home_can_be_moved(start_daemon, tiny_gguf, scratch):
    daemon = start_daemon()
    daemon.llmctl("pull", tiny_gguf)
    daemon.llmctl("alias", "small", "tiny")
    daemon.llmctl("grant", "user", "4242", "small")
    daemon.stop()

    moved = Daemon(daemon.prefix, shutil.move(daemon.home, scratch / "moved"), "[models]\nthreads = 1").start()
    try:
        assert moved.ask("Hi", model="small", max_tokens=2).events[0]["model"] == "tiny"
        assert moved.call("ListGrants")["grants"] == [{"kind": "user", "name": "4242", "model": "tiny"}]
    finally:
        moved.stop()


def test_a_newer_database_is_refused_and_left_alone(start_tiny):
    daemon = start_tiny()
    daemon.stop()
    with sqlite3.connect(daemon.home / "llmd.db") as database:
        database.execute("PRAGMA user_version = 999")
    before = (daemon.home / "llmd.db").read_bytes()
    result = run_llmd(daemon.prefix, daemon.home)
    assert result.returncode == 1 and "format 999" in result.stderr
    assert (daemon.home / "llmd.db").read_bytes() == before


def test_stored_weights_outlive_a_lost_database(start_daemon, tiny_gguf):
    daemon = start_daemon()
    daemon.llmctl("pull", tiny_gguf)
    daemon.stop()
    (daemon.home / "llmd.db").unlink()
    for _ in range(2):
        daemon.start().llmctl("pull", tiny_gguf)
        daemon.stop()
    assert len(list((daemon.home / "models").rglob("*.gguf"))) == 2


def test_names_and_aliases(start_daemon, tiny_gguf):
    daemon = start_daemon()
    assert "llmctl pull" in refusal(daemon.call, "ShowModel").message
    for name in ("Acme/First", "acme/second:Q4_0"):
        daemon.add_model(tiny_gguf, name)

    def resolve(name):
        return daemon.call("ShowModel", model=name)["model"]["name"]

    for spelling in (None, "default", "acme/first", "hf.co/Acme/First:latest", "Acme/First:f16"):
        assert resolve(spelling) == "Acme/First"
    assert resolve("acme/second") == "acme/second:Q4_0"
    assert refusal(resolve, "Acme/First:Q8_0").name == "NotFound"

    daemon.call("SetAlias", alias="default", model="acme/second")
    assert resolve(None) == daemon.call("ListModels")["default"] == "acme/second:Q4_0"
    assert refusal(daemon.call, "SetAlias", alias="ACME/FIRST", model="default").name == "Exists"
    assert refusal(daemon.call, "SetAlias", alias="a*", model="default").name == "InvalidRequest"

    daemon.call("RemoveModel", model="acme/second:Q4_0")
    assert [(model["name"], model["aliases"]) for model in daemon.call("ListModels")["models"]] == [("Acme/First", [])]
    assert resolve(None) == "Acme/First" and tiny_gguf.exists()


def test_the_socket_speaks_varlink(start_daemon):
    daemon = start_daemon()
    info, description, unknown, needs_more, status = exchange(
        daemon,
        frame("org.varlink.service.GetInfo")
        + frame("org.varlink.service.GetInterfaceDescription", parameters={"interface": "io.llmd"})
        + frame("io.llmd.Fly")
        + frame("io.llmd.ListModels", oneway=True)
        + frame("io.llmd.Submit")
        + frame("io.llmd.GetStatus"),
    )
    assert info["parameters"]["interfaces"] == ["org.varlink.service", "io.llmd"]
    standard = daemon.call("org.varlink.service.GetInterfaceDescription", interface="org.varlink.service")
    assert standard["description"].startswith("interface org.varlink.service\n")
    assert refusal(daemon.call, "org.varlink.service.GetInterfaceDescription").name == "InterfaceNotFound"
    assert description["parameters"]["description"] == (ROOT / "src/protocol/io.llmd.varlink").read_text()
    assert unknown["error"] == "org.varlink.service.MethodNotFound"
    assert needs_more["error"] == "org.varlink.service.ExpectedMore"
    assert status["parameters"]["home"] == "explicit"

    for line in description["parameters"]["description"].splitlines():
        if line.startswith("method "):
            (reply,) = exchange(daemon, frame("io.llmd." + line[7:].partition("(")[0], more=True))
            assert reply.get("error", "io.llmd.").startswith("io.llmd.")


@pytest.mark.parametrize(
    "data, name, reason",
    [
        (b"{nonsense\0", "InvalidRequest", "invalid JSON"),
        (b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n", "InvalidRequest", "speaks varlink, not HTTP"),
        (b"[]\0", "InvalidRequest", "object"),
        (b"[" * 200 + b"\0", "InvalidRequest", "limit of 128 levels"),
        (b"x" * 5000, "TooLarge", "limit of 4096 bytes"),
    ],
)
def test_a_bad_message_gets_a_reason(daemon, data, name, reason):
    (reply,) = exchange(daemon, data)
    assert reply["error"] == "io.llmd." + name and reason in reply["parameters"]["message"]


@pytest.mark.parametrize(
    "request_, field",
    [
        ({}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot"}]}, "role"),
        ({"prompt": "x", "temprature": 1}, "temprature"),
        ({"prompt": "x", "temperature": -1}, "temperature"),
        ({"prompt": "x", "stop": [""]}, "stop"),
        ({"prompt": "x", "logprobs": 21}, "logprobs"),
        ({"prompt": "x", "logit_bias": {"999999": 1}}, "logit_bias"),
        ({"messages": [user("x")], "tool_name": "absent"}, "tool_choice"),
        ({"task": "embed", "input": ["x"]}, "model"),
    ],
)
def test_a_bad_request_names_its_field(daemon, request_, field):
    error = refusal(daemon.ask, model="m", **request_)
    assert error.parameters["field"] == field and field in error.message


def test_a_silent_connection_is_closed(start_daemon):
    with connect(start_daemon("[limits]\nclient_timeout = 1s")) as connection:
        connection.sendall(b'{"method": "io.llmd.Get')
        assert connection.recv(1) == b""


def test_stopping_tells_those_who_wait(start_tiny):
    daemon = start_tiny()
    call = daemon.submit(prompt="a", ignore_eos=True, logprobs=20)
    read_until(call, "started")
    daemon.stop()
    # The notice comes only if the socket has room for it; either way the stream never looks complete.
    with pytest.raises(Exception, match="llmd is stopping|the daemon hung up"):
        list(call)
    assert not (daemon.home / "llmd.sock").exists()
