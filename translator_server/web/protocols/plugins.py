"""The routes that browser plug-ins call: DeepLX's, Immersive Translate's and Kiss Translator's."""

import secrets
from typing import Annotated, Literal

from pydantic import Field

from translator_server.config.values import AnyCase
from translator_server.errors import BadRequestError, ServerModelError
from translator_server.languages.codes import base_language
from translator_server.registry.items import Text
from translator_server.web.bodies import Body, Code, Texts
from translator_server.web.protocols.google import translated
from translator_server.web.wire_protocol import Reply, ReplyWithWarnings, WireProtocol


class PluginError(Reply):
    code: int
    message: str


def _render_error(error: ServerModelError) -> tuple[PluginError, int]:
    return {"code": error.status, "message": str(error)}, error.status


protocol = WireProtocol(
    "Plugins",
    _render_error,
    PluginError,
    key_field="token",
    authorization_scheme="DeepL-Auth-Key",
    key_schemes={"plugins": {"type": "apiKey", "in": "query", "name": "token"}},
)


class PluginLanguages(Body):
    source_lang: Code = "auto"
    target_lang: Code


class DeepLXBody(PluginLanguages):
    text: Text
    tag_handling: Annotated[Literal["xml", "html"] | None, AnyCase] = None


class DeepLXTranslation(ReplyWithWarnings):
    code: int
    id: int
    data: str
    alternatives: list[str]
    source_lang: str
    target_lang: str
    method: str


@protocol.route("POST /deeplx", "translate", reply=DeepLXTranslation)
def deeplx(body: DeepLXBody) -> dict[str, object]:
    """Translate a text, as DeepLX does."""
    text_format = body.tag_handling or "text"
    (found,) = translated([body.text], body.source_lang, body.target_lang, text_format)
    return found.reply(
        code=200,
        id=secrets.randbelow(2**31),
        data=found.text,
        alternatives=[],
        source_lang=base_language(found.source).upper(),
        target_lang=body.target_lang.upper(),
        method="Free",
    )


class ImmersiveBody(PluginLanguages):
    text_list: Texts


class ImmersiveTranslation(ReplyWithWarnings):
    text: str
    detected_source_lang: str


class ImmersiveTranslations(Reply):
    translations: list[ImmersiveTranslation]


@protocol.route("POST /imme", "translate", reply=ImmersiveTranslations)
def immersive(body: ImmersiveBody) -> dict[str, object]:
    """Translate for Immersive Translate."""
    found = translated(body.text_list, body.source_lang, body.target_lang)
    entries = [each.reply(text=each.text, detected_source_lang=each.source) for each in found]
    return {"translations": entries}


class KissBody(Body):
    """A request has `text` or, if it is batched, `texts`."""

    text: Text | None = None
    texts: Texts = []  # noqa: RUF012
    source: Code = Field("auto", alias="from")
    to: Code


class KissTranslation(ReplyWithWarnings):
    text: str
    src: str


class KissTranslations(Reply):
    translations: list[KissTranslation]


@protocol.route("POST /kiss", "translate", reply=KissTranslation | KissTranslations)
def kiss(body: KissBody) -> dict[str, object]:
    """Translate for Kiss Translator."""
    if body.text is None and "texts" not in body.model_fields_set:
        raise BadRequestError("Send 'text', or a list as 'texts'.")
    found = translated(body.texts if body.text is None else [body.text], body.source, body.to)
    entries = [each.reply(text=each.text, src=each.source) for each in found]
    return {"translations": entries} if body.text is None else entries[0]
