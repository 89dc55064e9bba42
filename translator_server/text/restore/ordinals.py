"""Finds the ordinals whose ending is raised, as in `1<sup>st</sup>`.

Many languages write no such ending, so alignment would raise the number or another word.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from translator_server.text.prose import CLOSE, OPEN
from translator_server.text.restore.masking import Anchor, Masked

# Matches the number that ends the searched range, such as `21`.
_LAST_NUMBER = re.compile(r"\d{1,9}\Z")


class Ordinal(NamedTuple):
    number: str
    opening: Anchor
    closing: Anchor


def find_ordinals(masked: Masked) -> Iterator[Ordinal]:
    for opening, closing in pairwise(masked.anchors):
        is_element = (opening.marker, closing.marker) == (OPEN, CLOSE)
        if is_element and opening.pair == closing.pair and opening.written.startswith("<sup"):
            number = _LAST_NUMBER.search(masked.text, max(0, opening.start - 9), opening.start)
            if number and masked.text[opening.start : closing.start].isalpha():
                yield Ordinal(number[0], opening, closing)
