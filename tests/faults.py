"""Makes each step of a program's writing fail in turn; see drivers/fault-driver.c.

A run of the suite tries one seeded step of each sweep. With LLMD_EVERY_FAULT=1 it tries all."""

import errno
import itertools
import mmap
import os
import platform
import random
import re
import sqlite3
import struct
import subprocess
import traceback
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest
from harness import BUILD

EVERY_FAULT = os.environ.get("LLMD_EVERY_FAULT") == "1"
KINDS = {
    f"{errno.errorcode[error]}-{'lasting' if lasting else 'once'}": (error, lasting)
    for error in [errno.EIO, errno.ENOSPC]
    for lasting in [False, True]
}
# LeakSanitizer would have to trace a process that has a tracer already.
TRACED_ENV = {"ASAN_OPTIONS": "detect_leaks=0"}

# For a module of sweeps, whose tests then take `kind`.
MARKS = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the tracer knows only x86-64's registers"),
    pytest.mark.parametrize(
        "kind", KINDS.values() if EVERY_FAULT else [None], ids=KINDS if EVERY_FAULT else ["sample"]
    ),
    *[pytest.mark.timeout(0)] * EVERY_FAULT,
]

_PLAN = struct.Struct("4i240s")
_CAUSES = {
    errno.EIO: "Input/output error|disk is full, failing",
    errno.ENOSPC: "No space left|disk is full|Out of diskspace",  # the last is git's
}


@dataclass
class Fault:
    """Step 0 never comes. A `lasting` fault also fails all later steps."""

    path: object
    step: int = 0
    error: int = errno.EIO
    lasting: bool = False
    n_steps: int = 0
    failed: str = ""

    def launcher(self, folder):
        """What goes in front of a command whose writes below `folder` count."""
        return [BUILD / "src" / "base" / "fault-driver", self.path, folder.resolve()]

    @contextmanager
    def in_force(self):
        with self.path.open("r+b") as file, mmap.mmap(file.fileno(), _PLAN.size) as plan:
            plan[:] = _PLAN.pack(self.step, 2**31 - 1 if self.lasting else self.step, self.error, 0, b"")
            try:
                yield
            finally:
                plan[4:8] = bytes(4)
                *_, self.n_steps, failed = _PLAN.unpack(plan)
                self.failed = failed.rstrip(b"\0").decode()

    def check_named(self, message):
        assert re.search(_CAUSES[self.error], message), f"the cause is not named: {message}"

    def __str__(self):
        return f"{errno.errorcode[self.error]} {'from' if self.lasting else 'at'} step {self.step} ({self.failed})"


def sweep(folder, kind, seed, trial):
    """Calls `trial` with one Fault after another, and fails with all that went wrong. `kind` is one of KINDS."""
    path, problems = folder / "plan", []
    path.write_bytes(bytes(_PLAN.size))
    probe = subprocess.run([*Fault(path).launcher(folder), "/bin/true"], capture_output=True, text=True)
    if probe.stderr.startswith(("ptrace:", "seccomp:")):
        pytest.skip(f"needs the right to trace ({probe.stderr.splitlines()[0]})")

    def strikes(fault):
        try:
            trial(fault)
        except Exception as problem:
            frame = [frame for frame in traceback.extract_tb(problem.__traceback__) if "/test_" in frame.filename][-1]
            problems.append(f"{fault}: line {frame.lineno}: {problem!r:.900}")
            print(problems[-1], flush=True)
        return fault.n_steps >= fault.step

    trial(clean := Fault(path))
    assert clean.n_steps > 0
    if kind:
        print(f"{seed}: {next(n for n in itertools.count() if not strikes(Fault(path, n + 1, *kind)))} faults")
    else:
        rng = random.Random(seed)
        strikes(Fault(path, rng.randint(1, clean.n_steps), *rng.choice(list(KINDS.values()))))
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def check_databases(folder):
    for path in folder.rglob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], path
