"""Sends a file back, with its warnings, or a link to it."""

import io
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from flask import Response, request, send_file, url_for
from typing_extensions import NotRequired

from translator_server.errors import StoreError
from translator_server.messages import FileWarning, FileWarningCode
from translator_server.store.stored_document import StoredDocument
from translator_server.web.wire_protocol import Reply

# A reply lists this many bytes of warnings, and counts them all. nginx takes a head of 4 KiB.
_MAX_WARNING_BYTES = 2**20
_MAX_HEADER_WARNING_BYTES = 2500
_CHUNK_BYTES = 64 * 1024


class ReplyWithFileWarnings(Reply):
    warning_counts: NotRequired[dict[FileWarningCode, int]]
    warnings: NotRequired[list[FileWarning]]


def link_to(endpoint: str, **values: Any) -> str:
    # Behind a proxy that ends TLS, a link with `http` would not open. Only this caller gets it.
    scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else None
    return url_for(endpoint, _external=True, _scheme=scheme, **values)


def stored_warnings(document: StoredDocument) -> list[FileWarning]:
    return [FileWarning(**each) for each in json.loads(document.read("warnings"))]


def warning_report(
    warnings: Sequence[FileWarning], max_bytes: int = _MAX_WARNING_BYTES
) -> ReplyWithFileWarnings:
    """Count all the warnings by code, and list the first of them."""
    if not warnings:
        return {}
    listed = []
    for warning in warnings:
        max_bytes -= len(json.dumps(asdict(warning)))
        if max_bytes < 0:
            break
        listed.append(warning)
    return {"warning_counts": dict(Counter(each.code for each in warnings)), "warnings": listed}


def file_reply(
    chunks: Iterable[bytes], name: str, media_type: str, warnings: Sequence[FileWarning] = ()
) -> Response:
    """Send a file for saving. A browser must never run an uploaded page as one of ours."""
    # `send_file` is used only for its headers, as it knows how to spell any name in them.
    headers = send_file(
        io.BytesIO(), media_type, as_attachment=True, download_name=name, conditional=False
    ).headers
    del headers["Content-Length"]
    response = Response(chunks, headers=headers)
    response.headers["Content-Security-Policy"] = "sandbox"
    response.headers["Cache-Control"] = "no-store"
    if report := warning_report(warnings, _MAX_HEADER_WARNING_BYTES):
        response.headers["X-Translation-Warnings"] = json.dumps(report, default=asdict)
    return response


def document_reply(document: StoredDocument, on_sent: Callable[[StoredDocument], None]) -> Response:
    """Send a stored result. `on_sent` follows its last chunk, so never a HEAD or a cut download."""
    warnings = stored_warnings(document)
    file = document.open("result")

    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
        # The reply is whole, and the document expires in any case.
        with suppress(StoreError):
            on_sent(document)

    response = file_reply(chunks(), document.name, document.media_type, warnings)
    response.content_length = os.fstat(file.fileno()).st_size
    response.call_on_close(file.close)
    # nginx would otherwise take the whole result at once, however little of it reaches the client.
    response.headers["X-Accel-Buffering"] = "no"
    return response
