"""Hooks as an OpenNMT-py user would write them."""

import re
from copy import deepcopy
from typing import Any

calls: list[tuple[Any, Any]] = []


def pre(item: Any, model: Any) -> Any:
    calls.append((deepcopy(item), model))
    return item


post_keep = pre


def split(item: Any, model: Any) -> Any:
    item["seg"] = re.split(r"(?<=\.) ", item["seg"][0])
    item["n_seg"] = len(item["seg"])
    return item


def join(item: Any, model: Any) -> str:
    return " ".join(item["seg"])


def boom(item: Any, model: Any) -> Any:
    raise RuntimeError("hook failed")


def one_arg(item: Any) -> Any:
    return item
