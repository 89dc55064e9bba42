"""Reads a dictionary's entries from TSV or CSV, as clients send them and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal

from translator_server.errors import BadRequestError, TooLargeError
from translator_server.glossary import Pair
from translator_server.languages.codes import is_one_language, kin, language_name

EntriesFormat = Literal["tsv", "csv"]
# A row has the number of its line, and its cells.
Row = tuple[int, list[str]]
# What a heading may call the column of the terms, and that of the translations.
Headings = tuple[Sequence[str], Sequence[str]]

MAX_ENTRIES = 100_000
MAX_TERM_BYTES = 1024
# Matches a control character or a line break of Unicode's. DeepL's clients refuse to read them.
CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")

# This includes empty rows, so that a huge text of blank lines is refused quickly.
_MAX_LINES = 3 * MAX_ENTRIES
# Matches the line in which a file tells Excel its delimiter, such as `sep=;`.
_DELIMITER_LINE = re.compile(r'"?sep=([,;\t|])"?(?=\n)')
# Matches a cell in quotes, such as `"a 12"" screen"`.
_QUOTED = re.compile(r'"([^"]*(?:""[^"]*)*)"')
_HEADINGS = (("source", "target"), ("source term", "target term"), ("term", "translation"))
_MAX_COLUMNS = 100


class _RowError(BadRequestError):
    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"Line {line} of the entries {fault}")
        self.line = line


def read_entries(
    saved: str, entries_format: EntriesFormat, pair: Pair, headings: Headings = ((), ())
) -> dict[str, str]:
    """Return each term with its translation, or raise an error that names the faulty line."""
    text = saved.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > _MAX_LINES:
        raise too_many_entries()
    if entries_format == "tsv":
        rows = _tsv_rows(text, had_returns="\r" in saved)
        return _terms(_entries(rows, pair, "a tab", headings), pair)
    # Excel writes semicolons where the comma is the decimal mark.
    delimiters = ",;\t"
    if declared := _DELIMITER_LINE.match(text):
        delimiters, text = declared[1], text[declared.end() :]
    failures = []
    for delimiter in delimiters:
        try:
            rows = _csv_rows(text, delimiter)
            return _terms(_entries(rows, pair, repr(delimiter), headings), pair)
        except _RowError as failure:
            failures.append(failure)
    # Report the error of the delimiter that read most lines, as it is the likeliest.
    raise max(failures, key=lambda failure: failure.line)


def to_tsv(terms: Mapping[str, str]) -> str:
    return "\n".join(f"{term}\t{translation}" for term, translation in terms.items())


def from_tsv(tsv: str) -> dict[str, str]:
    """Undo `to_tsv`."""
    return dict(line.split("\t") for line in tsv.split("\n"))


def too_many_entries() -> TooLargeError:
    return TooLargeError(f"A glossary takes {MAX_ENTRIES} entries at most. Split it.")


def _tsv_rows(text: str, had_returns: bool) -> Iterator[Row]:
    """DeepL's clients quote nothing, so a term of theirs may stand in quotation marks of its own.

    A spreadsheet does quote. Its output is known by its line ends, by quoting in each of several
    rows, or by a doubled quote.
    """
    lines = [line.rstrip() for line in text.split("\n")]
    filled = list(filter(None, lines))
    quotes_all = len(filled) > 1 and all(line[0] == '"' and '"\t"' in line for line in filled)
    is_from_spreadsheet = had_returns or quotes_all

    def unquoted(cell: str) -> str:
        quoted = _QUOTED.fullmatch(cell)
        if quoted and (is_from_spreadsheet or '""' in quoted[1]):
            return quoted[1].replace('""', '"')
        return cell

    for number, line in enumerate(lines, 1):
        yield number, [unquoted(cell) for cell in line.split("\t", _MAX_COLUMNS)]


def _csv_rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _RowError(line, f"is not valid CSV ({error}). Check its quotes.") from None


def _terms(entries: Iterable[tuple[int, str, str]], pair: Pair) -> dict[str, str]:
    terms: dict[str, str] = {}
    for line, term, translation in entries:
        if "\ufffd" in term + translation:
            raise _RowError(line, "has letters that were lost in decoding. Save the file as UTF-8.")
        if CONTROL.search(term + translation):
            raise _RowError(line, "has a line break or a control character in a term. Remove it.")
        if max(len(term.encode()), len(translation.encode())) > MAX_TERM_BYTES:
            raise _RowError(line, f"has a term of more than {MAX_TERM_BYTES} bytes. Shorten it.")
        if terms.setdefault(term, translation) != translation:
            raise _RowError(line, "gives an earlier term another translation. Keep one of them.")
        if len(terms) > MAX_ENTRIES:
            raise too_many_entries()
    if not terms:
        raise BadRequestError(
            f"There are no entries for {pair[0]} -> {pair[1]}. Send a term and its translation "
            "on each line."
        )
    return terms


def _entries(
    rows: Iterable[Row], pair: Pair, delimiter: str, headings: Headings
) -> Iterator[tuple[int, str, str]]:
    """Yield each entry's line, term and translation."""
    is_language = cache(is_one_language)
    languages = list(map(kin, pair))
    # With no heading, a third column may be half of a term, so it cannot be ignored.
    columns, width = (0, 1), 2
    is_first = True
    for line, row in rows:
        if not any(row):
            continue
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        named = _named_columns(cells, pair, headings) if is_first else None
        is_first = False
        if named:
            columns, width = named, min(len(cells), _MAX_COLUMNS)
            continue
        # A row may name its two languages after its terms. Those of other pairs are left out.
        if len(cells) == 4 and columns == (0, 1) and all(map(is_language, cells[2:])):
            if list(map(kin, cells[2:])) != languages:
                continue
            del cells[2:]
        if not max(columns) < len(cells) <= width or not all(cells[place] for place in columns):
            raise _RowError(
                line,
                f"should have a term, {delimiter} and its translation. Further columns need a "
                "first row that names two of them 'source' and 'target'.",
            )
        yield line, cells[columns[0]], cells[columns[1]]


def _named_columns(cells: list[str], pair: Pair, headings: Headings) -> tuple[int, int] | None:
    """If the row is a heading, return the places of the term and of the translation.

    Taken as an entry, the heading `source,target` would turn each "source" into "target".
    """
    names = [language_name(kin(tag)).partition(" (")[0].lower() for tag in pair]
    found = [cell.lower() for cell in cells]
    # Codes in the third and fourth columns are an entry's languages.
    if len(found) == 4 and all(map(is_one_language, found[2:])):
        del found[2:]
    allowed = [set(map(str.lower, side)) for side in headings]
    given = [next((cell for cell in found if cell in side), "") for side in allowed]
    for source, target in (*_HEADINGS, names, [tag.lower() for tag in pair], given):
        if source and target and source != target and source in found and target in found:
            return found.index(source), found.index(target)
    return None
