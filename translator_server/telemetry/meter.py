"""The object through which a model reports what it measures."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Literal

from translator_server.telemetry import metrics

Measure = Literal[
    "sentences",
    "cache_hits",
    "retries",
    "fallbacks",
    "queue_wait",
    "batch_size",
    "load_time",
    "source_tokens",
    "target_tokens",
]
# Takes a model's label, what was measured, and the value.
Export = Callable[[str, Measure, float], None]


def to_prometheus(label: str, measure: Measure, value: float) -> None:
    _series(label)[measure](value)


@cache
def _series(label: str) -> dict[Measure, Callable[[float], None]]:
    return {
        "sentences": metrics.SENTENCES.labels(label).inc,
        "cache_hits": metrics.CACHE_HITS.labels(label).inc,
        "retries": metrics.CHAT_RETRIES.labels(label).inc,
        "fallbacks": metrics.CHAT_FALLBACKS.labels(label).inc,
        "queue_wait": metrics.QUEUE_WAIT.labels(label).observe,
        "batch_size": metrics.BATCH_SIZE.labels(label).observe,
        "load_time": metrics.LOAD_TIME.labels(label).observe,
        "source_tokens": metrics.TOKENS.labels(label, "source").inc,
        "target_tokens": metrics.TOKENS.labels(label, "target").inc,
    }


class Meter:
    """Each model has its own. A Ray replica gives it an `export` that reports to the front."""

    def __init__(self, label: str, export: Export = to_prometheus) -> None:
        # A clone has its parent's label, which keeps the number of series bounded.
        self.label = label
        # The sentences that this model has translated, cached ones included.
        self.sentences = 0
        self._export = export
        self._lock = threading.Lock()

    def record(self, measure: Measure, value: float = 1) -> None:
        if measure == "sentences":
            with self._lock:
                self.sentences += int(value)
        self._export(self.label, measure, value)
