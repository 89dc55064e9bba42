"""How the `translate` command reaches its models, with the user's glossary."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path

from translator_server.errors import BadRequestError, ConfigError
from translator_server.files.command.outputs import read_file
from translator_server.files.translation import ModelAccess
from translator_server.glossary import Glossary
from translator_server.languages.codes import is_one_language, kin
from translator_server.messages import Call, Item, Piece, copy_with
from translator_server.registry.server import TranslationServer
from translator_server.store.entries import EntriesFormat, read_entries
from translator_server.text.encoding import decode

_LONG_TEXT_CHARACTERS = 100_000


def model_access(
    open_server: Callable[[], TranslationServer], glossary: Path | None, targets: Sequence[str]
) -> ModelAccess:
    """The server is opened at its first use, so a run with nothing to translate needs none."""
    server = cache(open_server)

    @cache
    def glossaries(source: str, target: str) -> tuple[Glossary, ...]:
        return (_read_glossary(glossary, source, target, targets),) if glossary else ()

    def stream(items: Sequence[Item]) -> Iterator[Piece]:
        if glossary:
            route = server().route(items[0])
            terms = glossaries(route.source or "", route.target or "")
            items = [copy_with(item, glossaries=terms) for item in items]
        return _stream(server(), items)

    return ModelAccess(lambda item: server().route(item), stream, lambda: server().config.fonts_dir)


def _stream(server: TranslationServer, items: Sequence[Item]) -> Iterator[Piece]:
    """For a progress bar, translate a long text in order, and not longest sentence first."""
    in_order = sys.stderr.isatty() and any(len(item.src) > _LONG_TEXT_CHARACTERS for item in items)
    timeout = server.config.limits.request_timeout
    return server.stream(items, Call(stall_timeout=timeout, streaming=in_order))


def _read_glossary(path: Path, source: str, target: str, targets: Sequence[str]) -> Glossary:
    """One language's terms must not get into another's text, so the file has to tell them apart."""
    try:
        text = decode(read_file(path))
        entries_format: EntriesFormat = "tsv" if path.suffix.lower() == ".tsv" else "csv"
        by_language = {
            kin(each): read_entries(text, entries_format, (source, each))
            for each in (*targets, target)
        }
    except ValueError as fault:
        raise ConfigError(f"{path} {fault}") from None
    except BadRequestError as error:
        raise ConfigError(f"{path}: {error}") from None
    terms = by_language[kin(target)]
    first_term, first_translation = next(iter(terms.items()))
    has_other_heading = first_term.lower() == kin(source) and is_one_language(first_translation)
    is_shared = any(one == other for one, other in combinations(by_language.values(), 2))
    if has_other_heading or (is_shared and list(terms) != list(terms.values())):
        heading = ",".join([source, *by_language])
        raise ConfigError(f"{path} needs a column for each language, headed {heading}.")
    return Glossary(terms)
