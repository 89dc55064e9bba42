"""DeepL's routes for glossaries, in version 3. A glossary has a dictionary for each pair."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.errors import BadRequestError
from translator_server.glossary import Pair
from translator_server.languages.codes import is_one_language, normalise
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
from translator_server.store.ownership import Owned
from translator_server.text.encoding import decode
from translator_server.web import context
from translator_server.web.bodies import Body, Code
from translator_server.web.context import caller
from translator_server.web.forms import Upload
from translator_server.web.protocols import deepl
from translator_server.web.wire_protocol import Reply

protocol = deepl.protocol.extension()

# Matches how a form names a dictionary's field, such as `dictionaries[0].source_lang`.
_DICTIONARY_FIELD = re.compile(r"dictionaries\[([0-9]{1,6})\]\.(\w+)")
EXAMPLE = {"source_lang": "en", "target_lang": "de", "entries": "cart\tWarenkorb"}


def glossaries() -> Glossaries:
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


def read_dictionaries(sent: Iterable[DeepLDictionaryBody]) -> Dictionaries:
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


def codes(pair: Pair) -> DeepLLanguagePair:
    return {"source_lang": pair[0].lower(), "target_lang": pair[1].lower()}


def dictionary(pair: Pair, entry_count: int) -> DeepLDictionary:
    return {**codes(pair), "entry_count": entry_count}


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


class DeepLOwned(Reply):
    shared: NotRequired[bool]
    owner: NotRequired[str]


def ownership(owned: Owned) -> DeepLOwned:
    keys: DeepLOwned = {"shared": True} if owned.is_shared else {}
    return {**keys, "owner": owned.owner} if caller().is_admin else keys


class DeepLMultilingual(DeepLOwned):
    glossary_id: str
    name: str
    dictionaries: list[DeepLDictionary]
    creation_time: str
    revision: str


class DeepLMultilinguals(Reply):
    glossaries: list[DeepLMultilingual]


class DeepLEntries(DeepLLanguagePair):
    entries: str
    entries_format: Literal["tsv"]


class DeepLDictionaryEntries(Reply):
    dictionaries: list[DeepLEntries]


def _multilingual(description: Description) -> DeepLMultilingual:
    return {
        **ownership(description),
        "glossary_id": description.id,
        "name": description.name,
        "dictionaries": [dictionary(*each) for each in description.entry_counts.items()],
        "creation_time": description.created,
        "revision": description.revision,
    }


@protocol.route(
    "POST /v3/glossaries",
    "translate",
    example={"name": "Shop", "dictionaries": [EXAMPLE]},
    status=201,
)
def create_multilingual_glossary(body: DeepLMultilingualBody) -> DeepLMultilingual:
    """Store a glossary, with a dictionary for each pair."""
    return _multilingual(
        glossaries().create(caller(), body.name, read_dictionaries(body.dictionaries))
    )


@protocol.route("GET /v3/glossaries", "read")
def list_multilingual_glossaries() -> DeepLMultilinguals:
    """List the glossaries."""
    return {"glossaries": list(map(_multilingual, glossaries().describe_all(caller())))}


@protocol.route("GET /v3/glossaries/<glossary_id>", "read")
def get_multilingual_glossary(glossary_id: str) -> DeepLMultilingual:
    """Describe a glossary."""
    return _multilingual(glossaries().describe(caller(), glossary_id))


@protocol.route("PATCH /v3/glossaries/<glossary_id>", "translate")
def update_multilingual_glossary(
    glossary_id: str, body: DeepLMultilingualChanges
) -> DeepLMultilingual:
    """Rename a glossary, or add entries to it."""
    if not body.name and not body.dictionaries:
        raise BadRequestError("Send a new name, or dictionaries with the entries to add.")
    updated = glossaries().update(
        caller(), glossary_id, body.name, read_dictionaries(body.dictionaries)
    )
    return _multilingual(updated)


@protocol.route("DELETE /v3/glossaries/<glossary_id>", "translate")
def delete_multilingual_glossary(glossary_id: str) -> None:
    """Delete a glossary."""
    glossaries().delete(caller(), glossary_id)


@protocol.route("GET /v3/glossaries/<glossary_id>/entries", "read")
def get_dictionary_entries(glossary_id: str, body: DeepLPair) -> DeepLDictionaryEntries:
    """A dictionary's entries."""
    pair = body.pair
    tsv = glossaries().entries(caller(), glossary_id, pair)
    entries: DeepLEntries = {**codes(pair), "entries": tsv, "entries_format": "tsv"}
    return {"dictionaries": [entries]}


class DeepLReplacementBody(DeepLDictionaryBody):
    """`name` renames the glossary in the same step. A `revision` that is out of date gets 409."""

    name: Name | None = None
    revision: Code | None = None


@protocol.route("PUT /v3/glossaries/<glossary_id>/dictionaries", "translate", example=EXAMPLE)
def replace_dictionary(glossary_id: str, body: DeepLReplacementBody) -> DeepLDictionary:
    """Replace a dictionary, or add one."""
    dictionaries = read_dictionaries([body])
    glossaries().replace(caller(), glossary_id, dictionaries, body.name, body.revision)
    return dictionary(body.pair, len(dictionaries[body.pair]))


@protocol.route("DELETE /v3/glossaries/<glossary_id>/dictionaries", "translate")
def delete_dictionary(glossary_id: str, body: DeepLPair) -> None:
    """Delete a dictionary."""
    glossaries().delete_dictionary(caller(), glossary_id, body.pair)
