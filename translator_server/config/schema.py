"""The keys of conf.json."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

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


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _engine(name: str) -> str:
    names = dict.fromkeys(kind.public_name for kind in ENGINES.values())
    if name not in names:
        raise ValueError(f"should be one of {', '.join(map(repr, names))}")
    return name


def _device(name: str) -> str:
    if not re.fullmatch(r"cpu|auto|cuda(:\d+)?", name):
        raise ValueError("should be 'cpu', 'cuda', 'cuda:N' or 'auto'")
    return "cuda:0" if name == "cuda" else name


AnyCase = BeforeValidator(_folded)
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
    model_config = ConfigDict(frozen=True, protected_namespaces=(), allow_inf_nan=False)


class TokenizerConfig(Section):
    type: Annotated[Literal["sentencepiece", "pyonmttok"], AnyCase]
    model: str | None = None
    mode: str | None = None
    params: dict[str, Any] = {}

    @model_validator(mode="after")
    def _complete(self) -> "TokenizerConfig":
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
    # What one replica reserves: cores, and on a GPU its share of that.
    cpus: float = Field(1, gt=0, le=1024)
    gpus: float = Field(1, gt=0, le=1)

    @model_validator(mode="after")
    def _ordered(self) -> "Replicas":
        if self.min > self.max:
            raise ValueError("'min' should not be above 'max'")
        return self


class ModelConfig(Section):
    id: int = Field(ge=0)
    name: str | None = Field(None, min_length=1)
    model: str | None = Field(None, min_length=1)
    # Several paths are an ensemble, which is refused at load.
    models: tuple[str, ...] = ()
    ct2_model: str | None = None
    # What relative paths start from. Reading the file fills in `models_root`.
    model_root: str = "."
    source: str | None = None
    target: str | None = None
    engine: Annotated[str, AnyCase, AfterValidator(_engine)] | None = None
    device: Annotated[str, AnyCase, AfterValidator(_device)] | None = None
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
    cache_size: int = Field(10_000, ge=0)
    replicas: Replicas = Replicas()

    @field_validator("tokenizer", mode="before")
    @classmethod
    def _one_for_both_sides(cls, value: object) -> object:
        if isinstance(value, dict) and not value.keys() & {"src", "tgt"}:
            return {"src": value, "tgt": value} if value else None
        return value

    @field_validator("replicas", mode="before")
    @classmethod
    def _fixed_number(cls, value: object) -> object:
        return {"min": value, "max": value} if isinstance(value, int) else value

    @field_validator("opt")
    @classmethod
    def _readable(cls, opt: dict[str, Any]) -> dict[str, Any]:
        read_options(opt)
        return opt

    @field_validator("name")
    @classmethod
    def _not_an_id(cls, name: str | None) -> str | None:
        if name and re.fullmatch(r"-?\d+", name):
            raise ValueError("should not be a number, which would be read as an id")
        return name

    @model_validator(mode="after")
    def _has_weights(self) -> "ModelConfig":
        if not (self.model or self.models or self.ct2_model):
            raise ValueError("needs 'model', such as \"hf:google-t5/t5-small\", or 'ct2_model'")
        return self

    @property
    def options(self) -> ModelOptions:
        return read_options(self.opt)

    @property
    def label(self) -> str:
        return self.name or str(self.id)

    @property
    def wanted_device(self) -> str:
        return self.device or self.options.device or "cpu"

    @property
    def weights(self) -> str:
        """What the config names as the weights to serve."""
        return self.ct2_model or self.model or self.models[0]

    def path(self, name: str) -> Path:
        return Path(self.model_root) / Path(name).expanduser()


class Limits(Section):
    max_body_bytes: int = Field(5 * 2**20, ge=1)
    max_concurrent_requests: int = Field(256, ge=1, le=10_000)
    request_timeout: Seconds = 300
    lock_timeout: Seconds = 30
    memory_mb: int | None = Field(None, ge=1)

    @property
    def waiters_per_model(self) -> int:
        """How many requests may wait for one model to load, or for a replica of it."""
        return max(64, self.max_concurrent_requests // 2)


# A header loses the spaces around it, so a key that kept them could never match.
Key = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Config(Section):
    models_root: str = "./available_models"
    models: tuple[ModelConfig, ...]
    limits: Limits = Limits()
    api_keys: tuple[Key, ...] = Field((), repr=False)
    admin_keys: tuple[Key, ...] = Field((), repr=False)
    # Weblate, Mastodon and Discourse cannot send a key for LibreTranslate's language list.
    public_languages: bool = False
    cors_origins: tuple[str, ...] = ()
    legacy_status_codes: bool = False
