"""What a PDF's own fonts tell: each glyph's text and width, and the look of the face."""

import re
import unicodedata
from collections.abc import Iterator
from statistics import median
from typing import Any, Literal, NamedTuple

from pdfminer.pdffont import PDFUnicodeNotDefined
from pdfminer.pdfinterp import PDFResourceManager
from pdfminer.pdftypes import PDFStream
from pdfminer.psparser import LIT
from pypdf import generic

from translator_server.files.kinds.pdf.objects import entry

# The text of a glyph whose font does not say what it means.
UNKNOWN = "\ufffd"

Family = Literal["serif", "sans", "mono"]
# These match the names of fonts. TeX's are short, such as `CMBX12` for a bold serif.
_FAMILIES: dict[Family, str] = {
    "mono": r"mono(?!type)|courier|consol|menlo|typewriter|sourcecode|monl|^(cm|sf|tx)\w?tt",
    "sans": r"sans|sanl|gothic|grotes|arial|helvet|calibri|carlito|verdana|^(cm|sf)ss",
    "serif": r"serif|times|(?<!-)roman|romno|georgia|garamond|cambria|caladea|palat|pallad|minion|"
    r"book(man| ?antiq)|century|baskerv|caslon|charter|libertin|termes|stix|utopia|merriw|"
    r"mincho|song|simsun|ming|batang|naskh|^(cm|sf)[a-z]{1,4}\d",
}
_BOLD = r"bold|black|heavy|demi|-medi(ital)?$|-bd|^(cm|sf)(ss)?(bx|b\d|sx)"
_ITALIC = r"ital|obli|-\w*it$|^(cm|sf)(bx)?(ti|sl)"
_SYMBOLS = r"math|symbol|dings|dingbat|awesome|^(cm|mt|tx|px|rtx)(mi|sy|ex|bsy)|^ms[ab]m|^eu[fs]m"
_SERIF_FLAG, _ITALIC_FLAG = 2, 64
# Matches a ligature, such as `ﬁ`, or a radical that stands for a Chinese character.
_VARIANT_FORM = re.compile("[\ufb00-\ufb06\u2f00-\u2fd5]")
# Matches a control character, or one for private use.
_MEANINGLESS = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ud800-\uf8ff]")


class Look(NamedTuple):
    family: Family
    is_bold: bool
    is_italic: bool


def family_of(name: str) -> Family | None:
    return next((each for each, names in _FAMILIES.items() if re.search(names, name.lower())), None)


class SourceFont:
    def __init__(self, reference: Any) -> None:
        self.reference = reference
        self._font = font = PDFResourceManager().get_font(None, _to_pdfminer(reference))
        self._known: dict[bytes, tuple[str, float]] = {}
        self.is_vertical = font.is_vertical()
        name = str(entry(reference, "/BaseFont", default=font.fontname))
        # A subset's name starts with a tag, as in `/ABCDEF+Arial`.
        name = re.split("[/+]", name)[-1].lower()
        widths = [each * font.hscale for each in font.widths.values() if each] or [0.5]
        is_even = len(widths) > 20 and 0.5 < min(widths) == max(widths) < 0.65
        by_flags: Family = "serif" if font.flags & _SERIF_FLAG else "sans"
        self.look = Look(
            "mono" if is_even else family_of(name) or by_flags,
            bool(re.search(_BOLD, name)) or font.descriptor.get("FontWeight") in range(600, 1000),
            bool(re.search(_ITALIC, name) or font.flags & _ITALIC_FLAG),
        )
        self.has_symbols = bool(re.search(_SYMBOLS, name))
        # A Type 3 font has units of its own, and a letter is about half an em wide.
        has_own_units = entry(reference, "/Subtype") == "/Type3" and not 0.2 < median(widths) < 1.5
        self.em: float = 2 * median(widths) if has_own_units else 1

    def decode(self, string: bytes) -> Iterator[tuple[bytes, str, float]]:
        """Yield each glyph's code, text and width. A code has from one to four bytes."""
        start = 0
        for end in range(1, len(string) + 1):
            code = string[start:end]
            if code not in self._known and (cids := list(self._font.decode(code))):
                self._known[code] = self._text(cids[0]), self._font.char_width(cids[0])
            if code in self._known or len(code) == 4 or end == len(string):
                yield code, *self._known.get(code, (UNKNOWN, 1))
                start = end

    def _text(self, cid: int) -> str:
        try:
            text = self._font.to_unichr(cid)
        except PDFUnicodeNotDefined:
            return UNKNOWN
        text = _VARIANT_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)
        return " " if text.isspace() else _MEANINGLESS.sub(UNKNOWN, text)


def _to_pdfminer(value: Any) -> Any:
    """pdfminer knows the encodings and the standard fonts' widths, but has its own objects."""
    value = value.get_object()
    if isinstance(value, dict):
        # A Type 3 font's drawings are not needed, and may refer back to the font.
        keys = value.keys() - {"/Resources", "/CharProcs", "/Filter", "/FontFile3"}
        entries = {key[1:]: _to_pdfminer(value[key]) for key in keys}
        is_stream = isinstance(value, generic.StreamObject)
        return PDFStream(entries, value.get_data()) if is_stream else entries  # type: ignore[attr-defined]
    if isinstance(value, list):
        return list(map(_to_pdfminer, value))
    if isinstance(value, generic.NameObject):
        return LIT(value[1:])
    return value.encode() if isinstance(value, str) else value
