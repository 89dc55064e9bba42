"""markdown-it-py's state, with bounds on its work, and rules for the blocks of documentation sites.

A rule tells whether its block starts at a line. Unless it is `silent`, it also reads the block.
"""

import re
from collections import deque
from functools import cached_property
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from translator_server.errors import BadRequestError, TooLargeError
from translator_server.text import bounds
from translator_server.text.prose import Span

# A list and its item count as two levels.
MAX_DEPTH = 100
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
# `:::`, the abbreviation `*[W3C]: Title`, the snippet `--8<-- "file.md"`, and the target `(id)=`.
_ONE_LINE = re.compile(
    r":{3,20}(?: {0,9}[\w-]{1,40}(?:\[(?P<label>.{0,1000})\]| {1,9}(?P<title>[^\s{].*))?)?"
    r"(?: {0,9}\{.*)?[ \t]*$|\*\[[^\]]{1,100}\]: *(?P<meaning>.*)|-{1,9}8<-{1,9}.*"
    r"|\([^()]{1,200}\)=[ \t]*$"
)
# Matches the start of MDX's JavaScript, such as `import Tabs from` or `export const`.
_MDX_CODE = re.compile(
    r"import (?:['\"{*]|[\w$]{1,100}(?:, [{*]| from ['\"]))"
    r"|export (?:[{*]|(?:const|let|var|default|function|async|class) )"
)

# Matches what only a page of MyST has: a directive, a link's role, or a target such as `(id)=`.
_MYST = re.compile(
    r"(?:```|~~~|:::) ?\{(?!r\}|python\})[a-z][\w:-]{1,40}\}"
    r"|\{(?:ref|doc|term)\}`\w|(?m:^)\([\w:.-]{1,200}\)=\s"
)
_COMMENT = re.compile("%")

# A label is plain text, a value is plain text in YAML, and a field is Markdown in CSV.
Kind = Literal[
    "paragraph", "heading", "cell", "field", "title", "label", "value", "html", "skipped"
]
_KIND_BY_PARENT: dict[str, Kind] = {
    "paragraph_open": "paragraph",
    "heading_open": "heading",
    "th_open": "cell",
    "td_open": "cell",
}


class State(StateBlock):
    """Keeps only what holds text, which saves most memory, and counts the steps."""

    def __init__(self, text: str, parser: MarkdownIt) -> None:
        super().__init__(text, parser, {}, [])
        self.found: deque[tuple[Kind, Token | Span]] = deque()
        # Each row has its table's number, and its cells.
        self.rows: list[tuple[int, list[Token]]] = []
        self._tables = 0
        self._parent = ""
        self._budget = bounds.current()
        self._steps_left = MAX_STEPS_PER_LINE * self.lineMax + _SPARE_STEPS

    @cached_property
    def is_myst(self) -> bool:
        return bool(bounds.search(_MYST, self.src))

    def push(self, ttype: str, tag: str, nesting: Literal[-1, 0, 1]) -> Token:
        token = super().push(ttype, tag, nesting)
        self.tokens.pop()
        if ttype == "inline":
            self.add(_KIND_BY_PARENT[self._parent], token)
        elif ttype == "html_block":
            self.add("html", token)
        elif ttype == "table_open":
            self._tables += 1
        elif ttype == "tr_open":
            self.rows.append((self._tables, []))
        if _KIND_BY_PARENT.get(self._parent) == "cell":
            self.rows[-1][1].append(token)
        self._parent = ttype
        if self.level >= MAX_DEPTH:
            raise BadRequestError(f"The Markdown nests more than {MAX_DEPTH} levels deep.")
        return token

    def add(self, kind: Kind, text: Token | Span) -> None:
        self.found.append((kind, text))
        # A token takes as much memory as two markers do.
        self._budget.check_markers(2 * len(self.found))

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

    def read_inner(self, first: int, end_line: int, indent: int) -> None:
        """Read a container's blocks, up to `end_line` or a line with less than this indent."""
        outer = self.blkIndent, self.lineMax
        self.blkIndent, self.lineMax = indent, end_line
        self.push("container_open", "", 1)
        self.md.block.tokenize(self, first, end_line)
        self.push("container_close", "", -1)
        self.blkIndent, self.lineMax = outer


def count_step(state: State, line: int, end_line: int, silent: bool) -> bool:
    """The parser tries this rule before all others, and it never matches."""
    state.step()
    return False


def indented_block(state: State, line: int, end_line: int, silent: bool) -> bool:
    head = state.line_match(_INDENTED_HEAD, line)
    if not head or silent:
        return bool(head)
    if head["title"]:
        state.add("title", head.span("title"))
    outer = state.bMarks[line], state.tShift[line], state.sCount[line]
    # The rest of the head's line, which only a footnote has, is the first line of the content.
    indent = state.blkIndent + 4
    state.bMarks[line], state.tShift[line], state.sCount[line] = head.end(), 0, indent
    state.read_inner(line, end_line, indent)
    state.bMarks[line], state.tShift[line], state.sCount[line] = outer
    return True


def one_line(state: State, line: int, end_line: int, silent: bool) -> bool:
    head = state.line_match(_ONE_LINE, line)
    if head and not silent:
        if head.lastgroup:
            state.add("title", head.span(head.lastgroup))
        state.line = line + 1
    return bool(head)


def myst_comment(state: State, line: int, end_line: int, silent: bool) -> bool:
    """In any other page, a line may start with the `%` of a number."""
    is_comment = bool(state.line_match(_COMMENT, line)) and state.is_myst
    if is_comment and not silent:
        state.line = line + 1
    return is_comment


def mdx_code(state: State, line: int, end_line: int, silent: bool) -> bool:
    """JavaScript stands at the top level, and ends at a blank line that no indented one follows."""
    if state.level > 0 or not state.line_match(_MDX_CODE, line):
        return False
    while line < end_line:
        code_line = state.skipEmptyLines(line)
        if code_line > line and not (code_line < end_line and state.sCount[code_line]):
            break
        line = code_line + 1
    state.line = line
    return True
