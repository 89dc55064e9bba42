"""DeepL's protocol for text."""

import threading
from typing import Annotated, Any, Literal

from flask import Blueprint, Response, jsonify, request
from pydantic import BeforeValidator

from translator_server.config.schema import AnyCase
from translator_server.errors import ServerModelError, UnauthorizedError
from translator_server.languages.codes import base_language, closeness, language_name
from translator_server.messages import Item, Result
from translator_server.registry.items import validated
from translator_server.web import context
from translator_server.web.access import access, header_key
from translator_server.web.context import Protocol
from translator_server.web.fields import Code, Fields, Texts, fields, key_field
from translator_server.web.pairs import served_pairs, source_of

routes = Blueprint("deepl", __name__)
GET_OR_POST = ["GET", "POST"]

# DeepL's own library refuses a bare EN or PT as a target.
_VARIANTS = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT"), "zh": ("zh-Hans",)}
_SPLITS: dict[str, Literal["all", "punctuation", "none"]] = {
    "0": "none",
    "1": "all",
    "nonewlines": "punctuation",
}
# There is no quota, but clients need a limit to compare the count with.
_CHARACTER_LIMIT = 10**12
_characters = 0
_counting = threading.Lock()


def _switch(value: object) -> object:
    return str(int(value)) if isinstance(value, int) else value


class DeepLTranslateBody(Fields):
    """DeepL's other options are accepted, and have no effect."""

    text: Texts
    target_lang: Code
    source_lang: Code = "auto"
    tag_handling: Annotated[Literal["xml", "html"] | None, AnyCase] = None
    ignore_tags: Texts = []  # noqa: RUF012
    split_sentences: Annotated[
        Literal["0", "1", "nonewlines"] | None, AnyCase, BeforeValidator(_switch)
    ] = None


class DeepLLanguagesQuery(Fields):
    type: Annotated[Literal["source", "target"], AnyCase] = "source"


class DeepLResourceQuery(Fields):
    resource: Code = "translate_text"


def render_error(error: ServerModelError) -> Response:
    no_key = isinstance(error, UnauthorizedError)
    remedy = "This route needs an API key. Send 'Authorization: DeepL-Auth-Key KEY'."
    response = jsonify(message=remedy if no_key else str(error), code=error.code)
    response.status_code = 403 if no_key else error.status
    return response


def find_key() -> str | None:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "deepl-auth-key":
        return key.strip()
    return key_field("auth_key") or header_key()


PROTOCOL = Protocol(routes, render_error, find_key)


@routes.route("/v2/translate", methods=GET_OR_POST)
@access("translate")
def translate() -> Response:
    global _characters
    body = validated(DeepLTranslateBody, fields())
    split = _SPLITS[body.split_sentences or ("nonewlines" if body.tag_handling == "html" else "1")]
    ignored = tuple(tag.strip() for tags in body.ignore_tags for tag in tags.split(","))
    items = [
        Item(
            text,
            source=body.source_lang,
            target=body.target_lang,
            format=body.tag_handling or "text",
            ignore_tags=ignored,
            split=split,
        )
        for text in body.text
    ]
    results = context.translate(items)
    with _counting:
        _characters += sum(map(len, body.text))
    return jsonify(translations=[_entry(*pair) for pair in zip(items, results, strict=True)])


def _entry(item: Item, result: Result) -> dict[str, Any]:
    entry = {
        "text": result.translations[0].text,
        "detected_source_language": base_language(source_of(item, result)[0]).upper(),
        "billed_characters": len(item.src),
    }
    return entry | ({"warnings": result.warnings} if result.warnings else {})


@routes.route("/v2/languages", methods=GET_OR_POST)
@access("languages")
def languages() -> Response:
    sources, targets = _offered()
    as_target = validated(DeepLLanguagesQuery, fields()).type == "target"
    return jsonify(
        [
            {"language": tag.upper(), "name": language_name(tag)}
            | ({"supports_formality": False} if as_target else {})
            for tag in sorted(targets if as_target else sources)
        ]
    )


@routes.get("/v3/languages")
@access("languages")
def languages_by_resource() -> Response:
    """Glossaries, documents and DeepL's other resources have no languages here."""
    for_text = validated(DeepLResourceQuery, fields()).resource == "translate_text"
    sources, targets = _offered()
    return jsonify(
        [
            {
                "lang": tag,
                "name": language_name(tag),
                "usable_as_source": tag in sources,
                "usable_as_target": tag in targets,
                "status": "stable",
                "features": {"tag_handling": {"status": "stable"}},
            }
            for tag in sorted(sources | targets)
            if for_text
        ]
    )


def _offered() -> tuple[set[str], set[str]]:
    """DeepL names a source without its region, and a target with each region."""
    pairs = served_pairs()
    sources = {
        base_language(tag) if closeness(base_language(tag), tag) else tag
        for tag, targets in pairs.items()
        if targets
    }
    targets = {target for found in pairs.values() for target in found}
    return sources, targets | {variant for tag in targets for variant in _VARIANTS.get(tag, ())}


@routes.route("/v2/usage", methods=GET_OR_POST)
@access("read")
def usage() -> Response:
    return jsonify(character_count=_characters, character_limit=_CHARACTER_LIMIT)


@routes.get("/v2/glossary-language-pairs")
@access("read")
def glossary_pairs() -> Response:
    """Weblate asks before it translates. With no pairs, it does not try to upload a glossary."""
    return jsonify(supported_languages=[])
