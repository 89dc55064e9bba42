"""Tiny Hugging Face models with seeded weights and real tokenizers, one for each family."""

import io
import json
import random
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import sentencepiece

from translator_server import TranslationServer

WORDS = """the house is small and a cat sleeps in my garden while we translate English to German
French Romanian water runs under old bridges das Haus ist klein und eine Katze schläft im Garten
Wasser fließt unter alten Brücken"""
OTHER_WORDS = "jovial quokkas box zippy vixens; fjord glyphs vex muzzy pygmy jackdaws of quartz"
SENTENCES = (
    "The cat sleeps in my garden.",
    "Water runs under old bridges while we sleep in the small house.",
    "A house.",
    "We translate water, and the garden is old.",
)
MAX_LENGTH = 12
BART = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "max_position_embeddings": 96,
    "scale_embedding": True,
}
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 3, "num_heads": 4}


@dataclass(frozen=True)
class Tiny:
    path: Path
    # How transformers is told to translate English to French.
    prompt: str = ""
    source_tag: str | None = None
    target_tag: str | None = None

    def entry(self, **keys: Any) -> dict[str, Any]:
        opt = {"max_length": MAX_LENGTH, "max_length_ratio": 0}
        entry = {"id": 0, "model": str(self.path), "source": "en", "target": "fr", "opt": opt}
        return entry | {"device": "cpu", "compute_type": "float32", "text": "raw"} | keys

    def reference(self, beam: int = 1) -> tuple[list[str], list[float]]:
        """The texts and scores of transformers' own tokenizer and `generate`."""
        import torch
        import transformers

        # For a model this small, threads only wait on each other.
        torch.set_num_threads(1)
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.path)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(self.path).float()
        forced = None
        if self.target_tag:
            tokenizer.src_lang = self.source_tag
            forced = tokenizer.convert_tokens_to_ids(self.target_tag)
        texts, scores = [], []
        for sentence in SENTENCES:
            found = model.generate(
                **tokenizer(self.prompt + sentence, return_tensors="pt"),
                max_new_tokens=MAX_LENGTH + bool(forced),
                forced_bos_token_id=forced,
                forced_eos_token_id=None,
                num_beams=beam,
                # OPUS-MT sets this, so that a banned token takes no share of the probability.
                renormalize_logits=True,
                output_scores=True,
                return_dict_in_generate=True,
            )
            ids = found.sequences[0, 1 + bool(forced) :]
            texts.append(tokenizer.decode(ids, skip_special_tokens=True))
            if beam > 1:
                scores.append(float(found.sequences_scores[0]))
            else:
                steps = [float(step.log_softmax(-1).max()) for step in found.scores]
                scores.append(sum(steps) / len(steps))
        return texts, scores


def train_pieces(path: Path, words: str = WORDS, size: int = 110, **options: Any) -> list[str]:
    chooser, model = random.Random(0), io.BytesIO()
    lines = [" ".join(chooser.choices(words.split(), k=6)).capitalize() + "." for _ in range(200)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, *SENTENCES, "translate English to French:"]),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(n) for n in range(processor.get_piece_size())]


def _save(path: Path, config: Any, tokenizer: Any, untie: bool = False, **options: Any) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if untie:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    with torch.no_grad():
        # At the usual scale a model repeats its input token, and a misplaced weight goes unseen.
        for name, weight in model.named_parameters():
            if weight.requires_grad and not ("positions" in name and config.model_type == "marian"):
                norm = "norm" in name and name.endswith("weight")
                weight.normal_(float(norm), 0.1 if "shared" in name else 0.3)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_(0, 0.1)
        # Like a trained model, it should write words rather than tags.
        tags = [n for n in range(len(model.lm_head.weight)) if n != config.eos_token_id]
        tags = [n for n in tags if n >= len(tokenizer) or n in tokenizer.all_special_ids]
        model.lm_head.weight[tags] *= 0.2
    if config.model_type == "marian":
        model.generation_config.bad_words_ids = [[config.pad_token_id]]
    tokenizer.save_pretrained(path)
    if options.pop("pickled", False):
        model.config.save_pretrained(path)
        model.generation_config.save_pretrained(path)
        torch.save(model.state_dict(), path / "pytorch_model.bin")
    else:
        model.to(options.pop("dtype", torch.float32)).save_pretrained(path, **options)


def _write_ids(path: Path, tokens: list[str]) -> None:
    path.write_text(json.dumps({token: n for n, token in enumerate(dict.fromkeys(tokens))}))


def marian(path: Path, tags: tuple[str, ...] = (), **options: Any) -> Tiny:
    import transformers

    source, target = train_pieces(path / "source.spm"), train_pieces(path / "target.spm", size=70)
    _write_ids(path / "vocab.json", ["</s>", "<unk>", *tags, *source[3:], *target[3:], "<pad>"])
    files = (str(path / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer = transformers.MarianTokenizer(
        *files, source_lang="en", target_lang="ROMANCE" if tags else "fr"
    )
    pad = len(tokenizer) - 1
    config = transformers.MarianConfig(
        vocab_size=pad + 1,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        activation_function="swish",
        **BART,
    )
    _save(path, config, tokenizer, **options)
    return Tiny(path, prompt=">>fra<< " if tags else "")


def marian_separate(path: Path) -> Tiny:
    import transformers

    sizes = []
    for name, size, ids in (("source", 110, "vocab"), ("target", 70, "target_vocab")):
        pieces = train_pieces(path / f"{name}.spm", size=size)
        _write_ids(path / f"{ids}.json", ["</s>", "<unk>", "<pad>", *pieces[3:]])
        sizes.append(len(pieces))
    names = ("source.spm", "target.spm", "vocab.json", "target_vocab.json")
    tokenizer = transformers.MarianTokenizer(*(str(path / n) for n in names), separate_vocabs=True)
    config = transformers.MarianConfig(
        vocab_size=sizes[0],
        decoder_vocab_size=sizes[1],
        share_encoder_decoder_embeddings=False,
        pad_token_id=2,
        decoder_start_token_id=2,
        **BART,
    )
    _save(path, config, tokenizer)
    return Tiny(path)


def m2m100(path: Path) -> Tiny:
    import transformers

    pieces = train_pieces(path / "sentencepiece.bpe.model", model_type="bpe")
    _write_ids(path / "vocab.json", ["<s>", "<pad>", "</s>", "<unk>", *reversed(pieces[3:])])
    files = (str(path / name) for name in ("vocab.json", "sentencepiece.bpe.model"))
    tokenizer = transformers.M2M100Tokenizer(*files)
    config = transformers.M2M100Config(vocab_size=len(pieces) + 1 + 108, **BART)
    _save(path, config, tokenizer, pickled=True)
    return Tiny(path, source_tag="en", target_tag="__fr__")


def nllb(path: Path, keep: str = "both", **options: Any) -> Tiny:
    import transformers

    train_pieces(path / "sentencepiece.bpe.model", model_type="bpe")
    tokenizer = transformers.NllbTokenizer.from_pretrained(path, **options)
    tags = ["deu_Latn", "eng_Latn", "fra_Latn", "zho_Hans", "zho_Hant"]
    tokenizer.add_special_tokens({"extra_special_tokens": tags})
    _save(path, transformers.M2M100Config(vocab_size=len(tokenizer) + 2, **BART), tokenizer)
    if keep == "json":
        (path / "sentencepiece.bpe.model").unlink()
    return Tiny(path, source_tag="eng_Latn", target_tag="fra_Latn")


def mbart50(path: Path) -> Tiny:
    import transformers

    train_pieces(path / "sentencepiece.bpe.model")
    tokenizer = transformers.MBart50Tokenizer.from_pretrained(path)
    config = transformers.MBartConfig(vocab_size=len(tokenizer), decoder_start_token_id=2, **BART)
    _save(path, config, tokenizer, max_shard_size="100KB")
    # As on the hub.
    (path / "tokenizer.json").unlink()
    return Tiny(path, source_tag="en_XX", target_tag="fr_XX")


def t5(path: Path, **options: Any) -> Tiny:
    import transformers

    train_pieces(path / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(path, extra_ids=4)
    config = transformers.T5Config(vocab_size=len(tokenizer) + 3, decoder_start_token_id=0, **T5)
    _save(path, config, tokenizer, **options)
    return Tiny(path, prompt="translate English to French: ")


def madlad(path: Path) -> Tiny:
    import torch
    import transformers
    from safetensors.torch import load_file, save_file

    tags = ["<2de>", "<2en>", "<2fr>", "<2zh_Hant>", "<2nan_Latn_TW>", "<2translate>"]
    train_pieces(path / "spiece.model", user_defined_symbols=tags, pad_id=1, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(path, extra_ids=0)
    config = transformers.T5Config(
        vocab_size=len(tokenizer),
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        decoder_start_token_id=0,
        pad_token_id=1,
        eos_token_id=2,
        num_decoder_layers=2,
        **T5,
    )
    _save(path, config, tokenizer, untie=True, dtype=torch.bfloat16)
    # As on the hub, whose config is transformers 4's, and whose only table is the decoder's.
    weights = load_file(path / "model.safetensors")
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    weights.pop("encoder.embed_tokens.weight", None)
    save_file(weights, path / "model.safetensors", {"format": "pt"})
    saved = json.loads((path / "config.json").read_text()) | {"tie_word_embeddings": False}
    saved.pop("scale_decoder_outputs", None)
    (path / "config.json").write_text(json.dumps(saved))
    return Tiny(path, prompt="<2fr> ")


def pegasus(path: Path) -> Tiny:
    """Of no family that converts."""
    import transformers

    train_pieces(path / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    tokenizer = transformers.T5Tokenizer.from_pretrained(path, extra_ids=0)
    _save(path, transformers.PegasusConfig(vocab_size=len(tokenizer), **BART), tokenizer)
    return Tiny(path)


BUILDERS: dict[str, Callable[[Path], Tiny]] = {
    "marian": lambda path: marian(path, pickled=True),
    "marian-multi": lambda path: marian(path, (">>spa<<", ">>fra<<")),
    "marian-separate": marian_separate,
    "m2m100": m2m100,
    "nllb": nllb,
    "nllb-legacy-json": lambda path: nllb(path, "json", legacy_behaviour=True),
    "mbart50": mbart50,
    "t5": t5,
    "madlad": madlad,
    "pegasus": pegasus,
}
_BUILT: dict[str, Tiny] = {}


def tiny(name: str, folders: pytest.TempPathFactory) -> Tiny:
    """Built once a session: use `copy_of` to change one."""
    pytest.importorskip("transformers", reason="needs the torch extra")
    if name not in _BUILT:
        _BUILT[name] = BUILDERS[name](folders.mktemp(name))
    return _BUILT[name]


def copy_of(name: str, folders: pytest.TempPathFactory) -> Path:
    return Path(shutil.copytree(tiny(name, folders).path, folders.mktemp("copy") / name))


def translate(folder: Path, entry: dict[str, Any], *items: Any) -> tuple[list[str], list[float]]:
    """Texts and scores through the whole server. An item is a text or an object."""
    with serving(folder, entry) as server:
        inputs = [{"src": item} if isinstance(item, str) else item for item in items]
        texts, scores, _, _ = server.run(inputs)
    return texts, scores


@contextmanager
def serving(folder: Path, *entries: dict[str, Any]) -> Iterator[TranslationServer]:
    (folder / "conf.json").write_text(json.dumps({"models_root": str(folder), "models": entries}))
    with closing(TranslationServer()) as server:
        server.start(folder / "conf.json")
        yield server
