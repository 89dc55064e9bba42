"""Keeps the cells of a spreadsheet that a machine reads: codes, and texts that formulas find.

`COUNTIF(B:B, "Open")` would count nothing once each `Open` had been translated. A formula may also
find a cell by part of its text, as with `"Paid*"` or `SEARCH("paid", A1)`, and may take that part
from another cell. `INDIRECT(A1)` finds a sheet or a range by a cell's text. Such a text is kept
wherever it stands in the workbook. So is one whose translation would be found in error, as when
`Big` is counted, and `Big` and `Large` both become `Grande`.
"""

import fnmatch
import html
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property

from translator_server.files.passes import FilePass, Part
from translator_server.text.identifiers import codes_in, is_identifier

_FUNCTIONS = "IFS?|MATCH|LOOKUP|SEARCH|FIND|LEFT|RIGHT|MID|INDIRECT|SUMPRODUCT|FILTER|SWITCH"
# A formula that has none of these, as XML writes them, depends on no text.
SIGNS = rf'"|&quot;|\[(?![.$])|(?:{_FUNCTIONS})\('

# Matches a text in a formula, such as `"Open"`, or a table's column, such as `[Price]`.
_NAMED_TEXT = re.compile(r'"((?:[^"]|"")*)"|\[@?([^\[\].$][^\[\]]*)\]')
# Matches cells that are an argument or are joined to a text, such as `$D$1`, `[.D1]` or `D1:D9`.
_CELL = re.compile(
    r"(?<=[(,;&=]) ?\[?(?:[\w$']{0,40}[!.])?\$?(?P<column>[A-Z]{1,3})(?P<fixed>\$?)(?P<row>\d{1,7})"
    r"(?::\.?\$?[A-Z]{1,3}\$?(?P<last_row>\d{1,7}))?\]?(?= ?[),;&])"
)
# Each of these matches what stands before a part of a text, and has the pattern for that text.
_BEFORE_PART = {
    re.compile(r"\bLEFT\([^=<>]*\) ?(?:=|<>) ?\Z|\bDATEVALUE\([^()]*\Z"): "{}*",
    re.compile(r"\bRIGHT\([^=<>]*\) ?(?:=|<>) ?\Z"): "*{}",
    re.compile(
        r'(?:\bMID\([^=<>]*\) ?(?:=|<>)|(?:SEARCH|FIND)B?\((?:\{[^{}]*|(?:\w+\()*)|\*" ?&|"\*"[,;]'
        r"|(?:contains-text|begins-with|ends-with)\("
        r'|\b(?:SUBSTITUTE|TEXT(?:BEFORE|AFTER|SPLIT)|REGEX\w*)\([^",;]*[,;]) ?\Z'
    ): "*{}*",
}
# Matches what follows such a part, as in `D1&"*"` and `"Paid"=LEFT(A1,4)`.
_AFTER_PART = re.compile(r' ?(?:& ?"\.?\*|[,;] ?"\*"|(?:=|<>) ?(?:LEFT|RIGHT|MID)\()')
_TAG = re.compile(r"<[^>]*>")
# A criterion may have these before its text, as in `"<>Open"`.
_OPERATORS = "<>= "
_CONTEXT_CHARACTERS = 200
# A longer range of criteria counts as its whole column.
_MAX_CRITERIA_ROWS = 50
_WHOLE = "{}"


class KeptTexts:
    """Add all of a workbook's cells and formulas before the first question."""

    def __init__(self, file: FilePass) -> None:
        self._file = file
        self._texts: set[str] = set()
        self._patterns: set[str] = set()
        # Each column, by its sheet and its letters, has its texts with their first and last rows.
        # Criteria stand above or below the data, so the rows between are not worth their memory.
        self._columns = defaultdict[tuple[Hashable, str], dict[str, tuple[int, int]]](dict)
        # Formulas put the texts of these cells, by column and row, into patterns. Row 0 is any.
        self._criteria = defaultdict[tuple[str, int], set[str]](set)
        self._cell_texts: set[str] = set()
        self._names: set[str] = set()
        self._has_indirect = False
        self._reported: set[str] = set()

    def add_cell(self, sheet: Hashable, column: str, row: int, text: str) -> None:
        first_row, _ = self._columns[sheet, column].get(text, (row, row))
        self._columns[sheet, column][text] = first_row, row
        self._cell_texts.add(text)

    def add(self, text: str, pattern: str = _WHOLE) -> None:
        """Add a text that something names. It may have wildcards, and `pattern` may add more."""
        self._texts.add(_key(text))
        if "*" in (key := pattern.format(_key(text))) or "?" in key:
            self._patterns.add(key)

    def add_name(self, name: str) -> None:
        """Add a sheet's or a range's name. A formula may make `Red_wine` of `Red wine`."""
        self._names.add(_without_spaces(name))

    def add_formula(self, formula: str, is_filled_down: bool = False) -> None:
        self._has_indirect |= "INDIRECT(" in formula
        for found in _NAMED_TEXT.finditer(formula):
            if found[2]:
                # A column's name has an apostrophe before each special character.
                self._texts.add(_key(re.sub("'(.)", r"\1", found[2])))
                continue
            text = found[1].replace('""', '"')
            self.add(text, _pattern_for(found))
            # A drop-down list has all its choices in one text.
            self._texts.update(map(_key, text.split(",")))
        for cell in _CELL.finditer(formula):
            pattern = _pattern_for(cell)
            rows = range(int(cell["row"]), int(cell["last_row"] or cell["row"]) + 1)
            if cell["last_row"] and pattern == _WHOLE and formula[cell.start() - 1] == "(":
                # This range is searched, as in `COUNTIF(A1:A9, …)`, and holds no criteria.
                continue
            is_any_row = (is_filled_down and not cell["fixed"]) or len(rows) > _MAX_CRITERIA_ROWS
            for row in [0] if is_any_row else rows:
                self._criteria[cell["column"], row].add(pattern)

    def __contains__(self, text: str) -> bool:
        """Tell whether a formula, a list or a filter finds this text."""
        is_found = self._pattern.match(_key(text)) or _key(text) in self._texts
        is_name = self._has_indirect and _without_spaces(text) in self._names
        return bool(is_found or is_name) and any(map(str.isalpha, text))

    def keeps(self, part: Part, text: str) -> bool:
        """Tell whether a cell's text has to stay. Warn once of each that a reader might miss."""
        if text.strip() in self._codes or is_identifier(text):
            return True
        if text not in self and text not in self._confused:
            return False
        if text not in self._reported:
            self._reported.add(text)
            message = "A formula, list or filter depends on this text, so it was left as it is."
            part.warn("untranslated", message, text)
        return True

    @cached_property
    def _codes(self) -> set[str]:
        # A column's first text is likely its heading.
        columns = self._columns.values()
        return {code.strip() for heading, *texts in columns for code in codes_in(texts, heading)}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        patterns = set(self._patterns)
        # A formula takes `open` and `Open` for one text, and a model would not.
        spellings = Counter(map(str.casefold, self._cell_texts))
        for text, pattern in self._criteria_texts():
            if "*" in (key := pattern.format(_key(text))) or spellings[text.casefold()] > 1:
                patterns.add(key)
        worded = (each for each in patterns if any(map(str.isalpha, each)))
        # A spreadsheet's wildcards have no sets of characters, and OpenDocument's may be `.*`.
        globs = (each.replace("[", "[[]").replace(".*", "*") for each in worded)
        return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")

    def _criteria_texts(self) -> Iterator[tuple[str, str]]:
        """Yield each text that a formula takes from a cell, with the pattern that it goes into."""
        for (_, column), texts in self._columns.items():
            for text, rows in texts.items():
                uses = (self._criteria.get((column, row), ()) for row in (*rows, 0))
                yield from ((text, pattern) for use in uses for pattern in use)

    @cached_property
    def _confused(self) -> set[str]:
        """These would change a formula's result once translated. The reading pass finds none."""
        # A text has a translation for each way in which cells format it.
        new = defaultdict[str, set[str]](set)
        for unit, result in (self._file.results or {}).items():
            if (text := without_tags(unit.text)) in self._cell_texts:
                new[text].add(_key(without_tags(result.text)))
        counts = Counter(key for text in self._cell_texts for key in new.get(text, [_key(text)]))
        criteria = {text for text, _ in self._criteria_texts()} & new.keys()
        split = {text for text in criteria if len(new[text]) > 1}
        merged = {text for text in criteria if any(counts[key] > 1 for key in new[text])}
        return split | merged | {text for text in new if any(key in self for key in new[text])}


def without_tags(xml: str) -> str:
    return html.unescape(_TAG.sub("", xml))


def _pattern_for(argument: re.Match[str]) -> str:
    formula, end = argument.string, argument.start()
    for before, pattern in _BEFORE_PART.items():
        if before.search(formula, max(0, end - _CONTEXT_CHARACTERS), end):
            return pattern
    return "*{}*" if _AFTER_PART.match(formula, argument.end()) else _WHOLE


def _without_spaces(name: str) -> str:
    return re.sub("[ _]", "", name).casefold()


def _key(text: str) -> str:
    return text.strip(_OPERATORS).casefold()
