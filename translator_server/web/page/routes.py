"""Serves the web page's files, which are in this folder."""

from html import escape
from importlib.resources import files
from urllib.parse import quote

from flask import Response

from translator_server.web.context import service
from translator_server.web.protocols import opennmt

protocol = opennmt.protocol.extension(under_url_root=False, is_in_openapi=False)

# `mimetypes` reads Windows' registry, which may give a script a type that browsers refuse to run.
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_FOLDER = files(__package__)
_ASSETS = [file.name for file in _FOLDER.iterdir() if file.name.endswith((".css", ".js", ".svg"))]
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@protocol.route("GET /", "open")
def index() -> Response:
    return page("index.html")


@protocol.route(f"GET /page/<any({','.join(map(repr, _ASSETS))}):name>", "open")
def page(name: str) -> Response:
    text = (_FOLDER / name).read_text(encoding="utf-8")
    # The URL root is given relative to the page, so that it also works under a proxy's prefix.
    text = text.replace("{{root}}", escape(f".{quote(service().url_root)}"))
    suffix = name.rpartition(".")[2]
    return Response(text, mimetype=_MEDIA_TYPES[suffix], headers=_HEADERS)
