"""Serves the web page's files, which are in `page/`."""

from html import escape
from importlib.resources import files
from urllib.parse import quote

from flask import Blueprint, Response

from translator_server.web.access import access
from translator_server.web.context import Protocol, service
from translator_server.web.protocols import opennmt

routes = Blueprint("webpage", __name__)
PROTOCOL = Protocol(routes, opennmt.render_error)

# Named here, as Windows' registry may give a script another type.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_ASSETS = "'style.css','icon.svg','api.js','main.js','translate.js','models.js'"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@routes.get("/", defaults={"name": "index.html"})
@routes.get(f"/page/<any({_ASSETS}):name>")
@access("open")
def page(name: str) -> Response:
    text = (files(__package__) / name).read_text(encoding="utf-8")
    # Relative to the page, so that it also works under a proxy's prefix.
    text = text.replace("{{root}}", escape(f".{quote(service().url_root)}"))
    return Response(text, mimetype=_TYPES[name.rpartition(".")[2]], headers=_HEADERS)
