"""Where transformers keeps each weight, for the two layouts that the families use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from translator_server.errors import LoadError
from translator_server.weights.folder import Folder
from translator_server.weights.transformer import (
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
# Far below any logit, and still a float16.
BANNED = -10_000


@dataclass(frozen=True)
class Pretrained:
    folder: Folder
    weights: Mapping[str, Array]
    # By "encoder" and "decoder".
    vocabularies: Mapping[str, Sequence[str]]

    def tensor(self, *names: str) -> Array:
        """The first that is there: of weights that are tied, a file may keep any one."""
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
        query, key, value, output = (self.linear(pattern.format(part)) for part in parts)
        return Attention(self.norm(norm), query, key, value, output)

    def embeddings(self, side: str) -> Array:
        names = (f"{side}.embed_tokens", "shared", "decoder.embed_tokens", "encoder.embed_tokens")
        table = self._shared(self.tensor(*(f"{name}.weight" for name in (*names, "lm_head"))))
        if len(table) != len(self.vocabularies[side]):
            raise LoadError(
                f"{self.folder.name} has weights for {len(table)} tokens, but its config says "
                f"{len(self.vocabularies[side])}. Check that its config.json is its own."
            )
        return table

    def projection(self) -> Array:
        return self._shared(self.weights.get("lm_head.weight", self.embeddings("decoder")))

    def _shared(self, table: Array) -> Array:
        """Older files hold a copy of the table for each of its uses."""
        shared = self.weights.get("shared.weight", table)
        return shared if shared is table or np.array_equal(shared, table) else table

    def start_token(self, default: int) -> str:
        return self.vocabularies["decoder"][
            int(self.folder.setting("decoder_start_token_id", default))
        ]

    def activation(self, name: str) -> Activation:
        if name not in ACTIVATIONS:
            raise LoadError(f'The activation {name} does not convert. Set "engine": "torch".')
        return ACTIVATIONS[name]


def read_t5(pretrained: Pretrained) -> Transformer:
    config = pretrained.folder.config
    kind = config.get("feed_forward_proj", "relu")
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    decoder = _t5_stack(pretrained, "decoder", config.get("num_decoder_layers"))
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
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
        # T5's last layers attend to the prompt; the middle one follows the words.
        alignment_layer=len(decoder.layers) // 2,
        alignment_heads=decoder.heads,
    )


def _t5_stack(pretrained: Pretrained, side: str, depth: int | None) -> Stack:
    config = pretrained.folder.config

    def attention(block: str, kind: str) -> Attention:
        return pretrained.attention(f"{block}.layer_norm", f"{block}.{kind}.{{}}", "qkvo")

    def layer(name: str) -> Layer:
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
    """Marian, M2M100 and mBART differ in their positions, and in which norms they have."""
    folder, decoder = pretrained.folder, _bart_stack(pretrained, "decoder")
    unbiased = np.zeros(len(decoder.vocabulary), np.float32)
    bias = unbiased + pretrained.weights.get("final_logits_bias", unbiased).ravel()
    bias[[words[0] for words in folder.setting("bad_words_ids", ()) if len(words) == 1]] = BANNED
    return Transformer(
        encoder=_bart_stack(pretrained, "encoder"),
        decoder=decoder,
        projection=Linear(pretrained.projection(), bias if bias.any() else None),
        activation=pretrained.activation(folder.config["activation_function"]),
        pre_norm=decoder.final_norm is not None,
        norm_epsilon=1e-5,
        start_token=pretrained.start_token(decoder.vocabulary.index("</s>")),
        # Garg et al. (2019) found the layer before the last to follow the words best.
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

    width, length = config["d_model"], config["max_position_embeddings"]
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
        # fairseq's tables start with two rows for padding.
        positions=positions[-length:],
        embedding_norm=pretrained.optional_norm(f"{side}.layernorm_embedding"),
        final_norm=pretrained.optional_norm(f"{side}.layer_norm"),
    )
