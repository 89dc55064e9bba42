"""Finds the text cells among the rows of an OpenDocument spreadsheet, with their addresses."""

import html
import re
from string import ascii_uppercase

from translator_server.files.kinds.office.formulas import SIGNS, KeptTexts, without_tags
from translator_server.files.kinds.office.rows import Layout

# Matches the rest of a cell that shows a number, or a formula's result that depends on no text.
_WITHOUT_TEXT = (
    r"""(?:(?![^>]*formula=)(?=[^>]*value-type=["'](?!string))"""
    rf"""|(?=[^>]*formula="(?![^"]*?(?!")(?:{SIGNS}))))"""
    r"[^>]*><\w+:p>[^<]*</\w+:p></\w+:table-cell>"
)
SPREADSHEET = Layout(
    start=re.compile(r"<\w+:table\s"),
    whole_rows=re.compile(r"(?s).*</\w+:table(?:-row)?>"),
    fragment=re.compile(
        rf"(?s)<\w+:(?:table-cell\b(?!{_WITHOUT_TEXT})[^>]*(?<!/)>.*?</\w+:table-cell>"
        r"|shapes>.*?</\w+:shapes>|named-expressions>.*?</\w+:named-expressions>"
        r"|condition\s[^>]*/>)"
    ),
)
# Matches the start of a table or a row. Group 1 is there for a row, and group 2 has its attributes.
_TABLE_OR_ROW = re.compile(r"<\w+:table(-row)?(?=[\s>])([^>]*)>")
# Matches a cell. Group 1 has its attributes, and group 2 its content.
_CELL = re.compile(r"(?s)<\w+:(?:covered-)?table-cell\b([^>]*)(?:(?<=/)>|>(.*?)</[\w:-]+-cell>)")
_REPEATS = re.compile(r"""-repeated=["'](\d{1,7})""")
_NAME = re.compile(r':name="([^"]*)')
_IS_STRING = re.compile(r"""value-type=["']string""")


class CellFinder:
    def __init__(self, kept: KeptTexts) -> None:
        self._kept = kept
        self._sheet = 0
        self._row = 1

    def survey(self, rows: str) -> None:
        _, *pieces = _TABLE_OR_ROW.split(rows)
        for is_row, attributes, cells in zip(*(pieces[i::3] for i in range(3)), strict=True):
            if not is_row:
                self._sheet, self._row = self._sheet + 1, 1
                for name in _NAME.findall(attributes):
                    self._kept.add_name(html.unescape(name))
                continue
            self._add_cells(cells)
            self._row += _repeats(attributes)

    def _add_cells(self, cells: str) -> None:
        column = 0
        # The numbers after a row's last string need no look.
        last_string = cells.rfind("string")
        for cell in _CELL.finditer(cells):
            if cell.start() > last_string:
                return
            if cell[2] and _IS_STRING.search(cell[1]):
                text = without_tags(cell[2])
                self._kept.add_cell(self._sheet, _letters(column), self._row, text)
            column += _repeats(cell[1])


def _repeats(attributes: str) -> int:
    count = _REPEATS.search(attributes)
    return int(count[1]) if count else 1


def _letters(column: int) -> str:
    before, last = divmod(column, len(ascii_uppercase))
    return (_letters(before - 1) if before else "") + ascii_uppercase[last]
