"""DeepL's protocol for text."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from flask import Response, jsonify
from pydantic import BeforeValidator, Field
from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.errors import (
    QuotaExceededError,
    ServerModelError,
    TooLargeError,
    UnauthorizedError,
)
from translator_server.glossary import StoredGlossary
from translator_server.languages.codes import base_language
from translator_server.messages import Item, Notice, Result, SplitMode, copy_with
from translator_server.registry.items import MAX_ITEMS, Instructions, Steering, StoredId
from translator_server.store.usage import Tally
from translator_server.web import context
from translator_server.web.bodies import Body, Code, Texts, fields
from translator_server.web.wire_protocol import (
    Reply,
    ReplyWithWarnings,
    WireProtocol,
)

_SPLIT_MODES: dict[str, SplitMode] = {"0": "none", "1": "all", "nonewlines": "punctuation"}
# Clients need a limit to compare the count with, even where there is no quota.
_CHARACTER_LIMIT = 10**12
_QUOTA_STATUS = "456 Quota Exceeded"
# These options would change DeepL's translation, and our models cannot follow them. Each has the
# values that ask for nothing.
_UNSUPPORTED_OPTIONS = {
    "style_id": (),
    "outline_detection": ("1", "true"),
    "preserve_formatting": ("0", "false"),
}


class DeepLError(Reply):
    message: str
    code: str


def _render_error(error: ServerModelError) -> Response:
    message, status = str(error), error.status
    if isinstance(error, UnauthorizedError):
        message = "This route needs an API key. Send 'Authorization: DeepL-Auth-Key KEY'."
        status = 403
    response = jsonify(message=message, code=error.code)
    response.status = _QUOTA_STATUS if isinstance(error, QuotaExceededError) else status
    return response


protocol = WireProtocol(
    "DeepL",
    _render_error,
    DeepLError,
    key_field="auth_key",
    authorization_scheme="DeepL-Auth-Key",
    key_schemes={"deepl": {"type": "http", "scheme": "DeepL-Auth-Key"}},
)


def _as_digit(value: object) -> object:
    """In JSON, clients also send "0" and "1" as numbers or as booleans."""
    return str(int(value)) if isinstance(value, int) else value


def ignored_options() -> list[str]:
    """Return a warning's message for each option that is ignored."""
    return [
        f"This server cannot follow the option '{name}', so it had no effect."
        for name, neutral in _UNSUPPORTED_OPTIONS.items()
        if str(fields().get(name, "")).strip().lower() not in ("", *neutral)
    ]


class StoredOptions(Body):
    # `translation_memory_threshold` has no effect, as a near match is never a translation.
    translation_memory_id: StoredId | None = None
    glossary_id: StoredId | None = None
    glossary_ids: Texts = []  # noqa: RUF012

    def glossaries(self) -> tuple[StoredGlossary, ...]:
        """For a term that several have, the first wins."""
        return context.finder().glossaries(self.glossary_id, *_split_at_commas(self.glossary_ids))


class DeepLSteering(Body, Steering):
    instructions: Instructions | None = Field(None, alias="custom_instructions")
    model_type: Annotated[Code | None, AnyCase] = None

    def steering(self) -> dict[str, Any]:
        return super().steering() | {"best_quality": self.model_type == "quality_optimized"}


class DeepLTranslateBody(StoredOptions, DeepLSteering):
    """DeepL's other options have no effect. One that would change the result gets a warning."""

    text: Texts
    target_lang: Code
    source_lang: Code = "auto"
    tag_handling: Annotated[Literal["xml", "html"] | None, AnyCase] = None
    # Both versions handle tags in the same way.
    tag_handling_version: Code = "v2"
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
    model_type_used: NotRequired[str]
    tag_handling_version: NotRequired[str]
    from_memory: NotRequired[bool]


class DeepLTranslations(Reply):
    translations: list[DeepLTranslation]


@protocol.route(
    "GET POST /v2/translate",
    "translate",
    example={"text": ["Hello."], "source_lang": "EN", "target_lang": "DE"},
)
def translate(body: DeepLTranslateBody) -> DeepLTranslations:
    """Translate texts."""
    ignored = [Notice("option_ignored", message) for message in ignored_options()]
    default_split = "nonewlines" if body.tag_handling == "html" else "1"
    options = Item(
        "",
        source=body.source_lang,
        target=body.target_lang,
        format=body.tag_handling or "text",
        stored_glossaries=body.glossaries(),
        memory=context.finder().memory(body.translation_memory_id),
        ignore_tags=_tag_names(body.ignore_tags),
        non_splitting_tags=_tag_names(body.non_splitting_tags),
        splitting_tags=_tag_names(body.splitting_tags),
        split=_SPLIT_MODES[body.split_sentences or default_split],
        **body.steering(),
    )
    items = [copy_with(options, src=text) for text in body.text]
    results = context.translate(items)
    translations = [
        _translation(body, item, result, ignored)
        for item, result in zip(items, results, strict=True)
    ]
    return {"translations": translations}


def _tag_names(values: list[str]) -> frozenset[str]:
    return frozenset(name.lower() for name in _split_at_commas(values))


def _split_at_commas(values: list[str]) -> list[str]:
    """A form sends a list in one string."""
    names = ",".join(values).split(",", MAX_ITEMS)
    if len(names) > MAX_ITEMS:
        raise TooLargeError(f"A list of tags or ids takes {MAX_ITEMS} names at most.")
    return [name.strip() for name in names]


def _translation(
    body: DeepLTranslateBody, item: Item, result: Result, ignored: Sequence[Notice]
) -> DeepLTranslation:
    source, _ = context.source_language(item, result)
    entry: DeepLTranslation = {
        "text": result.translations[0].text,
        "detected_source_language": base_language(source).upper(),
        "billed_characters": len(item.src),
    }
    if body.model_type:
        model = None if result.model_id is None else context.server().models.get(result.model_id)
        is_chat = model is not None and model.config.is_chat
        entry["model_type_used"] = "quality_optimized" if is_chat else "latency_optimized"
    if body.tag_handling:
        entry["tag_handling_version"] = body.tag_handling_version
    if result.from_memory:
        entry["from_memory"] = True
    if ignored or result.warnings:
        entry["warnings"] = [*ignored, *result.warnings]
    return entry


class DeepLUsage(Reply):
    character_count: int
    character_limit: int


@protocol.route("GET POST /v2/usage", "read")
def usage() -> DeepLUsage:
    """The caller's characters this month, in all protocols."""
    ledger, caller = context.server().store.usage, context.caller()
    used = ledger.totals(ledger.month()).get(caller.name, Tally()).characters
    quota = caller.characters_per_month
    return {
        "character_count": used,
        "character_limit": _CHARACTER_LIMIT if quota is None else quota,
    }
