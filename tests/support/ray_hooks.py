"""A hook that lets a test see into the process that translates, and act there."""

import gc
import os
import time
from pathlib import Path

from translator_server.models.copies import Copy
from translator_server.scheduling.ticket import Ticket


def act(package, model):
    if "pause" in package:
        time.sleep(package["pause"])
    if "tally" in package:
        with Path(package["tally"]).open("a") as tally:
            tally.write(".")
    if "die_once" in package and not Path(package["die_once"]).exists():
        Path(package["die_once"]).touch()
        os._exit(1)
    if "tell" in package:
        return str(TELL[package["tell"]]())
    return " ".join(package["seg"])


def _alive(kind):
    return [each for each in gc.get_objects() if type(each) is kind]


def _weights():
    """Names each copy of weights that the process has open."""
    for copy in _alive(Copy):
        vars(copy).setdefault("name", os.urandom(8).hex())
    return sorted(copy.name for copy in _alive(Copy) if copy.opened)


def _calls():
    return [
        (each.call.request_id, dict(each.call.trace), each.call.deadline - time.monotonic())
        for each in _alive(Ticket)
        if not each.closed
    ]


TELL = {"pid": os.getpid, "weights": _weights, "calls": _calls}
