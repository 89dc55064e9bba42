"""What matches a memory's entry, and what is carried over into its translation."""

import shutil
from html import escape

import pytest

from tests.support.word_model import Model
from translator_server.errors import HookError, StoreError
from translator_server.messages import Call, Decoding, Item, copy_with
from translator_server.pipeline.memory import matching, translate_with_memory
from translator_server.pipeline.segments import Task
from translator_server.store.memories import file
from translator_server.store.memories.file import MemoryFile

BOLD = '<bpt i="1" x="1">{{\\b </bpt>{}<ept i="1">}}</ept>'.format
ITALIC = '<bpt i="2" x="2"/>{}<ept i="2"/>'.format
CODED = {
    f"The {BOLD('black')} {ITALIC('cat')} sleeps.": f"Le {ITALIC('chat')} {BOLD('noir')} dort.",
    'Press <ph x="1">&lt;img/></ph> now.': 'Maintenant, <ph x="1">&lt;img/></ph> !',
    "Thank <ph>{0}</ph> today.": "Remerciez <ph>{0}</ph> ce jour.",
    'A <bpt i="1">b</bpt>red<ept i="1"/> <bpt i="2">i</bpt>car<ept i="2"/>.': (
        'Une <bpt i="1">i</bpt>auto<ept i="1"/> <bpt i="2">b</bpt>rouge<ept i="2"/>.'
    ),
    'Move <ph type="1"/> to <ph type="2"/> now.': 'Sur <ph type="2"/> mettez <ph type="1"/> !',
    'Lend <ph x="1">%s</ph> to <ph x="2">%s</ph>.': 'À <ph x="2">%s</ph>, <ph x="1">%s</ph>.',
}
PLAIN = {
    "Take the\nnext train.\n\nOr walk.": "Prenez le train\nsuivant.\n\nOu marchez.",
    "Ask about {app}.": "Parlez d'{app}.",
    "Quote {app}.": "Citez '{app}' et d''{app}.",
    "A bit": "Un po'",
    "Add sugar.": "Ajoutez *du* sucre.",
    "Hello.": "Bonjour.",
    "Go home.": "Rentrez.",
    "Go home. Stay there.": "Rentrez et restez-y.",
    "You must sign the form today.": "Signez le formulaire ce jour.",
    "Send {file} to {user}.": "À {user}, envoyez {file}.",
    "Read https://example.org/en first.": "Lisez https://example.org/fr d'abord.",
    "Visit Berlin today.": "Aujourd'hui, visitez Berlin.",
    "Salt & pepper": "Sel & <poivre",
    "Open file": "Ouvrir le fichier",
    "My title": 'Titre : "le mien"',
    "Café.": "Un café.",
    "1. Januar": "Le 1er janvier",
    "Wrapped text.": "Texte\n      plié.",
    "你好。": "Salut.",
}


def tmx(pairs, source="en", target="fr"):
    units = "".join(
        f'<tu><tuv xml:lang="{source}"><seg>{src}</seg></tuv>'
        f'<tuv xml:lang="{target}"><seg>{tgt}</seg></tuv></tu>\n'
        for src, tgt in pairs.items()
    )
    return f'<tmx version="1.4"><header srclang="{source}"/><body>\n{units}</body></tmx>'


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    plain = {escape(source): escape(target) for source, target in PLAIN.items()}
    (folder / "a.tmx").write_text(tmx(CODED | plain))
    memory = MemoryFile(folder / "a.sqlite3")
    assert memory.fill(folder / "a.tmx", "a.tmx") == 0
    return memory


def translate(memory, src, **fields):
    """The model adds an o to each word."""

    def by_models(items):
        yield from Model().pieces(*items)

    task = Task(Item(src, memory=memory, **fields), Decoding(), "en", "fr")
    pieces = list(translate_with_memory([task], by_models, Call()))
    result = pieces[-1].result
    assert "".join(piece.text for piece in pieces) == result.translations[0].text
    return result


@pytest.mark.parametrize(
    ("text_format", "src", "expected"),
    [
        ("text", "  Go \u00a0home.\n", "  Rentrez.\n"),
        ("text", "Cafe\u0301.", "Un café."),
        ("text", "Go home.  Stay there.", "Rentrez et restez-y."),
        ("text", "Hello.\n\nGo home. Stay there.", "Bonjour.\n\nRentrez et restez-y."),
        ("text", "Go home.\r\nStay there.", "Rentrez\r\net restez-y."),
        ("text", "The black cat\nsleeps.", "Le chat noir\ndort."),
        ("markdown", "> The **black**\n> *cat* sleeps.", "> Le *chat*\n> **noir** dort."),
        (
            "text",
            "Take the next\r\ntrain.\r\n\r\nOr walk.",
            "Prenez le train\r\nsuivant.\r\n\r\nOu marchez.",
        ),
        ("text", "Ask about {name}.", "Parlez d’{name}."),
        ("text", "Ask about {app}.", "Parlez d’{app}."),
        ("text", "{n, select, other {Ask about {app}.}}", "{n, select, other {Parlez d’{app}.}}"),
        ("text", "{n, select, other {A bit}}", "{n, select, other {Un po’}}"),
        ("text", "Quote {app}.", "Citez '{app}' et d''{app}."),
        ("html", "Add sugar.", "Ajoutez *du* sucre."),
        ("html", "A <u>red</u> <a>car</a>.", "Une <a>auto</a> <u>rouge</u>."),
        ("text", "Move {a} to {b} now.", "Sur {b} mettez {a} !"),
        ("text", "- Hello. Go home.", "- Bonjour. Rentrez."),
        ("text", "你好。Hello.", "Salut. Bonjour."),
        ("text", "Wrapped text.", "Texte plié."),
        ("text", "Send %1$s to %2$s.", "À %2$s, envoyez %1$s."),
        ("text", "Thank %s today.", "Remerciez %s ce jour."),
        ("text", "Read https://example.org/en first.", "Lisez https://example.org/fr d'abord."),
        ("text", "The black cat sleeps.", "Le chat noir dort."),
        ("text", "Open &file", "Ouvrir le &fichier"),
        ("html", "<p>Salt &amp; pepper</p>", "<p>Sel &amp; &lt;poivre</p>"),
        ("html", "<p><b>Go\n  home.</b></p><p>Hello.", "<p><b>Rentrez.</b></p><p>Bonjour."),
        ("html", "Go&nbsp;home.", "Rentrez."),
        ("html", "The <u>black</u> <a>cat</a> sleeps.", "Le <a>chat</a> <u>noir</u> dort."),
        ("xml", 'Press <x id="7"/> now.', 'Maintenant, <x id="7"/> !'),
        (
            "markdown",
            "Hello. The [black] *cat* sleeps.\n\n[black]: a",
            "Bonjour. Le *chat* [noir][black] dort.\n\n[black]: a",
        ),
        ("markdown", "# The **black** *cat* sleeps.", "# Le *chat* **noir** dort."),
        (
            "markdown",
            '---\ntitle: "My title"\n---\nHello.\n',
            '---\ntitle: "Titre : \\"le mien\\""\n---\nBonjour.\n',
        ),
    ],
)
def test_a_match(memory, text_format, src, expected):
    result = translate(memory, src, format=text_format)
    assert result.translations[0].text == expected
    assert result.from_memory and not result.warnings


@pytest.mark.parametrize(
    "src",
    [
        "You must not sign the form today.",
        "You must sign the form today?",
        "go home.",
        "Gohome.",
        "Go {user} home.",
        # The translation has another link, which would be wrong here.
        "Read https://example.org/faq first.",
        # The translation would swap the arguments.
        "Send %s to %d.",
        "Lend %s to %s.",
        "Open\n\nfile",
        "2. Januar",
        "<td>Go</td><td>home.</td>",
    ],
)
def test_a_near_match_goes_to_the_model(memory, src):
    result = translate(memory, src)
    assert result.translations[0].text == Model().text(src)
    assert not result.from_memory


def test_tags_that_the_entry_lacks_are_placed_with_a_warning(memory):
    result = translate(memory, "Visit <b>Berlin</b> today.", format="html")
    assert result.translations[0].text == "Aujourd'hui, visitez <b>Berlin</b>."
    assert [notice.code for notice in result.warnings] == ["placeholder_moved"]
    assert "d’{x}" in translate(memory, "<b>Ask</b> about {x}.").translations[0].text


@pytest.mark.parametrize(
    ("text_format", "around"),
    [
        ("text", "It rains. {} It snows."),
        ("html", "<ul><li><i>It rains. {}</i></li><li>It snows.</li></ul>"),
        ("markdown", "> **It rains.** {}\n\n| It snows |\n|---|\n"),
        ("text", "{{n, plural, one {{{}}} other {{It snows # times.}}}}"),
    ],
)
def test_the_model_gets_the_rest_in_its_markup(memory, text_format, around):
    result = translate(memory, around.format("Go home."), format=text_format)
    by_model = Model().text(around.format("Go home."), format=text_format)
    assert result.translations[0].text == by_model.replace(Model().text("Go home."), "Rentrez.")
    assert "Rentrez." in result.translations[0].text and not result.from_memory


def test_attributes_are_looked_up_too(memory):
    page = '<html lang="en"><p title="Open file">Hello.</p></html>'
    result = translate(memory, page, format="html", translate_attributes=True)
    expected = '<html lang="fr"><p title="Ouvrir le fichier">Bonjour.</p></html>'
    assert (result.translations[0].text, result.from_memory) == (expected, True)


def test_the_nearest_entries_are_examples(memory):
    nearest = memory.nearest("You must not sign the form today.", "en", "fr")
    assert nearest == [("You must sign the form today.", "Signez le formulaire ce jour.")]
    assert memory.nearest("You must not sign the form today.", "en", "de") == []


def test_a_release_that_reads_texts_otherwise_still_finds_them(memory, tmp_path, monkeypatch):
    later = MemoryFile(shutil.copy(memory.path, tmp_path / "later.sqlite3"))
    words = matching._words
    monkeypatch.setattr(matching, "_words", lambda prose: words(prose).upper())
    assert not translate(later, "Hello.").from_memory
    monkeypatch.setattr(file, "_RELEASE", 7)
    assert translate(later, "Hello.").from_memory


def test_a_hook_that_splits_a_blank_is_an_error(memory):
    def by_models(items):
        yield from Model().pieces(*(copy_with(each, src=" ".join(each.src)) for each in items))

    task = Task(Item("Hello. It rains.", memory=memory), Decoding(), "en", "fr")
    with pytest.raises(HookError):
        list(translate_with_memory([task], by_models, Call()))


def test_skipped_text_warns_even_if_the_memory_has_all_the_rest(memory):
    directive = "\n\n```{eval-rst}\n.. note:: Go ``home``.\n```"
    result = translate(memory, f"Hello.{directive}", format="markdown")
    assert result.translations[0].text == f"Bonjour.{directive}"
    assert [warning.code for warning in result.warnings] == ["untranslated"]


def test_a_file_that_was_cut_to_nothing_is_no_empty_memory(tmp_path):
    (tmp_path / "a.sqlite3").touch()
    with pytest.raises(StoreError, match="restore"):
        translate(MemoryFile(tmp_path / "a.sqlite3"), "Hello.")
