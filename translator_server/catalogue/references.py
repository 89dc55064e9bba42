"""Models that a config names as `firefox:en-es` or `argos:en-es`, and what an offer tells."""

import re
from dataclasses import replace
from typing import NamedTuple, cast

from translator_server.bundle import Inspection, Origin
from translator_server.catalogue import lists
from translator_server.catalogue.choice import OfferIndex
from translator_server.config.schema import Catalogue, ModelConfig, Offer, SourceName
from translator_server.errors import LoadError
from translator_server.languages.codes import best_source, normalise
from translator_server.loading.engine_choice import firefox_engines
from translator_server.loading.languages import offered_languages
from translator_server.messages import Languages

# Matches a code such as en, zh-Hant, zh_hant or pt-BR. After a hyphen, a region is in capitals, as
# "pt-br" could not be told from a pair.
_CODE = r"[a-zA-Z]{2,3}(?:_[a-zA-Z]{2,4}|-[a-zA-Z]{4}|-[A-Z]{2})*"
# Matches firefox:en-zh-Hant. Its groups are the source and the two codes.
_REFERENCE = re.compile(rf"(firefox|argos):({_CODE})-({_CODE})")


class Reference(NamedTuple):
    source: SourceName
    reads: str
    writes: str


def resolve(config: ModelConfig, may_download: bool = True) -> Offer | None:
    """Return the offer of a model of the catalogue, unless that takes a forbidden download."""
    if config.offer or not config.is_reference:
        return config.offer
    reference = _parse(config.weights)
    settings = config.catalogue or Catalogue()
    if not may_download and lists.kept(reference.source, settings) is None:
        return None
    index = OfferIndex(lists.offers(reference.source, settings))
    if offer := index.closest(reference.reads, reference.writes):
        return offer
    raise LoadError(
        f"The list of {reference.source} has no model from '{reference.reads}' into "
        f"'{reference.writes}'. 'translator-server languages' shows what there is, and "
        "'translator-server pull --update' reads the lists again."
    )


def unresolved(config: ModelConfig) -> Inspection:
    """What a reference says by itself, before its source's list has been read."""
    source_name = config.weights.partition(":")[0]
    try:
        _, source, target = _parse(config.weights)
        languages = Languages((source,), (target,), source, target)
    except LoadError:
        languages = Languages()
    return Inspection(
        languages,
        config.engine or _engine(config, source_name),
        complete=False,
        cpu_only=source_name == "firefox",
        origin=Origin(source_name),
    )


def inspection(config: ModelConfig, offer: Offer) -> Inspection:
    """An offer says all that routing needs, so nothing is downloaded before the first request."""
    engine = _engine(config, offer.source)
    if config.offer:
        languages = Languages(
            offer.reads, (offer.writes,), offer.reads[0], offer.writes, from_catalogue=True
        )
    else:
        languages = offered_languages(offer.reads, [offer.writes], config)
        named = best_source(_parse(config.weights).reads, languages.sources)
        languages = replace(languages, default_source=languages.default_source or named)
    return Inspection(
        languages,
        engine,
        cpu_only=offer.source == "firefox",
        origin=Origin(offer.source, offer.revision, offer.licence),
    )


def _engine(config: ModelConfig, source: str) -> str | None:
    """The engine of an OPUS-MT model is known only once its files have been read."""
    if source == "firefox":
        return firefox_engines(config)[0]
    if source == "argos" and config.engine not in (None, "ctranslate2"):
        raise LoadError(f"{config.weights} runs only on the ctranslate2 engine. Remove 'engine'.")
    return "ctranslate2" if source == "argos" else None


def _parse(reference: str) -> Reference:
    found = _REFERENCE.fullmatch(reference)
    if not found:
        source = reference.partition(":")[0]
        raise LoadError(f"'{reference}' names no pair. Write {source}:en-es or {source}:pt-BR-en.")
    return Reference(cast(SourceName, found[1]), normalise(found[2]), normalise(found[3]))
