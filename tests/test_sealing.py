"""`llmctl seal` and `unseal`, and the engine that runs a sealed model."""

import ctypes
import ctypes.util
import fcntl
import hashlib
import json
import os
import re
import resource
import shutil
import signal
import stat
import tempfile
from pathlib import Path

import pytest
import tiny
from harness import Identity, letters, needs_root, refusal, wait_for
from pulling import Store, rewrite_gguf
from web import ONE_THREAD

HEADER, CHUNK, TAG = 96, 1 << 20, 17


@pytest.fixture(scope="module")
def plain(scratch):
    """A model of three chunks."""
    path = tiny.build("qwen2", intermediate_size=3072).write_gguf(scratch / "to-seal.gguf")
    assert 2 * CHUNK < path.stat().st_size < 3 * CHUNK
    path.chmod(0o644)
    return path


@pytest.fixture
def keys(scratch):
    """A folder outside the daemon's home."""
    path = Path(tempfile.mkdtemp(dir=scratch))
    path.chmod(0o755)
    return path


class Vault(Store):
    """A daemon that has `source` in its store as "m", and a key that is not used yet."""

    def __init__(self, daemon, source, keys):
        super().__init__(daemon)
        self.key = keys / "key"
        daemon.llmctl("pull", source, "--name", "m")
        daemon.llmctl("seal", "--new-key", self.key)

    def seal(self):
        self.daemon.llmctl("seal", "m", "--key-file", self.key)
        return self

    def fail(self, *arguments):
        result = self.daemon.llmctl(*arguments, check=False)
        assert result.returncode == 1, result.stdout
        return result.stderr.splitlines()[-1]

    def answer(self):
        return self.daemon.ask(letters(1, 600), model="m", temperature=0, max_tokens=16).text

    def stored(self):
        return [path for path in self.daemon.home.rglob("*") if path.is_file()]

    def helper(self):
        pid = self.daemon.process.pid
        return next(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()), None)


@pytest.fixture
def open_vault(start_daemon, plain, keys):
    return lambda settings="", source=plain, **options: Vault(
        start_daemon(ONE_THREAD + settings, **options), source, keys
    )


def holders(paths, needles):
    return [path for path in paths if any(needle in path.read_bytes() for needle in needles)]


def samples(content):
    """From all over a model's weights."""
    return [content[at : at + 48] for at in range(100000, len(content) - 100000, 100000)]


def spellings(key):
    return [key.read_bytes().strip(), bytes.fromhex(key.read_text())]


def rewrite(path, content):
    path.unlink()
    path.write_bytes(content)


def test_a_sealed_model_answers_the_same_and_leaves_nothing_plain(open_vault, plain, tiny_gguf):
    vault = open_vault("disk_cache = 64M\n")
    daemon, content = vault.daemon, plain.read_bytes()
    daemon.add_model(tiny_gguf, "younger")
    daemon.llmctl("alias", "other", "m")
    expected = vault.answer()
    daemon.llmctl("unload", "m")
    daemon.llmctl("load", "m")
    before = vault.models()["m"]
    assert holders(vault.stored(), samples(content)) and list(daemon.home.glob("cache/*/*"))

    assert daemon.llmctl("seal", "other", "--key-file", vault.key.name, cwd=vault.key.parent).stdout == "m is sealed\n"
    assert vault.models()["m"] == before | {"sealed": True, "loaded": False} and daemon.engine() is None
    assert daemon.call("ListModels")["default"] == "m"
    assert ", sealed" in daemon.llmctl("list").stdout and re.search("Sealed +yes", daemon.llmctl("show", "m").stdout)
    assert vault.answer() == expected and daemon.engine()["memory"] > len(content)

    vault.check_tidy()
    daemon.stop()
    assert holders([*vault.stored(), daemon.log], samples(content) + spellings(vault.key)) == []
    assert list(daemon.home.glob("cache/*")) == []
    daemon.start()
    assert daemon.call("ListModels")["default"] == "m"

    assert json.loads(daemon.llmctl("unseal", "m", "--json").stdout)["sealed"] is False
    assert vault.content("m") == content and vault.answer() == expected
    vault.check_tidy()


def test_the_format_is_as_documented(open_vault, plain):
    """Files that users have must open for ever, so this reads one from docs/sealing.md alone."""
    vault = open_vault().seal()
    sodium, sealed, key = ctypes.CDLL(ctypes.util.find_library("sodium")), vault.content("m"), spellings(vault.key)[1]
    assert stat.S_IMODE(vault.key.stat().st_mode) == 0o600 and sodium.sodium_init() >= 0

    def subkey(number):
        return hashlib.blake2b(key=key, salt=bytes([number]), person=b"llmdseal", digest_size=32).digest()

    def hashed(data, key=b""):
        return hashlib.blake2b(data, key=key, digest_size=16).digest()

    assert sealed[:24] == b"llmd sealed 1\n\0\0" + plain.stat().st_size.to_bytes(8, "little")
    assert sealed[24:40] == hashed(f"{vault.models()['m']['digest']} 0".encode())
    assert sealed[64:96] == hashed(sealed[:64], subkey(2)) + hashed(sealed[:80])

    state, content, size = ctypes.create_string_buffer(128), b"", ctypes.c_ulonglong
    sodium.crypto_secretstream_xchacha20poly1305_init_pull(state, sealed[40:64], subkey(1))
    for at in range(HEADER, len(sealed), CHUNK + TAG):
        chunk = sealed[at : at + CHUNK + TAG]
        out, pull = ctypes.create_string_buffer(len(chunk) - TAG), sodium.crypto_secretstream_xchacha20poly1305_pull
        assert pull(state, out, None, None, chunk, size(len(chunk)), None, size(0)) == 0
        content += out.raw
    assert content == plain.read_bytes()


def test_every_kind_of_damage_is_named(open_vault):
    vault = open_vault().seal()
    (path,), good = vault.files("m"), vault.content("m")
    first, second, third = (good[at : at + CHUNK + TAG] for at in range(HEADER, len(good), CHUNK + TAG))

    def flipped(at):
        return good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]

    cases = [(flipped(at), "damaged in its header") for at in [16, 24, 40, 64, 95]]
    cases += [(flipped(at), "tampered with") for at in [HEADER, CHUNK * 3 // 2, len(good) - 1]]
    cases += [(good[:length], "is cut short") for length in [0, 50, HEADER, HEADER + CHUNK + TAG, len(good) - 1]]
    cases += [(good + b"\0", "is too long"), (good[:HEADER] + second + first + third, "tampered with")]
    cases += [(good.replace(b"sealed 1", b"sealed 2", 1), "a newer llmd")]
    for content, message in cases:
        rewrite(path, content)
        assert message in vault.fail("unseal", "m")
        assert list(path.parent.parent.iterdir()) == [path.parent]

    rewrite(path, flipped(len(good) - 1))
    assert re.search("cannot load 'm': .* tampered with", refusal(vault.answer).message)
    rewrite(path, good)
    assert vault.answer()


def test_a_missing_wrong_or_moved_key(open_vault, keys):
    vault = open_vault().seal()
    text, moved = vault.key.read_text(), keys / "moved"
    vault.key.unlink()
    assert f"cannot read the key in {vault.key}: No such file" in refusal(vault.answer).message
    vault.key.write_text("ab" * 32)
    assert "is not the one that the model was sealed with" in refusal(vault.answer).message
    assert "is not the one" in vault.fail("seal", "m", "--key-file", vault.key)

    for content in [b"", b"correct horse battery staple 123", text[:62].encode(), text.encode() * 2, b"0" * 5000]:
        moved.write_bytes(content)
        assert "holds no key" in vault.fail("unseal", "m", "--key-file", moved)
    for content in [bytes.fromhex(text), f"{text.upper().strip()}\r\n\r\n".encode("utf-8-sig")]:
        moved.write_bytes(content)
        vault.daemon.llmctl("seal", "m", "--key-file", moved)
        assert vault.answer()
    vault.check_tidy()


def test_the_key_can_be_a_credential(open_vault, keys):
    vault = open_vault(env={"CREDENTIALS_DIRECTORY": str(keys)})
    assert "add LoadCredential=absent:FILE" in vault.fail("seal", "m", "--credential", "absent")
    assert "must be a name" in vault.fail("seal", "m", "--credential", f"../{keys.name}/key")
    vault.daemon.llmctl("seal", "m", "--credential", "key")
    assert vault.answer()

    vault.daemon.stop()
    del vault.daemon.env["CREDENTIALS_DIRECTORY"]
    vault.daemon.start()
    assert "llmd has no credential 'key'" in refusal(vault.answer).message


def test_refusals(open_vault, plain, provider):
    vault = open_vault("[model m]\nrpc = 127.0.0.1:1\n")
    key, secret = vault.key, vault.key.read_text().strip()
    vault.daemon.add_model(plain, "there")
    provider.add_to(vault.daemon)
    inside = Path(shutil.copy(key, vault.files("m")[0].parent))
    for arguments, message in [
        (["seal", "there", "--key-file", key], "it is used in place"),
        (["seal", "up/any", "--key-file", key], "runs on the provider"),
        (["seal", "absent", "--key-file", key], "not found"),
        (["seal", "m"], "name the key"),
        (["seal"], "name a model to seal"),
        (["seal", "m", "--key-file", key, "--credential", "key"], "not both"),
        (["seal", "m", "--key-file", key.parent], "not a regular file"),
        (["seal", "m", "--key-file", inside], "move the key out"),
        (["seal", "m", "--key-file", secret], "cannot find the file"),
        (["seal", "m", "--credential", secret], "not the key itself"),
        (["seal", "m", "--new-key", key], "never overwritten"),
        (["unseal", "m"], "is not sealed"),
    ]:
        line = vault.fail(*arguments)
        assert message in line and secret not in line
    assert key.read_text().strip() == secret and vault.content("m") == plain.read_bytes()
    assert list((vault.daemon.home / "models").iterdir()) == [vault.files("m")[0].parent]

    assert "sealed already" in vault.seal().fail("seal", "m")
    assert "would cross the network" in refusal(vault.answer).message


def test_split_files_are_bound_to_their_places(open_vault, plain, tmp_path):
    vault = open_vault(source=rewrite_gguf(plain, tmp_path / "split.gguf", n_parts=3)[0])
    expected, content = vault.answer(), vault.content("m")
    assert vault.seal().answer() == expected
    _, second, third = vault.files("m")

    def swap():
        for old, new in [(second, second.with_name("x")), (third, second), (second.with_name("x"), third)]:
            old.rename(new)

    swap()
    assert "another part" in vault.fail("unseal", "m")
    swap()
    vault.daemon.llmctl("unseal", "m")
    assert vault.content("m") == content


def test_an_encoder_can_be_sealed(open_vault, tmp_path):
    vault = open_vault(source=tiny.build("bert-reranker").write_gguf(tmp_path / "ranker.gguf"))

    def scores():
        return vault.daemon.ask(model="m", task="rerank", query="river", input=["a boat"]).of_type("score")

    expected = scores()
    vault.seal()
    assert scores() == expected != []


def test_pulling_again_keeps_it_sealed_and_tune_and_rm_work(open_vault, tiny_gguf, keys):
    vault = open_vault("batch = 128\nblas = no\nflash_attention = yes\n").seal()
    vault.key.rename(keys / "away")
    assert "must seal the new one: llmd, as uid" in vault.refuse(tiny_gguf, "--name", "m")
    (keys / "away").rename(vault.key)

    vault.pull(tiny_gguf, "--name", "m")
    assert vault.models()["m"]["sealed"] and vault.models()["m"]["size"] == tiny_gguf.stat().st_size
    assert holders(vault.stored(), samples(tiny_gguf.read_bytes())) == []
    assert vault.daemon.llmctl("tune", "m").stdout.startswith("Using")
    vault.daemon.llmctl("rm", "m")
    assert list((vault.daemon.home / "models").iterdir()) == []


def test_a_start_removes_what_a_crash_left_but_never_the_only_copy(open_vault, tmp_path):
    vault = open_vault()
    daemon, folder = vault.daemon, vault.files("m")[0].parent
    shutil.copytree(folder, tmp_path / "plain")
    shutil.copy(daemon.home / "llmd.db", tmp_path)
    twin = vault.seal().files("m")[0].parent

    def restart_after(*steps):
        daemon.kill()
        for function, *arguments in steps:
            function(*arguments)
        daemon.start()
        # This waits for the disk thread.
        daemon.llmctl("alias", "other", "m")
        return set(folder.parent.iterdir())

    # Killed just after the switch; then a database from before it; then killed just before the switch.
    assert restart_after((shutil.copytree, tmp_path / "plain", folder)) == {twin}
    assert restart_after((shutil.copy, tmp_path / "llmd.db", daemon.home)) == {twin}
    assert "File exists" in vault.fail("seal", "m", "--key-file", vault.key) and list(twin.iterdir())
    assert restart_after((shutil.copytree, tmp_path / "plain", folder)) == {folder}
    assert vault.answer()


@pytest.mark.parametrize("ending", ["hang-up", "helper killed", "daemon killed", "model removed"])
def test_an_interrupted_seal_leaves_the_model_as_it_was(open_vault, plain, prefix, tmp_path, ending):
    vault = open_vault()
    daemon = vault.daemon
    daemon.stop()
    # An installation whose helper is never done, and ends when it is told to.
    shutil.copytree(
        prefix, tmp_path / "slow", symlinks=True, ignore=shutil.ignore_patterns("runtime", "llmd-*", "share")
    )
    (tmp_path / "slow/lib/llmd/llmd-hub").write_text("#!/bin/sh\nexec cat <&3 >/dev/null\n")
    (tmp_path / "slow/lib/llmd/llmd-hub").chmod(0o755)
    daemon.prefix = tmp_path / "slow"
    daemon.start()

    call = daemon.open("SealModel", more=True, model="m", key_file=str(vault.key))
    helper = wait_for(vault.helper)
    (next(daemon.home.glob("models/*.sealed")) / "model.gguf.sealed").write_text("begun")
    assert "try again later" in vault.fail("seal", "m", "--key-file", vault.key)

    if ending == "model removed":
        daemon.llmctl("rm", "m")
    if ending == "daemon killed":
        daemon.kill()
        daemon.start()
    elif ending != "hang-up":
        os.kill(helper, signal.SIGKILL)
        assert ("SIGKILL" if ending == "helper killed" else "removed or replaced") in refusal(list, call).message
    call.close()
    wait_for(lambda: not list(daemon.home.glob("models/*.sealed")))
    vault.check_tidy()
    assert ending == "model removed" or vault.content("m") == plain.read_bytes()


def test_a_full_disk_leaves_the_model_as_it_was(open_vault, plain):
    vault = open_vault()
    resource.prlimit(vault.daemon.process.pid, resource.RLIMIT_FSIZE, (CHUNK * 3 // 2,) * 2)
    assert "the disk is full" in vault.fail("seal", "m", "--key-file", vault.key)
    vault.check_tidy()
    assert vault.content("m") == plain.read_bytes()


def writable_memory(pid):
    """But for a sanitizer's vast and empty ranges."""
    ranges = re.findall(r"(?m)^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text())
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in ((int(start, 16), int(end, 16)) for start, end in ranges):
            if end - start <= 32 << 20:
                yield os.pread(memory.fileno(), end - start, start)


@needs_root
def test_the_engine_is_closed_to_its_own_uid_and_has_no_key(open_vault, plain):
    owner = Identity(41010)
    prelude = (
        f'chown {owner.uid} "$LLMD_HOME"; exec setpriv --reuid {owner.uid} --regid {owner.uid} --clear-groups "$@"'
    )
    vault = open_vault(prelude=prelude)

    def can_open(name):
        script = f"exec 9< /proc/{vault.daemon.engine()['pid']}/{name}"
        return vault.daemon.run("sh", "-c", script, identity=owner, check=False).returncode == 0

    vault.answer()
    assert can_open("fd") and can_open("environ")
    assert "only admins" in vault.daemon.llmctl("unseal", "m", identity=Identity(41011), check=False).stderr
    message = vault.fail("seal", "m", "--key-file", vault.key)
    assert f"as uid {owner.uid}, cannot read the key" in message and "chown" in message
    os.chown(vault.key, owner.uid, owner.uid)
    vault.seal().answer()

    process = Path(f"/proc/{vault.daemon.engine()['pid']}")
    (link,) = (link for link in (process / "fd").iterdir() if "memfd:llmd-sealed" in os.readlink(link))
    assert not any(map(can_open, ["mem", "fd", f"fd/{link.name}", "environ", "map_files"]))
    assert "Seccomp:\t2" in (process / "status").read_text()
    with link.open("rb") as file:
        wanted = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL
        assert fcntl.fcntl(file, fcntl.F_GET_SEALS) & wanted == wanted and file.read() == plain.read_bytes()

    # The path is found, so the key would be.
    needles = [*spellings(vault.key), str(vault.key).encode()]
    for pid in [process.name, vault.daemon.process.pid]:
        assert {needle for block in writable_memory(pid) for needle in needles if needle in block} == {needles[-1]}
