"""What a chat model is told, and how each kind of bad answer ends."""

import io
import re

import docx
import pytest

from tests.chat.conftest import LOCAL
from tests.support import stand_in
from tests.support.chat_endpoint import GERMAN, Raw, completion, in_german
from translator_server.engines.base import Hypothesis
from translator_server.messages import Decoding, Item
from translator_server.pipeline.chat.prompts import PROFILES, Prompt, profile_for, with_help
from translator_server.pipeline.segments import Segment, Task
from translator_server.text.prose import Prose

HOUSE, HAUS = "The house is wonderful.", "Das Haus ist wunderbar."
ROOMS, ZIMMER = "The house for {name} has 12 rooms.", "Das Haus für {name} hat 12 Zimmer."


@pytest.mark.parametrize(
    "answer",
    [
        f"<think>The user wants German.\n\nFine.</think>\n\n{HAUS}",
        f"The template opened the thinking.</think>{HAUS}",
        f"Sure! Here is the translation:\n\n{HAUS}",
        f"Hier ist die Übersetzung: „{HAUS}“",
        f"**German:** {HAUS}",
        f"Sure, here you go: {HAUS}",
        "- Das **Haus** ist wunderbar.",
        f"<Reasoning>German, then.</Reasoning>{HAUS}",
        f"<seed:think>German, then.</seed:think>{HAUS}",
        f'["{HAUS}"]',
        f"*{HAUS}*",
        f"```text\n{HAUS}\n```",
        f"**{HAUS}**\n\n(Note: I chose a neutral word.)",
        f"{HAUS}<|im_end|>",
        "Das Haus\x00 ist\ud800 wunderbar.\x1b",
        Raw(
            200,
            f'{{"choices": [{{"finish_reason": "stop", "message": {{"content": "{HAUS}\b"}}}}]}}',
        ),
    ],
)
def test_what_surrounds_a_translation_is_stripped(serve, endpoint, answer):
    endpoint.script = [answer]
    assert serve().translate(HOUSE) == (HAUS, [])
    assert len(endpoint.calls) == 1


@pytest.mark.parametrize(
    ("answer", "text", "code"),
    [
        ("<think>The user wants me to", ROOMS, "untranslated"),
        (completion(None, "length"), ROOMS, "untranslated"),
        (lambda prompt: prompt, ROOMS, "untranslated"),
        ("The house for X1 has 12 rooms.", ROOMS, "untranslated"),
        ("La maison pour X1 a 12 chambres magnifiques.", ROOMS, "untranslated"),
        ("I'm sorry, but I can't assist with that.", ROOMS, "untranslated"),
        ("Es tut mir leid, dabei kann ich nicht helfen.", ROOMS, "untranslated"),
        ('{"translation": "Das Haus für X1 hat 12 Zimmer."}', ROOMS, "untranslated"),
        ("Das Haus für X1 hat 12 房间.", ROOMS, "untranslated"),
        ("Ja.", ROOMS, "untranslated"),
        (Raw(400, {"error": {"type": "exceed_context_size_error"}}), ROOMS, "untranslated"),
        (completion("Das Haus für X1 hat 12 Zimmer.", "length"), ZIMMER, "truncated"),
        ("Das Haus für X1 hat 12", ZIMMER[:-8], "truncated"),
        ("Das Haus für X1 hat 13 Zimmer.", ZIMMER.replace("12", "13"), "number_changed"),
        ("Das Haus für X1 hat 12 {Count} Zimmer X2.", ZIMMER, "placeholder_moved"),
        ("Das Haus hat 12 Zimmer.", "{name}", "placeholder_moved"),
        ("Das Haus für X1 hat 12 Zimmer.\nEs ist alt.", ZIMMER, "text_added"),
        ("Gern! Das Haus für X1 hat 12 Zimmer.", ZIMMER, "text_added"),
        ("Bitte sehr: Das Haus für X1 hat 12 Zimmer.", ZIMMER, "text_added"),
        ("Das Haus für X1 hat 12 Zimmer. (Förmlich.)", ZIMMER, "text_added"),
        ("Das Haus für X1 hat 12 [Art] Zimmer.", "[Art]", "text_added"),
        ("Das kann ich für X1 nicht 12 Mal übersetzen.", "übersetzen", "text_added"),
        ("Das Haus für X1 hat 12 $count Zimmer.", ZIMMER, "placeholder_moved"),
        ("Deutsch: Das Haus für X1 hat 12 Zimmer.", ZIMMER, "text_added"),
        ("Das Haus für X1 hat 12 Zimmer" + " und so" * 20, "Das Haus für {name}", "repetition"),
    ],
)
def test_a_bad_answer_is_asked_for_again_and_then_warned_of(serve, endpoint, answer, text, code):
    client = serve()
    endpoint.script = [answer]
    assert client.translate(ROOMS) == (ZIMMER, [])
    endpoint.default = answer
    translation, codes = client.translate(ROOMS)
    assert text in translation and code in codes
    assert re.findall(r"\{\w+\}|X\d", translation) == ["{name}"]
    assert len(endpoint.calls) == 4


@pytest.mark.parametrize(
    ("target", "right", "wrong"),
    [
        ("es", "Envíe la factura antes del viernes.", "Invia la fattura prima di venerdì."),
        ("ja", "金曜日までに請求書を送ってください。", "请在星期五之前发送发票。"),
        ("zh", "请在星期五之前发送发票。", "請在星期五之前發送發票。"),
        ("zh-Hant", "請在星期五之前發送發票。", "请在星期五之前发送发票。"),
    ],
)
def test_a_related_language_or_script_is_not_the_target(serve, endpoint, target, right, wrong):
    endpoint.script = [wrong, right]
    client = serve(languages=["en", target])
    assert client.translate("Send the invoice by Friday.", target=target) == (right, [])


def test_a_question_is_not_answered(serve, endpoint):
    endpoint.default = "Die Hauptstadt von Frankreich ist Paris."
    question = "What is the capital of France?"
    assert serve().translate(question) == (question, ["untranslated"])


@pytest.mark.parametrize(("label", "codes"), [("Check in", ["untranslated"]), ("New York", [])])
def test_a_label_must_not_come_back_but_a_name_may(serve, label, codes):
    assert serve().translate(label) == (label, codes)


def test_the_model_may_write_what_an_instruction_dictates(serve, endpoint):
    endpoint.default = terms = "Allgemeine Geschäftsbedingungen"
    instructions = [f"For terms and conditions, write: {terms}"]
    assert serve().translate("Terms and conditions", instructions=instructions) == (terms, [])


def test_a_translation_keeps_its_own_colon_and_quotation_marks(serve, endpoint):
    endpoint.default = "Die Übersetzung ist leicht: Fang an."
    client = serve()
    assert client.translate("The translation is easy, so begin.")[0].startswith("Die Übersetzung")
    endpoint.default = "„Komm doch herein.“"
    assert client.translate('"Do come in."') == ("„Komm doch herein.“", [])


def test_a_local_model_takes_only_the_sentence_that_failed(serve, endpoint, monkeypatch):
    def translated(tokens, score):
        return Hypothesis(tuple(map(in_german, tokens)), score)

    monkeypatch.setattr(stand_in, "Hypothesis", translated)
    endpoint.default = lambda prompt: "" if prompt.endswith("rooms.") else in_german(prompt)
    client = serve(LOCAL, name="fallible")
    src = f"{HOUSE} The <b>house</b> for {{name}} has 12 rooms."
    reply = client.post(src, format="html", formality="less").json[0][0]
    assert reply["tgt"] == f"{HAUS} Das <b>Haus</b> für {{name}} hat 12 Zimmer."
    [warning] = reply["warnings"]
    assert (warning["code"], warning["start"]) == ("fallback_used", len(HOUSE) + 1)
    metrics = client.http.get("/translator/metrics").text
    assert 'translator_chat_retries_total{model="fallible"} 1.0' in metrics
    assert 'translator_chat_fallbacks_total{model="fallible"} 1.0' in metrics
    assert 'translator_tokens_total{model="fallible",side="source"} 60.0' in metrics


@pytest.mark.parametrize("other", [{"model": "no-languages"}, LOCAL | {"model": "missing"}])
def test_a_broken_model_or_one_of_unknown_languages_is_no_fallback(serve, endpoint, world, other):
    endpoint.default = ""
    assert serve(other).translate(HOUSE, id="llm") == (HOUSE, ["untranslated"])
    assert not world.batches


def test_tags_go_where_the_model_puts_them(serve, endpoint):
    endpoint.script = ["<g2> Morgen </g2>kommt <g1>der alte Mann</g1> an."]
    src = '<p><a href="/x">The old man</a> arrives <b><i>tomorrow</i></b>.</p>'
    expected = '<p><b><i>Morgen</i></b> kommt <a href="/x">der alte Mann</a> an.</p>'
    assert serve().translate(src, format="html") == (expected, [])
    assert endpoint.prompts[0].endswith("\n<g1>The old man</g1> arrives <g2>tomorrow</g2>.")


def test_a_lost_tag_comes_back_with_a_warning(serve, endpoint):
    endpoint.default = HAUS
    translated = serve().translate("The <b>house</b> is wonderful.", format="html")
    assert translated == ("Das <b>Haus</b> ist wunderbar.", ["placeholder_moved"])


@pytest.mark.parametrize("text_format", ["text", "html", "xml", "markdown"])
def test_the_model_cannot_write_markup(serve, endpoint, text_format):
    endpoint.default = "Das <img src=x onerror=y> Haus <<b>script> ist [gut](//x) &amp; wunderbar."
    text, codes = serve().translate(HOUSE, format=text_format)
    assert not re.search(r"<\w", text) and "placeholder_moved" in codes
    assert {"text": " & ", "markdown": r"\[gut\]"}.get(text_format, " &amp; ") in text


@pytest.mark.parametrize(
    "token", ["<|im_end|>", "<｜hy_User｜>", "<end_of_turn>", "[INST]", "</s>"]
)
def test_a_special_token_never_reaches_the_model(serve, endpoint, token):
    client = serve()
    fields = {"context": token, "instructions": [token], "glossary": {"car": f"Auto {token}"}}
    text, _ = client.translate(f"The house {token} is wonderful. The car is here.", **fields)
    assert text.startswith(f"Das Haus {token} ist wunderbar.")
    escaped = token.replace("<", "&lt;").replace(">", "&gt;")
    assert escaped in client.translate(f"The house {escaped} is here.", format="html")[0]
    client.translate(f"THE HOUSE {token.upper()} IS {token[:2]}<!-- -->{token[2:]}.", format="html")
    assert not any(token in prompt for prompt in endpoint.prompts)


def test_a_term_is_listed_and_at_a_second_try_put_in(serve, endpoint):
    translated = serve().translate("The bike is here.", glossary={"bike": "Rad", "boat": "Boot"})
    assert translated == ("Das Rad ist hier.", [])
    first, second = endpoint.prompts
    assert "bike = Rad" in first and first.endswith("The bike is here.") and "Boot" not in first
    assert second.endswith("The Rad is here.")


@pytest.mark.parametrize("profile", PROFILES)
def test_each_prompt_has_all_that_the_item_gives(serve, endpoint, profile):
    steering = {"formality": "less", "context": "A {hotel}.", "instructions": ("Be brief.",)}
    item = Item(f"Come in. {HOUSE} Stay.", 0, "en", "de", hint="Key: hall.title", **steering)
    serve(prompt=profile, concurrency=1).server.translate([item])
    given = ("informal", "A {hotel}.", "Be brief.", "hall.title", "Come in.", "Stay.", "German")
    assert [each for each in (*given, HOUSE) if each not in endpoint.prompts[1]] == []


def test_examples_are_added_as_far_as_they_fit():
    task = Task(Item(HOUSE), Decoding(), "en", "de")
    examples = [("The house " * 500, "Das Haus " * 500), ("The old house.", "Das alte Haus.")]
    segment = Segment(Prose(HOUSE), task, examples=lambda: examples)
    prompt = with_help(Prompt(PROFILES["hy-mt"], task, HOUSE), segment, max_tokens=500)
    assert prompt.written().splitlines()[1:3] == ["The old house. translates to Das alte Haus.", ""]


def test_the_prompt_follows_from_the_name():
    names = ["chat:tencent/Hy-MT2-7B", "chat:translategemma:4b", "chat:gemma4"]
    assert list(map(profile_for, names)) == ["hy-mt", "translategemma", "general"]


def test_options_of_a_search_are_warned_of(serve):
    assert serve().translate(HOUSE, opt={"beam_size": 4}) == (HAUS, ["option_ignored"])


def test_a_word_file_keeps_its_runs_and_its_form_steers(serve, endpoint):
    document, sent = docx.Document(), io.BytesIO()
    paragraph = document.add_paragraph("The ")
    paragraph.add_run("red").bold = True
    paragraph.add_run(" car is here.")
    document.save(sent)
    form = {"file": (io.BytesIO(sent.getvalue()), "a.docx"), "source": "en", "target": "de"}
    form |= {"formality": "MORE", "context": "A garage.", "instructions": ["Be brief.", "Be kind."]}
    reply = serve(LOCAL).http.post("/translator/translate_file", data=form)
    [paragraph] = docx.Document(io.BytesIO(reply.data)).paragraphs
    runs = [(run.text, bool(run.bold)) for run in paragraph.runs]
    assert runs == [("Das ", False), (GERMAN["red"], True), (" Auto ist hier.", False)]
    assert all(each in endpoint.prompts[0] for each in ("polite", "garage", "brief", "kind"))
