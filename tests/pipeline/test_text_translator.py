"""A model that has no tokens and no alignment serves every format, through the real routes."""

import io
import re
from contextlib import closing

import docx
import pytest

from translator_server import TranslationServer
from translator_server.errors import ConflictError
from translator_server.models.base import Backend, Model
from translator_server.pipeline import Pipeline
from translator_server.pipeline.drafts import Answer, make_draft
from translator_server.pipeline.segments import Translator
from translator_server.text.restore.masking import mask
from translator_server.web.app import build_app

GERMAN = {"The": "Das", "red": "rote", "car": "Auto", "is": "ist", "for": "für", "here": "hier"}


class Dictionary(Translator):
    def translate(self, segments, deadline):
        drafts = []
        for segment in segments:
            masked = mask(segment.prose)
            text = re.sub(r"\w+", lambda word: GERMAN.get(word[0], word[0]), masked.text)
            drafts.append([make_draft(segment, masked, Answer(text))])
        return drafts


class DictionaryModel(Model):
    def translate(self, items, call):
        pipeline = Pipeline(self.config, self.inspector.current().languages)
        yield from pipeline.translate(items, Dictionary(), call)


class Dictionaries(Backend):
    def claims(self, config):
        return config.model == "dictionary"

    def model(self, config):
        return DictionaryModel(config)


@pytest.fixture
def server(world):
    world.write({"model": "dictionary", "source": "en", "target": "de"})
    with closing(TranslationServer(Dictionaries())) as server:
        server.start(world.config_file)
        yield server


@pytest.fixture
def client(server):
    return build_app(server, "/translator").test_client()


def translated(client, src, **fields):
    [[entry]] = client.post("/translator/translate", json={"src": src, **fields}).json
    return entry["tgt"], [warning["code"] for warning in entry.get("warnings", ())]


def test_text_keeps_its_placeholders_and_terms(client):
    src = "The car is for {name}.\n\nThe bike is here."
    expected = "Das Auto ist für {name}.\n\nDas Rad ist hier."
    assert translated(client, src, glossary={"bike": "Rad"}) == (expected, [])


def test_html_keeps_its_tags(client):
    src = '<p>The <b>red</b> car is <a href="/x">here</a>.</p>'
    expected = '<p>Das <b>rote</b> Auto ist <a href="/x">hier</a>.</p>'
    assert translated(client, src, format="html", target="de") == (expected, [])


def test_the_shared_checks_warn(client):
    src = "Nobody knows these words at all."
    assert translated(client, src) == (src, ["untranslated"])


def test_a_word_file_keeps_its_runs(client):
    document, sent = docx.Document(), io.BytesIO()
    paragraph = document.add_paragraph("The ")
    paragraph.add_run("red").bold = True
    paragraph.add_run(" car is here.")
    document.save(sent)
    form = {"file": (io.BytesIO(sent.getvalue()), "a.docx"), "source": "en", "target": "de"}
    reply = client.post("/translator/translate_file", data=form)
    [paragraph] = docx.Document(io.BytesIO(reply.data)).paragraphs
    runs = [(run.text, bool(run.bold)) for run in paragraph.runs]
    assert runs == [("Das ", False), ("rote", True), (" Auto ist hier.", False)]


def test_it_is_listed_and_cloned_but_not_moved(server, client):
    assert [model["state"] for model in client.get("/translator/models").json] == ["ready"]
    clone, _ = server.clone_model(0)
    assert translated(client, "The car", id=clone) == ("Das Auto", [])
    with pytest.raises(ConflictError, match="no weights"):
        server.model(0).to_gpu()


def test_a_reload_may_give_an_id_to_another_backend(world):
    world.write({"model": "one"})
    with closing(TranslationServer(Dictionaries(), world.backend())) as server:
        server.start(world.config_file)
        assert server.run([{"src": "The car"}])[0] == ["The car"]
        world.write({"model": "dictionary"})
        assert server.reload()["changed"] == [0]
        assert server.run([{"src": "The car"}])[0] == ["Das Auto"]
