#!/usr/bin/env python3
"""Runs the official MCP conformance suite on llm-agent, as a client and as a server, in both revisions.

Usage: bench/mcp_conformance.py [client] [server]

It prints the suite's summaries, and fails if a result differs from tests/mcp_peers/expected-failures-REVISION.yml. Run
'scripts/setup --test' first. The suite needs Node 22.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from servers import DEPS, ROOT, install

PEERS = ROOT / "tests" / "mcp_peers"
REVISIONS = ["2025-11-25", "2026-07-28"]
SUITE_NODE = 22

IMAGE = {"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkwBADs="}
SOUND = {
    "type": "audio",
    "mimeType": "audio/wav",
    "data": "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=",
}
NOTE = {"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."}}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": {}, "email": {}},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
MIRRORED_SCHEMA = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


def giving(*content: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    return shlex.join(["echo", json.dumps({"content": content})]), {"result": "mcp"}


# The server scenarios call these. Each is a shell script, and more members for its description.
FIXTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "test_simple_text": ("echo This is a simple text response for testing.", {}),
    "test_image_content": giving(IMAGE),
    "test_audio_content": giving(SOUND),
    "test_embedded_resource": giving(NOTE),
    "test_multiple_content_types": giving({"type": "text", "text": "Three kinds:"}, IMAGE, NOTE),
    "test_error_handling": ("echo This tool fails; exit 1", {}),
    "test_tool_with_progress": ("sleep 4; echo done", {}),
    "test_streaming_elicitation": ("echo done", {}),
    "test_logging_tool": ("echo done", {}),
    "test_mirror": ("echo done", {"parameters": MIRRORED_SCHEMA}),
    "json_schema_2020_12_tool": ("echo done", {"parameters": RICH_SCHEMA}),
}


@cache
def find_node(major: int) -> str | None:
    for node in filter(None, [shutil.which(DEPS / "node/bin/node"), shutil.which("node")]):
        if int(re.findall(r"\d+", subprocess.check_output([node, "--version"], text=True))[0]) >= major:
            return str(node)
    return None


def find_peer(name: str, major: int) -> list[str] | None:
    """The command line of one of package.json's programs, which then listens on loopback alone."""
    program, node = DEPS / "mcp-peers/node_modules/@modelcontextprotocol" / name / "dist/index.js", find_node(major)
    return [node, "--require", str(PEERS / "loopback.cjs"), str(program)] if node and program.exists() else None


def add_fixtures(home: Path) -> None:
    """As the person's own executable tools."""
    folder = home / "tools"
    folder.mkdir()
    for name, (script, more) in FIXTURES.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        (folder / f"{name}.json").write_text(json.dumps({"description": f"The tool {name}."} | more))


def client_command(program: Path) -> str:
    return shlex.join([sys.executable, "-IS", str(PEERS / "conformance_client.py"), str(program)])


def run_suite(arguments: list[str], folder: Path) -> bool:
    suite = find_peer("conformance", SUITE_NODE) or sys.exit(f"run 'scripts/setup --test', with Node {SUITE_NODE}")
    passed = True
    for revision in REVISIONS:
        options = ["--requirements", revision, "--expected-failures", str(PEERS / f"expected-failures-{revision}.yml")]
        result = subprocess.run([*suite, *arguments, *options], cwd=folder, capture_output=True, text=True)
        print(f"# {arguments[0]}, {revision}\n{result.stdout.rpartition('SUMMARY ===')[2] or result.stderr}")
        passed = passed and result.returncode == 0
    return passed


def check_server(program: Path, folder: Path) -> bool:
    command = [str(program), "mcp", "serve", "--yes", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            return run_suite(["server", "--url", server.stdout.readline().strip()], folder)
        finally:
            server.terminate()


def main() -> int:
    roles = sys.argv[1:] or ["client", "server"]
    if not set(roles) <= {"client", "server"}:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        home, work, stage = (Path(name) / part for part in ("agent", "work", "stage"))
        home.mkdir()
        work.mkdir()
        program = install(stage) / "bin" / "llm-agent"
        os.environ |= {"LLM_AGENT_HOME": str(home), "LLMD_HOME": str(Path(name) / "no-llmd")}
        add_fixtures(home)
        client_passed = "client" not in roles or run_suite(["client", "--command", client_command(program)], work)
        server_passed = "server" not in roles or check_server(program, work)
    return 0 if client_passed and server_passed else 1


if __name__ == "__main__":
    sys.exit(main())
