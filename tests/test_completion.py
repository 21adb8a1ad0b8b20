"""Tab in a real bash and a real zsh, on a terminal."""

import json
import os
import re
import select
import signal
import subprocess
from contextlib import closing

import pytest
from agents import Agent
from harness import freeze, is_sanitized, wait_for
from metering import held_at_provider

# As the name of a workflow, which comes from a file.
HOSTILE = "zz $(touch pwned) `touch pwned` 'a' \"b\" !! *;c\\"

# Ctrl-T runs the line with `show` in place of its program, and so gives the words that the program would get.
COMMON = """
PS1=
show() { shift; printf '<<%s>>' "$@"; echo "en""ded"; }
"""
BASH = """
for file in "$SHARE"/bash-completion/completions/*; do . "$file"; done
bind '"\\C-t": "\\C-ashow \\C-m"'
"""
ZSH = """
fpath+=("$SHARE/zsh/site-functions")
autoload -Uz compinit && compinit -u -D
bindkey -e && bindkey -s '^T' '^Ashow ^M'
unsetopt auto_list
"""
# On a busy machine the program may give up, and then prints nothing.
PERSISTENT = """#!/bin/sh
until answer=$("{}" "$@") || exit; [ "$answer" ]; do :; done
printf '%s\\n' "$answer"
"""


class Shell:
    def __init__(self, name, agent):
        prefix, home = agent.daemon.prefix, agent.user_home
        (home / f".{name}rc").write_text(COMMON + (BASH if name == "bash" else ZSH) + "echo ready\n")
        for program in "llmctl", "llm-agent":
            (home / program).write_text(PERSISTENT.format(prefix / "bin" / program))
            (home / program).chmod(0o755)
        env = {"TERM": "xterm", "PATH": f"{home}:{prefix}/bin:{os.environ['PATH']}", "SHARE": str(prefix / "share")}
        self.fd, child = os.openpty()
        # Keys that arrive before the shell's editor has taken over must wait for it unchanged.
        subprocess.run(["stty", "-icanon", "-echo", "cols", "500"], stdin=child, check=True)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", name, *(["--rcfile", home / ".bashrc"] if name == "bash" else ["-d"])],
            env=agent.env | env | {"INPUTRC": "/dev/null", "ZDOTDIR": str(home), "HISTFILE": ""},
            cwd=agent.workspace,
            **dict.fromkeys(["stdin", "stdout", "stderr"], child),
        )
        os.close(child)
        self.until("ready")

    def until(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.fd], [], [], 60)[0], seen
            seen += os.read(self.fd, 65536)
        return seen.decode()

    def words_after(self, keys):
        os.write(self.fd, keys.encode() + b"\x14")
        return re.findall("<<(.*?)>>", self.until("ended"))

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)


@pytest.fixture(scope="module")
def person(start_module_daemon, tiny_gguf, tmp_path_factory):
    daemon = start_module_daemon("[route rapid]\nbackend = org/model:q8\n")
    daemon.add_model(tiny_gguf, "org/model:q8")
    daemon.llmctl("alias", "quick", "org/model:q8")
    daemon.llmctl("key", "create", "kiosk")
    agent = Agent(daemon, tmp_path_factory.mktemp("completion"))
    agent.configure("[rights reader]")
    files = {
        agent.workspace / "my notes.txt": "",
        agent.workspace / "my papers" / "a": "",
        agent.home / "sessions" / "0123456789ab.jsonl": "",
        agent.home / "flows" / f"{HOSTILE}.yaml": "steps: []\n",
        agent.home / "flows" / "yy\x1b[2J.yaml": "steps: []\n",
        agent.home / "flows" / "$HOME.yaml": "steps: []\n",
        agent.home / "skills" / "xylophone" / "SKILL.md": "---\nname: xylophone\ndescription: Plays.\n---\nPlay.\n",
        agent.home / ".mcp.json": json.dumps({"mcpServers": {"files": {"command": "true"}}}),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return agent


def answer(person, line, **env):
    """What the program tells zsh: the kind, and the names. A busy machine may outlast its patience."""
    command = [person.daemon.prefix / "bin" / line.split()[0], "__complete", line]

    def ask():
        result = subprocess.run(command, env=person.env | env, cwd=person.workspace, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    kind, *lines = wait_for(ask).splitlines()
    return kind, {re.sub(r"\\(.)", r"\1", re.match(r"(\\.|[^:])*", entry)[0]) for entry in lines}


@pytest.mark.parametrize("name", ["bash"] if is_sanitized() else ["bash", "zsh"])
def test_tab_in_a_shell(person, name):
    shell = Shell(name, person)
    try:
        for keys, words in [
            ("llmctl prov\tli\t--js\t", ["provider", "list", "--json"]),
            ("llmctl run or\tnext", ["run", "org/model:q8", "next"]),
            ("llmctl run org/model:\t", ["run", "org/model:q8"]),
            ("llmctl run 'org/model:q\tnext", ["run", "org/model:q8", "next"]),
            ("llmctl run --class=ba\t--class no\t", ["run", "--class=background", "--class", "normal"]),
            ("llmctl trace my\\ n\t", ["trace", "my notes.txt"]),
            ("llmctl audit --key=my\\ n\t", ["audit", "--key=my notes.txt"]),
            ("llmctl redact < my\\ n\t--js\t", ["redact", "--json"]),
            ("llmctl run quick my\t", ["run", "quick", "my"]),
            ("llm-agent trust my\ta", ["trust", "my papers/a"]),
            ("llm-agent --mo\tor\t", ["--model", "org/model:q8"]),
            ("llm-agent sess\tfo\t\t", ["session", "fork", "0123456789ab"]),
            ("llm-agent flow run zz\tnext", ["flow", "run", HOSTILE, "next"]),
            ("llm-agent flow run zz\\ \\$\t", ["flow", "run", HOSTILE]),
            ("llm-agent flow run 'zz\tnext", ["flow", "run", HOSTILE, "next"]),
            ('llm-agent flow run "zz\tnext', ["flow", "run", HOSTILE, "next"]),
            ('llm-agent flow run "\\$H\tnext', ["flow", "run", "$HOME", "next"]),
            ("llmd --ch\t", ["--check"]),
        ]:
            assert shell.words_after(keys) == words, keys
    finally:
        shell.close()
    assert not (person.workspace / "pwned").exists()


MODELS = {"org/model:q8", "quick", "rapid"}


def test_what_is_offered(person):
    for line, kind, names in [
        ("llmctl --json sh", "words", {"show"}),
        ("llmctl help unl", "words", {"unload"}),
        ("llmctl run -s 'be brief' ", "words", MODELS),
        ("llmctl run --stop --class ", "words", MODELS),
        ("llmctl run -- --", "words", set()),
        ("llmctl run --nonsense ", "words", set()),
        ("llmctl run --format ", "files", {"json"}),
        ("llmctl rm quick ", "words", MODELS),
        ("llmctl alias ", "words", set()),
        ("llmctl key ", "words", {"create", "list", "revoke"}),
        ("llmctl key create ", "words", set()),
        ("llmctl key revoke ", "words", {"kiosk"}),
        ("llmctl grant user roo", "words", {"root"}),
        ("llmctl grant key ", "words", {"kiosk"}),
        ("llmctl grant group root ", "words", MODELS),
        ("llmctl route clear ", "words", {"rapid"}),
        ("llmctl audit ro", "words", {"rotate"}),
        ("llmctl audit verify ", "folders", set()),
        ("llmctl pull x --quantize Q4_K", "words", {"Q4_K_M", "Q4_K_S"}),
        ("llm-agent --ver", "words", {"--version"}),
        ("llm-agent help skill ", "words", {"list", "show"}),
        ("llm-agent skill show x", "words", {"xylophone"}),
        ("llm-agent flow run yy", "files", set()),
        ("llm-agent mcp tools ", "words", {"files"}),
        ("llm-agent --rights ", "words", {"owner", "guest", "reader"}),
        ("llm-agent rate ", "words", {"good", "bad"}),
        ("llm-agent task list --state d", "words", {"dead"}),
        ("llm-agent improve propose --kind ", "words", {"instruction", "skill"}),
    ]:
        assert answer(person, line) == (kind, names), line


def test_providers(person, provider):
    provider.add_to(person.daemon, models=["m"])
    assert answer(person, "llmctl provider rm ") == ("words", {"up"})
    person.daemon.llmctl("provider", "rm", "up")


def test_requests(person, provider):
    provider.add_to(person.daemon)
    call, _ = held_at_provider(person.daemon, provider)
    with closing(call):
        (request,) = person.daemon.call("ListRequests")["requests"]
        for line in "llmctl cancel ", f"llmctl cancel 00000000 {request['id'][:2]}":
            assert answer(person, line) == ("words", {request["id"]})
    person.daemon.llmctl("provider", "rm", "up")


def test_it_starts_and_writes_nothing(person, tmp_path):
    env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "LLMD_HOME": "", "LLM_AGENT_HOME": ""}
    for line in "run ", "key revoke ", "route list ", "provider rm ":
        answer(person, f"llmctl {line}", **env)
    for line in "-m ", "-r ", "--rights ", "skill show ", "flow run ", "mcp list ":
        answer(person, f"llm-agent {line}", **env)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(is_sanitized(), reason="it only waits")
def test_it_gives_up_on_a_daemon_that_does_not_answer(person):
    freeze(person.daemon.process.pid)
    try:
        result = person.daemon.llmctl("__complete", "llmctl run ", timeout=60)
    finally:
        person.daemon.process.send_signal(signal.SIGCONT)
    assert (result.stdout, result.stderr) == ("", "")
