"""OpenAI's chat completions: the last user message is the text to translate."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

from flask import Blueprint, Response, jsonify, request

from translator_server.errors import BadRequestError, ServerModelError
from translator_server.messages import Item, Piece, Result
from translator_server.registry.items import Text, validated
from translator_server.web import context
from translator_server.web.access import access
from translator_server.web.context import Protocol, json_body, server
from translator_server.web.fields import Fields
from translator_server.web.protocols.stream import Event, event_stream

routes = Blueprint("openai", __name__)

_STARTED = int(time.time())
_ERROR_TYPES = {401: "authentication_error", 403: "authentication_error", 429: "rate_limit_error"}


class ChatPart(Fields):
    type: Text
    text: Text | None = None


class ChatMessage(Fields):
    role: Text
    content: Text | list[ChatPart] | None = None


class ChatStreamOptions(Fields):
    include_usage: bool | None = None


class ChatBody(Fields):
    """`model` is a served name, or `name:source:target`. Other options have no effect."""

    model: Text
    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: ChatStreamOptions | None = None
    n: Literal[1] | None = None


def error_body(error: ServerModelError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = _ERROR_TYPES.get(error.status, kind)
    return {"error": {"message": str(error), "type": kind, "param": None, "code": error.code}}


def render_error(error: ServerModelError) -> Response:
    body, status = error_body(error), error.status
    if status in (401, 403):
        body["error"]["code"], status = "invalid_api_key", 401
    elif status == 404 and request.url_rule:
        body["error"]["code"] = "model_not_found"
    response = jsonify(body)
    response.status_code = status
    return response


PROTOCOL = Protocol(routes, render_error)


@routes.get("/v1/models")
@access("read")
def models() -> Response:
    return jsonify(object="list", data=[_card(m.config.label) for m in server().models.values()])


@routes.get("/v1/models/<path:model>")
@access("read")
def one_model(model: str) -> Response:
    server().model(_chosen(model)[0])
    return jsonify(_card(model))


def _card(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "translator-server"}


@routes.post("/v1/chat/completions")
@access("translate")
def complete() -> Response:
    body = validated(ChatBody, json_body())
    item = Item(_last_user_text(body.messages), *_chosen(body.model))
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.model}
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream([item], partial(_chunks, head, with_usage), error_body)
    (result,) = context.translate([item])
    message = {"role": "assistant", "content": result.translations[0].text, "refusal": None}
    choices = [_choice(result, message=message)]
    return jsonify(**head, object="chat.completion", choices=choices, usage=_usage(result))


def _chosen(model: str) -> tuple[str, str | None, str | None]:
    """The name, the source and the target. A served name may itself have colons."""
    if model.count(":") < 2 or any(m.config.name == model for m in server().models.values()):
        return model, None, None
    name, source, target = model.rsplit(":", 2)
    return name, source or None, target or None


def _last_user_text(messages: list[ChatMessage]) -> str:
    content = next((each.content for each in reversed(messages) if each.role == "user"), None)
    if content is None:
        raise BadRequestError("Send the text to translate as the last message of the role 'user'.")
    if isinstance(content, str):
        return content
    if any(part.type != "text" or part.text is None for part in content):
        raise BadRequestError("Only text is translated. Send parts of the type 'text' alone.")
    return "\n".join(part.text or "" for part in content)


def _chunks(head: dict[str, Any], with_usage: bool, pieces: Iterator[Piece]) -> Iterator[Event]:
    chunk = head | {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    yield chunk | {"choices": [_choice(None, delta={"role": "assistant", "content": ""})]}
    for piece in pieces:
        yield chunk | {"choices": [_choice(None, delta={"content": piece.text})]}
        if piece.result:
            yield chunk | {"choices": [_choice(piece.result, delta={})]}
            if with_usage:
                yield chunk | {"choices": [], "usage": _usage(piece.result)}
    yield "[DONE]"


def _choice(result: Result | None, **content: object) -> dict[str, Any]:
    choice = {"index": 0, "logprobs": None, "finish_reason": None, **content}
    if result:
        cut = any(notice.code == "truncated" for notice in result.warnings)
        choice["finish_reason"] = "length" if cut else "stop"
        if result.warnings:
            choice["warnings"] = [asdict(notice) for notice in result.warnings]
    return choice


def _usage(result: Result) -> dict[str, int]:
    read, written = result.source_tokens, result.target_tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
