"""The keys of conf.json, with their types and defaults. docs/configuration.md explains each."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from translator_server.config.options import ModelOptions, read_options
from translator_server.engines import ENGINES
from translator_server.languages.codes import best_match, closeness, is_one_language, normalise

ALL_LANGUAGES = "all"
CHAT_PREFIX = "chat:"
# The catalogue's ids start here, so that none of its models becomes the default, model 0.
FIRST_CATALOGUE_ID = 1000

# Matches "cpu", "auto", "cuda" and "cuda:1".
_DEVICE = re.compile(r"cpu|auto|cuda(:\d+)?")
# Matches "3" and "-1".
_INTEGER = re.compile(r"-?\d+")
# Matches "translate.example.org" and "::1", but no wildcard.
_HOST_NAME = re.compile(r"[\w:-][\w.:-]*")
# Matches "$API_KEY", "${API_KEY}" and "$(API_KEY)".
_VARIABLE = re.compile(r"\$(?:[A-Z_]+|\{.*\}|\(\w+\))")


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _engine(name: str) -> str:
    names = dict.fromkeys(kind.public_name for kind in ENGINES.values())
    if name not in names:
        raise ValueError(f"should be one of {', '.join(map(repr, names))}")
    return name


def read_languages(value: object) -> tuple[str, ...]:
    """Take a list of codes, or a text with commas between them, and return their distinct tags."""
    codes = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(codes, list | tuple) or not all(isinstance(code, str) for code in codes):
        raise ValueError('should be a list of codes, such as ["en", "es"], or "all"')
    if any(code.strip().lower() == ALL_LANGUAGES for code in codes):
        return (ALL_LANGUAGES,)
    for code in codes:
        if not is_one_language(code):
            raise ValueError(f"{code[:40]!r} is no language's code, such as en, es or zh-Hant")
    if codes and all(closeness(codes[0], code) for code in codes):
        raise ValueError("should name two languages or more, such as en,es")
    return tuple(dict.fromkeys(map(normalise, codes)))


def _normalise_device(name: str) -> str:
    if not _DEVICE.fullmatch(name):
        raise ValueError("should be 'cpu', 'cuda', 'cuda:N' or 'auto'")
    return "cuda:0" if name == "cuda" else name


def _pattern(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"should be a regular expression, but is not: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_pattern)]
# A value with this annotation matches in any letter case.
AnyCase = BeforeValidator(_lower_case)
Seconds = Annotated[float, Field(gt=0, le=1e6)]
ComputeType = Literal[
    "default",
    "auto",
    "int8",
    "int8_float32",
    "int8_float16",
    "int8_bfloat16",
    "int16",
    "float16",
    "bfloat16",
    "float32",
]


class Section(BaseModel):
    """The base of every object in conf.json."""

    model_config = ConfigDict(frozen=True, protected_namespaces=(), allow_inf_nan=False)


class TokenizerConfig(Section):
    type: Annotated[Literal["sentencepiece", "pyonmttok"], AnyCase]
    model: str | None = None
    mode: str | None = None
    params: dict[str, Any] = {}

    @model_validator(mode="after")
    def _require_model_or_mode(self) -> "TokenizerConfig":
        needed = "model" if self.type == "sentencepiece" else "mode"
        if not getattr(self, needed):
            raise ValueError(f"a {self.type} tokenizer needs '{needed}'")
        return self


class Tokenizers(Section):
    src: TokenizerConfig
    tgt: TokenizerConfig


class Replicas(Section):
    min: int = Field(1, ge=0)
    max: int = Field(1, ge=1)
    # Each replica reserves this many cores and, if it runs on a GPU, this share of the GPU.
    cpus: float = Field(1, gt=0, le=1024)
    gpus: float = Field(1, gt=0, le=1)

    @model_validator(mode="after")
    def _require_min_up_to_max(self) -> "Replicas":
        if self.min > self.max:
            raise ValueError("'min' should not be above 'max'")
        return self


def _address(url: str) -> str:
    parts = urlsplit(url)
    has_host = parts.hostname and parts.port != 0 and url.isprintable()
    if parts.scheme not in ("http", "https") or not has_host or "@" in parts.netloc:
        raise ValueError("should be an http or https address, with no user name or password")
    return url


SourceName = Literal["firefox", "opus-mt", "argos"]
Address = Annotated[str, AfterValidator(_address)]


class Catalogue(Section):
    sources: tuple[Annotated[SourceName, AnyCase], ...] = Field(get_args(SourceName), min_length=1)
    firefox_url: Address | None = None
    argos_url: Address | None = None


class Offer(Section):
    """A model that the catalogue lists, with all that it takes to download it."""

    source: SourceName
    # The source's own name for it, such as "en-zh_hant" or "Helsinki-NLP/opus-mt-en-de".
    name: str
    # The tags of the languages that it reads, of which the first is its default, and writes.
    reads: tuple[str, ...]
    writes: str
    # The SHA-256 of Firefox's weights, the hub's commit, or an Argos package's version.
    revision: str
    licence: str | None = None
    # The address of each file, under the name that it is saved as. The hub's client needs none.
    files: dict[str, str] = {}
    # The published size of the weights, and the published COMET score on FLORES.
    size: int | None = None
    score: float | None = None

    @property
    def pair(self) -> tuple[str, str]:
        return self.reads[0], self.writes


class ChatSettings(Section):
    """The keys that only a `chat:` model has."""

    url: Address | None = None
    languages: Annotated[tuple[str, ...], BeforeValidator(read_languages)] = ()
    # The name of the environment variable that holds the endpoint's key.
    api_key_env: str | None = Field(None, min_length=1)
    prompt: Annotated[Literal["general", "hy-mt", "translategemma"] | None, AnyCase] = None
    concurrency: int = Field(4, ge=1, le=256)
    context_tokens: int | None = Field(None, ge=512)


class ModelConfig(ChatSettings):
    id: int = Field(ge=0)
    name: str | None = Field(None, min_length=1)
    model: str | None = Field(None, min_length=1)
    # OpenNMT-py takes several paths as an ensemble. Such a model is refused when it loads.
    models: tuple[str, ...] = ()
    ct2_model: str | None = None
    # Relative paths start from here. `load_config` sets it to `models_root` where it is absent.
    model_root: str = "."
    source: str | None = None
    target: str | None = None
    engine: Annotated[str, AnyCase, AfterValidator(_engine)] | None = None
    device: Annotated[str, AnyCase, AfterValidator(_normalise_device)] | None = None
    compute_type: Annotated[ComputeType | None, AnyCase] = None
    text: Annotated[Literal["document", "raw"] | None, AnyCase] = None
    load: bool = False
    timeout: int | float = -1
    on_timeout: Annotated[Literal["to_cpu", "unload"], AnyCase] = "to_cpu"
    opt: dict[str, Any] = {}
    tokenizer: Tokenizers | None = None
    preprocess: tuple[str, ...] = ()
    postprocess: tuple[str, ...] = ()
    custom_opt: Any = None
    ct2_translator_args: dict[str, Any] = {}
    ct2_translate_batch_args: dict[str, Any] = {}
    features: dict[str, Any] = {}
    glossary: dict[str, str] = {}
    # `load_config` adds the top level's patterns to each model's own.
    protect: tuple[Pattern, ...] = ()
    cache_size: int = Field(10_000, ge=0)
    replicas: Replicas = Replicas()
    # These two are no keys of a model in conf.json. `load_config` gives a reference such as
    # firefox:en-es the config's `catalogue`, and a model that the catalogue chose has its `offer`.
    catalogue: Catalogue | None = None
    offer: Offer | None = None

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _use_one_tokenizer_for_both_sides(cls, value: object) -> object:
        if isinstance(value, dict) and "src" not in value and "tgt" not in value:
            return {"src": value, "tgt": value} if value else None
        return value

    @field_validator("replicas", mode="before")
    @classmethod
    def _read_number_as_min_and_max(cls, value: object) -> object:
        return {"min": value, "max": value} if isinstance(value, int) else value

    @field_validator("opt")
    @classmethod
    def _check_options(cls, opt: dict[str, Any]) -> dict[str, Any]:
        read_options(opt)
        return opt

    @field_validator("name")
    @classmethod
    def _refuse_numeric_name(cls, name: str | None) -> str | None:
        if name and _INTEGER.fullmatch(name):
            raise ValueError("should not be a number, which would be read as an id")
        return name

    @model_validator(mode="after")
    def _require_weights(self) -> "ModelConfig":
        if not (self.model or self.models or self.ct2_model):
            raise ValueError("needs 'model', such as \"hf:google-t5/t5-small\", or 'ct2_model'")
        return self

    @model_validator(mode="after")
    def _require_endpoint(self) -> "ModelConfig":
        if not self.is_chat:
            return self
        if not self.url or self.weights == CHAT_PREFIX:
            raise ValueError("needs chat:NAME and a 'url', such as http://127.0.0.1:11434/v1")
        if not self.languages or ALL_LANGUAGES in self.languages:
            raise ValueError('needs its \'languages\' listed, such as ["en", "de"]')
        defaults = filter(None, (self.source, self.target))
        if not all(best_match(code, self.languages) for code in defaults):
            raise ValueError("needs its 'source' and 'target' to be among its 'languages'")
        return self

    @property
    def is_chat(self) -> bool:
        return self.weights.startswith(CHAT_PREFIX)

    @property
    def options(self) -> ModelOptions:
        return read_options(self.opt)

    @property
    def label(self) -> str:
        """What messages and metrics call this model."""
        return self.name or str(self.id)

    def on_engine(self, engine: str) -> "ModelConfig":
        return self.model_copy(update={"engine": engine})

    @property
    def wanted_device(self) -> str:
        return self.device or self.options.device or "cpu"

    @property
    def weights(self) -> str:
        """The path or the hub name of the weights to serve, as the config has it."""
        return self.ct2_model or self.model or self.models[0]

    @property
    def is_reference(self) -> bool:
        """Whether the weights are named by their place in a source's list, as firefox:en-es is."""
        return self.weights.startswith(("firefox:", "argos:"))

    def path(self, name: str) -> Path:
        """Resolve a path that stands in this model's config."""
        return Path(self.model_root) / Path(name).expanduser()


RequestsPerMinute = Annotated[int, Field(ge=1)]


class Limits(Section):
    max_body_bytes: int = Field(5 * 2**20, ge=1)
    max_file_bytes: int = Field(50 * 2**20, ge=1)
    max_tmx_bytes: int = Field(2 * 2**30, ge=1)
    max_concurrent_requests: int = Field(256, ge=1, le=10_000)
    request_timeout: Seconds = 300
    lock_timeout: Seconds = 30
    memory_mb: int | None = Field(None, ge=1)
    disk_mb: int = Field(10240, ge=1)
    requests_per_minute: RequestsPerMinute | None = None


def _refuse_variable(key: str) -> str:
    if _VARIABLE.fullmatch(key):
        raise ValueError("is a variable's name, which anyone could guess. Put its value here")
    return key


# HTTP drops the spaces around a header's value, so a key that kept them could never match.
Key = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_refuse_variable)
]


def _printable(name: str) -> str:
    if not name.isprintable():
        raise ValueError("should be one line of text")
    return name


class NamedKey(Section):
    name: Annotated[Key, Field(max_length=64), AfterValidator(_printable)]
    key: Key = Field(repr=False)
    requests_per_minute: RequestsPerMinute | None = None
    characters_per_month: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _keep_key_out_of_name(self) -> "NamedKey":
        if self.name == self.key:
            raise ValueError("'name' goes into the log, so it should not be the key")
        return self


def _plain_or_named(entry: object) -> object:
    """Left to itself, pydantic would report a fault once for each of the two forms."""
    if isinstance(entry, dict):
        return NamedKey.model_validate(entry)
    if isinstance(entry, NamedKey):
        return entry
    if isinstance(entry, str) and entry.strip():
        return _refuse_variable(entry.strip())
    raise ValueError('should be a key, or an object such as {"name": "shop", "key": "…"}')


KeyEntry = Annotated[Key | NamedKey, BeforeValidator(_plain_or_named)]


def _host_name(entry: str) -> str:
    """Take a name as people write it, also with a scheme or a port, and spell it as `Host` does."""
    name = urlsplit(f"//{entry.strip().rpartition('://')[2]}").hostname or ""
    if not _HOST_NAME.fullmatch(name):
        raise ValueError("should be one whole name, such as translate.example.org")
    return name.removesuffix(".").encode("idna").decode()


class Config(Section):
    models_root: str = "./available_models"
    models: tuple[ModelConfig, ...]
    # Tags, or only `ALL_LANGUAGES`.
    languages: Annotated[tuple[str, ...], BeforeValidator(read_languages)] = ()
    catalogue: Catalogue = Catalogue()
    limits: Limits = Limits()
    protect: tuple[Pattern, ...] = ()
    api_keys: tuple[KeyEntry, ...] = Field((), repr=False)
    admin_keys: tuple[KeyEntry, ...] = Field((), repr=False)
    # `load_config` makes a relative path start from the config's folder.
    data_dir: str | None = Field(None, min_length=1)
    fonts_dir: str | None = Field(None, min_length=1)
    # Weblate, Mastodon and Discourse cannot send a key for LibreTranslate's language list.
    public_languages: bool = False
    allowed_hosts: tuple[Annotated[str, AfterValidator(_host_name)], ...] = ()
    cors_origins: tuple[str, ...] = ()
    legacy_status_codes: bool = False

    def free_ids(self, start: int = 0) -> Iterator[int]:
        """Yield ids for the catalogue's models: none that an entry of the config has."""
        taken = {model.id for model in self.models if not model.offer}
        return (number for number in count(max(start, FIRST_CATALOGUE_ID)) if number not in taken)
