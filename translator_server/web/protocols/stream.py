"""Translations as server-sent events, a sentence at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

from flask import Blueprint, Response

from translator_server.errors import ClientGoneError, ServerModelError
from translator_server.messages import Item, Piece
from translator_server.registry.items import limit_items, read_items
from translator_server.web.access import access
from translator_server.web.context import Protocol, current_call, json_body, record, server
from translator_server.web.guard import as_error
from translator_server.web.protocols import opennmt

routes = Blueprint("stream", __name__)
PROTOCOL = Protocol(routes, opennmt.render_error, under_url_root=True)

# A string is sent as it is, and an object as JSON.
Event = dict[str, Any] | str


@routes.post("/translate/stream")
@access("translate")
def translate() -> Response:
    return event_stream(read_items(json_body()), _events, opennmt.error_body)


def _events(pieces: Iterator[Piece]) -> Iterator[Event]:
    for piece in pieces:
        event = {"index": piece.index, "tgt": piece.text, "finished": piece.result is not None}
        if result := piece.result:
            known = {
                "pred_score": max(-1e30, result.translations[0].score),
                "source": result.source,
                "target": result.target,
                "confidence": result.confidence,
                "warnings": [asdict(notice) for notice in result.warnings] or None,
            }
            event |= {name: value for name, value in known.items() if value is not None}
        yield event


def event_stream(
    items: Sequence[Item],
    events: Callable[[Iterator[Piece]], Iterator[Event]],
    error_event: Callable[[ServerModelError], Event],
) -> Response:
    """`events` and `error_event` run once the request's context has ended."""
    limit_items(len(items))
    noted = record()
    pieces = server().stream(items, current_call(streaming=True))
    # The status waits for the first piece, so that most errors get their own.
    first = list(islice(pieces, 1))

    def body() -> Iterator[bytes]:
        try:
            yield from map(_encoded, events(chain(first, pieces)))
        except GeneratorExit:
            noted.error_code = ClientGoneError.code
            raise
        except Exception as caught:
            error = as_error(caught, noted.request_id)
            noted.error_code = error.code
            yield _encoded(error_event(error))

    # The second header keeps nginx from holding the events back.
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    response = Response(body(), mimetype="text/event-stream", headers=headers)
    # Not in `body`, which never starts for a client that has already left.
    response.call_on_close(pieces.close)
    return response


def _encoded(event: Event) -> bytes:
    # JSON escapes all but ASCII, so no reader can take U+2028 for the end of a line.
    return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
