"""Ollama's API, through the official package and in the shapes that its command line sends."""

import base64
import json
import math
import struct
from datetime import UTC, datetime

import httpx
import ollama
import pytest
from dialects import BELL, PIXEL, REMOTE, both_ways, calls_of
from harness import Identity, needs_root, user, wait_for
from mock_hub import MockHub
from people import set_policy
from pulling import Store, isolated_environment, sha256
from scripted_provider import CUT, finish, reasoning, tool_call
from web import LISTEN, ONE_THREAD, Web

GREEDY = {"temperature": 0, "num_predict": 6}
BELL_TOOL = {"type": "function", "function": {"name": "bell", "parameters": BELL}}


def connect(daemon, unix=False):
    """Only a client of the Unix socket is an admin."""
    if unix:
        return ollama.Client("http://localhost", transport=httpx.HTTPTransport(uds=str(daemon.home / "http.sock")))
    return ollama.Client(Web(daemon).url, trust_env=False)


@pytest.fixture(scope="module")
def client(served):
    return connect(served.daemon)


def lines(reply):
    """A reply as a list, of which only the last is done."""
    parts = [reply] if isinstance(reply, ollama.ChatResponse | ollama.GenerateResponse) else list(reply)
    assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
    return parts


def joined(parts, key):
    return "".join(getattr(getattr(part, "message", part), key) or "" for part in parts)


@both_ways
def test_chat_and_generate_give_the_native_answer(served, client, stream):
    turns = [{"role": "System", "content": "Be short."}, user("Describe a harbour.")]
    lowered = [turns[0] | {"role": "system"}, turns[1]]
    native = served.daemon.ask(model="m", messages=lowered, max_tokens=6, temperature=0)
    chat = lines(client.chat("m:latest", turns, options=GREEDY, stream=stream))
    plain = lines(client.generate("m:latest", turns[1]["content"], system="Be short.", options=GREEDY, stream=stream))
    assert joined(chat, "content") == joined(plain, "response") == native.text
    for last in [chat[-1], plain[-1]]:
        assert (last.model, last.done_reason, last.eval_count) == ("m:latest", "length", 6)
        assert last.prompt_eval_count == native.usage["prompt_tokens"]
        assert last.total_duration > last.eval_duration > 0 and datetime.fromisoformat(last.created_at).tzinfo


@pytest.mark.parametrize("fields", [{"raw": True}, {"template": "{{ .Prompt }}"}], ids=str)
def test_a_raw_prompt_skips_the_template(served, client, fields):
    native = served.daemon.ask(model="m", prompt="<|im_start|>Once", max_tokens=6, temperature=0)
    reply = client.generate("m", "<|im_start|>Once", options=GREEDY, **fields)
    assert (reply.response, reply.prompt_eval_count) == (native.text, native.usage["prompt_tokens"])


def test_a_suffix_reaches_the_model(served, client):
    served.script("1 + 1")
    assert client.generate(REMOTE, "two = ", suffix="\nprint(two)").response == "1 + 1"
    assert (served.sent["prompt"], served.sent["suffix"]) == ("two = ", "\nprint(two)")


def test_a_providers_model_loads_and_unloads_as_a_formality(served):
    admin = connect(served.daemon, unix=True)
    assert [admin.generate(REMOTE, keep_alive=time).done_reason for time in ("5m", 0)] == ["load", "unload"]


def test_a_last_turn_of_the_assistants_is_continued(served, client):
    turns = [user("Name a tree."), {"role": "assistant", "content": "The tree is"}]
    native = served.daemon.ask(model="m", messages=turns, continue_last=True, max_tokens=1)
    assert client.chat("m", turns, options=GREEDY).prompt_eval_count == native.usage["prompt_tokens"]


def test_formats_hold(client):
    reply = client.chat("m", [user("Ring.")], format=BELL, options={"num_predict": -1})
    assert (json.loads(reply.message.content), reply.done_reason) == ({"n": 3}, "stop")
    assert client.generate("m", "Ring.", format="json", options=GREEDY).response.lstrip().startswith("{")
    assert client.generate("m", "Ring.", format={"const": "a b"}, options={"stop": ["", " "]}).response == '"a'


def test_a_seed_repeats_and_minus_one_does_not(client):
    def write(seed):
        return client.generate("m", "Go.", options={"seed": seed, "temperature": 50, "num_predict": 16}).response

    assert write(5) == write(5) and write(-1) != write(-1)


@both_ways
def test_logprobs_come_with_the_text(client, stream):
    parts = lines(client.chat("m", [user("Go.")], options=GREEDY, logprobs=True, top_logprobs=2, stream=stream))
    assert [len(item.top_logprobs) for part in parts for item in part.logprobs or []] == [2] * 6


@both_ways
def test_a_round_trip_matches_results_to_calls(served, client, stream):
    calls = [tool_call("bell", '{"n":', "3}"), tool_call("horn", "{}", index=1)]
    served.script(reasoning("Two "), reasoning("sounds."), "Now.", *calls, finish("tool_calls"))
    parts = lines(client.chat(REMOTE, [user("Go.")], tools=[BELL_TOOL], think=True, stream=stream))
    made = [item for part in parts for item in part.message.tool_calls or []]
    assert (joined(parts, "thinking"), joined(parts, "content"), parts[-1].done_reason) == (
        "Two sounds.",
        "Now.",
        "stop",
    )
    assert [(item.function.name, item.function.arguments) for item in made] == [("bell", {"n": 3}), ("horn", {})]

    # The package drops the calls' ids.
    assistant = ollama.Message(role="assistant", content="Now.", thinking="Two sounds.", tool_calls=made)
    results = [{"role": "tool", "tool_name": "horn", "content": "Blown."}, {"role": "tool", "content": "Rung."}]
    served.script("Done.")
    client.chat(REMOTE, [user("Go.") | {"images": [PIXEL]}, assistant, *results], think="low")
    opening, sent, *answers = served.sent["messages"]
    ids = {name: call_id for call_id, name, _ in calls_of(sent)}
    assert ids["bell"] != ids["horn"] and [turn["tool_call_id"] for turn in answers] == [ids["horn"], ids["bell"]]
    assert (sent["reasoning_content"], served.sent["reasoning_effort"]) == ("Two sounds.", "low")
    assert opening["content"][0]["image_url"]["url"] == "data:image/png;base64," + PIXEL


@both_ways
def test_half_a_call_is_left_out(served, client, stream):
    served.script(tool_call("horn", "{}"), tool_call("bell", '{"n":', index=1), finish("length"))
    parts = lines(client.chat(REMOTE, [user("Go.")], tools=[BELL_TOOL], stream=stream))
    assert [item.function.name for part in parts for item in part.message.tool_calls or []] == ["horn"]
    assert parts[-1].done_reason == "length"


def test_an_error_inside_a_stream_is_raised(served, client):
    served.script("So far", CUT)
    parts = client.generate(REMOTE, "Go.", stream=True)
    assert next(parts).response == "So far"
    with pytest.raises(ollama.ResponseError):
        next(parts)


def test_options_for_loading_disturb_nobody(served, client):
    client.generate("short")
    before = served.daemon.engine("short")
    for size in [16, 131072]:
        options = GREEDY | {"num_ctx": size, "num_gpu": 0, "num_thread": 9, "mirostat": 0, "tfs_z": 1.0}
        reply = client.generate("short", "pebble " * 20, options=options, keep_alive=0)
        assert reply.prompt_eval_count > 20
    with pytest.raises(ollama.ResponseError, match=r"has \d+ tokens.* 512.*400"):
        client.chat("short", [user("pebble " * 600)], options={"num_ctx": 131072})
    after = served.daemon.engine("short")
    assert (after["pid"], after["context"], after["threads"]) == (before["pid"], 512, 1)


@pytest.mark.parametrize("zero", [0, "0", "0s", "0h0m"])
def test_only_an_admin_unloads(served, client, zero):
    assert client.chat("short", keep_alive="1h30m").done_reason == "load"
    assert client.generate("short", keep_alive=zero).done_reason == "unload"
    assert served.daemon.engine("short")["state"] == "ready"
    assert connect(served.daemon, unix=True).chat("short:latest", keep_alive=zero).done_reason == "unload"
    assert served.daemon.engine("short") is None


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"context": [1, 2]}, "'context'"),
        ({"template": "[INST] {{ .Prompt }}"}, "'template'"),
        ({"raw": True, "system": "Be short."}, "'system'"),
        ({"suffix": "the end"}, "'suffix'"),
        ({"images": [PIXEL]}, "image"),
        ({"format": "yaml"}, "'format'"),
        ({"keep_alive": "soon"}, "'keep_alive'"),
        ({"options": {"mirostat": 2}}, "'mirostat'"),
        ({"options": {"num_predict": 10**15}}, "'num_predict'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(served, fields, named):
    assert named in served.web.call("/api/generate", {"model": "m", "prompt": "Go."} | fields).error(400)


def test_embeddings_are_the_native_ones(served, client):
    events = served.daemon.ask(task="embed", model="e", input=["fern", "moss"]).of_type("embedding")
    packed = [base64.b64decode(event["vector"]) for event in sorted(events, key=lambda event: event["index"])]
    native = [pytest.approx(struct.unpack(f"<{len(raw) // 4}f", raw), abs=1e-3) for raw in packed]
    assert client.embed("e", ["fern", "moss"]).embeddings == native
    assert client.embed("e", "moss").embeddings == native[1:]
    assert client.embeddings("e", "fern").embedding == native[0]
    (short,) = client.embed("e", "fern", dimensions=8).embeddings
    assert len(short) == 8 and math.hypot(*short) == pytest.approx(1)
    assert (
        client.embed("e", []).embeddings == client.embed("e", "").embeddings == client.embeddings("e").embedding == []
    )


def test_a_long_text_to_embed_is_cut_unless_the_client_objects(client):
    assert client.embed("e", "reed " * 600).prompt_eval_count == 128
    with pytest.raises(ollama.ResponseError, match="128"):
        client.embed("e", "reed " * 600, truncate=False)


def test_models_are_listed_shown_and_seen_running(served, client, tiny_gguf):
    served.daemon.call("SetAlias", alias="llama3.2:1b", model="short")
    listed = {entry.model: entry for entry in client.list().models}
    assert {"m:latest", "short:latest", "llama3.2:1b", REMOTE} <= set(listed)
    assert (listed["m:latest"].size, listed["m:latest"].details.family) == (tiny_gguf.stat().st_size, "qwen2")
    # The command line slices every digest.
    assert all(len(entry.digest) == 64 for entry in listed.values())

    shown = {name: client.show(name) for name in listed}
    assert shown["llama3.2:1b"].modelinfo["qwen2.context_length"] == 512
    assert "<|im_start|>" in shown["m:latest"].template and shown["e:latest"].capabilities == ["embedding"]

    client.generate("short")
    running = next(entry for entry in client.ps().models if entry.model == "short:latest")
    assert (running.context_length, running.size_vram, running.digest) == (512, 0, listed["short:latest"].digest)
    assert running.expires_at > datetime.now(UTC)


def test_the_command_lines_requests_are_understood(served):
    """Ollama 0.24 writes every field of its structs, so what it leaves out arrives as "" or null."""
    web, blank = served.web, {"system": "", "template": "", "options": None}
    assert web.call("/", method="HEAD").status == 200 and web.call("/").text == "Ollama is running"
    assert tuple(map(int, web.call("/api/version").json()["version"].split("."))) >= (0, 13, 4)
    for names in [{"model": "", "name": "m"}, {"model": "m", "name": ""}]:
        assert "completion" in web.call("/api/show", blank | names | {"verbose": False}).json()["capabilities"]
        assert web.call("/api/pull", names | {"username": "", "password": ""}).json() == {"status": "success"}

    opening = blank | {"model": "m", "prompt": "", "suffix": ""}
    assert web.call("/api/generate", opening).json()["done_reason"] == "load"
    assert web.call("/api/generate", opening | {"keep_alive": "0s"}).json()["done_reason"] == "unload"
    run = opening | {"prompt": "Go.", "format": "json", "keep_alive": "5m0s", "think": False, "options": GREEDY}
    reply = web.call("/api/generate", run, {"Content-Type": "application/x-www-form-urlencoded"})
    assert reply.headers["Content-Type"] == "application/x-ndjson"
    assert [json.loads(line) for line in reply.text.splitlines()][-1]["done"]
    assert len(web.call("/api/embed", {"model": "e", "input": "fern", "options": None}).json()["embeddings"]) == 1


@pytest.mark.parametrize(
    ("path", "body", "advice"),
    [
        ("/api/create", {"model": "x", "from": "m", "name": ""}, "llmctl pull"),
        ("/api/blobs/sha256:00", b"GGUF\3\0", "llmctl pull"),
        ("/api/copy", {"source": "m", "destination": "n"}, "llmctl alias"),
        ("/api/me", b"", "uploads no models"),
        ("/api/push", {"model": "m"}, "uploads no models"),
    ],
)
def test_missing_routes_say_what_to_do(served, path, body, advice):
    assert advice in served.web.call(path, body).error(400)


NAME = "hf.co/test/tiny:Q8_0"


@pytest.fixture
def hub(weights):
    with MockHub() as hub:
        hub.add("test/tiny", {"tiny-Q8_0.gguf": weights})
        yield hub


@pytest.fixture
def store(start_daemon, hub, tmp_path):
    return Store(start_daemon(ONE_THREAD, arguments=LISTEN, env=isolated_environment(tmp_path, hub.url)))


def test_only_an_admin_pulls_and_deletes(store, hub, weights):
    admin, other = connect(store.daemon, unix=True), connect(store.daemon)
    with pytest.raises(ollama.ResponseError, match="only admins may pull.*403"):
        list(other.pull(NAME, stream=True))
    assert hub.requests == []

    steps = list(admin.pull(NAME, stream=True))
    last_download = [step for step in steps if step.digest][-1]
    assert (last_download.digest, last_download.completed) == ("sha256:" + sha256(weights), len(weights))
    assert steps[-1].status == "success" and store.content(NAME) == weights

    hub.requests.clear()
    assert other.pull(NAME).status == admin.pull(NAME).status == "success" and hub.requests == []
    assert other.generate(NAME, "Go.", options=GREEDY).eval_count == 6
    with pytest.raises(ollama.ResponseError, match="only admins may remove.*403"):
        other.delete(NAME)
    assert admin.delete(NAME).status == "success" and other.list().models == []
    for action in [admin.delete, other.show, other.generate]:
        with pytest.raises(ollama.ResponseError, match="not found.*404"):
            action(NAME)


@pytest.mark.parametrize("fault", [{}, {"ignore_range": True}], ids=str)
def test_a_stalled_pull_is_kept_alive_and_resumes_after_a_restart(store, hub, weights, fault):
    set_policy(store.daemon, "[http]\nkeep_alive = 1")
    offset = len(weights) * 2 // 5
    hub.spoil("tiny-Q8_0.gguf", stall_at=offset)
    steps = connect(store.daemon, unix=True).pull(NAME, stream=True)
    previous = next(steps)
    while (step := next(steps)) != previous or not step.digest:
        previous = step
    wait_for(lambda: offset in [path.stat().st_size for path in store.staged()])
    steps.close()
    store.daemon.stop()
    store.daemon.start()

    hub.spoil("tiny-Q8_0.gguf", **fault)
    assert connect(store.daemon, unix=True).pull(NAME).status == "success"
    assert [seen.headers.get("range") for seen in hub.downloads()] == [None, f"bytes={offset}-"]
    assert store.content(NAME) == weights


@both_ways
def test_a_damaged_download_is_an_error_and_the_next_pull_succeeds(store, hub, weights, stream):
    admin = connect(store.daemon, unix=True)
    hub.spoil("tiny-Q8_0.gguf", flip_at=1000)
    with pytest.raises(ollama.ResponseError, match="damaged|hash|checksum"):
        list(admin.pull(NAME, stream=stream))
    assert admin.list().models == []
    assert admin.pull(NAME).status == "success" and store.content(NAME) == weights


@needs_root
@pytest.mark.parametrize("unix", [False, True], ids=["tcp", "unix"])
def test_a_user_sees_and_pulls_only_what_is_granted(served, unix):
    uid = 61000 + unix
    served.daemon.call("AddGrant", grant={"kind": "user", "name": str(uid), "model": "e"})
    served.daemon.call("LoadModel", model="m")
    web = Web(served.daemon, unix, Identity(uid))
    assert web.call("/api/pull", {"model": "e"}).json() == {"status": "success"}
    assert [entry["name"] for entry in web.call("/api/tags").json()["models"]] == ["e:latest"]
    assert "m:latest" not in [entry["name"] for entry in web.call("/api/ps").json()["models"]]
    for path in ["/api/pull", "/api/show", "/api/generate"]:
        assert "may not use 'm'" in web.call(path, {"model": "m", "keep_alive": 0}).error(403)
    assert "only admins" in web.call("/api/delete", {"model": "e"}, method="DELETE").error(403)
