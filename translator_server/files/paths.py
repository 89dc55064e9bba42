"""Works out which files the `translate` command reads, and where each translation goes."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from translator_server.errors import BadRequestError
from translator_server.files.kinds import BY_SUFFIX

# Matches a suffix that a path spells out, such as `.docx`.
_OWN_SUFFIX = re.compile(r"\.\w+\Z")


class Conversion(NamedTuple):
    """One file into one language. None stands for standard input or standard output."""

    source: Path | None
    target: str | None
    destination: Path | None


class _Input(NamedTuple):
    path: Path | None
    # This is the file's name or, if it was found in a folder, its path from there.
    name: Path


def plan(
    files: Sequence[str], targets: Sequence[str | None], output: str | None
) -> tuple[list[Conversion], list[Path]]:
    """Return the work, and the files in folders that are of no known kind.

    The work may take hours, so every path is checked now.
    """
    inputs: list[_Input] = []
    skipped: list[Path] = []
    for argument in files or ["-"]:
        path = Path(argument)
        if argument == "-":
            inputs.append(_Input(None, Path("input.txt")))
        elif path.is_dir():
            for found in _visible_files(path):
                if found.suffix.lower() in BY_SUFFIX:
                    inputs.append(_Input(found, found.relative_to(path)))
                else:
                    skipped.append(found)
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


def _visible_files(folder: Path) -> Iterator[Path]:
    """Leave out hidden files and folders, and the lock files that Office names `~$…`."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (
            Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))
        )


def _destination(template: str, name: Path, target: str | None) -> Path:
    if "{lang}" in template and target is None:
        raise BadRequestError("-o has {lang} in it, so --target has to name a language.")
    path = template.replace("{lang}", target or "").replace("{name}", str(name.parent / name.stem))
    if "{name}" in template and not _OWN_SUFFIX.search(template):
        path += translated_suffix(name.suffix)
    return Path(path)


def translated_suffix(suffix: str) -> str:
    """A template that has been filled is a PO file."""
    return ".po" if suffix.lower() == ".pot" else suffix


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


def is_stream(path: Path) -> bool:
    """A device or a pipe cannot be replaced. /dev/stdout is one even if it leads to a file."""
    is_standard = path.as_posix().startswith(("/dev/std", "/dev/fd/"))
    return is_standard or (path.exists() and not path.is_file())


def write_whole(path: Path, data: bytes) -> None:
    """Write a file so that it holds all of the data, or else what it held before."""
    if is_stream(path):
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        # Only the file itself may be written to.
        path.write_bytes(data)
        return
    temporary = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        temporary.write_bytes(data)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
