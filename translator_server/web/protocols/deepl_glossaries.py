"""DeepL's routes for glossaries. Both versions share one store.

In version 2, a glossary has one language pair and cannot be edited. In version 3, it has a
dictionary for each of its pairs.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal

from flask import Blueprint, Response, jsonify
from pydantic import AfterValidator, BeforeValidator, Field
from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.errors import BadRequestError
from translator_server.glossary import Pair
from translator_server.languages.codes import base_language, is_one_language, normalise
from translator_server.registry.items import Text, validated
from translator_server.store.entries import (
    CONTROL,
    MAX_ENTRIES,
    MAX_TERM_BYTES,
    EntriesFormat,
    read_entries,
    too_many_entries,
)
from translator_server.store.glossaries import (
    MAX_DICTIONARIES,
    Description,
    Dictionaries,
    Glossaries,
)
from translator_server.text.encoding import decode
from translator_server.web import context
from translator_server.web.access import access
from translator_server.web.bodies import Body, Code, fields
from translator_server.web.context import caller
from translator_server.web.forms import Upload
from translator_server.web.protocols import deepl
from translator_server.web.wire_protocol import Reply, documented, path_parameter

routes = Blueprint("deepl_glossaries", __name__)
PROTOCOL = replace(deepl.PROTOCOL, blueprint=routes)

_IN_PATH = (path_parameter("glossary_id"),)
_TSV = "text/tab-separated-values"
# Matches how a form names a dictionary's field, such as `dictionaries[0].source_lang`.
_DICTIONARY_FIELD = re.compile(r"dictionaries\[([0-9]{1,6})\]\.(\w+)")
_EXAMPLE = {"source_lang": "en", "target_lang": "de", "entries": "cart\tWarenkorb"}


def _store() -> Glossaries:
    return context.server().store.glossaries


def _language(code: str) -> str:
    if not is_one_language(code):
        raise ValueError("should be a language's code, such as en")
    return normalise(code)


def _name(name: str) -> str:
    if not name.strip() or CONTROL.search(name) or len(name.encode()) > MAX_TERM_BYTES:
        raise ValueError(f"should be one line of 1 to {MAX_TERM_BYTES} bytes")
    return name


def _text_of_file(value: object) -> object:
    return decode(value.data) if isinstance(value, Upload) else value


Language = Annotated[Code, AfterValidator(_language)]
Name = Annotated[Text, AfterValidator(_name)]


class DeepLPair(Body):
    source_lang: Language
    target_lang: Language

    @property
    def pair(self) -> Pair:
        return self.source_lang, self.target_lang


class DeepLDictionaryBody(DeepLPair):
    """In a multipart form, `entries` may be a file."""

    entries: Annotated[Text, BeforeValidator(_text_of_file)]
    entries_format: Annotated[EntriesFormat, AnyCase] = "tsv"


def _read(sent: Iterable[DeepLDictionaryBody]) -> Dictionaries:
    dictionaries: dict[Pair, dict[str, str]] = {}
    for each in sent:
        if each.source_lang == each.target_lang:
            raise BadRequestError("source_lang and target_lang should be different languages.")
        if each.pair in dictionaries:
            raise BadRequestError(f"Two dictionaries are for {' -> '.join(each.pair)}. Join them.")
        dictionaries[each.pair] = read_entries(each.entries, each.entries_format, each.pair)
        if sum(map(len, dictionaries.values())) > MAX_ENTRIES:
            raise too_many_entries()
    return dictionaries


class DeepLLanguagePair(Reply):
    source_lang: str
    target_lang: str


class DeepLDictionary(DeepLLanguagePair):
    entry_count: int


def _codes(pair: Pair) -> DeepLLanguagePair:
    return {"source_lang": pair[0].lower(), "target_lang": pair[1].lower()}


def _dictionary(pair: Pair, entry_count: int) -> DeepLDictionary:
    return {**_codes(pair), "entry_count": entry_count}


def _created(glossary: object) -> Response:
    response = jsonify(glossary)
    response.status_code = 201
    return response


class DeepLGlossaryPairs(Reply):
    supported_languages: list[DeepLLanguagePair]


@routes.get("/v2/glossary-language-pairs")
@access("read")
@documented("List the served pairs, without their regions", reply=DeepLGlossaryPairs)
def glossary_pairs() -> Response:
    pairs = {
        (base_language(source), base_language(target))
        for source, targets in context.server().served_pairs().items()
        for target in targets
    }
    listed = [_codes(pair) for pair in sorted(pairs) if pair[0] != pair[1]]
    return jsonify(supported_languages=listed)


# Version 2.


class DeepLGlossaryBody(DeepLDictionaryBody):
    name: Name


class DeepLGlossary(DeepLDictionary):
    glossary_id: str
    name: str
    ready: bool
    creation_time: str


class DeepLGlossaries(Reply):
    glossaries: list[DeepLGlossary]


def _only_pair(description: Description) -> Pair:
    if len(description.entry_counts) != 1:
        raise BadRequestError(
            f"The glossary has {len(description.entry_counts)} language pairs, and this route "
            "takes one. Use /v3/glossaries."
        )
    return next(iter(description.entry_counts))


def _glossary(description: Description) -> DeepLGlossary:
    pair = _only_pair(description)
    return {
        **_dictionary(pair, description.entry_counts[pair]),
        "glossary_id": description.id,
        "name": description.name,
        "ready": True,
        "creation_time": description.created,
    }


@routes.post("/v2/glossaries")
@access("translate")
@documented(
    "Store a glossary for one pair",
    fields=DeepLGlossaryBody,
    example={"name": "Shop", **_EXAMPLE},
    reply=DeepLGlossary,
    status=201,
)
def create_glossary() -> Response:
    body = validated(DeepLGlossaryBody, fields())
    return _created(_glossary(_store().create(caller(), body.name, _read([body]))))


@routes.get("/v2/glossaries")
@access("read")
@documented("List the glossaries that have one pair", reply=DeepLGlossaries)
def list_glossaries() -> Response:
    found = _store().describe_all(caller())
    return jsonify(glossaries=[_glossary(each) for each in found if len(each.entry_counts) == 1])


@routes.get("/v2/glossaries/<glossary_id>")
@access("read")
@documented("Describe a glossary that has one pair", parameters=_IN_PATH, reply=DeepLGlossary)
def get_glossary(glossary_id: str) -> Response:
    return jsonify(_glossary(_store().describe(caller(), glossary_id)))


@routes.get("/v2/glossaries/<glossary_id>/entries")
@access("read")
@documented("A glossary's entries, as TSV", parameters=_IN_PATH, reply=str, text_type=_TSV)
def get_glossary_entries(glossary_id: str) -> Response:
    pair = _only_pair(_store().describe(caller(), glossary_id))
    return Response(_store().entries(caller(), glossary_id, pair), mimetype=_TSV)


@routes.delete("/v2/glossaries/<glossary_id>")
@access("translate")
@documented("Delete a glossary", parameters=_IN_PATH, status=204)
def delete_glossary(glossary_id: str) -> Response:
    _store().delete(caller(), glossary_id)
    return Response(status=204)


# Version 3.

DictionaryBodies = Annotated[
    list[DeepLDictionaryBody], Field(max_length=MAX_DICTIONARIES, fail_fast=True)
]


class DeepLMultilingualBody(Body):
    name: Name
    dictionaries: Annotated[DictionaryBodies, Field(min_length=1)]


class DeepLMultilingualChanges(Body):
    """The entries are added to those that the glossary has."""

    name: Name | None = None
    dictionaries: DictionaryBodies = []  # noqa: RUF012


class DeepLMultilingual(Reply):
    glossary_id: str
    name: str
    dictionaries: list[DeepLDictionary]
    creation_time: str
    revision: str
    shared: NotRequired[bool]
    owner: NotRequired[str]


class DeepLMultilinguals(Reply):
    glossaries: list[DeepLMultilingual]


class DeepLEntries(DeepLLanguagePair):
    entries: str
    entries_format: Literal["tsv"]


class DeepLDictionaryEntries(Reply):
    dictionaries: list[DeepLEntries]


def _fields_with_dictionaries() -> dict[str, Any]:
    """Some of DeepL's libraries send a form, in which the list of dictionaries is flattened."""
    dictionaries: dict[str, dict[str, object]] = {}
    for name, value in fields().items():
        if flattened := _DICTIONARY_FIELD.fullmatch(name):
            dictionaries.setdefault(flattened[1], {})[flattened[2]] = value
    return fields() | {"dictionaries": list(dictionaries.values())} if dictionaries else fields()


def _multilingual(description: Description) -> DeepLMultilingual:
    glossary: DeepLMultilingual = {
        "glossary_id": description.id,
        "name": description.name,
        "dictionaries": [_dictionary(*each) for each in description.entry_counts.items()],
        "creation_time": description.created,
        "revision": description.revision,
    }
    if caller().is_admin:
        glossary["owner"] = description.owner
    if description.is_shared:
        glossary["shared"] = True
    return glossary


@routes.post("/v3/glossaries")
@access("translate")
@documented(
    "Store a glossary, with a dictionary for each pair",
    fields=DeepLMultilingualBody,
    example={"name": "Shop", "dictionaries": [_EXAMPLE]},
    reply=DeepLMultilingual,
    status=201,
)
def create_multilingual_glossary() -> Response:
    body = validated(DeepLMultilingualBody, _fields_with_dictionaries())
    return _created(_multilingual(_store().create(caller(), body.name, _read(body.dictionaries))))


@routes.get("/v3/glossaries")
@access("read")
@documented("List the glossaries", reply=DeepLMultilinguals)
def list_multilingual_glossaries() -> Response:
    return jsonify(glossaries=list(map(_multilingual, _store().describe_all(caller()))))


@routes.get("/v3/glossaries/<glossary_id>")
@access("read")
@documented("Describe a glossary", parameters=_IN_PATH, reply=DeepLMultilingual)
def get_multilingual_glossary(glossary_id: str) -> Response:
    return jsonify(_multilingual(_store().describe(caller(), glossary_id)))


@routes.patch("/v3/glossaries/<glossary_id>")
@access("translate")
@documented(
    "Rename a glossary, or add entries to it",
    parameters=_IN_PATH,
    fields=DeepLMultilingualChanges,
    reply=DeepLMultilingual,
)
def update_multilingual_glossary(glossary_id: str) -> Response:
    body = validated(DeepLMultilingualChanges, _fields_with_dictionaries())
    if not body.name and not body.dictionaries:
        raise BadRequestError("Send a new name, or dictionaries with the entries to add.")
    updated = _store().update(caller(), glossary_id, body.name, _read(body.dictionaries))
    return jsonify(_multilingual(updated))


@routes.delete("/v3/glossaries/<glossary_id>")
@access("translate")
@documented("Delete a glossary", parameters=_IN_PATH, status=204)
def delete_multilingual_glossary(glossary_id: str) -> Response:
    return delete_glossary(glossary_id)


@routes.get("/v3/glossaries/<glossary_id>/entries")
@access("read")
@documented(
    "A dictionary's entries", parameters=_IN_PATH, fields=DeepLPair, reply=DeepLDictionaryEntries
)
def get_dictionary_entries(glossary_id: str) -> Response:
    pair = validated(DeepLPair, fields()).pair
    tsv = _store().entries(caller(), glossary_id, pair)
    entries: DeepLEntries = {**_codes(pair), "entries": tsv, "entries_format": "tsv"}
    return jsonify(dictionaries=[entries])


class DeepLReplacementBody(DeepLDictionaryBody):
    """`name` renames the glossary in the same step. A `revision` that is out of date gets 409."""

    name: Name | None = None
    revision: Code | None = None


@routes.put("/v3/glossaries/<glossary_id>/dictionaries")
@access("translate")
@documented(
    "Replace a dictionary, or add one",
    parameters=_IN_PATH,
    fields=DeepLReplacementBody,
    example=_EXAMPLE,
    reply=DeepLDictionary,
)
def replace_dictionary(glossary_id: str) -> Response:
    body = validated(DeepLReplacementBody, fields())
    dictionaries = _read([body])
    _store().replace(caller(), glossary_id, dictionaries, body.name, body.revision)
    return jsonify(_dictionary(body.pair, len(dictionaries[body.pair])))


@routes.delete("/v3/glossaries/<glossary_id>/dictionaries")
@access("translate")
@documented("Delete a dictionary", parameters=_IN_PATH, fields=DeepLPair, status=204)
def delete_dictionary(glossary_id: str) -> Response:
    _store().delete_dictionary(caller(), glossary_id, validated(DeepLPair, fields()).pair)
    return Response(status=204)
