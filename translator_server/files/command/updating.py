"""Brings an output up to date by the lock: string by string, or else as a whole page."""

from dataclasses import replace
from pathlib import Path

from translator_server.errors import BadRequestError
from translator_server.files.command.job import Job
from translator_server.files.command.lock import Lock, Locked
from translator_server.files.command.outputs import read_output, remove_output
from translator_server.files.command.paths import Conversion
from translator_server.files.command.site import shown_keys
from translator_server.files.keyed.existing import MergeError
from translator_server.files.kinds import Kind
from translator_server.files.records import Change, ChangeKind, Stamp, Update, digest
from translator_server.languages.codes import best_match, normalise

# This is the language of an output for which none has been named or found.
_UNKNOWN = "und"
_LARGE_BYTES = 100_000


class Updater:
    """Each of its public methods returns the changes that it has made, or in a check would make."""

    def __init__(self, lock: Lock, conversions: list[Conversion]) -> None:
        self._lock = lock
        self._gone = [each for each in conversions if each.is_gone]
        # Those of `--only` and `--skip` that match a key, or did when a file was last read.
        self.matched_patterns: set[str] = set()

    def update_strings(self, job: Job, kind: Kind) -> list[Change]:
        arguments, output = job.arguments, job.output
        language, locked = self._find(job, kind.is_multilingual)
        only = shown_keys(Path(job.conversion.name)) or arguments.only
        choice = digest(repr((only, arguments.skip, arguments.text_format)))
        unchanged = f"{digest(job.data)} {digest(job.existing or b'')} {choice}"
        if locked and locked.unchanged == unchanged and not arguments.overwrite:
            self.matched_patterns.update(only, arguments.skip)
            return [Change("orphaned", key) for key in locked.orphaned]

        # `--overwrite` drops an output whole, unless it holds more than what is to be replaced.
        is_in_place = job.data == job.existing and kind.is_bilingual
        holds_more = is_in_place or kind.is_multilingual or arguments.only or arguments.skip
        existing = None if arguments.overwrite and not holds_more else job.existing
        record = locked.hashes if locked and existing else None
        update = Update(record, True, only, arguments.skip, arguments.overwrite)
        try:
            file = job.read(job.conversion.target or language, existing, update)
        except MergeError as error:
            if holds_more:
                raise
            raise MergeError(f"{error} Or pass --overwrite to replace {output}.") from None
        self.matched_patterns |= file.reading.matched_patterns
        changes, record, data = file.reading.changes, file.reading.record, existing
        if arguments.check:
            return changes if changes or existing else [Change("new")]
        if data is None or any(change.alters_output for change in changes):
            translated = job.translate(file)
            changes, record, data = list(translated.changes), translated.record, translated.data

        assert record is not None
        kept = locked.replaced if locked else []
        replaced = ([each.key, each.text] for each in changes if each.kind == "replaced")
        locked = Locked(
            self._lock.name(Path(job.conversion.name)),
            record,
            unchanged=f"{digest(self._source_now(job, data))} {digest(data)} {choice}",
            orphaned=[change.key for change in changes if change.kind == "orphaned"],
            replaced=kept + [each for each in replaced if each not in kept],
        )
        languages = self._others(job, data) if kind.is_multilingual else {}
        languages[file.target or normalise(file.reading.declared_target or _UNKNOWN)] = locked
        self._store(job, data, languages)
        return changes

    def update_page(self, job: Job) -> list[Change]:
        """A page is any file of a folder that is translated or copied as a whole."""
        arguments, is_copy = job.arguments, job.conversion.is_copy
        language, locked = self._find(job)
        stamp = Stamp.read(locked.hashes) if locked else None
        source, data = digest(job.data), job.existing or b""
        is_missing = not data and not (stamp and stamp.is_ours(data) and job.output.exists())
        is_accepted = any(path.resolve() == job.output.resolve() for path in arguments.accept)
        kind: ChangeKind
        renamed = self._renamed(job) if is_missing and not arguments.overwrite else None
        if renamed:
            kind, (_, stamp, data) = "moved", renamed
        elif is_missing or arguments.overwrite:
            kind = "new" if is_missing else "changed"
        elif stamp is None or is_accepted:
            author = "copy" if is_copy and data == job.data else "person"
            kind, stamp = "kept", Stamp(source, digest(data), author)
        elif stamp.is_ours(data):
            is_current = stamp.source == source and (stamp.author == "copy") == is_copy
            kind = "kept" if is_current else "changed"
        elif stamp.source == source:
            kind = "kept"
        else:
            raise BadRequestError(
                f"A person has edited it, and {job.conversion.name} has changed too. Bring it up "
                f"to date and pass --accept {job.output}, or delete it to have it made anew."
            )

        if kind in ("new", "changed") and is_copy:
            kind, data, stamp = "copied", job.data, Stamp(source, source, "copy")
        elif kind in ("new", "changed") and not arguments.check:
            file = job.read(job.conversion.target or language)
            language, data = file.target, job.translate(file).data
            stamp = Stamp(source, digest(data))
        if not arguments.check:
            locked = Locked(self._lock.name(Path(job.conversion.name)), str(stamp))
            self._store(job, data, {language or _UNKNOWN: locked})
        if renamed:
            self._gone.remove(renamed[0])
        return [] if kind == "kept" and stamp and stamp.is_ours(data) else [Change(kind)]

    def remove(self, job: Job) -> list[Change]:
        """Remove the output of a source that is gone, if it is all ours or has been moved."""
        _, locked = self._find(job)
        stamp = Stamp.read(locked.hashes) if locked else None
        data = job.existing or b""
        is_moved = job.conversion not in self._gone
        if job.output.exists() and not is_moved and not (stamp and stamp.is_ours(data)):
            return [Change("orphaned")]
        changes = [Change("removed")] if job.output.exists() and not is_moved else []
        if not job.arguments.check:
            remove_output(job.output)
            self._lock.update(job.output, {})
        return changes

    def _find(self, job: Job, is_multilingual: bool = False) -> tuple[str | None, Locked | None]:
        """Return the job's language, and what the lock knows of its output in that."""
        known, target = self._lock.languages(job.output), job.conversion.target
        wanted = normalise(target) if target else None
        if is_multilingual and wanted:
            return wanted, known.get(wanted)
        for language, locked in known.items():
            if not target or language == _UNKNOWN or best_match(target, [language]):
                return wanted or (None if language == _UNKNOWN else language), locked
            if job.existing and not job.arguments.overwrite:
                raise BadRequestError(
                    f"{job.output} is in '{language}', not in '{target}'. Check --target and -o, "
                    "or pass --overwrite."
                )
        return wanted, None

    def _renamed(self, job: Job) -> tuple[Conversion, Stamp, bytes] | None:
        """Return a source that is gone and had the same content, with its stamp and its output."""
        source = digest(job.data)
        for gone in self._gone:
            assert gone.destination
            for locked in self._lock.languages(gone.destination).values():
                stamp = Stamp.read(locked.hashes)
                is_same = stamp and stamp.source == source and gone.target == job.conversion.target
                if stamp and is_same and (data := read_output(gone.destination)):
                    return gone, stamp, data
        return None

    def _source_now(self, job: Job, written: bytes) -> bytes:
        source = job.conversion.source
        is_output = source and job.existing and source.samefile(job.output)
        return written if is_output else job.data

    def _others(self, job: Job, written: bytes) -> dict[str, Locked]:
        """In a file that holds all languages, writing one leaves the others as they were."""
        hashes = digest(job.existing or b""), digest(written)
        return {
            language: replace(locked, unchanged=locked.unchanged.replace(*hashes))
            for language, locked in self._lock.languages(job.output).items()
        }

    def _store(self, job: Job, data: bytes, languages: dict[str, Locked]) -> None:
        if data == (job.existing or b"") and job.output.exists():
            self._lock.update(job.output, languages, is_large=len(data) > _LARGE_BYTES)
        else:
            self._lock.write(job.output, data, languages)
