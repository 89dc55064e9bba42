import pytest

from benchmarks.servers import translator_server
from tests.support.browser import enter_key, expect, show, translates
from tests.support.protocol_servers import ADMIN_KEY, AEPFEL, APPLES, KEY, tiny

pytest_plugins = ["tests.support.browser"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    shop = {"name": "shop", "key": KEY, "characters_per_month": 5000}
    config = {
        "models": [tiny("en", "de")],
        "api_keys": [shop, {"name": "desk", "key": "another", "requests_per_minute": 60}],
        "admin_keys": [ADMIN_KEY],
        "data_dir": str(tmp_path_factory.mktemp("data")),
    }
    with translator_server(config) as started:
        yield started


@pytest.fixture
def shop(tab, server):
    tab.goto(server.url)
    enter_key(tab, KEY, "needs a key")
    expect(tab.locator("#target")).to_have_text("German")
    return tab


def test_usage_is_the_keys_own_and_an_admin_sees_all(shop):
    translates(shop, APPLES, AEPFEL)
    show(shop, "Usage")
    expect(shop.locator(".usage h2")).to_have_text(["shop"])
    expect(shop.locator("[data-field=characters]")).to_have_text(f"{len(APPLES)} of 5,000")
    shop.click("#set-key")
    enter_key(shop, ADMIN_KEY, "admin key")
    expect(shop.locator(".usage", has_text="desk")).to_contain_text("60 a minute")


def test_a_glossary_is_made_used_edited_and_deleted(shop):
    show(shop, "Glossaries")
    shop.get_by_role("button", name="New glossary").click()
    shop.keyboard.type("<b>Fruit</b>")
    shop.fill("[name=entries]", "apples")
    shop.get_by_role("button", name="Save").click()
    expect(shop.locator("#glossary-error")).to_be_visible()
    shop.fill("[name=entries]", 'apples,"Birnen, gelb"')
    shop.get_by_role("button", name="Save").click()
    expect(shop.locator(".glossary")).to_contain_text("English → German 1 term")

    show(shop, "Translate")
    shop.select_option("#glossary", label="<b>Fruit</b>")
    shop.fill("#input", APPLES)
    expect(shop.locator("#output")).to_contain_text("Birnen, gelb")
    show(shop, "Files")
    shop.set_input_files(
        "#file-input", {"name": "a.txt", "mimeType": "", "buffer": b"I have apples."}
    )
    with shop.expect_download() as download:
        shop.get_by_role("link", name="Download").click()
    assert "Birnen, gelb" in download.value.path().read_text()

    show(shop, "Glossaries")
    shop.get_by_role("button", name="Edit").click()
    expect(shop.locator("[name=entries]")).to_have_value('apples,"Birnen, gelb"')
    shop.evaluate("navigator.clipboard.writeText('apples\\tQuitten\\r\\npears\\tBirnen')")
    shop.press("[name=entries]", "Control+a")
    shop.keyboard.press("Control+v")
    shop.get_by_role("button", name="Save").click()
    expect(shop.locator(".glossary")).to_contain_text("2 terms")
    show(shop, "Translate")
    expect(shop.locator("#output")).to_contain_text("Quitten")

    show(shop, "Glossaries")
    shop.locator(".glossary").get_by_role("button", name="Delete").click()
    shop.click("#confirm")
    expect(shop.locator("#no-glossaries")).to_be_visible()
    show(shop, "Translate")
    expect(shop.locator("#output")).to_have_text(AEPFEL)


def test_a_glossary_is_read_from_a_spreadsheets_file(shop):
    show(shop, "Glossaries")
    shop.get_by_role("button", name="New glossary").click()
    shop.keyboard.type("Saved")
    saved = "apples\tÄpfelchen\r\n".encode("utf-16")
    shop.set_input_files("#glossary-file", {"name": "terms.txt", "mimeType": "", "buffer": saved})
    shop.get_by_role("button", name="Save").click()
    shop.locator(".glossary", has_text="Saved").get_by_role("button", name="Edit").click()
    expect(shop.locator("[name=entries]")).to_have_value("apples,Äpfelchen")


def test_a_team_sees_the_models_but_not_their_counts(shop):
    show(shop, "Models")
    expect(shop.locator("#model-list [data-field=engine]")).to_be_visible()
    for count in ("queued", "rate", "translated"):
        expect(shop.locator(f"#model-list [data-field={count}]")).to_have_text("\N{EN DASH}")
