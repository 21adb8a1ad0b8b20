"""Where no daemon is installed, libllm starts a private one."""

import json
import os
import shutil
import signal
import subprocess
import time

import pytest
from consoles import Console
from harness import BUILD, Call, is_alive, needs_root, require_mount_namespace, wait_for

pytestmark = pytest.mark.skipif(
    os.path.exists("/etc/llmd") or os.path.exists("/run/llmd"), reason="a system daemon is installed"
)


class Account:
    """A user with an empty home folder."""

    def __init__(self, prefix, home):
        self.llmctl, self.state = prefix / "bin" / "llmctl", home / ".local" / "share" / "llmd"
        self.config = home / ".config" / "llmd" / "llmd.conf"
        self.config.parent.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "LLMD_HOME"))}
        self.env |= {"HOME": str(home), "PATH": str(home)}

    def start(self, *command, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=self.env, text=True, **pipes | options)

    def run(self, *command, **options):
        """Returns only when the pipes close, and so only if the daemon has not kept them."""
        return self.start(*command, **options).communicate(timeout=60)

    def pid(self):
        try:
            return next(Call(self.state / "llmd.sock", "GetStatus", {}))["pid"]
        except (OSError, AssertionError):
            return None

    def stop(self):
        if pid := self.pid():
            os.kill(pid, signal.SIGTERM)
            wait_for(lambda: not is_alive(pid))


@pytest.fixture
def account(prefix, tmp_path_factory):
    account = Account(prefix, tmp_path_factory.mktemp("h"))
    yield account
    account.stop()


def test_it_starts_once_and_again_after_it_has_gone(account):
    racers = [account.start(account.llmctl, "doctor", "--json") for _ in range(4)]
    reports = [json.loads(racer.communicate(timeout=60)[0]) for racer in racers]
    first = account.pid()
    assert {(report["pid"], report["home"]) for report in reports} == {(first, "private")}

    account.stop()
    assert account.run(account.llmctl, "list", "--json") == ("[]\n", "")
    assert account.pid() not in (None, first)


def test_it_inherits_no_descriptor_and_needs_no_exit_status(account):
    reader, writer = os.pipe2(os.O_NONBLOCK)
    options = {"pass_fds": [writer], "preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
    assert account.run(account.llmctl, "list", "--json", **options) == ("[]\n", "")
    os.close(writer)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_the_daemons_complaint_is_the_message(account):
    account.config.write_text("[daemon]\nnonsense = 1\n")
    _, message = account.run(account.llmctl, "list")
    assert message.count("\n") == 1 and "cannot start a private daemon" in message and "nonsense" in message


def test_a_program_can_forbid_it(account):
    output, _ = account.run(BUILD / "src" / "libllm" / "libllm-driver", "open")
    assert "llmd --private" in json.loads(output)["message"] and not account.state.exists()


def test_path_is_searched_if_no_daemon_lies_beside_the_library(account, prefix, tmp_path):
    for name in ["bin/llmctl", "lib/libllm.so.1"]:
        (tmp_path / name).parent.mkdir()
        shutil.copy(prefix / name, tmp_path / name)
    assert "neither beside libllm nor on PATH" in account.run(tmp_path / "bin" / "llmctl", "list")[1]
    account.env["PATH"] = str(prefix / "bin")
    assert account.run(tmp_path / "bin" / "llmctl", "list", "--json") == ("[]\n", "")


def test_it_exits_when_idle(account):
    account.config.write_text("[daemon]\nidle_exit = 1s")
    pid = json.loads(account.run(account.llmctl, "doctor", "--json")[0])["pid"]
    wait_for(lambda: not is_alive(pid))
    # On a busy machine, the doctor's second call may have started another.
    wait_for(lambda: not (account.state / "llmd.sock").exists())


def test_it_stays_for_a_console_until_that_is_idle_too(account):
    account.config.write_text("[daemon]\nidle_exit = 1s\n[console]\nidle_time = 1s")
    url = account.run(account.llmctl, "console")[0].strip()
    pid = account.pid()
    # Any longer would do as well.
    time.sleep(1.5)
    Console(None, url=url).sign_in()
    wait_for(lambda: not is_alive(pid))


@needs_root
def test_a_stopped_system_daemon_is_not_replaced_by_a_private_one(account):
    """The system's folders exist only in the test's own mount namespace."""
    require_mount_namespace()
    script = f"""
        mount -t tmpfs none /run && mount -t tmpfs none /var/lib && mkdir /run/llmd
        {account.llmctl} list 2>&1
        {account.llmctl.with_name("llmd")} &
        until {account.llmctl} list >/dev/null 2>&1 || ! kill -0 $!; do sleep 0.1; done
        {account.llmctl} doctor --json; kill $!; wait; ls /var/lib/llmd"""
    account.env["PATH"] = os.environ["PATH"]
    refusal, report, *files = account.run("unshare", "--mount", "sh", "-c", script)[0].splitlines()
    assert "an admin must start" in refusal and not account.state.exists()
    assert json.loads(report)["home"] == "system" and "llmd.db" in files
