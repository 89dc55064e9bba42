"""From items to sentences and back, for one config on one set of weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from translator_server.bundle import Bundle
from translator_server.config.schema import ModelConfig
from translator_server.engines.base import Hypothesis
from translator_server.errors import LoadError
from translator_server.messages import Decoding, Item, Piece
from translator_server.pipeline.cache import SentenceCache
from translator_server.pipeline.document import translate_documents
from translator_server.pipeline.framing import Decode, Task, Translate
from translator_server.pipeline.hooks import with_hooks
from translator_server.pipeline.raw import translate_raw
from translator_server.telemetry.meter import Meter

_TEXT_MODES: dict[str, Translate] = {"document": translate_documents, "raw": translate_raw}


class Pipeline:
    def __init__(
        self, config: ModelConfig, bundle: Bundle, check: Callable[[Decoding], None]
    ) -> None:
        """`check` is the engine's: it refuses options that the engine cannot honour."""
        mode = config.text or bundle.text
        if config.glossary and mode == "raw":
            raise LoadError('A glossary needs "text": "document". Set that, or remove it.')
        self._bundle, self._check, self._glossary = bundle, check, config.glossary
        self._options = self._overridden(bundle.decoding, config.options.decoding)
        self._translate = with_hooks(config, _TEXT_MODES[mode])
        self._cache = SentenceCache(config.cache_size)

    def translate(
        self, items: Sequence[Item], decode: Decode, meter: Meter, streaming: bool
    ) -> Iterator[Piece]:
        """Every result has as many translations as its item's `n_best`."""

        def counted(results: Iterator[Sequence[Hypothesis]]) -> Iterator[Sequence[Hypothesis]]:
            for hypotheses in results:
                meter.record("sentences")
                yield hypotheses

        tasks = [self._task(item, streaming) for item in items]
        pieces = self._translate(
            tasks,
            self._bundle,
            lambda sentences: counted(self._cache.decode(sentences, decode, meter)),
        )
        for piece in pieces:
            if piece.result:
                found = piece.result.translations
                if missing := tasks[piece.index].options.n_best - len(found):
                    padded = replace(piece.result, translations=found + found[-1:] * missing)
                    piece = replace(piece, result=padded)
            yield piece

    def _task(self, item: Item, streaming: bool) -> Task:
        languages = self._bundle.languages
        source = item.source or languages.default_source
        target = item.target or languages.default_target
        if (
            self._glossary
            and languages.default_source in (source, None)
            and languages.default_target in (target, None)
        ):
            merged = {**self._glossary, **item.glossary} if item.glossary else self._glossary
            item = replace(item, glossary=merged)
        options = self._overridden(self._options, item.opt) if item.opt else self._options
        return Task(item, options, self._bundle.frame(source, target), streaming)

    def _overridden(self, options: Decoding, overrides: Mapping[str, Any]) -> Decoding:
        options = replace(options, **overrides)
        if options.n_best > options.beam_size and not options.samples:
            options = replace(options, beam_size=options.n_best)
        self._check(options)
        return options
