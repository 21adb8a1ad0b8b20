"""The file tools, tiers, added tools, hooks, trust and undo."""

import json
import os
import re
import subprocess
import time

import pytest
from agents import MODEL, Mock
from harness import is_sanitized, peak_kb, wait_for
from scripted_provider import finish, tool_call
from toolbox import put, sh, use


def edit(path, old, new):
    return "edit", {"path": path, "old": old, "new": new}


def read(path, **more):
    return "read", {"path": str(path)} | more


def test_changes_keep_a_files_form(agent, mock):
    text = "名字=一\r\nretries=2\n中文内容\r\nlast"
    forms = {"a": ("", "utf-8"), "b": ("\ufeff", "utf-8"), "c": ("\ufeff", "utf-16-be"), "d": ("", "gb18030")}
    for name, (mark, encoding) in forms.items():
        put(agent.workspace / name, (mark + text).encode(encoding), 0o750)
    (agent.workspace / "link").symlink_to("a")
    os.link(agent.workspace / "b", agent.workspace / "hard")
    calls = [edit(name, "一\nretries=2", "二\nretries=5") for name in ("link", "b", "c")]
    use(agent, mock, *calls, ("write", {"path": "d", "content": "名字=二\nretries=5\n中文内容\nlast"}))
    for name, (mark, encoding) in (forms | {"hard": forms["b"]}).items():
        assert (agent.workspace / name).read_bytes() == (mark + text.replace("一", "二").replace("2", "5")).encode(
            encoding
        )
        assert (agent.workspace / name).stat().st_mode & 0o777 == 0o750
    assert (agent.workspace / "link").is_symlink()


def test_bytes_that_an_edit_does_not_name_stay(agent, mock):
    files = {"windows": b"\x93caf\xe9\x94\r\n", "latin": b"caf\xe9 \x81\n", "returns": b"a\r\r\nb\rc\n"}
    for name, start in files.items():
        put(agent.workspace / name, start + b"n=2")
    edits = [edit(name, "n=2", "n=ß") for name in files]
    shown, found, *_ = use(agent, mock, read("windows"), ("grep", {"pattern": "café"}), *edits)
    assert shown["text"].endswith("Latin-1.]\n“café”\nn=2") and found["text"].count(":1:") == 2
    for name, start in files.items():
        assert (agent.workspace / name).read_bytes() == start + "n=ß".encode("utf-8" if name == "returns" else "cp1252")


def test_the_preview_is_a_patch(agent, mock):
    old = "".join(f"{i}\n" for i in range(40))
    new = "top\n" + old.replace("\n7\n", "\n").replace("30", "a\nb") + "end"
    path = put(agent.workspace / "f", old)
    mock.call("write", path="f", content=new)
    mock.say("Done.")
    preview = agent.ask("Go", "--yes").of_type("call")[0]["preview"]
    assert path.read_text() == new and "\n 20\n" not in preview
    subprocess.run(["git", "apply", "-R"], input=preview, text=True, cwd=agent.workspace, check=True)
    assert path.read_text() == old


def test_failures_say_what_to_do(agent, mock):
    put(agent.workspace / "f", "if x:\n\tgo()\ngo()\n")
    put(agent.workspace / "bin", b"\x7fELF\0\1")
    put(agent.workspace / "latin", "café crème".encode("latin-1"))
    put(agent.workspace / "damaged", "café crème".encode() + b"\xc3")
    os.mkfifo(agent.workspace / "pipe")
    cases = {
        "more than once, first at lines 2 and 3": edit("f", "go()", "x"),
        r'use this as old: "if x:\n\tgo()"': edit("f", "if x:\n  go()", "x"),
        "copy a short piece": edit("f", "stop", "x"),
        "binary": read("bin"),
        "iconv": read("damaged"),
        "WINDOWS-1252, which lacks U+8336": edit("latin", "café", "茶"),
        "named pipe": read("pipe"),
        "makes its folders": ("write", {"path": "d/", "content": ""}),
        "only 3 lines": read("f", offset=9),
        "exited with status 3": sh("exit 3"),
    }
    for words, result in zip(cases, use(agent, mock, *cases.values()), strict=True):
        assert result["failed"] and words in result["text"]


def test_read_pages(agent, mock):
    put(agent.workspace / "f", "".join(f"line {i}\n" for i in range(1, 50001)))
    first, some = use(agent, mock, read("f"), read("f", offset=7, limit=2))
    last, offset = re.search(r"line (\d+)\n\[Lines 1-\1 of 50000.* offset (\d+)", first["text"]).groups()
    assert int(offset) == int(last) + 1 and "file" not in first and some["text"].startswith("line 7\nline 8\n[")


def test_searches_skip_what_is_ignored_or_secret(agent, mock):
    for name in "a.c", "s/b.h", "s/x.log", "s/keep.log", "out/c.c", "s/out/d.c", ".git/e.c", ".env", "s/Host.PEM":
        put(agent.workspace / name, "int main(void)\n")
    put(agent.workspace / ".gitignore", "*.log\r\n!keep.log\r\n/out/\r\n")
    names, lines = use(agent, mock, ("glob", {"pattern": "**/*.{c,h,log}"}), ("grep", {"pattern": "main("}), flags=())
    assert names["text"].split() == ["a.c", "s/b.h", "s/keep.log", "s/out/d.c"]
    assert re.findall(r"(.*):1:int", lines["text"]) == names["text"].split() and "Not searched: 2" in lines["text"]


def test_a_huge_glob_is_refused(agent, mock):
    (result,) = use(agent, mock, ("glob", {"pattern": "{}" * 2100}), flags=())
    assert "longer than 4096 bytes" in result["text"]


def test_approval_and_what_is_forbidden(agent, mock):
    put(agent.workspace / ".env", "x")
    put(agent.user_home / "f", "x")
    (agent.workspace / "out").symlink_to(agent.user_home)
    put(agent.workspace / "Host.PEM", "x")
    asking = [read(".env"), read("Host.PEM"), sh("true"), ("write", {"path": "n", "content": ""})]
    for result in use(agent, mock, *asking, flags=()):
        assert result["refused"] and "needs approval" in result["text"]
    writes = [("write", {"path": path, "content": ""}) for path in ("out/new", ".git/hooks/x", ".mcp.json")]
    for result in use(
        agent, mock, read("out/f"), read("../home/f"), read("no/../out/f"), read("~/f"), read("~"), *writes
    ):
        assert result["refused"] and "forbidden" in result["text"]


def test_permits(agent):
    agent.configure("[permit look]\ntier = free\ncommand = git status*\ncommand = wc *")
    agent.configure("[permit keep]\ntier = forbidden\ncommand = rm *\n[permit p]\ntier = forbidden\npath = private")
    tiers = {
        "free": ["git status", "git  status -s | wc -l", "git status 'a;b'"],
        "ask": ["git status; ls", "git status $(ls)", "git status > f", 'git status "`ls`"', "git status\nls"],
        "forbidden": ["git status; rm x", "ls | xargs rm", "echo $(/bin/rm x)", "A=1 'rm' x", "sh -c 'rm x'"],
    }
    for tier, commands in tiers.items():
        assert [agent.json("tier", "shell", command)["tier"] for command in commands] == [tier] * len(commands)
    assert all("[permit p]" in agent.json("tier", tool, "a/private/b")["reason"] for tool in ("read", "write"))
    assert [agent.json("tier", *call)["tier"] for call in (("edit", "a"), ("shell", "{ ls; }"))] == ["ask", "ask"]
    agent.configure("[permit accent]\ntier = forbidden\npath = cafe\u0301")
    assert agent.json("tier", "read", "caf\u00e9/a")["tier"] == "forbidden"
    assert "no tool 'read'" in agent.run("tier", "read", "f", "--rights", "guest", check=False).stderr


def test_added_tools_hooks_and_trust(agent, mock):
    project = agent.workspace / ".llm-agent"
    put(agent.home / "tools/mine.json", json.dumps({"description": "Echoes.", "tier": "free"}))
    put(agent.home / "tools/mine", "#!/bin/sh\ncat; cat ../agent/llm-agent.conf", 0o755)
    put(project / "tools/theirs.json", json.dumps({"description": "Greets.", "result": "mcp"}))
    script = put(agent.workspace / "greet", """#!/bin/sh\necho '{"content":[{"type":"text","text":"hi"}]}'""", 0o755)
    (project / "tools/theirs").symlink_to(script)
    put(project / "hooks/before-all", "#!/bin/sh\n! grep -o banned", 0o755)
    agent.configure('[hook note]\ntool = shell\nafter = grep -o \'"result":"[a-z]*\'')

    mine, shell = use(agent, mock, ("mine", {"a": 1}), sh("echo banned"))
    assert '{"a":1}' in mine["text"] and "[hook" not in mine["text"] and "theirs" not in mock.tools
    assert 'says: "result":"banned' in shell["text"]
    assert agent.json("trust", "--yes")["trust"] == "given"
    theirs, shell = use(agent, mock, ("theirs", {}), sh("echo banned"))
    assert theirs["text"] == "hi\n" and shell["refused"] and "before-all" in shell["text"]
    _, unhooked = use(agent, mock, sh("echo >> greet"), sh("echo banned"))
    assert unhooked["refused"] and "hooks have changed" in unhooked["text"]
    mock.say("Done.")
    assert "have changed" in str(agent.ask("Go").of_type("notice")) and "theirs" not in mock.tools
    assert agent.json("trust", "--withdraw")["trust"] == "missing"


def test_a_model_cannot_shed_a_hook_that_runs_after_calls(agent, mock):
    hook = agent.workspace / ".llm-agent/hooks/after"
    hook.parent.mkdir(parents=True)
    hook.symlink_to(put(agent.workspace / "check", "#!/bin/sh\necho checked", 0o755))
    agent.run("trust", "--yes")
    checked, _, unhooked = use(agent, mock, sh("true"), sh("echo >> check"), sh("true"))
    assert "checked" in checked["text"] and "hooks have changed" in unhooked["text"]


def test_a_setting_s_path_may_start_at_home(agent):
    agent.configure("[rights owner]\nreadable = ~/a b")
    assert agent.json("tier", "read", "~/a b/f")["tier"] == "free"
    agent.configure("[task_api]\ntoken_file = ~/token")
    put(agent.user_home / "token", "")
    assert (
        str(agent.user_home / "token") in agent.run("serve", "--listen", "127.0.0.1:0", check=False, timeout=120).stderr
    )


def test_a_hook_has_a_time_limit(agent, mock):
    agent.configure("[hook slow]\ntool = shell\nbefore = sleep 400\ntimeout = 1")
    (result,) = use(agent, mock, sh("touch made"))
    assert result["refused"] and "timed out after 1 s" in result["text"] and not (agent.workspace / "made").exists()


@pytest.mark.parametrize("sandbox", ["", "namespaces = off"])
def test_undo(agent, mock, sandbox):
    agent.configure(f"[sandbox]\n{sandbox}\n[undo]\ntimeout = 5m")
    first = {"a": "one\r\n", "gone": "x", ".gitignore": "kept\n", "kept": "x", ".gitattributes": "* text\n"}
    for name, text in first.items():
        put(agent.workspace / name, text, 0o600)

    def files():
        return {path.name: path.read_bytes().decode() for path in agent.workspace.rglob("*") if path.is_file()}

    use(agent, mock, sh("true"))
    use(agent, mock, edit("a", "one", "two"), sh("rm gone .gitignore; mkdir d; echo x > d/new"))
    put(agent.workspace / "a", "mine")
    put(agent.workspace / "other", "mine")
    latest = files()
    assert "later edits would be lost" in agent.run("undo", check=False).stderr and files() == latest
    agent.run("undo", "--force")
    assert files() == first | {"other": "mine"} and (agent.workspace / "a").stat().st_mode & 0o777 == 0o600
    agent.run("undo", "--redo")
    assert files() == latest
    session = max((agent.home / "sessions").glob("*.jsonl"), key=lambda path: path.stat().st_size).stem
    mock.say("Done.")
    agent.ask("And now?", "--resume", session)
    assert "changes were undone in" in mock.last["messages"][-1]["content"]


def test_undo_loses_no_ignored_file(agent, mock):
    agent.configure("[undo]\ntimeout = 5m")
    first = {".gitignore": ".env\n", ".env": "KEY=1\n", "s/.gitignore": "data/\n", "s/data/:a*": "rows\n"}
    for name, text in first.items():
        put(agent.workspace / name, text)
    use(agent, mock, sh("rm s/.gitignore; touch s/data/* s/new"), ("write", {"path": ".env", "content": ""}))
    agent.run("undo")
    files = [path for path in agent.workspace.rglob("*") if path.is_file()]
    assert {str(path.relative_to(agent.workspace)): path.read_text() for path in files} == first


def test_undo_brings_modes_back_and_sets_none_through_a_link(agent, mock):
    agent.configure("[undo]\ntimeout = 5m")
    modes = {"key": 0o600, "plain": 0o644, "own/a\n\\b": 0o640, "own/s/run": 0o700, "open/f": 0o664, "hid": 0o600}
    for name, mode in modes.items():
        put(agent.workspace / name, "x", mode)
    for name, mode in (folders := {"own": 0o700, "own/s": 0o755, "open": 0o775}).items():
        (agent.workspace / name).chmod(mode)
    put(agent.workspace / ".gitignore", "hid")
    outside = put(agent.user_home / "f", "x", 0o600)
    (agent.workspace / "link").symlink_to(agent.user_home)
    removal = sh("rm -r key plain own open/f hid link; mkdir link; touch link/f; chmod 666 link/f")
    use(agent, mock, ("write", {"path": "hid", "content": ""}), removal)
    agent.run("undo")
    assert {name: (agent.workspace / name).stat().st_mode & 0o777 for name in modes | folders} == modes | folders
    assert (agent.workspace / "link").is_symlink() and outside.stat().st_mode & 0o777 == 0o600
    agent.run("undo", "--redo")
    assert (agent.workspace / "link/f").stat().st_mode & 0o777 == 0o666


def test_undo_and_diff_in_a_conversation(agent, mock):
    agent.configure("[undo]\ntimeout = 5m")
    path = put(agent.workspace / "a", "one\n")
    subprocess.run(["git", "init", "-q", agent.workspace / "nested"], check=True)
    for old, new in ("one", "two"), ("two", "three"):
        mock.calls(edit("a", old, new))
        mock.say("Done.")
    lines = "Go\nOn\n/diff\n/undo\n/undo\n/undo --redo\n/diff\n"
    printed = agent.run("-m", MODEL, "--yes", input=lines).stdout
    assert re.findall(r"\n-one\n\+(\w+)", printed) == ["three", "two"] and path.read_text() == "two\n"


def test_a_huge_workspace_goes_without_checkpoints(agent, mock):
    agent.configure("[undo]\ntimeout = 1")
    os.truncate(put(agent.workspace / "holes", ""), 1 << 39)
    mock.call("write", path="a", content="x")
    mock.say("Done.")
    assert "cannot be undone" in str(agent.ask("Go", "--yes").of_type("notice"))
    assert (agent.workspace / "a").read_text() == "x"


def test_old_checkpoints_are_dropped(agent, mock):
    def change(text, **options):
        mock.call("write", path="a", content=text)
        mock.say("Done.")
        return agent.ask("Go", "--yes", **options).session

    def holds(text):
        name = subprocess.check_output(["git", "hash-object", "--stdin"], input=text, text=True).strip()
        return any(agent.home.glob(f"undo/*/objects/{name[:2]}/{name[2:]}"))

    agent.configure("[undo]\ntimeout = 5m")
    put(agent.workspace / "a", "first")
    old = change("second")
    change("elsewhere", cwd=put(agent.user_home / "other/a", "").parent)
    assert holds("first") and holds("elsewhere")
    for path in agent.home.glob("undo/**/*"):
        os.utime(path, (time.time() - 40 * 86400,) * 2)
    change("third")
    assert not holds("first") and not holds("elsewhere")
    assert "no longer stored" in agent.run("undo", old, "--force", check=False).stderr
    agent.run("undo")
    assert (agent.workspace / "a").read_text() == "second"


def test_placeholders_never_reach_the_disk(agent):
    text = "owner=kim@example.org\nbackup=lee@example.org\nretries=2\n"
    path = put(agent.workspace / "app.ini", text)

    def respond(request):
        seen = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
        if len(seen) not in (1, 2):
            return "Done."
        content = re.search(r"owner=.*retries=", seen[0], re.S)[0] + "5\n"
        content = content if len(seen) == 1 else re.sub(r"EMAIL_\d+", "EMAIL_00000001", content)
        arguments = json.dumps({"path": "app.ini", "content": content})
        return [tool_call("write", *re.findall(".{1,3}", arguments)), finish("tool_calls")]

    with Mock() as far:
        far.add_to(agent.daemon, "far")
        far.call("read", path="app.ini")
        far.respond = respond
        results = agent.ask("Go", "--yes", model="far/m").of_type("result")
    sent = str([request.body for request in far.requests])
    assert "@example.org" not in sent and len(set(re.findall(r"EMAIL_\d+", sent)) - {"EMAIL_00000001"}) == 2
    assert path.read_text() == text.replace("2", "5") and "placeholder" in results[2]["text"]


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer holds on to what is freed")
def test_a_huge_output_is_not_held_in_memory(agent, mock):
    peaks = []

    def respond(request):
        peaks.append(peak_kb(wait_for(lambda: agent.processes)[0].pid))
        return "Done." if len(peaks) > 1 else tool_call("shell", {"command": "yes 'größe€' | head -c 50000000"})

    mock.respond = respond
    assert agent.start("-m", MODEL, "--yes", "-p", "Print", stdout=subprocess.DEVNULL).wait() == 0
    assert "bytes cut" in mock.results[0] and peaks[1] - peaks[0] < 10_000
