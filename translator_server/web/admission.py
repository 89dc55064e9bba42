"""Limits how many requests, and how many bytes of their bodies, are in the server at once.

A translation or an admin call takes a slot once its key is checked, and releases it when its reply
ends. The two kinds are counted apart, so an operator can still act on a server that is full. A
caller whose key is in its body has a slot of a third kind while that body is read, so that callers
with no key can never use up the limits of those who have one.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from translator_server.config.schema import Limits
from translator_server.errors import OverloadedError, UnavailableError

MAX_ADMIN_CALLS = 16
# A body up to this size is not counted, so documents cannot crowd out single sentences.
SMALL_BODY_BYTES = 16 * 1024
# At shutdown, admitted requests have this long to finish.
GRACE_SECONDS = 60

SlotKind = Literal["translate", "admin", "unauthorized"]

# The bodies of each kind of slot may together take this many times their routes' limits.
_LARGEST_BODIES: dict[SlotKind, int] = {"translate": 4, "admin": 1, "unauthorized": 2}
# Shares of a limit are counted in these whole parts, because fractions would not add up to zero.
_PARTS = 1_000_000
# Requests that wait for a load or a hook leave this much of the slots to models that work.
_SLOTS_KEPT_FROM_WAITERS = 1 / 8
# One model's waiters take at most this many slots for each that is left for other models' waiters.
_WAITERS_FOR_EACH_FREE_SLOT = 3
# Where there are several teams, one takes at most this many slots for each that is still free.
_SLOTS_FOR_EACH_FREE_SLOT = 7


@dataclass(eq=False)
class Slot:
    """An admitted request's share of the limits."""

    kind: SlotKind
    team: str | None = None
    parts: int = 0


class Admission:
    def __init__(self, slots_at_start: int | None = None) -> None:
        # The HTTP server sizes its threads and connections once, so a reload cannot
        # raise the limit past this. It is None under a WSGI server that we did not start.
        self.slots_at_start = slots_at_start
        self.draining = False
        self._grace_ends = math.inf
        # Guards `draining` and the fields below, and is notified when a slot is released.
        self._changed = threading.Condition()
        self._slots_taken: Counter[SlotKind] = Counter()
        self._parts_taken: Counter[SlotKind] = Counter()
        self._slots_by_team: Counter[str] = Counter()
        # The slots that wait for a model that may hang, each with that model's label.
        self._waiting: dict[Slot, str] = {}

    @property
    def active_translations(self) -> int:
        return self._slots_taken["translate"]

    def translation_slots(self, limits: Limits) -> int:
        if self.slots_at_start is None:
            return limits.max_concurrent_requests
        return min(limits.max_concurrent_requests, self.slots_at_start)

    def admit(self, kind: SlotKind, limits: Limits, team: str | None = None) -> Slot:
        """Take a slot, or raise at once: a request never waits for one.

        A `team` has to leave some of the slots to the others.
        """
        limit = self._slots(kind, limits)
        with self._changed:
            if self.draining:
                raise UnavailableError("The server is shutting down. Try again when it is back.")
            # Only their bytes bound the unauthorized, so that a line is never kept out by others.
            if kind != "unauthorized" and self._slots_taken[kind] >= limit:
                raise OverloadedError(f"{limit} requests are under way. Try again shortly.")
            if team is not None:
                own = self._slots_by_team[team]
                if own >= _SLOTS_FOR_EACH_FREE_SLOT * (limit - self._slots_taken[kind]):
                    raise OverloadedError(
                        f"{own} requests of this key are under way. Try again shortly."
                    )
                self._slots_by_team[team] += 1
            self._slots_taken[kind] += 1
        return Slot(kind, team)

    def reserve(self, slot: Slot, size: int, limit: int) -> None:
        """Grow a slot's share to that of a request of this size, where `limit` is the largest."""
        growth = size * _PARTS // limit - slot.parts
        if growth <= 0:
            return
        with self._changed:
            if self._parts_taken[slot.kind] + growth > _LARGEST_BODIES[slot.kind] * _PARTS:
                raise OverloadedError("Too much text is waiting. Try again shortly.")
            self._parts_taken[slot.kind] += growth
            slot.parts += growth

    @contextmanager
    def waiting_for(self, model: str, slot: Slot, limits: Limits) -> Iterator[None]:
        """Let a request wait for a load or a hook, unless that could starve the other models."""
        with self._changed:
            if not self._may_wait(model, slot, limits):
                raise OverloadedError(f"Too many requests wait for model {model}. Try again.")
            self._waiting[slot] = model
        try:
            yield
        finally:
            with self._changed:
                del self._waiting[slot]

    def _may_wait(self, model: str, slot: Slot, limits: Limits) -> bool:
        waiting = [other for other in self._waiting if other.kind == slot.kind]
        if not waiting:
            return True
        # However many models hang, there is room for one body of the largest size.
        parts = slot.parts + sum(other.parts for other in waiting)
        if slot.parts and parts > (_LARGEST_BODIES[slot.kind] - 1) * _PARTS:
            return False
        slots = self._slots(slot.kind, limits)
        free = slots - math.ceil(slots * _SLOTS_KEPT_FROM_WAITERS) - len(waiting)
        own = [self._waiting[other] for other in waiting].count(model)
        return own < min(limits.waiters_per_model, _WAITERS_FOR_EACH_FREE_SLOT * free)

    def _slots(self, kind: SlotKind, limits: Limits) -> int:
        return MAX_ADMIN_CALLS if kind == "admin" else self.translation_slots(limits)

    def release(self, slot: Slot) -> None:
        with self._changed:
            self._slots_taken[slot.kind] -= 1
            self._parts_taken[slot.kind] -= slot.parts
            if slot.team is not None:
                self._slots_by_team[slot.team] -= 1
            if self.draining:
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
