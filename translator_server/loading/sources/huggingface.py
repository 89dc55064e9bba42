"""Hugging Face models, and CTranslate2 folders made from them, on the hub or on disk."""

import importlib.util
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from translator_server.bundle import Bundle, Inspection, Origin, Probe
from translator_server.config.schema import ModelConfig
from translator_server.engines import cuda, public_name
from translator_server.errors import LoadError, missing_extra
from translator_server.loading import disk_cache, hub
from translator_server.loading.conversion import Original, conversions, converting_engines
from translator_server.loading.engine_choice import default_engines
from translator_server.loading.families.member import Member, identify
from translator_server.loading.families.vocabularies import VocabularyIds
from translator_server.loading.languages import configured_languages
from translator_server.loading.precision import Traits, choose_precision
from translator_server.messages import Decoding
from translator_server.weights.folder import Folder, weight_files

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer


def claims(config: ModelConfig) -> bool:
    if _repository(config):
        return True
    path = config.path(config.weights)
    if not path.is_dir():
        return False
    folder = Folder(path, config.weights)
    if not folder.is_ct2:
        return not folder.has("model.bin") and not config.ct2_model
    # A config that brings a tokenizer and names no language is one of OpenNMT-py's.
    if config.tokenizer and not config.target:
        return False
    member = identify(folder)
    if member is None:
        return False
    return bool(config.target) or folder.has(member.family.pieces) or folder.has("tokenizer.json")


def inspect(config: ModelConfig) -> Inspection:
    repository = _repository(config)
    folder = _small_files(config)
    member = identify(folder)
    engine = _engines(config, folder, member, cuda.resolve(config.wanted_device))[0]
    languages = member.languages(config) if member else configured_languages(config)
    if member:
        member.tokenizers(config)
    if not repository:
        _check_weights(folder)
    return Inspection(languages, public_name(engine), origin=_origin(repository))


def prepare(config: ModelConfig, device: str) -> Bundle:
    folder = _small_files(config)
    repository = _repository(config)
    member = identify(folder)
    engines = _engines(config, folder, member, device)
    engine = engines[0]
    stamp = repository.commit() if repository else disk_cache.stamp(folder.path)
    if member is None:
        from translator_server.loading.families import any_seq2seq

        precision = choose_precision(config, engine, Traits(saved_as="float32"), device)
        languages = configured_languages(config)
        bundle = any_seq2seq.bundle(_with_weights(config), stamp, languages, precision.compute_type)
        return replace(bundle, origin=_origin(repository))

    family = member.family
    languages = member.languages(config)
    source_tokenizer, target_tokenizer = member.tokenizers(config)
    traits = Traits(fits_float16=family.fits_float16)
    precision_on = partial(choose_precision, config, traits=traits, device=device)
    max_tokens = folder.config.get("max_position_embeddings") or family.max_tokens
    token_ids = None
    probe: Probe | None = None
    if engine == "transformers" or folder.is_ct2:
        precision = precision_on(engine)
        whole = Folder(_with_weights(config), folder.name)
        _check_weights(whole)
        path = whole.path
        weight_bytes = sum(map(disk_cache.folder_bytes, weight_files(path)))
        if folder.is_ct2:
            max_tokens = whole.ct2_max_tokens(max_tokens)
        else:
            token_ids = VocabularyIds(member.source_vocabulary, member.target_vocabulary)
    else:
        original = Original(Path(config.weights).name, stamp, partial(_read, config))
        # Version 0.1.0 took Marian's output layer from the file, where it may be unfilled.
        is_tied_marian = folder.config.get("model_type") == "marian" and folder.ties_output_layer
        if is_tied_marian and not hub.is_offline():
            original.convert_again_if_old(engine, precision_on(engine).stored)
        engine, precision, path = original.converted(engines, precision_on)
        if is_tied_marian and disk_cache.is_from_first_release(path):
            probe = "strict"
        weight_bytes = disk_cache.folder_bytes(path)
    return Bundle(
        engine=engine,
        path=path,
        stamp=stamp,
        weight_bytes=weight_bytes,
        source_tokenizer=source_tokenizer,
        target_tokenizer=target_tokenizer,
        languages=languages,
        frame=member.framer(config, source_tokenizer),
        max_tokens=max_tokens,
        decoding=Decoding(),
        text="document",
        compute_type=precision.compute_type,
        # Only our own conversion picks the layer whose attention follows the words.
        aligns=not folder.is_ct2,
        lost_letters=family.lost_letters,
        token_ids=token_ids,
        origin=_origin(repository),
        probe=probe,
        fallback_engine=None if engine == engines[-1] else engines[-1],
    )


def cache_entries(config: ModelConfig) -> list[Path]:
    label = Path(config.weights).name
    repository = _repository(config)
    if repository is None:
        return conversions(label, disk_cache.stamp(config.path(config.weights)))
    commit = repository.commit() if repository.is_described() else None
    return [*repository.cache_entries(), *conversions(label, commit)]


def _origin(repository: hub.Repository | None) -> Origin:
    return Origin("hub", repository.commit(), repository.licence()) if repository else Origin()


def _repository(config: ModelConfig) -> hub.Repository | None:
    return hub.Repository.parse(config.weights) if config.weights.startswith(hub.PREFIX) else None


def _small_files(config: ModelConfig) -> Folder:
    repository = _repository(config)
    path = repository.description() if repository else config.path(config.weights)
    return Folder(path, config.weights)


def _with_weights(config: ModelConfig) -> Path:
    repository = _repository(config)
    return repository.whole() if repository else config.path(config.weights)


def _engines(
    config: ModelConfig, folder: Folder, member: Member | None, device: str
) -> tuple[str, ...]:
    """Return keys of `ENGINES`, best first."""
    if member and not folder.is_ct2 and config.engine is None:
        return default_engines(config, device)
    return (_only_engine(config, folder, member),)


def _only_engine(config: ModelConfig, folder: Folder, member: Member | None) -> str:
    """Raise if the model cannot run on the engine that is asked for."""
    engine = config.engine or ("ctranslate2" if folder.is_ct2 else "torch")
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
        folder.refuse_other_ct2_models()
        raise LoadError(
            f"{folder.name} is no model: it has neither a config.json with a 'model_type' nor "
            "a CTranslate2 vocabulary. Name the folder that holds one model's files, "
            "or an OpenNMT-py checkpoint's own file."
        )
    if engine != "torch":
        if member is None or engine not in converting_engines():
            raise LoadError(
                f'This {kind} model does not convert to {engine}. Set "engine": "torch".'
            )
        return engine
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise missing_extra(f"Running {folder.name} on the torch engine", "torch")
    return "transformers"


def _check_weights(folder: Folder) -> None:
    """Raise if a file of weights is missing or cut short. Only headers are read."""
    from translator_server.weights.tensors import safetensors_header

    if folder.is_ct2:
        folder.ct2_positions()
        return
    for file in weight_files(folder.path):
        if file.suffix == ".safetensors":
            safetensors_header(file)


def _read(config: ModelConfig) -> "Transformer":
    """This runs in the child process that converts the model."""
    from translator_server.weights import huggingface
    from translator_server.weights.tensors import read_weights

    folder = _small_files(config)
    repository = _repository(config)
    member = identify(folder)
    assert member is not None
    weights = read_weights(repository.download_weights()[0].parent if repository else folder.path)
    vocabularies = {"encoder": member.source_vocabulary, "decoder": member.target_vocabulary}
    read = getattr(huggingface, member.family.layout)
    model: Transformer = read(huggingface.Pretrained(folder, weights, vocabularies))
    return model
