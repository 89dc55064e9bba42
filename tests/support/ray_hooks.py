"""A hook that lets a test see into the process that translates, and act there.

Importing this module makes that process note each engine that opens, and each ticket that decodes.
"""

import os
import time
import weakref
from pathlib import Path

from translator_server.engines.ct2.engine import CTranslate2Engine
from translator_server.scheduling.ticket import Ticket

_opened = []
_tickets = weakref.WeakSet()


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


def _observe(kind, name, note):
    method = getattr(kind, name)

    def observed(self, *arguments):
        note(self)
        return method(self, *arguments)

    setattr(kind, name, observed)


_observe(CTranslate2Engine, "__init__", lambda engine: _opened.append(None))
_observe(Ticket, "decode", _tickets.add)


def _calls():
    calls = [ticket.call for ticket in list(_tickets) if not ticket.closed]
    return [
        (call.request_id, dict(call.trace), call.deadline and call.deadline - time.monotonic())
        for call in calls
    ]


TELL = {"pid": os.getpid, "engines opened": lambda: (os.getpid(), len(_opened)), "calls": _calls}
