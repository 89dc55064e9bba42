"""The `cache list` and `cache prune` commands.

An entry does not record its model. So each model of the config names the entries that it could use,
and the others are known only by their labels.
"""

import re
from collections import defaultdict
from pathlib import Path

from translator_server import loading
from translator_server.catalogue import downloads, references
from translator_server.catalogue.table import aligned, megabytes
from translator_server.config.schema import Config, ModelConfig
from translator_server.engines import ENGINES
from translator_server.errors import ConfigError, LoadError
from translator_server.loading import disk_cache

# Splits a label such as t5-small-onnx-int8 into the model and the form that the entry holds.
_LABEL = re.compile(rf"(.*?)(?:-((?:{'|'.join(ENGINES)})-\w+|download|whole))?")


def list_cache(config: Config) -> str:
    owners, _ = _owners(config)
    groups = _by_model(disk_cache.all_entries(), owners)
    if not groups:
        return f"The cache {disk_cache.root()} has no models."
    rows = [("MODEL", "SIZE", "IN CONFIG", "ENTRIES")]
    total = 0
    for (name, is_used), entries in sorted(groups.items()):
        sizes = {entry: disk_cache.folder_bytes(entry) for entry in entries}
        forms = ", ".join(f"{_form(entry)} {megabytes(size)}" for entry, size in sizes.items())
        rows.append((name, megabytes(sum(sizes.values())), "yes" if is_used else "no", forms))
        total += sum(sizes.values())
    return f"{aligned(rows)}\n{megabytes(total)} in {disk_cache.root()}"


def prune_cache(config: Config) -> str:
    if not config.models:
        raise ConfigError(
            "Nothing was removed, as the config names no models, and so every one would go. "
            "Add the server's --languages."
        )
    owners, problems = _owners(config)
    if problems:
        head = "Nothing was removed, as it is unclear which entries these need:"
        raise ConfigError("\n  ".join([head, *problems]))
    disk_cache.remove_leftovers()
    lines = []
    freed = 0
    for entry in disk_cache.all_entries():
        size = disk_cache.folder_bytes(entry)
        if entry not in owners and disk_cache.remove(entry):
            lines.append(f"Removed {entry.name} ({megabytes(size)}).")
            freed += size
    return "\n".join([*lines, f"Freed {megabytes(freed)} in {disk_cache.root()}."])


def _owners(config: Config) -> tuple[dict[Path, str], list[str]]:
    """Return the model of each entry that is in use, and why any model could not tell its own."""
    owners: dict[Path, str] = {}
    problems = []
    for model in config.models:
        try:
            for entry in _entries_of(model):
                owners.setdefault(entry, model.weights)
        except LoadError as error:
            problems.append(f"model {model.label}: {error}")
    return owners, problems


def _entries_of(model: ModelConfig) -> list[Path]:
    if model.is_chat:
        return []
    offer = references.resolve(model)
    return downloads.cache_entries(offer) if offer else loading.cache_entries(model)


def _by_model(entries: list[Path], owners: dict[Path, str]) -> dict[tuple[str, bool], list[Path]]:
    """Group the entries by their model's name, and by whether the config uses them."""
    # A hub model's small files have its owner in their label, and its conversions do not.
    hub_names = [_model_and_form(entry)[0] for entry in entries if (entry / "commit").is_file()]
    groups = defaultdict(list)
    for entry in entries:
        name = _model_and_form(entry)[0]
        if _form(entry).startswith(tuple(ENGINES)):
            name = next((full for full in hub_names if _is_short_for(name, full)), name)
        groups[owners.get(entry, name), entry in owners].append(entry)
    return groups


def _is_short_for(name: str, hub_name: str) -> bool:
    """A conversion's label may end in a revision, as in t5-small-v1 for google-t5/t5-small."""
    return hub_name.endswith((f"-{name}", f"-{name.rpartition('-')[0]}"))


def _model_and_form(entry: Path) -> tuple[str, str | None]:
    found = _LABEL.fullmatch(disk_cache.label_of(entry))
    assert found is not None
    return found[1], found[2]


def _form(entry: Path) -> str:
    plain = "tokenizer" if (entry / "commit").is_file() else "unpacked"
    return _model_and_form(entry)[1] or plain
