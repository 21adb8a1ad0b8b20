"""What a running process has cost so far. A megabyte is a million bytes."""

import ctypes
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, in the kernel too."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise SystemExit(f"process {pid} has gone")
    return time.clock_gettime(clock.value)


def _read_mb(pid: int, name: str) -> float:
    """One that has ended, but has not been waited for, has none."""
    words = Path(f"/proc/{pid}/status").read_text().partition(f"\n{name}:")[2].split()
    return int(words[0]) * 1024 / 1e6 if words else 0


def resident_mb(pid: int) -> float:
    return _read_mb(pid, "VmRSS")


def peak_mb(pid: int) -> float:
    """Of a process and its living descendants."""
    try:
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        return _read_mb(pid, "VmHWM") + sum(peak_mb(int(word)) for text in lists for word in text.split())
    except OSError:
        return 0
