"""What is recorded about a request: its line in the access log, its metrics and its span."""

import logging
import random
import re
import time

from flask import Request

from translator_server.telemetry import metrics, traces

logger = logging.getLogger("translator_server.access")

_KNOWN_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
# An id that is safe to repeat in a log or a header, such as "shop-42:a.b".
_SAFE_REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)


class RequestRecord:
    """Collects the facts about one request, and reports them when it ends.

    It keeps the route's pattern instead of the URL, because a URL may hold a key or a user's text.
    """

    def __init__(self, request: Request) -> None:
        self.started = time.monotonic()
        given_id = request.environ.get("HTTP_X_REQUEST_ID", "")
        # An id is no secret, and `uuid4` would give up the GIL for its system call.
        new_id = random.randbytes(16).hex()
        self.request_id = given_id if _SAFE_REQUEST_ID.fullmatch(given_id) else new_id
        self.error_code: str | None = None
        # The name that the config gives the caller's key.
        self.caller_name = ""
        # A request that goes to several models is recorded under the last.
        self.model = ""
        self._method = request.method if request.method in _KNOWN_METHODS else "OTHER"
        self._route = request.url_rule.rule if request.url_rule else "unmatched"
        self._client = request.remote_addr or "-"
        self._span, self.trace = traces.start_request(
            f"{self._method} {self._route}",
            request.headers,  # type: ignore[arg-type]
        )

    def end(self, status: int) -> None:
        seconds = time.monotonic() - self.started
        metrics.REQUESTS.labels(self._route, self.model, status).inc()
        metrics.LATENCY.labels(self._route, self.model).observe(seconds)
        if self.caller_name:
            metrics.CALLER_REQUESTS.labels(self.caller_name, status).inc()
        if self.error_code:
            metrics.ERRORS.labels(self._route, self.model, self.error_code).inc()
        self._log(status, seconds)
        self._end_span(status)

    def _log(self, status: int, seconds: float) -> None:
        fields = {
            "id": self.request_id,
            "client": self._client,
            "caller": self.caller_name,
            "method": self._method,
            "route": self._route,
            "status": status,
            "ms": round(seconds * 1000, 1),
            "model": self.model,
            "code": self.error_code,
        }
        present = {name: value for name, value in fields.items() if value}
        logger.info("request", extra={"fields": present})

    def _end_span(self, status: int) -> None:
        if not self._span:
            return
        attributes: dict[str, str | int] = {
            "http.request.method": self._method,
            "http.route": self._route,
            "http.response.status_code": status,
            "translator.request_id": self.request_id,
            "translator.model": self.model,
        }
        if self.caller_name:
            attributes["translator.caller"] = self.caller_name
        traces.end_request(self._span, attributes, failed=status >= 500)
