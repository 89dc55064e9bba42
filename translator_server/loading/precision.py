"""Decides which precision a model is stored in, and which it is computed in."""

import logging
from dataclasses import dataclass
from typing import get_args

from translator_server.config.schema import ModelConfig
from translator_server.config.values import ComputeType
from translator_server.engines import ENGINES
from translator_server.errors import LoadError

logger = logging.getLogger(__name__)

# For each compute type, those that stand in where a device or an engine lacks it, nearest first.
# float32 is the last resort of all.
_NEAREST = {
    "auto": ("int8",),
    "int8": ("int8_float32",),
    "int8_float32": ("int8",),
    "int8_float16": ("int8_float32", "int8", "float16"),
    "int8_bfloat16": ("int8_float32", "int8", "bfloat16"),
}
# For each precision of a converted file, the higher ones that can replace it.
_AS_EXACT = {"int8": ("float32", "float16"), "float16": ("float32",), "float32": ()}
STORED_PRECISIONS = tuple(_AS_EXACT)


@dataclass(frozen=True)
class Traits:
    """What a model itself says about its precision."""

    # The type of its weights, if it runs as it was saved unless the config asks otherwise.
    # "default" stands for whatever a CTranslate2 folder holds.
    saved_as: str | None = None
    # False if its activations overflow float16, as T5's do.
    fits_float16: bool = True


@dataclass(frozen=True)
class Precision:
    compute_type: str
    # The precision to convert the weights to: "int8", "float16" or "float32".
    stored: str
    # Precisions to use from the cache if the conversion to `stored` fails.
    fallbacks: tuple[str, ...]


def choose_precision(config: ModelConfig, engine: str, traits: Traits, device: str) -> Precision:
    """Take what the config asks for, else the model's own type, else the engine's default."""
    kind = ENGINES[engine]
    available = kind.compute_types(device)
    asked = _asked(config, engine, device)
    if asked is None and traits.saved_as is None:
        defaults = kind.cpu_defaults if device == "cpu" else kind.gpu_defaults
        usable = [name for name in defaults if traits.fits_float16 or "float16" not in _parts(name)]
        compute_type = next((name for name in usable if name in available), "float32")
        stored = _stored(compute_type)
        return Precision(compute_type, stored, tuple(name for name in _AS_EXACT if name != stored))

    wanted = traits.saved_as if asked in (None, "default") and traits.saved_as else asked
    assert wanted is not None
    candidates = (wanted, *_NEAREST.get(wanted, ()))
    compute_type = next((name for name in candidates if name in available), "float32")
    if asked not in (None, "default", "auto") and _parts(compute_type)[0] != _parts(wanted)[0]:
        logger.warning(
            "Model %s runs as %s: its engine has no %s on %s.",
            *(config.label, compute_type, wanted, device),
        )
    # If the engine converts at load, store the wanted precision, so one file serves all devices.
    stored = _stored(wanted if kind.converts_at_load else compute_type)
    as_saved = [traits.saved_as] if traits.saved_as in _AS_EXACT else []
    return Precision(compute_type, stored, (*_AS_EXACT[stored], *as_saved))


def _asked(config: ModelConfig, engine: str, device: str) -> str | None:
    """A config has three places for a compute type. The most specific one wins."""
    asked = config.compute_type or config.options.compute_type
    if engine == "ctranslate2":
        argument = config.ct2_translator_args.get("compute_type")
        if isinstance(argument, dict):
            argument = argument.get(device.partition(":")[0])
        if argument and argument not in (names := get_args(ComputeType)):
            raise LoadError(
                f"'compute_type' in ct2_translator_args should be one of: {', '.join(names)}."
            )
        return argument or asked
    if asked and asked.startswith("int") and ENGINES[engine].extra == "torch":
        raise LoadError(
            f"The {ENGINES[engine].public_name} engine does not run as {asked}. "
            "Remove 'compute_type', 'precision' and 'int8', or use float32, float16 or bfloat16."
        )
    return asked


def _parts(compute_type: str) -> list[str]:
    """The type of the weights, then that of the activations if it is another."""
    return compute_type.split("_")


def _stored(compute_type: str) -> str:
    """Return the smallest precision of a file that is as exact as the compute type."""
    if compute_type == "auto":
        return "int8"
    weights = _parts(compute_type)[0]
    return weights if weights in _AS_EXACT else "float32"
