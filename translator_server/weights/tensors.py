"""Reads the tensors of a Hugging Face folder, as NumPy arrays that map their files.

The safetensors format is read here because its library copies each tensor, and cannot give
bfloat16 to NumPy. A file holds the length of its header in 8 bytes, the header in JSON, and then
the tensors' data.
"""

import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from translator_server.errors import LoadError
from translator_server.weights.folder import weight_files
from translator_server.weights.pickles import from_bfloat16, read_torch_file, verify_checksums
from translator_server.weights.transformer import Array

# bfloat16 is read as bits, and then widened.
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LENGTH_FIELD = struct.Struct("<Q")
# A file of another kind may seem to announce a header of any length.
_MAX_HEADER_BYTES = 2**26


def read_weights(folder: Path) -> dict[str, Array]:
    """Return the tensors of all a folder's shards, without the prefix "model." in their names."""
    verify_weights(folder)
    weights: dict[str, Array] = {}
    for file in weight_files(folder):
        tensors = read_safetensors(file) if file.suffix == ".safetensors" else read_torch_file(file)
        if not isinstance(tensors, dict):
            raise LoadError(f"{file} is not a table of weights. Save it with save_pretrained().")
        weights |= tensors
    return {name.removeprefix("model."): tensor for name, tensor in weights.items()}


def verify_weights(folder: Path) -> None:
    """Raise `LoadError` if a folder's weights fail their checksums. safetensors files have none."""
    for file in weight_files(folder):
        if file.suffix != ".safetensors":
            verify_checksums(file)


def safetensors_header(path: Path) -> tuple[dict[str, Any], int]:
    """Return each tensor's entry, and where the data starts. Refuses a file that is cut short."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            (length,) = _LENGTH_FIELD.unpack(file.read(_LENGTH_FIELD.size))
            entries = json.loads(file.read(min(length, _MAX_HEADER_BYTES)))
        entries.pop("__metadata__", None)
        data_start = _LENGTH_FIELD.size + length
        if data_start + max(entry["data_offsets"][1] for entry in entries.values()) > size:
            raise ValueError("cut short")
    except (struct.error, ValueError, TypeError, KeyError, AttributeError) as error:
        raise LoadError(
            f"{path} is cut short, or is no safetensors file. Copy or download it again."
        ) from error
    return entries, data_start


def read_safetensors(path: Path) -> dict[str, Array]:
    entries, start = safetensors_header(path)
    data = np.memmap(path, mode="r")
    tensors = {}
    for name, entry in entries.items():
        kind, shape = entry["dtype"], entry["shape"]
        if kind not in _DTYPES:
            raise LoadError(f"{path} holds {kind} weights. Use the model that is not quantised.")
        offset = start + entry["data_offsets"][0]
        tensor = np.frombuffer(data, _DTYPES[kind], math.prod(shape), offset).reshape(shape)
        tensors[name] = from_bfloat16(tensor) if kind == "BF16" else tensor
    return tensors
