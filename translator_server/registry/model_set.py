"""The models that serve at one moment, with the indexes that find them."""

from collections.abc import Mapping
from functools import cached_property

from translator_server.config.schema import ModelConfig
from translator_server.messages import Languages
from translator_server.models.base import Model
from translator_server.registry.pairs import PairTable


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
