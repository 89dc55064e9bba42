"""Runs a download or a conversion in a child process, so that its memory goes back afterwards.

The child is a new interpreter: a fork is unsafe among threads, and multiprocessing's spawn
would run the user's script again. It also keeps the network out of the server, which forks: on
macOS, looking up the system's proxies around a fork can crash the worker.
"""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from translator_server.errors import LoadError, ServerModelError
from translator_server.telemetry.logs import configure_logging

logger = logging.getLogger(__name__)
T = TypeVar("T")

# The child exits when its parent has gone. It starts watching for that before its slow imports.
_PROGRAM = f"""
import os, pickle, sys, threading, time
parent, sys.path[:] = pickle.load(sys.stdin.buffer)
def follow():
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)
threading.Thread(target=follow, daemon=True).start()
from {__name__} import answer
answer()
"""


def isolated(function: Callable[..., T], *args: Any) -> T:
    """Call a function in a child. Its `OSError` is raised as such, and any other as `LoadError`."""
    call = function, args, logger.getEffectiveLevel()
    question = pickle.dumps((os.getpid(), sys.path)) + pickle.dumps(call)
    # Its own process session keeps Ctrl-C from it, as admitted requests may wait for the model.
    child = subprocess.run(
        [sys.executable, "-c", _PROGRAM],
        input=question,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    if child.returncode:
        raise LoadError(
            f"The process that prepares the model ended with status {child.returncode}. "
            "If the system killed it, free some memory and try again."
        )
    result: T
    result, error = pickle.loads(child.stdout)
    if error:
        raise error
    return result


def answer() -> None:
    """This is the child's side: it reads the call from its input, and writes the outcome."""
    # What a library prints must not mix with the answer.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    outcome: tuple[Any, Exception | None]
    try:
        function, args, log_level = pickle.load(sys.stdin.buffer)
        configure_logging(level=log_level)
        outcome = function(*args), None
    except ServerModelError as error:
        outcome = None, LoadError(str(error))
    except OSError as error:
        outcome = None, OSError(error.errno, error.strerror or str(error), error.filename)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        outcome = None, LoadError(f"The model cannot be read ({cause}). Check that it is whole.")
    with channel:
        pickle.dump(outcome, channel)
