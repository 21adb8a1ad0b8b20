"""Starts llmd and its peers on loopback for a benchmark, and stops them afterwards."""

import json
import os
import platform
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LLMD_BUILD", ROOT / "build" / "release"))
DEPS = Path(os.environ.get("LLMD_DEPS", ROOT / "build" / "deps"))
DATA = ROOT.parent / "shared" / "data"  # public data sets, which the pages with the figures name
TOOLS = DEPS / "llama" / "tools"
OLLAMA = DEPS / "ollama" / "bin" / "ollama"
MODEL = "model"  # the name under which every server offers it


@dataclass
class Server:
    url: str
    pid: int
    env: dict[str, str]
    prefix: Path | None = None  # of an llmd

    def post(self, path: str, body: dict[str, Any]) -> Any:
        request = urllib.request.Request(
            self.url + path, json.dumps({"model": MODEL, **body}).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request, timeout=3600) as response:
            return json.load(response)

    def command(self, program: str, *arguments: str | Path) -> list[str]:
        """The command line of a program that is installed beside this llmd."""
        assert self.prefix
        return [str(word) for word in (self.prefix / "bin" / program, *arguments)]

    def llmctl(self, *arguments: str | Path) -> str:
        command = self.command("llmctl", *arguments)
        return subprocess.run(command, env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.1f}"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def serve(
    command: Callable[[int], Sequence[str | Path]], env: dict[str, str], health: str = "/health"
) -> Iterator[Server]:
    """Runs the command, which is given a free port, until the block ends."""
    port = free_port()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command(port), env=env, stdout=log, stderr=log) as process,
    ):
        try:
            server, deadline = Server(f"http://127.0.0.1:{port}", process.pid, env), time.monotonic() + 300
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(OSError), urllib.request.urlopen(server.url + health, timeout=10):
                    break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise SystemExit(f"{command(port)[0]} did not start:\n{log.read()[-2000:]}")
            yield server
        finally:
            process.terminate()


def install(folder: Path) -> Path:
    """Copies the current build to below `folder`, and returns its prefix."""
    subprocess.run(["meson", "install", "--quiet", "--no-rebuild", "-C", BUILD, "--destdir", folder], check=True)
    return next(folder.rglob("lib/llmd")).parent.parent


@contextmanager
def llmd(model: Path | None, config: str = "") -> Iterator[Server]:
    """A copy of the current build, with a home of its own."""
    with tempfile.TemporaryDirectory(prefix="llmd-bench-") as folder:
        home = Path(folder)
        prefix = install(home)
        (home / "llmd.conf").write_text(config)
        env = os.environ | {"LLMD_HOME": folder}
        with serve(lambda port: [prefix / "bin" / "llmd", "--listen", f"127.0.0.1:{port}"], env) as server:
            server.prefix = prefix
            if model:
                server.llmctl("pull", "--in-place", "--name", MODEL, model)
            yield server


@contextmanager
def llama_server(model: Path, *options: str | Path) -> Iterator[Server]:
    """From the same libllama build as llmd's engine."""
    fixed: list[str | Path] = ["--model", model, "--alias", MODEL, "--host", "127.0.0.1", "--offline", "--no-webui"]
    with serve(
        lambda port: [TOOLS / "llama-server", *fixed, "--port", str(port), *options], dict(os.environ)
    ) as server:
        yield server


def find_model(name: str, quantization: str = "Q8_0") -> Path:
    """A GGUF file, or the one that llmctl makes of a Hub repository. The tests keep theirs in the same place."""
    if Path(name).is_file():
        return Path(name).resolve()
    path = DEPS / "models" / f"{name.rpartition('/')[2]}-{quantization}.gguf"
    if not path.exists():
        with llmd(None) as server:
            server.llmctl("pull", name, "--quantize", quantization)
            path.parent.mkdir(exist_ok=True)
            stored = json.loads(server.llmctl("show", "--json", name))["files"][0]
            Path(shutil.copy(stored, path.with_suffix(".partial"))).rename(path)
    return path


@contextmanager
def ollama(model: Path, parallel: int) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="ollama-bench-") as folder:
        env = {"HOME": folder, "OLLAMA_NO_CLOUD": "1", "OLLAMA_KEEP_ALIVE": "-1"}
        env |= {"OLLAMA_NUM_PARALLEL": str(parallel), "OLLAMA_CONTEXT_LENGTH": "2048"}
        with serve(lambda port: ["env", f"OLLAMA_HOST=127.0.0.1:{port}", OLLAMA, "serve"], env, "/") as server:
            Path(folder, "Modelfile").write_text(f"FROM {model}\n")
            create: list[str | Path] = [OLLAMA, "create", MODEL]
            subprocess.run(create, cwd=folder, env=env | {"OLLAMA_HOST": server.url}, check=True, capture_output=True)
            yield server
