"""How a filter presents a file of keyed strings: as a tree of entries with their places."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element
from translator_server.messages import FileWarningCode


@dataclass(slots=True, eq=False)
class Entry:
    """A string, a value that is only copied, or a group of entries such as a JSON object.

    A plural is one string, with all its forms. An entry's range has its key and its own comments,
    so that it can be copied into another file or removed. It has no separator or line end.
    """

    start: int
    end: int
    # `--only` and `--skip` match this. It is empty for a group that is only a wrapper.
    key: str = ""
    # This tells apart entries of one key, as PO's `msgctxt` does.
    variant: str = ""
    # A string translates itself in its part. A value that is only copied has None. A group may
    # have one too, which runs after its strings', to set the file's language, say.
    translate: Callable[[], None] | None = None
    # With this code and message, the entry is left as it is, and reported.
    warning: tuple[FileWarningCode, str] | None = None

    # What the string says, with all its forms and markup. It is compared and shown, never sent.
    text: str = ""
    # The developer's note for translators.
    comment: str = ""
    # When the source changes, this range is replaced. With None, the whole entry is.
    value: tuple[int, int] | None = None
    # Whether `value` or `forms` holds all of a translation, which can then follow a renamed key.
    is_movable: bool = True
    # A plural whose forms are keys has no `value`. It has its texts by category, and a way to
    # write such texts in place of its own.
    forms: Mapping[str, str] | None = None
    take_forms: Callable[[Mapping[str, str]], None] | None = None
    # This is `a` for i18next's plural `a`, and for a key such as `a_one` that could be its form.
    family: str | None = None
    # Whether an output's entry needs no text, because a person has left it empty by choice.
    is_final: bool = False
    # An output gains this entry only with the one of this key, as a description with its string.
    goes_with: str | None = None

    # In a bilingual file, `text` is the source, and this is the target's translation or "".
    translation: str | None = None
    needs_review: bool = False
    # Whether the file says that the translation was made for another text.
    is_guess: bool = False
    # Whether some plural forms are empty. In a bilingual file, `translate` fills only those.
    is_partial: bool = False
    # This removes the translation, and leaves the source.
    clear: Callable[[], None] = lambda: None
    # Whether the entry holds other languages too, so that it must not be replaced or removed.
    is_shared: bool = False

    # A group has its syntax here, such as "{". Only groups of one syntax are merged.
    group: str = ""
    # These are in the file's order, and do not overlap.
    entries: list["Entry"] = field(default_factory=list)
    # The entries of a list are matched by their source text, and not by their keys.
    is_list: bool = False
    # All that stands between two of the group's entries, such as ",\n  ".
    separator: str = ""
    # This respells for the group what is copied from another: an entry or, with True, a value.
    adopt: Callable[[str, "Entry", bool], str] | None = None
    # A group without entries can take its first one here. With None, the group is replaced.
    content_start: int | None = None
    # The language that a file says it is in, or is translated into.
    language: str | None = None

    @property
    def written(self) -> str:
        """What an output holds for its language."""
        return self.text if self.translation is None else self.translation

    def leaves(self) -> Iterator["Entry"]:
        if not self.group:
            yield self
        for entry in self.entries:
            yield from entry.leaves()

    def keep(self) -> None:
        """Have all the strings in this entry copied, and not translated."""
        for leaf in self.leaves():
            leaf.translate = None


# A reader describes a file. With an output it also gets the source's tree, which alone says what is
# a code or a plural. If it has to edit the part, to bring a plural's forms together, it runs again.
Reader = Callable[[Part, Entry | None], Entry]


def xml_group(part: Part, element: Element, entries: list[Entry]) -> Entry:
    group = Entry(element.start, element.end, group=element.name, entries=entries)
    if entries:
        group.separator = part.space_before(entries[-1].start)
    elif element.content_start < element.end:
        content = part.text[element.content_start : element.content_end]
        group.content_start = element.content_start + len(content.rstrip())
    return group
