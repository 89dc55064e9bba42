"""Builds the Flask app: every protocol's routes, behind one guard."""

import logging
import os

from flask import Flask

from translator_server.catalogue import read_config
from translator_server.config.load import find_config
from translator_server.errors import ConfigError
from translator_server.registry.server import TranslationServer
from translator_server.telemetry.traces import start_tracing
from translator_server.web import openapi
from translator_server.web.access import ACTING
from translator_server.web.context import Service
from translator_server.web.document_jobs import DocumentJobs
from translator_server.web.guard import install_guard
from translator_server.web.page import previews
from translator_server.web.page import routes as page
from translator_server.web.protocols import load_protocols
from translator_server.web.wire_protocol import endpoint_of

logger = logging.getLogger(__name__)

URL_ROOT = "/translator"


def create_app(
    config_file: str | os.PathLike[str] | None = None, url_root: str = URL_ROOT
) -> Flask:
    """Make the app for any WSGI server. Call this after the fork, in one process with threads."""
    path = find_config(config_file)
    server = TranslationServer()
    start_tracing()
    server.open(read_config(path), path)
    return build_app(server, url_root)


def build_app(server: TranslationServer, url_root: str) -> Flask:
    root = normalise_url_root(url_root)
    app = Flask(__name__, static_folder=None)
    # Werkzeug would answer a doubled slash with an HTML redirect.
    app.url_map.merge_slashes = False

    app.extensions["translator_server"] = Service(server, root)
    app.extensions["translator_server.jobs"] = DocumentJobs(app)
    install_guard(app)
    own = openapi.protocol, openapi.libretranslate_protocol, page.protocol, previews.protocol
    for protocol in (*load_protocols(), *own):
        for endpoint in protocol.endpoints:
            endpoint.add_to(app, root)
    _refuse_head_where_get_acts(app)
    _warn_of_collisions(app)
    return app


def _refuse_head_where_get_acts(app: Flask) -> None:
    """Flask runs a GET's view for HEAD too, so a link checker would unload a model."""
    for rule in app.url_map.iter_rules():
        if rule.methods and endpoint_of(rule, app).access in ACTING:
            rule.methods.discard("HEAD")


def _warn_of_collisions(app: Flask) -> None:
    """A URL root such as `/` or `/v2` puts OpenNMT's routes on another protocol's paths."""
    taken = set()
    for rule in app.url_map.iter_rules():
        endpoint = endpoint_of(rule, app)
        for route in (f"{method} {rule.rule}" for method in endpoint.methods):
            if route in taken:
                loser = endpoint.protocol.name
                logger.warning("Under this --url_root, %s is OpenNMT's, not %s's.", route, loser)
            taken.add(route)


def normalise_url_root(url_root: str) -> str:
    """Return the root with a slash before it and none after. For `/` itself, that is empty."""
    if any(character in url_root for character in "<>?#% "):
        raise ConfigError(f"--url_root {url_root!r} should be a plain path, such as {URL_ROOT}.")
    return "".join(f"/{segment}" for segment in url_root.split("/") if segment)
