"""Chooses the engine of a Hugging Face or Firefox model whose config names none."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from translator_server.config.schema import ModelConfig
from translator_server.engines import ENGINES, cuda, native
from translator_server.errors import LoadError
from translator_server.loading.conversion import converted, find_converted
from translator_server.loading.hub import is_offline
from translator_server.loading.precision import Precision

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer

logger = logging.getLogger(__name__)


class Conversion(NamedTuple):
    engine: str
    precision: Precision
    path: Path


def default_engines(config: ModelConfig, device: str) -> tuple[str, ...]:
    """Return the engines to try, fastest first. CTranslate2 can do all that a config may ask."""
    if config.ct2_translator_args or config.ct2_translate_batch_args:
        return ("ctranslate2",)
    asked = config.compute_type or config.options.compute_type
    # Of the compute types that a CPU may have, the ONNX engine lacks only int16.
    if device == "cpu" and asked != "int16":
        return "onnx", "ctranslate2"
    graphs_have_type = asked is None or asked in ENGINES["cuda-graphs"].compute_types(device)
    if device != "cpu" and graphs_have_type and cuda.has_torch_for_cuda():
        return "cuda-graphs", "ctranslate2"
    return ("ctranslate2",)


def firefox_engines(config: ModelConfig) -> tuple[str, ...]:
    """Return the engines to try. The others lack the SSRU that these models' decoders have."""
    if config.engine not in (None, "native", "onnx"):
        raise LoadError(
            "A Firefox model runs only on the native and onnx engines. Remove 'engine'."
        )
    if config.engine == "native" and not native.chosen_kernels():
        raise LoadError(
            "The native engine was not built. Install again with GCC or Clang, or remove 'engine'."
        )
    if config.engine:
        return (config.engine,)
    asked = config.compute_type or config.options.compute_type or "default"
    takes_int8 = asked.startswith(("int8", "auto", "default"))
    has_args = config.ct2_translator_args.keys() - {"inter_threads"}
    return ("native", "onnx") if takes_int8 and not has_args and native.is_fastest() else ("onnx",)


def converted_for_any(
    label: str,
    stamp: str,
    read: "Callable[[], Transformer]",
    engines: Sequence[str],
    precision_on: Callable[[str], Precision],
) -> Conversion:
    """Convert for the first engine. Offline, or if that fails, any that is cached serves.

    The graphs lack some architectures, so where their conversion fails, the next engine's is tried.
    """
    first, *others = engines
    if is_offline():
        for engine in engines:
            precision = precision_on(engine)
            if path := find_converted(label, stamp, engine, precision.stored):
                return Conversion(engine, precision, path)
    precision = precision_on(first)
    try:
        return Conversion(first, precision, converted(label, stamp, read, first, precision))
    except LoadError as error:
        for engine in others:
            precision = precision_on(engine)
            for stored in (precision.stored, *precision.fallbacks):
                if path := find_converted(label, stamp, engine, stored):
                    logger.warning("%s The cached weights for %s are used instead.", error, engine)
                    return Conversion(engine, precision, path)
        if first != "cuda-graphs" or not others:
            raise
        logger.warning("%s The model is converted for %s instead.", error, others[0])
        return converted_for_any(label, stamp, read, others, precision_on)
