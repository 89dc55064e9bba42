import io
import re

import openpyxl
import pptx
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table, TableColumn
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.sample_files import (
    SAMPLES,
    members,
    open_document,
    saved,
    translated,
    word_file,
    zipped,
)
from tests.support.word_model import Model, backwards, says
from translator_server.files.child import PassLimits

SVG = 'xmlns:s="urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0"'


def test_notes_tables_and_charts_of_a_slide_but_no_prompts():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[6])
    slide.shapes.add_table(1, 1, 0, 0, 100, 100).table.cell(0, 0).text = "one\vTwo"
    figures = CategoryChartData()
    figures.categories = ["east"]
    figures.add_series("sales", [1.5])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 100, 100, figures)
    slide.notes_slide.notes_text_frame.text = "speak up"

    data = translated("a.pptx", saved(presentation)).data
    slide = pptx.Presentation(io.BytesIO(data)).slides[0]
    assert slide.notes_slide.notes_text_frame.text == "speako upo"
    assert slide.shapes[0].table.cell(0, 0).text == "oneo\vTwoo"
    plot = slide.shapes[1].chart.plots[0]
    assert [*plot.categories, plot.series[0].name, *plot.series[0].values] == [
        "easto",
        "saleso",
        1.5,
    ]
    workbook = io.BytesIO(slide.shapes[1].chart.part.chart_workbook.xlsx_part.blob)
    assert list(openpyxl.load_workbook(workbook).active.values) == [
        (None, "saleso"),
        ("easto", 1.5),
    ]
    assert b"Click to edit Master title style" in members(data)["ppt/slideMasters/slideMaster1.xml"]


def test_a_charts_workbook_that_cannot_be_read_stays_with_a_warning():
    name = "word/embeddings/a.xlsx"
    links = {"word/charts/_rels/chart1.xml.rels": '<a Target="../embeddings/a.xlsx"/>', name: "?"}
    result = translated("a.docx", zipped(members(SAMPLES["docx"].data) | links))
    assert [(each.code, each.member) for each in result.warnings] == [("untranslated", name)]
    assert members(result.data)[name] == b"?"


@pytest.mark.parametrize(
    ("name", "wrap", "picture"),
    [
        (
            "a.docx",
            lambda xml: word_file(
                f"<w:p><w:r><w:t>see</w:t><w:drawing>{xml}</w:drawing></w:r></w:p>"
            ),
            '<docPr name="Picture 1" title="{}" descr="{}&#10;&#10;&quot;{}&quot;"/>',
        ),
        (
            "a.odt",
            lambda xml: open_document(
                "text", f"<text:p>see<draw:frame>{xml}</draw:frame></text:p>"
            ),
            f"<s:title {SVG}>{{}}</s:title><s:desc {SVG}>{{}} {{}}</s:desc>",
        ),
    ],
    ids=["Office", "OpenDocument"],
)
def test_a_pictures_alternative_text_is_translated(name, wrap, picture):
    result = translated(name, wrap(picture.format("duck", "red", "Big"))).data
    assert picture.format("ducko", "redo", "Bigo").encode() in b"".join(members(result).values())


@pytest.mark.parametrize(("cell_type", "is_recalculated"), [("str", True), ("n", False)])
def test_excel_is_told_to_recalculate_a_formula_that_shows_text(cell_type, is_recalculated):
    cells = f'<c><is><t>one</t></is></c><c t="{cell_type}"><f>A1</f><v>one</v></c>'
    source = {
        "[Content_Types].xml": "<Types/>",
        "xl/workbook.xml": '<workbook><calcPr calcId="191029"/></workbook>',
        "xl/worksheets/sheet1.xml": f"<worksheet><row>{cells}</row></worksheet>",
    }
    workbook = members(translated("a.xlsx", zipped(source)).data)["xl/workbook.xml"]
    assert (b'fullCalcOnLoad="1"' in workbook) == is_recalculated


def sheet_of(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def translate_sheet(sheet, model=None):
    result = translated("a.xlsx", saved(sheet.parent), model)
    return openpyxl.load_workbook(io.BytesIO(result.data), rich_text=True).active, result


def test_a_sheet_keeps_its_numbers_formulas_name_and_chart():
    rich = CellRichText("one ", TextBlock(InlineFont(b=True), "two"), " six")
    sheet = sheet_of([rich, 2, '=IF(B1>1,"big one","small one")', "first line\nSecond"])
    sheet["B1"].comment = Comment("a remark", "Anna")
    sheet.oddFooter.center.text = "Page &P && more"
    chart = BarChart()
    chart.add_data(Reference(sheet, 2, 1))
    chart.title = "the sales"
    sheet.add_chart(chart)

    sheet, result = translate_sheet(sheet, Model(backwards))
    assert [str(block) for block in sheet["A1"].value] == ["sixo ", "twoo", " oneo"]
    assert sheet["A1"].value[1].font.b
    assert [cell.value for cell in sheet[1][1:]] == [
        2,
        '=IF(B1>1,"big one","small one")',
        "lineo firsto\nSecondo",
    ]
    assert (sheet.title, sheet["B1"].comment.text) == ("Sheet", "remarko ao")
    assert all(piece in sheet.oddFooter.center.text for piece in ("Pageo", "&P", "&&", "Moreo"))
    assert b"saleso theo" in members(result.data)["xl/charts/chart1.xml"]


def test_a_cell_never_becomes_a_formula():
    sheet, _ = translate_sheet(sheet_of(["total"]), Model(says("=SUM(B1)")))
    assert (sheet["A1"].value, sheet["A1"].data_type) == ("=SUM(B1)", "s")


def test_a_text_that_a_formula_or_a_list_names_stays_with_a_warning():
    sheet = sheet_of(["Open", "red", "other", '=COUNTIF(A1:C1,"<>open")'])
    sheet.add_data_validation(DataValidation("list", '"red,green"', sqref="B1"))
    sheet, result = translate_sheet(sheet)
    assert [cell.value for cell in sheet[1][:3]] == ["Open", "red", "othero"]
    assert [warning.text for warning in result.warnings] == ["Open", "red"]


def test_a_tables_columns_are_renamed_with_their_headings():
    def headings(model):
        sheet = sheet_of(["name", "town", "price"], ["a", "b", 1], ["=SUM(Sales[price])"])
        sheet.add_table(Table(displayName="Sales", ref="A1:C2"))
        sheet, _ = translate_sheet(sheet, model)
        assert sheet.tables["Sales"].column_names == [cell.value for cell in sheet[1]]
        return sheet.tables["Sales"].column_names

    assert headings(Model()) == ["nameo", "towno", "price"]
    assert headings(Model(says("Ort"))) == ["Ort", "town", "price"]


@pytest.mark.parametrize(
    "formula",
    [
        '=COUNTIF(A:A,"paid*")',
        '=COUNTIF(A:A,"*"&"in full")',
        '=ISNUMBER(SEARCH("full",A1))',
        '=IF(LEFT(A1,1)="P","on","no")',
        '=IF(RIGHT(A1,1)="l",1,0)',
        '=SUBSTITUTE(A1,"full","soon")',
        '=COUNTIF(A:A,$C$1&"*")',
        "=FIND(C1,A1)",
        "=FIND(LOWER(TRIM(C1)),A1)",
        '=COUNTIF(A:A,CONCATENATE(C1,"*"))',
        "=COUNTIF(A:A,D1)",
        "=SUMPRODUCT(COUNTIF(A:A,D1:D2))",
        "=SUMPRODUCT(--ISNUMBER(SEARCH($C$1:$C$99,A1)))",
    ],
)
def test_a_text_that_a_formula_finds_by_a_part_stays(formula):
    sheet, _ = translate_sheet(sheet_of(["Paid in full", "Due soon", "Paid", "P*l", formula]))
    assert (sheet["A1"].value, sheet["B1"].value) == ("Paid in full", "Dueo soono")


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        ("Sheet", '=INDIRECT(A1&"!B2")'),
        ("Red wine", '=INDIRECT(SUBSTITUTE(A2," ","_"))'),
        ("March", '=DATEVALUE("1 "&A1)'),
        ("Open", "=COUNTIF(C:C,A1)"),
    ],
)
def test_a_text_that_a_formula_reads_as_a_name_or_in_any_case_stays(text, formula):
    sheet = sheet_of([text, "Due soon", "open", formula])
    sheet.parent.defined_names.add(DefinedName("Red_wine", attr_text="Sheet!$B$1"))
    sheet, _ = translate_sheet(sheet)
    assert (sheet["A1"].value, sheet["B1"].value) == (text, "Dueo soono")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("=COUNTIF(A1:A2,A3)", ["big", "grande", "big"]),
        ("=SUMPRODUCT(--(A1:A2=A3))", ["big", "grande", "big"]),
        ('=COUNTIF(A1:A3,"g*")', ["big", "large", "big"]),
        ("=COUNTA(A1:A3)", ["grande"] * 3),
    ],
)
@pytest.mark.parametrize(
    "large", ["large", CellRichText("lar", TextBlock(InlineFont(b=True), "ge"))]
)
def test_a_formula_does_not_come_to_find_another_text(formula, expected, large):
    sheet = sheet_of(["big"], [large], ["big", formula])
    sheet, _ = translate_sheet(sheet, Model(says("grande")))
    assert [str(cell.value) for cell in sheet["A"]] == expected


def test_codes_stay_and_a_totals_label_follows_its_cell():
    rows = [["land", "item"], ["NO", "red shirt"], ["SE", "RED-XL"], ["dk", "hat"], ["Sum", None]]
    sheet = sheet_of(*rows)
    table = Table(displayName="Sales", ref="A1:B5", totalsRowCount=1)
    table.tableColumns = [
        TableColumn(1, name="land", totalsRowLabel="Sum"),
        TableColumn(2, name="item"),
    ]
    sheet.add_table(table)
    sheet, result = translate_sheet(sheet)
    assert list(sheet.iter_cols(values_only=True)) == [
        ("lando", "NO", "SE", "dk", "Sumo"),
        ("itemo", "redo shirto", "RED-XL", "hato", None),
    ]
    assert sheet.tables["Sales"].tableColumns[0].totalsRowLabel == "Sumo"
    assert not result.warnings


def test_a_validations_title_is_cut_to_what_excel_opens():
    sheet = sheet_of(["a"])
    texts = {"errorTitle": "not a number of any kind at all", "error": "One._x000a_Two."}
    sheet.add_data_validation(DataValidation("whole", sqref="A1", **texts))
    sheet, result = translate_sheet(sheet)
    (validation,) = sheet.data_validations.dataValidation
    assert validation.errorTitle == "noto ao numbero ofo anyo kindo …"
    assert validation.error == "Oneo._x000a_Twoo."
    assert [warning.code for warning in result.warnings] == ["truncated"]


@pytest.mark.parametrize("kind", ["xlsx", "ods"])
def test_a_sheets_numbers_take_no_memory(kind):
    def workbook(label):
        if kind == "xlsx":
            row = f'<row><c t="inlineStr"><is><t xml:space="preserve">{label}</t></is></c>'
            rows = (row + "<c><v>1234567.125</v></c>" * 100 + "</row>") * 15_000
            sheet = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
            return {"[Content_Types].xml": b"<Types/>", "xl/worksheets/a.xml": sheet.encode()}
        cell = '<table:table-cell office:value-type="{}"><text:p>{}</text:p></table:table-cell>'
        row = cell.format("string", label) + cell.format("float", 1) * 100
        table = f'<table:table table:name="a">{f"<table:table-row>{row}</table:table-row>" * 4000}'
        return members(open_document("spreadsheet", f"{table}</table:table>"))

    result = translated(f"a.{kind}", zipped(workbook("east")), limits=PassLimits(160 * 2**20))
    assert members(result.data) == workbook("easto")


def test_a_sheet_and_a_slide_turn_to_the_right():
    data = translated("a.xlsx", SAMPLES["xlsx"].data, target="ar").data
    assert openpyxl.load_workbook(io.BytesIO(data)).active.sheet_view.rightToLeft
    result = members(translated("a.pptx", SAMPLES["pptx"].data, target="ar").data)
    assert b'<a:pPr rtl="1"/>' in result["ppt/slides/slide1.xml"]
    master = result["ppt/slideMasters/slideMaster1.xml"]
    assert b'algn="r" defTabSz="457200" rtl="1"' in master and b'lang="en' not in master


@pytest.mark.parametrize(("words", "scale"), [(2, None), (8, "65000")])
def test_a_title_shrinks_only_if_it_outgrows_the_box_of_its_template(words, scale):
    model = Model(says(" ".join(f"Rechnung{letter}" for letter in "abcdefghijklmn"[:words])))
    slide = members(translated("a.pptx", SAMPLES["pptx"].data, model).data)["ppt/slides/slide1.xml"]
    assert re.findall('fontScale="(.*?)"', slide.decode()) == ([scale] if scale else [])
