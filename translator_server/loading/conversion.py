"""Converts a Transformer, once, to the files that its engine opens."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from translator_server.engines import ENGINES, imported
from translator_server.errors import LoadError
from translator_server.loading import disk_cache
from translator_server.loading.child import isolated
from translator_server.loading.precision import STORED_PRECISIONS, Precision

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer

logger = logging.getLogger(__name__)


def converting_engines() -> list[str]:
    """The engines that can run any Transformer that we can read."""
    return [name for name, kind in ENGINES.items() if kind.writer and name != "native"]


def converted(
    label: str, stamp: str, read: "Callable[[], Transformer]", engine: str, precision: Precision
) -> Path:
    """Return the cache entry for an engine. `read` must pickle, as it runs in a child process."""
    key = [stamp, ENGINES[engine].format_version]
    build = partial(isolated, _convert, read, engine, precision.stored)
    try:
        return disk_cache.cached(f"{label}-{engine}-{precision.stored}", key, build)
    except LoadError as error:
        # A cache that was filled for another device or by an earlier release still serves.
        for stored in (precision.stored, *precision.fallbacks):
            if entry := find_converted(label, stamp, engine, stored):
                logger.warning("%s The cached %s weights are used instead.", error, stored)
                return entry
        raise


def convert_again_if_old(
    label: str, stamp: str, read: "Callable[[], Transformer]", engine: str, stored: str
) -> None:
    """Replace the entry if version 0.1.0 made it. If that fails, it stays."""
    key = [stamp, ENGINES[engine].format_version]
    entry = disk_cache.entry_for(f"{label}-{engine}-{stored}", key)
    if disk_cache.is_from_first_release(entry):
        try:
            disk_cache.rebuild(entry, partial(isolated, _convert, read, engine, stored))
        except LoadError as error:
            logger.warning("%s The weights that version 0.1.0 converted are tried.", error)


def find_converted(label: str, stamp: str, engine: str, stored: str) -> Path | None:
    """Return the entry if the cache has it, in the newest format. This writes nothing."""
    kind = ENGINES[engine]
    for version in (kind.format_version, *kind.older_formats):
        if entry := disk_cache.find(f"{label}-{engine}-{stored}", [stamp, version]):
            return entry
    return None


def conversions(label: str, stamp: str | None) -> list[Path]:
    """Return a model's entries for every engine and precision. With no stamp, any stamp counts."""
    keys = [
        (f"{label}-{engine}-{stored}", [stamp or "", version])
        for engine, kind in ENGINES.items()
        if kind.writer
        for stored in STORED_PRECISIONS
        for version in (kind.format_version, *kind.older_formats)
    ]
    if stamp is None:
        return disk_cache.entries_under(*dict(keys))
    return [disk_cache.entry_for(name, key) for name, key in keys]


def _convert(read: "Callable[[], Transformer]", engine: str, stored: str, folder: Path) -> None:
    writer = ENGINES[engine].writer
    assert writer is not None
    write = imported(engine, writer)
    write(read(), folder, stored)
