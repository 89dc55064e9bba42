"""Turns items into results, in three steps, on the request's own thread.

    read: item → segments        translate: segments → drafts        join: drafts → result

`translate_texts` shows the whole way. Only the middle step differs between kinds of model.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any, TypeVar

from translator_server.config.schema import ModelConfig
from translator_server.deadline import Deadline
from translator_server.glossary import Glossary
from translator_server.messages import Call, Decoding, Item, Languages, Piece
from translator_server.pipeline.attributes import translate_with_attributes
from translator_server.pipeline.hooks import Hooks
from translator_server.pipeline.join import Joiner
from translator_server.pipeline.read import read
from translator_server.pipeline.segments import Task, Translate, Translator
from translator_server.text.bounds import Budget
from translator_server.text.read.syntax.protect import OwnPattern

# A large request goes through in chunks, which bounds its memory. One still fills many batches.
CHUNK_CHARACTERS = 100_000
CHUNK_SENTENCES = 2000
# A stream's chunks have this many sentences, so that its start comes quickly. The last repeats.
_STREAM_CHUNKS = (4, 8, 16, 32, 64)

T = TypeVar("T")


def translate_texts(tasks: Sequence[Task], translator: Translator, call: Call) -> Iterator[Piece]:
    """Yield the tasks' pieces in order. Each result has exactly `n_best` translations."""
    deadline = Deadline(call, stall=None)
    budget = Budget(deadline.check)
    joiner = Joiner()
    sentences_at_once = _STREAM_CHUNKS if call.streaming else (CHUNK_SENTENCES,)
    for some_tasks in chunks(tasks, lambda task: task.item.src, (CHUNK_SENTENCES,)):
        texts = [read(task, translator, budget) for task in some_tasks]
        yield from joiner.add_texts(texts)
        segments = [segment for text in texts for segment in text.segments]
        for some_segments in chunks(segments, lambda each: each.prose.text, sentences_at_once):
            drafts = translator.translate(some_segments, deadline)
            yield from joiner.add_drafts(drafts)


def chunks(
    values: Iterable[T], text_of: Callable[[T], str], counts: Sequence[int]
) -> Iterator[list[T]]:
    """Each chunk has at most the next of `counts` values. A very long value goes alone."""
    limits = chain(counts, repeat(counts[-1]))
    limit = next(limits)
    chunk: list[T] = []
    characters = 0
    for value in values:
        length = len(text_of(value))
        if chunk and (len(chunk) == limit or characters + length > CHUNK_CHARACTERS):
            yield chunk
            chunk, characters, limit = [], 0, next(limits)
        chunk.append(value)
        characters += length
    if chunk:
        yield chunk


class Pipeline:
    """Applies one model's config to its items: its options, glossary, patterns and hooks."""

    def __init__(
        self, config: ModelConfig, languages: Languages, defaults: Decoding | None = None
    ) -> None:
        self.options = _overridden(defaults or Decoding(), config.options.decoding)
        self._languages = languages
        self._glossary = config.shared_glossary if config.glossary else None
        self._protect = [OwnPattern(pattern) for pattern in config.protect]
        self._hooks = Hooks(config) if config.preprocess or config.postprocess else None

    def translate(
        self, items: Sequence[Item], translator: Translator, call: Call
    ) -> Iterator[Piece]:
        # Items that share one mapping of terms also share its index. The keys are their ids.
        mappings = {id(item.glossary): item.glossary for item in items if item.glossary}
        indexed = {key: Glossary(terms) for key, terms in mappings.items()}
        tasks = [self._task(item, indexed.get(id(item.glossary))) for item in items]
        for task in tasks:
            translator.check(task)
        translate: Translate = partial(translate_texts, translator=translator, call=call)
        if any(item.translate_attributes for item in items):
            translate = partial(translate_with_attributes, translate=translate, call=call)
        return self._hooks.around(translate, tasks, call) if self._hooks else translate(tasks)

    def _task(self, item: Item, own_glossary: Glossary | None) -> Task:
        languages = self._languages
        source = item.source or languages.default_source
        target = item.target or languages.default_target
        # A model's glossary was written for its default pair, and applies to no other.
        source_is_default = languages.default_source in (source, None)
        target_is_default = languages.default_target in (target, None)
        return Task(
            item,
            _overridden(self.options, item.opt) if item.opt else self.options,
            source,
            target,
            glossaries=(own_glossary, *item.glossaries) if own_glossary else item.glossaries,
            model_glossary=self._glossary if source_is_default and target_is_default else None,
            protect=self._protect,
        )


def _overridden(options: Decoding, overrides: Mapping[str, Any]) -> Decoding:
    options = replace(options, **overrides)
    # A beam search cannot find more hypotheses than its beam holds.
    if options.n_best > options.beam_size and not options.samples:
        return replace(options, beam_size=options.n_best)
    return options
