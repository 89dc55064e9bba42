"""Reads an upload, and has it translated. All the routes for files share this.

The package `files` is imported only when the first file arrives.
"""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated

from flask import g, request
from pydantic import PlainValidator, WithJsonSchema

from translator_server.config.schema import Limits
from translator_server.deadline import Deadline
from translator_server.errors import TooLargeError
from translator_server.messages import Call, FileWarning, Item, Piece
from translator_server.registry.items import StoredId, limit_items
from translator_server.registry.routing import Route
from translator_server.registry.stored_glossaries import with_dictionaries
from translator_server.store.documents import DocumentStore, Sender
from translator_server.store.stored_document import DocumentPart, StoredDocument
from translator_server.store.usage import Reservation
from translator_server.web import context
from translator_server.web.bodies import SMALL_BODY_BYTES, Body
from translator_server.web.forms import Upload

if TYPE_CHECKING:
    from translator_server.files.translation import FileTranslation, ModelAccess, TranslatedFile

logger = logging.getLogger(__name__)

_MAX_NAME_CHARACTERS = 100
# A pass over a file may take this many times `limits.max_file_bytes` of memory.
_MEMORY_FACTOR = 5
# Matches what a file's name may not pass on to a header or a URL: its folders, as in `C:\docs\`,
# and any control character.
_UNSAFE_IN_NAME = re.compile(r"\A.*[/\\]|[\x00-\x1f\x7f]", re.DOTALL)


def _as_upload(value: object) -> Upload:
    if not isinstance(value, Upload):
        raise ValueError("should be one file of a multipart form, as in curl -F file=@a.docx")
    return value


class UploadBody(Body):
    """The base of a multipart form with a file."""

    file: Annotated[
        Upload, PlainValidator(_as_upload), WithJsonSchema({"type": "string", "format": "binary"})
    ]
    glossary_id: StoredId | None = None
    memory_id: StoredId | None = None


@dataclass(frozen=True)
class AcceptedFile:
    """An upload that has been read and routed, and whose characters have been reserved."""

    translation: "FileTranslation"
    # These are about the request, and go before the file's own.
    warnings: tuple[FileWarning, ...]
    request_id: str
    reservation: Reservation

    @property
    def translated_name(self) -> str:
        """`report.docx` becomes `report.de.docx`."""
        from translator_server.files.kinds import translated_suffix

        name = PurePosixPath(self.translation.name)
        target = f".{self.translation.target[:20]}" if self.translation.target else ""
        return safe_name(name.stem + target + translated_suffix(name.suffix))

    def translate(self) -> "TranslatedFile":
        translated = self.translation.translate()
        warnings = self.warnings + translated.warnings
        if warnings:
            # Most clients of LibreTranslate and DeepL show no warnings.
            logger.warning(
                "The file of request %s has %d warnings.", self.request_id, len(warnings)
            )
        return replace(translated, warnings=warnings)

    def store(self, document: StoredDocument, translated: "TranslatedFile") -> None:
        """Make the translation the document's result, and charge for it."""
        parts: dict[DocumentPart, bytes] = {
            "result": translated.data,
            "warnings": json.dumps(translated.warnings, default=vars).encode(),
        }
        media_type = self.translation.kind.media_type
        documents().finish(document, parts, self.translated_name, media_type, self.reservation)


def receive(body: UploadBody, options: Item) -> AcceptedFile:
    """Accept the form's file, with the glossary and the memory that the form names."""
    finder = context.finder()
    stored, memory = finder.glossaries(body.glossary_id), finder.memory(body.memory_id)
    options = replace(options, stored_glossaries=stored, memory=memory)
    name = safe_name(body.file.filename)
    upload = accept(name, body.file.data, options, context.current_call())
    if upload.translation.characters > SMALL_BODY_BYTES:
        weight = upload.translation.characters / context.server().config.limits.max_body_bytes
        context.service().admission.raise_weight(g.slot, min(weight, 1))
    return upload


def accept(
    name: str, data: bytes, options: Item, call: Call, ignored: Sequence[str] = ()
) -> AcceptedFile:
    """Read a file. Each of its texts will be translated as an item like `options`.

    `ignored` has a warning's message for each option of the request that has no effect.
    """
    from translator_server.files.child import PassLimits
    from translator_server.files.translation import FileTranslation

    limits = context.server().config.limits
    memory = _MEMORY_FACTOR * max(limits.max_file_bytes, Limits().max_file_bytes)
    pass_limits = PassLimits(memory, check=Deadline(call, stall=None).check, caller=call.caller)
    translation = FileTranslation(name, data, options, model_access(call), limits=pass_limits)
    limit = limits.max_body_bytes
    if translation.longest_unit > limit:
        raise TooLargeError(
            f"{name} has a text of more than {limit} characters in one piece. Split it, or raise "
            "limits.max_body_bytes."
        )
    warnings = tuple(FileWarning("option_ignored", message) for message in ignored)
    reservation = context.reserve(translation.characters)
    return AcceptedFile(translation, warnings, call.request_id, reservation)


def safe_name(name: str) -> str:
    # The end of a long name is kept, because that has the suffix.
    return _UNSAFE_IN_NAME.sub("", name)[-_MAX_NAME_CHARACTERS:].strip() or "file"


def model_access(call: Call) -> "ModelAccess":
    """Send a file's texts the way that any request's go. It works after the request has ended."""
    from translator_server.files.translation import ModelAccess

    server = context.server()

    def route(item: Item) -> Route:
        found = server.route(item, call)
        # A file has one source, detected or not, so this raises if a glossary does not fit that.
        with_dictionaries(item, replace(found, confidence=None))
        return found

    def stream(items: Sequence[Item]) -> Iterator[Piece]:
        limit_items(len(items))
        for index, result in enumerate(server.translate(items, call)):
            yield Piece(index, result.translations[0].text, result)

    return ModelAccess(route, stream, lambda: server.config.fonts_dir)


def documents() -> DocumentStore:
    return context.server().store.documents


def sender() -> Sender:
    """Behind a proxy all callers have one address, so the one that it forwards counts too."""
    forwarded = request.headers.get("X-Forwarded-For", "").partition(",")[0][:50]
    return Sender(context.caller().name, f"{request.remote_addr} {forwarded}".strip())
