"""Runs a download or a conversion in a child process, so that its memory goes back afterwards.

That also keeps the network out of the server, which forks: on macOS, looking up the system's
proxies around a fork can crash the worker.
"""

import logging
import pickle
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from translator_server.child import Child, ChildDiedError
from translator_server.errors import LoadError, ServerModelError
from translator_server.telemetry.logs import configure_logging

logger = logging.getLogger(__name__)
T = TypeVar("T")


def isolated(function: Callable[..., T], *args: Any) -> T:
    """Call a function in a child. Its `OSError` is raised as such, and any other as `LoadError`."""
    call = partial(_call, pickle.dumps((function, args)), logger.getEffectiveLevel())
    try:
        with closing(Child()) as child:
            result: T = child.call(call)
    except ChildDiedError as status:
        raise LoadError(
            f"The process that prepares the model ended with status {status}. "
            "If the system killed it, free some memory and try again."
        ) from None
    return result


def _call(pickled: bytes, log_level: int) -> Any:
    try:
        # This imports the function's libraries, which may fail too.
        function, args = pickle.loads(pickled)
        configure_logging(level=log_level)
        return function(*args)
    except ServerModelError as error:
        raise LoadError(str(error)) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), error.filename) from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise LoadError(f"The model cannot be read ({cause}). Check that it is whole.") from None
