"""Takes an item through the passes of `text` in order. They fold all that must not change."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from translator_server.bundle import Bundle, Tokenizer
from translator_server.glossary import Glossary
from translator_server.languages.codes import base_language
from translator_server.pipeline.nmt.framing import Task
from translator_server.text.prose import Passage, Prose, Span
from translator_server.text.read.access_keys import fold_access_keys
from translator_server.text.read.characters import (
    Alphabet,
    protect_characters,
    protect_endless_words,
)
from translator_server.text.read.glossary import apply_glossaries
from translator_server.text.read.markup import fold_tags
from translator_server.text.read.spellings import as_prose, fold_html_space, fold_spellings
from translator_server.text.read.syntax import markup
from translator_server.text.read.syntax.icu import fold_icu_syntax
from translator_server.text.read.syntax.protect import fold_own_patterns
from translator_server.text.read.syntax.spans import SPANS
from translator_server.text.read.wraps import Wrapping, fold_wraps

_ALPHABETS: WeakKeyDictionary[Tokenizer, Alphabet] = WeakKeyDictionary()


class Reader:
    """Reads one item: first `passages`, and then the `prose` of each."""

    def __init__(self, task: Task, bundle: Bundle, own_glossary: Glossary | None) -> None:
        """`own_glossary` holds the terms of the item's `glossary`."""
        self.language = base_language(task.item.source or bundle.languages.default_source or "en")
        # The keys are the translations that the item's glossaries, not the model's, have put in.
        self.terms: dict[str, None] = {}
        # This is the first range of the source whose words stay, as the model lacks their letters.
        self.unreadable: Span | None = None
        self._task = task
        self._tokenizer = bundle.source_tokenizer
        glossaries = own_glossary, *task.item.glossaries, task.glossary
        self._glossaries = [glossary for glossary in glossaries if glossary]

    def passages(self) -> Iterable[Passage]:
        """Return the parts of the item that may have words, in order."""
        item = self._task.item
        if item.format == "markdown":
            from translator_server.text.read.markdown import read_markdown

            return read_markdown(item.src)
        return [Passage(0, len(item.src), as_prose(item.src), item.format)]

    def prose(self, passage: Passage) -> Prose:
        prose = self._fold_markup(passage)
        prose = self._fold_syntax(prose, passage)
        if "\n" in prose.text or "\r" in prose.text:
            prose = fold_wraps(prose, self._wrapping(passage))
        if self._glossaries:
            ranks = self._task.options.n_best
            prose, used = apply_glossaries(prose, self._glossaries, passage.format, ranks)
            self.terms |= {term: None for glossary, term in used if glossary != self._task.glossary}
        is_escaped = passage.format in ("html", "xml")
        alphabet = _ALPHABETS.get(self._tokenizer) or _ALPHABETS.setdefault(
            self._tokenizer, Alphabet()
        )
        prose, unreadable = protect_characters(prose, self._tokenizer, alphabet, is_escaped)
        if unreadable and not self.unreadable:
            self.unreadable = passage.start + unreadable[0], passage.start + unreadable[1]
        return prose

    def _fold_markup(self, passage: Passage) -> Prose:
        prose, item = passage.prose, self._task.item
        # Code goes first, because a tag or an entity inside it is not markup.
        if passage.format == "text":
            prose = markup.CODE.fold(prose)
        if "<" in prose.text:
            prose = markup.NOTATION.fold(prose)
            # The tags in a paragraph of Markdown are told from prose as those of plain text are.
            prose = fold_tags(
                prose, "text" if passage.format == "markdown" else passage.format, item
            )
        prose = fold_spellings(prose, passage.format)
        return fold_html_space(prose) if item.format == "html" else prose

    def _fold_syntax(self, prose: Prose, passage: Passage) -> Prose:
        item = self._task.item
        if self._task.protect:
            source = item.src[passage.start : passage.end]
            prose = fold_own_patterns(prose, source, self._task.protect)
        if item.format != "markdown":
            prose = fold_access_keys(prose)
        prose = markup.PAIRS.fold(markup.FORMULAS.fold(prose))
        if item.format in ("text", "markdown"):
            prose = markup.LINKS.fold(prose)
            if passage.format != "markdown":
                prose = markup.EMPHASIS.fold(prose)
        return protect_endless_words(SPANS.fold(fold_icu_syntax(prose)))

    def _wrapping(self, passage: Passage) -> Wrapping:
        return Wrapping(
            lambda word: len(self._tokenizer.encode(word)),
            is_english=self.language == "en",
            always=self._task.item.split != "all" or passage.format == "markdown",
            any_length=passage.format != "text",
        )
