"""The keys of conf.json, with their types and defaults. docs/configuration.md explains each."""

from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from translator_server.config import values
from translator_server.config.options import ModelOptions, read_options
from translator_server.config.values import ALL_LANGUAGES, Address, AnyCase
from translator_server.glossary import Glossary
from translator_server.languages.codes import best_match

CHAT_PREFIX = "chat:"
# The catalogue's ids start here, so that none of its models becomes the default, model 0.
FIRST_CATALOGUE_ID = 1000

SourceName = Literal["firefox", "opus-mt", "argos"]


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
    languages: values.LanguageList = ()
    # The name of the environment variable that holds the endpoint's key.
    api_key_env: str | None = Field(None, min_length=1)
    prompt: Annotated[Literal["general", "hy-mt", "translategemma"] | None, AnyCase] = None
    concurrency: int = Field(4, ge=1, le=256)
    context_tokens: int | None = Field(None, ge=512)


class ModelConfig(ChatSettings):
    id: int = Field(ge=0)
    name: values.ModelName | None = None
    model: str | None = Field(None, min_length=1)
    # OpenNMT-py takes several paths as an ensemble. Such a model is refused when it loads.
    models: tuple[str, ...] = ()
    ct2_model: str | None = None
    # Relative paths start from here. `load_config` sets it to `models_root` where it is absent.
    model_root: str = "."
    source: str | None = None
    target: str | None = None
    engine: values.EngineName | None = None
    device: values.Device | None = None
    compute_type: Annotated[values.ComputeType | None, AnyCase] = None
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
    protect: tuple[values.Pattern, ...] = ()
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

    @cached_property
    def shared_glossary(self) -> Glossary:
        """It is kept, so that its terms are indexed only once."""
        return Glossary(self.glossary)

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


class Limits(Section):
    max_body_bytes: int = Field(5 * 2**20, ge=1)
    max_file_bytes: int = Field(50 * 2**20, ge=1)
    max_tmx_bytes: int = Field(2 * 2**30, ge=1)
    max_concurrent_requests: int = Field(256, ge=1, le=10_000)
    request_timeout: values.Seconds = 300
    lock_timeout: values.Seconds = 30
    memory_mb: int | None = Field(None, ge=1)
    disk_mb: int = Field(10240, ge=1)
    requests_per_minute: int | None = Field(None, ge=1)


class NamedKey(Section):
    name: values.KeyName
    key: values.Key = Field(repr=False)
    requests_per_minute: int | None = Field(None, ge=1)
    characters_per_month: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _keep_key_out_of_name(self) -> "NamedKey":
        if self.name == self.key:
            raise ValueError("'name' goes into the log, so it should not be the key")
        return self


def _plain_or_named(entry: object) -> object:
    """Left to itself, pydantic would report a fault once for each of the two forms."""
    if isinstance(entry, dict | NamedKey):
        return NamedKey.model_validate(entry)
    if isinstance(entry, str) and entry.strip():
        return values.refuse_variable(entry.strip())
    raise ValueError('should be a key, or an object such as {"name": "shop", "key": "…"}')


KeyEntry = Annotated[str | NamedKey, BeforeValidator(_plain_or_named)]


class Config(Section):
    models_root: str = "./available_models"
    models: tuple[ModelConfig, ...]
    languages: values.LanguageList = ()
    catalogue: Catalogue = Catalogue()
    limits: Limits = Limits()
    protect: tuple[values.Pattern, ...] = ()
    api_keys: tuple[KeyEntry, ...] = Field((), repr=False)
    admin_keys: tuple[KeyEntry, ...] = Field((), repr=False)
    # `load_config` makes a relative path start from the config's folder.
    data_dir: str | None = Field(None, min_length=1)
    fonts_dir: str | None = Field(None, min_length=1)
    # Weblate, Mastodon and Discourse cannot send a key for LibreTranslate's language list.
    public_languages: bool = False
    allowed_hosts: tuple[values.HostName, ...] = ()
    cors_origins: tuple[str, ...] = ()
    legacy_status_codes: bool = False

    def free_ids(self, start: int = 0) -> Iterator[int]:
        """Yield ids for the catalogue's models: none that an entry of the config has."""
        taken = {model.id for model in self.models if not model.offer}
        return (number for number in count(max(start, FIRST_CATALOGUE_ID)) if number not in taken)
