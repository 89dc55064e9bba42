"""Folds the syntax inside one block of Markdown: its code, links, emphasis and escapes."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from translator_server.text import bounds
from translator_server.text.bounds import WINDOW, scan, search
from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    OPEN,
    POINT,
    WRAP,
    Fold,
    Passage,
    Prose,
    new_pair,
)
from translator_server.text.read.markdown.blocks import Block
from translator_server.text.read.syntax.markup import FORMULAS, MARKDOWN_EXTENSIONS

Rule = Callable[[StateInline, bool], bool]

# Matches a character that may start inline syntax, such as `*`.
_SIGN = re.compile(r"[`*_~\[\\<]")
# Matches a line end that stays one when it is rendered: after two spaces, or after a backslash.
_HARD_BREAK = re.compile(r"(?:(?<! ) {2,100}|(?<!\\)\\)\r?\n[ \t]{0,200}")
# Matches what must stay right behind a link: a footnote, or attributes such as `{ .md-button }`.
_LINK_SUFFIX = re.compile(rf"{POINT}|\{{:? ?(?:[#.]|[\w-]{{1,40}}=)[^{{}}\n]{{1,300}}\}}")
# Matches a link's text that has nothing to translate, such as `12` or `www.example.org`.
_NO_WORDS = re.compile(r"[^\w\[]*[\d.]*|(?:https?://|www\.)\S*")
# Matches a line end with the signs of its containers, such as "\n> ".
_LINE_END = re.compile(r"[ \t]{0,100}(?:\r\n|\n|\r)[ \t>]{0,200}")
# Matches a link to a definition, such as `[text][label]`, unless a bracket would then run into it.
_FULL_REFERENCE = re.compile(r"\[([^\[\]]{1,1000})\]\[([^\[\]]{1,1000})\](?![(:]|\[[^^])")
# Matches such a link with a line end between its brackets, which MkDocs reads as one link.
_WRAPPED_LINK = re.compile(
    r"(?<![\]\\])!?\[([^\[\]]{1,1000})\]\r?\n[ \t]{0,200}\[([^\[\]]{1,1000})\](?![(\[])"
)
# Matches the name of a MyST role, such as `{ref}`, which stands right before its code.
_ROLE = re.compile(r"(?<!\\)\{[\w:+-]{1,40}\}\Z")
_MAX_ROLE_CHARACTERS = 42
# Matches a role that is a link, such as {ref}`the plans <house>`. Group 1 is its label.
_ROLE_LINK = re.compile(r"\{(?:ref|doc|term|numref|download|any)\}`([^`<>]{1,300}?)\s?<[^`<>]+>`")
# Matches a line end that is followed by no text, which would end the block.
_EMPTY_LINE = re.compile(r"(?:\r\n|\n|\r(?!\n))[ \t>]{0,200}(?=[\r\n]|\Z)")
# Matches up to the sign that would make a line the start of a list or a heading: `3` in `3. Mai`.
_BLOCK_START = re.compile(
    r"\A(?:\d{1,9}(?=[.)](?:\s|\Z))|(?=(?:[-+*]|#{1,6})(?:\s|\Z)|>))"
    r"|[\r\n][ \t>]{0,200}(?:1(?=[.)]\s)|(?=(?:[-+*]|#{1,6})\s|[-=]{1,80}(?![^\r\n])))"
)
# A block that has the same number of each of these reads as it did.
_STRUCTURE = ("code_inline", "link_open", "image", "em_open", "strong_open", "s_open")
_EMPHASIS_WIDTHS = {"em": 1, "strong": 2, "s": 2}


def read_inline(block: Block, prose: Prose, references: dict[str, Any]) -> Passage:
    """`prose` is the block's text, and `references` holds the links that its page defines."""
    source = prose.written()
    prose = _with_extensions_folded(prose, references)
    tokens = _parsed(prose.text, references)
    # This gains the label of each link that was written as `[label]` or `[label][]`, with the `[]`.
    short_links: dict[str, str] = {}
    folds = sorted(_folds(prose, tokens, 0, short_links), key=attrgetter("start"))
    prose = prose.folded(_with_rows_apart(folds, prose.text))
    prose = prose.folded(_hard_breaks(prose.text))
    untranslated = prose.written() if short_links else source
    structure = _structure(tokens)

    def short_if_unchanged(link: re.Match[str]) -> str:
        text, label = link.groups()
        is_unchanged = label in short_links and _LINE_END.sub(" ", text) == label
        return f"[{text}]{short_links[label]}" if is_unchanged else link[0]

    def finish(text: str) -> tuple[str, bool]:
        """Make sure that the translation still reads as this block."""
        if text == untranslated:
            return source, True
        text = _EMPTY_LINE.sub("", _FULL_REFERENCE.sub(short_if_unchanged, text).lstrip())
        if block.kind == "paragraph":
            text = _BLOCK_START.sub(r"\g<0>\\", text)
        if not any(structure):
            return text, True
        plain = _with_extensions_folded(Prose(_LINE_END.sub("\n", text)), references)
        return text, _structure(_parsed(plain.text, references)) == structure

    return Passage(block.start, block.end, prose, "markdown", finish)


def _with_extensions_folded(prose: Prose, references: dict[str, Any]) -> Prose:
    """Fold what documentation sites add to CommonMark, which the parser would misread."""
    prose = MARKDOWN_EXTENSIONS.fold(FORMULAS.fold(prose))
    return prose.folded(_wrapped_links(prose.text, references)) if references else prose


def _wrapped_links(text: str, references: dict[str, Any]) -> Iterator[Fold]:
    for link in scan(_WRAPPED_LINK, text):
        words, label = map(normalizeReference, link.groups())
        if label in references and words not in references:
            yield from _around_label(link)


def _code_folds(text: str, start: int, end: int) -> list[Fold]:
    role = _ROLE.search(text, max(0, start - _MAX_ROLE_CHARACTERS), start)
    if role and (link := _ROLE_LINK.fullmatch(text, role.start(), end)):
        return _around_label(link)
    return [Fold(role.start() if role else start, end, ATOM)]


def _around_label(link: re.Match[str]) -> list[Fold]:
    """Make a pair of what stands before and after group 1."""
    pair = new_pair()
    opening = Fold(link.start(), link.start(1), OPEN, pair=pair)
    return [opening, Fold(link.end(1), link.end(), CLOSE, pair=pair)]


def _parsed(text: str, references: dict[str, Any]) -> list[Token]:
    if not search(_SIGN, text):
        return []
    if len(text) > WINDOW:
        # Each sign may become a token, which takes as much memory as two markers do.
        bounds.current().check_markers(2 * sum(map(text.count, "`*_~[\\<&\n")))
    parser = _parser()
    env = {"references": references, "poll": bounds.current().poll}
    return parser.inline.parse(text.replace("\r", " "), parser, env, [])


def _structure(tokens: Sequence[Token]) -> tuple[int, ...]:
    types = [token.type for token in tokens]
    return tuple(map(types.count, _STRUCTURE))


def _folds(
    prose: Prose, tokens: Sequence[Token], offset: int, short_links: dict[str, str]
) -> Iterator[Fold]:
    """Yield the folds, in no order. The tokens' positions count from `offset`."""
    pairs: list[int] = []
    done = 0
    for token in tokens:
        if "start" not in token.meta:
            continue
        start, end = offset + token.meta["start"], offset + token.meta["end"]
        kind, _, side = token.type.partition("_")
        if start < done:
            continue
        if "text_end" in token.meta:
            folds = _link_folds(prose, start, offset + token.meta["text_end"], end, short_links)
            yield from folds
            if len(folds) == 1:
                done = folds[0].end
            elif token.children:
                yield from _folds(prose, token.children, folds[0].end, short_links)
        elif token.type == "code_inline":
            yield from _code_folds(prose.text, start, end)
        elif token.type == "link_open":
            yield Fold(start, end, ATOM)
        elif token.type == "text_special" and token.content != token.markup:
            yield Fold(start, end, token.content)
        elif kind in _EMPHASIS_WIDTHS and side == "open":
            # Of the two stars of `**`, the token is that of the inner one.
            pairs.append(new_pair())
            yield Fold(end - _EMPHASIS_WIDTHS[kind], end, OPEN, pair=pairs[-1])
        elif kind in _EMPHASIS_WIDTHS:
            yield Fold(start, start + _EMPHASIS_WIDTHS[kind], CLOSE, pair=pairs.pop())


def _link_folds(
    prose: Prose, start: int, text_end: int, end: int, short_links: dict[str, str]
) -> list[Fold]:
    """Return a pair around a link's text, or one atom if that has nothing to translate."""
    text_start = prose.text.index("[", start) + 1
    suffix = prose.text[text_end + 1 : end]
    attached = _LINK_SUFFIX.match(prose.text, end)
    whole_end = attached.end() if attached else end
    words = prose.text[text_start:text_end]
    if _NO_WORDS.fullmatch(words) and ATOM not in words:
        return [Fold(start, whole_end, ATOM)]
    written = None
    if suffix in ("", "[]"):
        # The text is also the label that the link is found by, so the label is written out.
        label = _LINE_END.sub(" ", prose.written(text_start, text_end))
        short_links[label] = suffix
        written = f"][{label}]{prose.written(end, whole_end)}"
    pair = new_pair()
    return [
        Fold(start, text_start, OPEN, pair=pair),
        Fold(text_end, whole_end, CLOSE, pair=pair, written=written),
    ]


def _with_rows_apart(folds: Sequence[Fold], text: str) -> Iterator[Fold]:
    """Drop the folds inside others. Links with only white space between them are no sentence."""
    done = 0
    for fold in folds:
        if fold.start >= done:
            done = fold.end
            is_link = fold.character == CLOSE and text[fold.start] == "]"
            is_in_row = is_link and text[done : done + 20].lstrip().startswith(("[", "!["))
            yield fold._replace(character=BREAK) if is_in_row and text[done].isspace() else fold


def _hard_breaks(text: str) -> Iterator[Fold]:
    for found in scan(_HARD_BREAK, text):
        goes_on = text[found.end() : found.end() + 1].islower()
        yield Fold(*found.span(), WRAP if goes_on else BREAK)


def _noting_positions(rule: Rule) -> Rule:
    """Wrap one of the parser's rules, so that its tokens tell where they stood."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        added = state.tokens[count:]
        # Any text before the match has become a token too, and is the first.
        if main := next((token for token in added if token.type != "text"), None):
            main.meta = {"start": start, "end": state.pos}
            if state.src[start] in "[!":
                bracket = state.src.index("[", start)
                main.meta["text_end"] = state.md.helpers.parseLinkLabel(state, bracket)
            return True
        # Each sign of emphasis is a token of text, until the parser pairs them.
        end = state.pos
        while added and end > start:
            token = added.pop()
            token.meta = {"start": end - len(token.content), "end": end}
            end -= len(token.content)
        return True

    return noting


def _poll(state: StateInline, silent: bool) -> bool:
    """The parser tries this rule before all others, and it never matches."""
    state.env["poll"]()
    return False


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("strikethrough").disable(["fragments_join", "entity"])
    # Addresses are never read, so it does not matter what they are.
    parser.normalizeLink = parser.normalizeLinkText = str  # type: ignore[method-assign,assignment]
    parser.validateLink = bool  # type: ignore[method-assign,assignment]
    parser.inline.ruler.before("text", "poll", _poll)
    for name, rule in {
        "escape": rules_inline.escape,
        "backticks": rules_inline.backtick,
        "strikethrough": rules_inline.strikethrough.tokenize,
        "emphasis": rules_inline.emphasis.tokenize,
        "link": rules_inline.link,
        "image": rules_inline.image,
        "autolink": rules_inline.autolink,
    }.items():
        parser.inline.ruler.at(name, _noting_positions(rule))
    return parser
