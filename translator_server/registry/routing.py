"""Which language pairs are served, and which model, or which two, translate each item.

A pair is served by one model or, failing that, by two models with English between them. That
middle language is the pivot. Everything here is a pure function of the models' `Languages`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from translator_server.errors import BadRequestError, UnsupportedLanguageError
from translator_server.languages.codes import best_match, closeness, normalise
from translator_server.languages.detection import detect
from translator_server.messages import Item, Languages

# Each model's languages, by its id. Where two models match equally well, the earlier one serves.
LanguagesById = Mapping[int, Languages]

_PIVOT = "en"
# An error message lists at most this many of a model's pairs or languages.
_MAX_LISTED = 12
# An error message quotes at most this many characters of the code that a client sent.
_MAX_QUOTED = 40


@dataclass(frozen=True)
class Leg:
    """One pass through a model. The tags are the model's own, or None where it names none."""

    model_id: int
    source: str | None
    target: str | None


@dataclass(frozen=True)
class Route:
    """An item's way through the models.

    It has one leg, or two for a pivot, or none if the text is already in the target language.
    """

    legs: tuple[Leg, ...]
    source: str | None
    target: str | None
    # If the source was detected, this is its probability, from 0 to 1.
    confidence: float | None = None


def served_pairs(models: LanguagesById) -> dict[str, set[str]]:
    """Return every language that a model names, in order, with its targets, which may be none.

    `route` finds a way for each of these pairs. It also accepts close codes, such as `de-AT`.
    """
    languages = {
        normalise(tag) for known in models.values() for tag in (*known.sources, *known.targets)
    }
    direct: dict[str, set[str]] = defaultdict(set)
    for known in models.values():
        sources = {normalise(tag) for tag in known.sources}
        targets = {normalise(tag) for tag in known.targets}
        # A model that lists targets and no sources reads any language.
        for source in sources or languages:
            direct[source] |= targets

    pivots = {tag for tag in languages if closeness(_PIVOT, tag)}
    from_pivot = {target for pivot in pivots for target in direct[pivot]}
    pairs = {}
    for source in sorted(languages):
        targets = direct[source]
        if targets & pivots:
            targets = targets | from_pivot
        pairs[source] = targets - {source}
    return pairs


def route(items: Sequence[Item], models: LanguagesById) -> list[Route]:
    """Route a request's items. Each item's `model` is an id in `models`, or None."""
    first_model = items[0].model if items else None
    first_id = first_model if isinstance(first_model, int) else None
    return [_route_item(item, first_id, models) for item in items]


def _route_item(item: Item, first_id: int | None, models: LanguagesById) -> Route:
    """Choose by the item's id, or else by its target, or else take the request's default model."""
    if isinstance(item.model, int):
        return _route_through(item.model, item, models)
    default_id = _default_model(first_id, models)
    if item.target:
        is_served = any(best_match(item.target, known.targets) for known in models.values())
        # Old clients may send a `target` that only their hooks understand. So a default model
        # with no known languages takes the targets that no other model serves.
        default_takes_any = default_id is not None and not models[default_id].targets
        if is_served or not default_takes_any:
            return _route_among(_in_order_of_preference(models, first_id), item, item.target)
    if default_id is None:
        raise BadRequestError(
            "The item names no model, and there is no model 0. Give it an 'id' or a 'target'."
        )
    return _route_through(default_id, item, models)


def _default_model(first_id: int | None, models: LanguagesById) -> int | None:
    """Return the model of the request's first item, or else model 0, or else the only model."""
    if first_id is not None:
        return first_id
    # Only the ids are read here, because looking up a model's languages may be slow.
    ids = list(models)
    if 0 in ids:
        return 0
    return ids[0] if len(ids) == 1 else None


def _in_order_of_preference(models: LanguagesById, first_id: int | None) -> LanguagesById:
    """Put the model of the request's first item first, and the others in the order of their ids."""
    ids = sorted(models)
    if first_id is not None:
        ids.remove(first_id)
        ids.insert(0, first_id)
    return {model_id: models[model_id] for model_id in ids}


def _route_through(model_id: int, item: Item, models: LanguagesById) -> Route:
    known = models[model_id]
    if not known.targets:
        return Route((Leg(model_id, None, None),), None, None)
    target = item.target or known.default_target or _only(known.targets)
    if target is None:
        raise UnsupportedLanguageError(
            f"Model {model_id} has no default target. Give the item a 'target'. "
            f"Supported: {_describe_pairs({model_id: known})}."
        )
    return _route_among({model_id: known}, item, target)


def _route_among(models: LanguagesById, item: Item, target: str) -> Route:
    source = item.source
    if not source:
        if leg := _best_leg(models, None, target):
            return Route((leg,), leg.source, leg.target)
        if not any(best_match(target, known.targets) for known in models.values()):
            raise _unsupported(models, f"No model translates into {_quote(target)}")
        # The models for this target read several languages, and have no default that fits.
        return _route_by_detection(models, item.src, target)
    if source.strip().lower() == "auto":
        return _route_by_detection(models, item.src, target)
    if found := _route_pair(models, source, target):
        return found
    raise _unsupported(models, f"No model translates {_quote(source)} into {_quote(target)}")


def _route_by_detection(models: LanguagesById, text: str, target: str) -> Route:
    sources = dict.fromkeys(tag for known in models.values() for tag in _default_first(known))
    candidates = [tag for tag in sources if _route_pair(models, tag, target)]
    source, confidence = detect(text, candidates)[0]
    if found := _route_pair(models, source, target):
        return replace(found, confidence=confidence)
    raise _unsupported(
        models, f"The text reads as '{source}', and no model translates that into {_quote(target)}"
    )


def _default_first(known: Languages) -> tuple[str, ...]:
    """List a model's sources with its default first: a text with no words gets the first."""
    return (known.default_source, *known.sources) if known.default_source else known.sources


def _route_pair(models: LanguagesById, source: str, target: str) -> Route | None:
    if leg := _best_leg(models, source, target):
        return Route((leg,), leg.source or normalise(source), leg.target)
    if closeness(source, target):
        return Route((), normalise(source), normalise(target))
    to_pivot = _best_leg(models, source, _PIVOT)
    from_pivot = _best_leg(models, _PIVOT, target)
    if to_pivot and from_pivot:
        return Route((to_pivot, from_pivot), to_pivot.source, from_pivot.target)
    return None


def _best_leg(models: LanguagesById, source: str | None, target: str) -> Leg | None:
    """Choose the closest match of the target, then of the source, and then the earliest model."""

    def fit(leg: Leg) -> tuple[int, int]:
        source_fit = closeness(source, leg.source) if source and leg.source else 0
        return closeness(target, leg.target or ""), source_fit

    return max(_legs(models, source, target), key=fit, default=None)


def _legs(models: LanguagesById, source: str | None, target: str) -> Iterator[Leg]:
    """Yield a leg for each model that has the pair. With no source, each takes its default."""
    for model_id, known in models.items():
        own_target = best_match(target, known.targets)
        if own_target is None:
            continue
        if source is None:
            own_source = known.default_source or _only(known.sources)
        else:
            own_source = best_match(source, known.sources)
        reads_any_language = not known.sources
        if own_source is None and not reads_any_language:
            continue
        # No model translates a language into itself.
        if own_target != (own_source or normalise(source or "")):
            yield Leg(model_id, own_source, own_target)


def _only(tags: Sequence[str]) -> str | None:
    return tags[0] if len(tags) == 1 else None


def _quote(code: str) -> str:
    return f"'{code[:_MAX_QUOTED]}'"


def _unsupported(models: LanguagesById, cause: str) -> UnsupportedLanguageError:
    return UnsupportedLanguageError(f"{cause}. Supported: {_describe_pairs(models)}.")


def _describe_pairs(models: LanguagesById) -> str:
    """Give "en -> de, en -> fr" for a model of few pairs, and "(de, en) -> (de, en)" for others."""
    described = []
    for known in models.values():
        if 0 < len(known.sources) * len(known.targets) <= _MAX_LISTED:
            for source in known.sources:
                described += [f"{source} -> {tag}" for tag in known.targets if tag != source]
        elif known.targets:
            described.append(f"{_describe_tags(known.sources)} -> {_describe_tags(known.targets)}")
    if not described:
        return "none, as no model's config names a 'source' and a 'target'"
    return ", ".join(dict.fromkeys(described))


def _describe_tags(tags: Sequence[str]) -> str:
    listed = ", ".join(tags[:_MAX_LISTED]) or "any"
    if len(tags) > _MAX_LISTED:
        listed += f" and {len(tags) - _MAX_LISTED} more, listed by GET /models"
    return f"({listed})"
