"""OpenNMT-py's entries: a `.pt` checkpoint, or a CTranslate2 folder with the config's tokenizer."""

import importlib.util
from dataclasses import replace
from functools import partial

from translator_server.bundle import Bundle, Frame, Tokenizer
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError, missing_extra
from translator_server.languages.codes import normalise
from translator_server.loading import tokenizers
from translator_server.loading.conversion import converted
from translator_server.loading.disk_cache import folder_bytes, stamp
from translator_server.messages import Decoding, Languages
from translator_server.weights.folder import Folder
from translator_server.weights.opennmt_checkpoint import (
    Checkpoint,
    read_checkpoint,
    safetensors_files,
)
from translator_server.weights.opennmt_transformer import MAX_TOKENS, max_tokens, read_transformer

# The length of OpenNMT-py's table of positions.
RNN_MAX_TOKENS = 5000


def prepare(config: ModelConfig) -> Bundle:
    path = config.path(config.weights)
    checkpoint, source_tokenizer, target_tokenizer = _opened(config)
    compute_type = config.compute_type or config.options.compute_type or "default"
    source_stamp = stamp(path, *(safetensors_files(path) if checkpoint else ()))
    if checkpoint is None:
        engine, longest = "ctranslate2", Folder(path, config.weights).ct2_max_tokens(MAX_TOKENS)
        size = folder_bytes(path)
    elif checkpoint.is_transformer:
        saved = checkpoint.embeddings("encoder").dtype.name
        precision = saved if compute_type == "default" else compute_type
        read = partial(read_transformer, path.absolute())
        path = converted(config, f"opennmt-{path.stem}", source_stamp, read, precision)
        engine, longest = config.engine or "ctranslate2", max_tokens(checkpoint)
        size = folder_bytes(path)
    else:
        engine, longest = "rnn", RNN_MAX_TOKENS
        size = 4 * sum(weight.size for weight in checkpoint.weights.values())
    return Bundle(
        engine=engine,
        path=path,
        stamp=source_stamp,
        weight_bytes=size,
        source_tokenizer=source_tokenizer,
        target_tokenizer=target_tokenizer,
        languages=languages(config),
        frame=lambda source, target: Frame(),
        # Scoring an output takes one position more than decoding it.
        max_tokens=longest - 1,
        decoding=_decoding(config, checkpoint),
        text="raw",
        # CPUs do not compute in float16.
        cpu_compute_type="default" if compute_type == "float16" else compute_type,
        gpu_compute_type=compute_type,
    )


def languages(config: ModelConfig) -> Languages:
    """A checkpoint does not say which languages it has."""
    if not config.target:
        return Languages()
    source, target = normalise(config.source) if config.source else None, normalise(config.target)
    return Languages((source,) if source else (), (target,), source, target)


def check(config: ModelConfig) -> list[str]:
    _opened(config)
    return []


def engine_name(config: ModelConfig) -> str | None:
    """None for a checkpoint, where only its content tells."""
    return config.engine or ("ctranslate2" if config.path(config.weights).is_dir() else None)


def _decoding(config: ModelConfig, checkpoint: Checkpoint | None) -> Decoding:
    """The defaults of the version that wrote the checkpoint, and its scale of scores."""
    asked = config.options.decoding
    defaults = Decoding(beam_size=5, max_length=250, max_length_ratio=0)
    if checkpoint is None:
        return defaults
    defaults = replace(defaults, length_offset=2)
    if checkpoint.version == 3:
        defaults = replace(defaults, max_length_ratio=1.25, max_length_margin=5)
    else:
        # Before 3.0, `alpha` was 0 by default, and "avg" did not read it.
        alpha = 0.0 if asked.get("length_penalty") == "wu" else 1.0
        defaults = replace(defaults, max_length=100, length_penalty="none", alpha=alpha)
    if config.engine == "onnx" or (checkpoint.version > 1 and asked.get("random_sampling_topk")):
        defaults = replace(defaults, beam_size=1)
    return defaults


def _opened(config: ModelConfig) -> tuple[Checkpoint | None, Tokenizer, Tokenizer]:
    """The checkpoint, unless it is a folder, and the tokenizers, checked to fit each other."""
    path = config.path(config.weights)
    checkpoint = None if path.is_dir() else read_checkpoint(path)
    if checkpoint is None:
        kind, engines = "a CTranslate2 folder", ["ctranslate2"]
        folder = Folder(path, config.weights)
        vocabularies = [folder.ct2_vocabulary(side) for side in ("source", "target")]
        folder.ct2_max_tokens(MAX_TOKENS)
    else:
        kind, engines = "an OpenNMT-py RNN", ["torch"]
        if checkpoint.is_transformer:
            kind, engines = "an OpenNMT-py Transformer", ["ctranslate2", "onnx"]
        vocabularies = [checkpoint.source_vocabulary, checkpoint.target_vocabulary]
    if config.engine not in (None, *engines):
        raise LoadError(
            f"{config.weights} is {kind}, which does not run on the {config.engine} engine. "
            "Remove 'engine'."
        )
    source, target = tokenizers.from_config(config)
    tokenizers.check_pair(source, target, vocabularies, config.weights)
    if "torch" in engines and not importlib.util.find_spec("torch"):
        raise missing_extra(f"{config.weights}, {kind},", "torch")
    return checkpoint, source, target
