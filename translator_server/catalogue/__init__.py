"""From a language pair to a model: the lists of Firefox, OPUS-MT and Argos, and their downloads.

`inspect` and `prepare` stand in front of those of `loading`. They pass any other model straight on.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from translator_server import loading
from translator_server.bundle import Bundle, Inspection
from translator_server.catalogue import downloads, lists, references
from translator_server.catalogue.entries import with_chosen_models
from translator_server.config.load import load_config
from translator_server.config.schema import Config, ModelConfig, SourceName
from translator_server.errors import LoadError
from translator_server.loading import disk_budget, hub


def read_config(path: Path | None, languages: Sequence[str] = ()) -> Config:
    """Read a config, and add a model for each pair of its languages, or of those that are given."""
    config = load_config(path, languages)
    return with_chosen_models(config) if config.languages else config


def update_lists(config: Config) -> None:
    """Read again the lists that a config uses. Its next reading then chooses from the new ones."""
    named = {model.weights.partition(":")[0] for model in config.models if model.is_reference}
    sources = [name for name in get_args(SourceName) if name in {*named, *config.catalogue.sources}]
    lists.update(sources, config.catalogue)


def from_config_alone(config: ModelConfig) -> Inspection:
    """What is known of a model with no file read. For the catalogue's own choices, that is all."""
    if config.offer:
        return references.inspection(config, config.offer)
    if config.is_reference:
        return references.unresolved(config)
    return loading.from_config_alone(config)


def inspect(config: ModelConfig, may_download: bool = True) -> Inspection:
    """This downloads at most a list, and raises nothing."""
    if not (config.offer or config.is_reference):
        return loading.inspect(config, may_download)
    try:
        offer = references.resolve(config, may_download)
        return references.inspection(config, offer) if offer else from_config_alone(config)
    except LoadError as error:
        return replace(from_config_alone(config), problems=(str(error),))


def prepare(config: ModelConfig, device: str = "cpu") -> Bundle:
    offer = references.resolve(config)
    if offer is None:
        return loading.prepare(config, device)
    found = references.inspection(config, offer)
    bundle = downloads.prepare(config, offer, device)
    # A model with tags for several targets serves only the one that it was chosen for.
    frame = bundle.frame(None, None)
    return replace(
        bundle,
        languages=found.languages,
        frame=lambda source, target: frame,
        origin=found.origin,
    )


def hold(config: ModelConfig, budget_mb: Callable[[], int]) -> disk_budget.Hold | None:
    """Put a model that the catalogue chose under the disk's budget. The config's own are kept."""
    offer = config.offer
    if offer is None:
        keep(config)
        return None
    download = downloads.first_entry(offer)
    return disk_budget.Hold(download, lambda: downloads.cache_entries(offer), budget_mb)


def keep(config: ModelConfig) -> None:
    """Exempt a model from the disk's budget, also if a request had it downloaded first."""
    if config.weights.startswith(hub.PREFIX):
        disk_budget.keep(hub.Repository.parse(config.weights).entry)
    elif offer := references.resolve(config, may_download=False):
        disk_budget.keep(downloads.first_entry(offer))


def fetch_again(config: ModelConfig, only_if_incomplete: bool = False) -> bool:
    """Download a model of the catalogue once more. Return whether its files differ."""
    offer = references.resolve(config, may_download=False)
    if offer is None or (only_if_incomplete and not downloads.lacks_files(offer)):
        return False
    return downloads.fetch_again(config, offer)
