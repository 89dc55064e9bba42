"""What a module of `protocols/` declares about itself and about each of its routes.

A protocol's module has a `WireProtocol` named `protocol`, and views like this one:

    @protocol.route("POST /detect", "translate")
    def detect(body: DetectBody) -> list[Detection]:
        "Detect a text's language."

A parameter named `body` gets the request's fields, validated. The guard and the OpenAPI document
are built from the decorator, the annotations and the docstring's first line alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from flask import Flask, current_app, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, ConfigDict, with_config
from typing_extensions import NotRequired, TypedDict
from werkzeug.routing import Rule

from translator_server.errors import ServerModelError
from translator_server.messages import Notice
from translator_server.registry.items import validated
from translator_server.web import bodies
from translator_server.web.access import ACTING, Access

# An object of the OpenAPI document, such as a parameter or a JSON Schema.
Spec = dict[str, Any]
View = TypeVar("View", bound=Callable[..., object])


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
    render_error: Callable[[ServerModelError], ResponseReturnValue]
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
    is_in_openapi: bool = True
    endpoints: list["Endpoint"] = field(default_factory=list, init=False)

    def extension(self, **changes: Any) -> "WireProtocol":
        """Return a copy with no routes, for another module to add its own."""
        return replace(self, **changes)

    def route(self, line: str, access: Access, **options: Any) -> Callable[[View], View]:
        """`line` has the methods and the path, as in "GET POST /v2/usage"."""
        *methods, path = line.split()

        def add(view: View) -> View:
            self.endpoints.append(Endpoint(self, view, methods, path, access, **options))
            return view

        return add


@dataclass(frozen=True)
class Endpoint:
    """A view with all that it declares. A shape is any type that pydantic can describe."""

    protocol: WireProtocol
    view: Callable[..., Any]
    methods: list[str]
    path: str
    access: Access
    # This key of `limits` bounds the body. A function is called before the body is read, may refuse
    # the request, and must not wait.
    body_limit: str | Callable[[], bodies.BodyLimit] = "max_body_bytes"
    # Whether a request with a small body is left out of the caller's rate.
    small_ones_are_free: bool = False
    # The HTTP status of a success. A view that returns None has 204.
    status: int = 200
    # The rest is only for the OpenAPI document. A view that returns a `Response` gives the shape of
    # its JSON here, or `str` for a text of `text_type`, or `bytes` for a file.
    reply: Any = None
    text_type: str = "text/plain"
    # The shape of each server-sent event's data.
    events: Any = None
    # The shape of a body that has to be JSON, which the view reads itself.
    json_body: Any = None
    # A body that works with the default config.
    example: Any = None

    @property
    def name(self) -> str:
        return f"{self.protocol.name}_{self.view.__name__}".lower()

    @property
    def fields(self) -> type[BaseModel] | None:
        return self.view.__annotations__.get("body")

    @property
    def query(self) -> type[BaseModel] | None:
        """Unlike `fields`, these are never read from the body, and a blank one is not left out."""
        return self.view.__annotations__.get("query")

    def add_to(self, app: Flask, url_root: str) -> None:
        path = url_root + self.path if self.protocol.under_url_root else self.path
        app.add_url_rule(path, self.name, self, methods=self.methods)

    def limit(self) -> bodies.BodyLimit:
        if callable(self.body_limit):
            return self.body_limit()
        # Admission does not limit the routes that only read, so they take only a small body.
        return (
            bodies.configured_limit(self.body_limit) if self.access in ACTING else bodies.SMALL_BODY
        )

    def __call__(self, **arguments: object) -> ResponseReturnValue:
        if self.fields:
            arguments["body"] = validated(self.fields, bodies.fields())
        if self.query:
            arguments["query"] = validated(self.query, request.args.to_dict())
        reply = self.view(**arguments)
        return ("", 204) if reply is None else (reply, self.status)


def endpoint_of(rule: Rule, app: Flask = current_app) -> Endpoint:
    return cast(Endpoint, app.view_functions[rule.endpoint])
