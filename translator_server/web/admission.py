"""Decides which requests get in. One that does not fit is refused at once, and never waits.

An admitted request holds a slot until its reply ends. The slots are limited by count and by weight.
A body of its route's largest size weighs 1, and a small one nothing, so that documents cannot crowd
out single sentences.

A key or a model may take only a share of what the others leave of both limits, though its first
request needs only a free slot. So neither a greedy key nor a model that hangs shuts the rest out.

Admin calls have a pool of slots of their own, so that an operator can act on a full server. So have
bodies that are being searched for their key, so that strangers take nothing from key holders.
"""

import math
import threading
import time
from dataclasses import dataclass, field
from typing import Literal

from translator_server.config.schema import Limits
from translator_server.errors import OverloadedError, UnavailableError

MAX_ADMIN_CALLS = 16
# At shutdown, admitted requests have this long to finish.
GRACE_SECONDS = 60

Pool = Literal["translate", "admin", "unauthorized"]

_MAX_WEIGHT: dict[Pool, int] = {"translate": 4, "admin": 1, "unauthorized": 2}
_KEY_SHARE = 3 / 4
# This is more than a key's share, so that one key cannot keep the others from a model.
_MODEL_SHARE = 7 / 8


@dataclass(eq=False)
class Slot:
    pool: Pool
    limits: Limits
    weight: float
    # This is None where the server has no other key to leave room for.
    key: str | None = None
    model: str | None = None
    admitted_to: set[str] = field(default_factory=set)


class Admission:
    def __init__(self) -> None:
        self.draining = False
        self._grace_ends = math.inf
        # Guards `draining` and the slots, and is notified when a slot is released.
        self._changed = threading.Condition()
        self._slots: dict[Pool, set[Slot]] = {pool: set() for pool in _MAX_WEIGHT}

    @property
    def active_translations(self) -> int:
        return len(self._slots["translate"])

    def admit(self, slot: Slot) -> Slot:
        with self._changed:
            if self.draining:
                raise UnavailableError("The server is shutting down. Try again when it is back.")
            self._require_place(slot)
            self._slots[slot.pool].add(slot)
        return slot

    def _require_place(self, slot: Slot) -> None:
        taken = self._slots[slot.pool] - {slot}
        _require_room(slot, taken, taken, 1, "The server")
        if slot.key is not None and (own := {each for each in taken if each.key == slot.key}):
            _require_room(slot, own, taken, _KEY_SHARE, "This key")

    def move_to_model(self, slot: Slot, model: str) -> None:
        """A long pivot goes back and forth between two models. Each can refuse it only once."""
        with self._changed:
            taken = self._slots[slot.pool] - {slot}
            own = {each for each in taken if each.model == model}
            if own and model not in slot.admitted_to:
                _require_room(slot, own, taken, _MODEL_SHARE, f"Model {model}")
            slot.model = model
            slot.admitted_to.add(model)

    def raise_weight(self, slot: Slot, weight: float) -> None:
        """A small zip may hold much text, which shows only once it has been read."""
        with self._changed:
            slot.weight = max(slot.weight, weight)
            self._require_place(slot)

    def release(self, slot: Slot) -> None:
        with self._changed:
            self._slots[slot.pool].discard(slot)
            self._changed.notify_all()

    def drain(self, grace: float = GRACE_SECONDS) -> None:
        """Stop admitting, and return when every admitted request has its answer."""
        with self._changed:
            self.draining = True
            self._grace_ends = time.monotonic() + grace
            # Waiting requests poll `check_grace`. The extra second lets them send their errors.
            self._changed.wait_for(lambda: not any(self._slots.values()), grace + 1)

    def check_grace(self) -> None:
        """Raise if the server is shutting down and the grace period is over."""
        if time.monotonic() > self._grace_ends:
            raise UnavailableError(
                "The server shut down before this request finished. Send it again."
            )


def _require_room(slot: Slot, own: set[Slot], taken: set[Slot], share: float, holder: str) -> None:
    """Raise unless the slot and its holder's `own` fit in `share` of what the others leave."""
    max_count = {"translate": slot.limits.max_concurrent_requests, "admin": MAX_ADMIN_CALLS}
    others = taken - own
    # Unauthorized bodies are limited by weight alone, so that small ones always get in.
    if len(own) + 1 > share * (max_count.get(slot.pool, math.inf) - len(others)):
        raise OverloadedError(f"{holder} has {len(own)} requests under way. Try again shortly.")
    if slot.weight and _weight(own | {slot}) > share * (_MAX_WEIGHT[slot.pool] - _weight(others)):
        raise OverloadedError(f"{holder} has too much text under way. Try again shortly.")


def _weight(slots: set[Slot]) -> float:
    return sum(slot.weight for slot in slots)
