"""Finds the line ends that fall inside a sentence, and folds them, so that it is translated whole.

A wrong join costs less than a wrong split: the line end comes back either way, but half a sentence
makes a model invent the rest. Still, a heading and the entries of a list must stay apart.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from translator_server.text.bounds import scan
from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    HYPHENATION,
    LETTERS,
    OPEN,
    POINT,
    UNSPACED,
    WRAP,
    Cell,
    Fold,
    Prose,
)
from translator_server.text.read.sentences import BULLET

# A line of this many characters or more may have been wrapped by an editor. Chinese and Japanese
# characters are twice as wide.
_FULL_LINE_CHARACTERS = 40
# If the next line is longer by more than this, no editor wrapped the line.
_RAGGED_CHARACTERS = 20
# Only this much of a line is looked at.
_MAX_LINE_CHARACTERS = 500
# A longer chain of doubtful line ends, with no stop, is a list.
_MAX_DOUBTFUL_LINES = 8
_HYPHENS = "-\u2010\u00ad"
_OPENERS = f"\"'“‘„«([{OPEN}"

# Matches a single line end between two lines of text, with the spaces around it and the signs of
# quoted mail after it: "one\n  two", "one\n> > two".
_INNER_LINE_END = re.compile(
    r"(?<=\S)[ \t]{0,200}\r?\n[ \t]{0,200}(?P<quote>(?:> {0,8}){0,20})(?=[^\s>])"
)
# Matches the signs of quoted mail at the start of a line, such as `> > `.
_QUOTE = re.compile(r"[ \t]*(?:> *)*")
# Matches the rest of a line.
_REST_OF_LINE = re.compile(rf"[^\r\n{BREAK}]{{0,{_MAX_LINE_CHARACTERS}}}")
# Matches the end of a line that a sentence may go on from, such as `he`, `said,` or `"it"`.
_OPEN_END = re.compile(rf"(?:[^\W_]|[{ATOM}%])[\"”’»)\]{CLOSE}{POINT}]{{0,4}}[,，、]?\Z")
# Matches the end of a sentence or of a line's last clause, as in `door.` and `door,`.
_STOP = re.compile(rf"[.!?…][\"'”’»)\]{CLOSE}{POINT}]{{0,4}}(?:\s|\Z)|[。！？।؟]|[,;]\Z")
# Matches the start of a field or a setting, such as `name: ` or `x = `.
_FIELD = re.compile(r"\w{1,40}(?::| =) ")
# Matches a character of a script that puts no space between words, such as `你`.
_UNSPACED = re.compile(f"[{UNSPACED}]")


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# English gives more evidence than the layout does. No sentence or heading ends in one of these.
_LINKING_WORDS = _words("the an and or but nor my your our their its than whose")
# A sentence seldom ends in one of these, but a heading may: "What we stand for".
_PREPOSITIONS = _words("a of to in on at by for from with into near about since until between")
# A line with one of these is part of a sentence, and no heading.
_SENTENCE_WORDS = _words("I We we He he She she They they have has had was were would said")
# A line that starts with one of these starts a sentence.
_SENTENCE_STARTS = _words("The A An This That These There It We You He She They If In Please")


class _Verdict(Enum):
    APART = auto()
    # The lines are joined only if the sentence comes to a stop, as that of a subtitle does.
    DOUBTFUL = auto()
    JOINED = auto()


@dataclass(frozen=True)
class Wrapping:
    """What is known about the way that a text's lines were wrapped."""

    # This counts the tokens of a word. A vocabulary has few for a word in its usual spelling.
    count_tokens: Callable[[str], int]
    is_english: bool
    # Every single line end is inside a sentence, unless a bullet follows.
    always: bool = False
    # Even a short line may have been wrapped, as is usual in XML.
    any_length: bool = False


def fold_wraps(prose: Prose, wrapping: Wrapping) -> Prose:
    return prose.folded(_wrap_folds(prose.text, wrapping))


def as_wrap(marker: str, cell: Cell) -> tuple[str, Cell]:
    """Turn the hyphen and line end of a divided word into a line end, which goes between words."""
    if cell.pair != HYPHENATION:
        return marker, cell
    return WRAP, cell._replace(written=cell.written.lstrip(_HYPHENS), pair=-1)


def _wrap_folds(text: str, wrapping: Wrapping) -> Iterator[Fold]:
    doubtful: list[Fold] = []
    # The line before this one ran into it, if this one starts here.
    continued_at = -1
    for line_end in scan(_INNER_LINE_END, text):
        start, end = line_end.span()
        before = text[max(0, start - _MAX_LINE_CHARACTERS) : start]
        whole_line = before[max(map(before.rfind, f"\r\n{BREAK}")) + 1 :]
        quote = _matched(_QUOTE, whole_line, 0)
        line = whole_line[len(quote) :]
        following = _matched(_REST_OF_LINE, text, end).rstrip()
        is_continued = continued_at >= start - len(whole_line)
        if not is_continued:
            doubtful.clear()

        is_same_quote = quote.count(">") == line_end["quote"].count(">")
        if not (line and following and is_same_quote) or BULLET.match(text, end):
            continue
        if hyphenation := _hyphenation(line, following, line_end, wrapping):
            fold, verdict = hyphenation, _Verdict.JOINED
        else:
            fold, verdict = Fold(start, end, WRAP), _judge(line, following, is_continued, wrapping)
        if verdict is _Verdict.APART or len(doubtful) > _MAX_DOUBTFUL_LINES:
            continue
        continued_at = end
        doubtful.append(fold)
        # Two lines alone, of which only the first has a capital, are a subtitle that goes on.
        is_last = not text[end + len(following) : end + len(following) + 3].strip()
        is_cue = is_last and not is_continued and line[0].isupper() and _is_phrase(following)
        if verdict is _Verdict.JOINED or is_cue or _STOP.search(following):
            yield from doubtful
            doubtful.clear()


def _matched(pattern: re.Pattern[str], text: str, start: int) -> str:
    found = pattern.match(text, start)
    return found[0] if found else ""


def _is_phrase(line: str) -> bool:
    return line[0].islower() and line.count(" ") >= 2


def _hyphenation(
    line: str, following: str, line_end: re.Match[str], wrapping: Wrapping
) -> Fold | None:
    """Join a word that a hyphen divides. The hyphen stays if it is the word's own: `well-known`."""
    if line[-1] not in _HYPHENS or not (line[-2:-1].isalpha() and following[0].isalnum()):
        return None
    start, end = line_end.span()
    left, right = LETTERS.findall(line)[-1:], _matched(LETTERS, following, 0)
    if not left or right in ("and", "or", "und", "oder"):
        # The hyphen stands for a word's second half, as in "pre- and post-war".
        return Fold(start, end, WRAP)
    count = wrapping.count_tokens
    # If dropping the hyphen saves two tokens or more, it divided one word.
    is_one_word = right.islower() and count(f"{left[0]}-{right}") - count(left[0] + right) > 1
    if line[-1] == "\u00ad" or is_one_word:
        start -= 1
    return Fold(start, end, POINT, pair=HYPHENATION)


def _judge(line: str, following: str, is_continued: bool, wrapping: Wrapping) -> _Verdict:
    if wrapping.always:
        return _Verdict.JOINED
    first = following.lstrip(_OPENERS)[:1]
    if not (_OPEN_END.search(line[-8:]) and (first.isalnum() or first in (ATOM, "$", "£", "€"))):
        return _Verdict.APART
    words = line.split()
    width = len(line) * 2 if _UNSPACED.match(line[-1]) else len(line)
    is_full = width >= _FULL_LINE_CHARACTERS
    if wrapping.is_english and len(words) > 1 and words[-1] in _LINKING_WORDS:
        return _Verdict.JOINED
    if not first.islower():
        goes_on = _goes_on_with_a_name(line, following, is_full, is_continued, wrapping)
        return _Verdict.DOUBTFUL if goes_on else _Verdict.APART
    # A line all in lower case is an entry in a list, unless the line before ran into it.
    if (is_full or wrapping.any_length) and (is_continued or not line.islower()):
        return _Verdict.JOINED
    has_enough_words = len(words) > (2 if line.islower() else 1)
    return _Verdict.DOUBTFUL if has_enough_words and not _FIELD.match(following) else _Verdict.APART


def _goes_on_with_a_name(
    line: str, following: str, is_full: bool, is_continued: bool, wrapping: Wrapping
) -> bool:
    """Judge a line before one that starts with a capital, a number, or a letter with no case."""
    words = line.split()
    first_word = _matched(LETTERS, following.lstrip(_OPENERS), 0)
    is_heading = len(words) > 1 and line.istitle()
    if is_heading or _FIELD.match(following) or len(following) > len(line) + _RAGGED_CHARACTERS:
        return False
    if wrapping.is_english and len(words) > 2 and words[-1] in _PREPOSITIONS:
        return first_word not in _SENTENCE_STARTS
    if first_word.istitle() and first_word != "I":
        # A name in lower case is a rare word, which takes more tokens.
        tokens = wrapping.count_tokens(first_word.lower())
        if tokens == 1 or tokens < wrapping.count_tokens(first_word):
            return False
    if is_continued or (is_full and _STOP.search(line)):
        return True
    if wrapping.is_english:
        starts_sentence = is_full and words[0] in _SENTENCE_STARTS
        return starts_sentence or (len(words) > 2 and not _SENTENCE_WORDS.isdisjoint(words))
    return is_full
