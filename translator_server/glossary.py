"""A glossary that many items and requests share, such as a model's or a stored one."""

import json
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

# A process remembers the glossaries that it has unpickled, up to this many bytes of their JSON.
# With its index, a glossary takes about ten times as much memory.
MAX_REMEMBERED_BYTES = 10 * 2**20


class Glossary:
    """Terms and their translations, which never change.

    The pipeline indexes a glossary when it first uses it, and keeps that index for as long as the
    object lives. So whoever makes one should keep it. Unpickling gives the same object each time,
    which lets a Ray replica keep its index too.
    """

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms = terms
        # Of the requests that need the index first, one builds it while it holds this.
        self.indexing = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[bytes, bytes], "Glossary"], tuple[bytes, bytes]]:
        return _unpickle, self._id_and_json

    @cached_property
    def _id_and_json(self) -> tuple[bytes, bytes]:
        """Bytes are copied into a pickle at once, where a dict would be taken term by term.

        The id is random, and no hash: a ready index would tell one team of another's terms.
        """
        return secrets.token_bytes(16), json.dumps(dict(self.terms)).encode()


# The tags of a source language and of a target.
Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class StoredGlossary:
    """What a `glossary_id` names. An item's route decides which of the dictionaries it gets."""

    dictionaries: Mapping[Pair, Glossary]


# This maps an id to its glossary and the size of its JSON. The least recently used comes first.
_remembered: OrderedDict[bytes, tuple[Glossary, int]] = OrderedDict()
_lock = threading.Lock()


def _unpickle(glossary_id: bytes, encoded: bytes) -> Glossary:
    with _lock:
        if glossary_id in _remembered:
            _remembered.move_to_end(glossary_id)
        else:
            _remembered[glossary_id] = Glossary(json.loads(encoded)), len(encoded)
            total = sum(size for _, size in _remembered.values())
            while total > MAX_REMEMBERED_BYTES and len(_remembered) > 1:
                _, (_, size) = _remembered.popitem(last=False)
                total -= size
        return _remembered[glossary_id][0]
