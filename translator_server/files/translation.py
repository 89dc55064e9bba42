"""Takes one file through its two passes, and sends its text units to the models between them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from heapq import nlargest

from translator_server.files.child import PassLimits, run_pass
from translator_server.files.identify import identify
from translator_server.files.keyed.existing import check_detected_language
from translator_server.files.passes import FilePass, TranslatedUnit, Unit
from translator_server.files.records import Change, Record, Update
from translator_server.languages.codes import normalise
from translator_server.messages import FileWarning, Item, Piece, TextFormat, copy_with
from translator_server.pipeline import CHUNK_CHARACTERS
from translator_server.registry.routing import Route

# Units go to the model in about this many requests, so that progress shows. Each request ends in
# batches that are not full. With t5-small, that costs a quarter of the time at 10,000 characters a
# request, a tenth at 30,000, and nothing measurable at 100,000.
_REQUESTS = 10
_MIN_REQUEST_CHARACTERS = 30_000
_MAX_REQUEST_UNITS = 5000
# A file's language is detected from the starts of its longest units.
_SAMPLE_UNITS = 20
_SAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class ModelAccess:
    """How a file reaches the models. The command and the routes each have their way."""

    route: Callable[[Item], Route]
    stream: Callable[[Sequence[Item]], Iterable[Piece]]
    # The command opens its config only when it has to, so only a PDF asks for this.
    fonts_dir: Callable[[], str | None] = lambda: None


@dataclass(frozen=True)
class TranslatedFile:
    data: bytes
    warnings: tuple[FileWarning, ...]
    # A file of keyed strings also has these, for the lock.
    changes: Sequence[Change] = ()
    record: Record | None = None


class FileTranslation:
    """A file that has been read and routed. So most refusals come before any text is translated."""

    def __init__(
        self,
        name: str,
        data: bytes,
        options: Item,
        models: ModelAccess | None,
        *,
        limits: PassLimits | None = None,
        text_format: TextFormat | None = None,
        existing: bytes | None = None,
        update: Update | None = None,
    ) -> None:
        """Each unit becomes an item like `options`, which has the languages, model and glossary.

        `existing` is an earlier translation, which a file of keyed strings is merged into.
        With no `models`, the file can only be read.
        """
        self.name = name
        self.kind = identify(name, data, text_format)
        self._data = data
        self._models = models
        self._limits = limits or PassLimits()
        fonts_dir = models.fonts_dir() if models and self.kind.name == "PDF" else None
        self._new_pass = partial(
            FilePass, name, existing=existing, fonts_dir=fonts_dir, **vars(update or Update())
        )
        self.target = normalise(options.target) if options.target else None
        # This is the reading pass, which has what an update would change.
        self.reading = self._read()
        self._options = options
        self._route_warnings: list[FileWarning] = []
        self._reads_hints = False
        # An update with nothing to translate needs no model.
        if models and (self.reading.units or existing is None):
            self._route(models)
        self._units = list(dict.fromkeys(map(self._as_sent, self.reading.units)))
        self.characters = sum(len(unit.text) for unit in self._units)
        self.longest_unit = max((len(unit.text) for unit in self._units), default=0)
        # Other threads may read these, to show progress. The time is by `time.monotonic`.
        self.characters_done = 0
        self.expected_end: float | None = None

    def _route(self, models: ModelAccess) -> None:
        options = self._options
        if options.target is None:
            options = replace(options, target=self.reading.declared_target)
        route = models.route(replace(options, src=_sample(self.reading.units)))
        if route.confidence is not None:
            options = replace(options, source=route.source)
        if self.target is None and (target := options.target or route.target):
            # A target's plural forms decide which units a file has.
            self.target = normalise(target)
            self.reading = self._read()
        # The file has its route's warnings once, and not for each of its units.
        self._route_warnings = [FileWarning(each.code, each.message) for each in route.warnings]
        if any(each.code == "option_ignored" for each in route.warnings):
            options = options.unsteered()
        self._options = replace(options, translate_attributes=True)
        self._reads_hints = route.uses_chat

    def _as_sent(self, unit: Unit) -> Unit:
        """For a model that reads no hints, equal texts are one unit, and are charged once."""
        return unit if self._reads_hints or not unit.hint else Unit(unit.text, unit.format)

    def translate(self, on_progress: Callable[[], object] = lambda: None) -> TranslatedFile:
        assert self._models
        results: dict[Unit, TranslatedUnit] = {}
        started = time.monotonic()
        for units in _requests(self._units, self.characters // _REQUESTS):
            items = [
                copy_with(self._options, src=unit.text, format=unit.format, hint=unit.hint)
                for unit in units
            ]
            end = self.characters_done + sum(len(unit.text) for unit in units)
            for piece in self._models.stream(items):
                # A translation is taken to be as long as its source.
                self.characters_done = min(end, self.characters_done + len(piece.text))
                on_progress()
                if result := piece.result:
                    best = result.translations[0].text
                    translated = TranslatedUnit(best, result.warnings, result.from_memory)
                    results[units[piece.index]] = translated
            self.characters_done = end
            seconds_a_character = (time.monotonic() - started) / max(end, 1)
            self.expected_end = started + seconds_a_character * self.characters
        results = {unit: results[self._as_sent(unit)] for unit in self.reading.units}
        writing = self._new_pass(target=self.target, results=results)
        writing, data = run_pass(self.kind, writing, self._data, self._limits)
        warnings = tuple(dict.fromkeys(self._route_warnings + writing.warnings))
        return TranslatedFile(data, warnings, writing.changes, writing.record)

    def _read(self) -> FilePass:
        reading = self._new_pass(target=self.target)
        reading, _ = run_pass(self.kind, reading, self._data, self._limits)
        check_detected_language(reading)
        return reading


def _sample(units: Iterable[Unit]) -> str:
    longest = nlargest(_SAMPLE_UNITS, units, key=lambda unit: len(unit.text))
    # Only the detector can find the prose in a whole page or chapter.
    if len(longest) == 1 or any(unit.format == "html" for unit in longest):
        return longest[0].text
    return "\n".join(unit.text[:_SAMPLE_CHARACTERS] for unit in longest)


def _requests(units: Iterable[Unit], size: int) -> Iterator[list[Unit]]:
    size = min(max(size, _MIN_REQUEST_CHARACTERS), CHUNK_CHARACTERS)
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
