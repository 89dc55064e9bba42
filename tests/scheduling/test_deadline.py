"""A request's passes look at its deadline often, but not at every call."""

from types import SimpleNamespace

import pytest

from translator_server import deadline
from translator_server.errors import DeadlineError


def test_a_throttled_check_runs_at_once_and_then_only_when_time_has_passed(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: clock.now))
    checked_at = []
    check = deadline.throttled(lambda: checked_at.append(clock.now))
    for clock.now in (0.0, 0.0, 0.0005, 0.002, 0.0025, 5.0):
        check()
    assert checked_at == [0.0, 0.002, 5.0]


def test_a_throttled_check_that_has_raised_raises_again():
    def expired():
        raise DeadlineError("The request passed its deadline.")

    check = deadline.throttled(expired)
    for _ in range(2):
        with pytest.raises(DeadlineError):
            check()
