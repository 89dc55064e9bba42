"""The `languages` command: what the catalogue offers, as a table."""

import logging
from collections.abc import Sequence

from translator_server.catalogue import downloads
from translator_server.catalogue.choice import choose
from translator_server.config.schema import Catalogue, Offer
from translator_server.config.values import ALL_LANGUAGES
from translator_server.errors import ConfigError
from translator_server.languages.codes import closeness, language_name, normalise

logger = logging.getLogger(__name__)

_HEAD = ("PAIR", "LANGUAGES", "SOURCE", "SIZE", "LICENCE", "COMET", "DOWNLOADED")


def offers_table(codes: Sequence[str], settings: Catalogue) -> str:
    """Show every pair, or those of one language, or what `--languages` would serve for several."""
    tags = list(dict.fromkeys(map(normalise, " ".join(codes).replace(",", " ").split())))
    choice = choose(tags if len(tags) > 1 else [ALL_LANGUAGES], settings, configured=())
    offers = [offer for _, offer in sorted(choice.offers.items())]
    if len(tags) == 1 and tags != [ALL_LANGUAGES]:
        offers = [offer for offer in offers if any(closeness(tags[0], tag) for tag in offer.pair)]
    if not offers:
        wanted = f" for {'a pair of ' if len(tags) > 1 else ''}{', '.join(tags)}" if tags else ""
        raise ConfigError(
            " ".join([f"The catalogue has no model{wanted}.", *choice.failures.values()])
        )
    for failure in choice.failures.values():
        logger.warning("%s", failure)
    lines = [aligned([_HEAD, *map(_row, offers)])]
    for what, pairs in (("Through English", choice.pivots), ("Not on offer", choice.unserved)):
        if pairs:
            lines.append(f"{what}: {', '.join('-'.join(pair) for pair in pairs)}")
    return "\n".join(lines)


def _row(offer: Offer) -> tuple[str, ...]:
    about = "~" if offer.source == "opus-mt" else ""
    return (
        "-".join(offer.pair),
        " to ".join(map(language_name, offer.pair)),
        offer.source,
        about + megabytes(offer.size) if offer.size else "?",
        offer.licence or "?",
        f"{offer.score:.3f}" if offer.score else "?",
        "yes" if downloads.is_downloaded(offer) else "no",
    )


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size < 1e7 else f"{size / 1e6:.0f} MB"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
