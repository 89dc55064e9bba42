"""The metadata is in pyproject.toml. This adds the kernels of the native engine."""

from pathlib import Path

from setuptools import Extension, setup

KERNELS = Path("translator_server/engines/native/kernels")

setup(
    ext_modules=[
        Extension(
            "translator_server.engines.native._kernels",
            sources=sorted(file.as_posix() for file in KERNELS.glob("*.c")),
            depends=sorted(file.as_posix() for file in KERNELS.glob("*.h")),
            # No multiply and add may be fused, or results would differ between CPUs. The last two
            # flags change no result, and let loops with comparisons and roots be vectorised.
            extra_compile_args=[
                "-O3",
                "-ffp-contract=off",
                "-fno-trapping-math",
                "-fno-math-errno",
            ],
            # Without GCC or Clang the install goes on, and Firefox's models run on ONNX Runtime.
            optional=True,
        )
    ]
)
