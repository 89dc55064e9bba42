"""The `translate` command, which translates one file or standard input in this process."""

import os
import sys
from pathlib import Path

from tqdm import tqdm

from translator_server.errors import BadRequestError
from translator_server.files import text_file
from translator_server.messages import Item, TextFormat
from translator_server.registry.server import TranslationServer


def translate_file(
    server: TranslationServer,
    file: str | None,
    source: str | None,
    target: str | None,
    text_format: TextFormat | None,
    output: str | None,
) -> None:
    """Write the translation as UTF-8, with the input's line ends, once all of it is done.

    For `file` and `output`, None and "-" mean standard input and standard output.
    """
    destination = _path(output)
    if destination:
        # The translation may take hours, so find out now whether it can be saved.
        _check_writable(destination)
    document = _read(_path(file), text_format)
    if document.warning:
        print(f"warning: {document.warning}", file=sys.stderr)
    item = Item(document.text, source=source, target=target, format=document.format)
    translation = _translate_with_progress(server, item)
    _write(destination, text_file.to_bytes(translation, document.format))


def _path(argument: str | None) -> Path | None:
    return None if argument is None or argument == "-" else Path(argument)


def _check_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadRequestError(
            f"Cannot write {path}. Name a file in a folder that you may write to."
        )


def _read(path: Path | None, text_format: TextFormat | None) -> text_file.TextFile:
    name = str(path) if path else "standard input"
    try:
        data = path.read_bytes() if path else sys.stdin.buffer.read()
    except OSError as error:
        raise BadRequestError(f"Cannot read {name}: {error.strerror}.") from None
    return text_file.read(name, data, text_format)


def _translate_with_progress(server: TranslationServer, item: Item) -> str:
    """Print the item's warnings and, on a terminal, a progress bar to standard error."""
    parts = []
    # The bar counts characters, and assumes that the translation is as long as its source.
    length = len(item.src)
    with tqdm(total=length, unit="char", unit_scale=True, disable=None, leave=False) as bar:
        for piece in server.stream([item]):
            parts.append(piece.text)
            bar.update(min(len(piece.text), length - bar.n))
            if piece.result:
                for notice in piece.result.warnings:
                    bar.write(f"warning ({notice.code}): {notice.message}", file=sys.stderr)
    return "".join(parts)


def _write(path: Path | None, data: bytes) -> None:
    try:
        if path:
            path.write_bytes(data)
        else:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    except OSError as error:
        raise BadRequestError(f"Cannot write {path or 'the output'}: {error.strerror}.") from None
