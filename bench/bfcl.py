#!/usr/bin/env python3
"""Asks BFCL questions with tool_choice "required", and counts the calls that finish, fit their schema and are right.

The questions and answers are the Berkeley Function Calling Leaderboard's, by the Gorilla team."""

import argparse
import json
import random
import re
import sys
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]
import servers

CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple")
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
MAX_TOKENS, AT_ONCE = 256, 4


@dataclass
class Question:
    category: str
    messages: list[Any]
    tools: list[Any]
    answers: list[dict[str, Any]]  # for each call, from its name to each argument's accepted values


def to_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    result = {key: value for key, value in schema.items() if key != "optional" and (key, value) != ("type", "any")}
    if "type" in result:
        result["type"] = TYPES.get(result["type"], result["type"])
    if "items" in result:
        result["items"] = to_json_schema(result["items"])
    if "properties" in result:
        result["properties"] = {name: to_json_schema(inner) for name, inner in result["properties"].items()}
    return result


def plain_name(name: str) -> str:
    """OpenAI's API allows no dots."""
    return name.replace(".", "_")


def read_questions(folder: Path, count: int) -> list[Question]:
    questions = []
    for category in CATEGORIES:
        asked, answered = (
            [json.loads(line) for line in (folder / where / f"BFCL_v4_{category}.json").read_text().splitlines()]
            for where in (".", "possible_answer")
        )
        truth = {item["id"]: item["ground_truth"] for item in answered}
        for item in random.Random(0).sample(asked, count // len(CATEGORIES)):
            functions = [
                function | {"name": plain_name(function["name"]), "parameters": to_json_schema(function["parameters"])}
                for function in item["function"]
            ]
            tools = [{"type": "function", "function": function} for function in functions]
            questions.append(Question(category, item["question"][0], tools, truth[item["id"]]))
    return questions


def matches(value: Any, wanted: Any) -> bool:
    """As BFCL compares: strings without case, spaces and punctuation; "" among the choices makes a key optional."""
    if isinstance(wanted, dict):
        return (
            isinstance(value, dict)
            and set(value) <= set(wanted)
            and all(
                any(matches(value[key], choice) for choice in choices) if key in value else "" in choices
                for key, choices in wanted.items()
            )
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches, value, wanted))
    if isinstance(wanted, str) and isinstance(value, str):
        return len({re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (value, wanted)}) == 1
    return bool(value == wanted and isinstance(value, bool) == isinstance(wanted, bool))


def is_right(calls: list[tuple[str, Any]], answers: list[dict[str, Any]]) -> bool:
    left = list(calls)
    for answer in answers:
        ((name, wanted),) = answer.items()
        found = next((call for call in left if call[0] == plain_name(name) and matches(call[1], wanted)), None)
        if not found:
            return False
        left.remove(found)
    return not left


def judge(server: servers.Server, question: Question) -> list[str]:
    """The tests that the answer passes; each needs the one before it."""
    body: dict[str, Any] = {"messages": question.messages, "tools": question.tools, "tool_choice": "required"}
    body |= {"parallel_tool_calls": True, "temperature": 0, "max_tokens": MAX_TOKENS}
    try:
        choice = server.post("/v1/chat/completions", body)["choices"][0]
    except urllib.error.HTTPError:
        return []
    if choice["finish_reason"] != "tool_calls":
        return ["answered"]

    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in question.tools}
    try:
        functions = [call["function"] for call in choice["message"]["tool_calls"]]
        calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
        for name, arguments in calls:
            jsonschema.validate(arguments, schemas[name])
    except (ValueError, KeyError, jsonschema.ValidationError):
        return ["answered", "finished"]
    return ["answered", "finished", "valid"] + ["right", question.category] * is_right(calls, question.answers)


def report(name: str, server: servers.Server, questions: list[Question]) -> None:
    counts: Counter[str] = Counter()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for number, tests in enumerate(pool.map(lambda asked: judge(server, asked), questions), 1):
            counts.update(tests)
            print(f"{name}: {number} of {len(questions)}: {' '.join(tests[-1:]) or 'refused'}", file=sys.stderr)
    totals = ", ".join(f"{counts[test]} {test}" for test in ("answered", "finished", "valid", "right"))
    by_category = ", ".join(f"{category} {counts[category]}" for category in CATEGORIES)
    print(f"{name}: of {len(questions)}, {totals} ({by_category})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="Hub name or GGUF file")
    parser.add_argument("--data", type=Path, default=servers.DATA / "bfcl")
    parser.add_argument("--count", type=int, default=200, help="questions, evenly from four categories")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=("llmd", "llama-server"))
    parser.add_argument("--peer-template", type=Path, help="for llama-server, if the model's own has no tools")
    arguments = parser.parse_args()
    questions, model = read_questions(arguments.data, arguments.count), servers.find_model(arguments.model)

    if arguments.only != "llama-server":
        with servers.llmd(model, f"[models]\nthreads = {arguments.threads}") as server:
            report("llmd", server, questions)
    if arguments.only != "llmd":
        template = ["--chat-template-file", arguments.peer_template] if arguments.peer_template else []
        with servers.llama_server(model, "--jinja", "--threads", str(arguments.threads), *template) as server:
            report("llama-server", server, questions)


if __name__ == "__main__":
    main()
