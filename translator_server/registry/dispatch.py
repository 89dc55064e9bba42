"""One request across the models that serve it: mixed ids, and pivots."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from translator_server.errors import UnsupportedLanguageError
from translator_server.messages import Call, Item, Languages, Piece, Result, Translation
from translator_server.models.base import Model
from translator_server.registry.routing import Leg, Route, route
from translator_server.telemetry import metrics

Pieces = Generator[Piece, None, None]


class _LanguagesOf(Mapping[int, Languages]):
    """Asks only the models that routing looks at: a hub model may have to fetch its list."""

    def __init__(self, models: Mapping[int, Model]) -> None:
        self._models = models
        self.asked: set[int] = set()

    def __getitem__(self, model_id: int) -> Languages:
        self.asked.add(model_id)
        return self._models[model_id].languages()

    def __iter__(self) -> Iterator[int]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


def dispatch(items: Sequence[Item], models: Mapping[int, Model], call: Call) -> Pieces:
    """Each item's `model` is a key of `models`, or None."""
    routes = _routes(items, models, call)
    outward = {
        index: _on_leg(replace(item, ref=None, opt={**item.opt, "n_best": 1}), way.legs[0])
        for index, (item, way) in enumerate(zip(items, routes, strict=True))
        if len(way.legs) == 2
    }
    halfway = {
        piece.index: piece.result
        for piece in _model_by_model(outward, models, replace(call, streaming=False))
        if piece.result
    }
    final = {}
    for index, (item, way) in enumerate(zip(items, routes, strict=True)):
        if not way.legs:
            yield Piece(index, item.src, _finished(Result((Translation(item.src, 0.0),)), way))
            continue
        if index in halfway:
            # The first model has put the terms in; the second only has to keep them.
            kept = {term: term for term in item.glossary.values() if term.strip()}
            item = replace(item, src=halfway[index].translations[0].text, glossary=kept)
        final[index] = _on_leg(item, way.legs[-1])
    with closing(_model_by_model(final, models, call)) as pieces:
        for piece in pieces:
            if result := piece.result:
                if piece.index in halfway:
                    result = _joined(halfway[piece.index], result)
                piece = replace(piece, result=_finished(result, routes[piece.index]))
            yield piece


def _routes(items: Sequence[Item], models: Mapping[int, Model], call: Call) -> list[Route]:
    """A model whose files could not be read knows only its config's pair, until it loads."""
    languages = _LanguagesOf(models)
    try:
        routes = route(items, languages)
    except UnsupportedLanguageError:
        if not all(models[key].status().state == "failed" for key in languages.asked):
            raise
        unsure = languages.asked
    else:
        unsure = {
            leg.model_id
            for item, way in zip(items, routes, strict=True)
            for leg in way.legs
            if (item.source or item.target) and not leg.target and not models[leg.model_id].loaded
        }
        if not unsure:
            return routes
    for key in sorted(unsure):
        call.on_model(models[key].label)
        models[key].load(call)
    return route(items, languages)


def _on_leg(item: Item, leg: Leg) -> Item:
    return replace(item, model=leg.model_id, source=leg.source, target=leg.target)


def _model_by_model(items: Mapping[int, Item], models: Mapping[int, Model], call: Call) -> Pieces:
    """A request holds one model at a time: two could deadlock under a memory budget."""
    groups: dict[object, list[int]] = defaultdict(list)
    for index, item in items.items():
        groups[item.model].append(index)
    for model_id, indices in groups.items():
        assert isinstance(model_id, int)
        model = models[model_id]
        call.on_model(model.label)
        with closing(model.translate([items[index] for index in indices], call)) as pieces:
            for piece in pieces:
                if piece.result:
                    metrics.TOKENS.labels(model.label, "source").inc(piece.result.source_tokens)
                    metrics.TOKENS.labels(model.label, "target").inc(piece.result.target_tokens)
                yield Piece(indices[piece.index], piece.text, piece.result)


def _joined(first: Result, second: Result) -> Result:
    score = first.translations[0].score
    return replace(
        second,
        translations=tuple(replace(each, score=each.score + score) for each in second.translations),
        warnings=tuple(dict.fromkeys(first.warnings + second.warnings)),
        source_tokens=first.source_tokens,
    )


def _finished(result: Result, way: Route) -> Result:
    return replace(
        result,
        model_id=way.legs[-1].model_id if way.legs else None,
        source=way.source,
        target=way.target,
        confidence=way.confidence,
    )
