"""An encoder-decoder Transformer as NumPy arrays: what readers fill and writers consume.

Arrays are float32 or float16, and may be read-only views of a file. Weights that are tied are
the same array object.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Activation = Literal["relu", "gelu", "gelu_tanh", "swish"]


@dataclass(frozen=True)
class Linear:
    # [outputs, inputs]
    weight: Array
    bias: Array | None = None


@dataclass(frozen=True)
class Norm:
    weight: Array
    bias: Array | None = None


@dataclass(frozen=True)
class Attention:
    norm: Norm
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    # Shaw's relative positions, for self-attention: [2 * furthest distance + 1, head size].
    relative_keys: Array | None = None
    relative_values: Array | None = None


@dataclass(frozen=True)
class FeedForward:
    """outer(activation(inner(x)) * multiplier(x)), where only a gated one has a multiplier."""

    norm: Norm
    inner: Linear
    outer: Linear
    multiplier: Linear | None = None


@dataclass(frozen=True)
class Layer:
    self_attention: Attention
    feed_forward: FeedForward
    # In the decoder only.
    cross_attention: Attention | None = None


@dataclass(frozen=True)
class Stack:
    """The first layer reads embedding_norm(embeddings[token] * embedding_scale + positions[i])."""

    vocabulary: Sequence[str]
    embeddings: Array
    layers: Sequence[Layer]
    heads: int
    embedding_scale: float = 1.0
    # [longest sequence, width]. None where positions are relative.
    positions: Array | None = None
    # T5's, added to the self-attention scores of every layer: [buckets, heads].
    relative_bias: Array | None = None
    relative_max_distance: int = 128
    embedding_norm: Norm | None = None
    # Present exactly where the model is `pre_norm`.
    final_norm: Norm | None = None


@dataclass(frozen=True)
class Transformer:
    encoder: Stack
    decoder: Stack
    # Logits are projection(decoder output * output_scale).
    projection: Linear
    activation: Activation
    # Whether a block's norm is on its input, or else on the sum of its input and output.
    pre_norm: bool
    norm_epsilon: float
    rms_norm: bool = False
    # Whether attention scores are divided by the root of the head size.
    scale_queries: bool = True
    output_scale: float = 1.0
    # The decoder's first input.
    start_token: str = "<s>"
    end_token: str = "</s>"
    unknown_token: str = "<unk>"
    # Attention is reported as the mean of this decoder layer's first heads.
    alignment_layer: int = -1
    alignment_heads: int = 1


def sinusoids(length: int, width: int, *, interleaved: bool, span: int | None = None) -> Array:
    """A table of positions. Frequencies fall by a factor of 10,000 over `span` steps."""
    half = width // 2
    angles = np.outer(np.arange(length), 10_000.0 ** (-np.arange(half) / (span or half)))
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2 if interleaved else 1)
    return waves.reshape(length, width).astype(np.float32)
