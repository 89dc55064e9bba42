"""The lock file, which says for each output what it was made from, and what we wrote.

An output and the lock cannot be replaced in one step. So a note is added to the lock's end before
an output is written, and holds only if the output turns out to have those bytes. A second note then
confirms it. The end of a run folds the notes into the lock, or else the next run does.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

from translator_server.errors import BadRequestError, ConfigError
from translator_server.files.command.outputs import absolute, is_file, read_output, write_output
from translator_server.files.command.site import rendered_digest
from translator_server.files.command.versions import Version, versions_in
from translator_server.files.records import Record, Stamp, digest, stamps
from translator_server.loading import disk_cache

FORMAT = 1
_DEFAULT_NAME = "translator.lock"


@dataclass(frozen=True)
class Locked:
    """What is known of one output in one language."""

    # The source's path, from the lock's folder.
    source: str
    hashes: Record
    # A Markdown page's hash as HTML, which a formatter does not change.
    rendered: str = ""
    # These keys are no longer in the source, but stay because a person wrote them.
    orphaned: list[str] = field(default_factory=list, compare=False)
    # Each of these is a key, with a translation by a person that has been replaced.
    replaced: list[list[str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        # A record of the wrong shape raises here, and not in the middle of a run.
        stamps(self.hashes)

    @cached_property
    def versions(self) -> list[Version]:
        """A page has just one, which is its record."""
        page = Stamp.read(self.hashes)
        return versions_in(self.hashes) or ([Version(page)] if page else [])

    def is_ours(self, output: bytes) -> bool:
        """Tell whether we wrote all of an output, and no person has changed it since."""
        written = digest(output)
        if any(s.written == written and s.author != "person" for s, _ in self.versions):
            return True
        return bool(self.rendered) and self.rendered == rendered_digest(output)

    def is_copy(self) -> bool:
        return any(stamp.author == "copy" for stamp, _ in self.versions)

    def as_json(self) -> dict[str, object]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value or name == "hashes"}


class Lock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._folder = absolute(path).parent
        # The names of the outputs whose records are newer here than in the file.
        self._unsaved: set[str] = set()
        # A run saves before its first note, since the file may be missing or end in a cut note.
        self._is_saved = False
        self._has_notes = False

    @cached_property
    def _outputs(self) -> dict[str, dict[str, Locked]]:
        """This maps each output's path to its languages. A run that needs no lock reads none."""
        outputs, self._has_notes = self._read()
        return outputs

    @cached_property
    def _by_content(self) -> dict[tuple[str, str], Path]:
        """This maps a language and the hash of what was written in it to the output."""
        return {
            (language, stamp.written): self._path(name)
            for name, languages in self._outputs.items()
            for language, locked in languages.items()
            for stamp, _ in locked.versions
        }

    def name(self, path: Path | str) -> str:
        # On Windows no relative path leads to another drive.
        if (whole := absolute(Path(path))).drive != self._folder.drive:
            return whole.as_posix()
        return Path(os.path.relpath(path, self._folder)).as_posix()

    def pairs(self) -> Iterator[tuple[Path, Path]]:
        """Yield each source with its output, as absolute paths."""
        for output, languages in self._outputs.items():
            for source in {locked.source for locked in languages.values()}:
                yield self._path(source), self._path(output)

    def languages(self, output: Path) -> dict[str, Locked]:
        return self._outputs.get(self.name(output), {})

    def has(self, source: Path, output: Path) -> bool:
        return any(each.source == self.name(source) for each in self.languages(output).values())

    def follow_move(self, output: Path, language: str, data: bytes) -> None:
        """An output that a person has moved keeps its record, or it would count as current."""
        old = None if self.languages(output) else self._by_content.get((language, digest(data)))
        if old and not old.exists():
            self.update(output, self.languages(old))
            self.update(old, {})

    def update(self, output: Path, languages: dict[str, Locked]) -> None:
        """Change what is known of an output that stays as it is."""
        if languages != self.languages(output):
            self._outputs[self.name(output)] = languages
            self._unsaved.add(self.name(output))

    @contextmanager
    def writing(self, output: Path, data: bytes, languages: dict[str, Locked]) -> Iterator[None]:
        """Write an output inside this, so that the lock stays right if the process is killed."""
        with self._exclusive():
            if not self._is_saved:
                self._save()
            self._has_notes = True
            self._note(output, languages, digest(data))
            yield
            self._note(output, languages, None)
        self._outputs[self.name(output)] = languages
        self._unsaved.discard(self.name(output))

    def close(self) -> None:
        if self._has_notes or self._unsaved:
            with self._exclusive():
                self._save()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Runs take turns to write."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with _locked(self._folder):
                yield
        except OSError as error:
            raise ConfigError(f"Cannot write {self.path}: {error.strerror or error}.") from None

    def _path(self, name: str) -> Path:
        return absolute(self._folder / name)

    def _note(self, output: Path, languages: dict[str, Locked], condition: str | None) -> None:
        line = json.dumps([self.name(output), languages, condition], default=Locked.as_json)
        with self.path.open("a", encoding="ascii") as file:
            print(line, file=file, flush=True)
            if is_file(self.path):
                os.fsync(file.fileno())

    def _save(self) -> None:
        # Another run, such as one for another language, may have saved its outputs meanwhile.
        outputs = self._read()[0] | {name: self._outputs[name] for name in self._unsaved}
        text = json.dumps(
            {"format": FORMAT, "outputs": {name: each for name, each in outputs.items() if each}},
            default=Locked.as_json,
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
                name: {language: Locked(**values) for language, values in each.items()}
                for name, each in outputs.items()
            }
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ConfigError(
                f"{self.path} is damaged, or is no lock file. Restore it. After a merge conflict, "
                "keep the same lines as in the outputs."
            ) from None
        return read, bool(text[end:].strip())


def find_lock(inputs: Sequence[str], output: str | None) -> Lock:
    """Return the working directory's lock, unless only one above the outputs knows the inputs.

    With a new lock, a run from another directory would take every stale translation as current.
    """
    own = Lock(Path(_DEFAULT_NAME))
    folders = absolute(Path(output, _DEFAULT_NAME)).parents if output else ()
    paths = (folder / _DEFAULT_NAME for folder in folders if folder != Path.cwd())
    others = [Lock(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113, never raises
    roots = [absolute(Path(each)) for each in inputs]
    for lock in [own, *others] if others else ():
        if any(source.is_relative_to(root) for source, _ in lock.pairs() for root in roots):
            return lock
    return own


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder, as a save replaces the file. That also holds across users and containers."""
    if sys.platform == "win32":
        # Windows cannot lock a folder, but it deletes this file on release.
        with disk_cache.locked(folder / ".translator-turn"):
            yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
