"""Builds the models of a new config beside those that serve, so that all change or none does."""

from collections.abc import Callable, Mapping, Sequence

from translator_server.config.schema import Config, ModelConfig
from translator_server.errors import ConfigError, ServerModelError
from translator_server.models.base import Backend, Model


def build_models(
    backend_of: Callable[[ModelConfig], Backend],
    serving: Mapping[int, Model],
    entries: Mapping[int, ModelConfig],
    changed: Sequence[int],
) -> dict[int, Model]:
    """Return a model for each entry: the one that serves, its successor, or a new one.

    The registry swaps them in at one instant, so a name that moves to another id never finds the
    wrong model. On a failure this undoes its work, and raises `ConfigError`.
    """
    added = [key for key in entries if key not in serving]
    for key in (*added, *changed):
        if problems := backend_of(entries[key]).check(entries[key]):
            raise ConfigError(f"Model {entries[key].label}: {problems[0]} Nothing has changed.")

    models = {
        key: serving.get(key) or backend_of(each).model(each) for key, each in entries.items()
    }
    # A model on Ray is its own successor, so undoing its change takes another reload.
    changed_in_place: list[tuple[Model, ModelConfig]] = []
    try:
        for key in changed:
            old_config = serving[key].config
            backend = backend_of(entries[key])
            make = serving[key].successor if backend is backend_of(old_config) else backend.model
            models[key] = make(entries[key])
            if models[key] is serving[key]:
                changed_in_place.append((models[key], old_config))
        for key in (*added, *changed):
            if models[key].config.load and not models[key].loaded:
                models[key].load()
    except ServerModelError as error:
        close_all_but(serving, models)
        for model, old_config in changed_in_place:
            model.reload(old_config)
        raise ConfigError(f"{error} Nothing has changed.") from error
    return models


def with_earlier_ids(config: Config, earlier: Config, next_id: int) -> Config:
    """Let each of the catalogue's pairs keep its id. A new pair takes one that no model has had."""
    taken = {model.id for model in config.models if not model.offer}
    ids = {m.offer.pair: m.id for m in earlier.models if m.offer and m.id not in taken}
    new_ids = config.free_ids(next_id)
    models = tuple(
        model.model_copy(update={"id": ids.get(model.offer.pair) or next(new_ids)})
        if model.offer
        else model
        for model in config.models
    )
    return config.model_copy(update={"models": models})


def close_all_but(kept: Mapping[int, Model], models: Mapping[int, Model]) -> None:
    for key, model in models.items():
        if kept.get(key) is not model:
            model.close()
