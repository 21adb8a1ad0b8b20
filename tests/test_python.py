"""The Python package's clients, its installation and its manual."""

import asyncio
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import llmd
import pytest
import tiny
from harness import ROOT, SMOLLM, Daemon, is_sanitized, user, wait_for
from llmd._request import ChatOptions, EmbedOptions, TokenizeOptions
from scripted_daemon import read_call, send, stream
from scripted_provider import Hold, ScriptedProvider, reasoning, tool_call, usage
from test_autostart import Account
from test_autostart import pytestmark as without_system_daemon

pytestmark = pytest.mark.skipif(is_sanitized(), reason="the package has no C")

SOURCES = {"PYTHONPATH": str(ROOT / "python" / "src")}
INTERFACE = (ROOT / "src/protocol/io.llmd.varlink").read_text()


@pytest.fixture(scope="module")
def service(start_module_daemon, tiny_gguf, scratch):
    daemon = start_module_daemon("[models]\nthreads = 1\ntemperature = 0\ncontext = 512\n[limits]\nrequest_size = 1M\n")
    daemon.add_model(tiny_gguf)
    daemon.call("SetAlias", alias="default", model="m")
    daemon.add_model(tiny.build("bert-cased").write_gguf(scratch / "python-e.gguf"), "all-MiniLM-L6-v2")
    daemon.add_model(tiny.build("bert-reranker").write_gguf(scratch / "python-r.gguf"), "ms-marco-MiniLM-L6-v2")
    with ScriptedProvider() as provider:
        provider.add_to(daemon, local=True)
        provider.add_to(daemon, "far", local=False)
        yield daemon, provider


@pytest.fixture
def daemon(service, monkeypatch):
    monkeypatch.setenv("LLMD_HOME", str(service[0].home))
    return service[0]


@pytest.fixture
def up(service, daemon):
    return service[1]


class Awaiting:
    """An AsyncClient that is called like a Client."""

    def __init__(self, *arguments, **options):
        self.client = llmd.AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        return lambda *arguments, **options: asyncio.run(getattr(self.client, name)(*arguments, **options))


both = pytest.mark.parametrize("kind", [llmd.Client, Awaiting])


def is_cancelled(up):
    return up.requests[-1].hung_up.wait(60)


@both
def test_answers_are_those_of_the_socket(daemon, kind):
    client, options = kind(), {"max_tokens": 9, "temperature": 0, "logprobs": 1}
    wanted = daemon.ask(messages=[{"role": "system", "content": "你好"}, user("Hi")], **options)
    answer = client.chat("Hi", system="你好", class_="background", seed=None, **options)
    assert (answer.text, answer.reason, answer.model) == (wanted.text, "length", "m")
    assert [item["id"] for item in answer.logprobs] == wanted.ids and answer.usage["output_tokens"] == 9
    assert client.prompt("Once", raw=True, **options) == daemon.ask(prompt="Once", **options).text
    schema = {"type": "object", "properties": {"a": {"const": 7}}, "required": ["a"], "additionalProperties": False}
    assert client.chat("Hi", schema=schema).json() == {"a": 7}
    assert {"m", "all-MiniLM-L6-v2"} <= {model["name"] for model in client.models()}
    assert client.call("GetStatus")["pid"] == daemon.process.pid


@both
def test_vectors_scores_and_tokens(daemon, kind):
    client, texts = kind(), ["one", "two words", "three"]
    vectors = client.embed(iter(texts), model="all-MiniLM-L6-v2")
    assert client.embed(texts[1], model="all-MiniLM-L6-v2") == pytest.approx(vectors[1], abs=0.01)
    assert sum(x * x for x in vectors[0]) == pytest.approx(1, abs=0.001) and vectors[0] != vectors[2]
    assert client.embed([]) == []

    events = daemon.ask(task="rerank", model="ms-marco-MiniLM-L6-v2", query="q", input=texts).of_type("score")
    scores = [event["score"] for event in sorted(events, key=lambda event: event["index"])]
    assert client.rerank("q", texts, model="ms-marco-MiniLM-L6-v2") == pytest.approx(scores, abs=0.01)

    # More than one request takes, and more than the socket holds.
    many = client.tokenize(["a"] * 2048 + ["b", "c " * 150_000, "\ud800"])
    assert many[2047:2049] == [client.tokenize("a"), client.tokenize("b")] and len(many[2049]) >= 150_000
    assert many[2050] == client.tokenize("\ufffd")


def test_tools(up):
    def weather(city: str, unit: Literal["C", "F"] = "C", days: list[int] | None = None):
        """Tells the weather.

        Args:
            city: Its name,
                in English.
            unit (str): The scale.

        Returns:
            Degrees.
        """

    up.script(reasoning("Hm."), tool_call("weather", '{"city"', ': "Oslo"}'), tool_call("other", "", index=1))
    tools = [weather, {"type": "function", "function": {"name": "other"}}]
    answer = llmd.chat("Hi", model="up/m", tools=tools)
    assert [(call.name, call.json()) for call in answer.tool_calls] == [("weather", {"city": "Oslo"}), ("other", {})]
    assert (answer.reasoning, answer.reason) == ("Hm.", "tool_calls")
    sent = up.last["tools"][0]["function"]
    assert sent["description"] == "Tells the weather." and sent["parameters"]["required"] == ["city"]
    assert sent["parameters"]["properties"] == {
        "city": {"type": "string", "description": "Its name, in English."},
        "unit": {"type": "string", "enum": ["C", "F"], "description": "The scale."},
        "days": {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]},
    }

    up.script("Cold.")
    results = [call.result({"degrees": -3}) for call in answer.tool_calls]
    assert llmd.chat([user("Hi"), answer.message, *results], model="up/m", tools=tools).text == "Cold."
    _, asked, told, _ = up.last["messages"]
    assert told["tool_call_id"] == asked["tool_calls"][0]["id"] and json.loads(told["content"]) == {"degrees": -3}
    with pytest.raises(TypeError, match="'x' of the tool <lambda> needs a type hint"):
        llmd.chat("Hi", tools=[lambda x: x])


def test_streams(up):
    async def collect(items):
        return [item async for item in items]

    for client, read in [(llmd, list), (llmd.AsyncClient(), lambda items: asyncio.run(collect(items)))]:
        for _ in range(2):
            up.script(reasoning("Hm."), "Hel", "lo", usage(5, 3))
        text = client.stream("Hi", model="up/m")
        assert read(text) == ["Hel", "lo"] and (text.answer.text, text.answer.usage["output_tokens"]) == ("Hello", 3)
        with pytest.raises(RuntimeError, match="only once"):
            read(text)
        types = [event["type"] for event in read(client.stream("Hi", model="up/m").events())]
        assert [name for name in types if name != "signature"] == ["started", "reasoning", "text", "text", "done"]
        assert read(client.replies("ReadAudit", last=1))[0]["records"]


def test_leaving_a_stream_cancels(up):
    up.script("One", Hold())
    kept = llmd.stream("Hi", model="up/m")
    for _ in kept:
        break
    assert is_cancelled(up) and (kept.answer.text, kept.answer.reason) == ("One", None)

    up.script("One", Hold())
    with llmd.stream("Hi", model="up/m") as other:
        pieces = iter(other)
        next(pieces)
        threading.Thread(target=other.close).start()
        assert list(pieces) == [] and is_cancelled(up)


def test_leaving_or_cancelling_a_task_cancels(up):
    async def main():
        client, began = llmd.AsyncClient(), asyncio.Event()
        up.script("One", Hold())
        async for _ in client.stream("Hi", model="up/m"):
            break
        assert await asyncio.to_thread(is_cancelled, up)

        async def read():
            async for _ in client.stream("Hi", model="up/m"):
                began.set()

        up.script("One", Hold())
        task = asyncio.create_task(read())
        await began.wait()
        assert await client.call("GetStatus")
        task.cancel()
        assert await asyncio.to_thread(is_cancelled, up) and task.cancelled()

    asyncio.run(main())


@both
def test_a_timeout(scripted, kind):
    with pytest.raises(llmd.TimedOut, match="silent for 0.05 seconds"):
        kind(scripted().home / "llmd.sock", timeout=0.05).prompt("Hi")
    with pytest.raises(ValueError, match="None for no limit"):
        kind(timeout=float("inf"))


def test_ctrl_c_cancels_and_a_forked_child_does_not(daemon, up):
    program = """if True:
        import llmd, os, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pieces = iter(llmd.stream("Hi", model="up/m"))
        next(pieces)
        if os.fork() == 0:
            try:
                next(pieces)
            except RuntimeError:
                print(llmd.call("GetStatus")["home"], flush=True)
            os._exit(0)
        os.wait()
        print("alone", flush=True)
        try:
            print(next(pieces), flush=True)
            next(pieces)
        except KeyboardInterrupt:
            sys.stdin.read()
    """
    up.script("One", hold := Hold(), "Two", Hold())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, "-c", program], env=daemon.env | SOURCES, process_group=0, **pipes)
    try:
        assert [process.stdout.readline() for _ in range(2)] == ["explicit\n", "alone\n"]
        hold.release()
        assert process.stdout.readline() == "Two\n"
        wait_for(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
        process.send_signal(signal.SIGINT)
        assert is_cancelled(up) and process.poll() is None
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def test_threads_share_a_client(daemon):
    texts = [f"text {number}" for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(llmd.tokenize, texts)) == llmd.tokenize(texts)


@both
def test_errors(daemon, kind):
    def failure(error_type, function, *arguments, **options):
        with pytest.raises(error_type) as caught:
            function(*arguments, **options)
        return pickle.loads(pickle.dumps(caught.value))

    client = kind()
    error = failure(llmd.ContextExceeded, client.prompt, "x y " * 5000)
    assert error.name == "io.llmd.ContextExceeded" and error.fields["tokens"] > error.fields["limit"] == 512
    assert failure(llmd.InvalidRequest, client.prompt, "Hi", temprature=1).field == "temprature"
    assert "absent" in str(failure(llmd.NotFound, client.embed, "Hi", model="absent"))
    assert failure(llmd.Error, client.call, "Fly").name == "org.varlink.service.MethodNotFound"
    failure(llmd.PermissionDenied, kind(local_only=True).prompt, "Hi", model="far/m", local_only=False)
    failure(llmd.TooLarge, client.prompt, "x" * (3 << 20))
    failure(TypeError, client.chat, ["Hi"])
    for slip in (None, b"Hi", user("Hi")):
        assert "a string or a list" in str(failure(TypeError, client.chat, messages=slip))
    assert "use replies()" in failure(llmd.Error, client.call, "Pull", source="a/b").message
    assert "/absent.sock" in failure(llmd.ConnectionFailed, kind(f"unix:{daemon.home}/absent.sock").models).message


def test_a_call_is_repeated_only_if_it_was_not_read(scripted):
    peer = scripted()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(llmd.Client(peer.home / "llmd.sock").prompt, "Hi")
        peer.accept().close()
        with peer.accept() as connection:
            read_call(connection)
            send(connection, stream("Hello"))
        assert answer.result() == "Hello"

        answer = pool.submit(llmd.Client(peer.home / "llmd.sock").prompt, "Hi")
        with peer.accept() as connection:
            read_call(connection)
        assert "before it had answered" in str(answer.exception())


def test_every_error_and_option_of_the_protocol_is_there():
    for name in re.findall(r"^error (\w+)", INTERFACE, re.MULTILINE):
        assert name in llmd.__all__ and issubclass(getattr(llmd, name), llmd.Error)
    members = re.findall(r"^  (\w+):", re.search(r"type Request \(.*?\n\)", INTERFACE, re.DOTALL)[0], re.MULTILINE)
    options = {
        name.rstrip("_") for kind in (ChatOptions, EmbedOptions, TokenizeOptions) for name in kind.__annotations__
    }
    arguments = {"task", "messages", "prompt", "input", "query"}
    assert set(members) - options - arguments == {"prompt_ids", "pieces", "generation_prompt", "vocabulary"}


def test_a_long_relative_home(prefix, tmp_path, monkeypatch):
    class Distant(Daemon):
        def answers(self):
            try:
                return llmd.call("GetStatus")
            except llmd.ConnectionFailed as error:
                assert "same LLMD_HOME" in error.message and self.process.poll() is None

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LLMD_HOME", "é" * 100)
    daemon = Distant(prefix, tmp_path / ("é" * 100)).start()
    try:
        assert llmd.models() == []
    finally:
        daemon.stop()


@without_system_daemon
def test_a_private_daemon(prefix, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("h")
    account = Account(prefix, home)
    for name in set(os.environ) - set(account.env):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(home))

    def complaint(client=llmd):
        with pytest.raises(llmd.ConnectionFailed) as caught:
            client.models()
        return caught.value.message

    try:
        assert "neither llmd nor llmctl" in complaint()
        (home / "llmctl").symlink_to(account.llmctl)
        assert "llmd --private" in complaint(llmd.Client(start=False))
        assert Awaiting().call("GetStatus")["pid"] == account.pid()
        account.stop()

        monkeypatch.setenv("PATH", str(prefix / "bin"))
        account.config.write_text("[daemon]\nnonsense = 1\n")
        assert "nonsense" in complaint()
        account.config.unlink()
        with monkeypatch.context() as installed:
            installed.setattr(llmd._address, "_SYSTEM_CONFIG", str(home))
            installed.setattr(llmd._address, "_SYSTEM_RUN", str(home / "run"))
            assert "an admin must start" in complaint() and account.pid() is None
        assert llmd.call("GetStatus")["pid"] == account.pid()
    finally:
        account.stop()


@pytest.mark.parametrize("way", ["git", "wheel"])
def test_pip_installs_it(daemon, tmp_path, way):
    def pip(command, *arguments):
        options = ["--disable-pip-version-check", "--no-cache-dir", "--no-index", "--no-build-isolation"]
        daemon.run(sys.executable, "-m", "pip", command, *options, *arguments, cwd=clone)

    clone, site = tmp_path / "clone", tmp_path / "site"
    shutil.copytree(ROOT / "python", clone / "python", ignore=shutil.ignore_patterns("__pycache__", ".*"))
    if way == "git":
        for command in ["init", "add .", "-c user.name=a -c user.email=a@example.org commit -m a"]:
            daemon.run("git", *command.split(), cwd=clone)
        source = f"git+file://{clone}#subdirectory=python"
    else:
        pip("wheel", "./python")
        (source,) = clone.glob("*.whl")
    pip("install", "--no-compile", "--target", site, source)
    assert "py3-none-any" in (site / f"llmd-{llmd.call('GetStatus')['version']}.dist-info" / "WHEEL").read_text()
    assert (site / "llmd" / "py.typed").exists()

    # Without site-packages there is no numpy either.
    program = """if True:
        from llmd.transformers import AutoModelForCausalLM as Model, AutoTokenizer as Tokenizer
        inputs = Tokenizer.from_pretrained("m")("a", return_tensors="np")
        print(Model.from_pretrained("m").generate(**inputs, min_new_tokens=2, max_new_tokens=2).shape)
    """
    assert daemon.run(sys.executable, "-S", "-c", program, env={"PYTHONPATH": str(site)}).stdout == "(1, 3)\n"


def test_the_examples_in_the_manual_run(daemon, capsys):
    daemon.call("SetAlias", alias=SMOLLM, model="m")
    manual = (ROOT / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    for example in examples:
        exec(example, {"llmd": llmd})
        assert capsys.readouterr().out, example
    assert len(examples) > 5 and "pip install llmd" not in manual
    assert [name for name in [*llmd.__all__, *llmd.transformers.__all__] if not re.search(rf"`{name}\b", manual)] == []
