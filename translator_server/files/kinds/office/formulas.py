"""Keeps the cells of a spreadsheet whose text a formula depends on.

`COUNTIF(B:B, "Open")` would count nothing once each `Open` had been translated.
"""

import re

from translator_server.files.passes import Part

# Matches a text in a formula, such as `"Open"`, or a table's column, such as `[Price]`.
_NAMED_TEXT = re.compile(r'"((?:[^"]|"")*)"|\[@?([^\[\]]+)\]')
# A criterion may have these around its text, as in `"<>Open"` and `"*Open*"`.
_OPERATORS = "<>=* "


class NamedTexts:
    """The texts that a workbook's formulas, lists and filters name."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._reported: set[str] = set()

    def add(self, text: str) -> None:
        self._texts.add(_key(text))

    def add_formula(self, formula: str) -> None:
        for quoted, column in _NAMED_TEXT.findall(formula):
            # A column's name has an apostrophe before each special character.
            text = quoted.replace('""', '"') or re.sub("'(.)", r"\1", column)
            # A drop-down list has all its choices in one text.
            for choice in (text, *text.split(",")):
                self.add(choice)

    def __contains__(self, text: str) -> bool:
        return _key(text) in self._texts and any(map(str.isalpha, text))

    def keeps(self, part: Part, text: str) -> bool:
        """Tell whether a cell's text has to stay, and warn of that once."""
        if text not in self:
            return False
        if text not in self._reported:
            self._reported.add(text)
            message = "A formula, list or filter names this text, so it was left as it is."
            part.warn("untranslated", message, text)
        return True


def _key(text: str) -> str:
    return text.strip(_OPERATORS).casefold()
