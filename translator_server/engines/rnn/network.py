"""Runs OpenNMT-py's recurrent encoder and decoder in torch, for inference only.

A path is one hypothesis of a beam. The decoder's rows are paths: every sentence has the same
number of them, and those of one sentence are next to each other.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from translator_server.weights.opennmt_checkpoint import Checkpoint
from translator_server.weights.pickles import verify_checksums


@dataclass(frozen=True)
class Memory:
    """The encoded sentences. All the paths of a sentence share its row."""

    # Both of these are [sentences, tokens, width]. They differ only for "mlp" attention.
    values: Tensor
    keys: Tensor
    # This is [sentences, tokens], and is true past the end of a sentence.
    padding: Tensor

    def select(self, sentences: Tensor) -> "Memory":
        return Memory(self.values[sentences], self.keys[sentences], self.padding[sentences])


@dataclass(frozen=True)
class State:
    """What the decoder carries from one step to the next."""

    # A GRU has one tensor of [layers, paths, width]. An LSTM has a second one, for its cells.
    hidden: tuple[Tensor, ...]
    # This is the last step's output, as [paths, width]. Input feeding gives it to the next step.
    output: Tensor

    def select(self, paths: Tensor) -> "State":
        return State(tuple(part[:, paths] for part in self.hidden), self.output[paths])


class Network:
    """The checkpoint's weights, copied into torch. They are on the CPU until `move` is called."""

    def __init__(self, checkpoint: Checkpoint, dtype: torch.dtype) -> None:
        verify_checksums(checkpoint.path)
        opt = checkpoint.opt
        self.attention: str = opt.get("global_attention") or "none"
        self._gate: str | None = opt.get("context_gate")
        self._feeds_input = bool(opt.get("input_feed", 1))
        self._is_lstm = opt.get("rnn_type", "LSTM") == "LSTM"
        # Store the embeddings under short names, in place of the checkpoint's long ones.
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
        """Encode padded `tokens`, [sentences, longest]. `lengths` must be on the CPU.

        The state that is returned has one path for each sentence.
        """
        embedded = self._embed("encoder", tokens)
        packed = pack_padded_sequence(embedded, lengths, batch_first=True, enforce_sorted=False)
        outputs, last = self._encoder(packed)
        values = pad_packed_sequence(outputs, batch_first=True)[0]
        parts = last if self._is_lstm else (last,)
        hidden = tuple(self._first_hidden(part, index) for index, part in enumerate(parts))
        padding = (torch.arange(tokens.shape[1]) >= lengths[:, None]).to(tokens.device)
        keys = values
        if self.attention == "mlp":
            keys = self._linear("decoder.attn.linear_context", values)
        return Memory(values, keys, padding), State(hidden, torch.zeros_like(hidden[0][0]))

    def step(self, tokens: Tensor, state: State, memory: Memory) -> tuple[Tensor, Tensor, State]:
        """Feed each path a token. Return its logits for the next, its attention, and its state."""
        # OpenNMT-py's RNN decoder gives every token the first position.
        inputs = self._embed("decoder", tokens[:, None])[:, 0]
        if self._feeds_input:
            inputs = torch.cat([inputs, state.output], dim=1)
        previous = tuple(part.contiguous() for part in state.hidden)
        outputs, hidden = self._decoder(inputs[:, None], previous if self._is_lstm else previous[0])
        top_layer = outputs[:, 0]
        output, attention = self._attend(top_layer, memory)
        if self._gate:
            output = self._gated(torch.cat([inputs, top_layer], dim=1), output)
        new_state = State(hidden if self._is_lstm else (hidden,), output)
        return self._linear("generator", output).float(), attention, new_state

    def _recurrent(self, scope: str) -> nn.LSTM | nn.GRU:
        """Move the weights under `scope` into a torch module, whose sizes follow from them."""
        names = [name for name in self._weights if name.startswith(scope)]
        weights = {name.removeprefix(scope): self._weights.pop(name) for name in names}
        bidirectional = "weight_ih_l0_reverse" in weights
        # Each direction of a layer has two matrices and two biases.
        tensors_per_layer = 8 if bidirectional else 4
        module_class = nn.LSTM if self._is_lstm else nn.GRU
        module = module_class(
            input_size=weights["weight_ih_l0"].shape[1],
            hidden_size=weights["weight_hh_l0"].shape[1],
            num_layers=len(weights) // tensors_per_layer,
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
        """Make the decoder's first state from the encoder's last.

        `last` is [layers * directions, sentences, width], and a layer's directions are joined.
        `index` is 0, or 1 for an LSTM's cells.
        """
        by_sentence = last.transpose(0, 1)
        # A model may have a bridge, which is a layer between the two states.
        bridge = f"encoder.bridge.{index}"
        if f"{bridge}.weight" in self._weights:
            bridge_inputs = self._weights[f"{bridge}.weight"].shape[1]
            by_sentence = self._linear(bridge, by_sentence.reshape(-1, bridge_inputs)).relu()
        return by_sentence.reshape(last.shape[1], self._encoder.num_layers, -1).transpose(0, 1)

    def _attend(self, top: Tensor, memory: Memory) -> tuple[Tensor, Tensor]:
        """Return each path's output and attention, given the output of the decoder's top layer.

        "mlp" is Bahdanau's additive attention. "dot" and "general" are Luong's products.
        """
        if self.attention == "none":
            return top, top.new_zeros(len(top), memory.padding.shape[1])
        # The queries are [sentences, paths of each, width], so a sentence's paths share its memory.
        queries = top.reshape(len(memory.values), -1, top.shape[1])
        if self.attention == "mlp":
            queries = self._linear("decoder.attn.linear_query", queries)
            pairs = (queries[:, :, None] + memory.keys[:, None]).tanh()
            scores = self._linear("decoder.attn.v", pairs)[..., 0]
        else:
            if self.attention == "general":
                queries = self._linear("decoder.attn.linear_in", queries)
            scores = queries @ memory.keys.transpose(1, 2)
        attention = scores.masked_fill(memory.padding[:, None], -torch.inf).softmax(dim=2)
        context = (attention @ memory.values).flatten(0, 1)
        output = self._linear("decoder.attn.linear_out", torch.cat([context, top], dim=1))
        if self.attention != "mlp":
            output = output.tanh()
        return output, attention.flatten(0, 1)

    def _gated(self, decoded: Tensor, attended: Tensor) -> Tensor:
        """Apply the context gate, which scales the source's part, the target's part, or both."""
        scope = "decoder.context_gate.context_gate"
        gate = self._linear(f"{scope}.gate", torch.cat([decoded, attended], dim=1)).sigmoid()
        source = self._linear(f"{scope}.source_proj", attended)
        target = self._linear(f"{scope}.target_proj", decoded)
        if self._gate == "both":
            return torch.lerp(target, source, gate).tanh()
        if self._gate == "source":
            return (target + gate * source).tanh()
        return (gate * target + source).tanh()


def _plain_name(name: str) -> str:
    """Rename the weights of an input-feeding decoder, whose stack of cells equals one layered RNN.

    `decoder.rnn.layers.1.weight_ih` becomes `decoder.rnn.weight_ih_l1`.
    """
    if not name.startswith("decoder.rnn.layers."):
        return name
    *_, layer, weight = name.split(".")
    return f"decoder.rnn.{weight}_l{layer}"
