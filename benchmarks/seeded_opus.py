"""Writes a Marian model of OPUS-MT's base shape with seeded weights, to stand for a real one."""

import json
import shutil
from pathlib import Path

import sentencepiece

# This is the vocabulary of opus-mt-en-de. The other sizes are the same in all base models.
PIECES = 58_101


def write_seeded_opus(folder: Path, pieces_file: str) -> None:
    """It splits text as `pieces_file` does, and its vocabulary is filled up with made-up words."""
    import torch
    import transformers

    config = transformers.MarianConfig(
        vocab_size=PIECES,
        pad_token_id=PIECES - 1,
        decoder_start_token_id=PIECES - 1,
        d_model=512,
        encoder_layers=6,
        decoder_layers=6,
        encoder_attention_heads=8,
        decoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_ffn_dim=2048,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
    )
    torch.manual_seed(0)
    transformers.MarianMTModel(config).save_pretrained(folder)
    pieces = sentencepiece.SentencePieceProcessor(model_file=pieces_file)
    known = (pieces.id_to_piece(number) for number in range(pieces.get_piece_size()))
    tokens = ["</s>", "<unk>", *(each for each in known if each not in ("</s>", "<unk>", "<pad>"))]
    tokens += [f"▁word{number}" for number in range(len(tokens), PIECES - 1)]
    ids = {token: number for number, token in enumerate([*tokens, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(ids))
    (folder / "tokenizer_config.json").write_text('{"source_lang": "en", "target_lang": "de"}')
    for name in ("source.spm", "target.spm"):
        shutil.copyfile(pieces_file, folder / name)
