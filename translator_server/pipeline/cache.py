"""Remembers the sentences that were translated before. A cache is dropped with its weights."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

from translator_server.engines.base import Hypothesis, Sentence
from translator_server.pipeline.framing import Decode
from translator_server.telemetry.meter import Meter

# An entry counts as one more sentence for each this many tokens and attention values in it.
_VALUES_PER_SENTENCE = 512


class SentenceCache:
    """A least-recently-used cache of `size` ordinary sentences.

    A `Sentence` can be the key because it holds all that the engine's result depends on.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._used = 0
        self._entries: OrderedDict[Sentence, Sequence[Hypothesis]] = OrderedDict()
        self._lock = threading.Lock()

    def decode(
        self, sentences: Sequence[Sentence], decode: Decode, meter: Meter
    ) -> Iterator[Sequence[Hypothesis]]:
        """Act as `decode`, but pass on only the new sentences, and each of those once."""
        # A sampled translation should differ each time.
        if not self._size or any(sentence.options.samples for sentence in sentences):
            return decode(sentences)
        known = {sentence: self._get(sentence) for sentence in sentences}
        missing = [sentence for sentence, hypotheses in known.items() if hypotheses is None]
        meter.record("cache_hits", len(sentences) - len(missing))
        # This call stands outside the generator, because a `Decode` queues its sentences at once.
        decoded = decode(missing)

        def merged() -> Iterator[Sequence[Hypothesis]]:
            for sentence in sentences:
                hypotheses = known[sentence]
                if hypotheses is None:
                    hypotheses = known[sentence] = next(decoded)
                    self._put(sentence, hypotheses)
                yield hypotheses

        return merged()

    def _get(self, sentence: Sentence) -> Sequence[Hypothesis] | None:
        with self._lock:
            hypotheses = self._entries.get(sentence)
            if hypotheses is not None:
                self._entries.move_to_end(sentence)
            return hypotheses

    def _put(self, sentence: Sentence, hypotheses: Sequence[Hypothesis]) -> None:
        with self._lock:
            # Another request may have stored the same sentence meanwhile, and its entry stays.
            if self._entries.setdefault(sentence, hypotheses) is hypotheses:
                self._used += _entry_size(sentence, hypotheses)
            while self._used > self._size:
                self._used -= _entry_size(*self._entries.popitem(last=False))


def _entry_size(sentence: Sentence, hypotheses: Sequence[Hypothesis]) -> int:
    values = len(sentence.tokens)
    for hypothesis in hypotheses:
        values += len(hypothesis.tokens)
        if hypothesis.attention is not None:
            values += hypothesis.attention.size
    return 1 + values // _VALUES_PER_SENTENCE
