"""Routes a request while some models' languages may not be known yet.

A hub model's languages take a download. A request waits for that only if it goes to that model,
or if no other model can serve it.
"""

import time
from collections.abc import Iterator, Mapping, Sequence

from translator_server.deadline import Deadline
from translator_server.errors import UnsupportedLanguageError
from translator_server.messages import Call, Item, Languages
from translator_server.models.base import Model
from translator_server.registry.routing import Route, route

_POLL_SECONDS = 0.02


class _KnownLanguages(Mapping[int, Languages]):
    """Gives routing what is known of each model, and notes whose inspection is incomplete."""

    def __init__(self, models: Mapping[int, Model]) -> None:
        self._models = models
        self.consulted: set[int] = set()
        self.unknown: set[int] = set()

    def __getitem__(self, model_id: int) -> Languages:
        inspection = self._models[model_id].inspector.current()
        self.consulted.add(model_id)
        if not inspection.complete:
            self.unknown.add(model_id)
        return inspection.languages

    def __iter__(self) -> Iterator[int]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


def known_routes(items: Sequence[Item], models: Mapping[int, Model], call: Call) -> list[Route]:
    languages = _KnownLanguages(models)
    try:
        routes = route(items, languages)
    except UnsupportedLanguageError:
        if not languages.unknown:
            raise
        return _after_inspections(items, models, languages, call)
    if not languages.unknown:
        return routes
    # If neither the item nor the config names a language, the route cannot be wrong.
    needed = languages.unknown & {
        leg.model_id
        for item, item_route in zip(items, routes, strict=True)
        for leg in item_route.legs
        if item.source or item.target or leg.target
    }
    unloaded = [models[key] for key in sorted(needed) if not models[key].loaded]
    # A load tells a model's languages too, and the request would have to wait for it anyway.
    for model in unloaded:
        call.on_model(model.label)
        model.load(call)
    return route(items, _KnownLanguages(models)) if needed else routes


def _after_inspections(
    items: Sequence[Item], models: Mapping[int, Model], first_try: _KnownLanguages, call: Call
) -> list[Route]:
    """Inspect the unknown models again, and route as soon as one of them makes that possible."""
    unknown = [models[key] for key in sorted(first_try.unknown)]
    for model in unknown:
        model.inspector.start(even_if_not_due=True)
    deadline = Deadline(call)
    while True:
        running = [model for model in unknown if model.inspector.running]
        try:
            return route(items, _KnownLanguages(models))
        except UnsupportedLanguageError as error:
            if not running:
                unsupported = error
                break
        while all(model.inspector.running for model in running):
            time.sleep(min(_POLL_SECONDS, deadline.check()))

    unknown = [model for model in unknown if not model.inspector.latest.complete]
    if first_try.consulted == {model.config.id for model in unknown}:
        # No model's languages are known, so the request may be right. A load raises the cause.
        for model in unknown:
            call.on_model(model.label)
            model.load(call)
        return route(items, _KnownLanguages(models))
    if unknown:
        names = ", ".join(model.config.label for model in unknown)
        raise UnsupportedLanguageError(
            f"{unsupported} The languages of model {names} could not be read."
        )
    raise unsupported
