"""DeepL's routes for translation memories.

DeepL's clients upload and download without their key, so those two addresses carry a token.
"""

from itertools import islice
from typing import Literal

from flask import Response, request
from pydantic import Field
from typing_extensions import NotRequired

from translator_server.errors import BadRequestError
from translator_server.registry.items import Text
from translator_server.store.database import timestamp
from translator_server.store.memories import KEEP_SECONDS, Memories, State, StoredMemory, no_job
from translator_server.store.memories.tmx import Unit, plain_text
from translator_server.web import context, downloads, uploads
from translator_server.web.bodies import Body, BodyLimit, configured_limit
from translator_server.web.context import caller
from translator_server.web.protocols import deepl
from translator_server.web.protocols.deepl_glossaries import DeepLOwned, Name, ownership
from translator_server.web.wire_protocol import Reply

protocol = deepl.protocol.extension()

_ROOT = "/v3/translation_memories"
# DeepL's clients poll every five seconds, so an upload gives a short import this long to end.
_UPLOAD_WAIT_SECONDS = 3.0


def _store() -> Memories:
    return context.server().store.memories


class DeepLMemory(DeepLOwned):
    translation_memory_id: str
    name: str
    source_language: str
    target_languages: list[str]
    segment_count: int
    creation_time: str


def _described(memory: StoredMemory) -> DeepLMemory:
    summary = _store().file_of(memory.id).summary()
    return {
        **ownership(memory),
        "translation_memory_id": memory.id,
        "name": memory.name,
        "source_language": summary.source,
        "target_languages": summary.targets,
        "segment_count": summary.unit_count,
        "creation_time": memory.created,
    }


class DeepLMemoriesQuery(Body):
    page: int = Field(0, ge=0)
    page_size: int = Field(1000, ge=1)


class DeepLMemories(Reply):
    translation_memories: list[DeepLMemory]
    total_count: int


@protocol.route(f"GET {_ROOT}", "read")
def list_memories(body: DeepLMemoriesQuery) -> DeepLMemories:
    """List the memories."""
    memories = _store().describe_all(caller())
    page = memories[body.page * body.page_size :][: body.page_size]
    return {"translation_memories": list(map(_described, page)), "total_count": len(memories)}


@protocol.route(f"GET {_ROOT}/<memory_id>", "read")
def get_memory(memory_id: str) -> DeepLMemory:
    """Describe a memory."""
    return _described(_store().describe(caller(), memory_id))


@protocol.route(f"DELETE {_ROOT}/<memory_id>", "translate")
def delete_memory(memory_id: str) -> None:
    """Delete a memory."""
    _store().delete(caller(), memory_id)


class DeepLSegmentsQuery(Body):
    page_size: int = Field(50, ge=1, le=1000)
    page_cursor: int = Field(0, ge=0, lt=2**63)
    filter_text: Text = Field("", max_length=1000)
    filter_case_sensitive: bool = False


class DeepLTargetSegment(Reply):
    target_segment_id: str
    target_language: str
    target_text: str


class DeepLSegment(Reply):
    source_segment_id: str
    source_language: str
    source_text: str
    targets: list[DeepLTargetSegment]


class DeepLSegments(Reply):
    segments: list[DeepLSegment]
    segment_count: int
    next_page_cursor: NotRequired[str]


@protocol.route(f"GET {_ROOT}/<memory_id>/segments", "read")
def list_memory_segments(memory_id: str, body: DeepLSegmentsQuery) -> DeepLSegments:
    """Page through a memory."""
    file, any_case = _store().find(caller(), memory_id), not body.filter_case_sensitive
    # One unit more shows whether there is a next page.
    units = file.page(body.page_cursor, body.page_size + 1, body.filter_text, any_case)
    segments = [_segment(*each) for each in islice(units.items(), body.page_size)]
    page: DeepLSegments = {"segments": segments, "segment_count": file.summary().unit_count}
    if len(units) > len(segments):
        page["next_page_cursor"] = segments[-1]["source_segment_id"]
    return page


def _segment(number: int, unit: Unit) -> DeepLSegment:
    source, *targets = unit
    return {
        "source_segment_id": str(number),
        "source_language": source.language,
        "source_text": plain_text(source.xml),
        "targets": [
            {
                "target_segment_id": f"{number}-{target.language}",
                "target_language": target.language,
                "target_text": plain_text(target.xml),
            }
            for target in targets
        ],
    }


class DeepLSourceFile(Body):
    file_name: Name
    content_length: int = Field(ge=1)


class DeepLImportParameters(Body):
    display_name: Name | None = None


class DeepLImportBody(Body):
    source_file: DeepLSourceFile
    parameters: DeepLImportParameters | None = None


class DeepLMemoryJobHandle(Reply):
    job_id: str
    upload_url: NotRequired[str]
    expires_at: NotRequired[str]
    parameters: NotRequired[dict[str, str]]


@protocol.route(
    f"POST {_ROOT}/import",
    "translate",
    example={"source_file": {"file_name": "shop.tmx", "content_length": 1000}},
    status=202,
)
def import_memory(body: DeepLImportBody) -> DeepLMemoryJobHandle:
    """Get an address to upload a TMX file to."""
    _tmx_limit().check(body.source_file.content_length)
    name = (body.parameters and body.parameters.display_name) or body.source_file.file_name
    job_id, token = _store().begin_import(caller(), name, body.source_file.content_length)
    link = downloads.link_to("deepl_upload_memory", token=token)
    return {"job_id": job_id, "upload_url": link, "expires_at": timestamp(KEEP_SECONDS)}


def _tmx_limit() -> BodyLimit:
    return configured_limit("max_tmx_bytes", _store().folder)


def _limit_for_token() -> BodyLimit:
    _store().check_token((request.view_args or {})["token"])
    return _tmx_limit()


@protocol.route(f"PUT {_ROOT}/upload/<token>", "link", body_limit=_limit_for_token)
def upload_memory(token: str) -> None:
    """Upload a TMX file as the body, once."""
    memory = _store().awaited(token)
    if context.service().caller_named(memory.owner) is None:
        raise no_job()
    if request.content_length != memory.bytes:
        raise BadRequestError(f"The body should have the import's content_length, {memory.bytes}.")
    _store().receive(memory, request.stream).join(_UPLOAD_WAIT_SECONDS)


@protocol.route(f"POST {_ROOT}/<memory_id>/export", "translate", status=202)
def export_memory(memory_id: str) -> DeepLMemoryJobHandle:
    """Export a memory."""
    job_id = _store().begin_export(caller(), memory_id)
    return {"job_id": job_id, "parameters": {"translation_memory_id": memory_id}}


@protocol.route(f"GET {_ROOT}/download/<token>", "link", reply=bytes)
def download_memory(token: str) -> Response:
    """Fetch an exported memory, as TMX."""
    memory_id, exporter_name = _store().export_job(token)
    # The link ends with its key, and with that key's right to the memory.
    if (exporter := context.service().caller_named(exporter_name)) is None:
        raise no_job()
    memory = _store().describe(exporter, memory_id)
    name = uploads.safe_name(memory.name.removesuffix(".tmx") + ".tmx")
    chunks = map(str.encode, _store().file_of(memory.id).as_tmx())
    return downloads.file_reply(chunks, name, "application/x-tmx+xml")


JobOperation = Literal["import", "export"]


class DeepLMemoryJobResult(Reply):
    status: State
    translation_memory_id: NotRequired[str]
    skipped_segment_count: NotRequired[int]
    download_url: NotRequired[str]
    error: NotRequired[dict[Literal["message"], str]]


class DeepLMemoryJob(Reply):
    job_id: str
    operation: JobOperation
    parameters: dict[str, str]
    results: list[DeepLMemoryJobResult]


@protocol.route(f"GET {_ROOT}/jobs/<job_id>", "read")
def get_memory_job(job_id: str) -> DeepLMemoryJob:
    """An import's or an export's status."""
    result: DeepLMemoryJobResult = {"status": "completed"}
    operation: JobOperation
    if memory := _store().import_job(caller(), job_id):
        operation, parameters = "import", {"display_name": memory.name}
        result["status"] = memory.state
        if memory.state == "completed":
            result["translation_memory_id"] = memory.id
            result["skipped_segment_count"] = memory.skipped
        elif memory.state == "failed":
            result["error"] = {"message": memory.error}
    else:
        memory_id, exporter_name = _store().export_job(job_id)
        if not caller().may_use(exporter_name):
            raise no_job()
        # The file is written as it is fetched, so an export is complete from its start.
        operation, parameters = "export", {"translation_memory_id": memory_id}
        result["download_url"] = downloads.link_to("deepl_download_memory", token=job_id)
    return {"job_id": job_id, "operation": operation, "parameters": parameters, "results": [result]}
