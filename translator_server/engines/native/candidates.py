"""The tokens that one sentence's translation may use. They depend on that sentence alone.

Scoring the whole vocabulary would be most of a step's work. So a sentence gets only

- the most frequent tokens, and those that the model's shortlist has for its source tokens,
- its forced tokens, and
- each token that spells a part of a source word, so that a name, a number, a stand-in or a
  glossary's term can be copied, also between two vocabularies and with or without a space.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache

from translator_server.bundle import Tokenizer
from translator_server.engines.base import Sentence
from translator_server.engines.stepwise.vocabulary import Vocabulary
from translator_server.weights.shortlist import Shortlist

# SentencePiece makes no piece of more characters than this.
_LONGEST_PIECE = 16
# A longer word is taken in parts, which bounds what the cache of words holds.
_LONGEST_WORD = 32
_CACHED_WORDS = 4096


class Candidates:
    def __init__(self, shortlist: Shortlist, source: Tokenizer, target: Vocabulary) -> None:
        self._source = source
        self._target = target
        self._offsets = shortlist.offsets.data
        self._lists = shortlist.ids.data
        self._always = array("i", [*range(shortlist.frequent), target.end])
        # Under "an" are the ids of both "an" and "▁an".
        self._ids_by_text: dict[str, bytes] = {}
        for number, token in enumerate(target.tokens):
            text = token.lstrip("▁")
            self._ids_by_text[text] = self._ids_by_text.get(text, b"") + array("i", [number])
        self._spellings = lru_cache(_CACHED_WORDS)(self._spell)

    def of(self, sentence: Sentence, source_ids: Sequence[int]) -> bytes:
        """Return int32 ids, which may repeat."""
        offsets, lists = self._offsets, self._lists
        listed = [lists[offsets[token] : offsets[token + 1]] for token in source_ids]
        forced = array("i", map(self._target.id_of, sentence.prefix))
        copied = [
            self._spellings(word[start : start + _LONGEST_WORD])
            for word in self._source.decode(sentence.tokens).split()
            for start in range(0, len(word), _LONGEST_WORD)
        ]
        return b"".join([self._always, forced, *listed, *copied])

    def _spell(self, word: str) -> bytes:
        parts = [
            word[start:end]
            for start in range(len(word))
            for end in range(start + 1, min(start + _LONGEST_PIECE, len(word)) + 1)
        ]
        # A character that has no piece is written as its bytes, if the vocabulary has those.
        rare = "".join(character for character in word if character not in self._target.ids)
        parts += (f"<0x{byte:02X}>" for byte in rare.encode(errors="ignore"))
        return b"".join(filter(None, map(self._ids_by_text.get, ["", *parts])))
