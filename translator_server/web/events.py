"""Streaming a translation as server-sent events. Each protocol supplies its own events."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from flask import Response

from translator_server.errors import ClientGoneError, DeadlineError, ServerModelError
from translator_server.messages import Item, Piece
from translator_server.web.context import current_call, record, reserve, server
from translator_server.web.guard import as_public_error

# An event's data. A string is sent as it is, and a mapping as JSON.
Event = Mapping[str, Any] | str

# The second header keeps nginx from buffering the events.
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


def event_stream(
    items: Sequence[Item],
    to_events: Callable[[Iterator[Piece]], Iterator[Event]],
    to_error_event: Callable[[ServerModelError], Event],
) -> Response:
    """Translate the items, and reply with the events that `to_events` makes of their pieces.

    Both callbacks run after the view has returned, so they cannot use Flask's `request` or `g`.
    """
    request_record = record()
    call = current_call(streaming=True)
    reservation = reserve(sum(len(item.src) for item in items))
    pieces = server().stream(items, call)
    # Most errors come before the first piece. Waiting for it lets them have their own HTTP status.
    first_piece = list(islice(pieces, 1))
    # For each item, the characters of its source whose translation has been sent.
    sent: Counter[int] = Counter()

    def counted(piece: Piece) -> Piece:
        """Estimate how much of the source is done from the length of its translation so far."""
        whole = len(items[piece.index].src)
        sent[piece.index] = (
            whole if piece.result else min(whole, sent[piece.index] + len(piece.text))
        )
        return piece

    def body() -> Iterator[bytes]:
        try:
            for event in to_events(map(counted, chain(first_piece, pieces))):
                yield _encode(event)
        except GeneratorExit:
            request_record.error_code = ClientGoneError.code
            raise
        except Exception as caught:
            error = as_public_error(caught, request_record.request_id)
            request_record.error_code = error.code
            is_own_deadline = isinstance(error, DeadlineError) and call.deadline is not None
            if not is_own_deadline and not isinstance(error, ClientGoneError):
                reservation.refund()
            # The traceback and this frame would form a cycle, which holds all the request's text.
            caught.with_traceback(None)
            yield _encode(to_error_event(error))

    response = Response(body(), mimetype="text/event-stream", headers=_HEADERS)
    # Closing `pieces` drops the work that is left. `body` cannot do that, because it never
    # starts if the client has already gone.
    response.call_on_close(pieces.close)
    # A caller who ends a stream early pays for what it got. Else it could translate for free.
    response.call_on_close(lambda: reservation.spend(sent.total()))
    return response


def _encode(event: Event) -> bytes:
    # `json.dumps` escapes all but ASCII, so no client can take U+2028 for the end of a line.
    data = event if isinstance(event, str) else json.dumps(event)
    return f"data: {data}\n\n".encode()
