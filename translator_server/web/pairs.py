"""What the protocols that choose a model by language say about languages."""

from collections import defaultdict

from translator_server.languages.codes import base_language, normalise
from translator_server.languages.detection import detect
from translator_server.messages import Item, Result
from translator_server.web.context import server


def served_pairs() -> dict[str, set[str]]:
    """Every language, with those that it can be translated into, directly or through English."""
    known = server().languages().values()
    everything = {normalise(tag) for each in known for tag in (*each.sources, *each.targets)}
    direct: dict[str, set[str]] = defaultdict(set)
    for each in known:
        targets = set(map(normalise, each.targets))
        # A model that lists targets and no sources reads any language.
        for source in map(normalise, each.sources) if each.sources else everything:
            direct[source] |= targets
    english = {tag for tag in everything if base_language(tag) == "en"}
    onward = {target for tag in english for target in direct[tag]}
    return {
        tag: (direct[tag] | onward if direct[tag] & english else direct[tag]) - {tag}
        for tag in sorted(everything)
    }


def source_of(item: Item, result: Result) -> tuple[str, float]:
    """The language that a text was read as, and how sure that is, from 0 to 1."""
    if result.source:
        return normalise(result.source), 1.0 if result.confidence is None else result.confidence
    # A model with no known languages has not looked at the text's.
    if item.source and item.source.lower() != "auto":
        return normalise(item.source), 1.0
    return detect(item.src, ())[0]
