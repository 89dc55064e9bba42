"""When to ask a server again, after it was busy or failed."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

logger = logging.getLogger(__name__)
T = TypeVar("T")

# The pauses before the second and the third try, in seconds.
PAUSES = (0.5, 2.0)
# The cap on a server's `Retry-After`, as a request may be waiting for the download.
LONGEST_PAUSE = 10.0


class TransientError(Exception):
    """A failure that a retry may mend. Its text is the cause, without a full stop."""

    def __init__(self, cause: str, retry_after: str | None = None) -> None:
        """`retry_after` is the server's header of that name."""
        super().__init__(cause)
        is_seconds = retry_after and retry_after.isdecimal() and len(retry_after) < 10
        self.pause = min(float(retry_after or 0), LONGEST_PAUSE) if is_seconds else 0.0


def is_transient(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= 500)


def with_retries(action: Callable[[], T], what: str) -> T:
    """Call `action` until it raises no `TransientError`. The last try's error is passed on."""
    for pause in PAUSES:
        try:
            return action()
        except TransientError as error:
            logger.info("The download of %s is tried again: %s.", what, error)
            time.sleep(max(pause, error.pause))
    return action()
