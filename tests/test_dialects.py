"""What the Anthropic, Responses and Ollama routes must do alike: wrong types, nulls, keep-alives and hang-ups."""

import json
from contextlib import closing

import pytest
from dialects import BELL, REMOTE, both_ways
from harness import is_sanitized, user, wait_for
from people import set_policy
from scripted_provider import finish, tool_call
from web import stalled

WORDS = {"type": "text", "text": "Hi."}
SAMPLING = {"temperature": 0.5, "top_p": 0.5, "top_k": 4}
FUNCTION = {"type": "function", "name": "bell", "description": "Rings.", "parameters": BELL, "strict": False}
OLLAMA = {
    "model": "m",
    "stream": False,
    "format": BELL,  # so that the answer ends without num_predict too
    "think": False,
    "keep_alive": "5m",
    "logprobs": True,
    "top_logprobs": 1,
    "truncate": True,
    "options": SAMPLING | {"num_predict": 1, "num_ctx": 64, "seed": 1, "stop": ["x"], "min_p": 0.1, "mirostat": 0},
}

# Valid requests in which every field is one that llmd reads.
FULL = {
    "/v1/messages": SAMPLING
    | {
        "model": "m",
        "max_tokens": 1,
        "stream": False,
        "stop_sequences": ["x"],
        "system": [WORDS],
        "service_tier": "auto",
        "metadata": {"user_id": "a"},
        "thinking": {"type": "enabled", "budget_tokens": 1024, "display": "summarized"},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": BELL}},
        "tools": [{"type": "custom", "name": "bell", "description": "Rings.", "input_schema": BELL, "strict": False}],
        "tool_choice": {"type": "none", "disable_parallel_tool_use": True},
        "messages": [
            user(
                [
                    {"type": "document", "title": "A", "context": "B", "source": {"type": "text", "data": "C"}},
                    {"type": "document", "source": {"type": "content", "content": [WORDS]}},
                    {"type": "search_result", "title": "A", "source": "B", "content": [WORDS]},
                ]
            ),
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "", "signature": "llmd:/w=="},
                    {"type": "tool_use", "id": "a", "name": "bell", "input": {}},
                ],
            },
            user([{"type": "tool_result", "tool_use_id": "a", "is_error": False, "content": [WORDS]}]),
        ],
    },
    "/v1/responses": SAMPLING
    | {
        "model": "m",
        "max_output_tokens": 1,
        "stream": False,
        "store": False,
        "instructions": "Hi.",
        "include": ["x"],
        "top_logprobs": 1,
        "metadata": {},
        "user": "a",
        "service_tier": "auto",
        "cache_salt": "k",
        "truncation": "disabled",
        "parallel_tool_calls": True,
        "reasoning": {"effort": "low", "summary": "auto"},
        "text": {"format": {"type": "text"}},
        "tools": [
            FUNCTION,
            {"type": "namespace", "name": "fs", "description": "Files.", "tools": [FUNCTION]},
            {"type": "custom", "name": "code", "format": {"type": "grammar", "syntax": "regex", "definition": "a"}},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "bell"}]},
        "input": [
            {"type": "message", **user([WORDS | {"type": "input_text"}])},
            {"type": "reasoning", "summary": [], "content": [{"text": "Hm."}]},
            {"type": "function_call", "call_id": "a", "name": "bell", "namespace": "fs", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "b", "name": "code", "input": "a"},
            {"type": "tool_search_call", "call_id": "c", "arguments": {}},
            {"type": "function_call_output", "call_id": "a", "output": [WORDS]},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "Done."},
            {"type": "tool_search_output", "call_id": "c", "tools": []},
            {"type": "additional_tools", "tools": []},
        ],
    },
    "/api/chat": OLLAMA
    | {
        "tools": [{"function": {"name": "bell", "description": "Rings.", "parameters": BELL}}],
        "messages": [
            user("Hi.") | {"images": []},
            {
                "role": "assistant",
                "thinking": "Hm.",
                "tool_calls": [{"id": "a", "function": {"name": "bell", "arguments": {}}}],
            },
            {"role": "tool", "tool_name": "bell", "tool_call_id": "a", "content": "Rung."},
        ],
    },
    "/api/generate": OLLAMA
    | {"prompt": "Hi.", "system": "Hi.", "suffix": "", "template": "", "raw": False, "images": [], "context": []},
    "/api/embed": {
        "model": "e",
        "input": ["Hi."],
        "truncate": True,
        "dimensions": 4,
        "keep_alive": "5m",
        "options": {},
    },
    "/api/embeddings": {"model": "e", "prompt": "Hi."},
    "/api/show": {"model": "m", "name": ""},
    "/api/pull": {"model": "m", "name": "", "stream": False},
}
FULL["/v1/messages/count_tokens"], FULL["/v1/responses/input_tokens"] = FULL["/v1/messages"], FULL["/v1/responses"]

# The fields that take more than one type, with the further ones.
ALSO = {
    "content": (str, list),
    "output": (str, list),
    "system": (str, list),
    "input": (str,),
    "stop": (str,),
    "tool_choice": (str,),
    "think": (str,),
    "format": (str,),
    "schema": (bool,),
    "keep_alive": (float,),
}
SAMPLES = [True, -1.5, "?", [[]], {"?": {}}]


def variants(value, make, key=None):
    """Yields (key, old, new, body) for each place in `value`, outside schemas, and each `new` of `make(old)`."""
    places = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else []
    for place, old in places if value is not BELL else []:
        name = place if isinstance(place, str) else f"{key}[]"
        for *about, new in [*((name, old, new, new) for new in make(old)), *variants(old, make, name)]:
            copy = value.copy()
            copy[place] = new
            yield *about, copy


def message_of(path, reply):
    body = reply.json(400)
    assert (body.get("type") == "error") == path.startswith("/v1/messages")
    return body["error"] if path.startswith("/api/") else body["error"]["message"]


@pytest.mark.parametrize("path", FULL)
def test_a_wrong_type_anywhere_is_a_400(served, path):
    with closing(served.web.connect()) as connection:
        served.web.call(path, FULL[path], connection=connection).json()
        for key, old, new, body in variants(FULL[path], lambda old: SAMPLES):
            reply = served.web.call(path, body, connection=connection)
            if type(new) in (type(old), *ALSO.get(key, ())) or (type(old), type(new)) == (int, float):
                assert reply.status in (200, 400, 403, 404), (key, new, reply.text)
            else:
                assert reply.status == 400 and message_of(path, reply), (key, new, reply.text)


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


@pytest.mark.skipif(is_sanitized(), reason="the test of wrong types visits the same places")
@pytest.mark.parametrize("path", ["/v1/messages/count_tokens", "/v1/responses/input_tokens", "/api/chat"])
def test_null_anywhere_means_absent(served, path):
    def outcome(body):
        reply = served.web.call(path, body | {"unknown": [1]})
        assert reply.status in (200, 400), reply.text
        last = json.loads(reply.text.splitlines()[-1])
        return {key: last.get(key) for key in ["error", "input_tokens", "prompt_eval_count"]}

    for key, _, _, body in variants(FULL[path], lambda old: [None]):
        assert outcome(body) == outcome(without_nulls(body)), key


def endless(path, stream):
    limits = {"max_tokens": 4000, "max_output_tokens": 4000, "ignore_eos": True}
    prompts = {"prompt": "Go."} if path == "/api/generate" else {"messages": [user("Go.")], "input": "Go."}
    return {"model": "m", "stream": stream, "options": {"num_predict": 4000, "ignore_eos": True}} | prompts | limits


STREAMING = ["/v1/messages", "/v1/responses", "/api/chat", "/api/generate"]


def test_a_stalled_stream_is_kept_alive_in_each_apis_way(served, request):
    set_policy(served.daemon, "[http]\nkeep_alive = 1")
    request.addfinalizer(lambda: set_policy(served.daemon, ""))
    short = {"max_tokens": 2, "max_output_tokens": 2, "options": {"num_predict": 2}}
    with stalled(served.daemon):
        responses = [served.web.send(path, endless(path, True) | short) for path in STREAMING]
        responses = [connection.getresponse() for connection in responses]
        pings, progress, chat, plain = (
            [json.loads(next(line for line in response if b"{" in line).removeprefix(b"data:")) for _ in range(count)]
            for response, count in zip(responses, [2, 4, 2, 2], strict=True)
        )
    assert pings == [{"type": "ping"}] * 2
    assert [event["type"] for event in progress] == ["response.created"] + ["response.in_progress"] * 3
    assert [(line["message"]["content"], line["done"]) for line in chat] == [("", False)] * 2
    assert [(line["response"], line["done"]) for line in plain] == [("", False)] * 2
    for response, ending in zip(
        responses, [b"message_stop", b"response.incomplete", b'"done":true', b'"done":true'], strict=True
    ):
        assert ending in response.read().strip().splitlines()[-1]


@both_ways
@pytest.mark.parametrize("path", STREAMING)
def test_hanging_up_stops_the_work(served, path, stream):
    served.daemon.call("LoadModel", model="m")
    before = served.daemon.engine()["output_tokens"]
    with closing(served.web.send(path, endless(path, stream))):
        wait_for(lambda: served.daemon.engine()["requests"] == 1)
    wait_for(lambda: served.daemon.engine()["requests"] == 0)
    assert served.daemon.engine()["output_tokens"] - before < 4000


@both_ways
@pytest.mark.parametrize("path", STREAMING[:3])
def test_a_call_that_is_whole_at_the_token_limit_is_kept(served, path, stream):
    served.script(tool_call("bell", {"pitch": 440}), finish("length"))
    text = served.web.call(path, endless(path, stream) | {"model": REMOTE}).text
    assert '"pitch"' in text.replace("\\", "")
    if path == "/v1/responses":
        last = json.loads(text.strip().splitlines()[-1].removeprefix("data: "))
        response = last.get("response", last)
        assert (response["status"], response["output"][0]["status"]) == ("incomplete", "completed")


@both_ways
@pytest.mark.parametrize("path", STREAMING[:3])
def test_awkward_text_from_the_model_stays_text(served, path, stream):
    awkward = '"\\\r\n\ndata: {}\n\n\x1b\u2028🦩%s'
    served.script(awkward, tool_call("bell", json.dumps({"a": awkward})), finish("tool_calls"))
    reply = served.web.call(path, endless(path, stream) | {"model": REMOTE})
    lines = [line.removeprefix("data: ") for line in reply.text.split("\n") if line and not line.startswith("event: ")]
    assert json.dumps(awkward) in json.dumps([json.loads(line) for line in lines])
