"""The `translate` command, which translates files, folders or standard input in this process."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from tqdm import tqdm

from translator_server.errors import BadRequestError, ServerModelError
from translator_server.files.paths import Conversion, is_stream, plan, write_whole
from translator_server.files.translation import FileTranslation, Models
from translator_server.messages import Call, FileWarning, Item, Piece, TextFormat
from translator_server.registry.server import TranslationServer

_LONG_TEXT_CHARACTERS = 100_000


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
    for path in skipped:
        print(f"skipped: {path} has no suffix of a known kind.", file=sys.stderr)
    # Standard input can be read only once, however many targets there are.
    read_input = cache(lambda: sys.stdin.buffer.read())
    failures = 0
    for number, conversion in enumerate(conversions, 1):
        label = f"{number}/{len(conversions)} {conversion.destination or ''}"
        try:
            data = _read(conversion.source) if conversion.source else read_input()
            _convert(server, conversion, data, source, text_format, label)
        except ServerModelError as error:
            if len(conversions) == 1:
                raise
            failures += 1
            print(f"error: {conversion.destination} was not written. {error}", file=sys.stderr)
    if failures:
        raise BadRequestError(f"{failures} of {len(conversions)} translations failed.")


def _convert(
    server: TranslationServer,
    conversion: Conversion,
    data: bytes,
    source: str | None,
    text_format: TextFormat | None,
    label: str,
) -> None:
    name, destination = str(conversion.source or "standard input"), conversion.destination
    if destination is None and sys.stdout.isatty() and data.startswith(b"PK\x03\x04"):
        raise BadRequestError(f"{name} is not text, and cannot be shown. Name a file with -o.")
    models = Models(server.route, partial(_stream, server), check=lambda: None)
    options = Item("", source=source, target=conversion.target)
    translation = FileTranslation(
        name, data, options, models, text_format=text_format, existing=_existing(destination)
    )
    try:
        translated = _translate_with_progress(translation, models, label)
    except BadRequestError:
        if text_format or translation.kind.name != "markdown":
            raise
        # A model that takes its text raw refuses the format, but has always been given such files.
        _convert(server, conversion, data, source, "text", label)
    else:
        _write(destination, translated)


def _stream(server: TranslationServer, items: Sequence[Item]) -> Iterator[Piece]:
    """A long text is normally translated longest sentence first, which no bar could show."""
    in_order = sys.stderr.isatty() and any(len(item.src) > _LONG_TEXT_CHARACTERS for item in items)
    timeout = server.config.limits.request_timeout
    return server.stream(items, Call(stall_timeout=timeout, streaming=in_order))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadRequestError(f"Cannot read {path}: {error.strerror}.") from None


def _existing(path: Path | None) -> bytes | None:
    return _read(path) if path and path.exists() and not is_stream(path) else None


def _translate_with_progress(translation: FileTranslation, models: Models, label: str) -> bytes:
    """Print the file's warnings and, on a terminal, a progress bar to standard error."""
    total = translation.characters
    with tqdm(
        desc=label, total=total, unit="char", unit_scale=True, disable=None, leave=False
    ) as bar:
        translated = translation.translate(
            models, lambda: bar.update(translation.characters_done - bar.n)
        )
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
    # A file's text must not steer the terminal.
    return "".join(filter(str.isprintable, f"warning ({warning.code}): {place}: {warning.message}"))


def _write(path: Path | None, data: bytes) -> None:
    try:
        if path:
            write_whole(path, data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    except OSError as error:
        raise BadRequestError(f"Cannot write {path or 'the output'}: {error.strerror}.") from None
