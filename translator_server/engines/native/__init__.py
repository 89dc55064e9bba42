"""The engine for Firefox's models: int8 kernels of our own, in the C extension of `kernels/`.

An install without a C compiler lacks the extension. Those models then run on the onnx engine.
"""

import os

# This names one of `_kernels.supported()`, to measure or test it in the place of the fastest.
KERNELS_VARIABLE = "TRANSLATOR_KERNELS"


def chosen_kernels() -> str | None:
    """Name the kernels for this CPU, or return None if the extension was not built."""
    try:
        from translator_server.engines.native import _kernels
    except ImportError:
        return None
    return os.environ.get(KERNELS_VARIABLE) or _kernels.supported()[0]


def is_fastest() -> bool:
    """On a CPU that has only the plain kernels, ONNX Runtime is faster."""
    return chosen_kernels() not in (None, "plain")
