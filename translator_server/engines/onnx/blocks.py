"""The parts that the encoder's graph and the step's graph are both made of."""

import math
from collections.abc import Callable

import numpy as np

from translator_server.engines.onnx.builder import Graph
from translator_server.engines.reference import relative_bias
from translator_server.weights.transformer import (
    Attention,
    FeedForward,
    Linear,
    Norm,
    Ssru,
    Stack,
    Transformer,
)

# `GroupQueryAttention` takes only heads whose size is a multiple of this.
HEAD_SIZE_MULTIPLE = 8


def attention_of(stack: Stack) -> Attention:
    """Return an attention block of the stack. A decoder may have only those to the source."""
    block = stack.layers[0].cross_attention or stack.layers[0].self_attention
    assert isinstance(block, Attention)
    return block


def state_size(decoder: Stack) -> int:
    block = decoder.layers[0].self_attention
    return len(block.candidate.weight) if isinstance(block, Ssru) else 0


def head_size(stack: Stack) -> int:
    return len(attention_of(stack).query.weight) // stack.heads


def cached_head_size(decoder: Stack) -> int:
    return math.ceil(head_size(decoder) / HEAD_SIZE_MULTIPLE) * HEAD_SIZE_MULTIPLE


def padded(block: Attention, decoder: Stack) -> Attention:
    """Pad each head with zeros up to its cached size, which changes no result."""
    size = head_size(decoder)
    head_ends = np.arange(1, decoder.heads + 1) * size
    # A zero goes before each of these indices. Two heads of size 6 give [6, 6, 12, 12].
    gaps = np.repeat(head_ends, cached_head_size(decoder) - size)

    def with_padded_outputs(linear: Linear) -> Linear:
        bias = None if linear.bias is None else np.insert(linear.bias, gaps, 0)
        return Linear(np.insert(linear.weight, gaps, 0, axis=0), bias)

    return Attention(
        norm=block.norm,
        query=with_padded_outputs(block.query),
        key=with_padded_outputs(block.key),
        value=with_padded_outputs(block.value),
        output=Linear(np.insert(block.output.weight, gaps, 0, axis=1), block.output.bias),
    )


class Blocks:
    """The parts that both graphs are made of. Each `x` names a value of [rows, tokens, width]."""

    def __init__(self, graph: Graph, model: Transformer, stack: Stack) -> None:
        self.graph = graph
        self.op = graph.op
        self.model = model
        self.stack = stack
        self.scale = head_size(stack) ** -0.5 if model.scale_queries else 1.0

    def embed(self, tokens: str, positions: str) -> str:
        x = self.graph.lookup(self.stack.embeddings, tokens, self.stack.embedding_scale)
        if self.stack.positions is not None:
            x = self.op("Add", x, self.op("Gather", self.stack.positions, positions))
        return self.norm(x, self.stack.embedding_norm)

    def norm(self, x: str, norm: Norm | None) -> str:
        if norm is None:
            return x
        kind = "SimplifiedLayerNormalization" if self.model.rms_norm else "LayerNormalization"
        bias = () if norm.bias is None else (norm.bias,)
        return self.op(kind, x, norm.weight, *bias, axis=-1, epsilon=self.model.norm_epsilon)

    def residual(self, x: str, norm: Norm, block: Callable[[str], str]) -> str:
        if self.model.pre_norm:
            return self.op("Add", x, block(self.norm(x, norm)))
        return self.norm(self.op("Add", x, block(x)), norm)

    def feed_forward(self, block: FeedForward, x: str) -> str:
        activation = self.model.activation
        hidden = self.graph.linear(x, block.inner)
        if activation == "relu" and block.multiplier is None:
            return self.graph.linear(hidden, block.outer, relu_first=True)
        if activation == "relu":
            hidden = self.op("Relu", hidden)
        elif activation == "swish":
            hidden = self.op("Mul", hidden, self.op("Sigmoid", hidden))
        else:
            hidden = self.op("Gelu", hidden, approximate="none" if activation == "gelu" else "tanh")
        if block.multiplier:
            hidden = self.op("Mul", hidden, self.graph.linear(x, block.multiplier))
        return self.graph.linear(hidden, block.outer)

    def position_bias(self, queries: str, keys: str, *, causal: bool) -> str:
        """Return T5's bias as [rows, heads, queries, keys], or "" for a model that has none.

        `queries` holds positions as [rows, queries], and `keys` holds them as [keys].
        """
        if self.stack.relative_bias is None:
            return ""
        # The table has a row for each distance from -far to far. The bias is constant beyond that.
        far = self.stack.relative_max_distance
        table = relative_bias(self.stack, np.arange(-far, far + 1), causal=causal)
        distance = self.op("Sub", keys, self.op("Unsqueeze", queries, np.array([2])))
        index = self.op("Add", distance, np.int32(far))
        index = self.op("Clip", index, np.int32(0), np.int32(2 * far))
        return self.op("Transpose", self.op("Gather", table, index), perm=[0, 3, 1, 2])

    def length(self, value: str, axis: int) -> str:
        """Return a value's size along one axis, as an int32."""
        size = self.op("Gather", self.op("Shape", value), np.int64(axis))
        return self.op("CastLike", size, np.int32(0))

    def arange(self, length: str) -> str:
        return self.op("Range", np.int32(0), length, np.int32(1))
