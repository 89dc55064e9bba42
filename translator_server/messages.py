"""The values that pass between the web layer, the registry and the models.

They are frozen, so threads can share them. Items and results also pickle, to reach a Ray replica.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from translator_server.glossary import Glossary, StoredGlossary

TextFormat = Literal["text", "html", "xml", "markdown"]
# Where a sentence may end: at punctuation and line breaks, at punctuation alone, or nowhere.
SplitMode = Literal["all", "punctuation", "none"]
Formality = Literal["more", "less", "prefer_more", "prefer_less"]
WarningCode = Literal[
    "truncated",
    "repetition",
    "untranslated",
    "placeholder_moved",
    "number_changed",
    "unit_changed",
    "text_added",
    "unknown_token",
    "language_uncertain",
    "unknown_glossary",
    "option_ignored",
    "fallback_used",
]
FileWarningCode = (
    WarningCode | Literal["mixed_languages", "plurals_guessed", "small_text", "signature_removed"]
)


class MemoryEntry(NamedTuple):
    """A text and its approved translation."""

    source: str
    target: str
    # Some of the translation's tags stand for a TMX's codes, and must never be written out.
    has_codes: bool
    # This is false for a translation into `pt-PT` where `pt` was asked for.
    is_for_region: bool
    # A later change has a greater string.
    changed: str


class Memory(Protocol):
    """A translation memory. A language is None where neither the item nor its model names it."""

    def find(
        self, keys: Collection[int], source: str | None, target: str | None
    ) -> Mapping[int, Sequence[MemoryEntry]]:
        """Return the entries that have these keys, the last added first."""

    def nearest(self, text: str, source: str | None, target: str | None) -> list[tuple[str, str]]:
        """Return similar texts with their translations, as plain text, the nearest first."""


@dataclass(frozen=True)
class Item:
    """One text to translate. After routing, `source` and `target` are the model's own tags."""

    src: str
    # A model's id or name. With None, routing chooses the model.
    model: int | str | None = None
    source: str | None = None
    target: str | None = None
    format: TextFormat = "text"
    # The start of the translation, for a model with `Decoding.tgt_prefix`.
    ref: str | None = None
    glossary: Mapping[str, str] = field(default_factory=dict)
    # These are shared with other items. For a term that several have, the item's own `glossary`
    # wins, then the earliest of these, and then the model's.
    glossaries: tuple[Glossary, ...] = ()
    # The registry moves the dictionaries that fit the item's route from these to `glossaries`.
    stored_glossaries: tuple[StoredGlossary, ...] = ()
    memory: Memory | None = None
    # Fields of `Decoding` that override the model's. They have been validated.
    opt: Mapping[str, Any] = field(default_factory=dict)
    # These three hold names of elements, in lower case. Use a frozenset for more than a few.
    # The content of these elements is not translated.
    ignore_tags: Collection[str] = ()
    # These elements never end a sentence, and the next ones always do.
    non_splitting_tags: Collection[str] = ()
    splitting_tags: Collection[str] = ()
    # In HTML and XHTML, attributes such as `alt` are translated, and `lang` and `dir` are set.
    translate_attributes: bool = False
    split: SplitMode = "all"
    # Only a chat model can follow these four, so each of them steers the item to one.
    formality: Formality | None = None
    context: str = ""
    instructions: tuple[str, ...] = ()
    # DeepL's `model_type=quality_optimized`.
    best_quality: bool = False
    # What a file says of the text, such as an app string's key and its developer's comment. A chat
    # model reads it, but it has no say in which model gets the item.
    hint: str = ""
    # The item as the client sent it, which hooks are given.
    fields: Mapping[str, Any] = field(default_factory=dict)
    # These of its keys would have had an effect, but have a value of another kind.
    ignored_keys: tuple[str, ...] = ()

    @property
    def is_steered(self) -> bool:
        return bool(self.formality or self.context or self.instructions or self.best_quality)

    def unsteered(self) -> "Item":
        return copy_with(self, formality=None, context="", instructions=(), best_quality=False)


@dataclass(frozen=True)
class Notice:
    """A warning on a result."""

    code: WarningCode
    message: str
    # `src[start:end]` is the first sentence that the warning is about. Both are 0 if it has none.
    start: int = 0
    end: int = 0


@dataclass(frozen=True)
class FileWarning:
    """A warning on a translated file, with its place as far as that is known."""

    code: FileWarningCode
    message: str
    # This is a zip's member, such as `word/document.xml`. Other files have a line instead.
    member: str | None = None
    line: int | None = None
    # These are the first words of the text that the warning is about.
    text: str | None = None


@dataclass(frozen=True)
class Translation:
    text: str
    score: float
    # With `report_align`, each segment has a pair here: its word alignment, and that one's scores.
    alignments: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Result:
    """An item's translations, best first. There is always at least one."""

    translations: tuple[Translation, ...]
    warnings: tuple[Notice, ...] = ()
    source_tokens: int = 0
    target_tokens: int = 0
    # The item's glossaries wrote these into the translation. A pivot's second leg keeps them.
    terms: tuple[str, ...] = ()
    # Each sentence has its start and end in the source, and its end in the best translation. A
    # pivot traces its second leg's warnings back by these. There are none if they are unknown.
    sentences: tuple[tuple[int, int, int], ...] = ()
    # All of the translation is a memory's.
    from_memory: bool = False
    # A model leaves the remaining fields empty, and the registry fills them in.
    model_id: int | None = None
    source: str | None = None
    target: str | None = None
    # If the source language was detected, this is its probability, from 0 to 1.
    confidence: float | None = None

    def ranked(self, rank: int) -> Translation:
        """Return the translation of this rank, from 0, or the last one if there are too few."""
        return self.translations[min(rank, len(self.translations) - 1)]


@dataclass(frozen=True)
class Piece:
    """A part of an item's best translation.

    An item's pieces come in order and join to that translation. Only the last has the `result`.
    """

    # The item's position in its request.
    index: int
    text: str
    result: Result | None = None


@dataclass(frozen=True)
class Languages:
    """A model translates each of its `sources` into each of its `targets`, other than itself.

    Both are empty if its languages are unknown. A model with targets and no sources reads any
    language.
    """

    sources: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    default_source: str | None = None
    default_target: str | None = None
    # The catalogue chose this model for its pair. It yields to one that the config names.
    from_catalogue: bool = False
    # The model can be steered, and its text leaves this process. It yields to all other models.
    is_chat: bool = False


Record = TypeVar("Record", Item, Result)


def copy_with(record: Record, **changes: object) -> Record:
    """Act as `dataclasses.replace`, which takes five times as long. Each item is copied thrice."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy


def _do_nothing(*_: object) -> None:
    return None


@dataclass(frozen=True)
class Call:
    """What a request's items have in common: its id, its time limits and its callbacks."""

    request_id: str = ""
    # When the whole request times out, by `time.monotonic`.
    deadline: float | None = None
    # The request also times out when none of its sentences has finished for this many seconds.
    stall_timeout: float = 300.0
    # Whether the caller reads pieces as they come. If so, the start of a text is translated first.
    streaming: bool = False
    # The request's span, as W3C Trace Context headers.
    trace: Mapping[str, str] = field(default_factory=dict)
    # A waiting request polls this. It raises when the request should stop, as after a hang-up.
    check: Callable[[], None] = _do_nothing
    # This is called with the label of each model that the request goes to. It may refuse.
    on_model: Callable[[str], None] = _do_nothing
    # Who sent the request. Under load, callers take turns before a caller's requests do.
    caller: str = ""


@dataclass(frozen=True)
class Decoding:
    """Decoding options, under OpenNMT-py's names."""

    beam_size: int = 1
    n_best: int = 1
    min_length: int = 0
    max_length: int = 512
    # A translation may have this many times its source's tokens, plus the margin. With a ratio
    # of 0, only `max_length` limits it.
    max_length_ratio: float = 3.0
    max_length_margin: int = 16
    length_penalty: Literal["none", "avg", "wu"] = "avg"
    alpha: float = 1.0
    # The length penalty adds this to the number of target tokens. It is 1 for the end token, or 2
    # for an OpenNMT-py model, which also counts the start token.
    length_offset: int = 1
    block_ngram_repeat: int = 0
    replace_unk: bool = False
    ban_unk_token: bool = False
    random_sampling_topk: int = 1
    random_sampling_topp: float = 0.0
    random_sampling_temp: float = 1.0
    # Whether an item's `ref` is forced as the start of its translation.
    tgt_prefix: bool = False
    report_align: bool = False
    # The pipeline sets this when it needs `Hypothesis.attention`.
    attention: bool = False
    # The rest of `ct2_translate_batch_args`. They are sorted pairs, to keep this class hashable.
    engine_args: tuple[tuple[str, Any], ...] = ()

    @property
    def lanes(self) -> int:
        """How many outputs the decoder writes side by side for one sentence."""
        return self.n_best if self.samples else max(self.beam_size, self.n_best)

    @property
    def samples(self) -> bool:
        """Whether tokens are drawn at random, instead of found by a search."""
        return self.random_sampling_topk not in (0, 1) or self.random_sampling_topp > 0
