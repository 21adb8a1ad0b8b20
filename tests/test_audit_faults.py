"""The audit log through crashes, power losses and full disks."""

import json
import os
import random
import resource
import selectors
import socket
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from auditing import (
    BOOT,
    SYNCED,
    change_head,
    export,
    fault,
    files,
    key_pair,
    on_disk,
    records,
    stored_seeds,
    verify,
)
from harness import Answer, is_sanitized, read_until, refusal, require_mount_namespace, wait_for
from scripted_provider import Hold
from web import CHAT, Web, chat

NO_SEALS = "[audit]\nseal_interval = 1d\n"


@pytest.fixture
def start(start_daemon, provider):
    def started(config=NO_SEALS, **options):
        daemon = start_daemon(config, **options)
        provider.respond = lambda request: ["Hel", "lo."]
        provider.add_to(daemon)
        return daemon

    return started


def ask(daemon):
    return daemon.ask("Hi", model="up/m").text


def load_until_killed(daemon, rng):
    """Keeps six requests going, and kills the daemon at a random point. Returns the ids of those that got output."""
    ids = set()

    def send(sock):
        request = {"model": "up/m", "prompt": "Hi"}
        sock.sendall(
            json.dumps({"method": "io.llmd.Submit", "more": True, "parameters": {"request": request}}).encode() + b"\0"
        )

    def receive(sock, buffer):
        """Returns how many requests have ended, or None at the end of the stream."""
        try:
            chunk = sock.recv(65536)
        except ConnectionResetError:
            return None
        *messages, buffer[:] = bytes(buffer + chunk).split(b"\0")
        events = [json.loads(message)["parameters"]["event"] for message in messages]
        ids.update(event["id"] for event in events if event["type"] == "started")
        return sum(event["type"] == "done" for event in events) if chunk else None

    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(6):
            sock = stack.enter_context(socket.socket(socket.AF_UNIX))
            sock.connect(str(daemon.home / "llmd.sock"))
            selector.register(sock, selectors.EVENT_READ, bytearray())
            send(sock)
        goal = rng.randint(1, 12)
        while len(ids) < goal:
            ready = selector.select(60)
            assert ready
            for key, _ in ready:
                if receive(key.fileobj, key.data) > 0:
                    send(key.fileobj)
        time.sleep(rng.random() / 1000)
        daemon.kill()
        for key in selector.get_map().values():
            while receive(key.fileobj, key.data) is not None:
                pass
    return ids


def test_the_log_outlasts_sigkills_under_load(start, provider, tmp_path):
    # Epochs and files are so short that kills fall into every step of sealing and rotating.
    daemon = start("[audit]\nseal_records = 7\nfile_size = 16K\n")
    key = export(daemon, "key", tmp_path / "key")
    n_kills, rng, answered = 11 if is_sanitized() else 200, random.Random(5), set()
    for n in range(n_kills):
        answered |= load_until_killed(daemon, rng)
        if n % 25 == 0:
            assert verify(daemon, "--key", key)["ok"]
        # Some kills fall into the recovery itself.
        if n % 10 == 0:
            with subprocess.Popen([daemon.prefix / "bin" / "llmd"], env=daemon.env, stderr=subprocess.DEVNULL) as early:
                time.sleep(rng.random() / 50)
                early.kill()
        daemon.start()
    daemon.stop()

    report, log = verify(daemon, "--key", key), on_disk(daemon.home)
    assert report["ok"] and report["unsealed"] == 0
    started = {record["id"] for record in log if record["kind"] == "start"}
    assert len(answered) >= n_kills and answered <= started and len(provider.requests) <= len(started)
    assert sum(record["kind"] == "recovery" for record in log) >= n_kills
    assert len(started) > sum(record["kind"] == "end" for record in log)


def append(daemon, data):
    with files(daemon.home)[-1].open("ab") as file:
        file.write(data)


def test_a_torn_line_is_recorded_after_a_crash_and_a_fault_after_a_stop(start):
    daemon = start()
    daemon.kill()
    append(daemon, b'{"v":1,"seq":99,"ti')
    assert verify(daemon)["torn_bytes"] == verify(daemon, daemon.home / "audit")["torn_bytes"] == 19
    assert "not stopped in order" in daemon.llmctl("audit", "checkpoint", check=False).stderr

    assert ask(daemon.start()) == "Hello."
    [recovery] = verify(daemon)["events"]
    assert (recovery["cause"], recovery["torn_bytes"], recovery["torn_start"]) == ("crash", 19, '{"v":1,"seq":99,"ti')
    assert "recovered from a crash" in daemon.llmctl("audit", "verify").stdout

    daemon.stop()
    seq = on_disk(daemon.home)[-1]["seq"] + 1
    append(daemon, b'{"v":1,"seq":99,"ti')
    assert fault(daemon) == fault(daemon.start()) == ("edited", seq)


@pytest.mark.parametrize("stale", [["audit.head"], ["audit.key"], ["audit.head", "audit.key"]])
def test_a_crash_between_the_steps_of_a_rotation(start, stale):
    daemon = start()
    records(daemon)
    before = {name: (daemon.home / name).read_bytes() for name in stale}
    spent = stored_seeds(daemon.home)[0]
    daemon.llmctl("audit", "rotate")
    daemon.kill()
    for name, data in before.items():
        (daemon.home / name).write_bytes(data)

    assert ask(daemon.start()) == "Hello."
    daemon.stop()
    report, seeds = verify(daemon), stored_seeds(daemon.home)
    assert report["ok"] and report["events"][0]["adopted"] == ("audit.head" in stale)
    assert spent not in seeds and key_pair(seeds[0])[0] == on_disk(daemon.home)[-1]["next_key"]


def last_synced(daemon):
    return int.from_bytes((daemon.home / "audit.head").read_bytes()[SYNCED:][:8], "little")


def test_when_records_are_synced(start):
    daemon = start(NO_SEALS + "sync_interval = 60\n")
    assert last_synced(daemon) >= records(daemon, "admin")[0]["seq"]
    for interval, kind in [(0, "start"), (0.01, "end")]:
        (daemon.home / "llmd.conf").write_text(f"{NO_SEALS}sync_interval = {interval}\n")
        daemon.call("Reload")
        ask(daemon)
        synced, seq = last_synced(daemon), records(daemon, kind)[-1]["seq"]
        assert wait_for(lambda seq=seq: last_synced(daemon) >= seq) if interval else synced >= seq


@pytest.mark.parametrize("loss", ["tail", "block", "synced", "edit"])
def test_a_power_loss_excuses_only_what_was_not_synced(start, loss):
    daemon = start(NO_SEALS + "sync_interval = 60\n")
    daemon.llmctl("audit", "checkpoint")
    [path] = files(daemon.home)
    n_synced = path.stat().st_size
    ask(daemon)
    n_records = len(records(daemon))
    daemon.kill()
    change_head(daemon.home, BOOT, b"another boot")

    data = path.read_bytes()
    kept = {
        "tail": data[: n_synced + 50],
        "block": data[: n_synced + 50] + bytes(100) + data[n_synced + 150 :],
        "synced": data[: n_synced - 50],
        "edit": data.replace(b'"outcome":"stop"', b'"outcome":"stip"'),
    }
    path.write_bytes(kept[loss])
    if loss in ["tail", "block"]:
        assert verify(daemon)["ok"]
        [recovery] = verify(daemon.start())["events"]
        assert (recovery["cause"], recovery["lost"], recovery["torn_bytes"]) == (
            "reboot",
            2,
            len(kept[loss]) - n_synced,
        )
        assert verify(daemon)["ok"]
    else:
        assert fault(daemon) == fault(daemon.start()) == ("edited", n_records - 2 * (loss == "synced"))


def test_nothing_is_done_without_a_record(start, provider):
    daemon = start()
    hold = Hold()
    provider.script("Hel", hold, "lo.")
    running = daemon.submit(model="up/m", prompt="Hi")
    read_until(running, "text")
    # Part of the next record fits.
    limit, unlimited = files(daemon.home)[0].stat().st_size + 40, resource.RLIM_INFINITY
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (limit, unlimited))

    error = refusal(ask, daemon)
    assert error.name == "DiskFull" and "cannot write its audit log (File too large)" in error.message
    assert "audit log" in Web(daemon, unix=True).call(CHAT, chat(model="up/m")).error(507)["message"]
    assert "audit log" in refusal(daemon.call, "CreateKey", name="k").message and len(provider.requests) == 1
    hold.release()
    assert Answer(running).text == "lo."
    assert daemon.call("ListKeys") == {"keys": []} and verify(daemon)["ok"] and not records(daemon, "end")

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: on_disk(daemon.home)[-1]["kind"] == "outage")
    [end], [outage] = records(daemon, "end"), records(daemon, "outage")
    assert end["outcome"] == "stop" and outage["unwritten"] == 3
    assert ask(daemon) == "Hello." and verify(daemon)["events"] == [outage]


def test_llmd_starts_without_its_log_and_serves_once_it_has_it(start):
    daemon = start()
    daemon.stop()
    (daemon.home / "audit").rename(daemon.home / "aside")
    (daemon.home / "audit").touch()
    assert "cannot write its audit log (Not a directory)" in refusal(ask, daemon.start()).message
    # In one step, since a folder that is absent for a moment would count as removed.
    (daemon.home / "link").symlink_to("aside")
    (daemon.home / "link").replace(daemon.home / "audit")
    assert ask(daemon) == "Hello." and verify(daemon)["ok"]


def test_a_full_disk(start, provider, tmp_path):
    require_mount_namespace()
    mount = "mount -t tmpfs -o size=512K,X-mount.mkdir none $LLMD_HOME/audit"
    config = NO_SEALS + "[rule all]\naudit_content = yes\n"
    daemon = start(config, prelude=f"""exec unshare --mount sh -ec '{mount}; exec "$@"' sh "$@" """)
    folder = Path(f"/proc/{daemon.process.pid}/root{daemon.home}/audit")
    key = export(daemon, "key", tmp_path / "key")
    hold = Hold()
    provider.script(hold, "Late.")
    running = daemon.submit(model="up/m", prompt="Hi")
    assert hold.reached.wait(60)

    def fill():
        with open(folder / "other", "ab", buffering=0) as file, pytest.raises(OSError, match="No space"):
            while True:
                file.write(bytes(4096))

    def ask_until_refused():
        for size in [20000, 1]:
            error = refusal(lambda size=size: [daemon.ask("x" * size, model="up/m") for _ in range(1000)])
            assert error.name == "DiskFull" and "No space left on device" in error.message

    fill()
    ask_until_refused()
    # What was under way is closed, and an admin can still act.
    hold.release()
    request_id = Answer(running).events[0]["id"]
    assert records(daemon, "end", id=request_id)[0]["content"] == {"answer": "Late."}
    daemon.llmctl("alias", "big", "up/m")
    assert refusal(ask, daemon).name == "DiskFull"
    os.unlink(folder / "other")
    assert daemon.ask("x" * 100000, model="up/m").text == "Hello."

    fill()
    ask_until_refused()
    daemon.llmctl("audit", "rotate")
    fill()
    assert "Pruned" in daemon.llmctl("audit", "prune", "--until", "now").stdout
    assert ask(daemon) == "Hello." and verify(daemon, "--key", key)["pruned"] > 0


def test_records_that_cannot_be_written_do_not_pile_up(start, provider):
    daemon = start(NO_SEALS + "queue_size = 4K\n")
    holds = [Hold(), Hold()]
    with ExitStack() as stack:
        for hold in holds:
            provider.script(hold, "Late.")
            hold.call = stack.enter_context(closing(daemon.submit(model="up/m", prompt="Hi")))
            assert hold.reached.wait(60)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))
        for hold in holds:
            hold.release()
            Answer(hold.call)
    error = refusal(ask, daemon)
    assert error.name == "Busy" and "queue_size" in error.message
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert len(records(daemon, "end")) == 2 and ask(daemon) == "Hello."
