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


def forgets(item: Any, model: Any) -> None:
    pass


def upper_text(line: str) -> str:
    return line.upper()


def apples_text(line: str) -> str:
    return re.sub("pears", "apples", line)


def apples_item(item: Any) -> Any:
    item["seg"] = [apples_text(text) for text in item["seg"]]
    return item


def upper_item(item: Any) -> Any:
    return {**item, "seg": [text.upper() for text in item.get("seg")]}
