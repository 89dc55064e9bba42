"""Reads a Hugging Face model into the description that the writers convert.

Every family that converts names its weights in one of two ways: as T5 does, or as BART does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from translator_server.errors import LoadError
from translator_server.weights.folder import Folder
from translator_server.weights.transformer import (
    BANNED,
    Activation,
    Array,
    Attention,
    FeedForward,
    Layer,
    Linear,
    Norm,
    Stack,
    Transformer,
    sinusoids,
)

ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "swish": "swish",
    "silu": "swish",
}


@dataclass(frozen=True)
class Pretrained:
    """A model as `save_pretrained` wrote it, with ways to look up its weights by name."""

    folder: Folder
    weights: Mapping[str, Array]
    # The keys are "encoder" and "decoder".
    vocabularies: Mapping[str, Sequence[str]]

    def tensor(self, *names: str) -> Array:
        """Return the first that is there, since a file may keep tied weights under any one name."""
        for name in names:
            if name in self.weights:
                return self.weights[name]
        raise LoadError(
            f"{self.folder.name} lacks the weight {names[0]}. "
            "Check that its config.json is its own."
        )

    def linear(self, name: str) -> Linear:
        return Linear(self.tensor(f"{name}.weight"), self.weights.get(f"{name}.bias"))

    def norm(self, name: str) -> Norm:
        return Norm(self.tensor(f"{name}.weight"), self.weights.get(f"{name}.bias"))

    def optional_norm(self, name: str) -> Norm | None:
        return self.norm(name) if f"{name}.weight" in self.weights else None

    def attention(self, norm: str, pattern: str, parts: Sequence[str]) -> Attention:
        """`parts` names the query, key, value and output layers, to fill the {} of `pattern`."""
        query, key, value, output = (self.linear(pattern.format(part)) for part in parts)
        return Attention(self.norm(norm), query, key, value, output)

    def embeddings(self, side: str) -> Array:
        table = self.tensor(
            f"{side}.embed_tokens.weight",
            "shared.weight",
            "decoder.embed_tokens.weight",
            "encoder.embed_tokens.weight",
            "lm_head.weight",
        )
        table = self._tied(table)
        if len(table) != len(self.vocabularies[side]):
            raise LoadError(
                f"{self.folder.name} has weights for {len(table)} tokens, but its config says "
                f"{len(self.vocabularies[side])}. Check that its config.json is its own."
            )
        return table

    def projection(self) -> Array:
        if self.folder.ties_output_layer:
            return self.embeddings("decoder")
        return self._tied(self.weights.get("lm_head.weight", self.embeddings("decoder")))

    def _tied(self, table: Array) -> Array:
        """Return the shared table in place of a copy of it. Older files hold one for each use."""
        shared = self.weights.get("shared.weight", table)
        return shared if shared is table or np.array_equal(shared, table) else table

    def start_token(self, default: int) -> str:
        token_id = int(self.folder.setting("decoder_start_token_id", default))
        return self.vocabularies["decoder"][token_id]

    def activation(self, name: str) -> Activation:
        if name not in ACTIVATIONS:
            raise LoadError(f'The activation {name} does not convert. Set "engine": "torch".')
        return ACTIVATIONS[name]


def read_t5(pretrained: Pretrained) -> Transformer:
    config = pretrained.folder.config
    # Older configs lack "dense_act_fn" and "scale_decoder_outputs", which follow from other keys.
    kind = config.get("feed_forward_proj", "relu")
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    decoder = _t5_stack(pretrained, "decoder", config.get("num_decoder_layers"))
    return Transformer(
        encoder=_t5_stack(pretrained, "encoder", None),
        decoder=decoder,
        projection=Linear(pretrained.projection()),
        activation=pretrained.activation(config.get("dense_act_fn", activation)),
        pre_norm=True,
        norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
        rms_norm=True,
        scale_queries=False,
        output_scale=decoder.embeddings.shape[1] ** -0.5 if scaled else 1.0,
        start_token=pretrained.start_token(0),
        # T5's last layers attend to the prompt, while its middle layer follows the words.
        alignment_layer=len(decoder.layers) // 2,
        alignment_heads=decoder.heads,
    )


def _t5_stack(pretrained: Pretrained, side: str, depth: int | None) -> Stack:
    config = pretrained.folder.config

    def attention(block: str, kind: str) -> Attention:
        return pretrained.attention(f"{block}.layer_norm", f"{block}.{kind}.{{}}", "qkvo")

    def layer(name: str) -> Layer:
        # A layer's blocks are numbered, and the feed-forward block is the last.
        block = f"{name}.{2 if side == 'decoder' else 1}"
        dense = f"{block}.DenseReluDense"
        gated = f"{dense}.wi_0.weight" in pretrained.weights
        feed_forward = FeedForward(
            pretrained.norm(f"{block}.layer_norm"),
            inner=pretrained.linear(f"{dense}.wi_0" if gated else f"{dense}.wi"),
            outer=pretrained.linear(f"{dense}.wo"),
            multiplier=pretrained.linear(f"{dense}.wi_1") if gated else None,
        )
        cross = attention(f"{name}.1", "EncDecAttention") if side == "decoder" else None
        return Layer(attention(f"{name}.0", "SelfAttention"), feed_forward, cross)

    # The first layer holds the table of relative positions that all the layers use.
    bias = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
    return Stack(
        vocabulary=pretrained.vocabularies[side],
        embeddings=pretrained.embeddings(side),
        layers=[layer(f"{side}.block.{n}.layer") for n in range(depth or config["num_layers"])],
        heads=config["num_heads"],
        relative_bias=pretrained.tensor(bias),
        relative_max_distance=config.get("relative_attention_max_distance", 128),
        final_norm=pretrained.norm(f"{side}.final_layer_norm"),
    )


def read_bart(pretrained: Pretrained) -> Transformer:
    """Read Marian, M2M100 or mBART, which differ only in their positions and their norms."""
    folder = pretrained.folder
    decoder = _bart_stack(pretrained, "decoder")
    zeros = np.zeros(len(decoder.vocabulary), np.float32)
    # The sum is a new array, which can be written to.
    bias = zeros + pretrained.weights.get("final_logits_bias", zeros).ravel()
    # A ban on a single token, such as Marian's on its padding, becomes part of the weights.
    banned = [ids[0] for ids in folder.setting("bad_words_ids", ()) if len(ids) == 1]
    bias[banned] = BANNED
    return Transformer(
        encoder=_bart_stack(pretrained, "encoder"),
        decoder=decoder,
        projection=Linear(pretrained.projection(), bias if bias.any() else None),
        activation=pretrained.activation(folder.config["activation_function"]),
        pre_norm=decoder.final_norm is not None,
        norm_epsilon=1e-5,
        start_token=pretrained.start_token(decoder.vocabulary.index("</s>")),
        # Garg et al. (2019) found that the layer before the last follows the words best.
        alignment_layer=max(0, len(decoder.layers) - 2),
        alignment_heads=decoder.heads,
    )


def _bart_stack(pretrained: Pretrained, side: str) -> Stack:
    config = pretrained.folder.config

    def attention(name: str) -> Attention:
        parts = ("q", "k", "v", "out")
        return pretrained.attention(f"{name}_layer_norm", f"{name}.{{}}_proj", parts)

    def layer(name: str) -> Layer:
        inner, outer = pretrained.linear(f"{name}.fc1"), pretrained.linear(f"{name}.fc2")
        feed_forward = FeedForward(pretrained.norm(f"{name}.final_layer_norm"), inner, outer)
        cross = attention(f"{name}.encoder_attn") if side == "decoder" else None
        return Layer(attention(f"{name}.self_attn"), feed_forward, cross)

    width = config["d_model"]
    length = config["max_position_embeddings"]
    # A file need not hold a table of sinusoids. Marian's differs from fairseq's, which M2M100 has.
    positions = pretrained.weights.get(f"{side}.embed_positions.weight")
    if positions is None and config["model_type"] == "marian":
        positions = sinusoids(length, width, interleaved=False)
    elif positions is None:
        positions = sinusoids(length + 2, width, interleaved=False, span=width // 2 - 1)
    return Stack(
        vocabulary=pretrained.vocabularies[side],
        embeddings=pretrained.embeddings(side),
        layers=[layer(f"{side}.layers.{n}") for n in range(config[f"{side}_layers"])],
        heads=config[f"{side}_attention_heads"],
        embedding_scale=width**0.5 if config.get("scale_embedding") else 1.0,
        # fairseq's tables start with two more rows, for padding, which are dropped.
        positions=positions[-length:],
        embedding_norm=pretrained.optional_norm(f"{side}.layernorm_embedding"),
        final_norm=pretrained.optional_norm(f"{side}.layer_norm"),
    )
