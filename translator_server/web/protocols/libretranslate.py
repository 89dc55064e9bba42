"""LibreTranslate's protocol."""

from typing import Annotated, Any

from flask import Blueprint, Response, jsonify
from pydantic import Field

from translator_server.config.schema import AnyCase
from translator_server.errors import ServerModelError, UnauthorizedError
from translator_server.languages.codes import language_name
from translator_server.languages.detection import detect as detect_language
from translator_server.messages import Item, Result, TextFormat
from translator_server.registry.items import Text, validated
from translator_server.web import context
from translator_server.web.access import access, header_key
from translator_server.web.context import Protocol
from translator_server.web.fields import Code, Fields, Texts, fields, key_field
from translator_server.web.pairs import served_pairs, source_of

routes = Blueprint("libretranslate", __name__)

# LibreTranslate has renamed these, and a client knows one name or the other.
_CODES = {"zh": ("zh", "zh-Hans"), "zh-Hant": ("zt", "zh-Hant"), "pt-BR": ("pb", "pt-BR")}


class LibreTranslateBody(Fields):
    q: Texts
    source: Code = "auto"
    target: Code
    format: Annotated[TextFormat, AnyCase] = "text"
    alternatives: int = Field(0, ge=0, le=31)


class LibreDetectBody(Fields):
    q: Text


def render_error(error: ServerModelError) -> Response:
    no_key = isinstance(error, UnauthorizedError)
    response = jsonify(
        error="This route needs an API key. Send it as 'api_key'." if no_key else str(error)
    )
    response.status_code = 403 if no_key else error.status
    return response


PROTOCOL = Protocol(routes, render_error, lambda: key_field("api_key") or header_key())


@routes.post("/translate")
@access("translate")
def translate() -> Response:
    body = validated(LibreTranslateBody, fields())
    opt = {"n_best": body.alternatives + 1} if body.alternatives else {}
    items = [
        Item(q, source=body.source, target=body.target, format=body.format, opt=opt) for q in body.q
    ]
    results = context.translate(items)
    columns: dict[str, list[Any]] = {
        "translatedText": [result.translations[0].text for result in results],
        # Also where the source was given, as the TWP extension always reads it.
        "detectedLanguage": [
            _detected(*source_of(*pair)) for pair in zip(items, results, strict=True)
        ],
    }
    if body.alternatives:
        columns["alternatives"] = [_alternatives(result) for result in results]
    if any(result.warnings for result in results):
        columns["warnings"] = [result.warnings for result in results]
    if isinstance(fields()["q"], str):
        return jsonify({name: column[0] for name, column in columns.items()})
    return jsonify(columns)


@routes.post("/detect")
@access("translate")
def detect() -> Response:
    text = validated(LibreDetectBody, fields()).q
    best, *others = detect_language(text, [tag for tag, into in served_pairs().items() if into])
    return jsonify([_detected(*each) for each in (best, *(o for o in others if o[1] >= 0.01))])


@routes.route("/languages", methods=["GET", "POST"])
@access("languages")
def languages() -> Response:
    """Languages that are only targets are listed too: Weblate looks for both sides in `code`."""
    return jsonify(
        [
            {
                "code": code,
                "name": language_name(tag),
                "targets": sorted(other for target in targets for other in _codes(target)),
            }
            for tag, targets in served_pairs().items()
            for code in _codes(tag)
        ]
    )


def _codes(tag: str) -> tuple[str, ...]:
    return _CODES.get(tag, (tag,))


def _detected(tag: str, probability: float) -> dict[str, Any]:
    return {"language": _codes(tag)[0], "confidence": round(100 * probability, 1)}


def _alternatives(result: Result) -> list[str]:
    return list(dict.fromkeys(each.text for each in result.translations))[1:]
