"""Keeps a page's links to its own headings, whose anchors a site makes from their words."""

import re
from collections import Counter
from urllib.parse import unquote

from translator_server.text.bounds import counted, scan
from translator_server.text.prose import Finish

# Matches a link within the page, such as `](#first-steps`, or else an anchor that the page has.
_ANCHOR = re.compile(
    r"""(?:\]\(|\]: {1,9}|href=")#(?P<wanted>[\w%-]{1,300})"""
    r"""|(?:\{:? ?#|(?:id|name)=["'])(?P<given>[\w-]{1,300})"""
)
# Matches what sites leave out of an anchor, or write in different ways.
_NOT_IN_KEY = re.compile(r"\]\([^()]*\)|<[^<>]*>|&\w+;|[\W_]")


class Anchors:
    def __init__(self, page: str) -> None:
        found = list(counted(scan(_ANCHOR, page)))
        given = {each["given"] for each in found}
        wanted = (unquote(each["wanted"]) for each in found if each["wanted"])
        self._wanted = {
            _key(name): name
            for name in wanted
            if name not in given and re.fullmatch(r"[\w-]+", name)
        }
        self._seen = Counter[str]()

    def finish(self, heading: str, finish: Finish) -> Finish:
        """Call this for each heading in order. One that is linked to will keep its old anchor."""
        key = _key(heading)
        # The second `Notes` has the anchor `notes-1`.
        name = self._wanted.get(f"{key}{self._seen[key] or ''}")
        self._seen[key] += 1

        def with_anchor(translation: str) -> tuple[str, bool]:
            text, is_intact = finish(translation)
            return text if text == heading else f'<a id="{name}"></a>{text}', is_intact

        return with_anchor if name else finish


def _key(text: str) -> str:
    return _NOT_IN_KEY.sub("", text).lower()
