"""How many CPUs the process may use: those of its affinity, within its container's quota."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress


def _read(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def _folders(root: str) -> Iterator[str]:
    """Yield the folder of each control group that holds this process, and of those above it."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):  # version 2 names none
            names = group.rstrip("/").split("/")
            for depth in range(len(names)):  # in a container, only the top one may exist
                yield "/".join([f"{root}/sys/fs/cgroup", controllers, *names[1 : depth + 1]])


@functools.cache
def cpu_quota(root: str = "") -> int:
    """Return the tightest quota in whole CPUs, rounded up, or a huge number if there is none."""
    least = sys.maxsize
    for folder in _folders(root):
        files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        with suppress(ValueError):  # no file, or "max"
            quota, period = map(int, " ".join(_read(f"{folder}/{name}") for name in files).split())
            if quota > 0 and period > 0:
                least = min(least, math.ceil(quota / period))
    return least


def cpu_count() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, cpu_quota())
