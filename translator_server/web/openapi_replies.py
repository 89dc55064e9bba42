"""The shapes of replies, for the OpenAPI document. The tests hold the routes to them."""

from typing import Any, Literal

from pydantic import ConfigDict, with_config
from typing_extensions import NotRequired, TypedDict

from translator_server.messages import Notice
from translator_server.models.base import State


# With extra keys forbidden, a key that a route gains and this file lacks fails a test.
@with_config(ConfigDict(extra="forbid"))
class Reply(TypedDict):
    pass


class Warned(Reply):
    warnings: NotRequired[list[Notice]]


class Error(Reply):
    status: Literal["error"]
    error: str
    code: str
    model_id: NotRequired[int]


class Ok(Reply):
    status: Literal["ok"]


class ModelDone(Ok):
    model_id: int


class Cloned(ModelDone):
    load_time: float


class Reloaded(Ok):
    added: list[int]
    changed: list[int]
    removed: list[int]
    note: NotRequired[str]


class Translation(Warned):
    src: str
    tgt: str
    n_best: int
    pred_score: float
    align: NotRequired[list[str]]
    align_score: NotRequired[list[str]]


class Piece(Warned):
    """The optional keys come with an item's last piece."""

    index: int
    tgt: str
    finished: bool
    pred_score: NotRequired[float]
    source: NotRequired[str]
    target: NotRequired[str]
    confidence: NotRequired[float]


class ModelLanguages(Reply):
    sources: list[str]
    targets: list[str]
    source: str | None
    target: str | None


class Model(Reply):
    model_id: int
    name: str | None
    models: list[str]
    opt: dict[str, Any]
    timeout: float
    loaded: bool
    languages: ModelLanguages
    state: State
    device: str
    engine: str | None
    queued: int
    translated: int
    clone: bool
    tokenizer: NotRequired[dict[str, Any]]
    error: NotRequired[str]
    replicas: NotRequired[int]


class LibreError(Reply):
    error: str


class LibreDetection(Reply):
    language: str
    confidence: float


class LibreTranslation(Warned):
    translatedText: str
    detectedLanguage: LibreDetection
    alternatives: NotRequired[list[str]]


class LibreTranslations(Reply):
    translatedText: list[str]
    detectedLanguage: list[LibreDetection]
    alternatives: NotRequired[list[list[str]]]
    warnings: NotRequired[list[list[Notice]]]


class LibreLanguage(Reply):
    code: str
    name: str
    targets: list[str]


class DeepLError(Reply):
    message: str
    code: str


class DeepLTranslation(Warned):
    text: str
    detected_source_language: str
    billed_characters: int


class DeepLTranslations(Reply):
    translations: list[DeepLTranslation]


class DeepLLanguage(Reply):
    language: str
    name: str
    supports_formality: NotRequired[bool]


class DeepLResourceLanguage(Reply):
    lang: str
    name: str
    usable_as_source: bool
    usable_as_target: bool
    status: str
    features: dict[str, dict[str, str]]


class DeepLUsage(Reply):
    character_count: int
    character_limit: int


class DeepLGlossaryPairs(Reply):
    supported_languages: list[dict[str, str]]


class ChatErrorDetail(Reply):
    message: str
    type: str
    param: None
    code: str


class ChatError(Reply):
    error: ChatErrorDetail


class ChatModel(Reply):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class ChatModels(Reply):
    object: Literal["list"]
    data: list[ChatModel]


class ChatChoice(Warned):
    """A whole reply has `message`, and a chunk has `delta`."""

    index: int
    logprobs: None
    finish_reason: Literal["stop", "length"] | None
    message: NotRequired[dict[str, str | None]]
    delta: NotRequired[dict[str, str]]


class ChatUsage(Reply):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatCompletion(Reply):
    id: str
    object: Literal["chat.completion", "chat.completion.chunk"]
    created: int
    model: str
    choices: list[ChatChoice]
    usage: NotRequired[ChatUsage | None]
