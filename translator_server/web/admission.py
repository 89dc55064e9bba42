"""Limits how many requests, and how many bytes of their bodies, are in the server at once.

A translation or an admin call takes a slot before its body is read, and releases it when its reply
ends. The two kinds are counted apart, so an operator can still act on a server that is full.
"""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from translator_server.config.schema import Limits
from translator_server.errors import OverloadedError, UnavailableError

MAX_ADMIN_CALLS = 16
# All bodies together may take this many times `limits.max_body_bytes`.
LARGEST_BODIES_AT_ONCE = 4
# A body up to this size is not counted, so documents cannot crowd out single sentences.
SMALL_BODY_BYTES = 16 * 1024
# At shutdown, admitted requests have this long to finish.
GRACE_SECONDS = 60

SlotKind = Literal["translate", "admin"]


@dataclass
class Slot:
    """An admitted request's share of the limits."""

    kind: SlotKind
    body_bytes: int = 0


class Admission:
    def __init__(self, slots_at_start: int | None = None) -> None:
        # The process starts one thread for each slot and cannot add more, so a reload cannot
        # raise the limit past this. It is None under a WSGI server that we did not start.
        self.slots_at_start = slots_at_start
        self.draining = False
        self._grace_ends = math.inf
        # Guards `draining` and the two counts, and is notified when a slot is released.
        self._changed = threading.Condition()
        self._slots_taken: Counter[SlotKind] = Counter()
        self._body_bytes = 0
        self._this_thread = threading.local()

    @property
    def active_translations(self) -> int:
        return self._slots_taken["translate"]

    def translation_slots(self, limits: Limits) -> int:
        if self.slots_at_start is None:
            return limits.max_concurrent_requests
        return min(limits.max_concurrent_requests, self.slots_at_start)

    def refuse_on_this_thread(self) -> None:
        """Make `admit` always refuse on the calling thread, even if a slot has become free.

        The worker keeps a few threads for refusals, and a translation must never occupy one.
        """
        self._this_thread.refuses = True

    def admit(self, kind: SlotKind, limits: Limits) -> Slot:
        """Take a slot, or raise at once: a request never waits for one."""
        limit = MAX_ADMIN_CALLS if kind == "admin" else self.translation_slots(limits)
        with self._changed:
            if self.draining:
                raise UnavailableError("The server is shutting down. Try again when it is back.")
            if self._slots_taken[kind] >= limit or getattr(self._this_thread, "refuses", False):
                raise OverloadedError(f"{limit} requests are under way. Try again shortly.")
            self._slots_taken[kind] += 1
        return Slot(kind)

    def reserve_bytes(self, slot: Slot, body_bytes: int, limits: Limits) -> None:
        """Grow a slot's share to `body_bytes`, which is its body's size as far as that is known."""
        if body_bytes <= max(slot.body_bytes, SMALL_BODY_BYTES):
            return
        growth = body_bytes - slot.body_bytes
        with self._changed:
            if self._body_bytes + growth > LARGEST_BODIES_AT_ONCE * limits.max_body_bytes:
                raise OverloadedError("Too much text is waiting. Try again shortly.")
            self._body_bytes += growth
            slot.body_bytes = body_bytes

    def release(self, slot: Slot) -> None:
        with self._changed:
            self._slots_taken[slot.kind] -= 1
            self._body_bytes -= slot.body_bytes
            self._changed.notify_all()

    def drain(self, grace: float = GRACE_SECONDS) -> None:
        """Stop admitting, and return when every admitted request has its answer."""
        with self._changed:
            self.draining = True
            self._grace_ends = time.monotonic() + grace
            # Waiting requests poll `check_grace`. The extra second lets them send their errors.
            self._changed.wait_for(lambda: self._slots_taken.total() == 0, grace + 1)

    def check_grace(self) -> None:
        """Raise if the server is shutting down and the grace period is over."""
        if time.monotonic() > self._grace_ends:
            raise UnavailableError(
                "The server shut down before this request finished. Send it again."
            )
