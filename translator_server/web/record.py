"""What is kept of a request: its access line, its metrics and its span."""

import logging
import re
import time
import uuid

from flask import Request

from translator_server.telemetry import metrics, traces

logger = logging.getLogger("translator_server.access")

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class Record:
    """It names the route and not the path, as a path or a query may hold a key or text."""

    def __init__(self, request: Request) -> None:
        self.started = time.monotonic()
        given = request.headers.get("X-Request-Id", "")
        self.request_id = given if re.fullmatch(r"[\w.:-]{1,128}", given, re.ASCII) else new_id()
        self.model = ""
        self.error_code: str | None = None
        self._method = request.method if request.method in _METHODS else "OTHER"
        self._route = request.url_rule.rule if request.url_rule else "unmatched"
        self._client = request.remote_addr or "-"
        self._span, self.trace = traces.start_request(
            f"{self._method} {self._route}",
            request.headers,  # type: ignore[arg-type]
        )

    def served_by(self, label: str) -> None:
        self.model = label

    def end(self, status: int) -> None:
        seconds = time.monotonic() - self.started
        metrics.REQUESTS.labels(self._route, self.model, str(status)).inc()
        metrics.LATENCY.labels(self._route, self.model).observe(seconds)
        if self.error_code:
            metrics.ERRORS.labels(self._route, self.model, self.error_code).inc()
        fields = {
            "id": self.request_id,
            "client": self._client,
            "method": self._method,
            "route": self._route,
            "status": status,
            "ms": round(seconds * 1000, 1),
            "model": self.model,
            "code": self.error_code,
        }
        logger.info("request", extra={"fields": {k: v for k, v in fields.items() if v}})
        if self._span:
            attributes: dict[str, str | int] = {
                "http.request.method": self._method,
                "http.route": self._route,
                "http.response.status_code": status,
                "translator.request_id": self.request_id,
                "translator.model": self.model,
            }
            traces.end_request(self._span, attributes, failed=status >= 500)


def new_id() -> str:
    return uuid.uuid4().hex
