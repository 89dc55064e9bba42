"""The page on a server with keys, limits, a store and a chat model."""

import io
import re
from contextlib import closing

import docx
import pytest

from tests.support.browser import STREAM, enter_key, expect, paste, pick, show, translates
from tests.support.chat_endpoint import ChatEndpoint
from tests.support.protocol_servers import ADMIN_KEY, AEPFEL, APPLES, KEY, tiny
from tests.support.threaded_server import threaded_server

pytest_plugins = ["tests.support.browser"]

AS_SHOP = {"X-API-Key": KEY}
STATUS = "**/v2/document/*"
DIGIT = re.compile(r"\d")
NO_VALUE = "\N{EN DASH}"
LIMITED = {
    "status": 429,
    "headers": {"Retry-After": "1"},
    "json": {"status": "error", "code": "rate_limited", "error": "Try again in 1 s."},
}
OLD_TRANSLATION = 'data: {"index": 0, "tgt": "Alt.", "finished": true}\n\n'
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
TMX = """<tmx version="1.4"><header srclang="en"/><body><tu>
<tuv xml:lang="en"><seg>Good day.</seg></tuv><tuv xml:lang="de"><seg>&lt;b&gt;Moin.</seg></tuv>
</tu></body></tmx>"""


@pytest.fixture(scope="module")
def endpoint():
    with closing(ChatEndpoint()) as started:
        yield started


@pytest.fixture(scope="module")
def server(tmp_path_factory, endpoint):
    shop = {"name": "shop", "key": KEY, "characters_per_month": 50_000}
    config = {
        "models": [tiny("en", "de"), endpoint.entry(languages=["en", "ja"])],
        "api_keys": [shop, {"name": "desk", "key": "another", "requests_per_minute": 60}],
        "admin_keys": [ADMIN_KEY],
        "limits": {"max_file_bytes": 2**20},
    }
    with threaded_server(config, tmp_path_factory.mktemp("teams")) as started:
        yield started


@pytest.fixture
def shop(tab, server):
    tab.goto(server.url)
    enter_key(tab, KEY, "needs a key")
    expect(tab.locator("#target")).to_have_text("German")
    return tab


@pytest.fixture
def stopped_clock(shop):
    """On a busy machine, a running clock would add pauses to the typing."""
    shop.clock.pause_at(shop.evaluate("Date.now()") / 1000 + 60)
    yield shop.clock
    shop.clock.resume()


@pytest.fixture
def charged(server):
    """Returns the characters that the shop has been charged since the test began."""

    def total():
        return server.call("GET", "/translator/usage", headers=AS_SHOP).json["characters"]

    before = total()
    return lambda: total() - before


def press(within, name):
    within.get_by_role("button", name=name).click()


def choose(page, name, data, field="#file-input"):
    page.set_input_files(field, {"name": name, "mimeType": "", "buffer": data})
    return page.locator(".file", has_text=name)


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def stays_queued(route):
    if route.request.method == "DELETE":
        route.continue_()
    else:
        route.fulfill(json={"status": "queued"})


def become_admin(page):
    page.click("#set-key")
    enter_key(page, ADMIN_KEY, "admin key")
    expect(page.locator("#key-owner")).to_have_text("shop + admin")


def test_typing_costs_at_most_twice_the_text_and_nothing_is_paid_for_again(
    shop, charged, stopped_clock
):
    text = f"{APPLES} I have bought nine apples. I have bought two apples."
    for word in re.findall(r"\S+ ?", text):
        shop.keyboard.insert_text(word)
        with shop.expect_response("**/page/sentences"):
            stopped_clock.fast_forward(800)
        shop.wait_for_selector("#output[aria-busy=false]")
    expect(shop.locator("#copy")).to_be_enabled()
    translation, cost = shop.text_content("#output"), charged()
    assert translation.startswith(f"{AEPFEL} Ich habe neun") and cost <= 2 * len(text)

    show(shop, "Usage")
    show(shop, "Translate")
    shop.reload()
    expect(shop.locator("#output")).to_have_text(translation)
    translates(shop, text.replace("nine", "five"), translation.replace("neun", "fünf"))
    assert charged() - cost == len("I have bought five apples.")


@pytest.mark.parametrize("route", ["reload", "reload_model/0"])
def test_a_translation_is_not_reused_after_a_reload(shop, server, route):
    shop.route(STREAM, lambda route: route.fulfill(body=OLD_TRANSLATION), times=1)
    translates(shop, APPLES, "Alt.")
    server.call("POST", f"/translator/{route}", headers={"X-API-Key": ADMIN_KEY})
    translates(shop, APPLES, AEPFEL)


def test_what_is_held_back_comes_at_a_press_or_after_a_long_pause(shop, stopped_clock):
    for words, finish in [
        ("I have bought nine", None),
        (" red", lambda: shop.click("#translate-now")),
        (" apples", lambda: stopped_clock.fast_forward(3000)),
    ]:
        shop.focus("#input")
        shop.keyboard.insert_text(words)
        stopped_clock.fast_forward(800)
        if finish:
            expect(shop.locator("#status")).to_have_text("Waiting for you to finish")
            finish()
        expect(shop.locator("#copy")).to_be_enabled()


def test_text_and_files_wait_for_the_rate_limit_and_go_on(shop):
    for address in (STREAM, "**/v2/document"):
        shop.route(address, lambda route: route.fulfill(**LIMITED), times=1)
    paste(shop, APPLES)
    expect(shop.locator("#status")).to_contain_text("Waiting 1 s")
    shop.clock.fast_forward(1000)
    expect(shop.locator("#output")).to_have_text(AEPFEL)

    shop.evaluate(DROP, ["<i>Grüße.txt", f"{APPLES}\n\n这是一个非常漂亮的房子。\n"])
    row = shop.locator(".file")
    expect(row).to_contain_text("Waiting 1 s")
    shop.clock.fast_forward(1000)
    name, data = download(shop, row.get_by_role("link"))
    assert name.endswith("Grüße.de.txt") and data.decode().startswith(f"{AEPFEL}\n\n")
    assert row.locator("i").count() == 0
    row.locator("summary").click()
    expect(row.locator(".warning").first).to_contain_text("Line 3")


def test_a_file_outlasts_the_admin_key_and_reloads_and_is_charged_once(shop, charged):
    document, saved = docx.Document(), io.BytesIO()
    document.add_paragraph(APPLES)
    document.save(saved)
    halfway = {"status": "translating", "progress": 0.5, "seconds_remaining": 3}
    shop.route(STATUS, lambda route: route.fulfill(json=halfway))
    show(shop, "Files")
    row = choose(shop, 'my "best" report.docx', saved.getvalue())
    expect(row).to_contain_text("50%, about 3 seconds left")
    become_admin(shop)
    shop.reload()
    expect(row).to_contain_text("50%")
    shop.unroute_all()
    expect(row.get_by_role("link")).to_be_visible()
    cost = charged()
    shop.reload()
    name, data = download(shop, row.get_by_role("link"))
    assert (name, charged()) == ("my _best_ report.de.docx", cost)
    assert docx.Document(io.BytesIO(data)).paragraphs[0].text == AEPFEL
    press(row, "Remove")
    expect(row).to_have_count(0)


def test_a_file_can_be_cancelled_and_a_refusal_is_in_plain_words(shop):
    show(shop, "Files")
    expect(shop.locator("#file-kinds")).to_contain_text(".docx")
    too_large = choose(shop, "b.txt", b"Hello. " * 200_000).get_by_role("alert")
    expect(too_large).to_have_text(
        "This server takes 1 MB at a time. Split this into smaller parts."
    )
    unknown = choose(shop, "my_notes.xyz", b"Hello.").get_by_role("alert")
    expect(unknown).to_have_text(re.compile(r"^my_notes.xyz .* name it .txt.$"))
    expect(choose(shop, "a.pdf", b"%PDF-1.7").get_by_role("alert")).to_contain_text("damaged")

    shop.route(STATUS, stays_queued)
    with shop.expect_response(STATUS):
        row = choose(shop, "c.txt", APPLES.encode())
    with shop.expect_response(lambda reply: reply.request.method == "DELETE") as cancelled:
        press(row, "Cancel")
    assert (cancelled.value.status, row.count()) == (204, 0)


def test_the_admin_key_serves_admin_calls_only_and_can_be_given_up(shop, server, charged):
    expect(shop.locator("#key-owner")).to_have_text("shop")
    show(shop, "Models")
    translated = shop.locator("#model-list [data-field=translated]").first
    expect(translated).to_have_text(NO_VALUE)
    become_admin(shop)
    expect(translated).to_have_text(DIGIT)
    show(shop, "Translate")
    translates(shop, APPLES, AEPFEL)
    assert charged() == len(APPLES)

    show(shop, "Usage")
    desk = shop.locator(".usage", has_text="desk")
    expect(desk).to_contain_text("60 a minute")
    server.call("POST", "/translator/translate", {"src": APPLES}, {"X-API-Key": "another"})
    shop.clock.fast_forward(5000)
    expect(desk.locator("[data-field=characters]")).to_have_text(str(len(APPLES)))
    shop.click("#set-key")
    press(shop, "Forget the admin key")
    expect(shop.locator(".usage h2")).to_have_text(["shop"])


def test_an_idle_model_has_no_rate_when_its_count_comes_into_view(shop, stopped_clock):
    translates(shop, APPLES, AEPFEL)
    show(shop, "Models")
    expect(shop.locator(".model").first).to_be_visible()
    stopped_clock.fast_forward(1000)
    become_admin(shop)
    expect(shop.locator("#model-list [data-field=translated]").first).to_contain_text(DIGIT)
    assert shop.locator("#model-list [data-field=rate]").first.text_content() in ("0.0", NO_VALUE)


def test_signing_out_leaves_nothing_for_the_next_user(shop):
    shelved = "place => import('./page/shelf.js').then(shelf => shelf.takeFromShelf(place))"
    translates(shop, APPLES, AEPFEL)
    show(shop, "Files")
    expect(choose(shop, "apples.txt", APPLES.encode()).get_by_role("link")).to_be_visible()
    place = shop.evaluate("JSON.parse(sessionStorage.files)[0].result.place")
    assert shop.evaluate(shelved, place) is not None
    shop.route(STATUS, stays_queued)
    with shop.expect_response(STATUS):
        choose(shop, "more apples.txt", APPLES.encode())

    with shop.expect_request(lambda request: request.method == "DELETE"):
        press(shop, "Sign out")
    expect(shop.locator("#key-dialog[open]")).to_contain_text("needs a key")
    shop.go_back()
    expect(shop.locator("#input")).to_be_visible()
    expect(shop.locator("#input")).to_have_value("")
    left = shop.content() + shop.evaluate("JSON.stringify(sessionStorage)")
    assert not [secret for secret in (KEY, APPLES, AEPFEL, "apples.txt") if secret in left]
    assert shop.evaluate(shelved, place) is None


def test_a_glossary_is_made_used_edited_by_two_and_deleted(shop, server):
    show(shop, "Glossaries")
    press(shop, "New glossary")
    shop.keyboard.type("<b>Fruit</b>")
    shop.fill("[name=entries]", "apples")
    press(shop, "Preview")
    expect(shop.locator("#glossary-error")).to_contain_text("Line 1")
    shop.fill("[name=entries]", 'English,Deutsch\napples,"Birnen, gelb"')
    press(shop, "Preview")
    press(shop, "Save 1 term")
    card = shop.locator(".stored", has_text="<b>Fruit</b>")
    expect(card).to_contain_text("English → German 1 term")

    show(shop, "Translate")
    shop.select_option("#glossary", label="<b>Fruit</b>")
    paste(shop, APPLES)
    expect(shop.locator("#output")).to_contain_text("Birnen, gelb")
    path = f"/v3/glossaries/{shop.input_value('#glossary')}"
    show(shop, "Files")
    row = choose(shop, "a.txt", b"I have apples.")
    assert b"Birnen, gelb" in download(shop, row.get_by_role("link"))[1]

    show(shop, "Glossaries")
    press(card, "Edit")
    expect(shop.locator("[name=entries]")).to_have_value('apples,"Birnen, gelb"')
    theirs = {"source_lang": "en", "target_lang": "de", "entries": "plums\tPflaumen"}
    server.call("PATCH", path, {"dictionaries": [theirs]}, AS_SHOP)
    shop.evaluate("navigator.clipboard.writeText('apples\\tQuitten\\r\\npears\\tBirnen')")
    shop.press("[name=entries]", "Control+a")
    shop.keyboard.press("Control+v")
    press(shop, "Preview")
    press(shop, "Save 2 terms")
    expect(shop.locator("#glossary-error")).to_contain_text("Someone else has changed")
    press(shop, "Save 3 terms")
    expect(card).to_contain_text("3 terms")
    show(shop, "Translate")
    expect(shop.locator("#output")).to_contain_text("Quitten")

    become_admin(shop)
    show(shop, "Glossaries")
    press(card, "Share")
    expect(card).to_contain_text("Owned by shop · Shared with all keys")
    press(card, "Delete")
    shop.click("#confirm")
    expect(card).to_have_count(0)
    show(shop, "Translate")
    expect(shop.locator("#output")).to_have_text(AEPFEL)
    expect(shop.locator("#option-note")).to_contain_text("no longer available")


def test_a_spreadsheets_headings_are_known_in_any_language(shop):
    show(shop, "Glossaries")
    press(shop, "New glossary")
    for name, data in [
        ("a.csv", "Deutsch;Englisch\r\nÄpfel;apples\r\n".encode("cp1252")),
        ("b.txt", "Anglais\tAllemand\r\npears\tBirnen\r\n".encode("utf-16")),
        ("c.csv", "Notiz,ドイツ語,英語\n,Äpfel,apples\n".encode("utf-8-sig")),
    ]:
        choose(shop, name, data, "#glossary-file")
        terms = ["pears", "Birnen"] if name == "b.txt" else ["apples", "Äpfel"]
        expect(shop.locator("#glossary-preview td")).to_have_text(terms)


def test_typed_terms_outlast_a_file_and_one_escape(shop):
    show(shop, "Glossaries")
    press(shop, "New glossary")
    shop.fill("[name=entries]", "plums,Pflaumen")
    choose(shop, "a.csv", b"pears,Birnen", "#glossary-file")
    expect(shop.locator("[name=entries]")).to_have_value("plums,Pflaumen\npears,Birnen")
    shop.keyboard.press("Escape")
    expect(shop.locator("#glossary-dialog[open]")).to_contain_text("not saved")
    shop.keyboard.press("Escape")
    expect(shop.locator("#glossary-dialog")).to_be_hidden()


def test_a_correction_goes_to_a_memory_and_memories_are_imported_and_exported(
    shop, server, charged
):
    text = f"{APPLES} I have bought nine apples."
    translates(shop, text, f"{AEPFEL} Ich habe neun Äpfel gekauft.")
    press(shop, "Correct")
    shop.locator(".sentence").last.fill("Neun rote Äpfel sind mein.")
    shop.keyboard.press("Enter")
    expect(shop.locator("#corrections")).to_be_hidden()
    expect(shop.locator(".remembered")).to_have_text("Neun rote Äpfel sind mein.")
    assert charged() == len(text) - len(" ")
    show(shop, "Files")
    row = choose(shop, "a.txt", text.encode())
    assert download(shop, row.get_by_role("link"))[1].decode().endswith("sind mein.")

    show(shop, "Memories")
    card = shop.locator(".stored", has_text="Corrections")
    name, data = download(shop, card.get_by_role("button", name="Export"))
    assert name == "Corrections.tmx" and b"sind mein." in data
    choose(shop, "cut.tmx", TMX[:90].encode(), "#memory-file")
    expect(shop.locator("#memories-error")).to_contain_text("line 2")
    choose(shop, "Greetings.tmx", TMX.encode(), "#memory-file")
    press(shop.locator(".stored", has_text="Greetings"), "Search")
    expect(shop.locator("#memory-sentences td")).to_have_text(["Good day.", "<b>Moin."])
    shop.keyboard.press("Escape")
    show(shop, "Translate")
    shop.select_option("#memory", label="Greetings")
    translates(shop, f"Good day. {APPLES}", f"<b>Moin. {AEPFEL}")

    # Someone else edits the memory, and only that sentence is sent again.
    pair, cost = {"source": "en", "target": "de", "src": "Good day.", "tgt": "Servus."}, charged()
    path = f"/translator/memories/{shop.input_value('#memory')}/segments"
    server.call("POST", path, pair, AS_SHOP)
    translates(shop, f"Good day. {APPLES}", f"Servus. {AEPFEL}")
    assert charged() - cost <= len("Good day.")


def test_tone_and_context_are_offered_where_a_model_has_them(shop, endpoint):
    expect(shop.locator("#tone")).to_be_hidden()
    pick(shop, "target", "ja")
    shop.select_option("#tone", label="Formal")
    shop.fill("#context", "A letter to a landlord")
    # The field still has the focus, so the context is not finished.
    shop.reload()
    expect(shop.locator("#context")).to_have_value("A letter to a landlord")
    endpoint.default = "家は素晴らしいです。"
    translates(shop, "The house is wonderful. The car is here.", endpoint.default * 2)
    (prompt,) = [each for each in endpoint.prompts if each.endswith("The car is here.")]
    assert all(part in prompt for part in ("formal", "landlord", "The house is wonderful."))
    pick(shop, "target", "de")
    expect(shop.locator("#tone")).to_be_hidden()
    translates(shop, APPLES, AEPFEL)
    expect(shop.locator("#warnings")).to_be_hidden()
