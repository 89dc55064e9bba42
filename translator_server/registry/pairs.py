"""Which language pairs are served, and which model, or which two, translate each pair.

A pair is served by one model or, failing that, by two models with English between them. That
middle language is the pivot. Everything here follows from the models' `Languages` alone.

Text goes to a chat model only if it is steered there, or if the other models have no way at all.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from translator_server.languages.codes import (
    PIVOT,
    best_match,
    closeness,
    kin,
    last_resort_source,
    normalise,
)
from translator_server.messages import Languages

# An error message lists at most this many of one model's pairs or languages, and of all pairs.
_MAX_LISTED = 12
_MAX_LISTED_IN_ALL = 40
_REMEMBERED_TARGETS = 256


@dataclass(frozen=True)
class Leg:
    """One pass through a model. The tags are the model's own, or None where it names none."""

    model_id: int
    source: str | None
    target: str | None
    is_chat: bool = field(default=False, compare=False)


class PairTable:
    """An index of the models by language, so that a look-up reads only those that could fit."""

    def __init__(self, models: Mapping[int, Languages]) -> None:
        self.models = models
        self._writers: dict[str, set[int]] = {}
        self._readers: dict[str, set[int]] = {}
        # A model that lists targets and no sources reads any language.
        self._read_any = {model_id for model_id, known in models.items() if not known.sources}
        for model_id, known in models.items():
            for tag in known.targets:
                self._writers.setdefault(kin(tag), set()).add(model_id)
            for tag in known.sources:
                self._readers.setdefault(kin(tag), set()).add(model_id)
        self.has_chat = any(known.is_chat for known in models.values())
        self.sources_into = lru_cache(_REMEMBERED_TARGETS)(self._sources_into)

    def has_target(self, target: str) -> bool:
        writers = self._writers.get(kin(target), ())
        return any(best_match(target, self.models[model_id].targets) for model_id in writers)

    def legs(
        self, source: str, target: str, preferred: int | None = None, steered: bool = False
    ) -> Sequence[Leg] | None:
        """Return one leg, two for a pivot, none if the languages are the same, or else None."""
        if self.has_chat and self.without_chat.models:
            if steered and (ending_in_chat := self._ending_in_chat(source, target, preferred)):
                return ending_in_chat
            if (local := self.without_chat.legs(source, target, preferred)) is not None:
                return local
        if direct := self.best_leg(source, target, preferred):
            return (direct,)
        if closeness(source, target):
            return ()
        if pivot := self._pivot(source, target, preferred):
            return pivot
        if substitute := last_resort_source(source):
            direct = self.best_leg(substitute, target, preferred)
            return (direct,) if direct else self._pivot(substitute, target, preferred)
        return None

    def best_leg(self, source: str | None, target: str, preferred: int | None = None) -> Leg | None:
        """Choose one model for a pair. With no source, each model takes its default."""

        def merits(leg: Leg) -> tuple[int, ...]:
            """The first of these in which two legs differ decides between them."""
            known = self.models[leg.model_id]
            has_default_source = known.default_source in (leg.source, None)
            return (
                not known.is_chat,
                closeness(target, leg.target or ""),
                closeness(source, leg.source) if source and leg.source else 0,
                has_default_source and known.default_target == leg.target,
                leg.model_id == preferred,
                not known.from_catalogue,
                -leg.model_id,
            )

        return max(self._fitting_legs(source, target), key=merits, default=None)

    @cached_property
    def served(self) -> dict[str, set[str]]:
        """Every language that a model names, in order, with its targets, which may be none.

        `legs` finds a way for each of these pairs. It also accepts close codes, such as `de-AT`.
        """
        models = self.models.values()
        languages = {normalise(tag) for known in models for tag in (*known.sources, *known.targets)}
        direct: dict[str, set[str]] = defaultdict(set)
        for known in models:
            targets = set(map(normalise, known.targets))
            for source in set(map(normalise, known.sources)) or languages:
                direct[source] |= targets - {source}
        pivots = {tag for tag in languages if closeness(PIVOT, tag)}
        from_pivot = {target for pivot in pivots for target in direct[pivot]}

        def reached_from(source: str) -> set[str]:
            return direct[source] | from_pivot if direct[source] & pivots else direct[source]

        pairs = {}
        for source in sorted(languages):
            targets = reached_from(source) | reached_from(last_resort_source(source) or source)
            pairs[source] = targets - {source}
        return pairs

    @cached_property
    def steerable(self) -> dict[str, set[str]]:
        """Those of the `served` pairs whose way can end in a chat model."""
        written = {tag for tag in self.served if self._chat.has_target(tag)}
        return {
            source: {tag for tag in targets & written if self._ending_in_chat(source, tag, None)}
            for source, targets in self.served.items()
        }

    @cached_property
    def description(self) -> str:
        """Give "en -> de, en -> fr" for a model of few pairs, or else "(de, en) -> (de, en)"."""
        described = []
        for known in self.models.values():
            if 0 < len(known.sources) * len(known.targets) <= _MAX_LISTED:
                for source in known.sources:
                    described += [f"{source} -> {tag}" for tag in known.targets if tag != source]
            elif known.targets:
                described.append(f"{_listed(known.sources)} -> {_listed(known.targets)}")
        if not described:
            return "none, as no model's config names a 'source' and a 'target'"
        if len(set(described)) > _MAX_LISTED_IN_ALL:
            return f"{len(self.served)} languages, listed by GET /languages"
        return ", ".join(dict.fromkeys(described))

    @cached_property
    def _chat(self) -> "PairTable":
        return PairTable({key: known for key, known in self.models.items() if known.is_chat})

    @cached_property
    def without_chat(self) -> "PairTable":
        return PairTable({key: known for key, known in self.models.items() if not known.is_chat})

    def _ending_in_chat(self, source: str, target: str, preferred: int | None) -> Sequence[Leg]:
        if (legs := self._chat.legs(source, target, preferred)) is not None:
            return legs
        to_pivot = self.best_leg(source, PIVOT, preferred)
        from_pivot = self._chat.best_leg(PIVOT, target, preferred)
        return (to_pivot, from_pivot) if to_pivot and from_pivot else ()

    def _sources_into(self, target: str) -> tuple[str, ...]:
        """List the sources that reach a target. A text with no words is taken for the first."""
        sources: dict[str, None] = {}
        for _, known in sorted(self.models.items()):
            if known.default_source:
                sources[known.default_source] = None
            sources.update(dict.fromkeys(known.sources))
        return tuple(source for source in sources if self.legs(source, target) is not None)

    def _pivot(self, source: str, target: str, preferred: int | None) -> tuple[Leg, Leg] | None:
        to_pivot = self.best_leg(source, PIVOT, preferred)
        from_pivot = self.best_leg(PIVOT, target, preferred)
        return (to_pivot, from_pivot) if to_pivot and from_pivot else None

    def _fitting_legs(self, source: str | None, target: str) -> Iterator[Leg]:
        candidates = self._writers.get(kin(target), set())
        if source is not None:
            readers = self._readers.get(kin(source), set())
            candidates = (candidates & readers) | (candidates & self._read_any)
        for model_id in candidates:
            known = self.models[model_id]
            own_target = best_match(target, known.targets)
            if own_target is None:
                continue
            if source is None:
                own_source = known.default_source or only(known.sources)
            else:
                own_source = best_match(source, known.sources)
            if own_source is None and known.sources:
                continue
            # No model translates a language into itself.
            if own_target != (own_source or normalise(source or "")):
                yield Leg(model_id, own_source, own_target, known.is_chat)


def only(tags: Sequence[str]) -> str | None:
    return tags[0] if len(tags) == 1 else None


def _listed(tags: Sequence[str]) -> str:
    listed = ", ".join(tags[:_MAX_LISTED]) or "any"
    if len(tags) > _MAX_LISTED:
        listed += f" and {len(tags) - _MAX_LISTED} more, listed by GET /models"
    return f"({listed})"
