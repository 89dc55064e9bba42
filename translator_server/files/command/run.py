"""The `translate` command, which translates files, folders or standard input in this process."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from translator_server.errors import (
    BadRequestError,
    ConfigError,
    ServerModelError,
    UnsupportedFileError,
)
from translator_server.files.command.job import Arguments, Job
from translator_server.files.command.lock import Lock, find_lock
from translator_server.files.command.models import model_access
from translator_server.files.command.outputs import is_file, read_file, read_output
from translator_server.files.command.paths import Conversion, plan
from translator_server.files.command.report import Report, say
from translator_server.files.command.updating import Updater
from translator_server.files.identify import identify
from translator_server.files.kinds import Kind
from translator_server.files.records import Change, Update
from translator_server.registry.server import TranslationServer

_LISTED_OUTPUTS = 5


def translate_files(open_server: Callable[[], TranslationServer], arguments: Arguments) -> None:
    """Translate each file into each target. The server is opened only if there is text to send.

    A file that fails does not stop the others. The error comes at the end.
    """
    _Run(open_server, arguments).run()


class _Run:
    def __init__(self, open_server: Callable[[], TranslationServer], arguments: Arguments) -> None:
        if arguments.check and (arguments.output in (None, "-") or arguments.overwrite):
            raise BadRequestError("--check needs -o, and cannot go with --overwrite.")
        codes = dict.fromkeys(code.strip() for code in (arguments.options.target or "").split(","))
        targets = [code for code in codes if code]
        self._arguments = arguments
        self._models = model_access(open_server, arguments.glossary, targets)
        files, output = arguments.files, arguments.output
        self._lock = Lock(arguments.lock) if arguments.lock else find_lock(files, output)
        self._conversions = plan(
            files, targets or [None], output, arguments.skip, self._lock, arguments.text_format
        )
        self._updater = Updater(self._lock, self._conversions)
        self._report = Report(arguments.check)
        # Standard input or a pipe can be read only once, so its bytes are kept.
        self._piped: dict[Path | None, bytes] = {}

    def run(self) -> None:
        conversions, report = self._conversions, self._report
        self._refuse_unusable_patterns()
        self._refuse_to_replace(conversions)
        try:
            for number, conversion in enumerate(conversions, 1):
                label = f"{number}/{len(conversions)} {conversion.destination or ''}"
                language = conversion.target or "translation"
                try:
                    report.add(language, conversion.destination, self._convert(conversion, label))
                except ServerModelError as error:
                    report.fail(language)
                    # A fault of the config, the lock or the glossary would fail every file.
                    is_alone = len(conversions) == 1 and not conversion.is_found
                    if is_alone or isinstance(error, ConfigError):
                        raise
                    say(f"error: {conversion.destination} was not written. {error}")
        finally:
            if not self._arguments.check:
                self._lock.close()
            self._warn_of_unmatched_patterns()
            if conversions[0].destination:
                report.summarise()
        if report.failures:
            raise BadRequestError(f"{report.failures} of {len(conversions)} translations failed.")
        if not report.is_up_to_date:
            raise BadRequestError("The translations are not up to date. Run this without --check.")

    def _convert(self, conversion: Conversion, label: str) -> list[Change]:
        arguments, destination = self._arguments, conversion.destination
        data = b"" if conversion.is_gone else self._read(conversion.source)
        job = Job(conversion, arguments, self._models, label, data, read_output(destination))
        if conversion.is_gone:
            return self._updater.remove(job)
        kind = None if conversion.is_copy else self._kind(conversion, data)
        if is_file(destination) and (conversion.is_found or (kind and kind.merges)):
            return self._updater.update(job, kind)
        if arguments.check and job.existing:
            raise BadRequestError(
                f"The lock does not track {conversion.name}, so --check cannot tell whether "
                f"{destination} is current. Translate a folder that holds it."
            )
        if arguments.check:
            return [Change("new")]

        is_binary = data.startswith((b"PK\x03\x04", b"%PDF"))
        if is_binary and destination is None and sys.stdout.isatty():
            raise BadRequestError(
                f"{conversion.name} is not text, and cannot be shown. Name a file with -o."
            )
        # Someone may write an output during a long run, so check before each file too.
        self._refuse_to_replace([conversion])
        file = job.read(conversion.target, update=Update(only=arguments.only, skip=arguments.skip))
        self._updater.matched_patterns |= file.reading.matched_patterns
        translated = job.translate(file).data
        if translated != job.existing:
            job.write(translated)
        return [Change("changed" if job.existing else "new")]

    def _refuse_to_replace(self, conversions: list[Conversion]) -> None:
        """An output that the lock does not track may be a person's."""
        if self._arguments.overwrite or self._arguments.check:
            return
        taken = [
            str(each.destination)
            for each in conversions
            if not each.is_found and read_output(each.destination) and not self._has_keys(each)
        ]
        if taken:
            more = len(taken) - _LISTED_OUTPUTS
            names = ", ".join(taken[:_LISTED_OUTPUTS]) + (f" and {more} more" if more > 0 else "")
            raise BadRequestError(
                f"The output already exists, and may hold a person's work: {names}. "
                "Pass --overwrite to replace it, or change -o."
            )

    def _refuse_unusable_patterns(self) -> None:
        has_patterns = self._arguments.only or self._arguments.skip
        if has_patterns and not any(c.is_found or self._has_keys(c) for c in self._conversions):
            raise BadRequestError(
                "--only and --skip choose among the keys of a localisation file, or the columns "
                f"of a CSV or TSV. {self._conversions[0].name} has neither."
            )

    def _warn_of_unmatched_patterns(self) -> None:
        if self._report.failures or any(each.is_copy for each in self._conversions):
            return
        for pattern in (*self._arguments.only, *self._arguments.skip):
            if pattern not in self._updater.matched_patterns:
                say(f"warning: '{pattern}' matches no key and no column.")

    def _has_keys(self, conversion: Conversion) -> bool:
        with suppress(UnsupportedFileError):
            return self._kind(conversion, self._read(conversion.source)).merges
        # An unsupported file replaces nothing. Its error is reported when it is converted.
        return True

    def _kind(self, conversion: Conversion, data: bytes) -> Kind:
        return identify(conversion.name, data, self._arguments.text_format)

    def _read(self, path: Path | None) -> bytes:
        if path and path.is_file():
            return read_file(path)
        if path not in self._piped:
            self._piped[path] = read_file(path) if path else sys.stdin.buffer.read()
        return self._piped[path]
