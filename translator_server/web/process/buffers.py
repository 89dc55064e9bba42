"""Bounds the memory that slow clients hold: requests that are arriving, and unread replies."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


class Holder(Protocol):
    def evict(self) -> None:
        """Give up the buffer. The budget has already released it."""


@dataclass
class _Buffer:
    since: float
    held_bytes: int = 0
    moved_bytes: int = 0


class BufferBudget:
    """When the buffers pass the budget, the slowest client loses its own.

    To refuse the newest instead would let a few stalled clients keep all others out.
    """

    def __init__(
        self, capacity: Callable[[], int], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._capacity = capacity
        self._clock = clock
        self._buffers: dict[Holder, _Buffer] = {}
        self._total = 0

    def hold(self, holder: Holder, held_bytes: int, moved_bytes: int) -> None:
        """Note what a client holds now, and how much it has sent or read since it last did."""
        now = self._clock()
        buffer = self._buffers.setdefault(holder, _Buffer(now))
        self._total += held_bytes - buffer.held_bytes
        buffer.held_bytes = held_bytes
        buffer.moved_bytes += moved_bytes

        def seconds_a_byte(candidate: Holder) -> float:
            its = self._buffers[candidate]
            return (now - its.since) / (its.moved_bytes + 1)

        # One buffer alone may pass the budget, because its size has a limit of its own.
        while self._total > self._capacity() and len(self._buffers) > 1:
            slowest = max(self._buffers, key=seconds_a_byte)
            self.release(slowest)
            slowest.evict()

    def release(self, holder: Holder) -> None:
        if buffer := self._buffers.pop(holder, None):
            self._total -= buffer.held_bytes
