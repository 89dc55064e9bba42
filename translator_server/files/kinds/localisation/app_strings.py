"""Translates a program's string so that the program can still fill it in.

The pipeline keeps each placeholder. This module sees to what a placeholder means: which argument
it takes, which plural form goes with it, and which signs around it are syntax.
"""

import re
from dataclasses import dataclass
from itertools import count

from translator_server.files.kinds.localisation.plurals import category_examples, plural_rule
from translator_server.files.passes import Part
from translator_server.messages import TextFormat
from translator_server.text.read.syntax.icu import Plural, only_plural
from translator_server.text.read.syntax.printf import DIRECTIVE

# A longer string is a document, and is left to the pipeline alone.
_LONG_STRING_CHARACTERS = 20_000

# Matches `%%`, or a placeholder that takes the next argument: `%s`, `%.1f` or `{}`.
_SEQUENTIAL = re.compile(rf"%%|(?<!\d)%(?P<printf>{DIRECTIVE})|(?<!\{{)\{{\}}")
# Matches any placeholder, such as `%d`, `%1$s`, `%(count)d`, `{name}` or `{{count}}`.
_PLACEHOLDER = re.compile(
    rf"%%|%(?:\d{{1,2}}\$|\(\w{{1,60}}\))?{DIRECTIVE}|%n|\{{\{{?[^{{}}]{{0,60}}\}}\}}?"
)
# Matches a placeholder whose name says that it holds the count, such as `%(count)s` or `{n}`.
_NAMED_COUNT = re.compile(r"%n|\W+(?:n|num\w*|\w*[cC]ount(?:er)?)\W+\w?")
# Matches a whole number, such as `21`, as the group. A tag or a placeholder is skipped.
_NUMBER = re.compile(rf"<[^<>]*>|{_PLACEHOLDER.pattern}|(?P<number>\d+(?:[.,]\d+)*)")
# Matches a percent sign that is no placeholder, as in `50 % off`, as the group.
_BARE_PERCENT = re.compile(rf"{_PLACEHOLDER.pattern}|(?P<bare>%)")
# Matches the start of a directive, such as `%C`, other than `%m` and `%n`, which take no argument.
_UNKNOWN_DIRECTIVE = re.compile(r"%[^\smn]")
# Matches an argument in ICU's or Java's syntax, such as `{name}` or `{0,number}`.
_ARGUMENT = re.compile(r"(?<!\{)\{\s*\w+\s*[,}]")
# Matches an apostrophe that ends or splits a word, as in `l'{name}` and `l'ami`. It may be doubled.
_APOSTROPHE = re.compile(r"(?<=[^\W\d_])''?(?=[\w{}#<]|\Z)")
# Matches a word in straight single quotes that starts with syntax, such as `'{name}'`.
_QUOTED_ARGUMENT = re.compile(r"'(\{[^{}]*\}|#)'")


@dataclass(frozen=True)
class StringTranslator:
    """Translates strings of one syntax."""

    part: Part
    format: TextFormat = "text"
    # Whether the program can take `%2$s` or `{1}`, for arguments that have changed places.
    has_positions: bool = False
    # Whether every percent sign is syntax, so that a literal one has to be doubled.
    is_printf: bool = False

    def translate(self, text: str, number: int | None = None) -> str:
        """Translate a string. For a plural form, `number` is a count that takes the form."""
        if not any(map(str.isalpha, text)):
            return text
        if len(text) > _LONG_STRING_CHARACTERS:
            return self.part.translate(text, self.format)
        translation = self._icu_plural(text) or self._counted(text, number, _count_in(text))
        if translation == text:
            return text
        if self.is_printf:
            translation = _with_percent_doubled(text, translation)
        return _with_safe_apostrophes(text, translation)

    def _counted(self, text: str, number: int | None, placeholder: str | None) -> str:
        """Show the model the number instead of its placeholder, so that it inflects for that."""
        positioned, originals = _with_positions(text)
        translation = None
        if number is not None and placeholder and not _find_number(text, number):
            # If the placeholder has been given a position, that is the spelling to look for.
            spellings = (new for new, old in originals.items() if old == placeholder)
            placeholder = next(spellings, placeholder)
            example = positioned.replace(placeholder, str(number), 1)
            attempt = self.part.attempt(example, self.format) or ""
            if len(found := _find_number(attempt, number)) == 1:
                translation = attempt[: found[0].start()] + placeholder + attempt[found[0].end() :]
        if translation is None:
            translation = self.part.translate(positioned, self.format)
        return self._without_positions(translation, originals, text)

    def _without_positions(self, translation: str, originals: dict[str, str], source: str) -> str:
        """Undo `_with_positions`, unless the arguments have changed places and may do so."""
        if not originals:
            return translation
        spelled = re.compile("|".join(map(re.escape, originals)))
        if spelled.findall(translation) != list(originals):
            if self.has_positions and _can_be_numbered(source, originals):
                return translation
            message = "The placeholders should change places, but have no names. Check their order."
            self.part.warn("placeholder_moved", message, source)
        in_order = iter(originals.values())
        return spelled.sub(lambda found: next(in_order, found[0]), translation)

    def _icu_plural(self, text: str) -> str | None:
        """Translate a string with one ICU plural, as a whole sentence for each target form.

        `Saved {n, plural, one {# file} other {# files}}.` is read as `Saved 1 file.` and so on.
        For any other string return None: the pipeline translates such branches one by one.
        """
        plural = only_plural(text)
        if plural is None or "other" not in plural.branches:
            return None
        # Inside a branch, these would be syntax.
        before, after = plural.before, plural.after
        if "#" in before + after or before.count("{") != before.count("}"):
            return None

        other_start, _ = plural.branches["other"]
        counts = re.compile(rf"#|\{{\s*{re.escape(plural.argument)}\s*(?:,\s*number\s*)?\}}")
        written = []
        is_changed = False
        for selector, (source_selector, number) in self._icu_forms(plural).items():
            sentence = before + plural.branches[source_selector][1] + after
            placeholder = counts.search(sentence)
            translation = self._counted(sentence, number, placeholder[0] if placeholder else None)
            is_changed = is_changed or translation != sentence
            start = other_start.replace("other", selector)
            written.append((start if start[0].isspace() else f" {start}") + translation + "}")
        return plural.head + "".join(written) + plural.end if is_changed else text

    def _icu_forms(self, plural: Plural) -> dict[str, tuple[str, int]]:
        """Return the target's selectors, each with the source's selector and a number for it."""
        branches = plural.branches
        forms = {name: (name, int(name[1:])) for name in branches if "=" in name}
        exact = {number for _, number in forms.values()}
        if "zero" in branches:
            # Flutter takes `zero` for `=0` in every language.
            forms["zero"] = "zero", 0
        for category, number in category_examples(plural_rule(self.part)).items():
            if category == "other" or not (number in exact or category in forms):
                forms[category] = "one" if number == 1 and "one" in branches else "other", number
        return forms


def _count_in(text: str) -> str | None:
    """Return the placeholder that holds the count, if there is no doubt about which one does."""
    placeholders = [found for found in _PLACEHOLDER.findall(text) if found != "%%"]
    named = [found for found in placeholders if _NAMED_COUNT.fullmatch(found)]
    integers = [found for found in placeholders if found[-1] in "diu"]
    candidates = named or integers or placeholders
    return candidates[0] if len(candidates) == 1 else None


def _find_number(text: str, number: int) -> list[re.Match[str]]:
    return [found for found in _NUMBER.finditer(text) if found["number"] == str(number)]


def _with_positions(text: str) -> tuple[str, dict[str, str]]:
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

    with_positions = _SEQUENTIAL.sub(positioned, text)
    if not 1 < len(originals) < 100 or any(spelling in text for spelling in originals):
        return text, {}
    return with_positions, originals


def _can_be_numbered(source: str, originals: dict[str, str]) -> bool:
    """All directives need a number or none, and the `*` of `%.*s` takes an argument of its own."""
    if any("*" in spelling for spelling in originals):
        return False
    return not _UNKNOWN_DIRECTIVE.search(_SEQUENTIAL.sub("", source))


def _with_percent_doubled(source: str, translation: str) -> str:
    """A model may write `50 %` for `50 percent`. In a format string, that has to be `50 %%`."""
    if any(found["bare"] for found in _BARE_PERCENT.finditer(source)):
        # The source has a directive that is not known here, such as `%1$tY`.
        return translation
    return _BARE_PERCENT.sub(lambda found: "%%" if found["bare"] else found[0], translation)


def _with_safe_apostrophes(source: str, translation: str) -> str:
    """In ICU and Java, `l'{name}` starts a quotation. `l’{name}` is right in every library."""
    if not _ARGUMENT.search(source):
        return translation
    if not _QUOTED_ARGUMENT.search(source):
        translation = _QUOTED_ARGUMENT.sub(r"‘\1’", translation)
    return _APOSTROPHE.sub("’", translation)
