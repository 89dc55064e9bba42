"""Starts the server: reads the config, binds the port, and runs the platform's WSGI server."""

import errno
import logging
import os
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from flask import Flask

from translator_server.catalogue import read_config
from translator_server.config.load import config_name, find_config
from translator_server.config.schema import Config
from translator_server.errors import ConfigError
from translator_server.machine import keep_returning_freed_memory
from translator_server.models.backend import LocalBackend
from translator_server.models.base import Backend
from translator_server.registry.server import TranslationServer
from translator_server.telemetry.logs import configure_logging
from translator_server.telemetry.traces import start_tracing
from translator_server.web.access import warn_if_open
from translator_server.web.admission import MAX_ADMIN_CALLS
from translator_server.web.app import URL_ROOT, build_app, normalise_url_root

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
PORT = 5000
# waitress has a thread for each slot. These further ones answer admin calls, probes and refusals.
_SPARE_THREADS = MAX_ADMIN_CALLS + 32


def start(
    config_file: str | os.PathLike[str] | None = None,
    url_root: str = URL_ROOT,
    host: str = HOST,
    port: int = PORT,
    debug: bool = False,
) -> None:
    """Serve until SIGTERM or Ctrl-C, then end the process."""
    configure_logging(debug)
    serve(find_config(config_file), url_root, host, port)


def serve(
    path: Path | None,
    url_root: str,
    host: str,
    port: int,
    make_backend: Callable[[], Backend] = LocalBackend,
    languages: Sequence[str] = (),
) -> None:
    """Serve the config at `path`. `make_backend` is called in the worker, after the fork."""
    first_config = read_config(path, languages)
    root = normalise_url_root(url_root)
    logger.info("Config: %s", config_name(path, languages))

    def make_app(config: Config) -> Flask:
        start_tracing()
        keep_returning_freed_memory()
        server = TranslationServer(make_backend())
        server.open(config, path, languages)
        return build_app(server, root)

    listener = _listen(host, port)
    host_in_url = f"[{host}]" if listener.family == socket.AF_INET6 else host
    url = f"http://{host_in_url}:{listener.getsockname()[1]}"
    logger.info("Listening on %s/ (the page) and %s%s/translate", url, url, root)
    warn_if_open(first_config, listener.getsockname()[0])
    if sys.platform == "win32":
        import waitress

        threads = first_config.limits.max_concurrent_requests + _SPARE_THREADS
        waitress.serve(make_app(first_config), sockets=[listener], threads=threads)
    else:
        from translator_server.web.process.gunicorn import run_gunicorn

        run_gunicorn(make_app, first_config, listener)


def _listen(host: str, port: int) -> socket.socket:
    """Bind the port. gunicorn would retry a taken one for five seconds, and name no remedy."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        message = f"Cannot listen on {host}:{port}: {error}. Check --ip and --port."
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            message = f"Port {port} on {host} is in use. Stop what listens there, or change --port."
        raise ConfigError(message) from None
