"""DeepL's lists of languages, and of what each can do."""

from typing import Annotated, Literal

from typing_extensions import NotRequired

from translator_server.config.values import AnyCase
from translator_server.languages.codes import base_language, closeness, language_name
from translator_server.web import context
from translator_server.web.bodies import Body, Code
from translator_server.web.protocols import deepl
from translator_server.web.wire_protocol import Reply

protocol = deepl.protocol.extension()

# These are listed beside their language, since DeepL's own library refuses a bare EN or PT target.
_TARGET_VARIANTS = {"en": ("en-GB", "en-US"), "pt": ("pt-BR", "pt-PT"), "zh": ("zh-Hans",)}
_FORMALITY_FEATURE = {"formality": {"status": "stable"}}
_TRANSLATING_RESOURCES = ("translate_text", "translate_document")


class DeepLLanguagesQuery(Body):
    type: Annotated[Literal["source", "target"], AnyCase] = "source"


class DeepLLanguage(Reply):
    language: str
    name: str
    supports_formality: NotRequired[bool]


@protocol.route("GET POST /v2/languages", "languages")
def languages(body: DeepLLanguagesQuery) -> list[DeepLLanguage]:
    """List the sources or the targets."""
    wants_targets = body.type == "target"
    sources, targets = _sources_and_targets()
    with_formality = _steerable_targets()
    listed = []
    for tag in sorted(targets if wants_targets else sources):
        language: DeepLLanguage = {"language": tag.upper(), "name": language_name(tag)}
        if wants_targets:
            language["supports_formality"] = tag in with_formality
        listed.append(language)
    return listed


class DeepLResourceQuery(Body):
    resource: Code = "translate_text"


class DeepLResourceLanguage(Reply):
    lang: str
    name: str
    usable_as_source: bool
    usable_as_target: bool
    status: str
    features: dict[str, dict[str, str]]


@protocol.route("GET /v3/languages", "languages")
def languages_by_resource(body: DeepLResourceQuery) -> list[DeepLResourceLanguage]:
    """List the languages."""
    if body.resource not in (*_TRANSLATING_RESOURCES, "glossary"):
        # DeepL's other resources, such as Write, are not served.
        return []
    sources, targets = _sources_and_targets()
    features = {name: {"status": "stable"} for name in ("tag_handling", "glossary")}
    if body.resource == "glossary":
        # A dictionary serves all the regions and scripts of its languages.
        sources = set(map(base_language, sources))
        targets = set(map(base_language, targets))
        features = {}
    with_formality = _steerable_targets() if features else set()
    listed: list[DeepLResourceLanguage] = [
        {
            "lang": tag,
            "name": language_name(tag),
            "usable_as_source": tag in sources,
            "usable_as_target": tag in targets,
            "status": "stable",
            "features": features | (_FORMALITY_FEATURE if tag in with_formality else {}),
        }
        for tag in sorted(sources | targets)
    ]
    return listed


class DeepLFeature(Reply):
    name: str
    needs_source_support: bool
    needs_target_support: bool


class DeepLResource(Reply):
    name: str
    features: list[DeepLFeature]


@protocol.route("GET /v3/languages/resources", "languages")
def language_resources() -> list[DeepLResource]:
    """Say which language of a pair must have each feature."""
    features: list[DeepLFeature] = [
        {"name": name, "needs_source_support": name != "formality", "needs_target_support": True}
        for name in ("tag_handling", "glossary", "formality")
    ]
    translating: list[DeepLResource] = [
        {"name": name, "features": features} for name in _TRANSLATING_RESOURCES
    ]
    return [*translating, {"name": "glossary", "features": []}]


def _sources_and_targets() -> tuple[set[str], set[str]]:
    """Name the languages as DeepL does: a source without its region, a target with each region."""
    sources = set()
    targets: set[str] = set()
    for tag, its_targets in context.server().served_pairs().items():
        if its_targets:
            # A tag with a script, such as zh-Hant, stays whole: its base language would not match.
            base = base_language(tag)
            sources.add(base if closeness(base, tag) else tag)
        targets.update(its_targets)
    return sources, _with_variants(targets)


def _steerable_targets() -> set[str]:
    pairs = context.server().steerable_pairs()
    return _with_variants({tag for targets in pairs.values() for tag in targets})


def _with_variants(targets: set[str]) -> set[str]:
    return targets | {variant for tag in targets for variant in _TARGET_VARIANTS.get(tag, ())}
