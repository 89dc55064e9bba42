"""Hugging Face models and CTranslate2 folders made from them, on the hub or on disk."""

import importlib.util
import logging
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from translator_server.bundle import Bundle
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError, missing_extra
from translator_server.loading import conversion, disk_cache, hub
from translator_server.loading.families import Family
from translator_server.loading.member import Member, identify, offered_languages
from translator_server.messages import Decoding, Languages
from translator_server.weights.folder import Folder, weight_files

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer

logger = logging.getLogger(__name__)


def claims(config: ModelConfig) -> bool:
    path = config.path(config.weights)
    if _repository(config) or not path.is_dir():
        return bool(_repository(config))
    folder = Folder(path, config.weights)
    if not folder.is_ct2:
        return not folder.has("model.bin") and not config.ct2_model
    # Without a language, a config that brings a tokenizer is one of OpenNMT-py's.
    if config.tokenizer and not config.target:
        return False
    family = _family(path, config.weights, disk_cache.stamp(path))
    if family is None:
        return False
    return bool(config.target) or folder.has(family.pieces) or folder.has("tokenizer.json")


def prepare(config: ModelConfig) -> Bundle:
    folder, repository = _folder(config), _repository(config)
    member = identify(folder)
    engine = _engine(config, folder, member)
    stamp = repository.commit() if repository else disk_cache.stamp(folder.path)
    if member is None:
        from translator_server.loading.any_seq2seq import bundle

        return bundle(_whole(config), stamp, languages(config))
    family, offered = member.family, member.languages(config)
    source_tokenizer, target_tokenizer = member.tokenizers(config)
    on_cpu, on_gpu = _compute_types(engine, family.fits_float16)
    max_tokens = folder.config.get("max_position_embeddings") or family.max_tokens
    if engine == "torch" or folder.is_ct2:
        path = _whole(config)
        max_tokens = _checked_limit(Folder(path, folder.name), max_tokens)
        weight_bytes = sum(map(disk_cache.folder_bytes, weight_files(path)))
    else:
        path = _converted(config, stamp, on_cpu, on_gpu)
        weight_bytes = disk_cache.folder_bytes(path)
    return Bundle(
        engine="transformers" if engine == "torch" else engine,
        path=path,
        stamp=stamp,
        weight_bytes=weight_bytes,
        source_tokenizer=source_tokenizer,
        target_tokenizer=target_tokenizer,
        languages=offered,
        frame=member.framer(config, source_tokenizer),
        max_tokens=max_tokens,
        decoding=Decoding(),
        text="document",
        cpu_compute_type=on_cpu,
        gpu_compute_type=on_gpu,
        aligns=not folder.is_ct2,
    )


def languages(config: ModelConfig) -> Languages:
    if member := identify(_folder(config)):
        return member.languages(config)
    sources, targets = ([code] if code else [] for code in (config.source, config.target))
    return offered_languages(sources, targets, config)


def check(config: ModelConfig) -> list[str]:
    repository = _repository(config)
    if repository and not repository.known():
        return []
    folder = _folder(config)
    member = identify(folder)
    _engine(config, folder, member)
    if member:
        member.languages(config)
        member.tokenizers(config)
    if not repository:
        _checked_limit(folder, 0)
    return []


def engine_name(config: ModelConfig) -> str | None:
    repository = _repository(config)
    if config.engine or (repository and not repository.known()):
        return config.engine
    folder = _folder(config)
    converts = folder.is_ct2 or _family(folder.path, folder.name, disk_cache.stamp(folder.path))
    return "ctranslate2" if converts else "torch"


@lru_cache(maxsize=256)
def _family(path: Path, name: str, stamp: str) -> Family | None:
    """Remembered, since every report of a model's state asks, and a vocabulary is slow to read."""
    member = identify(Folder(path, name))
    return member.family if member else None


def _repository(config: ModelConfig) -> hub.Repository | None:
    return hub.Repository.parse(config.weights) if config.weights.startswith(hub.PREFIX) else None


def _folder(config: ModelConfig) -> Folder:
    repository = _repository(config)
    path = repository.description() if repository else config.path(config.weights)
    return Folder(path, config.weights)


def _whole(config: ModelConfig) -> Path:
    repository = _repository(config)
    return repository.whole() if repository else config.path(config.weights)


def _engine(config: ModelConfig, folder: Folder, member: Member | None) -> str:
    """The engine's public name. Raises if the model cannot run on the one that is asked for."""
    engine = config.engine or ("ctranslate2" if member or folder.is_ct2 else "torch")
    kind = folder.config.get("model_type")
    if folder.is_ct2 and engine != "ctranslate2":
        raise LoadError(f'{folder.name} is a CTranslate2 model. Remove "engine": "{engine}".')
    if folder.is_ct2 and member is None:
        raise LoadError(
            f"{folder.name} is of no family that this server knows. "
            "Download it to a folder, and give that as 'ct2_model' with a 'tokenizer'."
        )
    if folder.is_ct2 and folder.config.get("decoder_start_token", "") is None:
        raise LoadError(
            f"{folder.name} was converted as mBART-25, and would translate wrongly. "
            "Give the Hugging Face model itself as 'model'."
        )
    if not (member or kind):
        raise LoadError(
            f"{folder.name} is no model: it has neither a config.json with a 'model_type' nor "
            "a CTranslate2 vocabulary. Check the path."
        )
    if member is None and engine != "torch":
        raise LoadError(f'This {kind} model does not convert to {engine}. Set "engine": "torch".')
    if engine == "torch" and not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise missing_extra(f"Running {folder.name} on the torch engine", "torch")
    return engine


def _compute_types(engine: str, fits_float16: bool) -> tuple[str, str]:
    """The defaults on a CPU and on a GPU."""
    if engine == "torch":
        return "float32", "float16" if fits_float16 else "bfloat16"
    if engine == "onnx":
        return "int8", "int8"
    return "int8", "float16" if fits_float16 else "int8_float32"


def _converted(config: ModelConfig, stamp: str, on_cpu: str, on_gpu: str) -> Path:
    label, read = Path(config.weights).name, partial(_read, config)
    asked = config.ct2_translator_args.get("compute_type") or config.compute_type
    if asked := asked or config.options.compute_type:
        return conversion.converted(config, label, stamp, read, str(asked))
    if _wants_gpu(config):
        # A cache that was filled on a CPU, and cannot be added to, still serves.
        try:
            return conversion.converted(config, label, stamp, read, on_gpu)
        except LoadError as error:
            logger.warning("%s Trying the %s weights instead.", error, on_cpu)
    return conversion.converted(config, label, stamp, read, on_cpu)


def _wants_gpu(config: ModelConfig) -> bool:
    import ctranslate2

    device = config.device or config.options.device or "auto"
    return device != "cpu" and ctranslate2.get_cuda_device_count() > 0


def _checked_limit(folder: Folder, max_tokens: int) -> int:
    """Raises for weights that are cut short. A CTranslate2 model's may lower the length limit."""
    from translator_server.weights.tensors import safetensors_header

    if folder.is_ct2:
        return folder.ct2_max_tokens(max_tokens)
    for file in weight_files(folder.path):
        if file.suffix == ".safetensors":
            safetensors_header(file)
    return max_tokens


def _read(config: ModelConfig) -> "Transformer":
    from translator_server.weights import huggingface
    from translator_server.weights.tensors import read_weights

    folder, repository = _folder(config), _repository(config)
    member = identify(folder)
    assert member is not None
    weights = read_weights(repository.download_weights() if repository else folder.path)
    vocabularies = {"encoder": member.source_vocabulary, "decoder": member.target_vocabulary}
    pretrained = huggingface.Pretrained(folder, weights, vocabularies)
    model: Transformer = getattr(huggingface, member.family.layout)(pretrained)
    return model
