"""The files that a server is translating, and the results that wait to be fetched.

A result is held in memory or in a temporary file that has no name, so none outlives the process.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from tempfile import SpooledTemporaryFile
from typing import IO

from translator_server.errors import (
    NotFoundError,
    OverloadedError,
    ServerModelError,
    UnavailableError,
)
from translator_server.files.translation import FileTranslation
from translator_server.messages import FileWarning

KEEP_SECONDS = 30 * 60
MAX_DOCUMENTS = 256
MAX_RESULT_BYTES = 2**30
# The files under way may together hold this many times `limits.max_file_bytes` in memory.
LARGEST_FILES_AT_ONCE = 4

# A larger result goes into a temporary file.
_IN_MEMORY_BYTES = 2**18
_SWEEP_SECONDS = 10


@dataclass(eq=False)
class Document:
    """A file whose translation its sender fetches with a later request."""

    sender: str
    address: str | None
    name: str
    media_type: str
    characters: int
    id: str = field(default_factory=lambda: secrets.token_hex(16).upper())
    # With a key, the id alone is not enough to fetch the document.
    key: str = ""

    # The document has this until it has ended.
    translation: FileTranslation | None = None
    has_started: bool = False
    # Once this is set, the document has an error or else a result.
    ended: threading.Event = field(default_factory=threading.Event)
    error: ServerModelError | None = None
    warnings: tuple[FileWarning, ...] = ()

    # The shelf's lock guards the rest.
    result: IO[bytes] | None = None
    size: int = 0
    expires: float = inf
    was_fetched: bool = False


class Shelf:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        # The oldest document comes first.
        self._documents: dict[str, Document] = {}
        self._held_bytes = 0
        self._is_sweeping = False

    @contextmanager
    def holding(self, translation: FileTranslation, max_file_bytes: int) -> Iterator[None]:
        """Count a file's memory while it is under way. One file alone is never refused."""
        size = translation.held_bytes
        with self._lock:
            budget = LARGEST_FILES_AT_ONCE * max_file_bytes
            if self._held_bytes and self._held_bytes + size > budget:
                raise OverloadedError("Too many files are being translated. Try again shortly.")
            self._held_bytes += size
        try:
            yield
        finally:
            with self._lock:
                self._held_bytes -= size

    def add(self, document: Document, has_teams: bool = False) -> None:
        """Take a document before it is translated, so that a full shelf refuses it at once.

        With `has_teams`, one sender leaves an eighth of the places to the others.
        """
        with self._lock:
            self._drop_expired()
            for fetched in [each for each in self._documents.values() if each.was_fetched]:
                if self._is_full():
                    self._drop(fetched)
            waiting = [each.sender for each in self._documents.values() if not each.was_fetched]
            has_its_share = has_teams and waiting.count(document.sender) >= MAX_DOCUMENTS * 7 / 8
            if self._is_full() or has_its_share:
                raise OverloadedError(
                    "Too many translated files are waiting. Fetch yours, or try again later."
                )
            self._documents[document.id] = document
            if not self._is_sweeping:
                self._is_sweeping = True
                threading.Thread(target=self._sweep, daemon=True).start()

    def finish(self, document: Document, data: bytes, warnings: tuple[FileWarning, ...]) -> None:
        result = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        try:
            result.write(data)
            result.flush()
        except OSError as error:
            result.close()
            raise UnavailableError(
                f"The translation cannot be stored ({error.strerror}). Give the server a TMPDIR "
                "that it may write to, with free space."
            ) from None
        document.warnings = warnings
        with self._lock:
            document.result = result
            document.size = len(data)
        self._end(document)

    def fail(self, document: Document, error: ServerModelError) -> None:
        # The traceback would keep the file's text in memory.
        document.error = type(error)(str(error))
        self._end(document)

    def find(self, document_id: str, may_fetch: Callable[[Document], bool]) -> Document:
        """Someone else's document gets the same error as one that does not exist."""
        with self._lock:
            self._drop_expired()
            document = self._documents.get(document_id)
        if document is None or not may_fetch(document):
            raise _not_found()
        return document

    def fetch(self, document: Document) -> bytes:
        with self._lock:
            if document.result is None:
                raise _not_found()
            document.was_fetched = True
            document.result.seek(0)
            return document.result.read()

    def remove(self, document: Document) -> None:
        with self._lock:
            self._drop(document)

    def _end(self, document: Document) -> None:
        with self._lock:
            document.expires = self._clock() + KEEP_SECONDS
        document.ended.set()
        document.translation = None

    def _is_full(self) -> bool:
        size = sum(document.size for document in self._documents.values())
        return len(self._documents) >= MAX_DOCUMENTS or size >= MAX_RESULT_BYTES

    def _drop(self, document: Document) -> None:
        self._documents.pop(document.id, None)
        if document.result:
            document.result.close()
            document.result = None

    def _drop_expired(self) -> None:
        now = self._clock()
        for document in [each for each in self._documents.values() if each.expires <= now]:
            self._drop(document)

    def _sweep(self) -> None:
        """Delete results on time even if no request comes. The thread ends with the last one."""
        while True:
            time.sleep(_SWEEP_SECONDS)
            with self._lock:
                self._drop_expired()
                if not self._documents:
                    self._is_sweeping = False
                    return


def _not_found() -> NotFoundError:
    return NotFoundError(
        f"There is no such file for this caller. A translation is deleted after "
        f"{KEEP_SECONDS // 60} minutes, and by a restart. Send the file again, with the same key."
    )
