"""The block rule for MyST's directives: a fence with a name, options, and content."""

import re
from itertools import chain

import regex

from translator_server.text import bounds
from translator_server.text.identifiers import codes_in_tables
from translator_server.text.prose import Span
from translator_server.text.read.markdown.block_parser import Kind, State

# Matches the head of a directive, such as `:::{note} Title`. One with no known name holds prose
# if it stands between colons. Between backticks it may hold anything.
_DIRECTIVE = re.compile(
    r"""(?P<fence>`{3,20}|~{3,20}|(?P<colons>:{3,20}))[ ]?\{(?:
    # The rest of the line is the title.
      (?:admonition|attention|caution|danger|error|hint|important|note|seealso|tip|warning|todo
      |topic|sidebar|margin|aside|rubric|epigraph|highlights|pull-quote|exercise|prf:\w{1,20}
      |dropdown|toggle|card|grid-item-card|tab|tab-item|table|list-table|(?P<values>csv-table))\}
    # A version stands before the title.
    | (?:version-?(?:added|changed|removed)|deprecated)\}[ ]{0,9}\S{0,40}
    # The rest of the line stays.
    | (?:figure|figure-md|grid|grid-item|tab-set|div|container|compound|hlist|only|solution
      |(?:py|c|cpp|js):\w{1,20}|(?P<glossary>glossary)|(?P<contents>toctree)
      |(?P<code>image|code|code-block|code-cell|sourcecode|literalinclude|include|math|mermaid
        |graphviz|raw|bibliography|doctest|test\w{1,20}|auto\w{1,20}
        # These are the chunks of R Markdown and Quarto.
        |[rR]|Rcpp|python|julia|ojs|js|css|sql|bash|sh|stan|dot|tikz|c|cc|go|ruby|perl|scala|sas)
      |(?P<rst>eval-rst)|(?(colons)[\w:-]{1,40}|(?P<unknown>[\w:-]{1,40})))\}(?P<argument>.*)
    )[ \t]*(?P<title>\S(?:.*\S)?)?""",
    re.VERBOSE,
)
# Matches a directive's option that a reader sees, such as `:alt: A house`.
_SHOWN_OPTION = re.compile(
    r':?(?:alt|caption|title): {1,9}(?:"(?P<label>[^"]+)"|(?P<value>\w.*\S))'
)
_OPTION = re.compile(r":[\w-]{1,40}:")
_OPTIONS_FENCE = re.compile(r"---[ \t]*$")
# Matches an entry of a `toctree` that has a title of its own, such as `First steps <start>`.
_CONTENTS_ENTRY = re.compile(r"(?P<label>[^<>]{1,300}) <")
# Matches a line of words and punctuation, which reads the same in Markdown and reStructuredText.
_PLAIN_LINE = re.compile(r"[^\W_](?:[^\W_]|[ ,.!?'’\"“”()*–—-]|[:;] )*")
# Matches the first words of a sentence, and anything up to a last stop.
_SENTENCES = re.compile(r"\A[^\W\d_a-z][\w'’]*,? [*\"“]?[^\W\d_].*[.!?]")
# Matches a line with no prose: an option, or reStructuredText such as `.. automodule:: house`.
_NO_PROSE = re.compile(r"\.\. [\w:-]{1,40}:: ?\S*$|:[\w-]{1,40}:")
# Matches a field of CSV, with its comma. The group with a name holds its text.
_FIELD = regex.compile(
    r'\G *(?:"(?P<quoted>(?:[^"]|"")*)" *|(?P<bare>[^", ](?:[^",]*[^", ])?) *)?(?:,|$)'
)
_HEADER = re.compile(r":?header: ")
# Matches an option that changes a table's syntax, or whose text was read ahead of the header's.
_DIALECT = re.compile(r":?(?:delim|quote|escape|alt|caption|title):|:?header: +[>|']")


def directive(state: State, line: int, end_line: int, silent: bool) -> bool:
    head = state.line_match(_DIRECTIVE, line)
    if not head or silent:
        return bool(head)
    if head["title"]:
        state.add("title", head.span("title"))
    closing = re.compile(rf"{head['fence']}{head['fence'][0]}*[ \t]*$")
    end = line + 1
    while end < end_line and (state.isEmpty(end) or state.sCount[end] >= state.blkIndent):
        if state.line_match(closing, end):
            break
        state.step()
        end += 1
    first = _read_options(state, line + 1, end)
    is_read = True
    if head["values"]:
        is_read = _read_table(state, range(line + 1, first), range(first, end))
    elif head["rst"] or head["unknown"]:
        has_title = " " in head["argument"].strip()
        is_read = _read_if_prose(state, first, end) and not has_title
    elif head["contents"]:
        for entry in (state.line_match(_CONTENTS_ENTRY, each) for each in range(first, end)):
            if entry:
                state.add("label", entry.span("label"))
    elif head["glossary"]:
        # Other pages refer to the terms, so only their indented definitions are read.
        state.line = first
        while state.line < end:
            if state.sCount[state.line] > state.sCount[line]:
                state.read_inner(state.line, end, state.sCount[state.line])
            else:
                state.line += 1
    elif not head["code"]:
        state.read_inner(first, end, state.blkIndent)
    if not is_read:
        state.add("skipped", (head.start(), state.eMarks[end - 1]))
    is_closed = end < end_line and state.sCount[end] >= state.blkIndent
    state.line = end + 1 if is_closed else end
    return True


def _read_if_prose(state: State, first: int, end: int) -> bool:
    """Read content that is plainly sentences. Tell whether no prose may be left."""
    texts = (state.src[state.bMarks[line] : state.eMarks[line]] for line in range(first, end))
    lines = list(filter(None, map(str.strip, texts)))
    if all(map(_PLAIN_LINE.fullmatch, lines)) and _SENTENCES.fullmatch(" ".join(lines)):
        state.read_inner(first, end, state.blkIndent)
        return True
    return all(map(_NO_PROSE.match, lines))


def _read_table(state: State, options: range, lines: range) -> bool:
    """Read the header and the rows of a `csv-table`, if each of them is one line of plain CSV."""
    if any(state.line_match(_DIALECT, line) for line in options):
        return False
    headers = ((state.line_match(_HEADER, line), line) for line in options)
    starts = [(header.end(), line) for header, line in headers if header]
    starts += ((state.bMarks[line] + state.tShift[line], line) for line in lines)
    rows: list[list[Span]] = []
    fields = 0
    for position, line in starts:
        fields += state.src.count(",", position, state.eMarks[line]) + 1
        bounds.current().check_markers(fields)
        rows.append([])
        while position < state.eMarks[line]:
            if not (field := _FIELD.match(state.src, position, state.eMarks[line])):
                return False
            rows[-1].append(field.span(field.lastgroup) if field.lastgroup else (0, 0))
            position = field.end()
    codes = codes_in_tables((0, [state.src[slice(*span)] for span in row]) for row in rows)
    for span in chain.from_iterable(rows):
        if (text := state.src[slice(*span)].strip()) and text not in codes:
            state.add("field", span)
    return True


def _read_options(state: State, first: int, end: int) -> int:
    """A directive's options start with colons, or stand between two `---`. Return their end."""
    is_fenced = first < end and bool(state.line_match(_OPTIONS_FENCE, first))
    for line in range(first + is_fenced, end):
        if is_fenced and state.line_match(_OPTIONS_FENCE, line):
            return line + 1
        if not (is_fenced or state.line_match(_OPTION, line)):
            return line
        if shown := state.line_match(_SHOWN_OPTION, line):
            kind: Kind = "label" if shown["label"] else "value"
            state.add(kind, shown.span(kind))
    return end
