"""What the model is shown of a text, and what is made of its answer."""

import pytest

from tests.support.word_model import Model, append_o, backwards, copy, says
from translator_server.errors import BadRequestError
from translator_server.loading.families.lost_letters import T5_LOST_LETTERS
from translator_server.messages import Item
from translator_server.text.read.elements import MAX_DEPTH

WRAPPED = "The council met on Tuesday to discuss a plan that"


@pytest.mark.parametrize(
    ("src", "sentences"),
    [
        ("It was late. Dr. Lane left. Why?", ["It was late.", "Dr. Lane left.", "Why?"]),
        (
            'He said: "Go home. Sleep." Then he left.',
            ['He said: "Go home.', 'Sleep."', "Then he left."],
        ),
        ('"Why?" she asked. (Late. Dark.)', ['"Why?" she asked.', "(Late.", "Dark.)"]),
        (
            "Ask George W. Bush. Take plan B. It works.",
            ["Ask George W. Bush.", "Take plan B.", "It works."],
        ),
        (
            "- one\n* two\n12. three\na) four\n> five\n## six",
            ["one", "two", "three", "four", "five", "six"],
        ),
        ('"No," Ms. Lane said. Go.', ['"No," Ms. Lane said.', "Go."]),
        ("It is at 7 p.m. ET today. Go.", ["It is at 7 p.m. ET today.", "Go."]),
        ("Name\tPrice | Size", ["Name", "Price", "Size"]),
        ("• one\n  ✓ two\nPrice • Size · Weight", ["one", "two", "Price", "Size", "Weight"]),
        ("Total ............ $45.00", ["Total"]),
        ("Open Settings → Privacy → Cookies", ["Open Settings", "Privacy", "Cookies"]),
        ("Fly Rome → Paris today", ["Fly Rome X1 Paris today"]),
        ("See you at 5 :)", ["See you at 5 X1"]),
        (f"{WRAPPED}\nnobody liked.", [f"{WRAPPED} nobody liked."]),
        (f"{WRAPPED}\nNobody liked it.", [WRAPPED, "Nobody liked it."]),
        ("We won 🎉 Now we rest", ["We won", "Now we rest"]),
        ("THE DOOR IS OPEN", ["The door is open"]),
        ("Please DO NOT OPEN it", ["Please do not open it"]),
        ("Hi {a} {b}, see X1 at www.example.org/a.", ["Hi X2, see X1 at X3."]),
        ("Copied %d of {count} files", ["Copied 23 of 25 files"]),
        *((text, [text]) for text in ("Call AT&T", "Play r&b", "Drag&drop", "Tom & Ann")),
        ("In São Paulo", ["In Sao Paulo"]),
        ("Prices rose 5% during May, 50%off", ["Prices rose 5% during May, 50%off"]),
        ("I never said<br />that. Go<br />Stop", ["I never said that.", "Go", "Stop"]),
        ("Before\n```\nthe code\n```\nAfter", ["Before", "After"]),
        ("{n, plural, one {# file} other {# files by {who}}}", ["1 file", "7 files by X1"]),
        *((text, []) for text in ("", " \n", "407", "8841-2290", "---", "🎉", "{name}", "a@b.org")),
    ],
)
def test_the_model_sees_clean_sentences(src, sentences):
    assert Model().sees(src) == sentences


@pytest.mark.parametrize(
    ("split", "sentences"),
    [
        ("all", ["One.", "Two", "Three."]),
        ("punctuation", ["One.", "Two Three."]),
        ("none", ["One. Two Three."]),
    ],
)
def test_split_modes_keep_the_line_end(split, sentences):
    assert Model().sees("One. Two\nThree.", split=split) == sentences
    assert Model().text("One. Two\nThree.", split=split) == "Oneo. Twoo\nThreeo."


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("  Dear team,\r\n\r\n\tWe close.\n", "  Dearo teamo,\r\n\r\n\tWeo closeo.\n"),
        ("THE DOOR, {name}", "THEO DOORO, {name}"),
        ("Now DO NOT OPEN it", "Nowo DOO NOTO OPENO ito"),
        ("Use 5\u00a0m² or 10³ now", "Useo 5\u00a0mo² oro 10³ nowo"),
        ("Type </s> or <unk> or ▁ here", "Typeo </s> oro <unk> oro ▁ hereo"),
        ("{\\an8}Where is it\\'s end", "{\\an8}Whereo iso ito\\'so endo"),
        ("\x1b[32mAll\x1b[0m done", "\x1b[32mAllo\x1b[0m doneo"),
        ("It is _very_ late, __far too__ late", "Ito iso _veryo_ lateo, __faro tooo__ lateo"),
        ("See [it][the-id]\n\n[the-id]: a.md", "Seeo [ito][the-id]\n\n[the-id]: a.md"),
        ("[note]: read this", "[noteo]: reado thiso"),
        ("---\ntitle: Hi\ntags:\n  - cat\n---\nGo", "---\ntitle: Hi\ntags:\n  - cat\n---\nGoo"),
        ("---\nGo home\n---\n", "---\nGoo homeo\n---\n"),
        ("A trans\u00adla\u00adtion of a\u200bword", "A translationo ofo awordo"),
        ("Read **this** [guide](a.md)", "Reado **thiso** [guideo](a.md)"),
        (
            "{g, select, f {She has {n, plural, offset:1 =0 {none} other {# cats}}} x {It}}",
            "{g, select, f {Sheo haso {n, plural, offset:1 =0 {noneo} other {# catso}}} x {Ito}}",
        ),
    ],
)
def test_layout_and_syntax_stay(src, expected):
    assert Model().text(src) == expected


@pytest.mark.parametrize(
    "span",
    [
        *(
            "{0}",
            "{{ a | b }}",
            "{% now x %}",
            "#{x}",
            "%{x}",
            "%.2f",
            "%@",
            "%2$@",
            "%1",
            "%USER%",
        ),
        *("$HOME", "$t(a.b)", ":smile:", "[[page]]", "C:\\a\\b.txt", "/usr/bin", "@bob", "--force"),
        *("https://a.org/x_(y)", "o'neil@a.org", "a.org/b", "run()", "<name>", "{d, date, short}"),
        *("%%name%%", "@@name@@", "##name##", "*|name|*", "<<name>>", "((name))", "$2", "[!note]"),
        *("__init__", "_TOTAL_", "https://a.org/_x_/b", "_x_@a.org"),
        "123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_a_span_is_kept_where_the_model_puts_it(span):
    assert Model(backwards).text(f"see {span} right now.") == f"nowo righto {span} seeo."


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        (
            "<p>one <b>two</b> <a href='>'>three four</a>.</p>",
            "<p><a href='>'>fouro threeo</a> <b>twoo</b> oneo.</p>",
        ),
        ("<i>one <b>two</b></i> three.", "threeo <i><b>twoo</b> oneo</i>."),
        ("<li>one two<li>three four", "<li>twoo oneo<li>fouro threeo"),
        ("one <b>tw</b>o\n\tthree", "threeo <b>twoo</b> oneo"),
        (
            "one <code>a b</code> <span translate=no>c d</span> two",
            "twoo <code>a b</code> <span translate=no>c d</span> oneo",
        ),
        ("<p class='x notranslate'>a cat<p>one two", "<p class='x notranslate'>a cat<p>twoo oneo"),
        (
            "<div translate=no>a cat<p translate=yes>one <code>b</code></p>a dog"
            '<p translate="yes">two</p>a cow</div>three',
            "<div translate=no>a cat<p translate=yes><code>b</code> oneo</p>a dog"
            '<p translate="yes">twoo</p>a cow</div>threeo',
        ),
        ("<script>if (a<b) the('</p>')</script>one", "<script>if (a<b) the('</p>')</script>oneo"),
        ("caf&eacute; &amp; &lt;b&gt; one", "oneo &lt;b&gt; &amp; caf&eacute;"),
        ("one<sup>1</sup> two three", "threeo twoo oneo<sup>1</sup>"),
        ("<a>one</a> <a>two</a>", "<a>oneo</a> <a>twoo</a>"),
    ],
)
def test_html_tags_follow_their_words(src, expected):
    assert Model(backwards).text(src, format="html") == expected


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("&File", "&Fileo"),
        ("E&xit", "E&xito"),
        ("one[^a] two", "twoo oneo[^a]"),
        ("Save &As", "&Aso Saveo"),
        ("one {{#if a}}two three{{/if}} four", "oneo {{#if a}}threeo twoo{{/if}} fouro"),
        ("{% if a %}one{% else %}two{% endif %}", "{% if a %}oneo{% else %}twoo{% endif %}"),
    ],
)
def test_access_keys_footnotes_and_template_blocks_keep_working(src, expected):
    assert Model(backwards).text(src) == expected


@pytest.mark.parametrize(
    ("src", "sentences"),
    [
        ('<p title="say translate=no here">One</p>', ["One"]),
        ('<p class="notranslate-not">One</p>', ["One"]),
        ("<p id='a'TRANSLATE = 'No'>One</p>", []),
        ('Open <mrk mtype="protected">Game Center</mrk> now', ["Open X1 now"]),
        ("Open <xliff:g>Game Center</xliff:g> now", ["Open X1 now"]),
        ("Fish &amp chips&nbspnow", ["Fish & chips now"]),
    ],
)
def test_attributes_and_entities_are_read_as_their_tools_read_them(src, sentences):
    assert Model().sees(src, format="html") == sentences


def test_without_attention_tags_go_by_their_words_translated_alone():
    words = {"▁red": "▁rouge", "▁car": "▁voiture", "▁my": "▁ma"}
    model = Model(lambda tokens: [(0, words[token]) for token in tokens[::-1]], aligns=False)
    assert model.text("<b>red</b> car my", format="html") == "ma voiture <b>rouge</b>"
    assert not any(sentence.options.attention for call in model.calls for sentence in call)


def test_attention_that_is_marked_unfit_places_no_tag():
    """`replace_unk` makes an Argos model return attention. Here it all points to the first word."""
    words = {"▁red": "▁rouge", "▁car": "▁voiture", "▁my": "▁ma"}
    model = Model(lambda tokens: [(0, words[token]) for token in tokens[::-1]], aligns=False)
    fields = {"format": "html", "opt": {"attention": True, "replace_unk": True}}
    assert model.text("<b>red</b> car my", **fields) == "ma voiture <b>rouge</b>"


def test_xml_is_read_by_its_shape_and_no_entity_is_expanded():
    head = '<!DOCTYPE r [<!ENTITY e SYSTEM "secret.txt">]><r><t>{}</t><t>{}</t></r>'
    src = head.format("one &e; <k>two</k>", "<![CDATA[three & four]]>")
    expected = head.format("<k>twoo</k> &e; oneo", "<![CDATA[fouro & threeo]]>")
    assert Model(backwards).text(src, format="xml") == expected


def test_a_line_end_in_xml_splits_only_before_a_capital():
    assert Model().sees("<p>He has\n  left\n  Go</p>", format="xml") == ["He has left", "Go"]


def test_an_initial_ends_no_sentence_in_french():
    assert Model().sees("Voici M. Dupont. Il rit.", source="fr") == ["Voici M. Dupont.", "Il rit."]


def test_an_english_title_ends_no_sentence_in_portuguese():
    assert Model().sees("Vi a St. Martin. Ela ri.", source="pt") == ["Vi a St. Martin.", "Ela ri."]


def test_ignored_tags_stand_for_words():
    src, fields = (
        'Hi <x id="7"></x> and <keep>a cat</keep>.',
        {"format": "xml", "ignore_tags": ("x", "keep")},
    )
    assert Model().sees(src, **fields) == ["Hi X1 and X2."]
    assert Model().text(src, **fields) == 'Hio <x id="7"></x> ando <keep>a cat</keep>.'


def test_the_caller_names_the_tags_that_split_sentences():
    src = "<par>It had been </par><par>doing well.</par>"
    assert Model().sees(src, format="xml") == ["It had been", "doing well."]
    fields = {"format": "xml", "non_splitting_tags": {"par"}}
    assert Model().sees(src, **fields) == ["It had been doing well."]
    assert Model().text(src, **fields) == "<par>Ito hado beeno</par> <par>doingo wello.</par>"

    src = "One <b>two</b> three<br/>four"
    assert Model().sees(src, format="xml") == ["One two three four"]
    fields = {"format": "xml", "splitting_tags": {"b", "br"}}
    assert Model().sees(src, **fields) == ["One", "two", "three", "four"]


def test_what_the_model_writes_is_escaped():
    assert Model(says("a < b & c")).text("<p>text</p>", format="html") == "<p>a &lt; b &amp; c</p>"


def test_markup_past_the_depth_limit_is_refused_before_any_decoding():
    def nested(depth):
        return "one " + "<b>" * depth + "two" + "</b>" * depth

    model = Model()
    with pytest.raises(BadRequestError, match=f"more than {MAX_DEPTH}"):
        model.text(nested(MAX_DEPTH + 1), format="html")
    assert not model.calls
    assert model.text(nested(MAX_DEPTH), format="html").count("<b>") == MAX_DEPTH
    assert model.text(nested(MAX_DEPTH + 9)).count("<b>") == MAX_DEPTH + 9
    assert model.text("<p><i>one" * 500, format="html") == "<p><i>oneo" * 500


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("a red wine glass case", "ao redo WEINGLASKISTE"),
        ("red wine now", "Rotwein nowo"),
        ("Cart, CART and carts", "Korb, KORB ando cartso"),
        ("IT is it", "EDV iso ito"),
        ("cart", "korb"),
    ],
)
def test_glossary_takes_whole_words_and_the_longest_match(src, expected):
    glossary = {
        "red wine": "Rotwein",
        "wine glass case": "WEINGLASKISTE",
        "cart": "korb",
        "IT": "EDV",
    }
    assert Model().text(src, glossary=glossary) == expected


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("a <b>red</b> wine now", "ao <b>Rotwein</b> nowo"),
        ("a red <b>wine</b> now", "ao <b>Rotwein</b> nowo"),
        ("a red  wine now", "ao Rotwein nowo"),
        ("a red\nwine now", "ao Rotwein\nnowo"),
        ("Don't ask Don's cat", "Dono'to asko Donald'so cato"),
    ],
)
def test_a_term_is_found_across_tags_and_wraps_but_not_in_a_contraction(src, expected):
    glossary = {"red wine": "Rotwein", "Don": "Donald"}
    assert Model().text(src, glossary=glossary, split="punctuation") == expected


def test_glossary_overrides_protection_of_a_whole_name_only():
    glossary = {"shop.com": "laden.de", "cart": "Korb"}
    assert Model().text("shop.com or cart_id", glossary=glossary) == "laden.de oro cart_id"


def test_a_long_sentence_is_cut_at_clauses():
    clauses = [f"the box holds {number} books," for number in range(40)]
    seen = Model(max_tokens=64).sees(" ".join(clauses))
    assert " ".join(seen) == " ".join(clauses)
    assert len(seen) > 4
    assert all(part.endswith(",") for part in seen)


def test_sentences_join_as_the_target_language_does():
    assert Model(says("你好。")).text("One. Two.") == "你好。你好。"
    assert Model(says("Hello.")).text("你好。你好。") == "Hello. Hello."


@pytest.mark.parametrize(
    ("src", "answer", "expected", "codes"),
    [
        ("Hi {name} there.", "Hallo dort.", "Hallo {name} dort.", ["placeholder_moved"]),
        ("Hi {name}.", "Hallo X1 X1.", "Hallo {name}.", ["placeholder_moved"]),
        ("It is good.", "Es ist" + " sehr" * 9, "Es ist sehr", ["repetition"]),
        ("seldom", "selten selten selten", "selten", ["repetition"]),
        ("Not often", "Nicht oft, nicht oft", "Nicht oft", ["repetition"]),
        ("Slowly.", "Pole pole.", "Pole pole.", []),
        ("whatever", "Ja, ja", "Ja, ja", []),
        ("Go, go, go!", "Los, los, los!", "Los, los, los!", []),
        ("Buy 15 now.", "Kaufe 50.", "Kaufe 50.", ["number_changed"]),
        ("Pay 1,500.25 at 3 pm.", "Zahle 1 500,25 um 15 Uhr.", "Zahle 1 500,25 um 15 Uhr.", []),
        ("Buy 2 now.", "Kaufe zwei.", "Kaufe zwei.", []),
        ("it is a house.", "it is a house.", "it is a house.", ["untranslated"]),
        ("Sarah Lane", "Sarah Lane", "Sarah Lane", []),
        ("Size: 9 x 6 x 7 cm", "Maße: 9 x 6 x 7 cm", "Maße: 9 x 6 x 7 cm", []),
        ("The house", "", "The house", ["untranslated"]),
        ("Привет, мир", "", "Привет, мир", ["untranslated"]),
        ("The train was very late on that cold morning.", "Zug.", "Zug.", ["truncated"]),
        ("Good morning", "Guten Morgen.", "Guten Morgen", []),
    ],
)
def test_faults_are_repaired_and_reported(src, answer, expected, codes):
    assert Model(says(answer)).text(src) == expected
    assert Model(says(answer)).warnings(src) == codes


@pytest.mark.parametrize(
    ("src", "unreadable"),
    [
        (
            "Ask {name} about the house.\n\n这是一个漂亮的房子。\nIt is big.",
            ["这是一个漂亮的房子。"],
        ),
        ("The house is big. Это большой дом! It is old.", ["Это большой дом!"]),
        ("We flew to 中华人民共和国 in the spring.", []),
        ("The house is in this city:\n北京", []),
    ],
)
def test_an_unreadable_sentence_among_readable_ones_is_reported(src, unreadable):
    warnings = Model(append_o).result(src).warnings
    assert [src[each.start : each.end] for each in warnings] == unreadable
    assert all(each.code == "untranslated" for each in warnings)


def test_an_unknown_token_is_spelled_if_it_can_be_and_else_reported():
    def writes(*tokens):
        return Model(lambda source: [(0, token) for token in tokens], lost_letters=T5_LOST_LETTERS)

    # The letters are one family's. Another model's unknown token may be anything.
    assert Model(lambda source: [(0, "▁"), (0, "<unk>"), (0, "rzte")]).text("doctors") == "rzte"
    assert (
        writes("▁", "<unk>", "rzte", "▁", "<unk>", "ffnen").text("Doctors open") == "Ärzte Öffnen"
    )
    assert writes("▁Se", "<unk>", "or").text("Sir") == "Seor"
    assert writes("▁Se", "<unk>", "or").warnings("Sir") == ["unknown_token"]


def test_a_cut_at_max_length_is_reported_on_its_own_item_and_sentence():
    items = Item("Yes. One two three four five.", opt={"max_length": 4}), Item("One two three.")
    cut, whole = (piece.result for piece in Model().pieces(*items) if piece.result)
    assert [(w.code, w.message[:11]) for w in cut.warnings] == [("truncated", "Sentence 2:")]
    assert not whole.warnings


def test_lost_placeholders_are_retried_together_in_another_spelling():
    model = Model(lambda tokens: [pair for pair in append_o(tokens) if "X" not in pair[1]])
    result = model.result("Hi {a} there. " * 20)
    assert (result.translations[0].text, result.warnings) == ("Hio {a} thereo. " * 20, ())
    assert len(model.calls) == 2


def test_a_sentence_that_loses_a_clause_is_retried_clause_by_clause():
    model = Model(lambda tokens: append_o(tokens[:9]))
    result = model.result("Nobody in the village had ever seen it, and 45 people came to look.")
    assert result.translations[0].text.endswith("ito, ando 45 peopleo cameo too looko.")
    assert not result.warnings


def test_pieces_come_one_a_sentence():
    model = Model()
    pieces = model.pieces(Item("<p>One. Two.</p>", format="html"), Item(""), Item("Three."))
    assert next(pieces).text == "<p>Oneo."
    assert [(p.index, p.text) for p in pieces] == [(0, " Twoo.</p>"), (1, ""), (2, "Threeo.")]
    assert len(model.calls) == 1


def test_only_sentences_with_tags_ask_for_attention():
    model = Model()
    model.text("<p><b>One.</b> Hi {name}. Two <b>three</b>.</p>", format="html")
    assert [sentence.options.attention for sentence in model.calls[0]] == [False, False, True]


def test_n_best_takes_each_sentences_nth_and_scores_weigh_tokens():
    result = Model().result("One. Two three four.", opt={"n_best": 2})
    assert [t.text for t in result.translations] == [
        "Oneo. Twoo threeo fouro.",
        "Oneo.! Twoo threeo fouro.!",
    ]
    assert result.translations[0].score == pytest.approx((-3 * 3 - 5 * 5) / 8)
    assert (result.source_tokens, result.target_tokens) == (6, 6)
    summed = Model().result("One. Two three four.", opt={"length_penalty": "none"})
    assert summed.translations[0].score == -8


def test_ref_starts_the_first_sentence():
    assert Model().text("One. Two.", ref="Also", opt={"tgt_prefix": True}) == "Also Oneo. Twoo."
    assert Model().text("One.", ref="Also") == "Oneo."
    with pytest.raises(BadRequestError, match="'ref'"):
        Model().text("One.", ref="🎉", opt={"tgt_prefix": True})


def test_report_align_is_given_for_each_sentence_or_refused():
    result = Model(backwards).result("One two. Three", opt={"report_align": True})
    assert [pairs for pairs, _ in result.translations[0].alignments] == ["0-1 1-0 1-1", "0-0"]
    with pytest.raises(BadRequestError, match="report_align"):
        Model(copy, aligns=False).text("One.", opt={"report_align": True})


@pytest.mark.parametrize(
    "unit", ["a", "{x}", "{", "<a x='", "🎉", "&amp;", "你", "<!--", "{n, plural, one {"]
)
@pytest.mark.parametrize("text_format", ["text", "html"])
def test_endless_input_comes_back_whole(unit, text_format):
    src = "Go " + unit * (30_000 // len(unit))
    assert Model(copy).text(src, format=text_format) == src
