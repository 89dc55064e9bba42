"""Reads what `torch.save` wrote, without torch, and without running any code that it names.

The file holds a pickle, and beside that the raw bytes of each storage, which is a flat array. In
the pickle, a tensor is a storage's key with an offset, a shape and strides. A pickle may name any
function to call, so every name is looked up in the allow-lists below, and none is imported.
"""

import io
import math
import pickle
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from translator_server.errors import LoadError
from translator_server.weights.transformer import Array

# Returns a storage, given its key, its type's name and its number of elements. It returns None
# in a pass that only looks for the storages' names.
ReadStorage = Callable[[str, str, int], Array | None]

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
# These are torch's types of storage, each with NumPy's type for its elements.
STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
# These names give built-in types, which a pickle cannot alter.
CONTAINERS = {
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "builtins.dict": dict,
    "builtins.list": list,
    "builtins.int": int,
    "collections.Counter": dict,
    "collections.OrderedDict": OrderedDict,
    "torch.Size": tuple,
}
# Checkpoints use these names for their options, old vocabularies and optimizers. Each gives an
# `InertObject`.
INERT = {
    "argparse.Namespace",
    "builtins.getattr",
    "functools.partial",
    "_codecs.encode",
    "numpy.dtype",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "onmt.inputters.inputter.AlignField",
    "onmt.inputters.inputter.make_src",
    "onmt.inputters.inputter.make_tgt",
    "onmt.inputters.inputter.parse_align_idx",
    "onmt.inputters.text_dataset.TextMultiField",
    "onmt.inputters.text_dataset._feature_tokenize",
    "onmt.utils.optimizers.Optimizer",
    "torch.device",
    "torch.float32",
    "torch.int64",
    "torch.optim.adam.Adam",
    "torch.optim.sgd.SGD",
    "torchtext.data.field.Field",
    "torchtext.data.field.RawField",
    "torchtext.data.pipeline.Pipeline",
    "torchtext.data.utils._split_tokenizer",
    "torchtext.vocab.Vocab",
    "torchtext.vocab._default_unk_index",
}
# A tensor may repeat its storage's elements, as `expand` does, until it has this many.
_MAX_EXPANDED_ELEMENTS = 2**20
# A zip entry's local header ends in the lengths of the name and the extra field that follow it.
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")
# In the legacy format, each storage's bytes follow a count of this many bytes.
_LEGACY_COUNT_BYTES = 8
_VERIFIED_CHUNK_BYTES = 2**20


class InertObject:
    """Keeps a pickled object's attributes, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def read_torch_file(path: Path) -> object:
    """Return the saved object, in which each tensor is a read-only array that maps the file.

    Only a bfloat16 tensor is read at once, as it is copied into float32. Damage to a tensor's
    bytes therefore goes unseen here: call `verify_checksums` before using the values.
    """
    with _opened(path) as file:
        data = np.asarray(np.memmap(file, np.uint8, "r"))
        return _load_zip(file, data) if _is_zip(file) else _load_legacy(file, data)


def verify_checksums(path: Path) -> None:
    """Read the whole file, and raise `LoadError` if a part of it fails its CRC.

    `torch.load` does not check this. The legacy format has no CRCs, and so always passes.
    """
    with _opened(path) as file:
        if not _is_zip(file):
            return
        with zipfile.ZipFile(file) as archive:
            for entry in filter(_has_checksum, archive.infolist()):
                # zipfile compares the CRC once it has read an entry to its end.
                with archive.open(entry) as content:
                    while content.read(_VERIFIED_CHUNK_BYTES):
                        pass


def _is_zip(file: IO[bytes]) -> bool:
    file.seek(0)
    signature = file.read(2)
    file.seek(0)
    return signature == b"PK"


def _has_checksum(entry: zipfile.ZipInfo) -> bool:
    """After `torch.serialization.set_crc32_options(False)`, torch writes 0 for every CRC."""
    return entry.CRC != 0


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Open the file, and turn whatever goes wrong in reading it into a `LoadError`."""
    try:
        with path.open("rb") as file:
            yield file
    except _ForbiddenNameError as error:
        raise LoadError(
            f"{path} refers to '{error}', which is not on the allow-list for checkpoints, "
            "so it was not loaded. If you trust the file, save it again with only its weights, "
            "vocabulary and options."
        ) from None
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise LoadError(
            f"{path} is truncated, damaged or not a PyTorch checkpoint ({error}). Copy it again."
        ) from error


class _ForbiddenNameError(Exception):
    """The pickle names something that is on no allow-list."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], read_storage: ReadStorage) -> None:
        super().__init__(file, encoding="utf-8")
        self._read_storage = read_storage
        self._storages: dict[str, Array | None] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what this returns. So every function or class of ours is
        # made anew for it, and nothing that it changes is shared.
        full_name = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if module in ("torch", "torch.cuda") and name in STORAGES:
            return name
        if full_name in CONTAINERS:
            return CONTAINERS[full_name]
        if full_name in INERT:
            return type(name, (InertObject,), {})
        if full_name in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return lambda *arguments: _tensor(*arguments[:4])
        if full_name == "torch._utils._rebuild_parameter":
            return lambda tensor, *_: tensor
        if full_name == "collections.defaultdict":
            return lambda *_: {}
        raise _ForbiddenNameError(full_name)

    def persistent_load(self, pid: Any) -> Array | None:
        """Return the storage that the pickle refers to. Tensors that share one stay tied."""
        _tag, kind, key, _device, count, *view = pid
        if key not in self._storages:
            self._storages[key] = self._read_storage(key, kind, count)
        storage = self._storages[key]
        # The legacy format may refer to only a part of a storage.
        if storage is not None and view and view[0]:
            _view_key, start, length = view[0]
            return storage[start : start + length]
        return storage


def _storage(data: Array, kind: str, count: int) -> Array:
    values: Array = np.frombuffer(data, STORAGES[kind], count)
    return from_bfloat16(values) if kind == "BFloat16Storage" else values


def from_bfloat16(bits: Array) -> Array:
    """Widen to float32. NumPy has no bfloat16, which is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _tensor(
    storage: Array | None, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Array | None:
    """Return a view of a storage, after making sure that it stays inside that storage."""
    if storage is None:
        return None
    if 0 in shape:
        return np.empty(shape, storage.dtype)
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    # A stride of 0 repeats elements, so a few bytes could ask for any amount of memory.
    bloated = math.prod(shape) > max(storage.size, _MAX_EXPANDED_ELEMENTS)
    if min((offset, *shape, *strides)) < 0 or last >= storage.size or bloated:
        raise ValueError("a tensor reaches outside its data")
    steps = [step * storage.itemsize for step in strides]
    # Unlike `as_strided`, this constructor checks the bounds against the buffer itself.
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, steps)


def _load_zip(file: IO[bytes], data: Array) -> object:
    """Read the format of torch 1.6 and later: a zip with the pickle, and an entry per storage."""
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]

        def mapped(entry: zipfile.ZipInfo) -> Array:
            # torch compresses nothing, but someone may have zipped the file again.
            if entry.compress_type != zipfile.ZIP_STORED:
                return np.frombuffer(archive.read(entry), np.uint8)
            lengths = _ZIP_LOCAL_HEADER.unpack_from(data.data, entry.header_offset)
            start = entry.header_offset + _ZIP_LOCAL_HEADER.size + sum(lengths)
            return data[start : start + entry.file_size]

        def read_storage(key: str, kind: str, count: int) -> Array:
            return _storage(mapped(archive.getinfo(f"{folder}/data/{key}")), kind, count)

        # The pickle is small, so its CRC is checked at every read, if it has one.
        entry = archive.getinfo(f"{folder}/data.pkl")
        pickled = archive.read(entry) if _has_checksum(entry) else mapped(entry).tobytes()
        return _Unpickler(io.BytesIO(pickled), read_storage).load()


def _load_legacy(file: IO[bytes], data: Array) -> object:
    """Read the format from before torch 1.6: five pickles, and then each storage's count and bytes.

    The pickles hold a magic number, a version, facts about the system, the object, and the order
    of the storages. Only the object tells each storage's type, so it is read twice: once to find
    the storages, and once with them.
    """
    declared: dict[str, tuple[str, int]] = {}

    def declare(key: str, kind: str, count: int) -> None:
        declared[key] = kind, count

    def skim() -> Any:
        return _Unpickler(file, declare).load()

    if skim() != LEGACY_MAGIC:
        raise ValueError("it lacks PyTorch's mark")
    _version, _system = skim(), skim()
    object_start = file.tell()
    _object, keys = skim(), skim()
    storages = {}
    position = file.tell()
    for key in keys:
        kind, count = declared[key]
        position += _LEGACY_COUNT_BYTES
        storages[key] = _storage(data[position:], kind, count)
        position += count * np.dtype(STORAGES[kind]).itemsize
    file.seek(object_start)
    return _Unpickler(file, lambda key, *_: storages[key]).load()
