"""A child process that calls functions for its parent, and never outlives it.

The child is a new interpreter: a fork is unsafe among threads, and multiprocessing's spawn would
run the user's script again. Calls and outcomes are pickled over its standard input and output.
"""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from translator_server.errors import ServerModelError

T = TypeVar("T")

_POLL_SECONDS = 0.1
# The child watches its parent before it starts its slow imports. It ignores SIGTERM, which systemd
# sends to all of a service's processes, so that it can finish its call while the server drains.
_PROGRAM = f"""
import sys
parent, *sys.path[:] = sys.argv[1:]
import os, signal, threading, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def follow():
    while os.name != "posix" or os.getppid() == int(parent):
        time.sleep(0.05)
    os._exit(1)
threading.Thread(target=follow, daemon=True).start()
from {__name__} import answer_calls
answer_calls()
"""


class ChildDiedError(ServerModelError):
    """The child ended in the middle of a call. The message is its exit status."""


class Child:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(os.getpid()), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # This keeps Ctrl-C from the child, as admitted requests may still need it.
            start_new_session=True,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[[], T], check: Callable[[], object] = lambda: None) -> T:
        """Return the function's result, or raise its error. If `check` raises, the child ends."""
        outcomes: list[tuple[T, Exception | None]] = []
        # Windows cannot wait for a pipe with a timeout, so a thread does the blocking.
        exchange = threading.Thread(target=self._exchange, args=[function, outcomes], daemon=True)
        exchange.start()
        try:
            while exchange.is_alive():
                check()
                exchange.join(_POLL_SECONDS)
        finally:
            if not outcomes:
                self.close()
        if not outcomes:
            raise ChildDiedError(self._process.returncode)
        result, error = outcomes.pop()
        if error:
            raise error
        return result

    def _exchange(self, function: Callable[[], Any], outcomes: list[Any]) -> None:
        calls, answers = self._process.stdin, self._process.stdout
        assert calls and answers
        # A child that has ended leaves a broken pipe, a closed one, or half an answer.
        with suppress(OSError, ValueError, EOFError, pickle.UnpicklingError):
            pickle.dump(function, calls)
            calls.flush()
            outcomes.append(pickle.load(answers))

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()
        self._process.wait()


def answer_calls() -> None:
    """This is the child's side. It ends when its input does."""
    # What a library prints must not mix with the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError):
        while True:
            pickle.dump(_outcome(pickle.load(sys.stdin.buffer)), answers)
            sys.stdout.flush()
            answers.flush()


def _outcome(function: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return function(), None
    except (ServerModelError, OSError) as error:
        return None, error
    except Exception:
        # Other errors may not unpickle, and would lose their traceback.
        return None, RuntimeError(traceback.format_exc())
