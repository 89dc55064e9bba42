"""Filters that leave no memory for handling their own failure. They run in a child."""

from dataclasses import replace

from translator_server.files import child
from translator_server.files.kinds import BY_NAME, KINDS
from translator_server.files.passes import FilePass

_kept = [None]


def read_with(greedy_filter):
    BY_NAME["greedy"] = replace(KINDS[0], filter=greedy_filter)
    child._run_filter("greedy", FilePass("a.txt", "de"), b"", 120 * 2**20)


def fill_heap(file, data):
    while True:
        _kept[0] = (_kept[0], None)


def lose_memory_error(file, data):
    """CPython does this when it cannot allocate a traceback, which no test can make certain."""
    raise SystemError("error return without exception set")
