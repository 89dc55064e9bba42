"""The graph that reads sentences of equal length, and gives what the decoder attends to."""

from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto

from translator_server.engines.onnx.blocks import Blocks, cached_head_size, head_size, padded
from translator_server.engines.onnx.builder import WEIGHT_LIMIT
from translator_server.engines.onnx.layout import TOKEN_AXES
from translator_server.weights.transformer import Attention, fused


class EncoderGraph(Blocks):
    def save(self, path: Path) -> None:
        tokens = self.graph.input("tokens", np.int32, "sentences", "length")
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
        self.graph.save(path, self.source_parts(x))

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

    def source_parts(self, x: str) -> dict[str, str]:
        """Return what the decoder attends to, which is the same at every step: see `layout`."""
        decoder = self.model.decoder
        blocks = [
            padded(layer.cross_attention, decoder)
            for layer in decoder.layers
            if layer.cross_attention
        ]
        # These two are [sentences, tokens, layers, heads, head size]. A 0 keeps an axis.
        shape = np.array([0, 0, len(blocks), decoder.heads, cached_head_size(decoder)])
        keys = self.op("Reshape", self.graph.linear(x, fused(*(b.key for b in blocks))), shape)
        values = self.op("Reshape", self.graph.linear(x, fused(*(b.value for b in blocks))), shape)
        scale = head_size(decoder) ** -0.5 if self.model.scale_queries else 1.0
        if self.graph.is_int8:
            parts = self.rounded_parts(keys, values, scale)
        else:
            zeros = self.op("Mul", self.op("ReduceSum", keys, np.array([-1])), np.float32(0))
            parts = {
                "keys": self.op("Mul", keys, np.float32(scale)),
                "values": values,
                "offsets": zeros,
            }
        # The tokens' axis goes last where a query is multiplied into it.
        return {
            name: self.op(
                "Transpose",
                part,
                perm=[0, 2, 3, 4, 1] if TOKEN_AXES.get(name) == -1 else [0, 2, 3, 1, 4],
            )
            for name, part in parts.items()
        }

    def rounded_parts(self, keys: str, values: str, scale: float) -> dict[str, str]:
        """Round the keys and values to bytes, since a step's time goes into reading them.

        The keys' mean adds the same to all of a query's scores, so it is dropped.
        """
        keys, key_peaks, _ = self.rounded(keys)
        values, value_peaks, value_means = self.rounded(values)
        # A query is rounded to bytes around 128. The offsets take that 128 out of its scores.
        key_sums = self.op("ReduceSum", self.op("Cast", keys, to=TensorProto.FLOAT), np.array([-1]))
        return {
            "keys": keys,
            "values": values,
            "offsets": self.op("Mul", key_sums, np.float32(-128)),
            "key_scales": self.op("Mul", key_peaks, np.float32(scale / WEIGHT_LIMIT / 127)),
            "value_scales": self.op("Mul", value_peaks, np.float32(1 / WEIGHT_LIMIT / 255)),
            "value_means": value_means,
        }

    def rounded(self, x: str) -> tuple[str, str, str]:
        """Centre and scale each channel over the tokens. Return the bytes, peaks and means."""
        means = self.mean_over_tokens(x)
        x = self.op("Sub", x, means)
        peaks = self.graph.peak(self.op("Abs", x), axis=1)
        step = np.float32(1 / WEIGHT_LIMIT)
        return self.op("QuantizeLinear", self.op("Div", x, peaks), step, np.int8(0)), peaks, means

    def mean_over_tokens(self, x: str) -> str:
        """`ReduceMean` adds in another order for a lone sentence, which would change its result."""
        length = self.op("Shape", x, start=1, end=2)
        share = self.op("Reciprocal", self.op("Cast", length, to=TensorProto.FLOAT))
        shares = self.op("Unsqueeze", self.op("Expand", share, length), np.array([0]))
        means = self.op("MatMul", shares, self.op("Reshape", x, np.array([0, 0, -1])))
        shape = self.op("Concat", np.array([0, 1]), self.op("Shape", x, start=2), axis=0)
        return self.op("Reshape", means, shape)
