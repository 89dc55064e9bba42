"""What a module of `protocols/` declares about itself and about each of its routes.

A protocol's module has a blueprint, a `WireProtocol` named `PROTOCOL`, and views like this one:

    @routes.post("/detect")
    @access("translate")
    @documented("Detect a text's language", fields=DetectBody, reply=list[Detection])
    def detect() -> Response: ...

The guard and the OpenAPI document are built from these declarations alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from flask import Blueprint, Response
from pydantic import BaseModel, ConfigDict, with_config
from typing_extensions import NotRequired, TypedDict

from translator_server.errors import ServerModelError
from translator_server.messages import Notice
from translator_server.web.access import View

# An object of the OpenAPI document, such as a parameter or a JSON Schema.
Spec = dict[str, Any]

GET_OR_POST = ["GET", "POST"]
MODEL_IN_PATH: Spec = {
    "name": "model",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "description": "An id or a served name", "examples": ["0"]},
}


def path_parameter(name: str) -> Spec:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


# The base of every reply's shape. Tests validate real replies against the OpenAPI document, and
# with extra keys forbidden they fail when a route sends a key that its shape lacks.
@with_config(ConfigDict(extra="forbid"))
class Reply(TypedDict):
    pass


class ReplyWithWarnings(Reply):
    warnings: NotRequired[list[Notice]]


@dataclass(frozen=True)
class WireProtocol:
    """A family of routes that pass a key in the same way and have the same shape of error."""

    # The routes' tag in the OpenAPI document. In lower case, it starts their operation ids.
    name: str
    blueprint: Blueprint
    render_error: Callable[[ServerModelError], Response]
    error_shape: type[Reply]
    # Beside the standard headers, a key may come in this field of the query or the body, or
    # under this scheme of the Authorization header.
    key_field: str | None = None
    authorization_scheme: str | None = None
    # OpenAPI security schemes for those ways, by name.
    key_schemes: Mapping[str, Spec] = field(default_factory=dict)
    under_url_root: bool = False
    # Whether `legacy_status_codes` may turn an error's status into 200.
    has_legacy_status: bool = False


@dataclass(frozen=True)
class Operation:
    """A route's entry in the OpenAPI document. See `documented` for the fields."""

    summary: str
    reply: Any
    events: Any
    body: Any
    fields: type[BaseModel] | None
    optional_body: bool
    example: Any
    parameters: tuple[Spec, ...]
    operation_id: str | None
    status: int
    text_type: str


def documented(
    summary: str,
    *,
    reply: Any = None,
    events: Any = None,
    body: Any = None,
    fields: type[BaseModel] | None = None,
    optional_body: bool = False,
    example: Any = None,
    parameters: tuple[Spec, ...] = (),
    operation_id: str | None = None,
    status: int = 200,
    text_type: str = "text/plain",
) -> Callable[[View], View]:
    """Put a view into the OpenAPI document. A shape is any type that pydantic can describe.

    reply: The shape of the JSON reply, `str` for plain text, or `bytes` for a file.
    events: The shape of each server-sent event's data.
    body: The shape of a body that has to be JSON.
    fields: The shape of what `bodies.fields` reads: the query of a GET or a DELETE, or else JSON or
        a form.
    optional_body: Whether a POST may come without a body.
    example: A body that works with the default config.
    parameters: The parameters in the path and the query that `fields` does not cover.
    operation_id: Replaces the default, which joins the protocol's name and the view's.
    status: The HTTP status of a success.
    text_type: The media type of a reply that is plain text.
    """
    operation = Operation(
        summary,
        reply,
        events,
        body,
        fields,
        optional_body,
        example,
        parameters,
        operation_id,
        status,
        text_type,
    )

    def decorate(view: View) -> View:
        vars(view)["operation"] = operation
        return view

    return decorate


def operation_of(view: Callable[..., object]) -> Operation | None:
    return getattr(view, "operation", None)
