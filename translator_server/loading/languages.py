"""A model's languages, from its own codes and from the pair that its config names."""

import re
from collections.abc import Callable, Iterable

from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError
from translator_server.languages.codes import best_match, best_source, normalise
from translator_server.messages import Languages

# Finds the script in a code such as zho_Hant.
_SCRIPT = re.compile(r"_[A-Z][a-z]{3}")

# Finds the tag that stands for a code, among those on offer.
Match = Callable[[str, Iterable[str]], str | None]


def configured_languages(config: ModelConfig) -> Languages:
    """These are the languages of a model whose files name none, or have not been read."""
    source = normalise(config.source) if config.source else None
    target = normalise(config.target) if config.target else None
    return Languages((source,) if source else (), (target,) if target else (), source, target)


def offered_languages(
    sources: Iterable[str], targets: Iterable[str], config: ModelConfig
) -> Languages:
    """Normalise a model's own codes. The default is the config's pair, or else the only choice."""

    def side(codes: Iterable[str], key: str, find: Match) -> tuple[tuple[str, ...], str | None]:
        tags = tuple(sorted(set(map(normalise, codes))))
        wanted = getattr(config, key)
        if wanted is None:
            return tags, tags[0] if len(tags) == 1 else None
        if (match := find(wanted, tags)) is None:
            raise LoadError(
                f"{config.weights} does not have the {key} language '{wanted}'. "
                f"Set '{key}' to one of {sample(tags)}."
            )
        return tags, match

    source_tags, source = side(sources, "source", best_source)
    target_tags, target = side(targets, "target", best_match)
    return Languages(source_tags, target_tags, source, target)


def by_tag(codes: Iterable[str]) -> dict[str, str]:
    """Map tags to codes. Of two for one tag, one with a script wins, then the shorter."""
    ranked = sorted(codes, key=lambda code: (bool(_SCRIPT.search(code)), -len(code)))
    return {normalise(code): code for code in ranked}


def sample(tags: Iterable[str]) -> str:
    ordered = sorted(tags)
    return ", ".join(ordered[:12]) + (f" and {len(ordered) - 12} more" if ordered[12:] else "")
