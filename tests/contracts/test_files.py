"""What holds for every kind of file. Each result is read by a reader that is not ours."""

import io
import json
import random
import re
import zipfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest
from markdown_it import MarkdownIt

from benchmarks.real_firefox import PAIRS, model_folder
from tests.support.pdf_files import sentence_as_pdf
from tests.support.sample_files import SAMPLES, SENTENCE, members, run_program, translated, zipped
from tests.support.word_model import Model, Tokenizer, backwards, copy, says
from translator_server import TranslationServer
from translator_server.errors import UnsupportedFileError
from translator_server.files.identify import identify
from translator_server.files.kinds import BY_SUFFIX, KINDS
from translator_server.files.translation import FileTranslation, ModelAccess
from translator_server.messages import Call, Item

TRANSLATION = "Theo invoiceo füro youo iso overdueo."
PUBLIC_FOLDER = Path(__file__).parents[2].parent / "shared" / "data" / "files"
PUBLIC_FILES = [path for path in sorted(PUBLIC_FOLDER.glob("*/*")) if path.suffix in BY_SUFFIX]
OFFICE_KINDS = ("docx", "pptx", "xlsx", "odt", "odp", "ods")
# These kinds keep their sources, and gain translations beside them.
BILINGUAL = ("PO", "XLIFF")
IN_FRENCH = ("note.odt", "tracked_changes.odt")
FITS = ("noAutofit", "normAutofit", "spAutoFit")
BOOK_PAGES = (".opf", ".xhtml", ".ncx")
REWORDINGS = {
    "en-pt": {"f(ü|&#252;)r": "for"},
    "pt-en": {
        "The invoi": "A fatu",
        r"ce(\s|\\N)f(ü|&#252;)r you": r"ra\1para você",
        r"(?<=\s)is (?=[<*o])": "está ",
        "overdue": "atrasada",
    },
}

every_kind = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
zipped_kinds = pytest.mark.parametrize(
    "sample", [pytest.param(each, id=kind) for kind, each in SAMPLES.items() if each.is_zip]
)
text_kinds = pytest.mark.parametrize(
    "sample", [pytest.param(each, id=kind) for kind, each in SAMPLES.items() if each.is_text]
)
public_files = pytest.mark.parametrize(
    "path",
    PUBLIC_FILES or [pytest.param(None, marks=pytest.mark.skip(f"needs {PUBLIC_FOLDER}"))],
    ids=lambda path: path and path.name,
)


def test_every_kind_has_a_sample():
    found = [identify(sample.name, sample.data).name for sample in SAMPLES.values()]
    assert found == list(SAMPLES) == [kind.name for kind in KINDS]


@every_kind
def test_a_sentence_is_translated_whole(sample):
    model = Model()
    result = translated(sample.name, sample.data, model)
    seen = [Tokenizer().decode(sentence.tokens[1:-1]) for sentence in model.calls[0]]
    assert SENTENCE in seen
    assert sample.read(result.data) == TRANSLATION
    assert not result.warnings


@every_kind
def test_a_new_word_order_comes_through(sample):
    result = translated(sample.name, sample.data, Model(backwards))
    assert sample.read(result.data) == "Overdueo iso youo füro invoiceo Theo."


@every_kind
def test_whatever_the_model_writes_stays_text(sample):
    words = """=SUM(A1) l'eau "a" & b < c > d."""
    assert sample.read(translated(sample.name, sample.data, Model(says(words))).data) == words


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_model_that_copies_changes_nothing_and_its_warning_is_kept(kind):
    sample = SAMPLES[kind]
    result = translated(sample.name, sample.data, Model(copy), target="en")
    assert sample.read(result.data) == SENTENCE
    if sample.is_zip:
        assert members(result.data) == members(sample.data)
    elif kind in BILINGUAL:
        assert PAIR_READERS[Path(sample.name).suffix](result.data) == [(SENTENCE, SENTENCE)]
    elif kind in ("Qt", "xcstrings"):
        assert result.data.count(SENTENCE.encode()) == 2
    else:
        assert result.data == sample.data
    (warning,) = result.warnings
    assert warning.code == "untranslated"
    assert "The invoice" in warning.text
    assert bool(warning.line) == sample.is_text != bool(warning.member)


@zipped_kinds
def test_other_members_keep_their_bytes_order_and_packing(sample):
    def listing(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return [(each.filename, each.compress_type) for each in archive.infolist()]

    data = translated(sample.name, sample.data).data
    assert listing(data) == listing(sample.data)
    before, after = members(sample.data), members(data)
    changed = [name for name in before if before[name] != after[name]]
    assert any(b"The invoi" in before[name] for name in changed)
    text_or_language = rb'The invoi|Accounts|First chapter|"en-US"'
    assert all(re.search(text_or_language, before[name]) for name in changed)


@pytest.mark.parametrize(
    "kind", [*OFFICE_KINDS, "epub", "PDF", "WebVTT", "SubRip", "ASS", "PO", "XLIFF"]
)
def test_the_kind_shows_without_a_suffix(kind):
    assert identify("upload", SAMPLES[kind].data).name == kind


@text_kinds
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_another_encoding_gives_the_same_result(sample, encoding):
    result = translated(sample.name, sample.data.decode().encode(encoding))
    assert sample.read(result.data) == TRANSLATION
    # Excel needs a byte order mark, and Java may need escapes.
    unmarked = result.data.removeprefix(b"\xef\xbb\xbf" if sample.name.endswith("sv") else b"")
    assert unmarked.replace(rb"\u00fc", "ü".encode()) == translated(sample.name, sample.data).data
    assert not result.warnings


@text_kinds
def test_crlf_gives_the_same_result_with_crlf(sample):
    result = translated(sample.name, sample.data.replace(b"\n", b"\r\n"))
    assert result.data == translated(sample.name, sample.data).data.replace(b"\n", b"\r\n")


@every_kind
def test_damage_is_refused_clearly_or_does_no_harm(sample):
    """Any other exception fails the test."""
    chance = random.Random(sample.name)

    def damaged(data):
        start = chance.randrange(len(data))
        filler = chance.choice([b"", b"", b'"', b"<", b"\n", b"\\", b"{", data[start:][:30] * 2])
        return data[:start] + filler + data[start + chance.choice([0, 1, 5, 40, len(data)]) :]

    variants = [b"", *(damaged(sample.data) for _ in range(60 if sample.is_text else 10))]
    if sample.is_zip:
        contents = members(sample.data)
        name = next(name for name in contents if b"The invoi" in contents[name])
        variants += [zipped(contents | {name: damaged(contents[name])}) for _ in range(10)]
    results = []
    for data in variants:
        with suppress(UnsupportedFileError):
            results.append(translated(sample.name, data).data)
    # Damage inside the sentence, for one, does no harm.
    assert not sample.is_text or any(b"overdueo" in result for result in results)


@zipped_kinds
def test_a_cut_archive_is_called_damaged(sample):
    with pytest.raises(UnsupportedFileError, match=f"{sample.name} is damaged"):
        translated(sample.name, sample.data[:-30])


@pytest.mark.parametrize("kind", ["odt", "odp", "ods", "epub", "XLIFF", "Android", "xml"])
def test_no_entity_is_expanded_or_fetched(kind, tmp_path):
    (tmp_path / "private").write_text("private words")
    doctype = (
        f'<!DOCTYPE a [<!ENTITY file SYSTEM "{(tmp_path / "private").as_uri()}">'
        '<!ENTITY ha "ha ha"><!ENTITY laughs "&ha;&ha;&ha;">]>'
    ).encode()

    def with_entities(xml):
        if b"The invoi" not in xml:
            return xml
        root = re.search(rb"<\w", xml).start()
        return xml[:root] + doctype + xml[root:].replace(b"The invoi", b"The &file; &laughs; invoi")

    sample, model = SAMPLES[kind], Model()
    if sample.is_zip:
        data = zipped({name: with_entities(xml) for name, xml in members(sample.data).items()})
        written = b"".join(members(translated(sample.name, data, model).data).values())
    else:
        written = translated(sample.name, with_entities(sample.data), model).data
    content = written.replace(doctype, b"")
    assert b"overdueo" in content and b"&file;" in content and b"&laughs;" in content
    assert b"private" not in content and b"ha ha" not in content


def po_pairs(data):
    charset = "iso8859_15" if b"charset=ISO" in data else "utf-8-sig"
    entries = [entry for entry in polib.pofile(data.decode(charset)) if not entry.obsolete]
    return [(entry.msgid, entry.msgstr or entry.msgstr_plural.get(0, "")) for entry in entries]


def xliff_pairs(data):
    def text(side):
        return "" if side is None else "".join(side.itertext())

    units = [e for e in ElementTree.fromstring(data).iter() if e.tag.endswith(("-unit", "segment"))]
    return [(text(unit.find("{*}source")), text(unit.find("{*}target"))) for unit in units]


# Each of these returns a file's sources with their targets.
PAIR_READERS = {".po": po_pairs, ".pot": po_pairs, ".xliff": xliff_pairs, ".xlf": xliff_pairs}


@public_files
def test_a_public_file_comes_back_from_a_model_that_copies(path):
    data = path.read_bytes()
    result = translated(path.name, data, Model(copy), target="en")
    if data.startswith(b"PK"):
        before, after = members(data), members(result.data)
        assert after.keys() == before.keys()
        # A book's language is set, even if only from `en-US` to `en`.
        assert all(before[name] == after[name] or name.endswith(BOOK_PAGES) for name in before)
    elif read := PAIR_READERS.get(path.suffix):
        keeps_targets = "mixed_languages" not in [warning.code for warning in result.warnings]
        expected = [(old, (new if keeps_targets else "") or old) for old, new in read(data)]
        assert expected and read(result.data) == expected
    else:
        assert result.data == data


def xml_structure(xml):
    """Count the elements, other than those that only hold, format, fit or proofread text."""
    elements = ElementTree.fromstring(xml)
    names = Counter(element.tag.rpartition("}")[2] for element in elements.iter())
    for properties in elements.iterfind(".//{*}rPr"):
        names -= Counter(each.tag.rpartition("}")[2] for each in properties.iter())
    for name in ("r", "t", "span", "s", "proofErr", "lastRenderedPageBreak", *FITS):
        del names[name]
    return names


def json_structure(value):
    """Replace each string by the names of its arguments and tags. `other{Files}` has none."""
    if isinstance(value, dict):
        return {key: json_structure(inner) for key, inner in value.items()}
    return set(re.findall(r"(?<!=1|er){(\w+)[,}]|<(/?[\w-]+)>", str(value)))


def markdown_structure(data):
    """Count the headings, the items of lists, and each piece of code."""
    blocks = MarkdownIt().parse(data.decode())
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    kept = ("heading_open", "list_item_open", "fence", "code_inline")
    return Counter((token.type, token.content) for token in tokens if token.type in kept)


def assert_only_words_differ(suffix, data, result):
    if read := PAIR_READERS.get(suffix):
        assert [source for source, _ in read(result)] == [source for source, _ in read(data)]
        assert all(target for source, target in read(result) if source)
        # Each empty target has gained a translation, and not just a copy or a mark for review.
        filled = [pair for pair, (_, old) in zip(read(result), read(data), strict=True) if not old]
        worded = [(source, target) for source, target in filled if re.search("[a-z]{3}", source)]
        assert sum(source != target for source, target in worded) >= 0.8 * len(worded)
        return
    assert result != data
    if data.startswith(b"PK"):
        before, after = members(data), members(result)
        changed = [name for name in before if before[name] != after[name]]
        assert changed
        for name in changed:
            if name.endswith(".xlsx"):
                assert_only_words_differ(".xlsx", before[name], after[name])
            else:
                assert xml_structure(after[name]) == xml_structure(before[name]), name
    elif suffix in (".srt", ".vtt"):
        source = data.decode("utf-16" if b"\0" in data else "utf-8-sig")
        timing = re.compile(r"[^\r\n]*-->[^\r\n]*|<[^>]*>")
        assert Counter(timing.findall(result.decode())) == Counter(timing.findall(source))
    elif suffix in (".json", ".arb"):
        assert json_structure(json.loads(result)) == json_structure(json.loads(data))
    elif suffix == ".md":
        assert markdown_structure(result) == markdown_structure(data)
    else:
        assert xml_structure(result) == xml_structure(data)


@public_files
def test_a_public_file_keeps_all_but_its_words_in_a_new_word_order(path):
    data = path.read_bytes()
    model = Model(backwards)
    result = translated(path.name, data, model).data
    assert_only_words_differ(path.suffix, data, result)
    # The model adds an "o" to each word. Nearly all that it was given has to show in the result.
    tokens = [sentence.tokens[1:-1] for call in model.calls for sentence in call]
    words = set(re.findall(r"\b[a-z]{4,}\b", " ".join(map(Tokenizer().decode, tokens)).lower()))
    written = b"".join(members(result).values()) if data.startswith(b"PK") else result
    text = written.decode(errors="replace").lower()
    assert sum(f"{word}o" in text for word in words) >= 0.8 * len(words)
    assert words or path.suffix in PAIR_READERS


@pytest.fixture(scope="module")
def really_translated(tmp_path_factory):
    """Translates a file with Mozilla's models, from English into Portuguese or back."""
    config = tmp_path_factory.mktemp("real") / "conf.json"
    config.write_text(json.dumps({"models": [{"model": str(model_folder(p))} for p in PAIRS]}))
    with closing(TranslationServer()) as server:
        server.start(config)
        models = ModelAccess(server.route, lambda items: server.stream(items, Call()))

        def translate(name, data, pair):
            source, target = pair.split("-")
            options = Item("", source=source, target=target)
            return FileTranslation(name, data, options, models).translate()

        yield translate


def reworded(data, pair):
    """Put a sample's sentence into a pair's source language, cut up in the same places."""
    if data.startswith(b"PK"):
        return zipped({name: reworded(each, pair) for name, each in members(data).items()})
    if data.startswith(b"%PDF"):
        return sentence_as_pdf(reworded(SENTENCE.encode(), pair).decode())
    if b"The invoi" in data:
        for old, new in REWORDINGS[pair].items():
            data = re.sub(old.encode(), new.encode(), data)
    return data


@pytest.mark.slow
@pytest.mark.parametrize(("pair", "word"), [("en-pt", "fatura"), ("pt-en", "invoice")])
@every_kind
def test_a_real_model_gives_each_kind_the_translation_of_plain_text(
    really_translated, sample, pair, word
):
    plain = really_translated("a.txt", reworded(SENTENCE.encode(), pair), pair).data.decode()
    assert word in plain
    result = really_translated(sample.name, reworded(sample.data, pair), pair)
    assert sample.read(result.data) == plain
    assert not result.warnings


@pytest.mark.slow
@public_files
def test_a_public_file_keeps_all_but_its_words_through_real_models(really_translated, path):
    if path.name in IN_FRENCH:
        pytest.skip("is not in English")
    data = path.read_bytes()
    for pair in PAIRS:
        result = really_translated(path.name, data, pair).data
        assert_only_words_differ(path.suffix, data, result)
        data = result


@pytest.mark.slow
def test_libreoffice_opens_the_office_files(tmp_path):
    for kind in OFFICE_KINDS:
        sample = SAMPLES[kind]
        (tmp_path / f"{kind}.{kind}").write_bytes(translated(sample.name, sample.data).data)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    files = [str(tmp_path / f"{kind}.{kind}") for kind in OFFICE_KINDS]
    convert = ["--headless", "--convert-to", "pdf", "--outdir", str(tmp_path), *files]
    run_program("soffice", profile, *convert, package="libreoffice")
    for kind in OFFICE_KINDS:
        shown = run_program("pdftotext", tmp_path / f"{kind}.pdf", "-", package="poppler-utils")
        assert "Theoinv" in "".join(shown.split()), kind
