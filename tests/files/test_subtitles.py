import pytest

from tests.support.sample_files import text_of
from tests.support.word_model import Model, Tokenizer, backwards, says


def srt(*cues, pause=0):
    starts = [number * (1 + pause) for number in range(len(cues))]
    return "\n".join(
        f"{number}\n00:00:{start:02},000 --> 00:00:{start + 1:02},000\n{cue}\n"
        for number, (start, cue) in enumerate(zip(starts, cues, strict=True), 1)
    )


@pytest.mark.parametrize(
    ("subtitles", "sentences"),
    [
        (srt("I never said", "that it was", "easy."), ["I never said that it was easy."]),
        (srt("We flew to\nParis and", "Rome."), ["We flew to Paris and Rome."]),
        (srt("Ask Mr.", "Smith."), ["Ask Mr. Smith."]),
        (srt("I never said", "that", pause=9), ["I never said", "that"]),
        (srt("So we left", "We came back."), ["So we left", "We came back."]),
        (srt("Hi. And so", "And now."), ["Hi.", "And so", "And now."]),
        (srt("Hi. Al saw Al and", "Al left."), ["Hi.", "Al saw Al and Al left."]),
        (srt("Good morning", "Nice day"), ["Good morning", "Nice day"]),
        (srt("- Are you\n- no, I am"), ["Are you", "no, I am"]),
        (srt("<v Anna>I said", "<v Ben>no way"), ["I said", "no way"]),
        (srt("{\\an8}<i>I never</i>", "<i>said that.</i>"), ["I never said that."]),
    ],
)
def test_lines_are_joined_where_a_sentence_goes_on(subtitles, sentences):
    model = Model()
    text_of("a.srt", subtitles, model)
    assert [Tokenizer().decode(each.tokens[1:-1]) for each in model.calls[0]] == sentences


@pytest.mark.parametrize(
    ("source", "model", "expected"),
    [
        (["one two\nsix ten", "red."], Model(backwards), ["redo teno\nsixo twoo", "oneo."]),
        (["<i>one two</i>", "six ten."], Model(backwards), ["<i>teno sixo</i>", "twoo oneo."]),
        (
            ["<b>one two six</b> ten", "red big."],
            Model(backwards),
            ["bigo redo teno <b>sixo</b>", "<b>twoo oneo</b>."],
        ),
        (["<i>one\ntwo</i>", "six"], Model(says("Ja")), ["<i>Ja</i>", "Ja"]),
        (["one two", "six ten"], Model(says("你好你好")), ["你好", "你好"]),
        (["one two six", "ten red"], Model(says("Nun, wir sind da")), ["Nun,", "wir sind da"]),
        (["♪ la la ♪", "- One.\n- Two."], Model(), ["♪ lao lao ♪", "- Oneo.\n- Twoo."]),
    ],
    ids=["lines", "a cue's tags", "a word's tags", "few words", "no spaces", "comma", "lead-ins"],
)
def test_a_translation_is_shared_out_and_leaves_no_cue_empty(source, model, expected):
    assert text_of("a.srt", srt(*source), model) == srt(*expected)


def test_webvtt_keeps_all_but_the_words():
    template = (
        "WEBVTT - a title\n\nNOTE some words\nand more\n\nSTYLE\n::cue {{ color: red }}\n\n"
        "first cue\n00:01.000 --> 00:02.000 align:left\n<v.loud Anna Lee>{} &amp; {}\n\n"
        "NOTE between\n\n00:02.000 --> 00:04.000\n{} <00:03.000>{}\n"
    )
    source = template.format("Salt", "pepper.", "Sing", "along")
    assert text_of("a.vtt", source) == template.format("Salto", "peppero.", "Singo", "alongo")


def test_subrip_with_stray_or_missing_blank_lines():
    template = "1\n0:0:1,0 --> 0:0:2,0\n\n{}\n\n{}\n2\n0:0:3,0 --> 0:0:4,0\n{}"
    source = template.format("One.", "Two.", "Six.")
    assert text_of("a.srt", source) == template.format("Oneo.", "Twoo.", "Sixo.")


def test_a_rolling_line_is_translated_once_and_repeated_without_its_times():
    source = ["one <00:00.500>two", "one two", "one two\nsix ten", "six ten\nred big"]
    expected = ["<00:00.500>twoo oneo", "twoo oneo", "twoo oneo\nbigo redo", "bigo redo\nteno sixo"]
    assert text_of("a.srt", srt(*source), Model(backwards)) == srt(*expected)


def test_ass_keeps_all_but_the_words_and_pairs_its_styles():
    template = (
        "[Script Info]\nLanguage: {}\n[Events]\nFormat: Marked, Start, End, Style, Text\n"
        "Comment: 0,0:00:01.00,0:00:02.00,Main,a note\n"
        "Dialogue: 0,0:00:01.00,0:00:02.00,Sign,{{\\p1}}m 0 0 l 10 10 close\n"
        "Dialogue: 0,0:00:01.00,0:00:02.00,Sign,{{\\pos(1,2)}}{}\n"
        "Dialogue: 0,0:00:02.00,0:00:03.00,Main,{}\n"
    )
    source = template.format("en", "way out", r"{\i1}one{\i0} two\Nsix, ten.")
    expected = template.format("de", "outo wayo", r"teno,\Nsixo twoo {\i1}oneo{\i0}.")
    assert text_of("a.ssa", source, Model(backwards)) == expected


def test_ass_keeps_its_notes_and_parts_a_sign_from_speech():
    events = [r"{{\pos(1,2)}}{}", "{{a note}}{}.{{check this later}}", "{}."]
    template = "[Events]\n" + "".join(
        f"Dialogue: 0,0:00:0{second}.00,0:00:09.00,Main,,0,0,0,,{text}\n"
        for second, text in enumerate(events)
    )
    result = text_of("a.ass", template.format("exit", "go on", "run"), Model(backwards))
    assert result == template.format("exito", "ono goo", "runo")


def test_lines_gain_and_lose_the_marks_of_their_direction():
    marked = "{{\\an8}}\u202b- {}\u202c\n\u202b- {}\u202c"
    plain = marked.replace("\u202b", "").replace("\u202c", "")
    source = srt(plain.format("One.", "Two."))
    assert text_of("a.srt", source, target="he") == srt(marked.format("Oneo.", "Twoo."))
    source = srt(marked.format("שלום לכולם ok.", "תודה רבה ok."))
    expected = srt(plain.format("שלום לכולם oko.", "תודה רבה oko."))
    assert text_of("a.srt", source, target="en") == expected


def test_a_rubys_reading_is_no_part_of_its_word():
    cue = "WEBVTT\n\n00:01.000 --> 00:02.000\n{} <ruby>{}<rt>red</rt></ruby> {}\n"
    result = text_of("a.vtt", cue.format("we", "read", "it"))
    assert "reado" in result and "<rt>red</rt>" in result
