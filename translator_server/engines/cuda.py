"""Finding GPUs, and the NVIDIA libraries that CTranslate2 loads on first use."""

import contextlib
import ctypes
import functools
import importlib.util
import sys
import threading
from collections.abc import Callable
from pathlib import Path

# The second library needs the first.
CUBLAS = ("libcublasLt.so.12", "libcublas.so.12")
# Waiting for a whole device, as loads and unloads do, spoils a CUDA graph that is being recorded.
# So recording and such waits both hold this lock.
EXCLUSIVE = threading.RLock()
# This is CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR in the driver's API.
_MAJOR_VERSION = 75


@functools.cache
def gpu_count() -> int:
    """This starts CUDA where there is a driver, so never call it before a fork."""
    if _driver() is None:
        return 0
    import ctranslate2

    return int(ctranslate2.get_cuda_device_count())


def resolve(device: str, count_gpus: Callable[[], int] = gpu_count) -> str:
    """Turn "auto" into the device that it stands for on this machine."""
    if device != "auto":
        return device
    return "cuda:0" if count_gpus() else "cpu"


def has_torch_for_cuda() -> bool:
    """Whether torch is installed in a build for CUDA. This spares the seconds of importing it."""
    spec = importlib.util.find_spec("torch")
    return bool(spec and spec.origin and any(Path(spec.origin).parent.glob("lib/*torch_cuda*")))


def compute_capability(device: str) -> int:
    """Return the major version for "cuda:N", or 0 if the driver does not tell it."""
    major = ctypes.c_int(0)
    if driver := _driver():
        driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR_VERSION, _handle(driver, device))
    return major.value


def trim_memory_pool(device: str) -> None:
    """Give the card back what CTranslate2 has freed.

    It frees into CUDA's memory pool, which keeps the memory until the device is next waited for.
    """
    driver = _driver()
    context = ctypes.c_void_p()
    if not driver:
        return
    handle = _handle(driver, device)
    if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle) == 0:
        driver.cuCtxPushCurrent_v2(context)
        driver.cuCtxSynchronize()
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))
        driver.cuDevicePrimaryCtxRelease_v2(handle)


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def _handle(driver: ctypes.CDLL, device: str) -> ctypes.c_int:
    handle = ctypes.c_int(-1)
    driver.cuDeviceGet(ctypes.byref(handle), int(device.removeprefix("cuda:")))
    return handle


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
