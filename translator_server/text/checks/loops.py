"""Finds the places where a model has repeated itself, and cuts them short."""

import re
from collections.abc import Sequence
from functools import cache
from operator import eq

from translator_server.text.checks.faults import PHRASE_CHARACTERS
from translator_server.text.prose import LETTERS

# Matches a unit and its immediate repeats, such as `sehr sehr sehr`. Group 1 is the unit.
_LOOP = re.compile(r"(\S.{0,119}?)(?:[ ,;.]{0,2}\1)+", re.IGNORECASE)
# Matches an output that only repeats itself, such as `selten, selten.` Group 2 is its ending.
_DOUBLED = re.compile(r"(\w.{1,119}?)(?:[ ,;.]{1,2}\1)+(\W*)", re.IGNORECASE)
# Matches an output that is one word twice, such as `Pole pole.` or `Ja, ja.`
_WORD_TWICE = re.compile(r"(\w\S{0,60}?),? \1\W*", re.IGNORECASE)

# A loop that has fewer repeats and fewer characters than these, such as `ha ha ha`, is kept.
_SMALL_LOOP_REPEATS = 4
_SMALL_LOOP_CHARACTERS = 12
# The repeats of a loop may differ in this many tokens, as by a capital or a separator.
_LOOP_SLACK_TOKENS = 3
# One character, or a group of digits, counts as a loop only once it stands this often in a row.
_CHARACTER_LOOP_REPEATS = 12


def is_doubled_word(source: str, output: str) -> bool:
    """Tell whether the output is one word twice. Many languages say "slowly" that way."""
    return _is_plain_phrase(source) and _WORD_TWICE.fullmatch(output) is not None


def _is_plain_phrase(source: str) -> bool:
    """Tell whether the source is short, and repeats no word."""
    if len(source) >= PHRASE_CHARACTERS:
        return False
    words = LETTERS.findall(source.casefold())
    return 0 < len(words) == len(set(words))


def cut_repetition(source: str, output: str, tokens: Sequence[str]) -> str:
    """Shorten each loop of the output to as many repeats as the source's longest loop has.

    For the source `It is good`, the output `Es ist sehr sehr sehr` becomes `Es ist sehr`.
    """
    doubled = _DOUBLED.fullmatch(output) if _is_plain_phrase(source) else None
    if doubled and not _WORD_TWICE.fullmatch(output):
        return doubled[1] + doubled[2]
    # The search with `_LOOP` is slow, and the tokens can rule a loop out more cheaply.
    if not _may_loop(tokens):
        return output

    @cache
    def repeats_of_source() -> int:
        return max(map(_repeats, _LOOP.finditer(source)), default=1)

    def shortened(loop: re.Match[str]) -> str:
        whole, unit = loop[0], loop[1]
        repeats = _repeats(loop)
        is_small = repeats < _SMALL_LOOP_REPEATS and len(whole) < _SMALL_LOOP_CHARACTERS
        if is_small or repeats < 3:
            return whole
        allowed = repeats_of_source()
        if repeats < max(allowed * 2, allowed + 2):
            return whole
        # Each repeat after the first brings a separator with it.
        repeat_length = (len(whole) - len(unit)) // (repeats - 1)
        return whole[: len(unit) + repeat_length * (allowed - 1)]

    return _LOOP.sub(shortened, output)


def _may_loop(tokens: Sequence[str]) -> bool:
    """Tell whether some run of tokens is repeated at once, as a loop's later repeats are.

    Such a run holds a repeated triple of tokens, or it fills one, as in `a a a`.
    """
    seconds = tokens[1:]
    triples = zip(tokens, seconds, tokens[2:], strict=False)
    if len(set(triples)) == len(tokens) - 2 and not any(map(eq, tokens, seconds)):
        return False
    last_places: dict[tuple[str, str, str], int] = {}
    # For each distance, this counts the triples that also stood that many tokens earlier.
    echoes: dict[int, int] = {}
    for place, triple in enumerate(zip(tokens, seconds, tokens[2:], strict=False)):
        if triple in last_places:
            period = place - last_places[triple]
            echoes[period] = echoes.get(period, 0) + 1
            if echoes[period] + _LOOP_SLACK_TOKENS >= period:
                return True
        elif triple[0] == triple[1] == triple[2]:
            return True
        last_places[triple] = place
    return False


def _repeats(loop: re.Match[str]) -> int:
    """Count how often a loop's unit stands. Doubled letters and a number's zeros count as once."""
    unit = loop[1]
    repeats = loop[0].lower().count(unit.lower())
    if repeats < _CHARACTER_LOOP_REPEATS and (len(unit) < 2 or unit.isdigit()):
        return 1
    return repeats
