import codecs
import csv
import io

import pytest

from translator_server.errors import BadRequestError, TooLargeError
from translator_server.store.entries import MAX_ENTRIES, from_tsv, read_entries, to_tsv

PAIR = ("en", "de")
TERMS = {"cart": "Körbchen", "red, dry": "rot; trocken", 'a 12" screen': '"Groß"', "007": "1,5"}


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("heading", [[], ["Source", "Target"], ["EN", "DE"], ["English", "German"]])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("entries_format", "delimiter", "line_end"),
    [
        ("csv", ",", "\n"),
        ("csv", ",", "\r"),
        ("csv", ";", "\r\n"),
        ("csv", "\t", "\r\n"),
        ("tsv", "\t", "\r\n"),
    ],
)
def test_a_spreadsheets_file_reads_as_a_clean_one(
    heading, quoting, entries_format, delimiter, line_end
):
    rows = [
        heading,
        *([f" {term}", translation, ""] for term, translation in TERMS.items()),
        [""] * 3,
    ]
    text = saved(rows, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    assert read_entries(codecs.BOM_UTF8.decode() + text, entries_format, PAIR) == TERMS


@pytest.mark.parametrize(
    ("entries_format", "text", "terms"),
    [
        ("csv", "sep=|\r\na|b,c", {"a": "b,c"}),
        ("csv", "Hello, world;Hallo\ncart;Korb", {"Hello, world": "Hallo", "cart": "Korb"}),
        ("csv", 'a, "b, c"\na,"b, c"', {"a": "b, c"}),
        ("csv", "a,b,en,de\na,c,en,fr\nd,e,EN-GB,DE", {"a": "b", "d": "e"}),
        ("csv", "a,b\nsource,target", {"a": "b", "source": "target"}),
        ("tsv", '"Hello"\t"Hallo, du"\na\t"', {'"Hello"': '"Hallo, du"', "a": '"'}),
        ("tsv", '"a"\t"b"\n"c"\t"d"\n', {"a": "b", "c": "d"}),
        (
            "csv",
            "Note;German;;English\nold;Korb;;cart\n;Kasse;;till",
            {"cart": "Korb", "till": "Kasse"},
        ),
        ("tsv", "target\tsource\tnote\nb\ta", {"a": "b"}),
        ("csv", "source,target,from,to\na,b,en,de\na,c,en,fr", {"a": "b"}),
        ("csv", "c,d,de,en\na,b,en,de", {"a": "b"}),
        ("tsv", 'a\t"12"" groß"', {"a": '12" groß'}),
    ],
)
def test_special_cases(entries_format, text, terms):
    assert read_entries(text, entries_format, PAIR) == terms == from_tsv(to_tsv(terms))


@pytest.mark.parametrize(
    ("entries_format", "text", "message"),
    [
        ("tsv", "\n \n", "no entries"),
        ("csv", "a,b,en,fr", "no entries for en -> de"),
        ("tsv", "a,b", "Line 1 .* a tab"),
        ("tsv", "a\tb\n\n\tc", "Line 3"),
        ("tsv", "a\tb\nc\t", "Line 2"),
        ("tsv", "a\tb\tnote", "Line 1"),
        ("csv", "a;b\r\nc;d\r\ne", "Line 3 .* ';'"),
        ("csv", "a,b\nwine, red,Wein, rot", "Line 2"),
        ("csv", "source,target,note\na,,old", "Line 2"),
        ("csv", "a,b\na,c", "Line 2 .* another translation"),
        ("csv", 'a,b\n"c\nd",e', "Line 2 .* line break"),
        ("csv", 'a,b\n"c,d\ne,f', "Line 2 .* quotes"),
        ("tsv", "a\tb\u2028c", "line break"),
        ("tsv", f"a\t{'ä' * 513}", "1024 bytes"),
        ("tsv", "a\tK\ufffdrbchen", "Line 1 .* UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(entries_format, text, message):
    with pytest.raises(BadRequestError, match=message):
        read_entries(text, entries_format, PAIR)


def test_the_entries_are_limited():
    most = "".join(f"{number}\ta\n" for number in range(MAX_ENTRIES))
    assert len(read_entries(most, "tsv", PAIR)) == MAX_ENTRIES
    for text in (f"{most}more\ta", "\n" * 10**6):
        with pytest.raises(TooLargeError):
            read_entries(text, "tsv", PAIR)
