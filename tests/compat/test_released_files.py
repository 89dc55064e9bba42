"""The configs and the model cache that release 5be8a54 wrote still open, offline and read-only."""

import hashlib
import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from translator_server import TranslationServer
from translator_server.config.load import load_config

RELEASE = Path(__file__).parent / "5be8a54"
CONFIGS_AS_READ = json.loads((RELEASE / "configs-as-read.json").read_bytes())
EXPECTED = json.loads((RELEASE / "expected.json").read_bytes())
LIBRARIES = {"hub-onnx": "onnxruntime", "hub-torch": "transformers"}

PULLED_IN = Path("/tmp/translator-server-compat")
MODIFIED_SECONDS = 1_700_000_000
# For each local model: its entry's label, and the parts of the key that follow its files' stamp.
LOCAL_ENTRIES = {
    "marian": ("marian-ctranslate2-int8", [""]),
    "letters.pt": ("opennmt-letters-ctranslate2-float16", [""]),
    "en_de.argosmodel": ("en_de", []),
}


def assert_contains(found, expected):
    """A later release may add keys, but it must read the released ones as before."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_contains(*pair)
    else:
        assert found == expected


@pytest.mark.parametrize("path", sorted(RELEASE.glob("configs/*")), ids=lambda path: path.name)
def test_a_released_config_reads_as_it_did(path):
    expected = CONFIGS_AS_READ[path.name.partition(".")[0]]
    assert_contains(load_config(path).model_dump(mode="json"), expected)


def digest(parts):
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def released_entry_name(model, folder):
    """A local model's entry is named after its path. This is the release's rule, frozen."""
    label, rest_of_key = LOCAL_ENTRIES[model]
    path = RELEASE / "models" / model
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    stamp = digest(
        [
            f"{folder / file.relative_to(RELEASE)} {file.stat().st_size} {MODIFIED_SECONDS * 10**9}"
            for file in files
        ]
    )
    return f"{label}-{digest(['1', label, stamp, *rest_of_key])}"


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The release's folder, as if `pull` had run here."""
    home = Path(shutil.copytree(RELEASE, tmp_path.resolve() / "home"))
    for file in (home / "models").rglob("*"):
        os.utime(file, (MODIFIED_SECONDS, MODIFIED_SECONDS))
    entries = home / "cache" / "translator-server"
    for model in LOCAL_ENTRIES:
        recorded = entries / released_entry_name(model, PULLED_IN)
        recorded.rename(entries / released_entry_name(model, home))
    monkeypatch.chdir(home)
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("HF_HOME", str(home / "empty-hub-cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return home


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] if "torch" in n else []) for n in EXPECTED]
)
def test_a_released_cache_serves_with_no_network_and_no_write(home, name):
    if name in LIBRARIES:
        pytest.importorskip(LIBRARIES[name])
    expected = EXPECTED[name]
    before = snapshot(home)
    with closing(TranslationServer()) as server:
        server.start("conf.json")
        texts, scores, _, _ = server.run([{"id": name, "src": expected["src"]}])
    assert texts == [expected["tgt"]]
    # At int8 a score depends on the CPU: with VNNI, the release itself is 0.013 off its recording.
    assert scores == pytest.approx([expected["pred_score"]], abs=0.03)
    # File modes do not stop root, so the test looks for writes instead of forbidding them.
    assert snapshot(home) == before


def test_a_released_entry_that_was_damaged_is_built_again(home):
    for weights in home.glob("cache/*/*-int8-*/model.bin"):
        weights.write_bytes(b"\xff" * weights.stat().st_size)
    with closing(TranslationServer()) as server:
        server.start("conf.json")
        expected = EXPECTED["folder"]
        assert server.run([{"id": "folder", "src": expected["src"]}])[0] == [expected["tgt"]]
        # The hub is out of reach, but the cache also has that model in float32.
        assert server.run([{"id": "hub", "src": expected["src"]}])[0] == [expected["tgt"]]
