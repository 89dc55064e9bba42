"""A pool of threads that costs less for each job than `ThreadPoolExecutor` does."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue

logger = logging.getLogger(__name__)

Job = Callable[[], None]


class ThreadPool:
    """A job goes to the thread that was busy last, whose memory is still in the CPU's cache.

    Threads start as they are needed. A job must not raise.
    """

    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads
        self._lock = threading.Lock()
        self._threads = 0
        # Each idle thread waits on an inbox of its own.
        self._idle: list[SimpleQueue[Job]] = []
        self._waiting: deque[Job] = deque()

    def submit(self, job: Job) -> bool:
        """Tell whether a thread was free for the job. If not, it waits for one."""
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
                return True
            self._waiting.append(job)
            if self._threads == self._max_threads:
                return False
            self._threads += 1
        try:
            threading.Thread(target=self._work, name="request", daemon=True).start()
        except RuntimeError:
            logger.warning("The system allows no more threads, so a request has to wait for one.")
            with self._lock:
                self._threads -= 1
            return False
        return True

    def _work(self) -> None:
        inbox: SimpleQueue[Job] = SimpleQueue()
        while True:
            with self._lock:
                if self._waiting:
                    inbox.put(self._waiting.popleft())
                else:
                    self._idle.append(inbox)
            inbox.get()()
