"""Works out which files the `translate` command reads, and where each translation goes."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from translator_server.errors import BadRequestError
from translator_server.files.identify import STANDARD_INPUT
from translator_server.files.kinds import BY_SUFFIX, translated_suffix

# Matches a suffix that a path spells out, such as `.docx`.
_OWN_SUFFIX = re.compile(r"\.\w+\Z")


class Conversion(NamedTuple):
    """One file into one language. None stands for standard input or standard output."""

    source: Path | None
    target: str | None
    destination: Path | None

    @property
    def name(self) -> str:
        return str(self.source or STANDARD_INPUT)


class _Input(NamedTuple):
    path: Path | None
    # This is the file's name or, if it was found in a folder, its path from there.
    name: Path


def plan(
    files: Sequence[str], targets: Sequence[str | None], output: str | None
) -> tuple[list[Conversion], list[str]]:
    """Return the work, and a sentence about each thing in a folder that is left out.

    The work may take hours, so every path is checked now.
    """
    inputs: list[_Input] = []
    skipped: list[str] = []
    for argument in files or ["-"]:
        path = Path(argument)
        if argument == "-":
            inputs.append(_Input(None, Path("input.txt")))
        elif path.is_dir():
            inputs += (_Input(each, each.relative_to(path)) for each in _walk(path, (), skipped))
        else:
            inputs.append(_Input(path, Path(path.name)))
    if not inputs:
        raise BadRequestError(f"There is no file to translate in {', '.join(files)}.")

    if output is None or output == "-":
        if len(inputs) * len(targets) > 1:
            raise BadRequestError("Several translations need -o, such as -o 'out/{lang}/{name}'.")
        return [Conversion(inputs[0].path, targets[0], None)], skipped
    if output.endswith(("/", os.sep)) or Path(output).is_dir():
        output = str(Path(output, "{lang}" if len(targets) > 1 else "", "{name}"))
    conversions = [
        Conversion(each.path, target, _destination(output, each.name, target))
        for each in inputs
        for target in targets
    ]
    _check_destinations(conversions, may_make_folders="{name}" in output or "{lang}" in output)
    return conversions, skipped


def _walk(folder: Path, above: tuple[Path, ...], skipped: list[str]) -> Iterator[Path]:
    """Yield the files of known kinds, and follow links. `above` has the folders that led here."""
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        skipped.append(f"{folder} links to a folder that holds it.")
        return
    try:
        # Hidden files are left out, and so are the lock files that Office names `~$…`.
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
        folders = set(filter(Path.is_dir, paths))
    except OSError as error:
        raise BadRequestError(f"Cannot read {folder}: {error.strerror}.") from None
    for path in paths:
        if path in folders:
            yield from _walk(path, (*above, real), skipped)
        elif path.suffix.lower() in BY_SUFFIX:
            yield path
        else:
            skipped.append(f"{path} has no suffix of a known kind.")


def _destination(template: str, name: Path, target: str | None) -> Path:
    if "{lang}" in template and target is None:
        raise BadRequestError("-o has {lang} in it, so --target has to name a language.")
    path = template.replace("{lang}", target or "").replace("{name}", str(name.parent / name.stem))
    if "{name}" in template and not _OWN_SUFFIX.search(template):
        path += translated_suffix(name.suffix)
    return Path(path)


def _check_destinations(conversions: Sequence[Conversion], may_make_folders: bool) -> None:
    sources = {_identity(each.source) for each in conversions if each.source}
    taken = set()
    for _, _, path in conversions:
        assert path
        identity = _identity(path)
        if identity in sources and path.is_file():
            raise BadRequestError(f"{path} is an input, and is never overwritten. Change -o.")
        if identity in taken:
            raise BadRequestError(
                f"Several translations would go to {path}. Put {{name}} or {{lang}} in -o."
            )
        taken.add(identity)
        folder = path.parent
        while may_make_folders and not folder.exists():
            folder = folder.parent
        if path.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise BadRequestError(
                f"Cannot write {path}. Name a file in a folder that you may write to."
            )


def _identity(path: Path) -> object:
    """Return a value that is equal for all the paths and links that lead to one file."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
