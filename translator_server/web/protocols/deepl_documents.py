"""DeepL's routes for documents: upload one, poll its status, and fetch its translation."""

import secrets
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal

from flask import Blueprint, Response, jsonify, request
from pydantic import Field
from typing_extensions import NotRequired

from translator_server.errors import BadRequestError, UnavailableError
from translator_server.messages import Item, Share
from translator_server.registry.items import Text, validated
from translator_server.store.usage import Reservation
from translator_server.web import context, uploads
from translator_server.web.access import access
from translator_server.web.bodies import Body, Code, body_limit, fields
from translator_server.web.guard import as_public_error
from translator_server.web.protocols import deepl
from translator_server.web.wire_protocol import GET_OR_POST, Reply, documented, path_parameter

if TYPE_CHECKING:
    from translator_server.files.shelf import Document, Shelf
    from translator_server.files.translation import Models

routes = Blueprint("deepl_documents", __name__)
PROTOCOL = replace(deepl.PROTOCOL, blueprint=routes)

# This many of one caller's documents are translated at once, and its others are `queued`. So no
# caller's document waits behind another's pile.
_RUNNING_FOR_A_CALLER = 4
_running: dict[str, threading.Semaphore] = {}
# DeepL's clients poll every five seconds, so an upload gives a short document this long to end.
_UPLOAD_WAIT_SECONDS = 2
_IN_PATH = (path_parameter("document_id"),)


class DeepLDocumentBody(deepl.GlossaryOptions, uploads.UploadBody):
    """DeepL's other options have no effect. One that would change the result gets a warning."""

    target_lang: Code
    source_lang: Code = "auto"
    filename: Text | None = None
    output_format: Code | None = None


class DeepLDocumentHandle(Reply):
    document_id: str
    document_key: str


@routes.post("/v2/document")
@access("translate")
@body_limit("max_file_bytes")
@documented("Start to translate a file", fields=DeepLDocumentBody, reply=DeepLDocumentHandle)
def upload_document() -> Response:
    body = validated(DeepLDocumentBody, fields())
    options = Item("", source=body.source_lang, target=body.target_lang)
    upload = uploads.receive(body, options, body.filename, deepl.ignored_options())
    suffixes = (*upload.translation.kind.suffixes, PurePosixPath(upload.translation.name).suffix)
    if body.output_format and f".{body.output_format.lower()}" not in suffixes:
        raise BadRequestError("A translation has its source's format. Leave output_format out.")

    admission = context.service().admission

    def check() -> None:
        if admission.draining:
            raise UnavailableError("The server is shutting down. Send the document again.")

    # The work outlives this request, and so its client, its deadline and its slot.
    call = replace(context.current_call(), deadline=None, check=check, share=Share())
    models = uploads.models_for(call)
    shelf, document = uploads.shelf(), upload.document(key=secrets.token_hex(32).upper())
    with ExitStack() as stack:
        stack.enter_context(upload.holding())
        shelf.add(document, context.service().keyring.has_teams)
        arguments = upload, models, shelf, document, stack.pop_all(), context.take_reservation()
    threading.Thread(target=_translate, args=arguments, daemon=True).start()
    document.ended.wait(_UPLOAD_WAIT_SECONDS)
    return jsonify(document_id=document.id, document_key=document.key)


def _translate(
    upload: uploads.AcceptedFile,
    models: "Models",
    shelf: "Shelf",
    document: "Document",
    held: ExitStack,
    reservation: Reservation,
) -> None:
    running = _running.setdefault(document.sender, threading.Semaphore(_RUNNING_FOR_A_CALLER))
    try:
        with held, running:
            document.has_started = True
            translated = upload.translate(models)
        shelf.finish(document, translated.data, translated.warnings)
        reservation.spend()
    except Exception as caught:
        reservation.refund()
        shelf.fail(document, as_public_error(caught, upload.request_id))


class DeepLDocumentKey(Body):
    document_key: Text = Field(min_length=1)


class DeepLDocumentStatus(uploads.ReplyWithFileWarnings):
    document_id: str
    status: Literal["queued", "translating", "done", "error"]
    # This is ours: the share of the text that has been translated, from 0 to 1.
    progress: NotRequired[float]
    seconds_remaining: NotRequired[int]
    billed_characters: NotRequired[int]
    error_message: NotRequired[str]


@routes.route("/v2/document/<document_id>", methods=GET_OR_POST)
@access("read")
@documented(
    "A document's status", fields=DeepLDocumentKey, parameters=_IN_PATH, reply=DeepLDocumentStatus
)
def document_status(document_id: str) -> Response:
    document = _find(document_id)
    # A document sets its error, ends, and then lets go of its translation. So that is read first.
    translation = document.translation
    has_ended = document.ended.is_set()
    status: DeepLDocumentStatus = {"document_id": document.id, "status": "queued"}
    if document.error:
        status["status"] = "error"
        status["error_message"] = str(document.error)
    elif has_ended or translation is None:
        status["status"] = "done"
        status["progress"] = 1
        status["billed_characters"] = document.characters
        return jsonify(dict(status) | dict(uploads.warning_report(document.warnings)))
    elif document.has_started:
        progress = translation.characters_done / max(1, document.characters)
        status["status"] = "translating"
        status["progress"] = round(progress, 3)
        if translation.expected_end is not None:
            status["seconds_remaining"] = max(0, round(translation.expected_end - time.monotonic()))
    return jsonify(status)


@routes.route("/v2/document/<document_id>/result", methods=GET_OR_POST)
@access("read")
@documented(
    "Fetch a document's translation, once",
    fields=DeepLDocumentKey,
    parameters=_IN_PATH,
    reply=bytes,
)
def document_result(document_id: str) -> Response:
    document = _find(document_id)
    if not document.ended.is_set():
        raise UnavailableError("The document is not ready. Wait until its status is 'done'.")
    if document.error:
        raise BadRequestError(f"The document has no translation. {document.error}")
    shelf = uploads.shelf()
    data = shelf.fetch(document)
    if request.method != "HEAD":
        shelf.remove(document)
    return uploads.file_reply(data, document.name, document.media_type, document.warnings)


def _find(document_id: str) -> "Document":
    key, sender = validated(DeepLDocumentKey, fields()).document_key, context.caller().name
    return uploads.shelf().find(
        document_id, lambda found: found.sender == sender and uploads.is_same_secret(key, found.key)
    )
