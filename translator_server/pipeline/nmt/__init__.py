"""The middle step for encoder-decoder models, which translate tokens.

`drafting` masks and tokenizes a sentence, `framing` adds the tokens that name the languages, and
`repair` asks again where a draft has a fault. `raw` does none of that but the framing. None of them
knows of queues or devices: they reach the engine through a `Decode` function.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from translator_server.bundle import Bundle
from translator_server.config.schema import ModelConfig
from translator_server.deadline import Deadline
from translator_server.errors import BadRequestError, LoadError
from translator_server.messages import Call, Decoding, Item, Piece
from translator_server.pipeline import CHUNK_SENTENCES, Pipeline
from translator_server.pipeline.nmt import raw
from translator_server.pipeline.nmt.cache import SentenceCache
from translator_server.pipeline.nmt.drafting import Drafter
from translator_server.pipeline.nmt.framing import Decode, max_text_tokens
from translator_server.pipeline.nmt.repair import Repair
from translator_server.pipeline.segments import Draft, Segment, Task, Translator
from translator_server.telemetry.meter import Meter
from translator_server.text.prose import ATOM
from translator_server.text.read.characters import Alphabet

logger = logging.getLogger(__name__)

# Models are trained on short sentences. Well beyond these limits, they drop clauses or stand-ins.
_MAX_SENTENCE_TOKENS = 100
_MAX_SENTENCE_ATOMS = 8

# This comes from the engine, and refuses the options that it cannot honour.
CheckOptions = Callable[[Decoding], None]


class NmtTranslator(Translator):
    """Translates for one request, in at most two rounds."""

    def __init__(
        self, bundle: Bundle, alphabet: Alphabet, check_options: CheckOptions, decode: Decode
    ) -> None:
        self.bundle = bundle
        self.alphabet = alphabet
        self.check_options = check_options
        self.decode = decode
        # A sentence is tokenized to see whether it fits, and again when its chunk is translated.
        self._encode = lru_cache(CHUNK_SENTENCES)(bundle.source_tokenizer.encode)

    def check(self, task: Task) -> None:
        if task.item.opt:
            self.check_options(task.options)
        if task.options.report_align and not (self.bundle.aligns or self.takes_raw_text):
            raise BadRequestError("This model gives no word alignment. Turn opt.report_align off.")

    def fits(self, segment: Segment) -> bool:
        if segment.prose.text.count(ATOM) > _MAX_SENTENCE_ATOMS:
            return False
        # A translation may be half as long again as its source, and it has to fit too.
        max_tokens = max(1, max_text_tokens(self.bundle, segment.task) * 2 // 3)
        if segment.task.item.split != "none":
            max_tokens = min(max_tokens, _MAX_SENTENCE_TOKENS)
        return len(Drafter(segment, self.bundle, self._encode).tokens) <= max_tokens

    def translate(self, segments: Sequence[Segment], deadline: Deadline) -> list[Sequence[Draft]]:
        drafters = [Drafter(segment, self.bundle, self._encode) for segment in segments]
        attempts = [drafter.first_attempt() for drafter in drafters]
        answers = self.decode([attempt.sentence for attempt in attempts])
        drafts: list[Sequence[Draft]] = []
        repairs: dict[int, Repair] = {}
        for drafter, attempt, hypotheses in zip(drafters, attempts, answers, strict=True):
            deadline.check()
            first = drafter.drafts(attempt, hypotheses)
            if first[0].faults or attempt.masked.anchors:
                repairs[len(drafts)] = Repair(drafter, attempt, hypotheses, first)
            drafts.append(first)
        # The retries of all the sentences share their batches.
        answers = self.decode([each for repair in repairs.values() for each in repair.sentences])
        for position, repair in repairs.items():
            deadline.check()
            drafts[position] = repair.best(answers)
        return drafts


class RawTranslator(NmtTranslator):
    takes_raw_text = True

    def check(self, task: Task) -> None:
        super().check(task)
        raw.refuse_markup_and_terms(task)

    def translate(self, segments: Sequence[Segment], deadline: Deadline) -> list[Sequence[Draft]]:
        return raw.translate_raw(segments, self.bundle, self.decode)


class NmtPipeline:
    """The text handling of one model's config, on one set of weights."""

    def __init__(self, config: ModelConfig, bundle: Bundle, check_options: CheckOptions) -> None:
        is_raw = (config.text or bundle.text) == "raw"
        if config.glossary and is_raw:
            raise LoadError('A glossary needs "text": "document". Set that, or remove it.')
        if config.protect and is_raw:
            logger.warning("Model %s takes its text raw, so 'protect' has no effect.", config.label)
        self._pipeline = Pipeline(config, bundle.languages, bundle.decoding)
        check_options(self._pipeline.options)
        self._cache = SentenceCache(config.cache_size)
        self._translator = partial(
            RawTranslator if is_raw else NmtTranslator,
            # Each sentence asks for its frame several times.
            replace(bundle, frame=lru_cache(bundle.frame)),
            Alphabet(bundle.source_tokenizer.knows, bundle.source_tokenizer.encode),
            check_options,
        )

    def translate(
        self, items: Sequence[Item], decode: Decode, meter: Meter, call: Call
    ) -> Iterator[Piece]:
        cached = partial(self._cache.decode, decode=decode, meter=meter, caller=call.caller)
        return self._pipeline.translate(items, self._translator(cached), call)
