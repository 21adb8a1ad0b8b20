#!/usr/bin/env python3
"""What a durable step costs in a workflow, against LangGraph with its SQLite checkpointer, in turns.

llm-agent is timed as a whole process, with its start and the check of its file; LangGraph only around invoke()."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import servers

PEER = servers.DEPS / "langgraph"
PEER_PACKAGES = ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.1.2"]


class Cost(NamedTuple):
    """Of one step."""

    usec: float
    sync_usec: float
    syncs: float


def measure(command: list[str | Path], folder: Path, n_steps: int) -> tuple[str, Cost]:
    env = os.environ | {
        "LD_PRELOAD": str(servers.BUILD / "bench" / "sync-timer.so"),
        "LLM_AGENT_HOME": str(folder / "home"),
        "LLMD_HOME": str(folder / "no-llmd"),
        "LANGSMITH_TRACING": "false",
        "LANGCHAIN_TRACING_V2": "false",
    }
    start = time.perf_counter()
    result = subprocess.run(command, cwd=folder / "work", env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert result.returncode == 0, result.stderr
    counts = [line.split() for line in result.stderr.splitlines() if line.startswith("syncs ")]
    n_syncs, sync_nsec = (sum(int(words[i]) for words in counts) for i in (1, 2))
    return result.stdout, Cost(seconds * 1e6 / n_steps, sync_nsec / 1e3 / n_steps, n_syncs / n_steps)


def langgraph(n_steps: int, folder: Path) -> Cost:
    script = Path(__file__).resolve().with_name("flow_langgraph.py")
    seconds, cost = measure([PEER / "bin" / "python", script, str(n_steps)], folder, n_steps)
    return cost._replace(usec=float(seconds) * 1e6 / n_steps)


def workflow(program: Path, steps: Callable[[int], str], n_steps: int, folder: Path) -> Cost:
    (folder / "work" / "w.yaml").write_text(f"version: 1\nsteps:\n{steps(n_steps)}")
    output, cost = measure([program, "flow", "run", "w.yaml", "--yes"], folder, n_steps)
    assert int(output) == n_steps
    return cost


def loop(n: int) -> str:
    return f"  add: {{repeat: {n}, state: 0, until: state >= {n}, value: '${{{{ state + 1 }}}}'}}\n"


def chain(n: int) -> str:
    return "  s0: {value: 1}\n" + "".join(f"  s{i}: {{value: '${{{{ s{i - 1} + 1 }}}}'}}\n" for i in range(1, n))


def commands(safe: str, n: int) -> str:
    return f"  all: {{each: range({n}), parallel: 1, shell: 'true', safe: {safe}}}\noutputs: ${{{{ len(all) }}}}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", default=servers.BUILD, help="on the disk to measure")
    arguments = parser.parse_args()
    if not PEER.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
    subprocess.run([PEER / "bin" / "pip", "install", "--quiet", *PEER_PACKAGES], check=True)
    print(servers.describe_machine())

    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        ours = partial(workflow, servers.install(Path(scratch, "stage")) / "bin" / "llm-agent")
        cases: dict[tuple[str, int], Callable[[int, Path], Cost]] = {("LangGraph, loop", 1000): langgraph}
        for n in 1000, 10000:
            cases |= {("value steps, loop", n): partial(ours, loop), ("value steps, chain", n): partial(ours, chain)}
        cases["shell steps, safe", 200] = partial(ours, partial(commands, "true"))
        cases["shell steps", 200] = partial(ours, partial(commands, "false"))

        costs: dict[tuple[str, int], list[Cost]] = {case: [] for case in cases}
        for _ in range(arguments.rounds):
            for case, run in cases.items():
                folder = Path(tempfile.mkdtemp(dir=scratch))
                (folder / "work").mkdir()
                costs[case].append(run(case[1], folder))

    print(f"{'medians for one step':20} {'steps':>6} {'µs':>8} {'syncing':>8} {'the rest':>8} {'syncs':>6}  ratios")
    peer: tuple[float, float] | None = None
    for (name, n), rounds in costs.items():
        total, syncing, n_syncs = (statistics.median(column) for column in zip(*rounds, strict=True))
        rest = statistics.median(cost.usec - cost.sync_usec for cost in rounds)
        peer = peer or (total, rest)
        ratios = f"{total / peer[0]:.3f} in all, {rest / peer[1]:.3f} without syncing"
        print(f"{name:20} {n:6} {total:8.1f} {syncing:8.1f} {rest:8.1f} {n_syncs:6.3f}  {ratios}")


if __name__ == "__main__":
    main()
