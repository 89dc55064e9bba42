"""The cache of converted models, and the child process that fills it."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from translator_server.errors import LoadError
from translator_server.loading import disk_cache
from translator_server.loading.child import isolated

# Says when it starts and when it builds; the build then waits for a line.
BUILDER = """
from translator_server.loading import disk_cache
import filelock
def build(folder):
    (folder / "weights").write_text("half")
    print("building", flush=True)
    (folder / "weights").write_text(input())
print("started", flush=True)
print((disk_cache.cached("model", ["key"], build) / "weights").read_text())
"""


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def write(folder: Path):
    (folder / "weights").write_text("whole")


def overwrite(file: Path):
    file.write_bytes(b"7" * file.stat().st_size)


def never(folder: Path):
    pytest.fail("built again")


def builder(*awaited: str) -> subprocess.Popen:
    pipe = subprocess.PIPE
    process = subprocess.Popen([sys.executable, "-c", BUILDER], stdin=pipe, stdout=pipe, text=True)
    assert tuple(process.stdout.readline().strip() for _ in awaited) == awaited
    return process


def test_of_two_processes_one_builds_and_both_get_the_whole_entry():
    first = builder("started", "building")
    second = builder("started")
    assert disk_cache.find("model", ["key"]) is None
    assert first.communicate("first\n")[0] == "first\n"
    assert second.communicate("second\n")[0] == "first\n"


def test_leftovers_of_a_killed_build_go_and_those_of_a_running_one_stay():
    with builder("started", "building") as process:
        disk_cache.cached("other", [], write)
        assert len(list(disk_cache.root().glob("*.partial"))) == 1
        process.kill()
    disk_cache.cached("third", [], write)
    assert not list(disk_cache.root().glob("*.partial"))
    assert (disk_cache.cached("model", ["key"], write) / "weights").read_text() == "whole"


@pytest.mark.parametrize("name", ["weights", disk_cache.MANIFEST, disk_cache.CHECKSUMS])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 2), overwrite])
def test_a_damaged_entry_is_built_again(name, damage):
    damage(disk_cache.cached("model", [], write) / name)
    assert disk_cache.find("model", []) is None
    assert (disk_cache.cached("model", [], write) / "weights").read_text() == "whole"


def test_a_damaged_entry_that_cannot_be_built_again_is_named():
    def offline(folder: Path):
        raise LoadError("There is no network.")

    entry = disk_cache.cached("model", [], write)
    overwrite(entry / "weights")
    with pytest.raises(LoadError, match=f"{entry} is damaged.*no network"):
        disk_cache.cached("model", [], offline)


def test_a_new_format_version_does_not_read_old_entries(monkeypatch):
    disk_cache.cached("model", [], write)
    monkeypatch.setattr(disk_cache, "FORMAT_VERSION", disk_cache.FORMAT_VERSION + 1)
    assert disk_cache.find("model", []) is None


def test_a_whole_entry_is_served_without_a_write():
    entry = disk_cache.cached("model", [], write)
    for lock in disk_cache.root().glob("*.lock"):
        lock.unlink()
    os.utime(disk_cache.root(), (0, 0))
    assert disk_cache.cached("model", [], never) == entry
    assert disk_cache.root().stat().st_mtime == 0


def test_a_full_disk_is_named_and_leaves_nothing():
    def overflow(folder: Path):
        write(folder)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(LoadError, match=r"No space left.*XDG_CACHE_HOME"):
        disk_cache.cached("model", [], overflow)
    assert not [path for path in disk_cache.root().iterdir() if path.is_dir()]


def test_a_cache_folder_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(LoadError, match="XDG_CACHE_HOME"):
        disk_cache.cached("model", [], write)


def test_a_child_returns_its_result_whatever_it_prints():
    assert isolated(os.getpid) != os.getpid()
    assert isolated(print, "noise") is None


def test_a_childs_failure_or_death_is_a_load_error():
    with pytest.raises(LoadError, match="ValueError"):
        isolated(int, "text")
    with pytest.raises(LoadError, match="free some memory"):
        isolated(signal.raise_signal, signal.SIGKILL)
