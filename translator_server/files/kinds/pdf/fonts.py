"""Finds an installed font for each character, and embeds the glyphs that were used."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import regex
import uharfbuzz as hb
from langcodes import Language
from pypdf import PdfWriter

from translator_server.errors import ConfigError, UnsupportedFileError
from translator_server.files.kinds.pdf.objects import add_object, to_pdf
from translator_server.files.kinds.pdf.source_fonts import Look, family_of

SYSTEM_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "C:/Windows/Fonts",
)
# These go first, in this order. Liberation has the widths of Arial, Times and Courier.
_PREFERRED = (
    "Liberation",
    "Arial$|Times New Roman|Courier New",
    "Noto (Sans|Serif)$",
    "Noto (Sans|Serif|Naskh)",
    "DejaVu",
    "",
)
# Chinese characters have other forms in each region. A font's name tells which, as in `CJK JP`.
_REGIONS = {"Jpan": "JP", "Kore": "KR", "Hans": "SC", "Hant": "TC"}
_LETTERS = {"Jpan": "あ", "Kore": "한", "Hans": "这", "Hant": "這", "Arab": "ب", "Hebr": "ב"}
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\u3000-\u303f\uff00-\uffef]")
_EUROPEAN = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}]")


class Face:
    """One installed font. Its measures are in ems."""

    def __init__(self, face: Any, is_configured: bool) -> None:
        self.font = hb.Font(face)
        self.units: int = face.upem
        self.is_configured = is_configured
        self.family: str = face.get_name(hb.OTNameIdPredefined.FONT_FAMILY) or ""
        self.weight: float = self.font.get_style_value(hb.StyleTag.WEIGHT)
        self.is_italic = bool(self.font.get_style_value(hb.StyleTag.ITALIC))
        self._is_truetype = "glyf" in face.table_tags
        # Each glyph that was used has a code, for each text that it stood for.
        self._codes: dict[tuple[int, str], int] = {}
        self._reference: Any = None

    def has(self, text: str) -> bool:
        return all(self.font.get_nominal_glyph(ord(character)) for character in text)

    def width(self, glyph: int) -> float:
        return float(self.font.get_glyph_h_advance(glyph)) / self.units

    def code(self, glyph: int, text: str) -> int:
        """Arabic letters share glyphs. Only TrueType lets a PDF give a glyph several codes."""
        code = len(self._codes) + 1 if self._is_truetype else glyph
        return self._codes.setdefault((glyph, text), code)

    def reference(self, pdf: PdfWriter) -> Any:
        self._reference = self._reference or add_object(pdf, {})
        return self._reference

    def embed(self, pdf: PdfWriter) -> None:
        """Fill in the empty font object that `reference` made."""
        if not self._codes:
            return
        glyphs = [glyph for glyph, _ in self._codes]
        request = hb.SubsetInput()
        request.glyph_set.update(glyphs)
        request.flags = hb.SubsetFlags.RETAIN_GIDS | hb.SubsetFlags.NO_LAYOUT_CLOSURE
        request.flags |= hb.SubsetFlags.NO_HINTING
        request.layout_feature_tag_set.clear()
        data = hb.subset(self.font.face, request).blob.data
        tag = "".join(chr(ord("A") + int(digit)) for digit in f"{zlib.crc32(data):06}"[-6:])
        name = f"/{tag}+{self.font.face.get_name(hb.OTNameIdPredefined.POSTSCRIPT_NAME)}"
        descriptor = {"/Type": "/FontDescriptor", "/FontName": name, "/Flags": 4, "/StemV": 80}
        descriptor |= {"/Ascent": 780, "/Descent": -220, "/CapHeight": 700, "/ItalicAngle": 0}
        descriptor["/FontBBox"] = [-500, -300, 1500, 1000]
        font: dict[str, Any] = {"/Type": "/Font", "/BaseFont": name, "/W": []}
        font["/CIDSystemInfo"] = {"/Registry": "Adobe", "/Ordering": "Identity", "/Supplement": 0}
        for code, glyph in sorted({(code, glyph) for (glyph, _), code in self._codes.items()}):
            font["/W"] += code, [1000 * self.width(glyph)]
        if self._is_truetype:
            descriptor["/FontFile2"] = add_object(pdf, {"/Length1": len(data)}, data)
            glyph_map = b"".join(glyph.to_bytes(2, "big") for glyph in [0, *glyphs])
            font |= {"/Subtype": "/CIDFontType2", "/CIDToGIDMap": add_object(pdf, {}, glyph_map)}
        else:
            descriptor["/FontFile3"] = add_object(pdf, {"/Subtype": "/OpenType"}, data)
            font["/Subtype"] = "/CIDFontType0"
        font["/FontDescriptor"] = add_object(pdf, descriptor)
        whole: dict[str, Any] = {"/Type": "/Font", "/Subtype": "/Type0", "/BaseFont": name}
        whole["/ToUnicode"] = add_object(pdf, {}, self._unicode_map())
        whole |= {"/Encoding": "/Identity-H", "/DescendantFonts": [add_object(pdf, font)]}
        self._reference.get_object().update(to_pdf(whole))

    def _unicode_map(self) -> bytes:
        texts = {code: text for (_, text), code in self._codes.items()}
        entries = "".join(
            f"1 beginbfchar\n<{code:04x}> <{text.encode('utf-16-be').hex()}>\nendbfchar\n"
            for code, text in texts.items()
        )
        return (
            "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n"
            "/CMapName /Adobe-Identity-UCS def /CMapType 2 def\n"
            f"1 begincodespacerange\n<0000> <ffff>\nendcodespacerange\n{entries}"
            "endcmap CMapName currentdict /CMap defineresource pop end end"
        ).encode()


class Fonts:
    def __init__(self, fonts_dir: str | None, target: str | None) -> None:
        """Raise at once if the target's script has no font, and not after the translation."""
        if fonts_dir and not Path(fonts_dir).is_dir():
            raise ConfigError("The config's fonts_dir is not a folder. Correct it, or remove it.")
        self.language = target
        self.faces = [Face(face, True) for face in _faces_in(fonts_dir)] if fonts_dir else []
        self.faces += (Face(face, False) for each in SYSTEM_FOLDERS for face in _faces_in(each))
        self._script = Language.get(target or "en", normalize=False).maximize().script or ""
        self._ranked: dict[Look, list[Face]] = {}
        self.face_for(_LETTERS.get(self._script, "a"), Look("sans", False, False))

    def face_for(self, text: str, look: Look) -> Face:
        """Return the closest face that has all of a text, or else its first character."""
        if look not in self._ranked:
            self._ranked[look] = sorted(self.faces, key=lambda face: self._distance(face, look))
        for needed in (text, text[0]):
            if face := next((each for each in self._ranked[look] if each.has(needed)), None):
                return face
        package = "fonts-liberation2" if _EUROPEAN.match(text) else "fonts-noto-core"
        raise UnsupportedFileError(
            f"The translated PDF needs a font that has {text[0]!r}. Install the package "
            f"{'fonts-noto-cjk' if _CJK.match(text) else package}, or put a font in fonts_dir."
        )

    def _distance(self, face: Face, look: Look) -> tuple[float, ...]:
        region = regex.search(r" (JP|KR|SC|TC|HK)\b", face.family)
        return (
            not face.is_configured,
            (family_of(face.family) or "sans") != look.family,
            next(rank for rank, names in enumerate(_PREFERRED) if regex.match(names, face.family)),
            bool(region) + bool(region and region[1] != _REGIONS.get(self._script, "SC")),
            abs(face.weight - (700 if look.is_bold else 400)),
            face.is_italic != look.is_italic,
            len(face.family),
        )


def _faces_in(folder: str) -> Iterator[Any]:
    for path in sorted(Path(os.path.expanduser(folder)).rglob("*")):  # noqa: PTH111
        if path.suffix.lower() in (".ttf", ".otf", ".ttc") and os.access(path, os.R_OK):
            blob = hb.Blob.from_file_path(path)
            for face in (hb.Face(blob, index) for index in range(hb.Face(blob).count)):
                if {"glyf", "CFF "} & set(face.table_tags) and "COLR" not in face.table_tags:
                    yield face
