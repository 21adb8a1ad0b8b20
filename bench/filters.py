#!/usr/bin/env python3
"""What filters cost llmd: its CPU time for each token of a provider's stream, and for each kB of a request."""

import json
import random
import re
import statistics
import string
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import servers
from processes import cpu_seconds
from providers import Provider, provide

ROUNDS = 15
TEXT = "".join(path.read_text() for path in sorted((servers.ROOT / "docs").glob("*.md")))[:100_000]
TOKENS = re.findall(r"\s*\S{1,4}", TEXT)
CONFIG = r"""
[filter rules]
type = match
word_files = {folder}/words.txt
pattern = \b[A-Z]{{2,5}}-\d{{4,}}\b|(?i)https?://\S+
action = replace
input = all
[filter screen]
type = injection
input = all
[filter example]
type = external
socket = {folder}/filter.sock
chunk_size = 1
"""
CHAINS = {
    "none": "",
    "match": "rules",
    "injection": "screen",
    "built-in": "rules, screen, redact",
    "external": "example",
}


class Talker(Provider):
    """Answers with as many tokens as it is allowed."""

    def do_POST(self) -> None:
        request = json.loads(self.read_body())
        choices = [{"delta": {"content": token}} for token in TOKENS[: request["max_tokens"]]]
        chunks = [json.dumps({"choices": [choice]}) for choice in [*choices, {"delta": {}, "finish_reason": "stop"}]]
        self.reply("".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]), "text/event-stream")


def measure(server: servers.Server, chain: str, prompt: str, n_tokens: int) -> float:
    # With an address in the prompt, redaction has a placeholder to watch for.
    body = {"model": f"up/{chain}", "messages": [{"role": "user", "content": f"ann@example.org {prompt}"}]}
    data = json.dumps(body | {"max_tokens": n_tokens, "stream": True}).encode()
    before = cpu_seconds(server.pid)
    with urllib.request.urlopen(server.url + "/v1/chat/completions", data) as response:
        if not response.read().endswith(b"data: [DONE]\n\n"):
            raise SystemExit(f"the answer through '{chain}' broke off")
    return (cpu_seconds(server.pid) - before) * 1e6


def report(server: servers.Server) -> None:
    work = {"token": ("", len(TOKENS), len(TOKENS)), "kB": (TEXT, 1, len(TEXT.encode()) // 1000), "request": ("", 1, 1)}
    for unit, (prompt, n_tokens, n_units) in work.items():
        rounds = [
            {chain: measure(server, chain, prompt, n_tokens) / n_units for chain in CHAINS} for _ in range(ROUNDS)
        ]
        medians = {chain: statistics.median(times[chain] for times in rounds) for chain in CHAINS}
        for chain, usec in medians.items():
            print(f"{chain:10} {usec:8.2f} µs a {unit:8} {usec / medians['none']:5.2f} times that with none")


def main() -> None:
    print(servers.describe_machine())
    generator = random.Random(1)
    words = ("".join(generator.choices(string.ascii_lowercase, k=generator.randint(5, 12))) for _ in range(10_000))
    rules = "".join(f"[rule {name}]\nmodel = up/{name}\nfilters = {chain}\n" for name, chain in CHAINS.items())
    with tempfile.TemporaryDirectory() as folder, provide(Talker) as url:
        Path(folder, "words.txt").write_text("\n".join(words))
        example = [sys.executable, str(servers.ROOT / "examples" / "filter.py"), "--socket", f"{folder}/filter.sock"]
        with subprocess.Popen(example) as process, servers.llmd(None, CONFIG.format(folder=folder) + rules) as server:
            try:
                server.llmctl("provider", "add", "--local", "up", url)
                report(server)
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
