"""Runs OpenNMT-py's `preprocess` and `postprocess` hooks, which are the operator's functions.

A preprocess hook may change an item's text, or split it into several segments. Each segment is
translated as an item of its own, and the postprocess hooks join the translations again.
"""

import inspect
import logging
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from translator_server.config.schema import ModelConfig
from translator_server.errors import HookError, LoadError
from translator_server.messages import Call, Item, Piece, Result, Translation, copy_with
from translator_server.pipeline.hook_runner import HookRunner
from translator_server.pipeline.offsets import distinct, segment_warnings
from translator_server.pipeline.segments import Task, Translate

T = TypeVar("T")

# A hook is called with a value and the model, and returns the value for the next hook.
Hook = Callable[[Any, Any], Any]
# Hooks see an item as the client's keys, with its text as a list of segments under "seg".
HookItem = dict[str, Any]

# A request runs the hooks for this many items in one turn.
_ITEMS_IN_A_TURN = 64


def _in_turns(values: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(values)
    while turn := list(islice(rest, size)):
        yield turn


def _parts(task: Task, hook_item: HookItem) -> list[Task]:
    return [
        replace(task, item=copy_with(task.item, src=text, ref=ref))
        for text, ref in zip(hook_item["seg"], _references(hook_item), strict=False)
    ]


@dataclass(frozen=True)
class _Translated:
    """An item with the results of its segments."""

    index: int
    task: Task
    hook_item: HookItem
    parts: list[Result]

    def piece(self, translations: Iterable[Translation]) -> Piece:
        result = Result(
            tuple(translations),
            distinct(segment_warnings(self.task.item.src, self.hook_item["seg"], self.parts)),
            source_tokens=sum(part.source_tokens for part in self.parts),
            target_tokens=sum(part.target_tokens for part in self.parts),
            terms=tuple(term for part in self.parts for term in part.terms),
        )
        return Piece(self.index, result.translations[0].text, result)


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
    except BaseException as error:
        # Only the main thread gets Ctrl-C. Elsewhere, the module has raised this itself.
        on_main_thread = threading.current_thread() is threading.main_thread()
        if isinstance(error, KeyboardInterrupt) and on_main_thread:
            raise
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


class Hooks:
    """One model's hooks and their state. Raises `LoadError` if one cannot be imported."""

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
        self._runner = HookRunner()

    def around(self, translate: Translate, tasks: Sequence[Task], call: Call) -> Iterator[Piece]:
        """Run the preprocess hooks, translate what they make, and run the postprocess hooks."""
        hook_items: list[HookItem] = []
        for turn in _in_turns(tasks, _ITEMS_IN_A_TURN):
            hook_items += self._runner.run([partial(self._preprocess, t.item) for t in turn], call)
        prepared = list(zip(tasks, hook_items, strict=True))
        parts = [part for task, hook_item in prepared for part in _parts(task, hook_item)]
        results = (piece.result for piece in translate(parts) if piece.result)
        translated = (
            _Translated(index, task, hook_item, list(islice(results, len(hook_item["seg"]))))
            for index, (task, hook_item) in enumerate(prepared)
        )
        # A postprocess hook needs the whole translation, so an item is streamed as one piece.
        for items in _in_turns(translated, 1 if call.streaming else _ITEMS_IN_A_TURN):
            yield from self._pieces(items, call)

    def _pieces(self, items: Sequence[_Translated], call: Call) -> list[Piece]:
        jobs = [
            partial(self._join, each, rank)
            for each in items
            for rank in range(each.task.options.n_best)
        ]
        translations = iter(self._runner.run(jobs, call))
        return [each.piece(islice(translations, each.task.options.n_best)) for each in items]

    # The rest runs on the runner's thread.

    def _preprocess(self, item: Item) -> HookItem:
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

    def _join(self, translated: _Translated, rank: int) -> Translation:
        """Make an item's translation at one rank from the translations of its segments."""
        chosen = [part.ranked(rank) for part in translated.parts]
        text = self._postprocess(translated.hook_item, [translation.text for translation in chosen])
        mean_score = sum(translation.score for translation in chosen) / max(1, len(chosen))
        alignments: list[tuple[str, str]] = []
        if any(translation.alignments for translation in chosen):
            # A blank segment gets a blank alignment, so that the others keep their positions.
            for translation in chosen:
                alignments += translation.alignments or [("", "")]
        return Translation(
            _spaced_like(translated.task.item.src, text), mean_score, tuple(alignments)
        )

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
        try:
            return hook(value, self._model)
        except BaseException as error:
            # No signal reaches this thread, so even a `KeyboardInterrupt` is the hook's own.
            raise HookError(
                f"The hook '{path}' failed ({type(error).__name__}: {error}). "
                "Fix the hook, or send the keys that it expects."
            ) from error


def _spaced_like(source: str, text: str) -> str:
    """Put the white space that starts and ends `source` around `text`."""
    rest = source.lstrip()
    return source[: len(source) - len(rest)] + text + rest[len(rest.rstrip()) :]


def _has_segments(value: object) -> bool:
    texts = value.get("seg") if isinstance(value, dict) else None
    return isinstance(texts, list | tuple) and all(map(_is_text, texts))


def _is_text(value: object) -> bool:
    """A string with a lone surrogate does not count, because tokenizers and JSON fail on it."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
