"""Defines the Prometheus metrics.

Their labels come from the config and the route table, and never from a request, which keeps the
number of series bounded.
"""

from collections.abc import Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_REGISTRY = CollectorRegistry()
ProcessCollector(registry=_REGISTRY)
# These are the bucket boundaries of every histogram that measures a time.
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)
# These say what is served, and not what has been translated.
_INVENTORY = ("translator_model_state", "translator_model_replicas", "translator_clones")


def _counter(name: str, text: str, *labels: str) -> Counter:
    return Counter(f"translator_{name}", text, labels, registry=_REGISTRY)


def _histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
    return Histogram(f"translator_{name}", text, labels, registry=_REGISTRY, buckets=buckets)


REQUESTS = _counter("requests", "Requests answered.", "route", "model", "status")
ERRORS = _counter("errors", "Requests that failed.", "route", "model", "code")
LATENCY = _histogram("request_duration_seconds", "Time to answer.", _SECONDS, "route", "model")
SENTENCES = _counter("sentences", "Sentences translated, cached ones included.", "model")
TOKENS = _counter("tokens", "Tokens read and written.", "model", "side")
CACHE_HITS = _counter("cache_hits", "Sentences answered from the cache.", "model")
CHAT_RETRIES = _counter("chat_retries", "Sentences that a chat model was asked for twice.", "model")
CHAT_FALLBACKS = _counter("chat_fallbacks", "Sentences that it left to a local model.", "model")
QUEUE_WAIT = _histogram("queue_wait_seconds", "A sentence's wait for a worker.", _SECONDS, "model")
BATCH_SIZE = _histogram(
    "batch_sentences", "Sentences that entered together.", (1, 2, 4, 8, 16, 32, 64, 128), "model"
)
CALLER_REQUESTS = _counter("caller_requests", "Requests of a named key.", "caller", "status")
CALLER_CHARACTERS = _counter("caller_characters", "Characters that a named key used.", "caller")
LOAD_TIME = _histogram("model_load_duration_seconds", "Time to load and warm.", _SECONDS, "model")


def gauge(name: str, text: str, labels: list[str], values: Mapping[tuple[str, ...], int]) -> Metric:
    """Build a gauge for one scrape. Nothing keeps it, so a removed model leaves no series."""
    family = GaugeMetricFamily(f"translator_{name}", text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


def exposition(
    gauges: Iterable[Metric], only_caller: str | None = None, with_activity: bool = True
) -> bytes:
    """Return the reply to a scrape: the metrics above, and the given gauges.

    With `only_caller`, the series of all other callers are left out. Without `with_activity`, so
    are those that add up all callers' requests.
    """

    def is_shown(sample: Sample) -> bool:
        if "caller" in sample.labels:
            return only_caller in (None, sample.labels["caller"])
        return with_activity or sample.name in _INVENTORY

    families = [*_REGISTRY.collect(), *gauges]
    for family in families:
        family.samples = list(filter(is_shown, family.samples))

    class Everything:
        def collect(self) -> Iterable[Metric]:
            return families

    return generate_latest(Everything())
