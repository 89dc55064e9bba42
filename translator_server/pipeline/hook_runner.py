"""Runs a model's hooks on a separate thread, so that a request can give up on one that hangs."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from translator_server.deadline import Deadline
from translator_server.messages import Call

T = TypeVar("T")


class HookRunner:
    """OpenNMT-py ran a model's hooks one at a time, and they may not be thread-safe."""

    def __init__(self) -> None:
        # A request takes this lock, and the thread that runs its jobs releases it.
        self._turn = threading.Lock()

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
                    results.append(job())
                    deadline.note_progress()
            except BaseException as error:
                errors.append(error)
            finally:
                self._turn.release()
                ended.set()

        while not self._turn.acquire(timeout=deadline.check()):
            pass
        try:
            threading.Thread(target=work, name="hooks", daemon=True).start()
        except RuntimeError:
            self._turn.release()
            raise
        try:
            while not ended.wait(deadline.check()):
                pass
        finally:
            given_up.set()
        if errors:
            raise errors.pop()
        return results
