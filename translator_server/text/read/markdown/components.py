"""The block rule for what a site's generator runs: MDX's tags and expressions, and shortcodes."""

from bisect import bisect_left

import regex

from translator_server.text.read.elements import JAVASCRIPT
from translator_server.text.read.markdown.block_parser import State

_MAX_CHARACTERS = 20_000
_QUOTED = r""""[^"]*+"|'[^']*+'"""
_COMPONENT = regex.compile(
    rf"""(?:
    # A tag of JSX, such as <Tab label="One">. Its text and its end may follow on its line.
      (?P<tag><(?P<slash>/)?(?P<name>[A-Z][A-Z\d]*+[a-z.][\w.]*+|\w++(?=[^<>]*=\{{))
        (?:[^<>{{}}"']++|{_QUOTED}|{JAVASCRIPT})*+>)
      (?:(?P<text>[^\n<]*+)</(?P=name)>)?
    # A shortcode of Hugo or Liquid.
    | (?P<tag>\{{(?P<shortcode>\{{[<%]|%)-?\s*+(?P<name>/?[\w.-]++)[^{{}}]*+(?<=[>%])\}}\}}?)
    # An expression of MDX, which has a call, an operator or a comment.
    | (?=\{{[^{{}}%:#]*?(?:[(=?&]|/\*)){JAVASCRIPT}
    )[ \t]*+$""",
    regex.VERBOSE | regex.MULTILINE,
)
# Matches an attribute that a reader sees, such as `label="One"`, and skips all other values.
_LABEL = regex.compile(
    r"\s(?:label|title|alt|caption|description|placeholder|summary|header|tooltip)="
    rf"(?P<value>{_QUOTED})|{_QUOTED}|={JAVASCRIPT}"
)
# Matches the name of a component whose content is code.
_HOLDS_CODE = regex.compile(
    r"(?i)(?:source)?code(?:-?block)?|highlight|pre|script|style|mermaid|katex|math|verbatim"
)


def component(state: State, line: int, end_line: int, silent: bool) -> bool:
    page = state.src
    start, end = state.bMarks[line] + state.tShift[line], state.eMarks[end_line - 1]
    if state.is_code_block(line) or page[start : start + 1] not in ("<", "{"):
        return False
    found = _COMPONENT.match(page, start, min(end, start + _MAX_CHARACTERS))
    if not found:
        return False
    tag, name, text = found["tag"] or "", found["name"] or "", found["text"]
    # Any other may be a word of a sentence, and so ends no paragraph.
    stands_alone = bool(tag) and text is None and not tag.endswith("/>")
    if silent:
        return stands_alone
    opens, holds_code = stands_alone and not found["slash"], _HOLDS_CODE.fullmatch(name)
    if opens and holds_code:
        closing = regex.compile(rf"(?:</|\{{[<%]-?\s*+(?:/\s*+|end)){name}\b")
        if last := closing.search(page, found.end(), end):
            state.line = bisect_left(state.eMarks, last.end(), line, end_line) + 1
            return True
    for attribute in _LABEL.finditer(page, start, start + len(tag)):
        if attribute["value"]:
            state.add("label", (attribute.start(1) + 1, attribute.end(1) - 1))
    if text and not (holds_code or text.startswith("{")):
        state.add("title", found.span("text"))
    state.line = bisect_left(state.eMarks, found.end(), line, end_line) + 1
    first = state.skipEmptyLines(state.line)
    # MDX has no indented code, so an element's content counts from its own margin.
    is_indented = first < end_line and state.sCount[first] > state.sCount[line]
    if opens and is_indented and not found["shortcode"]:
        state.read_inner(first, end_line, state.sCount[first])
    return True
