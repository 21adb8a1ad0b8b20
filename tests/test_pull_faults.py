"""Pulls that meet trouble: broken transfers, a killed daemon, a caller who leaves, a rival and a full disk."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
import tiny
from harness import CallError, require_mount_namespace, wait_for
from mock_hub import MockHub
from pulling import Store, isolated_environment, sha256

AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def hub(weights):
    with MockHub() as hub:
        hub.add("o/r", {"m.gguf": weights})
        yield hub


def ranges(hub):
    return [seen.headers.get("range") for seen in hub.downloads()]


def stall(store, hub, offset, source="o/r"):
    """Starts a pull, and returns its call once `offset` bytes are on the disk."""
    hub.spoil("m.gguf", stall_at=offset)
    call = store.daemon.open("Pull", more=True, source=source)
    wait_for(lambda: offset in [path.stat().st_size for path in store.staged()])
    return call


def helpers(daemon):
    """The folders in /proc of the llmd-hub processes of this daemon's installation."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "exe").readlink() == daemon.prefix / "lib/llmd/llmd-hub":
                found.append(process)
    return found


def interrupt(store, hub, offset):
    call = stall(store, hub, offset)
    assert len(helpers(store.daemon)) == 2
    store.daemon.kill()
    call.close()
    wait_for(lambda: not helpers(store.daemon))
    store.daemon.start()
    wait_for(lambda: not any(store.folder("models").iterdir()))
    assert store.models() == {}


@pytest.mark.parametrize("fault", [{}, {"ignore_range": True}, {"range_shift": 7}, {"status": 416}], ids=str)
def test_a_download_survives_a_killed_daemon(store, hub, weights, fault):
    offset = len(weights) * 2 // 5
    interrupt(store, hub, offset)
    hub.spoil("m.gguf", **fault)
    store.pull("hf.co/o/r")
    starts_again = "range_shift" in fault or "status" in fault
    assert ranges(hub) == [None, f"bytes={offset}-"] + [None] * starts_again
    assert store.content("o/r") == weights and store.models()["o/r"]["digest"] == sha256(weights)


@pytest.mark.parametrize("which", [0, 1], ids=["parent", "confined"])
def test_a_killed_download_is_reported_and_goes_on_later(store, hub, weights, which):
    call, pid = stall(store, hub, 5000), store.daemon.process.pid
    for _ in range(which + 1):
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    os.kill(pid, signal.SIGKILL)
    with pytest.raises(CallError, match="SIGKILL"):
        list(call)
    wait_for(lambda: not helpers(store.daemon) and not any(store.folder("models").iterdir()))
    store.pull("o/r")
    assert store.content("o/r") == weights and ranges(hub)[-1] == "bytes=5000-"


def test_a_damaged_beginning_is_fetched_again(store, hub, weights):
    interrupt(store, hub, 5000)
    store.staged()[0].write_bytes(bytes(5000))
    store.pull("o/r")
    assert ranges(hub) == [None, "bytes=5000-", None] and store.content("o/r") == weights


def test_a_cut_connection_goes_on(store, hub, weights):
    hub.spoil("m.gguf", cut_at=1000)
    hub.spoil("m.gguf", status=503, headers=AT_ONCE, times=5)
    hub.spoil("m.gguf", cut_at=9000)
    hub.spoil("m.gguf", status=429, headers={"RateLimit": '"resolvers";r=0;t=0'}, times=5)
    store.pull("o/r")
    assert ranges(hub) == [None] + ["bytes=1000-"] * 6 + ["bytes=9000-"] * 6
    assert store.content("o/r") == weights


def test_a_stalled_connection_is_replaced(start_daemon, hub, weights, tmp_path):
    store = Store(start_daemon("[hub]\nstall_timeout = 1s\n", env=isolated_environment(tmp_path, hub.url)))
    hub.spoil("m.gguf", stall_at=0)
    store.pull("o/r")
    # On a busy machine the second connection can seem stalled too.
    assert len(hub.downloads()) >= 2 and store.content("o/r") == weights


def test_retries_are_bounded(store, hub):
    hub.spoil("m.gguf", cut_at=1000)
    hub.spoil("m.gguf", status=500, headers=AT_ONCE, times=6)
    assert "status 500" in store.refuse("o/r", resumable=True) and len(hub.downloads()) == 7

    hub.spoil("m.gguf", status=429, headers={"Retry-After": "900"})
    with pytest.raises(CallError, match="Busy.*900 seconds") as refusal:
        list(store.daemon.open("Pull", more=True, source="o/r"))
    assert refusal.value.parameters["retry_after"] == 900

    hub.spoil("m.gguf", status=302, headers={"Location": "m.gguf"}, times=10)
    assert "redirects" in store.refuse("o/r", resumable=True)
    hub.spoil("m.gguf", status=302, headers={"Location": "file:///nowhere"})
    assert "not http or https" in store.refuse("o/r", resumable=True)
    hub.repositories["o/r"].token = "needed"
    assert "not found" in store.refuse("o/r", resumable=True)


def test_a_signed_link_is_followed_as_it_is(store, hub):
    link = "m.gguf?disposition=inline%3b+filename*%3D&Signature=a%7Eb~__"
    hub.spoil("m.gguf", status=302, headers={"Location": link})
    store.pull("o/r")
    assert hub.cdn_requests[-1].target.endswith(link)


def test_a_hub_that_is_away(store):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert f"cannot fetch o/r from {url}" in store.refuse("o/r", env={"HF_ENDPOINT": url})


def test_wrong_bytes_are_refused(store, hub, weights, tmp_path):
    hub.spoil("m.gguf", flip_at=len(weights) - 1)
    assert "m.gguf arrived damaged" in store.refuse("o/r")
    hub.spoil("m.gguf", extra=b"more")
    assert "more of m.gguf" in store.refuse("o/r")
    store.pull("o/r")

    hub.add("o/checkpoint", tiny.build("qwen2").write(tmp_path / "c"))
    hub.spoil("config.json", flip_at=3)
    assert "config.json arrived damaged" in store.refuse("o/checkpoint")
    store.pull("o/checkpoint")


def test_the_download_is_confined(store, hub):
    call = stall(store, hub, 5000)
    statuses = [(process / "status").read_text() for process in helpers(store.daemon)]
    (download,) = [status for status in statuses if f"PPid:\t{store.daemon.process.pid}\n" not in status]
    assert all(line in download for line in ["Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000000"])
    call.close()
    wait_for(lambda: not helpers(store.daemon))


def test_hanging_up_cancels(store, hub):
    stall(store, hub, 5000).close()
    wait_for(lambda: not helpers(store.daemon))
    store.check_tidy()
    assert store.models() == {}
    store.pull("o/r")
    assert ranges(hub) == [None, "bytes=5000-"]


def test_two_pulls_of_one_source_take_turns(store, hub, weights):
    first = stall(store, hub, 5000)
    second = store.daemon.open("Pull", more=True, source="hf.co/o/r:latest", name="twin")
    assert next(second)["progress"]["status"].startswith("waiting")
    hub.release()
    assert [list(call)[-1]["models"][0]["name"] for call in (first, second)] == ["o/r", "twin"]
    assert store.content("o/r") == store.content("twin") == weights
    store.check_tidy()


def test_stale_downloads_are_removed_but_not_live_ones(store, hub, weights):
    def age():
        (part,) = store.staged()
        os.utime(part.parent, (time.time() - 8 * 86400,) * 2)

    hub.add("o/other", {"other.gguf": weights})
    call = stall(store, hub, 5000)
    age()
    store.daemon.llmctl("pull", "o/other")
    call.close()
    wait_for(lambda: not helpers(store.daemon))
    age()
    store.pull("o/other")


def test_writes_that_fail(store, hub, weights, tiny_gguf, tmp_path):
    checkpoint = tiny.build("qwen2").write(tmp_path / "c")
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(store.daemon.process.pid, resource.RLIMIT_FSIZE, (len(weights) // 2, unlimited))
    for source in ["o/r", tiny_gguf, checkpoint]:
        assert "disk is full" in store.refuse(source)
    resource.prlimit(store.daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    store.pull("o/r")


@pytest.fixture
def cramped(start_daemon, hub, tmp_path):
    """cramped(staging=, models=) gives a Store whose two folders are file systems of so many bytes."""
    require_mount_namespace()

    def start(**sizes):
        mounts = [f"mount -t tmpfs -o size={size},X-mount.mkdir none $LLMD_HOME/{name}" for name, size in sizes.items()]
        prelude = f"""exec unshare --mount sh -ec '{"; ".join(mounts)}; exec "$@"' sh "$@" """
        return Store(start_daemon(env=isolated_environment(tmp_path, hub.url), prelude=prelude))

    return start


def test_a_small_disk(cramped, hub, weights, tiny_gguf, tmp_path):
    store = cramped(staging=len(weights) // 2, models=len(weights) // 2)
    assert "is free" in store.refuse("o/r") and hub.downloads() == []
    assert "is free" in store.refuse(tiny_gguf)

    # There is room for the model at F16, but not for its quantized copy too.
    store = cramped(staging=len(weights) * 2, models=len(weights) * 5 // 4)
    assert "disk" in store.refuse(tiny.build("qwen2").write(tmp_path / "c"))
    # The kernel lets go of a sandbox's files a little after its process has ended.
    wait_for(lambda: shutil.disk_usage(store.folder("models")).used == 0)
    store.pull("o/r")
