"""Works out which files the `translate` command reads, and where each translation goes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from translator_server.errors import BadRequestError, UnsupportedFileError
from translator_server.files.command.lock import Lock
from translator_server.files.command.outputs import absolute, read_file, trying_to
from translator_server.files.command.report import say
from translator_server.files.command.site import HIDDEN_FILES, is_for_translation, is_page
from translator_server.files.identify import STANDARD_INPUT, identify
from translator_server.files.kinds import BY_SUFFIX, Kind, translated_suffix
from translator_server.languages.codes import is_one_language
from translator_server.messages import TextFormat

# Matches a suffix that a path spells out, such as `.docx`.
_OWN_SUFFIX = re.compile(r"\.\w+\Z")
# Matches a field that `-o` does not have, such as `{locale}`.
_UNKNOWN_FIELD = re.compile(r"\{(?!lang\}|name\})\w+\}")
# Matches a language with no more than a region, such as `fr-CA`.
_WITH_REGION = re.compile(r"([a-z]{2,3})(?:[-_]r?([a-z]{2}))?", re.IGNORECASE)
# Matches what may be a language in a path, as in `de/a.md`, `zh-Hans/a.md` or `a.pt_BR.md`.
_LANGUAGE_IN_PATH = re.compile(r"(?<![^/.])[a-z]{2}(?:[-_][A-Za-z]{2,4})?(?=[/.])")


class Conversion(NamedTuple):
    """One file into one language. None stands for standard input or standard output."""

    source: Path | None
    target: str | None
    destination: Path | None
    # Whether this run or an earlier one found the source in a folder, so that the lock tracks it.
    is_found: bool = False
    is_copy: bool = False
    # Whether it is a copy because `--skip` matches its path.
    is_skipped: bool = False
    # The lock has the source, but the folder no longer does.
    is_gone: bool = False

    @property
    def name(self) -> str:
        return str(self.source or STANDARD_INPUT)


def plan(
    files: Sequence[str],
    targets: Sequence[str | None],
    output: str | None,
    skip: Sequence[str],
    lock: Lock,
    text_format: TextFormat | None,
) -> list[Conversion]:
    """Return the work. That may take hours, so every path is checked now."""
    template = None if output == "-" else output
    for each in (Path(template), *Path(template).parents) if template else ():
        # A folder that exists may have braces in its name, as in a project's template.
        if (field := _UNKNOWN_FIELD.search(each.name)) and not each.exists():
            raise BadRequestError(f"-o has {field[0]}, but knows only {{lang}} and {{name}}.")
    if template and (template.endswith(("/", os.sep)) or Path(template).is_dir()):
        has_folder_each = len(targets) > 1 and "{lang}" not in template
        template = str(Path(template, "{lang}" if has_folder_each else "", "{name}"))
    conversions: list[Conversion] = []
    for argument in files or ["-"]:
        path = None if argument == "-" else Path(argument)
        if path and path.is_dir():
            conversions += _Folder(path, template, targets, skip, lock).conversions()
        else:
            name = Path(path.name if path else "input.txt")
            for target in targets:
                to = _destination(template, name, target)
                is_tracked = bool(path and to and is_page(name) and lock.has(path, to))
                conversions.append(Conversion(path, target, to, is_found=is_tracked))
    if not conversions:
        raise BadRequestError(f"There is no file to translate in {', '.join(files)}.")
    if template is None and len(conversions) > 1:
        raise BadRequestError("Several translations need -o, such as -o 'out/{lang}/{name}'.")
    present = [each for each in conversions if not each.is_gone]
    if template:
        _check_destinations(present, text_format)
    # These come last, so that a renamed page takes over its old output before that is removed.
    taken = {each.destination for each in present}
    return present + [each for each in conversions if each.destination not in taken]


class _Folder(NamedTuple):
    path: Path
    template: str | None
    targets: Sequence[str | None]
    skip: Sequence[str]
    lock: Lock

    def conversions(self) -> Iterator[Conversion]:
        root = absolute(self.path)
        locked = {
            (source.relative_to(root), output)
            for source, output in self.lock.pairs()
            if source.is_relative_to(root)
        }
        names = [path.relative_to(self.path) for path in _walk(self.path, ())]
        names = self._without(names, locked | _outputs(self.template, names, self.targets))
        sources = {name for name, _ in locked}
        names = self._without(names, self._other_languages(names, sources))
        in_site = any(map(is_page, names))
        # A site's other files are needed only where its pages keep their names.
        copies = in_site and (self.template or "").endswith("{name}")
        for name in names:
            source = self.path / name
            is_skipped = any(fnmatchcase(name.as_posix(), pattern) for pattern in self.skip)
            is_copy = is_skipped or not self._is_translated(name, in_site)
            if is_copy and not copies:
                say(f"skipped: {source} has nothing to translate.")
                continue
            for target in self.targets:
                output = _destination(self.template, name, target, is_copy)
                yield Conversion(
                    source, target, output, is_found=True, is_copy=is_copy, is_skipped=is_skipped
                )
        for name, old_output in sorted(locked):
            for target in () if (self.path / name).exists() else self.targets:
                output = _destination(self.template, name, target)
                if output and _identity(output) == _identity(old_output):
                    yield Conversion(self.path / name, target, output, is_found=True, is_gone=True)

    def _other_languages(self, names: list[Path], sources: set[Path]) -> set[tuple[Path, Path]]:
        """Find the translations that the lock does not know: they are where `-o` would put them.

        Most files of such a language mirror a source, which tells `it/` for Italian from a chapter.
        """
        template = self.template or ""
        if "{lang}" not in template:
            template = template.replace(f"{self.targets[0]}/{{name}}", "{lang}/{name}")
            template = template.replace(f"{{name}}.{self.targets[0]}", "{name}.{lang}")
        if "{lang}" not in template:
            return set()
        by_language = defaultdict(set)
        for name in set(names) - sources:
            for language in _LANGUAGE_IN_PATH.findall(name.as_posix()):
                by_language[language].add(absolute(self.path / name))
        found = set()
        for language, files in sorted(by_language.items()):
            mirrored = {pair for pair in _outputs(template, names, [language]) if pair[1] in files}
            if len(mirrored) > len(files) / 2 and is_one_language(language):
                say(f"skipped: {self.path} seems to hold translations into '{language}'.")
                found |= mirrored
        return found

    def _without(self, names: list[Path], pairs: set[tuple[Path, Path]]) -> list[Path]:
        """Leave out the lock and these outputs, each of which comes with its source's name."""
        root, outputs = absolute(self.path), {absolute(self.lock.path)}
        for name, output in pairs:
            if output != root / name:
                outputs.add(output)
            # If the outputs have a folder of their own inside this one, all of that is left out.
            for folder in output.parents[len(name.parts) - 1 :][:1]:
                if root in folder.parents and output.stem == name.stem:
                    outputs.add(folder)
        return [each for each in names if outputs.isdisjoint([root / each, *(root / each).parents])]

    def _is_translated(self, name: Path, in_site: bool) -> bool:
        # Qt shares its suffix with TypeScript, and Android's strings with its colours and styles.
        if name.suffix == ".ts" or (self.path / name).match("values/*.xml"):
            kind = _kind(self.path / name)
            return kind is not None and kind.merges
        return is_for_translation(name, in_site)


def _outputs(
    template: str | None, names: list[Path], targets: Sequence[str | None]
) -> set[tuple[Path, Path]]:
    return {
        (name, absolute(output))
        for name in names
        for target in targets
        if (output := _destination(template, name, target))
    }


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the files, and follow links. `above` has the folders that led here."""
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        say(f"skipped: {folder} links to a folder that holds it.")
        return
    with trying_to("read", folder):
        # Office names its lock files `~$…`.
        paths = sorted(
            path
            for path in folder.iterdir()
            if path.name in HIDDEN_FILES or not path.name.startswith((".", "~$"))
        )
        folders = set(filter(Path.is_dir, paths))
    for path in paths:
        if path in folders:
            yield from _walk(path, (*above, real))
        elif path.is_file():
            yield path
        else:
            say(f"skipped: {path} is not a file.")


def _kind(path: Path | None) -> Kind | None:
    with suppress(UnsupportedFileError):
        return identify(path.name, read_file(path)) if path and path.is_file() else None
    return None


def _destination(
    template: str | None, name: Path, target: str | None, is_copy: bool = False
) -> Path | None:
    if template is None:
        return None
    if "{lang}" in template and target is None:
        raise BadRequestError("-o has {lang} in it, so --target has to name a language.")
    path = _with_language(template, target or "", name).replace("{name}", str(name.with_suffix("")))
    if "{name}" in template and not _OWN_SUFFIX.search(template):
        path += name.suffix if is_copy else translated_suffix(name.suffix)
    return Path(path)


def _with_language(template: str, target: str, name: Path) -> str:
    """Android names Canadian French `values-fr-rCA`. Flutter and Java end a name in `_fr_CA`."""
    if plain := _WITH_REGION.fullmatch(target):
        qualifier = plain[1].lower() + (f"-r{plain[2].upper()}" if plain[2] else "")
    else:
        qualifier = "+".join(["b", *re.split("[-_]", target)])
    template = template.replace("values-{lang}", f"values-{qualifier}")
    if name.suffix in (".arb", ".properties"):
        template = template.replace("_{lang}", "_" + target.replace("-", "_"))
    return template.replace("{lang}", target)


def _check_destinations(conversions: Sequence[Conversion], text_format: TextFormat | None) -> None:
    sources = {_identity(each.source): each.source for each in conversions if each.source}
    taken: dict[object, Path | None] = {}
    for source, _, path, *_ in conversions:
        assert path
        identity = _identity(path)
        is_input = identity in sources and path.is_file()
        kind = _kind(source) if is_input or identity in taken else None
        # A template stays one, but any other bilingual file may be filled in place.
        may_be_filled = kind and kind.is_bilingual and path.suffix != ".pot"
        if is_input and not (may_be_filled and sources[identity] == source):
            raise BadRequestError(f"{path} is an input, and is never overwritten. Change -o.")
        if identity in taken and not (kind and kind.is_multilingual and taken[identity] == source):
            raise BadRequestError(
                f"Several translations would go to {path}. Put {{name}} or {{lang}} in -o."
            )
        taken[identity] = source
        _check_suffix(source, path, text_format)
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
            raise BadRequestError(
                f"Cannot write {path}. Name a file in a folder that you may write to."
            )


def _check_suffix(source: Path | None, path: Path, text_format: TextFormat | None) -> None:
    """A Word file by the name of `a.pdf` would open in no program."""
    named = BY_SUFFIX.get(path.suffix.lower())
    kind = _kind(source) if named and source and source.suffix != path.suffix else None
    if not (named and kind) or named.media_type == kind.media_type:
        return
    is_taken_as_plain = text_format or "text" in (named.name, kind.name)
    if not (named.may_be_plain and kind.may_be_plain and is_taken_as_plain):
        raise BadRequestError(
            f"{source} keeps its format, so it cannot become {path}. Give -o the input's suffix."
        )


def _identity(path: Path) -> object:
    """Return a value that is equal for all the paths and links that lead to one file."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
