"""The graph that scores the next token for many rows at once.

Each row is at a position of its own, which lets the engine add a sentence at any step. The rows
come sentence by sentence. Every sentence has as many, and they share its source's keys and values.
"""

from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto

from translator_server.engines.onnx.blocks import Blocks, cached_head_size, padded, state_size
from translator_server.engines.onnx.builder import Graph
from translator_server.weights.transformer import Attention, Ssru, Stack, Transformer, fused


class StepGraph(Blocks):
    """Each input `target_N` is also the output `target_N_out`, in the same memory."""

    def __init__(self, graph: Graph, model: Transformer, stack: Stack) -> None:
        super().__init__(graph, model, stack)
        self.outputs: dict[str, str] = {}
        self.tokens = graph.input("tokens", np.int32, "rows", 1)
        # How many tokens each row has read, which is also the position of its new one.
        self.lengths = graph.input("positions", np.int32, "rows")
        self.positions = self.op("Unsqueeze", self.lengths, np.array([1]))
        # The inputs that hold the sources, by layer and by the part's name.
        self.sources = [self.declare_source(layer) for layer in range(len(stack.layers))]
        # This shape splits the rows' queries into [sentences, lanes, heads, head size].
        sentences = self.op("Shape", self.sources[0]["keys"], end=1)
        heads = np.array([-1, stack.heads, cached_head_size(stack)])
        self.by_sentence = self.op("Concat", sentences, heads, axis=0)
        if not state_size(stack):
            # Every row has space for this many positions.
            self.capacity = self.declare_target()
            self.bias = self.position_bias(self.positions, self.arange(self.capacity), causal=True)

    def save(self, path: Path) -> None:
        x = self.embed(self.tokens, self.positions)
        for index, layer in enumerate(self.stack.layers):
            assert layer.cross_attention
            own = layer.self_attention
            cross = padded(layer.cross_attention, self.stack)
            block = layer.feed_forward
            if isinstance(own, Ssru):
                x = self.residual(x, own.norm, partial(self.recur, own, index))
            else:
                own = padded(own, self.stack)
                x = self.residual(x, own.norm, partial(self.attend_to_target, own, index))
            x = self.residual(x, cross.norm, partial(self.attend_to_source, cross, index))
            x = self.residual(x, block.norm, partial(self.feed_forward, block))
        x = self.norm(x, self.stack.final_norm)
        scores = self.graph.log_probabilities(x, self.model.projection, self.model.output_scale)
        self.graph.save(path, {"scores": scores, **self.outputs})

    def declare_source(self, layer: int) -> dict[str, str]:
        size = cached_head_size(self.stack)
        stored = np.int8 if self.graph.is_int8 else np.float32
        parts: dict[str, tuple[type[np.generic], int | str, int | str]] = {
            "keys": (stored, size, "source_room"),
            "values": (stored, "source_room", size),
            "offsets": (np.float32, 1, "source_room"),
        }
        if self.graph.is_int8:
            for name in ("key_scales", "value_scales", "value_means"):
                parts[name] = np.float32, 1, size
        return {
            name: self.graph.input(f"{name}_{layer}", kind, "sentences", self.stack.heads, *shape)
            for name, (kind, *shape) in parts.items()
        }

    def declare_target(self) -> str:
        """Layer 0 has its keys in `target_0` and its values in `target_1`, and so on."""
        shape = "rows", self.stack.heads, "target_room", cached_head_size(self.stack)
        for index in range(2 * len(self.stack.layers)):
            self.graph.input(f"target_{index}", np.float32, *shape)
        return self.length("target_0", 2)

    def recur(self, block: Ssru, layer: int, x: str) -> str:
        name = f"target_{layer}"
        state = self.graph.input(name, np.float32, "rows", 1, state_size(self.stack))
        packed = self.graph.linear(x, fused(block.candidate, block.forget))
        candidate, forget = self.graph.ops(2, "Split", packed, axis=2, num_outputs=2)
        kept = self.op("Mul", self.op("Sigmoid", forget), self.op("Sub", state, candidate))
        self.outputs[f"{name}_out"] = self.op("Add", candidate, kept)
        return self.op("Relu", self.outputs[f"{name}_out"])

    def attend_to_target(self, block: Attention, layer: int, x: str) -> str:
        packed = self.graph.linear(x, fused(block.query, block.key, block.value))
        keys, values = f"target_{2 * layer}", f"target_{2 * layer + 1}"
        # With no key and value of their own, the operator finds them packed behind the query.
        # The three later inputs that are left out are for rotary positions.
        inputs = packed, "", "", keys, values, self.lengths, self.capacity, "", "", "", self.bias
        x, self.outputs[f"{keys}_out"], self.outputs[f"{values}_out"] = self.graph.ops(
            3,
            "com.microsoft.GroupQueryAttention",
            *inputs,
            num_heads=self.stack.heads,
            kv_num_heads=self.stack.heads,
            scale=self.scale,
        )
        return self.graph.linear(x, block.output)

    def attend_to_source(self, block: Attention, layer: int, x: str) -> str:
        """Between the two transpositions, the axes start with sentences, heads and lanes."""
        source = self.sources[layer]
        query = self.op("Reshape", self.graph.linear(x, block.query), self.by_sentence)
        query = self.op("Transpose", query, perm=[0, 2, 1, 3])
        shares = self.op("Softmax", self.source_scores(query, source))
        if layer == self.model.alignment_layer % len(self.stack.layers):
            heads = self.op("Gather", shares, np.arange(self.model.alignment_heads), axis=1)
            self.outputs["attention"] = self.op("ReduceMean", heads, np.array([1]), keepdims=0)
        x = self.op("Transpose", self.mixed_values(shares, source), perm=[0, 2, 1, 3])
        x = self.op("Reshape", x, np.array([-1, 1, len(block.query.weight)]))
        return self.graph.linear(x, block.output)

    def source_scores(self, query: str, source: dict[str, str]) -> str:
        if not self.graph.is_int8:
            return self.op("Add", self.op("MatMul", query, source["keys"]), source["offsets"])
        query = self.op("Mul", query, source["key_scales"])
        peak = self.graph.peak(self.op("Abs", query), axis=-1)
        query = self.op("Div", query, peak)
        query = self.op("QuantizeLinear", query, np.float32(1 / 127), np.uint8(128))
        scores = self.op("Add", self.byte_product(query, source["keys"]), source["offsets"])
        return self.op("Mul", scores, peak)

    def mixed_values(self, shares: str, source: dict[str, str]) -> str:
        if not self.graph.is_int8:
            return self.op("MatMul", shares, source["values"])
        shares = self.op("QuantizeLinear", shares, np.float32(1 / 255), np.uint8(0))
        mixed = self.op("Mul", self.byte_product(shares, source["values"]), source["value_scales"])
        return self.op("Add", mixed, source["value_means"])

    def byte_product(self, left: str, right: str) -> str:
        """With no zero point and no scale, ONNX Runtime reads `right` in place, twice as fast."""
        return self.op("Cast", self.op("MatMulInteger", left, right), to=TensorProto.FLOAT)
