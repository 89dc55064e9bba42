"""Runs a Transformer in plain float32 NumPy. An engine checks itself against this at load."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from translator_server.engines.stepwise.layout import PROBE, BaseLayout
from translator_server.weights.transformer import (
    BANNED,
    Array,
    Attention,
    FeedForward,
    Linear,
    Norm,
    Ssru,
    Stack,
    Transformer,
)

_PROBE_TOKENS = 6
# How far the probe's logits may be from float32's, as a share of their spread.
TOLERANCE = {"float32": 0.01, "float16": 0.1, "bfloat16": 0.3, "int8": 0.3}

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf, [np.float32])(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    # This equals x * sigmoid(x), and cannot overflow.
    "swish": lambda x: x / 2 * (1 + np.tanh(x / 2)),
}


def write_probe(model: Transformer, folder: Path) -> dict[str, Any]:
    """Save the probe's logits, and return the fields of a `BaseLayout`."""
    source = _word_ids(model.encoder.vocabulary)
    target = _word_ids(model.decoder.vocabulary)
    target[0] = model.decoder.vocabulary.index(model.start_token)
    np.save(folder / PROBE, reference_logits(model, source, target))
    return vars(BaseLayout(model.start_token, model.end_token, model.unknown_token, source, target))


def _word_ids(vocabulary: Sequence[str]) -> list[int]:
    """Return the ids of common words. A vocabulary lists those after its symbols and bytes."""
    words = [index for index, token in enumerate(vocabulary) if token.lstrip("▁").isalpha()]
    return list(islice(cycle(words or range(len(vocabulary))), _PROBE_TOKENS))


def probe_error(scores: Array, logits: Array) -> float:
    """How far the worst row of `scores` is from the logits, as a share of their spread."""
    # A token that is banned by a huge bias would hide any error in the spread.
    kept = logits > BANNED / 2
    # In float32, a sum over 256,000 tokens would be off by more than the error that is sought.
    error = (scores - logits)[:, kept].std(axis=1, dtype=np.float64).max()
    return float(error / logits[kept].std(dtype=np.float64))


def reference_logits(model: Transformer, source: Sequence[int], target: Sequence[int]) -> Array:
    """Return the logits for the token that follows each of the `target` ids."""
    memory = _stack(model, model.encoder, source, None)
    output = _stack(model, model.decoder, target, memory)
    return _linear(output * model.output_scale, model.projection)


def relative_bias(stack: Stack, distance: Array, *, causal: bool) -> Array:
    """Return T5's bias for each `distance`, which is a key's position minus its query's.

    The heads are a new last axis. T5 sorts distances into buckets, and has a bias for each. The
    decoder only looks back. The encoder looks both ways, and gives each way half of the buckets.
    """
    assert stack.relative_bias is not None
    if causal:
        buckets = len(stack.relative_bias)
        gap = np.maximum(-distance, 0)
    else:
        buckets = len(stack.relative_bias) // 2
        gap = np.abs(distance)
    # The first half of the buckets hold one distance each. The others widen logarithmically.
    exact = buckets // 2
    share = np.log(np.maximum(gap, exact) / exact) / math.log(stack.relative_max_distance / exact)
    # The tiny addition keeps rounding from putting a bucket's first distance in the one before.
    wide = np.minimum(exact + (share * (buckets - exact) + 1e-6).astype(int), buckets - 1)
    bucket = np.where(gap < exact, gap, wide)
    if not causal:
        bucket = np.where(distance > 0, bucket + buckets, bucket)
    return np.asarray(stack.relative_bias[bucket], np.float32)


def _stack(model: Transformer, stack: Stack, ids: Sequence[int], memory: Array | None) -> Array:
    """Run the encoder or, given the encoder's output as `memory`, the decoder."""
    x = stack.embeddings[list(ids)].astype(np.float32) * stack.embedding_scale
    if stack.positions is not None:
        x = x + stack.positions[: len(x)]
    x = _norm(model, x, stack.embedding_norm)
    bias = _self_attention_bias(stack, len(x), causal=memory is not None)
    for layer in stack.layers:
        own = layer.self_attention
        if isinstance(own, Ssru):
            x = _residual(model, x, own.norm, partial(_recur, own))
        else:
            x = _residual(model, x, own.norm, partial(_attend, model, stack, own, None, bias))
        if cross := layer.cross_attention:
            x = _residual(model, x, cross.norm, partial(_attend, model, stack, cross, memory, 0))
        block = layer.feed_forward
        x = _residual(model, x, block.norm, partial(_feed_forward, model, block))
    return _norm(model, x, stack.final_norm)


def _self_attention_bias(stack: Stack, length: int, *, causal: bool) -> Array:
    """Return what is added to the scores, as [queries, keys, heads or 1]."""
    distance = np.arange(length) - np.arange(length)[:, None]
    bias = np.zeros((length, length, 1), np.float32)
    if causal:
        bias[distance > 0] = -np.inf
    if stack.relative_bias is None:
        return bias
    return np.asarray(bias + relative_bias(stack, distance, causal=causal))


def _residual(model: Transformer, x: Array, norm: Norm, block: Callable[[Array], Array]) -> Array:
    if model.pre_norm:
        return np.asarray(x + block(_norm(model, x, norm)))
    return _norm(model, x + block(x), norm)


def _recur(block: Ssru, x: Array) -> Array:
    # This equals the sigmoid, and cannot overflow.
    forget = (1 + np.tanh(_linear(x, block.forget) / 2)) / 2
    states = (1 - forget) * _linear(x, block.candidate)
    for step in range(1, len(x)):
        states[step] += forget[step] * states[step - 1]
    return np.asarray(np.maximum(states, 0))


def _attend(
    model: Transformer,
    stack: Stack,
    block: Attention,
    memory: Array | None,
    bias: Array | float,
    x: Array,
) -> Array:
    """Attend from `x` to `memory` or, if that is None, to `x` itself."""

    def by_head(rows: Array, linear: Linear) -> Array:
        return _linear(rows, linear).reshape(len(rows), stack.heads, -1)

    attended = x if memory is None else memory
    query = by_head(x, block.query)
    key = by_head(attended, block.key)
    value = by_head(attended, block.value)
    scale = query.shape[-1] ** -0.5 if model.scale_queries else 1
    # The axes are q for queries, k for keys, h for heads, and d for the values of one head.
    scores = np.einsum("qhd,khd->qkh", query, key) * scale + bias
    shares = np.exp(scores - scores.max(1, keepdims=True))
    mixed = np.einsum("qkh,khd->qhd", shares / shares.sum(1, keepdims=True), value)
    return _linear(mixed.reshape(len(x), -1), block.output)


def _feed_forward(model: Transformer, block: FeedForward, x: Array) -> Array:
    hidden = ACTIVATIONS[model.activation](_linear(x, block.inner))
    if block.multiplier:
        hidden = hidden * _linear(x, block.multiplier)
    return _linear(hidden, block.outer)


def _norm(model: Transformer, x: Array, norm: Norm | None) -> Array:
    if norm is None:
        return x
    if not model.rms_norm:
        x = x - x.mean(-1, keepdims=True)
    x = x / np.sqrt((x * x).mean(-1, keepdims=True) + model.norm_epsilon) * norm.weight
    return _biased(x, norm.bias)


def _linear(x: Array, linear: Linear) -> Array:
    return _biased(x @ linear.weight.T, linear.bias)


def _biased(x: Array, bias: Array | None) -> Array:
    return x if bias is None else np.asarray(x + bias)
