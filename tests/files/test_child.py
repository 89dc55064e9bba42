"""The child processes that run the passes: how they are shared, and when they end."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.support.full_heap import fill_heap, lose_memory_error, read_with
from tests.support.sample_files import text_of, translated, word_file
from tests.support.stand_in import wait_until
from translator_server.child import Child
from translator_server.errors import ClientGoneError, ServerModelError, TooLargeError
from translator_server.files import child
from translator_server.files.child import PassLimits
from translator_server.files.keyed.existing import MergeError

# This takes many seconds to read, and little memory.
SLOW = word_file("<w:p/>" * 3_000_000)


@pytest.fixture
def started(monkeypatch):
    """Lists the processes that the test starts. None is idle at first."""
    processes = []

    def start():
        new = Child()
        processes.append(new._process)
        return new

    for each in list(child._idle):
        child._end_if_idle(each)
    monkeypatch.setattr(child, "Child", start)
    monkeypatch.setattr(child, "_MAX_HEAP_FOR_REUSE", 2**40)
    return processes


def test_one_child_serves_file_after_file_and_ends_when_idle(started, monkeypatch):
    assert text_of("a.txt", "one") == "oneo"
    with pytest.raises(MergeError, match=r"existing translation of a.json is damaged"):
        translated("a.json", '["one"]', existing=b"[")
    assert text_of("a.txt", "two") == "twoo"
    (process,) = started
    monkeypatch.setattr(child, "IDLE_SECONDS", 0.05)
    translated("a.txt", "three")
    wait_until(lambda: process.poll() is not None)


def test_a_child_is_not_used_again_once_its_heap_has_grown(started, monkeypatch):
    monkeypatch.setattr(child, "_MAX_HEAP_FOR_REUSE", 0)
    assert text_of("a.txt", "one") == "oneo"
    assert [process.poll() is not None for process in started] == [True, True]


def test_a_slow_file_is_refused_and_its_child_ends(started):
    with pytest.raises(TooLargeError, match=r"a.docx takes more than 0.3 s"):
        translated("a.docx", SLOW, limits=PassLimits(seconds=0.3))
    assert started[0].poll() is not None


def test_a_small_file_passes_a_slow_one_which_ends_with_its_request(started):
    has_left = threading.Event()

    def check():
        if has_left.is_set():
            raise ClientGoneError

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(translated, "a.docx", SLOW, limits=PassLimits(check=check))
        wait_until(lambda: started)
        assert text_of("a.txt", "one") == "oneo"
        has_left.set()
        assert isinstance(slow.exception(), ClientGoneError)
    assert started[0].poll() is not None


def test_one_keys_slow_files_leave_a_child_for_the_others(started, monkeypatch):
    monkeypatch.setattr(child, "MAX_CHILDREN", 2)
    has_left = threading.Event()

    def check():
        if has_left.is_set():
            raise ClientGoneError

    with ThreadPoolExecutor() as pool:
        greedy = PassLimits(check=check, caller="a")
        slow = [pool.submit(translated, "a.docx", SLOW, limits=greedy) for _ in range(2)]
        wait_until(lambda: started)
        assert text_of("a.txt", "one", limits=PassLimits(caller="b")) == "oneo"
        has_left.set()
        assert all(isinstance(each.exception(), ClientGoneError) for each in slow)


def test_a_childs_death_fails_only_the_file_that_it_was_reading(started):
    kill = PassLimits(check=lambda: started[-1].kill())
    with pytest.raises(ServerModelError, match=r"reads a.docx ended with status -9"):
        translated("a.docx", SLOW, limits=kill)
    assert text_of("a.txt", "one") == "oneo"
    started[-1].kill()
    started[-1].wait()
    assert text_of("a.txt", "two") == "twoo"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a heap")
@pytest.mark.parametrize("greedy_filter", [fill_heap, lose_memory_error])
def test_a_heap_that_is_full_to_the_last_byte_is_a_refusal(greedy_filter):
    with closing(Child()) as process, pytest.raises(TooLargeError, match="MiB of memory"):
        process.call(partial(read_with, greedy_filter))


def test_a_fault_comes_back_with_its_traceback_and_sigterm_is_left_to_the_parent():
    with closing(Child()) as process:
        with pytest.raises(RuntimeError, match=r"(?s)Traceback.*ValueError"):
            process.call(partial(int, "text"))
        process.call(partial(signal.raise_signal, signal.SIGTERM))
        assert process.call(os.getppid) == os.getpid()


def test_a_busy_child_ends_with_its_parent():
    program = (
        "import functools, os, time; from translator_server.child import Child; child = Child(); "
        "child.call(os.getpid); checks = iter(range(2)); "
        "die = lambda: next(checks) and os._exit(0); "
        "child.call(functools.partial(time.sleep, 100), die)"
    )
    # The child shares the parent's standard error, which stays open until both have ended.
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=30, cwd=root, check=True
    )
