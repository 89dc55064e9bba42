"""A Transformer in plain float32 NumPy, whose result the ONNX graphs must match at load."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from translator_server.weights.transformer import Array, Attention, Linear, Norm, Stack, Transformer

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf, [np.float32])(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "swish": lambda x: x / 2 * (1 + np.tanh(x / 2)),
}


def reference_logits(model: Transformer, source: Sequence[int], target: Sequence[int]) -> Array:
    """The logits after each of the `target` ids."""
    memory = _stack(model, model.encoder, source, None)
    output = _stack(model, model.decoder, target, memory)
    return _linear(output * model.output_scale, model.projection)


def relative_bias(stack: Stack, distance: Array, *, causal: bool) -> Array:
    """T5's bias for each `distance`, key minus query, with the heads as a last axis."""
    assert stack.relative_bias is not None
    buckets = len(stack.relative_bias) // (1 if causal else 2)
    gap = np.maximum(-distance, 0) if causal else np.abs(distance)
    # Half of the buckets hold one distance each. The others widen logarithmically.
    exact = buckets // 2
    share = np.log(np.maximum(gap, exact) / exact) / math.log(stack.relative_max_distance / exact)
    wide = np.minimum(exact + (share * (buckets - exact) + 1e-6).astype(int), buckets - 1)
    bucket = np.where(gap < exact, gap, wide) + (0 if causal else buckets * (distance > 0))
    return np.asarray(stack.relative_bias[bucket], np.float32)


def _stack(model: Transformer, stack: Stack, ids: Sequence[int], memory: Array | None) -> Array:
    def norm(x: Array, weights: Norm | None, applies: bool = True) -> Array:
        if weights is None or not applies:
            return x
        x = x if model.rms_norm else x - x.mean(-1, keepdims=True)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + model.norm_epsilon) * weights.weight
        return _biased(x, weights.bias)

    def attend(x: Array, block: Attention, keys_from: Array | None, bias: Array | float) -> Array:
        y = norm(x, block.norm, model.pre_norm)
        other = y if keys_from is None else keys_from
        query, key, value = (
            _linear(rows, linear).reshape(len(rows), stack.heads, -1)
            for rows, linear in ((y, block.query), (other, block.key), (other, block.value))
        )
        scale = query.shape[-1] ** -0.5 if model.scale_queries else 1
        scores = np.einsum("qhd,khd->qkh", query, key) * scale + bias
        shares = np.exp(scores - scores.max(1, keepdims=True))
        y = np.einsum("qkh,khd->qhd", shares / shares.sum(1, keepdims=True), value)
        return norm(
            x + _linear(y.reshape(len(x), -1), block.output), block.norm, not model.pre_norm
        )

    x = stack.embeddings[list(ids)].astype(np.float32) * stack.embedding_scale
    x = norm(x if stack.positions is None else x + stack.positions[: len(x)], stack.embedding_norm)
    distance, causal = np.arange(len(x)) - np.arange(len(x))[:, None], memory is not None
    bias = np.where(causal & (distance > 0), -np.inf, 0).astype(np.float32)[..., None]
    if stack.relative_bias is not None:
        bias = bias + relative_bias(stack, distance, causal=causal)
    for layer in stack.layers:
        x = attend(x, layer.self_attention, None, bias)
        if layer.cross_attention:
            x = attend(x, layer.cross_attention, memory, 0)
        block = layer.feed_forward
        y = norm(x, block.norm, model.pre_norm)
        hidden = ACTIVATIONS[model.activation](_linear(y, block.inner))
        if block.multiplier:
            hidden = hidden * _linear(y, block.multiplier)
        x = norm(x + _linear(hidden, block.outer), block.norm, not model.pre_norm)
    return norm(x, stack.final_norm)


def _linear(x: Array, linear: Linear) -> Array:
    return _biased(x @ linear.weight.T, linear.bias)


def _biased(x: Array, bias: Array | None) -> Array:
    return x if bias is None else np.asarray(x + bias)
