"""Counts each caller's characters and requests by the UTC month, and holds them to a quota.

A request only changes numbers in memory. Once a second, a thread adds what is new to the database
and reads the totals back, which include those of other servers on the same file. A stored
document is charged at once instead, in the transaction that saves its result.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from sqlite3 import Connection
from typing import NamedTuple

from translator_server.config.keys import Caller
from translator_server.errors import QuotaExceededError, StoreError
from translator_server.store.database import Database
from translator_server.telemetry import metrics

SAVE_SECONDS = 1.0

_ADD = """
    INSERT INTO usage VALUES (?, ?, ?, ?) ON CONFLICT (month, name) DO UPDATE
    SET characters = characters + excluded.characters, requests = requests + excluded.requests
"""


class Month(NamedTuple):
    # Such as "2026-12".
    name: str
    end: datetime

    @staticmethod
    def at(timestamp: float) -> "Month":
        now = datetime.fromtimestamp(timestamp, timezone.utc)
        years, month = divmod(now.month, 12)
        return Month(f"{now:%Y-%m}", datetime(now.year + years, month + 1, 1, tzinfo=timezone.utc))


class Tally(NamedTuple):
    characters: int = 0
    requests: int = 0

    def plus(self, characters: int, requests: int) -> "Tally":
        return Tally(self.characters + characters, self.requests + requests)


@dataclass
class _Account:
    """One name's month. The lock of `Usage` guards it."""

    # What the database had when it was last read.
    saved: Tally = field(default_factory=Tally)
    unsaved: Tally = field(default_factory=Tally)
    # The requests that are under way.
    reserved: Tally = field(default_factory=Tally)

    @property
    def total(self) -> Tally:
        return self.saved.plus(*self.unsaved).plus(*self.reserved)


@dataclass
class Reservation:
    """A request's characters. They count from its start, and are saved once it has succeeded."""

    caller: Caller
    characters: int
    month: Month
    _account: _Account
    _lock: threading.Lock
    _is_settled: bool = False

    def spend(self, characters: int | None = None) -> None:
        """Use up all of it, or only so many characters. Only the first settlement counts."""
        self._settle(Tally(self.characters if characters is None else characters, 1))

    def refund(self) -> None:
        self._settle(Tally())

    def mark_saved(self) -> None:
        """The database has been charged with all of it."""
        self._settle(Tally(self.characters, 1), is_saved=True)

    def _settle(self, spent: Tally, is_saved: bool = False) -> None:
        with self._lock:
            if self._is_settled:
                return
            self._is_settled = True
            self._account.reserved = self._account.reserved.plus(-self.characters, -1)
            if is_saved:
                self._account.saved = self._account.saved.plus(*spent)
            else:
                self._account.unsaved = self._account.unsaved.plus(*spent)
        if self.caller.is_named:
            metrics.CALLER_CHARACTERS.labels(self.caller.name).inc(spent.characters)


class Usage:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        # Why the database was last out of reach. Counting goes on in memory meanwhile.
        self.failure: str | None = None
        self._database = database
        self._lock = threading.Lock()
        # Held from a transaction's start until the accounts in memory have been updated from it.
        self._saving = threading.Lock()
        # The keys are a month's name and a caller's.
        self._accounts: dict[tuple[str, str], _Account] = defaultdict(_Account)
        # Only a named key is worth creating the database for.
        self._may_create = False
        self._saver: threading.Thread | None = None
        self._has_read = threading.Event()
        self._closed = threading.Event()

    def month(self) -> Month:
        return Month.at(self.clock())

    def reserve(self, caller: Caller, characters: int) -> Reservation:
        """Raise unless all the characters fit in the caller's quota."""
        quota = caller.characters_per_month
        self._start()
        if quota is not None:
            self._has_read.wait()
        with self._lock:
            month = self.month()
            account = self._accounts[month.name, caller.name]
            if quota is not None and account.total.characters + characters > quota:
                raise self._exceeded(characters, account.total.characters, quota, month)
            account.reserved = account.reserved.plus(characters, 1)
            if caller.is_named:
                self._may_create = True
        return Reservation(caller, characters, month, account, self._lock)

    def check_quota(self, caller: Caller) -> None:
        """Raise if the caller's quota is used up. This is for work whose size is not known yet."""
        self.reserve(caller, 1).refund()

    @contextmanager
    def spending(self, reservation: Reservation) -> Iterator[Connection]:
        """Open a transaction that also spends a reservation, so that both are saved or neither."""
        with self._saving:
            with self._database.writing() as connection:
                yield connection
                account = reservation.month.name, reservation.caller.name
                connection.execute(_ADD, [*account, reservation.characters, 1])
            reservation.mark_saved()

    def totals(self, month: Month) -> dict[str, Tally]:
        """Return what each name has used, including its requests that are under way."""
        self._start()
        self._has_read.wait()
        with self._lock:
            return {
                name: account.total
                for (its_month, name), account in self._accounts.items()
                if its_month == month.name
            }

    def close(self) -> None:
        """Save what is left."""
        self._closed.set()
        with self._lock:
            saver = self._saver
        if saver:
            saver.join()

    def _exceeded(self, characters: int, used: int, quota: int, month: Month) -> QuotaExceededError:
        if characters > quota:
            remedy = "Send less, or ask the operator for a larger quota."
        else:
            remedy = f"Wait until {month.end:%Y-%m-%d} (UTC), or ask the operator for more."
        if used >= quota:
            cause = f"This key has used up its {quota} characters a month."
        else:
            cause = (
                f"The request has {characters} characters, and this key has {quota - used} left "
                f"of its {quota} a month."
            )
        return QuotaExceededError(
            f"{cause} {remedy}",
            retry_after=math.ceil(month.end.timestamp() - self.clock()),
        )

    def _start(self) -> None:
        with self._lock:
            if self._saver is None:
                self._saver = threading.Thread(target=self._keep_saving, name="usage", daemon=True)
                self._saver.start()

    def _keep_saving(self) -> None:
        try:
            with self._saving:
                self._read()
        finally:
            self._has_read.set()
        is_closed = False
        while not is_closed:
            is_closed = self._closed.wait(SAVE_SECONDS)
            with self._saving:
                self._save()
                self._read()

    def _save(self) -> None:
        with self._lock:
            new = {key: each.unsaved for key, each in self._accounts.items() if any(each.unsaved)}
        if not new or not (self._may_create or self._database.exists()):
            return
        try:
            with self._database.writing() as connection:
                connection.executemany(_ADD, [(*key, *tally) for key, tally in new.items()])
        except StoreError as error:
            self.failure = str(error)
            return
        self.failure = None
        # Both counts change together, so that nothing counts twice or is lost.
        with self._lock:
            for key, tally in new.items():
                account = self._accounts[key]
                account.saved = account.saved.plus(*tally)
                account.unsaved = account.unsaved.plus(-tally.characters, -tally.requests)

    def _read(self) -> None:
        """A failure here leaves the last totals in place, and the next save reports its cause."""
        month = self.month().name
        query = "SELECT name, characters, requests FROM usage WHERE month = ?"
        with suppress(StoreError):
            for name, *tally in self._database.rows(query, month):
                with self._lock:
                    self._accounts[month, name].saved = Tally(*tally)
