"""Finds where the blocks of Markdown that hold text stand in their source.

Beside CommonMark and its tables, it knows the blocks of documentation sites: admonitions, tabs,
footnotes, MDX's imports, and `components`.
"""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from translator_server.errors import BadRequestError, TooLargeError
from translator_server.text import bounds
from translator_server.text.identifiers import codes_in_tables
from translator_server.text.prose import Span
from translator_server.text.read.markdown.components import match_component

# A list and its item count as two levels.
MAX_DEPTH = 100
# The parser reads a line character by character, and cannot be stopped meanwhile.
MAX_LINE_CHARACTERS = 1_000_000
# Some ways of nesting make the parser go over the same lines again and again. It may take this
# many steps for each line. The pages of a manual need about three.
MAX_STEPS_PER_LINE = 50
_SPARE_STEPS = 10_000

# Matches the head of a block whose content is indented: `!!! note "Title"`, `=== "Tab"`, `[^1]:`.
_INDENTED_HEAD = re.compile(
    r'(?:(?:!!!|\?\?\?\+?)(?: {0,9}[\w-]{1,40}){1,5}|===[!+]{0,2}(?= {1,9}"))'
    r'(?: {1,9}"(?P<title>.{0,1000})")?[ \t]*$|\[\^[^\s\]]{1,100}\]:[ \t]*',
)
# Matches a whole line of syntax, with any title in a group: `::: tip Title`, `:::note[Title]`,
# `:::`, the abbreviation `*[W3C]: Title`, and the snippet `--8<-- "file.md"`.
_ONE_LINE = re.compile(
    r":{3,20}(?: {0,9}[\w-]{1,40}(?:\[(?P<label>.{0,1000})\]| {1,9}(?P<title>[^\s{].*))?)?"
    r"(?: {0,9}\{.*)?[ \t]*$|\*\[[^\]]{1,100}\]: *(?P<meaning>.*)|-{1,9}8<-{1,9}.*"
)
# Matches the start of MDX's JavaScript, such as `import Tabs from` or `export const`.
_MDX_CODE = re.compile(
    r"import (?:['\"{*]|[\w$]{1,100}(?:, [{*]| from ['\"]))"
    r"|export (?:[{*]|(?:const|let|var|default|function|async|class) )"
)
# Matches a quotation's sign.
_QUOTE_SIGN = re.compile(">")

Kind = Literal["paragraph", "heading", "cell", "title", "label", "html"]
_KIND_BY_TYPE: dict[str, Kind] = {"html_block": "html", "title": "title", "label": "label"}
_KIND_BY_PARENT: dict[str, Kind] = {
    "paragraph_open": "paragraph",
    "heading_open": "heading",
    "th_open": "cell",
    "td_open": "cell",
}


class Block(NamedTuple):
    kind: Kind
    start: int
    end: int
    # A `>` stands at these offsets, before further lines of the block.
    quote_signs: tuple[int, ...] = ()


class _State(StateBlock):
    """Keeps only the tokens that hold text, which saves most memory, and counts the steps."""

    def __init__(self, text: str) -> None:
        super().__init__(text, _parser(), {}, [])
        self.found: deque[tuple[Kind, Token]] = deque()
        # Each row has its table's number, and its cells.
        self.rows: list[tuple[int, list[Token]]] = []
        self._tables = 0
        self._parent = ""
        self._budget = bounds.current()
        self._steps_left = MAX_STEPS_PER_LINE * self.lineMax + _SPARE_STEPS

    def push(self, ttype: str, tag: str, nesting: Literal[-1, 0, 1]) -> Token:
        token = super().push(ttype, tag, nesting)
        self.tokens.pop()
        if ttype == "inline":
            self.found.append((_KIND_BY_PARENT[self._parent], token))
        elif ttype in _KIND_BY_TYPE:
            self.found.append((_KIND_BY_TYPE[ttype], token))
        elif ttype == "table_open":
            self._tables += 1
        elif ttype == "tr_open":
            self.rows.append((self._tables, []))
        if _KIND_BY_PARENT.get(self._parent) == "cell":
            self.rows[-1][1].append(token)
        self._parent = ttype
        # A token takes as much memory as two markers do.
        self._budget.check_markers(2 * len(self.found))
        if self.level >= MAX_DEPTH:
            raise BadRequestError(f"The Markdown nests more than {MAX_DEPTH} levels deep.")
        return token

    def step(self) -> None:
        self._budget.poll()
        self._steps_left -= 1
        if self._steps_left < 0:
            raise TooLargeError(
                "The Markdown's quotations and lists are too tangled to read. "
                "Put blank lines between its blocks, or send it in parts."
            )

    def line_match(self, pattern: re.Pattern[str], line: int) -> re.Match[str] | None:
        """Match a pattern at the start of a line's content, unless the line is indented code."""
        if self.is_code_block(line):
            return None
        return pattern.match(self.src, self.bMarks[line] + self.tShift[line], self.eMarks[line])

    def push_title(self, head: re.Match[str]) -> None:
        if head.lastgroup:
            self.push("title", "", 0).meta["span"] = head.span(head.lastgroup)


def find_blocks(source: str, start: int) -> tuple[Iterator[Block], dict[str, Any]]:
    """Return the blocks from `start` on, and the parser's table of the links that are defined."""
    # These replacements keep every position. The parser knows only `\n`.
    text = source[start:].replace("\r\n", " \n").replace("\r", "\n")
    if text.startswith("\ufeff"):
        text = "\n" + text[1:]
    _check_size(text)
    state = _State(text)
    line_starts = list(state.bMarks)
    state.md.block.tokenize(state, 0, state.lineMax)
    blocks = (
        Block(kind, start + first, start + last, tuple(start + sign for sign in signs))
        for kind, first, last, signs in _located(state, line_starts)
    )
    return blocks, state.env.get("references", {})


def _check_size(text: str) -> None:
    bounds.current().check_markers(text.count("\n"))
    position = 0
    while len(text) - position > MAX_LINE_CHARACTERS:
        position = text.rfind("\n", position, position + MAX_LINE_CHARACTERS + 1) + 1
        if position == 0:
            raise TooLargeError(
                f"A line of Markdown takes {MAX_LINE_CHARACTERS} characters at most. "
                "Link to large images instead of embedding them."
            )


def _located(state: _State, line_starts: list[int]) -> Iterator[Block]:
    """A token has only the numbers of its lines, so its content is looked for in those."""
    text, line_ends = state.src, state.eMarks
    codes = codes_in_tables((table, [cell.content for cell in row]) for table, row in state.rows)
    done = 0
    while state.found:
        kind, token = state.found.popleft()
        if kind in ("title", "label"):
            yield Block(kind, *token.meta["span"])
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
                    signs += (
                        s.start() for s in _QUOTE_SIGN.finditer(text, line_starts[line], first)
                    )
                if content:
                    spans.append((first, first + len(content)))
            end = spans[-1][1]
            yield Block(kind, spans[0][0], end, tuple(sign for sign in signs if sign < end))


def _count_step(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """The parser tries this rule before all others, and it never matches."""
    assert isinstance(state, _State)
    state.step()
    return False


def _indented_block(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    assert isinstance(state, _State)
    head = state.line_match(_INDENTED_HEAD, line)
    if not head or silent:
        return bool(head)
    state.push_title(head)
    outer = state.blkIndent, state.bMarks[line], state.tShift[line], state.sCount[line]
    # The rest of the head's line, which only a footnote has, is the first line of the content.
    state.blkIndent += 4
    state.bMarks[line], state.tShift[line], state.sCount[line] = head.end(), 0, state.blkIndent
    state.push("container_open", "", 1)
    state.md.block.tokenize(state, line, end_line)
    state.push("container_close", "", -1)
    state.blkIndent, state.bMarks[line], state.tShift[line], state.sCount[line] = outer
    return True


def _one_line(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    assert isinstance(state, _State)
    head = state.line_match(_ONE_LINE, line)
    if head and not silent:
        state.push_title(head)
        state.line = line + 1
    return bool(head)


def _component(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    assert isinstance(state, _State)
    start, end = state.bMarks[line] + state.tShift[line], state.eMarks[end_line - 1]
    found = None if state.is_code_block(line) else match_component(state.src, start, end)
    if not found or silent:
        return bool(found and found.ends_paragraph)
    for label in found.labels:
        state.push("label", "", 0).meta["span"] = label
    if found.text:
        state.push("title", "", 0).meta["span"] = found.text
    state.line = bisect_left(state.eMarks, found.end, line, end_line) + 1
    first = state.skipEmptyLines(state.line)
    # MDX has no indented code, so an element's content counts from its own margin.
    if found.opens and first < end_line and state.sCount[first] > state.sCount[line]:
        outer, state.blkIndent = state.blkIndent, state.sCount[first]
        state.push("container_open", "", 1)
        state.md.block.tokenize(state, first, end_line)
        state.push("container_close", "", -1)
        state.blkIndent = outer
    return True


def _mdx_code(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """JavaScript stands at the top level, and ends at a blank line that no indented one follows."""
    assert isinstance(state, _State)
    if state.level > 0 or not state.line_match(_MDX_CODE, line):
        return False
    while line < end_line:
        code_line = state.skipEmptyLines(line)
        if code_line > line and not (code_line < end_line and state.sCount[code_line]):
            break
        line = code_line + 1
    state.line = line
    return True


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 1}).enable("table")
    # Addresses are never read, so it does not matter what they are.
    parser.normalizeLink = str  # type: ignore[method-assign,assignment]
    parser.validateLink = bool  # type: ignore[method-assign,assignment]
    ends_others = {"alt": ["paragraph", "reference", "blockquote", "list"]}
    rules = parser.block.ruler
    rules.before("table", "count_step", _count_step, ends_others)  # type: ignore[arg-type]
    rules.before("table", "indented_block", _indented_block, ends_others)  # type: ignore[arg-type]
    rules.before("table", "one_line", _one_line, ends_others)  # type: ignore[arg-type]
    rules.before("table", "component", _component, ends_others)  # type: ignore[arg-type]
    rules.before("table", "mdx_code", _mdx_code)
    return parser
