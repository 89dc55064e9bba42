"""What the formats of keys and values share: strings, their comments, and codes."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.passes import Part
from translator_server.text.identifiers import codes_in, is_identifier

# Matches a comment as C writes it, such as `// a` or `/* a */`.
C_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# Matches a word of a key such as `sign_in` or `signIn`.
_KEY_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")
# Matches what may stand between a comment and its entry: no more than one line end.
_NO_BLANK_LINE = re.compile(r"[ \t]*(?:(?:\r\n?|\n)[ \t]*)?")
_MAYBE_CODE = "This looks like a code, so it was left as it is. If it is a word, correct it."


@dataclass(slots=True)
class Value:
    """A string at its place in a file. It serves as its entry's `translate`."""

    strings: StringTranslator
    start: int
    end: int
    text: str
    # This spells a text as the file needs it in the range.
    write: Callable[[str], str]

    def __call__(self) -> None:
        self.strings.part.replace(self.start, self.end, self.translated())

    def translated(self, form: Form | None = None) -> str:
        translation = self.strings.translate(self.text, form)
        if translation == self.text:
            return self.strings.part.text[self.start : self.end]
        return self.write(translation)

    def entry(self, start: int, end: int, key: str = "") -> Entry:
        return Entry(start, end, key, translate=self, text=self.text, value=(self.start, self.end))


def take_comments(part: Part, entry: Entry, gap_start: int, comment: re.Pattern[str]) -> None:
    """Extend an entry over the lines of comments right above it. No string may be in the gap."""
    key_start = entry.start
    for found in reversed(list(comment.finditer(part.text, gap_start, key_start))):
        starts_line = found.start() == 0 or part.space_before(found.start()).strip(" \t")
        if not (starts_line and _NO_BLANK_LINE.fullmatch(part.text, found.end(), entry.start)):
            break
        entry.start = found.start()
    entry.comment = part.text[entry.start : key_start].strip("#!/* \t\r\n")


def keep_codes(root: Entry) -> None:
    """Leave codes as they are. A value's column is its list, or its key in sibling records."""
    columns: dict[Hashable, list[Entry]] = defaultdict(list)

    def collect(group: Entry, parent: Entry | None) -> None:
        for entry in group.entries:
            collect(entry, group)
            if isinstance(entry.translate, Value) and not _is_in_key(entry):
                columns[group if group.is_list else (parent, entry.key)].append(entry)

    collect(root, None)
    for column in columns.values():
        codes = codes_in(entry.text for entry in column)
        for entry in (each for each in column if each.text in codes):
            if len(codes) > 1 or is_identifier(entry.text):
                entry.translate = None
            else:
                entry.warning = "untranslated", _MAYBE_CODE


def _is_in_key(entry: Entry) -> bool:
    """A label often has its own words in its key, as in `"buttonNo": "NO"`."""
    if " " in entry.text:
        return False
    words = entry.text.lower().split("-")
    return set(words) <= {word.lower() for word in _KEY_WORD.findall(entry.key)}
