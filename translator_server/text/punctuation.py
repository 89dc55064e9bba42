"""The plain spellings of typographic punctuation.

Many models were trained on text in which such marks had been replaced, and so cannot read them.
"""

# For each plain spelling, the marks that it can stand for. A dash is set off by spaces, so that
# the words on its two sides do not read as one compound.
_MARKS = {
    "'": "’‘‚‛‹›′´ʼ",
    '"': "“”„‟«»″「」『』《》",
    "-": "‐‑‒–−",
    " - ": "—―",
    ",": "、",
    ".": "。",
    "[": "【",
    "]": "】",
}
PLAIN_SPELLINGS = {mark: plain for plain, marks in _MARKS.items() for mark in marks}
_ONE_FOR_ONE = {ord(mark): plain.strip() for mark, plain in PLAIN_SPELLINGS.items()}


def plain_punctuation(text: str) -> str:
    """Replace every such mark, and keep each character's position."""
    return text if text.isascii() else text.translate(_ONE_FOR_ONE)
