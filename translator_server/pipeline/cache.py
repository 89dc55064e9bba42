"""Sentences that were translated before. A cache lives no longer than its weights."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

from translator_server.engines.base import Hypothesis, Sentence
from translator_server.pipeline.framing import Decode
from translator_server.telemetry.meter import Meter

# An entry counts as several sentences once it holds more tokens and weights than this.
_ENTRY_VALUES = 512


class SentenceCache:
    """A `Sentence` is the key: it holds all that the engine's result depends on."""

    def __init__(self, size: int) -> None:
        self._free = self._size = size
        self._entries: OrderedDict[Sentence, Sequence[Hypothesis]] = OrderedDict()
        self._lock = threading.Lock()

    def decode(
        self, sentences: Sequence[Sentence], decode: Decode, meter: Meter
    ) -> Iterator[Sequence[Hypothesis]]:
        if not self._size or any(sentence.options.samples for sentence in sentences):
            return decode(sentences)
        known = {sentence: self._get(sentence) for sentence in sentences}
        missing = [sentence for sentence, hypotheses in known.items() if hypotheses is None]
        meter.record("cache_hits", len(sentences) - len(missing))
        decoded = decode(missing)

        def merged() -> Iterator[Sequence[Hypothesis]]:
            for sentence in sentences:
                if (hypotheses := known[sentence]) is None:
                    hypotheses = known[sentence] = next(decoded)
                    self._put(sentence, hypotheses)
                yield hypotheses

        return merged()

    def _get(self, sentence: Sentence) -> Sequence[Hypothesis] | None:
        with self._lock:
            if (hypotheses := self._entries.get(sentence)) is not None:
                self._entries.move_to_end(sentence)
            return hypotheses

    def _put(self, sentence: Sentence, hypotheses: Sequence[Hypothesis]) -> None:
        with self._lock:
            if self._entries.setdefault(sentence, hypotheses) is hypotheses:
                self._free -= _weight(sentence, hypotheses)
            while self._free < 0:
                self._free += _weight(*self._entries.popitem(last=False))


def _weight(sentence: Sentence, hypotheses: Sequence[Hypothesis]) -> int:
    values = len(sentence.tokens)
    for hypothesis in hypotheses:
        values += len(hypothesis.tokens)
        values += 0 if hypothesis.attention is None else hypothesis.attention.size
    return 1 + values // _ENTRY_VALUES
