"""DeepL's routes for glossaries. Both versions share one store.

In version 2, a glossary has one language pair and cannot be edited. In version 3, it has a
dictionary for each of its pairs.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from flask import Response
from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.errors import BadRequestError
from translator_server.glossary import Pair
from translator_server.languages.codes import base_language, is_one_language, normalise
from translator_server.registry.items import Text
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
from translator_server.web.bodies import Body, Code
from translator_server.web.context import caller
from translator_server.web.forms import Upload
from translator_server.web.protocols import deepl
from translator_server.web.wire_protocol import Reply

protocol = deepl.protocol.extension()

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


class DeepLGlossaryPairs(Reply):
    supported_languages: list[DeepLLanguagePair]


@protocol.route("GET /v2/glossary-language-pairs", "read")
def glossary_pairs() -> DeepLGlossaryPairs:
    """List the served pairs, without their regions."""
    pairs = {
        (base_language(source), base_language(target))
        for source, targets in context.server().served_pairs().items()
        for target in targets
    }
    listed = [_codes(pair) for pair in sorted(pairs) if pair[0] != pair[1]]
    return {"supported_languages": listed}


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


@protocol.route(
    "POST /v2/glossaries", "translate", example={"name": "Shop", **_EXAMPLE}, status=201
)
def create_glossary(body: DeepLGlossaryBody) -> DeepLGlossary:
    """Store a glossary for one pair."""
    return _glossary(_store().create(caller(), body.name, _read([body])))


@protocol.route("GET /v2/glossaries", "read")
def list_glossaries() -> DeepLGlossaries:
    """List the glossaries that have one pair."""
    found = _store().describe_all(caller())
    return {"glossaries": [_glossary(each) for each in found if len(each.entry_counts) == 1]}


@protocol.route("GET /v2/glossaries/<glossary_id>", "read")
def get_glossary(glossary_id: str) -> DeepLGlossary:
    """Describe a glossary that has one pair."""
    return _glossary(_store().describe(caller(), glossary_id))


@protocol.route("GET /v2/glossaries/<glossary_id>/entries", "read", reply=str, text_type=_TSV)
def get_glossary_entries(glossary_id: str) -> Response:
    """A glossary's entries, as TSV."""
    pair = _only_pair(_store().describe(caller(), glossary_id))
    return Response(_store().entries(caller(), glossary_id, pair), mimetype=_TSV)


@protocol.route("DELETE /v2/glossaries/<glossary_id>", "translate")
def delete_glossary(glossary_id: str) -> None:
    """Delete a glossary."""
    _store().delete(caller(), glossary_id)


# Version 3.

DictionaryBodies = Annotated[
    list[DeepLDictionaryBody], Field(max_length=MAX_DICTIONARIES, fail_fast=True)
]


class DeepLMultilingualChanges(Body):
    """The entries are added to those that the glossary has."""

    name: Name | None = None
    dictionaries: DictionaryBodies = []  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _unflatten(cls, sent: dict[str, Any]) -> dict[str, Any]:
        """Some of DeepL's libraries send a form, in which the list of dictionaries is flattened."""
        dictionaries: dict[str, dict[str, object]] = {}
        for name, value in sent.items():
            if flattened := _DICTIONARY_FIELD.fullmatch(name):
                dictionaries.setdefault(flattened[1], {})[flattened[2]] = value
        return sent | {"dictionaries": list(dictionaries.values())} if dictionaries else sent


class DeepLMultilingualBody(DeepLMultilingualChanges):
    name: Name
    dictionaries: Annotated[DictionaryBodies, Field(min_length=1)]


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


@protocol.route(
    "POST /v3/glossaries",
    "translate",
    example={"name": "Shop", "dictionaries": [_EXAMPLE]},
    status=201,
)
def create_multilingual_glossary(body: DeepLMultilingualBody) -> DeepLMultilingual:
    """Store a glossary, with a dictionary for each pair."""
    return _multilingual(_store().create(caller(), body.name, _read(body.dictionaries)))


@protocol.route("GET /v3/glossaries", "read")
def list_multilingual_glossaries() -> DeepLMultilinguals:
    """List the glossaries."""
    return {"glossaries": list(map(_multilingual, _store().describe_all(caller())))}


@protocol.route("GET /v3/glossaries/<glossary_id>", "read")
def get_multilingual_glossary(glossary_id: str) -> DeepLMultilingual:
    """Describe a glossary."""
    return _multilingual(_store().describe(caller(), glossary_id))


@protocol.route("PATCH /v3/glossaries/<glossary_id>", "translate")
def update_multilingual_glossary(
    glossary_id: str, body: DeepLMultilingualChanges
) -> DeepLMultilingual:
    """Rename a glossary, or add entries to it."""
    if not body.name and not body.dictionaries:
        raise BadRequestError("Send a new name, or dictionaries with the entries to add.")
    updated = _store().update(caller(), glossary_id, body.name, _read(body.dictionaries))
    return _multilingual(updated)


@protocol.route("DELETE /v3/glossaries/<glossary_id>", "translate")
def delete_multilingual_glossary(glossary_id: str) -> None:
    """Delete a glossary."""
    delete_glossary(glossary_id)


@protocol.route("GET /v3/glossaries/<glossary_id>/entries", "read")
def get_dictionary_entries(glossary_id: str, body: DeepLPair) -> DeepLDictionaryEntries:
    """A dictionary's entries."""
    pair = body.pair
    tsv = _store().entries(caller(), glossary_id, pair)
    entries: DeepLEntries = {**_codes(pair), "entries": tsv, "entries_format": "tsv"}
    return {"dictionaries": [entries]}


class DeepLReplacementBody(DeepLDictionaryBody):
    """`name` renames the glossary in the same step. A `revision` that is out of date gets 409."""

    name: Name | None = None
    revision: Code | None = None


@protocol.route("PUT /v3/glossaries/<glossary_id>/dictionaries", "translate", example=_EXAMPLE)
def replace_dictionary(glossary_id: str, body: DeepLReplacementBody) -> DeepLDictionary:
    """Replace a dictionary, or add one."""
    dictionaries = _read([body])
    _store().replace(caller(), glossary_id, dictionaries, body.name, body.revision)
    return _dictionary(body.pair, len(dictionaries[body.pair]))


@protocol.route("DELETE /v3/glossaries/<glossary_id>/dictionaries", "translate")
def delete_dictionary(glossary_id: str, body: DeepLPair) -> None:
    """Delete a dictionary."""
    _store().delete_dictionary(caller(), glossary_id, body.pair)
