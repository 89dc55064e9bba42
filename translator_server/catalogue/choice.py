"""Chooses a model for each pair of some languages, or two with English between them.

Of a pair's ways, the one with the closest languages wins, then the one from the better source, and
then the direct one. A pivot counts as from the later of its two sources. The sources are read in
order, and only until every pair has a way with exactly its languages.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations

from translator_server.catalogue import downloads, lists
from translator_server.catalogue.lists import Pair, UnreadableListError
from translator_server.catalogue.sources.opus_mt import is_bible_model
from translator_server.config.schema import Catalogue, Offer, SourceName
from translator_server.config.values import ALL_LANGUAGES
from translator_server.languages.codes import PIVOT, closeness, kin, last_resort_source

# The best `Fit`, where both languages match exactly, and the worst, where there is no offer.
_EXACT = (4, 4)
_NONE = (0, 0)
# The `closeness` of an offer's target to the wanted one, and then that of its source.
Fit = tuple[int, int]
# The legs that translate a pair: one, or two for a pivot.
Way = tuple[Pair, ...]


class OfferIndex:
    """One source's offers by pair. An offer with several source languages is listed under each."""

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
    # A source that was unreadable at an earlier start gets only the pairs that are left, so that no
    # pair changes its model by itself.
    if late and choice.unserved:
        readable = [source for source in settings.sources if source not in choice.failures]
        _choose_unserved(choice, readable, settings, {*configured, *choice.offers})
    return choice


def _choose_all(
    choice: Choice, sources: Sequence[SourceName], settings: Catalogue, configured: Collection[Pair]
) -> None:
    from_better_sources: set[Pair] = set()
    for source in sources:
        for offer in _index(choice, source, settings, ()):
            reads, writes = offer.pair
            has_pivot = {(reads, PIVOT), (PIVOT, writes)} <= from_better_sources
            if offer.pair not in configured and (not has_pivot or downloads.is_downloaded(offer)):
                choice.offers.setdefault(offer.pair, offer)
        from_better_sources = {*configured, *choice.offers}


def _choose_unserved(
    choice: Choice, sources: Sequence[SourceName], settings: Catalogue, covered: Collection[Pair]
) -> None:
    """Choose models for each unserved pair. `covered` has the pairs that have a model already."""
    legs = _Legs(sources, covered)
    wanted = choice.unserved
    unsettled = [pair for pair in wanted if pair not in covered]
    for source in sources:
        if not unsettled:
            break
        open_legs = {
            leg
            for pair in unsettled
            for way in _ways(pair)
            for leg in way
            if legs.fit(leg) != _EXACT
        }
        legs.add(_index(choice, source, settings, open_legs), open_legs)
        unsettled = [pair for pair in unsettled if not legs.has_exact_way(pair)]

    ways = {pair: legs.best_way(pair) for pair in wanted}
    choice.unserved = [pair for pair, way in ways.items() if not way]
    pivots = {pair: way for pair, way in ways.items() if len(way) > 1}
    downloaded = _downloaded(sources if pivots else (), settings)
    for pair, way in ways.items():
        offers = [legs.best[leg] for leg in way if leg in legs.best]
        if pair in pivots:
            # A pair whose direct model is in the cache keeps it, and so needs no network.
            if direct := downloaded.closest(way[0][0], pair[1]):
                offers = [direct]
            else:
                choice.pivots.append(pair)
        for offer in offers:
            if offer.pair not in covered:
                choice.offers.setdefault(offer.pair, offer)


class _Legs:
    """The best offer for each leg, among the sources that have been read."""

    def __init__(self, sources: Sequence[SourceName], covered: Collection[Pair]) -> None:
        self.best: dict[Pair, Offer] = {}
        self._sources = sources
        self._covered = covered

    def add(self, index: OfferIndex, legs: Iterable[Pair]) -> None:
        for leg in legs:
            offer = index.closest(*leg)
            if offer and _fit(offer, leg) > self.fit(leg):
                self.best[leg] = offer

    def fit(self, leg: Pair) -> Fit:
        if leg in self._covered:
            return _EXACT
        return _fit(self.best[leg], leg) if leg in self.best else _NONE

    def has_exact_way(self, pair: Pair) -> bool:
        way = self.best_way(pair)
        return bool(way) and way[0][0] == pair[0] and self._way_fit(way) == _EXACT

    def best_way(self, pair: Pair) -> Way:
        """The way is empty if there is none. A model of the config counts as the first source's."""

        def merits(way: Way) -> tuple[bool, Fit, int, int]:
            ranks = [self._sources.index(self.best[leg].source) for leg in way if leg in self.best]
            return way[0][0] == pair[0], self._way_fit(way), -max(ranks, default=0), -len(way)

        whole = (way for way in _ways(pair) if _NONE not in map(self.fit, way))
        return max(whole, key=merits, default=())

    def _way_fit(self, way: Way) -> Fit:
        return self.fit(way[-1])[0], self.fit(way[0])[1]


def _ways(pair: Pair) -> list[Way]:
    source, target = pair
    ways: list[Way] = []
    for tag in filter(None, (source, last_resort_source(source))):
        if tag != target:
            ways.append(((tag, target),))
        if not (closeness(tag, PIVOT) or closeness(target, PIVOT)):
            ways.append(((tag, PIVOT), (PIVOT, target)))
    return ways


def _downloaded(sources: Sequence[SourceName], settings: Catalogue) -> OfferIndex:
    """Index the direct models in the cache that a pivot could replace. This needs no network."""
    kept = filter(None, (lists.kept(source, settings) for source in sources))
    direct = (offer for each in kept for offer in each.offers if PIVOT not in offer.pair)
    return OfferIndex(filter(downloads.is_downloaded, direct))


def _index(
    choice: Choice, source: SourceName, settings: Catalogue, pairs: Collection[Pair]
) -> OfferIndex:
    try:
        offers = lists.offers(source, settings, pairs)
    except UnreadableListError as error:
        choice.failures[source] = str(error)
        offers = []
    # A list that version 0.2.0 kept has the Bible models, and one that it downloaded serves on.
    return OfferIndex(
        offer for offer in offers if not is_bible_model(offer) or downloads.is_downloaded(offer)
    )
