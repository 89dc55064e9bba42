"""The command line: serve, check, pull, translate, evaluate, languages and cache."""

import argparse
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import get_args

from translator_server import __version__, catalogue
from translator_server.config.load import config_name, find_config, load_config
from translator_server.config.schema import Config
from translator_server.config.values import read_languages
from translator_server.errors import ConfigError, ServerModelError
from translator_server.messages import Formality, Item, TextFormat
from translator_server.models.loader import Loader
from translator_server.registry.items import Steering, validated
from translator_server.registry.server import TranslationServer
from translator_server.store.memories.file import MemoryFile
from translator_server.telemetry.logs import configure_logging
from translator_server.web.app import URL_ROOT
from translator_server.web.process.serve import HOST, PORT, serve

COMMANDS = ("serve", "check", "pull", "translate", "evaluate", "languages", "cache")
# This is the status that a shell reports for a program that Ctrl-C ended.
_INTERRUPTED_STATUS = 130


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_intermixed_args(arguments)
    is_quiet = options.command not in ("serve", "pull")
    configure_logging(options.debug, logging.WARNING if is_quiet else logging.INFO)
    if options.files and options.command in ("serve", "check", "pull"):
        parser().error(f"only 'translate' takes a file. For a config, use -c {options.files[0]}")
    if options.command == "cache" and options.files not in (["list"], ["prune"]):
        parser().error("write 'cache list' or 'cache prune'")
    if options.command == "evaluate" and not (
        len(options.files) in (1, 2) and options.source and options.target
    ):
        parser().error(
            "give 'evaluate' SOURCE and REFERENCE, or one TMX, with --source and --target"
        )
    if options.update and options.command != "pull":
        parser().error("only 'pull' takes --update")
    options.is_config_given = options.config is not None
    options.config = find_config(options.config, options.languages)
    commands = {
        "serve": _serve,
        "check": _check,
        "pull": _pull,
        "translate": _translate,
        "evaluate": _evaluate,
        "languages": _languages,
        "cache": _cache,
    }
    try:
        commands[options.command](options)
    except ServerModelError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED_STATUS)


def parser() -> argparse.ArgumentParser:
    """There are no subparsers, so that a flag may stand before or after the command."""
    parser = argparse.ArgumentParser(
        prog="translator-server", description="A REST server for machine translation."
    )
    parser.add_argument(
        "command",
        nargs="?",
        default="serve",
        choices=COMMANDS,
        help="serve (the default); check a config; pull its models for use offline; translate; "
        "evaluate models on a file of sentences and one of their translations, or on a TMX; "
        "list the catalogue's languages, as in 'languages en es'; 'cache list' or 'cache prune'",
    )
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="the files and folders to translate (default: standard input)",
    )
    parser.add_argument(
        "-c",
        "--config",
        "-m",
        "--model_config",
        metavar="PATH",
        help="default: available_models/conf.json, else conf.json, else t5-small",
    )
    parser.add_argument(
        "--languages",
        type=_language_codes,
        default=(),
        metavar="CODES",
        help="take a model from the catalogue for each pair of these, as in en,es,ja, or of 'all'",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("-d", "--debug", action="store_true", help="log in detail")

    serving = parser.add_argument_group("serve")
    serving.add_argument("--ip", default=HOST, help="default: %(default)s")
    serving.add_argument("--port", type=int, default=PORT, help="default: %(default)s")
    serving.add_argument("--url_root", default=URL_ROOT, help="default: %(default)s")
    serving.add_argument(
        "--ray", metavar="ADDRESS", help="run the models on a Ray cluster; 'local' starts one"
    )

    parser.add_argument_group("pull").add_argument(
        "--update", action="store_true", help="read the catalogue's lists again, and choose anew"
    )

    pair = parser.add_argument_group("translate and evaluate")
    pair.add_argument("--source", metavar="LANGUAGE", help="or 'auto' (default: the model's)")
    pair.add_argument(
        "--target", metavar="LANGUAGE", help="or several, as in de,fr (default: the model's)"
    )

    translating = parser.add_argument_group("translate")
    translating.add_argument(
        "--format", type=str.lower, choices=get_args(TextFormat), help="default: by the file's name"
    )
    translating.add_argument(
        "-o",
        "--output",
        metavar="PATH",
        help="a file, a folder, or a pattern with {name} and {lang} (default: standard output)",
    )
    translating.add_argument(
        "--overwrite",
        action="store_true",
        help="replace outputs that a person may have written or changed",
    )
    translating.add_argument(
        "--check", action="store_true", help="list what is missing or stale, and write nothing"
    )
    translating.add_argument("--lock", type=Path, metavar="PATH", help="default: translator.lock")
    translating.add_argument(
        "--accept",
        action="append",
        type=Path,
        default=[],
        metavar="PAGE",
        help="take this output, which a person has edited, as up to date",
    )
    for flag, effect in ("--only", "translate only"), ("--skip", "do not translate"):
        translating.add_argument(
            flag,
            action="append",
            default=[],
            metavar="PATTERN",
            help=f"{effect} these keys, or these columns of a CSV; may be repeated",
        )
    translating.add_argument(
        "--glossary", type=Path, metavar="FILE", help="a CSV or TSV of terms and their translations"
    )
    translating.add_argument(
        "--memory", type=Path, metavar="FILE", help="a TMX of approved translations to reuse"
    )

    steering = parser.add_argument_group("translate, with a chat model")
    steering.add_argument("--formality", type=str.lower, choices=get_args(Formality))
    steering.add_argument("--context", metavar="TEXT", help="what the text is about, or is for")
    steering.add_argument(
        "--instruction", action="append", dest="instructions", metavar="TEXT", help="may repeat"
    )
    return parser


def _language_codes(text: str) -> tuple[str, ...]:
    try:
        return read_languages(text.strip(", ") or [""])
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _config(options: argparse.Namespace) -> Config:
    return catalogue.read_config(options.config, options.languages)


def _serve(options: argparse.Namespace) -> None:
    address = options.url_root, options.ip, options.port
    if options.ray is None:
        serve(options.config, *address, languages=options.languages)
        return
    from translator_server.cluster.startup import ray_backend

    with ray_backend(options.ray) as make_backend:
        serve(options.config, *address, make_backend, options.languages)


def _check(options: argparse.Namespace) -> None:
    """The catalogue is not asked, as a check needs no network."""
    name = config_name(options.config, options.languages)
    config = load_config(options.config, options.languages)
    models = config.models
    check = TranslationServer().check
    problems = [f"model {model.label}: {text}" for model in models for text in check(model)]
    if problems:
        raise ConfigError("\n  ".join([f"{name}:", *problems]))
    count = "1 model" if len(models) == 1 else f"{len(models)} models"
    languages = f" Languages: {', '.join(config.languages)}." if config.languages else ""
    print(f"{name} is valid, with {count}.{languages}")


def _pull(options: argparse.Namespace) -> None:
    if options.update:
        catalogue.update_lists(load_config(options.config, options.languages))
    if not (models := _config(options).models):
        print("The config names no models, so there is nothing to pull. Did you mean --languages?")
    problems = []
    for model in models:
        if model.is_chat:
            print(f"Model {model.label} is at its endpoint, and has nothing to pull.")
            continue
        try:
            print(f"Model {model.label} is ready in {Loader().pull(model).path}")
        except ServerModelError as error:
            problems.append(f"model {model.label}: {error}")
    if problems:
        raise ConfigError("\n  ".join(problems))


def _languages(options: argparse.Namespace) -> None:
    from translator_server.catalogue.table import offers_table

    settings = load_config(options.config, options.languages).catalogue
    print(offers_table(options.files or options.languages, settings))


def _cache(options: argparse.Namespace) -> None:
    from translator_server.catalogue.upkeep import list_cache, prune_cache

    config = _config(options)
    if options.files == ["list"]:
        report = list_cache(config)
    # The starter config says nothing of what is served, whether it is built in or the checkout's.
    elif not options.is_config_given and config.models == load_config(None).models:
        raise ConfigError(
            "'cache prune' removes every model that its config does not use, and was given none. "
            "Name the server's config with -c, or its --languages."
        )
    else:
        report = prune_cache(config)
    print(f"Config: {config_name(options.config, options.languages)}\n{report}")


def _translate(options: argparse.Namespace) -> None:
    from translator_server.files.command.job import Arguments
    from translator_server.files.command.run import translate_files

    steering = validated(Steering, vars(options)).steering()
    arguments = Arguments(
        tuple(options.files),
        Item("", source=options.source, target=options.target, **steering),
        options.format,
        options.output,
        overwrite=options.overwrite,
        check=options.check,
        lock=options.lock,
        only=tuple(options.only),
        skip=tuple(options.skip),
        accept=tuple(options.accept),
        glossary=options.glossary,
    )
    with ExitStack() as stack:
        if options.memory and not options.check:
            memory = stack.enter_context(_temporary_memory(options.memory))
            arguments = replace(arguments, options=replace(arguments.options, memory=memory))
        translate_files(lambda: stack.enter_context(_server_for_command(options)), arguments)


@contextmanager
def _temporary_memory(tmx_file: Path) -> Iterator[MemoryFile]:
    with tempfile.TemporaryDirectory() as folder:
        memory = MemoryFile(Path(folder) / "memory.sqlite3")
        if skipped := memory.fill(tmx_file, str(tmx_file)):
            logging.getLogger(__name__).warning(
                "Units of %s that hold no usable pair were skipped: %d.", tmx_file, skipped
            )
        yield memory


def _evaluate(options: argparse.Namespace) -> None:
    from translator_server.evaluation import evaluate

    with _server_for_command(options) as server:
        evaluate(server, list(map(Path, options.files)), options.source, options.target)


@contextmanager
def _server_for_command(options: argparse.Namespace) -> Iterator[TranslationServer]:
    """Load only the models that the text needs, and wait for them however long that takes."""
    config = _config(options)
    models = tuple(model.model_copy(update={"load": False}) for model in config.models)
    limits = config.limits.model_copy(update={"request_timeout": float("inf")})
    with closing(TranslationServer()) as server:
        server.open(config.model_copy(update={"models": models, "limits": limits}), None)
        yield server
