"""Turns the catalogue's choice into entries of a config, and says what it could not serve."""

import logging
from collections.abc import Collection, Sequence

from translator_server.catalogue import downloads, lists, references
from translator_server.catalogue.choice import Choice, choose
from translator_server.catalogue.lists import Pair
from translator_server.config.schema import Config, Limits, ModelConfig, Offer, Replicas
from translator_server.config.values import ALL_LANGUAGES
from translator_server.errors import ConfigError
from translator_server.languages.codes import normalise
from translator_server.machine import usable_memory

logger = logging.getLogger(__name__)

IDLE_SECONDS = 600
# The default budget is half of the machine's memory. With no other models, it is at most this.
BUDGET_MB = 2048
# Most of these models are idle at any time, so on Ray several share a core.
_REPLICAS = Replicas(cpus=0.25)
_MAX_LISTED_PAIRS = 8


def with_chosen_models(config: Config) -> Config:
    offers = sorted(_settled_choice(config).offers.items())
    ids = config.free_ids()
    names = {model.name for model in config.models}
    chosen = [_entry(offer, next(ids), names, config) for _, offer in offers]
    return config.model_copy(
        update={"models": (*config.models, *chosen), "limits": _limits(config)}
    )


def _settled_choice(config: Config) -> Choice:
    """Choose, and note each source that failed, so that a later start makes the same choice."""
    settings = config.catalogue
    # A chat model takes no pair from the catalogue, or the pair's text would leave the machine.
    local = (model for model in config.models if not model.is_chat)
    configured = set(filter(None, map(_default_pair, local)))
    if lists.passed_over(settings.sources[0], settings) and not downloads.any_downloaded():
        # Nothing is downloaded yet, so trying the best source again changes nobody's model.
        for source in settings.sources:
            lists.stop_passing_over(source, settings)
    choice = choose(config.languages, settings, configured)
    if problem := _missing_languages(config.languages, choice):
        problem = " ".join([problem, *choice.failures.values()])
        lists.ask_again(_cut_off(config.languages, choice), settings)
        # The config's own models may have those languages, and should serve in any case.
        if not config.models:
            raise ConfigError(problem)
        logger.warning("%s", problem)
    else:
        for failure in choice.failures.values():
            logger.warning("%s", failure)
        if choice.unserved:
            logger.warning("The catalogue has no model for %s.", _listed(choice.unserved))
    for source in settings.sources:
        if source in choice.failures and not lists.passed_over(source, settings):
            lists.pass_over(source, settings)
        if lists.passed_over(source, settings):
            logger.warning(
                "The models were chosen without %s, whose list could not be read then. "
                "To choose again, run 'translator-server pull --update'.",
                source,
            )
    return choice


def _missing_languages(languages: Sequence[str], choice: Choice) -> str | None:
    if ALL_LANGUAGES in languages:
        return None if choice.offers else "The catalogue offers no model at all."
    missing = _cut_off(languages, choice)
    if not missing:
        return None
    pairs = [pair for pair in choice.unserved if set(pair) & set(missing)]
    return (
        f"The catalogue has no model for {_listed(pairs)}. "
        "'translator-server languages' shows what it has."
    )


def _cut_off(languages: Sequence[str], choice: Choice) -> list[str]:
    """Return the languages that have no way to or from any of the others."""
    unserved = set(choice.unserved)

    def is_cut_off(tag: str) -> bool:
        others = (other for other in languages if other != tag)
        return all({(tag, other), (other, tag)} <= unserved for other in others)

    return list(filter(is_cut_off, languages))


def _listed(pairs: Sequence[Pair]) -> str:
    listed = ", ".join(f"{source} -> {target}" for source, target in pairs[:_MAX_LISTED_PAIRS])
    unlisted = len(pairs) - _MAX_LISTED_PAIRS
    return f"{listed} and {unlisted} more pairs" if unlisted > 0 else listed


def _default_pair(model: ModelConfig) -> Pair | None:
    """Return None if only its files name the pair. Routing still prefers it to the catalogue's."""
    source, target = model.source, model.target
    if model.is_reference:
        named = references.unresolved(model).languages
        source = source or named.default_source
        target = target or named.default_target
    return (normalise(source), normalise(target)) if source and target else None


def _entry(
    offer: Offer, model_id: int, taken_names: Collection[str | None], config: Config
) -> ModelConfig:
    name = "-".join(offer.pair)
    return ModelConfig(
        id=model_id,
        name=None if name in taken_names else name,
        model=downloads.reference(offer),
        offer=offer,
        protect=config.protect,
        timeout=IDLE_SECONDS,
        on_timeout="unload",
        replicas=_REPLICAS,
    )


def _limits(config: Config) -> Limits:
    if config.limits.memory_mb is not None:
        return config.limits
    half = usable_memory() // 2 // 2**20
    budget = half if config.models else min(half, BUDGET_MB)
    # The budget does not count as set by the user, so Ray has no cause to warn of it.
    values = dict(config.limits) | {"memory_mb": budget}
    return Limits.model_construct(config.limits.model_fields_set, **values)
