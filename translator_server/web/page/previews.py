"""The page's own routes. They show how the server reads an input, and change nothing."""

import re
from collections.abc import Iterator

from translator_server.languages.codes import base_language
from translator_server.messages import Decoding, Item
from translator_server.pipeline.memory.matching import key_of
from translator_server.pipeline.read import fold_notation, passages, with_wraps
from translator_server.pipeline.segments import Task
from translator_server.registry.items import read_items
from translator_server.registry.routing import Route
from translator_server.registry.stored_glossaries import ends_of, with_dictionaries
from translator_server.store.entries import read_entries
from translator_server.text.bounds import Budget, scan
from translator_server.text.prose import BREAK, TAG_MARKERS, Prose, Span
from translator_server.text.read.characters import Alphabet
from translator_server.text.read.glossary import apply_glossaries
from translator_server.text.read.sentences import find_sentences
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
    """
    (item,) = read_items([json_body()], context.finder())
    server, call = context.server(), context.current_call()
    route = server.route(item, call)
    if not route.legs:
        parts = [item.src]
    elif item.format != "text" or route.source is None:
        parts = ["", item.src, ""]
    else:
        budget = Budget(call.check)
        with budget.for_text():
            parts = list(_parts(item, route, budget))
    return {
        "parts": parts,
        "source": route.source,
        "target": route.target,
        "confidence": route.confidence,
        "is_unchanged": not route.legs,
        "is_chat": any(server.model(leg.model_id).config.is_chat for leg in route.legs[-1:]),
    }


def _parts(item: Item, route: Route, budget: Budget) -> Iterator[str]:
    budget.check_markers(item.src.count("\n"))
    task = Task(item, Decoding(), *ends_of(item, route))
    (passage,) = passages(item)
    prose = with_wraps(fold_notation(passage, task), passage, task, Alphabet())
    in_memory = _lines_in_memory(prose, task)
    # A term such as `Yahoo! Mail` ends no sentence.
    item, _ = with_dictionaries(item, route)
    prose, _ = apply_glossaries(prose, item.glossaries, item.format, task.target or "", ranks=1)
    done = offset = 0
    for start, end in _independent_spans(prose, base_language(task.source or ""), in_memory):
        budget.add_sentence()
        for width in (prose.width(done, start), prose.width(start, end)):
            yield item.src[offset : offset + width]
            offset += width
        done = end
    yield item.src[offset:]


def _lines_in_memory(prose: Prose, task: Task) -> set[int]:
    if not task.item.memory:
        return set()
    keys = [key_of(prose.part(*line.span())) for line in scan(_LINE, prose.text)]
    entries = task.item.memory.find(set(keys), task.source, task.target)
    return {number for number, key in enumerate(keys) if key in entries}


def _independent_spans(prose: Prose, language: str, in_memory: set[int]) -> Iterator[Span]:
    """Yield each sentence, or its whole line where tags, wraps or a memory's entry may span it."""
    for number, line in enumerate(scan(_LINE, prose.text)):
        start, end = line.span()
        if number in in_memory or _TAG.search(line[0]):
            yield start, end
            continue
        for first, last in find_sentences(prose.part(start, end), language, lambda *_: True):
            yield start + first, start + last


class TermsBody(DeepLDictionaryBody):
    """A browser knows what each language is called in every other, so it sends the headings."""

    source_headings: Texts = []  # noqa: RUF012
    target_headings: Texts = []  # noqa: RUF012


@protocol.route("POST /page/terms", "translate", small_ones_are_free=True)
def terms(body: TermsBody) -> dict[str, object]:
    headings = body.source_headings, body.target_headings
    found = read_entries(body.entries, body.entries_format, body.pair, headings)
    return {"terms": list(found.items())}
