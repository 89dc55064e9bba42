"""Converts a model, once, to the files that its engine opens."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from translator_server.config.schema import ModelConfig
from translator_server.engines.onnx import layout
from translator_server.errors import missing_extra
from translator_server.loading.child import isolated
from translator_server.loading.disk_cache import cached

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer

# An engine's writer, called as `write(transformer, folder, precision)`.
WRITERS = {
    "ctranslate2": "translator_server.engines.ct2.writer:write_ct2",
    "onnx": "translator_server.engines.onnx.writer:write_onnx",
}


def converted(
    config: ModelConfig,
    label: str,
    source_stamp: str,
    read: "Callable[[], Transformer]",
    compute_type: str,
) -> Path:
    """The cached folder for `config.engine`. `read` must pickle: it runs in a child process."""
    engine, precision = config.engine or "ctranslate2", _precision(compute_type)
    return cached(
        f"{label}-{engine}-{precision}",
        [source_stamp, str(layout.FORMAT_VERSION) if engine == "onnx" else ""],
        lambda folder: isolated(_convert, read, engine, folder, precision),
    )


def _precision(compute_type: str) -> str:
    """What to store. Engines convert at load, so only a type that loses nothing more will do."""
    if compute_type.startswith("int8") or compute_type == "auto":
        return "int8"
    return "float16" if compute_type == "float16" else "float32"


def _convert(read: "Callable[[], Transformer]", engine: str, folder: Path, precision: str) -> None:
    try:
        write = pkgutil.resolve_name(WRITERS[engine])
    except ModuleNotFoundError as error:
        raise missing_extra(f"The {engine} engine ({error.name})", engine) from error
    write(read(), folder, precision)
