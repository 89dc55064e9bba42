"""What the routes for files share: reading an upload, and sending back its translation.

The package `files` is imported only when the first file arrives.
"""

import hmac
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated

from flask import Response, current_app, request, send_file
from pydantic import PlainValidator, WithJsonSchema
from typing_extensions import NotRequired

from translator_server.config.keys import digest
from translator_server.deadline import Deadline
from translator_server.errors import TooLargeError
from translator_server.messages import Call, FileWarning, FileWarningCode, Item, Piece
from translator_server.registry.items import GlossaryId, limit_items
from translator_server.registry.routing import Route
from translator_server.registry.stored_glossaries import with_dictionaries
from translator_server.web import context
from translator_server.web.bodies import Body
from translator_server.web.forms import Upload
from translator_server.web.wire_protocol import Reply

if TYPE_CHECKING:
    from translator_server.files.shelf import Document, Shelf
    from translator_server.files.translation import FileTranslation, Models, TranslatedFile

logger = logging.getLogger(__name__)

# A reply lists this many bytes of warnings, and counts them all. nginx takes a head of 4 KiB.
_MAX_WARNING_BYTES = 2**20
_MAX_HEADER_WARNING_BYTES = 2500
_MAX_NAME_CHARACTERS = 100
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
    glossary_id: GlossaryId | None = None

    def named_glossaries(self) -> list[str | None]:
        return [self.glossary_id]


class ReplyWithFileWarnings(Reply):
    warning_counts: NotRequired[dict[FileWarningCode, int]]
    warnings: NotRequired[list[FileWarning]]


@dataclass(frozen=True)
class AcceptedFile:
    """An upload that has been read and routed, and whose characters have been reserved."""

    translation: "FileTranslation"
    # These are about the request, and go before the file's own.
    warnings: tuple[FileWarning, ...]
    request_id: str

    @property
    def translated_name(self) -> str:
        """`report.docx` becomes `report.de.docx`."""
        from translator_server.files.paths import translated_suffix

        name = PurePosixPath(self.translation.name)
        target = f".{self.translation.target[:20]}" if self.translation.target else ""
        return _safe_name(name.stem + target + translated_suffix(name.suffix))

    def holding(self) -> AbstractContextManager[None]:
        return shelf().holding(self.translation, context.server().config.limits.max_file_bytes)

    def translate(self, models: "Models") -> "TranslatedFile":
        translated = self.translation.translate(models)
        warnings = self.warnings + translated.warnings
        if warnings:
            # Most clients of LibreTranslate and DeepL show no warnings.
            logger.warning(
                "The file of request %s has %d warnings.", self.request_id, len(warnings)
            )
        return replace(translated, warnings=warnings)

    def document(self, key: str = "") -> "Document":
        from translator_server.files.shelf import Document

        return Document(
            sender=context.caller().name,
            address=request.remote_addr,
            name=self.translated_name,
            media_type=self.translation.kind.media_type,
            characters=self.translation.characters,
            key=key,
            translation=self.translation,
        )


def receive(
    body: UploadBody, options: Item, name: str | None = None, ignored: Sequence[str] = ()
) -> AcceptedFile:
    """Read the form's file. Each of its texts will be translated as an item like `options`.

    `ignored` has a warning's message for each option of the request that has no effect.
    """
    from translator_server.files.translation import FileTranslation

    name = _safe_name(name or body.file.filename)
    stored = context.stored_glossaries(*body.named_glossaries())
    warnings = [FileWarning("option_ignored", message) for message in ignored]
    options = replace(options, stored_glossaries=stored)
    models = models_for(context.current_call())
    translation = FileTranslation(name, body.file.data, options, models)
    limit = context.server().config.limits.max_body_bytes
    if translation.longest_unit > limit:
        raise TooLargeError(
            f"{name} has a text of more than {limit} characters in one piece. Split it, or raise "
            "limits.max_body_bytes."
        )
    context.reserve(translation.characters)
    return AcceptedFile(translation, tuple(warnings), context.record().request_id)


def _safe_name(name: str) -> str:
    # The end of a long name is kept, because that has the suffix.
    return _UNSAFE_IN_NAME.sub("", name)[-_MAX_NAME_CHARACTERS:].strip() or "file"


def models_for(call: Call) -> "Models":
    """Send a file's texts the way that any request's go. It works after the request has ended."""
    from translator_server.files.translation import Models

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

    return Models(route, stream, Deadline(call, stall=None).check)


def shelf() -> "Shelf":
    from translator_server.files.shelf import Shelf

    found: Shelf = current_app.extensions.setdefault("translator_server.shelf", Shelf())
    return found


def is_same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(digest(given), digest(expected))


def warning_report(
    warnings: Sequence[FileWarning], max_bytes: int = _MAX_WARNING_BYTES
) -> ReplyWithFileWarnings:
    """Count all the warnings by code, and list the first of them."""
    if not warnings:
        return {}
    listed = []
    for warning in warnings:
        max_bytes -= len(json.dumps(asdict(warning)))
        if max_bytes < 0:
            break
        listed.append(warning)
    return {"warning_counts": dict(Counter(each.code for each in warnings)), "warnings": listed}


def file_reply(
    data: bytes, name: str, media_type: str, warnings: Sequence[FileWarning]
) -> Response:
    """Send a file for saving. A browser must never run an uploaded page as one of ours."""
    response = send_file(
        io.BytesIO(data), media_type, as_attachment=True, download_name=name, conditional=False
    )
    response.headers["Content-Security-Policy"] = "sandbox"
    response.headers["Cache-Control"] = "no-store"
    if report := warning_report(warnings, _MAX_HEADER_WARNING_BYTES):
        response.headers["X-Translation-Warnings"] = json.dumps(report, default=asdict)
    return response
