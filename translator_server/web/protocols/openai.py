"""OpenAI's chat completions, which translate the last user message."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Any, Literal

from flask import Response, jsonify, request
from pydantic import Field
from typing_extensions import NotRequired

from translator_server.errors import (
    BadRequestError,
    QuotaExceededError,
    ServerModelError,
    UnsupportedLanguageError,
)
from translator_server.languages.instructions import named_languages
from translator_server.messages import Item, Piece, Result
from translator_server.registry.items import MAX_ITEMS, Text, validated
from translator_server.web import context
from translator_server.web.bodies import Body, json_body
from translator_server.web.context import server
from translator_server.web.events import Event, event_stream
from translator_server.web.wire_protocol import Reply, ReplyWithWarnings, WireProtocol

# Clients expect a model to have a time of creation, so each gets that of the process.
_STARTED = int(time.time())
_ERROR_TYPES = {401: "authentication_error", 403: "authentication_error", 429: "rate_limit_error"}
# Validation stops at the first fault, as it is slow to describe 50,000 of them.
_BOUNDED = Field(max_length=MAX_ITEMS, fail_fast=True)


class ChatErrorDetail(Reply):
    message: str
    type: str
    param: None
    code: str


class ChatError(Reply):
    error: ChatErrorDetail


def _error_body(error: ServerModelError) -> ChatError:
    general_type = "server_error" if error.status >= 500 else "invalid_request_error"
    error_type = _ERROR_TYPES.get(error.status, general_type)
    return {"error": {"message": str(error), "type": error_type, "param": None, "code": error.code}}


def _render_error(error: ServerModelError) -> tuple[ChatError, int, dict[str, str]]:
    body = _error_body(error)
    status, headers = error.status, {}
    # With no `api_keys`, a refusal is about the caller's site, and no key would help.
    if status in (401, 403) and server().config.api_keys:
        body["error"]["code"] = "invalid_api_key"
        status = 401
    elif status == 404 and request.url_rule:
        # The route exists, so it is the model that was not found.
        body["error"]["code"] = "model_not_found"
    elif isinstance(error, QuotaExceededError):
        body["error"]["type"] = "insufficient_quota"
        # OpenAI's libraries would retry any 429.
        headers["X-Should-Retry"] = "false"
    return body, status, headers


protocol = WireProtocol("OpenAI", _render_error, ChatError)


class ChatModel(Reply):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class ChatModels(Reply):
    object: Literal["list"]
    data: list[ChatModel]


@protocol.route("GET /v1/models", "read")
def models() -> ChatModels:
    """List the served names."""
    listed = [_chat_model(model.config.label) for model in server().models.values()]
    return {"object": "list", "data": listed}


@protocol.route("GET /v1/models/<path:model>", "read")
def one_model(model: str) -> ChatModel:
    """Look up a served name."""
    name, _, _ = _parse_model(model)
    # This raises for a name that is not served.
    server().model(name)
    return _chat_model(model)


def _chat_model(name: str) -> ChatModel:
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "translator-server"}


def _parse_model(model: str) -> tuple[str, str | None, str | None]:
    """Split `name:source:target`, unless the whole string is a served name with colons in it."""
    is_served_name = any(each.config.name == model for each in server().models.values())
    if is_served_name or model.count(":") < 2:
        return model, None, None
    name, source, target = model.rsplit(":", 2)
    return name, source or None, target or None


class ChatPart(Body):
    type: Text
    text: Text | None = None


class ChatMessage(Body):
    role: Text
    content: Text | Annotated[list[ChatPart], _BOUNDED] | None = None


class ChatStreamOptions(Body):
    include_usage: bool | None = None


class ChatBody(Body):
    """`model` is a served name, or `name:source:target`. Other options have no effect."""

    model: Text
    messages: Annotated[list[ChatMessage], _BOUNDED]
    stream: bool | None = None
    stream_options: ChatStreamOptions | None = None
    n: Literal[1] | None = None


class ChatChoice(ReplyWithWarnings):
    """A whole reply has `message`, and a chunk has `delta`."""

    index: int
    logprobs: None
    finish_reason: Literal["stop", "length"] | None
    message: NotRequired[dict[str, str | None]]
    delta: NotRequired[dict[str, str]]


class ChatUsage(Reply):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatCompletion(Reply):
    id: str
    object: Literal["chat.completion", "chat.completion.chunk"]
    created: int
    model: str
    choices: list[ChatChoice]
    usage: NotRequired[ChatUsage | None]


@protocol.route(
    "POST /v1/chat/completions",
    "translate",
    example={"model": "0", "messages": [{"role": "user", "content": "Hello."}]},
    reply=ChatCompletion,
    events=ChatCompletion | ChatError,
    json_body=ChatBody,
)
def complete() -> Response:
    """Translate the last user message; a stream ends with [DONE]."""
    body = validated(ChatBody, json_body())
    name, source, target = _parse_model(body.model)
    item = Item(_last_user_text(body.messages), model=name, source=source, target=target)
    if name == body.model:
        item = _as_instructed(item, name, body.messages)
    # A whole reply has these keys, and so has every chunk of a stream.
    common = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "created": int(time.time()),
        "model": body.model,
    }
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return event_stream([item], partial(_chunks, common, with_usage), _error_body)
    (result,) = context.translate([item])
    message = {"role": "assistant", "content": result.translations[0].text, "refusal": None}
    choices = [_last_choice(result, message=message)]
    return jsonify(**common, object="chat.completion", choices=choices, usage=_usage(result))


def _as_instructed(item: Item, name: str, messages: list[ChatMessage]) -> Item:
    """Give the item the languages that a system message names, and a model that serves them."""
    instructions = [each.content for each in messages if each.role in ("system", "developer")]
    source, target = named_languages("\n".join(map(_text_of, filter(None, instructions))))
    if target is None:
        return item
    instructed = replace(item, source=source or "auto", target=target)
    # A model that reads one language needs no detection, which may err on a short text.
    reads_one = len(server().model(name).inspector.current().languages.sources) == 1
    on_named_model = replace(instructed, source=source) if reads_one else instructed
    try:
        server().route(on_named_model, context.current_call())
    except UnsupportedLanguageError:
        return replace(instructed, model=None)
    return on_named_model


def _last_user_text(messages: list[ChatMessage]) -> str:
    content = next((each.content for each in reversed(messages) if each.role == "user"), None)
    if content is None:
        raise BadRequestError("Send the text to translate as the last message of the role 'user'.")
    return _text_of(content)


def _text_of(content: str | list[ChatPart]) -> str:
    if isinstance(content, str):
        return content
    if any(part.type != "text" or part.text is None for part in content):
        raise BadRequestError("Only text is translated. Send parts of the type 'text' alone.")
    return "\n".join(part.text or "" for part in content)


def _chunks(common: dict[str, Any], with_usage: bool, pieces: Iterator[Piece]) -> Iterator[Event]:
    """Send the role, the text piece by piece, the reason for finishing, and then the usage."""
    chunk = common | {"object": "chat.completion.chunk"}
    if with_usage:
        chunk["usage"] = None
    yield chunk | {"choices": [_choice(delta={"role": "assistant", "content": ""})]}
    for piece in pieces:
        yield chunk | {"choices": [_choice(delta={"content": piece.text})]}
        if piece.result:
            yield chunk | {"choices": [_last_choice(piece.result, delta={})]}
            if with_usage:
                yield chunk | {"choices": [], "usage": _usage(piece.result)}
    yield "[DONE]"


def _choice(**content: object) -> dict[str, Any]:
    return {"index": 0, "logprobs": None, "finish_reason": None, **content}


def _last_choice(result: Result, **content: object) -> dict[str, Any]:
    choice = _choice(**content)
    is_truncated = any(notice.code == "truncated" for notice in result.warnings)
    choice["finish_reason"] = "length" if is_truncated else "stop"
    if result.warnings:
        choice["warnings"] = [asdict(notice) for notice in result.warnings]
    return choice


def _usage(result: Result) -> ChatUsage:
    return {
        "prompt_tokens": result.source_tokens,
        "completion_tokens": result.target_tokens,
        "total_tokens": result.source_tokens + result.target_tokens,
    }
