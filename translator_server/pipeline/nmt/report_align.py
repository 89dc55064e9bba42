"""The `report_align` option: reports attention as pairs of word numbers, in Pharaoh's format."""

from collections.abc import Sequence

from translator_server.engines.base import Hypothesis

# A tokenizer shows the words in one of two ways. A spacer stands for a space before its token,
# and a joiner stands on the side where a token touches its neighbour.
_SPACER = "▁"
_JOINER = "￭"
# pyonmttok writes case as tokens of their own. An opening one belongs to the next word, and a
# closing one to the word before.
_OPENS_CASE = ("｟mrk_case_modifier_", "｟mrk_begin_case_region_")
_CLOSES_CASE = "｟mrk_end_case_region_"


def word_alignment(source: Sequence[str], hypothesis: Hypothesis) -> tuple[str, str]:
    """Return the pairs of source and target words, and the certainty of each target token.

    For two words that swap places, that may be `("0-1 1-0", "0-0.9 1-0.75")`. A certainty
    follows the number of its target word, and is the token's largest share of attention.
    """
    if hypothesis.attention is None or not hypothesis.attention.size:
        return "", ""
    source_words, target_words = word_numbers(source), word_numbers(hypothesis.tokens)
    pairs = set()
    scores = []
    for word, row in zip(target_words, hypothesis.attention, strict=True):
        pairs.add((source_words[int(row.argmax())], word))
        certainty = float(row.max() / (row.sum() or 1))
        scores.append(f"{word}-{round(certainty, 5)}")
    return " ".join(f"{i}-{j}" for i, j in sorted(pairs)), " ".join(dict.fromkeys(scores))


def word_numbers(tokens: Sequence[str]) -> list[int]:
    """Return the number of each token's word: both `▁a b ▁c` and `a￭ b c` give [0, 0, 1]."""
    uses_spacer = any(_SPACER in token for token in tokens)
    numbers: list[int] = []
    word = 0
    # The first token belongs to word 0, so it must not start a new word.
    previous_joins_next = True
    for token in tokens:
        if _CLOSES_CASE not in token:
            joins_previous = _SPACER not in token if uses_spacer else token.startswith(_JOINER)
            if not (previous_joins_next or joins_previous):
                word += 1
            opens_case = token.strip(_SPACER + _JOINER).startswith(_OPENS_CASE)
            previous_joins_next = opens_case or token.endswith(_JOINER)
        numbers.append(word)
    return numbers
