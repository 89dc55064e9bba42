"""Chromium, for the tests of the web page. PYTEST_DONT_REWRITE"""

import shutil
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")

expect = playwright.expect
expect.set_options(timeout=30_000)
STREAM = "**/translate/stream"
NAMES_OF_LOOPBACK = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP translator 127.0.0.1",
]


@pytest.fixture(scope="module")
def chromium():
    """Playwright's launcher, and the options for it."""
    with playwright.sync_playwright() as driver:
        on_path = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
        path = next(filter(None, on_path), driver.chromium.executable_path)
        if not Path(path).exists():
            pytest.skip("needs Chromium: put it on PATH, or run `playwright install chromium`")
        yield driver.chromium, {"executable_path": path, "args": NAMES_OF_LOOPBACK}


@pytest.fixture(scope="module")
def browser(chromium):
    launcher, options = chromium
    with launcher.launch(**options) as launched:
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
    assert not problems, problems


@pytest.fixture
def page(tab, keyless):
    tab.goto(keyless.url)
    expect(tab.locator("#target")).to_have_attribute("value", "de")
    return tab


def translates(page, text, expected):
    page.fill("#input", text)
    expect(page.locator("#output")).to_have_text(expected)
    expect(page.locator("#output")).to_have_attribute("aria-busy", "false")


def pick(page, side, query):
    """Choose a language in the "source" or the "target" picker."""
    page.click(f"#{side}")
    page.keyboard.type(query)
    page.keyboard.press("Enter")


def show(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def enter_key(page, key, reason):
    expect(page.locator("#key-dialog[open]")).to_contain_text(reason)
    page.keyboard.type(key)
    page.keyboard.press("Enter")
