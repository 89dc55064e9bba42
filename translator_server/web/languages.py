"""What LibreTranslate's and DeepL's replies say about languages."""

from collections.abc import Mapping, Set

from translator_server.languages.codes import normalise
from translator_server.languages.detection import detect
from translator_server.messages import Item, Result
from translator_server.web.context import server


def served_pairs() -> Mapping[str, Set[str]]:
    """Return each language of this server, with the languages that it can be translated into."""
    return server().served_pairs()


def source_language(item: Item, result: Result) -> tuple[str, float]:
    """Return the language that an item was read as, and the confidence in that, from 0 to 1."""
    if result.source:
        return normalise(result.source), 1.0 if result.confidence is None else result.confidence
    # Routing names no source for a model with no known languages, but the reply needs one.
    if item.source and item.source.lower() != "auto":
        return normalise(item.source), 1.0
    return detect(item.src, ())[0]
