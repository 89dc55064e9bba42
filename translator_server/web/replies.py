"""Writes a reply that holds translations as JSON, however large it is."""

import io
import json

from flask import Response, request

from translator_server.web.context import checked, server
from translator_server.web.share import max_ranked_bytes, too_many_ranks

# This writes what Flask's `jsonify` would. `vars` gives a warning's fields.
_ENCODER = json.JSONEncoder(separators=(",", ":"), sort_keys=True, default=vars)
# A reply has each source and its translation, which may be the longer of the two.
_REPLY_TO_SOURCES = 4
# The reply to a request of up to this size is written in one call, which is twice as fast.
_SMALL_REQUEST_BYTES = 256 * 1024


def translations_reply(body: object, ranks: int = 1) -> Response:
    """Write a large body in steps, because one call for all of it would hold the GIL for long."""
    if ranks == 1 and 0 < (request.content_length or 0) <= _SMALL_REQUEST_BYTES:
        return Response(f"{_ENCODER.encode(body)}\n", mimetype="application/json")
    # The sources were judged before they were translated. A glossary or a hook may add far more.
    max_bytes = _REPLY_TO_SOURCES * max_ranked_bytes(server().config.limits)
    written = io.BytesIO()
    for part in checked(_ENCODER.iterencode(body)):
        written.write(part.encode())
        if ranks > 1 and written.tell() > max_bytes:
            raise too_many_ranks(ranks, max_bytes)
    written.write(b"\n")
    return Response(written.getvalue(), mimetype="application/json")
