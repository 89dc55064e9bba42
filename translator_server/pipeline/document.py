"""The document mode: splits each item into sentences, translates those, and joins them again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from weakref import WeakKeyDictionary

from translator_server.bundle import Bundle, Tokenizer
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.languages.codes import base_language
from translator_server.messages import Item, Notice, Piece, Result, Translation, WarningCode
from translator_server.pipeline.drafting import Draft, combined_score
from translator_server.pipeline.framing import Decode, Encode, Task, interruptible, max_text_tokens
from translator_server.pipeline.repair import SentenceTranslator
from translator_server.text.characters import protect_characters
from translator_server.text.checks import gap_after
from translator_server.text.glossary import apply_glossary
from translator_server.text.markup import read_markup
from translator_server.text.masking import MaskStyle, mask
from translator_server.text.placeholders import protect_placeholders
from translator_server.text.prose import ATOM, Prose
from translator_server.text.sentences import find_sentences, fold_wraps

# Without this limit, a body of one-letter lines would take gigabytes. 5 MiB of news has 40,000.
MAX_SENTENCES = 100_000
# Models are trained on short sentences, and lose clauses or stand-ins in those far past these.
_MAX_SENTENCE_TOKENS = 100
_MAX_SENTENCE_ATOMS = 8
# In a stream, a faulty sentence waits for this many more at most, so that retries share a batch.
_STREAM_REPAIR_WINDOW = 48
_MAX_LISTED_SENTENCES = 10
# For each tokenizer, this remembers the characters that it is known to keep.
_SAFE_CHARACTERS: WeakKeyDictionary[Tokenizer, set[str]] = WeakKeyDictionary()
_MESSAGES: dict[WarningCode, str] = {
    "truncated": "Part of the translation is missing. Shorten the sentence or raise max_length.",
    "repetition": "The model repeated itself, and the loop was cut. Check the sentence.",
    "untranslated": "Text came back untranslated. Check the source language.",
    "placeholder_moved": "The model lost or repeated a placeholder, tag or term. Check its place.",
    "number_changed": "A number of the source is not in the translation. Check the numbers.",
    "unknown_token": "The model could not write a character. Check the spelling.",
}


@dataclass
class _Document:
    """An item, split up. `<p>Hi. Go.</p>` has two sentences, and the gaps `<p>`, ` ` and `</p>`."""

    translators: list[SentenceTranslator] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    # Most of the item's words have letters that the model lacks, and so stay as they are.
    unreadable: bool = False


def translate_documents(tasks: Sequence[Task], bundle: Bundle, decode: Decode) -> Iterator[Piece]:
    """Yield a piece for each sentence. All the tasks' sentences are queued together."""
    # Each sentence is tokenized once to see that it fits, and again to be sent.
    encode = cache(interruptible(bundle.source_tokenizer.encode, decode))
    documents: list[_Document] = []
    translators: list[SentenceTranslator] = []
    for task in tasks:
        document = _split(task, bundle, encode, MAX_SENTENCES - len(translators))
        documents.append(document)
        translators += document.translators
    drafts = _final_drafts(translators, decode, streaming=any(task.streaming for task in tasks))
    for index, (task, document) in enumerate(zip(tasks, documents, strict=True)):
        yield from _pieces(index, task, document, drafts)


def _split(task: Task, bundle: Bundle, encode: Encode, max_sentences: int) -> _Document:
    if task.item.format == "markdown":
        task = replace(task, item=replace(task.item, format="text"))
    item = task.item
    if task.options.report_align and not bundle.aligns:
        raise BadRequestError("This model gives no word alignment. Turn opt.report_align off.")
    prose, unreadable = _read(item, bundle.source_tokenizer)

    # A translation may be half as long again as its source, and it has to fit too.
    max_tokens = max(1, max_text_tokens(bundle, task.frame) * 2 // 3)
    language = None
    if item.split != "none":
        max_tokens = min(max_tokens, _MAX_SENTENCE_TOKENS)
        language = base_language(item.source or bundle.languages.default_source or "en")

    def fits(start: int, end: int) -> bool:
        if prose.text.count(ATOM, start, end) > _MAX_SENTENCE_ATOMS:
            return False
        return len(encode(mask(prose.part(start, end), MaskStyle()).text)) <= max_tokens

    document = _Document(unreadable=unreadable)
    done = 0
    for start, end in find_sentences(prose, language, fits):
        if len(document.translators) == max_sentences:
            raise TooLargeError(
                f"A request takes {MAX_SENTENCES} sentences at most. Send the text in parts."
            )
        is_first = not document.translators
        translator = SentenceTranslator(prose.part(start, end), task, bundle, encode, is_first)
        document.gaps.append(prose.written(done, start))
        document.translators.append(translator)
        done = end
    document.gaps.append(prose.written(done))
    return document


def _read(item: Item, tokenizer: Tokenizer) -> tuple[Prose, bool]:
    """Fold all that must not change. Also tell whether that left the model little to read."""
    escaped = item.format != "text"
    prose = read_markup(item)
    prose = protect_placeholders(prose)
    prose = fold_wraps(prose, always=item.split != "all", any_length=item.format == "xml")
    for terms in (item.glossary, *(glossary.terms for glossary in item.glossaries)):
        prose = apply_glossary(prose, terms, escaped)
    safe = _SAFE_CHARACTERS.setdefault(tokenizer, set())
    protected = protect_characters(prose, tokenizer.knows, safe, escaped)
    return protected, _lost_most_letters(prose, protected)


def _lost_most_letters(before: Prose, after: Prose) -> bool:
    if not after.cells:
        return False
    letters = _count_letters(before)
    return letters > 3 and _count_letters(after) < letters / 4


def _count_letters(prose: Prose) -> int:
    return sum(map(str.isalpha, prose.text))


def _final_drafts(
    translators: Sequence[SentenceTranslator], decode: Decode, streaming: bool
) -> Iterator[Sequence[Draft]]:
    """Yield each sentence's n-best list in order, after a second round for those that need one.

    A sentence that needs a second round first waits for a window of later sentences, so that all
    their retries share a batch. The window is the rest of the request. In a stream it is limited,
    and is never longer than what has been sent, which keeps the start of the stream quick.
    """
    if not translators:
        return
    answers = decode([translator.first.sentence for translator in translators])
    first_round = (
        (translator, translator.first_drafts(hypotheses))
        for translator, hypotheses in zip(translators, answers, strict=True)
    )
    sent = 0
    for translator, drafts in first_round:
        retries = translator.plan_repair(drafts[0])
        if not retries:
            yield drafts
            sent += 1
            continue
        window_size = min(sent, _STREAM_REPAIR_WINDOW) if streaming else None
        window = list(islice(first_round, window_size))
        for later, later_drafts in window:
            retries += later.plan_repair(later_drafts[0])
        # Each translator reads its own answers from this iterator, in the order of the plans.
        second_round = decode(retries)
        yield translator.repair(drafts, second_round)
        for later, later_drafts in window:
            yield later.repair(later_drafts, second_round)
        sent += 1 + len(window)


def _pieces(
    index: int, task: Task, document: _Document, final_drafts: Iterator[Sequence[Draft]]
) -> Iterator[Piece]:
    """Take a document's sentences from `final_drafts`, and join them with its gaps."""
    # Each rank of the n-best list collects its own text, as gaps and sentences in turn.
    parts_by_rank = [[document.gaps[0]] for _ in range(task.options.n_best)]
    best_parts = parts_by_rank[0]
    parts_sent = 0
    n_best_lists: list[Sequence[Draft]] = []
    for translator, gap in zip(document.translators, document.gaps[1:], strict=True):
        drafts = next(final_drafts)
        n_best_lists.append(drafts)
        is_last = len(n_best_lists) == len(document.translators)
        for rank, parts in enumerate(parts_by_rank):
            draft = _ranked(drafts, rank)
            parts.append(draft.text)
            parts.append(gap if is_last else gap_after(translator.prose.text, draft.output, gap))
        if not is_last:
            # The gap after the sentence is held back, and starts the next piece.
            yield Piece(index, "".join(best_parts[parts_sent:-1]))
            parts_sent = len(best_parts) - 1
    result = _result(task, document, n_best_lists, ["".join(parts) for parts in parts_by_rank])
    yield Piece(index, "".join(best_parts[parts_sent:]), result)


def _ranked(drafts: Sequence[Draft], rank: int) -> Draft:
    """Past the last rank, the last draft repeats."""
    return drafts[min(rank, len(drafts) - 1)]


def _result(
    task: Task, document: _Document, n_best_lists: Sequence[Sequence[Draft]], texts: Sequence[str]
) -> Result:
    translations = []
    for rank, text in enumerate(texts):
        chosen = [_ranked(drafts, rank) for drafts in n_best_lists]
        alignments = tuple(pair for draft in chosen for pair in draft.alignments)
        translations.append(Translation(text, combined_score(chosen, task.options), alignments))
    best = [drafts[0] for drafts in n_best_lists]
    return Result(
        tuple(translations),
        _warnings(best, document.unreadable),
        source_tokens=sum(draft.source_tokens for draft in best),
        target_tokens=sum(draft.target_tokens for draft in best),
    )


def _warnings(drafts: Sequence[Draft], unreadable: bool) -> tuple[Notice, ...]:
    """Return one warning for each code. It names sentences by number, and never quotes the text."""
    numbers_by_code: dict[WarningCode, list[int]] = {"untranslated": []} if unreadable else {}
    for number, draft in enumerate(drafts, 1):
        for code in dict.fromkeys(draft.faults):
            numbers_by_code.setdefault(code, []).append(number)
    notices = []
    for code, numbers in numbers_by_code.items():
        where = f"Sentence {_listed(numbers)}: " if numbers and len(drafts) > 1 else ""
        notices.append(Notice(code, where + _MESSAGES[code]))
    return tuple(notices)


def _listed(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:_MAX_LISTED_SENTENCES]))
    unlisted = len(numbers) - _MAX_LISTED_SENTENCES
    return f"{listed} and {unlisted} more" if unlisted > 0 else listed
