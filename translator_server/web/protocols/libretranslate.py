"""LibreTranslate's protocol."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.errors import ServerModelError, UnauthorizedError
from translator_server.languages.codes import language_name
from translator_server.languages.detection import detect as detect_language
from translator_server.messages import Item, Notice, Result, TextFormat
from translator_server.registry.items import StoredId, Text
from translator_server.web import context
from translator_server.web.bodies import Body, Code, Texts, fields
from translator_server.web.wire_protocol import Reply, ReplyWithWarnings, WireProtocol

# LibreTranslate has renamed these languages. A client knows the old code or the new one.
_OLD_AND_NEW_CODES = {
    "zh": ("zh", "zh-Hans"),
    "zh-Hant": ("zt", "zh-Hant"),
    "pt-BR": ("pb", "pt-BR"),
}
# After the likeliest language, /detect lists only those with at least this probability.
_MIN_LISTED_PROBABILITY = 0.01


class LibreError(Reply):
    error: str


def _render_error(error: ServerModelError) -> tuple[LibreError, int]:
    if isinstance(error, UnauthorizedError):
        return {"error": "This route needs an API key. Send it as 'api_key'."}, 403
    return {"error": str(error)}, error.status


protocol = WireProtocol(
    "LibreTranslate",
    _render_error,
    LibreError,
    key_field="api_key",
    key_schemes={"libretranslate": {"type": "apiKey", "in": "query", "name": "api_key"}},
)


class LibreDetection(Reply):
    language: str
    confidence: float


class LibreTranslateBody(Body):
    q: Texts
    source: Code = "auto"
    target: Code
    format: Annotated[TextFormat, AnyCase] = "text"
    alternatives: int = Field(0, ge=0, le=31)
    glossary_id: StoredId | None = None
    memory_id: StoredId | None = None


class LibreTranslation(ReplyWithWarnings):
    translatedText: str
    detectedLanguage: LibreDetection
    alternatives: NotRequired[list[str]]


class LibreTranslations(Reply):
    translatedText: list[str]
    detectedLanguage: list[LibreDetection]
    alternatives: NotRequired[list[list[str]]]
    warnings: NotRequired[list[list[Notice]]]


@protocol.route(
    "POST /translate",
    "translate",
    example={"q": "Hello.", "source": "en", "target": "de"},
    reply=LibreTranslation | LibreTranslations,
)
def translate(body: LibreTranslateBody) -> dict[str, Any]:
    """Translate a text or a list of texts."""
    opt = {"n_best": body.alternatives + 1} if body.alternatives else {}
    stored = context.finder().glossaries(body.glossary_id)
    memory = context.finder().memory(body.memory_id)
    items = [
        Item(
            text,
            source=body.source,
            target=body.target,
            format=body.format,
            opt=opt,
            stored_glossaries=stored,
            memory=memory,
        )
        for text in body.q
    ]
    results = ranked = context.translate(items)
    if body.alternatives:
        # The wider search may have found another best text. This one is not charged again.
        plain_items = [replace(item, opt={}) for item in items]
        results = context.server().translate(plain_items, context.current_call())
    sources = map(context.source_language, items, results)
    # Each key of the reply has a list with one value for each text.
    reply: dict[str, list[Any]] = {
        "translatedText": [result.translations[0].text for result in results],
        # The TWP extension always reads this, even where it has named the source.
        "detectedLanguage": [_detection(tag, probability) for tag, probability in sources],
    }
    if body.alternatives:
        reply["alternatives"] = list(map(_alternatives, results, ranked))
    if any(result.warnings for result in results):
        reply["warnings"] = [result.warnings for result in results]
    # A client that sent a string instead of a list gets single values back.
    if isinstance(fields()["q"], str):
        return {key: values[0] for key, values in reply.items()}
    return reply


def _alternatives(result: Result, ranked: Result) -> list[str]:
    distinct = dict.fromkeys(translation.text for translation in ranked.translations)
    others = [text for text in distinct if text != result.translations[0].text]
    return others[: len(ranked.translations) - 1]


def _detection(tag: str, probability: float) -> LibreDetection:
    return {"language": _codes(tag)[0], "confidence": round(100 * probability, 1)}


def _codes(tag: str) -> tuple[str, ...]:
    return _OLD_AND_NEW_CODES.get(tag, (tag,))


class LibreDetectBody(Body):
    q: Text


@protocol.route("POST /detect", "translate")
def detect(body: LibreDetectBody) -> list[LibreDetection]:
    """Detect a text's language."""
    sources = [tag for tag, targets in context.server().served_pairs().items() if targets]
    best, *others = detect_language(body.q, sources)
    likely = [(tag, chance) for tag, chance in others if chance >= _MIN_LISTED_PROBABILITY]
    return [_detection(*each) for each in (best, *likely)]


@protocol.route("GET /health", "probe")
def health() -> dict[str, str]:
    """Whether the process is alive."""
    return {"status": "ok"}


class LibreLanguage(Reply):
    code: str
    name: str
    targets: list[str]


@protocol.route("GET POST /languages", "languages")
def languages() -> list[LibreLanguage]:
    """List the languages.

    A language that is only a target is listed too, as Weblate seeks both sides in `code`.
    """
    listed: list[LibreLanguage] = []
    pairs = context.server().served_pairs()
    codes = sorted((code, tag) for tag in pairs for code in _codes(tag))
    for tag, targets in pairs.items():
        target_codes = [code for code, target in codes if target in targets]
        for code in _codes(tag):
            listed.append({"code": code, "name": language_name(tag), "targets": target_codes})
    return listed
