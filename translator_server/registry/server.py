"""The registry: which models there are, under which ids and names."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from translator_server import catalogue
from translator_server.config.keys import OPERATOR, Caller
from translator_server.config.load import find_config
from translator_server.config.schema import Config, Limits, ModelConfig
from translator_server.errors import (
    BadRequestError,
    ConfigError,
    ConflictError,
    NotFoundError,
    ServerModelError,
    UnavailableError,
)
from translator_server.messages import Call, Item, Result
from translator_server.models.backend import LocalBackend
from translator_server.models.base import Backend, Model
from translator_server.models.chat import ChatBackend
from translator_server.registry.clones import Clone, CloneBody
from translator_server.registry.dispatch import Pieces, dispatch, fall_back
from translator_server.registry.items import Finder, read_items, validated
from translator_server.registry.known_routes import known_routes
from translator_server.registry.listing import describe
from translator_server.registry.model_set import ModelSet
from translator_server.registry.reload import build_models, close_all_but, with_earlier_ids
from translator_server.registry.routing import Route
from translator_server.store import Store

logger = logging.getLogger(__name__)

MAX_CLONES = 256
_SWEEP_SECONDS = 0.5


class TranslationServer:
    """Serves the models of a config. It is safe to call from many threads."""

    def __init__(self, *backends: Backend) -> None:
        """A model that none of the `backends` claims runs in this process."""
        self.config = Config(models=())
        self.models = ModelSet({})
        self.next_id = 0
        self.store = Store(None)
        # This is called after the config or `next_id` has changed.
        self.on_change: Callable[[], None] = lambda: None
        self._backends = (ChatBackend(self._fall_back), *backends, LocalBackend())
        self._path: Path | None = None
        self._languages: Sequence[str] = ()
        self._clones: dict[int, Clone] = {}
        # Clones, deletions and reloads hold this lock, so that they go one at a time.
        self._changing = threading.Lock()
        self._warming: list[threading.Thread] = []
        self._closed = threading.Event()

    def start(self, config_file: str | os.PathLike[str] | None = None) -> None:
        """Read a config, and return once each `"load": true` model is warm or has failed."""
        path = find_config(config_file)
        self.open(catalogue.read_config(path), path)
        for thread in self._warming:
            thread.join()

    def open(self, config: Config, path: Path | None, languages: Sequence[str] = ()) -> None:
        """Serve a config as `start` does, but let its models load in the background.

        A reload reads the config as `catalogue.read_config(path, languages)`.
        """
        if self.models:
            raise ConflictError("This server has started. Call reload(), or make another.")
        self._path = path
        self._languages = languages
        self.store = Store(config.data_dir)
        # Python may abort if it ends while a worker is inside an engine's native code.
        atexit.register(self.close)
        self._adopt(config, {each.id: self._backend_of(each).model(each) for each in config.models})
        self._warming = [
            threading.Thread(target=_warm, args=[model], daemon=True)
            for model in self.models.values()
            if model.config.load
        ]
        for thread in [*self._warming, threading.Thread(target=self._sweep_models, daemon=True)]:
            thread.start()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed.set()
        self.store.close()
        for backend in self._backends:
            backend.close()
        for model in self.models.values():
            model.close()

    def check(self, entry: ModelConfig) -> list[str]:
        """List what is wrong with an entry, as far as that shows without weights or a network."""
        return self._backend_of(entry).check(entry)

    def why_not_ready(self) -> str | None:
        if any(thread.is_alive() for thread in self._warming):
            return "Models are still loading. Try again shortly."
        eager = [model.status() for model in self.models.values() if model.config.load]
        if eager and all(status.error for status in eager):
            return "No model has loaded. GET /models gives the reason for each."
        return None

    def model(self, reference: int | str) -> Model:
        return self.models.find(reference)

    def served_pairs(self) -> Mapping[str, Set[str]]:
        """Each language that is known so far, with those that it can be translated into."""
        return self.models.known_table().served

    def steerable_pairs(self) -> Mapping[str, Set[str]]:
        """Those of `served_pairs` that follow a formality, a context and instructions."""
        return self.models.known_table().steerable

    def is_clone(self, model_id: int) -> bool:
        return model_id in self._clones

    def list_models(self) -> list[dict[str, Any]]:
        models = self.models
        languages = models.known_table().models
        parents = {key: clone.root for key, clone in self._clones.copy().items()}
        return [describe(models[key], languages[key], parents.get(key)) for key in models]

    def finder(self, caller: Caller = OPERATOR) -> Finder:
        return Finder(self.store, caller)

    def stream(self, items: Sequence[Item], call: Call | None = None) -> Pieces:
        models = self.models
        return dispatch(models.with_ids(items), models, call or self._call(), self.config.limits)

    def route(self, item: Item, call: Call | None = None) -> Route:
        """Find an item's languages and models, and translate nothing."""
        models = self.models
        return known_routes(models.with_ids([item]), models, call or self._call())[0]

    def translate(self, items: Sequence[Item], call: Call | None = None) -> list[Result]:
        results = {piece.index: piece.result for piece in self.stream(items, call) if piece.result}
        return [results[index] for index in range(len(items))]

    def run(self, inputs: Any) -> tuple[list[str], list[float], int, dict[str, float]]:
        """Return translations, scores, `n_best` and times. Each input has `n_best` in a row."""
        started = time.monotonic()
        results = self.translate(read_items(inputs, self.finder()))
        n_best = max((len(result.translations) for result in results), default=1)
        ranked = [result.ranked(rank) for result in results for rank in range(n_best)]
        for index, result in enumerate(results):
            for notice in result.warnings:
                logger.warning("Input %d has the warning '%s'.", index, notice.code)
        times = {"translation": time.monotonic() - started}
        return [each.text for each in ranked], [each.score for each in ranked], n_best, times

    def load_model(self, model_id: int | str) -> None:
        self.model(model_id).load()

    def unload_model(self, model_id: int | str) -> None:
        self.model(model_id).unload()

    def clone_model(
        self,
        model_id: int | str,
        opt: Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> tuple[int, float]:
        started = time.monotonic()
        changes = validated(CloneBody, {"opt": opt, "timeout": timeout})
        with self._change():
            parent = self.model(model_id)
            if len(self._clones) >= MAX_CLONES:
                raise ConflictError(f"There are {MAX_CLONES} clones. DELETE /models/<id> of one.")
            clone_id = self.next_id
            origin = self._clones.get(parent.config.id, Clone(parent.config.id)).changed(changes)
            clone = parent.clone(origin.config(parent.config, clone_id))
            self._clones[clone_id] = origin
            self._adopt(self.config, {**self.models, clone_id: clone})
        try:
            clone.load()
        except ServerModelError as error:
            with suppress(NotFoundError):
                self.delete_model(clone_id)
            # A load that failed on what the caller asked for is the caller's error, and no 503.
            if isinstance(error.__cause__, BadRequestError | ConflictError):
                raise error.__cause__ from None
            raise
        return clone_id, time.monotonic() - started

    def delete_model(self, model_id: int | str) -> None:
        with self._change():
            model = self.model(model_id)
            if self._clones.pop(model.config.id, None) is None:
                raise ConflictError(
                    f"Model {model.config.label} is not a clone. Unload it, or take it out of "
                    "the config and POST /reload."
                )
            others = {key: other for key, other in self.models.items() if other is not model}
            self.models = ModelSet(others)
        model.close()

    def reload_model(self, model_id: int | str) -> None:
        """Read a model's weights again. Its clones follow."""
        with self._change():
            model = self.model(model_id)
            model.reload()
            for clone_id, clone in self._clones.items():
                if clone.root == model.config.id:
                    self.models[clone_id].reload(self.models[clone_id].config)

    def reload(self) -> dict[str, list[int]]:
        """Read the config again, and return the ids that changed. All takes effect, or nothing."""
        with self._change():
            config = catalogue.read_config(self._path, self._languages)
            config = with_earlier_ids(config, self.config, self.next_id)
            entries = {entry.id: entry for entry in config.models}
            if taken := sorted(entries.keys() & self._clones.keys()):
                raise ConfigError(f"A clone has the id {taken[0]}. Delete it, or use another id.")
            clones = {key: clone for key, clone in self._clones.items() if clone.root in entries}
            for clone_id, clone in clones.items():
                entries[clone_id] = clone.config(entries[clone.root], clone_id)
            old = self.models
            changed = [key for key in entries if key in old and old[key].config != entries[key]]
            self._set_limits(config.limits)
            try:
                models = build_models(self._backend_of, old, entries, changed)
            except ServerModelError:
                self._set_limits(self.config.limits)
                raise
            for clone_id, clone in clones.items():
                models[clone_id].meter.label = models[clone.root].label
            self._clones = clones
            self._adopt(config, models)
        close_all_but(models, old)
        removed = [key for key in old if key not in models]
        added = [key for key in models if key not in old]
        return {"added": added, "changed": changed, "removed": removed}

    def _call(self) -> Call:
        return Call(stall_timeout=self.config.limits.request_timeout)

    def _fall_back(self, items: Sequence[Item], call: Call) -> list[Result]:
        return fall_back(items, self.models.without_chat, call, self.config.limits)

    def _backend_of(self, config: ModelConfig) -> Backend:
        return next(backend for backend in self._backends if backend.claims(config))

    def _set_limits(self, limits: Limits) -> None:
        for backend in self._backends:
            backend.set_limits(limits)

    def _adopt(self, config: Config, models: Mapping[int, Model]) -> None:
        self._set_limits(config.limits)
        self.config = config
        self.models = ModelSet(models)
        self.next_id = max(self.next_id, max(models, default=-1) + 1)
        self.on_change()

    @contextmanager
    def _change(self) -> Iterator[None]:
        if not self._changing.acquire(timeout=self.config.limits.lock_timeout):
            raise UnavailableError("A reload is under way. Try again when it has finished.")
        try:
            yield
        finally:
            self._changing.release()

    def _sweep_models(self) -> None:
        # This makes a lazy model's languages known before anyone asks for them.
        for model in self.models.values():
            if not model.config.load:
                model.inspector.start()
        while not self._closed.wait(_SWEEP_SECONDS):
            for model in self.models.values():
                try:
                    model.sweep()
                except Exception:
                    logger.exception("The idle check of model %s failed.", model.config.label)


def _warm(model: Model) -> None:
    # The model has logged the reason, and keeps it as its state.
    with suppress(ServerModelError):
        model.load()
