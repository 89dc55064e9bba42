"""LibreTranslate's routes for files, and the settings in which its clients learn of them."""

from dataclasses import replace

from flask import Blueprint, Response, jsonify

from translator_server.messages import Item
from translator_server.registry.items import validated
from translator_server.store.documents import StoredDocument, not_found
from translator_server.web import context, uploads
from translator_server.web.access import access
from translator_server.web.bodies import Code, body_limit, fields
from translator_server.web.protocols import libretranslate
from translator_server.web.wire_protocol import Reply, documented, path_parameter

routes = Blueprint("libretranslate_files", __name__)
PROTOCOL = replace(libretranslate.PROTOCOL, blueprint=routes)


class LibreFileBody(uploads.UploadBody):
    source: Code = "auto"
    target: Code


class LibreFile(uploads.ReplyWithFileWarnings):
    translatedFileUrl: str


@routes.post("/translate_file")
@access("translate")
@body_limit("max_file_bytes")
@documented("Translate a file, and get a link to it", fields=LibreFileBody, reply=LibreFile)
def translate_file() -> Response:
    body = validated(LibreFileBody, fields())
    upload = uploads.receive(body, Item("", source=body.source, target=body.target))
    # It is added before it is translated, so that a sender with no room is refused at once.
    document = uploads.documents().add(uploads.sender(), {})
    try:
        translated = upload.translate()
        upload.store(document, translated)
    except BaseException:
        uploads.documents().remove(document)
        raise
    link = uploads.link_to(".download_file", name=f"{document.id}.{upload.translated_name}")
    return jsonify(translatedFileUrl=link, **uploads.warning_report(translated.warnings))


@routes.get("/download_file/<name>")
@access("link")
@documented("Fetch a translated file", parameters=(path_parameter("name"),), reply=bytes)
def download_file(name: str) -> Response:
    document = uploads.documents().find(name.partition(".")[0])
    if document.key_digest or not _is_from_caller(document):
        raise not_found()
    return uploads.document_reply(document, on_sent=uploads.documents().mark_fetched)


def _is_from_caller(document: StoredDocument) -> bool:
    """Clients follow the link without their key, so the sender's address may stand for that."""
    if context.service().caller_named(document.sender) is None:
        return False
    caller = uploads.sender()
    return caller.name == document.sender or (
        not caller.name and caller.address == document.address
    )


class LibreNamedLanguage(Reply):
    code: str
    name: str


class LibreSettings(Reply):
    apiKeys: bool
    keyRequired: bool
    charLimit: int
    frontendTimeout: int
    suggestions: bool
    filesTranslation: bool
    supportedFilesFormat: list[str]
    language: dict[str, LibreNamedLanguage]


@routes.get("/frontend/settings")
@access("open")
@documented("What a client's form should offer", reply=LibreSettings)
def frontend_settings() -> Response:
    """Dialect reads this to learn whether it needs a key, so it names none of the models' pairs."""
    from translator_server.files.kinds import BY_SUFFIX

    has_keys = bool(context.server().config.api_keys)
    settings: LibreSettings = {
        "apiKeys": has_keys,
        "keyRequired": has_keys,
        # This means that there is no limit. Ours is on a body's bytes.
        "charLimit": -1,
        "frontendTimeout": 500,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": list(BY_SUFFIX),
        "language": {
            "source": {"code": "auto", "name": "Auto Detect"},
            "target": {"code": "en", "name": "English"},
        },
    }
    return jsonify(settings)
