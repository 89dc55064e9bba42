"""Brings an offer's files into the cache, where `loading` finds a model like any other."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from translator_server import loading
from translator_server.bundle import Bundle, Probe
from translator_server.catalogue.sources import argos, firefox
from translator_server.catalogue.transfer import RefusedError
from translator_server.config.schema import ModelConfig, Offer
from translator_server.errors import LoadError
from translator_server.loading import disk_cache, hub, progress
from translator_server.loading.child import isolated
from translator_server.loading.conversion import conversions
from translator_server.loading.retries import TransientError, with_retries

logger = logging.getLogger(__name__)

_DOWNLOADERS = {"firefox": firefox.download, "argos": argos.download}
# A conversion takes several times its model's memory, and clients can ask for many pairs at once.
# Each source has its own limit, as OPUS-MT's conversions include a slow download.
_CONVERSIONS = {"firefox": threading.Semaphore(2), "opus-mt": threading.Semaphore(2)}


def reference(offer: Offer) -> str:
    """Return what a config's `model` would be for the offer."""
    if offer.source == "opus-mt":
        return f"{hub.PREFIX}{offer.name}@{offer.revision}"
    return f"{offer.source}:{offer.name}"


def prepare(config: ModelConfig, offer: Offer, device: str) -> Bundle:
    """Download the offer if need be. `loading` itself does that for a model of the hub."""
    place: Path | str = reference(offer)
    if offer.source in _DOWNLOADERS:
        place = disk_cache.cached(*_label_and_key(offer), _downloader(config, offer))
    must_convert = offer.source in _CONVERSIONS and not _is_converted(offer)
    with _CONVERSIONS[offer.source] if must_convert else nullcontext():
        bundle = loading.prepare(_at(str(place), config, offer), device)
    return replace(bundle, probe=_probe_for(offer))


def fetch_again(config: ModelConfig, offer: Offer) -> bool:
    """Replace a download, and return whether it differs. If it does, its conversions go."""
    download = first_entry(offer)
    if not download.is_dir():
        return False
    try:
        if offer.source in _DOWNLOADERS:
            differs = disk_cache.rebuild(download, _downloader(config, offer))
        else:
            differs = hub.Repository(offer.name, offer.revision).describe_again()
    except LoadError as error:
        logger.warning("%s", error)
        return False
    if differs:
        for entry in set(cache_entries(offer)) - {download}:
            disk_cache.remove(entry)
    return differs


def lacks_files(offer: Offer) -> bool:
    """Whether a Firefox model was downloaded without its shortlist."""
    download = first_entry(offer)
    return offer.source == "firefox" and not all((download / name).exists() for name in offer.files)


def first_entry(offer: Offer) -> Path:
    """Return the place in the cache of an offer's download, or of a hub model's small files."""
    if offer.source in _DOWNLOADERS:
        return disk_cache.entry_for(*_label_and_key(offer))
    return hub.Repository(offer.name, offer.revision).entry


def cache_entries(offer: Offer) -> list[Path]:
    """Return the offer's download and its conversions, as far as they are in the cache."""
    if offer.source not in _DOWNLOADERS:
        return loading.cache_entries(ModelConfig(id=0, model=reference(offer)))
    entries = [first_entry(offer), *conversions(f"{offer.source}-{offer.name}", offer.revision)]
    return [entry for entry in entries if entry.is_dir()]


def is_downloaded(offer: Offer) -> bool:
    return first_entry(offer).is_dir() and (offer.source in _DOWNLOADERS or _is_converted(offer))


def _is_converted(offer: Offer) -> bool:
    """Any entry but the first is a conversion."""
    return len(cache_entries(offer)) > 1


def any_downloaded() -> bool:
    labels = map(disk_cache.label_of, disk_cache.all_entries())
    return any(label.endswith("-download") or "opus-mt" in label for label in labels)


def _probe_for(offer: Offer) -> Probe:
    """A mirror of Firefox's registry may serve untrained models for tests and benchmarks."""
    is_mozillas = all(url.startswith(firefox.BASE_URL) for url in offer.files.values())
    return "lenient" if offer.source == "firefox" and not is_mozillas else "strict"


def _label_and_key(offer: Offer) -> tuple[str, list[str]]:
    return f"{offer.source}-{offer.name}-download", [offer.revision]


def _at(place: str, config: ModelConfig, offer: Offer) -> ModelConfig:
    changes = {"model": place, "models": (), "ct2_model": None, "offer": offer}
    return config.model_copy(update=changes | {"source": offer.reads[0], "target": offer.writes})


def _downloader(config: ModelConfig, offer: Offer) -> Callable[[Path], None]:
    return partial(isolated, _download, config, offer)


def _download(config: ModelConfig, offer: Offer, folder: Path) -> None:
    name = reference(offer)

    def once() -> None:
        with progress.reporting(config.weights) as bar_class:
            _DOWNLOADERS[offer.source](offer, folder, bar_class)

    try:
        with_retries(once, name)
    except (TransientError, RefusedError) as error:
        is_gone = isinstance(error, RefusedError) and error.status == 404
        remedy = (
            "If the source has moved on, 'translator-server pull --update' reads its list again."
            if is_gone
            else "Check the network, the proxy or the mirror."
        )
        raise LoadError(
            f"{name} cannot be downloaded: {error}. {remedy} The next request tries again."
        ) from None
    # Only the weights have a published hash, and a wrong tokenizer must not stay in the cache.
    alone = _at(str(folder), ModelConfig(id=0, model=name), offer)
    if problems := loading.inspect(alone).problems:
        cause = problems[0].replace(str(folder), name).partition(". ")[0]
        raise LoadError(f"The download is no whole model: {cause}. The next request tries again.")
