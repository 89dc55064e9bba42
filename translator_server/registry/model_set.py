"""The models that serve at one moment, with the indexes that find them."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property

from translator_server.config.schema import ModelConfig
from translator_server.errors import BadRequestError, NotFoundError
from translator_server.messages import Item, Languages, copy_with
from translator_server.models.base import Model
from translator_server.registry.items import model_reference
from translator_server.registry.pairs import PairTable

# Only a few callers may wait for a list of languages. More could take every thread of the server.
_list_waiters = threading.Semaphore(8)


class ModelSet(dict[int, Model]):
    """Models by id. It never changes: the registry replaces it whole, so readers need no lock."""

    def __init__(self, models: Mapping[int, Model]) -> None:
        super().__init__(models)
        self.by_name = {each.config.name: each for each in models.values() if each.config.name}
        # The catalogue may supply a thousand models, whose languages are known and never change.
        # Only the others have to be asked again for each request.
        self.to_inspect = {key: each for key, each in models.items() if not each.config.offer}
        # Each model gives this many translations for an item that does not say.
        self.n_best = {key: _n_best(each.config) for key, each in models.items()}
        self._last_table: tuple[Mapping[int, Languages], PairTable] | None = None

    @cached_property
    def without_chat(self) -> "ModelSet":
        return ModelSet({key: each for key, each in self.items() if not each.config.is_chat})

    def find(self, reference: int | str) -> Model:
        try:
            key = model_reference(reference)
        except ValueError as error:
            raise BadRequestError(f"The id {error}.") from None
        if found := self.get(key) if isinstance(key, int) else self.by_name.get(key):
            return found
        raise NotFoundError(
            f"No such model {str(key)[:60]!r}. GET /models lists the ids and names."
        )

    def with_ids(self, items: Sequence[Item]) -> list[Item]:
        """Give each item that names a model that model's id."""
        names = {item.model for item in items}
        ids = {name: self.find(name).config.id for name in names if name is not None}
        return [
            item if item.model is None else copy_with(item, model=ids[item.model]) for item in items
        ]

    def known_table(self) -> PairTable:
        """Just after the start, a few callers may wait a moment for a hub model's languages."""
        inspectors = {key: model.inspector for key, model in self.to_inspect.items()}
        for inspector in inspectors.values():
            inspector.start()
        may_wait = _list_waiters.acquire(blocking=False)
        try:
            inspected = {key: each.current(may_wait).languages for key, each in inspectors.items()}
        finally:
            if may_wait:
                _list_waiters.release()
        return self.table(inspected)

    def table(self, inspected: Mapping[int, Languages]) -> PairTable:
        """Return the table of all the models, given the languages of those in `to_inspect`."""
        last = self._last_table
        if last is None or last[0] != inspected:
            known = {key: each.inspector.latest.languages for key, each in self.items()}
            last = self._last_table = inspected, PairTable({**known, **inspected})
        return last[1]


def _n_best(config: ModelConfig) -> int:
    from_ct2_args = config.ct2_translate_batch_args.get("num_hypotheses")
    ranks = (config.options.decoding.get("n_best"), from_ct2_args, 1)
    return max(each for each in ranks if isinstance(each, int))
