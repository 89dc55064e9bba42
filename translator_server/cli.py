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
# This is the status that a shell reports for a program that Ctrl-C ended.
_INTERRUPTED_STATUS = 130


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_intermixed_args(arguments)
    is_quiet = options.command in ("check", "translate")
    configure_logging(options.debug, logging.WARNING if is_quiet else logging.INFO)
    if options.file and options.command != "translate":
        parser().error(f"only 'translate' takes a file. For a config, use -c {options.file}")
    commands = {"serve": _serve, "check": _check, "pull": _pull, "translate": _translate}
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
        help="serve (the default); check a config; pull its models for use offline; or translate",
    )
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="what to translate (default: standard input)"
    )
    parser.add_argument(
        "-c",
        "--config",
        "-m",
        "--model_config",
        metavar="PATH",
        help="default: available_models/conf.json, else conf.json, else t5-small",
    )
    parser.add_argument("-d", "--debug", action="store_true", help="log in detail")

    serving = parser.add_argument_group("serve")
    serving.add_argument("--ip", default=HOST, help="default: %(default)s")
    serving.add_argument("--port", type=int, default=PORT, help="default: %(default)s")
    serving.add_argument("--url_root", default=URL_ROOT, help="default: %(default)s")
    serving.add_argument(
        "--ray", metavar="ADDRESS", help="run the models on a Ray cluster; 'local' starts one"
    )

    translating = parser.add_argument_group("translate")
    translating.add_argument(
        "--source", metavar="LANGUAGE", help="or 'auto' (default: the model's)"
    )
    translating.add_argument("--target", metavar="LANGUAGE", help="default: the model's")
    translating.add_argument(
        "--format", type=str.lower, choices=get_args(TextFormat), help="default: by the file's name"
    )
    translating.add_argument("-o", "--output", metavar="PATH", help="default: standard output")
    return parser


def _serve(options: argparse.Namespace) -> None:
    path = find_config(options.config)
    if options.ray is None:
        serve(path, options.url_root, options.ip, options.port)
        return
    from translator_server.cluster.startup import ray_backend

    with ray_backend(options.ray) as make_backend:
        serve(path, options.url_root, options.ip, options.port, make_backend)


def _check(options: argparse.Namespace) -> None:
    path, backend = find_config(options.config), LocalBackend()
    models = load_config(path).models
    problems = [f"model {model.label}: {text}" for model in models for text in backend.check(model)]
    if problems:
        raise ConfigError("\n  ".join([f"{config_name(path)}:", *problems]))
    count = "1 model" if len(models) == 1 else f"{len(models)} models"
    print(f"{config_name(path)} is valid, with {count}.")


def _pull(options: argparse.Namespace) -> None:
    problems = []
    for model in load_config(find_config(options.config)).models:
        try:
            device = Loader().resolve(model.wanted_device)
            bundle = loading.prepare(model, device)
            if bundle.fallback_engine:
                # The cache may be copied to a machine with no network, and a GPU or another CPU.
                loading.prepare(model.on_engine(bundle.fallback_engine), device)
            print(f"Model {model.label} is ready in {bundle.path}")
        except ServerModelError as error:
            problems.append(f"model {model.label}: {error}")
    if problems:
        raise ConfigError("\n  ".join(problems))


def _translate(options: argparse.Namespace) -> None:
    from translator_server.files.translate import translate_file

    path = find_config(options.config)
    config = load_config(path)
    # Load only the models that the text needs, and wait for them however long that takes.
    models = tuple(model.model_copy(update={"load": False}) for model in config.models)
    limits = config.limits.model_copy(update={"request_timeout": float("inf")})
    with closing(TranslationServer()) as server:
        server.open(config.model_copy(update={"models": models, "limits": limits}), path)
        translate_file(
            server, options.file, options.source, options.target, options.format, options.output
        )
