"""A clone is a configured model under another id, with other options or another timeout."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from translator_server.config.options import ItemOptions
from translator_server.config.schema import ModelConfig
from translator_server.registry.items import MAX_OPTIONS, at_most


class CloneOptions(ItemOptions):
    gpu: int | None = Field(None, ge=-1, le=255, strict=True)


class CloneBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    opt: Annotated[CloneOptions, at_most(MAX_OPTIONS)] | None = None
    timeout: int | float | None = Field(None, ge=-1e9, le=1e9)

    def options(self) -> dict[str, Any]:
        return self.opt.model_dump(exclude_none=True) if self.opt else {}


class Clone(NamedTuple):
    # This is the configured model that it stems from, perhaps through other clones.
    root: int
    opt: Mapping[str, Any] = {}
    timeout: float | None = None

    def changed(self, body: CloneBody) -> "Clone":
        timeout = self.timeout if body.timeout is None else body.timeout
        return Clone(self.root, {**self.opt, **body.options()}, timeout)

    def config(self, parent: ModelConfig, clone_id: int) -> ModelConfig:
        changes = {
            "id": clone_id,
            "name": None,
            "load": False,
            "opt": {**parent.opt, **self.opt},
            "device": None if "gpu" in self.opt else parent.device,
            "timeout": parent.timeout if self.timeout is None else self.timeout,
        }
        return parent.model_copy(update=changes)
