"""Writes a Transformer as two ONNX graphs.

The encoder reads one sentence, and gives the keys and values that the decoder will attend to.
The step gives the next token for each of many rows, each at a position of its own.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from translator_server.engines.onnx.builder import Graph, joined
from translator_server.engines.onnx.layout import ENCODER, PROBE, STEP, WEIGHTS, Layout
from translator_server.engines.onnx.reference import reference_logits, relative_bias
from translator_server.errors import LoadError
from translator_server.weights.transformer import (
    Attention,
    FeedForward,
    Linear,
    Norm,
    Stack,
    Transformer,
)

PROBE_TOKENS = 6


def write_onnx(transformer: Transformer, folder: Path, compute_type: str) -> None:
    encoder, decoder = transformer.encoder, transformer.decoder
    if compute_type not in ("int8", "float32"):
        raise LoadError(
            f"The onnx engine has no {compute_type}. Set 'compute_type' to int8 or float32."
        )
    if encoder.layers[0].self_attention.relative_keys is not None:
        raise LoadError("The onnx engine lacks Shaw's relative positions. Remove 'engine'.")
    with (folder / WEIGHTS).open("wb") as weights:
        _Encoder(Graph(weights, compute_type), transformer, encoder).save(folder / ENCODER)
        encoder_bytes = weights.tell()
        step = _Step(Graph(weights, compute_type), transformer, decoder)
        step.save(folder / STEP)
        step_bytes = weights.tell() - encoder_bytes
    # Vocabularies start with a few special tokens, and then their commonest.
    source, target = (
        [index % len(stack.vocabulary) for index in range(10, 10 + 7 * PROBE_TOKENS, 7)]
        for stack in (encoder, decoder)
    )
    target[0] = decoder.vocabulary.index(transformer.start_token)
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
    ).save(folder)


def _head_size(stack: Stack) -> int:
    return len(stack.layers[0].self_attention.query.weight) // stack.heads


def _cached_head_size(decoder: Stack) -> int:
    """`GroupQueryAttention` takes only multiples of eight."""
    return -(-_head_size(decoder) // 8) * 8


def _padded(block: Attention, decoder: Stack) -> Attention:
    """With zeros after each head, up to its cached size."""
    size = _head_size(decoder)
    gaps = np.repeat(np.arange(1, decoder.heads + 1) * size, _cached_head_size(decoder) - size)
    query, key, value = (
        Linear(
            np.insert(each.weight, gaps, 0, axis=0),
            None if each.bias is None else np.insert(each.bias, gaps, 0),
        )
        for each in (block.query, block.key, block.value)
    )
    output = Linear(np.insert(block.output.weight, gaps, 0, axis=1), block.output.bias)
    return Attention(block.norm, query, key, value, output)


class _Blocks:
    """What both graphs are made of. Values are [rows, tokens, width]."""

    def __init__(self, graph: Graph, model: Transformer, stack: Stack) -> None:
        self.graph, self.op, self.model, self.stack = graph, graph.op, model, stack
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
        hidden, activation = self.graph.linear(x, block.inner), self.model.activation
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
        """[rows, heads, queries, keys], from positions as [rows, queries] and [keys]."""
        if self.stack.relative_bias is None:
            return ""
        far = self.stack.relative_max_distance
        table = relative_bias(self.stack, np.arange(-far, far + 1), causal=causal)
        distance = self.op("Sub", keys, self.op("Unsqueeze", queries, np.array([2])))
        index = self.op("Add", distance, np.int32(far))
        index = self.op("Clip", index, np.int32(0), np.int32(2 * far))
        return self.op("Transpose", self.op("Gather", table, index), perm=[0, 3, 1, 2])

    def length(self, value: str, axis: int) -> str:
        size = self.op("Gather", self.op("Shape", value), np.int64(axis))
        return self.op("CastLike", size, np.int32(0))

    def count(self, length: str) -> str:
        return self.op("Range", np.int32(0), length, np.int32(1))


class _Encoder(_Blocks):
    def save(self, path: Path) -> None:
        tokens = self.graph.input("tokens", np.int32, 1, "length")
        places = self.count(self.length(tokens, 1))
        positions = self.op("Unsqueeze", places, np.array([0]))
        bias = self.position_bias(positions, places, causal=False)
        x = self.embed(tokens, positions)
        for layer in self.stack.layers:
            own, block = layer.self_attention, layer.feed_forward
            x = self.residual(x, own.norm, partial(self.attend, own, bias))
            x = self.residual(x, block.norm, partial(self.feed_forward, block))
        decoder, linears = self.model.decoder, list[Linear]()
        for layer in decoder.layers:
            assert layer.cross_attention
            cross = _padded(layer.cross_attention, decoder)
            linears += cross.key, cross.value
        memory = self.graph.linear(self.norm(x, self.stack.final_norm), joined(linears))
        self.graph.save(path, {"memory": memory})

    def attend(self, block: Attention, bias: str, x: str) -> str:
        packed = self.graph.linear(x, joined([block.query, block.key, block.value]))
        parts = self.graph.ops(3, "Split", packed, axis=2, num_outputs=3)
        kind, heads = "com.microsoft.MultiHeadAttention", self.stack.heads
        x = self.op(kind, *parts, "", "", bias, num_heads=heads, scale=self.scale)
        return self.graph.linear(x, block.output)


class _Step(_Blocks):
    """Each cache `NAME` is also the output `NAME_out`, which must be bound to the same memory."""

    def save(self, path: Path) -> None:
        graph, model, op = self.graph, self.model, self.op
        self.outputs: dict[str, str] = {}
        tokens = graph.input("tokens", np.int32, "rows", 1)
        self.positions = graph.input("positions", np.int32, "rows")
        self.source_lengths = graph.input("source_lengths", np.int32, "rows")
        for side in ("source", "target"):
            shape = "rows", self.stack.heads, f"{side}_room", _cached_head_size(self.stack)
            for index in range(2 * len(self.stack.layers)):
                graph.input(f"{side}_{index}", np.float32, *shape)
        self.source_capacity, self.target_capacity = (
            self.length("source_0", 2),
            self.length("target_0", 2),
        )
        positions = op("Unsqueeze", self.positions, np.array([1]))
        self.bias = self.position_bias(positions, self.count(self.target_capacity), causal=True)
        ends = op("Unsqueeze", self.source_lengths, np.array([1, 2, 3]))
        inside = op("Less", self.count(self.source_capacity), ends)
        self.mask = op("Where", inside, np.float32(0), np.float32(-1e30))

        x = self.embed(tokens, positions)
        for index, layer in enumerate(self.stack.layers):
            assert layer.cross_attention
            own = _padded(layer.self_attention, self.stack)
            cross, block = _padded(layer.cross_attention, self.stack), layer.feed_forward
            x = self.residual(x, own.norm, partial(self.attend_to_target, own, index))
            x = self.residual(x, cross.norm, partial(self.attend_to_source, cross, index))
            x = self.residual(x, block.norm, partial(self.feed_forward, block))
        x = self.norm(x, self.stack.final_norm)
        scores = graph.log_probabilities(x, model.projection, model.output_scale)
        graph.save(path, {"scores": scores, **self.outputs})

    def attend_to_target(self, block: Attention, layer: int, x: str) -> str:
        packed = self.graph.linear(x, joined([block.query, block.key, block.value]))
        lengths = self.positions, self.target_capacity
        x = self.attend("target", layer, (packed, "", ""), lengths, self.bias)[0]
        return self.graph.linear(x, block.output)

    def attend_to_source(self, block: Attention, layer: int, x: str) -> str:
        # The operator always appends a key and a value. The query stands in, and is masked.
        query = self.graph.linear(x, block.query)
        aligns = layer == self.model.alignment_layer % len(self.stack.layers)
        lengths = self.source_lengths, self.source_capacity
        x, *shares = self.attend("source", layer, (query,) * 3, lengths, self.mask, aligns)
        if aligns:
            heads = self.op("Gather", shares[0], np.arange(self.model.alignment_heads), axis=1)
            self.outputs["attention"] = self.op("ReduceMean", heads, np.array([1]), keepdims=0)
        return self.graph.linear(x, block.output)

    def attend(
        self,
        side: str,
        layer: int,
        inputs: tuple[str, ...],
        lengths: tuple[str, str],
        bias: str,
        with_shares: bool = False,
    ) -> list[str]:
        keys, values = f"{side}_{2 * layer}", f"{side}_{2 * layer + 1}"
        x, self.outputs[f"{keys}_out"], self.outputs[f"{values}_out"], *shares = self.graph.ops(
            4 if with_shares else 3,
            "com.microsoft.GroupQueryAttention",
            *(*inputs, keys, values, *lengths, "", "", "", bias),
            num_heads=self.stack.heads,
            kv_num_heads=self.stack.heads,
            scale=self.scale,
            qk_output=2 if with_shares else 0,
        )
        return [x, *shares]
