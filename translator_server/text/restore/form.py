"""Gives a translation the form of its source: its capital, its ending and its spacing.

Models are trained on whole sentences. So they end a label with a stop or a comma, start it in
lower case as if it were part of one, and give a lone name an article.
"""

import re

from translator_server.text.letter_case import with_capital
from translator_server.text.prose import ATOM, POINT, Fold, Prose

# Matches a word or an atom, such as `Laser`.
_WORD = re.compile(rf"\w+|{ATOM}")
# Matches an optional ending, such as the `(s)` of `name(s)`.
_OPTIONAL_ENDING = re.compile(r"\((?<=[^\W\d_]{2}\()[^\W\d_]{1,2}\)")
# Matches the space that a model has put before one, as in `nome (s)`.
_SPACE_BEFORE_ENDING = re.compile(r" (?=\([a-z]{1,2}\))")
# Matches the space that a model has put before a stop or a comma, as in `X1 .`.
_SPACE_BEFORE_STOP = re.compile(r" (?=[.,](?!\S))")
# Matches a sentence whose only quotation marks stand at its ends, such as `“No.”` or `“No.`.
_QUOTED = re.compile(r'(?P<opening>["“„«] ?)?[^"“”„«»]+?(?P<closing>(?:(?<!\d)"| ?[”“»])[.,]?)?')
_ANY_QUOTE = re.compile(r"""["“”„«»「」『』‘‹]|\A['—–-]""")
# Matches what a model puts before a name that it has copied, such as `O `.
_ARTICLE = re.compile(r"(?:[^\W\d_]{1,3} )?")
# Matches what it puts after one, such as ` (em inglês).`. A shortlist may leave that unfinished.
_REMARK = re.compile(r"(?: \([^()]*\)?)?\.?")
# Matches an ordinal whose indicator a tokenizer has flattened, such as `1o` for `1º`, or `n.o`.
_FLAT_ORDINAL = re.compile(r"(?<![\w.,])(?:\d{1,4}\.?[oa]|[Nn]\.o)\b")
_INDICATORS = str.maketrans("oa", "ºª")
_LANGUAGES_WITH_INDICATORS = ("es", "gl", "it", "pt")
_WIDE_STOPS = frozenset("。！？｡，、；：")
_CLOSING_PUNCTUATION = "\"'”’」』）)"


def match_form(source: str, output: str) -> str:
    """Take from the output what the model has added to the form of the source that it read."""
    before, copy, after = output.partition(source)
    if copy and _ARTICLE.fullmatch(before) and _REMARK.fullmatch(after):
        return source
    if _OPTIONAL_ENDING.search(source) and not _SPACE_BEFORE_ENDING.search(source):
        output = _SPACE_BEFORE_ENDING.sub("", output)
    if not _SPACE_BEFORE_STOP.search(source):
        output = _SPACE_BEFORE_STOP.sub("", output)
    output = _match_ending(source, output)
    if output and not _ANY_QUOTE.search(output) and (quoted := _QUOTED.fullmatch(source)):
        opening, closing = quoted.groups("")
        # A stop that follows the closing mark is not written twice.
        return opening + output.removesuffix(closing[-1:]) + closing
    return output


def _match_ending(source: str, output: str) -> str:
    """For the source `Good morning,` the output `Guten Morgen.` becomes `Guten Morgen,`."""
    ending = source[-1]
    is_clause = ending in ",;:"
    if output.endswith(("...", "…")) and ending.isalnum():
        return output.rstrip(".… ")
    if output.endswith("..."):
        return output[:-3] + ending if ending == "…" else output
    if output.endswith((".", "。")):
        # The stop belongs to the last word in `am 3.` and in `z.B.`.
        is_ordinal = output.rsplit(" ", 1)[-1][:-1].isdigit() and not ending.isdigit()
        is_abbreviation = is_ordinal or "." in output[-3:-1]
        if is_clause or ((ending.isalnum() or ending == ")") and not is_abbreviation):
            output = output[:-1]
    elif ending.isalnum() and "¡" not in output:
        output = output.rstrip(" ,;:!，、！")
    if is_clause and output[-1:].isalnum():
        output += ending
    return output


def match_capital(sentence: Prose, source: str, output: str, language: str) -> str:
    """Start the output with a capital if the sentence starts with one. `iPhone` stays as it is."""
    given, written = _WORD.search(sentence.text), _WORD.search(output)
    if not (given and written and given[0][0].isupper() and written[0].islower()):
        return output
    # A model that has read a whole sentence knows how to spell its names, as in `von Braun left.`
    is_sentence = source.endswith(".") and not source.endswith("...")
    if is_sentence and source.startswith(given[0]) and written[0] in _WORD.findall(source.lower()):
        return output
    start = written.start()
    return output[:start] + with_capital(output[start:], language)


def with_indicators(source: str, output: str, language: str) -> str:
    """Write `1º` for the model's `1o`, unless that is a copy, as of the seat `2a`.

    In a language with no indicators, only the source's own `25°` comes back.
    """

    def raised(ordinal: re.Match[str]) -> str:
        if ordinal[0] in source:
            return ordinal[0]
        if language in _LANGUAGES_WITH_INDICATORS:
            return ordinal[0].translate(_INDICATORS)
        degrees = ordinal[0].replace("o", "°")
        return degrees if degrees in source else ordinal[0]

    may_apply = language in _LANGUAGES_WITH_INDICATORS or "°" in source
    return _FLAT_ORDINAL.sub(raised, output) if may_apply else output


def hide_optional_endings(sentence: Prose) -> Prose:
    """Make a tag of the `(s)` of `name(s)`, for a model that garbles it."""
    endings = _OPTIONAL_ENDING.finditer(sentence.text)
    return sentence.folded(Fold(*ending.span(), POINT) for ending in endings)


def gap_after(source: str, output: str, gap: str) -> str:
    """Adapt the gap after a sentence: Chinese and Japanese put no space there, and others do."""
    was_wide, is_wide = _ends_in_wide_stop(source), _ends_in_wide_stop(output)
    if is_wide and not was_wide:
        return "" if gap == " " else gap
    if was_wide and not is_wide and not any(map(str.isspace, gap)):
        return " " + gap
    return gap


def _ends_in_wide_stop(text: str) -> bool:
    return text.rstrip(_CLOSING_PUNCTUATION)[-1:] in _WIDE_STOPS
