"""Writes a Transformer as two ONNX graphs.

The encoder graph reads one sentence, and gives the keys and values that the decoder attends to.
The step graph scores the next token for many rows at once. Each row is at a position of its own,
which lets the engine add a sentence to a batch at any step.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from translator_server.engines.onnx.builder import Graph
from translator_server.engines.onnx.layout import ENCODER, PROBE, STEP, WEIGHTS, Layout
from translator_server.engines.reference import probe_ids, reference_logits, relative_bias
from translator_server.errors import LoadError
from translator_server.weights.transformer import (
    Attention,
    FeedForward,
    Linear,
    Norm,
    Ssru,
    Stack,
    Transformer,
    fused,
)

# `GroupQueryAttention` takes only heads whose size is a multiple of this.
HEAD_SIZE_MULTIPLE = 8


def write_onnx(transformer: Transformer, folder: Path, compute_type: str) -> None:
    encoder, decoder = transformer.encoder, transformer.decoder
    if compute_type not in ("int8", "float32"):
        raise LoadError(
            f"The onnx engine has no {compute_type}. Set 'compute_type' to int8 or float32."
        )
    if _attention_of(encoder).relative_keys is not None:
        raise LoadError("The onnx engine lacks Shaw's relative positions. Remove 'engine'.")
    with (folder / WEIGHTS).open("wb") as weights:
        _Encoder(Graph(weights, compute_type), transformer, encoder).save(folder / ENCODER)
        encoder_bytes = weights.tell()
        _Step(Graph(weights, compute_type), transformer, decoder).save(folder / STEP)
        step_bytes = weights.tell() - encoder_bytes
    source, target = probe_ids(transformer)
    np.save(folder / PROBE, reference_logits(transformer, source, target))
    Layout(
        precision=compute_type,
        layers=len(decoder.layers),
        heads=decoder.heads,
        head_size=_cached_head_size(decoder),
        step_bytes=step_bytes,
        source_vocabulary=list(encoder.vocabulary),
        target_vocabulary=list(decoder.vocabulary),
        start_token=transformer.start_token,
        end_token=transformer.end_token,
        unknown_token=transformer.unknown_token,
        probe_source=source,
        probe_target=target,
        state_size=_state_size(decoder),
    ).save(folder)


def _attention_of(stack: Stack) -> Attention:
    """Return an attention block of the stack. A decoder may have only those to the source."""
    block = stack.layers[0].cross_attention or stack.layers[0].self_attention
    assert isinstance(block, Attention)
    return block


def _state_size(decoder: Stack) -> int:
    block = decoder.layers[0].self_attention
    return len(block.candidate.weight) if isinstance(block, Ssru) else 0


def _head_size(stack: Stack) -> int:
    return len(_attention_of(stack).query.weight) // stack.heads


def _cached_head_size(decoder: Stack) -> int:
    return math.ceil(_head_size(decoder) / HEAD_SIZE_MULTIPLE) * HEAD_SIZE_MULTIPLE


def _padded(block: Attention, decoder: Stack) -> Attention:
    """Pad each head with zeros up to its cached size, which changes no result."""
    size = _head_size(decoder)
    head_ends = np.arange(1, decoder.heads + 1) * size
    # A zero goes before each of these indices. Two heads of size 6 give [6, 6, 12, 12].
    gaps = np.repeat(head_ends, _cached_head_size(decoder) - size)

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


class _Blocks:
    """The parts that both graphs are made of. Each `x` names a value of [rows, tokens, width]."""

    def __init__(self, graph: Graph, model: Transformer, stack: Stack) -> None:
        self.graph = graph
        self.op = graph.op
        self.model = model
        self.stack = stack
        self.scale = _head_size(stack) ** -0.5 if model.scale_queries else 1.0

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


class _Encoder(_Blocks):
    def save(self, path: Path) -> None:
        tokens = self.graph.input("tokens", np.int32, 1, "length")
        key_positions = self.arange(self.length(tokens, 1))
        positions = self.op("Unsqueeze", key_positions, np.array([0]))
        bias = self.position_bias(positions, key_positions, causal=False)
        x = self.embed(tokens, positions)
        for layer in self.stack.layers:
            own, block = layer.self_attention, layer.feed_forward
            assert isinstance(own, Attention)
            x = self.residual(x, own.norm, partial(self.attend, own, bias))
            x = self.residual(x, block.norm, partial(self.feed_forward, block))
        x = self.norm(x, self.stack.final_norm)

        # The source's keys and values are the same at every step, so they are computed here.
        keys_and_values: list[Linear] = []
        for layer in self.model.decoder.layers:
            assert layer.cross_attention
            cross = _padded(layer.cross_attention, self.model.decoder)
            keys_and_values += cross.key, cross.value
        self.graph.save(path, {"memory": self.graph.linear(x, fused(*keys_and_values))})

    def attend(self, block: Attention, bias: str, x: str) -> str:
        packed = self.graph.linear(x, fused(block.query, block.key, block.value))
        query, key, value = self.graph.ops(3, "Split", packed, axis=2, num_outputs=3)
        # The two inputs that are left out are the projections' bias and a padding mask.
        inputs = query, key, value, "", "", bias
        x = self.op(
            "com.microsoft.MultiHeadAttention",
            *inputs,
            num_heads=self.stack.heads,
            scale=self.scale,
        )
        return self.graph.linear(x, block.output)


class _Cache(NamedTuple):
    """The step's inputs that hold the keys and values of one side, "source" or "target".

    Layer 0 has its keys in `target_0` and its values in `target_1`, and so on. Each input `NAME`
    is also the output `NAME_out`, which the engine must bind to the same memory.
    """

    side: str
    # Each row has filled this many positions.
    lengths: str
    # Every row has space for this many positions.
    capacity: str
    # This is added to the attention scores, or is "" if there is nothing to add.
    bias: str


class _Step(_Blocks):
    def __init__(self, graph: Graph, model: Transformer, stack: Stack) -> None:
        super().__init__(graph, model, stack)
        self.outputs: dict[str, str] = {}

    def save(self, path: Path) -> None:
        tokens = self.graph.input("tokens", np.int32, "rows", 1)
        target_lengths = self.graph.input("positions", np.int32, "rows")
        source_lengths = self.graph.input("source_lengths", np.int32, "rows")
        source_capacity = self.declare_cache("source")
        # A row's new token stands at the position after those that it has already.
        positions = self.op("Unsqueeze", target_lengths, np.array([1]))
        mask = self.mask_past(source_lengths, source_capacity)
        if not _state_size(self.stack):
            target_capacity = self.declare_cache("target")
            bias = self.position_bias(positions, self.arange(target_capacity), causal=True)
            target = _Cache("target", target_lengths, target_capacity, bias)
        source = _Cache("source", source_lengths, source_capacity, mask)

        x = self.embed(tokens, positions)
        for index, layer in enumerate(self.stack.layers):
            assert layer.cross_attention
            own = layer.self_attention
            cross = _padded(layer.cross_attention, self.stack)
            block = layer.feed_forward
            if isinstance(own, Ssru):
                x = self.residual(x, own.norm, partial(self.recur, own, index))
            else:
                own = _padded(own, self.stack)
                x = self.residual(x, own.norm, partial(self.attend_to_target, own, target, index))
            x = self.residual(x, cross.norm, partial(self.attend_to_source, cross, source, index))
            x = self.residual(x, block.norm, partial(self.feed_forward, block))
        x = self.norm(x, self.stack.final_norm)
        scores = self.graph.log_probabilities(x, self.model.projection, self.model.output_scale)
        self.graph.save(path, {"scores": scores, **self.outputs})

    def declare_cache(self, side: str) -> str:
        """Declare one side's keys and values as inputs, and return their capacity."""
        # The capacity's name is written into the file, so a new name needs a new FORMAT_VERSION.
        shape = "rows", self.stack.heads, f"{side}_room", _cached_head_size(self.stack)
        for index in range(2 * len(self.stack.layers)):
            self.graph.input(f"{side}_{index}", np.float32, *shape)
        return self.length(f"{side}_0", 2)

    def mask_past(self, lengths: str, capacity: str) -> str:
        """Return a bias that hides the positions past each row's length."""
        ends = self.op("Unsqueeze", lengths, np.array([1, 2, 3]))
        inside = self.op("Less", self.arange(capacity), ends)
        return self.op("Where", inside, np.float32(0), np.float32(-1e30))

    def recur(self, block: Ssru, layer: int, x: str) -> str:
        """The state is the input `target_N`, and also the output `target_N_out`."""
        name = f"target_{layer}"
        state = self.graph.input(name, np.float32, "rows", 1, _state_size(self.stack))
        packed = self.graph.linear(x, fused(block.candidate, block.forget))
        candidate, forget = self.graph.ops(2, "Split", packed, axis=2, num_outputs=2)
        kept = self.op("Mul", self.op("Sigmoid", forget), self.op("Sub", state, candidate))
        self.outputs[f"{name}_out"] = self.op("Add", candidate, kept)
        return self.op("Relu", self.outputs[f"{name}_out"])

    def attend_to_target(self, block: Attention, cache: _Cache, layer: int, x: str) -> str:
        packed = self.graph.linear(x, fused(block.query, block.key, block.value))
        # With no key and value of their own, the operator finds them packed behind the query.
        x, _ = self.attend(cache, layer, (packed, "", ""), with_attention=False)
        return self.graph.linear(x, block.output)

    def attend_to_source(self, block: Attention, cache: _Cache, layer: int, x: str) -> str:
        query = self.graph.linear(x, block.query)
        aligns = layer == self.model.alignment_layer % len(self.stack.layers)
        # The operator always appends a key and a value to the cache. It is given the query for
        # both, and the mask hides that position.
        x, attention = self.attend(cache, layer, (query, query, query), with_attention=aligns)
        if aligns:
            heads = self.op("Gather", attention, np.arange(self.model.alignment_heads), axis=1)
            self.outputs["attention"] = self.op("ReduceMean", heads, np.array([1]), keepdims=0)
        return self.graph.linear(x, block.output)

    def attend(
        self, cache: _Cache, layer: int, query_key_value: tuple[str, str, str], with_attention: bool
    ) -> tuple[str, str]:
        """Attend to one layer's cache. Return the result, and the attention if that is wanted."""
        keys, values = f"{cache.side}_{2 * layer}", f"{cache.side}_{2 * layer + 1}"
        # The three inputs that are left out are for rotary positions.
        inputs = *query_key_value, keys, values, cache.lengths, cache.capacity, "", "", ""
        outputs = self.graph.ops(
            4 if with_attention else 3,
            "com.microsoft.GroupQueryAttention",
            *inputs,
            cache.bias,
            num_heads=self.stack.heads,
            kv_num_heads=self.stack.heads,
            scale=self.scale,
            # The value 2 asks for the scores after their softmax, as a fourth output.
            qk_output=2 if with_attention else 0,
        )
        self.outputs[f"{keys}_out"] = outputs[1]
        self.outputs[f"{values}_out"] = outputs[2]
        attention = outputs[3] if with_attention else ""
        return outputs[0], attention
