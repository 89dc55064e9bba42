"""A model that is ready to open, whatever format it came in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from translator_server.messages import Decoding, Languages


class Tokenizer(Protocol):
    """Safe to call from several threads. Text never becomes a control token."""

    def encode(self, text: str) -> list[str]: ...

    def decode(self, tokens: Sequence[str]) -> str: ...

    def knows(self, character: str) -> bool:
        """Whether the model's vocabulary can spell the character."""


@dataclass(frozen=True)
class Frame:
    """The tokens around a sentence that tell the model what to do with it."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    target_prefix: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bundle:
    # A key of `engines.ENGINES`, and the file or folder that this engine opens.
    engine: str
    path: Path
    # Changes whenever the weights do.
    stamp: str
    # Roughly the memory that the loaded weights take.
    weight_bytes: int
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    languages: Languages
    # From a source and a target tag of `languages`, or None for one that it does not know.
    frame: Callable[[str | None, str | None], Frame]
    # The longest input and output, frame included.
    max_tokens: int
    # What holds where the config is silent.
    decoding: Decoding
    text: Literal["document", "raw"]
    cpu_compute_type: str = "default"
    gpu_compute_type: str = "default"
    # Whether the engine's attention follows the words, well enough to place tags by.
    aligns: bool = False
    # What the model writes for a word that its vocabulary lacks.
    unknown_token: str = "<unk>"
