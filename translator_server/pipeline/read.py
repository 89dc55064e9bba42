"""The first step: folds all that must not change into markers, and splits the rest into sentences.

The passes of `text.read` do the folding. Their order is set here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from translator_server.messages import Item
from translator_server.pipeline.segments import Segment, Task, Translator
from translator_server.text.bounds import CHARACTERS_PER_TRANSLATION, Budget
from translator_server.text.prose import BLANK, BLANK_START, Finish, Passage, Prose, Span, as_prose
from translator_server.text.read.access_keys import fold_access_keys
from translator_server.text.read.atoms import merge_atoms
from translator_server.text.read.characters import (
    Alphabet,
    protect_characters,
    protect_endless_words,
)
from translator_server.text.read.glossary import apply_glossaries
from translator_server.text.read.markup import fold_tags
from translator_server.text.read.sentences import find_sentences
from translator_server.text.read.spellings import fold_html_space, fold_spellings
from translator_server.text.read.syntax import markup
from translator_server.text.read.syntax.icu import fold_icu_syntax
from translator_server.text.read.syntax.protect import fold_own_patterns
from translator_server.text.read.syntax.spans import SPANS
from translator_server.text.read.wraps import Wrapping, fold_wraps


@dataclass(slots=True)
class Section:
    """A passage, split up. `<p>Hi. Go.</p>` has two sentences and the gaps `<p>`, ` ` and `</p>`.

    What lies between two passages is a section with one gap and no sentence.
    """

    gaps: list[str]
    # Each sentence has this range in the item's source.
    places: list[Span] = field(default_factory=list)
    # This is the passage's own `finish`.
    finish: Finish | None = None


@dataclass(slots=True)
class Text:
    """An item that has been read: its segments, and all that joining needs beside their drafts."""

    task: Task
    segments: list[Segment] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    # The keys are the translations that the item's glossaries, not the model's, have put in.
    terms: dict[str, None] = field(default_factory=dict)
    # This is the first range of the source whose words stay, as the model lacks their letters.
    unreadable: Span | None = None
    # These are the passages' own `skipped`.
    skipped: list[Span] = field(default_factory=list)


def read(task: Task, translator: Translator, budget: Budget) -> Text:
    with budget.for_text():
        if translator.takes_raw_text:
            return _as_raw_text(task)
        return _Reader(task, translator, budget).read()


def _as_raw_text(task: Task) -> Text:
    """An item is one segment, unless a memory's blanks divide it."""
    text = Text(task)
    start = 0
    for part in BLANK.split(task.item.src):
        words, end = part.strip(), start + len(part)
        if not words or words.startswith(BLANK_START):
            text.sections.append(Section([part]))
        else:
            before, _, after = part.partition(words)
            text.segments.append(Segment(Prose(words), task))
            text.sections.append(Section([before, after], [(start, end)]))
        start = end
    return text


def passages(item: Item) -> Iterable[Passage]:
    """Return the parts of the item that may have words, in order."""
    if item.format == "markdown":
        from translator_server.text.read.markdown import read_markdown

        return read_markdown(item.src)
    return [Passage(0, len(item.src), as_prose(item.src), item.format)]


def fold_notation(passage: Passage, task: Task) -> Prose:
    """Fold tags, placeholders and the like, which are the same for every model."""
    return _fold_syntax(_fold_markup(passage, task.item), passage, task)


def _fold_markup(passage: Passage, item: Item) -> Prose:
    prose = passage.prose
    # Code goes first, because a tag or an entity inside it is not markup.
    if passage.format == "text":
        prose = markup.CODE.fold(prose)
    if "<" in prose.text:
        prose = markup.NOTATION.fold(prose)
        # The tags in a paragraph of Markdown are told from prose as those of plain text are.
        prose = fold_tags(prose, "text" if passage.format == "markdown" else passage.format, item)
    if "&" in prose.text or "\\" in prose.text or "''" in prose.text:
        prose = fold_spellings(prose, passage.format)
    return fold_html_space(prose) if item.format == "html" else prose


def _fold_syntax(prose: Prose, passage: Passage, task: Task) -> Prose:
    item = task.item
    if task.protect:
        source = item.src[passage.start : passage.end]
        prose = fold_own_patterns(prose, source, task.protect)
    if item.format != "markdown" and ("&" in prose.text or "_" in prose.text):
        prose = fold_access_keys(prose)
    prose = markup.PAIRS.fold(markup.FORMULAS.fold(prose))
    if item.format in ("text", "markdown"):
        prose = markup.LINKS.fold(prose)
        if passage.format != "markdown":
            prose = markup.EMPHASIS.fold(prose)
    return protect_endless_words(SPANS.fold(fold_icu_syntax(prose)))


def with_wraps(prose: Prose, passage: Passage, task: Task, alphabet: Alphabet) -> Prose:
    if "\n" not in prose.text:
        return prose
    wrapping = Wrapping(
        lambda word: len(alphabet.encode(word)),
        is_english=task.source_language == "en",
        always=task.item.split != "all" or passage.format == "markdown",
        any_length=passage.format != "text",
    )
    return fold_wraps(prose, wrapping)


class _Reader:
    def __init__(self, task: Task, translator: Translator, budget: Budget) -> None:
        self._task = task
        self._translator = translator
        self._budget = budget
        self._glossaries = [each for each in (*task.glossaries, task.model_glossary) if each]
        self._text = Text(task)
        self._sentences: list[Prose] = []

    def read(self) -> Text:
        src, sections = self._task.item.src, self._text.sections
        # Each line costs the passes as much as a marker does.
        self._budget.check_markers(src.count("\n"))
        done = 0
        for passage in passages(self._task.item):
            if passage.start > done:
                sections.append(Section([src[done : passage.start]]))
            if passage.skipped:
                self._text.skipped.append(passage.skipped)
            prose = self._fold(passage)
            self._budget.add_markers(len(prose.cells))
            sections.append(self._split(prose, passage))
            done = passage.end
        if done < len(src):
            sections.append(Section([src[done:]]))
        return self._text

    def _fold(self, passage: Passage) -> Prose:
        task, text = self._task, self._text
        prose = with_wraps(fold_notation(passage, task), passage, task, self._translator.alphabet)
        if self._glossaries:
            target, ranks = task.target_language, task.options.n_best
            prose, used = apply_glossaries(prose, self._glossaries, passage.format, target, ranks)
            text.terms |= {term: None for each, term in used if each is not task.model_glossary}
        is_escaped = passage.format in ("html", "xml")
        prose, unreadable = protect_characters(prose, self._translator.alphabet, is_escaped)
        if unreadable and not text.unreadable:
            text.unreadable = passage.start + unreadable[0], passage.start + unreadable[1]
        return merge_atoms(prose)

    def _split(self, prose: Prose, passage: Passage) -> Section:
        """Add the passage's sentences to the text's segments, and return what lies between them."""
        task, sentences = self._task, self._sentences
        if passage.format != task.item.format:
            task = replace(task, item=replace(task.item, format=passage.format))

        def segment(start: int, end: int) -> Segment:
            return Segment(prose.part(start, end), task, len(sentences), sentences)

        def fits(start: int, end: int) -> bool:
            return self._translator.fits(segment(start, end))

        section = Section([], finish=passage.finish)
        language = None if task.item.split == "none" else task.source_language
        further_ranks = task.options.n_best - 1
        # The prose up to `done` stands for the source up to `offset`.
        done, offset = 0, passage.start
        for start, end in find_sentences(prose, language, fits):
            self._budget.add_sentence()
            if further_ranks and sentences:
                self._budget.add_characters(further_ranks * CHARACTERS_PER_TRANSLATION)
            found = segment(start, end)
            if memory := task.item.memory:
                examples = partial(memory.nearest, found.prose.text, task.source, task.target)
                found = found._replace(examples=examples)
            self._text.segments.append(found)
            sentences.append(found.prose)
            section.gaps.append(prose.written(done, start))
            source_start = offset + prose.width(done, start)
            done, offset = end, source_start + prose.width(start, end)
            section.places.append((source_start, offset))
        section.gaps.append(prose.written(done))
        return section
