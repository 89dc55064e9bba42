"""The records that pass between stages. They are frozen, and they pickle to cross to a replica."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

TextFormat = Literal["text", "html", "xml"]
WarningCode = Literal[
    "truncated",
    "repetition",
    "untranslated",
    "placeholder_moved",
    "number_changed",
    "unknown_token",
]


@dataclass(frozen=True)
class Item:
    """One text to translate. Past routing, `source` and `target` are the model's own tags."""

    src: str
    model: int | str | None = None
    source: str | None = None
    target: str | None = None
    format: TextFormat = "text"
    ref: str | None = None
    glossary: Mapping[str, str] = field(default_factory=dict)
    # Validated fields of `Decoding` that override the model's.
    opt: Mapping[str, Any] = field(default_factory=dict)
    # Elements whose content stays as it is.
    ignore_tags: tuple[str, ...] = ()
    # "punctuation" reads a line break as a space; "none" takes the text as one sentence.
    split: Literal["all", "punctuation", "none"] = "all"
    # The item as the client sent it, for hooks.
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Notice:
    """A warning on a result."""

    code: WarningCode
    message: str


@dataclass(frozen=True)
class Translation:
    text: str
    score: float
    # With `report_align`: for each segment, its word alignment and the scores of that.
    alignments: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Result:
    """An item's translations, best first. There is always at least one."""

    translations: tuple[Translation, ...]
    warnings: tuple[Notice, ...] = ()
    source_tokens: int = 0
    target_tokens: int = 0
    # The registry fills in the rest.
    model_id: int | None = None
    source: str | None = None
    target: str | None = None
    # From 0 to 1, where the source language was detected.
    confidence: float | None = None

    def ranked(self, rank: int) -> Translation:
        """Past the last rank, the last repeats."""
        return self.translations[min(rank, len(self.translations) - 1)]


@dataclass(frozen=True)
class Piece:
    """Part of an item's best translation. An item's pieces join to it; the last has the result."""

    index: int
    text: str
    result: Result | None = None


@dataclass(frozen=True)
class Languages:
    """A model translates each of `sources` into each other of `targets`. Empty if unknown."""

    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    default_source: str | None = None
    default_target: str | None = None


def _nothing(*_: object) -> None:
    return None


@dataclass(frozen=True)
class Call:
    """What holds for a whole request."""

    request_id: str = ""
    # On `time.monotonic`'s clock.
    deadline: float | None = None
    # Seconds that may pass with no sentence finished.
    stall_timeout: float = 300.0
    # The caller reads pieces as they come, so the start of a text goes first.
    streaming: bool = False
    # The request's span, as W3C headers.
    trace: Mapping[str, str] = field(default_factory=dict)
    # Polled while waiting. Raises once the request should stop: its client has gone, say.
    check: Callable[[], None] = _nothing
    # Told the label of each model that the request goes to.
    on_model: Callable[[str], None] = _nothing


@dataclass(frozen=True)
class Decoding:
    """Decoding options, under OpenNMT-py's names. Only equal ones share a batch."""

    beam_size: int = 1
    n_best: int = 1
    min_length: int = 0
    max_length: int = 512
    # A sentence's cap is this many times its source tokens, plus the margin; 0 turns that off.
    max_length_ratio: float = 3.0
    max_length_margin: int = 16
    length_penalty: Literal["none", "avg", "wu"] = "avg"
    alpha: float = 1.0
    # A penalty counts the target tokens plus this: the end token, and for OpenNMT-py the start.
    length_offset: int = 1
    block_ngram_repeat: int = 0
    replace_unk: bool = False
    ban_unk_token: bool = False
    random_sampling_topk: int = 1
    random_sampling_topp: float = 0.0
    random_sampling_temp: float = 1.0
    # An item's `ref` starts its translation.
    tgt_prefix: bool = False
    report_align: bool = False
    # Set by the pipeline, where it needs `Hypothesis.attention`.
    attention: bool = False
    # `ct2_translate_batch_args`, as sorted pairs of hashable values.
    engine_args: tuple[tuple[str, Any], ...] = ()

    @property
    def samples(self) -> bool:
        return self.random_sampling_topk not in (0, 1) or self.random_sampling_topp > 0
