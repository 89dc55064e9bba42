"""The `opt` object of a model, a clone or an item."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class ItemOptions(BaseModel):
    """The decoding options that a caller may set, bounded so that no request costs too much."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    beam_size: int | None = Field(None, ge=1, le=32)
    n_best: int | None = Field(None, ge=1, le=32)
    min_length: int | None = Field(None, ge=0, le=1024)
    max_length: int | None = Field(None, ge=1, le=4096)
    length_penalty: Literal["none", "avg", "wu"] | None = None
    alpha: float | None = Field(None, ge=0, le=10)
    block_ngram_repeat: int | None = Field(None, ge=0, le=32)
    replace_unk: bool | None = None


@dataclass(frozen=True)
class ModelOptions:
    """A model's `opt`, sorted by what each key does."""

    # Fields of `Decoding`.
    decoding: Mapping[str, Any] = field(default_factory=dict)
    # What `gpu` asks for: "cpu" or "cuda:N".
    device: str | None = None
    # Why the model cannot load, one reason for each option that cannot be honoured.
    refusals: tuple[str, ...] = ()
    # About keys that are unknown or have no effect.
    warnings: tuple[str, ...] = ()


def read_options(opt: Mapping[str, Any]) -> ModelOptions:
    """Raises a `ValueError`, such as pydantic's, that names the key of a wrong value."""
    gpu = opt.get("gpu")
    decoding = ItemOptions.model_validate({key: opt[key] for key in opt if key != "gpu"})
    return ModelOptions(
        decoding=decoding.model_dump(exclude_none=True),
        device=None if gpu is None else f"cuda:{gpu}" if gpu >= 0 else "cpu",
    )
