"""Each syntax of the tables, by its own example, and the operator's patterns."""

import re

import pytest

from tests.support.word_model import Model, backwards, copy, says
from tests.text.tables import SYNTAXES, TABLES, marked, plain
from translator_server.errors import BadRequestError, ConfigError
from translator_server.messages import Item
from translator_server.text.bounds import REACH, WINDOW, scan
from translator_server.text.prose import Prose
from translator_server.text.read.syntax.markup import MARKDOWN_EXTENSIONS

each_syntax = pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.name)


@each_syntax
def test_the_table_folds_exactly_what_the_example_marks(syntax):
    [table] = [table for table in TABLES if syntax in table.syntaxes]
    text = plain(syntax.example)
    assert re.search(syntax.sign, text) and syntax.compiled.search(text)
    folded = table.fold(Prose(text))
    assert [cell.written for cell in folded.cells.values()] == marked(syntax.example)


@each_syntax
def test_the_example_keeps_its_syntax_and_has_its_words_translated(syntax):
    text_format = "markdown" if syntax in MARKDOWN_EXTENSIONS.syntaxes else "text"
    src = plain(syntax.example)
    output = Model(backwards).text(src, format=text_format)
    for span in marked(syntax.example):
        assert output.count(span) == src.count(span)
    words = re.findall(r"\b[A-Za-z][a-z]+\b", re.sub("⟦.*?⟧", " ", syntax.example, flags=re.DOTALL))
    assert [word for word in words if f"{word.lower()}o" not in output.lower()] == []


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
@pytest.mark.parametrize("text_format", ["text", "markdown"])
def test_every_line_end_reads_as_a_line_feed_does(text_format, line_end):
    model = Model(backwards)
    examples = [plain(syntax.example) for syntax in SYNTAXES if "\n" in syntax.example]
    for src in (*examples, "Go home  \nand stay\\\nthere", "Save &As\nOpen &File"):
        expected = model.text(src, format=text_format).replace("\n", line_end)
        assert model.text(src.replace("\n", line_end), format=text_format) == expected


@pytest.mark.parametrize(
    "src",
    [
        "The book costs $15 and the pen costs $2.50.",
        "It is $50 in US$ today, or $5-$10.",
        "He said [sic] that the house [the old one] is red.",
        "My daddy will add 5 mm a day at Eddy's.",
        "See the table (page 3) at 50% off, e.g. today.",
        "Ask Barnes&Noble about salt&pepper",
        "Use Q&A",
    ],
)
def test_prose_is_not_taken_for_syntax(src):
    assert Model().sees(src) == [src]


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("one [b]two[/b] three", "threeo [b]twoo[/b] oneo"),
        ("one [url=http://a.org]two[/url] three", "threeo [url=http://a.org]twoo[/url] oneo"),
        ("[b]see https://a.org[/b] now", "nowo [b]https://a.org seeo[/b]"),
        ("one \\emph{two \\ref{a}} three", "threeo \\emph{\\ref{a} twoo} oneo"),
        (
            "one <size=20><color=red>two</color></size>",
            "<size=20><color=red>twoo</color></size> oneo",
        ),
        ("one <link>two</link> three", "threeo <link>twoo</link> oneo"),
        ("<title>one two</title><p>three</p>", "<title>twoo oneo</title><p>threeo</p>"),
        ("it''s {0} now", "nowo {0}so''ito"),
        ("{n, plural, other {one '{'two'}' #}}", "{n, plural, other {# '}'twoo '{'oneo}}"),
    ],
)
def test_pairs_move_with_their_words(src, expected):
    assert Model(backwards).text(src).replace(" ", "") == expected.replace(" ", "")


def test_an_annotated_word_is_translated_amid_its_own_script():
    src = "<p>你<ruby>好<rp>(</rp><rt>hao</rt><rp>)</rp></ruby>你。</p>"
    assert Model().sees(src, format="html") == ["你好你。"]
    assert "<rp>(</rp><rt>hao</rt><rp>)</rp></ruby>" in Model(backwards).text(src, format="html")


@pytest.mark.parametrize(
    ("src", "answer", "expected"),
    [
        ("Open {app}", "Ouvrir l'X1", "Ouvrir l’{app}"),
        ("{n, select, other {A bit}}", "Un po'", "{n, select, other {Un po’}}"),
        ("Ask about{n, select, other {}}", "Parlez d'", "Parlez d’{n, select, other {}}"),
        ("A bit", "Un po'", "Un po'"),
        ("Open 'the' {app}", "Ouvrir l'app 'X1'", "Ouvrir l'app '{app}'"),
    ],
)
def test_an_elision_does_not_quote_a_placeholder(src, answer, expected):
    assert Model(says(answer)).text(src) == expected


@pytest.mark.parametrize(
    ("src", "seen", "answer", "expected"),
    [
        ("Sear&ch", "Search", "Suchen", "Su&chen"),
        ("Cop&y", "Copy", "Kopieren", "&Kopieren"),
        ("Close a&ll", "Close all", "Alle Links zu", "Alle &Links zu"),
        ("&Open %s...", "Open X1", "X1 holen", "%s h&olen..."),
        ("Save _As", "Save As", "Speichern als", "Speichern _als"),
        ("Pre_ferences", "Preferences", "Optionen", "_Optionen"),
        ("&File...", "File", "你好", "你好(&F)..."),
        ("&Open\\tCtrl+O", "Open", "Holen", "H&olen\\tHolen"),
    ],
)
def test_an_access_key_keeps_its_letter_if_it_can(src, seen, answer, expected):
    assert Model().sees(src)[0] == seen
    assert Model(says(answer)).text(src) == expected


def test_access_keys_in_markup_and_in_terms():
    src = "<a>Op&amp;en</a><p>Save &amp;&amp; go</p>"
    assert Model().text(src, format="xml") == "<a>Op&amp;eno</a><p>Saveo &amp;&amp; goo</p>"
    assert Model().text("F&ile now", glossary={"file": "Datei"}) == "Date&i nowo"
    assert Model().sees("Set max_length") == ["Set max_length"]


@pytest.mark.parametrize(
    ("patterns", "src", "fields", "expected"),
    [
        ([r"\[[a-z_]+\]"], "ask [user] now", {}, "nowo [user] asko"),
        (["Silver Fox", "Fox den"], "the Silver Fox den is", {}, "iso Silver Fox den theo"),
        ([r"\*\w+\*"], "ask *name* now", {}, "nowo *name* asko"),
        (["<ph>.*?</ph>|<v>.*?</v>"], "ask <v>the cat</v> now", {}, "nowo <v>the cat</v> asko"),
        ([r"\d+"], "<h1>caf&#233; 12 go</h1>", {"format": "html"}, "<h1>goo 12 caf&#233;</h1>"),
        (["red car"], "> a *red car* go", {"format": "markdown"}, "> goo *red car* ao"),
        (["x*"], "one two", {}, "twoo oneo"),
    ],
)
def test_the_operators_patterns_are_kept(patterns, src, fields, expected):
    assert Model(backwards, protect=patterns).text(src, **fields) == expected


def test_a_pattern_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr("translator_server.text.read.syntax.protect.STEP_SECONDS", 0.01)
    with pytest.raises(BadRequestError, match="Pattern 2 of the server's 'protect'"):
        Model(copy, protect=["b", r"(a|aa)+\1[^a]x"]).text("a" * 80 + "!")


def test_protect_is_read_at_the_top_and_in_a_model(fake_server, world):
    models = [{"model": "one", "text": "document", "protect": own} for own in (["cat"], [])]
    server = fake_server(*models, protect=["dog"])
    for model_id, seen in enumerate(["X1 and X2", "cat and X1"]):
        world.batches.clear()
        server.translate([Item("cat and dog", model=model_id)])
        assert world.batches[0] == [seen]
    with pytest.raises(ConfigError, match=r"protect\[0\]: should be a regular expression"):
        fake_server({"model": "one", "protect": ["("]})


@pytest.mark.parametrize("pattern", ["a+", r"<!--.*?(?:-->|\Z)", r"a{3}\b", r"(?<!a)a{2}$", "b"])
def test_a_search_in_steps_finds_what_one_call_does(pattern):
    compiled = re.compile(pattern)
    for edge in (WINDOW, WINDOW + REACH):
        for before in range(edge - 4, edge + 2):
            for middle in ("aaa aa", "a" * 3 * WINDOW, "<!--" + "b" * 2 * WINDOW + "--> aa"):
                text = " " * before + middle
                spans = [found.span() for found in compiled.finditer(text)]
                assert [found.span() for found in scan(compiled, text)] == spans


def test_syntax_is_found_anywhere_in_a_long_text():
    line = "Ask {name} at www.example.org for [b]the `key`[/b] now."
    for separator in ("\n", " "):
        expected = separator.join([Model().text(line)] * 400)
        assert Model().text(separator.join([line] * 400)) == expected
