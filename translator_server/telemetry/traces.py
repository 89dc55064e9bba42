"""Records OpenTelemetry spans for a request, its waits in a queue, and its batches.

Tracing is off, and OpenTelemetry is not imported, unless the OTEL_* variables ask for it.
"""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from translator_server.errors import missing_extra

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span

logger = logging.getLogger(__name__)

# A carrier holds the headers that name a span, such as `traceparent`.
Carrier = Mapping[str, str]
_NAME = "translator-server"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_FLUSH_MILLISECONDS = 3000
# This is None while tracing is off.
_provider: "TracerProvider | None" = None


def start_tracing() -> None:
    """Start tracing if it is asked for. Call this after the fork, as the exporter has a thread."""
    global _provider
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").lower()
    asked = exporter or any(map(os.environ.get, _ENDPOINTS))
    disabled = exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if _provider or disabled or not asked:
        return
    os.environ.setdefault("OTEL_SERVICE_NAME", _NAME)
    # The last propagator wins, so W3C's header does if a caller sends both kinds. The B3
    # propagator reads both the single-header and the multi-header form.
    os.environ.setdefault("OTEL_PROPAGATORS", "b3,tracecontext")
    try:
        from opentelemetry import propagate  # noqa: F401 - reads OTEL_PROPAGATORS
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export
    except (ImportError, ValueError):
        logger.warning("%s", missing_extra("Tracing, which OTEL_* variables ask for,", "otel"))
        return
    if os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf") != "http/protobuf":
        logger.warning("Spans are sent as http/protobuf only. Use the collector's port 4318.")
    sink = export.ConsoleSpanExporter() if exporter == "console" else OTLPSpanExporter()
    _provider = TracerProvider()
    _provider.add_span_processor(export.BatchSpanProcessor(sink))


def stop_tracing() -> None:
    """Send the spans that are still waiting to be exported."""
    if _provider:
        _provider.force_flush(_FLUSH_MILLISECONDS)


def start_request(name: str, headers: Carrier) -> "tuple[Span | None, Carrier]":
    """Start a request's span in the caller's trace. Return it with the headers that name it."""
    if not _provider:
        return None, {}
    from opentelemetry import propagate, trace

    tracer = _provider.get_tracer(_NAME)
    span = tracer.start_span(name, propagate.extract(headers), trace.SpanKind.SERVER)
    carrier: dict[str, str] = {}
    propagate.inject(carrier, trace.set_span_in_context(span))
    return span, carrier


def end_request(span: "Span", attributes: Mapping[str, str | int], failed: bool) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes(attributes)
    if failed:
        span.set_status(StatusCode.ERROR)
    span.end()


def start_batch(waits: Sequence[tuple[Carrier, float]], sentences: int) -> "Span | None":
    """Record each request's wait, which is given in seconds, and start the batch's span.

    A batch serves several requests, but a span has only one parent. So the span belongs to the
    first request that is sampled, and links to all that are.
    """
    if not _provider:
        return None
    from opentelemetry import propagate, trace

    tracer = _provider.get_tracer(_NAME)
    now = time.time_ns()
    sampled = []
    for carrier, waited in waits:
        context = propagate.extract(carrier)
        if trace.get_current_span(context).get_span_context().trace_flags.sampled:
            tracer.start_span("queue wait", context, start_time=now - int(waited * 1e9)).end(now)
            sampled.append(context)
    if not sampled:
        return None
    links = [trace.Link(trace.get_current_span(each).get_span_context()) for each in sampled]
    return tracer.start_span("batch", sampled[0], attributes={"sentences": sentences}, links=links)
