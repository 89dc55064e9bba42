"""The allow-list reader of torch's files."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from translator_server.errors import LoadError
from translator_server.weights.pickles import read_torch_file, verify_checksums

both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs the 'torch' extra")


def write_zip(path, pickled, data=b""):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickled)
        archive.writestr("model/data/0", data)
    return path


def tensor_pickle(offset, size, stride):
    """Pickle a tensor of one dimension, over a storage of four floats."""
    return (
        "ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI4\ntQ"
        f"I{offset}\n(I{size}\nt(I{stride}\nttR."
    )


@both_formats
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int64", "bool"])
@pytest.mark.slow
def test_tensors_equal_torchs(torch, tmp_path, zipped, dtype):
    whole = (torch.arange(24).reshape(4, 6) / 3).to(getattr(torch, dtype))
    tensors = {
        "whole": whole,
        "view": whole[1:, ::2].T,
        "scalar": whole[2, 3],
        "empty": whole[:0],
        "parameter": torch.nn.Parameter(torch.ones(2)),
    }
    torch.save(tensors, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    verify_checksums(tmp_path / "m.pt")
    loaded = read_torch_file(tmp_path / "m.pt")
    assert list(loaded) == list(tensors)
    for name, tensor in tensors.items():
        assert np.array_equal(loaded[name], tensor.detach().double().numpy())


@both_formats
def test_a_function_outside_the_allow_list_is_named_and_not_run(tmp_path, zipped):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    path, pickled = tmp_path / "m.pt", pickle.dumps(Touches())
    if zipped:
        write_zip(path, pickled)
    else:
        path.write_bytes(pickled)
    with pytest.raises(LoadError, match=r"io\.open'"):
        read_torch_file(path)
    assert not (tmp_path / "touched").exists()


@both_formats
@pytest.mark.slow
def test_a_file_cut_anywhere_is_refused(torch, tmp_path, zipped):
    torch.save({"w": torch.ones(100)}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    content = (tmp_path / "m.pt").read_bytes()
    for length in range(0, len(content), 37):
        (cut := tmp_path / f"{length}.pt").write_bytes(content[:length])
        with pytest.raises(LoadError, match="truncated"):
            read_torch_file(cut)


def test_a_tensor_within_its_data_is_read(tmp_path):
    path = write_zip(tmp_path / "m.pt", tensor_pickle(1, 2, 2), np.arange(4, dtype="<f4").tobytes())
    assert read_torch_file(path).tolist() == [1, 3]


@pytest.mark.parametrize("layout", [(0, 5, 1), (3, 2, 1), (0, 2, -1), (-1, 1, 1), (0, 2**40, 0)])
def test_a_tensor_outside_its_data_is_refused(tmp_path, layout):
    with pytest.raises(LoadError, match="outside its data"):
        read_torch_file(write_zip(tmp_path / "m.pt", tensor_pickle(*layout), bytes(16)))


def test_the_field_of_a_model_trained_with_alignments_is_read(tmp_path):
    module = "conmt.inputters.inputter\n"
    pickled = f"{module}AlignField\n(tR(dVpreprocessing\n{module}parse_align_idx\nsb."
    assert "preprocessing" in vars(read_torch_file(write_zip(tmp_path / "m.pt", pickled)))


def test_a_damaged_pickle_is_refused_at_every_read(tmp_path):
    path = write_zip(tmp_path / "m.pt", pickle.dumps({"heads": 8}))
    path.write_bytes(path.read_bytes().replace(b"heads", b"beads"))
    with pytest.raises(LoadError, match="Bad CRC-32"):
        read_torch_file(path)


def test_a_missing_file_is_named():
    with pytest.raises(LoadError, match=r"Cannot read absent\.pt"):
        read_torch_file(Path("absent.pt"))
