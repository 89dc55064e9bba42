"""Writes a translation's words and placed tags as one text, with the right spaces between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from translator_server.messages import TextFormat
from translator_server.text.escaping import joined_safely
from translator_server.text.prose import ATOM, CLOSE, OPEN, WRAP
from translator_server.text.restore.masking import Anchor
from translator_server.text.restore.placing import Placed

# No space is put before a word that starts with one of these.
_ENDS_PHRASE = tuple(".,;:!?)]。，")


@dataclass(slots=True)
class Word:
    """A word of the result, with the white space before it."""

    space: str
    text: str


def written(words: Sequence[Word], placed: Sequence[Placed], text_format: TextFormat) -> str:
    writer = _Writer(words, text_format)
    for (gap, anchor), following in zip_longest(placed, placed[1:]):
        writer.write_words(gap)
        writer.write_anchor(anchor, following[1] if following and following[0] == gap else None)
    writer.write_words(len(words))
    return joined_safely(writer.parts, text_format)


class _Writer:
    """Interleaves words and anchors, and puts each space on the right side of a tag.

    A closing tag keeps to the word before it and an opening tag to the word after it, so the
    result is `a <b>red</b> car`, and never `a<b> red </b>car`.
    """

    def __init__(self, words: Sequence[Word], text_format: TextFormat) -> None:
        self.parts: list[str] = []
        self._format = text_format
        self._words = words
        self._next_word = 0
        # This space is held back until it is clear which tags go before it.
        self._pending_space = ""
        # No space is needed at the start, or when only opening tags have followed the last space.
        self._after_space = True

    def write_words(self, gap: int) -> None:
        """Write the words up to a gap."""
        for index in range(self._next_word, gap):
            self._write(self._pending_space, self._words[index].text)
            if index + 1 < len(self._words):
                self._pending_space = self._words[index + 1].space
        self._next_word = gap

    def write_anchor(self, anchor: Anchor, following: Anchor | None) -> None:
        """`following` is the next anchor, if no word comes before it."""
        if self._format == "markdown" and self._breaks_emphasis(anchor, following):
            self._pending_space = " "
        if anchor.marker == OPEN:
            after_space = self._after_space or bool(self._pending_space)
            self._write(self._pending_space, anchor.written)
            self._after_space = after_space
        elif anchor.marker == ATOM or (anchor.space_before and anchor.marker != CLOSE):
            self._write(" ", anchor.written)
            if anchor.marker == ATOM or anchor.space_after:
                self._ask_for_space()
        elif anchor.marker == WRAP:
            self._write("", anchor.written)
            if anchor.space_after:
                self._ask_for_space()
        else:
            self.parts.append(anchor.written)

    def _breaks_emphasis(self, anchor: Anchor, following: Anchor | None) -> bool:
        """Markdown reads neither `a_b_` nor `a**"b"**` as emphasis, so these need a space."""
        if not anchor.written or anchor.written.strip("*_~") or self._next_word == len(self._words):
            return False
        before = next((part[-1] for part in reversed(self.parts) if part), " ")
        after = self._words[self._next_word].text[:1]
        if following and anchor.marker == OPEN:
            after = following.written[:1] or after
        outside, inside = (before, after) if anchor.marker == OPEN else (after, before)
        return outside.isalnum() and ("_" in anchor.written or not inside.isalnum())

    def _write(self, space: str, text: str) -> None:
        if not self._after_space:
            self.parts.append(space)
        self.parts.append(text)
        self._pending_space = ""
        self._after_space = False

    def _ask_for_space(self) -> None:
        """Put a space before the next word, unless that is closing punctuation."""
        has_next = self._next_word < len(self._words)
        if has_next and not self._words[self._next_word].text.startswith(_ENDS_PHRASE):
            self._pending_space = " "
