"""What a folder of pages needs for its translation to be a site that builds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from translator_server.files.kinds import BY_SUFFIX, pdf
from translator_server.files.records import digest
from translator_server.text.read.markdown.blocks import find_blocks
from translator_server.text.read.markdown.front_matter import read_front_matter

# Programs read these files, although their suffixes are those of text or of strings.
_FOR_PROGRAMS = (
    "robots.txt humans.txt security.txt ads.txt license*.txt *requirements*.txt constraints*.txt "
    "cmakelists.txt package*.json *config.json *manifest.json *.schema.json openapi.json "
    "swagger.json sidebars*.json versions.json composer.json vercel.json docfx.json docs.json "
    "mint.json sitemap*.xml *config.xml opensearch.xml"
)
# A site needs these hidden files and folders. Any other, such as `.env`, may be private.
HIDDEN_FILES = (
    ".pages",
    ".nav.yml",
    ".meta.yml",
    ".authors.yml",
    ".gitbook",
    ".nojekyll",
    ".htaccess",
    ".well-known",
)
# Among pages, these are settings and code, unless their path says that they hold strings.
_SETTINGS = (".yml", ".yaml", ".properties")
# Matches such a path, as `en.yml`, `messages_en.properties` or `locales/shop.yml`.
_OF_STRINGS = re.compile(r"locale|i18n|l10n|lang|strings|messages|translation|(?<![a-z])en[._/-]")
# Docusaurus shows these keys of a `_category_` file, and reads the others.
_CATEGORY_KEYS = ("label", "title", "description")
# Matches the attributes at a heading's end, such as `{#id}` or `{: .wide }`.
_ATTRIBUTES = re.compile(r" *\{:? *[#.][^{}]*\}\Z")
# Matches an anchor, such as `<a id="setup">`. The group is its id.
_ANCHOR = re.compile(r'<a id="([^"]*)"')
# Matches the line of a first-level heading.
_TITLE = re.compile(r"^# [^\r\n]*", re.MULTILINE)


def is_page(name: Path) -> bool:
    kind = BY_SUFFIX.get(name.suffix.lower())
    return kind is not None and kind.name in ("markdown", "html")


def is_for_translation(name: Path, in_site: bool) -> bool:
    """`name` is a file's path from the folder that it was found in."""
    suffix = name.suffix.lower()
    if any(part in HIDDEN_FILES for part in name.parts):
        return False
    if suffix == ".pdf":
        # A site's PDFs are downloads, which are copied as its pictures are.
        return pdf.is_installed() and not in_site
    if in_site and suffix in _SETTINGS and not shown_keys(name):
        return bool(_OF_STRINGS.search(name.as_posix().lower()))
    is_for_programs = any(fnmatch(name.name.lower(), each) for each in _FOR_PROGRAMS.split())
    return suffix in BY_SUFFIX and not is_for_programs


def shown_keys(name: Path) -> tuple[str, ...]:
    """Return the only keys to translate, if the file is known to have others that must stay."""
    return _CATEGORY_KEYS if name.stem == "_category_" else ()


def rendered_digest(page: bytes) -> str:
    html = MarkdownIt().enable("table").render(page.decode(errors="replace"))
    return digest(html.replace("\n", " "))


class _Heading(NamedTuple):
    start: int
    # Its words end here, before any attributes.
    end: int
    # GitHub's id and MkDocs's. There are none if the heading names its own.
    ids: tuple[str, ...]


def with_source_anchors(source: str, translation: str) -> str:
    """Give each translated heading of Markdown an anchor with the id that it had in the source.

    So no link has to change, not even in a page that a person has edited. The pipeline has done
    this already for the headings that the page itself links to.
    """
    present = set(_ANCHOR.findall(translation))
    pieces: list[str] = []
    done = 0
    for old, new in zip(_headings(source), _headings(translation), strict=False):
        lost = dict.fromkeys(a for a, b in zip(old.ids, new.ids, strict=False) if a and a != b)
        anchors = "".join(f'<a id="{name}"></a>' for name in lost if name not in present)
        end = new.end
        if anchors and (title := _TITLE.match(translation, max(new.start - 2, 0))):
            # Docusaurus would show an anchor in a title as text, so it gets a paragraph below.
            newline = "\r\n" if "\r\n" in source else "\n"
            end, anchors = title.end(), newline * 2 + anchors
            if not translation.startswith(newline * 2, end):
                anchors += newline
        pieces += translation[done:end], anchors
        done = end
    return "".join(pieces) + translation[done:]


def _headings(page: str) -> Iterator[_Heading]:
    parser = MarkdownIt()
    seen = Counter[tuple[str, str]]()
    blocks, references = find_blocks(page, read_front_matter(page)[1])
    for block in blocks:
        if block.kind != "heading":
            continue
        attributes = _ATTRIBUTES.search(page, block.start, block.end)
        end = attributes.start() if attributes else block.end
        if attributes and "#" in attributes[0]:
            yield _Heading(block.start, end, ())
            continue
        inline = parser.parseInline(page[block.start : end], {"references": references})[0]
        text = "".join(
            t.content for t in inline.children or () if t.type in ("text", "code_inline")
        )
        ids = []
        # Each numbers a repeated id in its own way.
        for joiner, name in ("-", _github_id(text)), ("_", _mkdocs_id(text)):
            ids.append(f"{name}{joiner}{seen[joiner, name]}" if seen[joiner, name] else name)
            seen[joiner, name] += 1
        yield _Heading(block.start, end, tuple(ids))


def _github_id(text: str) -> str:
    """Docusaurus and Hugo make ids in this way too."""
    return re.sub(r"[^\w -]", "", text.strip().lower()).replace(" ", "-")


def _mkdocs_id(text: str) -> str:
    in_ascii = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", in_ascii).strip().lower())
