"""Changes the case of letters as a language does. Turkish pairs `i` with `İ`, and `ı` with `I`."""

from translator_server.text.prose import lowercased

_LANGUAGES_WITH_DOTLESS_I = ("az", "tr")


def in_small_letters(text: str, language: str) -> str:
    """Every character keeps its position."""
    return lowercased(text.replace("I", "ı") if language in _LANGUAGES_WITH_DOTLESS_I else text)


def in_capitals(text: str, language: str) -> str:
    return _dotted(text, language).upper()


def with_capital(text: str, language: str) -> str:
    # Georgian has an upper case, but starts no word with it, which `title` knows.
    return _dotted(text[:1], language).title() + text[1:]


def _dotted(text: str, language: str) -> str:
    return text.replace("i", "İ") if language in _LANGUAGES_WITH_DOTLESS_I else text
