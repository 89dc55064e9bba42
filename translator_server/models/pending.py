"""The requests that wait for a load.

The load gives each a lease as it ends, so that no unload or eviction can come between the two.
"""

import threading

from translator_server.deadline import Deadline
from translator_server.errors import LoadError
from translator_server.messages import Call
from translator_server.models.loader import Loaded


class PendingLoad:
    """A request is counted in `waiters`, under the model's lock, and then calls `wait`."""

    def __init__(self, state_lock: threading.Lock) -> None:
        self.waiters = 0
        # An unload clears this. The waiters are then still served, and the weights go afterwards.
        self.keep = True
        # The load ends with an error, or with one `Loaded` for each waiter.
        self.error: LoadError | None = None
        self.for_waiters: list[Loaded] = []
        self.done = threading.Event()
        self._state_lock = state_lock

    def wait(self, call: Call) -> Loaded:
        deadline = Deadline(call)
        try:
            while not self.done.wait(deadline.check()):
                pass
        except BaseException:
            with self._state_lock:
                self.waiters -= 1
                # A load that ended a moment ago has made a lease for this request already.
                unused = self.for_waiters.pop() if self.for_waiters else None
            if unused:
                unused.lease.release()
            raise
        if self.error:
            # Each waiter raises an error of its own, because raising one writes its traceback.
            raise LoadError(*self.error.args) from self.error.__cause__
        return self.for_waiters.pop()
