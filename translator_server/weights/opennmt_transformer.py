"""Reads an OpenNMT-py Transformer into the description that the writers convert."""

from pathlib import Path

import numpy as np

from translator_server.weights.opennmt_checkpoint import Checkpoint, read_checkpoint
from translator_server.weights.pickles import verify_checksums
from translator_server.weights.transformer import (
    Activation,
    Attention,
    FeedForward,
    Layer,
    Linear,
    Norm,
    Stack,
    Transformer,
)

# A sentence is limited to this many tokens, since attention's memory grows with their square.
MAX_TOKENS = 2048
_DEFAULT_HEADS = 8
ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gated-gelu": "gelu",
    "silu": "swish",
}


def read_transformer(path: Path) -> Transformer:
    verify_checksums(path)
    checkpoint = read_checkpoint(path)
    opt = checkpoint.opt
    # A model that was trained with word alignments names the layer and heads that learned them.
    guided = opt.get("lambda_align", 0) > 0
    return Transformer(
        encoder=_stack(checkpoint, "encoder", "transformer", checkpoint.source_vocabulary),
        decoder=_stack(checkpoint, "decoder", "transformer_layers", checkpoint.target_vocabulary),
        projection=_linear(checkpoint, "generator"),
        activation=ACTIVATIONS[opt.get("pos_ffn_activation_fn", "relu")],
        pre_norm=True,
        norm_epsilon=opt.get("norm_eps", 1e-6),
        rms_norm=opt.get("layer_norm") == "rms",
        start_token=checkpoint.start_token,
        alignment_layer=opt["alignment_layer"] if guided else -1,
        alignment_heads=(opt["alignment_heads"] or opt["heads"]) if guided else 1,
    )


def max_tokens(checkpoint: Checkpoint) -> int:
    """Return the length of the longest sentence that both stacks have positions for."""
    tables = [checkpoint.positions(side) for side in ("encoder", "decoder")]
    return min([MAX_TOKENS, *(len(table) for table in tables if table is not None)])


def _stack(checkpoint: Checkpoint, side: str, layers: str, vocabulary: list[str]) -> Stack:
    """`side` is "encoder" or "decoder", and `layers` is that module's name for its layers."""
    embeddings = checkpoint.embeddings(side)
    positions = checkpoint.positions(side)
    width = embeddings.shape[1]
    scale = 1.0 if positions is None else width**0.5
    if positions is None and not checkpoint.opt.get("max_relative_positions"):
        # CTranslate2 would add its own sinusoids to a model with no table, so it gets zeros.
        positions = np.zeros((MAX_TOKENS, width), np.float32)
    numbers = checkpoint.layers(f"{side}.{layers}.{{}}.self_attn.linear_query.weight")
    return Stack(
        vocabulary=vocabulary,
        embeddings=embeddings,
        layers=[_layer(checkpoint, f"{side}.{layers}.{number}") for number in numbers],
        heads=checkpoint.opt.get("heads", _DEFAULT_HEADS),
        embedding_scale=scale,
        positions=None if positions is None else positions[:MAX_TOKENS],
        final_norm=_norm(checkpoint, f"{side}.layer_norm"),
    )


def _layer(checkpoint: Checkpoint, scope: str) -> Layer:
    ffn = f"{scope}.feed_forward"
    gated = f"{ffn}.w_3.weight" in checkpoint.weights
    feed_forward = FeedForward(
        norm=_norm(checkpoint, f"{ffn}.layer_norm"),
        inner=_linear(checkpoint, f"{ffn}.w_1"),
        outer=_linear(checkpoint, f"{ffn}.w_2"),
        multiplier=_linear(checkpoint, f"{ffn}.w_3") if gated else None,
    )
    if scope.startswith("encoder"):
        return Layer(_attention(checkpoint, scope, "self_attn", "layer_norm"), feed_forward)
    return Layer(
        _attention(checkpoint, scope, "self_attn", "layer_norm_1"),
        feed_forward,
        _attention(checkpoint, scope, "context_attn", "layer_norm_2"),
    )


def _attention(checkpoint: Checkpoint, scope: str, name: str, norm: str) -> Attention:
    query, key, value, output = (
        _linear(checkpoint, f"{scope}.{name}.{part}")
        for part in ("linear_query", "linear_keys", "linear_values", "final_linear")
    )
    heads = checkpoint.opt.get("heads", _DEFAULT_HEADS)
    width = len(query.weight)
    relative = checkpoint.weights.get(f"{scope}.{name}.relative_positions_embeddings.weight")
    return Attention(
        norm=_norm(checkpoint, f"{scope}.{norm}"),
        query=query,
        key=_for_every_head(key, heads, width),
        value=_for_every_head(value, heads, width),
        output=output,
        relative_keys=relative,
        relative_values=relative,
    )


def _for_every_head(linear: Linear, heads: int, width: int) -> Linear:
    """Give each head its own copy of the keys or values that `num_kv` makes several heads share.

    With four heads and `num_kv` 2, the blocks of rows A B become A A B B.
    """
    shared_width = len(linear.weight)
    if shared_width == width:
        return linear
    rows_by_block = np.arange(shared_width).reshape(-1, width // heads)
    rows = rows_by_block.repeat(width // shared_width, axis=0).ravel()
    return Linear(linear.weight[rows], None if linear.bias is None else linear.bias[rows])


def _linear(checkpoint: Checkpoint, scope: str) -> Linear:
    return Linear(checkpoint.weight(f"{scope}.weight"), checkpoint.weights.get(f"{scope}.bias"))


def _norm(checkpoint: Checkpoint, scope: str) -> Norm:
    return Norm(checkpoint.weight(f"{scope}.weight"), checkpoint.weights.get(f"{scope}.bias"))
