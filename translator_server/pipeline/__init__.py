"""Turns items into sentences of tokens, and the engine's hypotheses back into results.

The pipeline runs on the request's own thread. It knows nothing of queues or devices: it reaches
the engine only through the `Decode` function that it is given.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from translator_server.bundle import Bundle
from translator_server.config.schema import ModelConfig
from translator_server.deadline import checking
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import LoadError
from translator_server.glossary import Glossary
from translator_server.messages import Call, Decoding, Item, Piece
from translator_server.pipeline.attributes import with_attributes
from translator_server.pipeline.document import translate_documents
from translator_server.pipeline.hooks import with_hooks
from translator_server.pipeline.nmt.cache import SentenceCache
from translator_server.pipeline.nmt.framing import Decode, Task, Translate
from translator_server.pipeline.nmt.raw import translate_raw
from translator_server.telemetry.meter import Meter
from translator_server.text.read.syntax.protect import OwnPattern

logger = logging.getLogger(__name__)

# The keys are the values of a model's "text" setting.
_TEXT_MODES: dict[str, Translate] = {
    "document": with_attributes(translate_documents),
    "raw": translate_raw,
}


class Pipeline:
    """The text handling of one model's config, on one set of weights."""

    def __init__(
        self, config: ModelConfig, bundle: Bundle, check: Callable[[Decoding], None]
    ) -> None:
        """`check` comes from the engine, and refuses the options that it cannot honour."""
        mode = config.text or bundle.text
        if config.glossary and mode == "raw":
            raise LoadError('A glossary needs "text": "document". Set that, or remove it.')
        if config.protect and mode == "raw":
            logger.warning("Model %s takes its text raw, so 'protect' has no effect.", config.label)
        self._bundle = bundle
        self._check = check
        self._glossary = Glossary(config.glossary) if config.glossary else None
        self._protect = [OwnPattern(pattern) for pattern in config.protect]
        self._options = self._overridden(bundle.decoding, config.options.decoding)
        self._translate = with_hooks(config, _TEXT_MODES[mode])
        self._sentences = SentenceCache(config.cache_size)

    def translate(
        self, items: Sequence[Item], decode: Decode, meter: Meter, call: Call
    ) -> Iterator[Piece]:
        """Yield the items' pieces in order. Each result has exactly `n_best` translations."""

        def decode_through_cache(sentences: Sequence[Sentence]) -> Iterator[Sequence[Hypothesis]]:
            if not sentences:
                return decode(sentences)
            return self._sentences.decode(sentences, decode, meter, call.caller)

        tasks = [self._task(item, call) for item in checking(items, partial(decode, ()))]
        for piece in self._translate(tasks, self._bundle, decode_through_cache, call):
            yield _padded(piece, tasks[piece.index].options.n_best)

    def _task(self, item: Item, call: Call) -> Task:
        languages = self._bundle.languages
        source = item.source or languages.default_source
        target = item.target or languages.default_target
        # A model's glossary was written for its default pair, and applies to no other.
        source_is_default = languages.default_source in (source, None)
        target_is_default = languages.default_target in (target, None)
        glossary = self._glossary if source_is_default and target_is_default else None
        options = self._overridden(self._options, item.opt) if item.opt else self._options
        frame = self._bundle.frame(source, target)
        return Task(item, options, frame, call.streaming, glossary, self._protect, call.share)

    def _overridden(self, options: Decoding, overrides: Mapping[str, Any]) -> Decoding:
        options = replace(options, **overrides)
        # A beam search cannot find more hypotheses than its beam holds.
        if options.n_best > options.beam_size and not options.samples:
            options = replace(options, beam_size=options.n_best)
        self._check(options)
        return options


def _padded(piece: Piece, n_best: int) -> Piece:
    """Repeat a result's last translation, if the engine found fewer than were asked for."""
    if not piece.result or len(piece.result.translations) >= n_best:
        return piece
    translations = tuple(piece.result.ranked(rank) for rank in range(n_best))
    return replace(piece, result=replace(piece.result, translations=translations))
