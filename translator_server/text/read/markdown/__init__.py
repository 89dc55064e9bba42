"""Reads Markdown into passages: its paragraphs, headings and cells, and a few of its settings.

markdown-it-py finds the structure, but nothing is ever rendered from it. Each passage's translation
takes its place in the source, so all else stays byte for byte.
"""

import re
from collections.abc import Iterator
from functools import partial

from translator_server.text.prose import Finish, Fold, Passage, Prose, normalized
from translator_server.text.read.markdown.anchors import Anchors
from translator_server.text.read.markdown.blocks import Block, find_blocks
from translator_server.text.read.markdown.front_matter import finish_setting, read_front_matter
from translator_server.text.read.markdown.inline import read_inline
from translator_server.text.read.syntax.markup import CODE


def read_markdown(source: str) -> Iterator[Passage]:
    """Yield the passages in order. In those whose format is `markdown`, its syntax is folded."""
    settings, body_start = read_front_matter(source)
    yield from settings
    blocks, references = find_blocks(source, body_start)
    anchors = Anchors(source)
    for block in blocks:
        prose = _prose(source, block)
        if block.kind == "skipped":
            yield Passage(block.end, block.end, Prose(""), "text", skipped=(block.start, block.end))
        elif block.kind == "html":
            yield Passage(block.start, block.end, CODE.fold(prose), "html")
        elif block.kind == "label":
            finish = partial(_between_quotes, source[block.start - 1])
            yield Passage(block.start, block.end, prose, "text", finish)
        elif block.kind == "value":
            finish = partial(finish_setting, "plain", prose.written())
            yield Passage(block.start, block.end, prose, "text", finish)
        else:
            passage = read_inline(block, prose, references)
            if block.kind == "heading" and passage.finish:
                heading = source[block.start : block.end]
                passage = passage._replace(finish=anchors.finish(heading, passage.finish))
            elif block.kind == "field" and passage.finish:
                finish = partial(_as_field, source[block.start - 1] == '"', passage.finish)
                passage = passage._replace(finish=finish)
            yield passage


def _as_field(is_quoted: bool, finish: Finish, text: str) -> tuple[str, bool]:
    """CSV doubles a quote, and needs quotes around a field that has one, or has a comma."""
    text, is_intact = finish(text)
    text = re.sub('""?', '""', text)
    return f'"{text}"' if re.search('[",]', text) and not is_quoted else text, is_intact


def _between_quotes(quote: str, label: str) -> tuple[str, bool]:
    """JSX and shortcodes share no way to escape a quote, so it becomes a curly one."""
    return label.replace(quote, {'"': "”", "'": "’"}.get(quote, quote)), True


def _prose(source: str, block: Block) -> Prose:
    """The `>` of a quotation, before each further line of a block, reads as a space."""
    text = source[block.start : block.end]
    positions = [sign - block.start for sign in block.quote_signs]
    signs = Prose(text).folded(Fold(position, position + 1, " ") for position in positions)
    return normalized(signs)
