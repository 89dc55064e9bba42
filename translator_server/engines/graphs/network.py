"""A Transformer in torch, as two functions of fixed shape that never wait for the device.

Keys and values live in one cache of cells. A cell holds one token's, for every decoder layer, and
the caller says which cells are whose. So a row has no place of its own on the device: a beam's
lanes share their source's cells, and are reordered without a copy.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from translator_server.engines.graphs.layout import Layout

# Padding reads and writes this cell, and a mask hides it.
SPARE_CELL = 0
# `decode`'s input starts with these columns.
TOKEN, POSITION, SOURCE_LENGTH, MIN_LENGTH, BANS_UNKNOWN = range(5)
COLUMNS = 5
# In the place of a forced token, this lets the model choose.
FREE = -1

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
}


class Network:
    def __init__(self, folder: Path, layout: Layout, dtype: torch.dtype) -> None:
        """The weights are in RAM until `to_device`."""
        self.layout = layout
        self._dtype = dtype
        self._files: dict[tuple[str, torch.dtype], Tensor] = {}
        # Each weight's key in `_files`, which holds a tied weight once.
        self._keys = {}
        self._weights: dict[str, Tensor] = {}
        self._buffers: dict[str, Tensor] = {}
        for name, file in layout.tensors.items():
            # Logits near 20 would be rounded to eighths in bfloat16, and they do fit float16.
            is_coarse = dtype == torch.bfloat16 and name.startswith("projection.")
            key = self._keys[name] = file, torch.float16 if is_coarse else dtype
            if key not in self._files:
                self._files[key] = torch.from_numpy(np.load(folder / f"{file}.npy")).to(key[1])
        self._move_weights("cpu")
        # The width of one token's keys and values in one layer.
        self._cell_width = len(self._weights["memory.weight"]) // layout.layers["decoder"]
        self.cell_bytes = len(self._weights["memory.weight"]) * dtype.itemsize

    def to_device(self, device: str, cells: int, rows: int) -> None:
        self._move_weights(device)
        vocabulary = self.layout.vocabulary["decoder"]
        shape = self.layout.layers["decoder"], cells, self._cell_width
        bannable = [self.layout.end_token, self.layout.unknown_token]
        self._buffers = {
            "cache": torch.zeros(shape, dtype=self._dtype, device=device),
            "scores": torch.zeros(rows, len(vocabulary), device=device),
            "bannable": torch.tensor(
                [vocabulary.index(token) if token in vocabulary else 0 for token in bannable],
                device=device,
            ),
        }

    def park(self) -> None:
        self._buffers = {}
        self._move_weights("cpu")

    def free(self) -> None:
        self._buffers = {}
        self._files = {}
        self._weights = {}

    def encode(self, inputs: Tensor) -> None:
        """Encode sentences into their cells. A row has a length, then its ids, then its cells."""
        count = len(inputs)
        ids, cells = inputs[:, 1:].chunk(2, dim=1)
        places = torch.arange(ids.shape[1], device=inputs.device)
        mask = self._mask((places < inputs[:, :1])[:, None, None])
        mask = mask + self._distance_bias("encoder", places - places[:, None])
        x = self._embed("encoder", ids, self._positions("encoder", places)).flatten(0, 1)
        for layer in range(self.layout.layers["encoder"]):
            name = f"encoder.{layer}"
            packed = torch.unflatten(self._enter(f"{name}.self", x), 0, (count, -1))
            query, keys, values = packed.chunk(3, dim=2)
            x = self._leave(f"{name}.self", x, self._attend("encoder", query, keys, values, mask))
            x = self._feed_forward(f"{name}.ffn", x)
        memory = self._linear("memory", self._norm("encoder.final_norm", x))
        by_layer = torch.unflatten(memory, 1, (-1, self._cell_width)).transpose(0, 1)
        self._buffers["cache"].index_copy_(1, cells.flatten(), by_layer)

    def decode(self, steps: int, inputs: Tensor) -> Tensor:
        """Take some greedy steps. Return [rows, steps, 2 + length]: token, score and attention.

        After its `COLUMNS`, a row has a forced token for each step, then its source's cells, then
        its output's cells. A single step also keeps all its scores, for `candidates`.
        """
        forced = inputs[:, COLUMNS : COLUMNS + steps].T
        source_cells, target_cells = (
            part.contiguous() for part in inputs[:, COLUMNS + steps :].chunk(2, dim=1)
        )
        places = torch.arange(source_cells.shape[1], device=inputs.device)
        source_mask = self._mask((places < inputs[:, SOURCE_LENGTH, None])[:, None, None])
        # These are worked out for all steps at once, and so start with [steps, rows].
        positions = inputs[:, POSITION] + torch.arange(steps, device=inputs.device)[:, None]
        new_cells = target_cells.gather(1, positions.T).T.contiguous()
        distances = places - positions[:, :, None, None]
        target_masks = self._mask(distances[:, :, None] <= 0)
        target_masks = target_masks + self._distance_bias("decoder", distances)
        position_vectors = self._positions("decoder", positions)
        bans_unknown = (inputs[:, BANS_UNKNOWN] > 0).expand_as(positions)
        banned = torch.stack([positions < inputs[:, MIN_LENGTH], bans_unknown], dim=2)
        penalties = torch.where(banned, -torch.inf, 0.0)
        is_free = forced == FREE

        token = inputs[:, TOKEN]
        results: list[tuple[Tensor, Tensor, Tensor]] = []
        for step in range(steps):
            x = self._embed(
                "decoder", token, None if position_vectors is None else position_vectors[step]
            )
            for layer, cache in enumerate(self._buffers["cache"]):
                name = f"decoder.{layer}"
                packed = self._enter(f"{name}.self", x)
                query, key_and_value = packed.tensor_split([self._cell_width // 2], dim=1)
                cache.index_copy_(0, new_cells[step], key_and_value)
                keys, values = functional.embedding(target_cells, cache).chunk(2, dim=2)
                attended = self._attend("decoder", query[:, None], keys, values, target_masks[step])
                x = self._leave(f"{name}.self", x, attended)

                query = self._enter(f"{name}.cross", x)[:, None]
                keys, values = functional.embedding(source_cells, cache).chunk(2, dim=2)
                attended = self._attend("decoder", query, keys, values, source_mask)
                x = self._leave(f"{name}.cross", x, attended)
                if layer == self.layout.alignment_layer:
                    alignment = self._alignment_logits(query, keys)
                x = self._feed_forward(f"{name}.ffn", x)
            scores = self._scores(x).index_add_(1, self._buffers["bannable"], penalties[step])
            score, best = scores.max(dim=1)
            token = torch.where(is_free[step], best, forced[step])
            results.append((token, score, alignment))
        if steps == 1:
            self._buffers["scores"][: len(inputs)] = scores

        tokens, best_scores, logits = (
            torch.stack(each, dim=1) for each in zip(*results, strict=True)
        )
        attention = (logits * self._scale("decoder") + source_mask).softmax(3, torch.float32)
        return torch.cat([tokens[..., None].float(), best_scores[..., None], attention.mean(2)], 2)

    def candidates(self, rows: slice, count: int) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Return each row's best ids and their log-probabilities, after a single step."""
        scores, ids = self._buffers["scores"][rows].topk(count)
        return list(zip(ids.cpu().numpy(), scores.cpu().numpy(), strict=True))

    def _move_weights(self, device: str) -> None:
        self._files = {key: tensor.to(device) for key, tensor in self._files.items()}
        self._weights = {name: self._files[key] for name, key in self._keys.items()}

    def _positions(self, side: str, positions: Tensor) -> Tensor | None:
        table = self._weights.get(f"{side}.positions")
        # Padding, and the steps past an output's end, may reach beyond the table.
        return None if table is None else table[positions.clamp(max=len(table) - 1)]

    def _embed(self, side: str, ids: Tensor, positions: Tensor | None) -> Tensor:
        x = functional.embedding(ids, self._weights[f"{side}.embeddings"])
        scale = self.layout.embedding_scale[side]
        if positions is not None:
            x = torch.add(positions, x, alpha=scale)
        elif scale != 1:
            x = x * scale
        return self._norm(f"{side}.embedding_norm", x)

    def _mask(self, visible: Tensor) -> Tensor:
        return torch.where(visible, 0.0, -torch.inf).to(self._dtype)

    def _distance_bias(self, side: str, distances: Tensor) -> Tensor | int:
        """Turn distances as [..., queries, keys] into T5's bias, as [..., heads, queries, keys]."""
        table = self._weights.get(f"{side}.distance_bias")
        if table is None:
            return 0
        furthest = len(table) // 2
        bias: Tensor = table[distances.clamp(-furthest, furthest) + furthest]
        return bias.movedim(-1, -3).contiguous()

    def _linear(self, name: str, x: Tensor) -> Tensor:
        weight = self._weights[f"{name}.weight"]
        return functional.linear(x, weight, self._weights.get(f"{name}.bias"))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weight = self._weights.get(f"{name}.weight")
        if weight is None:
            return x
        if self.layout.rms_norm:
            return functional.rms_norm(x, weight.shape, weight, self.layout.norm_epsilon)
        bias = self._weights.get(f"{name}.bias")
        return functional.layer_norm(x, weight.shape, weight, bias, self.layout.norm_epsilon)

    def _block_input(self, block: str, x: Tensor) -> Tensor:
        return self._norm(f"{block}.norm", x) if self.layout.pre_norm else x

    def _enter(self, block: str, x: Tensor) -> Tensor:
        return self._linear(f"{block}.input", self._block_input(block, x))

    def _leave(self, block: str, x: Tensor, hidden: Tensor) -> Tensor:
        """Add a block's output to `x`, in place."""
        if f"{block}.output.bias" in self._weights:
            x += self._linear(f"{block}.output", hidden)
        else:
            x.addmm_(hidden, self._weights[f"{block}.output.weight"].T)
        return x if self.layout.pre_norm else self._norm(f"{block}.norm", x)

    def _feed_forward(self, block: str, x: Tensor) -> Tensor:
        entering = self._block_input(block, x)
        hidden = _ACTIVATIONS[self.layout.activation](self._linear(f"{block}.input", entering))
        if f"{block}.multiplier.weight" in self._weights:
            hidden *= self._linear(f"{block}.multiplier", entering)
        return self._leave(block, x, hidden)

    def _by_head(self, side: str, x: Tensor) -> Tensor:
        return torch.unflatten(x, 2, (self.layout.heads[side], -1)).transpose(1, 2)

    def _scale(self, side: str) -> float:
        width = len(self._weights[f"{side}.0.self.input.weight"]) // 3
        return (width // self.layout.heads[side]) ** -0.5 if self.layout.scale_queries else 1.0

    def _attend(
        self, side: str, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor
    ) -> Tensor:
        """The inputs are [rows, tokens, width], and the result is [rows * tokens, width]."""
        attended = functional.scaled_dot_product_attention(
            self._by_head(side, query),
            self._by_head(side, keys),
            self._by_head(side, values),
            attn_mask=mask,
            scale=self._scale(side),
        )
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)

    def _alignment_logits(self, query: Tensor, keys: Tensor) -> Tensor:
        """The fused attention gives no weights, so this works them out: [rows, heads, keys]."""
        products = self._by_head("decoder", query * keys)
        return products[:, : self.layout.alignment_heads].sum(dim=3, dtype=torch.float32)

    def _scores(self, x: Tensor) -> Tensor:
        x = self._norm("decoder.final_norm", x)
        if self.layout.output_scale != 1:
            x = x * self.layout.output_scale
        logits = self._linear("projection", x.to(self._weights["projection.weight"].dtype))
        return logits.log_softmax(dim=1, dtype=torch.float32)
