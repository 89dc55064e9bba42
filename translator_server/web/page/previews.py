"""The page's own routes. They show how the server reads an input, and change nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from translator_server.messages import Decoding
from translator_server.models.base import Model
from translator_server.pipeline.memory import find_matches
from translator_server.pipeline.read import fold_notation, passages, with_wraps
from translator_server.pipeline.segments import Task
from translator_server.registry.items import read_items
from translator_server.registry.stored_glossaries import ends_of, with_dictionaries
from translator_server.store.entries import read_entries
from translator_server.text.bounds import Budget, scan
from translator_server.text.prose import BREAK, TAG_MARKERS, Prose, Span
from translator_server.text.read.characters import Alphabet
from translator_server.text.read.glossary import apply_glossaries
from translator_server.text.read.sentences import find_sentences
from translator_server.text.read.syntax.protect import OwnPattern
from translator_server.web import context
from translator_server.web.bodies import Texts, json_body
from translator_server.web.protocols import opennmt
from translator_server.web.protocols.deepl_glossaries import DeepLDictionaryBody

protocol = opennmt.protocol.extension(under_url_root=False, is_in_openapi=False)

# Matches a line without the white space at its ends.
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_TAG = re.compile(f"[{TAG_MARKERS}{BREAK}]")


@protocol.route("POST /page/sentences", "translate", small_ones_are_free=True)
def sentences() -> dict[str, object]:
    """Find an item's languages, and cut it up so that the page can send only what has changed.

    In `parts`, the even places are gaps, which stay as they are, and the odd ones are to translate.
    `approved` has what the memory holds for a part, so the page can tell when that has changed.
    """
    (item,) = read_items([json_body()], context.finder())
    server, call = context.server(), context.current_call()
    route = server.route(item, call)
    models = [server.model(leg.model_id) for leg in route.legs]
    item, _ = with_dictionaries(item, route)
    task = Task(item, Decoding(), *ends_of(item, route))
    if not models:
        spans = []
    elif item.format != "text" or route.source is None:
        spans = [(0, len(item.src))]
    else:
        budget = Budget(call.check)
        with budget.for_text():
            spans = list(_sentence_spans(task, models, budget))
    matches = find_matches(task, Budget(call.check)) if item.memory and models else []
    parts, approved = _cut(item.src, spans, matches)
    return {
        "parts": parts,
        "approved": approved,
        "edition": context.service().edition,
        "source": route.source,
        "target": route.target,
        "confidence": route.confidence,
        "is_unchanged": not route.legs,
        "is_chat": any(model.config.is_chat for model in models[-1:]),
    }


def _sentence_spans(task: Task, models: Sequence[Model], budget: Budget) -> Iterator[Span]:
    """Read the text as its models will, so that a term such as `Yahoo! Mail` ends no sentence."""
    item = task.item
    budget.check_markers(item.src.count("\n"))
    protect = [OwnPattern(pattern) for model in models for pattern in model.config.protect]
    task = replace(task, protect=protect)
    glossaries = [*item.glossaries, *(model.config.shared_glossary for model in models)]
    (passage,) = passages(item)
    prose = with_wraps(fold_notation(passage, task), passage, task, Alphabet())
    prose, _ = apply_glossaries(prose, glossaries, item.format, task.target_language, ranks=1)
    done = offset = 0
    for start, end in _independent_spans(prose, task.source_language):
        budget.add_sentence()
        source_start = offset + prose.width(done, start)
        done, offset = end, source_start + prose.width(start, end)
        yield source_start, offset


def _independent_spans(prose: Prose, language: str) -> Iterator[Span]:
    """Yield each sentence, or its whole line where tags or wraps may span it."""
    for line in scan(_LINE, prose.text):
        start, end = line.span()
        if _TAG.search(line[0]):
            yield start, end
            continue
        for first, last in find_sentences(prose.part(start, end), language, lambda *_: True):
            yield start + first, start + last


def _cut(
    src: str, spans: Sequence[Span], matches: Sequence[tuple[Span, str]]
) -> tuple[list[str], list[str]]:
    """Return the parts, and the memory's text for each odd one. No cut goes through a match."""
    joined: list[tuple[int, int, str]] = []
    for (start, end), text in sorted([*matches, *((span, "") for span in spans)]):
        if text:
            # A match may take in the space before the next sentence.
            end, text = start + len(src[start:end].rstrip()), text.strip()
        if joined and start < joined[-1][1]:
            start, earlier_end, earlier_text = joined.pop()
            end, text = max(end, earlier_end), earlier_text + text
        joined.append((start, end, text))
    cuts = [0, *(cut for start, end, _ in joined for cut in (start, end)), len(src)]
    return [src[start:end] for start, end in pairwise(cuts)], [text for _, _, text in joined]


class TermsBody(DeepLDictionaryBody):
    """A browser knows what each language is called in every other, so it sends the headings."""

    source_headings: Texts = []  # noqa: RUF012
    target_headings: Texts = []  # noqa: RUF012


@protocol.route("POST /page/terms", "translate", small_ones_are_free=True)
def terms(body: TermsBody) -> dict[str, object]:
    headings = body.source_headings, body.target_headings
    found = read_entries(body.entries, body.entries_format, body.pair, headings)
    return {"terms": list(found.items())}
