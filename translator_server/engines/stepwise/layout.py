"""What the folder of every stepwise engine holds beside its weights.

The probe is one short input whose right result is saved with the weights. The engine runs it at
every load, to find out whether this machine computes the model correctly.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from translator_server.engines.stepwise.vocabulary import Vocabulary

# This file holds the probe's float32 logits, as [target tokens, vocabulary].
PROBE = "probe.npy"
_LAYOUT = "layout.json"
_Layout = TypeVar("_Layout", bound="BaseLayout")


@dataclass(frozen=True)
class BaseLayout:
    """The fields are the file's keys. Those named as in a `Transformer` mean the same there."""

    start_token: str
    end_token: str
    unknown_token: str
    # The probe gives these token ids to the encoder and to the decoder.
    probe_source: list[int]
    probe_target: list[int]

    def save(self, folder: Path) -> None:
        (folder / _LAYOUT).write_text(json.dumps(vars(self)), encoding="utf-8")

    @classmethod
    def load(cls: type[_Layout], folder: Path) -> _Layout:
        return cls(**json.loads((folder / _LAYOUT).read_bytes()))

    def vocabularies(
        self, source: Sequence[str], target: Sequence[str]
    ) -> tuple[Vocabulary, Vocabulary]:
        """One object serves both sides if they differ at most by the decoder's start token."""
        special = self.start_token, self.end_token, self.unknown_token
        for_target = Vocabulary(target, *special)
        is_shared = target in (source, [*source, self.start_token])
        return for_target if is_shared else Vocabulary(source, *special), for_target
