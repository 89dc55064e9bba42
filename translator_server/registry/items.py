"""Validates the items that OpenNMT's routes and the Python API both take."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import from_json

from translator_server.config.keys import Caller
from translator_server.config.options import ItemOptions
from translator_server.config.values import AnyCase
from translator_server.errors import BadRequestError, TooLargeError, explain
from translator_server.glossary import StoredGlossary
from translator_server.messages import Formality, Item, Memory, TextFormat
from translator_server.store import Store

MAX_ITEMS = 50_000
MAX_GLOSSARY_TERMS = 10_000
MAX_STORED_A_REQUEST = 20
# There are far fewer options than this.
MAX_OPTIONS = 100

T = TypeVar("T")
Shape = TypeVar("Shape", bound=BaseModel)

# Matches an id that is written as a string, such as "3".
_ID_AS_TEXT = re.compile(r"-?[0-9]{1,18}")
# Matches the id of a glossary or a memory, such as "0f8fad5b-d9cb-469f-a165-70867728950e".
_UUID = re.compile(r"\w{8}(?:-\w{4}){3}-\w{12}")


def model_reference(value: object) -> int | str:
    """Return a model's id, which may be written as 3, "3" or 3.0, or else its served name."""
    if isinstance(value, str):
        return int(value) if _ID_AS_TEXT.fullmatch(value.strip()) else value
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise ValueError("should be a model's id or its name")


def _refuse_surrogates(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("holds half of a surrogate pair; send whole characters") from None
    return text


def at_most(count: int) -> BeforeValidator:
    """Refuse a long object unread. pydantic would describe each faulty key with the GIL held."""

    def check(value: object) -> object:
        if isinstance(value, dict) and len(value) > count:
            raise ValueError(f"should have at most {count} keys")
        return value

    return BeforeValidator(check)


Text = Annotated[str, Field(strict=True), AfterValidator(_refuse_surrogates)]
# Old clients may keep any value under `source` or `target` for their hooks, so no type is refused.
Language = Annotated[str, BeforeValidator(str)]
# An id of any type is looked up, so that a wrong one gets 404.
StoredId = Annotated[Text, BeforeValidator(lambda value: str(value).strip())]


def _like_a_stored_id(text: str) -> str:
    if text and not _UUID.fullmatch(text):
        raise ValueError("should be an id that this server has given out")
    return text


def _as_instructions(value: object) -> object:
    """A form sends one instruction as it is, and several as repeated fields or as a JSON list."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value) if value.lstrip().startswith("[") else [value]
    except ValueError:
        return [value]


Instructions = Annotated[list[Text], Field(fail_fast=True), BeforeValidator(_as_instructions)]


class Steering(BaseModel):
    """What a request may ask of a chat model."""

    formality: Annotated[Literal[Formality, "default", ""] | None, AnyCase] = None
    context: Text | None = None
    instructions: Instructions | None = None

    def steering(self) -> dict[str, Any]:
        """Return these as the fields of an `Item`. A blank value asks for nothing."""
        return {
            "formality": None if self.formality in ("default", "") else self.formality,
            "context": (self.context or "").strip(),
            "instructions": tuple(filter(None, map(str.strip, self.instructions or ()))),
        }


class ItemBody(Steering):
    """One text to translate. Other keys are passed to the model's hooks."""

    src: Text
    id: Annotated[int | str, BeforeValidator(model_reference)] | None = None
    ref: Text | None = None
    source: Language | None = None
    target: Language | None = None
    format: Annotated[TextFormat, AnyCase] | None = None
    glossary: Annotated[dict[Text, Text], at_most(MAX_GLOSSARY_TERMS)] | None = None
    glossary_id: StoredId | None = None
    memory_id: Annotated[StoredId, AfterValidator(_like_a_stored_id)] | None = None
    translate_attributes: bool | None = None
    opt: Annotated[ItemOptions, at_most(MAX_OPTIONS)] | None = None


_ITEM_KEYS = frozenset(ItemBody.model_fields)
# An OpenNMT client may have keys of its own under these names, with any value.
_IGNORED_IF_INVALID = (*Steering.model_fields, "memory_id")


def validated(shape: type[Shape], data: object) -> Shape:
    """Validate a request's data, or raise a `BadRequestError` that names the wrong keys."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise BadRequestError(explain(error)) from None


def limit_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise TooLargeError(f"A request takes {MAX_ITEMS} texts at most. Send several requests.")


def _with_lower_case_keys(entry: dict[str, Any]) -> dict[str, Any]:
    """Add `target` for a key such as "Target": to ignore it would give the wrong language.

    A key that is already spelt exactly wins, and the client's own keys stay for its hooks.
    """
    if entry.keys() <= _ITEM_KEYS:
        return entry
    folded = ((str(key).strip().lower(), value) for key, value in entry.items())
    known = {key: value for key, value in folded if key in _ITEM_KEYS}
    return known | entry


class Finder:
    """Looks up what a request names in the store.

    Each id is looked up once, so that all the request's items get the same state of a glossary.
    """

    def __init__(self, store: Store, caller: Caller) -> None:
        self._glossary = _once_each(partial(store.glossaries.find, caller), "glossaries")
        self._memory = _once_each(partial(store.memories.find, caller), "memories")

    def glossaries(self, *ids: str | None) -> tuple[StoredGlossary, ...]:
        """A blank id names none."""
        return tuple(map(self._glossary, filter(None, dict.fromkeys(ids))))

    def memory(self, memory_id: str | None) -> Memory | None:
        return self._memory(memory_id) if memory_id else None


def _once_each(find: Callable[[str], T], plural: str) -> Callable[[str], T]:
    found: dict[str, T] = {}

    def find_once(stored_id: str) -> T:
        if stored_id not in found:
            if len(found) == MAX_STORED_A_REQUEST:
                raise TooLargeError(
                    f"A request may name {MAX_STORED_A_REQUEST} {plural} at most. Send several "
                    "requests."
                )
            found[stored_id] = find(stored_id)
        return found[stored_id]

    return find_once


def read_items(data: Any, finder: Finder) -> list[Item]:
    """Read a list of items, as `/translate` takes it. A bare object counts as a list of one."""
    entries = [data] if isinstance(data, dict) else data
    if not isinstance(entries, list | tuple) or not all(isinstance(e, dict) for e in entries):
        raise BadRequestError('Send a list of objects, such as [{"src": "Hello."}].')
    limit_items(len(entries))
    return [
        _read_item(_with_lower_case_keys(each), index, finder) for index, each in enumerate(entries)
    ]


def _read_item(
    entry: dict[str, Any], index: int, finder: Finder, ignored: tuple[str, ...] = ()
) -> Item:
    try:
        body = ItemBody.model_validate(entry | dict.fromkeys(ignored))
    except ValidationError as error:
        faulty = {step for problem in error.errors() for step in problem["loc"][:1]}
        if ignored := tuple(key for key in _IGNORED_IF_INVALID if key in faulty):
            return _read_item(entry, index, finder, ignored)
        raise BadRequestError(explain(error, f"items[{index}]")) from None
    return Item(
        src=body.src,
        model=body.id,
        source=body.source or None,
        target=body.target or None,
        format=body.format or "text",
        ref=body.ref,
        glossary=body.glossary or {},
        stored_glossaries=finder.glossaries(body.glossary_id),
        memory=finder.memory(body.memory_id),
        opt=body.opt.model_dump(exclude_none=True) if body.opt else {},
        translate_attributes=bool(body.translate_attributes),
        fields=entry,
        ignored_keys=ignored,
        **body.steering(),
    )
