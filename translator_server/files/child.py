"""Runs each pass over a file in a child process, under one limit on memory and one on time.

So a filter needs no limits of its own, and cannot hold up the server's threads. A child takes a
fifth of a second to start, so it stays for a while in case another pass follows.
"""

import gc
import mmap
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from translator_server.child import Child, ChildDiedError
from translator_server.deadline import POLL_SECONDS
from translator_server.errors import ServerModelError, TooLargeError
from translator_server.files.kinds import BY_NAME, Kind
from translator_server.files.passes import OUT_OF_MEMORY, FilePass
from translator_server.machine import usable_memory

MAX_CHILDREN = 4
IDLE_SECONDS = 30
# A child starts with some 55 MiB. A much larger heap would count against the next file.
_MAX_HEAP_FOR_REUSE = 72 * 2**20
# Writing holds the translations too. Reading leaves room for them, so that a file is refused
# before it is translated, and not after.
_READING_SHARE = 0.7
# Writing holds the part, the units, their translations and the edits, at two bytes a character.
_BYTES_A_CHARACTER = 25

# The passes under way have their callers here.
_running: list[str] = []
_places = threading.Condition()
# Each idle child has a timer that will end it.
_idle: dict[Child, threading.Timer] = {}


@dataclass(frozen=True)
class PassLimits:
    memory_bytes: int = field(default_factory=usable_memory)
    seconds: float = 120
    # This raises when the pass should stop early, as after its client has hung up.
    check: Callable[[], object] = lambda: None
    # The name of the sender's key, if it has one.
    caller: str = ""


def run_pass(kind: Kind, file: FilePass, data: bytes, limits: PassLimits) -> tuple[FilePass, bytes]:
    """Return the pass as the filter has filled it in and, if it writes, the translated file."""
    with _place(limits), _borrowed_child() as child:
        started = time.monotonic()

        def check() -> None:
            limits.check()
            if time.monotonic() - started > limits.seconds:
                raise TooLargeError(
                    f"{file.name} takes more than {limits.seconds:g} s to read or write. Split it."
                )

        try:
            call = partial(_run_filter, kind.name, file, data, limits.memory_bytes)
            file, data, heap = child.call(call, check)
            if heap > _MAX_HEAP_FOR_REUSE:
                child.close()
            return file, data
        except ChildDiedError as status:
            raise ServerModelError(
                f"The process that reads {file.name} ended with status {status}. "
                "If the system killed it, free some memory and try again."
            ) from None


@contextmanager
def _place(limits: PassLimits) -> Iterator[None]:
    """Wait for a free child. One key may take all but one, so that it cannot shut others out."""

    def is_free() -> bool:
        own = _running.count(limits.caller) if limits.caller else 0
        return len(_running) < MAX_CHILDREN and own < MAX_CHILDREN - 1

    with _places:
        while not _places.wait_for(is_free, POLL_SECONDS):
            limits.check()
        _running.append(limits.caller)
    try:
        yield
    finally:
        with _places:
            _running.remove(limits.caller)
            _places.notify_all()


@contextmanager
def _borrowed_child() -> Iterator[Child]:
    child = _idle_child() or Child()
    try:
        yield child
    except TooLargeError:
        child.close()
        raise
    finally:
        if child.is_alive:
            timer = threading.Timer(IDLE_SECONDS, _end_if_idle, [child])
            timer.daemon = True
            _idle[child] = timer
            timer.start()


def _idle_child() -> Child | None:
    try:
        child, timer = _idle.popitem()
    except KeyError:
        return None
    timer.cancel()
    if child.is_alive:
        return child
    child.close()
    return None


def _end_if_idle(child: Child) -> None:
    if _idle.pop(child, None):
        child.close()


def _run_filter(kind: str, file: FilePass, data: bytes, memory: int) -> tuple[FilePass, bytes, int]:
    """This runs in the child. It also returns the size of the child's heap."""
    # Free the last pass's garbage. What survives is frozen, which makes the next collection quick.
    gc.collect()
    gc.freeze()
    # A filter builds a large tree, and the default threshold spends half its time rescanning that.
    gc.set_threshold(50_000)
    too_large = TooLargeError(
        f"{file.name} is too large for the {memory // 2**20} MiB of memory that a file may take. "
        "Split it."
    )
    limit = memory if file.is_writing else int(memory * _READING_SHARE)
    try:
        written = _within_memory(limit, lambda: BY_NAME[kind].filter(file, data))
    except OUT_OF_MEMORY:
        raise too_large from None
    except RecursionError:
        raise TooLargeError(f"{file.name} nests too deeply. Flatten it.") from None
    if file.is_writing:
        # The parent has the translations already.
        return replace(file, results=None, existing=None, warned=set()), written, _heap_bytes()
    if sum(len(unit.text) for unit in file.units) * _BYTES_A_CHARACTER > memory:
        raise too_large
    return file, b"", _heap_bytes()


def _heap_bytes() -> int:
    """Return what counts against the memory limit."""
    if sys.platform != "linux":
        return 0
    pages = Path("/proc/self/statm").read_text().split()[5]
    return int(pages) * mmap.PAGESIZE


def _within_memory(limit: int, call: Callable[[], bytes]) -> bytes:
    """Only Linux can limit a process's heap."""
    if sys.platform != "linux":
        return call()
    import resource

    soft, hard = before = resource.getrlimit(resource.RLIMIT_DATA)
    if soft != resource.RLIM_INFINITY:
        limit = min(limit, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        return call()
    finally:
        # The heap may be full, so this must allocate nothing. Leaving a context manager would.
        resource.setrlimit(resource.RLIMIT_DATA, before)
