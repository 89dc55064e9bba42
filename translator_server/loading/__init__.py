"""What a config names as its model: finding its format, and making it ready for an engine."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol, cast

from translator_server.bundle import Bundle
from translator_server.config.ct2_args import with_ct2_batch_args
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError
from translator_server.messages import Decoding, Languages

# Modules of this package. The first whose `claims(config)` holds has the model.
FORMATS = ("argos", "huggingface")
# This one has whatever is left.
FALLBACK = "opennmt"


class Format(Protocol):
    """A module with these functions. Each may raise `LoadError`."""

    def prepare(self, config: ModelConfig) -> Bundle: ...

    def languages(self, config: ModelConfig) -> Languages: ...

    def check(self, config: ModelConfig) -> list[str]: ...

    def engine_name(self, config: ModelConfig) -> str | None: ...


def prepare(config: ModelConfig) -> Bundle:
    """Downloads and converts if need be. Once that is cached, it is quick and needs no network."""
    if refusals := _refusals(config):
        raise LoadError(" ".join(refusals))
    with _file_errors():
        bundle = _format(config).prepare(config)
    decoding = with_ct2_batch_args(bundle.decoding, config.ct2_translate_batch_args)
    return replace(bundle, decoding=decoding)


def languages(config: ModelConfig) -> Languages:
    """Reads no weights. For a hub model, the first call downloads its small files."""
    with _file_errors():
        return _format(config).languages(config)


def check(config: ModelConfig) -> list[str]:
    """The problems that show without weights and without a network."""
    try:
        with_ct2_batch_args(Decoding(), config.ct2_translate_batch_args)
        with _file_errors():
            return _refusals(config) + _format(config).check(config)
    except LoadError as error:
        return [*_refusals(config), str(error)]


def engine_name(config: ModelConfig) -> str | None:
    """The public name of the model's engine, where that is known without a network."""
    try:
        return _format(config).engine_name(config)
    except (LoadError, OSError):
        return config.engine


def _format(config: ModelConfig) -> Format:
    for name in FORMATS:
        module = importlib.import_module(f"{__name__}.sources.{name}")
        if module.claims(config):
            return cast(Format, module)
    if not (path := config.path(config.weights)).exists():
        raise LoadError(
            f"There is no model at {path}. Check the path and 'models_root'; "
            "a hub model is written hf:owner/name."
        )
    return cast(Format, importlib.import_module(f"{__name__}.sources.{FALLBACK}"))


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
