"""Brings an output up to date by the lock: string by string, or else as a whole page."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from translator_server.errors import BadRequestError
from translator_server.files.command.job import Job
from translator_server.files.command.lock import Lock, Locked
from translator_server.files.command.outputs import read_output, trying_to
from translator_server.files.command.paths import Conversion
from translator_server.files.command.site import rendered_digest, shown_keys
from translator_server.files.command.versions import Version, fingerprint, with_version
from translator_server.files.keyed.existing import MergeError
from translator_server.files.kinds import Kind
from translator_server.files.records import Change, Record, Stamp, Update, digest
from translator_server.languages.codes import best_match, normalise

# This is the language of an output for which none has been named or found.
_UNKNOWN = "und"


class Updater:
    """Its methods return the changes that they have made, or that a check has found."""

    def __init__(self, lock: Lock, conversions: list[Conversion]) -> None:
        self._lock = lock
        # The outputs of sources that are gone, by their targets and the sources' hashes.
        self._left: dict[tuple[str | None, str], list[Path]] = defaultdict(list)
        for each in conversions:
            if each.is_gone and each.destination:
                for locked in lock.languages(each.destination).values():
                    for stamp, _ in locked.versions:
                        self._left[each.target, stamp.source].append(each.destination)
        self._taken_over: set[Path] = set()
        # Those of `--only` and `--skip` that match a key, or did when a file was last read.
        self.matched_patterns: set[str] = set()

    def update(self, job: Job, kind: Kind | None) -> list[Change]:
        """A file that is only copied has no kind."""
        moves = []
        if job.existing:
            language = normalise(job.conversion.target or _UNKNOWN)
            self._lock.follow_move(job.output, language, job.existing)
        elif moved := self._take_over(job):
            job, moves = moved, [Change("moved")]
            if job.arguments.check:
                return moves
        if kind and kind.merges:
            return moves + self._update_strings(job, kind)
        return moves + self._update_page(job, kind)

    def _update_strings(self, job: Job, kind: Kind) -> list[Change]:
        arguments, output = job.arguments, job.output
        language, locked = self._find(job, kind.is_multilingual)
        only = shown_keys(Path(job.conversion.name)) or arguments.only
        source = self._lock.name(job.conversion.name)
        settings = source, only, arguments.skip, arguments.text_format
        settled = self._settled(job)
        if locked and not arguments.overwrite and fingerprint(locked.hashes, settings) in settled:
            self.matched_patterns.update(only, arguments.skip)
            return [Change("orphaned", key) for key in locked.orphaned]

        # `--overwrite` starts afresh, unless the output also has sources or strings that stay.
        holds_more = job.is_in_place or kind.is_multilingual or arguments.only or arguments.skip
        is_ours = locked and locked.is_ours(job.existing or b"")
        # An earlier run may have copied the whole file, which then has no translation to keep.
        is_copy = is_ours and locked and locked.is_copy()
        existing = None if is_copy or (arguments.overwrite and not holds_more) else job.existing
        update = Update(only=only, skip=arguments.skip, overwrite=arguments.overwrite)
        update.is_recorded, update.record = True, locked.hashes if locked and existing else None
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
        language = file.target or normalise(file.reading.declared_target or _UNKNOWN)
        known = self._lock.languages(output)
        new = _locked(source, record, changes, locked)
        if data != job.existing or new != known.get(language):
            author = "model" if is_ours or not existing else "person"
            stamp = Stamp(digest(data if job.is_in_place else job.data), digest(data), author)
            # In a file that holds all languages, writing one leaves the others settled.
            others = settled if kind.is_multilingual else []
            version = Version(stamp, (*others, fingerprint(record, settings)))
            new = replace(new, hashes=with_version(record, update.record, version))
            self._store(job, data, (known if kind.is_multilingual else {}) | {language: new})
        return changes

    def _settled(self, job: Job) -> list[str]:
        """Return the fingerprints for which the files, just as they are, need no work."""
        files = digest(job.data), digest(job.existing or b"")
        known = self._lock.languages(job.output).values()
        fitting = (each for locked in known for each in locked.versions if each.stamp[:2] == files)
        return sorted({settled for version in fitting for settled in version.settled})

    def _update_page(self, job: Job, kind: Kind | None) -> list[Change]:
        """A page is any file of a folder that is translated or copied as a whole."""
        arguments, data = job.arguments, job.existing or b""
        language, locked = self._find(job)
        is_ours = bool(locked and locked.is_ours(data) and job.output.exists())
        was_copy = bool(locked and locked.is_copy())
        if job.conversion.is_skipped and data and not (is_ours and was_copy):
            return []
        # `--only` chooses keys, and a page has none.
        if not (data or is_ours) or (arguments.overwrite and not arguments.only):
            return self._make_page(job, kind, language)

        source = digest(job.data)
        is_current = locked and any(stamp.source == source for stamp, _ in locked.versions)
        if locked is None or job.output.resolve() in map(Path.resolve, arguments.accept):
            is_ours = kind is None and data == job.data
            locked = Locked("", str(Stamp(source, digest(data), "copy" if is_ours else "person")))
        elif is_ours and (not is_current or was_copy != (kind is None)):
            return self._make_page(job, kind, language)
        elif not is_current:
            raise BadRequestError(
                f"A person has edited it, and {job.conversion.name} has changed too. Bring it up "
                f"to date and pass --accept {job.output}, or delete it to have it made anew."
            )
        locked = replace(locked, source=self._lock.name(job.conversion.name))
        self._store(job, data, {language or _UNKNOWN: locked})
        return [] if is_ours else [Change("kept")]

    def _make_page(self, job: Job, kind: Kind | None, language: str | None) -> list[Change]:
        data = job.data
        if kind and not job.arguments.check:
            file = job.read(job.conversion.target or language)
            language, data = file.target, job.translate(file).data
        stamp = Stamp(digest(job.data), digest(data), "model" if kind else "copy")
        rendered = rendered_digest(data) if kind and kind.name == "markdown" else ""
        locked = Locked(self._lock.name(job.conversion.name), str(stamp), rendered=rendered)
        self._store(job, data, {language or _UNKNOWN: locked})
        return [Change(("changed" if job.existing else "new") if kind else "copied")]

    def remove(self, job: Job) -> list[Change]:
        """Remove the output of a source that is gone, if it is all ours or has been moved."""
        _, locked = self._find(job)
        is_reported = job.output.exists() and job.output not in self._taken_over
        if is_reported and not (locked and locked.is_ours(job.existing or b"")):
            return [Change("orphaned")]
        if not job.arguments.check:
            with trying_to("remove", job.output):
                job.output.unlink(missing_ok=True)
            self._lock.update(job.output, {})
        return [Change("removed")] if is_reported else []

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

    def _take_over(self, job: Job) -> Job | None:
        """Copy the output of a source that is gone and had the same content, and return the job."""
        for old in self._left[job.conversion.target, digest(job.data)]:
            if old not in self._taken_over and (data := read_output(old)):
                self._taken_over.add(old)
                self._store(job, data, self._lock.languages(old))
                return replace(job, existing=data)
        return None

    def _store(self, job: Job, data: bytes, languages: dict[str, Locked]) -> None:
        if job.arguments.check:
            return
        if data == (job.existing or b"") and job.output.exists():
            self._lock.update(job.output, languages)
        else:
            with self._lock.writing(job.output, data, languages):
                job.write(data)


def _locked(source: str, record: Record, changes: list[Change], old: Locked | None) -> Locked:
    kept = old.replaced if old else []
    replaced = ([each.key, each.text] for each in changes if each.kind == "replaced")
    return Locked(
        source,
        record,
        orphaned=[each.key for each in changes if each.kind == "orphaned"],
        replaced=sorted(kept + [each for each in replaced if each not in kept]),
    )
