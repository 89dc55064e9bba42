"""The OPUS-MT models of Helsinki-NLP on the Hugging Face hub.

The hub's API is asked directly, because its client would wait for a list for ever. The client
still does the downloads.
"""

import os
import re
from collections.abc import Iterable
from typing import Any

from translator_server.catalogue import transfer
from translator_server.config.schema import Offer
from translator_server.languages.codes import is_one_language, normalise, varieties
from translator_server.loading import hub
from translator_server.weights.folder import WEIGHT_FILES

_OWNER = "Helsinki-NLP"
# Matches Helsinki-NLP/opus-mt-tc-big-en-pt. Its groups are the size, if any, and the two codes.
_NAME = re.compile(rf"{_OWNER}/opus-mt-(tc-big-)?([a-z]{{2,3}})-([a-z]{{2,3}})")
# Finds the query of the next page in <https://huggingface.co/api/models?cursor=x>; rel="next".
_NEXT_PAGE = re.compile(r'\?([^>]*)>;\s*rel="next"')
_MAX_PAGES = 50
# Matches the licences that allow commercial use, such as apache-2.0 and cc-by-sa-4.0.
_OPEN_LICENCE = re.compile(r"(apache|mit|bsd|mpl|cc0|cc-by|cc-by-sa)(-\d[\w.-]*)?")
# OPUS-MT's own codes, for the tags that it spells otherwise.
_OWN_CODES = {"fil": "tl", "sr-Latn": "sh", "nb": "no"}
# The list gives no sizes. These are typical ones.
_BASE_BYTES = 300_000_000
_BIG_BYTES = 500_000_000


def read_list() -> list[Offer] | None:
    """Return None if the hub gives out no list, as many of its mirrors do not."""
    models = []
    query: str | None = f"author={_OWNER}&search=opus-mt&full=true&limit=1000"
    for _ in range(_MAX_PAGES):
        page = _ask(f"?{query}")
        if page is None or not isinstance(page.content, list):
            return None
        models += page.content
        following = _NEXT_PAGE.search(page.links)
        if not following:
            break
        query = following[1]
    return _offers(models) or None


def look_up(pairs: Iterable[tuple[str, str]]) -> list[Offer]:
    return [offer for pair in pairs for offer in _look_up(*pair)]


def _look_up(source: str, target: str) -> list[Offer]:
    """Ask for a pair by the names that its model could have, and stop at the first that serves."""
    for size in ("tc-big-", ""):
        name = f"{_OWNER}/opus-mt-{size}{_own_code(source)}-{_own_code(target)}"
        found = _ask(f"/{name}/revision/main")
        if found and (offers := _offers([found.content | {"id": name}])):
            return offers
    return []


def is_bible_model(offer: Offer) -> bool:
    """The models whose code for Japanese is `jap` were trained on the Bible alone."""
    return offer.source == "opus-mt" and "jap" in offer.name.split("-")


def _own_code(tag: str) -> str:
    return _OWN_CODES.get(tag) or tag.partition("-")[0]


def _ask(path: str) -> transfer.Reply | None:
    """Return None for what the hub does not have, or a mirror does not give out."""
    if hub.is_offline():
        raise transfer.RefusedError("HF_HUB_OFFLINE is set")
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    token = os.environ.get("HF_TOKEN")
    try:
        return transfer.read_json(f"{endpoint}/api/models{path}", token)
    except transfer.RefusedError as error:
        # To a caller with no token, the hub also answers 401 for a model that does not exist.
        if error.status == 401 and (token or path.startswith("?")):
            remedy = "renew or unset HF_TOKEN" if token else "set HF_TOKEN"
            raise transfer.RefusedError(f"{error}, so {remedy}") from None
        if error.status:
            return None
        raise


def _offers(models: Iterable[dict[str, Any]]) -> list[Offer]:
    offers = [offer for offer in map(_offer, models) if offer and not is_bible_model(offer)]
    # The big models come first, and then those with two-letter codes.
    return sorted(
        offers, key=lambda offer: (len(offer.reads), "tc-big" not in offer.name, len(offer.name))
    )


def _offer(model: dict[str, Any]) -> Offer | None:
    named = _NAME.fullmatch(model["id"])
    if not named or model.get("gated") or model.get("disabled"):
        return None
    is_big, source, target = named.groups()
    licence = hub.licence_in(model.get("tags") or (), model.get("cardData") or {})
    files = {file["rfilename"] for file in model.get("siblings") or ()}
    if not (licence and _OPEN_LICENCE.fullmatch(licence)):
        return None
    if files and files.isdisjoint(WEIGHT_FILES):
        return None
    if source == target or not (is_one_language(source) and is_one_language(target)):
        return None
    return Offer(
        source="opus-mt",
        name=model["id"],
        reads=tuple(map(normalise, varieties(source))),
        writes=normalise(target),
        revision=model.get("sha") or "main",
        licence=licence,
        size=_BIG_BYTES if is_big else _BASE_BYTES,
    )
