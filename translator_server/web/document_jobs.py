"""Translates the store's unfinished documents, each on a thread that no request owns.

A document starts at its upload if its sender has room, and else when an earlier one ends. Every few
seconds a front also looks for documents that a restart, or another front's death, has left.

Servers with different configs may share a `data_dir`, as a user's servers do by default. So a front
takes a document unasked only if it has the sender's key, and the same models as the front that took
the upload. After a change of models, the document goes on when its sender asks about it.
"""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from flask import Flask, g
from pydantic import BaseModel

from translator_server.config.keys import digest
from translator_server.errors import (
    ForbiddenError,
    ServerModelError,
    StoreBusyError,
    StoreError,
    UnavailableError,
)
from translator_server.glossary import Glossary, StoredGlossary
from translator_server.messages import Call, Item
from translator_server.store.stored_document import StoredDocument, not_found
from translator_server.store.temporary import remove_abandoned_folders
from translator_server.web import context, uploads
from translator_server.web.guard import as_public_error

if TYPE_CHECKING:
    from translator_server.files.translation import FileTranslation

logger = logging.getLogger(__name__)

# Each caller has this many documents translated at once, whatever other callers have queued.
RUNNING_FOR_A_CALLER = 4
# A document fails once the server has died this often while translating it.
MAX_ATTEMPTS = 3
UPKEEP_SECONDS = 5.0

# A glossary's dictionaries, each as its source, its target and its terms.
_Dictionaries = list[tuple[str, str, Mapping[str, str]]]


class JobOptions(BaseModel):
    """What an upload asked for. This is stored as JSON, so a new field needs a default."""

    name: str
    source: str
    target: str
    # These are copies, because a glossary may be edited or deleted while the document waits.
    glossaries: list[_Dictionaries]
    ignored: Sequence[str]
    request_id: str
    trace: Mapping[str, str]
    # A memory is too large to copy. Each attempt looks it up again, as its sender.
    memory_id: str | None = None
    # These are fields of `Item`, such as its formality.
    steering: Mapping[str, Any] = {}

    def item(self) -> Item:
        stored = tuple(
            StoredGlossary({(source, target): Glossary(terms) for source, target, terms in each})
            for each in self.glossaries
        )
        item = Item("", source=self.source, target=self.target, **self.steering)
        memory = context.finder().memory(self.memory_id)
        return replace(item, stored_glossaries=stored, memory=memory)


def dictionaries_of(glossary: StoredGlossary) -> _Dictionaries:
    return [(*pair, dictionary.terms) for pair, dictionary in glossary.dictionaries.items()]


@dataclass
class DocumentJob:
    """A document that this front has claimed."""

    document: StoredDocument
    # This is set once the file has been read, and shows the progress.
    translation: "FileTranslation | None" = None
    error: ServerModelError | None = None
    is_cancelled: bool = False
    ended: threading.Event = field(default_factory=threading.Event)


class DocumentJobs:
    def __init__(self, app: Flask) -> None:
        self._app = app
        self._service = context.service(app)
        self._documents = self._service.server.store.documents
        self._lock = threading.Lock()
        self._running: dict[str, DocumentJob] = {}
        threading.Thread(target=self._keep_up, name="documents", daemon=True).start()

    def models_fingerprint(self) -> str:
        models = self._service.server.config.models
        described = sorted(f"{each.weights} {each.source} {each.target}" for each in models)
        return digest("\n".join(described)).hex()

    def start(self, document: StoredDocument) -> DocumentJob | None:
        """Return the document's job on this front, and start one if the document may have it."""
        with self._lock, suppress(StoreError):
            if job := self._running.get(document.id):
                return job
            if self._may_start(document) and self._documents.claim(document):
                job = self._running[document.id] = DocumentJob(document)
                threading.Thread(target=self._run, args=[job], daemon=True).start()
                return job
        return None

    def cancel(self, document: StoredDocument) -> None:
        """A job on another front runs to its end, finds its document gone, and charges nothing."""
        self._documents.remove(document)
        if job := self._running.get(document.id):
            job.is_cancelled = True

    def _may_start(self, document: StoredDocument) -> bool:
        if document.state in ("done", "error") or self._is_stopping():
            return False
        if self._service.caller_named(document.sender) is None:
            return False
        running = [job.document for job in self._running.values()]
        # A crash counts against all the documents under way. Their last attempts go one at a time,
        # so that only the one that causes the crash fails.
        if _is_last_attempt(document) and any(map(_is_last_attempt, running)):
            return False
        return sum(each.sender == document.sender for each in running) < RUNNING_FOR_A_CALLER

    def _is_stopping(self) -> bool:
        return self._service.admission.draining or self._documents.closed.is_set()

    def _start_unfinished(self) -> None:
        with suppress(StoreError):
            for document in self._documents.unfinished(self.models_fingerprint()):
                self.start(document)

    def _keep_up(self) -> None:
        with suppress(OSError):
            remove_abandoned_folders()
        while not self._documents.closed.is_set():
            try:
                self._start_unfinished()
                self._documents.sweep()
                self._service.server.store.memories.keep_up()
            except Exception:
                logger.exception("The upkeep of documents failed.")
            self._documents.closed.wait(UPKEEP_SECONDS)

    def _run(self, job: DocumentJob) -> None:
        try:
            # If not even a failure can be saved, the document stays unfinished for a later attempt.
            with self._app.app_context(), suppress(ServerModelError):
                self._attempt(job)
        finally:
            with self._lock:
                self._documents.release(job.document)
                del self._running[job.document.id]
            job.ended.set()
        self._start_unfinished()

    def _attempt(self, job: DocumentJob) -> None:
        request_id = ""
        try:
            options = JobOptions.model_validate_json(job.document.read("options"))
            request_id = options.request_id
            if job.document.attempts >= MAX_ATTEMPTS:
                logger.error("The server died during each attempt at request %s.", request_id)
                raise ServerModelError(
                    f"The server died {MAX_ATTEMPTS} times while it translated this file, perhaps "
                    "for lack of memory. Split the file, or ask the operator."
                )
            self._translate(job, options)
        except Exception as caught:
            if reservation := g.get("reservation"):
                reservation.refund()
            if self._is_stopping() or isinstance(caught, StoreBusyError):
                self._documents.put_back(job.document)
                return
            error = as_public_error(caught, request_id)
            # The traceback would keep the file's text in memory.
            job.error = type(error)(str(error), retry_after=error.retry_after)
            self._documents.fail(job.document, str(error))

    def _translate(self, job: DocumentJob, options: JobOptions) -> None:
        document = job.document
        limits = self._service.server.config.limits

        def check() -> None:
            if job.is_cancelled:
                raise not_found()
            if self._is_stopping():
                raise UnavailableError("The server is shutting down.")
            if self._service.caller_named(document.sender) is None:
                raise ForbiddenError("The key that sent this file has been revoked.")

        call = Call(
            options.request_id,
            stall_timeout=limits.request_timeout,
            trace=options.trace,
            check=check,
            caller=document.sender,
        )
        g.caller = self._service.caller_named(document.sender)
        check()
        data = document.read("source")
        upload = uploads.accept(options.name, data, options.item(), call, options.ignored)
        job.translation = upload.translation
        upload.store(document, upload.translate())


def _is_last_attempt(document: StoredDocument) -> bool:
    return document.attempts == MAX_ATTEMPTS - 1
