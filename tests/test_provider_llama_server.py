"""The real llama-server as a provider, in OpenAI's dialect and in Anthropic's."""

import base64
import json
import socket
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
import tiny
from harness import DEPS, is_sanitized, refusal, wait_for
from provider_checks import TOOLS_TEMPLATE, check_chat, check_overflow, check_tool_loop

SERVER = DEPS / "llama" / "tools" / "llama-server"
KEY = "sk-test-4f9a1c7e2b8d6035aa"
PRESETS = ["llama-server", "anthropic"]

pytestmark = [
    pytest.mark.skipif(not SERVER.exists(), reason="this libllama came without llama-server"),
    pytest.mark.skipif(is_sanitized(), reason="the real peer runs once, on the normal build"),
]


@pytest.fixture(scope="module")
def daemon(start_module_daemon):
    return start_module_daemon("[models]\nthreads = 1\n")


@contextmanager
def served(daemon, name, model, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [SERVER, "--offline", "--no-webui", "--host", "127.0.0.1", "--port", str(port), "--api-key", KEY]
    command += ["-m", model, "--alias", "m", "-t", "1", "-c", "1024", "-np", "1", *options]

    def is_listed():
        assert process.poll() is None
        return daemon.call("AddProvider", name=name, url=url, key=KEY, replace=True)["provider"]["models"]

    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_listed)
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(daemon, tiny_gguf):
    daemon.add_model(tiny_gguf)
    with served(daemon, "up", tiny_gguf) as address:
        for preset in PRESETS:
            daemon.add_provider(preset, address, preset=preset, key=KEY)
        yield address


def test_it_writes_what_the_local_engine_writes(daemon, url):
    request = {"prompt": "Once upon", "temperature": 0, "max_tokens": 1, "logprobs": 2}
    remote, local = daemon.ask(model="up/m", **request), daemon.ask(model="m", **request)
    assert (remote.text, remote.ids, remote.done["reason"]) == (local.text, local.ids, "length")
    assert remote.usage["prompt_tokens"] == local.usage["prompt_tokens"]
    assert [top["id"] for top in remote.logprobs[0]["top"]] == [top["id"] for top in local.logprobs[0]["top"]]


def test_a_schema_and_cached_tokens(daemon, url):
    schema = {"type": "object", "properties": {"a": {"enum": ["x", "y"]}}, "required": ["a"]}
    request = {"format": {"type": "schema", "schema": schema | {"additionalProperties": False}}, "max_tokens": 200}
    first, second = (daemon.ask("Choose.", model="up/m", temperature=0, **request) for _ in range(2))
    assert json.loads(first.text)["a"] in "xy" and first.done["reason"] == "stop"
    assert second.usage["cached_tokens"] == second.usage["prompt_tokens"] - 1


def test_a_prompt_without_a_limit_is_not_cut_at_16_tokens(daemon, url):
    answer = daemon.ask(model="up/m", prompt="a", format={"type": "schema", "schema": {"const": "x" * 99}})
    assert answer.usage["output_tokens"] > 16


def test_errors(daemon, url):
    assert daemon.call("ShowModel", model="up/m")["model"]["context"] == 1024
    check_overflow(daemon, "up/m", 1024)
    assert refusal(daemon.ask, model="up/m", task="embed", input=["a"]).name == "Unsupported"
    daemon.call("AddProvider", name="wrong", url=url, key="other")
    assert "refused llmd's key" in refusal(daemon.ask, "Hi", model="wrong/m").message


@pytest.mark.parametrize("preset", PRESETS)
def test_each_dialect(daemon, url, preset):
    check_chat(daemon, f"{preset}/m", "up/m")
    check_overflow(daemon, f"{preset}/m", 1024)
    daemon.call("AddProvider", name="pool", url=url, preset=preset, keys=["other", KEY], replace=True)
    assert daemon.ask("Hi", model="pool/m", max_tokens=1).done["reason"] == "length"


def test_a_tool_loop_in_each_dialect(daemon, url, tiny_gguf):
    (daemon.home / "tools.jinja").write_text(TOOLS_TEMPLATE)
    # It lets a model write any text before a call that is required, and random weights would never stop.
    opening = daemon.ask(model="m", task="tokenize", input=["<tool_call>"], parse_special=True).events[1]["ids"][0]
    options = ["--chat-template-file", daemon.home / "tools.jinja", "--logit-bias", f"{opening}+100"]
    with served(daemon, "caller", tiny_gguf, *options) as address:
        for preset in PRESETS:
            daemon.call("AddProvider", name="caller", url=address, preset=preset, key=KEY, replace=True)
            check_tool_loop(daemon, "caller/m")


def test_embeddings_match_the_local_engine(daemon):
    model = tiny.build("bert-cased").write_gguf(daemon.home / "bert.gguf")
    daemon.add_model(model, "bert")

    def embed(name):
        events = daemon.ask(model=name, task="embed", input=["one cat", "two dogs"]).of_type("embedding")
        return np.array(
            [np.frombuffer(base64.b64decode(e["vector"]), "<f4") for e in sorted(events, key=lambda e: e["index"])]
        )

    with served(daemon, "embedder", model, "--embeddings"):
        assert embed("embedder/m") == pytest.approx(embed("bert"), abs=0.01)


def test_rerank(daemon):
    model = tiny.build("bert-reranker").write_gguf(daemon.home / "ranker.gguf")
    with served(daemon, "ranker", model, "--reranking"):
        answers = [
            daemon.ask(model="ranker/m", task="rerank", query="cat", input=texts).of_type("score")
            for texts in (["one cat", "two dogs"], ["two dogs", "one cat"])
        ]
    forward, backward = ([event["score"] for event in events] for events in answers)
    assert forward == pytest.approx(backward[::-1]) and forward[0] != forward[1]
