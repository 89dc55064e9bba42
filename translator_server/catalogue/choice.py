"""Chooses a model for each pair of some languages, or else two with English between them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations

from translator_server.catalogue import lists
from translator_server.catalogue.lists import Pair, UnreadableListError
from translator_server.config.schema import ALL_LANGUAGES, Catalogue, Offer, SourceName
from translator_server.languages.codes import PIVOT, closeness, kin, last_resort_source

# This is the `Fit` of an offer for exactly the pair that is wanted.
_EXACT = (4, 4)
# The `closeness` of an offer's target to the wanted one, and then that of its source.
Fit = tuple[int, int]


class OfferIndex:
    """One source's offers by language. An offer that reads several stands once for each."""

    def __init__(self, offers: Iterable[Offer]) -> None:
        self._by_pair: dict[Pair, list[Offer]] = {}
        for offer in offers:
            for tag in offer.reads:
                self._by_pair.setdefault((kin(tag), kin(offer.writes)), []).append(_for(offer, tag))

    def closest(self, source: str, target: str) -> Offer | None:
        offers = self._by_pair.get((kin(source), kin(target)), ())
        fitting = (offer for offer in offers if all(_fit(offer, (source, target))))
        return max(fitting, key=lambda offer: _fit(offer, (source, target)), default=None)

    def __iter__(self) -> Iterator[Offer]:
        return (offer for offers in self._by_pair.values() for offer in offers)


def _for(offer: Offer, tag: str) -> Offer:
    """Narrow an offer to one language. Its other scripts stay: `sr` goes on reading `sr-Latn`."""
    if len(offer.reads) == 1:
        return offer
    scripts = [other for other in offer.reads if other != tag and kin(other) == kin(tag)]
    return offer.model_copy(update={"reads": (tag, *scripts)})


def _fit(offer: Offer, pair: Pair) -> Fit:
    return closeness(pair[1], offer.writes), closeness(pair[0], offer.reads[0])


@dataclass
class Choice:
    # The models to serve, each under its own pair.
    offers: dict[Pair, Offer] = field(default_factory=dict)
    # The wanted pairs that go through English, and those that have no way at all.
    pivots: list[Pair] = field(default_factory=list)
    unserved: list[Pair] = field(default_factory=list)
    # Why each source that was needed could not be read.
    failures: dict[SourceName, str] = field(default_factory=dict)


def choose(languages: Sequence[str], settings: Catalogue, configured: Collection[Pair]) -> Choice:
    """`configured` has the default pairs of the config's own models, which need no other."""
    late = [source for source in settings.sources if lists.passed_over(source, settings)]
    sources = [source for source in settings.sources if source not in late]
    choice = Choice()
    if ALL_LANGUAGES in languages:
        _choose_all(choice, sources, settings, configured)
        return choice
    choice.unserved = [pair for pair in permutations(languages, 2) if not closeness(*pair)]
    _choose_unserved(choice, sources, settings, configured)
    # A source that was once passed over must not take a pair from the model that it has now.
    if late and choice.unserved:
        readable = [source for source in settings.sources if source not in choice.failures]
        _choose_unserved(choice, readable, settings, {*configured, *choice.offers})
    return choice


def _choose_all(
    choice: Choice, sources: Sequence[SourceName], settings: Catalogue, configured: Collection[Pair]
) -> None:
    for source in sources:
        for offer in _index(choice, source, settings, ()):
            if offer.pair not in configured:
                choice.offers.setdefault(offer.pair, offer)


def _choose_unserved(
    choice: Choice, sources: Sequence[SourceName], settings: Catalogue, covered: Collection[Pair]
) -> None:
    """Give each unserved pair the first of its ways for which every leg has a model."""
    ways = {pair: _ways(pair) for pair in choice.unserved}
    legs = {leg for its_ways in ways.values() for way in its_ways for leg in way}
    best = _best_offers(choice, sources, settings, legs.difference(covered))
    choice.unserved = []
    for pair, its_ways in ways.items():
        way = next((way for way in its_ways if all(x in best or x in covered for x in way)), None)
        if way is None:
            choice.unserved.append(pair)
            continue
        if len(way) > 1:
            choice.pivots.append(pair)
        for offer in (best[leg] for leg in way if leg in best):
            if offer.pair not in covered:
                choice.offers.setdefault(offer.pair, offer)


def _ways(pair: Pair) -> list[tuple[Pair, ...]]:
    """List the sequences of legs that could translate a pair, in the order that routing tries."""
    source, target = pair
    ways: list[tuple[Pair, ...]] = []
    for tag in filter(None, (source, last_resort_source(source))):
        if tag != target:
            ways.append(((tag, target),))
        if not (closeness(tag, PIVOT) or closeness(target, PIVOT)):
            ways.append(((tag, PIVOT), (PIVOT, target)))
    return ways


def _best_offers(
    choice: Choice, sources: Sequence[SourceName], settings: Catalogue, pairs: set[Pair]
) -> dict[Pair, Offer]:
    """The closest languages win, and then the earlier source. A source is read only if need be."""
    best: dict[Pair, Offer] = {}
    for source in sources:
        pairs = {pair for pair in pairs if pair not in best or _fit(best[pair], pair) != _EXACT}
        if not pairs:
            break
        index = _index(choice, source, settings, pairs)
        for pair in pairs:
            offer = index.closest(*pair)
            if offer and (pair not in best or _fit(offer, pair) > _fit(best[pair], pair)):
                best[pair] = offer
    return best


def _index(
    choice: Choice, source: SourceName, settings: Catalogue, pairs: Collection[Pair]
) -> OfferIndex:
    try:
        return OfferIndex(lists.offers(source, settings, pairs))
    except UnreadableListError as error:
        choice.failures[source] = str(error)
        return OfferIndex(())
