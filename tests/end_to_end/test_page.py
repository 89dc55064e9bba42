import json
import re
import shutil
import subprocess
from functools import partial

import pytest

from tests.support.browser import STREAM, enter_key, expect, paste, pick, show, translates
from tests.support.mirror import Mirror
from tests.support.protocol_servers import ADMIN_KEY, AEPFEL, APPLES, HAUS, HOUSE, KEY, tiny
from tests.support.stand_in import ROOT
from tests.support.threaded_server import threaded_server

pytest_plugins = ["tests.support.protocol_servers", "tests.support.browser"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    config = {"models": [tiny("en", "de")], "api_keys": [KEY], "admin_keys": [ADMIN_KEY]}
    with threaded_server(config, tmp_path_factory.mktemp("guarded"), "/api/mt") as server:
        yield server


def test_every_file_is_served_without_a_key_under_a_strict_policy(guarded):
    files = (ROOT / "translator_server/web/page").iterdir()
    names = [path.name for path in files if path.suffix in (".css", ".js", ".svg")]
    for path in ["/", *(f"/page/{name}" for name in names)]:
        reply = guarded.call("GET", path)
        policy = reply.headers["Content-Security-Policy"]
        assert reply.status == 200 and "default-src 'none'" in policy
        sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
        assert sources == {"'none'", "'self'", "'script'"}
    assert guarded.call("GET", "/page/..%2Fapp.py").json["code"] == "not_found"


def test_translate_by_keyboard_switch_language_and_copy(page):
    page.keyboard.type(HOUSE)
    expect(page.locator("#output")).to_have_text(HAUS)
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("fre")
    page.keyboard.press("Enter")
    expect(page.locator("#output")).to_have_text("La maison est merveilleuse.")
    expect(page.locator("#output")).to_have_attribute("lang", "fr")
    page.press("#copy", "Enter")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "La maison est merveilleuse."
    page.reload()
    expect(page.locator("#target")).to_have_text("French")


def test_detect_and_swap_lose_nothing_that_was_typed(page):
    def shows(text, *languages):
        expect(page.locator("#input")).to_have_value(text)
        expect(page.locator(".picker")).to_have_text(languages)

    expect(page.locator("#swap")).to_be_disabled()
    pick(page, "source", "detect")
    pick(page, "target", "ar")
    translates(page, APPLES, AEPFEL)
    expect(page.locator("#source")).to_have_text("English (detected)")
    page.click("#swap")
    shows(AEPFEL, "Arabic", "English")
    page.keyboard.press("Control+z")
    shows(APPLES, "English (detected)", "Arabic")
    expect(page.locator("#copy")).to_be_enabled()
    page.click("#swap")
    page.fill("#input", "Typed over it.")
    page.click("#restore")
    shows(APPLES, "English (detected)", "Arabic")
    page.click("#restore")
    shows("Typed over it.", "Arabic", "English")

    # The model is still downloading, so there is no translation to swap in.
    page.route(STREAM, lambda route: None)
    page.fill("#input", "Typed again.")
    page.dblclick("#swap")
    shows("Typed again.", "Arabic", "English")
    show(page, "Files")
    page.click("#swap")
    expect(page.locator(".picker")).to_have_text(["English", "Arabic"])
    show(page, "Translate")
    shows("Typed again.", "Arabic", "English")


def test_languages_that_are_chosen_for_files_do_not_relabel_a_typed_text(page):
    translates(page, HOUSE, HAUS)
    show(page, "Files")
    pick(page, "target", "ar")
    show(page, "Translate")
    expect(page.locator(".picker")).to_have_text(["English", "German"])


def test_the_targets_are_those_that_the_server_serves(page):
    def targets():
        page.click("#target")
        tags = {each.get_attribute("data-tag") for each in page.locator("#language-list li").all()}
        page.keyboard.press("Escape")
        return tags

    # The second click lands on the list.
    page.dblclick("#target")
    expect(page.locator("#language-dialog")).to_be_visible()
    page.keyboard.press("Escape")
    pick(page, "target", "ar")
    pick(page, "source", "ar")
    expect(page.locator(".picker")).to_have_text(["Arabic", "English"])
    # From Arabic, every target but English needs a pivot.
    assert targets() == {"en", "de", "fr", "ro", "zh", "zh-Hant", "pt-BR"}
    page.select_option("#model", "1")
    assert targets() == {"en"}
    page.select_option("#model", label="t5-small")
    assert targets() == {"de", "fr", "ro"}
    expect(page.locator("#choice-note")).to_contain_text("Arabic is not on offer as the source")


def test_errors_and_warnings_are_shown(page):
    paste(page, "这是一个非常漂亮的房子。")
    expect(page.locator("#warnings")).to_contain_text("Untranslated")
    pick(page, "source", "detect")
    expect(page.locator("#error")).to_contain_text("The text reads as Chinese")
    expect(page.locator("#output")).to_be_empty()
    translates(page, HOUSE, HAUS)
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#warnings, #doubt")).to_have_text(["", ""])
    pick(page, "target", "en")
    translates(page, "Gracias", "Gracias")
    expect(page.locator("#source")).to_have_text("English (a guess)")
    expect(page.locator("#doubt")).to_contain_text("so it is unchanged")


def test_a_warning_marks_each_of_its_sentences(page):
    sentence = "这是一个非常漂亮的房子。"
    paste(page, f"😀 {HOUSE}\n\n" + f"{sentence}\n" * 30 + f"\n{HOUSE}")
    expect(page.locator("#marks mark")).to_have_text([sentence] * 30)
    expect(page.locator("#warnings li")).to_have_text([re.compile("27 more")])
    page.locator("#warnings button").first.click()
    selected = "input => input.value.slice(input.selectionStart, input.selectionEnd)"
    assert page.locator("#input").evaluate(selected) == sentence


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
    expect(page.locator("#copy")).to_be_disabled()


def test_a_stream_that_was_cut_is_asked_for_again(page):
    page.route(STREAM, lambda route: route.fulfill(content_type="text/event-stream"), times=1)
    paste(page, HOUSE)
    page.wait_for_selector("#output[aria-busy=false]")
    page.clock.fast_forward(2000)
    expect(page.locator("#output")).to_have_text(HAUS)
    expect(page.locator("#error")).to_be_hidden()


def test_a_failed_loads_error_goes_when_the_model_has_loaded(page, keyless):
    keyless.call("POST", "/translator/unload_model/4")
    failure = {"status": "error", "code": "load_failed", "error": "The download failed."}
    page.route(STREAM, lambda route: route.fulfill(status=503, json=failure), times=1)
    pick(page, "target", "zh-Hant")
    with page.expect_response("**/models"):
        paste(page, APPLES)
        page.clock.fast_forward(1000)
    expect(page.locator("#error")).to_have_text("The download failed.")
    keyless.call("POST", "/translator/load_model/4")
    page.clock.fast_forward(1000)
    expect(page.locator("#output")).to_have_text(AEPFEL)
    expect(page.locator("#error")).to_be_hidden()


def test_a_stale_request_is_cancelled(page):
    held = []
    page.route(STREAM, lambda route: route.continue_() if held else held.append(route))
    with page.expect_request(STREAM):
        paste(page, "Good morning.")
    with page.expect_event("requestfailed") as failed:
        translates(page, HOUSE, HAUS)
    assert "Good morning." in failed.value.post_data
    expect(page.locator("#error")).to_be_hidden()


@pytest.mark.parametrize("text_format", ["text", "html"])
def test_typed_markup_stays_text(page, text_format):
    markup = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
    page.select_option("#format", text_format)
    translates(page, f"{markup}<p>{HOUSE}</p>", f"{markup}<p>{HAUS}</p>")
    assert page.locator("#output :not(span), #curl *, main b").count() == 0
    assert page.title() == "translator-server"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_curl_command_runs(page):
    text = 'It\'s "the" house of $USER.\nGood morning.'
    paste(page, text)
    expect(page.locator("#status")).to_have_text(re.compile(r"\d"))
    run = subprocess.run(page.text_content("#curl"), shell=True, capture_output=True, check=True)
    entry = json.loads(run.stdout)[0][0]
    assert (entry["src"], entry["tgt"]) == (text, page.text_content("#output"))


def test_a_model_without_languages(page):
    page.select_option("#model", label="raw")
    expect(page.locator("#target")).to_be_disabled()
    translates(page, APPLES, AEPFEL)


def test_it_asks_for_keys_under_another_url_root_and_keeps_one_that_works(tab, guarded):
    tab.goto(guarded.url)
    enter_key(tab, "wrong", "needs a key")
    enter_key(tab, KEY, "does not know that key")
    expect(tab.locator("#target")).to_have_text("German")
    translates(tab, APPLES, AEPFEL)
    assert "Bearer $KEY" in tab.text_content("#curl") and KEY not in tab.content()

    show(tab, "Models")
    card = tab.locator(".model[data-id='0']")
    card.get_by_role("button", name="Unload").click()
    enter_key(tab, KEY, "needs an admin key")
    expect(tab.locator("#key-error")).to_contain_text("not an admin key")
    expect(tab.locator("#key")).to_be_focused()
    tab.keyboard.press("Escape")
    show(tab, "Translate")
    tab.reload()
    expect(tab.locator("#output")).to_have_text(AEPFEL)

    show(tab, "Models")
    card.get_by_role("button", name="Unload").click()
    enter_key(tab, ADMIN_KEY, "needs an admin key")
    expect(card.locator(".state")).to_have_text("unloaded")


def test_typing_goes_on_after_the_key_dialog_is_cancelled(tab, guarded):
    tab.goto(guarded.url)
    expect(tab.locator("#key")).to_be_focused()
    tab.keyboard.press("Escape")
    tab.keyboard.type("I have")
    expect(tab.locator("#error")).to_contain_text("needs a key")
    tab.keyboard.type(" apples.")
    expect(tab.locator("#input")).to_have_value("I have apples.")
    expect(tab.locator("#source")).to_have_text("Source")


def test_it_recovers_from_a_restart_that_removed_its_model_and_its_language(tab, tmp_path):
    def serving(*targets, port=0):
        models = [tiny("en", target) for target in targets]
        return threaded_server({"models": models}, tmp_path, port=port)

    with serving("de", "fr") as server:
        tab.goto(server.url)
        pick(tab, "target", "fr")
        tab.select_option("#model", "1")
        show(tab, "Models")
        expect(tab.locator(".model")).to_have_count(2)
    tab.clock.fast_forward(1000)
    expect(tab.locator(".state")).to_have_text(["unknown", "unknown"])
    show(tab, "Translate")
    paste(tab, APPLES)
    expect(tab.locator("#error")).to_contain_text("cannot be reached. Trying again")
    with serving("de", "es", port=server.port):
        tab.clock.fast_forward(3000)
        expect(tab.locator("#output")).to_have_text(AEPFEL)
        expect(tab.locator("#choice-note")).to_contain_text(
            re.compile("Model 1 is gone.*French is not on offer.*German")
        )
        expect(tab.locator("#error")).to_be_hidden()
        expect(tab.locator("#server-error")).to_be_hidden()


def test_fifty_languages_are_searched_and_a_download_shows_its_progress(tab, tmp_path, monkeypatch):
    tags = (
        "af am ar az be bg bn bs ca cs cy da de el es et eu fa fi fr ga gl gu he hi hr hu hy id is "
        "it ja ka kk km kn ko lt lv mk ml mn mr ms mt nl pl pt ro ru"
    )
    with Mirror() as mirror:
        mirror.add_firefox("en-de")
        for tag in tags.split():
            mirror.registry["models"][f"en-{tag}"] = mirror.registry["models"]["en-de"]
        mirror.faults["/model."] = ["pause"]
        config = {"languages": "all", "catalogue": mirror.settings("firefox")}
        for name, value in mirror.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        with threaded_server(config, tmp_path) as server:
            tab.goto(server.url)
            tab.click("#target")
            options = tab.locator("#language-list li")
            expect(options).to_have_count(50)
            tab.fill("#language-search", "klingon")
            expect(tab.locator("#language-none")).to_be_visible()
            tab.fill("#language-search", "espanol")
            expect(options).to_have_text([re.compile("^Spanish")])
            tab.keyboard.press("Enter")
            expect(tab.locator("#target")).to_be_focused()

            paste(tab, "I have bought nine red apples.")
            expect(tab.locator("#downloads")).to_have_text(re.compile(r"en-es: [\d.]+ .*MB"))
            mirror.goes_on.set()
            expect(tab.locator("#output")).to_have_text("Ich habe neun rote Äpfel gekauft.")
            expect(tab.locator("#downloads")).to_be_hidden()
            show(tab, "Models")
            tab.fill("#model-search", "spanish")
            expect(tab.locator(".model h2")).to_have_text(["en-es"])


def test_copy_waits_for_the_whole_text(page):
    translates(page, HOUSE, HAUS)
    expect(page.locator("#copy")).to_be_enabled()
    held = []
    page.route(STREAM, lambda route: held.append(route))
    with page.expect_request(STREAM):
        pick(page, "target", "fr")
    expect(page.locator("#copy")).to_be_disabled()
    page.unroute_all()
    page.press("#input", "Control+Enter")
    expect(page.locator("#copy")).to_be_enabled()
    expect(page.locator("#output")).to_have_text("La maison est merveilleuse.")


def test_the_text_outlasts_clear_and_a_reload(page):
    page.select_option("#format", "html")
    translates(page, HOUSE, HAUS)
    page.click("#clear")
    expect(page.locator("#output")).to_be_empty()
    page.keyboard.press("Control+z")
    expect(page.locator("#output")).to_have_text(HAUS)
    page.reload()
    expect(page.locator("#output")).to_have_text(HAUS)
    assert (page.input_value("#input"), page.input_value("#format")) == (HOUSE, "html")


def test_the_output_keeps_its_place_when_the_end_is_edited(page):
    page.select_option("#model", "2")
    translates(page, f"{APPLES}\n" * 60, " ".join([AEPFEL] * 60))
    output = page.locator("#output")
    output.evaluate("element => element.scrollTop = 900")
    page.keyboard.insert_text(APPLES)
    expect(output).to_have_text(" ".join([AEPFEL] * 61))
    expect(page.locator("#copy")).to_be_enabled()
    assert output.evaluate("element => element.scrollTop") == 900


# The larger size stands for any font that is wider than this machine's.
@pytest.mark.parametrize("font_size", ["100%", "130%"])
def test_right_to_left_on_a_dark_phone(page, font_size, request):
    def style(selector, name):
        return page.locator(selector).evaluate(f"element => getComputedStyle(element).{name}")

    light = style("body", "backgroundColor")
    request.addfinalizer(partial(page.emulate_media, color_scheme="light"))
    request.addfinalizer(partial(page.set_viewport_size, page.viewport_size))
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 320, "height": 640})
    page.evaluate("size => document.documentElement.style.fontSize = size", font_size)
    paste(page, "مرحبا بالعالم " + "ا" * 100)
    expect(page.locator("#output")).to_contain_text("مرحبا")
    assert style("#input", "direction") == style("#output", "direction") == "rtl"
    assert style("body", "backgroundColor") != light
    pick(page, "target", "zh-Hant")
    pick(page, "source", "detect")
    for picker in page.locator(".picker").all():
        assert picker.evaluate("element => element.scrollWidth <= element.clientWidth")
    for view in ("Translate", "Files", "Glossaries", "Memories", "Models", "Usage"):
        show(page, view)
        expect(page.locator(f"#{view.lower()}-view")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_card_loads_and_unloads_its_model_and_shows_its_rate(page, keyless):
    show(page, "Models")
    card = page.locator(".model[data-id='2']")
    card.get_by_role("button", name="Load", exact=True).click(force=True)
    expect(card.locator(".state")).to_have_text("ready")
    keyless.call("POST", "/translator/translate", {"src": APPLES, "id": 2})
    page.clock.fast_forward(1000)
    expect(card.locator("[data-field=rate]")).to_have_text(re.compile("[1-9]"))
    card.get_by_role("button", name="Unload").click()
    expect(card.locator(".state")).to_have_text("unloaded")
    assert not keyless.call("GET", "/translator/models").json[2]["loaded"]


def test_clones_take_options_and_a_double_click_deletes_none(page, keyless):
    show(page, "Models")
    clones = page.locator(".model", has_text="clone of Model 2")
    for count, beam in enumerate(["2", "3"], 1):
        page.locator(".model[data-id='2']").get_by_role("button", name="Clone").click()
        page.keyboard.type(beam)
        page.keyboard.press("Enter")
        expect(clones).to_have_count(count)
    expect(clones.locator("[data-field=beam]")).to_have_text(["2", "3"])

    clones.first.get_by_role("button", name="Delete").dblclick()
    assert sum(each["clone"] for each in keyless.call("GET", "/translator/models").json) == 2
    page.click("#confirm")
    expect(clones.locator("[data-field=beam]")).to_have_text(["3"])
    clones.get_by_role("button", name="Delete").click()
    page.click("#confirm")
    expect(clones).to_have_count(0)


def test_a_refusal_shows_on_its_card_until_the_next_action(page):
    show(page, "Models")
    expect(page.locator(".model[data-id='6'] h2")).to_have_text("<b>broken</b>")
    card = page.locator(".model[data-id='3']")
    card.get_by_role("button", name="Clone").click()
    page.keyboard.type("100000")
    page.keyboard.press("Enter")
    expect(card.get_by_role("alert")).to_contain_text("beam_size")
    card.get_by_role("button", name="Clone").click()
    page.keyboard.press("Escape")
    expect(card.get_by_role("alert")).to_be_hidden()
