"""`llmctl audit verify` finds every change to the audit log, and no restart hides one."""

import json
import random
import shutil
import struct
import tempfile
from itertools import pairwise, permutations
from pathlib import Path

import pytest
from auditing import (
    WRITTEN,
    change_head,
    export,
    fault,
    files,
    is_signed,
    key_pair,
    lines,
    on_disk,
    rechain,
    records,
    spell,
    stored_seeds,
    verify,
)
from harness import Daemon, is_sanitized, refusal, wait_for

SMALL = "[audit]\nseal_interval = 1d\nseal_records = 5\nfile_size = 6K\n"


def add_records(daemon, count):
    """Refusals are the cheapest."""
    for n in range(count):
        refusal(daemon.ask, "Hi", model=f"absent{n}")
    records(daemon, last=0)


@pytest.fixture(scope="module")
def original(start_module_daemon, scratch):
    """A stopped home with several files and epochs, and beside it its exported key and last checkpoint."""
    daemon = start_module_daemon(SMALL)
    add_records(daemon, 30)
    daemon.stop()
    folder = Path(tempfile.mkdtemp(dir=scratch))
    daemon.key, daemon.checkpoint = (export(daemon, what, folder / what) for what in ["key", "checkpoint"])
    return daemon


@pytest.fixture
def copy(original, scratch):
    """A copy of that home, which a test may change and start."""
    daemon = Daemon(original.prefix, Path(tempfile.mkdtemp(dir=scratch)))
    shutil.copytree(original.home, daemon.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sock"))
    yield daemon
    daemon.stop()


def test_the_format_is_as_documented(original):
    prev, key = "0" * 64, json.loads(original.key.read_text())["key"]
    for seq, line in enumerate((line for path in files(original.home) for line in lines(path)), 1):
        record = json.loads(line)
        assert record["seq"] == seq and spell(record, prev) == line
        if record["kind"] == "seal":
            assert is_signed(line, key)
            key = record["next_key"]
        prev = record["hash"]

    seals = [record for record in on_disk(original.home) if record["kind"] == "seal"]
    assert {seal["reason"] for seal in seals} >= {"new", "count", "stop"}
    assert max(b["seq"] - a["seq"] for a, b in pairwise(seals)) == 6 and len(files(original.home)) > 2
    assert all(json.loads(lines(path)[-1])["kind"] == "seal" for path in files(original.home))
    # No key that has signed is left.
    held = [key_pair(seed)[0] for seed in stored_seeds(original.home)]
    assert held[0] == key and held[1] not in [seal["next_key"] for seal in seals]
    assert len({seal["next_key"] for seal in seals}) == len(seals)

    report = verify(original, "--key", original.key, "--checkpoint", original.checkpoint)
    assert (report["ok"], report["records"], report["unsealed"], report["seals"]) == (True, seq, 0, len(seals))


def change_at_random(home, rng):
    """Returns the number of the first record that is not as it was."""
    path = rng.choice(files(home))
    old, first = lines(path), int(path.stem)
    new, at = list(old), rng.randrange(len(old))
    line, cut = old[at], rng.randrange(len(old[at]))
    match rng.choice(["flip", "flip", "insert", "delete", "remove", "repeat", "swap", "truncate", "unlink"]):
        case "flip":
            new[at] = line[:cut] + bytes([line[cut] ^ 1 << rng.randrange(8)]) + line[cut + 1 :]
        case "insert":
            new[at] = line[:cut] + b" " + line[cut:]
        case "delete":
            new[at] = line[:cut] + line[cut + 1 :]
        case "remove":
            del new[at]
        case "repeat":
            new.insert(rng.randint(at + 1, len(old)), line)
        case "swap" if len(old) > 1:
            other = rng.choice([i for i in range(len(old)) if i != at])
            new[at], new[other], at = old[other], line, min(at, other)
        case "truncate":
            new[at:] = [line[:cut]]
        case _:
            path.unlink()
            return first
    path.write_bytes(b"".join(new))
    return first + at


def restore(copy, original):
    shutil.rmtree(copy.home / "audit")
    shutil.copytree(original.home / "audit", copy.home / "audit")


def test_any_single_change_is_found_and_named(copy, original):
    for seed in range(24 if is_sanitized() else 150):
        seq = change_at_random(copy.home, random.Random(seed))
        # As a home, and as a copy of the folder alone.
        arguments = [copy.home / "audit", "--checkpoint", original.checkpoint] if seed % 2 else []
        assert fault(copy, *arguments)[1] == seq, seed
        restore(copy, original)
    assert verify(copy)["ok"]


def test_a_rewritten_chain_is_found_even_with_the_keys_on_the_disk(copy, original):
    everything = on_disk(original.home)
    for seed in range(30):
        rng = random.Random(seed)
        victim = rng.choice([record for record in everything if record["kind"] != "seal"])
        forged = rng.choice([[victim | {"user": "someone"}], [], [victim, victim]])
        stolen = rng.choice([None, *stored_seeds(copy.home)])
        rechain(copy.home, lambda r, victim=victim, forged=forged: forged if r == victim else [r], stolen)
        found = verify(copy, copy.home / "audit", "--key", original.key)["fault"]
        assert found["problem"] == "rewritten" and found["seq"] <= victim["seq"] <= found["through"] < found["seq"] + 7
        restore(copy, original)


def test_sealed_history_cannot_be_passed_off_as_an_unsealed_tail(copy, original):
    rechain(copy.home, lambda record: [] if record["kind"] == "seal" and record["seq"] > 7 else [record])
    log, path = on_disk(copy.home), files(copy.home)[-1]
    hashes = bytes.fromhex(log[-1]["hash"] + log[6]["next_key"])
    change_head(
        copy.home, WRITTEN, struct.pack("<qq64sqq", len(log), 7, hashes, int(path.stem), path.stat().st_size) * 2
    )

    assert verify(copy, copy.home / "audit", "--key", original.key)["sealed"] == 7
    assert fault(copy, copy.home / "audit", "--checkpoint", original.checkpoint) == ("cut", len(log) + 1)
    assert fault(copy, "--key", original.key) == ("cut", 8)
    assert not verify(copy.start(), "--key", original.key)["ok"]


def test_only_an_exported_key_shows_a_whole_new_log(copy, original):
    rechain(copy.home, lambda record: [record | {"forged": True}], stored_seeds(copy.home)[0])
    assert verify(copy, copy.home / "audit")["ok"]
    assert "Without --key" in copy.llmctl("audit", "verify", copy.home / "audit").stdout
    assert fault(copy, copy.home / "audit", "--key", original.key) == fault(copy) == ("replaced", 1)


def test_a_checkpoint_shows_a_cut_tail_and_a_key_stolen_earlier(copy, original, tmp_path):
    stolen, end = stored_seeds(copy.home)[0], on_disk(copy.home)[-1]["seq"]
    add_records(copy.start(), 8)
    # As an editor on another system would save it.
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_bytes(b"\xef\xbb\xbf" + copy.llmctl("audit", "checkpoint").stdout.encode() + b"\r\n\r\n")
    assert verify(copy, "--checkpoint", checkpoint, "--key", original.key)["unsealed"] == 0
    copy.stop()

    folder = copy.home / "audit"
    rechain(copy.home, lambda record: [record | {"forged": True} if record["seq"] > end else record], stolen)
    assert verify(copy, folder, "--key", original.key)["ok"]
    assert fault(copy, folder, "--checkpoint", checkpoint)[0] == "rewritten"
    for first, second in permutations([checkpoint, original.checkpoint]):
        assert fault(copy, folder, "--checkpoint", first, "--checkpoint", second)[0] == "rewritten"
    restore(copy, original)
    assert verify(copy, folder, "--key", original.key)["ok"]
    assert fault(copy, folder, "--checkpoint", checkpoint) == fault(copy) == ("cut", end + 1)

    for words, reason in [
        (["--checkpoint", original.key], "is not what 'llmctl audit checkpoint' prints"),
        (["--key", copy.home / "llmd.conf"], "is not what 'llmctl audit key' prints"),
    ]:
        assert reason in copy.llmctl("audit", "verify", *words, check=False).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda data: data.replace(b"\n", b"\r\n"), "CR LF"), (lambda data: b"\xef\xbb\xbf" + data, "byte order mark")],
)
def test_a_copy_that_an_editor_has_saved_says_so(copy, change, cause):
    files(copy.home)[0].write_bytes(change(files(copy.home)[0].read_bytes()))
    message = copy.llmctl("audit", "verify", check=False).stderr
    assert cause in message and "record 1 " in message and "0000000000000001.jsonl, line 1" in message


def edit_last(path):
    *earlier, last = lines(path)
    path.write_bytes(b"".join([*earlier, last.replace(b'"time":"2', b'"time":"1')]))


def rehash_last(path):
    *earlier, last = lines(path)
    record = json.loads(last)
    path.write_bytes(b"".join([*earlier, spell(record | {"time": "1" + record["time"][1:]}, record["prev"])]))


TAIL_CHANGES = {
    "edit": edit_last,
    "rehash": rehash_last,
    "remove": lambda path: path.write_bytes(b"".join(lines(path)[:-1])),
    "halve": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "repeat": lambda path: path.write_bytes(path.read_bytes() + lines(path)[-1]),
}


@pytest.mark.parametrize("state", ["running", "killed", "stopped"])
@pytest.mark.parametrize("change", TAIL_CHANGES)
def test_a_change_to_the_last_record_is_found_and_stays_found(start_daemon, state, change):
    daemon = start_daemon("[audit]\nseal_interval = 1d\n")
    add_records(daemon, 3)
    assert "4 of them" in daemon.llmctl("audit", "verify").stdout
    {"running": lambda: None, "killed": daemon.kill, "stopped": daemon.stop}[state]()
    seq = on_disk(daemon.home)[-1]["seq"]

    TAIL_CHANGES[change](files(daemon.home)[0])
    assert fault(daemon)[1] in ([2, seq] if change == "rehash" else [seq])
    add_records(daemon if state == "running" else daemon.start(), 1)
    daemon.stop()
    for arguments in [[], [daemon.home / "audit"]]:
        assert fault(daemon, *arguments)[1] in ([2, seq] if change == "rehash" else [seq])


@pytest.mark.parametrize("running", [True, False])
def test_a_record_that_llmd_did_not_write_is_found(start_daemon, running):
    daemon = start_daemon("[audit]\nseal_interval = 1d\n")
    if not running:
        daemon.stop()
    last = on_disk(daemon.home)[-1]
    with files(daemon.home)[0].open("ab") as file:
        file.write(spell({"v": 1, "seq": last["seq"] + 1, "time": last["time"], "kind": "admin"}, last["hash"]))
    assert fault(daemon) == ("added", last["seq"] + 1)
    add_records(daemon if running else daemon.start(), 1)
    assert fault(daemon) == ("repeated", last["seq"] + 1) and "tampered" in daemon.log.read_text()


@pytest.mark.parametrize("name", ["audit.head", "audit.key", "audit"])
def test_what_was_removed_is_not_made_anew_in_silence(copy, name):
    shutil.move(copy.home / name, copy.home / "gone")
    assert not verify(copy)["ok"]
    add_records(copy.start(), 1)
    [damage] = records(copy, "damage")
    assert ("jsonl was missing" if name == "audit" else name) in damage["message"] and not verify(copy)["ok"]
    copy.stop()
    assert not verify(copy.start())["ok"]

    # This is how an admin starts over.
    copy.stop()
    shutil.rmtree(copy.home / "audit")
    (copy.home / "audit.head").unlink()
    assert verify(copy.start())["records"] == 2


def test_a_copy_of_the_log_alone_passes_only_where_llmd_has_not_run(copy):
    for name in ["audit.head", "audit.key"]:
        (copy.home / name).unlink()
    assert fault(copy)[0] == "damaged"
    (copy.home / "llmd.db").unlink()
    assert "cut short would pass" in copy.llmctl("audit", "verify").stdout


def test_no_record_goes_into_a_file_that_has_been_replaced_or_removed(start_daemon):
    daemon = start_daemon("[audit]\nseal_interval = 1d\n")
    [path] = files(daemon.home)
    Path(shutil.copy(path, daemon.home / "same")).replace(path)
    add_records(daemon, 1)
    assert on_disk(daemon.home)[-1]["kind"] == "refusal" and verify(daemon)["ok"]
    shutil.rmtree(daemon.home / "audit")
    add_records(daemon, 1)
    assert [record["kind"] for record in on_disk(daemon.home)] == ["damage", "refusal"]
    assert fault(daemon) == ("removed", 1)


def test_an_epoch_ends_by_time_and_its_key_is_overwritten(start_daemon):
    daemon = start_daemon("[audit]\nseal_interval = 1\n")
    inode, seeds = (daemon.home / "audit.key").stat().st_ino, stored_seeds(daemon.home)
    add_records(daemon, 1)
    wait_for(lambda: on_disk(daemon.home)[-1].get("reason") == "time")
    wait_for(lambda: seeds[0] not in stored_seeds(daemon.home))
    assert (daemon.home / "audit.key").stat().st_ino == inode and verify(daemon)["unsealed"] == 0


@pytest.mark.parametrize("name", ["audit.head", "audit.key"])
def test_a_newer_format_is_refused_and_left_alone(copy, name):
    newer = (copy.home / name).read_bytes().replace(b" 1\n", b" 2\n", 1)
    (copy.home / name).write_bytes(newer)
    assert "from a newer llmd" in copy.run(copy.prefix / "bin" / "llmd", check=False, timeout=60).stderr
    assert (copy.home / name).read_bytes() == newer


def test_pruning_on_command_keeps_the_way_from_the_exported_key(copy, original):
    old, arguments = files(copy.home), ["--key", original.key, "--checkpoint", original.checkpoint]
    last, following = json.loads(lines(old[1])[-1]), json.loads(lines(old[2])[0])
    copy.start().llmctl("audit", "rotate")
    done = json.loads(copy.llmctl("audit", "prune", "--until", last["time"], "--json").stdout)
    assert (done["files"], done["through"]) == (2, last["seq"]) and files(copy.home)[0] == old[2]
    assert verify(copy, *arguments)["pruned"] == last["seq"] and records(copy)[0] == following
    assert f"Records 1 to {last['seq']}" in copy.llmctl("audit", "verify").stdout
    assert fault(copy, "--since", last["time"])[0] == "pruned" and verify(copy, "--since", "now")["ok"]
    copy.stop()

    # The seals that are left are guarded like any record.
    stub = old[0].with_suffix(".seals")
    kept = lines(stub)
    for changed in [kept[1:], kept[:1] + kept[2:], kept[:-1], [kept[0].replace(b"new", b"old"), *kept[1:]]]:
        stub.write_bytes(b"".join(changed))
        assert not verify(copy, *arguments)["ok"]
    stub.write_bytes(b"".join(kept))

    # Nor can a file be made to look pruned.
    old[2].with_suffix(".seals").write_bytes(b"".join(line for line in lines(old[2]) if b'"kind":"seal"' in line))
    old[2].unlink()
    assert fault(copy, *arguments) == ("removed", following["seq"])


def test_a_backdated_seal_does_not_make_a_pruning_look_old(copy, original):
    folder, last, seed = copy.home / "audit", on_disk(copy.home)[-1], stored_seeds(copy.home)[0]

    def forge(kind, **members):
        nonlocal last
        record = {"v": 1, "seq": last["seq"] + 1, "time": "2001-01-01T00:00:00.000000Z", "kind": kind}
        line = spell(record | members | {"next_key": key_pair(seed)[0], "signature": "00"}, last["hash"], seed)
        last = json.loads(line)
        return line

    for path in files(copy.home):
        path.with_suffix(".seals").write_bytes(b"".join(line for line in lines(path) if b'"kind":"seal"' in line))
        path.unlink()
    with max(folder.iterdir()).open("ab") as file:
        file.write(forge("seal"))
    through = last["seq"]
    (folder / f"{through + 1:016}.jsonl").write_bytes(forge("prune", through=through) + forge("seal"))

    assert verify(copy, folder, "--checkpoint", original.checkpoint)["pruned"] == through
    assert fault(copy, folder, "--since", "2002-01-01") == ("pruned", 1)


def test_retention_by_size_and_by_time(copy, original):
    (copy.home / "llmd.conf").write_text(SMALL + "keep_size = 12K\n")
    add_records(copy.start(), 45)
    end = on_disk(original.home)[-1]["seq"]
    wait_for(lambda: int(files(copy.home)[0].stem) > end)
    copy.stop()
    assert verify(copy, "--checkpoint", original.checkpoint)["pruned"] >= end

    (copy.home / "llmd.conf").write_text("[audit]\nkeep_time = 1s\n")
    add_records(copy.start(), 1)
    wait_for(lambda: not records(copy, "refusal"))
    copy.stop()
    assert verify(copy, "--key", original.key)["ok"]
