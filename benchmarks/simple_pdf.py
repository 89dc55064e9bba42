"""Writes small PDFs from their operators, for the benchmark of long documents and for the tests."""

import io
from collections.abc import Iterable

from pypdf import PdfWriter

from translator_server.files.kinds.pdf.objects import add_object, to_pdf

FONTS = {
    "/Sans": "/Helvetica",
    "/Bold": "/Helvetica-Bold",
    "/Serif": "/Times-Roman",
    "/Italic": "/Times-Italic",
    "/Mono": "/Courier",
}


def string(text: str) -> str:
    return f"<{text.encode('cp1252', 'replace').hex()}>"


def text_lines(x: float, y: float, *lines: str, font: str = "/Sans", size: float = 10) -> str:
    shown = " T* ".join(f"{string(line)} Tj" for line in lines)
    return f"BT {font} {size} Tf {1.2 * size} TL {x} {y} Td {shown} ET\n"


def document(pages: Iterable[str]) -> PdfWriter:
    """Each page is 600 by 800 points, and has `FONTS`."""
    pdf = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/Encoding": "/WinAnsiEncoding"}
    fonts = {name: font | {"/BaseFont": face} for name, face in FONTS.items()}
    for operators in pages:
        contents = add_object(pdf, {}, f"{operators}\n".encode())
        entries = {"/Resources": {"/Font": fonts}, "/Contents": contents}
        pdf.add_blank_page(600, 800).update(to_pdf(entries))
    return pdf


def saved(pdf: PdfWriter) -> bytes:
    output = io.BytesIO()
    pdf.write(output)
    return output.getvalue()
