"""An OpenNMT-py checkpoint, 1.x to 3.x, in one shape."""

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

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
# Training options: the feature that each selects, and the values that we run, the default first.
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


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    # The major version of OpenNMT-py that wrote it.
    version: int
    # Its training options.
    opt: Mapping[str, Any]
    # Under 3.x's names, the generator's too.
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
        """The layers that have a weight, named with {} for their number."""
        return range(next(i for i in range(10_000) if name.format(i) not in self.weights))

    def embeddings(self, side: str) -> Array:
        return self.weight(f"{side}.embeddings.make_embedding.emb_luts.0.weight")

    def positions(self, side: str) -> Array | None:
        """Where there are any, embeddings are also scaled by the root of their width."""
        if not self.opt.get("position_encoding"):
            return None
        width = self.embeddings(side).shape[1]
        if (table := self.weights.get(f"{side}.embeddings.make_embedding.pe.pe")) is not None:
            return table.reshape(-1, width)
        if self.opt.get("position_encoding_type") == "SinusoidalConcat":
            return sinusoids(5000, width, interleaved=False, span=width // 2 - 1)
        return sinusoids(5000, width, interleaved=True)


def read_checkpoint(path: Path) -> Checkpoint:
    """Maps the weights without reading them. Raises `LoadError` for a feature we do not run."""
    saved: Any = read_torch_file(path)
    try:
        opt, vocab = vars(saved["opt"]), saved["vocab"]
        sides = dict(vocab)
        _refuse(path, _unsupported(opt))
        weights = _weights(saved, path)
        checkpoint = Checkpoint(
            path=path,
            version=3 if isinstance(sides["tgt"], list) else 2 if "transforms" in opt else 1,
            opt=opt,
            weights=weights,
            source_vocabulary=_tokens(sides["src"]),
            target_vocabulary=_tokens(sides["tgt"]),
            start_token=sides.get("decoder_start_token") or START,
        )
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise LoadError(
            f"{path} is not an OpenNMT-py checkpoint of version 1 to 3 ({error!r}). "
            "For a Hugging Face or CTranslate2 model, name its folder."
        ) from error
    for side in ("encoder", "decoder"):
        if f"{side}.embeddings.make_embedding.emb_luts.1.weight" in weights:
            _refuse(path, ["source features" if side == "encoder" else "target features"])
    sizes = len(checkpoint.embeddings("encoder")), len(checkpoint.embeddings("decoder"))
    if sizes != (len(checkpoint.source_vocabulary), len(checkpoint.target_vocabulary)):
        raise LoadError(f"The vocabulary in {path} does not fit its weights. Save it again.")
    return checkpoint


def safetensors_files(path: Path) -> list[Path]:
    """With `save_format: safetensors`, 3.x keeps the weights beside the checkpoint."""
    shard = re.compile(rf"{re.escape(path.stem)}(\.\d+)?\.safetensors")
    return sorted(file for file in path.parent.glob("*.safetensors") if shard.fullmatch(file.name))


def _unsupported(opt: Mapping[str, Any]) -> list[str]:
    decoder = opt.get("decoder_type", "rnn")
    found = [
        f"{feature} ({key}: {opt[key]})"
        for key, (feature, values) in (SUPPORTED | SUPPORTED_BY_DECODER.get(decoder, {})).items()
        if opt.get(key) is not None and opt[key] not in values
    ]
    reach = opt.get("max_relative_positions", 0) if decoder == "transformer" else 0
    if reach < 0:
        kind = "rotary" if reach == -1 else "ALiBi"
        found.append(f"{kind} positions (max_relative_positions: {reach})")
    elif reach > 0 and opt.get("position_encoding"):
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
    renamed = {}
    for key, value in named.items():
        name = re.sub(r"\.a_2$", ".weight", re.sub(r"\.b_2$", ".bias", key))
        if isinstance(value, np.ndarray):
            renamed[name.replace("generator.0.", "generator.")] = value
    # Tied weights may have been saved once.
    table = "{}.embeddings.make_embedding.emb_luts.0.weight".format
    if getattr(saved["opt"], "share_embeddings", False):
        renamed[table("decoder")] = renamed[table("encoder")]
    if getattr(saved["opt"], "share_decoder_embeddings", False):
        renamed["generator.weight"] = renamed[table("decoder")]
    return renamed


def _tokens(vocabulary: Any) -> list[str]:
    """A list in 3.x; before that, a torchtext vocabulary, which 1.0 wrapped in fields."""
    if hasattr(vocabulary, "fields"):
        vocabulary = vocabulary.fields[0][1].vocab
    return [str(token) for token in getattr(vocabulary, "itos", vocabulary)]
