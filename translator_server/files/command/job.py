"""One file's way into one language, in the `translate` command."""

from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from translator_server.errors import BadRequestError
from translator_server.files.command.outputs import read_output, write_output
from translator_server.files.command.paths import Conversion
from translator_server.files.command.report import warn
from translator_server.files.command.site import with_source_anchors
from translator_server.files.records import Update
from translator_server.files.translation import FileTranslation, ModelAccess, TranslatedFile
from translator_server.messages import Item, TextFormat
from translator_server.text.encoding import decode


@dataclass(frozen=True)
class Arguments:
    """The command's files and flags."""

    files: tuple[str, ...]
    # Each text becomes an item like this. Its target may be several, with commas.
    options: Item
    text_format: TextFormat | None = None
    output: str | None = None
    overwrite: bool = False
    check: bool = False
    lock: Path | None = None
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    accept: tuple[Path, ...] = ()
    glossary: Path | None = None


@dataclass(frozen=True)
class Job:
    conversion: Conversion
    arguments: Arguments
    models: ModelAccess
    # This names the job on its progress bar.
    label: str
    # These are the source's bytes and the output's, as they were when the job began.
    data: bytes
    existing: bytes | None

    @property
    def output(self) -> Path:
        assert self.conversion.destination
        return self.conversion.destination

    @property
    def is_in_place(self) -> bool:
        source = self.conversion.source
        return bool(source and self.existing and source.samefile(self.output))

    def read(
        self, target: str | None, existing: bytes | None = None, update: Update | None = None
    ) -> FileTranslation:
        return FileTranslation(
            self.conversion.name,
            self.data,
            replace(self.arguments.options, target=target),
            None if self.arguments.check else self.models,
            text_format=self.arguments.text_format,
            existing=existing,
            update=update,
        )

    def translate(self, file: FileTranslation) -> TranslatedFile:
        """Print the file's warnings and, on a terminal, a progress bar to standard error."""
        total = file.characters
        with tqdm(
            desc=self.label, total=total, unit="char", unit_scale=True, disable=None, leave=False
        ) as bar:
            translated = file.translate(lambda: bar.update(file.characters_done - bar.n))
        for warning in translated.warnings:
            warn(warning, file.name, file.target)
        if file.kind.name != "markdown" or not self.conversion.is_found:
            return translated
        page = with_source_anchors(decode(self.data), translated.data.decode())
        return replace(translated, data=page.encode())

    def write(self, data: bytes) -> None:
        if read_output(self.conversion.destination) != self.existing:
            raise BadRequestError(f"{self.output} changed during the translation. Run this again.")
        write_output(self.conversion.destination, data)
