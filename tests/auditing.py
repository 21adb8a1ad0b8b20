"""Reads, checks and forges audit logs. The format is worked out here from docs/audit.md, with none of llmd's code."""

import ctypes
import ctypes.util
import hashlib
import json

SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))
# Offsets in audit.head.
BOOT, WRITTEN, SYNCED = 56, 88, 184


def records(daemon, *kinds, identity=None, **query):
    """Through the daemon, which first writes all that it has been told."""
    replies = daemon.open("ReadAudit", more=True, identity=identity, kinds=kinds, **query)
    return [record for reply in replies for record in reply["records"]]


def files(home):
    return sorted((home / "audit").glob("*.jsonl"))


def lines(path):
    return path.read_bytes().splitlines(keepends=True)


def on_disk(home):
    return [json.loads(line) for path in files(home) for line in lines(path) if line.endswith(b"\n")]


def verify(daemon, *arguments):
    """The report, after checking that the exit status and the message agree with it."""
    result = daemon.llmctl("audit", "verify", "--json", *arguments, check=False)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    assert result.stderr == "" if report["ok"] else report["fault"]["message"] in result.stderr
    return report


def fault(daemon, *arguments):
    found = verify(daemon, *arguments).get("fault", {})
    return found.get("problem"), found.get("seq")


def export(daemon, what, path):
    path.write_text(daemon.llmctl("audit", what).stdout)
    return path


def key_pair(seed):
    public, secret = ctypes.create_string_buffer(32), ctypes.create_string_buffer(64)
    SODIUM.crypto_sign_seed_keypair(public, secret, seed)
    return public.raw.hex(), secret.raw


def stored_seeds(home):
    """Of the open epoch and the next: all that someone who takes over the machine gets."""
    data = (home / "audit.key").read_bytes()
    assert len(data) == 88
    return data[24:56], data[56:]


def is_signed(line, key):
    signed, _, rest = line.rpartition(b',"signature":"')
    signature, size = bytes.fromhex(rest[:128].decode()), ctypes.c_ulonglong(len(signed))
    return SODIUM.crypto_sign_verify_detached(signature, signed, size, bytes.fromhex(key)) == 0


def spell(record, prev, seed=None):
    """The line for a record that follows the hash `prev`. With `seed`, a seal is signed anew."""
    members = {name: value for name, value in record.items() if name not in ("next_key", "prev", "signature", "hash")}
    members |= {"next_key": record["next_key"]} if record["kind"] == "seal" else {}
    text = json.dumps(members | {"prev": prev}, separators=(",", ":")).encode()[:-1]
    if record["kind"] == "seal":
        signature = ctypes.create_string_buffer(bytes.fromhex(record["signature"]), 64)
        if seed:
            SODIUM.crypto_sign_detached(signature, None, text, ctypes.c_ulonglong(len(text)), key_pair(seed)[1])
        text += b',"signature":"%s"' % signature.raw.hex().encode()
    return text + b',"hash":"%s"}\n' % hashlib.blake2b(text, digest_size=32).hexdigest().encode()


def rechain(home, change, seed=None):
    """Replaces each record with the list that `change` makes of it, and mends all later numbers, hashes and file names.

    With `seed`, every later seal is signed by that key, and names it as the next."""
    old = [(path, lines(path)) for path in files(home)]
    seq, prev, changed = 0, "0" * 64, False
    for path, _ in old:
        path.unlink()
    for _, old_lines in old:
        first, new_lines = seq + 1, []
        for line in old_lines:
            original = json.loads(line)
            replacements = change(dict(original))
            changed |= replacements != [original]
            for record in replacements:
                seq += 1
                successor = {"next_key": key_pair(seed)[0]} if seed and record["kind"] == "seal" else {}
                new_lines.append(spell(record | {"seq": seq} | successor, prev, seed) if changed else line)
                prev = json.loads(new_lines[-1])["hash"]
        (home / "audit" / f"{first:016}.jsonl").write_bytes(b"".join(new_lines))


def change_head(home, offset, data):
    """Overwrites part of audit.head, and mends the checksum at its end."""
    head = bytearray((home / "audit.head").read_bytes()[:-16])
    head[offset : offset + len(data)] = data
    (home / "audit.head").write_bytes(head + hashlib.blake2b(head, digest_size=16).digest())
