"""OpenNMT-py's recurrent encoder and decoder, for inference."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from translator_server.weights.opennmt_checkpoint import Checkpoint


@dataclass(frozen=True)
class Memory:
    """The encoded sentences, which all of a sentence's paths share: [sentences, tokens, ...]."""

    values: Tensor
    keys: Tensor
    padding: Tensor

    def select(self, sentences: Tensor) -> "Memory":
        return Memory(self.values[sentences], self.keys[sentences], self.padding[sentences])


@dataclass(frozen=True)
class State:
    # [layers, paths, width], and for an LSTM its cells likewise.
    hidden: tuple[Tensor, ...]
    # The last step's output: [paths, width].
    output: Tensor

    def select(self, paths: Tensor) -> "State":
        return State(tuple(part[:, paths] for part in self.hidden), self.output[paths])


class Network:
    def __init__(self, checkpoint: Checkpoint, dtype: torch.dtype) -> None:
        opt = checkpoint.opt
        self.attention: str = opt.get("global_attention") or "none"
        self._gate: str | None = opt.get("context_gate")
        self._feeds_input = bool(opt.get("input_feed", 1))
        self._is_lstm = opt.get("rnn_type", "LSTM") == "LSTM"
        arrays = dict(checkpoint.weights)
        for side in ("encoder", "decoder"):
            arrays[f"{side}.table"] = checkpoint.embeddings(side)
            if (positions := checkpoint.positions(side)) is not None:
                arrays[f"{side}.positions"] = positions
        self._weights = {
            _plain_name(name): torch.tensor(array, dtype=dtype)
            for name, array in arrays.items()
            if ".embeddings." not in name
        }
        self._encoder = self._recurrent("encoder.rnn.").to(dtype)
        self._decoder = self._recurrent("decoder.rnn.").to(dtype)

    def move(self, device: str) -> None:
        self._weights = {name: weight.to(device) for name, weight in self._weights.items()}
        self._encoder.to(device)
        self._decoder.to(device)

    def encode(self, tokens: Tensor, lengths: Tensor) -> tuple[Memory, State]:
        """`tokens` is padded: [sentences, longest]. `lengths` is on the CPU."""
        embedded = self._embed("encoder", tokens)
        packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        outputs, last = self._encoder(packed)
        values = pad_packed_sequence(outputs, batch_first=True)[0]
        parts = last if self._is_lstm else (last,)
        hidden = tuple(self._first_hidden(part, index) for index, part in enumerate(parts))
        padding = (torch.arange(tokens.shape[1]) >= lengths[:, None]).to(tokens.device)
        mlp = self.attention == "mlp"
        keys = self._linear("decoder.attn.linear_context", values) if mlp else values
        return Memory(values, keys, padding), State(hidden, torch.zeros_like(hidden[0][0]))

    def step(self, tokens: Tensor, state: State, memory: Memory) -> tuple[Tensor, Tensor, State]:
        """Each path's logits for its next token, its attention, and its new state."""
        # OpenNMT-py's RNN decoder gives every token the first position.
        inputs = self._embed("decoder", tokens[:, None])[:, 0]
        if self._feeds_input:
            inputs = torch.cat([inputs, state.output], dim=1)
        previous = tuple(part.contiguous() for part in state.hidden)
        top, hidden = self._decoder(inputs[:, None], previous if self._is_lstm else previous[0])
        output, attention = self._attend(top[:, 0], memory)
        if self._gate:
            output = self._gated(torch.cat([inputs, top[:, 0]], dim=1), output)
        new_state = State(hidden if self._is_lstm else (hidden,), output)
        return self._linear("generator", output).float(), attention, new_state

    def _recurrent(self, scope: str) -> nn.LSTM | nn.GRU:
        names = [name for name in self._weights if name.startswith(scope)]
        weights = {name.removeprefix(scope): self._weights.pop(name) for name in names}
        bidirectional = "weight_ih_l0_reverse" in weights
        module = (nn.LSTM if self._is_lstm else nn.GRU)(
            input_size=weights["weight_ih_l0"].shape[1],
            hidden_size=weights["weight_hh_l0"].shape[1],
            num_layers=len(weights) // (8 if bidirectional else 4),
            bidirectional=bidirectional,
            batch_first=True,
        )
        module.load_state_dict(weights)
        return module.eval()

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")
        return nn.functional.linear(inputs, weight, bias)

    def _embed(self, side: str, tokens: Tensor) -> Tensor:
        embedded = self._weights[f"{side}.table"][tokens]
        if (positions := self._weights.get(f"{side}.positions")) is None:
            return embedded
        scale: float = embedded.shape[-1] ** 0.5
        return embedded * scale + positions[: tokens.shape[1]]

    def _first_hidden(self, last: Tensor, index: int) -> Tensor:
        """From the encoder's [layers * directions, sentences, width], the decoder's state."""
        by_sentence, bridge = last.transpose(0, 1), f"encoder.bridge.{index}"
        if f"{bridge}.weight" in self._weights:
            span = self._weights[f"{bridge}.weight"].shape[1]
            by_sentence = self._linear(bridge, by_sentence.reshape(-1, span)).relu()
        return by_sentence.reshape(last.shape[1], self._encoder.num_layers, -1).transpose(0, 1)

    def _attend(self, top: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        if self.attention == "none":
            return top, top.new_zeros(len(top), memory.padding.shape[1])
        queries = top.reshape(len(memory.values), -1, top.shape[1])
        if self.attention == "mlp":
            asked = self._linear("decoder.attn.linear_query", queries)[:, :, None]
            scores = self._linear("decoder.attn.v", (asked + memory.keys[:, None]).tanh())[..., 0]
        else:
            if self.attention == "general":
                queries = self._linear("decoder.attn.linear_in", queries)
            scores = queries @ memory.keys.transpose(1, 2)
        attention = scores.masked_fill(memory.padding[:, None], -torch.inf).softmax(dim=2)
        context = (attention @ memory.values).flatten(0, 1)
        output = self._linear("decoder.attn.linear_out", torch.cat([context, top], dim=1))
        return output if self.attention == "mlp" else output.tanh(), attention.flatten(0, 1)

    def _gated(self, decoded: Tensor, attended: Tensor) -> Tensor:
        scope = "decoder.context_gate.context_gate"
        gate = self._linear(f"{scope}.gate", torch.cat([decoded, attended], dim=1)).sigmoid()
        source = self._linear(f"{scope}.source_proj", attended)
        target = self._linear(f"{scope}.target_proj", decoded)
        if self._gate == "both":
            return torch.lerp(target, source, gate).tanh()
        return (target + gate * source if self._gate == "source" else gate * target + source).tanh()


def _plain_name(name: str) -> str:
    """An input-feeding decoder is saved as a stack of cells, which equals one layered RNN."""
    if not name.startswith("decoder.rnn.layers."):
        return name
    *_, layer, weight = name.split(".")
    return f"decoder.rnn.{weight}_l{layer}"
