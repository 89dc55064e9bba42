"""Translates a program's string so that the program can still fill it in.

The pipeline keeps each placeholder. This module sees to a string's arguments, and to the plural
forms that one string may hold: ICU's, and those between bars.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from translator_server.files.kinds.localisation.bars import forms_between_bars
from translator_server.files.kinds.localisation.ordinals import ordinal_forms
from translator_server.files.kinds.localisation.placeholders import (
    can_be_numbered,
    count_in,
    find_number,
    with_percent_doubled,
    with_positions,
    with_safe_apostrophes,
)
from translator_server.files.kinds.localisation.plurals import (
    Form,
    PluralRule,
    in_singular,
    indexed_forms,
    named_forms,
    plural_rule,
    warn_if_forms_are_lacking,
    with_count,
)
from translator_server.files.passes import Part
from translator_server.messages import TextFormat
from translator_server.text.identifiers import is_identifier
from translator_server.text.read.syntax.icu import only_plural

# A longer string is a document, and is left to the pipeline alone.
_LONG_STRING_CHARACTERS = 20_000
_ICU_PLURAL = re.compile(r"\{\s*\w+\s*,\s*plural\s*,")
# Outside its plural, ICU's `#` is no placeholder. The pipeline gets this one instead.
_ICU_COUNT = "{icu_count}"
# Matches a text with just one of XLIFF's single codes, as the group. Angular's count is one.
_ONLY_CODE = re.compile(r'(?s)(?:(?!<x ).)*(<x id="\d+"/>)(?!.*<x )')


@dataclass(frozen=True)
class StringTranslator:
    """Translates strings of one syntax."""

    part: Part
    format: TextFormat = "text"
    # Whether the program can take `%2$s` or `{1}`, for arguments that have changed places.
    has_positions: bool = False
    # Whether every percent sign is syntax, so that a literal one has to be doubled.
    is_printf: bool = False

    def translate(self, text: str, form: Form | None = None) -> str:
        """Translate a string. For a plural form, `text` is the source that the form names."""
        if not any(map(str.isalpha, text)) or is_identifier(text):
            return text
        if len(text) > _LONG_STRING_CHARACTERS:
            return self.part.translate(text, self.format)
        translation = self._icu_plural(text) or self._between_bars(text)
        translation = translation or self._counted(text, form, count_in(text))
        if translation == text:
            return text
        if self.is_printf:
            translation = with_percent_doubled(text, translation)
        return with_safe_apostrophes(text, translation)

    def translate_forms(
        self, rule: PluralRule, sources: Mapping[str, str], kept: Sequence[str]
    ) -> list[str]:
        """Return a plural's forms in gettext's order. Only those that `kept` lacks are new."""
        return [
            old or self.translate(sources[form.source], form)
            for form, old in zip_longest(indexed_forms(rule, sources), kept)
            if form or old
        ]

    def _counted(self, text: str, form: Form | None, placeholder: str | None) -> str:
        if form and form.singular:
            text = with_count(form.singular, text) or in_singular(text, form.singular)
            form = form._replace(singular=None)
        positioned, originals = with_positions(text)
        translation = None
        if form and placeholder and not find_number(text, form.number):
            # If the placeholder has been given a position, that is the spelling to look for.
            spellings = (new for new, old in originals.items() if old == placeholder)
            translation = self._inflected(positioned, next(spellings, placeholder), form.number)
        if translation is None:
            translation = self.part.translate(positioned, self.format)
        return self._without_positions(translation, originals, text)

    def _inflected(self, text: str, placeholder: str, number: int) -> str | None:
        """Show the model the number instead of its placeholder, so that it inflects for that."""
        approved = self.part.approved(text, self.format)
        # A memory has one translation of a plural, and does not tell which of several forms it is.
        if approved and (number == 1 or len(plural_rule(self.part).categories.split()) <= 2):
            return approved
        example = self.part.attempt(text.replace(placeholder, str(number), 1), self.format) or ""
        if len(found := find_number(example, number)) == 1:
            return example[: found[0].start()] + placeholder + example[found[0].end() :]
        # The model may have spelled the number out, as in `vor einem Jahr`.
        return with_count(example, self.part.attempt(text, self.format) or "")

    def _without_positions(self, translation: str, originals: dict[str, str], source: str) -> str:
        """Undo `with_positions`, unless the arguments have changed places and may do so."""
        if not originals:
            return translation
        spelled = re.compile("|".join(map(re.escape, originals)))
        if spelled.findall(translation) != list(originals):
            if self.has_positions and can_be_numbered(source, originals):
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
        if plural is None and _ICU_PLURAL.search(text):
            warn_if_forms_are_lacking(self.part, text, "Add the others.")
        if plural is None or "other" not in plural.branches:
            return None
        # Inside a branch, these would be syntax.
        before, after = plural.before, plural.after
        if "#" in before + after or before.count("{") != before.count("}"):
            return None

        sentences = {
            selector: re.sub("(?<![&'])#", _ICU_COUNT, before + branch + after)
            for selector, (_, branch) in plural.branches.items()
        }
        argument = re.escape(plural.argument)
        counts = re.compile(rf"({_ICU_COUNT}|\{{\s*{argument}\s*(?:,\s*number\s*)?\}})")
        other_start, _ = plural.branches["other"]
        choose_forms = ordinal_forms if plural.is_ordinal else named_forms
        written = []
        is_changed = False
        for selector, form in choose_forms(self.part, sentences).items():
            sentence = sentences[form.source]
            placeholder = counts.search(sentence) or _ONLY_CODE.match(sentence)
            translation = self._counted(sentence, form, placeholder[1] if placeholder else None)
            is_changed = is_changed or translation != sentence
            start = other_start.replace("other", selector)
            start = start if start[0].isspace() else f" {start}"
            written.append(start + translation.replace(_ICU_COUNT, "#") + "}")
        return plural.head + "".join(written) + plural.end if is_changed else text

    def _between_bars(self, text: str) -> str | None:
        """Translate a string such as `{0} No files|[1,*] Some files`, or return None."""
        branches = forms_between_bars(self.part, text) if self.format == "text" else []
        written = (
            start + self._counted(words, form, count_in(words)) for start, words, form in branches
        )
        return "|".join(written) or None
