"""What passes between the three steps, and the `Translator`, which is the middle one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from translator_server.deadline import Deadline
from translator_server.glossary import Glossary
from translator_server.languages.codes import base_language
from translator_server.messages import Decoding, Item, Piece, WarningCode
from translator_server.text.checks.faults import Fault
from translator_server.text.prose import Prose
from translator_server.text.read.characters import Alphabet
from translator_server.text.read.syntax.protect import OwnPattern


@dataclass(slots=True)
class Task:
    """An item, with its model's settings merged in."""

    item: Item
    options: Decoding
    # These are None if neither the item nor the model names them.
    source: str | None = None
    target: str | None = None
    # For a term that several have, the earliest of the item's glossaries wins, then the model's.
    glossaries: Sequence[Glossary] = ()
    model_glossary: Glossary | None = None
    protect: Sequence[OwnPattern] = ()

    @property
    def source_language(self) -> str:
        """The source without its script and region. An unknown one is taken for English."""
        return base_language(self.source or "en")

    @property
    def target_language(self) -> str:
        return base_language(self.target or "")


# This yields each task's pieces in order. `Piece.index` is the task's position.
Translate = Callable[[Sequence[Task]], Iterator[Piece]]


class Segment(NamedTuple):
    """One sentence of an item."""

    prose: Prose
    task: Task
    # The sentence has this position among `neighbours`, which are all the sentences of its item.
    position: int = 0
    neighbours: Sequence[Prose] = ()
    # Similar sentences with their translations, as plain text, the nearest first. A translator
    # calls this only if it can use examples, so that no other pays for the search.
    examples: Callable[[], Sequence[tuple[str, str]]] = tuple


class Draft(NamedTuple):
    """A candidate translation of one segment."""

    # This is the finished text, with its tags and atoms.
    text: str
    # These are what the model read, and what it wrote before the tags and atoms were put back.
    source: str = ""
    output: str = ""
    faults: tuple[Fault, ...] = ()
    # A fault's warning has a fixed message. These warnings bring their own.
    warnings: tuple[tuple[WarningCode, str], ...] = ()
    score: float = 0.0
    source_tokens: int = 0
    target_tokens: int = 0
    alignments: tuple[tuple[str, str], ...] = ()


class Translator(ABC):
    """Turns segments into drafts. The defaults suit a model that reads any text."""

    # A word with a letter that the model lacks is read as an atom, and so stays as it is.
    alphabet = Alphabet()
    # With this, nothing is folded or split: each item is one segment, as OpenNMT-py sent it.
    takes_raw_text = False

    def check(self, task: Task) -> None:
        """Raise if the task asks for what the model cannot do. All are checked before any work."""

    def fits(self, segment: Segment) -> bool:
        """A sentence that does not fit is cut into clauses."""
        return True

    @abstractmethod
    def translate(self, segments: Sequence[Segment], deadline: Deadline) -> list[Sequence[Draft]]:
        """Return the drafts of each segment: at least one, and the best first."""
