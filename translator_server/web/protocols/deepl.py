"""DeepL's protocol for text."""

import threading
from typing import Annotated, Literal

from flask import Blueprint, Response, jsonify
from pydantic import BeforeValidator
from typing_extensions import NotRequired

from translator_server.config.schema import AnyCase
from translator_server.errors import ServerModelError, TooLargeError, UnauthorizedError
from translator_server.languages.codes import base_language, closeness, language_name
from translator_server.messages import Item, Result, SplitMode
from translator_server.registry.items import MAX_ITEMS, validated
from translator_server.web import context
from translator_server.web.access import access
from translator_server.web.bodies import Body, Code, Texts, fields
from translator_server.web.languages import served_pairs, source_language
from translator_server.web.replies import translations_reply
from translator_server.web.wire_protocol import (
    GET_OR_POST,
    Reply,
    ReplyWithWarnings,
    WireProtocol,
    documented,
)

routes = Blueprint("deepl", __name__)

# These are listed beside their language, since DeepL's own library refuses a bare EN or PT target.
_TARGET_VARIANTS = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT"), "zh": ("zh-Hans",)}
_SPLIT_MODES: dict[str, SplitMode] = {"0": "none", "1": "all", "nonewlines": "punctuation"}
# There is no quota, but clients need a limit to compare the count with.
_CHARACTER_LIMIT = 10**12


class _CharacterCount:
    """The characters that this process has translated through this protocol."""

    def __init__(self) -> None:
        self.total = 0
        self._lock = threading.Lock()

    def add(self, characters: int) -> None:
        with self._lock:
            self.total += characters


characters_used = _CharacterCount()


class DeepLError(Reply):
    message: str
    code: str


def _render_error(error: ServerModelError) -> Response:
    message, status = str(error), error.status
    if isinstance(error, UnauthorizedError):
        message = "This route needs an API key. Send 'Authorization: DeepL-Auth-Key KEY'."
        status = 403
    response = jsonify(message=message, code=error.code)
    response.status_code = status
    return response


PROTOCOL = WireProtocol(
    "DeepL",
    routes,
    _render_error,
    DeepLError,
    key_field="auth_key",
    authorization_scheme="DeepL-Auth-Key",
    key_schemes={"deepl": {"type": "http", "scheme": "DeepL-Auth-Key"}},
)


def _as_digit(value: object) -> object:
    """In JSON, clients also send "0" and "1" as numbers or as booleans."""
    if isinstance(value, bool):
        return "1" if value else "0"
    return str(value) if isinstance(value, int) else value


class DeepLTranslateBody(Body):
    """DeepL's other options are accepted, and have no effect."""

    text: Texts
    target_lang: Code
    source_lang: Code = "auto"
    tag_handling: Annotated[Literal["xml", "html"] | None, AnyCase] = None
    ignore_tags: Texts = []  # noqa: RUF012
    non_splitting_tags: Texts = []  # noqa: RUF012
    splitting_tags: Texts = []  # noqa: RUF012
    split_sentences: Annotated[
        Literal["0", "1", "nonewlines"] | None, AnyCase, BeforeValidator(_as_digit)
    ] = None


class DeepLTranslation(ReplyWithWarnings):
    text: str
    detected_source_language: str
    billed_characters: int


class DeepLTranslations(Reply):
    translations: list[DeepLTranslation]


@routes.route("/v2/translate", methods=GET_OR_POST)
@access("translate")
@documented(
    "Translate texts",
    fields=DeepLTranslateBody,
    example={"text": ["Hello."], "source_lang": "EN", "target_lang": "DE"},
    reply=DeepLTranslations,
)
def translate() -> Response:
    body = validated(DeepLTranslateBody, fields())
    default_split = "nonewlines" if body.tag_handling == "html" else "1"
    ignore_tags = _tag_names(body.ignore_tags)
    non_splitting_tags = _tag_names(body.non_splitting_tags)
    splitting_tags = _tag_names(body.splitting_tags)
    items = [
        Item(
            text,
            source=body.source_lang,
            target=body.target_lang,
            format=body.tag_handling or "text",
            ignore_tags=ignore_tags,
            non_splitting_tags=non_splitting_tags,
            splitting_tags=splitting_tags,
            split=_SPLIT_MODES[body.split_sentences or default_split],
        )
        for text in context.checked(body.text)
    ]
    results = context.translate(items)
    characters_used.add(sum(len(text) for text in body.text))
    translations = list(map(_translation, context.checked(items), results))
    return translations_reply({"translations": translations})


def _tag_names(values: list[str]) -> frozenset[str]:
    """A form sends the tags in one string, separated by commas."""
    names = ",".join(values).split(",", MAX_ITEMS)
    if len(names) > MAX_ITEMS:
        raise TooLargeError(f"A list of tags takes {MAX_ITEMS} names at most.")
    return frozenset(name.strip().lower() for name in names)


def _translation(item: Item, result: Result) -> DeepLTranslation:
    source, _ = source_language(item, result)
    entry: DeepLTranslation = {
        "text": result.translations[0].text,
        "detected_source_language": base_language(source).upper(),
        "billed_characters": len(item.src),
    }
    if result.warnings:
        entry["warnings"] = list(result.warnings)
    return entry


class DeepLLanguagesQuery(Body):
    type: Annotated[Literal["source", "target"], AnyCase] = "source"


class DeepLLanguage(Reply):
    language: str
    name: str
    supports_formality: NotRequired[bool]


@routes.route("/v2/languages", methods=GET_OR_POST)
@access("languages")
@documented(
    "List the sources or the targets",
    fields=DeepLLanguagesQuery,
    optional_body=True,
    reply=list[DeepLLanguage],
)
def languages() -> Response:
    wants_targets = validated(DeepLLanguagesQuery, fields()).type == "target"
    sources, targets = _sources_and_targets()
    listed = []
    for tag in sorted(targets if wants_targets else sources):
        language: DeepLLanguage = {"language": tag.upper(), "name": language_name(tag)}
        if wants_targets:
            language["supports_formality"] = False
        listed.append(language)
    return jsonify(listed)


class DeepLResourceQuery(Body):
    resource: Code = "translate_text"


class DeepLResourceLanguage(Reply):
    lang: str
    name: str
    usable_as_source: bool
    usable_as_target: bool
    status: str
    features: dict[str, dict[str, str]]


@routes.get("/v3/languages")
@access("languages")
@documented("List the languages", fields=DeepLResourceQuery, reply=list[DeepLResourceLanguage])
def languages_by_resource() -> Response:
    if validated(DeepLResourceQuery, fields()).resource not in (
        "translate_text",
        "translate_document",
    ):
        # Glossaries and DeepL's other resources are not served.
        return jsonify([])
    sources, targets = _sources_and_targets()
    listed: list[DeepLResourceLanguage] = [
        {
            "lang": tag,
            "name": language_name(tag),
            "usable_as_source": tag in sources,
            "usable_as_target": tag in targets,
            "status": "stable",
            "features": {"tag_handling": {"status": "stable"}},
        }
        for tag in sorted(sources | targets)
    ]
    return jsonify(listed)


def _sources_and_targets() -> tuple[set[str], set[str]]:
    """Name the languages as DeepL does: a source without its region, a target with each region."""
    sources = set()
    targets: set[str] = set()
    for tag, its_targets in served_pairs().items():
        if its_targets:
            # A tag with a script, such as zh-Hant, stays whole: its base language would not match.
            base = base_language(tag)
            sources.add(base if closeness(base, tag) else tag)
        targets.update(its_targets)
    variants = {variant for tag in targets for variant in _TARGET_VARIANTS.get(tag, ())}
    return sources, targets | variants


class DeepLUsage(Reply):
    character_count: int
    character_limit: int


@routes.route("/v2/usage", methods=GET_OR_POST)
@access("read")
@documented("Characters translated since the start", reply=DeepLUsage)
def usage() -> Response:
    return jsonify(character_count=characters_used.total, character_limit=_CHARACTER_LIMIT)


class DeepLGlossaryPairs(Reply):
    supported_languages: list[dict[str, str]]


@routes.get("/v2/glossary-language-pairs")
@access("read")
@documented("Always an empty list", reply=DeepLGlossaryPairs)
def glossary_pairs() -> Response:
    """Weblate calls this before it translates. Given no pairs, it uploads no glossary."""
    return jsonify(supported_languages=[])
