"""Text, reasoning and calls, with a driver in the model's place. Needs no shared data."""

import json
import random

import pytest
from harness import CallError, user
from prompting import CONTROL, USER_DEFINED, Vocabulary
from replying import PIECES, Driver, record, shaped, tool
from tiny_tokenizers import CHATML

BELL = tool(
    "bell", record(n={"type": "integer"}, note={"type": "string"}, loud={"type": "boolean"}, optional=["note", "loud"])
)
RING = '<tool_call>\n{"name": "bell", "arguments": {"n": %d}}\n</tool_call>'
# A comment is enough to tell the family.
THINKER = CHATML + "{# <think> <tool_call> tool_calls #}{% if enable_thinking %}<think>\n{% endif %}"
CODER = CHATML + "{# <tool_call> <parameter= #}"
LLAMA = CHATML + '{# <|start_header_id|>ipython "parameters": #}'
HARMONY = CHATML + "{# <|channel|>analysis <|channel|>commentary to= #}"
GEMMA = CHATML + "{# <|channel>thought <|tool_call>call: #}"
BEGUN = [user("Go."), {"role": "assistant", "content": "<think>Hm,"}]
MARKERS = dict.fromkeys(["<think>", "</think>", "<tool_call>", "</tool_call>"], USER_DEFINED) | dict.fromkeys(
    ["<|im_start|>", "<|channel|>", "<|message|>", "<|start|>", "<|end|>", "<|constrain|>", "<|python_tag|>"], CONTROL
)


@pytest.fixture(scope="module")
def vocabularies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabularies")
    return Vocabulary(folder / "a.gguf", MARKERS, PIECES), Vocabulary(folder / "b.gguf", {}, PIECES)


@pytest.fixture(scope="module")
def marked(vocabularies):
    with Driver(vocabularies[0].path) as driver:
        yield driver


@pytest.fixture(scope="module")
def plain(vocabularies):
    with Driver(vocabularies[1].path) as driver:
        yield driver


@pytest.fixture(params=["marked", "plain"])
def driver(request):
    return request.getfixturevalue(request.param)


def test_plain_text_comes_whole_without_control_tokens(marked):
    written = marked.use(CHATML).write(" a<|im_start|> <think>🦩</think>\n", logprobs=0)
    assert (written.text, written.reason) == (" a <think>🦩</think>\n", "stop")
    assert written.logprobs == written.ids[:-1]


def test_stop_strings_apply_to_the_answer_alone(driver):
    text = '<think>a END</think>b <tool_call>\n{"name": "bell", "arguments": {"n": 1, "note": "END"}}\n</tool_call>'
    written = driver.use(THINKER).write(text, tools=[BELL], stop=["END"])
    assert (written.reasoning, written.text, written.calls) == ("a END", "b", [("bell", {"n": 1, "note": "END"})])
    written = driver.write("<think>a</think>b ENEND c", tools=[BELL], stop=["END"], logprobs=0)
    assert (written.text, written.done["stop"], written.logprobs) == ("b EN", "END", written.ids)


@pytest.mark.parametrize(
    ("template", "text", "options", "reasoning", "answer"),
    [
        (THINKER, "\n<think>\nHm.\n\nSo.\n</think>\n\nYes <think> no ", {}, "Hm.\n\nSo.", "Yes <think> no "),
        (THINKER, "Hm.</think>Yes", {"think": True}, "Hm.", "Yes"),
        (THINKER, "</think>\nYes", {}, "", "Yes"),
        (THINKER, " so.</think>Yes", {"messages": BEGUN, "continue_last": True}, " so.", "Yes"),
        (THINKER, "<think>Hm", {}, "Hm", ""),
        (THINKER, "<think>a</think> b", {"prompt": "<think>"}, "", "<think>a</think> b"),
        (GEMMA, "<|channel>thought\nHm.\n<channel|>Yes", {}, "Hm.", "Yes"),
        (CHATML + "{# [THINK] #}", "[THINK]Hm.[/THINK]Yes", {}, "Hm.", "Yes"),
        (
            HARMONY,
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes",
            {},
            "Hm.",
            "Yes",
        ),
        (HARMONY, "<|channel|>final <|constrain|>JSON<|message|>{}", {}, "", "{}"),
    ],
)
def test_reasoning_is_kept_apart(driver, template, text, options, reasoning, answer):
    written = driver.use(template).write(text, **options)
    assert (written.reasoning, written.text, written.reason) == (reasoning, answer, "stop")
    assert bool(written.done["usage"]["reasoning_tokens"]) == bool(reasoning)


def test_a_grammar_waits_for_the_end_of_reasoning(driver):
    driver.use(THINKER)
    for text in ["<think>\nnot JSON</think>\n\n[1]", "[1]", "\n<think>a</think>[1]"]:
        assert driver.write(text, format=shaped({"type": "array"})).text == "[1]"
    for text in ["<think>no answer", "<think>a</think>y", "y", "\n\n\n\n[1]"]:
        assert driver.write(text, format=shaped({"type": "array"})).is_refused
    assert driver.write("<think>a</think>[1]", format=shaped({}), think=False).is_refused

    text = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>[1]"
    written = driver.use(HARMONY).write(text, format=shaped({"type": "array"}))
    assert (written.reasoning, written.text) == ("Hm.", "[1]")


def test_gpt_oss_calls_after_a_preamble(driver):
    text = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>On it.<|end|>"
        '<|start|>assistant<|channel|>commentary to=functions.bell <|constrain|>json<|message|>{"n": 2}'
    )
    written = driver.use(HARMONY).write(text, tools=[BELL])
    assert (written.reasoning, written.text, written.calls) == ("Hm.", "On it.", [("bell", {"n": 2})])


def test_any_tokenization_gives_the_same_reply(vocabularies, plain):
    text = "<think>\n龘 </thin</think>\n\nA <tool> 🦩\n\n" + RING % 1 + "\n" + RING % 22
    pieces = {vocabularies[1]._spell(token): number for number, token in enumerate(vocabularies[1].tokens)}
    generator, scripts = random.Random(1), []
    for _ in range(40):
        rest, script = text.encode(), []
        while rest:
            piece = generator.choice([rest[:n] for n in range(1, 5) if rest[:n] in pieces])
            script.append(pieces[piece])
            rest = rest[len(piece) :]
        scripts.append(script)
    runs = plain.use(THINKER).play({"scripts": scripts}, {"tools": [BELL], "logprobs": 0})
    for script, written in zip(scripts, runs, strict=True):
        assert (written.reasoning, written.text, written.logprobs) == ("龘 </thin", "A <tool> 🦩", script)
        assert written.calls == [("bell", {"n": 1}), ("bell", {"n": 22})]


def test_a_cut_call_is_not_reported_as_finished(driver):
    n_tokens = len(driver.use(THINKER).write(RING % 1, tools=[BELL], parallel_tool_calls=False).ids)
    for limit in range(1, n_tokens):
        written = driver.write(RING % 1, tools=[BELL], tool_choice="required", max_tokens=limit)
        assert (written.reason, written.text) == ("length", "")


def test_tool_choice(driver):
    horn = RING.replace("bell", "horn") % 1
    tools = [BELL, BELL | {"name": "horn"}]
    texts = ["Hello.", RING % 1, horn, RING % 1 + "Hello.", RING % 1 + "\n"]
    driver.use(THINKER)
    assert driver.accepts(texts, tools=tools) == ["Hello.", RING % 1, horn, RING % 1 + "\n"]
    assert driver.accepts(texts, tools=tools, tool_choice="required") == [RING % 1, horn, RING % 1 + "\n"]
    assert driver.accepts(texts, tools=tools, tool_name="horn") == [horn]
    assert not driver.write(RING % 1, tools=tools, tool_choice="none").raw_calls
    assert len(driver.write(RING % 1 + horn, tools=tools, parallel_tool_calls=False).calls) == 1


def test_a_marker_counts_only_as_its_token(vocabularies, marked):
    spelled_out = [vocabularies[0].tokens.index(character) for character in "<tool_call>x"]
    assert marked.use(THINKER).write(spelled_out, tools=[BELL]).text == "<tool_call>x"
    assert marked.write(RING % 1, tools=[BELL], tool_choice="none").is_refused


def test_a_token_cannot_run_from_a_marker_out_of_the_grammar(plain):
    assert plain.use(CHATML).write("a <tool_call>x", tools=[BELL]).is_refused
    assert plain.write("a <tool_cal>x <tool_", tools=[BELL]).text == "a <tool_cal>x <tool_"


def test_a_model_that_repeats_itself_is_stopped(driver):
    driver.use(CHATML)
    assert len(driver.write("\n".join(RING % (n % 2) for n in range(20)), tools=[BELL]).calls) == 5
    assert len(driver.write("\n".join(RING % n for n in range(200)), tools=[BELL]).calls) == 128
    assert driver.write(RING % 10**50, tools=[BELL]).is_refused


def test_optional_arguments_come_once_in_any_order(plain):
    def call(arguments):
        return '<tool_call>\n{"name": "bell", "arguments": {' + arguments + "}}\n</tool_call>"

    good = [call('"loud": true, "n": 1, "note": "a"'), call('"n": 1, "loud": true, "note": "a"')]
    bad = [call('"loud": true'), call('"n": 1, "n": 1'), call('"n": 1, "x": 1'), call('"n": 1, '), call('"n":  1')]
    assert plain.use(CHATML).accepts(good + bad, tools=[BELL]) == good

    wide = record(**{f"k{n}": {"type": "integer"} for n in range(70)}) | {"required": ["k5"]}
    texts = [call('"k1": 1, "k5": 1, "k69": 1'), call('"k6": 1'), call('"k5": 1, "k5": 1')]
    assert plain.accepts(texts, tools=[tool("bell", wide)]) == texts[:1]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "12", "12"),
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, "a\n</param\n\x1b", "a\n</param\n\x1b"),
        ({"type": ["string", "null"], "maxLength": 65535}, "a", "a"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "Nonesuch", "Nonesuch"),
        ({"type": ["string", "null"]}, "12", "12"),
        ({"type": ["string", "integer"], "minimum": 5}, "12", 12),
        ({"type": ["string", "integer"]}, "12 monkeys", "12 monkeys"),
        ({"type": ["string", "integer"]}, "", ""),
        ({"type": "array"}, '["\\n</parameter>]"]', ["\n</parameter>]"]),
        ({}, '{"a": true}', {"a": True}),
        ({}, "False", False),
    ],
)
def test_a_tagged_value_takes_its_type_from_the_schema(driver, schema, text, value):
    call = f"<tool_call>\n<function=f>\n<parameter=v>\n{text}\n</parameter>\n</function>\n</tool_call>"
    for parameters in [record(v=schema), {"additionalProperties": schema}]:
        assert driver.use(CODER).write(call, tools=[tool("f", parameters, strict=True)]).calls == [("f", {"v": value})]


def test_a_bare_string_with_a_great_limit_ends_where_the_parser_does(smollm):
    def call(*values):
        tags = "".join(f"<parameter=v>\n{value}\n</parameter>\n" for value in values)
        return f"<tool_call>\n<function=f>\n{tags}</function>\n</tool_call>"

    tools = [tool("f", record(v={"type": "string", "minLength": 3, "maxLength": 50000}))]
    with Driver(smollm) as driver:
        assert driver.use(CODER).write(call("龘 <b>\n" * 9), tools=tools).calls == [("f", {"v": "龘 <b>\n" * 9})]
        assert driver.accepts([call("ab"), call("ab", "c"), call("abcd", "e")], tools=tools) == []


def test_bare_json_is_a_call_only_at_the_start(marked):
    call = '{"name": "bell", "parameters": {"n": 1}}'
    assert marked.use(LLAMA).write("<|python_tag|>" + call, tools=[BELL]).calls == [("bell", {"n": 1})]
    for text in ["Like " + call, '{"nam": 1}']:
        assert marked.write(text, tools=[BELL]).text == text


@pytest.mark.parametrize(
    ("template", "call"), [(THINKER, RING % 1), (LLAMA, '{"name": "bell", "parameters": {"n": 1}}')]
)
def test_with_a_format_a_reply_is_calls_or_an_answer(driver, template, call):
    answers = ['{"name": "bell"}', json.dumps({"name": 'a {"name": "'})]
    for form in [shaped(record(name={"type": "string"})), {"type": "json"}]:
        assert driver.use(template).write(call, tools=[BELL], format=form).calls == [("bell", {"n": 1})]
        assert driver.accepts([*answers, "Hello."], tools=[BELL], format=form) == answers
        assert driver.write(answers[0], tools=[BELL], format=form, max_tokens=1).text == '{"'


def test_a_format_goes_on_from_the_last_message(plain):
    request = {"messages": [user("Go."), {"role": "assistant", "content": '{"a": '}], "continue_last": True}
    assert plain.use(CHATML).accepts(["1}", '{"a": 1}'], format=shaped(record(a={"const": 1})), **request) == ["1}"]
    with pytest.raises(CallError, match="starts like the last message"):
        plain.write("", format=shaped({"type": "array"}), **request)


AWKWARD = [
    ("pattern", {"type": "string", "pattern": "\\p{L}(?!x)"}, "ax"),
    ("uniqueItems", {"type": "array", "uniqueItems": True}, [1, 1]),
    ("oneOf", {"oneOf": [{"type": "integer"}, {"type": "number"}]}, 1),
    ("$ref", {"$ref": "other.json"}, 1),
    ("type", {"type": "float"}, 1.5),
    ("not", {"type": "integer", "not": {"const": 1}}, 1),
]


@pytest.mark.parametrize(("keyword", "schema", "value"), AWKWARD)
def test_only_a_strict_tool_is_refused_for_its_schema(plain, keyword, schema, value):
    def call(**arguments):
        return f"<tool_call>\n{json.dumps({'name': 'f', 'arguments': arguments})}\n</tool_call>"

    awkward = tool("f", record(v=schema, n={"type": "integer", "maximum": 3}))
    assert plain.use(CHATML).accepts([call(v=value, n=3), call(v=value, n=4)], tools=[awkward]) == [call(v=value, n=3)]
    for template in [CHATML, CODER, GEMMA]:
        assert plain.use(template).write("Hello.", tools=[awkward]).text == "Hello."
        with pytest.raises(CallError) as refusal:
            plain.write("", tools=[BELL, awkward | {"strict": True}])
        assert refusal.value.parameters["field"] == "tools" and f"'{keyword}'" in refusal.value.message


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"type": "string"}, {"required": ["a"], "additionalProperties": False}]
)
def test_a_hopeless_tool_takes_any_object(plain, schema):
    assert plain.use(CHATML).write(RING % 1, tools=[tool("bell", schema)]).calls == [("bell", {"n": 1})]


def test_the_most_tools_that_a_request_may_have(plain):
    tools = [tool(f"t{n}", record(**{f"k{n}": {"type": "string"}})) for n in range(1023)] + [BELL]
    assert plain.use(CHATML).write(RING % 1, tools=tools).calls == [("bell", {"n": 1})]


def test_forced_tokens_are_the_tokenizers_own(smollm):
    schema = record(
        temperature_celsius={"type": "integer"},
        general_conditions={"const": "partly cloudy 🦩"},
        city={"type": "string"},
    )
    value = json.dumps(
        {"temperature_celsius": -3, "general_conditions": "partly cloudy 🦩", "city": "(Oslo)"}, ensure_ascii=False
    )
    call = f'<tool_call>\n{{"name": "report", "arguments": {value}}}\n</tool_call>'
    with Driver(smollm) as driver:
        answer = driver.write(value, forces=True, format=shaped(schema))
        calls = driver.write(call, forces=True, tools=[tool("report", schema)], tool_choice="required")
    assert answer.text == value and calls.calls == [("report", json.loads(value))]
    assert answer.n_forced > len(answer.ids) / 2 and calls.n_forced > len(calls.ids) / 2


def test_forced_tokens_gain_no_space_from_sentencepiece(tmp_path):
    vocabulary = Vocabulary(tmp_path / "v.gguf", pieces=["▁", "ab", "▁ab", "a", "b", "▁a"], model="llama")
    with Driver(vocabulary.path) as driver:
        [written] = driver.walk(1, [], prompt="x", format={"type": "choice", "choices": ["ab ab;"]})
        assert driver.use(CHATML).write("ab").text == "ab" and driver.write("ab", prompt="x").text == " ab"
    assert [vocabulary.tokens[number] for number in written.ids] == ["ab", "▁ab", "<0x3B>"] and written.n_forced == 3


def test_a_choice_that_the_vocabulary_cannot_spell_is_an_error(tmp_path):
    vocabulary = Vocabulary(tmp_path / "v.gguf", pieces=["▁", "a", "\n"], model="llama", byte_tokens=False)
    with Driver(vocabulary.path) as driver, pytest.raises(CallError, match="no tokens for"):
        driver.walk(1, [], prompt="a", format={"type": "choice", "choices": ["a龘"]})
