"""Builds an ONNX graph node by node, with matrix products in float32 or int8."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from translator_server.engines.onnx.layout import WEIGHTS
from translator_server.weights.transformer import Array, Linear

# An operator's input is a value's name, a constant, or "" for an optional input that is left out.
Operand = str | Array | np.generic

# An x86 CPU without VNNI multiplies bytes by weights, and adds the products in pairs, in 16 bits
# that saturate. 2 * 255 * 64 just fits, so the weights of a product are rounded to -64..64.
WEIGHT_LIMIT = 64
# Embeddings are only looked up, so they can use the whole range of int8.
EMBEDDING_LIMIT = 127
# A smaller constant stays in the graph's own file.
INLINE_BYTES = 1024
# Each constant in the file of weights starts at a multiple of this many bytes.
ALIGNMENT = 64
# A matrix is rounded this many rows at a time, so that it is never whole in float32.
QUANTIZED_ROWS = 1024
OPSETS = {"": 20, "com.microsoft": 1}


class WeightsFile:
    """Holds the graphs' large constants, since an ONNX file itself cannot pass 2 GB."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # By the digest of each constant, so that tied embeddings are stored once.
        self._offsets: dict[bytes, int] = {}

    def store(self, array: Array) -> int:
        """Return the array's offset in the file."""
        data = np.ascontiguousarray(array).data
        digest = hashlib.sha256(data).digest()
        if digest not in self._offsets:
            self._file.write(bytes(-self._file.tell() % ALIGNMENT))
            self._offsets[digest] = self._file.tell()
            self._file.write(data)
        return self._offsets[digest]


class Graph:
    """A graph under construction. Its methods take and return the names of values."""

    def __init__(self, weights: WeightsFile, precision: str) -> None:
        self._weights = weights
        self.is_int8 = precision == "int8"
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[Any] = []

    def input(self, name: str, kind: type[np.generic], *shape: int | str) -> str:
        """Declare an input. A string in `shape` names a size that is known only at run time."""
        element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        """Add an operator that has one output."""
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, outputs: int, kind: str, *inputs: Operand, **attributes: Any) -> list[str]:
        """Add an operator. `kind` may start with a domain, as in "com.microsoft.Attention"."""
        domain, _, kind = kind.rpartition(".")
        names = [f"{kind}_{len(self._nodes)}_{index}" for index in range(outputs)]
        operands = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, operands, names, domain=domain, **attributes))
        return names

    def constant(self, value: Array | np.generic) -> str:
        name = f"constant_{len(self._constants)}"
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        if array.nbytes < INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=element)
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": WEIGHTS, "offset": self._weights.store(array), "length": array.nbytes}
        for key, setting in place.items():
            tensor.external_data.add(key=key, value=str(setting))
        self._constants.append(tensor)
        return name

    def lookup(self, table: Array, ids: str, scale: float) -> str:
        """Return the table's rows for the ids, times `scale`."""
        if not self.is_int8:
            return self.op("Mul", self.op("Gather", table, ids), np.float32(scale))
        integers, steps = _quantized(table, EMBEDDING_LIMIT)
        rows = self.op("Cast", self.op("Gather", integers, ids), to=TensorProto.FLOAT)
        return self.op("Mul", rows, self.op("Gather", steps[:, None] * scale, ids))

    def linear(self, x: str, linear: Linear, *, relu_first: bool = False) -> str:
        """Apply a layer to `x` or, with `relu_first`, to ReLU(x), which costs nothing in int8."""
        if self.is_int8:
            y = self._integer_product(x, linear.weight, relu_first)
        else:
            y = self.op("MatMul", self.op("Relu", x) if relu_first else x, linear.weight.T)
        return y if linear.bias is None else self.op("Add", y, linear.bias)

    def log_probabilities(self, x: str, projection: Linear, scale: float) -> str:
        """Return the log-softmax of projection(x * scale).

        A few large columns of the projection would cause most of int8's error, so each column is
        standardised first. That changes no result: softmax ignores a column's mean, and the
        column's spread is multiplied into `x` instead.
        """
        weight = projection.weight.astype(np.float32)
        weight -= weight.mean(axis=0)
        spread = np.sqrt(np.einsum("vc,vc->c", weight, weight) / len(weight)) + 1e-12
        weight /= spread
        x = self.op("Mul", x, spread * scale)
        return self.op("LogSoftmax", self.linear(x, Linear(weight, projection.bias)))

    def peak(self, magnitudes: str, axis: int) -> str:
        """Return the largest along an axis, raised above zero so that it can be divided by."""
        return self.op("Max", self.op("ReduceMax", magnitudes, np.array([axis])), np.float32(1e-20))

    def _integer_product(self, x: str, weight: Array, relu_first: bool) -> str:
        """Round `x` to bytes, and multiply it by the rounded weights.

        Each row of `x` is scaled by its own peak, so that no result depends on the rows beside it.
        """
        if relu_first:
            # With zero at the bottom of the range, the rounding clips as a ReLU does.
            zero, step = np.uint8(0), 1 / 255
            magnitudes = x
        else:
            zero, step = np.uint8(128), 1 / 127
            magnitudes = self.op("Abs", x)
        peak = self.peak(magnitudes, axis=-1)
        x = self.op("QuantizeLinear", self.op("Div", x, peak), np.float32(step), zero)
        integers, steps = _quantized(weight, WEIGHT_LIMIT)
        steps *= step
        return self.op("com.microsoft.MatMulIntegerToFloat", x, integers.T, peak, steps, zero)

    def save(self, path: Path, outputs: Mapping[str, str]) -> None:
        """Write the graph. `outputs` maps the name that the engine will use to each result."""
        public = {value: name for name, value in outputs.items()}
        for node in self._nodes:
            node.input[:] = [public.get(name, name) for name in node.input]
            node.output[:] = [public.get(name, name) for name in node.output]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        path.write_bytes(model.SerializeToString())


def _quantized(weight: Array, limit: int) -> tuple[Array, Array]:
    """Round a matrix to integers within `limit`. Return them, and what 1 is worth in each row.

    With a limit of 64, the row [0.5, -2.0] gives the integers [16, -64] and the step 1/32.
    """
    integers = np.empty(weight.shape, np.int8)
    steps = np.empty(len(weight), np.float32)
    for start in range(0, len(weight), QUANTIZED_ROWS):
        rows = slice(start, start + QUANTIZED_ROWS)
        block = weight[rows].astype(np.float32)
        steps[rows] = np.maximum(np.abs(block).max(axis=1), 1e-12) / limit
        integers[rows] = np.rint(block / steps[rows, None])
    return integers, steps
