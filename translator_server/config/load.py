"""Finding and reading conf.json."""

import difflib
import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from translator_server.config import guard_keys, schema
from translator_server.config.keys import Keyring
from translator_server.config.options import HonouredOptions
from translator_server.config.schema import CHAT_PREFIX, Config, ModelConfig
from translator_server.errors import ConfigError, explain

logger = logging.getLogger(__name__)

SEARCHED_PATHS = ("available_models/conf.json", "conf.json")
# An installed server has no conf.json, so this repeats the repository's. A test keeps them equal.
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

# The objects under these keys have fixed keys of their own.
_SECTIONS: dict[str, type[schema.Section]] = {
    "limits": schema.Limits,
    "catalogue": schema.Catalogue,
    "models": ModelConfig,
    "replicas": schema.Replicas,
    **dict.fromkeys(("tokenizer", "src", "tgt"), schema.TokenizerConfig),
    **dict.fromkeys(("api_keys", "admin_keys"), schema.NamedKey),
}


def find_config(given: str | os.PathLike[str] | None, languages: Sequence[str] = ()) -> Path | None:
    """Return the file to read, or None for the built-in default or for `languages` alone."""
    if given is not None:
        return Path(given)
    if languages:
        return None
    return next((path for path in map(Path, SEARCHED_PATHS) if path.is_file()), None)


def config_name(path: Path | None, languages: Sequence[str] = ()) -> str:
    if path:
        return str(path)
    return f"--languages {','.join(languages)}" if languages else "the built-in default"


def load_config(path: Path | None, languages: Sequence[str] = ()) -> Config:
    """Read a config, or raise a `ConfigError`. Each key that has no effect is logged.

    `languages` replaces the key of that name. See `catalogue.read_config` for their models.
    """
    name = config_name(path, languages)
    warnings: list[str] = []
    try:
        built_in = {} if languages else DEFAULT
        data = _read_json(path) if path else built_in
        config = Config.model_validate(_prepare_config(data, path, languages, warnings))
        _refuse_duplicates("id", [model.id for model in config.models])
        _refuse_duplicates("name", [model.name for model in config.models if model.name])
        # This raises for keys that contradict each other.
        Keyring(config)
        for index, model in enumerate(config.models):
            warnings.extend(f"models[{index}].opt: {text}" for text in model.options.warnings)
    except ValidationError as error:
        raise ConfigError(f"{name}: {explain(error)}") from None
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None
    finally:
        # A misspelt key often explains an error, so the warnings are logged in either case.
        for warning in warnings:
            logger.warning("%s: %s", name, warning)
    # A Ray replica gets only its model's config, so copy the catalogue's settings into that.
    models = tuple(
        model.model_copy(update={"catalogue": config.catalogue}) if model.is_reference else model
        for model in config.models
    )
    return config.model_copy(update={"models": models})


def _read_json(path: Path) -> object:
    """Given bytes, the `json` module reads UTF-8, UTF-16 and UTF-32, with or without a BOM."""
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_warn_of_repeated_keys)
    except OSError as error:
        raise ValueError(f"{error.strerror}. Give the path of a config file with -c.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not valid {error.encoding.upper()}. Save it as UTF-8."
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}. "
            "JSON takes straight double quotes, and has no comments or trailing commas."
        ) from None
    except RecursionError:
        raise ValueError("it is nested too deeply to be a config.") from None


def _warn_of_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The last value of a repeated key wins, as it does under OpenNMT-py."""
    guard_keys.refuse_overwritten(pairs)
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            logger.warning("The key %r stands %d times in one object; the last counts.", key, count)
    return dict(pairs)


def _prepare_config(
    data: object, path: Path | None, languages: Sequence[str], warnings: list[str]
) -> dict[str, Any]:
    """Drop the unknown keys, and fill in the defaults that depend on something else.

    A value of the wrong type is left as it is, so that the schema reports it under its key.
    """
    if not isinstance(data, dict):
        raise ValueError('it should be an object, such as {"models": [...]}.')
    config = _known_keys(data, Config, "", warnings)
    if languages:
        config["languages"] = languages
    if "languages" in config or "catalogue" in config:
        config.setdefault("models", [])
    _add_guard_variables(config)
    for key in ("data_dir", "fonts_dir"):
        if path and config.get(key) and isinstance(config[key], str):
            # The same config has to find the same folder from any working directory.
            folder = os.path.expanduser(config[key])  # noqa: PTH111
            config[key] = str(path.absolute().parent / folder)

    models = config.get("models")
    if not isinstance(models, list):
        raise ValueError("'models' should be a list, with an object for each model.")
    models_root = config.get("models_root", Config.model_fields["models_root"].default)
    for index, model in enumerate(models):
        if not isinstance(model, dict):
            raise ValueError(f'models[{index}] should be an object, such as {{"model": "…"}}.')
        model["model_root"] = _find_folder(model.get("model_root", models_root), path)
        own, shared = model.get("protect", []), config.get("protect", [])
        if shared and isinstance(own, list) and isinstance(shared, list):
            model["protect"] = shared + own
    _assign_missing_ids(models)
    return config


def _add_guard_variables(config: dict[str, Any]) -> None:
    for name, variable in guard_keys.VARIABLES.items():
        entries = config.get(name, [])
        if not isinstance(entries, list):
            continue
        config[name] = entries + os.environ.get(variable, "").replace(",", " ").split()
        # An empty `allowed_hosts` is safe, but an empty list of keys leaves the server open.
        if not config[name] and name != "allowed_hosts":
            guard_keys.refuse_variables_without_effect(name)


def _known_keys(
    data: dict[str, Any], section: type[schema.Section], where: str, warnings: list[str]
) -> dict[str, Any]:
    """Keep the keys that `section` has. They match in any case, and null counts as absent."""
    keys = set(section.model_fields)
    if section is ModelConfig:
        keys -= {"catalogue", "offer"}
        # An old config may have a `url` or a `prompt` of its own on another kind of model.
        if not any(str(value).startswith(CHAT_PREFIX) for value in data.values()):
            keys -= schema.ChatSettings.model_fields.keys()
    known = {}
    for key, value in data.items():
        name = key.strip().lower()
        if name not in keys:
            guard_keys.refuse_if_meant_to_guard(key, value, where)
            nearest = difflib.get_close_matches(name, keys, n=1, cutoff=0.6)
            hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
            if name in HonouredOptions.model_fields:
                hint = " It belongs in a model's 'opt'."
            warnings.append(f"unknown key {where + key!r} is ignored.{hint}")
        elif value is not None:
            known[name] = _cleaned(value, name, where + name, warnings)
    return known


def _cleaned(value: object, key: str, where: str, warnings: list[str]) -> object:
    """Apply `_known_keys` to the sections in a key's value."""
    if key == "opt" and isinstance(value, dict):
        for option, setting in value.items():
            guard_keys.refuse_if_meant_to_guard(option, setting, f"{where}.")
    section = _SECTIONS.get(key)
    if section and isinstance(value, list):
        return [_cleaned(each, key, f"{where}[{i}]", warnings) for i, each in enumerate(value)]
    if not (section and isinstance(value, dict)):
        return value
    names = {name.strip().lower() for name in value}
    # In an entry such as {"a-secret": "shop"}, the unknown key must not be shown.
    if section is schema.NamedKey and "key" not in names:
        return value
    if key == "tokenizer" and names & {"src", "tgt"}:
        section = schema.Tokenizers
    return _known_keys(value, section, f"{where}.", warnings)


def _find_folder(folder: object, config_path: Path | None) -> object:
    """Look for a relative folder in the working directory, and then beside the config."""
    if not isinstance(folder, str):
        return folder
    # `Path` would drop a leading "./", which /models shows as OpenNMT-py does.
    folder = os.path.expanduser(folder)  # noqa: PTH111
    if config_path and not Path(folder).is_dir() and (config_path.parent / folder).is_dir():
        return str(config_path.parent / folder)
    return folder


def _assign_missing_ids(models: list[dict[str, Any]]) -> None:
    # The ids have not been validated yet, and "1" will be read as 1.
    taken = {str(model["id"]) for model in models if "id" in model}
    free = (number for number in range(len(models)) if str(number) not in taken)
    for model in models:
        if "id" not in model:
            model["id"] = next(free)


def _refuse_duplicates(key: str, values: list[int] | list[str]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{count} models have the {key} {value!r}. Give each its own.")
