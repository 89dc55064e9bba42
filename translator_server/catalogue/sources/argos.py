"""The index of Argos Translate's packages. It gives no size, hash, licence or score."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from translator_server.catalogue import transfer
from translator_server.config.schema import Offer
from translator_server.errors import LoadError
from translator_server.languages.codes import normalise
from translator_server.loading.retries import TransientError
from translator_server.loading.sources.argos import unpack

LIST_URL = "https://raw.githubusercontent.com/argosopentech/argospm-index/main/index.json"
_PACKAGE_HOST = "argos-net.com"
_PACKAGE = "package.argosmodel"
_MAX_PACKAGE_BYTES = 2**30
# Finds the parts of a version such as 1.9.6.
_NUMBER = re.compile(r"\d+")


def read_list(url: str) -> list[Offer]:
    offers = []
    for package in transfer.read_json(url).content:
        links = [_mirrored(link, url) for link in package["links"]]
        links = [link for link in links if link.startswith("http")]
        # The index may also list packages that split sentences, and these have no languages.
        if links and package.get("from_code") and package.get("type", "translate") == "translate":
            offer = Offer(
                source="argos",
                name=f"{package['from_code']}-{package['to_code']}",
                reads=(normalise(package["from_code"]),),
                writes=normalise(package["to_code"]),
                revision=package["package_version"],
                files={_PACKAGE: links[0]},
            )
            offers.append(offer)
    return sorted(offers, key=_version, reverse=True)


def _mirrored(link: str, index_url: str) -> str:
    """A plain copy of the index still names Argos' address. Its mirror has the packages too."""
    parts = urlsplit(link)
    if index_url != LIST_URL and parts.hostname == _PACKAGE_HOST:
        link = parts.path.rpartition("/")[2]
    return urljoin(index_url, link)


def _version(offer: Offer) -> list[int]:
    return [int(number) for number in _NUMBER.findall(offer.revision)]


def download(offer: Offer, folder: Path, bar_class: Any) -> None:
    """With no hash to compare, the CRC of each file in the archive has to show any damage."""
    url = offer.files[_PACKAGE]
    package = folder / _PACKAGE
    with package.open("wb") as file:
        file.writelines(transfer.blocks(url, _MAX_PACKAGE_BYTES, bar_class))
    try:
        unpack(package, folder)
    except LoadError as error:
        raise TransientError(str(error).replace(str(package), url).partition(". ")[0]) from None
    package.unlink()
