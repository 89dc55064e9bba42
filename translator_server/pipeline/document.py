"""`"text": "document"`: split items into sentences, translate those, and put them together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from weakref import WeakKeyDictionary

from translator_server.bundle import Bundle, Tokenizer
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.languages.codes import base_language
from translator_server.messages import Notice, Piece, Result, Translation, WarningCode
from translator_server.pipeline.framing import Decode, Task, interruptible, max_text_tokens
from translator_server.pipeline.repair import Draft, Encode, SentenceTranslator, combined_score
from translator_server.text.checks import gap_after
from translator_server.text.glossary import apply_glossary
from translator_server.text.markup import read_markup
from translator_server.text.masking import MaskStyle, mask
from translator_server.text.prose import ATOM, Prose
from translator_server.text.protect import protect_characters, protect_placeholders
from translator_server.text.sentences import find_sentences, fold_wraps

# A body of one-letter lines would take gigabytes. 5 MiB of news has 40,000.
MAX_SENTENCES = 100_000
# Models are trained on short sentences, and drop clauses from those much longer than this.
_LONG_TOKENS = 100
_MANY_ATOMS = 8
# Retries wait for each other, to share a batch. In a stream, they wait for this many sentences
# at most, and for fewer near its start.
_STREAM_REPAIR_WINDOW = 48
_LISTED = 10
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
    translators: list[SentenceTranslator] = field(default_factory=list)
    # What stands before, between and after the sentences: one more than there are translators.
    gaps: list[str] = field(default_factory=list)
    # Most of its words are in letters that the model does not have.
    unreadable: bool = False


def translate_documents(tasks: Sequence[Task], bundle: Bundle, decode: Decode) -> Iterator[Piece]:
    # A sentence is tokenized to see that it fits, and again to be sent.
    encode = cache(interruptible(bundle.source_tokenizer.encode, decode))
    documents: list[_Document] = []
    translators: list[SentenceTranslator] = []
    for task in tasks:
        documents.append(_read(task, bundle, encode, MAX_SENTENCES - len(translators)))
        translators += documents[-1].translators
    drafts = _drafts(translators, decode, streaming=any(task.streaming for task in tasks))
    for index, (task, document) in enumerate(zip(tasks, documents, strict=True)):
        ranks = [[document.gaps[0]] for _ in range(task.options.n_best)]
        done: list[Sequence[Draft]] = []
        sent = 0
        for translator, gap in zip(document.translators, document.gaps[1:], strict=True):
            done.append(next(drafts))
            is_last = len(done) == len(document.translators)
            for rank, parts in enumerate(ranks):
                draft = _at(done[-1], rank)
                parts += (
                    draft.text,
                    gap if is_last else gap_after(translator.sentence.text, draft.output, gap),
                )
            if not is_last:
                # The gap goes with the next sentence.
                yield Piece(index, "".join(ranks[0][sent:-1]))
                sent = len(ranks[0]) - 1
        yield Piece(index, "".join(ranks[0][sent:]), _result(task, document, done, ranks))


def _read(task: Task, bundle: Bundle, encode: Encode, max_sentences: int) -> _Document:
    item, escaped = task.item, task.item.format != "text"
    if task.options.report_align and not bundle.aligns:
        raise BadRequestError("This model gives no word alignment. Turn opt.report_align off.")
    prose = protect_placeholders(read_markup(item.src, item.format, item.ignore_tags))
    prose = fold_wraps(prose, always=item.split != "all", any_length=item.format == "xml")
    readable = apply_glossary(prose, item.glossary, escaped)
    tokenizer = bundle.source_tokenizer
    safe = _SAFE_CHARACTERS.setdefault(tokenizer, set())
    prose = protect_characters(readable, tokenizer.knows, safe, escaped)
    document = _Document()
    if prose.cells:
        letters = _letters(readable)
        document.unreadable = letters > 3 and _letters(prose) < letters / 4

    # A translation may be longer than its source, and has to fit too.
    limit = max(1, max_text_tokens(bundle, task.frame) * 2 // 3)
    limit = limit if item.split == "none" else min(limit, _LONG_TOKENS)

    def fits(start: int, end: int) -> bool:
        if prose.text.count(ATOM, start, end) > _MANY_ATOMS:
            return False
        return len(encode(mask(prose.part(start, end), MaskStyle()).text)) <= limit

    language = base_language(item.source or bundle.languages.default_source or "en")
    done = 0
    for start, end in find_sentences(prose, None if item.split == "none" else language, fits):
        if len(document.translators) == max_sentences:
            raise TooLargeError(
                f"A request takes {MAX_SENTENCES} sentences at most. Send the text in parts."
            )
        document.gaps.append(prose.written(done, start))
        document.translators.append(
            SentenceTranslator(
                prose.part(start, end), task, bundle, encode, is_first=not document.translators
            )
        )
        done = end
    document.gaps.append(prose.written(done))
    return document


def _letters(prose: Prose) -> int:
    return sum(map(str.isalpha, prose.text))


def _drafts(
    translators: Sequence[SentenceTranslator], decode: Decode, streaming: bool
) -> Iterator[Sequence[Draft]]:
    """Each translator's n-best list, in order, after a second try where the first had a fault."""
    if not translators:
        return
    answers = zip(
        translators, decode([translator.first.sentence for translator in translators]), strict=True
    )
    drafted = (
        (translator, translator.drafts(translator.first, hypotheses))
        for translator, hypotheses in answers
    )
    done = 0
    for translator, drafts in drafted:
        done += 1
        if not (plan := translator.plan_repair(drafts[0])):
            yield drafts
            continue
        window = list(islice(drafted, min(done - 1, _STREAM_REPAIR_WINDOW) if streaming else None))
        done += len(window)
        plan += (sentence for other, found in window for sentence in other.plan_repair(found[0]))
        second = decode(plan)
        for other, found in ((translator, drafts), *window):
            yield other.repair(found, second)


def _at(drafts: Sequence[Draft], rank: int) -> Draft:
    return drafts[min(rank, len(drafts) - 1)]


def _result(
    task: Task, document: _Document, done: Sequence[Sequence[Draft]], ranks: Sequence[list[str]]
) -> Result:
    translations = []
    for rank, parts in enumerate(ranks):
        drafts = [_at(drafts, rank) for drafts in done]
        score = combined_score(drafts, task.options)
        alignments = tuple(pair for draft in drafts for pair in draft.alignments)
        translations.append(Translation("".join(parts), score, alignments))
    best = [drafts[0] for drafts in done]
    return Result(
        tuple(translations),
        _warnings(best, document.unreadable),
        sum(draft.source_tokens for draft in best),
        sum(draft.target_tokens for draft in best),
    )


def _warnings(drafts: Sequence[Draft], unreadable: bool) -> tuple[Notice, ...]:
    """One for each code, naming sentences by number, as a message must not quote the text."""
    numbers: dict[WarningCode, list[str]] = {"untranslated": []} if unreadable else {}
    for number, draft in enumerate(drafts, 1):
        for code in dict.fromkeys(draft.faults):
            numbers.setdefault(code, []).append(str(number))
    notices = []
    for code, found in numbers.items():
        more = f" and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
        where = f"Sentence {', '.join(found[:_LISTED])}{more}: " if found and drafts[1:] else ""
        notices.append(Notice(code, where + _MESSAGES[code]))
    return tuple(notices)
