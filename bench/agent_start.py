#!/usr/bin/env python3
"""How soon llm-agent, Pi and Codex CLI send their first request to one loopback provider, and in how much memory.

The peers call the provider directly, and llm-agent calls it through a running llmd. Run `scripts/bench agent`."""

import argparse
import json
import os
import queue
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import servers
from mcp_conformance import find_peer
from processes import peak_mb
from providers import Provider, provide

PEERS = servers.DEPS / "agents"
PROMPT = "Say hello."
CODEX_CONFIG = """model = "m"
model_provider = "bench"
model_context_window = 32768
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", metrics_exporter = "none", trace_exporter = "none" }}
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false, daemon_updates = false }}
model_providers.bench = {{ name = "bench", base_url = "{url}/v1", wire_api = "responses" }}
"""

Command = Sequence[str | Path]
arrivals: queue.Queue[tuple[float, int]] = queue.Queue()


class Stopwatch(Provider):
    """Notes when a request is whole, and never answers it."""

    def do_POST(self) -> None:
        body = self.read_body()
        if PROMPT.encode() in body:
            arrivals.put((time.perf_counter(), len(body)))
        with suppress(OSError):
            self.rfile.read(1)


def measure(command: Command, env: dict[str, str], workspace: Path) -> tuple[float, float, int]:
    quiet = subprocess.DEVNULL
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=env, cwd=workspace, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        try:
            arrival, size = arrivals.get(timeout=60)
            return (arrival - start) * 1000, peak_mb(process.pid), size
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def prepare_peers(home: Path, url: str) -> dict[str, Command]:
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(CODEX_CONFIG.format(url=url))
    (home / ".pi" / "agent").mkdir(parents=True)
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "none", "models": [{"id": "m"}]}
    (home / ".pi" / "agent" / "models.json").write_text(json.dumps({"providers": {"bench": provider}}))
    # Codex's own program, without the Node.js script that npm puts in front of it.
    codex = next(PEERS.glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex"))
    return {
        "Codex CLI": [codex, "exec", "--skip-git-repo-check", PROMPT],
        "Pi": [PEERS / "node_modules" / ".bin" / "pi", "--provider", "bench", "--model", "m", "-p", PROMPT],
    }


def prepare_mcp(home: Path, command: Command) -> dict[str, Command]:
    """llm-agent with the two reference servers, whose tools it has seen before, and without them."""
    definitions = {}
    for name, argument in ("everything", "stdio"), ("filesystem", "${workspaceFolder}"):
        node, *arguments = find_peer(f"server-{name}", 18) or sys.exit("run 'scripts/setup --test'")
        definitions[name] = {"command": node, "args": [*arguments, argument]}
    (home / "mcp").mkdir()
    (home / "mcp" / ".mcp.json").write_text(json.dumps({"mcpServers": definitions}))
    return {name: ["env", f"LLM_AGENT_HOME={home / name}", *command] for name in ("no-mcp", "mcp")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--mcp", action="store_true", help="compare llm-agent with and without MCP servers")
    options = parser.parse_args()
    n_rounds = options.rounds

    with (
        provide(Stopwatch) as url,
        servers.llmd(None) as llmd,
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryDirectory() as workspace,
    ):
        llmd.llmctl("provider", "add", "bench", url)
        commands: dict[str, Command] = {"llm-agent": llmd.command("llm-agent", "-m", "bench/m", "-p", PROMPT)}
        if options.mcp:
            commands = prepare_mcp(Path(home), commands["llm-agent"])
        else:
            commands |= prepare_peers(Path(home), url)
        env = {"HOME": home, "PATH": f"{PEERS}/node/bin:{os.environ['PATH']}", "LLMD_HOME": llmd.env["LLMD_HOME"]}
        env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

        # The first round fills each program's caches.
        rounds = [
            [measure(command, env, Path(workspace)) for command in commands.values()] for _ in range(n_rounds + 1)
        ][1:]
        print(f"{servers.describe_machine()}; medians of {n_rounds} rounds; llmd took {peak_mb(llmd.pid):.1f} MB")

    medians = [[statistics.median(column) for column in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    for name, (msec, megabytes, size) in zip(commands, medians, strict=True):
        print(
            f"{name:10} {msec:7.1f} ms {msec / medians[0][0]:6.1f} times {megabytes:7.1f} MB {size / 1000:6.1f} kB sent"
        )


if __name__ == "__main__":
    main()
