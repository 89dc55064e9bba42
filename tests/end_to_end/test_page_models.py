import re

from tests.support.browser import expect, show
from tests.support.protocol_servers import APPLES

pytest_plugins = ["tests.support.protocol_servers", "tests.support.browser"]


def test_a_card_loads_and_unloads_its_model_and_shows_its_rate(page, keyless):
    show(page, "Models")
    card = page.locator(".model[data-id='2']")
    card.get_by_role("button", name="Load", exact=True).click(force=True)
    expect(card.locator(".state")).to_have_text("ready")
    keyless.call("POST", "/translator/translate", {"src": APPLES, "id": 2})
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
