"""What is particular to a kind of file when it is merged into an output that has no lock yet."""

import json
import plistlib
import re
from xml.etree import ElementTree

import polib
import pytest
import yaml

from tests.support.sample_files import (
    android,
    qt,
    run_program,
    text_of,
    translated,
    xliff_1,
    xliff_2,
)
from tests.support.word_model import Model, backwards
from translator_server.errors import UnsupportedFileError
from translator_server.files.records import Update

TEMPLATE = r"""msgid ""
msgstr "Project-Id-Version: app 2\nPlural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#: app.c:1
msgid "first"
msgstr ""

msgid "Open"
msgstr ""

msgctxt "adjective"
msgid "Open"
msgstr ""

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#, c-format
msgid "%s has %d"
msgstr ""

msgid "back"
msgstr ""
"""
HEADER = r"""# Polish translation.
msgid ""
msgstr ""
"Project-Id-Version: app 1\n"
"Language: pl\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=n==1 ? 0 : n<5 ? 1 : 2;\n"
"X-Generator: an editor\n"
"""
OPEN = """
# A verb.
#, fuzzy, no-wrap
msgid "Open"
msgstr "Otwórz"
"""
FILES = """
#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d plik"
msgstr[1] "%d pliki"
msgstr[2] "%d plików"
"""
GONE = """
msgid "gone"
msgstr "nie ma"

msgid "gone and empty"
msgstr ""

#~ msgid "long gone"
#~ msgstr "dawno"
"""
POLISH = f"""{HEADER}{OPEN}{FILES}
# Ask about this.
msgid "%s has %d"
msgstr ""
{GONE}
# It may return.
#~| msgid "return"
#~ msgid "back"
#~ msgstr ""
#~ "wróć"
"""
REVIEW = 'state="needs-review-translation"'


def merged(name, source, existing, model=None, target="de", replaced=()):
    """Also check that a second run asks the model for nothing, and changes nothing."""
    data = existing.encode() if isinstance(existing, str) else existing
    result = translated(name, source, model, target, existing=data, update=Update(is_recorded=True))
    assert [each.text for each in result.changes if each.kind == "replaced"] == list(replaced)
    idle, update = Model(), Update(record=result.record, is_recorded=True)
    again = translated(name, source, idle, target, existing=result.data, update=update)
    assert (again.data, again.record) == (result.data, result.record)
    assert not idle.calls
    return result.data.decode()


@pytest.fixture
def msgfmt(tmp_path):
    def check(text):
        (tmp_path / "a.po").write_bytes(text.encode())
        flags = "--check", "--use-fuzzy", "-o", tmp_path / "a.mo"
        run_program("msgfmt", *flags, tmp_path / "a.po", package="gettext")

    return check


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_po_file_gains_new_entries_and_keeps_all_else(msgfmt, newline):
    result = merged("a.pot", TEMPLATE, POLISH.replace("\n", newline), Model(backwards), "pl")
    expected = f"""{HEADER}
#: app.c:1
#, fuzzy
msgid "first"
msgstr "firsto"
{OPEN}
#, fuzzy
msgctxt "adjective"
msgid "Open"
msgstr "Openo"
{FILES}
# Ask about this.
#, fuzzy
msgid "%s has %d"
msgstr "%2$d haso %1$s"
{GONE}
# It may return.
#| msgid "return"
msgid "back"
msgstr ""
"wróć"
"""
    assert result == expected.replace("\n", newline)
    msgfmt(result)


def test_a_new_plural_gets_the_existing_files_forms(msgfmt):
    result = merged("a.pot", TEMPLATE, HEADER, target="pl")
    forms = polib.pofile(result).find("%d file").msgstr_plural
    assert forms == {0: "%d fileo", 1: "%d fileso", 2: "%d fileso"}
    msgfmt(result)


def test_a_po_file_in_a_legacy_encoding_keeps_its_letters():
    existing = POLISH.replace("UTF-8", "ISO-8859-2").encode("iso8859_2")
    result = merged("a.pot", TEMPLATE, existing, target="pl")
    assert result == merged("a.pot", TEMPLATE, POLISH, target="pl")


def test_a_changed_plural_is_translated_anew(msgfmt):
    old = {"target": "pl", "replaced": ["%d plik\n%d pliki\n%d plików"]}
    reworded = merged("a.pot", TEMPLATE.replace("%d files", "%d docs"), HEADER + FILES, **old)
    entry = polib.pofile(reworded).find("%d file")
    assert (entry.msgid_plural, entry.msgstr_plural[2]) == ("%d docs", "%d docso") and entry.fuzzy

    singular = merged("a.pot", 'msgid "%d file"\nmsgstr ""', HEADER + FILES, **old)
    (entry,) = polib.pofile(singular)
    assert entry.msgstr == "%d fileo" and entry.fuzzy
    msgfmt(singular)


def test_only_the_empty_forms_of_a_plural_are_filled():
    result = merged("a.pot", TEMPLATE, HEADER + FILES.replace("%d plików", ""), target="pl")
    forms = polib.pofile(result).find("%d file").msgstr_plural
    assert forms == {0: "%d plik", 1: "%d pliki", 2: "%d fileso"}


def test_a_guess_from_another_string_is_translated_anew():
    guess = OPEN.replace("msgid", '#| msgid "Opens"\nmsgid')
    result = merged("a.pot", TEMPLATE, HEADER + guess, target="pl", replaced=["Otwórz"])
    assert OPEN.replace("Otwórz", "Openo") in result


def test_a_finished_translation_in_the_source_outranks_only_an_unfinished_one(msgfmt):
    source = HEADER + '\nmsgid "Open"\nmsgstr "Otwarte"\n' + FILES.replace("plik", "akt")
    result = merged("a.po", source, HEADER + OPEN + FILES, target="pl", replaced=["Otwórz"])
    entry = polib.pofile(result)[0]
    assert entry.msgstr == "Otwarte" and not entry.fuzzy
    assert result.endswith(FILES)
    msgfmt(result)


def test_a_source_in_a_third_language_gives_only_its_sources():
    result = merged("a.po", HEADER + OPEN + FILES, 'msgid "Open"\nmsgstr ""\n')
    assert "Openo" in result and "%d fileso" in result and not re.search("Otw|plik", result)


@pytest.mark.parametrize(
    ("name", "source", "existing", "line"),
    [
        ("a.pot", '\n\nmsgid "%s has %d"\nmsgstr ""', "#\n" * 9 + GONE, 3),
        (
            "a.xlf",
            xliff_1('<trans-unit id="a"><source>%s has %d</source></trans-unit>'),
            xliff_1("\n" * 9 + '<trans-unit id="a"><source>%s has %d</source></trans-unit>'),
            4,
        ),
    ],
    ids=["PO", "XLIFF"],
)
def test_a_warning_names_the_sources_line(name, source, existing, line):
    (warning,) = translated(name, source, Model(backwards), existing=existing.encode()).warnings
    assert (warning.code, warning.line) == ("placeholder_moved", line)


def unit(name, source, more="", attributes=""):
    return f'\n  <trans-unit id="{name}"{attributes}><source>{source}</source>{more}</trans-unit>'


def filled(name, source, more=""):
    return unit(name, source, f"<target {REVIEW}>{source}o</target>{more}")


def test_xliff_1_gains_new_units_and_keeps_all_else():
    with_code = 'two <x id="1"/>'
    source = xliff_1(
        unit("a", "one")
        + f'<group id="g">{unit("b", with_code)}{unit("c", "six")}</group>'
        + f'<group id="new">{unit("d", "ten")}</group>'
        + unit("e", "red")
        + unit("f", "big")
        + unit("blank", "the")
    )
    done = unit(
        "b",
        'two\n<x id="1" ctype="image"/>',
        '<target state="final">zwei <x id="1"/></target><note from="editor">checked</note>',
        ' approved="yes"',
    )
    blank = unit("blank", "the", '<target state="final"/>')
    gone = unit("gone", "old", "<target>alt</target>") + unit("gone too", "new")
    note = "<note>a colour</note>"
    existing = f'<group id="g">{done}</group>{unit("e", "red", "<target/>" + note)}{blank}{gone}'
    result = merged("a.xlf", source, xliff_1(existing, ' target-language="de-CH"'))
    expected = (
        f'{filled("a", "one")}\n<group id="g">{done}{filled("c", "six")}</group>'
        f'<group id="new">{filled("d", "ten")}</group>'
        f"{filled('e', 'red', note)}{filled('f', 'big')}{blank}{gone}"
    )
    assert re.sub(r"\n *", "", result) == re.sub(
        r"\n *", "", xliff_1(expected, ' target-language="de-CH"')
    )


def test_a_changed_source_is_translated_anew_and_its_notes_stay():
    old = '<source>six</source><target state="final">sechs</target>'
    existing = xliff_1(f'<trans-unit id="a" approved="yes">{old}<note>n</note></trans-unit>')
    assert (
        f'<trans-unit id="a" approved="no"><source>ten</source><target {REVIEW}>teno</target>'
        "<note>n</note></trans-unit>"
    ) in merged("a.xlf", xliff_1(unit("a", "ten")), existing, replaced=["sechs"])


@pytest.mark.parametrize("notes", ["", "<notes><note>mine</note></notes>"])
def test_xliff_2_is_merged_by_unit_however_it_is_segmented(notes):
    def unit_2(name, text):
        return f'<unit id="{name}"><segment><source>{text}</source></segment></unit>'

    source = xliff_2(unit_2("a", "One. Two.") + unit_2("b", "ten") + unit_2("c", "red"))
    segment = '<segment state="final"><source>{}</source><target>{}</target></segment>'
    space = "<ignorable><source> </source></ignorable>"
    cut = f'<unit id="a">{segment.format("One.", "Eins.")}{space}{segment.format("Two.", "Zwei.")}'
    existing = xliff_2(f'{cut}</unit><unit id="b">{notes}{segment.format("six", "sechs")}</unit>')
    result = merged("a.xlf", source, existing, replaced=["sechs"])
    assert cut in result and 'trgLang="de"' in result
    _, changed, new = ElementTree.fromstring(result).iterfind(".//{*}unit")
    assert [each.findtext("{*}segment/{*}target") for each in (changed, new)] == ["teno", "redo"]
    assert [note.text for note in changed.iterfind(".//{*}note")] == ["mine"] * bool(notes)


def test_each_file_of_an_xliff_has_its_own_ids():
    file = '<file original="{}"><header><note>{}</note></header>{}</file>'.format
    body = "<body>{}</body>".format
    one = unit("1", "one", attributes=' my:mark="x"')
    source = "".join(file(name, "", body(one)) for name in "abc")
    done = file("b", "mine", body(unit("1", "one", "<target>eins</target>")))
    existing = f"<xliff>{done}{file('c', 'mine too', '<body/>')}</xliff>"
    result = merged("a.xlf", f'<xliff xmlns:my="urn:my">{source}</xliff>', existing)
    files = ElementTree.fromstring(result)
    assert [(f.get("original"), f.findtext(".//note"), f.findtext(".//target")) for f in files] == [
        ("a", "", "oneo"),
        ("b", "mine", "eins"),
        ("c", "mine too", "oneo"),
    ]


def test_every_form_of_a_changed_xliff_plural_is_translated_anew():
    def plural(text):
        forms = unit("a[0]", "one file") + unit("a[1]", text)
        return xliff_1(f'<group restype="x-gettext-plurals">{forms}</group>')

    existing = text_of("a.xlf", plural("%d files"), target="pl")
    old = ["oneo fileo\n%d fileso\n%d fileso"]
    result = ElementTree.fromstring(merged("a.xlf", plural("%d docs"), existing, None, "pl", old))
    targets = [each.text for each in result.iterfind(".//{*}trans-unit/{*}target")]
    assert targets == ["oneo fileo", "%d docso", "%d docso"]


def test_a_finished_target_in_the_source_outranks_one_that_awaits_review():
    source = xliff_1("".join(unit(name, "one", "<target>eins</target>") for name in "ab"))
    mine = unit("b", "one", "<target>Eins</target>")
    result = merged("a.xlf", source, xliff_1(filled("a", "one") + mine), replaced=["oneo"])
    assert "<target>eins</target>" in result and mine in result


@pytest.mark.parametrize(
    "kept",
    [
        '<!-- mine --><dimen name="width">9dp</dimen>',
        '<string name="a" translatable="false">eins</string>',
        '<item type="string" name="a">eins</item>',
        '<string name="a"><!-- German has no word here. --></string>',
    ],
)
def test_android_loses_nothing_and_repeats_no_name(kept):
    source = android('<string name="a">one</string><string name="b">two</string>')
    result = merged("strings.xml", source, android(kept))
    assert kept in result and "twoo" in result and result.count('name="a"') == 1


@pytest.mark.parametrize("existing", ["{}", " \n"])
def test_a_blank_json_file_is_filled(existing):
    result = merged("a.arb", '{"@@locale": "en", "a": "one"}', existing)
    assert json.loads(result) == {"@@locale": "de", "a": "oneo"}


def test_a_value_that_may_be_a_code_stays_when_an_output_gains_it():
    result = translated("a.json", '{"a": "one", "b": "red-hat"}', existing=b'{"a": "eins"}')
    assert json.loads(result.data) == {"a": "eins", "b": "red-hat"}
    assert [warning.text for warning in result.warnings] == ["red-hat"]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.json", lambda forms: json.dumps({f"a_{name}": text for name, text in forms.items()})),
        ("a.yml", lambda forms: yaml.safe_dump({"a": forms})),
    ],
    ids=["suffixes", "group"],
)
@pytest.mark.parametrize(
    ("target", "forms", "replaced"),
    [
        ("ru", {"one": "файл", "few": "файла", "many": "файлов"}, None),
        ("ja", {"other": "項目"}, None),
        ("de", {"one": "", "other": ""}, []),
        ("de", {"one": "Datei", "other": ""}, ["Datei\n"]),
        ("de", {"one": "Datei"}, ["Datei"]),
    ],
)
def test_a_persons_plural_stays_if_it_has_the_forms_for_whole_numbers(
    name, write, target, forms, replaced
):
    source = write({"one": "file", "other": "files"})
    result = merged(name, source, write(forms), target=target, replaced=replaced or ())
    assert result == write(forms if replaced is None else {"one": "fileo", "other": "fileso"})


@pytest.mark.parametrize("existing", ["", " {}", "\n  a:", "\n  a: ~", "\n  a: ''"])
def test_what_is_empty_in_yaml_is_filled(existing):
    assert merged("a.yml", "en:\n  a: one\n", f"de:{existing}\n") == "de:\n  a: oneo\n"


BLOCK = """a:
  b: one
  # A note.
  c: two, six
  d: |
    red
    big
  e:
    - ten
    - f: the
g:
  - go
"""
FLOW = '{a: {b: one, "c":"two, six", d: "red\\nbig\\n", e: [ten, {f: the}]}, g: [go]}'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("source", [BLOCK, FLOW], ids=["block", "flow"])
@pytest.mark.parametrize(
    "existing",
    [
        "a: {b: eins}\ng: [los]\n",
        "a:\n    b: eins\ng:\n- los\n",
        "{a: {b: eins, c: , d: '', e: []}, g: [los]}",
        "a:\n  b: eins\n  c: ''\n  d: ''\ng: [los]",
    ],
)
def test_yaml_is_merged_whatever_its_style(source, existing, newline):
    result = merged("a.yml", source, existing.replace("\n", newline))
    new = {"c": "twoo, sixo", "d": "redo\nbigo\n", "e": ["teno", {"f": "theo"}]}
    assert yaml.safe_load(result) == {"a": {"b": "eins", **new}, "g": ["los"]}


@pytest.mark.parametrize(("source", "existing"), [("- {}\n", "[{}]"), ("[{}]", "- {}\n")])
def test_a_list_of_yaml_in_another_style_gains_items(source, existing):
    first = translated("a.yml", source.format("one"), update=Update(is_recorded=True))
    longer = source.format("one, two" if "[" in source else "one\n- two")
    update = Update(record=first.record, is_recorded=True)
    result = translated("a.yml", longer, existing=existing.format("eins").encode(), update=update)
    assert yaml.safe_load(result.data) == ["eins", "twoo"]


def stringsdict(one, other):
    rule = {"NSStringFormatSpecTypeKey": "NSStringPluralRuleType", "one": one, "other": other}
    return plistlib.dumps({"a": {"NSStringLocalizedFormatKey": "%#@n@", "n": rule}}).decode()


def android_plural(one, other):
    items = f'<item quantity="one">{one}</item><item quantity="other">{other}</item>'
    return android(f'<plurals name="a">{items}</plurals>')


@pytest.mark.parametrize(
    ("name", "write"), [("a.stringsdict", stringsdict), ("strings.xml", android_plural)]
)
def test_a_blank_form_is_filled_unless_the_sources_is_blank_too(name, write):
    for existing in write("", ""), write("", "Dateien"):
        result = text_of(name, write("file", "files"), existing=existing.encode())
        assert result == write("fileo", "fileso")
    assert merged(name, write("", "files"), write("", "Dateien")) == write("", "Dateien")


def test_a_resource_without_a_value_is_filled():
    source = '<root><data name="a"><value>one</value></data></root>'
    assert merged("a.resx", source, '<root><data name="a"/></root>') == source.replace(
        "one", "oneo"
    )


@pytest.mark.parametrize(
    ("one", "other", "replaced"),
    [("Kater", "", ["Kater\n"]), ("", "Katzen", ["\nKatzen"]), ("Kater", "Katzen", [])],
)
def test_a_form_that_stands_apart_in_the_output_belongs_to_its_plural(one, other, replaced):
    source = json.dumps({"a_open": "go", "a_one": "cat", "a_other": "cats"})
    existing = json.dumps({"a_one": one, "a_open": "los", "a_other": other})
    filled = json.dumps({"a_one": "cato", "a_other": "catso", "a_open": "los"})
    assert merged("a.json", source, existing, replaced=replaced) == (
        filled if replaced else existing
    )


def test_a_form_that_stands_apart_only_in_the_source_is_not_written_twice():
    source = '{"a_one": "{{count}} cat", "a_open": "go", "a_other": "{{count}} cats"}'
    existing = '{"a_one": "{{count}} Kater", "a_other": "{{count}} Katzen"}'
    assert merged("a.json", source, existing) == existing.replace('"}', '", "a_open": "goo"}')


def test_a_vanished_message_of_qt_returns_with_its_translation():
    message = "<message><source>one</source><translation{}</message>".format
    existing = qt(message(' type="vanished">eins</translation>'))
    assert merged("a.ts", qt(message("/>")), existing) == existing.replace("vanished", "unfinished")


def test_a_po_file_of_comments_gains_entries_on_lines_of_their_own():
    result = merged("a.pot", 'msgid "one"\nmsgstr ""\n', '#~ msgid "b"\n#~ msgstr "c"\n')
    assert [(each.msgid, each.msgstr) for each in polib.pofile(result)] == [
        ("b", "c"),
        ("one", "oneo"),
    ]


JSON = '{"a": "one", "b": "two"}'
XLIFF = xliff_1(unit("a", "one"))


@pytest.mark.parametrize(
    ("name", "source", "existing", "cause"),
    [
        ("a.pot", TEMPLATE, POLISH, "is in 'pl', not in 'de'"),
        ("a.pot", TEMPLATE, "My notes", "damaged: line 1"),
        ("a.xlf", XLIFF, xliff_1("", ' target-language="fr"'), "is in 'fr'"),
        ("a.xlf", XLIFF, XLIFF[:-20], "not well-formed"),
        ("a.xlf", XLIFF, xliff_2(""), "another shape"),
        ("a.xlf", XLIFF, "<html>mine</html>", "not <xliff>"),
        ("a.arb", JSON, '{"@@locale": "fr", "a": "un"}', "is in 'fr'"),
        ("a.yml", "a: &x one\nb: *x", "a: eins", "would be broken"),
        ("a.properties", "a=one\nb=two", "a=eins\\\n", "would be broken"),
        ("a.json", JSON, '"mine"', "another shape"),
        ("a.json", JSON, '["mine"]', "another shape"),
        ("strings.xml", android('<string name="a">one</string>'), "<a/>", "not <resources>"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_cannot_be_merged_is_refused(name, source, existing, cause):
    data = existing.encode() if isinstance(existing, str) else existing
    with pytest.raises(UnsupportedFileError, match=f"existing translation of {name} .*{cause}"):
        translated(name, source, existing=data)


@pytest.mark.parametrize(
    ("declared", "target", "is_same"),
    [
        ("sr_RS@latin", "sr-Latn", True),
        ("de_DE.UTF-8", "de", True),
        ("no", "nb", True),
        ("German", "de", True),
        ("zh_TW", "zh", False),
        ("sr@latin", "sr", False),
    ],
)
def test_a_language_is_known_by_any_spelling_and_by_its_script(declared, target, is_same):
    existing = HEADER.replace(": pl", f": {declared}") + OPEN
    if is_same:
        assert f"Language: {declared}" in merged("a.pot", TEMPLATE, existing, target=target)
    else:
        with pytest.raises(UnsupportedFileError, match="not in"):
            merged("a.pot", TEMPLATE, existing, target=target)


@pytest.mark.parametrize(
    ("name", "around", "string"),
    [
        ("a.json", lambda strings: "{" + strings[:-1] + "}", '"k{}": "{}",'),
        ("strings.xml", android, '<string name="k{}">{}</string>'),
        ("a.po", str, 'msgid "k{}"\nmsgstr "{}"\n'),
        ("a.xlf", xliff_1, unit("k{0}", "k{0}", "<target>{1}</target>")),
    ],
    ids=["JSON", "Android", "PO", "XLIFF"],
)
def test_an_output_that_names_no_language_is_known_by_its_text(name, around, string):
    french = [f"Le fichier numéro {number} ne peut pas être ouvert." for number in range(5)]
    existing = around("".join(string.format(*each) for each in enumerate(french)))
    source = around(string.format(9, "one"))
    with pytest.raises(UnsupportedFileError, match="is in 'fr', not in 'de'"):
        merged(name, source, existing)
    # The detector does not know Picard, and would take it for French.
    for target in ("fr-CA", "pcd"):
        assert "k9" in merged(name, source, existing, target=target)
