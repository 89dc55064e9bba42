import codecs
import tracemalloc

import pytest

from tests.support.sample_files import text_of, translated
from tests.support.word_model import Model, says
from translator_server.errors import UnsupportedFileError
from translator_server.files.kinds import BY_NAME
from translator_server.files.passes import FilePass
from translator_server.files.translation import Update

TABLE = """\
id,name,country,size,price
socks,"red, warm",NO,RED-XL,1.50
hat,"the ""big"" one
Now",SE,small,=E2*2
cap,cap,DK,large,
"""
TRANSLATION = """\
ido,nameo,countryo,sizeo,priceo
socks,"redo, warmo",NO,RED-XL,1.50
hat,"theo ""bigo"" oneo
Nowo",SE,smallo,=E2*2
cap,capo,DK,largeo,
"""


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("above", ["", "2024\n\n", "2024,,,,\n,,,,\n", "sep=,\n"])
def test_words_are_translated_and_codes_stay(delimiter, above):
    def saved(table):
        return (above + table).replace(", ", "\0").replace(",", delimiter).replace("\0", ", ")

    assert text_of("a.csv", saved(TABLE)) == saved(TRANSLATION)


def test_with_only_the_heading_and_the_title_stay():
    source = "Stock list\nMade on,Monday\nname,note,size\ncat,old,big\n"
    result = text_of("a.csv", source, update=Update(only=("note",)))
    assert result == source.replace("old", "oldo")


def test_rows_of_numbers_stay():
    source = "cat,dog\r\n1,2\r\n\r\n3.5,1\r\nold,4\r\n5,6"
    first = translated("a.csv", source).data
    assert first.decode() == "cato,dogo\r\n1,2\r\n\r\n3.5,1\r\noldo,4\r\n5,6"
    assert translated("a.csv", source, existing=first).data == first


def test_commas_in_a_table_with_semicolons_are_text():
    assert text_of("a.csv", "cat;dog\nred, big;1,5\n") == 'cato;dogo\n"redo, bigo";1,5\n'
    assert text_of("a.csv", "cat\nred; big\nold\n") == 'cato\n"redo; bigo"\noldo\n'


def test_a_quotation_mark_in_tsv_may_be_text():
    assert (
        text_of("a.tsv", '1\t"no" he said\n2\tso "big"\n')
        == '1\t"""noo"" heo saido"\n2\tsoo "bigo"\n'
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_excel_can_read_the_result_of_what_it_saved(encoding):
    result = translated("a.csv", "für;1\r\n".encode(encoding)).data
    assert result == codecs.BOM_UTF8 + "füro;1\r\n".encode()


@pytest.mark.parametrize("words", ["=A1", "+Cmd", "-2+A3", "@SUM(A1)"])
def test_a_translation_never_becomes_a_formula(words):
    assert text_of("a.csv", "1,Cat\n", Model(says(words))) == f"1,'{words}\n"


def test_a_dash_that_the_cell_had_needs_no_apostrophe():
    assert text_of("a.csv", "1,- cat\n") == "1,- cato\n"


def test_a_quote_that_never_ends_is_refused_with_its_line():
    with pytest.raises(UnsupportedFileError, match="line 2"):
        translated("a.csv", 'a,b\n1,"cat\n2,dog\n')


def test_a_label_in_every_row_costs_no_memory_of_its_own():
    data = ("day,side\n" + "2024-01-01T10:00:00Z,north side\n" * 5000).encode()
    file = FilePass("a.csv", "de")
    BY_NAME["CSV"].filter(file, b"warm,up")
    tracemalloc.start()
    BY_NAME["CSV"].filter(file, data)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * len(data)
