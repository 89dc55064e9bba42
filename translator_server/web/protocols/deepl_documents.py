"""DeepL's routes for documents: upload one, poll its status, and fetch its translation."""

import hmac
import secrets
import time
from pathlib import PurePosixPath

from flask import Response, current_app
from pydantic import Field
from typing_extensions import NotRequired

from translator_server.config.keys import digest
from translator_server.errors import BadRequestError, UnavailableError
from translator_server.registry.items import Text
from translator_server.store.stored_document import DocumentPart, State, StoredDocument, not_found
from translator_server.web import context, downloads, uploads
from translator_server.web.access import is_proxied
from translator_server.web.bodies import Body, Code
from translator_server.web.document_jobs import DocumentJobs, JobOptions, dictionaries_of
from translator_server.web.protocols import deepl
from translator_server.web.wire_protocol import Reply

protocol = deepl.protocol.extension()

# DeepL's clients poll every five seconds, so an upload gives a short document this long to end.
_UPLOAD_WAIT_SECONDS = 1.0


def _jobs() -> DocumentJobs:
    found: DocumentJobs = current_app.extensions["translator_server.jobs"]
    return found


class DeepLDocumentBody(deepl.StoredOptions, deepl.DeepLSteering, uploads.UploadBody):
    """DeepL's other options have no effect. One that would change the result gets a warning."""

    target_lang: Code
    source_lang: Code = "auto"
    filename: Text | None = None
    output_format: Code | None = None


class DeepLDocumentHandle(Reply):
    document_id: str
    document_key: str


@protocol.route("POST /v2/document", "translate", body_limit="max_file_bytes")
def upload_document(body: DeepLDocumentBody) -> DeepLDocumentHandle:
    """Start to translate a file."""
    options = JobOptions(
        name=uploads.safe_name(body.filename or body.file.filename),
        source=body.source_lang,
        target=body.target_lang,
        glossaries=list(map(dictionaries_of, body.glossaries())),
        memory_id=body.translation_memory_id or body.memory_id,
        steering=body.steering(),
        ignored=deepl.ignored_options(),
        request_id=context.record().request_id,
        trace=context.record().trace,
    )
    _check_without_reading(body, options)
    key = secrets.token_hex(32).upper()
    parts: dict[DocumentPart, bytes] = {
        "source": body.file.data,
        "options": options.model_dump_json().encode(),
    }
    documents, jobs = uploads.documents(), _jobs()
    document = documents.add(uploads.sender(), parts, digest(key), jobs.models_fingerprint())
    job = jobs.start(document)
    # A refusal that comes this soon answers the upload. A later one shows in the status.
    if job and job.ended.wait(_UPLOAD_WAIT_SECONDS) and job.error and job.error.status < 500:
        documents.remove(document)
        raise job.error
    return {"document_id": document.id, "document_key": key}


def _check_without_reading(body: DeepLDocumentBody, options: JobOptions) -> None:
    """To read a large file can take longer than DeepL's clients wait, so the job does that."""
    from translator_server.files.identify import identify

    kind = identify(options.name, body.file.data)
    suffixes = (*kind.suffixes, PurePosixPath(options.name).suffix)
    if body.output_format and f".{body.output_format.lower()}" not in suffixes:
        raise BadRequestError(
            "A translation has its source's format. Give the output the same extension, or leave "
            "output_format out."
        )
    item = options.item()
    if options.source.lower() != "auto":
        uploads.model_access(context.current_call()).route(item)
    context.server().store.usage.check_quota(context.caller())


class DeepLDocumentKey(Body):
    document_key: Text = Field(min_length=1)


class DeepLDocumentStatus(downloads.ReplyWithFileWarnings):
    document_id: str
    status: State
    # This is ours: the share of the text that has been translated, from 0 to 1.
    progress: NotRequired[float]
    seconds_remaining: NotRequired[int]
    billed_characters: NotRequired[int]
    error_message: NotRequired[str]


@protocol.route("GET POST /v2/document/<document_id>", "read")
def document_status(document_id: str, body: DeepLDocumentKey) -> DeepLDocumentStatus:
    """A document's status."""
    document = _find(document_id, body.document_key)
    status: DeepLDocumentStatus = {"document_id": document.id, "status": document.state}
    job = _jobs().start(document)
    if document.state == "error":
        status["error_message"] = document.error
    elif document.state == "done":
        status["progress"] = 1
        status["billed_characters"] = document.characters
        return {**status, **downloads.warning_report(downloads.stored_warnings(document))}
    elif job:
        status["status"] = "translating"
        status["progress"] = 0
        if translation := job.translation:
            progress = translation.characters_done / max(1, translation.characters)
            status["progress"] = round(progress, 3)
            if (end := translation.expected_end) is not None:
                status["seconds_remaining"] = max(0, round(end - time.monotonic()))
    return status


@protocol.route("GET POST /v2/document/<document_id>/result", "read", reply=bytes)
def document_result(document_id: str, body: DeepLDocumentKey) -> Response:
    """Fetch a document's translation, once."""
    document = _find(document_id, body.document_key)
    if document.state == "error":
        raise BadRequestError(f"The document has no translation. {document.error}")
    if document.state != "done":
        _jobs().start(document)
        raise UnavailableError("The document is not ready. Wait until its status is 'done'.")
    documents = uploads.documents()
    # That a proxy has taken the whole result does not show that its client has, so allow a retry.
    on_sent = documents.expire_soon if is_proxied() else documents.remove
    return downloads.document_reply(document, on_sent)


@protocol.route("DELETE /v2/document/<document_id>", "read")
def cancel_document(document_id: str, body: DeepLDocumentKey) -> None:
    """Cancel a document. An unfinished one is not charged."""
    _jobs().cancel(_find(document_id, body.document_key))


def _find(document_id: str, key: str) -> StoredDocument:
    document = uploads.documents().find(document_id)
    has_key = hmac.compare_digest(digest(key), document.key_digest)
    if not has_key or document.sender != context.caller().name:
        raise not_found()
    return document
