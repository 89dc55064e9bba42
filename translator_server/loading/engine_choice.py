"""Chooses the engine of a Hugging Face or Firefox model whose config names none."""

from translator_server.config.schema import ModelConfig
from translator_server.engines import ENGINES, cuda, native
from translator_server.errors import LoadError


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
