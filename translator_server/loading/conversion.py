"""Converts a Transformer, once, to the files that its engine opens."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from translator_server.engines import ENGINES, imported
from translator_server.errors import LoadError
from translator_server.loading import disk_cache, hub
from translator_server.loading.child import isolated
from translator_server.loading.precision import STORED_PRECISIONS, Precision

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer

logger = logging.getLogger(__name__)


class Conversion(NamedTuple):
    engine: str
    precision: Precision
    path: Path


def converting_engines() -> list[str]:
    """The engines that can run any Transformer that we can read."""
    return [name for name, kind in ENGINES.items() if kind.writer and name != "native"]


@dataclass(frozen=True)
class Original:
    """A model as it came. Its label and its stamp name its entries in the cache."""

    label: str
    stamp: str
    # This must pickle, as it runs in a child process.
    read: "Callable[[], Transformer]"

    def converted(
        self, engines: Sequence[str], precision_on: Callable[[str], Precision]
    ) -> Conversion:
        """Convert for the first engine. Offline, or if that fails, any that is cached serves."""
        for engine in engines if hub.is_offline() else ():
            precision = precision_on(engine)
            if path := self._find(engine, precision.stored):
                return Conversion(engine, precision, path)
        first, *others = engines
        precision = precision_on(first)
        build = partial(isolated, self._write, first, precision.stored)
        try:
            path = disk_cache.cached(*self._key(first, precision.stored), build)
            return Conversion(first, precision, path)
        except LoadError as error:
            # A cache that was filled for another device or by an earlier release still serves.
            for engine in engines:
                precision = precision_on(engine)
                for stored in (precision.stored, *precision.fallbacks):
                    if path := self._find(engine, stored):
                        logger.warning("%s The cached %s is used instead.", error, path.name)
                        return Conversion(engine, precision, path)
            # Only the graphs lack architectures that the next engine has.
            if first != "cuda-graphs" or not others:
                raise
            logger.warning("%s The model is converted for %s instead.", error, others[0])
            return self.converted(others, precision_on)

    def convert_again_if_old(self, engine: str, stored: str) -> None:
        """Replace the entry if version 0.1.0 made it. If that fails, it stays."""
        entry = disk_cache.entry_for(*self._key(engine, stored))
        if disk_cache.is_from_first_release(entry):
            try:
                disk_cache.rebuild(entry, partial(isolated, self._write, engine, stored))
            except LoadError as error:
                logger.warning("%s The weights that version 0.1.0 converted are tried.", error)

    def _key(self, engine: str, stored: str) -> tuple[str, list[str]]:
        return _keys(self.label, self.stamp, engine, stored)[0]

    def _find(self, engine: str, stored: str) -> Path | None:
        entries = (disk_cache.find(*key) for key in _keys(self.label, self.stamp, engine, stored))
        return next(filter(None, entries), None)

    def _write(self, engine: str, stored: str, folder: Path) -> None:
        writer = ENGINES[engine].writer
        assert writer is not None
        imported(engine, writer)(self.read(), folder, stored)


def conversions(label: str, stamp: str | None) -> list[Path]:
    """Return a model's entries for every engine and precision. With no stamp, any stamp counts."""
    keys = [
        key
        for engine, kind in ENGINES.items()
        if kind.writer
        for stored in STORED_PRECISIONS
        for key in _keys(label, stamp or "", engine, stored)
    ]
    if stamp is None:
        return disk_cache.entries_under(*dict(keys))
    return [disk_cache.entry_for(name, key) for name, key in keys]


def _keys(label: str, stamp: str, engine: str, stored: str) -> list[tuple[str, list[str]]]:
    """Return an entry's label and key in each format that the engine reads, the newest first."""
    versions = ENGINES[engine].format_version, *ENGINES[engine].older_formats
    return [(f"{label}-{engine}-{stored}", [stamp, version]) for version in versions]
