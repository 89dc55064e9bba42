"""The models of Firefox Translations: a folder with Marian's weights and SentencePiece files."""

import logging
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from translator_server.bundle import Bundle, Frame, Inspection
from translator_server.config.schema import ModelConfig
from translator_server.engines import native
from translator_server.errors import LoadError
from translator_server.loading import disk_cache
from translator_server.loading.conversion import Original, conversions
from translator_server.loading.engine_choice import firefox_engines
from translator_server.loading.languages import offered_languages
from translator_server.loading.precision import Traits, choose_precision
from translator_server.loading.tokenizers import SentencePiece, WithinVocabulary
from translator_server.messages import Decoding, Languages

if TYPE_CHECKING:
    from translator_server.weights.transformer import Transformer

logger = logging.getLogger(__name__)

# Matches model.ende.intgemm.alphas.bin and model.enzh_hant.intgemm8.bin.gz. Its group is the pair.
_WEIGHTS = re.compile(r"model\.(\w+)\.(?:[\w-]+\.)*bin(?:\.gz)?")
# One side of a pair is always English, which tells where "zh_hanten" splits.
_PAIR = re.compile(r"(en)(\w{2,})|(\w{2,})(en)")
# The vocabularies have symbols for Mozilla's own use, such as __source__. They are never text.
_SYMBOL = re.compile(r"__\w+__")


@dataclass(frozen=True)
class Files:
    weights: Path
    source_pieces: Path
    target_pieces: Path
    # There is one, or none.
    shortlists: list[Path]


def claims(config: ModelConfig) -> bool:
    folder = config.path(config.weights)
    return folder.is_dir() and any(_WEIGHTS.fullmatch(file.name) for file in folder.iterdir())


def inspect(config: ModelConfig) -> Inspection:
    files = _files(config.path(config.weights))
    for path in {files.source_pieces, files.target_pieces}:
        # This raises for a file that is no tokenizer.
        SentencePiece(path)
    return Inspection(_languages(files, config), firefox_engines(config)[0], cpu_only=True)


def prepare(config: ModelConfig, device: str) -> Bundle:
    from translator_server.weights.marian import MAX_TOKENS

    files = _files(config.path(config.weights).absolute())
    source_tokenizer = target_tokenizer = _tokenizer(files.source_pieces)
    if files.target_pieces != files.source_pieces:
        target_tokenizer = _tokenizer(files.target_pieces)
    label, stamp = _label_and_stamp(config)
    engines = firefox_engines(config)
    if config.engine is None and not native.chosen_kernels():
        logger.info("Model %s would be faster in an install with GCC or Clang.", config.label)
    precision_on = partial(choose_precision, config, traits=Traits(), device="cpu")
    original = Original(label, stamp, partial(_read, files))
    engine, precision, path = original.converted(engines, precision_on)
    return Bundle(
        engine=engine,
        path=path,
        stamp=stamp + disk_cache.stamp(*files.shortlists),
        weight_bytes=disk_cache.folder_bytes(path),
        source_tokenizer=WithinVocabulary(source_tokenizer),
        target_tokenizer=target_tokenizer,
        languages=_languages(files, config),
        frame=lambda source, target: Frame(after=("</s>",)),
        max_tokens=MAX_TOKENS,
        decoding=Decoding(),
        text="document",
        compute_type=precision.compute_type,
        aligns=True,
        cpu_only=True,
        probe="lenient",
        shortlist=next(iter(files.shortlists), None),
        fallback_engine=None if engine == engines[-1] else engines[-1],
    )


def cache_entries(config: ModelConfig) -> list[Path]:
    return conversions(*_label_and_stamp(config))


def _label_and_stamp(config: ModelConfig) -> tuple[str, str]:
    # A download's stamp is its hash, so that a cache can be copied to another machine.
    if config.offer:
        return f"firefox-{config.offer.name}", config.offer.revision
    files = _files(config.path(config.weights))
    languages = _languages(files, config)
    label = f"firefox-{languages.default_source}-{languages.default_target}"
    return label, disk_cache.stamp(files.weights, files.source_pieces, files.target_pieces)


def _files(folder: Path) -> Files:
    def only(found: list[Path], what: str) -> Path:
        # A file may stand beside its gzipped form, as `gunzip -k` leaves it.
        found = [
            file for file in found if file.suffix != ".gz" or file.with_suffix("") not in found
        ]
        if len(found) != 1:
            raise LoadError(
                f"{folder} should hold one {what}, and has {len(found)}. "
                "Give each Firefox model a folder of its own, with all its files."
            )
        return found[0]

    def pieces(prefix: str) -> list[Path]:
        return [*folder.glob(f"{prefix}*.spm"), *folder.glob(f"{prefix}*.spm.gz")]

    weights = only([f for f in folder.iterdir() if _WEIGHTS.fullmatch(f.name)], "model.*.bin")
    has_two = pieces("srcvocab") or pieces("trgvocab")
    names = ("srcvocab", "trgvocab") if has_two else ("vocab", "vocab")
    source, target = (only(pieces(name), f"{name}.*.spm") for name in names)
    # A shortlist that is named for another pair would load, and spoil the translations.
    pair = weights.name.split(".")[1]
    shortlists = sorted(folder.glob(f"lex.*{pair}.s2t.bin*"))[:1]
    return Files(weights, source, target, shortlists)


def _languages(files: Files, config: ModelConfig) -> Languages:
    """Take the pair from the config, or else from the name of the weights' file."""
    named = _PAIR.fullmatch(files.weights.name.split(".")[1])
    source, target = filter(None, named.groups()) if named else ("", "")
    source, target = config.source or source, config.target or target
    if not (source and target):
        raise LoadError(f"{files.weights} does not name its languages. Set 'source' and 'target'.")
    return offered_languages([source], [target], config)


def _tokenizer(path: Path) -> SentencePiece:
    tokenizer = SentencePiece(path)
    tokenizer.treat_as_control(filter(_SYMBOL.fullmatch, tokenizer.pieces()))
    return tokenizer


def _read(files: Files) -> "Transformer":
    """This runs in the child process that converts the model."""
    from translator_server.weights.marian import read_marian

    source, target = (SentencePiece(path) for path in (files.source_pieces, files.target_pieces))
    return read_marian(files.weights, source.pieces(), target.pieces())
