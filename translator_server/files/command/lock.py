"""The lock file, which says for each output what it was made from, and what we wrote.

An output and the lock cannot be replaced in one step. So a note is added to the lock's end before
an output is written, and holds only if the output turns out to have those bytes. A second note then
confirms it. The end of a run folds the notes into the lock, or else the next run does.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from translator_server.errors import BadRequestError, ConfigError
from translator_server.files.command.outputs import is_file, read_output, write_output
from translator_server.files.records import Record, digest, stamps

FORMAT = 1


@dataclass(frozen=True)
class Locked:
    """What is known of one output in one language."""

    # The source's path, from the lock's folder.
    source: str
    hashes: Record
    # While both files and the options have these hashes, the strings need not be read.
    unchanged: str = field(default="", compare=False)
    # These keys are no longer in the source, but stay because a person wrote them.
    orphaned: list[str] = field(default_factory=list, compare=False)
    # Each of these is a key, with a translation by a person that has been replaced.
    replaced: list[list[str]] = field(default_factory=list)


class Lock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._folder = path.absolute().parent
        self._changed: set[str] = set()
        self._is_saved = False
        # Whether the file lacks something that is known here.
        self._is_due = False

    @cached_property
    def _outputs(self) -> dict[str, dict[str, Locked]]:
        """This maps each output's path to its languages. A run that needs no lock reads none."""
        outputs, self._is_due = self._read()
        return outputs

    def name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder)).as_posix()

    def pairs(self) -> Iterator[tuple[Path, Path]]:
        """Yield each source with its output, as absolute paths."""
        for output, languages in self._outputs.items():
            for source in {locked.source for locked in languages.values()}:
                yield self._path(source), self._path(output)

    def languages(self, output: Path) -> dict[str, Locked]:
        return self._outputs.get(self.name(output), {})

    def update(self, output: Path, languages: dict[str, Locked], is_large: bool = False) -> None:
        """Change what is known of an output that stays as it is.

        A person's correction changes only `unchanged`. That is worth a write only for a large
        file, which every later run would take seconds to read.
        """
        name = self.name(output)
        known = self.languages(output)
        is_outdated = is_large and _unchanged(languages) != _unchanged(known)
        if languages != known or is_outdated:
            self._is_due = True
        self._outputs[name] = languages
        self._changed.add(name)

    def write(self, output: Path, data: bytes, languages: dict[str, Locked]) -> None:
        """Write an output, so that the lock is true of it whenever the process may end."""
        if not self._is_saved:
            self._save()
        self._is_due = True
        self._note(output, languages, digest(data))
        write_output(output, data)
        self.update(output, languages)
        self._note(output, languages, None)

    def close(self) -> None:
        if self._is_due:
            self._save()

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._folder / name))

    def _note(self, output: Path, languages: dict[str, Locked], condition: str | None) -> None:
        line = json.dumps([self.name(output), languages, condition], default=vars)
        try:
            with self.path.open("a", encoding="ascii") as file:
                print(line, file=file, flush=True)
                if is_file(self.path):
                    os.fsync(file.fileno())
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror}.") from None

    def _save(self) -> None:
        # Another run, such as one for another language, may have saved its outputs meanwhile.
        outputs = self._read()[0] | {name: self._outputs[name] for name in self._changed}
        text = json.dumps(
            {"format": FORMAT, "outputs": {name: each for name, each in outputs.items() if each}},
            default=lambda locked: {k: v for k, v in vars(locked).items() if v or k == "hashes"},
            ensure_ascii=False,
            indent=1,
            sort_keys=True,
        )
        try:
            write_output(self.path, f"{text}\n".encode(errors="backslashreplace"))
        except BadRequestError as error:
            raise ConfigError(f"{error} Name another lock file with --lock.") from None
        self._is_saved = True

    def _read(self) -> tuple[dict[str, dict[str, Locked]], bool]:
        """Also tell whether the file has notes."""
        data = read_output(self.path)
        if data is None:
            return {}, False
        try:
            text = data.decode(json.detect_encoding(data)).lstrip()
            document, end = json.JSONDecoder().raw_decode(text)
            if document["format"] != FORMAT:
                raise ConfigError(
                    f"{self.path} is not in format {FORMAT}. If a newer release wrote it, upgrade."
                )
            outputs = document["outputs"]
            # A last line without its line end is a note that was cut short.
            for line in filter(str.strip, text[end:].split("\n")[:-1]):
                name, languages, condition = json.loads(line)
                if not condition or condition == digest(read_output(self._path(name)) or b""):
                    outputs[name] = languages
            read = {
                name: {language: _checked(Locked(**fields)) for language, fields in each.items()}
                for name, each in outputs.items()
            }
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ConfigError(
                f"{self.path} is damaged, or is no lock file. Restore it. After a merge conflict, "
                "take either side."
            ) from None
        return read, bool(text[end:].strip())


def _unchanged(languages: dict[str, Locked]) -> set[str]:
    return {locked.unchanged for locked in languages.values()}


def _checked(locked: Locked) -> Locked:
    """A record of the wrong shape raises here, and not in the middle of a run."""
    stamps(locked.hashes)
    return locked
