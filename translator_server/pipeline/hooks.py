"""OpenNMT-py's `preprocess` and `postprocess` hooks: users' functions around the pipeline."""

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

Hook = Callable[[Any, Any], Any]
# The item as hooks see it: the client's keys, with its text as a list under "seg".
HookItem = dict[str, Any]

LOCK_TIMEOUT_SECONDS = 120


def with_hooks(config: ModelConfig, translate: Translate) -> Translate:
    if not (config.preprocess or config.postprocess):
        return translate
    hooks = _Hooks(config)

    def translate_hooked(tasks: Sequence[Task], bundle: Bundle, decode: Decode) -> Iterator[Piece]:
        packages = [hooks.preprocess(task.item) for task in tasks]
        segments = [
            replace(task, item=replace(task.item, src=text, ref=ref))
            for task, package in zip(tasks, packages, strict=True)
            for text, ref in zip(package["seg"], _references(package), strict=False)
        ]
        results = (piece.result for piece in translate(segments, bundle, decode) if piece.result)
        for index, (task, package) in enumerate(zip(tasks, packages, strict=True)):
            parts = list(islice(results, len(package["seg"])))
            result = Result(
                tuple(hooks.join(task.item, package, parts, n) for n in range(task.options.n_best)),
                tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
                sum(part.source_tokens for part in parts),
                sum(part.target_tokens for part in parts),
            )
            yield Piece(index, result.translations[0].text, result)

    return translate_hooked


def check_hooks(config: ModelConfig) -> list[str]:
    """Why each hook that cannot be imported cannot be."""
    problems = []
    for path in (*config.preprocess, *config.postprocess):
        try:
            _imported(path)
        except LoadError as error:
            problems.append(str(error))
    return problems


def _imported(path: str) -> Hook:
    # Last, so that a stray file there cannot stand in for a library.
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
    try:
        inspect.signature(hook, follow_wrapped=False).bind("item", "model")
    except (TypeError, ValueError):
        return partial(_call_old_hook, hook)
    return hook


def _call_old_hook(hook: Callable[..., Any], value: Any, model: object) -> Any:
    """Before OpenNMT-py 1.2 a hook had one argument: at first a text, later the item."""
    if isinstance(value, dict):
        # A hook that expects the item fails as soon as it looks into a text.
        with suppress(TypeError, AttributeError):
            return value | {"seg": [hook(text) for text in value["seg"]]}
    return hook(value)


def _references(package: HookItem) -> Iterator[str | None]:
    """A hook that splits `seg` need not lengthen `ref`."""
    given = package.get("ref")
    known = given if isinstance(given, list | tuple) else [given]
    return chain((ref if isinstance(ref, str) else None for ref in known), repeat(None))


class _Hooks:
    def __init__(self, config: ModelConfig) -> None:
        self._before = [(path, _imported(path)) for path in config.preprocess]
        self._after = [(path, _imported(path)) for path in config.postprocess]
        # What hooks know as the model. They may keep their own state on it.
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
        package = {key: deepcopy(value) for key, value in item.fields.items() if key != "src"}
        package |= {"seg": [item.src.strip()], "ref": [item.ref], "src_feats": [None], "n_seg": 1}
        for path, hook in self._before:
            package = self._call(path, hook, package)
            if not _has_segments(package):
                raise HookError(
                    f"The hook '{path}' should return the item, with a list of strings as 'seg'."
                )
        return package

    def join(self, item: Item, package: HookItem, parts: list[Result], rank: int) -> Translation:
        """An item's translation at one rank, from those of its segments."""
        chosen = [part.translations[min(rank, len(part.translations) - 1)] for part in parts]
        texts = [translation.text for translation in chosen]
        aligned = any(translation.alignments for translation in chosen)
        return Translation(
            spaced_like(item.src, self._postprocess(package, texts)),
            sum(translation.score for translation in chosen) / max(1, len(chosen)),
            tuple(pair for each in chosen if aligned for pair in each.alignments or [("", "")]),
        )

    def _postprocess(self, package: HookItem, texts: list[str]) -> str:
        if not self._after:
            return " ".join(texts)
        value: Any = deepcopy(package) | {"seg": texts}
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
    """Tokenizers and JSON both fail on a lone surrogate."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
