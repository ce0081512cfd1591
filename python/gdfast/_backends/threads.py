"""How many threads to use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from gdfast._inputs.scalars import check_count

MOST_THREADS = 4096


def choose_threads(threads: object) -> int:
    """By default the least of the CPU affinity, the cgroup's quota and ``OMP_NUM_THREADS``."""
    if threads is not None:
        return check_count("threads", threads, at_most=MOST_THREADS)
    cores = min(allowed_cpus(), cgroup_quota())
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(requested) or cores) if requested.isdecimal() else cores


def allowed_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@cache
def cgroup_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int:
    """The tightest quota on this process's group or any above it, in whole CPUs."""
    quota = MOST_THREADS
    for folder in _group_folders(root, membership):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, then v1
            with suppress(OSError, ValueError):  # absent, or "max"
                allowed, period = map(int, " ".join(_read(f"{folder}/{f}") for f in files).split())
                if allowed > 0:
                    quota = min(quota, math.ceil(allowed / period))
    return quota


def _group_folders(root: str, membership: str) -> Iterator[str]:
    with suppress(OSError):
        for line in _read(membership).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                names = path.rstrip("/").split("/")
                for depth in range(len(names)):
                    yield f"{root}/{'cpu' if controllers else ''}{'/'.join(names[: depth + 1])}"


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()
