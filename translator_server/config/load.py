"""Finding and reading conf.json."""

import difflib
import json
import logging
import os
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from translator_server.config.schema import Config, Limits, ModelConfig, TokenizerConfig
from translator_server.errors import ConfigError, explain
from translator_server.text.encoding import decode_text

logger = logging.getLogger(__name__)

SEARCHED = ("available_models/conf.json", "conf.json")
# Equal to the repository's conf.json, for an installed server that has none.
DEFAULT = {
    "models_root": "./available_models",
    "models": [
        {
            "id": 0,
            "name": "t5-small",
            "model": "hf:google-t5/t5-small",
            "source": "en",
            "target": "de",
            "device": "auto",
            "load": True,
            "timeout": 600,
            "on_timeout": "to_cpu",
            "opt": {"beam_size": 1},
        }
    ],
}
_KEY_VARIABLES = {"api_keys": "TRANSLATOR_API_KEYS", "admin_keys": "TRANSLATOR_ADMIN_KEYS"}


def find_config(given: str | os.PathLike[str] | None) -> Path | None:
    """The file to read, or None for the built-in default."""
    if given is not None:
        return Path(given)
    return next((path for path in map(Path, SEARCHED) if path.is_file()), None)


def config_name(path: Path | None) -> str:
    return str(path) if path else "the built-in default"


def load_config(path: Path | None) -> Config:
    """Logs a warning for each key that has no effect."""
    name = config_name(path)
    warnings: list[str] = []
    try:
        data = _read_json(path) if path else DEFAULT
        config = Config.model_validate(_completed(data, path, warnings))
        _refuse_twins("id", [model.id for model in config.models])
        _refuse_twins("name", [model.name for model in config.models if model.name])
        for index, model in enumerate(config.models):
            warnings += (f"models[{index}].opt: {text}" for text in model.options.warnings)
    except ValidationError as error:
        raise ConfigError(f"{name}: {explain(error)}") from None
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None
    finally:
        for warning in warnings:
            logger.warning("%s: %s", name, warning)
    return config


def _read_json(path: Path) -> object:
    try:
        return json.loads(decode_text(path.read_bytes()), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise ValueError(f"{error.strerror}. Give the path of a config file with -c.") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}. "
            "JSON takes straight double quotes, and has no comments or trailing commas."
        ) from None
    except RecursionError:
        raise ValueError("it is nested too deeply to be a config.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The last of a repeated key wins, as under OpenNMT-py, but not in silence."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            logger.warning("The key %r stands %d times in one object; the last counts.", key, count)
    return dict(pairs)


def _completed(data: object, path: Path | None, warnings: list[str]) -> dict[str, Any]:
    """With known keys only, and with the defaults that depend on other keys filled in."""
    if not isinstance(data, dict):
        raise ValueError('it should be an object, such as {"models": [...]}.')
    top = _known(data, Config, "", warnings)
    if isinstance(top.get("limits"), dict):
        top["limits"] = _known(top["limits"], Limits, "limits.", warnings)
    for key, variable in _KEY_VARIABLES.items():
        if isinstance(keys := top.get(key, []), list):
            top[key] = [*keys, *os.environ.get(variable, "").replace(",", " ").split()]
    if not isinstance(entries := top.get("models"), list):
        raise ValueError("'models' should be a list, with an object for each model.")

    root = top.get("models_root", Config.model_fields["models_root"].default)
    models = []
    for index, entry in enumerate(entries):
        where = f"models[{index}]"
        if not isinstance(entry, dict):
            raise ValueError(f'{where} should be an object, such as {{"model": "…"}}.')
        model = _known(entry, ModelConfig, f"{where}.", warnings)
        model["model_root"] = _folder(model.get("model_root", root), path)
        if isinstance(tokenizer := model.get("tokenizer"), dict):
            model["tokenizer"] = _known_tokenizer(tokenizer, f"{where}.tokenizer.", warnings)
        models.append(model)
    taken = {str(model["id"]) for model in models if "id" in model}
    free = (number for number in range(len(models)) if str(number) not in taken)
    top["models"] = [model if "id" in model else {**model, "id": next(free)} for model in models]
    return top


def _known(
    data: dict[str, Any], section: type[BaseModel], where: str, warnings: list[str]
) -> dict[str, Any]:
    """Keys match in any letter case, and null counts as absent."""
    known = {}
    for key, value in data.items():
        name = key.strip().lower()
        if name not in section.model_fields:
            nearest = difflib.get_close_matches(name, section.model_fields, n=1, cutoff=0.5)
            hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
            warnings.append(f"unknown key {where + key!r} is ignored.{hint}")
        elif value is not None:
            known[name] = value
    return known


def _known_tokenizer(data: dict[str, Any], where: str, warnings: list[str]) -> dict[str, Any]:
    sides = {key.lower(): value for key, value in data.items()}
    if not sides.keys() & {"src", "tgt"}:
        return _known(data, TokenizerConfig, where, warnings)
    return {
        side: _known(value, TokenizerConfig, f"{where}{side}.", warnings)
        if isinstance(value, dict)
        else value
        for side, value in sides.items()
    }


def _folder(root: object, config: Path | None) -> object:
    """A relative folder is looked up from the working directory, then from the config's."""
    if not isinstance(root, str):
        return root
    root = os.path.expanduser(root)  # noqa: PTH111 - Path would drop the "./" that /models shows
    if config and not Path(root).is_dir() and (config.parent / root).is_dir():
        return str(config.parent / root)
    return root


def _refuse_twins(key: str, values: list[int] | list[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{count} models have the {key} {value!r}. Give each its own.")
