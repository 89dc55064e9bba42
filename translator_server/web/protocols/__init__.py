"""The protocols that the server speaks, one in each module.

To add one, write a module as `web/wire_protocol.py` describes, and put its name in `PROTOCOLS`.
"""

from importlib import import_module

from translator_server.web.wire_protocol import WireProtocol

# Where two protocols have a route on the same path, the earlier one serves it.
PROTOCOLS = (
    "opennmt",
    "opennmt_files",
    "admin",
    "usage",
    "memories",
    "libretranslate",
    "libretranslate_files",
    "deepl",
    "deepl_languages",
    "deepl_documents",
    "deepl_glossaries",
    "deepl_glossaries_v2",
    "deepl_memories",
    "openai",
    "google",
    "plugins",
)


def load_protocols() -> list[WireProtocol]:
    return [import_module(f"{__name__}.{name}").protocol for name in PROTOCOLS]
