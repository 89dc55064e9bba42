"""Runs OpenNMT-py's `preprocess` and `postprocess` hooks, which are the operator's functions.

A preprocess hook may change an item's text, or split it into several segments. Each segment is
translated as an item of its own, and the postprocess hooks join the translations again.
"""

import inspect
import logging
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from translator_server.bundle import Bundle
from translator_server.config.schema import ModelConfig
from translator_server.errors import HookError, LoadError, UnavailableError
from translator_server.messages import Item, Piece, Result, Translation
from translator_server.pipeline.framing import Decode, Task, Translate
from translator_server.pipeline.raw import spaced_like

# A hook is called with a value and the model, and returns the value for the next hook.
Hook = Callable[[Any, Any], Any]
# Hooks see an item as the client's keys, with its text as a list of segments under "seg".
HookItem = dict[str, Any]

# A request waits this long for another request's hook to end.
LOCK_TIMEOUT_SECONDS = 120


def with_hooks(config: ModelConfig, translate: Translate) -> Translate:
    """Wrap `translate` in the config's hooks. Raises `LoadError` if one cannot be imported."""
    if not (config.preprocess or config.postprocess):
        return translate
    hooks = _Hooks(config)

    def translate_hooked(tasks: Sequence[Task], bundle: Bundle, decode: Decode) -> Iterator[Piece]:
        hook_items = [hooks.preprocess(task.item) for task in tasks]
        segments = [
            replace(task, item=replace(task.item, src=text, ref=ref))
            for task, hook_item in zip(tasks, hook_items, strict=True)
            for text, ref in zip(hook_item["seg"], _references(hook_item), strict=False)
        ]
        # A postprocess hook needs the whole translation, so an item is streamed as one piece.
        results = (piece.result for piece in translate(segments, bundle, decode) if piece.result)
        for index, (task, hook_item) in enumerate(zip(tasks, hook_items, strict=True)):
            parts = list(islice(results, len(hook_item["seg"])))
            ranks = range(task.options.n_best)
            result = Result(
                tuple(hooks.join(task.item, hook_item, parts, rank) for rank in ranks),
                tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
                source_tokens=sum(part.source_tokens for part in parts),
                target_tokens=sum(part.target_tokens for part in parts),
            )
            yield Piece(index, result.translations[0].text, result)

    return translate_hooked


def check_hooks(config: ModelConfig) -> list[str]:
    """Return a message for each of the config's hooks that cannot be imported."""
    problems = []
    for path in (*config.preprocess, *config.postprocess):
        try:
            _imported(path)
        except LoadError as error:
            problems.append(str(error))
    return problems


def _imported(path: str) -> Hook:
    # The working directory goes last, so that a stray file in it cannot shadow a library.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        hook: Hook = pkgutil.resolve_name(":".join(path.rsplit(".", 1)))
    except (Exception, SystemExit) as error:
        raise LoadError(
            f"The hook '{path}' cannot be imported ({type(error).__name__}: {error}). "
            "Name it as module.function, with the module installed or in the working directory."
        ) from error
    if not callable(hook):
        raise LoadError(f"The hook '{path}' is not a function. Name it as module.function.")
    # A hook that does not take two arguments is of the old kind.
    try:
        inspect.signature(hook, follow_wrapped=False).bind("item", "model")
    except (TypeError, ValueError):
        return partial(_call_old_hook, hook)
    return hook


def _call_old_hook(hook: Callable[..., Any], value: Any, model: object) -> Any:
    """Call a hook from before OpenNMT-py 1.2, whose only argument is either a text or the item."""
    if isinstance(value, dict):
        # The text is tried first. A hook that expects the item fails as soon as it indexes a text.
        with suppress(TypeError, AttributeError):
            return value | {"seg": [hook(text) for text in value["seg"]]}
    return hook(value)


def _references(hook_item: HookItem) -> Iterator[str | None]:
    """Yield each segment's `ref`, then None for ever: a hook may split "seg" and leave "ref"."""
    given = hook_item.get("ref")
    known = given if isinstance(given, list | tuple) else [given]
    return chain((ref if isinstance(ref, str) else None for ref in known), repeat(None))


class _Hooks:
    """One model's hooks, with the state that they share."""

    def __init__(self, config: ModelConfig) -> None:
        self._before = [(path, _imported(path)) for path in config.preprocess]
        self._after = [(path, _imported(path)) for path in config.postprocess]
        # The hooks get this object as the model, and may keep their own state on it.
        self._model = SimpleNamespace(
            model_id=config.id,
            model_root=config.model_root,
            custom_opt=deepcopy(config.custom_opt),
            user_opt=deepcopy(config.opt),
            logger=logging.getLogger(__name__),
        )
        # OpenNMT-py ran a model's hooks one at a time, so they may not be thread-safe.
        self._lock = threading.Lock()

    def preprocess(self, item: Item) -> HookItem:
        fields = {key: deepcopy(value) for key, value in item.fields.items() if key != "src"}
        segments = {"seg": [item.src.strip()], "ref": [item.ref], "src_feats": [None], "n_seg": 1}
        hook_item = fields | segments
        for path, hook in self._before:
            hook_item = self._call(path, hook, hook_item)
            if not _has_segments(hook_item):
                raise HookError(
                    f"The hook '{path}' should return the item, with a list of strings as 'seg'."
                )
        return hook_item

    def join(self, item: Item, hook_item: HookItem, parts: list[Result], rank: int) -> Translation:
        """Make an item's translation at one rank from the translations of its segments."""
        chosen = [part.ranked(rank) for part in parts]
        text = self._postprocess(hook_item, [translation.text for translation in chosen])
        mean_score = sum(translation.score for translation in chosen) / max(1, len(chosen))
        alignments: list[tuple[str, str]] = []
        if any(translation.alignments for translation in chosen):
            # A blank segment gets a blank alignment, so that the others keep their positions.
            for translation in chosen:
                alignments += translation.alignments or [("", "")]
        return Translation(spaced_like(item.src, text), mean_score, tuple(alignments))

    def _postprocess(self, hook_item: HookItem, texts: list[str]) -> str:
        if not self._after:
            return " ".join(texts)
        # The hooks run once for each rank, and may change what they are given.
        value: Any = deepcopy(hook_item) | {"seg": texts}
        for path, hook in self._after:
            value = self._call(path, hook, value)
        if _has_segments(value):
            return " ".join(value["seg"])
        if not _is_text(value):
            raise HookError(
                f"The last postprocess hook, '{path}', should return a string or the item, "
                f"not {type(value).__name__}."
            )
        return str(value)

    def _call(self, path: str, hook: Hook, value: Any) -> Any:
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise UnavailableError(f"The hook '{path}' is held up by another request. Try again.")
        try:
            return hook(value, self._model)
        except (Exception, SystemExit) as error:
            raise HookError(
                f"The hook '{path}' failed ({type(error).__name__}: {error}). "
                "Fix the hook, or send the keys that it expects."
            ) from error
        finally:
            self._lock.release()


def _has_segments(value: object) -> bool:
    texts = value.get("seg") if isinstance(value, dict) else None
    return isinstance(texts, list | tuple) and all(map(_is_text, texts))


def _is_text(value: object) -> bool:
    """A string with a lone surrogate does not count, because tokenizers and JSON fail on it."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
