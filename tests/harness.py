"""Drives the installed programs as users do: a daemon in its own home, llmctl, and the native socket."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LLMD_BUILD", ROOT / "build" / "release"))
DEPS = Path(os.environ.get("LLMD_DEPS", ROOT / "build" / "deps"))
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def is_sanitized():
    options = json.loads((BUILD / "meson-info" / "intro-buildoptions.json").read_text())
    return any(option["name"] == "b_sanitize" and option["value"] != "none" for option in options)


def shared_data(name):
    """A folder of public evaluation data; skips the test where it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


def require_mount_namespace():
    """Skips the test unless a process may mount file systems in a namespace of its own."""
    command = ["unshare", "--mount", "mount", "-t", "tmpfs", "none", tempfile.gettempdir()]
    if subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace")


def install(folder):
    """Copies the build to below `folder`, and returns its prefix."""
    subprocess.run(["meson", "install", "--quiet", "--no-rebuild", "-C", BUILD, "--destdir", folder], check=True)
    return next(folder.rglob("lib/llmd")).parent.parent


def engine_driver(name):
    """The command line of a test driver that links libllama."""
    return [ROOT / "scripts" / "with-llama", DEPS / "llama" / "runtime", BUILD / "src" / "engine" / name]


def wait_for(condition, timeout=60):
    """Returns the first true value of `condition`. The time-out only ends a hang; it measures nothing."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def freeze(pid):
    """Returns once all of a process's threads have stopped; some run on for a moment after the signal."""
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: all(") T " in path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")))


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return ") Z " not in file.read()
    except (FileNotFoundError, ProcessLookupError):
        return False


def peak_kb(pid):
    with open(f"/proc/{pid}/status") as file:
        return int(re.search(r"VmHWM:\s+(\d+)", file.read())[1])


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def letters(seed, count):
    """Text that is the same on every run, and about a token for each letter to a tiny model."""
    return "".join(random.Random(seed).choices("bcdfgjkmpqvwxz", k=count))


@dataclass(frozen=True)
class Identity:
    """A real uid with real groups, for a process or a socket."""

    uid: int
    groups: tuple = ()

    @contextmanager
    def assumed(self):
        """A socket that is made and connected inside this block carries the identity."""
        groups = os.getgroups()
        os.setgroups(self.groups)
        os.setegid(self.uid)
        os.seteuid(self.uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(0)
            os.setgroups(groups)

    def popen_arguments(self):
        return {"user": self.uid, "group": self.uid, "extra_groups": list(self.groups), "cwd": "/"}


class CallError(Exception):
    def __init__(self, reply):
        self.name = reply["error"].rpartition(".")[2]
        self.parameters = reply.get("parameters", {})
        self.message = self.parameters.get("message", "")
        super().__init__(f"{self.name}: {self.message}")


class Call:
    """One varlink call on its own connection. Iterate for the replies; close to cancel."""

    def __init__(self, path, method, parameters, more=False, identity=None):
        self.socket = socket.socket(socket.AF_UNIX)
        if identity:
            with identity.assumed():
                self.socket.connect(str(path))
        else:
            self.socket.connect(str(path))
        self.socket.settimeout(240)
        self.buffer, self.ended = b"", False
        method = method if "." in method else "io.llmd." + method
        self.socket.sendall(json.dumps({"method": method, "parameters": parameters, "more": more}).encode() + b"\0")

    def __iter__(self):
        return self

    def __next__(self):
        if self.ended:
            raise StopIteration
        while b"\0" not in self.buffer:
            chunk = self.socket.recv(65536)
            assert chunk, "the daemon hung up"
            self.buffer += chunk
        text, _, self.buffer = self.buffer.partition(b"\0")
        reply = json.loads(text)
        if not reply.get("continues"):
            self.close()
        if "error" in reply:
            raise CallError(reply)
        return reply.get("parameters", {})

    def close(self):
        self.ended = True
        self.socket.close()


class Answer:
    """The events of one request."""

    def __init__(self, call):
        self.events = [reply["event"] for reply in call]
        self.done = self.events[-1]
        self.usage = self.done["usage"]
        self.text = "".join(event["text"] for event in self.of_type("text"))
        self.logprobs = [item for event in self.events for item in event.get("logprobs", [])]
        self.ids = [item.get("id") for item in self.logprobs]

    def of_type(self, name):
        return [event for event in self.events if event["type"] == name]


def refusal(function, /, *arguments, **keywords):
    """The CallError that the function must raise."""
    with pytest.raises(CallError) as caught:
        function(*arguments, **keywords)
    return caught.value


def read_until(call, event_type):
    """Reads a request's events up to the first of this type."""
    return next(reply["event"] for reply in call if reply["event"]["type"] == event_type)


class Daemon:
    """An llmd with LLMD_HOME set to `home`. `prelude` is a shell script that ends by running "$@"."""

    def __init__(self, prefix, home, config="", arguments=(), env=None, prelude=None):
        self.launcher = ["sh", "-ec", prelude, "sh"] if prelude else []
        self.prefix, self.home, self.arguments = prefix, home, arguments
        self.env = os.environ | {"LLMD_HOME": str(home)} | (env or {})
        self.log = home.with_suffix(".log")
        self.process = None
        home.mkdir(mode=0o755, exist_ok=True)
        (home / "llmd.conf").write_text(config)

    def start(self):
        with self.log.open("ab") as log:
            command = [*self.launcher, self.prefix / "bin" / "llmd", *self.arguments]
            self.process = subprocess.Popen(command, env=self.env, stderr=log)
        wait_for(self.answers)
        return self

    def answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.call("GetStatus")
        except (FileNotFoundError, ConnectionRefusedError):
            return None

    def stop(self):
        """At once. Also checks that the daemon exits cleanly, and that no sanitizer spoke, in it or in a child."""
        process, self.process = self.process, None
        if process:
            process.send_signal(signal.SIGINT)
            status, log = process.wait(60), self.log.read_text(errors="replace")
            assert status == 0 and "Sanitizer" not in log and "runtime error:" not in log, log

    def kill(self):
        process, self.process = self.process, None
        process.kill()
        process.wait()

    def open(self, method, /, more=False, identity=None, **parameters):
        return Call(self.home / "llmd.sock", method, parameters, more, identity)

    def call(self, method, /, identity=None, **parameters):
        return next(self.open(method, identity=identity, **parameters))

    def submit(self, identity=None, **request):
        return self.open("Submit", more=True, identity=identity, request=request)

    def ask(self, text=None, /, **request):
        """Runs a request to its end; `text` is short for one user message."""
        return Answer(self.submit(**({"messages": [user(text)]} if text is not None else {}), **request))

    def add_model(self, path, name="m"):
        """Registers a GGUF file where it lies."""
        return list(self.open("Pull", more=True, source=str(path), name=name, in_place=True))[-1]["models"][0]

    def add_provider(self, name, url, patient=True, **parameters):
        """llmd waits only a moment for its list of models, which a busy machine can outlast. This waits on."""
        added = self.call("AddProvider", name=name, url=url, **parameters)["provider"]
        while patient and "did not list" in added.get("problem", ""):
            (added,) = [found for found in self.call("ListProviders")["providers"] if found["name"] == name]
        return added

    def engine(self, model="m"):
        return next((entry for entry in self.call("ListEngines")["engines"] if entry["model"] == model), None)

    def run(self, *command, identity=None, env=None, check=True, **options):
        """Runs a client of this daemon, and captures its output as text."""
        options |= identity.popen_arguments() if identity else {}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run(command, env=self.env | (env or {}), capture_output=True, text=True, **options)
        assert not check or result.returncode == 0, result.stderr
        return result

    def llmctl(self, *arguments, **options):
        return self.run(self.prefix / "bin" / "llmctl", *arguments, **options)
