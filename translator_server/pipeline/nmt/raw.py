"""The raw mode: each `src` reaches the model as it is, as one sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from translator_server.bundle import Bundle
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import BadRequestError
from translator_server.messages import Notice, Piece, Result, Translation
from translator_server.pipeline.nmt.framing import (
    Decode,
    Task,
    framed,
    max_text_tokens,
    start_of,
    unframed,
)
from translator_server.pipeline.nmt.report_align import word_alignment


@dataclass(frozen=True)
class _Source:
    """An item as the model reads it."""

    tokens: Sequence[str]
    # This many more tokens did not fit, and were left out. With None, they were not counted.
    dropped: int | None
    # This is None if there is nothing to translate.
    sentence: Sentence | None


def translate_raw(tasks: Sequence[Task], bundle: Bundle, decode: Decode) -> Iterator[Piece]:
    """Yield one piece for each task."""
    sources = []
    for task in tasks:
        # This only checks on the request.
        decode(())
        sources.append(_source(task, bundle))
    n_best_lists = decode([source.sentence for source in sources if source.sentence])
    for index, (task, source) in enumerate(zip(tasks, sources, strict=True)):
        if source.sentence:
            result = _result(task, source, next(n_best_lists), bundle)
        else:
            blank = Translation(spaced_like(task.item.src, ""), 0.0)
            result = Result((blank,) * task.options.n_best)
        yield Piece(index, result.translations[0].text, result)


def spaced_like(source: str, text: str) -> str:
    """Put the white space that starts and ends `source` around `text`."""
    rest = source.lstrip()
    leading = source[: len(source) - len(rest)]
    trailing = rest[len(rest.rstrip()) :]
    return leading + text + trailing


def _source(task: Task, bundle: Bundle) -> _Source:
    item, options = task.item, task.options
    has_glossary = item.glossary or item.glossaries
    if has_glossary or item.format != "text":
        feature = "A glossary" if has_glossary else f"The format '{item.format}'"
        raise BadRequestError(
            f'{feature} needs a model with "text": "document", and this one takes its text raw. '
            "Set that in the model's config, or send plain text."
        )
    limit = max_text_tokens(bundle, task.frame)
    # CTranslate2 would apply its `max_input_length` in silence, so the cut is made here.
    if max_input_length := dict(options.engine_args).get("max_input_length"):
        limit = min(limit, max_input_length)
    text = item.src.strip()
    start = start_of(text, limit)
    tokens = bundle.source_tokenizer.encode(start) if text else []
    kept = tokens[:limit]
    dropped = len(tokens) - len(kept) if len(start) == len(text) else None
    if not kept and dropped == 0:
        return _Source((), 0, None)
    forced = []
    if options.tgt_prefix and item.ref:
        forced = bundle.target_tokenizer.encode(start_of(item.ref, bundle.max_tokens))
    return _Source(kept, dropped, framed(kept, task, bundle, forced))


def _result(task: Task, source: _Source, n_best: Sequence[Hypothesis], bundle: Bundle) -> Result:
    hypotheses = [unframed(hypothesis, source.tokens, task, bundle) for hypothesis in n_best]
    translations = tuple(
        Translation(
            spaced_like(task.item.src, bundle.target_tokenizer.decode(hypothesis.tokens)),
            hypothesis.score,
            (word_alignment(source.tokens, hypothesis),) if task.options.report_align else (),
        )
        for hypothesis in hypotheses
    )
    best = hypotheses[0]
    read = len(source.tokens)
    warnings = []
    place = 0, len(task.item.src)
    if source.dropped != 0:
        total = "many" if source.dropped is None else read + source.dropped
        message = (
            f"Only the first {read} of the text's {total} tokens were translated. "
            'Send it sentence by sentence, or set "text": "document" for the model.'
        )
        warnings.append(Notice("truncated", message, *place))
    if not best.complete:
        message = (
            f"The translation was cut at {len(best.tokens)} tokens. "
            "Raise 'max_length' or 'max_length_ratio', or send shorter sentences."
        )
        warnings.append(Notice("truncated", message, *place))
    return Result(translations, tuple(warnings), source_tokens=read, target_tokens=len(best.tokens))
