"""Takes one request across the models that serve it: mixed ids, pivots, and memories."""

import json
import logging
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from translator_server.config.schema import Limits
from translator_server.errors import (
    ClientGoneError,
    DeadlineError,
    ServerModelError,
    TooLargeError,
    UnsupportedLanguageError,
)
from translator_server.messages import (
    Call,
    Decoding,
    Item,
    Memory,
    Piece,
    Result,
    Translation,
    copy_with,
)
from translator_server.models.base import Model
from translator_server.pipeline.memory import translate_with_memory
from translator_server.pipeline.offsets import distinct, through_pivot
from translator_server.pipeline.segments import Task
from translator_server.registry.known_routes import known_routes
from translator_server.registry.model_set import ModelSet
from translator_server.registry.pairs import Leg
from translator_server.registry.routing import Route
from translator_server.registry.stored_glossaries import ends_of, with_dictionaries

logger = logging.getLogger(__name__)

Pieces = Generator[Piece, None, None]

# Beside its text, each translation puts about this much into a reply.
_ENTRY_BYTES = 100
# With `n_best`, a reply may be as large as this many of the largest bodies.
_RANKED_BODIES = 4
_DEFAULT_BODY_BYTES = Limits().max_body_bytes


def dispatch(items: Sequence[Item], models: ModelSet, call: Call, limits: Limits) -> Pieces:
    """Each item's `model` must be a key of `models`, or None."""
    routes = known_routes(items, models, call)
    ranks = _most_ranks(items, routes, models)
    if ranks > 1:
        _limit_reply(ranks, sum(_size_in_reply(item.src) for item in items), limits)
    items = list(items)
    for index, item in enumerate(items):
        if item.stored_glossaries:
            items[index], routes[index] = with_dictionaries(item, routes[index])
    follow = _through_memories if any(item.memory for item in items) else _through_models
    written = 0
    with closing(follow(items, routes, models, call)) as pieces:
        for piece in pieces:
            if ranks > 1:
                # A glossary or a hook may make a translation far longer than its source.
                written += len(piece.text)
                _limit_reply(ranks, written, limits)
            if result := piece.result:
                piece = Piece(piece.index, piece.text, _with_route(result, routes[piece.index]))
            yield piece


def fall_back(items: Sequence[Item], models: ModelSet, call: Call, limits: Limits) -> list[Result]:
    """Translate what a chat model has failed on, if these other models have its pair, and work."""
    try:
        # A model with no known languages takes any pair, and has no target.
        if known_routes(items[:1], models, call)[0].target is not None:
            pieces = dispatch(items, models, replace(call, streaming=False), limits)
            return [piece.result for piece in pieces if piece.result]
    except (ClientGoneError, DeadlineError):
        raise
    except ServerModelError as error:
        if not isinstance(error, UnsupportedLanguageError):
            logger.warning("The fallback of a chat model failed: %s", error)
    return []


def _through_memories(
    items: Sequence[Item], routes: Sequence[Route], models: ModelSet, call: Call
) -> Pieces:
    """Items go in groups that share a memory, a pair of languages and their models."""
    groups: dict[tuple[Memory | None, Route], list[int]] = defaultdict(list)
    for index, (item, route) in enumerate(zip(items, routes, strict=True)):
        groups[item.memory, Route(route.legs, *ends_of(item, route))].append(index)
    for (memory, route), indices in groups.items():
        # Unlike a model's tasks, these have the languages that the caller asked for.
        tasks = [Task(items[index], Decoding(), route.source, route.target) for index in indices]

        def by_models(items: Sequence[Item], route: Route = route) -> Pieces:
            if len(route.legs) == 2:
                # The memory has no examples for either half of a pivot.
                items = [copy_with(item, memory=None) for item in items]
            return _through_models(items, [route] * len(items), models, call)

        if memory:
            pieces = translate_with_memory(tasks, by_models, call)
        else:
            pieces = by_models([task.item for task in tasks])
        with closing(pieces):
            for piece in pieces:
                yield Piece(indices[piece.index], piece.text, piece.result)


def _through_models(
    items: Sequence[Item], routes: Sequence[Route], models: ModelSet, call: Call
) -> Pieces:
    in_pivot_language = _first_legs(items, routes, models, call)
    last_legs = {}
    for index, (item, route) in enumerate(zip(items, routes, strict=True)):
        if not route.legs:
            yield Piece(index, item.src, Result((Translation(item.src, 0.0),)))
            continue
        if index in in_pivot_language:
            # The first model has put the terms in, so the second only has to keep them.
            first = in_pivot_language[index]
            kept = {term: term for term in first.terms}
            item = replace(item, src=first.translations[0].text, glossary=kept, glossaries=())
        last_legs[index] = _on_leg(item, route.legs[-1])
    with closing(_model_by_model(last_legs, models, call)) as pieces:
        for piece in pieces:
            if piece.result and piece.index in in_pivot_language:
                result = _joined(items[piece.index], in_pivot_language[piece.index], piece.result)
                piece = Piece(piece.index, piece.text, result)
            yield piece


def _most_ranks(items: Sequence[Item], routes: Sequence[Route], models: ModelSet) -> int:
    ranks = (
        item.opt.get("n_best") or models.n_best[route.legs[-1].model_id]
        for item, route in zip(items, routes, strict=True)
        if route.legs
    )
    return max(ranks, default=1)


def _size_in_reply(text: str) -> int:
    """JSON writes a character outside ASCII in 6 or 12 bytes."""
    return len(json.dumps(text)) + _ENTRY_BYTES


def _limit_reply(ranks: int, size: int, limits: Limits) -> None:
    """A reply pads every item to the request's largest `n_best`."""
    max_bytes = _RANKED_BODIES * max(limits.max_body_bytes, _DEFAULT_BODY_BYTES)
    if ranks * size > max_bytes:
        raise TooLargeError(
            f"With {ranks} translations of every text, the reply would pass {max_bytes} bytes. "
            "Ask for fewer (n_best, or alternatives), or send less at a time."
        )


def _first_legs(
    items: Sequence[Item], routes: Sequence[Route], models: Mapping[int, Model], call: Call
) -> dict[int, Result]:
    """Translate the items that need a pivot into the pivot language. Return them by position."""
    outward = {
        index: _on_leg(replace(item, ref=None, opt={**item.opt, "n_best": 1}), route.legs[0])
        for index, (item, route) in enumerate(zip(items, routes, strict=True))
        if len(route.legs) == 2
    }
    if not outward:
        return {}
    with closing(_model_by_model(outward, models, replace(call, streaming=False))) as pieces:
        return {piece.index: piece.result for piece in pieces if piece.result}


def _on_leg(item: Item, leg: Leg) -> Item:
    return copy_with(item, model=leg.model_id, source=leg.source, target=leg.target)


def _model_by_model(items: Mapping[int, Item], models: Mapping[int, Model], call: Call) -> Pieces:
    """A request holds one model at a time, as holding two could deadlock under a memory budget."""
    positions: dict[object, list[int]] = defaultdict(list)
    for index, item in items.items():
        positions[item.model].append(index)
    for model_id, indices in positions.items():
        assert isinstance(model_id, int)
        model = models[model_id]
        call.on_model(model.label)
        source_tokens = target_tokens = 0
        try:
            with closing(model.translate([items[index] for index in indices], call)) as pieces:
                for piece in pieces:
                    if piece.result:
                        source_tokens += piece.result.source_tokens
                        target_tokens += piece.result.target_tokens
                    index = indices[piece.index]
                    yield piece if index == piece.index else Piece(index, piece.text, piece.result)
        finally:
            # A request that ends early has used its tokens too.
            model.meter.record("source_tokens", source_tokens)
            model.meter.record("target_tokens", target_tokens)


def _joined(item: Item, first: Result, second: Result) -> Result:
    """The result of a pivot has the scores of both legs added up, and the warnings of both."""
    score = first.translations[0].score
    later_warnings = (through_pivot(notice, first, item.src) for notice in second.warnings)
    return replace(
        second,
        translations=tuple(replace(each, score=each.score + score) for each in second.translations),
        warnings=distinct((*first.warnings, *later_warnings)),
        source_tokens=first.source_tokens,
    )


def _with_route(result: Result, route: Route) -> Result:
    return copy_with(
        result,
        warnings=route.warnings + result.warnings,
        # Only a pivot needs these, and a large request has many.
        sentences=(),
        model_id=route.legs[-1].model_id if route.legs else None,
        source=route.source,
        target=route.target,
        confidence=route.confidence,
    )
