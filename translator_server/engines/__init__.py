"""The engines, each imported only when a model needs it."""

import pkgutil

from translator_server.bundle import Bundle
from translator_server.engines.base import Engine, Placement
from translator_server.errors import missing_extra

# `Bundle.engine`: its class, and the extra that installs its library.
ENGINES: dict[str, tuple[str, str | None]] = {
    "ctranslate2": ("translator_server.engines.ct2.engine:CTranslate2Engine", None),
    "transformers": ("translator_server.engines.transformers:TransformersEngine", "torch"),
    "rnn": ("translator_server.engines.rnn.engine:RnnEngine", "torch"),
    "onnx": ("translator_server.engines.onnx.engine:OnnxEngine", "onnx"),
}


def open_engine(bundle: Bundle, placement: Placement) -> Engine:
    name, extra = ENGINES[bundle.engine]
    try:
        engine: Engine = pkgutil.resolve_name(name)(bundle, placement)
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise missing_extra(f"The {bundle.engine} engine ({error.name})", extra) from error
    return engine
