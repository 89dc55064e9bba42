"""Which model, or which two, translate each item."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from translator_server.errors import BadRequestError, UnsupportedLanguageError
from translator_server.languages.codes import best_match, closeness, normalise
from translator_server.languages.detection import detect
from translator_server.messages import Item, Languages

_PIVOT = "en"
_LISTED = 12


@dataclass(frozen=True)
class Leg:
    """One pass through a model, under its own tags; None where it knows no languages."""

    model_id: int
    source: str | None
    target: str | None


@dataclass(frozen=True)
class Route:
    """No legs means that the text is already in the target language; two are a pivot."""

    legs: tuple[Leg, ...]
    source: str | None
    target: str | None
    # From 0 to 1, where the source was detected.
    confidence: float | None = None


def route(items: Sequence[Item], languages: Mapping[int, Languages]) -> list[Route]:
    """Each item's `model` is an id in `languages`, or None."""
    first = items[0].model if items else None
    return [_route(item, first if isinstance(first, int) else None, languages) for item in items]


def _route(item: Item, first: int | None, languages: Mapping[int, Languages]) -> Route:
    if isinstance(item.model, int):
        return _through(item.model, item, languages)
    ids = sorted(languages, key=lambda model_id: (model_id != first, model_id))
    default = ids[0] if ids and (ids[0] in (first, 0) or len(ids) == 1) else None
    if item.target:
        models = {model_id: languages[model_id] for model_id in ids}
        serving = any(best_match(item.target, known.targets) for known in models.values())
        if serving or default is None or models[default].targets:
            return _among(models, item, item.target)
    if default is None:
        raise BadRequestError(
            "The item names no model, and there is no model 0. Give it an 'id' or a 'target'."
        )
    return _through(default, item, languages)


def _through(model_id: int, item: Item, languages: Mapping[int, Languages]) -> Route:
    known = languages[model_id]
    if not known.targets:
        return Route((Leg(model_id, None, None),), None, None)
    target = item.target or known.default_target or _only(known.targets)
    if target is None:
        raise UnsupportedLanguageError(
            f"Model {model_id} has no default target. Give the item a 'target'. "
            f"Supported: {_pairs({model_id: known})}."
        )
    return _among({model_id: known}, item, target)


def _among(models: Mapping[int, Languages], item: Item, target: str) -> Route:
    source = item.source or None
    if source is None:
        if leg := _best_leg(models, None, target):
            return Route((leg,), leg.source, leg.target)
        # A model of many languages with no default among them can only go by the text.
        if not any(best_match(target, known.targets) for known in models.values()):
            raise _unsupported(models, f"No model translates into '{target[:40]}'")
    elif source.strip().lower() != "auto":
        if found := _pair(models, source, target):
            return found
        raise _unsupported(models, f"No model translates '{source[:40]}' into '{target[:40]}'")
    return _detected(models, item.src, target)


def _detected(models: Mapping[int, Languages], text: str, target: str) -> Route:
    offered = dict.fromkeys(tag for known in models.values() for tag in _sources(known))
    usable = [tag for tag in offered if _pair(models, tag, target)]
    source, confidence = detect(text, usable)[0]
    if found := _pair(models, source, target):
        return replace(found, confidence=confidence)
    raise _unsupported(
        models, f"The text reads as '{source}', and no model translates that into '{target[:40]}'"
    )


def _pair(models: Mapping[int, Languages], source: str, target: str) -> Route | None:
    if leg := _best_leg(models, source, target):
        return Route((leg,), leg.source or normalise(source), leg.target)
    if closeness(source, target):
        return Route((), normalise(source), normalise(target))
    there, on = _best_leg(models, source, _PIVOT), _best_leg(models, _PIVOT, target)
    return Route((there, on), there.source, on.target) if there and on else None


def _best_leg(models: Mapping[int, Languages], source: str | None, target: str) -> Leg | None:
    """The closest match of the target, then of the source; among equals, the earliest model."""
    return max(
        _legs(models, source, target),
        key=lambda leg: (
            closeness(target, leg.target or ""),
            closeness(source, leg.source) if source and leg.source else 0,
        ),
        default=None,
    )


def _legs(models: Mapping[int, Languages], source: str | None, target: str) -> Iterator[Leg]:
    for model_id, known in models.items():
        into = best_match(target, known.targets)
        if into is None:
            continue
        if source is None:
            out_of = known.default_source or _only(known.sources)
        else:
            out_of = best_match(source, known.sources)
        # A model that lists targets and no sources reads any language.
        if (out_of or not known.sources) and into != (out_of or normalise(source or "")):
            yield Leg(model_id, out_of, into)


def _sources(known: Languages) -> tuple[str, ...]:
    return (known.default_source, *known.sources) if known.default_source else known.sources


def _only(tags: Sequence[str]) -> str | None:
    return tags[0] if len(tags) == 1 else None


def _unsupported(models: Mapping[int, Languages], cause: str) -> UnsupportedLanguageError:
    return UnsupportedLanguageError(f"{cause}. Supported: {_pairs(models)}.")


def _pairs(models: Mapping[int, Languages]) -> str:
    pairs: dict[str, None] = {}
    for known in models.values():
        if 0 < len(known.sources) * len(known.targets) <= _LISTED:
            for source in known.sources:
                pairs.update({f"{source} -> {tag}": None for tag in known.targets if tag != source})
        elif known.targets:
            pairs[f"{_some(known.sources)} -> {_some(known.targets)}"] = None
    return ", ".join(pairs) or "none, as no model's config names a 'source' and a 'target'"


def _some(tags: Sequence[str]) -> str:
    rest = f" and {len(tags) - _LISTED} more, listed by GET /models" if len(tags) > _LISTED else ""
    return f"({', '.join(tags[:_LISTED]) or 'any'}{rest})"
