"""What must stay the same when Markdown is translated, as a plain CommonMark parser sees it."""

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

from tests.support.stand_in import ROOT

FILES = ROOT.parent / "shared" / "data" / "files"
# Matches the head of an admonition, a tab or a footnote, and its indented content.
INDENTED = re.compile(
    r"^( *)(?:(?:!!!|\?\?\?\+?|===) .*|\[\^\w+\]:)\n((?:\n|\1    .*\n|    .*\n)*)", re.MULTILINE
)


class Shape(NamedTuple):
    blocks: list
    # For each block of text, this counts its links, code and emphasis.
    inline: list


def read_shared(name):
    if not FILES.is_dir():
        pytest.skip(f"the public test sets are not in {FILES}")
    return (FILES / name).read_text("utf-8")


SHARED_PAGES = {
    name: partial(read_shared, name)
    for name in (
        "mkdocs-material/creating-your-site.md",
        "mkdocs-material/data-tables.md",
        "mkdocs-material/footnotes.md",
        "vite/assets.md",
    )
}


def shape(page):
    # A translated heading may gain its old anchor.
    page = re.sub(r'<a id="[\w-]+"></a>', "", page)
    # CommonMark would take the content of those blocks for code, so it is moved out of them.
    while (found := INDENTED.search(page)) is not None:
        content = re.sub("(?m)^    ", "", found[2])
        page = f"{page[: found.start()]}\n{content}{page[found.end() :]}"
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(page)
    blocks = [
        (token.type, token.tag, token.info, token.content * (token.type in ("fence", "code_block")))
        for token in tokens
    ]
    return Shape(blocks, [Counter(spans(token.children)) for token in tokens if token.children])


def spans(tokens):
    for token in tokens:
        if token.type == "image":
            yield token.type, token.attrs["src"]
        elif token.type not in ("text", "softbreak"):
            yield token.type, token.attrs.get("href") or token.content
