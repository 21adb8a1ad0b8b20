#!/usr/bin/env python3
"""What the service costs: decoding through libllm against llama-bench, in turns, and the idle daemon's memory."""

import argparse
import json
import os
import statistics
import subprocess
from pathlib import Path

import servers
from processes import resident_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="Hub name or GGUF file")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    model = servers.find_model(arguments.model)
    print(servers.describe_machine())

    peer: list[str | Path] = [servers.TOOLS / "llama-bench", "-m", model, "-o", "json", "-p", "0", "-r", "1"]
    peer += ["-n", str(arguments.tokens), "-t", str(arguments.threads)]
    ours: list[str | Path] = [servers.BUILD / "bench" / "decode", servers.MODEL, str(arguments.tokens)]

    # Guessed tokens would hide the overhead that this measures.
    with servers.llmd(model, f"[models]\nthreads = {arguments.threads}\nspeculate = no\nown_kernels = no") as server:
        fresh_mb = resident_mb(server.pid)
        subprocess.check_output(ours, env=server.env)
        rounds = [
            (
                float(subprocess.check_output(ours, env=server.env)),
                json.loads(subprocess.check_output(peer, stderr=subprocess.DEVNULL))[0]["avg_ts"],
            )
            for _ in range(arguments.rounds)
        ]
        used_mb = resident_mb(server.pid)

    ratios = sorted(a / b for a, b in rounds)
    print(f"libllm       {statistics.median(a for a, _ in rounds):7.1f} tokens/s")
    print(f"llama-bench  {statistics.median(b for _, b in rounds):7.1f} tokens/s")
    print(f"ratio        {statistics.median(ratios):7.3f} (median of the rounds; {ratios[0]:.2f} to {ratios[-1]:.2f})")
    print(f"idle llmd    {fresh_mb:7.1f} MB resident, and {used_mb:.1f} MB after these requests")


if __name__ == "__main__":
    main()
