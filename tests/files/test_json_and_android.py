import ctypes
import ctypes.util
import json
import re

import pytest

from tests.support.sample_files import android, run_program, text_of, translated
from tests.support.word_model import Model, Tokenizer, append_o, backwards, copy, says
from translator_server.errors import UnsupportedFileError


def elides(tokens):
    """Puts the French `l'` before the first word, whatever that is."""
    return [(0, "▁l"), (0, "'"), (0, tokens[0].lstrip("▁")), *append_o(tokens)[1:]]


def icu_format(message, number):
    """Format a message with the ICU library itself. Its one argument must be typed as a number."""
    name = ctypes.util.find_library("icui18n")
    if not name or not name[-1].isdigit():
        pytest.skip("needs the ICU library")
    format_message = getattr(ctypes.CDLL(name), f"u_formatMessage_{name.rpartition('.')[2]}")
    output, status = ctypes.create_string_buffer(2000), ctypes.c_int(0)
    pattern = message.encode("utf-16-le")
    arguments = output, 1000, ctypes.byref(status), ctypes.c_double(number)
    length = format_message(b"fr", pattern, len(pattern) // 2, *arguments)
    assert status.value <= 0
    return output.raw[: 2 * length].decode("utf-16-le")


def test_json_keeps_all_but_its_strings():
    template = '{{"b key":"{}", "n": 1.50,\n\t"a": {{"list": ["{}", null, true, "caf\\u00e9:"]}},\n'
    template += '"$schema": "the schema", "@a": {{"description": "a note"}}, "odd": "{}"}}'
    source = template.format("one", 'say \\"two\\"\\nNow', "\\ud800 six")
    expected = template.format("oneo", 'sayo \\"twoo\\"\\nNowo', "\\ud800 sixo")
    assert text_of("a.json", source) == expected


def test_doubled_apostrophes_around_an_argument_stay_doubled():
    assert text_of("a.json", """["''{name}'' isn''t here"]""") == """["''{name}'' isno’to hereo"]"""


def test_comments_and_the_last_commas_beside_them_stay():
    template = '// a "note\n{{\n  /* "b": 1, */ "a": "{} http://a.org/*", // the end\n}}\n'
    assert text_of("a.json", template.format("see")) == template.format("seeo")


def test_codes_among_values_stay():
    codes = {"sku": "RED-XL", "active": "true", "origin": "IN", "slug": "red-shirt"}
    source = codes | {"name": "red shirt", "buttonNo": "no-go", "signIn": "sign-in"}
    source["rows"] = [{"size": "red-xl"}, {"size": "blue-xs"}, {"size": "small"}]
    result = translated("a.json", json.dumps(source))
    assert json.loads(result.data) == source | {"name": "redo shirto", "signIn": "signo-ino"}
    # Where a value might be a word after all, it does not stay in silence.
    assert [warning.text for warning in result.warnings] == ["IN", "red-shirt", "no-go"]


def test_only_the_messages_of_an_extension_are_translated():
    source = {"a": {"message": "one", "description": "a note"}}
    assert json.loads(text_of("messages.json", json.dumps(source))) == {
        "a": {"message": "oneo", "description": "a note"}
    }
    source["title"] = "two"
    assert json.loads(text_of("a.json", json.dumps(source)))["a"]["description"] == "ao noteo"


def test_the_locale_of_an_arb_file_follows_its_text():
    source = '{"@@locale": "en", "a": "one"}'
    assert text_of("a.arb", source, target="pt-BR") == '{"@@locale": "pt_BR", "a": "oneo"}'
    assert text_of("a.arb", source, Model(copy)) == source


def test_an_icu_plural_is_translated_as_whole_sentences_in_the_targets_forms():
    source = json.dumps({"a": "Saved {n, plural, =0{nothing} one{# file} other{# files}} today."})
    model = Model()
    result = json.loads(text_of("a.arb", source, model, target="cs"))["a"]
    assert result == (
        "{n, plural, =0{Savedo nothingo todayo.} one{Savedo # fileo todayo.} "
        "few{Savedo # fileso todayo.} other{Savedo # fileso todayo.}}"
    )
    seen = [Tokenizer().decode(each.tokens[1:-1]) for each in model.calls[0]]
    assert {"Saved 1 file today.", "Saved 4 files today.", "Saved 13 files today."} < set(seen)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("{n, plural, offset:1 other{cat}}", "{n, plural, offset:1 other{cato}}"),
        ("{n, plural, =1.5{dog} other{cat}}", "{n, plural, =1.5{dogo} other{cato}}"),
        ("{n, select, he{dog} other{cat}}", "{n, select, he{dogo} other{cato}}"),
        ("{n, plural, one{dog} other{cat}", "{n, plural, one{dogo} other{cato}"),
        (
            "{a.b,plural,\n other {cat}\n}",
            "{a.b,plural,\n one {cato}\n few {cato}\n other {cato}\n}",
        ),
    ],
)
def test_only_a_whole_and_simple_plural_gains_forms(message, expected):
    assert json.loads(text_of("a.arb", json.dumps([message]), target="cs")) == [expected]


@pytest.mark.parametrize(
    "message",
    [
        "{0,number} files",
        "{0, plural, one{# file} other{# files}}",
        "{0, plural, offset:0 one{# file} other{{0,number} files}}",
    ],
)
def test_a_french_apostrophe_does_not_quote_an_argument(message):
    result = json.loads(text_of("a.arb", json.dumps({"a": message}), Model(elides), target="fr"))
    assert re.fullmatch("l['’] ?7 fileso", icu_format(result["a"], 7))


def test_only_the_missing_strings_of_an_existing_file_are_translated():
    source = '{\n  "a": "one",\n  "@a": {},\n  "b": {\n    "c": "two",\n    "d": "six"\n  },\n'
    source += '  "e": "ten",\n  "f": "red",\n  "@f": {},\n  "g": {"h": "big", "i": "old"}\n}\n'
    existing = '{\n  "own": "eigen",\n  "a": "eins",\n  "b": {\n    "d": "sechs"\n  },\n'
    existing += '  "e": "",\n  "g": {}\n}\n'
    model = Model()
    assert text_of("a.json", source, model, existing=existing.encode()) == (
        '{\n  "own": "eigen",\n  "a": "eins",\n  "b": {\n    "c": "twoo",\n    "d": "sechs"\n  },\n'
        '  "e": "teno",\n  "f": "redo",\n  "@f": {},\n  "g": {"h": "bigo", "i": "oldo"}\n}\n'
    )
    assert len(model.calls[0]) == 5

    complete = '{"a": "eins"}'.encode("utf-16")
    assert translated("a.json", '{"a": "one"}', existing=complete).data == complete


def test_a_damaged_existing_file_is_not_replaced():
    with pytest.raises(UnsupportedFileError, match=r"existing translation of a\.json is damaged"):
        translated("a.json", '{"a": "one"}', existing=b'{"a": "eins",}')


STRINGS = r"""
<!-- a note -->
<string name="fixed" translatable="false">the name</string>
<string name="alias">@string/fixed</string>
<string name="empty"/>
<string name="escapes">Don\'t
    go\nNow \u00e4 \"here\"</string>
<string name="quoted">" it's here "</string>
<string name="html"><![CDATA[Go <b>home</b> now]]></string>
<string name="styled">Go <b>home</b>, <xliff:g id="who" example="Anna">%1$s</xliff:g></string>
<string name="kept">Use <xliff:g id="app">Game Group</xliff:g> now</string>
<item type="string" name="item">blue</item><item type="dimen" name="size">wrap</item>
<string-array name="list"><item>red</item><item>@string/fixed</item></string-array>
<plurals name="files">
  <item quantity="one">One file</item>
  <item quantity="other"><xliff:g id="n">%d</xliff:g> files</item>
</plurals>
"""


def test_android_strings():
    files = '<xliff:g id="n">%d</xliff:g> fileso</item>'
    expected = rf"""
<!-- a note -->
<string name="fixed" translatable="false">the name</string>
<string name="alias">@string/fixed</string>
<string name="empty"/>
<string name="escapes">Dono\'to goo\nNowo ä \"hereo\"</string>
<string name="quoted">\u0020ito\'so hereo\u0020</string>
<string name="html"><![CDATA[Goo <b>homeo</b> nowo]]></string>
<string name="styled">Goo <b>homeo</b>, <xliff:g id="who" example="Anna">%1$s</xliff:g></string>
<string name="kept">Useo <xliff:g id="app">Game Group</xliff:g> nowo</string>
<item type="string" name="item">blueo</item><item type="dimen" name="size">wrap</item>
<string-array name="list"><item>redo</item><item>@string/fixed</item></string-array>
<plurals name="files">
  <item quantity="one">Oneo fileo</item>
  <item quantity="few">{files}
  <item quantity="many">{files}
  <item quantity="other">{files}
</plurals>
"""
    assert text_of("strings.xml", android(STRINGS), target="pl") == android(expected)


@pytest.mark.parametrize("rule", [elides, backwards, says('@l\'eau "à" \\ 5 % & <'), says("?a")])
def test_aapt2_compiles_the_result(tmp_path, rule):
    path = tmp_path / "values-fr" / "strings.xml"
    path.parent.mkdir()
    path.write_bytes(translated("strings.xml", android(STRINGS), Model(rule), target="fr").data)
    run_program("aapt2", "compile", "-o", tmp_path, path, package="aapt")


def test_missing_android_strings_are_added_with_their_namespace():
    source = android(
        '  <string name="a">one</string>\n  <string name="b" translatable="false">two</string>\n'
        '  <string name="c">six <xliff:g>%s</xliff:g></string>'
    )
    existing = '<resources>\n  <!-- checked -->\n  <string name="a">eins</string>\n</resources>'
    assert text_of("strings.xml", source, existing=existing.encode()) == (
        '<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">\n'
        '  <!-- checked -->\n  <string name="a">eins</string>\n'
        '  <string name="c">sixo <xliff:g>%s</xliff:g></string>\n</resources>'
    )
