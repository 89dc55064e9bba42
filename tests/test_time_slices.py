"""Long passes over text take turns."""

import threading

import pytest

from translator_server import time_slices
from translator_server.deadline import checking
from translator_server.errors import DeadlineError
from translator_server.time_slices import SLICE_SECONDS, TimeSlices


class World:
    """A clock that moves only by sleeping, and the thread that runs now."""

    now = 100.0
    thread = 1
    Lock = staticmethod(threading.Lock)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 1e-9

    def get_ident(self):
        return self.thread


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(time_slices, "time", world)
    monkeypatch.setattr(time_slices, "threading", world)
    return world


def test_a_lone_pass_pauses_in_each_slice_but_sleeps_little(world):
    slices = TimeSlices()
    sleeps = []
    for _ in range(100):
        before = world.now = world.now + SLICE_SECONDS / 20
        slices.wait_for_slice(lambda: None)
        sleeps.append(world.now - before)
    assert all(any(sleeps[start : start + 20]) for start in range(80))
    assert sum(sleeps) < 0.03 * 5 * SLICE_SECONDS


def test_a_second_pass_sleeps_until_a_slice_ends_which_nobody_released(world):
    slices = TimeSlices()
    slices.wait_for_slice(lambda: None)
    world.thread = 2
    slices.wait_for_slice(lambda: None)
    assert world.now == pytest.approx(100 + SLICE_SECONDS)


def test_a_waiting_pass_gives_up_at_its_deadline_and_leaves_the_line(world):
    def poll():
        if world.now > 100:
            raise DeadlineError("late")

    slices = TimeSlices()
    slices.wait_for_slice(poll)
    world.thread = 2
    with pytest.raises(DeadlineError):
        slices.wait_for_slice(poll)
    polls = iter([None])
    # A second poll would mean that the thread has had to wait.
    slices.wait_for_slice(lambda: next(polls))


@pytest.mark.parametrize(
    ("values", "slices"), [(range(256), 0), (range(257), 5), ((n for n in range(400)), 2)]
)
def test_only_a_pass_over_many_values_takes_turns(values, slices, monkeypatch):
    taken = []
    monkeypatch.setattr(time_slices.SLICES, "wait_for_slice", taken.append)
    list(checking(values, lambda: None))
    assert len(taken) == slices
