"""The table of engines. Each one is imported only when a model needs it."""

import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from translator_server.bundle import Bundle
from translator_server.engines import ct2, cuda
from translator_server.engines.base import Engine, Placement
from translator_server.engines.graphs import layout as graphs_layout
from translator_server.engines.native import layout as native_layout
from translator_server.engines.onnx import layout as onnx_layout
from translator_server.errors import UnfitEngineError, missing_extra


@dataclass(frozen=True)
class EngineKind:
    # What `engine` calls it in conf.json.
    public_name: str
    # "module:name" of a class that follows `base.Engine`, below this package.
    engine_class: str
    # The compute types that it has on a device, which is "cpu" or "cuda:N".
    compute_types: Callable[[str], Collection[str]]
    # Its default compute types on a CPU and on a GPU, best first.
    cpu_defaults: tuple[str, ...]
    gpu_defaults: tuple[str, ...] = ()
    # "module:name" of its `write(transformer, folder, precision)`, if it has a file format.
    writer: str | None = None
    # This is part of a cache entry's key, so change it whenever the writer's output changes.
    format_version: str = ""
    # The earlier formats that it still opens, newest first.
    older_formats: tuple[str, ...] = ()
    # Whether it can run a file of one precision in another.
    converts_at_load: bool = False
    # The pip extra that installs its library.
    extra: str | None = None


def _torch_compute_types(device: str) -> Collection[str]:
    """Before compute capability 8, torch only emulates bfloat16, and slowly."""
    if device == "cpu" or cuda.compute_capability(device) >= 8:
        return "float32", "float16", "bfloat16"
    return "float32", "float16"


_TORCH: dict[str, Any] = {
    "public_name": "torch",
    "compute_types": _torch_compute_types,
    "cpu_defaults": ("float32",),
    "gpu_defaults": ("float16", "bfloat16"),
    "extra": "torch",
}
ENGINES = {
    "ctranslate2": EngineKind(
        "ctranslate2",
        "ct2.engine:CTranslate2Engine",
        ct2.compute_types,
        cpu_defaults=("int8",),
        gpu_defaults=("float16", "int8_float32"),
        writer="ct2.writer:write_ct2",
        converts_at_load=True,
    ),
    "onnx": EngineKind(
        "onnx",
        "onnx.engine:OnnxEngine",
        lambda device: ("int8", "float32"),
        cpu_defaults=("int8",),
        gpu_defaults=("int8",),
        writer="onnx.writer:write_onnx",
        format_version=str(onnx_layout.FORMAT_VERSION),
        older_formats=tuple(map(str, onnx_layout.OLDER_VERSIONS)),
    ),
    "native": EngineKind(
        "native",
        "native.engine:NativeEngine",
        lambda device: ("int8",),
        cpu_defaults=("int8",),
        writer="native.writer:write_native",
        format_version=str(native_layout.FORMAT_VERSION),
    ),
    "cuda-graphs": EngineKind(
        "cuda-graphs",
        "graphs.engine:GraphEngine",
        _torch_compute_types,
        cpu_defaults=("float32",),
        gpu_defaults=("float16", "bfloat16"),
        writer="graphs.writer:write_graphs",
        format_version=str(graphs_layout.FORMAT_VERSION),
        converts_at_load=True,
        extra="torch",
    ),
    "transformers": EngineKind(engine_class="transformers:TransformersEngine", **_TORCH),
    "rnn": EngineKind(engine_class="rnn.engine:RnnEngine", **_TORCH),
}


def public_name(engine: str) -> str:
    return ENGINES[engine].public_name if engine in ENGINES else engine


def open_engine(bundle: Bundle, placement: Placement) -> Engine:
    try:
        engine_class = imported(bundle.engine, ENGINES[bundle.engine].engine_class)
    except ImportError as error:
        raise UnfitEngineError(f"The {bundle.engine} engine does not start: {error}.") from error
    engine: Engine = engine_class(bundle, placement)
    return engine


def imported(engine: str, name: str) -> Any:
    """Import an engine's class or writer, or say which extra it needs."""
    try:
        return pkgutil.resolve_name(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        extra = ENGINES[engine].extra
        if extra is None:
            raise
        raise missing_extra(f"The {engine} engine ({error.name})", extra) from error
