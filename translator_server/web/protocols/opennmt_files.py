"""Our own route for files, which answers with the translated file."""

from typing import Annotated

from flask import Response
from pydantic import BeforeValidator, Field, Json

from translator_server.glossary import Glossary
from translator_server.messages import Item
from translator_server.registry.items import MAX_GLOSSARY_TERMS, Steering, Text, model_reference
from translator_server.web import downloads, uploads
from translator_server.web.bodies import Code
from translator_server.web.protocols import opennmt

protocol = opennmt.protocol.extension(has_legacy_status=False)


class FileBody(uploads.UploadBody, Steering):
    source: Code | None = None
    target: Code | None = None
    id: Annotated[int | str, BeforeValidator(model_reference)] | None = None
    glossary: Json[Annotated[dict[Text, Text], Field(max_length=MAX_GLOSSARY_TERMS)]] | None = None


@protocol.route("POST /translate_file", "translate", body_limit="max_file_bytes", reply=bytes)
def translate_file(body: FileBody) -> Response:
    """Translate a file."""
    glossaries = (Glossary(body.glossary),) if body.glossary else ()
    options = Item("", body.id, body.source, body.target, glossaries=glossaries, **body.steering())
    upload = uploads.receive(body, options)
    translated = upload.translate()
    name, media_type = upload.translated_name, upload.translation.kind.media_type
    return downloads.file_reply([translated.data], name, media_type, translated.warnings)
