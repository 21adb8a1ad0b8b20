#!/usr/bin/env python3
"""Measures constrained output on JSONSchemaBench: which schemas compile, and which instances the grammars accept.

Usage: bench/schemas.py GGUF [SAMPLE.jsonl]

Each instance is written, token by token, through the masks that the engine would apply. No model runs; the GGUF file
gives only its vocabulary. Build with scripts/setup first.
"""

import argparse
import json
import re
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from servers import BUILD, DATA, DEPS, ROOT

STRING = rb'"(?:[^"\\]|\\.)*"'


@dataclass
class Report:
    n_schemas: int = 0
    n_valid: int = 0
    n_invalid: int = 0
    uncompiled: dict[str, str] = field(default_factory=dict)
    refused_valid: list[tuple[str, str]] = field(default_factory=list)
    accepted_invalid: list[tuple[str, str]] = field(default_factory=list)
    compile_usec: list[int] = field(default_factory=list)
    accepted_runs: list[dict[str, Any]] = field(default_factory=list)


def declared_keys(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema["properties"] if isinstance(schema.get("properties"), dict) else ()
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from declared_keys(child)


def explain(schema: Any, text: str, offset: int) -> str:
    """Why a valid instance was refused at this byte, judged by what stands there."""
    pieces = re.finditer(STRING + rb'(: )?|[^"\s,\[\]{}]+', text.encode())
    piece = next((found for found in pieces if found.end() > offset + 1), None)
    if piece is None or not piece[1]:
        return "a value's spelling or range"
    if json.loads(piece[0][:-2]) in set(declared_keys(schema)):
        return "a key out of the schema's order, or declared only elsewhere"
    return "a key that the schema does not declare"


def record(report: Report, case: dict[str, Any], texts: list[str], runs: list[dict[str, Any]]) -> None:
    report.compile_usec.append(runs[0]["compile_usec"])
    for test, text, run in zip(case["tests"], texts, runs, strict=False):
        written = "".join(event.get("text", "") for event in run["events"])
        is_accepted = not run["is_refused"] and written == text
        report.n_valid += test["valid"]
        report.n_invalid += not test["valid"]
        if is_accepted and test["valid"]:
            report.accepted_runs.append(run)
        elif is_accepted:
            report.accepted_invalid.append((case["name"], text))
        elif test["valid"]:
            report.refused_valid.append((case["name"], explain(case["schema"], text, run["n_bytes"])))


def measure(model: Path, cases: Iterable[dict[str, Any]], forces: bool = False) -> Report:
    """A case has a name, a schema, and tests that each have `data` and `valid`."""
    command = [ROOT / "scripts" / "with-llama", DEPS / "llama" / "runtime", BUILD / "src" / "engine" / "reply-driver"]
    report = Report()
    with subprocess.Popen([*command, model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
        assert driver.stdin and driver.stdout
        for case in cases:
            texts = [json.dumps(test["data"], ensure_ascii=False) for test in case["tests"]]
            request = {"prompt": "x", "format": {"type": "schema", "schema": case["schema"]}}
            line = json.dumps({"request": request, "scripts": texts or [""], "forces": forces})
            print(line, file=driver.stdin, flush=True)
            reply = json.loads(driver.stdout.readline())
            report.n_schemas += 1
            if "error" in reply:
                report.uncompiled[case["name"]] = reply["parameters"]["message"]
            else:
                record(report, case, texts, reply["runs"])
    assert driver.returncode == 0
    return report


def read_cases(path: Path) -> list[dict[str, Any]]:
    with path.open() as lines:
        return [json.loads(line) for line in lines]


def print_counts(labels: Iterable[str]) -> None:
    for label, count in Counter(labels).most_common():
        print(f"{count:8}  {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("sample", type=Path, nargs="?", default=DATA / "jsonschemabench" / "sample.jsonl")
    parser.add_argument("--verbose", action="store_true", help="list every schema and instance that was refused")
    arguments = parser.parse_args()
    cases = read_cases(arguments.sample)
    report = measure(arguments.model, cases)

    n_compiled = report.n_schemas - len(report.uncompiled)
    print(f"compiled: {n_compiled} of {report.n_schemas} schemas ({n_compiled / report.n_schemas:.1%})")
    print_counts(re.sub(r".*?used: ('[^']+'|[^:(]+).*", r"\1", message) for message in report.uncompiled.values())
    print(f"invalid instances accepted: {len(report.accepted_invalid)} of {report.n_invalid}")
    print(f"valid instances refused: {len(report.refused_valid)} of {report.n_valid}")
    print_counts(reason for _, reason in report.refused_valid)
    for name, detail in [*report.uncompiled.items(), *report.refused_valid] if arguments.verbose else []:
        print(f"{name}: {detail}")
    for name, text in report.accepted_invalid:
        print(f"ACCEPTED {name}: {text}")

    percentiles = statistics.quantiles(report.compile_usec, n=100)
    print(f"compile time: median {percentiles[49] / 1000:.1f} ms, 99th percentile {percentiles[98] / 1000:.1f} ms")
    valid_only = [case | {"tests": [test for test in case["tests"] if test["valid"]]} for case in cases]
    runs = measure(arguments.model, valid_only, forces=True).accepted_runs
    n_tokens = sum(len(run["ids"]) for run in runs)
    print(f"with forcing: {len(runs)} of {len(report.accepted_runs)} instances keep the tokenizer's own tokens")
    print(f"{sum(run['n_forced'] for run in runs) / n_tokens:.1%} of their {n_tokens} tokens are forced", end="; ")
    print(f"{sum(run['run_usec'] for run in runs) / n_tokens:.0f} µs of grammar work per token")


if __name__ == "__main__":
    main()
