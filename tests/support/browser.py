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


@pytest.fixture(scope="module")
def shared_tab(chromium):
    """A new window costs more than most tests do. Its clock runs, and a test can move it on."""
    launcher, options = chromium
    # The shell has no windows or extensions to set up, and so needs a third less CPU.
    path = shutil.which("chromium-headless-shell") or options["executable_path"]
    args = [*options["args"], "--disable-gpu", "--disable-software-rasterizer"]
    with launcher.launch(executable_path=path, args=args) as launched:
        context = launched.new_context(
            permissions=["clipboard-read", "clipboard-write"],
            reduced_motion="reduce",
            viewport={"width": 800, "height": 600},
        )
        context.clock.install()
        yield context.new_page()


@pytest.fixture
def tab(shared_tab):
    """Fails a test in which a script throws or breaks the policy, as by calling another host."""
    problems = []

    def note_error(error):
        problems.append(error)

    def note_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    shared_tab.on("pageerror", note_error)
    shared_tab.on("console", note_message)
    yield shared_tab
    # The page stores its text as it is left, and this listener runs after that.
    shared_tab.evaluate("addEventListener('pagehide', () => sessionStorage.clear())")
    shared_tab.goto("about:blank")
    shared_tab.unroute_all()
    shared_tab.remove_listener("pageerror", note_error)
    shared_tab.remove_listener("console", note_message)
    assert not problems, problems


@pytest.fixture
def page(tab, keyless):
    tab.goto(keyless.url)
    expect(tab.locator("#target")).to_have_attribute("value", "de")
    return tab


def paste(page, text):
    """Replace the text, and skip the pause after which it is sent."""
    page.fill("#input", text)
    page.clock.fast_forward(250)


def translates(page, text, expected):
    page.fill("#input", text)
    page.keyboard.press("Control+Enter")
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
    page.keyboard.insert_text(key)
    page.keyboard.press("Enter")
