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
    # Beside the standard headers, a key may come in this field of the query or the body, in this
    # header, or under this scheme of the Authorization header.
    key_field: str | None = None
    key_header: str | None = None
    authorization_scheme: str | None = None
    # OpenAPI security schemes for those ways, by name.
    key_schemes: Mapping[str, Spec] = field(default_factory=dict)
    under_url_root: bool = False
    # Whether `legacy_status_codes` may turn an error's status into 200.
    has_legacy_status: bool = False


@dataclass(frozen=True)
class Operation:
    """Puts the view that it decorates into the OpenAPI document.

    A shape is any type that pydantic can describe.
    """

    summary: str
    # The shape of the JSON reply, `str` for plain text, or `bytes` for a file.
    reply: Any = None
    # The shape of each server-sent event's data.
    events: Any = None
    # The shape of a body that has to be JSON.
    body: Any = None
    # The shape of what `bodies.fields` reads: the query of a GET or a DELETE, else JSON or a form.
    fields: type[BaseModel] | None = None
    # Whether a POST may come without a body.
    optional_body: bool = False
    # A body that works with the default config.
    example: Any = None
    # The parameters in the path and the query that `fields` does not cover.
    parameters: tuple[Spec, ...] = ()
    # The HTTP status of a success.
    status: int = 200
    # The media type of a reply that is plain text.
    text_type: str = "text/plain"

    def __call__(self, view: View) -> View:
        vars(view)["operation"] = self
        return view


documented = Operation


def operation_of(view: Callable[..., object]) -> Operation | None:
    return getattr(view, "operation", None)
