"""IBM's Granite 4.0 350M as a GGUF file: a real chat model that is small enough for one core.

llama.cpp's own converter is in no package, so this does its work for that one model.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import deserialize

NAME = "ibm-granite/granite-4.0-350m"
CACHE = Path.home() / ".cache" / "translator-server-tests" / "granite.gguf"


def model_file() -> Path:
    if not CACHE.exists():
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        unfinished = CACHE.with_suffix(".part")
        _convert(Path(snapshot_download(NAME)), unfinished)
        unfinished.rename(CACHE)
    return CACHE


def _convert(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "granite")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])
    writer.add_eos_token_id(config["eos_token_id"])
    _add_tokenizer(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    data = (folder / "model.safetensors").read_bytes()
    for name, tensor in deserialize(data):  # type: ignore[no-untyped-call]
        # bfloat16 is the upper half of float32.
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        values = bits.view(np.float32).reshape(tensor["shape"])
        for part, weights in _as_llama(name, values, head_size).items():
            kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
            own_name = names.get_name(part, [".weight"]) or part
            writer.add_tensor(own_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if t in special else "NORMAL"] for t in tokens]
    )
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text())


def _as_llama(name: str, values: NDArray[Any], head_size: int) -> dict[str, NDArray[Any]]:
    if "q_proj" in name or "k_proj" in name:
        # llama.cpp rotates neighbouring rows of a head, and not its two halves.
        halves = values.reshape(-1, 2, head_size // 2, values.shape[1])
        return {name: halves.swapaxes(1, 2).reshape(values.shape)}
    if "input_linear" in name:
        parts = (name.replace("shared_mlp.input_linear", f"mlp.{p}_proj") for p in ("gate", "up"))
        return dict(zip(parts, np.split(values, 2), strict=True))
    return {name.replace("shared_mlp.output_linear", "mlp.down_proj"): values}
