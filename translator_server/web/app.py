"""The Flask app: the table of protocols, behind one guard."""

import logging
import os

from flask import Flask

from translator_server.config.load import find_config, load_config
from translator_server.errors import ConfigError
from translator_server.registry.server import TranslationServer
from translator_server.telemetry.traces import start_tracing
from translator_server.web import openapi
from translator_server.web.admission import Admission
from translator_server.web.context import Service
from translator_server.web.guard import guard
from translator_server.web.page import routes as page
from translator_server.web.protocols import deepl, libretranslate, openai, opennmt, stream

logger = logging.getLogger(__name__)

URL_ROOT = "/translator"
# Where two have the same path, the earlier one serves it.
PROTOCOLS = (
    opennmt.PROTOCOL,
    stream.PROTOCOL,
    openapi.PROTOCOL,
    libretranslate.PROTOCOL,
    deepl.PROTOCOL,
    openai.PROTOCOL,
    page.PROTOCOL,
)


def create_app(
    config_file: str | os.PathLike[str] | None = None, url_root: str = URL_ROOT
) -> Flask:
    """For any WSGI server: one process, several threads, and called after the fork."""
    path, server = find_config(config_file), TranslationServer()
    start_tracing()
    server.open(load_config(path), path)
    return build_app(server, url_root, Admission())


def build_app(server: TranslationServer, url_root: str, admission: Admission) -> Flask:
    root = clean_root(url_root)
    app = Flask(__name__, static_folder=None)
    # The guard bounds the whole body. Merging slashes would answer with an HTML redirect.
    app.config.update(MAX_FORM_MEMORY_SIZE=None, MAX_FORM_PARTS=None)
    app.url_map.merge_slashes = False
    protocols = {protocol.blueprint.name: protocol for protocol in PROTOCOLS}
    app.extensions["translator_server"] = Service(server, admission, root, protocols)
    guard(app)
    for protocol in PROTOCOLS:
        app.register_blueprint(
            protocol.blueprint, url_prefix=root if protocol.under_url_root else None
        )
    _report_collisions(app)
    return app


def _report_collisions(app: Flask) -> None:
    taken = set()
    for rule in app.url_map.iter_rules():
        for method in sorted((rule.methods or set()) - {"HEAD", "OPTIONS"}):
            if (route := f"{method} {rule.rule}") in taken:
                loser = rule.endpoint.partition(".")[0]
                logger.warning("Under this --url_root, %s is OpenNMT's, not %s's.", route, loser)
            taken.add(route)


def clean_root(url_root: str) -> str:
    """With one slash before it and none after; empty for the root itself."""
    if set(url_root) & set("<>?#% "):
        raise ConfigError(f"--url_root {url_root!r} should be a plain path, such as {URL_ROOT}.")
    return "".join(f"/{step}" for step in url_root.split("/") if step)
