"""The tokens that one sentence's translation may use. They depend on that sentence alone.

Scoring the whole vocabulary would be most of a step's work. So a sentence gets only

- the most frequent tokens, and those that the model's shortlist has for its source tokens,
- its forced tokens,
- the byte tokens, which spell a letter that the vocabulary lacks, and
- each token that spells a part of its source, with or without a space before it, so that a name,
  a number, a stand-in or a glossary's term can be copied.
"""

import math
import re
from array import array
from collections.abc import Callable
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from translator_server.bundle import Bundle
from translator_server.engines.base import Sentence
from translator_server.engines.stepwise.vocabulary import Vocabulary
from translator_server.weights.shortlist import Shortlist

# SentencePiece makes no piece of more characters than this.
_LONGEST_PIECE = 16
# A letter outside ASCII is spelled with these bytes. An absent token counts as the banned <unk>.
_ALWAYS = ("▁", *(f"<0x{byte:02X}>" for byte in range(0x80, 0x100)))
# A model's own shortlist has most of its sure translations of common words, and another's almost
# none. The first of these two counts to be reached decides. Toy and untrained models reach neither.
_LISTED_IF_OWN = 4
_MISSING_IF_FOREIGN = 20
_TRIED_WORDS = 100
_SURE = math.log(0.3)
# Matches a token that is long enough to be a whole word, such as `▁with`.
_WORD = re.compile(r"▁\w{4,}")


class Candidates:
    def __init__(
        self, shortlist: Shortlist, bundle: Bundle, source: Vocabulary, target: Vocabulary
    ) -> None:
        self._shortlist = shortlist
        self._bundle = bundle
        self._source = source
        self._target = target
        always = {*range(shortlist.frequent), target.end, *target.ids_of(_ALWAYS)}
        self._always = array("i", always)
        # `functools.cache` of a method would make a cycle, and keep all this after an unload.
        self._by_source_id: dict[int, bytes] = {}

    def of(self, sentence: Sentence, source_ids: list[int]) -> bytes:
        """Return int32 ids, which may repeat."""
        tokens = sentence.prefix
        if self._source is not self._target:
            # Another vocabulary cuts the same words elsewhere.
            text = self._bundle.source_tokenizer.decode(sentence.tokens)
            tokens = (*tokens, *self._bundle.target_tokenizer.encode(text))
        named = array("i", self._target.ids_of(tokens))
        for source_id in source_ids:
            if source_id not in self._by_source_id:
                listed = self._listed(source_id).tobytes()
                self._by_source_id[source_id] = listed + self._spellings(source_id)
        return b"".join([self._always, named, *(self._by_source_id[each] for each in source_ids)])

    def is_another_models(self, first_token: Callable[[int], tuple[int, float]]) -> bool:
        """A shortlist does not name its vocabulary, so ask the model to translate common words."""
        tokens = enumerate(self._source.tokens)
        words = (number for number, token in tokens if _WORD.fullmatch(token))
        listed, missing = set[int](), set[int]()
        for word in islice(words, _TRIED_WORDS):
            answer, score = first_token(word)
            if score > _SURE and answer not in self._always + self._spellings(word):
                (listed if answer in self._listed(word) else missing).add(answer)
            if len(listed) == _LISTED_IF_OWN or len(missing) == _MISSING_IF_FOREIGN:
                break
        return len(missing) == _MISSING_IF_FOREIGN

    def _listed(self, source_id: int) -> NDArray[np.int32]:
        start, end = self._shortlist.offsets[source_id : source_id + 2]
        return self._shortlist.ids[start:end]

    def _spellings(self, source_id: int) -> "array[int]":
        text = self._source.tokens[source_id].lstrip("▁")[:_LONGEST_PIECE]
        parts = {text[first:last] for last in range(len(text) + 1) for first in range(last)}
        known = self._target.ids
        spellings = [known[each] for part in parts for each in (part, f"▁{part}") if each in known]
        return array("i", spellings)
