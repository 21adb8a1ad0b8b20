#!/usr/bin/env python3
"""How long `llm-agent kb` takes over a folder, by keywords alone, beside plain tools. Files are in the page cache."""

import argparse
import json
import os
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import servers

AGENT = str(servers.BUILD / "src" / "agent" / "llm-agent")


def best_seconds(work: Callable[[], object], n_runs: int) -> float:
    times = []
    for _ in range(n_runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def index_plainly(files: list[str], home: str) -> None:
    with closing(sqlite3.connect(f"{home}/plain.db")) as db, db:
        db.execute("CREATE VIRTUAL TABLE files USING fts5 (text, tokenize = porter)")
        db.executemany("INSERT INTO files VALUES (?)", ([Path(file).read_text(errors="replace")] for file in files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = str(parser.parse_args().folder.resolve())

    with tempfile.TemporaryDirectory() as home:
        env, quiet = os.environ | {"LLM_AGENT_HOME": home}, subprocess.DEVNULL

        def run(*command: str) -> bytes:
            return subprocess.run(command, env=env, capture_output=True).stdout

        def time_kb(*words: str, n_runs: int = 5) -> float:
            return best_seconds(lambda: subprocess.check_output([AGENT, "kb", *words], env=env, stderr=quiet), n_runs)

        def compare(name: str, ours: float, peer: str, peer_work: Callable[[], object], n_runs: int = 5) -> None:
            print(f"| {name} | {ours:.3f} s | {peer} | {ours / best_seconds(peer_work, n_runs):.1f} |")

        run("grep", "-rc", "x", folder)
        first = time_kb("add", "--no-embed", folder, n_runs=1)
        files = [file["path"] for file in json.loads(run(AGENT, "kb", "list", "--json", folder)) if file["passages"]]
        compare("First index", first, "FTS5", lambda: index_plainly(files, home), 1)
        compare("No change", time_kb("update", "--no-embed"), "find -ls", lambda: run("find", folder, "-ls"))
        word = "O_TMPFILE"
        compare("Literal", time_kb("search", "-F", word), "grep -r", lambda: run("grep", "-rnF", word, folder))
        megabytes = sum(map(os.path.getsize, files)) / 1e6
        print(run(AGENT, "kb", "list").decode(), f"{megabytes:.0f} MB of files")
        print(f"{os.path.getsize(f'{home}/memory/memory.db') / 1e6:.0f} MB of index")


if __name__ == "__main__":
    main()
