"""Routes a request while some models' languages may not be known yet.

A hub model's languages take a download. A request waits for that only if it goes to that model,
or if no other model can serve it.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from translator_server.deadline import Deadline
from translator_server.errors import BadRequestError, UnsupportedLanguageError
from translator_server.messages import Call, Item, Languages, Notice
from translator_server.registry.model_set import ModelSet
from translator_server.registry.pairs import PairTable
from translator_server.registry.routing import Route, route

# The fields of `Item` that steer, as a warning names them.
_STEERING_OPTIONS = {
    "formality": "'formality'",
    "context": "'context'",
    "instructions": "'instructions' (DeepL's 'custom_instructions')",
    "best_quality": "'model_type'",
}
# The keys that an item may have in `ignored_keys`, and what each takes.
_VALID_VALUES = {
    "formality": "'more', 'less', 'prefer_more' or 'prefer_less'",
    "context": "a text",
    "instructions": "a list of texts",
    "memory_id": "an id that this server has given out",
}


class _KnownLanguages(Mapping[int, Languages]):
    """Gives routing what is known of each model, and notes whose inspection is incomplete."""

    def __init__(self, models: ModelSet) -> None:
        self._models = models
        self.unknown: set[int] = set()
        self.knows_some = False

    def route(self, items: Sequence[Item], call: Call) -> list[Route]:
        routes = route(items, self, self._table, Deadline(call, stall=None).check)
        for index, item in enumerate(items):
            if item.is_steered or item.ignored_keys:
                routes[index] = self._with_unfollowed(item, routes[index])
            if self.unknown and item.model is None and not item.is_steered:
                self._refuse_chat_as_stopgap(routes[index])
        return routes

    def _with_unfollowed(self, item: Item, item_route: Route) -> Route:
        """Refuse, or warn of, what the item asks for and its last model cannot do."""
        config = self._models[item_route.legs[-1].model_id].config if item_route.legs else None
        messages = [
            f"'{key}' had no effect, as it should be {_VALID_VALUES[key]}."
            for key in item.ignored_keys
        ]
        if not (config and config.is_chat):
            # A warning would not do: no SDK shows it, and the wrong form of address is wrong.
            if config and item.formality in ("more", "less"):
                raise BadRequestError(
                    f"The formality '{item.formality}' takes a chat model, and none serves this "
                    f"text. Leave it out, or send 'prefer_{item.formality}'."
                )
            messages += [
                f"{option} had no effect, as no chat model served this text."
                for field, option in _STEERING_OPTIONS.items()
                if getattr(item, field)
            ]
        # A hook gets all of an item's keys, and may well follow one.
        if config and config.preprocess and item.fields:
            return item_route
        notices = (Notice("option_ignored", message) for message in messages)
        return replace(item_route, warnings=(*item_route.warnings, *notices))

    def _refuse_chat_as_stopgap(self, item_route: Route) -> None:
        """A local model whose languages are still unknown may serve the pair, so the text stays.

        A catalogue reference is no such model, as it names its pair.
        """
        in_doubt = any(not self._models[key].config.is_reference for key in self.unknown)
        if in_doubt and item_route.uses_chat:
            raise UnsupportedLanguageError(
                "Only a chat model is known to serve this pair. To use it, give its 'id'."
            )

    def _table(self) -> PairTable:
        to_inspect = self._models.to_inspect
        if len(to_inspect) < len(self._models):
            self.knows_some = True
        return self._models.table({model_id: self[model_id] for model_id in to_inspect})

    def __getitem__(self, model_id: int) -> Languages:
        inspection = self._models[model_id].inspector.current()
        if inspection.complete:
            self.knows_some = True
        else:
            self.unknown.add(model_id)
        return inspection.languages

    def __contains__(self, model_id: object) -> bool:
        """This reads only the ids, because looking up a model's languages may be slow."""
        return model_id in self._models

    def __iter__(self) -> Iterator[int]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


def known_routes(items: Sequence[Item], models: ModelSet, call: Call) -> list[Route]:
    languages = _KnownLanguages(models)
    try:
        routes = languages.route(items, call)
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
    return _KnownLanguages(models).route(items, call) if needed else routes


def _after_inspections(
    items: Sequence[Item], models: ModelSet, first_try: _KnownLanguages, call: Call
) -> list[Route]:
    """Inspect the unknown models again, and route as soon as one of them makes that possible."""
    unknown = [models[key] for key in sorted(first_try.unknown)]
    for model in unknown:
        model.inspector.start(even_if_not_due=True)
    deadline = Deadline(call)
    while True:
        running = [model for model in unknown if model.inspector.running]
        try:
            return _KnownLanguages(models).route(items, call)
        except UnsupportedLanguageError as error:
            if not running:
                unsupported = error
                break
        call.on_model(running[0].label)
        while all(model.inspector.running for model in running):
            time.sleep(deadline.check())

    unknown = [model for model in unknown if not model.inspector.latest.complete]
    if not first_try.knows_some and len(unknown) == len(first_try.unknown):
        # No model's languages are known, so the request may be right. A load raises the cause.
        for model in unknown:
            call.on_model(model.label)
            model.load(call)
        return _KnownLanguages(models).route(items, call)
    if unknown:
        names = ", ".join(model.config.label for model in unknown)
        raise UnsupportedLanguageError(
            f"{unsupported} The languages of model {names} could not be read."
        )
    raise unsupported
