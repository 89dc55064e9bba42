"""A model behind a chat endpoint. It has no weights here, so a load probes the endpoint."""

import logging
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future, wait
from functools import cached_property
from weakref import WeakValueDictionary

from translator_server.bundle import Inspection, Origin
from translator_server.config.schema import ChatSettings, ModelConfig
from translator_server.deadline import Deadline
from translator_server.errors import LoadError, UnavailableError
from translator_server.languages.codes import best_match
from translator_server.languages.detection import detect
from translator_server.messages import Call, Item, Languages, Piece
from translator_server.models.base import Backend, Model, State, Status
from translator_server.models.chat_endpoint import Endpoint, authorization
from translator_server.pipeline import Pipeline
from translator_server.pipeline.chat import ChatTranslator, Fallback
from translator_server.pipeline.chat.prompts import PROFILES, profile_for
from translator_server.pipeline.hooks import check_hooks

logger = logging.getLogger(__name__)

# A failed model with `"load": true` is probed this often, so that /ready recovers with no request.
REPROBE_SECONDS = 5.0


class ChatBackend(Backend):
    def __init__(self, fallback: Fallback) -> None:
        self.fallback = fallback
        self._endpoints: WeakValueDictionary[str, Endpoint] = WeakValueDictionary()

    def claims(self, config: ModelConfig) -> bool:
        return config.is_chat

    def model(self, config: ModelConfig) -> "ChatModel":
        # Clones and reloaded models share the endpoint, so `concurrency` bounds them together.
        key = config.model_dump_json(include={"model", *ChatSettings.model_fields})
        return ChatModel(config, self, self._endpoints.setdefault(key, Endpoint(config)))

    def check(self, config: ModelConfig) -> list[str]:
        try:
            authorization(config)
        except LoadError as error:
            return [str(error)]
        return check_hooks(config)


class ChatModel(Model):
    """See `models.base.Model` for what each method promises."""

    def __init__(self, config: ModelConfig, backend: ChatBackend, endpoint: Endpoint) -> None:
        super().__init__(config)
        self._backend = backend
        self._endpoint = endpoint
        self._profile = PROFILES[config.prompt or profile_for(config.weights)]
        tags = config.languages
        source, target = (best_match(code or "", tags) for code in (config.source, config.target))
        languages = Languages(tags, tags, source, target, is_chat=True)
        self.inspector.learn(Inspection(languages, "chat", origin=Origin("chat")))
        # The latest probe is the model's state.
        self._probe: Future[None] | None = None
        self._probed_at = 0.0
        self._lock = threading.Lock()
        # The checks need the detector of languages, which takes a second to load.
        threading.Thread(target=detect, args=["warm", ()], daemon=True).start()

    def translate(self, items: Sequence[Item], call: Call) -> Generator[Piece, None, None]:
        self.load(call)
        fallback = self._backend.fallback
        translator = ChatTranslator(self._endpoint, self._profile, fallback, self.meter)
        try:
            yield from self._pipeline.translate(items, translator, call)
        except UnavailableError as error:
            # The endpoint may be down, or may restart with another context size. A probe tells.
            if error.retry_after is None:
                self._probe_again()
            raise

    def status(self) -> Status:
        probe = self._probe
        error = probe.exception() if probe and probe.done() else None
        state: State = "unloaded"
        if error:
            state = "failed"
        elif probe:
            state = "ready" if probe.done() else "loading"
        reason = str(error) if error else None
        return Status(state, "remote", "chat", reason, self._endpoint.queued, self.meter.sentences)

    def load(self, call: Call | None = None) -> None:
        probe = self._probe
        if probe is None or (probe.done() and probe.exception()):
            probe = self._probe_again()
        deadline = Deadline(call or Call(), "The chat endpoint does not answer")
        while not probe.done():
            wait([probe], deadline.check())
        if error := probe.exception():
            message = f"Model {self.config.label} did not load. {error}"
            logger.warning("%s", message)
            raise LoadError(message, retry_after=getattr(error, "retry_after", None))

    def reload(self, config: ModelConfig | None = None) -> None:
        self.unload()
        self.load()

    def successor(self, config: ModelConfig) -> Model:
        return self._backend.model(config)

    def unload(self) -> None:
        self._probe = None

    def sweep(self) -> None:
        is_due = time.monotonic() > self._probed_at + REPROBE_SECONDS
        if self.config.load and is_due and self.status().state == "failed":
            self._probe_again()

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.config, self.inspector.latest.languages)

    def _probe_again(self) -> Future[None]:
        with self._lock:
            probe = self._probe
            if probe is None or probe.done():
                probe = self._probe = self._endpoint.probe()
                self._probed_at = time.monotonic()
            return probe
