"""What the lock remembers of a translation, and what a run has to say about it."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal, NamedTuple

# A string's record is a `Stamp` as text, which may have a version of the whole file after an `@`.
# A group's has the records of its entries.
Record = str | dict[str, "Record"] | list["Record"]

# What happens to a string or a page. Only the last two leave the output as it is.
ChangeKind = Literal["new", "changed", "moved", "removed", "copied", "replaced", "kept", "orphaned"]


class Stamp(NamedTuple):
    """The hashes of a source and of what was written for it."""

    source: str
    written: str
    # This is "model", "person", or "copy" for what was taken from the source as it is.
    author: str = "model"

    @classmethod
    def read(cls, record: Record | None) -> "Stamp | None":
        return cls(*record.partition(" @")[0].split(" ")) if isinstance(record, str) else None

    def __str__(self) -> str:
        return " ".join(self).removesuffix(" model")

    def is_ours(self, written: str | bytes) -> bool:
        """Tell whether we wrote this, and no person has changed it since."""
        return self.author != "person" and self.written == digest(written)


@dataclass(kw_only=True)
class Update:
    """What the command asks of a file of keyed strings."""

    # These shell patterns choose the keys, or a table's columns, that are translated.
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    # Whether each string of the existing output is translated anew.
    overwrite: bool = False
    # Whether a lock keeps the file's record. A pass gets the old one, and leaves the new one.
    is_recorded: bool = False
    record: Record | None = None


class Change(NamedTuple):
    kind: ChangeKind
    key: str = ""
    # A person's translation that has been replaced is here.
    text: str = ""

    @property
    def alters_output(self) -> bool:
        return self.kind not in ("kept", "orphaned")


# This stands for the source of a string that only the output has.
NO_SOURCE = "-"


def digest(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    # git may change a file's line ends on checkout.
    return blake2b(data.replace(b"\r\n", b"\n"), digest_size=6).hexdigest()


def stamps(record: Record | None) -> list[Stamp]:
    """Return all the stamps in a record, at any depth."""
    if stamp := Stamp.read(record):
        return [stamp]
    inner = record.values() if isinstance(record, dict) else record or ()
    return [stamp for each in inner for stamp in stamps(each)]
