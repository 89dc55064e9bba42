"""The types of single values in conf.json, with their checks."""

import re
from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from translator_server.engines import ENGINES
from translator_server.languages.codes import closeness, is_one_language, normalise

ALL_LANGUAGES = "all"

_ENGINE_NAMES = dict.fromkeys(kind.public_name for kind in ENGINES.values())
# Matches "cpu", "auto", "cuda" and "cuda:1".
_DEVICE = re.compile(r"cpu|auto|cuda(:\d+)?")
# Matches "3" and "-1".
_INTEGER = re.compile(r"-?\d+")
# Matches "translate.example.org" and "::1", but no wildcard.
_HOST_NAME = re.compile(r"[\w:-][\w.:-]*")
# Matches "$API_KEY", "${API_KEY}" and "$(API_KEY)".
_VARIABLE = re.compile(r"\$(?:[A-Z_]+|\{.*\}|\(\w+\))")


def _require(holds: Callable[[str], object], problem: str) -> AfterValidator:
    def check(value: str) -> str:
        if not holds(value):
            raise ValueError(problem)
        return value

    return AfterValidator(check)


def read_languages(value: object) -> tuple[str, ...]:
    """Take a list of codes, or a text with commas between them, and return their distinct tags."""
    codes = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(codes, list | tuple) or not all(isinstance(code, str) for code in codes):
        raise ValueError('should be a list of codes, such as ["en", "es"], or "all"')
    if any(code.strip().lower() == ALL_LANGUAGES for code in codes):
        return (ALL_LANGUAGES,)
    for code in codes:
        if not is_one_language(code):
            raise ValueError(f"{code[:40]!r} is no language's code, such as en, es or zh-Hant")
    if codes and all(closeness(codes[0], code) for code in codes):
        raise ValueError("should name two languages or more, such as en,es")
    return tuple(dict.fromkeys(map(normalise, codes)))


def _pattern(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"should be a regular expression, but is not: {error}") from None
    return pattern


def _is_address(url: str) -> bool:
    parts = urlsplit(url)
    has_host = bool(parts.hostname) and parts.port != 0 and url.isprintable()
    return parts.scheme in ("http", "https") and has_host and "@" not in parts.netloc


def _host_name(entry: str) -> str:
    """Take a name as people write it, also with a scheme or a port, and spell it as `Host` does."""
    name = urlsplit(f"//{entry.strip().rpartition('://')[2]}").hostname or ""
    if not _HOST_NAME.fullmatch(name):
        raise ValueError("should be one whole name, such as translate.example.org")
    return name.removesuffix(".").encode("idna").decode()


def refuse_variable(key: str) -> str:
    if _VARIABLE.fullmatch(key):
        raise ValueError("is a variable's name, which anyone could guess. Put its value here")
    return key


# A value with this annotation matches in any letter case.
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Seconds = Annotated[float, Field(gt=0, le=1e6)]
Pattern = Annotated[str, AfterValidator(_pattern)]
HostName = Annotated[str, AfterValidator(_host_name)]
Address = Annotated[
    str, _require(_is_address, "should be an http or https address, with no user name or password")
]
# Tags, or only `ALL_LANGUAGES`.
LanguageList = Annotated[tuple[str, ...], BeforeValidator(read_languages)]
ModelName = Annotated[
    str,
    Field(min_length=1),
    _require(lambda name: not _INTEGER.fullmatch(name), "should not be a number, as an id is"),
]
EngineName = Annotated[
    str,
    AnyCase,
    _require(
        lambda name: name in _ENGINE_NAMES,
        f"should be one of {', '.join(map(repr, _ENGINE_NAMES))}",
    ),
]
Device = Annotated[
    str,
    AnyCase,
    _require(_DEVICE.fullmatch, "should be 'cpu', 'cuda', 'cuda:N' or 'auto'"),
    AfterValidator(lambda name: "cuda:0" if name == "cuda" else name),
]
ComputeType = Literal[
    "default",
    "auto",
    "int8",
    "int8_float32",
    "int8_float16",
    "int8_bfloat16",
    "int16",
    "float16",
    "bfloat16",
    "float32",
]
# HTTP drops the spaces around a header's value, so a key that kept them could never match.
Key = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(refuse_variable)
]
KeyName = Annotated[
    Key, Field(max_length=64), _require(str.isprintable, "should be one line of text")
]
