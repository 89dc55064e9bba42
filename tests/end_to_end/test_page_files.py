import io

import docx

from benchmarks.servers import translator_server
from tests.support.browser import expect, show
from tests.support.protocol_servers import HAUS, HOUSE, tiny

pytest_plugins = ["tests.support.protocol_servers", "tests.support.browser"]

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def choose(page, name, data):
    page.set_input_files("#file-input", {"name": name, "mimeType": "", "buffer": data})
    return page.locator(".file", has_text=name)


def download(page, row):
    with page.expect_download() as started:
        row.get_by_role("link").click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_a_dropped_file_comes_back_with_its_warnings(page):
    page.evaluate(DROP, ["<i>Grüße.txt", f"{HOUSE}\n\n这是一个非常漂亮的房子。\n"])
    row = page.locator(".file")
    name, data = download(page, row)
    assert name.endswith("Grüße.de.txt") and data.decode().startswith(f"{HAUS}\n\n")
    assert row.locator("i").count() == 0
    row.locator("summary").click()
    expect(row.locator(".warning").first).to_contain_text("Line 3")


def test_a_word_file_shows_its_progress(page):
    document, saved = docx.Document(), io.BytesIO()
    document.add_paragraph(HOUSE)
    document.save(saved)
    halfway = {"status": "translating", "progress": 0.5, "seconds_remaining": 3}
    page.route("**/v2/document/*", lambda route: route.fulfill(json=halfway))
    show(page, "Files")
    row = choose(page, "my report.docx", saved.getvalue())
    expect(row).to_contain_text("50%, about 3 seconds left")
    page.unroute_all()
    name, data = download(page, row)
    assert name == "my report.de.docx"
    assert docx.Document(io.BytesIO(data)).paragraphs[0].text == HAUS


def test_a_file_that_is_refused_says_why(tab):
    config = {"models": [tiny("en", "de")], "limits": {"max_file_bytes": 1000}}
    with translator_server(config) as server:
        tab.goto(f"{server.url}/#files")
        expect(tab.locator("#file-kinds")).to_contain_text(".docx")
        expect(choose(tab, "a.pdf", b"%PDF-1.7").get_by_role("alert")).to_contain_text("damaged")
        too_large = choose(tab, "b.txt", b"Hello. " * 1_000_000)
        expect(too_large.get_by_role("alert")).to_contain_text("max_file_bytes")
