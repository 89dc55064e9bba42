"""What `loading` finds out about a model, for the pipeline and the engines to use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from translator_server.messages import Decoding, Languages

# For each target language, these are letters that a vocabulary lacks. Each has a pattern for the
# places where the model's unknown token, written as U+FFFD, can only be that letter.
LostLetters = Mapping[str, Sequence[tuple[str, str]]]


class Tokenizer(Protocol):
    """It is safe to call from several threads, and never turns text into a control token."""

    def encode(self, text: str) -> list[str]: ...

    def decode(self, tokens: Sequence[str]) -> str: ...

    def knows(self, character: str) -> bool:
        """Whether the model's vocabulary can spell the character."""
        return True

    def normalize(self, text: str) -> tuple[str, Sequence[int]]:
        """Return the text that the tokens spell, and where each of its characters is in `text`."""
        return text, range(len(text))


class TokenIds(Protocol):
    """Converts between tokens and the ids of a model whose own files list no vocabulary."""

    def source_ids(self, tokens: Sequence[str]) -> list[int]: ...

    def target_ids(self, tokens: Sequence[str]) -> list[int]: ...

    def target_tokens(self, ids: Sequence[int]) -> list[str]: ...


@dataclass(frozen=True)
class Frame:
    """The tokens around a sentence that tell the model what to do with it.

    For NLLB, English to German, they are `eng_Latn` before, `</s>` after, and `deu_Latn` as the
    forced start of the output.
    """

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    target_prefix: tuple[str, ...] = ()


@dataclass(frozen=True)
class Origin:
    """Where a model comes from."""

    # "firefox", "opus-mt", "argos", "hub" or "local".
    source: str = "local"
    revision: str | None = None
    licence: str | None = None


# How a model is judged whose translations of a few texts all loop, or are nonsense. "strict"
# refuses it. "lenient" takes it for an untrained one, unless it also ignores what it reads.
Probe = Literal["strict", "lenient"]


@dataclass(frozen=True)
class Inspection:
    """What a model's config and small files say about it. No weights are read for this."""

    languages: Languages
    # The engine's name in conf.json, or None while that is unknown.
    engine: str | None
    # False if the files could not be read. `languages` is then only the pair that the config names.
    complete: bool = True
    # Each is a reason why the model cannot load.
    problems: tuple[str, ...] = ()
    # Whether no engine can run the model on a GPU.
    cpu_only: bool = False
    origin: Origin = Origin()


@dataclass(frozen=True)
class Bundle:
    """A model that is ready for an engine to open on one device, whatever source it came from."""

    # A key of `engines.ENGINES`.
    engine: str
    # The file or folder that the engine opens.
    path: Path
    # This string changes whenever the weights do.
    stamp: str
    # Roughly the memory that the loaded weights take.
    weight_bytes: int
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    languages: Languages
    # Gives the frame for a source and a target of `languages`. None stands for the default.
    frame: Callable[[str | None, str | None], Frame]
    # The most tokens in an input or an output, with its frame.
    max_tokens: int
    # The defaults for the config's `opt` and `text`.
    decoding: Decoding
    text: Literal["document", "raw"]
    # What the engine computes in: see `loading.precision`.
    compute_type: str = "default"
    # Whether the engine's attention follows the words well enough to place tags by.
    aligns: bool = False
    # What the model writes for a word that its vocabulary lacks.
    unknown_token: str = "<unk>"
    cpu_only: bool = False
    origin: Origin = Origin()
    # With None, the model is taken as it is, because the user chose it.
    probe: Probe | None = None
    lost_letters: LostLetters = field(default_factory=dict)
    # A Firefox model's file of likely translations, which the native engine reads.
    shortlist: Path | None = None
    # Only the transformers engine needs these.
    token_ids: TokenIds | None = None
    # Where the config names no engine, this one is tried if `engine` fails on this machine.
    fallback_engine: str | None = None
