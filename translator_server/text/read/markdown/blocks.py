"""Finds where the blocks of Markdown that hold text stand in their source."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from translator_server.errors import TooLargeError
from translator_server.text import bounds
from translator_server.text.identifiers import codes_in_tables
from translator_server.text.prose import Span
from translator_server.text.read.markdown import block_parser as rules
from translator_server.text.read.markdown.block_parser import Kind, State
from translator_server.text.read.markdown.components import component
from translator_server.text.read.markdown.directives import directive

# The parser reads a line character by character, and cannot be stopped meanwhile.
MAX_LINE_CHARACTERS = 1_000_000


class Block(NamedTuple):
    kind: Kind
    start: int
    end: int
    # A `>` stands at these offsets, before further lines of the block.
    quote_signs: tuple[int, ...] = ()


def find_blocks(source: str, start: int) -> tuple[Iterator[Block], dict[str, Any]]:
    """Return the blocks from `start` on, and the parser's table of the links that are defined."""
    # These replacements keep every position. The parser knows only `\n`.
    text = " " * start + source[start:].replace("\r\n", " \n").replace("\r", "\n")
    if text.startswith("\ufeff"):
        text = "\n" + text[1:]
    bounds.current().check_markers(text.count("\n"))
    if max(map(len, text.split("\n"))) > MAX_LINE_CHARACTERS:
        raise TooLargeError(
            f"A line of Markdown takes {MAX_LINE_CHARACTERS} characters at most. "
            "Link to large images instead of embedding them."
        )
    state = State(text, _parser())
    line_starts = list(state.bMarks)
    state.md.block.tokenize(state, 0, state.lineMax)
    return _located(state, line_starts), state.env.get("references", {})


def _located(state: State, line_starts: list[int]) -> Iterator[Block]:
    """A token has only the numbers of its lines, so its content is looked for in those."""
    text, line_ends = state.src, state.eMarks
    codes = codes_in_tables((table, [cell.content for cell in row]) for table, row in state.rows)
    done = 0
    while state.found:
        kind, token = state.found.popleft()
        if isinstance(token, tuple):
            # A space at the end may stand for the CR of a line end.
            first, end = token
            yield Block(kind, first, first + len(text[first:end].rstrip(" ")))
        elif kind == "cell" and token.map and token.content:
            # The parser has taken the backslash from each bar in a cell.
            content = token.content.replace("|", "\\|")
            line = token.map[0]
            first = text.index(content, max(done, line_starts[line]), line_ends[line])
            done = first + len(content)
            if token.content not in codes:
                yield Block(kind, first, done)
        elif token.map and token.content.strip():
            spans: list[Span] = []
            signs: list[int] = []
            for line, written in enumerate(token.content.split("\n"), token.map[0]):
                # What stands before a line's content are the signs of its containers.
                content = written.strip(" \t")
                first = text.rindex(content, line_starts[line], line_ends[line])
                if spans:
                    signs += (i for i in range(line_starts[line], first) if text[i] == ">")
                if content:
                    spans.append((first, first + len(content)))
            end = spans[-1][1]
            yield Block(kind, spans[0][0], end, tuple(sign for sign in signs if sign < end))


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": rules.MAX_DEPTH + 1}).enable("table")
    # Addresses are never read, so it does not matter what they are.
    parser.normalizeLink = str  # type: ignore[method-assign,assignment]
    parser.validateLink = bool  # type: ignore[method-assign,assignment]
    add_rule = partial(parser.block.ruler.before, "table")
    ends_others = {"alt": ["paragraph", "reference", "blockquote", "list"]}
    own = rules.indented_block, directive, rules.one_line, rules.myst_comment, component
    for rule in (rules.count_step, *own):
        add_rule(rule.__name__, rule, ends_others)  # type: ignore[arg-type]
    add_rule("mdx_code", rules.mdx_code)  # type: ignore[arg-type]
    return parser
