"""The command line: serve, check, pull and translate."""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import get_args

from translator_server import loading
from translator_server.config.load import config_name, find_config, load_config
from translator_server.errors import ConfigError, ServerModelError
from translator_server.messages import TextFormat
from translator_server.models.backend import LocalBackend
from translator_server.models.loader import Loader
from translator_server.registry.server import TranslationServer
from translator_server.telemetry.logs import configure_logging
from translator_server.web.app import URL_ROOT
from translator_server.web.process.serve import HOST, PORT, serve

COMMANDS = ("serve", "check", "pull", "translate")


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_intermixed_args(arguments)
    quiet = options.command in ("check", "translate")
    configure_logging(options.debug, logging.WARNING if quiet else logging.INFO)
    if options.file and options.command != "translate":
        parser().error(f"only 'translate' takes a file. For a config, use -c {options.file}")
    commands = {"serve": _serve, "check": _check, "pull": _pull, "translate": _translate}
    try:
        commands[options.command](options)
    except ServerModelError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parser() -> argparse.ArgumentParser:
    """One parser and no subcommands, so that a flag may stand before or after the command."""
    parser = argparse.ArgumentParser(
        prog="translator-server", description="A REST server for machine translation."
    )
    add = parser.add_argument
    add(
        "command",
        nargs="?",
        default="serve",
        choices=COMMANDS,
        help="serve (the default); check a config; pull its models for use offline; or translate",
    )
    add("file", nargs="?", metavar="FILE", help="what to translate (default: standard input)")
    add(
        "-c",
        "--config",
        "-m",
        "--model_config",
        metavar="PATH",
        help="default: available_models/conf.json, else conf.json, else t5-small",
    )
    add("-d", "--debug", action="store_true", help="log in detail")
    add = parser.add_argument_group("serve").add_argument
    add("--ip", default=HOST, help="default: %(default)s")
    add("--port", type=int, default=PORT, help="default: %(default)s")
    add("--url_root", default=URL_ROOT, help="default: %(default)s")
    add("--ray", metavar="ADDRESS", help="run the models on a Ray cluster; 'local' starts one")
    add = parser.add_argument_group("translate").add_argument
    add("--source", metavar="LANGUAGE", help="or 'auto' (default: the model's)")
    add("--target", metavar="LANGUAGE", help="default: the model's")
    add(
        "--format", type=str.lower, choices=get_args(TextFormat), help="default: by the file's name"
    )
    add("-o", "--output", metavar="PATH", help="default: standard output")
    return parser


def _serve(options: argparse.Namespace) -> None:
    where = find_config(options.config), options.url_root, options.ip, options.port
    if options.ray is None:
        serve(*where)
        return
    from translator_server.cluster.startup import ray_backend

    with ray_backend(options.ray) as make_backend:
        serve(*where, make_backend)


def _check(options: argparse.Namespace) -> None:
    path, backend = find_config(options.config), LocalBackend()
    models = load_config(path).models
    problems = [f"model {model.label}: {text}" for model in models for text in backend.check(model)]
    if problems:
        raise ConfigError("\n  ".join([f"{config_name(path)}:", *problems]))
    print(f"{config_name(path)} is valid. Models: {', '.join(m.label for m in models) or 'none'}.")


def _pull(options: argparse.Namespace) -> None:
    problems = []
    for model in load_config(find_config(options.config)).models:
        try:
            bundle = loading.prepare(model, Loader().resolve(model.wanted_device))
            print(f"Model {model.label} is ready in {bundle.path}")
        except ServerModelError as error:
            problems.append(f"model {model.label}: {error}")
    if problems:
        raise ConfigError("\n  ".join(problems))


def _translate(options: argparse.Namespace) -> None:
    from translator_server.files.translate import translate_file

    path = find_config(options.config)
    config = load_config(path)
    # Only the models that the text needs are loaded, however long that takes.
    lazy = tuple(model.model_copy(update={"load": False}) for model in config.models)
    patient = config.limits.model_copy(update={"request_timeout": float("inf")})
    with closing(TranslationServer()) as server:
        server.open(config.model_copy(update={"models": lazy, "limits": patient}), path)
        translate_file(
            server, options.file, options.source, options.target, options.format, options.output
        )
