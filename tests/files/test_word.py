"""Word's runs, fields and notes. A result is shown with `*` around bold, and codes as `[name]`."""

import io
from xml.etree import ElementTree

import docx
import pytest

from tests.support.sample_files import WORD, members, saved, translated, word_file
from tests.support.word_model import Model, Tokenizer, backwards, says

BOLD = "<w:rPr><w:b/></w:rPr>"


def run(text, properties=""):
    return f'<w:r>{properties}<w:t xml:space="preserve">{text}</w:t></w:r>'


def step(name):
    return f'<w:r><w:fldChar w:fldCharType="{name}"/></w:r>'


def field_start(instruction):
    return f"{step('begin')}<w:r><w:instrText>{instruction}</w:instrText></w:r>{step('separate')}"


def field(instruction, result):
    return field_start(instruction) + run(result) + step("end")


def shown(element):
    name = element.tag.rpartition("}")[2]
    inside = (element.text or "") + "".join(map(shown, element))
    if name in ("rPr", "pPr"):
        return ""
    bold = element.find("{*}rPr/{*}b")
    if name == "r" and bold is not None and not bold.attrib:
        return f"*{inside}*"
    if name in ("document", "body", "r", "t"):
        return inside
    if name == "p":
        return f"{inside}¶"
    name = element.get(next((key for key in element.attrib if "fldChar" in key), ""), name)
    return f"[{name} {inside}]" if inside else f"[{name}]"


def translate(*paragraphs, model=None):
    body = "".join(f"<w:p>{paragraph}</w:p>" for paragraph in paragraphs)
    data = translated("a.docx", word_file(body), model).data
    return shown(ElementTree.fromstring(members(data)["word/document.xml"])).removesuffix("¶")


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (run("one ") + run("tw", BOLD) + run("o", BOLD) + run(" six"), "sixo *twoo* oneo"),
        (
            run("one ")
            + f"<w:hyperlink>{run('two ')}{run('ten', BOLD)}</w:hyperlink>"
            + run(" six"),
            "sixo [hyperlink *teno* twoo] oneo",
        ),
        (
            run("one two") + "<w:r><w:footnoteReference/></w:r>" + run(" six ten"),
            "teno sixo twoo[footnoteReference] oneo",
        ),
        (
            run("one ") + field("REF a", "two words") + run(" six"),
            "sixo [begin][instrText REF a][separate]wordso twoo[end] oneo",
        ),
        (
            run("one ") + field("HYPERLINK a", "two ten") + run(" six"),
            "sixo [begin][instrText HYPERLINK a][separate]teno twoo[end] oneo",
        ),
        (
            run("one ") + f'<w:fldSimple w:instr="TITLE">{run("two")}</w:fldSimple>' + run(" six"),
            "sixo [fldSimple two] oneo",
        ),
        (
            run("one ") + f"<w:sdt><w:sdtContent>{run('two')}</w:sdtContent></w:sdt>" + run(" six"),
            "sixo [sdt [sdtContent twoo]] oneo",
        ),
        (run("one two") + "<w:r><w:tab/><w:t>six ten</w:t></w:r>", "twoo oneo[tab]teno sixo"),
    ],
    ids=["bold", "link", "note", "field", "link field", "simple field", "control", "tab"],
)
def test_codes_follow_their_words(paragraph, expected):
    assert translate(paragraph, model=Model(backwards)) == expected


def test_a_field_whose_result_starts_in_an_insertion_repeats_no_text():
    start = step("begin") + "<w:r><w:instrText>HYPERLINK a</w:instrText></w:r>"
    inserted = f"<w:ins>{step('separate')}{run('ten')}</w:ins>"
    result = translate(run("one ") + run("two ", BOLD) + start + inserted + step("end"))
    assert [result.count(each) for each in ("one", "two", "ten", "[begin]", "[end]")] == [1] * 5


@pytest.mark.parametrize(
    "plain", ["", '<w:b w:val="0"/>', '<w:lang w:val="en-GB" w:eastAsia="en-GB"/>']
)
@pytest.mark.parametrize("bold", ["two", "two ten nine eleven"])
def test_the_plain_text_is_the_ordinary_one_however_it_is_written(plain, bold):
    def adds_a_word(tokens):
        return [*enumerate(tokens), (len(tokens) - 1, "▁new")]

    plain = f"<w:rPr>{plain}</w:rPr>"
    paragraph = run("One ", plain) + run(bold, BOLD) + run(" six", plain)
    assert translate(paragraph, model=Model(adds_a_word)) == f"One *{bold}* six new"


def test_what_does_not_show_does_not_split_a_word():
    language = '<w:rPr><w:rFonts w:hint="cs"/><w:lang w:val="en-GB"/></w:rPr>'
    paragraph = run("The in") + "<w:proofErr/>" + run("voi", language)
    paragraph += "<w:r><w:lastRenderedPageBreak/><w:softHyphen/><w:t>ce</w:t></w:r>"
    assert translate(paragraph) == "Theo invoiceo"


def test_deleted_and_hidden_text_and_formulas_stay_and_are_not_read():
    math = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    paragraph = (
        run("It is")
        + "<w:del><w:r><w:delText> not</w:delText></w:r></w:del>"
        + f"<w:ins>{run(' now')}</w:ins>"
        + run(" unseen", "<w:rPr><w:vanish/></w:rPr>")
        + run(" about ")
        + f"<m:oMath {math}><m:r><m:t>sin x</m:t></m:r></m:oMath>"
    )
    model = Model()
    result = translate(paragraph, model=model)
    assert Tokenizer().decode(model.calls[0][0].tokens[1:-1]) == "It is now about X1"
    assert result == "Ito iso[del [delText  not]] [ins nowo] unseen abouto [oMath sin x]"


def test_a_range_never_ends_before_it_starts():
    paragraph = (
        run("one ", BOLD) + "<w:bookmarkStart/>" + run("two", BOLD) + run(" six ten and")
        + "<w:bookmarkEnd/>" + run(" more words")
    )  # fmt: skip
    result = translate(paragraph, model=Model(backwards))
    assert result.index("[bookmarkStart]") < result.index("[bookmarkEnd]")


def test_a_field_over_several_paragraphs():
    contents = field_start("TOC") + run("First") + "<w:r><w:tab/></w:r>" + field("PAGEREF a", "ii")
    assert translate(contents, run("Second") + step("end")) == (
        "[begin][instrText TOC][separate]Firsto[tab][begin][instrText PAGEREF a][separate]ii[end]¶"
        "Secondo[end]"
    )
    sources = field_start("BIBLIOGRAPHY") + run("First")
    assert translate(sources, run("Second"), step("end") + run("After")) == (
        "[begin][instrText BIBLIOGRAPHY][separate]First¶Second¶[end]Aftero"
    )


def test_a_field_that_never_ends_is_reported():
    data = word_file(f"<w:p>{step('begin')}{run('one')}</w:p>")
    (warning,) = translated("a.docx", data).warnings
    assert "never ends" in warning.message


def test_a_text_box_is_translated_inside_its_paragraph():
    box = f"<w:r><w:pict><w:txbxContent><w:p>{run('in box')}</w:p></w:txbxContent></w:pict></w:r>"
    assert translate(box + run("outside")) == "[pict [txbxContent ino boxo¶]]outsideo"


def test_headers_footers_tables_comments_and_notes():
    document = docx.Document()
    section = document.sections[0]
    section.header.paragraphs[0].text = "top"
    section.footer.paragraphs[0].text = "bottom"
    document.add_table(1, 1).cell(0, 0).text = "cell"
    document.add_comment(document.add_paragraph("body").runs, "remark")
    result = docx.Document(io.BytesIO(translated("a.docx", saved(document)).data))
    section = result.sections[0]
    assert [section.header.paragraphs[0].text, section.footer.paragraphs[0].text] == [
        "topo",
        "bottomo",
    ]
    assert result.tables[0].cell(0, 0).text == "cello"
    assert [comment.text for comment in result.comments] == ["remarko"]

    notes = (
        f"<w:footnotes {WORD}><w:p><w:r><w:footnoteRef/></w:r>{run(' note')}</w:p></w:footnotes>"
    )
    data = translated("a.docx", word_file("", footnotes=notes)).data
    assert b"> noteo<" in members(data)["word/footnotes.xml"]


def test_the_files_own_prefix_is_used():
    contents = members(word_file(f"<w:p>{run('one')}</w:p>"))
    xml = contents["word/document.xml"].decode().replace("w:", "ns0:").replace(":w=", ":ns0=")
    data = translated("a.docx", word_file("", document=xml)).data
    assert shown(ElementTree.fromstring(members(data)["word/document.xml"])) == "oneo¶"


def test_the_font_that_word_sets_around_equations_cuts_no_word():
    font = '<w:rPr><w:rFonts w:eastAsiaTheme="minorEastAsia"/></w:rPr>'
    body = f"<w:p>{run('one gr', font)}{run('oup')}</w:p>"
    result = members(translated("a.docx", word_file(body)).data)["word/document.xml"]
    assert b">oneo groupo<" in result


def document_xml(body, model=None, target="de", **others):
    data = translated("a.docx", word_file(body, **others), model, target).data
    return members(data)["word/document.xml"].decode()


@pytest.mark.parametrize("name", ["bookmark", "commentRange"])
def test_a_range_stays_around_its_words(name):
    start, end = (f'<w:{name}{edge} w:id="1"/>' for edge in ("Start", "End"))
    result = translate(
        run("one ") + start + run("two ten") + end + run(" six"), model=Model(backwards)
    )
    assert result == f"sixo [{name}Start]teno twoo[{name}End] oneo"


def test_a_reference_to_a_bare_number_stays():
    simple = f'<w:fldSimple w:instr=" REF a ">{run("Table 1")}</w:fldSimple>'
    assert translate(simple + run(" in ") + field("REF a \\r", "(iv)")) == (
        "[fldSimple Tableo 1] ino [begin][instrText REF a \\r][separate](iv)[end]"
    )


def test_a_reference_shows_the_words_that_its_bookmark_got():
    def by_context(tokens):
        word = "▁Tabelle" if ":" in tokens else "▁Tisch"
        return [(i, word if token == "▁Table" else token) for i, token in enumerate(tokens)]

    caption = f'<w:bookmarkStart w:id="1" w:name="a"/>{run("Table 1")}<w:bookmarkEnd w:id="1"/>'
    result = translate(
        field("REF a \\h", "Table 1"), caption + run(": Costs"), model=Model(by_context)
    )
    assert "[separate]Tabelle 1[end]" in result and "Tisch" not in result


COURIER = '<w:rPr><w:rFonts w:ascii="Courier New"/></w:rPr>'


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (run("Run ") + run("make all", COURIER), "Runo make all"),
        (
            run("Run ") + run("make all", '<w:rPr><w:rStyle w:val="HTMLCode"/></w:rPr>'),
            "Runo make all",
        ),
        (run("Total = price + tax", COURIER), "Total = price + tax"),
        (run("git pull", COURIER), "git pull"),
        (run("git pull", COURIER.replace("Courier New", "Arial Unicode MS")), "gito pullo"),
        (run("She opens the door(s).", COURIER), "Sheo openso theo dooro(so)."),
        ('<w:pPr><w:pStyle w:val="Mine"/></w:pPr>' + run("Print it."), "Print it."),
    ],
    ids=[
        "font",
        "run's style",
        "formula",
        "command",
        "other font",
        "typewriter",
        "inherited style",
    ],
)
def test_code_stays(paragraph, expected):
    styles = (
        f'<w:styles {WORD}><w:style w:styleId="Mine"><w:basedOn w:val="a1"/></w:style>'
        '<w:style w:styleId="a1"><w:name w:val="Source Code"/></w:style></w:styles>'
    )
    xml = document_xml(f"<w:p>{paragraph}</w:p>", styles=styles)
    assert shown(ElementTree.fromstring(xml)) == f"{expected}¶"


def lines(*texts, font=COURIER):
    return "".join(f"<w:p>{run(text, font)}</w:p>" for text in texts)


SCREENPLAY = ("FADE IN", "ANNA", "She opens the door, and looks at him.", "cut to black", "we see;")


@pytest.mark.parametrize("default", [False, True])
def test_a_screenplay_in_courier_is_translated_whole(default):
    styles = f"<w:styles {WORD}><w:rPrDefault>{COURIER * default}</w:rPrDefault></w:styles>"
    body = lines("Draft", font="") + lines(*SCREENPLAY[:2])
    body += lines(*SCREENPLAY[2:], font="" if default else COURIER)
    result = translated("a.docx", word_file(body, styles=styles))
    xml = members(result.data)["word/document.xml"].decode()
    assert not [text for text in SCREENPLAY if f">{text}<" in xml] and not result.warnings


def test_code_is_not_turned_to_the_right():
    body = lines("Type this", font="") + lines("End If")
    assert lines("End If") in document_xml(body, Model(says("לכו")), "he")


def test_a_document_turns_to_the_right_and_back():
    body = (
        "<w:tbl><w:tblPr>{table}<w:tblW/></w:tblPr><w:tr><w:tc><w:p><w:pPr><w:keepNext/>{paragraph}"
        '<w:jc w:val="left"/></w:pPr>{runs}</w:p></w:tc></w:tr></w:tbl>'
        "<w:sectPr><w:pgSz/>{paragraph}<w:docGrid/></w:sectPr>"
    )
    english = body.format(table="", paragraph="", runs=run("Go", BOLD))
    bold = "<w:rPr><w:b/><w:bCs/>{}</w:rPr>"
    runs = run("לכו אל העיר ", bold.format("<w:rtl/>")) + run("New York", bold.format(""))
    hebrew = body.format(table="<w:bidiVisual/>", paragraph="<w:bidi/>", runs=runs)
    assert hebrew in document_xml(english, Model(says("לכו אל העיר New York")), "he")
    turned_back = document_xml(hebrew, target="en")
    assert "Newo Yorko" in turned_back and "bidi" not in turned_back and "rtl" not in turned_back


@pytest.mark.parametrize(
    ("target", "expected"),
    [("pt", 'w:val="pt-BR"'), ("zh-Hant", 'w:val="zh-TW" w:eastAsia="zh-TW"')],
)
def test_the_default_proofing_language_is_the_targets(target, expected):
    styles = f"<w:styles {WORD}><w:rPrDefault><w:rPr/></w:rPrDefault></w:styles>"
    data = translated("a.docx", word_file(f"<w:p>{run('one')}</w:p>", styles=styles), None, target)
    assert f"<w:rPr><w:lang {expected}/></w:rPr>".encode() in members(data.data)["word/styles.xml"]
