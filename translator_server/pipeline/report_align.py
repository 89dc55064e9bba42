"""`report_align`: attention between tokens, as pairs of words in Pharaoh's format."""

from collections.abc import Sequence

from translator_server.engines.base import Hypothesis

SPACER = "▁"
JOINER = "￭"
# pyonmttok's case markup: tokens of their own that belong to the next word, or to the last.
OPENS_CASE = ("｟mrk_case_modifier_", "｟mrk_begin_case_region_")
CLOSES_CASE = "｟mrk_end_case_region_"


def word_alignment(source: Sequence[str], hypothesis: Hypothesis) -> tuple[str, str]:
    """Pairs of source and target word numbers, "0-0 1-2", and each target token's certainty."""
    if hypothesis.attention is None or not hypothesis.attention.size:
        return "", ""
    source_words, target_words = word_numbers(source), word_numbers(hypothesis.tokens)
    pairs, scores = set(), []
    for word, weights in zip(target_words, hypothesis.attention, strict=True):
        pairs.add((source_words[int(weights.argmax())], word))
        scores.append(f"{word}-{round(float(weights.max() / (weights.sum() or 1)), 5)}")
    return " ".join(f"{i}-{j}" for i, j in sorted(pairs)), " ".join(dict.fromkeys(scores))


def word_numbers(tokens: Sequence[str]) -> list[int]:
    """The word that each token is part of: ["▁a", "b", "▁c"] and ["a￭", "b", "c"] give 0 0 1."""
    uses_spacer = any(SPACER in token for token in tokens)
    numbers: list[int] = []
    word, joined = 0, True
    for token in tokens:
        closes_case = CLOSES_CASE in token
        attached = SPACER not in token if uses_spacer else token.startswith(JOINER)
        word += not (joined or attached or closes_case)
        numbers.append(word)
        if not closes_case:
            joined = token.endswith(JOINER) or token.strip(SPACER + JOINER).startswith(OPENS_CASE)
    return numbers
