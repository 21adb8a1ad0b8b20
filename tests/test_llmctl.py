"""llmctl's commands, as a script uses them."""

import base64
import json
import os
import shutil
import signal
import subprocess

import pytest
import tiny
from harness import Identity, needs_root, user, wait_for
from scripted_daemon import MODEL, embedding, error, stream

CONFIG = "[models]\nthreads = 1\ncontext = 512\n"
SHORT = ["--temperature", "0", "--max-tokens=6"]


@pytest.fixture(scope="module")
def shared(start_module_daemon, tiny_gguf):
    daemon = start_module_daemon(CONFIG)
    daemon.add_model(tiny_gguf)
    return daemon


@pytest.fixture
def fresh(start_daemon):
    return start_daemon(CONFIG)


def report(daemon, *arguments, **options):
    return json.loads(daemon.llmctl(*arguments, "--json", **options).stdout)


def failure(daemon, *arguments, **options):
    result = daemon.llmctl(*arguments, check=False, **options)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("llmctl: ") and result.stderr.count("\n") == 1
    return result.stderr


def test_run_prints_only_the_answer(shared):
    expected = shared.ask("Hello there", temperature=0, max_tokens=6).text
    for words in [["run", "m", "Hello there", *SHORT], ["run", *SHORT, "default", "Hello", "there"]]:
        result = shared.llmctl(*words)
        assert (result.stdout, result.stderr) == (expected + "\n", "")
    assert shared.llmctl(*SHORT, "run", input="Hello there\n").stdout == expected + "\n"


def test_run_as_json_and_verbose(shared):
    result = shared.llmctl("run", "m", "Hi", *SHORT, "--json", "--logprobs", "1", "-v")
    answer, expected = json.loads(result.stdout), shared.ask("Hi", temperature=0, max_tokens=6, logprobs=1)
    assert (answer["model"], answer["text"], answer["reason"]) == ("m", expected.text, "length")
    assert [item["id"] for item in answer["logprobs"]] == expected.ids
    assert answer["usage"]["output_tokens"] == 6 and "output: 6 tokens in" in result.stderr


def test_options_become_the_request(scripted, tmp_path):
    daemon = scripted(Submit=stream("a"))
    (tmp_path / "schema").write_bytes(b'\xef\xbb\xbf{\r\n"type": "object"}\r\n')
    numbers = {"temperature": 0.5, "max_tokens": 3, "seed": -4, "top_k": 5, "top_p": 0.6, "min_p": 0.1}
    numbers |= {"repeat_penalty": 1.1, "presence_penalty": -0.5, "frequency_penalty": 0.25}
    options = [word for name, value in numbers.items() for word in ["--" + name.replace("_", "-"), str(value)]]
    options += ["--stop", "--", "--stop=a=b", "-s", "Be brief.", "--think", "--class", "background"]

    daemon.llmctl("run", "m", "-5 + 3?", *options, "--format", tmp_path / "schema", "--", "--raw")
    daemon.llmctl("run", "m", "b", "--raw", "--no-think", "--format", "JSON", input="a ")
    assert daemon.requests() == [
        {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, user("-5 + 3? --raw")], **numbers}
        | {"stop": ["--", "a=b"], "think": True, "class": "background"}
        | {"format": {"type": "schema", "schema": {"type": "object"}}},
        {"model": "m", "prompt": "a b", "think": False, "format": {"type": "json"}},
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_piped_text_comes_first_however_it_was_saved(scripted, tmp_path, encoding):
    daemon = scripted(Submit=stream("a"))
    (tmp_path / "text").write_bytes(("\ufeff" * (encoding == "utf-16-be") + "één\r\ntwo\r\n").encode(encoding))
    with (tmp_path / "text").open() as text:
        daemon.llmctl("run", "m", "Translate.", stdin=text)
    assert daemon.requests()[0]["messages"] == [user("één\ntwo\n\nTranslate.")]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["frobnicate"], "no command 'frobnicate'"),
        (["list", "extra"], "usage: llmctl list"),
        (["list", "--js"], "no option --js"),
        (["list", "--json=1"], "takes no value"),
        (["alias", "a"], "usage: llmctl alias"),
        (["grant", "person", "a", "m"], "user|group|key"),
        (["seal"], "--new-key FILE"),
        (["redact", "server.log"], "redact < FILE"),
        (["show", "absent"], "absent"),
        (["show", b"\xff"], "UTF-8"),
        (["pull", "./absent.gguf"], "No such file"),
        (["embed", "m"], "give the texts"),
        (["run", "m"], "prompt is empty"),
        (["run", "Why is it so?"], "a model must come before the prompt"),
        (["run", "absent", "a"], "'absent' not found"),
        (["run", "./absent.gguf", "a"], "No such file"),
        (["run", "m", b"caf\xe9"], "byte 0xe9 at offset 3"),
        (["run", "m", "a b c " * 400], "512"),
        (["run", "m", "a", "--seed"], "needs a value"),
        (["run", "m", "a", "--temperature", "0,7"], "--temperature: '0,7' is not a number"),
        (["run", "m", "a", "--max-tokens", "1.5"], "not a whole number"),
        (["run", "m", "a", "--top-p", "7"], "top_p"),
        (["run", "m", "a", "--format", "yaml"], "give 'json' or a JSON Schema"),
        (["run", "m", "a", "--format", "{"], "invalid JSON"),
        (["run", "m", "a", "--raw", "--system", "b"], "--raw"),
        (["run", "m", "a", "--logprobs", "1"], "needs --json"),
    ],
)
def test_a_mistake_gets_one_line(shared, words, cause):
    assert cause in failure(shared, *words)


def test_input_that_is_no_text_is_refused(shared, tiny_gguf):
    for path, cause in [(tiny_gguf, "binary"), ("/dev/zero", "limit of 64 MB")]:
        with open(path) as source:
            assert cause in failure(shared, "run", "m", stdin=source)


def test_reasoning_goes_to_stderr_and_pipes_get_the_text_unchanged(scripted):
    daemon = scripted(Submit=stream({"type": "reasoning", "text": "hm"}, "\x1b[1ma\x9b", "b\n"))
    result = daemon.llmctl("run", "m", "a")
    assert (result.stdout, result.stderr) == ("\x1b[1ma\x9bb\n", "hm\n")
    output = daemon.llmctl("run", "m", "a", "--json").stdout
    assert output.isascii() and json.loads(output).items() >= {"text": result.stdout, "reasoning": "hm"}.items()


def test_an_answer_that_ends_early_says_why(scripted):
    assert "cut short" in scripted(Submit=stream("a", reason="length")).llmctl("run", "m", "a").stderr
    broken = scripted(Submit=stream("a")[:2] + error("Unavailable", "the engine\ndied"))
    result = broken.llmctl("run", "m", "a", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (1, "a\n", "llmctl: the engine died\n")


def test_a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not(shared, prefix):
    command = [prefix / "bin" / "llmctl", "run", "m", "Hi"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        options = {"env": shared.env, "stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "restore_signals": False}
        quiet, loud = (subprocess.run(command, stdout=stdout, **options) for stdout in [closed, full])
    assert (quiet.returncode, quiet.stderr) == (-signal.SIGPIPE, b"")
    assert loud.returncode == 1 and b"No space left" in loud.stderr
    wait_for(lambda: shared.engine()["requests"] == 0)


def test_the_life_of_a_model(fresh, tiny_gguf):
    assert report(fresh, "list") == report(fresh, "ps") == report(fresh, "alias") == report(fresh, "grant") == []
    pulled = fresh.llmctl("pull", tiny_gguf)
    assert pulled.stdout.startswith("tiny is ready") and "\r" not in pulled.stderr
    assert 0 < pulled.stderr.count("\n") < 8
    assert report(fresh, "pull", "--in-place", tiny_gguf, "--name", "other")[0]["in_place"]

    fresh.llmctl("alias", "short", "tiny")
    fresh.llmctl("alias", "default", "tiny")
    assert {"alias": "short", "model": "tiny"} in report(fresh, "alias")
    assert {model["name"]: model["default"] for model in report(fresh, "list")} == {"tiny": True, "other": False}
    assert "tiny *" in fresh.llmctl("list").stdout

    shown = report(fresh, "show")
    assert (shown["name"], shown["architecture"], shown["context"]) == ("tiny", "qwen2", 512)
    assert shown["digest"] in fresh.llmctl("show", "short").stdout
    assert fresh.llmctl("show", "--template").stdout.strip() == shown["template"].strip()
    assert "general.architecture" in fresh.llmctl("show", "--metadata").stdout

    fresh.llmctl("load", "short")
    (engine,) = report(fresh, "ps")
    assert (engine["model"], engine["state"]) == ("tiny", "ready") and str(engine["pid"]) in fresh.llmctl("ps").stdout
    fresh.llmctl("unload", "tiny")
    assert report(fresh, "ps") == []

    fresh.llmctl("rm", "tiny", "other")
    assert report(fresh, "list") == [] and tiny_gguf.exists()


def test_pull_quantizes_a_checkpoint(fresh, tmp_path):
    folder = tiny.build("qwen2").write(tmp_path / "checkpoint")
    (model,) = report(fresh, "pull", folder, "--quantize", "F16")
    assert (model["name"], model["quantization"]) == ("checkpoint", "F16")


def test_run_imports_a_path_once_until_it_changes(fresh, tiny_gguf, tmp_path):
    path = shutil.copy(tiny_gguf, tmp_path / "local.gguf")
    os.utime(path, (1e9, 1e9))
    first, second = (fresh.llmctl("run", path, "Hi", *SHORT) for _ in range(2))
    assert first.stdout == second.stdout != "" and first.stderr != "" == second.stderr
    assert [model["name"] for model in report(fresh, "list")] == ["local"]
    os.utime(path, (4e9, 4e9))
    assert fresh.llmctl("run", path, "Hi", *SHORT).stderr != ""

    (tmp_path / "other").mkdir()
    assert "another model is named 'local'" in failure(fresh, "run", shutil.copy(path, tmp_path / "other"), "Hi")


@needs_root
def test_grant_and_revoke(shared, tiny_gguf):
    nobody = Identity(65534)
    assert "llmctl grant" in failure(shared, "run", "m", "Hi", identity=nobody)
    assert "admin" in failure(shared, "grant", "user", "nobody", "m", identity=nobody)
    assert "only the models that an admin grants" in shared.llmctl("doctor", identity=nobody).stdout

    shared.llmctl("grant", "user", "nobody", "*")
    assert report(shared, "grant", identity=nobody) == [{"kind": "user", "name": "nobody", "model": "*"}]
    assert shared.llmctl("grant").stdout.split() == ["KIND", "NAME", "MODEL", "user", "nobody", "*"]
    assert shared.llmctl("run", "m", "Hi", *SHORT, identity=nobody).stdout
    assert "is not installed" in failure(shared, "run", "owner/absent", "Hi", identity=nobody)

    shared.llmctl("revoke", "user", "nobody", "*")
    assert report(shared, "list", identity=nobody) == []


def test_embed_and_rerank_keep_results_with_their_texts(scripted):
    vectors = scripted(Submit=stream(embedding(1, [0.5, -1]), embedding(0, [0.25, 0])))
    assert vectors.llmctl("embed", "m", input="a\r\n\r\nb\r\n").stdout == "[0.25,0.0]\n[0.5,-1.0]\n"
    assert report(vectors, "embed", "default", "a", "b") == [[0.25, 0], [0.5, -1]]
    assert vectors.requests() == [{"task": "embed", "input": ["a", "b"]} | model for model in [{"model": "m"}, {}]]
    for texts in [["a"], ["a", "b", "c"]]:
        assert "for each text" in failure(vectors, "embed", "m", *texts)

    scores = scripted(Submit=stream(*[{"type": "score", "index": i, "score": i - 0.5} for i in range(2)]))
    assert scores.llmctl("rerank", "m", "q", "a", "b").stdout.split() == ["0.5000", "b", "-0.5000", "a"]
    assert report(scores, "rerank", "m", "q", "a", "b")[0] == {"index": 1, "score": 0.5, "text": "b"}


def test_embed_and_rerank_give_the_engines_figures(fresh, tmp_path):
    for name in ["bert-cased", "bert-reranker"]:
        fresh.add_model(tiny.build(name).write_gguf(tmp_path / f"{name}.gguf"), name)
    texts = ["a cat", "the sky is blue"]

    vectors = {event["index"]: event["vector"] for event in fresh.ask(task="embed", input=texts).of_type("embedding")}
    for i, row in enumerate(report(fresh, "embed", "default", *texts)):
        assert row == pytest.approx(list(memoryview(base64.b64decode(vectors[i])).cast("f")), abs=1e-5)

    scores = fresh.ask(task="rerank", query="sky", input=texts).of_type("score")
    hits = report(fresh, "rerank", "bert-reranker", "sky", *texts)
    assert {hit["index"]: hit["score"] for hit in hits} == pytest.approx({s["index"]: s["score"] for s in scores})


def test_doctor(shared):
    facts, text = report(shared, "doctor"), shared.llmctl("doctor").stdout
    assert (facts["pid"], facts["models"], facts["default_model"]) == (shared.process.pid, 1, "m")
    assert all(facts["engine"][key] in text for key in ["libllama", "origin", "cpu"]) and "an admin" in text


def test_doctor_warns(scripted):
    engine = {"libllama": "1", "vector_kernels": False, "landlock": 0, "devices": []}
    status = {"version": "0.0.0", "pid": 1, "caller": {"admin": True}, "engine": engine}
    warnings = report(scripted(GetStatus=status, ListModels={"models": []}), "doctor")["warnings"]
    causes = ["scalar", "Landlock", "different versions", "llmctl pull"]
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))

    broken = scripted(GetStatus={"pid": 1, "engine_error": "no libllama"}, ListModels={"models": [MODEL]})
    result = broken.llmctl("doctor", check=False)
    assert result.returncode == 1 and "no libllama" in result.stderr


def test_the_default_model_is_unloaded_by_the_word_that_loads_it(start_tiny):
    daemon = start_tiny()
    daemon.llmctl("load", "default")
    assert [engine["model"] for engine in report(daemon, "ps")] == ["m"]
    daemon.llmctl("unload", "default")
    assert report(daemon, "ps") == []


def test_default_needs_no_alias_to_be_named_sealed_or_traced_with(fresh, tiny_gguf, tmp_path):
    assert "no model that can" in failure(fresh, "alias", "quick", "default")
    for name in "first", "second":
        fresh.llmctl("pull", tiny_gguf, "--name", name)
    fresh.llmctl("alias", "quick", "default")
    assert report(fresh, "alias") == [{"alias": "quick", "model": "first"}]
    assert report(fresh, "trace", "-m", "default", "-", input="Some text.")["matches"] == []
    assert fresh.llmctl("seal", "default", "--new-key", tmp_path / "key").stdout == "first is sealed\n"
    assert fresh.llmctl("unseal", "Default").stdout == "first is no longer sealed\n"
    assert "not found" in failure(fresh, "rm", "default")

    fresh.llmctl("alias", "default", "second")
    assert fresh.llmctl("seal", "default", "--key-file", tmp_path / "key").stdout == "second is sealed\n"


def test_without_a_daemon(fresh):
    fresh.stop()
    assert "is not running" in failure(fresh, "list")
    result = fresh.llmctl("doctor", check=False)
    assert result.returncode == 1 and "LLMD_HOME" in result.stderr and f"{fresh.home}/llmd.conf" in result.stdout
    assert fresh.llmctl("--version").stdout.startswith("llmctl ")
    assert fresh.llmctl("run", "--help").stdout == fresh.llmctl("help", "run").stdout != ""
    assert "--expires" in fresh.llmctl("help", "key", "create").stdout
    assert all(action in fresh.llmctl("help", "audit").stdout for action in ("rotate", "prune", "digest"))
