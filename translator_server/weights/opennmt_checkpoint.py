"""Reads a checkpoint of OpenNMT-py 1.x to 3.x into one shape, and refuses what we cannot run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from translator_server.errors import LoadError
from translator_server.weights.pickles import read_torch_file
from translator_server.weights.tensors import read_safetensors
from translator_server.weights.transformer import Array, sinusoids

UNKNOWN = "<unk>"
START = "<s>"
END = "</s>"
# Each training option here has the name of the feature that its other values select, and the
# values that we can run. The first value is the default.
SUPPORTED: dict[str, tuple[str, tuple[object, ...]]] = {
    "model_type": ("input other than text", ("text",)),
    "model_task": ("a language model", ("seq2seq",)),
    "encoder_type": ("this encoder", ("rnn", "brnn", "transformer")),
    "decoder_type": ("this decoder", ("rnn", "transformer")),
    "copy_attn": ("copy attention", (False,)),
    "generator_function": ("a sparse generator", ("softmax",)),
    "lora_layers": ("LoRA weights that are not merged", ([],)),
    "lora_embedding": ("LoRA weights that are not merged", (False,)),
}
SUPPORTED_BY_DECODER: dict[str, dict[str, tuple[str, tuple[object, ...]]]] = {
    "rnn": {
        "encoder_type": ("this encoder with an RNN decoder", ("rnn", "brnn")),
        "rnn_type": ("this cell", ("LSTM", "GRU")),
        "global_attention_function": ("sparse attention", ("softmax",)),
    },
    "transformer": {
        "encoder_type": ("this encoder with a Transformer decoder", ("transformer",)),
        "self_attn_type": ("average attention", ("scaled-dot", "scaled-dot-flash")),
        "pos_ffn_activation_fn": ("this activation", ("relu", "gelu", "silu", "gated-gelu")),
        "relative_positions_buckets": ("bucketed relative positions", (0,)),
        "parallel_residual": ("parallel residuals", (False,)),
        "sliding_window": ("sliding-window attention", (0,)),
        "num_experts": ("a mixture of experts", (0,)),
        "quant_type": ("quantized layers", ("", "bnb_8bit", "bnb_FP4", "bnb_NF4")),
    },
}
# OpenNMT-py's table of positions has this many rows.
_POSITIONS = 5000
# Matches what follows the checkpoint's stem in a weight file's name, such as `.00.safetensors`.
_SAFETENSORS_SUFFIX = re.compile(r"(\.\d+)?\.safetensors")
# Early checkpoints have these names for a layer norm's parameters.
_OLD_NORM_NAMES = {"a_2": "weight", "b_2": "bias"}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    # This is the major version of OpenNMT-py that wrote the checkpoint.
    version: int
    # These are the options that it was trained with.
    opt: Mapping[str, Any]
    # The weights have the names that 3.x gives them. The generator's start with "generator.".
    weights: Mapping[str, Array]
    source_vocabulary: list[str]
    target_vocabulary: list[str]
    start_token: str

    @property
    def is_transformer(self) -> bool:
        return self.opt.get("decoder_type") == "transformer"

    def weight(self, name: str) -> Array:
        if name not in self.weights:
            raise LoadError(f"{self.path} lacks the weight '{name}'. Copy or save it again.")
        return self.weights[name]

    def layers(self, name: str) -> range:
        """Return the numbers of the layers that have a weight. `name` has {} for the number."""
        count = 0
        while name.format(count) in self.weights:
            count += 1
        return range(count)

    def embeddings(self, side: str) -> Array:
        return self.weight(_embeddings_name(side))

    def positions(self, side: str) -> Array | None:
        """Return the table of positions, if the model has one.

        A model that has one also multiplies its embeddings by the square root of their width.
        """
        if not self.opt.get("position_encoding"):
            return None
        width = self.embeddings(side).shape[1]
        if (table := self.weights.get(f"{side}.embeddings.make_embedding.pe.pe")) is not None:
            return table.reshape(-1, width)
        if self.opt.get("position_encoding_type") == "SinusoidalConcat":
            return sinusoids(_POSITIONS, width, interleaved=False, span=width // 2 - 1)
        return sinusoids(_POSITIONS, width, interleaved=True)


def read_checkpoint(path: Path) -> Checkpoint:
    """Open a checkpoint. This is cheap, because the weights are mapped and not read.

    Raises `LoadError` if the model has a feature that we do not run. A caller that goes on to use
    the weights must call `verify_checksums` too.
    """
    other_kinds = "For a model of another kind, name its folder or its .argosmodel file."
    try:
        saved: Any = read_torch_file(path)
    except LoadError as error:
        raise LoadError(f"{error} {other_kinds}") from error
    try:
        opt = vars(saved["opt"])
        sides = dict(saved["vocab"])
        _refuse(path, _unsupported(opt))
        weights = _weights(saved, path)
        checkpoint = Checkpoint(
            path=path,
            version=_major_version(opt, sides["tgt"]),
            opt=opt,
            weights=weights,
            source_vocabulary=_tokens(sides["src"]),
            target_vocabulary=_tokens(sides["tgt"]),
            start_token=sides.get("decoder_start_token") or START,
        )
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise LoadError(
            f"{path} is not an OpenNMT-py checkpoint of version 1 to 3 ({error!r}). {other_kinds}"
        ) from error
    for side, feature in (("encoder", "source features"), ("decoder", "target features")):
        if _embeddings_name(side, table=1) in weights:
            _refuse(path, [feature])
    sizes = len(checkpoint.embeddings("encoder")), len(checkpoint.embeddings("decoder"))
    if sizes != (len(checkpoint.source_vocabulary), len(checkpoint.target_vocabulary)):
        raise LoadError(f"The vocabulary in {path} does not fit its weights. Save it again.")
    return checkpoint


def safetensors_files(path: Path) -> list[Path]:
    """Return the files beside a checkpoint that hold its weights, with 3.x's `save_format`."""
    return sorted(
        file
        for file in path.parent.glob("*.safetensors")
        if file.name.startswith(path.stem)
        and _SAFETENSORS_SUFFIX.fullmatch(file.name.removeprefix(path.stem))
    )


def _embeddings_name(side: str, table: int = 0) -> str:
    """Table 0 embeds the words. Any further table embeds a feature of the words."""
    return f"{side}.embeddings.make_embedding.emb_luts.{table}.weight"


def _major_version(opt: Mapping[str, Any], vocabulary: object) -> int:
    """A checkpoint records no version. 3.0 made the vocabulary a list, and 2.0 added transforms."""
    if isinstance(vocabulary, list):
        return 3
    return 2 if "transforms" in opt else 1


def _unsupported(opt: Mapping[str, Any]) -> list[str]:
    """Name each feature of the model that we do not run."""
    decoder = opt.get("decoder_type", "rnn")
    found = [
        f"{feature} ({key}: {opt[key]})"
        for key, (feature, values) in (SUPPORTED | SUPPORTED_BY_DECODER.get(decoder, {})).items()
        if opt.get(key) is not None and opt[key] not in values
    ]
    # OpenNMT-py uses the negative values of this option to select other kinds of positions.
    distance = opt.get("max_relative_positions", 0) if decoder == "transformer" else 0
    if distance < 0:
        kind = "rotary" if distance == -1 else "ALiBi"
        found.append(f"{kind} positions (max_relative_positions: {distance})")
    elif distance > 0 and opt.get("position_encoding"):
        found.append("position_encoding together with max_relative_positions")
    return found


def _refuse(path: Path, features: list[str]) -> None:
    if features:
        raise LoadError(
            f"{path} uses {' and '.join(features)}, which this server does not run. "
            "Serve it with OpenNMT-py, or train a model without that."
        )


def _weights(saved: Mapping[str, Any], path: Path) -> dict[str, Array]:
    if "model" in saved:
        generator = {f"generator.{key}": value for key, value in (saved["generator"] or {}).items()}
        named = saved["model"] | generator
    elif files := safetensors_files(path):
        named = {key: value for file in files for key, value in read_safetensors(file).items()}
    else:
        raise LoadError(f"{path} holds no weights. Put its .safetensors files beside it.")
    weights = {
        _current_name(name): value for name, value in named.items() if isinstance(value, np.ndarray)
    }
    # Tied weights may have been saved under only one of their names.
    if getattr(saved["opt"], "share_embeddings", False):
        weights[_embeddings_name("decoder")] = weights[_embeddings_name("encoder")]
    if getattr(saved["opt"], "share_decoder_embeddings", False):
        weights["generator.weight"] = weights[_embeddings_name("decoder")]
    return weights


def _current_name(name: str) -> str:
    """Return 3.x's name for a weight: `generator.0.bias` gives `generator.bias`."""
    scope, dot, last = name.replace("generator.0.", "generator.").rpartition(".")
    return scope + dot + _OLD_NORM_NAMES.get(last, last)


def _tokens(vocabulary: Any) -> list[str]:
    """3.x saves a list. Earlier versions save a torchtext vocabulary, often wrapped in fields."""
    if hasattr(vocabulary, "fields"):
        vocabulary = vocabulary.fields[0][1].vocab
    return [str(token) for token in getattr(vocabulary, "itos", vocabulary)]
