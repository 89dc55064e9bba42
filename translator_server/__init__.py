"""A lightweight REST server for machine translation. Only what is exported here is public."""

from typing import TYPE_CHECKING, Any

from translator_server.version import __version__ as __version__

if TYPE_CHECKING:
    from translator_server.errors import ServerModelError
    from translator_server.registry.server import TranslationServer
    from translator_server.web.app import create_app
    from translator_server.web.process.serve import start

__all__ = ["ServerModelError", "TranslationServer", "create_app", "start"]

_MODULES = {
    "ServerModelError": "errors",
    "TranslationServer": "registry.server",
    "create_app": "web.app",
    "start": "web.process.serve",
}


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that conversions and Ray replicas never load Flask."""
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
