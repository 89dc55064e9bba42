"""Describes an encoder-decoder Transformer as NumPy arrays.

Each file format has a reader that fills this description, and each engine has a writer that
converts it. Arrays are float32 or float16, and may be read-only views of a file. Weights that are
tied are the same array object.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Activation = Literal["relu", "gelu", "gelu_tanh", "swish"]
# A banned token gets this bias, which is far below any logit and still fits a float16.
BANNED = -10_000


@dataclass(frozen=True)
class Linear:
    # The shape is [outputs, inputs].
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
    # Self-attention may have Shaw's relative positions, as [2 * furthest distance + 1, head size].
    relative_keys: Array | None = None
    relative_values: Array | None = None


@dataclass(frozen=True)
class FeedForward:
    """Computes outer(activation(inner(x)) * multiplier(x)). Only a gated block has a multiplier."""

    norm: Norm
    inner: Linear
    outer: Linear
    multiplier: Linear | None = None


@dataclass(frozen=True)
class Ssru:
    """A recurrent unit that Firefox's decoders have in the place of self-attention.

    Its state starts as zeros. At each step, with f = sigmoid(forget(x)), the state becomes
    f * state + (1 - f) * candidate(x), and the output is relu(state).
    """

    norm: Norm
    candidate: Linear
    forget: Linear


@dataclass(frozen=True)
class Layer:
    self_attention: Attention | Ssru
    feed_forward: FeedForward
    # Only a decoder's layer has this.
    cross_attention: Attention | None = None


@dataclass(frozen=True)
class Stack:
    """The encoder or the decoder.

    Its first layer reads embedding_norm(embeddings[token] * embedding_scale + positions[i]).
    """

    vocabulary: Sequence[str]
    embeddings: Array
    layers: Sequence[Layer]
    heads: int
    embedding_scale: float = 1.0
    # The shape is [longest sequence, width]. A model with relative positions has None.
    positions: Array | None = None
    # T5 adds this to the self-attention scores of every layer. The shape is [buckets, heads].
    relative_bias: Array | None = None
    relative_max_distance: int = 128
    embedding_norm: Norm | None = None
    # A stack has this if, and only if, its model is `pre_norm`.
    final_norm: Norm | None = None


@dataclass(frozen=True)
class Transformer:
    encoder: Stack
    decoder: Stack
    # The logits are projection(decoder output * output_scale).
    projection: Linear
    activation: Activation
    # If true, a block's norm is applied to its input. If not, to the sum of its input and output.
    pre_norm: bool
    norm_epsilon: float
    rms_norm: bool = False
    # If true, attention scores are divided by the square root of the head size.
    scale_queries: bool = True
    output_scale: float = 1.0
    # The decoder reads this token first.
    start_token: str = "<s>"
    end_token: str = "</s>"
    unknown_token: str = "<unk>"
    # An engine reports attention as the mean of the first `alignment_heads` of this decoder layer.
    alignment_layer: int = -1
    alignment_heads: int = 1


def fused(*parts: Linear) -> Linear:
    """Join layers that read the same input, so that one matrix product gives all their outputs."""
    weight = np.concatenate([part.weight for part in parts])
    if all(part.bias is None for part in parts):
        return Linear(weight)
    biases = [np.zeros(len(part.weight)) if part.bias is None else part.bias for part in parts]
    return Linear(weight, np.concatenate(biases))


def sinusoids(length: int, width: int, *, interleaved: bool, span: int | None = None) -> Array:
    """Return a table of sinusoidal positions, as [length, width].

    A row holds all its sines and then all its cosines or, if `interleaved`, one of each in turn.
    The frequencies fall by a factor of 10,000 over `span` steps, which is by default all of them.
    """
    half = width // 2
    angles = np.outer(np.arange(length), 10_000.0 ** (-np.arange(half) / (span or half)))
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2 if interleaved else 1)
    return waves.reshape(length, width).astype(np.float32)
