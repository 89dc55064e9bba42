"""Weights that fail their CRC are refused where they would be used, and the old ones serve on."""

import shutil
import zipfile

import pytest

from tests.support import opennmt
from tests.support.opennmt import APPLES, DATA, TRANSFORMER, best, both_engines, translate
from tests.support.tiny_models import SENTENCES, copy_of, tiny
from translator_server.errors import LoadError
from translator_server.weights.opennmt_checkpoint import read_checkpoint

own_cache, serve = opennmt.own_cache, opennmt.serve


def flip_a_bit_of_a_tensor(path):
    with zipfile.ZipFile(path) as archive:
        tensors = [entry for entry in archive.infolist() if "/data/" in entry.filename]
        largest = max(tensors, key=lambda entry: entry.file_size)
    content = bytearray(path.read_bytes())
    content[largest.header_offset + largest.file_size // 2] ^= 0x40
    path.write_bytes(content)


def assert_damage_is_refused(server, path, text):
    before = translate(server, text)
    intact = path.read_bytes()
    flip_a_bit_of_a_tensor(path)
    with pytest.raises(LoadError, match=f"{path.name} is .*damaged.*Bad CRC-32") as refusal:
        server.reload_model(0)
    assert refusal.value.status == 503
    assert translate(server, text) == before

    path.write_bytes(intact)
    server.reload_model(0)
    assert best(translate(server, text)) == best(before)


@both_engines
def test_a_damaged_checkpoint_is_not_swapped_in(serve, tmp_path, entry):
    path = shutil.copyfile(DATA / entry["model"], tmp_path / "model.pt")
    server = serve({**entry, "model": str(path), "cache_size": 0})
    assert_damage_is_refused(server, path, APPLES)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["ctranslate2", "torch"])
def test_a_damaged_pytorch_model_bin_is_not_swapped_in(serve, tmp_path_factory, engine):
    folder = copy_of("marian", tmp_path_factory)
    entry = tiny("marian", tmp_path_factory).entry(model=str(folder), engine=engine, cache_size=0)
    assert_damage_is_refused(serve(entry), folder / "pytorch_model.bin", SENTENCES[0])


def test_reading_a_checkpoints_options_does_not_read_its_tensors(tmp_path):
    path = shutil.copyfile(DATA / TRANSFORMER["model"], tmp_path / "model.pt")
    flip_a_bit_of_a_tensor(path)
    assert read_checkpoint(path).is_transformer


@pytest.mark.slow
@both_engines
def test_a_checkpoint_that_was_saved_without_crcs_serves(serve, tmp_path, entry):
    serialization = pytest.importorskip("torch.serialization", reason="needs the 'torch' extra")
    serialization.set_crc32_options(False)
    try:
        path = opennmt.altered(entry["model"], tmp_path / "model.pt", lambda saved: None)
    finally:
        serialization.set_crc32_options(True)
    with zipfile.ZipFile(path) as archive:
        assert {member.CRC for member in archive.infolist()} == {0}
    server = serve({**entry, "model": path}, entry)
    assert best(translate(server, APPLES, id=0)) == best(translate(server, APPLES, id=1))
