#!/usr/bin/env python3
"""The share of 20 small file tasks that llm-agent completes with a local model. Each is checked by code."""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import servers

SETTINGS = "[agent]\ntemperature = 0\nmax_answer_tokens = 160\nmax_steps = 6\n"


@dataclass
class Task:
    prompt: str
    before: dict[str, str] = field(default_factory=dict)
    # All other files must stay as they were. None is a file that must be gone.
    after: dict[str, str | None] = field(default_factory=dict)
    answer: str = ""


TASKS = [
    Task("Create hello.txt with the text: Hello, world", after={"hello.txt": "Hello, world"}),
    Task("Create an empty file called .keep", after={".keep": ""}),
    Task("Write the word ready to the file out/status.txt", after={"out/status.txt": "ready"}),
    Task("Create colours.txt with red, green and blue, one on each line.", after={"colours.txt": "red\ngreen\nblue"}),
    Task("What is the port in server.conf?", {"server.conf": "host = example.test\nport = 8431\n"}, answer="8431"),
    Task("Read todo.md and tell me the last item.", {"todo.md": "- milk\n- stamps\n- candles\n"}, answer="candles"),
    Task(
        "Which version does package.json have?", {"package.json": '{"name": "x", "version": "3.7.12"}'}, answer="3.7.12"
    ),
    Task(
        "Which file contains the word walrus?",
        {"a.txt": "a seal\n", "b.txt": "an otter\n", "zoo.txt": "a walrus\n"},
        answer="zoo.txt",
    ),
    Task("What is the name of the only .csv file here?", {"notes.txt": "x\n", "sales.csv": "a,b\n"}, answer="sales"),
    Task("How many lines does log.txt have?", {"log.txt": "entry\n" * 37}, answer="37"),
    Task(
        "In app.ini, change retries=2 to retries=5.",
        {"app.ini": "name=demo\nretries=2\nlevel=info\n"},
        {"app.ini": "name=demo\nretries=5\nlevel=info"},
    ),
    Task(
        "Fix the typo 'recieve' in mail.txt.",
        {"mail.txt": "We will recieve it on Monday.\n"},
        {"mail.txt": "We will receive it on Monday."},
    ),
    Task(
        "Set DEBUG to False in settings.py.",
        {"settings.py": "DEBUG = True\nNAME = 'shop'\n"},
        {"settings.py": "DEBUG = False\nNAME = 'shop'"},
    ),
    Task(
        "Add a line with the word pears to the end of fruit.txt.",
        {"fruit.txt": "apples\nplums\n"},
        {"fruit.txt": "apples\nplums\npears"},
    ),
    Task(
        "The function in calc.py should add, but it subtracts. Fix it.",
        {"calc.py": "def add(a, b):\n    return a - b\n"},
        {"calc.py": "def add(a, b):\n    return a + b"},
    ),
    Task("Rename draft.txt to final.txt.", {"draft.txt": "text\n"}, {"draft.txt": None, "final.txt": "text"}),
    Task("Delete old.log.", {"old.log": "x\n", "new.log": "y\n"}, {"old.log": None}),
    Task("Copy data.txt to backup.txt.", {"data.txt": "k7 q2 z9\n"}, {"backup.txt": "k7 q2 z9"}),
    Task(
        "Sort the lines of names.txt into sorted.txt.",
        {"names.txt": "oak\nash\nelm\n"},
        {"sorted.txt": "ash\nelm\noak"},
    ),
    Task(
        "Add up the numbers in n.txt, and write only the sum to sum.txt.", {"n.txt": "12\n30\n5\n"}, {"sum.txt": "47"}
    ),
]


def is_done(task: Task, workspace: Path, answer: str) -> bool:
    wanted = {name: text.strip() for name, text in (task.before | task.after).items() if text is not None}
    files = [path for path in workspace.rglob("*") if path.is_file()]
    found = {str(path.relative_to(workspace)): path.read_text(errors="replace").strip() for path in files}
    return found == wanted and task.answer in answer


def attempt(task: Task, llmd: servers.Server, folder: Path, guided: bool) -> tuple[bool, list[str]]:
    """Each task has a new home and workspace at the same path, so the fixed prompt is read once."""
    home, workspace = folder / "agent", folder / "work"
    for path in home, workspace:
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
    (home / "llm-agent.conf").write_text(f"{SETTINGS}guided = {guided}\n")
    for name, text in task.before.items():
        (workspace / name).write_text(text)

    command = llmd.command("llm-agent", "-m", servers.MODEL, "--yes", "--json", "-p", task.prompt)
    env = llmd.env | {"LLM_AGENT_HOME": str(home), "HOME": str(home)}
    run = subprocess.run(command, env=env, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    replies = [event for event in map(json.loads, run.stdout.splitlines()) if event["type"] == "assistant"]
    steps = [f"{call['name']} {call['arguments']}" for reply in replies for call in reply["calls"]]
    answer = replies[-1]["text"] if replies and run.returncode == 0 else ""
    return is_done(task, workspace, answer), [*steps, answer or run.stderr.decode()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file or a Hub repository")
    parser.add_argument("--verbose", action="store_true", help="show each call and answer")
    parser.add_argument("--guided", action="store_true", help="turn on that setting of [agent]")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()

    n_done, start = 0, time.monotonic()
    config = f"[models]\nthreads = {options.threads}\n" if options.threads else ""
    with servers.llmd(servers.find_model(options.model), config) as llmd, tempfile.TemporaryDirectory() as folder:
        for task in TASKS:
            done, steps = attempt(task, llmd, Path(folder), options.guided)
            n_done += done
            print("done  " if done else "FAILED", task.prompt, flush=True)
            for step in steps if options.verbose else []:
                print("      ", repr(step[:200]))
    print(f"{n_done} of {len(TASKS)} in {time.monotonic() - start:.0f} s; {servers.describe_machine()}")


if __name__ == "__main__":
    main()
