"""The `translate` command, which translates files, folders or standard input in this process."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from translator_server.errors import BadRequestError, ServerModelError, UnsupportedFileError
from translator_server.files.command.outputs import read_file, read_output, write_output
from translator_server.files.command.paths import Conversion, plan
from translator_server.files.identify import identify
from translator_server.files.keyed.existing import MergeError
from translator_server.files.translation import FileTranslation, ModelAccess
from translator_server.messages import Call, FileWarning, Item, Piece, TextFormat
from translator_server.registry.server import TranslationServer

_LONG_TEXT_CHARACTERS = 100_000
_LISTED_OUTPUTS = 5


def translate_files(
    server: TranslationServer,
    files: Sequence[str],
    source: str | None,
    target: str | None,
    text_format: TextFormat | None,
    output: str | None,
    overwrite: bool = False,
) -> None:
    """Translate each file into each of the comma-separated targets.

    A file that fails does not stop the others. The error comes at the end.
    """
    codes = dict.fromkeys(code.strip() for code in (target or "").split(","))
    conversions, skipped = plan(files, [code for code in codes if code] or [None], output)
    for reason in skipped:
        print(f"skipped: {reason}", file=sys.stderr)
    run = _Run(server, source, text_format, overwrite)
    run.refuse_to_replace(conversions)
    failures = 0
    for number, conversion in enumerate(conversions, 1):
        try:
            run.convert(conversion, f"{number}/{len(conversions)} {conversion.destination or ''}")
        except ServerModelError as error:
            if len(conversions) == 1:
                raise
            failures += 1
            print(f"error: {conversion.destination} was not written. {error}", file=sys.stderr)
    if failures:
        raise BadRequestError(f"{failures} of {len(conversions)} translations failed.")


@dataclass(frozen=True)
class _Run:
    """What holds for all the files of one run."""

    server: TranslationServer
    source: str | None
    text_format: TextFormat | None
    overwrite: bool
    # Standard input or a pipe can be read only once, so its bytes are kept.
    piped: dict[Path | None, bytes] = field(default_factory=dict)

    def refuse_to_replace(self, conversions: Sequence[Conversion]) -> None:
        taken = [str(each.destination) for each in conversions if self._would_destroy(each)]
        if taken:
            more = len(taken) - _LISTED_OUTPUTS
            names = ", ".join(taken[:_LISTED_OUTPUTS]) + (f" and {more} more" if more > 0 else "")
            raise BadRequestError(
                f"The output already exists, and may hold a person's work: {names}. "
                "Pass --overwrite to replace it, or change -o."
            )

    def _would_destroy(self, conversion: Conversion) -> bool:
        """Tell whether the output exists, cannot be merged, and may not be overwritten."""
        if self.overwrite or read_output(conversion.destination) is None:
            return False
        # An unsupported file replaces nothing. Its error is reported when it is converted.
        with suppress(UnsupportedFileError):
            return not identify(
                conversion.name, self._read(conversion.source), self.text_format
            ).merges
        return False

    def convert(self, conversion: Conversion, label: str) -> None:
        data, destination = self._read(conversion.source), conversion.destination
        if destination is None and sys.stdout.isatty() and data.startswith(b"PK\x03\x04"):
            raise BadRequestError(
                f"{conversion.name} is not text, and cannot be shown. Name a file with -o."
            )
        existing = read_output(destination)
        # Someone may edit an output during a long run, so check before and after each file.
        self.refuse_to_replace([conversion])
        merged_into = None if self.overwrite else existing
        try:
            translated = self._translate(conversion, data, merged_into, label)
        except MergeError as error:
            raise MergeError(f"{error} Or pass --overwrite to replace {destination}.") from None
        if read_output(destination) != existing:
            raise BadRequestError(f"{destination} changed during the translation. Run this again.")
        if translated != existing:
            write_output(destination, translated)

    def _read(self, path: Path | None) -> bytes:
        if path and path.is_file():
            return read_file(path)
        if path not in self.piped:
            self.piped[path] = read_file(path) if path else sys.stdin.buffer.read()
        return self.piped[path]

    def _translate(
        self, conversion: Conversion, data: bytes, existing: bytes | None, label: str
    ) -> bytes:
        models = ModelAccess(self.server.route, partial(_stream, self.server))
        options = Item("", source=self.source, target=conversion.target)
        translation = FileTranslation(
            conversion.name, data, options, models, text_format=self.text_format, existing=existing
        )
        return _translate_with_progress(translation, label)


def _stream(server: TranslationServer, items: Sequence[Item]) -> Iterator[Piece]:
    """For a progress bar, translate a long text in order, and not longest sentence first."""
    in_order = sys.stderr.isatty() and any(len(item.src) > _LONG_TEXT_CHARACTERS for item in items)
    timeout = server.config.limits.request_timeout
    return server.stream(items, Call(stall_timeout=timeout, streaming=in_order))


def _translate_with_progress(translation: FileTranslation, label: str) -> bytes:
    """Print the file's warnings and, on a terminal, a progress bar to standard error."""
    total = translation.characters
    with tqdm(
        desc=label, total=total, unit="char", unit_scale=True, disable=None, leave=False
    ) as bar:
        translated = translation.translate(lambda: bar.update(translation.characters_done - bar.n))
    for warning in translated.warnings:
        print(_described(warning, translation), file=sys.stderr)
    return translated.data


def _described(warning: FileWarning, translation: FileTranslation) -> str:
    place = translation.name
    if translation.target:
        place += f" ({translation.target})"
    if warning.member:
        place += f", {warning.member}"
    if warning.line:
        place += f", line {warning.line}"
    if warning.text:
        place += f', "{warning.text}"'
    # Drop control characters, with which a file's text could send commands to the terminal.
    return "".join(filter(str.isprintable, f"warning ({warning.code}): {place}: {warning.message}"))
