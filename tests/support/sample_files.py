"""A sample of each kind of file, a reader for it that is not ours, and a way to translate it.

Every sample holds `SENTENCE`, cut up in the way that its kind allows.
"""

import csv
import io
import json
import plistlib
import re
import subprocess
import zipfile
from collections.abc import Callable
from html import unescape
from shutil import which
from typing import NamedTuple
from xml.etree import ElementTree

import docx
import javaproperties
import openpyxl
import polib
import pptx
import pysubs2
import pytest
import yaml
from markdown_it import MarkdownIt

from tests.support.pdf_files import page_texts, sentence_as_pdf
from tests.support.word_model import Model
from translator_server.files.translation import FileTranslation, ModelAccess
from translator_server.messages import Item
from translator_server.registry.routing import Route

SENTENCE = "The invoice für you is overdue."
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
OPEN_DOCUMENT = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [
        *((name, name) for name in ("office", "text", "style", "table")),
        ("draw", "drawing"),
        ("fo", "xsl-fo-compatible"),
    ]
)


def models_of(model):
    """Route everything to one stand-in model, whose default target is German."""
    return ModelAccess(
        route=lambda item: Route((), "en", item.target or "de"),
        stream=lambda items: model.pieces(*items),
    )


def translated(name, data, model=None, target="de", **options):
    """By default, the model adds an "o" to each word."""
    models = models_of(model or Model())
    data = data.encode() if isinstance(data, str) else data
    return FileTranslation(name, data, Item("", target=target), models, **options).translate()


def text_of(name, data, model=None, **options):
    return translated(name, data, model, **options).data.decode()


def run_program(*command, package):
    if not which(command[0]):
        pytest.skip(f"needs {command[0]}, from the package {package}")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def zipped(contents):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in contents.items():
            packing = zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED
            archive.writestr(name, content, packing)
    return output.getvalue()


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def saved(document):
    output = io.BytesIO()
    document.save(output)
    return output.getvalue()


def word_file(body, **other_members):
    document = f"<w:document {WORD}><w:body>{body}</w:body></w:document>"
    others = {f"word/{name}.xml": xml for name, xml in other_members.items()}
    return zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": document, **others})


def open_document(kind, body, styles=""):
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    content = (
        f'<office:document-content {OPEN_DOCUMENT} office:version="1.2">'
        f"<office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
        "</office:document-content>"
    )
    manifest = (
        '<m:manifest xmlns:m="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0">'
        f'<m:file-entry m:full-path="/" m:media-type="{media_type}"/>'
        '<m:file-entry m:full-path="content.xml" m:media-type="text/xml"/></m:manifest>'
    )
    return zipped(
        {"mimetype": media_type, "content.xml": content, "META-INF/manifest.xml": manifest}
    )


def book(chapter, **other_members):
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf" xml:lang="en">'
        '<metadata xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>Accounts</dc:title>'
        "<dc:creator>Anna</dc:creator><dc:language>en</dc:language></metadata><manifest>"
        '<item href="text/chapter%201.xhtml" media-type="application/xhtml+xml"/>'
        '<item href="toc.ncx" media-type="application/x-dtbncx+xml"/></manifest></package>'
    )
    container = '<container><rootfile full-path="book/package.opf"/></container>'
    contents = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": container,
        "book/package.opf": package,
        "book/toc.ncx": "<ncx><navLabel><text>First chapter</text></navLabel></ncx>",
        "book/text/chapter 1.xhtml": f'<html lang="en"><body>{chapter}</body></html>',
        "book/style.css": "p { color: red }",
    }
    return zipped(contents | other_members)


def xliff_1(units, target_language=""):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">\n'
        f'<file original="a" source-language="en"{target_language}><body>\n'
        f"{units}\n</body></file></xliff>\n"
    )


def xliff_2(units):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">\n'
        f'<file id="f">\n{units}\n</file></xliff>\n'
    )


def android(strings):
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        '<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">\n'
        f"{strings}\n</resources>\n"
    )


def qt(messages, language="de"):
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n<!DOCTYPE TS>\n'
        f'<TS version="2.1" language="{language}">\n'
        f"<context>\n    <name>Main</name>\n    {messages}\n</context>\n</TS>\n"
    )


def xcstrings(strings):
    catalogue = {"sourceLanguage": "en", "strings": strings, "version": "1.0"}
    return json.dumps(catalogue, ensure_ascii=False, indent=2, separators=(",", " : "))


def stringsdict(text="%#@n@", **forms):
    rule = {
        "NSStringFormatSpecTypeKey": "NSStringPluralRuleType",
        "NSStringFormatValueTypeKey": "d",
    }
    string = {"NSStringLocalizedFormatKey": text} | ({"n": rule | forms} if forms else {})
    return plistlib.dumps({"due": string}, sort_keys=False).decode()


def _add_runs(add_run):
    for text in ("The invoi", "ce für you is ", "overdue", "."):
        add_run(text).font.bold = True if text == "overdue" else None


def _docx():
    document = docx.Document()
    _add_runs(document.add_paragraph().add_run)
    # The template's thumbnail and unused styles would only slow the tests down.
    return zipped(members(saved(document)) | {"word/stylesWithEffects.xml": "<styles/>"})


def _pptx():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[5])

    def add_run(text):
        run = slide.shapes.title.text_frame.paragraphs[0].add_run()
        run.text = text
        return run

    _add_runs(add_run)
    return saved(presentation)


def _xlsx():
    workbook = openpyxl.Workbook()
    workbook.active.append([SENTENCE, 12, "=B1*2"])
    return saved(workbook)


def _xml_text(xml, *names):
    elements = ElementTree.fromstring(xml).iter()
    return " ".join("".join(e.itertext()) for e in elements if e.tag.rpartition("}")[2] in names)


def _read_open_document(data):
    return _xml_text(members(data)["content.xml"], "p")


def _read_subtitles(data):
    # pysubs2 takes a backslash and any angle brackets for codes, so only the cues come from it.
    cues = pysubs2.SSAFile.from_string(data.decode(), keep_unknown_html_tags=True)
    assert [(cue.start, cue.end) for cue in cues] == [(1000, 2000), (2000, 3500)]
    return " ".join(cue.text.replace(r"\N", " ") for cue in cues)


def _read_android(data):
    text = _xml_text(data, "string")
    assert not re.search(r"""(?<!\\)['"]""", text)
    return re.sub(r"\\(.)", r"\1", text)


def _read_xcstrings(data):
    (string,) = json.loads(data)["strings"].values()
    (localization,) = string["localizations"].values()
    return localization["stringUnit"]["value"]


def _read_table(data, delimiter):
    """A spreadsheet shows no apostrophe before a cell, and takes what follows it for text."""
    (_, cell), *_ = list(csv.reader(io.StringIO(data.decode("utf-8-sig")), delimiter=delimiter))[1:]
    assert not cell.startswith("=")
    return cell.removeprefix("'")


def _read_markdown(data):
    return _xml_text(MarkdownIt().render(data.decode()), "p")


class Sample(NamedTuple):
    name: str
    data: bytes
    # This returns the file's text, or for PO and XLIFF that of its targets.
    read: Callable[[bytes], str]

    @property
    def is_zip(self):
        return self.data.startswith(b"PK")

    @property
    def is_text(self):
        return not self.data.startswith((b"PK", b"%PDF"))


_BOLD = (
    '<style:style style:name="T1" style:family="text">'
    '<style:text-properties fo:font-weight="bold"/></style:style>'
)
_PARAGRAPH = (
    "<text:p>The invoi<text:span>ce für you</text:span> is "
    '<text:span text:style-name="T1">overdue</text:span>.</text:p>'
)
_SLIDE = (
    f"<draw:page><draw:frame><draw:text-box>{_PARAGRAPH}</draw:text-box></draw:frame></draw:page>"
)
_SHEET = (
    '<table:table><table:table-row><table:table-cell office:value-type="string">'
    f"{_PARAGRAPH}</table:table-cell></table:table-row></table:table>"
)
_MARKUP = "The invoice für you is <b>overdue</b>."
_CUES = (
    "1\n00:00:01{0}000 --> 00:00:02{0}000\nThe invoice\nfür you\n\n"
    "2\n00:00:02{0}000 --> 00:00:03{0}500\nis overdue.\n"
)
_ASS = (
    "[Script Info]\nScriptType: v4.00+\n\n[V4+ Styles]\n\n[Events]\n"
    "Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,The invoice\\Nfür you\n"
    "Dialogue: 0,0:00:02.00,0:00:03.50,Default,,0,0,0,,is overdue.\n"
)
_PO = (
    'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\n'
    '#: app.py:1\nmsgid ""\n"The invoi"\n"ce für you is overdue."\nmsgstr ""\n'
)
_UNIT = (
    '<trans-unit id="1"><source>The invoice für you is <g id="b">overdue</g>.</source></trans-unit>'
)
_JSON = f'{{\n  "due": "{SENTENCE}"\n}}\n'


def _sample(name, data, read):
    return Sample(name, data.encode() if isinstance(data, str) else data, read)


# The keys are the names in the table of kinds.
SAMPLES = {
    "docx": _sample("a.docx", _docx(), lambda d: docx.Document(io.BytesIO(d)).paragraphs[0].text),
    "pptx": _sample(
        "a.pptx", _pptx(), lambda d: pptx.Presentation(io.BytesIO(d)).slides[0].shapes.title.text
    ),
    "xlsx": _sample(
        "a.xlsx", _xlsx(), lambda d: openpyxl.load_workbook(io.BytesIO(d)).active["A1"].value
    ),
    "odt": _sample("a.odt", open_document("text", _PARAGRAPH, _BOLD), _read_open_document),
    "odp": _sample("a.odp", open_document("presentation", _SLIDE, _BOLD), _read_open_document),
    "ods": _sample("a.ods", open_document("spreadsheet", _SHEET, _BOLD), _read_open_document),
    "epub": _sample(
        "a.epub",
        book(f"<p>{_MARKUP}</p>"),
        lambda d: _xml_text(members(d)["book/text/chapter 1.xhtml"], "p"),
    ),
    "PDF": _sample("a.pdf", sentence_as_pdf(SENTENCE), lambda d: page_texts(d)[0]),
    "WebVTT": _sample(
        "a.vtt", "WEBVTT\n\n" + _CUES.format("."), lambda d: unescape(_read_subtitles(d))
    ),
    "SubRip": _sample("a.srt", _CUES.format(","), _read_subtitles),
    "ASS": _sample("a.ass", _ASS, _read_subtitles),
    "PO": _sample("a.po", _PO, lambda d: polib.pofile(d.decode())[0].msgstr),
    "XLIFF": _sample("a.xlf", xliff_1(_UNIT), lambda d: _xml_text(d, "target")),
    "Qt": _sample(
        "a.ts",
        qt(f"<message><source>{SENTENCE}</source><translation/></message>", language=""),
        lambda d: _xml_text(d, "translation"),
    ),
    "xcstrings": _sample("a.xcstrings", xcstrings({SENTENCE: {}}), _read_xcstrings),
    "JSON": _sample("a.json", _JSON, lambda d: json.loads(d)["due"]),
    "ARB": _sample("a.arb", _JSON, lambda d: json.loads(d)["due"]),
    "Android": _sample(
        "strings.xml", android(f'<string name="due">{_MARKUP}</string>'), _read_android
    ),
    "strings": _sample(
        "a.strings", f'/* A note. */\n"due" = "{SENTENCE}";\n', lambda d: json.loads(d[22:-2])
    ),
    "stringsdict": _sample(
        "a.stringsdict",
        stringsdict(SENTENCE),
        lambda d: plistlib.loads(d)["due"]["NSStringLocalizedFormatKey"],
    ),
    "YAML": _sample("a.yml", f"# A note.\ndue: {SENTENCE}\n", lambda d: yaml.safe_load(d)["due"]),
    "properties": _sample(
        "a.properties",
        f"# A note.\ndue={SENTENCE}\n",
        lambda d: javaproperties.loads(d.decode())["due"],
    ),
    "resx": _sample(
        "a.resx",
        f'<root>\n<data name="due"><value>{SENTENCE}</value></data>\n</root>\n',
        lambda d: _xml_text(d, "value"),
    ),
    "CSV": _sample("a.csv", f"#,2024\n1,{SENTENCE}\n", lambda d: _read_table(d, ",")),
    "TSV": _sample("a.tsv", f"#\t2024\n1\t{SENTENCE}\n", lambda d: _read_table(d, "\t")),
    "html": _sample("a.html", f"<div>\n<p>{_MARKUP}</p>\n</div>\n", lambda d: _xml_text(d, "p")),
    "xml": _sample("a.xml", f"<a>\n<p>{_MARKUP}</p>\n</a>\n", lambda d: _xml_text(d, "p")),
    "markdown": _sample("a.md", "The invoice für you is **overdue**.\n", _read_markdown),
    "text": _sample("a.txt", f"{SENTENCE}\n", lambda d: d.decode().strip()),
}
