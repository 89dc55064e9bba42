"""DeepL's routes for translation memories.

DeepL's clients upload and download without their key, so those two addresses carry a token.
"""

from dataclasses import replace
from itertools import islice
from typing import Literal

from flask import Blueprint, Response, jsonify, request
from pydantic import Field
from typing_extensions import NotRequired

from translator_server.errors import BadRequestError
from translator_server.registry.items import Text, validated
from translator_server.store.database import timestamp
from translator_server.store.memories import KEEP_SECONDS, Memories, State, StoredMemory, no_job
from translator_server.store.memories.tmx import Unit, plain_text
from translator_server.web import context, uploads
from translator_server.web.access import access
from translator_server.web.bodies import Body, BodyLimit, body_limit, fields
from translator_server.web.context import caller
from translator_server.web.protocols import deepl
from translator_server.web.protocols.deepl_glossaries import Name
from translator_server.web.wire_protocol import Reply, documented, path_parameter

routes = Blueprint("deepl_memories", __name__)
PROTOCOL = replace(deepl.PROTOCOL, blueprint=routes)

_ROOT = "/v3/translation_memories"
_ID_IN_PATH = (path_parameter("memory_id"),)
_TOKEN_IN_PATH = (path_parameter("token"),)
# DeepL's clients poll every five seconds, so an upload gives a short import this long to end.
_UPLOAD_WAIT_SECONDS = 3.0


def _store() -> Memories:
    return context.server().store.memories


class DeepLMemory(Reply):
    translation_memory_id: str
    name: str
    source_language: str
    target_languages: list[str]
    segment_count: int
    creation_time: str
    shared: NotRequired[bool]
    owner: NotRequired[str]


def _described(memory: StoredMemory) -> DeepLMemory:
    summary = _store().file_of(memory.id).summary()
    described: DeepLMemory = {
        "translation_memory_id": memory.id,
        "name": memory.name,
        "source_language": summary.source,
        "target_languages": summary.targets,
        "segment_count": summary.unit_count,
        "creation_time": memory.created,
    }
    if caller().is_admin:
        described["owner"] = memory.owner
    if memory.is_shared:
        described["shared"] = True
    return described


class DeepLMemoriesQuery(Body):
    page: int = Field(0, ge=0)
    page_size: int = Field(1000, ge=1)


class DeepLMemories(Reply):
    translation_memories: list[DeepLMemory]
    total_count: int


@routes.get(_ROOT)
@access("read")
@documented("List the memories", fields=DeepLMemoriesQuery, reply=DeepLMemories)
def list_memories() -> Response:
    query = validated(DeepLMemoriesQuery, fields())
    memories = _store().describe_all(caller())
    page = memories[query.page * query.page_size :][: query.page_size]
    return jsonify(translation_memories=list(map(_described, page)), total_count=len(memories))


@routes.get(f"{_ROOT}/<memory_id>")
@access("read")
@documented("Describe a memory", parameters=_ID_IN_PATH, reply=DeepLMemory)
def get_memory(memory_id: str) -> Response:
    return jsonify(_described(_store().describe(caller(), memory_id)))


@routes.delete(f"{_ROOT}/<memory_id>")
@access("translate")
@documented("Delete a memory", parameters=_ID_IN_PATH, status=204)
def delete_memory(memory_id: str) -> Response:
    _store().delete(caller(), memory_id)
    return Response(status=204)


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


@routes.get(f"{_ROOT}/<memory_id>/segments")
@access("read")
@documented(
    "Page through a memory", parameters=_ID_IN_PATH, fields=DeepLSegmentsQuery, reply=DeepLSegments
)
def list_memory_segments(memory_id: str) -> Response:
    query = validated(DeepLSegmentsQuery, fields())
    file, any_case = _store().find(caller(), memory_id), not query.filter_case_sensitive
    # One unit more shows whether there is a next page.
    units = file.page(query.page_cursor, query.page_size + 1, query.filter_text, any_case)
    segments = [_segment(*each) for each in islice(units.items(), query.page_size)]
    page: DeepLSegments = {"segments": segments, "segment_count": file.summary().unit_count}
    if len(units) > len(segments):
        page["next_page_cursor"] = segments[-1]["source_segment_id"]
    return jsonify(page)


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


@routes.post(f"{_ROOT}/import")
@access("translate")
@documented(
    "Get an address to upload a TMX file to",
    fields=DeepLImportBody,
    example={"source_file": {"file_name": "shop.tmx", "content_length": 1000}},
    reply=DeepLMemoryJobHandle,
    status=202,
)
def import_memory() -> tuple[Response, int]:
    body = validated(DeepLImportBody, fields())
    _tmx_limit().check(body.source_file.content_length)
    name = (body.parameters and body.parameters.display_name) or body.source_file.file_name
    job_id, token = _store().begin_import(caller(), name, body.source_file.content_length)
    link = uploads.link_to(".upload_memory", token=token)
    return jsonify(job_id=job_id, upload_url=link, expires_at=timestamp(KEEP_SECONDS)), 202


def _tmx_limit() -> BodyLimit:
    return BodyLimit(context.server().config.limits.max_tmx_bytes, "max_tmx_bytes", _store().folder)


def _limit_for_token() -> BodyLimit:
    _store().check_token((request.view_args or {})["token"])
    return _tmx_limit()


@routes.put(f"{_ROOT}/upload/<token>")
@access("link")
@body_limit(_limit_for_token)
@documented("Upload a TMX file as the body, once", parameters=_TOKEN_IN_PATH, status=204)
def upload_memory(token: str) -> Response:
    memory = _store().awaited(token)
    if context.service().caller_named(memory.owner) is None:
        raise no_job()
    if request.content_length != memory.bytes:
        raise BadRequestError(f"The body should have the import's content_length, {memory.bytes}.")
    _store().receive(memory, request.stream).join(_UPLOAD_WAIT_SECONDS)
    return Response(status=204)


@routes.post(f"{_ROOT}/<memory_id>/export")
@access("translate")
@documented("Export a memory", parameters=_ID_IN_PATH, reply=DeepLMemoryJobHandle, status=202)
def export_memory(memory_id: str) -> tuple[Response, int]:
    job_id = _store().begin_export(caller(), memory_id)
    return jsonify(job_id=job_id, parameters={"translation_memory_id": memory_id}), 202


@routes.get(f"{_ROOT}/download/<token>")
@access("link")
@documented("Fetch an exported memory, as TMX", parameters=_TOKEN_IN_PATH, reply=bytes)
def download_memory(token: str) -> Response:
    memory_id, exporter_name = _store().export_job(token)
    # The link ends with its key, and with that key's right to the memory.
    if (exporter := context.service().caller_named(exporter_name)) is None:
        raise no_job()
    memory = _store().describe(exporter, memory_id)
    name = uploads.safe_name(memory.name.removesuffix(".tmx") + ".tmx")
    response = uploads.file_reply(b"", name, "application/x-tmx+xml", ())
    response.response = map(str.encode, _store().file_of(memory.id).as_tmx())
    del response.headers["Content-Length"]
    return response


class DeepLMemoryJobResult(Reply):
    status: State
    translation_memory_id: NotRequired[str]
    skipped_segment_count: NotRequired[int]
    download_url: NotRequired[str]
    error: NotRequired[dict[Literal["message"], str]]


class DeepLMemoryJob(Reply):
    job_id: str
    operation: Literal["import", "export"]
    parameters: dict[str, str]
    results: list[DeepLMemoryJobResult]


@routes.get(f"{_ROOT}/jobs/<job_id>")
@access("read")
@documented(
    "An import's or an export's status",
    parameters=(path_parameter("job_id"),),
    reply=DeepLMemoryJob,
)
def get_memory_job(job_id: str) -> Response:
    result: DeepLMemoryJobResult = {"status": "completed"}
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
        result["download_url"] = uploads.link_to(".download_memory", token=job_id)
    return jsonify(job_id=job_id, operation=operation, parameters=parameters, results=[result])
