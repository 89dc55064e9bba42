"""The block rule for MyST's directives: a fence with a name, options, and content."""

import re

from translator_server.text.read.markdown.block_parser import Kind, State

# Matches the head of a directive, such as `:::{note} Title`. One with no known name is code
# between backticks, as R Markdown's `{r}` is, and prose between colons.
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
        |graphviz|raw|eval-rst|bibliography|doctest|test\w{1,20}|auto\w{1,20})
      |(?(colons)[\w:-]{1,40}|(?!)))\}.*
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
    if head["contents"]:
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
    elif not (head["code"] or head["values"]):
        state.read_inner(first, end, state.blkIndent)
    is_closed = end < end_line and state.sCount[end] >= state.blkIndent
    state.line = end + 1 if is_closed else end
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
