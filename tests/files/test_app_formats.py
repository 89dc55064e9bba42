"""Apple's, Rails', Java's, .NET's and Qt's files, each read back by a reader that is not ours."""

import json
import plistlib
import re
from pathlib import Path
from shutil import which
from xml.etree import ElementTree

import pytest
import yaml

from tests.files.test_plurals import inflects
from tests.support.sample_files import qt, run_program, stringsdict, text_of, translated, xcstrings
from tests.support.word_model import Model, backwards, copy, says
from translator_server.errors import UnsupportedFileError

PUBLIC_FOLDER = Path(__file__).parents[2].parent / "shared" / "data" / "new-kinds"
PUBLIC_FILES = [
    path
    for folder in ("apple", "java", "rails")
    for path in sorted(PUBLIC_FOLDER.glob(f"{folder}/*.*"))
]


@pytest.mark.parametrize(
    "path",
    PUBLIC_FILES or [pytest.param(None, marks=pytest.mark.skip(f"needs {PUBLIC_FOLDER}"))],
    ids=lambda path: path and path.name,
)
def test_a_public_file_comes_back_from_a_model_that_copies(path):
    source = path.read_bytes().decode()
    result = text_of(path.name, source, Model(copy))
    if path.suffix == ".xcstrings":
        catalogue, values = json.loads(result), '"value": "(.*?)"'
        assert result == json.dumps(catalogue, indent=2, separators=(",", " : "))
        for string in catalogue["strings"].values():
            added = json.dumps(string["localizations"].pop("de"))
            if english := string["localizations"].get("en"):
                assert set(re.findall(values, added)) == set(
                    re.findall(values, json.dumps(english))
                )
            else:
                del string["localizations"]
        assert catalogue == json.loads(source)
    else:
        assert result == source.replace("\nen:", "\nde:")


def unit(value, state="translated"):
    return {"stringUnit": {"state": state, "value": value}}


def test_xcstrings_gains_the_target_beside_the_other_languages():
    def counted(**forms):
        return {"argNum": 1, "variations": {"plural": forms}}

    english = unit("%#@n@ in %@") | {
        "substitutions": {"n": counted(one=unit("%arg cat"), other=unit("%arg cats"))}
    }
    forms = {"few": "catsoe", "one": "catob", "other": "catsobd"}
    czech = unit("%#@n@ ino %@", "needs_review") | {
        "substitutions": {
            "n": counted(**{name: unit(f"%arg {t}", "needs_review") for name, t in forms.items()})
        }
    }
    others = {
        "Acme": {"shouldTranslate": False},
        "done": {"localizations": {"cs": unit("hotovo")}},
        "old": {"extractionState": "stale"},
    }
    source = {"a": {"localizations": {"ar": unit("x"), "en": english}}, "Go": {}}
    source["new"] = {"localizations": {"cs": unit("", "new")}}
    expected = {
        "a": {"localizations": {"ar": unit("x"), "cs": czech, "en": english}},
        "Go": {"localizations": {"cs": unit("Goo", "needs_review")}},
        "new": {"localizations": {"cs": unit("newo", "needs_review")}},
    }
    result = text_of("a.xcstrings", xcstrings(others | source), Model(inflects), target="cs")
    assert result == xcstrings(others | expected)


def test_strings_keep_their_keys_and_comments_and_get_their_escapes():
    template = '/* "a" = "b"; */\n"the key" = {}; // note\nbare={} ;\n"Go"{};\n"n" = {};\n'
    source = template.format(r'"say f\U00fcr\nNow \""', "word", "", '"%@ has %lld"')
    expected = template.format(r'"füro sayo\n\" Nowo"', '"wordo"', ' = "Goo"', '"%2$lld haso %1$@"')
    assert text_of("a.strings", source.encode("utf-16"), Model(backwards)) == expected


def test_a_stringsdict_keeps_its_variables_and_types():
    source = stringsdict("Move %1$#@n@ now", zero="No cats", one="%d cat", other="%d cats")
    result = plistlib.loads(translated("a.stringsdict", source, target="ja").data)
    expected = stringsdict("Moveo %1$#@n@ nowo", zero="Noo catso", other="%d catso")
    assert result == plistlib.loads(expected.encode())


RAILS = """\
# A note.
{root}:
  plain: {0}  # Why.
  'single': '{0}'
  anchored: &title {0}
  alias: *title
  "no": {no}
  kept: [true, 12, null, 2024-01-01, RED-XL]
  date:
    order:
    - year
    - :month
  list:
    - # Why.
    - name: {0} 😀
  flow: {{a: {0}, b: "{0}"}}
  literal: |
    {0}.

    {0}.

  folded: >-
    {0}
  last: ! '%{{n}} {0}'
"""


def test_yaml_keeps_all_but_its_strings_and_names_the_target():
    source = RAILS.format("the cat", root="en", no="No")
    expected = RAILS.format("theo cato", root="pt-BR", no="Noo")
    assert text_of("en.yml", source, target="pt-BR") == expected
    assert list(yaml.safe_load(text_of("en.yml", "en:\n  a: cat", target="no"))) == ["no"]


@pytest.mark.parametrize(
    "words", ["no", "12", "a: b", "- a", "a #b", "l'eau, [x]", '"a', "*a", ":a"]
)
def test_what_a_model_writes_stays_a_string_of_yaml(words):
    source = "a: cat\nb: 'cat'\nc: [cat]\nd: |-\n  cat\ne: >2-\n  cat\n"
    model = Model(says(words))
    text = model.text("cat")
    result = yaml.safe_load(text_of("a.yml", source, model))
    assert result == {"a": text, "b": text, "c": [text], "d": text, "e": text}


def test_each_document_of_yaml_is_translated():
    assert text_of("a.yaml", "a: cat\n---\n- dog\n") == "a: cato\n---\n- dogo\n"


PROPERTIES = """\
# a = note
! another
the\\ key : the caf\\u00e9 \\
    is f\\u00fcr me
plain=it's here
pattern {0} isn''t here
choice=See {0,choice,0#no cats|1#one cat|1<{0} cats} now
two={0,choice,1#cat|1<cats} and {1,choice,1#dog|1<dogs}
quoted=''{0}'' is here
flag=true
"""
JAVA = """
class Main {
    public static void main(String[] paths) throws Exception {
        var strings = new java.util.Properties();
        strings.load(new java.io.FileInputStream(paths[0]));
        var output = new java.io.PrintStream(System.out, true, "UTF-8");
        output.println(strings.get("the key") + "\\n" + strings.get("plain"));
        for (var key : new String[] {"pattern", "choice"})
            output.println(java.text.MessageFormat.format(strings.getProperty(key), 7));
    }
}
"""


def test_properties_keep_their_keys_and_stay_ascii():
    assert text_of("a.properties", PROPERTIES).splitlines()[2:] == [
        "the\\ key : theo caf\\u00e9 iso f\\u00fcro meo",
        "plain=ito'so hereo",
        "pattern {0} isno’to hereo".replace("’", "\\u2019"),
        "choice={0,choice,0#Seeo noo catso nowo|1#Seeo oneo cato nowo|1<Seeo {0} catso nowo}",
        "two={0,choice,1#cato|1<catso} ando {1,choice,1#dogo|1<dogso}",
        "quoted=''{0}'' iso hereo",
        "flag=true",
    ]


@pytest.mark.slow
def test_java_reads_and_formats_the_result(tmp_path):
    def quotes(tokens):
        return [(0, "▁'"), (0, "ä"), *copy(tokens)]

    (tmp_path / "Main.java").write_text(JAVA)
    (tmp_path / "a").write_bytes(translated("a.properties", PROPERTIES, Model(quotes)).data)
    lines = run_program("java", tmp_path / "Main.java", tmp_path / "a", package="default-jdk")
    assert lines.splitlines() == [
        "'ä the café is für me",
        "'ä it's here",
        "'ä 7 isn’t here",
        "’Ä See 7 cats now",
    ]


def test_resx_translates_only_its_strings():
    template = """<root>
  <!-- <data name="Name1"><value>a sample</value></data> -->
  <resheader name="resmimetype"><value>text resx</value></resheader>
  <data name="a" xml:space="preserve"><value>{0} &amp; {{0}}</value><comment>a note</comment></data>
  <data name="$this.Text"><value>{0}</value></data>
  <data name="b.Dock" type="System.Windows.Forms.DockStyle"><value>Fill</value></data>
  <data name="icon" mimetype="application/x"><value>abcd</value></data>
  <data name="&gt;&gt;b.Parent"><value>panel</value></data>
  <data name="c"><value>Acme</value><comment>{{Locked}}</comment></data>
</root>"""
    assert text_of("a.resx", template.format("cat")) == template.format("cato")


QT_MESSAGES = """<message numerus="yes">
        <source>%n cat(s) in %1</source>
        <translation type="unfinished"><numerusform/></translation>
    </message>
    <message><source>Go <byte value="x9"/>home&#x9c;Go</source><translation/></message>
    <message><source>done</source><translation>fertig</translation></message>
    <message><source>old</source><translation type="vanished"/></message>"""


def test_qt_fills_its_empty_translations_for_review():
    result = text_of("a.ts", qt(QT_MESSAGES, ""), Model(inflects), target="cs")
    root = ElementTree.fromstring(result)
    targets = [
        (each.get("type"), [inner.text for inner in each] or each.text)
        for each in root.iter("translation")
    ]
    assert root.get("language") == "cs"
    assert targets == [
        ("unfinished", ["%n catob inob %1", "%n catsoe inoe %1", "%n catsobd inobd %1"]),
        ("unfinished", ["Goo \thomeo", "Goo"]),
        (None, "fertig"),
        ("vanished", None),
    ]


def test_a_qt_file_in_another_language_is_only_a_template():
    result = translated("a.ts", qt(QT_MESSAGES, "de_DE"), target="fr")
    assert b"fertig" not in result.data and b"doneo" in result.data
    assert [warning.code for warning in result.warnings] == ["mixed_languages"]


def test_a_model_is_not_shown_the_dots_of_a_menus_label():
    model = Model()
    result = text_of("a.yml", "a: Save as...\nb: Well. I do not know…\n", model)
    assert result == "a: Saveo aso...\nb: Wello. I doo noto knowo…\n"
    assert list(model.calls[0][0].tokens[1:-1]) == ["▁Save", "▁as"]


def test_qts_own_tools_expect_as_many_forms_as_we_write(tmp_path):
    lconvert = which("lconvert", path="/usr/lib/qt6/bin") or "lconvert"
    for target in ("pt", "ru", "tr", "hu", "he", "ga", "mk", "lv", "mt", "cy", "ar", "zh"):
        result = translated("a.ts", qt(QT_MESSAGES, ""), target=target).data
        (tmp_path / "a.ts").write_bytes(result)
        catalogue = run_program(lconvert, tmp_path / "a.ts", "-of", "po", package="qt6-l10n-tools")
        assert f"nplurals={result.count(b'<numerusform')};" in catalogue, target


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("a.ts", "const a: string = 'the cat';", "is a .ts file, which cannot"),
        ("a.strings", '"a" = "b";\n"c" = "d"\n', "line 2"),
        ("a.yml", "a: b\nc: [d\n", "line 3 is not valid YAML"),
        ("a.yml", "en: {a: cat}\nde: {a: Katze}", "several languages"),
        ("a.properties", "a=b\nc=C:\\users", "line 2"),
        ("a.stringsdict", "<plist><dict><key>a</key></dict></plist>", "lacks a key or a value"),
        ("a.xcstrings", xcstrings({"a": {"localizations": {"en": 1}}}), "line 4"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(name, source, cause):
    with pytest.raises(UnsupportedFileError, match=re.escape(cause)):
        translated(name, source)
