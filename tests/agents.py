"""Drives the installed llm-agent through a real llmd, in front of a strict scripted model.

def test_something(agent, mock):
    mock.call("shell", command="echo hi")
    mock.say("Done.")
    run = agent.ask("Say hi", "--yes")
    assert run.answer == "Done." and "hi" in mock.results[-1]
"""

import json
import re
import subprocess
import time

from scripted_provider import ScriptedProvider, failure, finish, tool_call

MODEL = "up/m"


def count_tokens(body):
    """The mock's own tokenizer: four bytes to a token."""
    return len(json.dumps([body.get("tools"), body["messages"]], ensure_ascii=False).encode()) // 4


def _find_broken_pair(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return "a result has no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or []]
    return "a call lacks its result" if waiting else None


class Mock(ScriptedProvider):
    """Answers 400, as strict providers do, to a call without exactly one result directly after it, a result without a
    call, an illegal tool name, or a prompt beyond `window`. Any of these but the last fails the test."""

    def __init__(self, **address):
        super().__init__(**address)
        self.reset()

    def reset(self):
        self.window, self.faults, self.n_overflows = 1_000_000, [], 0
        self.respond = lambda request: failure(500, "the test scripted no answer")
        self.requests.clear()
        self.scripts.clear()

    def refuse(self, body):
        if "messages" not in body:
            return None
        names = [tool["function"]["name"] for tool in body.get("tools", [])]
        fault = _find_broken_pair(body["messages"])
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names) or len(set(names)) < len(names):
            fault = "a tool's name is illegal"
        if fault:
            self.faults.append(fault)
            return failure(400, fault)
        if (size := count_tokens(body)) > self.window:
            self.n_overflows += 1
            text = f"This model's maximum context length is {self.window} tokens. "
            text += f"However, your messages resulted in {size} tokens."
            return failure(400, text, code="context_length_exceeded")
        return None

    def say(self, text):
        self.script(text)

    def call(self, name, /, **arguments):
        self.calls((name, arguments))

    def calls(self, *pairs):
        """One reply with a call for each (name, arguments)."""
        self.script(*(tool_call(*pair, index=i) for i, pair in enumerate(pairs)), finish("tool_calls"))

    @property
    def results(self):
        """The text of each tool result in the latest request."""
        return [message["content"] for message in self.last["messages"] if message["role"] == "tool"]

    @property
    def system(self):
        return self.last["messages"][0]["content"]

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.last.get("tools", [])}


class Run:
    """What `llm-agent -p --json` printed."""

    def __init__(self, result):
        self.status, self.stderr = result.returncode, result.stderr
        self.events = [json.loads(line) for line in result.stdout.split("\n") if line]
        own = [event for event in self.events if "depth" not in event]
        self.session = next((event["id"] for event in own if event["type"] == "session"), None)
        self.answer = next((event["text"] for event in reversed(own) if event["type"] == "assistant"), None)

    def of_type(self, name):
        return [event for event in self.events if event["type"] == name]


class Agent:
    """llm-agent for one person: `home` is LLM_AGENT_HOME, `user_home` is HOME, and it runs in `workspace`."""

    def __init__(self, daemon, folder):
        self.daemon, self.program = daemon, daemon.prefix / "bin" / "llm-agent"
        self.home, self.user_home, self.workspace = folder / "agent", folder / "home", folder / "work"
        for path in self.home, self.user_home, self.workspace:
            path.mkdir()
        self.env = {name: value for name, value in daemon.env.items() if not re.search("^XDG_|_proxy$", name, re.I)}
        self.env |= {"LLM_AGENT_HOME": str(self.home), "HOME": str(self.user_home)}
        self.processes = []

    def configure(self, text):
        with (self.home / "llm-agent.conf").open("a") as file:
            file.write(text + "\n")

    def _options(self, env, options):
        return {"env": self.env | (env or {}), "cwd": self.workspace, "text": True} | options

    def run(self, *arguments, check=True, env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run([self.program, *arguments], capture_output=True, **self._options(env, options))
        assert "Sanitizer" not in result.stderr and "runtime error:" not in result.stderr, result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result

    def json(self, *arguments, **options):
        """The output of a command that reports; --json goes after its first two words."""
        return json.loads(self.run(*arguments[:2], "--json", *arguments[2:], **options).stdout)

    def ask(self, prompt, *flags, model=MODEL, **options):
        return Run(self.run("-m", model, "--json", *flags, "-p", prompt, **options))

    def start(self, *arguments, env=None, **options):
        """It is killed when the test ends."""
        options.setdefault("stdin", subprocess.DEVNULL)
        self.processes.append(subprocess.Popen([self.program, *arguments], **self._options(env, options)))
        return self.processes[-1]

    def records(self, session):
        return [json.loads(line) for line in (self.home / "sessions" / f"{session}.jsonl").read_bytes().splitlines()]

    def close(self):
        for process in self.processes:
            process.kill()
            with process:
                pass


def noon_zone():
    """A value for TZ, in which it is about noon now."""
    return f"NOON{time.gmtime().tm_hour - 12:+d}"


def shell_calls(*commands):
    return [[tool_call("shell", {"command": text}, index=i) for i, text in enumerate(commands)], finish("tool_calls")]
