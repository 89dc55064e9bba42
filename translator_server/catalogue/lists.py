"""The sources' lists, which are read once and then kept in the cache.

A choice follows from the kept lists alone, and only `update` replaces one. So a restart needs no
network, and a pair keeps its model.
"""

import hashlib
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from translator_server.catalogue.sources import argos, firefox, opus_mt
from translator_server.catalogue.transfer import RefusedError
from translator_server.config.schema import Catalogue, Offer, SourceName
from translator_server.errors import LoadError
from translator_server.languages.codes import PIVOT
from translator_server.loading import disk_cache
from translator_server.loading.child import isolated
from translator_server.loading.retries import TransientError

logger = logging.getLogger(__name__)
T = TypeVar("T")

# A source's tag and a target's.
Pair = tuple[str, str]

# A hub with no list is asked pair by pair. Past this many, only pairs with English are asked for.
_MAX_LOOK_UPS = 100


class UnreadableListError(LoadError):
    """The network or the source is at fault, and not the cache."""


class KeptList(BaseModel):
    offers: list[Offer]
    # For a hub that gives out no list: the pairs that it has been asked for by name.
    asked: set[Pair] | None = None


def kept(source: SourceName, settings: Catalogue) -> KeptList | None:
    return _read(_path(source, settings))


def offers(source: SourceName, settings: Catalogue, pairs: Collection[Pair] = ()) -> list[Offer]:
    """Return a source's offers, best first. A hub with no list has only those for `pairs`."""
    found = kept(source, settings) or _first_reading(source, settings)
    if found.asked is None:
        return found.offers
    # `all` names no pairs. It gets no offers, or it would depend on other configs' look-ups.
    return _with_look_ups(found, pairs, settings).offers if pairs else []


def update(sources: Collection[SourceName], settings: Catalogue) -> None:
    """Read the kept lists again, all or none. Any other is read when a choice next needs it."""
    fresh = {source: _fetch(source, settings) for source in sources if kept(source, settings)}
    for source in sources:
        if source in fresh:
            _keep(_path(source, settings), fresh[source])
        stop_passing_over(source, settings)


def ask_again(languages: Collection[str], settings: Catalogue) -> None:
    """Forget that a hub with no list had nothing for these languages. It may only have refused."""
    found = kept("opus-mt", settings)
    if found is None or found.asked is None:
        return
    path = _path("opus-mt", settings)
    with suppress(OSError):
        if found.offers:
            found.asked = {pair for pair in found.asked if set(pair).isdisjoint(languages)}
            disk_cache.replace_file(path, found.model_dump_json())
        else:
            path.unlink()


def passed_over(source: SourceName, settings: Catalogue) -> bool:
    """Whether models were chosen without this source, as its list could not be read."""
    return _mark(source, settings).exists()


def pass_over(source: SourceName, settings: Catalogue) -> None:
    # Ignore write errors, so that a read-only cache still serves.
    with suppress(OSError):
        disk_cache.replace_file(_mark(source, settings), "")


def stop_passing_over(source: SourceName, settings: Catalogue) -> None:
    if passed_over(source, settings):
        with disk_cache.write_errors():
            _mark(source, settings).unlink(missing_ok=True)


def _first_reading(source: SourceName, settings: Catalogue) -> KeptList:
    path = _path(source, settings)
    try:
        found = _fetch(source, settings)
    except UnreadableListError as error:
        # The cache may have been filled through another mirror, and then copied to this machine.
        others = sorted(path.parent.glob(f"{source}-*.json"), key=lambda file: file.stat().st_mtime)
        if not (others and (other := _read(others[-1]))):
            raise
        logger.warning("%s The list that another address gave is used instead.", error)
        return other
    _keep(path, found)
    return found


def _fetch(source: SourceName, settings: Catalogue) -> KeptList:
    logger.info("Reading the list of %s.", source)
    if source == "opus-mt":
        listed = _in_child(source, opus_mt.read_list)
    else:
        read_list = firefox.read_list if source == "firefox" else argos.read_list
        listed = _in_child(source, read_list, _address(source, settings))
    if listed is None:
        logger.warning("The hub gives out no list, so it is asked only for pairs that are named.")
        return KeptList(offers=[], asked=set())
    if not listed:
        raise UnreadableListError(
            f"The list of {source} has no released model. Check {_setting(source)}."
        )
    return KeptList(offers=listed)


def _with_look_ups(found: KeptList, pairs: Collection[Pair], settings: Catalogue) -> KeptList:
    assert found.asked is not None
    new = set(pairs) - found.asked
    if not new:
        return found
    to_ask = new if len(new) <= _MAX_LOOK_UPS else {pair for pair in new if PIVOT in pair}
    added: list[Offer] = []
    try:
        added = _in_child("opus-mt", opus_mt.look_up, sorted(to_ask))
    except UnreadableListError as error:
        if not found.asked:
            raise
        # Still record the pairs as asked, so that they keep the models that they get instead.
        logger.warning("%s To choose again, run 'translator-server pull --update'.", error)
    found = KeptList(offers=found.offers + added, asked=found.asked | new)
    _keep(_path("opus-mt", settings), found)
    return found


def _in_child(source: SourceName, read: Callable[..., T], *args: Any) -> T:
    """Whatever goes wrong there, even the child's death, lets the next source serve."""
    try:
        return cast(T, isolated(_naming_failures, source, read, *args))
    except LoadError as error:
        raise UnreadableListError(*error.args) from None


def _naming_failures(source: SourceName, read: Callable[..., T], *args: Any) -> T:
    try:
        return read(*args)
    except (TransientError, RefusedError) as error:
        raise LoadError(
            f"The list of {source} cannot be read: {error}. "
            f"Check the network, or set HTTPS_PROXY, or {_setting(source)} to a mirror."
        ) from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise LoadError(
            f"The list of {source} is not in that source's format ({type(error).__name__}). "
            f"Check {_setting(source)}."
        ) from None


def _setting(source: SourceName) -> str:
    return "HF_ENDPOINT" if source == "opus-mt" else f"catalogue.{source}_url"


def _address(source: SourceName, settings: Catalogue) -> str:
    if source == "firefox":
        return settings.firefox_url or firefox.LIST_URL
    if source == "argos":
        return settings.argos_url or argos.LIST_URL
    # The hub's offers hold no address, so they are good for any of its mirrors.
    return ""


def _path(source: SourceName, settings: Catalogue) -> Path:
    digest = hashlib.sha256(_address(source, settings).encode()).hexdigest()[:16]
    return disk_cache.root() / "lists" / f"{source}-{digest}.json"


def _mark(source: SourceName, settings: Catalogue) -> Path:
    return _path(source, settings).with_suffix(".passed-over")


def _read(path: Path) -> KeptList | None:
    try:
        found = KeptList.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
    # Version 0.2.0 also kept a list that was empty.
    return found if found.offers or found.asked is not None else None


def _keep(path: Path, found: KeptList) -> None:
    with disk_cache.write_errors():
        disk_cache.replace_file(path, found.model_dump_json())
