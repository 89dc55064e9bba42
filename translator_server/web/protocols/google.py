"""Google Cloud Translation's Basic protocol, whose language codes browser plug-ins use too."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.errors import ServerModelError
from translator_server.languages.codes import language_name
from translator_server.languages.detection import detect as detect_language
from translator_server.messages import Item, Notice, TextFormat
from translator_server.web import context
from translator_server.web.bodies import Body, Code, Texts
from translator_server.web.wire_protocol import Reply, ReplyWithWarnings, WireProtocol

_ROOT = "/language/translate/v2"
_GOOGLE_CODES = {"zh": "zh-CN", "zh-Hant": "zh-TW"}


class GoogleErrorDetail(Reply):
    code: int
    message: str
    errors: list[dict[str, str]]


class GoogleError(Reply):
    error: GoogleErrorDetail


def _render_error(error: ServerModelError) -> tuple[GoogleError, int]:
    cause = {"domain": "global", "reason": error.code, "message": str(error)}
    return {"error": {"code": error.status, "message": str(error), "errors": [cause]}}, error.status


protocol = WireProtocol(
    "Google",
    _render_error,
    GoogleError,
    key_field="key",
    key_header="X-Goog-Api-Key",
    key_schemes={"google": {"type": "apiKey", "in": "query", "name": "key"}},
)


def _code(tag: str) -> str:
    return _GOOGLE_CODES.get(tag, tag)


class Translated(NamedTuple):
    text: str
    # The language that the text was read as, under Google's code.
    source: str
    warnings: Sequence[Notice]

    def reply(self, **keys: object) -> dict[str, object]:
        """Return these keys, and the warnings if there are any."""
        return keys | {"warnings": self.warnings} if self.warnings else keys


def translated(
    texts: Sequence[str], source: str, target: str, text_format: TextFormat = "text"
) -> list[Translated]:
    items = [Item(text, source=source, target=target, format=text_format) for text in texts]
    found = []
    for item, result in zip(items, context.translate(items), strict=True):
        tag, _ = context.source_language(item, result)
        found.append(Translated(result.translations[0].text, _code(tag), result.warnings))
    return found


class GoogleTexts(Body):
    q: Texts


class GoogleTranslateBody(GoogleTexts):
    """`model` has no effect."""

    target: Code
    source: Code = "auto"
    format: Annotated[Literal["html", "text"], AnyCase] = "html"


class GoogleTranslation(ReplyWithWarnings):
    translatedText: str
    detectedSourceLanguage: NotRequired[str]


class GoogleTranslations(Reply):
    data: dict[Literal["translations"], list[GoogleTranslation]]


@protocol.route(f"GET POST {_ROOT}", "translate", reply=GoogleTranslations)
def translate(body: GoogleTranslateBody) -> dict[str, object]:
    """Translate texts."""
    entries = []
    for each in translated(body.q, body.source, body.target, body.format):
        detected = {"detectedSourceLanguage": each.source} if body.source == "auto" else {}
        entries.append(each.reply(translatedText=each.text, **detected))
    return {"data": {"translations": entries}}


class GoogleDetection(Reply):
    language: str
    confidence: float
    isReliable: bool


class GoogleDetections(Reply):
    data: dict[Literal["detections"], list[list[GoogleDetection]]]


@protocol.route(f"GET POST {_ROOT}/detect", "translate")
def detect(body: GoogleTexts) -> GoogleDetections:
    """Detect each text's language."""
    sources = [tag for tag, targets in context.server().served_pairs().items() if targets]
    call = context.current_call()
    detections: list[list[GoogleDetection]] = []
    for text in body.q:
        call.check()
        tag, probability = detect_language(text, sources)[0]
        # Google has retired `isReliable`, and always sends false.
        detections.append(
            [{"language": _code(tag), "confidence": probability, "isReliable": False}]
        )
    return {"data": {"detections": detections}}


class GoogleLanguages(Reply):
    data: dict[Literal["languages"], list[dict[Literal["language", "name"], str]]]


@protocol.route(f"GET POST {_ROOT}/languages", "languages")
def languages() -> GoogleLanguages:
    """List the languages, with their English names."""
    tags = sorted(context.server().served_pairs())
    return {"data": {"languages": [{"language": _code(t), "name": language_name(t)} for t in tags]}}
