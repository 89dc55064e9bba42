"""From a config to a bundle: finding the model's source, and making its files ready."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol, cast

from translator_server.bundle import Bundle, Inspection, Origin
from translator_server.config.ct2_args import with_ct2_batch_args
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError
from translator_server.loading import hub
from translator_server.loading.languages import configured_languages
from translator_server.messages import Decoding

# The modules of `sources/`. The first one that claims a config has its model.
SOURCES = ("firefox", "argos", "huggingface", "opennmt")


class Source(Protocol):
    """A module with these functions. Each may raise `LoadError` or `OSError`."""

    def claims(self, config: ModelConfig) -> bool:
        """Whether the config's model is of this source."""

    def inspect(self, config: ModelConfig) -> Inspection:
        """Read and check the small files."""

    def prepare(self, config: ModelConfig, device: str) -> Bundle: ...

    def cache_entries(self, config: ModelConfig) -> list[Path]:
        """Name each entry that the model could use, on any engine and device, present or not."""


def inspect(config: ModelConfig, may_download: bool = True) -> Inspection:
    """Find a model's languages, engine and problems. This reads no weights, and raises nothing."""
    problems = _refusals(config)
    found = None
    try:
        with _file_errors():
            if may_download or not hub.needs_download(config.weights):
                found = _source(config).inspect(config)
        with_ct2_batch_args(Decoding(), config.ct2_translate_batch_args)
    except LoadError as error:
        problems.append(str(error))
    return replace(found or from_config_alone(config), problems=tuple(problems))


def prepare(config: ModelConfig, device: str = "cpu") -> Bundle:
    """Download and convert if need be. Once that is cached, this is quick and needs no network."""
    if refusals := _refusals(config):
        raise LoadError(" ".join(refusals))
    with _file_errors():
        bundle = _source(config).prepare(config, device)
    decoding = with_ct2_batch_args(bundle.decoding, config.ct2_translate_batch_args)
    return replace(bundle, decoding=decoding)


def cache_entries(config: ModelConfig) -> list[Path]:
    """Return the model's entries that are in the cache. Raise if its files cannot be read."""
    with _file_errors():
        return [entry for entry in _source(config).cache_entries(config) if entry.is_dir()]


def from_config_alone(config: ModelConfig) -> Inspection:
    """What is known of a model whose files have not been read."""
    origin = Origin("hub") if config.weights.startswith(hub.PREFIX) else Origin()
    return Inspection(configured_languages(config), config.engine, complete=False, origin=origin)


def _source(config: ModelConfig) -> Source:
    for name in SOURCES:
        source = cast(Source, importlib.import_module(f"{__name__}.sources.{name}"))
        if source.claims(config):
            return source
    raise LoadError(
        f"There is no model at {config.path(config.weights)}. Check the path and 'models_root'; "
        "a hub model is written hf:owner/name."
    )


def _refusals(config: ModelConfig) -> list[str]:
    refusals = list(config.options.refusals)
    if len(config.models) > 1:
        refusals.append("Ensembles are not supported. Give one checkpoint as 'model'.")
    if config.features.get("n_src_feats", config.features):
        refusals.append(
            "Source features are not supported. Use a model trained without 'features'."
        )
    return refusals


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LoadError(f"Cannot read the model: {error}. Check the path and its owner.") from error
