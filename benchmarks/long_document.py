"""The time and memory of a long Word file or PDF, beside those of its sentences as plain text."""

import argparse
import io
import os
import textwrap
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from html import escape
from itertools import cycle, pairwise
from pathlib import Path

from benchmarks import simple_pdf
from benchmarks.load import uncached
from benchmarks.servers import ROOT, Server, exchange, peak_memory, translator_server

SENTENCES_A_PARAGRAPH = 4
_FONT = '<w:rFonts w:ascii="Calibri" w:hAnsi="Calibri"/><w:sz w:val="22"/><w:lang w:val="en-US"/>'
_BOUNDARY = "long-document"
_PAGE_TOP, _LINE_POINTS = 760, 12


def paragraphs(lines: Sequence[str], total_words: int) -> Iterator[str]:
    """The lines repeat, so each gets a number that keeps any two sentences from being the same."""
    sentences = (f"In case {number}: {line}" for number, line in enumerate(cycle(lines), 1))
    words = 0
    while words < total_words:
        paragraph = " ".join(next(sentences) for _ in range(SENTENCES_A_PARAGRAPH))
        words += len(paragraph.split())
        yield paragraph


def word_paragraph(text: str) -> str:
    """Cut the text into runs of 40 characters, as editing does, and make one word bold."""
    words = text.split(" ")
    middle = len(words) // 2
    pieces = [(" ".join(words[:middle]) + " ", ""), (words[middle], "<w:b/>")]
    pieces.append((" " + " ".join(words[middle + 1 :]), ""))
    runs = [
        f'<w:r w:rsidR="00A1B2C3"><w:rPr>{bold}{_FONT}</w:rPr>'
        f'<w:t xml:space="preserve">{escape(piece[start : start + 40])}</w:t></w:r>'
        for piece, bold in pieces
        for start in range(0, len(piece), 40)
    ]
    return f"<w:p>{''.join(runs)}</w:p>"


def word_file(body: str) -> bytes:
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = io.BytesIO()
    with zipfile.ZipFile(document, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        xml = f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
        archive.writestr("word/document.xml", xml)
    return document.getvalue()


def pdf_page(texts: Sequence[str]) -> str:
    page, y = "", _PAGE_TOP
    for text in texts:
        lines = textwrap.wrap(text, 100, break_on_hyphens=False)
        page += simple_pdf.text_lines(60, y, *lines)
        y -= _LINE_POINTS * (len(lines) + 1)
    assert y > 0, "The words do not fit on a page."
    return page


def upload_form(texts: Sequence[str], kind: str, pages: int) -> bytes:
    if kind == "pdf":
        cuts = [len(texts) * page // pages for page in range(pages + 1)]
        shares = (texts[start:end] for start, end in pairwise(cuts))
        document = simple_pdf.saved(simple_pdf.document(map(pdf_page, shares)))
    else:
        document = word_file("".join(map(word_paragraph, texts)))
    head = f'--{_BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="a.{kind}"'
    return f"{head}\r\n\r\n".encode() + document + f"\r\n--{_BOUNDARY}--\r\n".encode()


def cpu_seconds(server: Server) -> float:
    ticks = 0
    for process_id in server.process_ids():
        status = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
        # User and system time: its own, and that of the children that have ended.
        ticks += sum(map(int, status[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def measure(config: Path, path: str, body: object, content_type: str) -> tuple[float, float, float]:
    """Return seconds, CPU seconds and the growth in MB, on a new server that has done one line."""
    with translator_server(uncached(config)) as server:
        server.call("POST", "/translator/translate", {"src": "Good morning."})
        cpu_before, started = cpu_seconds(server), time.monotonic()
        with peak_memory(server) as memory, closing(server.connect(timeout=3600)) as connection:
            reply = exchange(connection, "POST", path, body, {"Content-Type": content_type})
        assert reply.status == 200, reply.body
        seconds = time.monotonic() - started
        return seconds, cpu_seconds(server) - cpu_before, max(memory) - memory[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("--pages", type=int, nargs="+", default=[30, 300])
    parser.add_argument("--words", type=int, default=500, help="on each page")
    parser.add_argument("--config", type=Path, default=ROOT / "conf.json")
    parser.add_argument("--kind", choices=["docx", "pdf"], default="docx")
    args = parser.parse_args()
    lines = args.sentences.read_text(encoding="utf-8").splitlines()
    multipart = f"multipart/form-data; boundary={_BOUNDARY}"
    for pages in args.pages:
        texts = list(paragraphs(lines, pages * args.words))
        plain = {"src": "\n\n".join(texts)}
        text = measure(args.config, "/translator/translate", plain, "application/json")
        form = upload_form(texts, args.kind, pages)
        file = measure(args.config, "/translator/translate_file", form, multipart)
        for name, (seconds, cpu, growth) in (("text", text), (args.kind, file)):
            print(f"{pages} pages as {name}: {seconds:.1f} s, {cpu:.1f} s of CPU, +{growth:.0f} MB")
        print(f"file / text: {file[0] / text[0]:.2f} in time, {file[1] / text[1]:.2f} in CPU")


if __name__ == "__main__":
    main()
