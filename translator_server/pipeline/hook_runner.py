"""Runs a model's hooks on a separate thread, so that a request can give up on one that hangs."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from translator_server.deadline import POLL_SECONDS, Deadline
from translator_server.messages import Call

T = TypeVar("T")


class HookRunner:
    """OpenNMT-py ran a model's hooks one at a time, and they may not be thread-safe."""

    def __init__(self, label: str) -> None:
        self._label = label
        # A request takes this lock, and the thread that runs its jobs releases it.
        self._turn = threading.Lock()
        self._job_started: float | None = None

    def run(self, jobs: Sequence[Callable[[], T]], call: Call) -> list[T]:
        """Return the jobs' results, or raise the error of the first that fails."""
        deadline = Deadline(call, stall="A hook of the model has not returned")
        results: list[T] = []
        errors: list[BaseException] = []
        given_up = threading.Event()
        ended = threading.Event()

        def work() -> None:
            try:
                for job in jobs:
                    if given_up.is_set():
                        break
                    self._job_started = time.monotonic()
                    results.append(job())
                    deadline.note_progress()
            except BaseException as error:
                errors.append(error)
            finally:
                self._job_started = None
                self._turn.release()
                ended.set()

        self._wait(lambda seconds: self._turn.acquire(timeout=seconds), deadline, call)
        try:
            threading.Thread(target=work, name="hooks", daemon=True).start()
        except RuntimeError:
            self._turn.release()
            raise
        try:
            self._wait(ended.wait, deadline, call)
        finally:
            given_up.set()
        if errors:
            raise errors.pop()
        return results

    def _wait(self, wait: Callable[[float], bool], deadline: Deadline, call: Call) -> None:
        """Once a hook is seen to be slow, those who wait for it count against its model's share."""
        while not self._is_slow():
            if wait(deadline.check()):
                return
        with call.share.waiting_for(self._label):
            while not wait(deadline.check()):
                pass

    def _is_slow(self) -> bool:
        started = self._job_started
        return started is not None and time.monotonic() - started >= POLL_SECONDS
