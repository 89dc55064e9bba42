"""Remembers the sentences that were translated before. A cache is dropped with its weights."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from translator_server.engines.base import Hypothesis, Sentence
from translator_server.pipeline.nmt.framing import Decode
from translator_server.telemetry.meter import Meter

# An entry counts as one more sentence for each this many bytes. A sentence of news takes 5,000.
BYTES_PER_SENTENCE = 8192
# Beside its characters, a token takes a string's header and a place in a tuple.
_BYTES_PER_TOKEN = sys.getsizeof("") + 8

_Key = tuple[str, Sentence]


@dataclass(slots=True)
class _Entry:
    # This is None until the engine has answered.
    hypotheses: Sequence[Hypothesis] | None = None
    # The entry counts as this many sentences.
    weight: int = 0


class SentenceCache:
    """A least-recently-used cache of `size` ordinary sentences.

    A `Sentence` holds all that the engine's result depends on. The key also has the caller's name,
    since a quick answer would tell one team that another had sent the same sentence.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._used = 0
        self._entries: OrderedDict[_Key, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def decode(
        self, sentences: Sequence[Sentence], decode: Decode, meter: Meter, caller: str
    ) -> Iterator[Sequence[Hypothesis]]:
        """Act as `decode`, but pass on only the new sentences, and each of those once.

        The meter counts the sentences that are found here at once, and the others as they come.
        """
        if not sentences:
            return iter(())
        # A sampled translation should differ each time.
        if not self._size or any(sentence.options.samples for sentence in sentences):
            return _counted(decode(sentences), meter)
        missing: dict[Sentence, _Entry] = {}
        entries = [
            self._get((caller, sentence)) or missing.setdefault(sentence, _Entry())
            for sentence in sentences
        ]
        if hits := len(sentences) - len(missing):
            meter.record("cache_hits", hits)
            meter.record("sentences", hits)
        # This call stands outside the generator, because a `Decode` queues its sentences at once.
        decoded = _counted(decode(list(missing)), meter)

        def merged() -> Iterator[Sequence[Hypothesis]]:
            for sentence, entry in zip(sentences, entries, strict=True):
                if entry.hypotheses is None:
                    entry.hypotheses = next(decoded)
                    entry.weight = 1 + _bytes(sentence, entry.hypotheses) // BYTES_PER_SENTENCE
                    self._put((caller, sentence), entry)
                yield entry.hypotheses

        return merged()

    def _get(self, key: _Key) -> _Entry | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry:
                self._entries.move_to_end(key)
            return entry

    def _put(self, key: _Key, entry: _Entry) -> None:
        if entry.weight > self._size:
            # It would push out every other entry, and then itself.
            return
        with self._lock:
            # Another request may have stored the same sentence meanwhile, and its entry stays.
            if self._entries.setdefault(key, entry) is entry:
                self._used += entry.weight
            while self._used > self._size:
                _, oldest = self._entries.popitem(last=False)
                self._used -= oldest.weight


def _counted(
    n_best_lists: Iterator[Sequence[Hypothesis]], meter: Meter
) -> Iterator[Sequence[Hypothesis]]:
    for hypotheses in n_best_lists:
        meter.record("sentences")
        yield hypotheses


def _bytes(sentence: Sentence, hypotheses: Sequence[Hypothesis]) -> int:
    total = _token_bytes(sentence.tokens + sentence.prefix)
    for hypothesis in hypotheses:
        total += _token_bytes(hypothesis.tokens)
        if hypothesis.attention is not None:
            total += hypothesis.attention.nbytes
    return total


def _token_bytes(tokens: Sequence[str]) -> int:
    """A token may be of any length: a tokenizer makes one of a whole run of unknown characters."""
    return sys.getsizeof("".join(tokens)) + _BYTES_PER_TOKEN * len(tokens)
