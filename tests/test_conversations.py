"""Whatever a conversation's shape, and whatever the template can show, all of it reaches the model."""

import json
import re

import pytest
from harness import CallError, system, user
from prompting import USER_DEFINED, Driver, Vocabulary, all_published, markers_in, published
from tiny_tokenizers import CHATML


def answer(text="", *calls, **more):
    return {"role": "assistant", "content": text, "tool_calls": list(calls), **more}


def call(call_id, arguments="{}", name="look"):
    return {"id": call_id, "name": name, "arguments": arguments}


def result(call_id, text, **more):
    return {"role": "tool", "tool_call_id": call_id, "content": text, **more}


def at(word):
    return json.dumps({"at": word})


LOOK = {"name": "look", "description": "Looks.", "parameters": {"properties": {"at": {"type": "string"}}}}
AWKWARD = {"name": "pick", "parameters": {"properties": {"n": {"type": "integer", "enum": [1, 2], "default": 1}}}}
# Every word like w1 must be in the prompt, and those in capitals in their order.
SHAPES = [
    [user("W1")],
    [system("w1"), system("w2"), user("W3"), user("W4")],
    [system("w1"), user("W2"), answer("W3"), answer("W4"), system("W5"), user("W6"), system("W7")],
    [answer("W1"), user("W2"), answer(""), user("W3") | {"name": "w4"}],
    [system("w1"), user("W2"), answer("", call("call_1", at("W3"))), result("call_1", "W4")],
    [user("W1"), answer("w2", call("a", at("w3")), call("b", at("w4"))), result("b", "W6"), result("a", "W5")],
    [user("W1"), answer("w2", call("", at("W3"))), result(None, "W4"), answer("W5"), user("W6")],
    [user("W1"), answer("", call("a", '{"at": "W2')), result("a", "W3"), user("W4"), result("gone", "W5")],
    [user("W1"), answer("", call("a"), call("b")), result("a", "W2"), result("b", "W3"), answer("", call("b"))]
    + [result("b", "W4"), system("W5")],
    [answer("", call("a", at("W1"))), result("a", "W2"), user("W3")],
    [user("W1"), answer("w2", call("a", at("W3")), reasoning="Hm."), result("a", "W5")],
    [user("W1"), answer("", call("a", at("W2"))), user("W3"), result("a", "W4")],
]


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    markers = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
    return Vocabulary(tmp_path_factory.mktemp("vocabulary") / "v.gguf", dict.fromkeys(markers, USER_DEFINED))


@pytest.fixture(scope="module")
def driver(vocabulary):
    with Driver(vocabulary.path) as driver:
        yield driver


@pytest.mark.parametrize("generic_tools", [False, True])
def test_no_published_template_refuses_or_drops_anything(driver, generic_tools):
    for name, source in all_published().items():
        driver.use(source)
        for messages in SHAPES:
            for tools in [], [LOOK, AWKWARD, {"name": "w9"}]:
                text = driver.text(*messages, tools=tools, generic_tools=generic_tools, think=True)
                words = set(re.findall(r"[wW]\d", json.dumps([messages, tools])))
                assert re.findall(r"W\d", text) == sorted(word for word in words if word[0] == "W"), (name, text)
                assert all(word in text for word in words), (name, text)


def test_reasoning_beside_a_call_is_shown_unless_the_template_takes_it_out(driver):
    messages = [user("A"), answer("B", call("a"), reasoning="w1"), result("a", "C")]
    hidden = [
        name
        for name, source in all_published().items()
        if "w1" not in driver.use(source).text(*messages, tools=[LOOK], think=True)
    ]
    assert hidden == ["deepseek-ai-DeepSeek-R1-Distill-Llama-8B"]


def test_a_schema_that_trips_the_template_is_listed_as_json(driver):
    tool = {"name": "pick", "parameters": {"properties": {"n": {"type": ["integer", "null"]}}}}
    assert json.dumps(tool) in driver.use(published("Hermes")).text(user("A"), tools=[tool])


def test_a_template_that_breaks_on_any_tool_says_so(driver):
    driver.use(CHATML + "{% if tools %}{{ tools|shout }}{% endif %}")
    with pytest.raises(CallError, match="the filter shout is unknown"):
        driver.build(user("A"), tools=[LOOK])


def test_continue_last_ends_with_the_text_as_it_was_sent(driver):
    for name, source in all_published().items():
        text = driver.use(source).text(system("w1"), user("w2"), answer("It is "), continue_last=True)
        assert text.endswith("It is ") and "w1" in text and "w2" in text, name
    with pytest.raises(CallError, match="continue_last"):
        driver.build(user("A"), answer("B", call("a")), continue_last=True)


def test_late_system_messages_stay_in_place(driver):
    messages = [system("A"), user("B"), system("C")]
    assert driver.use(published("Qwen2.5")).text(*messages).endswith("system\nC<|im_end|>\n<|im_start|>assistant\n")
    assert "user\nB<|im_end|>\n<|im_start|>user\nC<|im_end|>" in driver.use(published("Qwen3.5")).text(*messages)
    assert "<s>A<｜User｜>B<｜User｜>C" in driver.use(published("V3.1")).text(*messages)
    assert "<start_of_turn>user\nA\n\nB\n\nC<end_of_turn>" in driver.use(published("gemma-2")).text(*messages)


def test_the_default_system_prompt_yields_to_the_callers(driver):
    driver.use(CHATML)
    assert driver.text(user("A"), system="Default") == driver.text(system("Default"), user("A"))
    assert "Default" not in driver.text(system("Mine"), user("A"), system="Default")


def test_ids_are_shortened_only_where_needed_and_stay_as_the_conversation_grows(driver):
    first = [user("A"), answer("", call("toolu_01")), result("toolu_01", "B")]
    more = [answer("", call("abcDEF123")), result("abcDEF123", "C")]
    text = driver.use(published("Small-3.2")).text(*first, *more)
    assert re.findall(r"(?:CALL_ID|RESULTS)\](\w+)", text) == ["c00000001"] * 2 + ["abcDEF123"] * 2
    assert text.startswith(driver.text(*first))


def test_a_result_gets_its_name_and_id_from_its_call(driver):
    source = """{% for m in messages %}{{ m.content }}{{ m.tool_calls|tojson if m.tool_calls }}
        {{- '=' ~ m.name ~ ',' ~ m.tool_call_id ~ ';' if m.role == 'tool' }}{% endfor %}"""
    calls = answer("", call("call_x", name="one"), call("call_y", name="two"), call("call_z", name="three"))
    results = [result(None, "3", name="three"), result("call_y", "2"), result(None, "1")]
    assert driver.use(source).text(user("A"), calls, *results).endswith("1=one,call_x;2=two,call_y;3=three,call_z;")


def test_arguments_are_text_for_a_template_that_needs_that(driver):
    source = """{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}{{ '=' + c.function.arguments }}
        {%- endfor %}{% endfor %}"""
    assert driver.use(source).text(user("A"), answer("", call("a", '{"n":0.1}')), result("a", "B")) == 'A={"n": 0.1}B'


@pytest.mark.parametrize("arguments", ['{"title":"ab', "[1]", "null", '{"a":' * 120 + "1" + "}" * 120])
def test_arguments_that_are_no_object_are_kept_as_text(driver, arguments):
    text = driver.use(published("Qwen2.5")).text(user("A"), answer("", call("a", arguments)), result("a", "B"))
    assert json.dumps({"name": "look", "arguments": {"raw_arguments": arguments}}) in text


def test_the_generic_format(driver, vocabulary):
    messages = [system("S"), user("A"), answer("B", call("a", at("é")), call("b", "")), result("a", "C")]
    built = driver.use(CHATML).build(*messages, result("b", "<tool_call>"), tools=[LOOK], generic_tools=True)
    opening, _, rest = vocabulary.spell(built["ids"]).partition("⟦<|im_end|>⟧\n")
    assert opening.startswith("⟦<|im_start|>⟧system\nS\n\n") and json.dumps(LOOK) in opening
    assert rest == (
        "⟦<|im_start|>⟧user\nA⟦<|im_end|>⟧\n⟦<|im_start|>⟧assistant\nB\n"
        '⟦<tool_call>⟧\n{"name": "look", "arguments": {"at": "é"}}\n⟦</tool_call>⟧\n'
        '⟦<tool_call>⟧\n{"name": "look", "arguments": {}}\n⟦</tool_call>⟧⟦<|im_end|>⟧\n⟦<|im_start|>⟧user\n'
        "<tool_response>\nC\n</tool_response>\n<tool_response>\n<tool_call>\n</tool_response>⟦<|im_end|>⟧\n"
        "⟦<|im_start|>⟧assistant\n"
    )


@pytest.mark.parametrize("generic_tools", [False, True])
def test_tool_choice_none_offers_no_tools(driver, generic_tools):
    driver.use(published("Qwen2.5"))
    assert driver.text(user("A"), tools=[LOOK], tool_choice="none", generic_tools=generic_tools) == driver.text(
        user("A")
    )


def test_only_templates_that_show_tools_are_tool_templates(driver):
    without = [name for name, source in all_published().items() if not driver.send(template=source)["tool_template"]]
    assert len(without) == 5
    assert all(re.search("SmolLM3|R1|V3.1|gemma-2|Phi-3.5", name) for name in without)


def test_a_models_named_tool_template_serves_requests_with_tools(tmp_path):
    named = [{"name": "default", "template": CHATML}, {"name": "tool_use", "template": published("Hermes")}]
    with Driver(Vocabulary(tmp_path / "v.gguf", chat_template=named).path) as driver:
        assert driver.send(template=None) == {"template": CHATML, "tool_template": published("Hermes")}
        assert "function calling AI" in driver.text(user("A"), tools=[LOOK])
        assert "function calling AI" not in driver.text(user("A"))
        assert driver.send(template=CHATML)["tool_template"] is None


@pytest.mark.parametrize(
    ("name", "fields", "wanted"),
    [
        ("Qwen3-0.6B", {"think": False}, "assistant\n<think>\n\n</think>\n\n"),
        ("Qwen3-0.6B", {"reasoning_effort": "none"}, "assistant\n<think>\n\n</think>\n\n"),
        ("granite", {"think": True}, "write down your thoughts"),
        ("Seed", {"think": False}, "thinking budget is 0"),
        ("gpt-oss", {"reasoning_effort": "low"}, "Reasoning: low"),
        ("V4", {"reasoning_effort": "high"}, "Reasoning Effort: Absolute"),
    ],
)
def test_thinking_reaches_the_variable_that_a_template_reads(driver, name, fields, wanted):
    assert wanted in driver.use(published(name)).text(user("A"), **fields)
    assert wanted not in driver.text(user("A"))


def test_think_tags_in_past_answers_work_as_when_they_are_no_markers(tmp_path):
    """The second driver shows what the template makes of the messages as they were sent."""
    thinking = "<think>\nHm.\n</think>\n\nYes."
    messages = [user("A"), {"role": "assistant", "content": thinking}, user("B")]
    messages += [{"role": "assistant", "content": thinking.replace("Hm", "Ah")}, user("C")]
    with Driver(Vocabulary(tmp_path / "plain.gguf").path) as plain:
        for name in "Qwen3-0.6B", "Qwen3.5", "R1", "V3.1", "GLM-4.6", "LFM", "SmolLM3":
            source = published(name)
            vocabulary = Vocabulary(tmp_path / "v.gguf", dict.fromkeys(markers_in(source), USER_DEFINED))
            wanted = plain.use(source).send(variables={"messages": messages, "add_generation_prompt": True})["text"]
            with Driver(vocabulary.path) as driver:
                built = driver.use(source).build(*messages)
            assert built["text"] == wanted, name
            assert not re.search("</think>(?!⟧)", vocabulary.spell(built["ids"])), name


def test_reasoning_goes_in_a_block_where_that_is_what_the_template_reads(driver):
    text = driver.use(published("Ministral")).text(user("A"), answer("B", reasoning="R"), user("C"))
    assert "[/INST][THINK]R[/THINK]B</s>" in text


def test_parts_are_joined_and_images_refused(driver):
    parts = [{"type": "text", "text": "oak"}, {"type": "text", "text": "elm"}]
    assert driver.use(CHATML).text({"role": "user", "parts": parts}) == driver.text(user("oak\nelm"))
    with pytest.raises(CallError, match="Unsupported: .*image"):
        driver.build({"role": "user", "parts": [*parts, {"type": "image", "url": "data:,"}]})


def test_a_templates_refusal_is_the_callers_error(driver):
    with pytest.raises(CallError, match="InvalidRequest: .*No user query found"):
        driver.use(published("Qwen3.5")).build(system("A"))


def test_a_model_without_a_template_takes_only_raw_prompts(driver):
    with pytest.raises(CallError, match="Unsupported: .*chat template"):
        driver.use(None).build(user("A"))
    assert driver.text(prompt="A") == "A"
