"""Reaches the engine's reply layer through its driver, which plays the model's part."""

import json
import re
from collections import defaultdict

import prompting
from harness import user

# Tokens that straddle the ends of markers and of JSON's parts, as those of real vocabularies do.
PIECES = ['":', '",', '"}', '{"', ' "', ' {"', "}}", "}\n", ">\n", ">{", ">x", "</", "\n\n", '"]', "na", "me", "name"]


def tool(name, parameters=None, **more):
    return {"name": name, **({} if parameters is None else {"parameters": parameters}), **more}


def record(optional=(), **properties):
    return {"type": "object", "properties": properties, "required": [key for key in properties if key not in optional]}


def shaped(schema):
    return {"type": "schema", "schema": schema}


class Written:
    """What came of one reply. Making one checks the rules that hold for all events."""

    def __init__(self, events, is_refused=False, **facts):
        self.__dict__ |= facts
        self.events, self.is_refused, self.done = events, is_refused, events[-1]
        self.reason = self.done["reason"]
        self.logprobs = [item["id"] for event in events for item in event.get("logprobs", [])]
        self.text, self.reasoning = (
            "".join(event["text"] for event in events if event["type"] == kind) for kind in ("text", "reasoning")
        )
        pieces = defaultdict(list)
        for event in events:
            if event["type"] == "tool_call":
                pieces[event["index"]].append(event)
        assert list(pieces) == list(range(len(pieces)))
        assert len({first["id"] for first, *_ in pieces.values()}) == len(pieces)
        for first, *rest in pieces.values():
            assert re.fullmatch(r"call_\w{24}", first["id"]) and not any({"id", "name"} & set(e) for e in rest)
        self.raw_calls = [(each[0]["name"], "".join(event["text"] for event in each)) for each in pieces.values()]

    @property
    def calls(self):
        assert not self.is_refused and self.reason == "tool_calls", self.events
        return [(name, json.loads(arguments)) for name, arguments in self.raw_calls]


class Driver(prompting.Driver):
    PROGRAM = "reply-driver"

    def play(self, command, request):
        request |= {} if {"prompt", "messages"} & set(request) else {"messages": [user("Go.")]}
        return [Written(**run) for run in self.send(request=request, **command)["runs"]]

    def write(self, script, forces=False, **request):
        """`script` is text to tokenize, or token ids."""
        return self.play({"scripts": [script], "forces": forces}, request)[0]

    def accepts(self, texts, **request):
        """The texts that the masks let through whole."""
        runs = self.play({"scripts": texts}, request)
        return [
            text
            for text, run in zip(texts, runs, strict=True)
            if not run.is_refused and (run.raw_calls or run.text == text)
        ]

    def walk(self, n_seeds, phrases, **request):
        return self.play({"seeds": list(range(n_seeds)), "phrases": phrases}, {"max_tokens": 4000} | request)
