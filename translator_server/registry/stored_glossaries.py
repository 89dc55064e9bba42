"""Picks, from each stored glossary that an item names, the dictionary that fits its route."""

from dataclasses import replace

from translator_server.errors import BadRequestError
from translator_server.glossary import Glossary, Pair, StoredGlossary
from translator_server.languages.codes import closeness, kin
from translator_server.messages import Item, Notice, copy_with
from translator_server.registry.routing import Route

# An error message lists at most this many of a glossary's pairs.
_MAX_LISTED = 12


def ends_of(item: Item, route: Route) -> tuple[str | None, str | None]:
    """Return the source and the target as the caller named them, or else as the route has them."""
    named_source = item.source if item.source and item.source.lower() != "auto" else None
    return named_source or route.source, item.target or route.target


def with_dictionaries(item: Item, route: Route) -> tuple[Item, Route]:
    """Replace an item's stored glossaries with their dictionaries for its route's two ends.

    A glossary that does not fit is an error, unless only the detected source is to blame: the
    route then gains a warning, so that one stray text does not fail the rest.
    """
    source, target = ends_of(item, route)
    chosen: list[Glossary] = []
    warnings = route.warnings
    # With no legs, the text comes back as it is.
    for stored in item.stored_glossaries if route.legs else ():
        if pair := _best_pair(stored, source, target):
            chosen.append(stored.dictionaries[pair])
        elif route.confidence is not None and _fitting(stored, None, target):
            message = (
                f"The text reads as '{source}', for which the glossary has no dictionary, so it "
                "had no effect. If the text is in another language, give its source."
            )
            warnings = (*route.warnings, Notice("unknown_glossary", message))
        else:
            raise _unfit(stored, source, target)
    item = copy_with(item, glossaries=(*item.glossaries, *chosen), stored_glossaries=())
    return item, replace(route, warnings=warnings)


def _fitting(stored: StoredGlossary, source: str | None, target: str | None) -> list[Pair]:
    """DeepL's clients store a dictionary under `en` or `zh`, and use it for EN-GB or ZH-HANT."""
    return [
        pair
        for pair in stored.dictionaries
        if (not source or kin(source) == kin(pair[0]))
        and (not target or kin(target) == kin(pair[1]))
    ]


def _best_pair(stored: StoredGlossary, source: str | None, target: str | None) -> Pair | None:
    """A model may have no known languages. Its text then needs a glossary that leaves no choice."""
    pairs = _fitting(stored, source, target)
    if len(pairs) == 1:
        return pairs[0]
    if not pairs or not source or not target:
        return None
    return max(pairs, key=lambda pair: (closeness(target, pair[1]), closeness(source, pair[0])))


def _unfit(stored: StoredGlossary, source: str | None, target: str | None) -> BadRequestError:
    pairs = [" -> ".join(pair) for pair in stored.dictionaries]
    listed = ", ".join(pairs[:_MAX_LISTED]) or "none"
    if source and target:
        cause = f"The glossary has no dictionary for {source[:40]} -> {target[:40]}."
    else:
        cause = "Give both a source and a target, to choose one of the glossary's dictionaries."
    return BadRequestError(f"{cause} Its pairs: {listed}.")
