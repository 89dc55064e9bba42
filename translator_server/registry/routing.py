"""Gives each item of a request its route: by its id, by its languages, or by what it reads as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from translator_server.errors import BadRequestError, UnsupportedLanguageError
from translator_server.languages.codes import closeness, normalise
from translator_server.languages.detection import detect, language_shares
from translator_server.messages import Item, Languages, Notice
from translator_server.registry.pairs import Leg, PairTable, only

# An error message quotes at most this many characters of the code that a client sent.
_MAX_QUOTED = 40
# A served language with more than this probability may be the text's, if another is likelier.
_POSSIBLE = 0.3
# A text that is left as it is, since it reads as the target, gets a warning below this probability.
_SURE = 0.8


@dataclass(frozen=True)
class Route:
    """An item's way through the models.

    It has one leg, or two for a pivot, or none if the text is to come back as it is.
    """

    legs: tuple[Leg, ...]
    source: str | None
    target: str | None
    # If the source was detected, this is its probability, from 0 to 1.
    confidence: float | None = None
    warnings: tuple[Notice, ...] = ()

    @property
    def uses_chat(self) -> bool:
        return any(leg.is_chat for leg in self.legs)


@dataclass(frozen=True)
class _Choice:
    """The models among which an item may go to its target, once its source is known."""

    table: PairTable
    target: str
    # Of two models that fit equally well, this one serves.
    preferred: int | None = None
    steered: bool = False
    # A refusal begins with this.
    denial: str = "No model translates"

    def route(self, source: str) -> Route | None:
        legs = self.table.legs(source, self.target, self.preferred, self.steered)
        if legs is None:
            return None
        if not legs:
            return Route((), normalise(source), normalise(self.target))
        return Route(tuple(legs), legs[0].source or normalise(source), legs[-1].target)

    def unsupported(self, cause: str) -> UnsupportedLanguageError:
        """`cause` is a sentence that the target completes."""
        return UnsupportedLanguageError(
            f"{cause} into {_quote(self.target)}. Supported: {self.table.description}."
        )


def route(
    items: Sequence[Item],
    models: Mapping[int, Languages],
    table: Callable[[], PairTable],
    check: Callable[[], object] = lambda: None,
) -> list[Route]:
    """Route a request's items. Each item's `model` is an id in `models`, or None.

    `table` gives the table of all the models. An item with an id does not need it, and so waits for
    no other model's languages. `check` raises once the request should stop.
    """
    first_id = _model_id(items[0]) if items else None

    def plan(
        model_id: int | None, source: str | None, target: str | None, steered: bool
    ) -> Route | _Choice:
        if model_id is None:
            default_id = _default_model(first_id, models)
            if target and not _is_for_hooks(target, default_id, models, table()):
                return _among(_Choice(table(), target, first_id, steered), source)
            if default_id is None:
                raise BadRequestError(
                    "The item names no model, and there is no model 0. "
                    "Give it an 'id' or a 'target'."
                )
            default = models[default_id]
            if first_id is None and default.default_target and (steered or default.is_chat):
                # The item has not named the default model, which therefore only lends its pair.
                choice = _Choice(table(), default.default_target, default_id, steered)
                return _among(choice, source or default.default_source)
            model_id = default_id
        return _through(model_id, models[model_id], source, target)

    # Items with the same model and languages share a plan. A dict is cheaper to set up for each
    # request than `functools.cache` is.
    keys = [(_model_id(item), item.source, item.target, item.is_steered) for item in items]
    plans = {key: plan(*key) for key in dict.fromkeys(keys)}
    return _with_detection(items, [plans[key] for key in keys], check)


def _model_id(item: Item) -> int | None:
    return item.model if isinstance(item.model, int) else None


def _default_model(first_id: int | None, models: Mapping[int, Languages]) -> int | None:
    """Return the model of the request's first item, or else model 0, or else the only model."""
    if first_id is not None:
        return first_id
    if 0 in models:
        return 0
    return next(iter(models)) if len(models) == 1 else None


def _is_for_hooks(
    target: str, default_id: int | None, models: Mapping[int, Languages], table: PairTable
) -> bool:
    """Old clients may send a `target` that only their hooks understand.

    So a default model with no known languages takes the targets that no other model serves.
    """
    takes_any = default_id is not None and not models[default_id].targets
    return takes_any and not table.has_target(target)


def _through(
    model_id: int, known: Languages, source: str | None, target: str | None
) -> Route | _Choice:
    if not known.targets:
        return Route((Leg(model_id, None, None),), None, None)
    table = _table_of_one(model_id, known)
    target = target or known.default_target or only(known.targets)
    if target is None:
        raise UnsupportedLanguageError(
            f"Model {model_id} has no default target. Give the item a 'target'. "
            f"Supported: {table.description}."
        )
    return _among(_Choice(table, target, denial=f"Model {model_id} does not translate"), source)


@lru_cache(maxsize=256)
def _table_of_one(model_id: int, known: Languages) -> PairTable:
    # A caller who names one of the catalogue's models has chosen its source too.
    return PairTable({model_id: replace(known, from_catalogue=False)})


def _among(choice: _Choice, source: str | None) -> Route | _Choice:
    """Return the route, or else the choice that is left to detection."""
    if not source:
        if not choice.table.has_target(choice.target):
            raise choice.unsupported(choice.denial)
        leg = choice.table.best_leg(None, choice.target, choice.preferred)
        # A catalogue model's source language is no hint about the text, so detect it.
        if leg is None or choice.table.models[leg.model_id].from_catalogue:
            return choice
        may_go_to_chat = choice.steered and choice.table.has_chat
        if not (may_go_to_chat or choice.table.models[leg.model_id].is_chat):
            return Route((leg,), leg.source, leg.target)
        # Whether a chat model gets the item depends on its whole pair.
        source = leg.source or "auto"
    if source.strip().lower() == "auto":
        return choice
    if found := choice.route(source):
        return found
    raise choice.unsupported(f"{choice.denial} {_quote(source)}")


def _with_detection(
    items: Sequence[Item], plans: Sequence[Route | _Choice], check: Callable[[], object]
) -> list[Route]:
    """A stray item, in a language that is not served, comes back as it is. If all are, it fails."""
    undecided = [
        (item.src, plan.table.sources_into(normalise(plan.target)))
        for item, plan in zip(items, plans, strict=True)
        if isinstance(plan, _Choice)
    ]
    if not undecided:
        return [plan for plan in plans if isinstance(plan, Route)]
    shares = language_shares(undecided)
    guesses = (detect(text, sources, shares) for text, sources in undecided)
    route_from = cache(_Choice.route)
    routes = []
    refusal = None
    has_served_language = False
    for item, plan in zip(items, plans, strict=True):
        if isinstance(plan, Route):
            routes.append(plan)
            has_served_language = True
            continue
        check()
        (source, confidence), *runners_up = next(guesses)
        if found := route_from(plan, source):
            found = _with_doubt(item.src, plan, replace(found, confidence=confidence), runners_up)
            if plan.table.has_chat and not plan.steered:
                found = _local_route(item.src, plan, shares, source) or found
            routes.append(found)
            # A text with no words, and so no confidence, is in no language.
            has_served_language = has_served_language or confidence > 0
        elif not plan.table.has_target(plan.target):
            raise plan.unsupported(plan.denial)
        else:
            cause = f"The text reads as '{source}', and no model translates that"
            refusal = refusal or plan.unsupported(cause)
            message = f"{cause}, so it is unchanged. If it is in another language, give its source."
            notice = Notice("language_uncertain", message, end=len(item.src))
            routes.append(Route((), source, normalise(plan.target), confidence, (notice,)))
    if refusal and not has_served_language:
        raise refusal
    return routes


def _with_doubt(
    text: str, choice: _Choice, likeliest: Route, runners_up: Sequence[tuple[str, float]]
) -> Route:
    """Warn if the text may be in another served language.

    Detection favours English, but a text that is sent into English is seldom in it. So there the
    other language wins, unless that would send the text to a chat model.
    """
    for source, confidence in runners_up:
        rival = choice.route(source) if confidence > _POSSIBLE else None
        if rival is None or rival.legs == likeliest.legs:
            continue
        if likeliest.legs or not closeness(choice.target, "en") or rival.uses_chat:
            return _doubted(text, likeliest, source)
        return _doubted(text, replace(rival, confidence=confidence), likeliest.source)
    # A text with no words has no confidence, and nothing to translate.
    if not likeliest.legs and likeliest.confidence and likeliest.confidence < _SURE:
        return _doubted(text, likeliest, None)
    return likeliest


def _doubted(text: str, chosen: Route, other: str | None) -> Route:
    other = f"'{other}'" if other else "another language"
    message = f"The text was read as '{chosen.source}', but may be {other}. If so, give its source."
    return replace(chosen, warnings=(Notice("language_uncertain", message, end=len(text)),))


def _local_route(
    text: str, choice: _Choice, shares: Mapping[str, float], likeliest: str
) -> Route | None:
    """Short texts are easily misread, so detect again, favouring only the local languages."""
    sources = choice.table.without_chat.sources_into(normalise(choice.target))
    if not sources or likeliest in sources:
        return None
    for source, confidence in detect(text, sources, shares):
        if source in sources and confidence > _POSSIBLE and (found := choice.route(source)):
            return _doubted(text, replace(found, confidence=confidence), likeliest)
    return None


def _quote(code: str) -> str:
    return f"'{code[:_MAX_QUOTED]}'"
