"""Reads a Firefox model's shortlist: for each source token, the tokens that may translate it.

The file is little-endian. Six u64 give a magic number, a checksum of all that follows it, how many
of the first target ids are always allowed, the longest list, the count of offsets and the count of
ids. Then come the u64 offsets of each source id's list, and the lists' u32 target ids.
"""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from translator_server.errors import LoadError
from translator_server.weights.folder import read_unpacked

MAGIC = 0xF11A48D5013417F5
_HEADER = struct.Struct("<6Q")


@dataclass(frozen=True)
class Shortlist:
    # The ids below this are always allowed.
    frequent: int
    # Source id N has the list `ids[offsets[N] : offsets[N + 1]]`.
    offsets: NDArray[np.int64]
    ids: NDArray[np.int32]


def read_shortlist(path: Path, source_size: int, target_size: int) -> Shortlist:
    """The sizes are those of the model's vocabularies."""
    data = read_unpacked(path)
    header = data[: _HEADER.size].ljust(_HEADER.size, b"\0")
    magic, stated_checksum, frequent, _, offset_count, id_count = _HEADER.unpack(header)
    ids_start = _HEADER.size + 8 * offset_count
    is_whole = magic == MAGIC and offset_count and len(data) == ids_start + 4 * id_count
    if not is_whole or checksum(data[16:]) != stated_checksum:
        raise LoadError(f"{path} is damaged, or is no binary shortlist. Download it again.")
    offsets = np.frombuffer(data, "<u8", offset_count, _HEADER.size)
    ids = np.frombuffer(data, "<u4", id_count, ids_start)
    if offset_count > source_size + 1 or max(frequent - 1, ids.max(initial=0)) >= target_size:
        raise another_models(path)
    # The last source ids may have no list.
    offsets = np.pad(offsets.clip(max=id_count), (0, source_size + 1 - offset_count), "edge")
    return Shortlist(frequent, offsets.astype(np.int64), ids.astype(np.int32))


def another_models(path: Path) -> LoadError:
    return LoadError(f"{path} is another model's. Use the one that came with the model.")


def checksum(data: bytes) -> int:
    """Boost's `hash_combine` over each whole u64."""
    seed = 0
    for (word,) in struct.iter_unpack("<Q", data[: len(data) // 8 * 8]):
        seed ^= (word + 0x9E3779B9 + (seed << 6) + (seed >> 2)) & 0xFFFFFFFFFFFFFFFF
    return seed
