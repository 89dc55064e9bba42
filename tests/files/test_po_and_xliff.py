import gettext
import re

import polib
import pytest
from babel import Locale

from tests.files.test_plurals import inflects
from tests.support.sample_files import run_program, text_of, translated, xliff_1, xliff_2
from tests.support.word_model import Model, backwards, says
from translator_server.errors import TooLargeError, UnsupportedFileError
from translator_server.files.kinds.localisation.plurals import RULES

TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: app 1\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#. A note.
#: app.c:1
#, c-format
msgid "%s has %d"
msgstr ""

#, python-format
msgid "%s owes %d"
msgstr ""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#| msgid "old"
msgctxt "menu"
msgid "\nSay \"hello\"\tnow\n"
msgstr ""

#, fuzzy
#~ msgid "gone"
#~ msgstr ""
"""


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.languages[:8])
def test_the_plural_rules_are_cldrs(rule):
    form_of, categories = gettext.c2py(rule.expression), rule.categories.split()
    for language in rule.languages.split():
        category_of = Locale.parse(language, sep="-").plural_form
        assert all(categories[form_of(n)] == category_of(n) for n in range(250)), language


def test_a_template_gets_its_language_and_the_targets_plural_forms():
    catalogue = polib.pofile(text_of("a.pot", TEMPLATE, Model(inflects), target="ru"))
    assert catalogue.metadata["Language"] == "ru"
    assert catalogue.metadata["Plural-Forms"].startswith("nplurals=3; plural=(n%10==1")
    # The model has seen 21, 22 and 13. The first form is not only for 1, so it needs its number.
    assert catalogue[2].msgstr_plural == {0: "%d filesocb", 1: "%d filesocc", 2: "%d filesobd"}
    assert all(entry.fuzzy for entry in catalogue)
    assert (catalogue[0].comment, catalogue[0].flags) == ("A note.", ["fuzzy", "c-format"])
    assert catalogue[3].previous_msgid == "old"

    for target, forms in [("de", ["Oneo fileo", "%d fileso"]), ("ja", ["%d fileso"])]:
        entry = polib.pofile(text_of("a.pot", TEMPLATE, target=target))[2]
        assert list(entry.msgstr_plural.values()) == forms


def test_arguments_that_change_places_are_numbered_or_reported():
    result = translated("a.pot", TEMPLATE, Model(backwards))
    catalogue = polib.pofile(result.data.decode())
    assert [entry.msgstr for entry in catalogue[:2]] == ["%2$d haso %1$s", "%s oweso %d"]
    assert [(each.code, each.line) for each in result.warnings] == [("placeholder_moved", 16)]
    assert polib.pofile(text_of("a.pot", TEMPLATE))[0].msgstr == "%s haso %d"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("%<PRIu64> in %jd at %p", "%3$p ato %2$jd ino %1$<PRIu64>"),
        ("%s of %hhu is %m", "%m iso %2$hhu ofo %1$s"),
        ("%.*s in %s", "%.*s ino %s"),
        ("%s and %C in %d", "%s ino %C ando %d"),
    ],
)
def test_every_directive_of_c_keeps_its_argument(source, expected):
    template = f'#, c-format\nmsgid "{source}"\nmsgstr ""\n'
    assert polib.pofile(text_of("a.pot", template, Model(backwards)))[0].msgstr == expected


@pytest.mark.parametrize("target", ["fr", "ar", "ja"])
@pytest.mark.parametrize("rule", [backwards, says('l\'eau "à" 50 % sur')], ids=["order", "signs"])
def test_msgfmt_accepts_the_result(tmp_path, target, rule):
    path = tmp_path / "a.po"
    path.write_bytes(translated("a.pot", TEMPLATE, Model(rule), target=target).data)
    run_program("msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", path, package="gettext")


def test_only_empty_targets_are_filled_by_the_files_own_rule():
    start = (
        'msgid ""\nmsgstr ""\n"Language: fr\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
        '"Plural-Forms: nplurals=3; plural=n==1 ? 0 : n==2 ? 1 : 2;\\n"\n\n'
        'msgid   "Yes"\nmsgstr  "Oui"\n\n'
    )
    entry = 'msgid "a day"\nmsgid_plural "days"\nmsgstr[0] "un jour"\n'
    source = f'{start}{entry}msgstr[1] ""\n'
    expected = f'{start}#, fuzzy\n{entry}msgstr[1] "dayso"\nmsgstr[2] "dayso"\n'
    own = translated("a.po", source, target=None)
    assert (own.data.decode(), own.warnings) == (expected, ())


def test_translations_in_another_language_are_never_mixed_with_the_targets():
    french = translated("a.pot", TEMPLATE, Model(backwards), target="fr").data
    result = translated("a.po", french, target="ru")
    assert result.data == translated("a.pot", TEMPLATE, target="ru").data
    assert [warning.code for warning in result.warnings] == ["mixed_languages"]

    unit = "<trans-unit><source>one</source><target {}>{}</target></trans-unit>"
    english = xliff_1(unit.format('state="final"', "one"), ' target-language="en"')
    assert text_of("a.xlf", english) == xliff_1(
        unit.format(REVIEW, "oneo"), ' target-language="de"'
    )


def test_a_file_for_two_languages_gains_only_the_targets():
    unit = "<trans-unit><source>one</source>{}</trans-unit>"
    file = '<file target-language="{}"><body>' + unit + "</body></file>"
    french = file.format("fr", "")
    result = translated("a.xlf", f"<xliff>{french}{file.format('de', '')}</xliff>")
    german = file.format("de", f"<target {REVIEW}>oneo</target>")
    assert result.data.decode() == f"<xliff>{french}{german}</xliff>"
    assert [warning.code for warning in result.warnings] == ["mixed_languages"]


def test_unknown_plural_forms_are_reported():
    warnings = translated("a.pot", TEMPLATE, target="tlh").warnings
    assert [warning.code for warning in warnings] == ["plurals_guessed"]


def test_a_file_in_a_declared_encoding_becomes_utf_8():
    source = (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-15\\n"\n\n'
        'msgid "euro"\nmsgstr "€"\n\nmsgid "new"\nmsgstr ""\n'
    )
    catalogue = polib.pofile(text_of("a.po", source.encode("iso8859_15")))
    assert catalogue.metadata["Content-Type"].endswith("UTF-8")
    assert [entry.msgstr for entry in catalogue] == ["€", "newo"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('msgid "a"\nmsgstr "b\n', "line 2"),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""', "msgid on line 3"),
        ('msgid "a"\n', "no msgstr"),
    ],
)
def test_a_damaged_po_file_is_refused_with_its_line(source, cause):
    with pytest.raises(UnsupportedFileError, match=cause):
        translated("a.po", source)


REVIEW = 'state="needs-review-translation"'


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        (
            "\n  <source>one two</source>\n  <note>a note</note>",
            f"\n  <source>one two</source>\n  <target {REVIEW}>twoo oneo</target>"
            "\n  <note>a note</note>",
        ),
        (
            '<source>one <g id="1">two</g> <x id="2"/> six</source><target state="new"/>',
            '<source>one <g id="1">two</g> <x id="2"/> six</source>'
            f'<target {REVIEW}>sixo <x id="2"/> <g id="1">twoo</g> oneo</target>',
        ),
        (
            "<source>one <ph>a code</ph></source><alt-trans><target>eins</target></alt-trans>",
            f"<source>one <ph>a code</ph></source><target {REVIEW}><ph>a code</ph> oneo</target>"
            "<alt-trans><target>eins</target></alt-trans>",
        ),
        (
            '<source>x</source><seg-source><mrk mtype="seg">one two</mrk> '
            '<mrk mtype="seg">six</mrk>'
            '</seg-source><target><mrk mtype="seg"/></target>',
            '<source>x</source><seg-source><mrk mtype="seg">one two</mrk> '
            '<mrk mtype="seg">six</mrk>'
            f'</seg-source><target {REVIEW}><mrk mtype="seg">twoo oneo</mrk> '
            '<mrk mtype="seg">sixo</mrk></target>',
        ),
    ],
    ids=["no target", "empty target", "suggestion", "segments"],
)
def test_xliff_1_gets_a_target_for_review(unit, expected):
    source = xliff_1(f'<trans-unit id="1">{unit}</trans-unit>')
    expected = xliff_1(f'<trans-unit id="1">{expected}</trans-unit>', ' target-language="de"')
    assert text_of("a.xlf", source, Model(backwards)) == expected


def test_xliff_with_nothing_to_fill_keeps_its_bytes():
    source = xliff_1(
        "<trans-unit><source>one</source><target>eins</target></trans-unit>"
        "<trans-unit><source>two <x/></source><target><x/></target></trans-unit>"
        '<group translate="no">'
        "<trans-unit><source>six</source></trans-unit></group>"
    ).encode("utf-16")
    assert translated("a.xlf", source).data == source


def test_xliff_2_marks_the_segment_and_names_the_target_language():
    source = '<source>one <pc id="1">two</pc> <mrk id="2" translate="no">a name</mrk></source>'
    target = '<target><mrk id="2" translate="no">a name</mrk> <pc id="1">twoo</pc> oneo</target>'
    unit = f'<unit id="1"><segment state="initial">{source}</segment></unit>'
    result = text_of("a.xlf", xliff_2(unit), Model(backwards))
    assert f'<segment state="translated" subState="mt:needs-review">{source}{target}</seg' in result
    assert 'srcLang="en" trgLang="de">' in result


def test_xliff_gets_the_targets_plural_forms():
    group = (
        '<group restype="x-gettext-plurals">'
        '<trans-unit id="a[0]"><source>one file</source></trans-unit>'
        '<trans-unit id="a[1]"><source>%d files</source></trans-unit></group>'
    )
    result = text_of("a.xlf", xliff_1(group), Model(inflects), target="pl")
    assert re.findall(r'id="(.*?)".*?<target.*?>(.*?)<', result) == [
        ("a[0]", "oneo fileo"),
        ("a[1]", "%d filesocc"),
        ("a[2]", "%d filesobd"),
    ]

    message = '{N, plural, =1 {one file} other {<x id="N"/> files}}'
    unit = f"<trans-unit><source>{message}</source></trans-unit>"
    files = '{<x id="N"/> fileso}'
    expected = f"{{N, plural, =1 {{oneo fileo}} few {files} other {files}}}</target>"
    assert expected in text_of("a.xlf", xliff_1(unit), target="cs")


def test_octal_escapes_are_bytes_of_utf_8():
    source = 'msgid "f\\303"\n"\\274r \\xc3\\xa4 \\033[1mme"\nmsgstr ""\n'
    assert text_of("a.po", source).endswith('msgstr "füro ä \x1b[1mmeo"\n')


def test_too_many_entries_are_refused_before_any_is_read():
    with pytest.raises(TooLargeError, match="more than 200000 texts"):
        translated("a.po", "not even PO\n" + 'msgid "a"\nmsgstr ""\n\n' * 200_001)


def target_of(source, wrap=xliff_1):
    name = "trans-unit" if wrap is xliff_1 else "segment"
    result = text_of("a.xlf", wrap(f"<{name}><source>{source}</source></{name}>"), Model(backwards))
    return re.search("<target.*?>(.*)</target>", result)[1]


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ('<bx id="1"/>', '<ex id="1"/>'),
        ('<bx id="1" rid="a"/>', '<ex id="2" rid="a"/>'),
        ('<bpt id="1">&lt;a&gt;</bpt>', '<ept id="1">&lt;/a&gt;</ept>'),
        ('<sc id="1"/>', '<ec startRef="1"/>'),
        ('<x id="START_LINK_1"/>', '<x id="CLOSE_LINK"/>'),
        ('<ph id="1">&lt;a href="x"&gt;</ph>', '<ph id="2">&lt;/a&gt;</ph>'),
        ("{$START_LINK_1}", "{$CLOSE_LINK}"),
        ("%{linkStart}", "%{linkEnd}"),
    ],
)
def test_paired_codes_stay_around_their_words(start, end):
    assert target_of(f"read {start}our terms{end} now") == f"nowo {start}termso ouro{end} reado"


@pytest.mark.parametrize(
    ("code", "wrap"),
    [
        ('<x id="START_TAG_CODE"/>make all<x id="CLOSE_TAG_CODE"/>', xliff_1),
        ('<pc id="0" equivStart="START_TAG_MAT_ICON">delete</pc>', xliff_2),
    ],
)
def test_angulars_code_and_icons_stay(code, wrap):
    assert target_of(f"run {code} now", wrap) == f"nowo {code} runo"


def test_angulars_plural_is_inflected_and_may_lose_a_form_with_its_codes():
    count = '<x id="INTERPOLATION"/>'
    plural = f"{{N, plural, one {{{count} file}} other {{{count} files}}}}"
    source = xliff_1(f"<trans-unit><source>{plural}</source></trans-unit>")
    result = text_of("a.xlf", source, Model(inflects), target="ru")
    assert f"one {{{count} filesocb}} few {{{count} filesocc}}" in result


def test_ranges_that_overlap_lose_no_code():
    target = target_of('<bx id="1"/>one <bx id="2"/>two<ex id="1"/> six<ex id="2"/>')
    for number in "12":
        assert target.index(f'<bx id="{number}"/>') < target.index(f'<ex id="{number}"/>')


def test_codes_that_must_not_be_reordered_keep_their_order_and_their_words():
    source = '<pc id="1" canReorder="firstNo">{}</pc> {} <pc id="2" canReorder="no">{}</pc>'
    target = target_of(source.format("one two", "and", "six"), xliff_2)
    assert target == source.format("twoo oneo", "ando", "sixo")


def test_a_new_target_is_translated_and_any_wording_of_its_own_is_kept_beside_it():
    old = '<target state="needs-translation">eins</target>'
    result = text_of("a.xlf", xliff_1(f"<trans-unit><source>one</source>{old}</trans-unit>"))
    assert f"<target {REVIEW}>oneo</target><alt-trans>{old}</alt-trans>" in result

    segment = '<segment state="initial"><source>one</source><target>{}</target></segment>'
    result = text_of("a.xlf", xliff_2(segment.format("one") + segment.format("eins")))
    assert re.findall("<target>(.*?)<", result) == ["oneo", "eins"]
