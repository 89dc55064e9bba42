"""How far a download has come: a bar in a terminal, lines in the log, and a figure for `/models`.

The figure passes through a small file, because the download may run in a child process, in a
Ray replica or in another server that shares the cache.
"""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from translator_server.loading import disk_cache

logger = logging.getLogger(__name__)

_WRITE_SECONDS = 0.2
_LOG_SECONDS = 5.0


def read(model: str) -> dict[str, int | None] | None:
    """Return the bytes `received` and their `total`, if the model is being downloaded."""
    try:
        return dict(json.loads(_path(model).read_bytes()))
    except (OSError, ValueError):
        return None


@contextmanager
def reporting(model: str) -> Iterator[Any]:
    """Give a class of tqdm's bars that report on this model. The hub's client takes one too."""
    from tqdm import tqdm

    path = _path(model)

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, total: int | None = None, initial: int = 0, **_: Any) -> None:
            # With `disable=None`, the bar shows only in a terminal. It then counts only there, too.
            super().__init__(
                desc=model, total=total, initial=initial, unit="B", unit_scale=True, disable=None
            )
            self._received = initial
            self._next_write = 0.0
            self._next_log = time.monotonic() + _LOG_SECONDS

        def update(self, n: int = 1) -> None:
            super().update(n)
            self._received += n
            now = time.monotonic()
            if now >= self._next_write:
                self._next_write = now + _WRITE_SECONDS
                figures = {"received": self._received, "total": self.total}
                # The download itself reports a disk that is full.
                with suppress(OSError):
                    disk_cache.replace_file(path, json.dumps(figures))
            if now >= self._next_log and self.disable:
                self._next_log = now + _LOG_SECONDS
                whole = f" of {self.total / 1e6:.0f}" if self.total else ""
                logger.info("Downloading %s: %.0f%s MB.", model, self._received / 1e6, whole)

    try:
        yield Bar
    finally:
        with suppress(OSError):
            path.unlink()


def _path(model: str) -> Path:
    """`model` is written as in a config. Its revision does not count."""
    name = quote(model.partition("@")[0], safe="")
    return disk_cache.root() / "downloading" / f"{name[-200:]}.json"
