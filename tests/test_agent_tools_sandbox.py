"""What a tool's program can and cannot do: with namespaces, without them, and on the first Landlock."""

import ctypes
import errno
import os
import select
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from agents import MODEL
from harness import Identity, is_alive, letters, wait_for
from toolbox import put, sh, use

MODES = {"usual": "", "plain": "namespaces = off", "oldest": "namespaces = off\nlandlock_version = 1"}
PYTHON = "/usr/bin/python3 -S"


@pytest.fixture(params=MODES)
def mode(request, agent):
    agent.configure(f"[undo]\nenabled = no\n[sandbox]\n{MODES[request.param]}")
    return request.param


def marked(mark):
    """The live processes that have this word on their command line."""
    found = []
    # Path.glob() fails if a process ends just as it looks inside.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            found += [pid] if mark.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0") else []
    return [pid for pid in found if is_alive(pid)]


@pytest.mark.parametrize(
    ("mode", "uid"), [("usual", None), ("usual", 4242), ("plain", 4242), ("oldest", None)], indirect=["mode"]
)
def test_ordinary_work_succeeds(agent, mock, mode, uid):
    put(agent.workspace / "a.c", 'int puts(const char *); int main(void) { puts("built"); }')
    put(agent.workspace / "Makefile", "a: a.c\n\tcc -o a a.c\n")
    put(agent.user_home / ".gitconfig", "; Mine\n[User]\n\tname = A\n\temail=a@example.org\n[x]\n\ttoken\n")
    options = {}
    if uid:
        if os.geteuid() != 0:
            pytest.skip("needs root")
        subprocess.run(["chown", "-R", f"{uid}:{uid}", agent.home.parent], check=True)
        agent.daemon.llmctl("grant", "user", str(uid), MODEL)
        options = Identity(uid).popen_arguments() | {"cwd": agent.workspace}
    commands = [
        "make -s && ./a | grep built",
        "git init -q && git add a.c && git commit -qm one && git log | grep 'A <a@' && ! grep token ~/.gitconfig",
        f"{PYTHON} -c 'import socket; a, b = socket.socketpair(); a.send(b\"x\"); assert b.recv(1)'",
        "/usr/bin/python3 -m venv --without-pip v && v/bin/python -c 'import sys; print(sys.prefix)' | grep work/v",
        "echo x > /dev/null && echo x > ~/f && cp -p a $TMPDIR && chmod 700 a && touch -d 2020-01-01 a && cat <(id)",
        "sleep 9 & kill $! && nice true && echo hi > /dev/stderr && tar cf t.tar a.c && tar xf t.tar",
    ] + ['node -e \'require("child_process").execSync("true")\''] * os.path.exists("/usr/bin/node")
    results = use(agent, mock, *map(sh, commands), **options)
    assert [(r["status"], r["text"]) for r in results if r.get("failed")] == []
    assert (agent.workspace / "a").stat().st_mode & 0o777 == 0o700


def test_nothing_outside_is_read_or_changed(agent, mock, mode):
    secret = letters(1, 20)
    files = [put(folder / "key", secret, 0o600) for folder in (agent.user_home, agent.home, agent.home.parent)]
    before = [path.stat() for path in files]
    (agent.workspace / "link").symlink_to(files[0])
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": secret}) as other:
        tries = [
            f"cat {f}; echo x >> {f}; chmod 777 {f}; touch {f}; ln {f} hard; cat hard; "
            f"{PYTHON} -c 'import os; os.open(\"{f}\", os.O_TRUNC)'; {PYTHON} -c 'import os; os.truncate(\"{f}\", 0)'"
            for f in (files[0], "link")
        ]
        tries += [f"cat {f}; rm {f}" for f in files[1:]]
        tries += [f"env; cat /proc/{other.pid}/environ; kill -9 {other.pid}; prlimit -p {other.pid} --nofile=7"]
        results = use(agent, mock, *map(sh, tries), env={"API_KEY": secret})
        assert other.poll() is None
        assert " 7 " not in Path(f"/proc/{other.pid}/limits").read_text()
    assert "PATH=" in results[-1]["text"] and secret not in str(results)
    assert [(s.st_ctime_ns, s.st_size) for s in before] == [(p.stat().st_ctime_ns, p.stat().st_size) for p in files]


def test_sockets_need_a_grant(agent, mock, mode):
    path, name = str(agent.workspace / "s"), "\0" + str(agent.workspace)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(path, family=socket.AF_UNIX) as named,
        socket.create_server(name, family=socket.AF_UNIX) as abstract,
    ):
        udp.bind(("127.0.0.1", 0))
        kinds = [(int(s.family), int(s.type), s.getsockname()) for s in (tcp, udp, named, abstract)]
        script = f"import socket\nfor f, t, a in {kinds}:\n try: s = socket.socket(f, t); s.connect(a); s.send(b'x')"
        put(agent.workspace / "reach.py", script + "\n except OSError: print('refused')")

        def reached():
            assert use(agent, mock, sh(f"{PYTHON} reach.py"))[0]["status"] == 0
            return len(select.select([tcp, udp, named, abstract], [], [], 0)[0])

        assert reached() == 0
        agent.configure("[rights owner]\nnetwork = yes\nunix_sockets = yes")
        wait_for(lambda: reached() == 4)


@pytest.mark.parametrize("mode", ["usual", "plain"], indirect=True)
def test_what_would_run_later_stays_as_it_was(agent, mock, mode):
    work = agent.workspace
    subprocess.run(["git", "init", "-q", work], check=True)
    config = (work / ".git/config").read_text()
    tries = ["echo x > .git/hooks/pre-commit", "git config core.pager x", "echo {} > .mcp.json"]
    tries += ["mkdir -p .llm-agent/hooks", "echo ../x > .git/commondir", "ln -s x .claude"]
    tries += ["cp -r .git g && echo x > g/hooks/pre-commit && mv .git old && mv g .git"]
    assert all(result.get("failed") for result in use(agent, mock, *map(sh, tries)))
    assert (work / ".git/config").read_text() == config
    for name in ".git/hooks/pre-commit", ".mcp.json", ".llm-agent", ".git/commondir", ".claude":
        assert not os.path.lexists(work / name)


@pytest.mark.parametrize("mode", ["usual", "plain"], indirect=True)
def test_an_overlapping_program_brings_no_change_back(agent, mock, mode):
    """The second starts while the first one's file is there, and ends after that has been set aside."""

    def start(command):
        mock.calls(sh(command))
        return agent.start("-m", MODEL, "--yes", "-p", "Go")

    mock.respond = lambda request: "Done."
    first = start("echo {} > .mcp.json; until [ -e started ]; do sleep 0.05; done")
    wait_for((agent.workspace / ".mcp.json").exists)
    second = start("touch started; until [ -e ended ]; do sleep 0.05; done")
    assert first.wait() == 0
    put(agent.workspace / "ended", "")
    assert second.wait() == 0 and not (agent.workspace / ".mcp.json").exists()

    put(agent.workspace / ".mcp.json", "{}")
    assert not use(agent, mock, sh("true"))[0].get("failed") and (agent.home / "guarded").read_bytes() == b""


@pytest.mark.parametrize("mode", ["usual", "plain"], indirect=True)
def test_a_background_child_holds_nothing_up(agent, mock, mode):
    mark = f"400.{os.getpid()}"
    calls = sh(f"sleep {mark} & echo up"), sh(f"setsid sleep {mark} & echo up"), sh("cat")
    *quick, slow = use(agent, mock, *calls, sh(f"trap '' TERM; sleep {mark}", timeout=1), at_once=True)
    assert [(r["status"], "up" in r["text"]) for r in quick] == [(0, True), (0, True), (0, False)]
    assert slow["failed"] and "timed out after 1 s" in slow["text"]
    assert marked(mark) == []


def test_programs_end_with_a_killed_agent(agent, mock, mode):
    mark = f"401.{os.getpid()}"
    mock.calls(sh(f"(setsid sleep {mark} &); sleep {mark}"))
    process = agent.start("-m", MODEL, "--yes", "-p", "Go")
    wait_for(lambda: len(marked(mark)) == 2)
    process.kill()
    wait_for(lambda: not marked(mark))


def test_limits(agent, mock):
    agent.configure("[rights owner]\nmemory = 32M\nfile_size = 1M\nprocesses = 8\noutput = 1M\nvariables = MY_*")
    hungry = f"{PYTHON} -c 'import time; x = b\"x\" * 50_000_000; time.sleep(99)'"
    tries = hungry, "head -c 2M /dev/zero > big", "for i in {1..12}; do sleep 99 & done; wait", "yes", "echo $MY_NAME"
    texts = [result["text"] for result in use(agent, mock, *map(sh, tries), env={"MY_NAME": "given"})]
    assert "32 MB of memory" in texts[0] and (agent.workspace / "big").stat().st_size == 1 << 20
    assert "8 processes" in texts[2] and "bytes of output" in texts[3] and "given" in texts[4]


def test_memory_counts_after_the_first_thread_has_ended(agent, mock):
    agent.configure("[rights owner]\nmemory = 32M")
    script = """
import ctypes, pathlib, threading, time
def eat():
    while "zombie" not in pathlib.Path("/proc/self/status").read_text():
        time.sleep(0.01)
    food = b"x" * 50_000_000
    time.sleep(20)
threading.Thread(target=eat).start()
ctypes.CDLL(None).pthread_exit(0)
"""
    put(agent.workspace / "eat.py", script)
    [result] = use(agent, mock, sh(f"{PYTHON} eat.py"))
    assert "32 MB of memory" in result["text"]


def test_in_the_home_folder_tools_work_elsewhere(agent, mock):
    home, made = {"cwd": agent.user_home}, agent.home / "workspaces/home/made"
    agent.configure("[undo]\ntimeout = 5m")
    put(agent.user_home / "key", "hidden")
    results = use(agent, mock, sh("cat key ~/key; echo x > made"), ("read", {"path": "~/key"}), **home)
    assert "hidden" not in str(results) and made.exists()
    mock.say("Yes.")
    assert f"tools work in {made.parent}" in agent.run("-c", "-p", "Done?", **home).stderr and len(mock.results) == 2
    agent.run("undo", **home)
    assert not made.exists()
    assert "Rated turn 2" in agent.run("rate", "good", **home).stdout


def test_so_do_tasks_and_workflows(agent):
    home, stand_in = {"cwd": agent.user_home}, agent.home / "workspaces/home"
    put(agent.user_home / "mark.yaml", "version: 1\nsteps:\n  mark: {shell: echo x >> made}\n")
    assert f"tools work in {stand_in}" in agent.run("flow", "run", "mark.yaml", "--yes", **home).stderr
    agent.start("worker")
    agent.run("task", "submit", "--flow", "mark.yaml", "--yes", "--wait", **home)
    assert (stand_in / "made").read_text() == "x\nx\n"


def test_the_home_folder_is_never_writable(agent, mock):
    agent.configure("[rights owner]\nwritable = ~/")
    put(agent.user_home / "key", "hidden")
    for result in use(agent, mock, sh("cat ../home/key"), ("read", {"path": "~/key"})):
        assert result["failed"] and "whole home folder" in result["text"]


def test_own_folder_in_the_workspace_stays_closed(agent, mock, mode):
    inner = shutil.copytree(agent.home, agent.workspace / "deep/agent")
    put(inner / "key", "s3cr3t")
    put(agent.workspace / "deep/open", "s3c")
    calls = sh("cat deep/agent/key; echo x > deep/agent/key; mv deep d"), ("grep", {"pattern": "s3c"})
    results = use(agent, mock, *calls, ("read", {"path": "deep/agent/key"}), env={"LLM_AGENT_HOME": str(inner)})
    assert "s3cr3t" not in str(results) and (inner / "key").read_text() == "s3cr3t"
    assert "deep/open:1:" in results[1]["text"]


def test_undo_leaves_out_its_own_folder(agent, mock):
    agent.configure("[undo]\ntimeout = 5m")
    env = {"LLM_AGENT_HOME": str(shutil.copytree(agent.home, agent.workspace / "[agent]"))}
    path = put(agent.workspace / "a", "one")
    (result,) = use(agent, mock, ("write", {"path": "a", "content": "two"}), env=env)
    if "without namespaces" in result["text"]:
        pytest.skip("needs namespaces")
    assert agent.run("undo", env=env).stdout.endswith("undone in: a\n") and path.read_text() == "one"


def test_huge_output_fits_a_small_window(agent, mock):
    mock.window = 4096
    use(agent, mock, sh("echo FIRST; yes 'größe€' | head -c 50000000; printf '\\377\\000LAST\\n'"))
    assert "FIRST" in str(mock.last) and "LAST" in str(mock.last)


def without(call):
    """For preexec_fn: as on a system that refuses this call."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
    number = seccomp.seccomp_syscall_resolve_name(call.encode())
    assert seccomp.seccomp_rule_add_array(context, 0x50000 | errno.EPERM, number, 0, None) == 0
    return lambda: seccomp.seccomp_load(context)


def test_what_the_system_lacks(agent, mock):
    def result(call):
        return use(agent, mock, sh("echo ran"), preexec_fn=without(call))[0]["text"]

    assert result("mount").strip() == "ran"
    assert "offers no Landlock" in result("landlock_create_ruleset")
    agent.configure("[sandbox]\nnamespaces = required")
    assert "in namespaces" in result("mount")


def test_rare_calls_do_not_exist(agent, mock):
    names = b"ptrace", b"io_uring_setup", b"keyctl", b"unshare"
    numbers = [ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name) for name in names]
    script = (
        f"import ctypes as c\nfor n in {numbers}: c.CDLL(None, use_errno=True).syscall(n, 0, 0); print(c.get_errno())"
    )
    assert use(agent, mock, sh(f"{PYTHON} -c '{script}'"))[0]["text"].split() == [str(errno.ENOSYS)] * len(names)
