"""LibreTranslate's routes for files, and the settings in which its clients learn of them."""

from flask import Response

from translator_server.messages import Item
from translator_server.store.stored_document import StoredDocument, not_found
from translator_server.web import context, downloads, uploads
from translator_server.web.bodies import Code
from translator_server.web.protocols import libretranslate
from translator_server.web.wire_protocol import Reply

protocol = libretranslate.protocol.extension()


class LibreFileBody(uploads.UploadBody):
    source: Code = "auto"
    target: Code


class LibreFile(downloads.ReplyWithFileWarnings):
    translatedFileUrl: str


@protocol.route("POST /translate_file", "translate", body_limit="max_file_bytes")
def translate_file(body: LibreFileBody) -> LibreFile:
    """Translate a file, and get a link to it."""
    upload = uploads.receive(body, Item("", source=body.source, target=body.target))
    # It is added before it is translated, so that a sender with no room is refused at once.
    document = uploads.documents().add(uploads.sender(), {})
    try:
        translated = upload.translate()
        upload.store(document, translated)
    except BaseException:
        uploads.documents().remove(document)
        raise
    link = downloads.link_to(
        "libretranslate_download_file", name=f"{document.id}.{upload.translated_name}"
    )
    return {"translatedFileUrl": link, **downloads.warning_report(translated.warnings)}


@protocol.route("GET /download_file/<name>", "link", reply=bytes)
def download_file(name: str) -> Response:
    """Fetch a translated file."""
    document = uploads.documents().find(name.partition(".")[0])
    if document.key_digest or not _is_from_caller(document):
        raise not_found()
    return downloads.document_reply(document, on_sent=uploads.documents().mark_fetched)


def _is_from_caller(document: StoredDocument) -> bool:
    """Clients follow the link without their key, so the sender's address may stand for that."""
    if context.service().caller_named(document.sender) is None:
        return False
    caller = uploads.sender()
    return caller.name == document.sender or (
        not caller.name and caller.address == document.address
    )


class LibreSettings(Reply):
    apiKeys: bool
    keyRequired: bool
    charLimit: int
    frontendTimeout: int
    suggestions: bool
    filesTranslation: bool
    supportedFilesFormat: list[str]
    language: dict[str, dict[str, str]]


@protocol.route("GET /frontend/settings", "open")
def frontend_settings() -> LibreSettings:
    """What a client's form should offer.

    Dialect reads this to learn whether it needs a key, so it names none of the models' pairs.
    """
    from translator_server.files.kinds import BY_SUFFIX

    has_keys = bool(context.server().config.api_keys)
    return {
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
