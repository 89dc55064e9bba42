"""The cores, the memory and the open files that this process has."""

import contextlib
import ctypes
import gc
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

# Python cannot tell the size of the RAM on Windows.
_ASSUMED_MEMORY = 8 * 2**30
# The number of this option of `mallopt`, from glibc's malloc.h.
_M_ARENA_MAX = -8
_TRIM_SECONDS = 2
_IDLE_CPU_SECONDS = 0.1
_BURST_CPU_SECONDS = 1


def usable_cores(
    cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    """Count the cores of the affinity mask, or take the container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [math.ceil(quota) for quota in _quotas(cgroups, own)]
    return max(1, min([cores or 1, *quotas]))


def usable_memory(
    cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    """Return the bytes of RAM, or the container's limit if that is less."""
    sizes = [_ASSUMED_MEMORY]
    if hasattr(os, "sysconf"):
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in _groups("memory", cgroups, own):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            sizes.append(int(limit))
    return min(sizes)


def _quotas(cgroups: Path, own: Path) -> list[float]:
    quotas = []
    for folder in _groups("cpu", cgroups, own):
        limit = _read(folder / "cpu.max").split() or [
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        ]
        # A group with no quota has "max" or "-1" here.
        if limit[0].isdigit():
            quotas.append(int(limit[0]) / int(limit[1]))
    return quotas


def _groups(controller: str, cgroups: Path, own: Path) -> Iterator[Path]:
    """Yield the folders of the process's control group and of each one above it (v2 or v1)."""
    for line in _read(own).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (cgroups / controllers / level for level in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def raise_file_limit(wanted: int) -> int:
    """Raise the limit on open files as far as the system allows. Return how many may be used."""
    # Windows has no such module.
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed


def return_freed_memory() -> None:
    """glibc keeps freed memory in the process until it is asked to give it back."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)


def keep_returning_freed_memory() -> None:
    """Have the process shrink again after a burst of work. Call this before any thread starts.

    glibc would make eight heaps for each core, and cannot be asked to trim the end of any but the
    first. Threads that share a heap wait for each other, so a large machine still gets several.
    """
    if "MALLOC_ARENA_MAX" not in os.environ:
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL("libc.so.6").mallopt(_M_ARENA_MAX, max(1, usable_cores() // 4))
    threading.Thread(target=_trim_for_ever, name="trim", daemon=True).start()


def _trim_for_ever() -> None:
    cpu_at_collection = time.process_time()
    while True:
        cpu_before = time.process_time()
        time.sleep(_TRIM_SECONDS)
        cpu = time.process_time()
        # Python collects only while it allocates, so an idle process would keep its garbage.
        if cpu - cpu_before < _IDLE_CPU_SECONDS and cpu - cpu_at_collection > _BURST_CPU_SECONDS:
            gc.collect()
            cpu_at_collection = time.process_time()
        return_freed_memory()
