"""The raw mode: each `src` reaches the model as it is, as one sentence."""

from collections.abc import Sequence
from dataclasses import dataclass

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import BadRequestError
from translator_server.messages import WarningCode
from translator_server.pipeline.nmt.framing import (
    Decode,
    framed,
    max_text_tokens,
    start_of,
    unframed,
)
from translator_server.pipeline.nmt.report_align import word_alignment
from translator_server.pipeline.segments import Draft, Segment, Task


@dataclass(frozen=True)
class _Source:
    """An item as the model reads it."""

    task: Task
    tokens: Sequence[str]
    # This many more tokens did not fit, and were left out. With None, they were not counted.
    dropped: int | None
    # This is None if there is nothing to translate.
    sentence: Sentence | None


def refuse_markup_and_terms(task: Task) -> None:
    if task.glossaries or task.item.format != "text":
        feature = "A glossary" if task.glossaries else f"The format '{task.item.format}'"
        raise BadRequestError(
            f'{feature} needs a model with "text": "document", and this one takes its text raw. '
            "Set that in the model's config, or send plain text."
        )


def translate_raw(
    segments: Sequence[Segment], bundle: Bundle, decode: Decode
) -> list[Sequence[Draft]]:
    sources = [_source(segment, bundle) for segment in segments]
    answers = decode([source.sentence for source in sources if source.sentence])
    return [
        [_draft(source, each, bundle) for each in next(answers)] if source.sentence else [Draft("")]
        for source in sources
    ]


def _source(segment: Segment, bundle: Bundle) -> _Source:
    task, text = segment.task, segment.prose.text
    limit = max_text_tokens(bundle, task)
    # CTranslate2 would apply its `max_input_length` in silence, so the cut is made here.
    if max_input_length := dict(task.options.engine_args).get("max_input_length"):
        limit = min(limit, max_input_length)
    start = start_of(text, limit)
    tokens = bundle.source_tokenizer.encode(start)
    kept = tokens[:limit]
    dropped = len(tokens) - len(kept) if len(start) == len(text) else None
    if not kept and dropped == 0:
        return _Source(task, (), 0, None)
    forced = []
    if task.options.tgt_prefix and task.item.ref:
        forced = bundle.target_tokenizer.encode(start_of(task.item.ref, bundle.max_tokens))
    return _Source(task, kept, dropped, framed(kept, task, bundle, forced))


def _draft(source: _Source, framed_hypothesis: Hypothesis, bundle: Bundle) -> Draft:
    hypothesis = unframed(framed_hypothesis, source.tokens, source.task, bundle)
    read, written = len(source.tokens), len(hypothesis.tokens)
    warnings: list[tuple[WarningCode, str]] = []
    if source.dropped != 0:
        total = "many" if source.dropped is None else read + source.dropped
        message = (
            f"Only the first {read} of the text's {total} tokens were translated. "
            'Send it sentence by sentence, or set "text": "document" for the model.'
        )
        warnings.append(("truncated", message))
    if not hypothesis.complete:
        message = (
            f"The translation was cut at {written} tokens. "
            "Raise 'max_length' or 'max_length_ratio', or send shorter sentences."
        )
        warnings.append(("truncated", message))
    reports_alignment = source.task.options.report_align
    return Draft(
        bundle.target_tokenizer.decode(hypothesis.tokens),
        warnings=tuple(warnings),
        score=hypothesis.score,
        source_tokens=read,
        target_tokens=written,
        alignments=(word_alignment(source.tokens, hypothesis),) if reports_alignment else (),
    )
