"""A model as `/models` describes it."""

import os
from typing import Any

from translator_server.config.schema import ModelConfig
from translator_server.loading import progress
from translator_server.messages import Languages
from translator_server.models.base import Model


def describe(model: Model, languages: Languages, parent: int | None) -> dict[str, Any]:
    config = model.config
    status = model.status()
    origin = model.inspector.latest.origin
    description = {
        "model_id": config.id,
        "name": config.name,
        "models": _paths(config),
        "opt": dict(config.opt),
        "timeout": config.timeout,
        "loaded": model.loaded,
        "languages": {
            "sources": list(languages.sources),
            "targets": list(languages.targets),
            "source": languages.default_source,
            "target": languages.default_target,
        },
        "steerable": languages.is_chat,
        "state": status.state,
        "device": status.device,
        "engine": status.engine,
        "queued": status.queued,
        "translated": status.translated,
        "clone": parent is not None,
        "source": origin.source,
        "revision": origin.revision,
        "licence": origin.licence,
    }
    optional = {
        "parent": parent,
        "tokenizer": config.tokenizer and config.tokenizer.model_dump(exclude_unset=True),
        "error": status.error,
        "replicas": status.replicas,
        "download": progress.read(config.weights) if status.state == "loading" else None,
    }
    return description | {key: value for key, value in optional.items() if value is not None}


def _paths(config: ModelConfig) -> list[str]:
    names = [config.model] if config.model else config.models or [config.weights]
    if config.is_reference or config.is_chat:
        return [config.weights]
    # OpenNMT-py keeps a leading "./" here, which pathlib would drop.
    return [
        name if name.startswith("hf:") else os.path.join(config.model_root, name)  # noqa: PTH118
        for name in names
    ]
