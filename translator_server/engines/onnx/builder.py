"""Builds an ONNX graph node by node, with matrix products in float32 or int8."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from translator_server.engines.onnx.layout import WEIGHTS
from translator_server.weights.transformer import Array, Linear

# An operator's input: a value's name, "" for none, or a constant.
Operand = str | Array | np.generic

# Without VNNI, x86 adds each two products of a byte and a weight in 16 bits, and saturates.
# 2 * 255 * 64 is the most that fits.
WEIGHT_LIMIT = 64
INLINE_BYTES = 1024
ALIGNMENT = 64
OPSETS = {"": 20, "com.microsoft": 1}


class Graph:
    """Large constants go to `weights` at once, since an ONNX file itself cannot pass 2 GB."""

    def __init__(self, weights: BinaryIO, precision: str) -> None:
        self._weights = weights
        self._int8 = precision == "int8"
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[Any] = []

    def input(self, name: str, kind: type[np.generic], *shape: int | str) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, outputs: int, kind: str, *inputs: Operand, **attributes: Any) -> list[str]:
        """`kind` is an operator's name, after its domain and a dot if it has one."""
        domain, _, kind = kind.rpartition(".")
        names = [f"{kind}_{len(self._nodes)}_{index}" for index in range(outputs)]
        operands = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, operands, names, domain=domain, **attributes))
        return names

    def constant(self, value: Array | np.generic) -> str:
        name, array = f"constant_{len(self._constants)}", np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        if array.nbytes < INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=element)
        tensor.data_location = TensorProto.EXTERNAL
        self._weights.write(bytes(-self._weights.tell() % ALIGNMENT))
        place = {"location": WEIGHTS, "offset": self._weights.tell(), "length": array.nbytes}
        for key, setting in place.items():
            tensor.external_data.add(key=key, value=str(setting))
        self._weights.write(np.ascontiguousarray(array).data)
        self._constants.append(tensor)
        return name

    def lookup(self, table: Array, ids: str, scale: float) -> str:
        if not self._int8:
            return self.op("Mul", self.op("Gather", table, ids), np.float32(scale))
        whole, steps = _quantized(table, 127)
        rows = self.op("Cast", self.op("Gather", whole, ids), to=TensorProto.FLOAT)
        return self.op("Mul", rows, self.op("Gather", steps[:, None] * scale, ids))

    def linear(self, x: str, linear: Linear, *, relu_first: bool = False) -> str:
        if self._int8:
            y = self._integer_product(x, linear.weight, relu_first)
        else:
            y = self.op("MatMul", self.op("Relu", x) if relu_first else x, linear.weight.T)
        return y if linear.bias is None else self.op("Add", y, linear.bias)

    def log_probabilities(self, x: str, projection: Linear, scale: float) -> str:
        """A few large columns would cause most of int8's error, so all are given one size.

        Softmax ignores a column's mean, and the column's spread moves into `x`.
        """
        weight = projection.weight.astype(np.float32)
        weight -= weight.mean(axis=0)
        spread = np.sqrt(np.einsum("vc,vc->c", weight, weight) / len(weight)) + 1e-12
        weight /= spread
        x = self.op("Mul", x, spread * scale)
        return self.op("LogSoftmax", self.linear(x, Linear(weight, projection.bias)))

    def _integer_product(self, x: str, weight: Array, relu_first: bool) -> str:
        """Each row has its own scale, so that no result depends on the rows beside it."""
        # With zero at the bottom of the range, rounding to bytes is also the ReLU.
        zero, step = (np.uint8(0), 1 / 255) if relu_first else (np.uint8(128), 1 / 127)
        peak = self.op("ReduceMax", x if relu_first else self.op("Abs", x), np.array([-1]))
        peak = self.op("Max", peak, np.float32(1e-20))
        x = self.op("QuantizeLinear", self.op("Div", x, peak), np.float32(step), zero)
        whole, steps = _quantized(weight, WEIGHT_LIMIT)
        steps *= step
        return self.op("com.microsoft.MatMulIntegerToFloat", x, whole.T, peak, steps, zero)

    def save(self, path: Path, outputs: Mapping[str, str]) -> None:
        """`outputs` maps each public name to a value."""
        public = {value: name for name, value in outputs.items()}
        for node in self._nodes:
            node.input[:] = [public.get(name, name) for name in node.input]
            node.output[:] = [public.get(name, name) for name in node.output]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        path.write_bytes(model.SerializeToString())


def joined(linears: Sequence[Linear]) -> Linear:
    """One product in place of several that read the same input."""
    weight = np.concatenate([each.weight for each in linears])
    if all(each.bias is None for each in linears):
        return Linear(weight)
    biases = [np.zeros(len(each.weight)) if each.bias is None else each.bias for each in linears]
    return Linear(weight, np.concatenate(biases))


def _quantized(weight: Array, limit: int) -> tuple[Array, Array]:
    """Whole numbers up to `limit`, and what one of them is worth in each row."""
    whole, steps = np.empty(weight.shape, np.int8), np.empty(len(weight), np.float32)
    for start in range(0, len(weight), 1024):
        rows = slice(start, start + 1024)
        block = weight[rows].astype(np.float32)
        steps[rows] = np.maximum(np.abs(block).max(axis=1), 1e-12) / limit
        whole[rows] = np.rint(block / steps[rows, None])
    return whole, steps
