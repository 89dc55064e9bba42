"""Finding GPUs, and the NVIDIA libraries that CTranslate2 loads on first use."""

import contextlib
import ctypes
import functools
import sys
from pathlib import Path

# The second library needs the first.
CUBLAS = ("libcublasLt.so.12", "libcublas.so.12")


@functools.cache
def gpu_count() -> int:
    """This starts CUDA where there is a driver, so never call it before a fork."""
    import ctranslate2

    return int(ctranslate2.get_cuda_device_count())


def preload_cublas() -> None:
    """pip puts the `cuda` extra's cuBLAS where the loader does not look."""
    for folder in sys.path:
        libraries = [Path(folder, "nvidia", "cublas", "lib", name) for name in CUBLAS]
        if all(library.is_file() for library in libraries):
            # If this fails, the system's copy may still serve. The warm-up will tell.
            with contextlib.suppress(OSError):
                for library in libraries:
                    ctypes.CDLL(str(library))
                return


def explain(error: BaseException) -> str | None:
    """Give the cause and the remedy, if the failure is due to the installation."""
    message = str(error).lower()
    if "cublas" in message and "not found" in message:
        return (
            "The GPU needs cuBLAS for CUDA 12 (libcublas.so.12), which is not installed. "
            "In the translator-server folder, run: pip install '.[cuda]'"
        )
    if any(sign in message for sign in ("driver version", "libcuda.so", "no nvidia driver")):
        return (
            "The NVIDIA driver is missing, or too old for CUDA 12. Install a current one; "
            "in a container, also pass the GPU in (docker run --gpus all)."
        )
    if "not compiled with cuda" in message:
        return "This build of the engine has no CUDA support. Install one that has, or use the CPU."
    return None
