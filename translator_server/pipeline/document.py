"""The document mode: splits each item into sentences, translates those, and joins them again."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from translator_server.bundle import Bundle
from translator_server.deadline import throttled
from translator_server.engines.base import Sentence
from translator_server.errors import BadRequestError
from translator_server.glossary import Glossary
from translator_server.messages import Piece
from translator_server.pipeline.join import Document, Section, joined
from translator_server.pipeline.nmt.drafting import Draft
from translator_server.pipeline.nmt.framing import Decode, Task, max_text_tokens
from translator_server.pipeline.nmt.repair import SentenceTranslator
from translator_server.pipeline.read import Reader
from translator_server.text.budget import CHARACTERS_PER_TRANSLATION, Budget
from translator_server.text.prose import ATOM, Passage, Prose
from translator_server.text.read.sentences import find_sentences
from translator_server.time_slices import SLICES

# Models are trained on short sentences, and lose clauses or stand-ins in those far past these.
_MAX_SENTENCE_TOKENS = 100
_MAX_SENTENCE_ATOMS = 8
# A faulty sentence waits for this many more at most, so that their retries share a batch.
_REPAIR_WINDOW = 4000
_STREAM_REPAIR_WINDOW = 48
# The translator of a sentence with markers takes kilobytes. Past this many sentences, it is dropped
# once its sentence is queued, and is made again when the answer comes.
_MAX_READY_TRANSLATORS = 2000
# Requests with more text than this work on it in turns. A shorter one would waste most of a slice.
_LONG_TEXT_CHARACTERS = 20_000
# However short it is, an item or a line takes as long as this many characters do.
_CHARACTERS_FOR_EACH_LINE = 100

# A sentence for the first round, and its translator or the way to make that.
_Waiting = tuple[Sentence, SentenceTranslator | Callable[[], SentenceTranslator]]


def translate_documents(tasks: Sequence[Task], bundle: Bundle, decode: Decode) -> Iterator[Piece]:
    """Yield a piece for each sentence. All the tasks' sentences are queued together."""
    poll: Callable[[], object] = partial(decode, ())
    if _is_long([task.item.src for task in tasks]):
        poll = partial(SLICES.wait_for_slice, poll)
    budget = Budget(throttled(poll), tasks[0].share if tasks else None)
    # Items that share one mapping of terms also share its index. The keys are the mappings' ids.
    glossaries: dict[int, Glossary] = {}
    documents = []
    waiting: deque[_Waiting] = deque()
    with budget.active():
        for task in tasks:
            terms = task.item.glossary
            own_glossary = glossaries.setdefault(id(terms), Glossary(terms)) if terms else None
            reader = Reader(task, bundle, own_glossary)
            documents.append(_split(task, bundle, reader, budget, waiting))
    streaming = any(task.streaming for task in tasks)
    drafts = _final_drafts(waiting, decode, budget, streaming)
    for index, (task, document) in enumerate(zip(tasks, documents, strict=True)):
        yield from joined(index, document, task.options, drafts)


def _is_long(texts: Sequence[str]) -> bool:
    lines = sum(text.count("\n") + 1 for text in texts)
    return sum(map(len, texts)) + lines * _CHARACTERS_FOR_EACH_LINE > _LONG_TEXT_CHARACTERS


def _split(
    task: Task, bundle: Bundle, reader: Reader, budget: Budget, waiting: deque[_Waiting]
) -> Document:
    """Split an item, and add its sentences to `waiting`."""
    if task.options.report_align and not bundle.aligns:
        raise BadRequestError("This model gives no word alignment. Turn opt.report_align off.")
    src = task.item.src
    # Each line costs the passes as much as a marker does.
    budget.check_markers(src.count("\n"))
    document = Document()
    done = 0
    for passage in reader.passages():
        if passage.start > done:
            document.sections.append(Section([src[done : passage.start]]))
        done = passage.end
        prose = reader.prose(passage)
        budget.add_markers(len(prose.cells))
        splitter = _Splitter(prose, passage, task, bundle, is_first=not document.sentence_count)
        section = splitter.section(reader.language, budget, waiting)
        document.sections.append(section)
        document.sentence_count += len(section.places)
    if done < len(src):
        document.sections.append(Section([src[done:]]))
    document.terms = tuple(reader.terms)
    document.unreadable = reader.unreadable
    return document


class _Splitter:
    """Splits one passage into the sentences that the model can take."""

    def __init__(
        self, prose: Prose, passage: Passage, task: Task, bundle: Bundle, is_first: bool
    ) -> None:
        """`is_first` tells that no sentence of the item stands before the passage."""
        if passage.format != task.item.format:
            task = replace(task, item=replace(task.item, format=passage.format))
        self._prose = prose
        self._passage = passage
        self._task = task
        self._bundle = bundle
        self._is_first = is_first
        # A translation may be half as long again as its source, and it has to fit too.
        self._max_tokens = max(1, max_text_tokens(bundle, task.frame) * 2 // 3)
        if task.item.split != "none":
            self._max_tokens = min(self._max_tokens, _MAX_SENTENCE_TOKENS)
        # `_fits` has to tokenize a sentence, so it leaves the result here.
        self._fitted: SentenceTranslator | None = None

    def section(self, language: str, budget: Budget, waiting: deque[_Waiting]) -> Section:
        prose = self._prose
        section = Section([], finish=self._passage.finish)
        further_ranks = self._task.options.n_best - 1
        splits_at_stops = self._task.item.split != "none"
        # The prose up to `done` stands for the source up to `offset`.
        done, offset = 0, self._passage.start
        for start, end in find_sentences(prose, language if splits_at_stops else None, self._fits):
            budget.add_sentence()
            if further_ranks and not self._is_first:
                budget.add_characters(further_ranks * CHARACTERS_PER_TRANSLATION)
            section.gaps.append(prose.written(done, start))
            translator = self._fitted or self._translator(start, end, self._is_first)
            if translator.prose.cells and len(waiting) >= _MAX_READY_TRANSLATORS:
                make_again = partial(self._translator, start, end, self._is_first)
                waiting.append((translator.first.sentence, make_again))
            else:
                waiting.append((translator.first.sentence, translator))
            self._fitted = None
            self._is_first = False
            source_start = offset + prose.width(done, start)
            done, offset = end, source_start + prose.width(start, end)
            section.places.append((source_start, offset))
        section.gaps.append(prose.written(done))
        return section

    def _fits(self, start: int, end: int) -> bool:
        if self._prose.text.count(ATOM, start, end) > _MAX_SENTENCE_ATOMS:
            return False
        translator = self._translator(start, end, self._is_first)
        if len(translator.tokens) <= self._max_tokens:
            self._fitted = translator
        return self._fitted is not None

    def _translator(self, start: int, end: int, is_first: bool) -> SentenceTranslator:
        sentence = self._prose.part(start, end)
        return SentenceTranslator(sentence, self._task, self._bundle, is_first)


def _final_drafts(
    waiting: deque[_Waiting], decode: Decode, budget: Budget, streaming: bool
) -> Iterator[Sequence[Draft]]:
    """Yield each sentence's n-best list in order, after a second round for those that need one.

    A sentence that needs a second round first waits for a window of later sentences, so that all
    their retries share a batch. In a stream, the window is never longer than what has been sent,
    which keeps the start of the stream quick.
    """
    if not waiting:
        return
    answers = decode([sentence for sentence, _ in waiting])

    def first_round() -> Iterator[tuple[SentenceTranslator, list[Draft], list[Sentence]]]:
        for hypotheses in answers:
            # An answer that is ready, as from the cache, comes without a look at the deadline.
            budget.poll()
            _, ready = waiting.popleft()
            translator = ready if isinstance(ready, SentenceTranslator) else ready()
            drafts = translator.first_drafts(hypotheses)
            yield translator, drafts, translator.plan_repair(drafts[0])

    planned = first_round()
    sent = 0
    for first in planned:
        _, drafts, retries = first
        if not retries:
            yield drafts
            sent += 1
            continue
        window_size = min(sent, _STREAM_REPAIR_WINDOW) if streaming else _REPAIR_WINDOW
        window = deque([first, *islice(planned, window_size)])
        sent += len(window)
        # Each translator reads its own answers from this iterator, in the order of the plans.
        second_round = decode([retry for _, _, retries in window for retry in retries])
        while window:
            translator, drafts, retries = window.popleft()
            if retries:
                budget.poll()
                yield translator.repair(drafts, second_round)
            else:
                yield drafts
