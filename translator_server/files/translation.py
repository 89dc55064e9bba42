"""Takes one file through its two passes, and sends its text units to the models between them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from heapq import nlargest

from translator_server.files.identify import identify
from translator_server.files.passes import FilePass, Unit
from translator_server.files.slots import Slot
from translator_server.languages.codes import normalise
from translator_server.messages import FileWarning, Item, Piece, Result, TextFormat, copy_with
from translator_server.registry.routing import Route

# Units go to the model in about this many requests, so that progress shows. Each request ends in
# batches that are not full. With t5-small, that costs a quarter of the time at 10,000 characters a
# request, a tenth at 30,000, and nothing measurable at 100,000.
_REQUESTS = 10
_MIN_REQUEST_CHARACTERS = 30_000
_MAX_REQUEST_CHARACTERS = 100_000
_MAX_REQUEST_UNITS = 5000
# A file's language is detected from the starts of its longest units.
_SAMPLE_UNITS = 20
_SAMPLE_CHARACTERS = 200
_BYTES_A_RESULT = 1000


@dataclass(frozen=True)
class Models:
    """How a file reaches the models. The command and the routes each have their way."""

    route: Callable[[Item], Route]
    stream: Callable[[Sequence[Item]], Iterable[Piece]]
    # This is called during long work, and raises if the work should stop.
    check: Callable[[], object]


@dataclass(frozen=True)
class TranslatedFile:
    data: bytes
    warnings: tuple[FileWarning, ...]


class FileTranslation:
    """A file that has been read and routed. So most refusals come before any text is translated."""

    def __init__(
        self,
        name: str,
        data: bytes,
        options: Item,
        models: Models,
        *,
        text_format: TextFormat | None = None,
        existing: bytes | None = None,
    ) -> None:
        """Each unit becomes an item like `options`, which has the languages, model and glossary.

        `existing` is an earlier translation, which some kinds of file only add to.
        """
        self.name = name
        self.kind = identify(name, data, text_format)
        self._data = data
        self._existing = existing
        self.target = normalise(options.target) if options.target else None
        reading = self._run(models, None)[0]

        if options.target is None:
            options = replace(options, target=reading.declared_target)
        route = models.route(replace(options, src=_sample(reading.units)))
        if route.confidence is not None:
            options = replace(options, source=route.source)
        if self.target is None and (target := options.target or route.target):
            # A target's plural forms decide which units a file has.
            self.target = normalise(target)
            reading = self._run(models, None)[0]
        self._options = replace(options, translate_attributes=True)
        self._units = list(reading.units)
        self.characters = sum(len(unit.text) for unit in self._units)
        # This is roughly the memory that the file and its units take until they are done.
        self.held_bytes = len(data) + 2 * self.characters + _BYTES_A_RESULT * len(self._units)
        self.longest_unit = max((len(unit.text) for unit in self._units), default=0)
        # Other threads may read these, to show progress. The time is by `time.monotonic`.
        self.characters_done = 0
        self.expected_end: float | None = None

    def translate(
        self, models: Models, on_progress: Callable[[], object] = lambda: None
    ) -> TranslatedFile:
        results: dict[Unit, Result] = {}
        started = time.monotonic()
        for units in _requests(self._units, self.characters // _REQUESTS):
            items = [copy_with(self._options, src=unit.text, format=unit.format) for unit in units]
            end = self.characters_done + sum(len(unit.text) for unit in units)
            for piece in models.stream(items):
                # A translation is taken to be as long as its source.
                self.characters_done = min(end, self.characters_done + len(piece.text))
                on_progress()
                if piece.result:
                    results[units[piece.index]] = piece.result
            self.characters_done = end
            self.expected_end = started + (time.monotonic() - started) * self.characters / (
                end or 1
            )
        writing, data = self._run(models, results)
        return TranslatedFile(data, tuple(dict.fromkeys(writing.warnings)))

    def _run(self, models: Models, results: dict[Unit, Result] | None) -> tuple[FilePass, bytes]:
        with closing(Slot(models.check)) as slot:
            slot.hold(len(self._data))
            file = FilePass(
                self.name, self.target, models.check, slot.hold, self._existing, results
            )
            return file, self.kind.filter(file, self._data)


def _sample(units: Iterable[Unit]) -> str:
    longest = nlargest(_SAMPLE_UNITS, units, key=lambda unit: len(unit.text))
    # Only the detector can find the prose in a whole page or chapter.
    if len(longest) == 1 or any(unit.format == "html" for unit in longest):
        return longest[0].text
    return "\n".join(unit.text[:_SAMPLE_CHARACTERS] for unit in longest)


def _requests(units: Iterable[Unit], size: int) -> Iterator[list[Unit]]:
    size = min(max(size, _MIN_REQUEST_CHARACTERS), _MAX_REQUEST_CHARACTERS)
    request: list[Unit] = []
    characters = 0
    for unit in units:
        request.append(unit)
        characters += len(unit.text)
        if characters >= size or len(request) == _MAX_REQUEST_UNITS:
            yield request
            request = []
            characters = 0
    if request:
        yield request
