"""CSV and TSV. Cells of words are translated; numbers, formulas and columns of codes stay."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from translator_server.errors import UnsupportedFileError
from translator_server.files.encoding import is_utf8
from translator_server.files.keyed import translate_entries
from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.passes import Part
from translator_server.text.identifiers import HEADING_OF_CODES, codes_in

# A table's delimiter and its heading show within this many rows.
_HEAD_ROWS = 50
# Matches the line in which a file tells Excel its delimiter, such as `sep=;`.
_DELIMITER_LINE = re.compile(r'"?sep=([,;\t|])"?(?:\r\n?|\n)')
_LETTER = re.compile(r"[^\W\d_]")
# Matches a line of nothing but numbers, as the group, and its line end.
_NUMBERS = re.compile(r"([-+\d.,:;|/% \t]*)(?:\r\n?|\n|\Z)")
# Matches the start of a formula, such as `=A1` or `+SUM(`.
_FORMULA = re.compile(r"=|[-+@]\w+\(")
# Matches a start that a spreadsheet may take for a formula's.
_LIKE_FORMULA = re.compile(r"\s*[-=+@]")


class _Cell(NamedTuple):
    start: int
    end: int
    text: str


def translate(delimiters: str, source: Part) -> Part:
    file = source.file
    if file.existing is not None or file.is_recorded or file.only or file.skip:
        return translate_entries(
            source, lambda part, _: _Table(part, delimiters).tree(part is source)
        )
    _Table(source, delimiters).translate()
    return source


def encoded(original: bytes, result: bytes) -> bytes:
    """Excel reads UTF-8 only after a byte order mark. A file that was plain UTF-8 needs none."""
    has_mark = original.startswith(codecs.BOM_UTF8)
    return result if is_utf8(original) and not has_mark else codecs.BOM_UTF8 + result


class _Table:
    def __init__(self, part: Part, delimiters: str) -> None:
        self._part = part
        declared = _DELIMITER_LINE.match(part.text)
        self._start = declared.end() if declared else 0
        self._delimiter = declared[1] if declared else max(delimiters, key=partial(_fit, part))
        heading = _heading(
            part, list(islice(_rows(part, self._delimiter, self._start), _HEAD_ROWS))
        )
        self._keys = {place: cell.text.strip() for place, cell in enumerate(heading)}
        self._heading_start = heading[0].start if heading else 0
        self._body_start = heading[-1].end + 1 if heading else 0

    def translate(self) -> None:
        """Translate the cells as they come, since a tree would take a kilobyte for each."""
        for place, cell in self._cells_with_words():
            if not self._is_code(place, cell):
                key = self._key(place, cell)
                self._part.position, self._part.hint = cell.start, key and f"Key: {key}"
                _translate(self._part, self._delimiter, cell)

    def tree(self, is_source: bool) -> Entry:
        """Only the source says which cells stay."""
        part, delimiter = self._part, self._delimiter
        root = Entry(self._start, len(part.text), group=delimiter, is_list=True)
        root.separator = part.newline
        for cells in _rows(part, delimiter, self._start, joins_numbers=True):
            row = Entry(cells[0].start, cells[-1].end, group="row", is_list=True)
            row.separator = delimiter
            is_kept = part.file.only and row.start <= self._heading_start
            for place, cell in enumerate(cells):
                entry = Entry(cell.start, cell.end, self._key(place, cell), text=cell.text)
                entry.value = cell.start, cell.end
                if _has_words(cell) and not (is_source and (is_kept or self._is_code(place, cell))):
                    entry.translate = partial(_translate, part, delimiter, cell)
                row.entries.append(entry)
            root.entries.append(row)
        return root

    def _cells_with_words(self) -> Iterator[tuple[int, _Cell]]:
        for cells in _rows(self._part, self._delimiter, self._start, joins_numbers=True):
            yield from ((place, cell) for place, cell in enumerate(cells) if _has_words(cell))

    def _key(self, place: int, cell: _Cell) -> str:
        return self._keys.get(place, "") if cell.start >= self._heading_start else ""

    def _is_code(self, place: int, cell: _Cell) -> bool:
        return cell.start >= self._body_start and cell.text in self._codes[place]

    @cached_property
    def _codes(self) -> dict[int, set[str]]:
        columns = defaultdict[int, set[str]](set)
        for place, cell in self._cells_with_words():
            if cell.start >= self._body_start:
                columns[place].add(cell.text)
        return {place: _codes(texts, self._keys.get(place, "")) for place, texts in columns.items()}


def _has_words(cell: _Cell) -> bool:
    return bool(_LETTER.search(cell.text)) and not _FORMULA.match(cell.text)


def _rows(
    part: Part, delimiter: str, position: int, joins_numbers: bool = False
) -> Iterator[list[_Cell]]:
    """Python's `csv` gives no offsets. With `joins_numbers`, a row of numbers is one cell."""
    # In TSV, a quotation mark may be just that.
    no_quote = "" if delimiter == "\t" else '(?! *")'
    sign = re.escape(delimiter)
    pattern = re.compile(
        rf'(?P<cell> *"(?P<quoted>[^"]*(?:""[^"]*)*)" *|{no_quote}[^{sign}\r\n]*)'
        rf"(?:(?P<more>{sign})|\r\n?|\n|\Z)"
    )
    cells: list[_Cell] = []
    while position < len(part.text) or cells:
        if joins_numbers and not cells and (numbers := _NUMBERS.match(part.text, position)):
            yield [_Cell(*numbers.span(1), numbers[1])]
            position = numbers.end()
            continue
        found = pattern.match(part.text, position)
        if found is None:
            line = part.line_at(position)
            raise part.file.damaged(f"a quoted cell on line {line} does not end with its quote")
        text = found["cell"] if found["quoted"] is None else found["quoted"].replace('""', '"')
        cells.append(_Cell(*found.span("cell"), text))
        position = found.end()
        if not found["more"]:
            yield cells
            cells = []


def _fit(part: Part, delimiter: str) -> tuple[int, int]:
    """Return how many of the first rows a delimiter cuts alike, and into how many cells."""
    widths = Counter[int]()
    with suppress(UnsupportedFileError):
        for row in islice(_rows(part, delimiter, 0), _HEAD_ROWS):
            widths[len(row)] += any(cell.text for cell in row)
    rows, width = max(
        ((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0)
    )
    # In a single column, some sentences have a semicolon.
    return (rows, width) if rows * 2 >= widths.total() else (0, 0)


def _heading(part: Part, rows: list[list[_Cell]]) -> list[_Cell]:
    """A title or a date above the heading fills few cells. The heading has the user's columns."""
    filled = [[cell.text.strip() for cell in row if cell.text.strip()] for row in rows]
    widest = max(map(len, filled), default=0)
    full = [number for number, texts in enumerate(filled) if len(texts) * 2 > widest]
    patterns = (*part.file.only, *part.file.skip)
    named = (
        number
        for number in full
        if any(fnmatchcase(text, pattern) for text in filled[number] for pattern in patterns)
    )
    return rows[next(named, full[0])] if full else []


def _codes(column: set[str], heading: str) -> set[str]:
    if HEADING_OF_CODES.fullmatch(heading):
        return {text for text in column if " " not in text.strip()}
    return codes_in(column)


def _translate(part: Part, delimiter: str, cell: _Cell) -> None:
    text = StringTranslator(part).translate(cell.text)
    if text == cell.text:
        return
    # A cell that started with `- ` or `-5` is as safe as it was.
    if _LIKE_FORMULA.match(text) and (text[:2] != cell.text[:2] or _FORMULA.match(text)):
        text = f"'{text}"
    # A spreadsheet that splits a CSV at another sign must not find a formula there either.
    needs_quotes = re.search(r'\A *"|[\t\r\n]' if delimiter == "\t" else r'[",;|\t\r\n]', text)
    was_quoted = part.text[cell.start : cell.end] != cell.text
    # Without quotes, a `5` for `five` could turn its row into one of numbers.
    if needs_quotes or was_quoted or not _LETTER.search(text):
        text = '"' + text.replace('"', '""') + '"'
    part.replace(cell.start, cell.end, text)
