"""Keeps the models that were downloaded on request within `limits.disk_mb`.

Such a model has a record, which lists its cache entries and is dated by its last use. Only a model
with a record is counted or removed. So what `pull` fetched stays, and so does all that a release
without records downloaded.

A process that uses the model holds one of the numbered locks beside the record. Those locks are
taken, and models are removed, under one lock for the whole cache.
"""

import json
import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from translator_server.errors import LoadError
from translator_server.loading import disk_cache

logger = logging.getLogger(__name__)


class Hold:
    """Protects a model that a request asks for, from before its download until `close`."""

    def __init__(
        self, download: Path, entries: Callable[[], list[Path]], budget_mb: Callable[[], int]
    ) -> None:
        """`download` is the model's first entry, and `entries` lists all that it has by now."""
        self._record = _record_of(download)
        self._entries = entries
        self._budget_mb = budget_mb
        self._lock: ExitStack | None = None
        if download.is_dir() and not self._record.exists():
            return
        # A read-only cache serves what it has. A download itself reports that it cannot write.
        with suppress(OSError), disk_cache.locked(_folder() / "all"):
            if not download.is_dir():
                disk_cache.replace_file(self._record, json.dumps([download.name]))
            locks = (_try_lock(self._record.with_name(str(number))) for number in count())
            self._lock = next(filter(None, locks))

    def account(self) -> None:
        """Record what the model takes now, and remove models until the budget holds."""
        if self._lock is None:
            return
        shutil.rmtree(_originals(self._record), ignore_errors=True)
        try:
            with disk_cache.locked(_folder() / "all"):
                if self._record.exists():
                    names = [entry.name for entry in self._entries()]
                    disk_cache.replace_file(self._record, json.dumps(names))
                _trim(self._budget_mb() * 2**20)
        except (OSError, LoadError) as error:
            logger.warning("The cache could not be kept within limits.disk_mb: %s", error)

    def close(self) -> None:
        if self._lock:
            self._lock.close()
        self.account()


def keep(download: Path) -> None:
    """Take a model out of the budget for good."""
    record = _record_of(download)
    if record.exists():
        with suppress(OSError), disk_cache.locked(_folder() / "all"):
            record.unlink()


def hub_cache(download: Path) -> Path | None:
    """Return a scratch cache for the hub's client, whose own cache would escape the budget."""
    record = _record_of(download)
    return _originals(record) if record.exists() else None


def _trim(budget: int) -> None:
    records = sorted(_folder().glob("*/entries.json"), key=lambda record: record.stat().st_mtime_ns)
    entries = {record: _listed_in(record) for record in records}
    sizes = {record: sum(map(disk_cache.folder_bytes, entries[record])) for record in records}
    excess = sum(sizes.values()) - budget
    for record in records:
        if excess <= 0:
            return
        if not _is_in_use(record) and all(map(disk_cache.remove, entries[record])):
            shutil.rmtree(record.parent)
            excess -= sizes[record]
            logger.info("Removed %s, for limits.disk_mb.", disk_cache.label_of(record.parent))


def _listed_in(record: Path) -> list[Path]:
    try:
        names = json.loads(record.read_bytes())
    except ValueError:
        # A power cut may leave a record empty. Its model's next load writes it again.
        return []
    entries = (disk_cache.root() / name for name in names)
    return [entry for entry in entries if entry.is_dir()]


def _is_in_use(record: Path) -> bool:
    for path in record.parent.glob("*.lock"):
        lock = _try_lock(path.with_suffix(""))
        if lock is None:
            return True
        lock.close()
    return False


def _try_lock(path: Path) -> ExitStack | None:
    with suppress(TimeoutError), ExitStack() as lock:
        lock.enter_context(disk_cache.locked(path, seconds=0))
        return lock.pop_all()
    return None


def _folder() -> Path:
    return disk_cache.root() / "on-request"


def _record_of(download: Path) -> Path:
    return _folder() / download.name / "entries.json"


def _originals(record: Path) -> Path:
    return record.with_name("originals")
