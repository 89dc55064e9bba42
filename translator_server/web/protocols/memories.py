"""Our own routes for memories, beside DeepL's, and the admin's route for sharing."""

from contextlib import suppress
from typing import Annotated

from flask import request
from pydantic import AfterValidator, Field, RootModel

from translator_server.errors import BadRequestError, NotFoundError
from translator_server.pipeline.memory.matching import MAX_CHARACTERS
from translator_server.registry.items import MAX_ITEMS, Text, validated
from translator_server.store.memories.tmx import Variant, as_xml
from translator_server.text.escaping import NOT_IN_XML
from translator_server.web.bodies import Body, json_body
from translator_server.web.context import caller, server
from translator_server.web.protocols import opennmt
from translator_server.web.protocols.deepl_glossaries import Language, Name
from translator_server.web.wire_protocol import Reply

protocol = opennmt.protocol.extension(has_legacy_status=False)


class MemoryBody(Body):
    name: Name


class NewMemory(Reply):
    memory_id: str


@protocol.route("POST /memories", "translate", example={"name": "Shop"}, status=201)
def create_memory(body: MemoryBody) -> NewMemory:
    """Make an empty memory."""
    return {"memory_id": server().store.memories.create(caller(), body.name)}


def _storable(text: str) -> str:
    if not text.strip() or NOT_IN_XML.search(text) or len(as_xml(text)) > MAX_CHARACTERS:
        raise ValueError(f"should have 1 to {MAX_CHARACTERS} characters, and no control character")
    return text


class MemoryPair(Body):
    source: Language
    target: Language
    src: Annotated[Text, AfterValidator(_storable)]
    tgt: Annotated[Text, AfterValidator(_storable)]

    def variants(self) -> tuple[Variant, Variant]:
        if self.source == self.target:
            raise BadRequestError("source and target should be different languages.")
        source = Variant(self.source.lower(), as_xml(self.src), is_source=True)
        return source, Variant(self.target.lower(), as_xml(self.tgt), is_source=False)


class MemoryPairs(RootModel[list[MemoryPair]]):
    root: Annotated[list[MemoryPair], Field(max_length=MAX_ITEMS, fail_fast=True)]


@protocol.route(
    "POST /memories/<memory_id>/segments",
    "translate",
    example=[{"source": "en", "target": "de", "src": "Hello.", "tgt": "Guten Tag."}],
    json_body=list[MemoryPair] | MemoryPair,
)
def correct_memory(memory_id: str) -> opennmt.Ok:
    """Add pairs to a memory, or correct them."""
    sent = json_body()
    pairs = validated(MemoryPairs, [sent] if isinstance(sent, dict) else sent).root
    server().store.memories.correct(caller(), memory_id, [pair.variants() for pair in pairs])
    return {"status": "ok"}


@protocol.route("POST DELETE /share/<shared_id>", "admin")
def share(shared_id: str) -> opennmt.Ok:
    """Let every key use a glossary or a memory or, with DELETE, only its owner."""
    for kind in (server().store.glossaries, server().store.memories):
        with suppress(NotFoundError):
            kind.share(shared_id, is_shared=request.method == "POST")
            return {"status": "ok"}
    raise NotFoundError(
        "There is no such glossary or memory. See /v3/glossaries and /v3/translation_memories."
    )
