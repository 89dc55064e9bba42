"""Finds out a model's languages and engine once, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

from translator_server.bundle import Inspection
from translator_server.catalogue import from_config_alone
from translator_server.config.schema import ModelConfig
from translator_server.errors import ConflictError

logger = logging.getLogger(__name__)

# Callers may wait for a model's first inspection until this long after it began.
FIRST_WAIT_SECONDS = 3.0
# After an inspection that failed, the next is due this soon. The pause doubles with each failure.
FIRST_PAUSE_SECONDS = 2.0
LONGEST_PAUSE_SECONDS = 300.0


class Inspector:
    """Until an inspection succeeds, the model is known only by the pair that its config names."""

    def __init__(
        self,
        config: ModelConfig,
        inspect: Callable[[ModelConfig, bool], Inspection],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`inspect` is `catalogue.inspect`. Its second argument says whether it may download."""
        self.latest = from_config_alone(config)
        self.running = False
        self._config = config
        self._inspect = inspect
        self._clock = clock
        self._lock = threading.Lock()
        self._pause = FIRST_PAUSE_SECONDS
        self._next_due = float("-inf")
        self._first_wait_ends: float | None = None
        # These are set by the first inspection: once it has read the disk, and once it has ended.
        self._disk_was_read = threading.Event()
        self._first_ended = threading.Event()

    def start(self, even_if_not_due: bool = False) -> None:
        """Begin an inspection, unless one is running or the model is known."""
        with self._lock:
            is_due = even_if_not_due or self._clock() >= self._next_due
            if self.latest.complete or self.running or not is_due:
                return
            self.running = True
            self._first_wait_ends = self._first_wait_ends or time.monotonic() + FIRST_WAIT_SECONDS
        threading.Thread(target=self._run, name="inspector", daemon=True).start()

    def current(self, wait_for_hub: bool = False) -> Inspection:
        """The best that is known. Only a model's first inspection is waited for, and briefly."""
        if not self.latest.complete:
            self.start()
            awaited = self._first_ended if wait_for_hub else self._disk_was_read
            awaited.wait(max(0, (self._first_wait_ends or 0) - time.monotonic()))
        return self.latest

    def refuse_gpu_if_cpu_only(self) -> None:
        if self.current().cpu_only:
            raise ConflictError(
                f"Model {self._config.label} has no engine for a GPU, and serves on from the CPU. "
                "For a GPU, choose a Hugging Face or Argos model."
            )

    def learn(self, inspection: Inspection) -> None:
        """Take what a load has found, which has read the model's files as they are now."""
        with self._lock:
            self.latest = inspection
        self._disk_was_read.set()
        self._first_ended.set()

    def _run(self) -> None:
        found = self.latest
        try:
            found = self._inspect(self._config, False)
            if not found.complete and not found.problems:
                self._disk_was_read.set()
                found = self._inspect(self._config, True)
        except Exception:
            logger.exception("Model %s could not be inspected.", self._config.label)
        with self._lock:
            if not self.latest.complete:
                self.latest = found
            self._next_due = self._clock() + self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            self.running = False
        self._disk_was_read.set()
        self._first_ended.set()
