"""What a program's placeholders mean: which argument each takes, and which signs are syntax."""

import re
from itertools import count

from translator_server.text.read.syntax.printf import DIRECTIVE

# Matches `%%`, or a placeholder that takes the next argument: `%s`, `%.1f` or `{}`.
_SEQUENTIAL = re.compile(rf"%%|(?<!\d)%(?P<printf>{DIRECTIVE})|(?<!\{{)\{{\}}")
# Matches any placeholder, such as `%d`, `%1$s`, `%1`, `%(n)d`, `%{name}`, `{{count}}` or `:count`.
PLACEHOLDER = re.compile(
    rf"%%|%count%|%arg\b|%L?n|%(?:\d{{1,2}}\$|\(\w{{1,60}}\)|<\w{{1,60}}>){{0,2}}{DIRECTIVE}"
    r"|[%$]?\{\{?[^{}]{0,60}\}\}?|(?<!\w):count\b|(?<!\d)%L?\d{1,2}\b"
)
# Matches a placeholder whose name says that it holds the count, such as `%(count)s` or `{n}`.
_NAMED_COUNT = re.compile(r"%L?n|%arg|\W+(?:n|num\w*|\w*[cC]ount(?:er)?)(?:\W.*)?")
# Matches a whole number, such as `21`, as the group. A tag or a placeholder is skipped.
_NUMBER = re.compile(rf"<[^<>]*>|{PLACEHOLDER.pattern}|(?P<number>\d+(?:[.,]\d+)*)")
# Matches a percent sign that is no placeholder, as in `50 % off`, as the group.
_BARE_PERCENT = re.compile(rf"{PLACEHOLDER.pattern}|(?P<bare>%)")
# Matches the start of a directive, such as `%C`, other than `%m` and `%n`, which take no argument.
_UNKNOWN_DIRECTIVE = re.compile(r"%[^\smn]")
# Matches an argument in ICU's or Java's syntax, such as `{name}` or `{0,number}`.
_ARGUMENT = re.compile(r"(?<!\{)\{\s*\w+\s*[,}]")
# Matches an apostrophe that ends or splits a word, as in `l'{name}` and `l'ami`. It may be doubled.
_APOSTROPHE = re.compile(r"(?<=[^\W\d_])''?(?=[\w{}#<]|\Z)")
# Matches a word in straight single quotes that starts with syntax, such as `'{name}'`.
_QUOTED_ARGUMENT = re.compile(r"'(\{[^{}]*\}|#)'")


def count_in(text: str) -> str | None:
    """Return the placeholder that holds the count, if there is no doubt about which one does."""
    placeholders = [found for found in PLACEHOLDER.findall(text) if found != "%%"]
    named = [found for found in placeholders if _NAMED_COUNT.fullmatch(found)]
    integers = [found for found in placeholders if found[-1] in "diu"]
    candidates = named or integers or placeholders
    return candidates[0] if len(candidates) == 1 else None


def shows_count(text: str) -> bool:
    """Tell whether a placeholder is surely a count, as `%d` and `{count}` are."""
    found = PLACEHOLDER.findall(text)
    return any(_NAMED_COUNT.fullmatch(each) or each[-1] in "diu" for each in found)


def find_number(text: str, number: int) -> list[re.Match[str]]:
    return [found for found in _NUMBER.finditer(text) if found["number"] == str(number)]


def with_positions(text: str) -> tuple[str, dict[str, str]]:
    """Turn `%s of %s` into `%1$s of %2$s`, which shows whether a translation swaps them.

    Also return the first spelling of each placeholder, by its new one.
    """
    originals: dict[str, str] = {}
    positions = count()

    def positioned(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return found[0]
        position = next(positions)
        spelling = f"%{position + 1}${found['printf']}" if found["printf"] else f"{{{position}}}"
        originals[spelling] = found[0]
        return spelling

    numbered = _SEQUENTIAL.sub(positioned, text)
    if not 1 < len(originals) < 100 or any(spelling in text for spelling in originals):
        return text, {}
    return numbered, originals


def can_be_numbered(source: str, originals: dict[str, str]) -> bool:
    """All directives need a number or none, and the `*` of `%.*s` takes an argument of its own."""
    if any("*" in spelling for spelling in originals):
        return False
    return not _UNKNOWN_DIRECTIVE.search(_SEQUENTIAL.sub("", source))


def with_percent_doubled(source: str, translation: str) -> str:
    """A model may write `50 %` for `50 percent`. In a format string, that has to be `50 %%`."""
    if any(found["bare"] for found in _BARE_PERCENT.finditer(source)):
        # The source has a directive that is not known here, such as `%1$tY`.
        return translation
    return _BARE_PERCENT.sub(lambda found: "%%" if found["bare"] else found[0], translation)


def with_safe_apostrophes(source: str, translation: str) -> str:
    """In ICU and Java, `l'{name}` starts a quotation. `l’{name}` is right in every library."""
    if not _ARGUMENT.search(source):
        return translation
    if not _QUOTED_ARGUMENT.search(source):
        translation = _QUOTED_ARGUMENT.sub(r"‘\1’", translation)
    return _APOSTROPHE.sub("’", translation)
