"""OpenNMT-py's models: a `.pt` checkpoint, or a CTranslate2 folder with the config's tokenizer."""

import importlib.util
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from translator_server.bundle import Bundle, Frame, Inspection, Tokenizer
from translator_server.config.schema import ModelConfig
from translator_server.engines import public_name
from translator_server.errors import LoadError, missing_extra
from translator_server.loading import tokenizers
from translator_server.loading.conversion import Original, conversions, converting_engines
from translator_server.loading.disk_cache import folder_bytes, stamp
from translator_server.loading.families.table import is_quickmt
from translator_server.loading.languages import configured_languages
from translator_server.loading.precision import Traits, choose_precision
from translator_server.messages import Decoding, Languages
from translator_server.weights.folder import Folder
from translator_server.weights.opennmt_checkpoint import (
    Checkpoint,
    read_checkpoint,
    safetensors_files,
)
from translator_server.weights.opennmt_transformer import MAX_TOKENS, max_tokens, read_transformer

# This is the length of OpenNMT-py's table of positions.
RNN_MAX_TOKENS = 5000


@dataclass(frozen=True)
class _Opened:
    # None for a CTranslate2 folder.
    checkpoint: Checkpoint | None
    engine: str
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer


def claims(config: ModelConfig) -> bool:
    """A checkpoint may have any name, so this source comes last and takes any path."""
    return config.path(config.weights).exists()


def inspect(config: ModelConfig) -> Inspection:
    return Inspection(_languages(config), public_name(_open(config).engine))


def prepare(config: ModelConfig, device: str) -> Bundle:
    path = config.path(config.weights)
    opened = _open(config)
    checkpoint = opened.checkpoint
    unknown_token = "<unk>"
    frame = Frame()
    if checkpoint is None:
        folder = Folder(path, config.weights)
        weights_stamp = stamp(path)
        precision = choose_precision(config, opened.engine, Traits(saved_as="default"), device)
        longest = folder.ct2_max_tokens(MAX_TOKENS)
        size = folder_bytes(path)
        unknown_token = folder.config.get("unk_token") or unknown_token
        if is_quickmt(folder) and not folder.config.get("add_source_eos"):
            frame = Frame(after=("</s>",))
    elif checkpoint.is_transformer:
        weights_stamp = stamp(path, *safetensors_files(path))
        traits = Traits(saved_as=checkpoint.embeddings("encoder").dtype.name)
        precision = choose_precision(config, opened.engine, traits, device)
        read = partial(read_transformer, path.absolute())
        original = Original(f"opennmt-{path.stem}", weights_stamp, read)
        path = original.converted([opened.engine], lambda _: precision).path
        longest = max_tokens(checkpoint)
        size = folder_bytes(path)
    else:
        weights_stamp = stamp(path, *safetensors_files(path))
        precision = choose_precision(config, opened.engine, Traits(saved_as="float32"), device)
        longest = RNN_MAX_TOKENS
        size = 4 * sum(weight.size for weight in checkpoint.weights.values())
    return Bundle(
        engine=opened.engine,
        path=path,
        stamp=weights_stamp,
        weight_bytes=size,
        source_tokenizer=opened.source_tokenizer,
        target_tokenizer=opened.target_tokenizer,
        languages=_languages(config),
        frame=lambda source, target: frame,
        # Scoring an output takes one position more than decoding it.
        max_tokens=longest - 1,
        decoding=_decoding(config, checkpoint),
        text="raw",
        compute_type=precision.compute_type,
        unknown_token=unknown_token,
    )


def cache_entries(config: ModelConfig) -> list[Path]:
    path = config.path(config.weights)
    if path.is_dir():
        return []
    return conversions(f"opennmt-{path.stem}", stamp(path, *safetensors_files(path)))


def _languages(config: ModelConfig) -> Languages:
    """A checkpoint does not say which languages it has, so only the config can."""
    return configured_languages(config) if config.target else Languages()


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


def _open(config: ModelConfig) -> _Opened:
    """Read all but the weights, and check that the engine and the tokenizers fit the model."""
    path = config.path(config.weights)
    checkpoint = None if path.is_dir() else read_checkpoint(path)
    if checkpoint is None:
        kind, engines = "a CTranslate2 folder", ["ctranslate2"]
        folder = Folder(path, config.weights)
        vocabularies = [folder.ct2_vocabulary(side) for side in ("source", "target")]
        # This raises if the weights are cut short.
        folder.ct2_positions()
    else:
        kind, engines = "an OpenNMT-py RNN", ["rnn"]
        if checkpoint.is_transformer:
            kind, engines = "an OpenNMT-py Transformer", converting_engines()
        vocabularies = [checkpoint.source_vocabulary, checkpoint.target_vocabulary]
    engine = next((name for name in engines if config.engine in (None, public_name(name))), None)
    if engine is None:
        raise LoadError(
            f"{config.weights} is {kind}, which does not run on the {config.engine} engine. "
            "Remove 'engine'."
        )
    source, target = tokenizers.from_config(config)
    tokenizers.check_pair(source, target, vocabularies, config.weights)
    if engine == "rnn" and not importlib.util.find_spec("torch"):
        raise missing_extra(f"{config.weights}, {kind},", "torch")
    return _Opened(checkpoint, engine, source, target)
