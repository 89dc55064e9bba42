"""DeepL's older routes for the same glossaries. Here each has one pair, and cannot be edited."""

from flask import Response

from translator_server.errors import BadRequestError
from translator_server.glossary import Pair
from translator_server.languages.codes import base_language
from translator_server.store.glossaries import Description
from translator_server.web.context import caller, server
from translator_server.web.protocols import deepl
from translator_server.web.protocols import deepl_glossaries as v3
from translator_server.web.wire_protocol import Reply

protocol = deepl.protocol.extension()

_TSV = "text/tab-separated-values"


class DeepLGlossaryPairs(Reply):
    supported_languages: list[v3.DeepLLanguagePair]


@protocol.route("GET /v2/glossary-language-pairs", "read")
def glossary_pairs() -> DeepLGlossaryPairs:
    """List the served pairs, without their regions."""
    pairs = {
        (base_language(source), base_language(target))
        for source, targets in server().served_pairs().items()
        for target in targets
    }
    listed = [v3.codes(pair) for pair in sorted(pairs) if pair[0] != pair[1]]
    return {"supported_languages": listed}


class DeepLGlossaryBody(v3.DeepLDictionaryBody):
    name: v3.Name


class DeepLGlossary(v3.DeepLDictionary):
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
        **v3.dictionary(pair, description.entry_counts[pair]),
        "glossary_id": description.id,
        "name": description.name,
        "ready": True,
        "creation_time": description.created,
    }


@protocol.route(
    "POST /v2/glossaries", "translate", example={"name": "Shop", **v3.EXAMPLE}, status=201
)
def create_glossary(body: DeepLGlossaryBody) -> DeepLGlossary:
    """Store a glossary for one pair."""
    return _glossary(v3.glossaries().create(caller(), body.name, v3.read_dictionaries([body])))


@protocol.route("GET /v2/glossaries", "read")
def list_glossaries() -> DeepLGlossaries:
    """List the glossaries that have one pair."""
    found = v3.glossaries().describe_all(caller())
    return {"glossaries": [_glossary(each) for each in found if len(each.entry_counts) == 1]}


@protocol.route("GET /v2/glossaries/<glossary_id>", "read")
def get_glossary(glossary_id: str) -> DeepLGlossary:
    """Describe a glossary that has one pair."""
    return _glossary(v3.glossaries().describe(caller(), glossary_id))


@protocol.route("GET /v2/glossaries/<glossary_id>/entries", "read", reply=str, text_type=_TSV)
def get_glossary_entries(glossary_id: str) -> Response:
    """A glossary's entries, as TSV."""
    pair = _only_pair(v3.glossaries().describe(caller(), glossary_id))
    return Response(v3.glossaries().entries(caller(), glossary_id, pair), mimetype=_TSV)


@protocol.route("DELETE /v2/glossaries/<glossary_id>", "translate")
def delete_glossary(glossary_id: str) -> None:
    """Delete a glossary."""
    v3.glossaries().delete(caller(), glossary_id)
