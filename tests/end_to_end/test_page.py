import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.protocol_servers import ADMIN_KEY, AEPFEL, APPLES, HAUS, HOUSE, KEY
from tests.support.stand_in import ROOT

playwright = pytest.importorskip("playwright.sync_api")
pytest_plugins = ["tests.support.protocol_servers"]

expect = playwright.expect
expect.set_options(timeout=30_000)
STREAM = "**/translate/stream"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        on_path = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
        path = next(filter(None, on_path), driver.chromium.executable_path)
        if not Path(path).exists():
            pytest.skip("needs Chromium: put it on PATH, or run `playwright install chromium`")
        with driver.chromium.launch(executable_path=path) as launched:
            yield launched


@pytest.fixture
def tab(browser):
    """Fails a test in which a script throws, the policy is broken or another host is called."""
    problems = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", note)
        opened.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent.url))
        yield opened
    assert not problems


@pytest.fixture
def page(tab, keyless):
    tab.goto(keyless.url)
    expect(tab.locator("#target")).to_have_value("de")
    return tab


def translates(page, text, expected):
    page.fill("#input", text)
    expect(page.locator("#output")).to_have_text(expected)
    expect(page.locator("#output")).to_have_attribute("aria-busy", "false")


def test_every_file_is_served_without_a_key_under_a_strict_policy(keyed):
    files = (ROOT / "translator_server/web/page").iterdir()
    names = [path.name for path in files if path.suffix in (".css", ".js", ".svg")]
    for path in ["/", *(f"/page/{name}" for name in names)]:
        reply = keyed.call("GET", path)
        policy = reply.headers["Content-Security-Policy"]
        assert reply.status == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert keyed.call("GET", "/page/..%2Fapp.py").json["code"] == "not_found"


def test_translate_by_keyboard_switch_language_and_copy(page):
    page.keyboard.type(HOUSE)
    expect(page.locator("#output")).to_have_text(HAUS)
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("f")
    expect(page.locator("#output")).to_have_text("La maison est merveilleuse.")
    expect(page.locator("#output")).to_have_attribute("lang", "fr")
    page.press("#copy", "Enter")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "La maison est merveilleuse."
    page.reload()
    expect(page.locator("#target")).to_have_value("fr")


def test_detect_and_swap(page):
    expect(page.locator("#swap")).to_be_disabled()
    page.select_option("#source", "auto")
    page.select_option("#target", "ar")
    translates(page, APPLES, AEPFEL)
    expect(page.locator("#source option:checked")).to_have_text("English (detected)")
    page.click("#swap")
    expect(page.locator("#input")).to_have_value(AEPFEL)
    assert (page.input_value("#source"), page.input_value("#target")) == ("ar", "en")


def test_the_targets_are_those_that_the_server_serves(page):
    def targets():
        options = page.locator("#target option").all()
        return {option.get_attribute("value") for option in options}

    # From Arabic, every target but English needs a pivot.
    page.select_option("#source", "ar")
    assert targets() == {"en", "de", "fr", "ro", "zh", "zh-Hant", "pt-BR"}
    page.select_option("#model", "1")
    assert targets() == {"en"}
    page.select_option("#model", label="t5-small")
    assert targets() == {"de", "fr", "ro"}


def test_errors_and_warnings_are_shown(page):
    page.fill("#input", "这是一个非常漂亮的房子。")
    expect(page.locator("#warnings")).to_contain_text("Untranslated")
    page.select_option("#source", "auto")
    expect(page.locator("#error")).to_contain_text("The text reads as 'zh'")
    expect(page.locator("#output")).to_be_empty()
    translates(page, HOUSE, HAUS)
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#warnings")).to_be_hidden()


@pytest.mark.parametrize(
    ("rest", "message"),
    [('data: {"status": "error", "error": "It broke."}\n\n', "It broke."), ("", "ended before")],
)
def test_a_broken_stream_is_marked_incomplete(page, rest, message):
    body = 'data: {"index": 0, "tgt": "Anfang.", "finished": false}\n\n' + rest
    page.route(STREAM, lambda route: route.fulfill(body=body, content_type="text/event-stream"))
    translates(page, HOUSE, "Anfang.")
    expect(page.locator("#error")).to_contain_text(message)
    expect(page.locator("#status")).to_have_text("Incomplete")


def test_a_stale_request_is_cancelled(page):
    held = []
    page.route(STREAM, lambda route: route.continue_() if held else held.append(route))
    with page.expect_request(STREAM):
        page.fill("#input", "Good morning.")
    with page.expect_event("requestfailed") as failed:
        translates(page, HOUSE, HAUS)
    assert "Good morning." in failed.value.post_data
    expect(page.locator("#error")).to_be_hidden()


@pytest.mark.parametrize("text_format", ["text", "html"])
def test_typed_markup_stays_text(page, text_format):
    markup = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
    page.select_option("#format", text_format)
    translates(page, f"{markup}<p>{HOUSE}</p>", f"{markup}<p>{HAUS}</p>")
    assert page.locator("#output *, #curl *, main b").count() == 0
    assert page.title() == "translator-server"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_command_runs(page):
    text = 'It\'s "the" house of $USER.\nGood morning.'
    page.fill("#input", text)
    expect(page.locator("#status")).to_have_text(re.compile(r"\d"))
    run = subprocess.run(page.text_content("#curl"), shell=True, capture_output=True, check=True)
    entry = json.loads(run.stdout)[0][0]
    assert (entry["src"], entry["tgt"]) == (text, page.text_content("#output"))


def test_a_model_without_languages(page):
    page.select_option("#model", label="raw")
    expect(page.locator("#target")).to_be_disabled()
    translates(page, APPLES, AEPFEL)


def test_manage_models(page, keyless):
    page.get_by_role("link", name="Models").click()
    card = page.locator(".model[data-id='2']")
    card.get_by_role("button", name="Unload").click()
    expect(card.locator(".state")).to_have_text("unloaded")
    assert not keyless.call("GET", "/translator/models").json[2]["loaded"]
    card.get_by_role("button", name="Load", exact=True).click()
    expect(card.locator(".state")).to_have_text("ready")
    keyless.call("POST", "/translator/translate", {"src": APPLES, "id": 2})
    expect(card.locator("[data-field=rate]")).to_have_text(re.compile("[1-9]"))
    card.get_by_role("button", name="Clone").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".model")).to_have_count(8)
    broken = page.locator(".model[data-id='6']")
    broken.get_by_role("button", name="Move to GPU").click()
    expect(broken.get_by_role("alert")).to_contain_text(re.compile("stays where|did not load"))
    expect(broken.get_by_role("heading")).to_have_text("<b>broken</b>")


def test_it_asks_for_keys_under_another_url_root(tab, keyed):
    def enter(key, reason):
        expect(tab.locator("dialog[open]")).to_contain_text(reason)
        tab.keyboard.type(key)
        tab.keyboard.press("Enter")

    tab.goto(keyed.url)
    enter("wrong", "needs a key")
    enter(KEY, "not an API key")
    expect(tab.locator("#target")).to_have_value("de")
    translates(tab, APPLES, AEPFEL)
    assert "Bearer $KEY" in tab.text_content("#curl") and KEY not in tab.content()
    tab.get_by_role("link", name="Models").click()
    card = tab.locator(".model[data-id='0']")
    card.get_by_role("button", name="Unload").click()
    enter(ADMIN_KEY, "not an admin key")
    expect(card.locator(".state")).to_have_text("unloaded")


# The larger size stands for any font that is wider than this machine's.
@pytest.mark.parametrize("font_size", ["100%", "130%"])
def test_right_to_left_on_a_dark_phone(page, font_size):
    def style(selector, name):
        return page.locator(selector).evaluate(f"element => getComputedStyle(element).{name}")

    light = style("body", "backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 320, "height": 640})
    page.evaluate("size => document.documentElement.style.fontSize = size", font_size)
    page.fill("#input", "مرحبا بالعالم " + "ا" * 100)
    expect(page.locator("#output")).to_contain_text("مرحبا")
    assert style("#input", "direction") == style("#output", "direction") == "rtl"
    assert style("body", "backgroundColor") != light
    for view in ("Translate", "Models"):
        page.get_by_role("link", name=view).click()
        expect(page.locator(f"#{view.lower()}-view")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320
