"""What the formats of keys and values share: strings, their comments, and plurals made of keys."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.placeholders import shows_count
from translator_server.files.kinds.localisation.plurals import (
    CATEGORIES,
    Form,
    named_forms,
)
from translator_server.files.passes import Part
from translator_server.text.identifiers import codes_in, is_identifier

# This returns the forms that the target needs, given the source's texts by their categories.
ChooseForms = Callable[[Part, Mapping[str, str]], dict[str, Form]]

# Matches a comment as C writes it, such as `// a` or `/* a */`.
C_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
# Matches a word of a key such as `sign_in` or `signIn`.
_KEY_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")
# Matches what may stand between a comment and its entry: no more than one line end.
_NO_BLANK_LINE = re.compile(r"[ \t]*(?:(?:\r\n?|\n)[ \t]*)?")


@dataclass(slots=True)
class Value:
    """A string at its place in a file. Calling it translates it there, so it is an entry's job."""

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


def as_plural(group: Entry) -> Entry:
    """Turn a group such as `{one: …, other: …}` into one string. Return any other as it is."""
    forms = {entry.key: entry for entry in group.entries}
    plural = plural_entry(forms, group.separator) if len(forms) == len(group.entries) else None
    if plural is None:
        return group
    plural.start, plural.end = group.start, group.end
    return plural


def plural_entry(
    forms: Mapping[str, Entry], separator: str, choose: ChooseForms = named_forms
) -> Entry | None:
    """Return one entry for neighbours that are a plural's forms, by their categories, or None."""
    values = {
        category: entry.translate
        for category, entry in forms.items()
        if category in CATEGORIES and isinstance(entry.translate, Value)
    }
    if len(values) < len(forms) or "other" not in values:
        return None
    if len(values) == 1 and not shows_count(values["other"].text):
        return None
    entries = list(forms.values())
    return Entry(
        entries[0].start,
        entries[-1].end,
        translate=partial(_write_forms, forms, values, separator, choose),
        text="\n".join(value.text for value in values.values()),
        comment=entries[0].comment,
    )


def _write_forms(
    entries: Mapping[str, Entry], values: Mapping[str, Value], separator: str, choose: ChooseForms
) -> None:
    """Translate the forms in place. Add those that the target needs, and drop those it lacks."""
    other, other_value = entries["other"], values["other"]
    part = other_value.strings.part
    forms = choose(part, {name: value.text for name, value in values.items()})
    if not shows_count(other_value.text):
        # With no count to be seen, `step_one` and `step_other` may be no plural at all.
        forms |= {name: Form(name, 1) for name in values}

    neighbours = list(entries.values())
    for index, (name, entry) in enumerate(entries.items()):
        if form := forms.get(name):
            part.replace(values[name].start, values[name].end, values[form.source].translated(form))
        elif entry.start < other.start:
            part.replace(entry.start, neighbours[index + 1].start, "")
        else:
            part.replace(neighbours[index - 1].end, entry.end, "")
    before, _, after = part.text[other.start : other_value.start].rpartition("other")
    ending = part.text[other_value.end : other.end] + separator
    for name in CATEGORIES:
        if name in forms and name not in entries:
            written = values[forms[name].source].translated(forms[name])
            part.replace(other.start, other.start, before + name + after + written + ending)


def keep_codes(part: Part, root: Entry) -> None:
    """Leave the values that are codes. A list is a column, and so is one key of sibling records."""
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
            is_certain = len(codes) > 1 or is_identifier(entry.text)
            message = (
                "This looks like a code, so it was left as it is. If it is a word, correct it."
            )
            warn = partial(part.warn, "untranslated", message, entry.text)
            entry.translate = None if is_certain else warn


def _is_in_key(entry: Entry) -> bool:
    """A label often has its own words in its key, as in `"buttonNo": "NO"`."""
    if " " in entry.text:
        return False
    words = entry.text.lower().split("-")
    return set(words) <= {word.lower() for word in _KEY_WORD.findall(entry.key)}
