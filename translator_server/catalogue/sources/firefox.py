"""Mozilla's registry of the models of Firefox Translations."""

import gzip
import hashlib
import logging
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from translator_server.catalogue import transfer
from translator_server.config.schema import Offer
from translator_server.languages.codes import normalise, varieties
from translator_server.loading.retries import TransientError

logger = logging.getLogger(__name__)

BASE_URL = "https://storage.googleapis.com/moz-fx-translations-data--303e-prod-translations-data"
LIST_URL = f"{BASE_URL}/db/models.json"
LICENCE = "MPL-2.0"
# A pair may have a larger model for desktops and a smaller one for phones.
_RELEASED = ("Release", "Release Desktop", "Release Android")
_WEIGHTS = "model.weights.bin"
_SHORTLIST = "lex.weights.s2t.bin"
# The registry's keys for the files that are needed, and the names that they are saved as.
_FILE_NAMES = {
    "vocab": "vocab.spm",
    "srcVocab": "srcvocab.spm",
    "trgVocab": "trgvocab.spm",
    "lexicalShortlist": _SHORTLIST,
    "model": _WEIGHTS,
}
# The registry gives only the weights' size, which is up to 60 MB. Other files have up to 10 MB.
_MAX_OTHER_BYTES = 32 * 2**20
_MAX_WEIGHT_BYTES = 2**30
# Data that does not compress grows a little under gzip.
_GZIP_OVERHEAD_BYTES = 2**20


def read_list(url: str) -> list[Offer]:
    registry = transfer.read_json(url).content
    base = urljoin(url, registry.get("baseUrl", BASE_URL))
    # A plain copy of the registry still names Mozilla's address. Its mirror has the files too.
    if url != LIST_URL and base.rstrip("/") == BASE_URL:
        base = urljoin(url, ".").removesuffix("/db/")
    offers = []
    for pair, entries in registry["models"].items():
        released = [entry for entry in entries if entry.get("releaseStatus") in _RELEASED]
        if released:
            entry = min(released, key=lambda entry: _RELEASED.index(entry["releaseStatus"]))
            offers.append(_offer(pair, entry, base.rstrip("/")))
    # A model of one language goes before one of several.
    return sorted(offers, key=lambda offer: len(offer.reads))


def _offer(pair: str, entry: dict[str, Any], base: str) -> Offer:
    source, target = pair.split("-")
    files = entry["files"]
    flores = (entry.get("metrics") or {}).get("flores200-plus", {})
    return Offer(
        source="firefox",
        name=pair,
        reads=tuple(map(normalise, varieties(source))),
        writes=normalise(target),
        revision=files["model"]["uncompressedHash"].lower(),
        licence=LICENCE,
        files={
            name: f"{base}/{files[key]['path']}"
            for key, name in _FILE_NAMES.items()
            if key in files
        },
        size=files["model"]["uncompressedSize"],
        score=flores.get("comet22"),
    )


def download(offer: Offer, folder: Path, bar_class: Any) -> None:
    for name, url in offer.files.items():
        try:
            data = _weights(offer, bar_class) if name == _WEIGHTS else _fetched_twice(url)
        except transfer.RefusedError as error:
            # A mirror may have only the files that a model cannot do without.
            if name != _SHORTLIST:
                raise
            logger.warning("%s, so the model runs more slowly, without its shortlist.", error)
        else:
            (folder / name).write_bytes(data)


def _weights(offer: Offer, bar_class: Any) -> bytes:
    url = offer.files[_WEIGHTS]
    data = _unpacked(url, min(offer.size or 0, _MAX_WEIGHT_BYTES), bar_class)
    if hashlib.sha256(data).hexdigest() != offer.revision:
        raise TransientError(f"{url} does not have the SHA-256 hash that the registry publishes")
    return data


def _fetched_twice(url: str) -> bytes:
    """The file has no published hash, and another model's would load and write nonsense."""
    data = _unpacked(url, _MAX_OTHER_BYTES)
    if _unpacked(url, _MAX_OTHER_BYTES) != data:
        raise TransientError(f"{url} gave two different files")
    return data


def _unpacked(url: str, max_bytes: int, bar_class: Any = None) -> bytes:
    data = b"".join(transfer.blocks(url, max_bytes + _GZIP_OVERHEAD_BYTES, bar_class))
    # A server may take the gzip off by itself, as Google's does for a file that is marked so.
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=BytesIO(data)).read(max_bytes + 1)
        except (gzip.BadGzipFile, zlib.error, EOFError):
            raise TransientError(f"{url} is damaged or cut short") from None
    if len(data) > max_bytes:
        raise transfer.RefusedError(f"{url} is larger than the {max_bytes} bytes that it may have")
    return data
