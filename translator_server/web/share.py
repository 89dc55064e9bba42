"""Holds a request to its share of the server, by what it makes and not only by what it sends."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from json.encoder import encode_basestring_ascii

from translator_server.config.schema import Limits
from translator_server.errors import TooLargeError
from translator_server.messages import Item, Share
from translator_server.registry.items import MAX_ITEMS
from translator_server.web.admission import Admission, Slot

# Beside its text, each rank of each item puts about this much into a reply.
_ENTRY_BYTES = 100
# All ranks together may have the text of this many of the largest bodies.
_RANKED_BODIES = 4
# A request of this many sentences or fewer is not counted, so documents cannot crowd it out.
_FEW_SENTENCES = 500


def max_ranked_bytes(limits: Limits) -> int:
    """To lower `max_body_bytes` does not lower this."""
    return _RANKED_BODIES * max(limits.max_body_bytes, Limits().max_body_bytes)


def too_many_ranks(ranks: int, max_bytes: int) -> TooLargeError:
    return TooLargeError(
        f"With {ranks} translations of every text, the reply would pass {max_bytes} bytes. "
        "Ask for fewer (n_best, or alternatives), or send less at a time."
    )


class SlotShare(Share):
    def __init__(self, admission: Admission, slot: Slot, limits: Limits, models: int) -> None:
        self._admission = admission
        self._slot = slot
        self._limits = limits
        self._models = models

    def plan(self, items: Sequence[Item], ranks: int) -> None:
        if ranks > 1:
            # JSON writes a character outside ASCII in 6 or 12 bytes.
            size = sum(len(encode_basestring_ascii(item.src)) + _ENTRY_BYTES for item in items)
            max_bytes = max_ranked_bytes(self._limits)
            if ranks * size > max_bytes:
                raise too_many_ranks(ranks, max_bytes)
            self.hold(ranks * size // _ENTRY_BYTES)
        else:
            self.hold(len(items))

    def hold(self, sentences: int) -> None:
        """`MAX_ITEMS` sentences, however short, take about as much memory as the largest body."""
        if sentences > _FEW_SENTENCES:
            self._admission.reserve(self._slot, min(sentences, MAX_ITEMS), MAX_ITEMS)

    def waiting_for(self, model: str) -> AbstractContextManager[None]:
        if self._models == 1:
            # No other model needs the slots.
            return nullcontext()
        return self._admission.waiting_for(model, self._slot, self._limits)
