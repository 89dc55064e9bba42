"""Keeps the cells of a spreadsheet that a machine reads: codes, and texts that formulas find.

`COUNTIF(B:B, "Open")` would count nothing once each `Open` had been translated. A formula may also
find a cell by part of its text, as with `"Paid*"` or `SEARCH("paid", A1)`, and may take that part
from another cell. Such a text is kept wherever it stands in the workbook.
"""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from translator_server.files.identifiers import codes_in, is_identifier
from translator_server.files.passes import Part

# A formula that has none of these, as XML writes them, depends on no text.
SIGNS = r'"|&quot;|\[(?![.$])|IFS?\(|MATCH\(|LOOKUP\(|SEARCH\(|FIND\('

# Matches a text in a formula, such as `"Open"`, or a table's column, such as `[Price]`.
_NAMED_TEXT = re.compile(r'"((?:[^"]|"")*)"|\[@?([^\[\].$][^\[\]]*)\]')
# Matches one cell that is an argument or is joined to a text, such as `$D$1` or `[.D1]`.
_CELL = re.compile(
    r"(?<=[(,;&]) ?\[?(?:[\w$']{0,40}[!.])?\$?(?P<column>[A-Z]{1,3})(?P<fixed>\$?)(?P<row>\d{1,7})"
    r"\]?(?= ?[),;&])"
)
# These match what stands before and after a text that is looked for inside others.
_BEFORE_PART = re.compile(r'(?:(?:SEARCH|FIND)B?\((?:\{[^{}]*)?|\*" ?&) ?\Z', re.IGNORECASE)
_AFTER_PART = re.compile(r' ?& ?"\.?\*')
# Matches a function that takes a text apart. Any text in its formula may be such a part.
_CUTS_TEXT = re.compile(r"\b(?:LEFT|RIGHT|MID|SUBSTITUTE|TEXT(?:BEFORE|AFTER|SPLIT)|REGEX\w*)\(")
# A criterion may have these before its text, as in `"<>Open"`.
_OPERATORS = "<>= "
_CONTEXT_CHARACTERS = 200


class KeptTexts:
    """Add all of a workbook's cells and formulas before the first question."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._patterns: set[str] = set()
        # Each column, by its sheet and its letters, has its texts with their first rows.
        self._columns = defaultdict[tuple[Hashable, str], dict[str, int]](dict)
        # A formula takes these cells, by column and row, as a part or as a whole. Row 0 is any.
        self._criteria: dict[tuple[str, int], bool] = {}
        self._reported: set[str] = set()

    def add_cell(self, sheet: Hashable, column: str, row: int, text: str) -> None:
        self._columns[sheet, column].setdefault(text, row)

    def add(self, text: str, is_part: bool = False) -> None:
        """Add a text that something names. It may have wildcards."""
        self._texts.add(key := _key(text))
        if is_part or "*" in key or "?" in key:
            self._patterns.add(f"*{key}*" if is_part else key)

    def add_formula(self, formula: str, is_filled_down: bool = False) -> None:
        cuts_text = bool(_CUTS_TEXT.search(formula))
        for found in _NAMED_TEXT.finditer(formula):
            if found[2]:
                # A column's name has an apostrophe before each special character.
                self._texts.add(_key(re.sub("'(.)", r"\1", found[2])))
                continue
            text = found[1].replace('""', '"')
            self.add(text, cuts_text or _is_part(found))
            # A drop-down list has all its choices in one text.
            self._texts.update(map(_key, text.split(",")))
        for cell in _CELL.finditer(formula):
            place = cell["column"], 0 if is_filled_down and not cell["fixed"] else int(cell["row"])
            self._criteria[place] = self._criteria.get(place) or _is_part(cell)

    def __contains__(self, text: str) -> bool:
        """Tell whether a formula, a list or a filter finds this text."""
        is_found = self._pattern.match(_key(text)) or _key(text) in self._texts
        return bool(is_found) and any(map(str.isalpha, text))

    def keeps(self, part: Part, text: str) -> bool:
        """Tell whether a cell's text has to stay. Warn once of each that a reader might miss."""
        if text in self._codes or is_identifier(text):
            return True
        if text not in self:
            return False
        if text not in self._reported:
            self._reported.add(text)
            message = "A formula, list or filter names this text, so it was left as it is."
            part.warn("untranslated", message, text)
        return True

    @cached_property
    def _codes(self) -> set[str]:
        # A column's first text is likely its heading.
        columns = (list(texts)[1:] for texts in self._columns.values())
        return {code for column in columns for code in codes_in(column)}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        patterns = self._patterns.union(self._patterns_in_cells())
        worded = (each for each in patterns if any(map(str.isalpha, each)))
        # A spreadsheet's wildcards have no sets of characters, and OpenDocument's may be `.*`.
        globs = (each.replace("[", "[[]").replace(".*", "*") for each in worded)
        return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")

    def _patterns_in_cells(self) -> Iterator[str]:
        for (_, column), texts in self._columns.items():
            for text, row in texts.items():
                uses = self._criteria.get((column, row)), self._criteria.get((column, 0))
                if any(uses):
                    yield f"*{_key(text)}*"
                elif uses != (None, None) and "*" in text:
                    yield _key(text)


def _is_part(found: re.Match[str]) -> bool:
    formula, start = found.string, found.start()
    before = _BEFORE_PART.search(formula, max(0, start - _CONTEXT_CHARACTERS), start)
    return bool(before or _AFTER_PART.match(formula, found.end()))


def _key(text: str) -> str:
    return text.strip(_OPERATORS).casefold()
