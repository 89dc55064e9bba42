"""A hook that misbehaves as its item says."""

import asyncio
import time
from typing import Any

ERRORS = {"interrupt": KeyboardInterrupt, "cancel": asyncio.CancelledError, "exit": SystemExit}


def misbehave(item: dict[str, Any], model: object) -> dict[str, Any]:
    if "hang" in item:
        time.sleep(item["hang"])
    if "raise" in item:
        raise ERRORS[item["raise"]]
    return item
