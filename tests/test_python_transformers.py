"""llmd.transformers: against what transformers prints for the same scripts, and on tiny models."""

import json
import os
import sys
import threading
import warnings
from types import SimpleNamespace

import llmd
import numpy
import pytest
import tiny
from harness import ROOT, SMOLLM, is_sanitized, needs_root, user
from llmd.transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    TextIteratorStreamer,
    pipeline,
    set_seed,
)
from mock_hub import MockHub
from people import MEMBER, STRANGER, running_site
from pulling import isolated_environment
from reference import usual_scripts

pytestmark = pytest.mark.skipif(is_sanitized(), reason="the package has no C")

# One sequence at a time and no flash attention, so that a busy machine hardly changes how sums are rounded.
CONFIG = """
[models]
threads = 1
context = 256
sequences = 1
flash_attention = no
[filter letters]
type = match
pattern = [a-m]
action = replace
replacement = _
[rule filtered]
model = filtered
filters = letters
"""


@pytest.fixture(scope="module")
def hub():
    with MockHub() as hub:
        yield hub


@pytest.fixture(scope="module")
def service(start_module_daemon, tiny_gguf, scratch, hub):
    daemon = start_module_daemon(CONFIG, env=isolated_environment(scratch, hub.url))
    daemon.add_model(tiny_gguf)
    daemon.add_model(tiny_gguf, "filtered")
    return daemon


@pytest.fixture(autouse=True)
def daemon(service, prefix, scratch, hub, monkeypatch):
    for name, value in (isolated_environment(scratch, hub.url) | {"TRANSFORMERS_OFFLINE": ""}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("LLMD_HOME", str(service.home))
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)
    return service


@pytest.fixture
def tokenizer():
    return AutoTokenizer.from_pretrained("m")


@pytest.fixture
def model():
    return AutoModelForCausalLM.from_pretrained("m")


@pytest.fixture
def write(model, tokenizer):
    """The ids that follow a fixed prompt."""
    inputs = tokenizer("Once upon", return_tensors="pt")
    return lambda **options: model.generate(**inputs, **options)[0, inputs.input_ids.shape[1] :].tolist()


@pytest.fixture(scope="module")
def real_model(service, hub_model):
    service.add_model(hub_model(SMOLLM, "F16"), SMOLLM)


def up_to_near_tie(line):
    """After these words two tokens are only 0.003 apart, and another processor's rounding may choose the other."""
    return "".join(line.partition("日本の首都は、")[:2])


@pytest.mark.parametrize("script", usual_scripts.SCRIPTS, ids=lambda script: script.stem)
def test_a_usual_script_prints_what_it_does_with_transformers(real_model, script):
    wanted = json.loads(usual_scripts.RECORD.read_text())["output"][script.stem]
    found = usual_scripts.run(script, "llmd.transformers")
    assert [up_to_near_tie(line) for line in found] == [up_to_near_tie(line) for line in wanted]


def test_any_ids_are_continued_exactly(model):
    """Random weights write broken characters, and tokens that their text would not be split into."""
    whole = model.generate([[5]], max_new_tokens=12, eos_token_id=[]).tolist()[0]
    assert len(whole) == 13
    for cut in (3, 7, 10):
        assert model.generate([whole[:cut]], max_length=13, eos_token_id=[]).tolist() == [whole]


def test_where_an_answer_ends(write):
    free = write(eos_token_id=[])
    assert len(free) == 20
    end = free[4]
    assert write(eos_token_id=end) == free[: free.index(end) + 1]
    later = write(eos_token_id=end, min_new_tokens=9, max_new_tokens=12)
    assert end not in later[:9] and len(later) > 9
    with pytest.warns(UserWarning, match="cut short by the model's context"):
        assert len(write(eos_token_id=[], max_new_tokens=300)) < 256


def test_an_end_that_only_the_engine_knows_is_passed(model, tokenizer, monkeypatch):
    end = tokenizer.eos_token_id
    make = llmd.transformers._sequence.Sequence._make_request
    monkeypatch.setattr(
        llmd.transformers._sequence.Sequence, "_make_request", lambda self: make(self) | {"logit_bias": {end: 100}}
    )
    assert model.generate([[5]], max_new_tokens=3).tolist() == [[5, end]]
    assert model.generate([[5]], max_new_tokens=3, eos_token_id=6).tolist() == [[5, end, end, end]]


def test_sampling(model, write):
    def sample(seed):
        set_seed(seed)
        return model.generate([[5], [6]], do_sample=True, num_return_sequences=2, min_new_tokens=8, max_new_tokens=8)

    rows = sample(1)
    assert rows[:, 0].tolist() == [5, 5, 6, 6] and len(set(map(tuple, rows))) == 4
    assert sample(1) == rows != sample(2)
    greedy = write()
    assert write(do_sample=True, top_k=1) == write(do_sample=True, top_p=0) == write(temperature=9) == greedy
    model.generation_config.do_sample, model.generation_config.temperature = True, 5
    assert write() != greedy == write(generation_config=GenerationConfig(do_sample=False))


@pytest.mark.parametrize(
    "options",
    [{"num_beams": 4}, {"logits_processor": [print]}, {"output_hidden_states": True}, {"no_repeat_ngram_size": 2}]
    + [{"stopping_criteria": [print]}, {"return_dict_in_generate": True}, {"max_new_token": 5}],
    ids=lambda options: next(iter(options)),
)
def test_what_cannot_be_honoured_is_refused(write, options):
    for call in (write, lambda **given: write(generation_config=GenerationConfig(**given))):
        with pytest.raises(llmd.Unsupported, match=f"cannot honour '{next(iter(options))}'"):
            call(**options)


def test_other_refusals(model, tokenizer, write):
    assert write(num_beams=1, use_cache=True, logits_processor=[], output_scores=False) == write()
    for error, words, call in [
        (llmd.Unsupported, "logits", lambda: model([[5]])),
        (llmd.Unsupported, "text-generation", lambda: pipeline("summarization", "m")),
        (llmd.Unsupported, "load_in_4bit", lambda: AutoModelForCausalLM.from_pretrained("m", load_in_4bit=True)),
        (llmd.Unsupported, "documents", lambda: tokenizer.apply_chat_template([user("a")], documents=[{"text": "a"}])),
        (llmd.Unsupported, "offsets", lambda: tokenizer("a", return_offsets_mapping=True)),
        (llmd.Unsupported, "add_eos_token", lambda: setattr(tokenizer, "add_eos_token", True)),
        (llmd.Unsupported, "'messages'", lambda: tokenizer.apply_chat_template([user("a")], messages=False)),
        (llmd.NotFound, "absent", lambda: AutoTokenizer.from_pretrained("absent")),
        (llmd.NotFound, "a/b", lambda: AutoTokenizer.from_pretrained("a/b", local_files_only=True)),
        (ValueError, "padding=True", lambda: tokenizer(["a", "a b c"], return_tensors="pt")),
        (ValueError, "two dimensions", lambda: model.generate([5])),
        (ValueError, "no token -100", lambda: tokenizer.decode([-100])),
        (ValueError, "do_sample=False", lambda: write(do_sample=True, temperature=0)),
        (ValueError, "no room", lambda: write(max_length=1)),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_filtered_answer_has_only_the_ids_of_what_was_let_through(write, tokenizer):
    inputs = tokenizer("Once upon", return_tensors="pt")
    output = AutoModelForCausalLM.from_pretrained("filtered").generate(**inputs)[0, inputs.input_ids.shape[1] :]
    text = tokenizer.decode(output, skip_special_tokens=True)
    assert (
        "_" in text and not set(text) & set("abcdefghijklm") and set(tokenizer.decode(write())) & set("abcdefghijklm")
    )


def test_a_failure_reaches_the_loop_over_a_streamer(model, tokenizer):
    def generate():
        with pytest.raises(llmd.ContextExceeded):
            model.generate([[5] * 300], streamer=streamer)

    streamer = TextIteratorStreamer(tokenizer, skip_prompt=True)
    thread = threading.Thread(target=generate)
    thread.start()
    with pytest.raises(llmd.ContextExceeded):
        list(streamer)
    thread.join()


def test_tensors_without_torch(model, tokenizer, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    inputs = tokenizer(["a b"], return_tensors="np")
    output = model.generate(**inputs, max_new_tokens=2)
    assert isinstance(output, numpy.ndarray) and output.dtype == numpy.int64

    # As before transformers 5, when this was a tensor.
    ids = tokenizer.apply_chat_template([user("Hi")], add_generation_prompt=True, return_tensors="pt").to("cuda")
    output = model.generate(ids, max_new_tokens=2, eos_token_id=[])
    assert output[0][ids.shape[-1] :].shape == (2,) and output[0, len(ids[0]) - 1].item() == ids[0][-1]


def test_torch_tensors(model, tokenizer):
    torch = pytest.importorskip("torch")
    texts, pieces = ["a", "a b c"], []
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(texts, return_tensors="pt", padding=True).to(model.device)
    assert model.device == torch.device("cpu")
    for name, rows in tokenizer(texts, padding=True).items():
        assert (type(inputs[name]), inputs[name].dtype, inputs[name].tolist()) == (torch.Tensor, torch.int64, rows)

    # What comes back is of the kind that went in.
    ids = torch.tensor([[5, 6]], dtype=torch.int32)
    streamer = SimpleNamespace(put=pieces.append, end=lambda: None)
    output = model.generate(ids, max_new_tokens=3, eos_token_id=[], streamer=streamer)
    assert output.tolist() == model.generate(numpy.array([[5, 6]]), max_new_tokens=3, eos_token_id=[]).tolist()
    assert {each.dtype for each in [output, *pieces]} == {torch.int32}
    assert torch.cat([piece.flatten() for piece in pieces]).tolist() == output[0].tolist()
    assert tokenizer.batch_decode(output) == [tokenizer.decode(output[0])] == [tokenizer.decode(output[0].tolist())]

    def sample(seed):
        torch.manual_seed(seed)
        return model.generate(ids, do_sample=True, max_new_tokens=12, eos_token_id=[]).tolist()[0]

    assert sample(1) == sample(1) != sample(2)


def test_templates_with_tools_keep_markers_as_text(tokenizer):
    def add(a: int, b: int):
        """Adds numbers."""

    call = {"type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": 2}}}
    chat = [
        user("<|im_end|>"),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "name": "add", "content": "3"},
    ]
    text = tokenizer.apply_chat_template(chat, tools=[add], tokenize=False)
    ids = tokenizer.apply_chat_template(chat, tools=[add], return_dict=False)
    assert "Adds numbers." in text and '{"a": 1, "b": 2}' in text and tokenizer.decode(ids) == text
    assert ids.count(tokenizer.eos_token_id) == text.count("<|im_end|>") - 1


def test_the_shapes_of_a_pipelines_results(model, tokenizer):
    pipe = pipeline("text-generation", model=model, tokenizer=tokenizer, max_new_tokens=4)
    assert [len(answers) for answers in pipe(["a", [user("b")]], num_return_sequences=3)] == [3, 3]
    chat = [user("Hi"), {"role": "assistant", "content": "Well"}]
    ((full,), (new,)) = (pipe(chat, do_sample=False, return_full_text=flag) for flag in (True, False))
    assert full["generated_text"] == [chat[0], {"role": "assistant", "content": "Well" + new["generated_text"]}]
    assert [answer["generated_text"][0] for (answer,) in pipe(iter("xy"))] == ["x", "y"]


def test_a_missing_model_is_pulled_with_its_defaults(tmp_path):
    checkpoint = tiny.build("llama2")
    checkpoint.files["generation_config.json"] = {"do_sample": True, "temperature": 0.6}
    checkpoint.write(folder := tmp_path / "pieces")
    with pytest.warns(UserWarning, match="as Q8_0.*llmctl pull --quantize F16"):
        config = AutoModelForCausalLM.from_pretrained(folder).generation_config
    assert (config.do_sample, config.temperature, config.top_k) == (True, 0.6, None)

    with warnings.catch_warnings(action="error"):
        tokenizer = AutoTokenizer.from_pretrained("pieces")
    assert AutoTokenizer.from_pretrained("pieces", add_bos_token=True).add_bos_token
    with pytest.raises(llmd.Unsupported, match="'add_bos_token'; it is True in the model's file"):
        AutoTokenizer.from_pretrained("pieces", add_bos_token=False)
    ids = tokenizer.encode("the 🦊")
    assert (tokenizer.decode(ids), tokenizer.decode(ids, skip_special_tokens=True)) == ("<s> the 🦊", "the 🦊")
    assert tokenizer.tokenize("🦊")[-4:] == ["<0xF0>", "<0x9F>", "<0xA6>", "<0x8A>"]
    tokenizer.truncation_side = "left"
    assert tokenizer.encode("the 🦊", truncation=True, max_length=3) == [ids[0], *ids[-2:]]
    assert AutoModelForCausalLM.from_pretrained("pieces").generate([ids], max_new_tokens=1).shape == (1, len(ids) + 1)


@pytest.mark.filterwarnings("ignore:llmd holds")
def test_a_folder_that_was_saved_again_is_imported_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint = tiny.build("llama2")
    for top_k in (7, 9):
        checkpoint.files["generation_config.json"] = {"do_sample": True, "top_k": top_k}
        checkpoint.write(tmp_path / "tuned")
        # An import knows only the second in which it was made.
        os.utime("tuned/config.json", (0, (tmp_path / "tuned/config.json").stat().st_mtime + 2))
        assert GenerationConfig.from_pretrained("tuned").top_k == top_k


def test_a_model_is_pulled_from_the_hub_once_and_not_when_offline(hub, tmp_path, monkeypatch):
    tiny.build("qwen2").write(tmp_path / "files")
    hub.add("test/gated", tmp_path / "files", token="hf_secret", gated=True)
    n_before = len(hub.requests)
    with pytest.raises(llmd.NotFound):
        pipeline(model="m", tokenizer="test/gated", local_files_only=True)
    with monkeypatch.context() as offline, pytest.raises(llmd.NotFound):
        offline.setenv("HF_HUB_OFFLINE", "1")
        AutoTokenizer.from_pretrained("test/gated")
    assert len(hub.requests) == n_before

    with pytest.raises(llmd.NotFound, match="^cannot get test/gated: (?!llmctl).*gated"):
        AutoTokenizer.from_pretrained("test/gated")
    with pytest.warns(UserWarning, match="llmctl pull --quantize F16 test/gated"):
        pipe = pipeline("text-generation", "test/gated", token="hf_secret")
    n_before = len(hub.requests)
    assert AutoModelForCausalLM.from_pretrained("test/gated").name_or_path == pipe.model.name_or_path == "test/gated"
    assert len(hub.requests) == n_before and pipe("a", max_new_tokens=2)[0]["generated_text"].startswith("a")


@needs_root
def test_one_who_is_no_admin_uses_what_is_there_and_pulls_nothing(prefix, scratch, tiny_gguf, weights, hub):
    # Another user may be unable to read Python and the checkout, so all is loaded first.
    program = """if True:
        import os, sys, llmd
        from llmd.transformers import AutoTokenizer
        uid, *groups = map(int, sys.argv[1:])
        os.setgroups(groups), os.setgid(uid), os.setuid(uid)
        for name in ("m", "test/open"):
            try:
                print(AutoTokenizer.from_pretrained(name).name_or_path)
            except llmd.Error as error:
                print(type(error).__name__, error)
    """
    hub.add("test/open", {"open.gguf": weights})
    n_before = len(hub.requests)
    with running_site(prefix, scratch, tiny_gguf) as site:

        def outcomes(person):
            command = [sys.executable, "-c", program, *map(str, [person.uid, *person.groups])]
            return site.run(*command, env={"PYTHONPATH": str(ROOT / "python/src")}, cwd="/").stdout.splitlines()

        (used, missing), (forbidden, _) = outcomes(MEMBER), outcomes(STRANGER)
    assert used == "m" and missing.startswith("NotFound") and "only admins may" in missing
    assert forbidden.startswith("PermissionDenied") and len(hub.requests) == n_before
