"""Arguments, as the protocol's type Request. The daemon checks it, so nothing is checked twice here."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Union

from . import _tools
from ._varlink import Json

Messages = Union[str, Sequence[Mapping[str, Any]]]


class Options(TypedDict, total=False):
    """For every request. None is the same as leaving an option out."""

    model: str | None
    class_: Literal["interactive", "normal", "background"] | None
    project: str | None
    client_id: str | None
    traceparent: str | None
    tracestate: str | None
    local_only: bool | None
    response_cache: Literal["use", "refresh", "bypass"] | None
    cache_salt: str | None


class ChatOptions(Options, total=False):
    system: str | None
    raw: bool | None
    suffix: str | None
    continue_last: bool | None
    tools: Sequence[_tools.Tool] | None
    tool_choice: Literal["auto", "none", "required"] | None
    tool_name: str | None
    parallel_tool_calls: bool | None
    schema: Mapping[str, Any] | None
    format: Mapping[str, Any] | None
    think: bool | None
    reasoning_effort: str | None
    reasoning_budget: int | None
    max_tokens: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    repeat_penalty: float | None
    repeat_last_n: int | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    logprobs: int | None


class RerankOptions(Options, total=False):
    truncate: bool | None


class EmbedOptions(RerankOptions, total=False):
    dimensions: int | None


class TokenizeOptions(Options, total=False):
    add_special: bool | None
    parse_special: bool | None


def from_options(options: Mapping[str, Any]) -> Json:
    return {name.removesuffix("_"): value for name, value in options.items() if value is not None}


def _call_to_wire(call: Mapping[str, Any], index: int) -> Json:
    function = call.get("function", call)
    arguments = function.get("arguments", "{}")
    return {
        "id": call.get("id") or f"call_{index}",
        "name": function.get("name"),
        "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False),
    }


def _message_to_wire(given: Mapping[str, Any]) -> Json:
    """Also takes the shapes of OpenAI's API and of transformers."""
    if not isinstance(given, Mapping):
        raise TypeError(f"a message is a dict with 'role' and 'content', not {type(given).__name__}")
    message = {name: value for name, value in given.items() if value is not None}
    if isinstance(message.get("content"), list):
        message["parts"] = [
            {"type": "image", "url": part["image_url"]["url"]} if "image_url" in part else part
            for part in message.pop("content")
        ]
    if "reasoning_content" in message:
        message["reasoning"] = message.pop("reasoning_content")
    if "tool_calls" in message:
        message["tool_calls"] = [_call_to_wire(call, index) for index, call in enumerate(message["tool_calls"])]
    return message


def for_chat(messages: Messages, options: Mapping[str, Any]) -> Json:
    if isinstance(messages, (bytes, Mapping)) or not isinstance(messages, Iterable):
        raise TypeError(f"give a string or a list of messages, not {type(messages).__name__}")
    request = from_options(options)
    if request.pop("raw", False):
        if not isinstance(messages, str) or "system" in request:
            raise TypeError("raw=True takes one string, and no system prompt")
        request["prompt"] = messages
    else:
        opening = [{"role": "system", "content": request.pop("system")}] if "system" in request else []
        rest = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        request["messages"] = opening + [_message_to_wire(message) for message in rest]

    if "schema" in request:
        if "format" in request:
            raise TypeError("give only one of 'schema' and 'format'")
        request["format"] = {"type": "schema", "schema": request.pop("schema")}
    if "tools" in request:
        request["tools"] = [_tools.to_wire(tool) for tool in request["tools"]]
    if isinstance(request.get("stop"), str):
        request["stop"] = [request["stop"]]
    return request
