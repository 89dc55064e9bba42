"""Text to the token strings that a model reads, and back."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from translator_server.bundle import Tokenizer
from translator_server.config.schema import ModelConfig, TokenizerConfig
from translator_server.errors import LoadError, missing_extra
from translator_server.text.punctuation import PLAIN_SPELLINGS
from translator_server.weights.folder import read_unpacked


class Whitespace(Tokenizer):
    """Splits at spaces, for text that the client has tokenized itself."""

    def encode(self, text: str) -> list[str]:
        return text.split()

    def decode(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class SentencePiece(Tokenizer):
    """`control` has the model's own tokens, such as tags. Text never becomes or shows them."""

    def __init__(self, path: Path, control: Collection[str] = ()) -> None:
        import sentencepiece
        from sentencepiece import sentencepiece_model_pb2

        self.path = path
        self._control = frozenset(control)
        self._processor = sentencepiece.SentencePieceProcessor()
        try:
            serialized = read_unpacked(path)
            self._processor.LoadFromSerializedProto(serialized)
            self._processor.encode("a")
        except OSError as error:
            raise LoadError(f"Cannot read the tokenizer {path}: {error.strerror}.") from error
        except (RuntimeError, ValueError) as error:
            raise LoadError(
                f"{path} is not a SentencePiece model, or is cut short. "
                "Use the tokenizer file that the model was trained with."
            ) from error
        self._unknown_id = self._processor.unk_id()
        self._piece = cache(self._processor.id_to_piece)
        model = sentencepiece_model_pb2.ModelProto.FromString(serialized)  # type: ignore[attr-defined]
        # With SentencePiece's default settings, decoding only joins the pieces and turns ▁ into a
        # space. These tokens are the exceptions, which `decode` leaves to the library.
        self._special = self._control.union(
            entry.piece for entry in model.pieces if entry.type != entry.NORMAL
        )
        self._has_usual_settings = (
            model.normalizer_spec.remove_extra_whitespaces
            and not model.denormalizer_spec.precompiled_charsmap
        )

    def encode(self, text: str) -> list[str]:
        # Ids take half the time of pieces, and let all sentences share each piece's string.
        ids = self._processor.encode(text)
        if self._unknown_id in ids:
            # An unknown piece keeps its own text, which its id does not tell.
            tokens = self._processor.encode(text, out_type=str)
        else:
            tokens = list(map(self._piece, ids))
        return tokens if self._control.isdisjoint(tokens) else spelled_out(tokens, self._control)

    def decode(self, tokens: Sequence[str]) -> str:
        if self._has_usual_settings and self._special.isdisjoint(tokens):
            # This gives the library's result ten times as fast.
            return "".join(tokens).replace("▁", " ").lstrip(" ")
        pieces = [token for token in tokens if token not in self._control]
        text: str = self._processor.decode(pieces) if pieces else ""
        # SentencePiece leaves the ▁ on a piece that is not in this file, such as the other side's.
        return text.replace("▁", " ").lstrip(" ") if "▁" in text else text

    def knows(self, character: str) -> bool:
        ids = self._processor.encode(character)
        # A model learns to read letters and currencies from their bytes, but drops `⌘` or `→`.
        is_symbol = any(unicodedata.category(each) in ("So", "Sm") for each in character)
        if is_symbol and any(map(self._processor.is_byte, ids)):
            return False
        return self._unknown_id not in ids

    def normalize(self, text: str) -> tuple[str, Sequence[int]]:
        """SentencePiece rewrites a text before it splits it, as by `2` for `２`."""
        normalized, offsets = self._processor.normalize(text, with_offsets=True)
        return normalized, offsets

    def treat_as_control(self, tokens: Iterable[str]) -> None:
        self._control |= set(tokens)
        self._special |= self._control

    def pieces(self) -> list[str]:
        return list(self._processor.id_to_piece(list(range(self._processor.get_piece_size()))))


class TokenizerJson(Tokenizer):
    """A Hugging Face `tokenizer.json`."""

    def __init__(self, path: Path, control: Collection[str] = ()) -> None:
        import tokenizers

        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise LoadError(f"{path} is not a tokenizer: {error}. Copy it again.") from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._unknown = {"<unk>", "[UNK]"}
        self._control = {*control, *(token.content for token in added if token.special)}
        self._control -= self._unknown

    def encode(self, text: str) -> list[str]:
        tokens = self._tokenizer.encode(text, add_special_tokens=False).tokens
        return spelled_out(tokens, self._control)

    def decode(self, tokens: Sequence[str]) -> str:
        pieces = [token for token in tokens if token not in self._control]
        decoder = self._tokenizer.decoder
        return str(decoder.decode(pieces) if decoder else " ".join(pieces)).strip(" ")

    def knows(self, character: str) -> bool:
        ids = self._tokenizer.encode(character, add_special_tokens=False).ids
        return self._unknown.isdisjoint(map(self._tokenizer.id_to_token, ids))


class Onmt(Tokenizer):
    """OpenNMT's tokenizer, `pyonmttok`."""

    def __init__(self, mode: str, params: dict[str, Any]) -> None:
        try:
            import pyonmttok
        except ModuleNotFoundError as error:
            raise missing_extra("A pyonmttok tokenizer", "pyonmttok") from error
        try:
            self._tokenizer = pyonmttok.Tokenizer(mode, **params)
        except (TypeError, ValueError, RuntimeError) as error:
            # For an unknown name, the library's message is its whole signature.
            cause = f"one of {sorted(params)} is wrong" if isinstance(error, TypeError) else error
            raise LoadError(
                f"Cannot build the pyonmttok tokenizer: {cause}. Check its 'mode' and 'params'."
            ) from error

    def encode(self, text: str) -> list[str]:
        return list(self._tokenizer.tokenize(text)[0])

    def decode(self, tokens: Sequence[str]) -> str:
        return str(self._tokenizer.detokenize(list(tokens)))


class WithinVocabulary(Tokenizer):
    """Wraps a source tokenizer, and knows only the characters that the model's vocabulary has too.

    Punctuation that the model lacks becomes its plain spelling: `don’t` is read as `don't`.
    """

    def __init__(self, tokenizer: Tokenizer, vocabulary: Iterable[str] | None = None) -> None:
        """Without a `vocabulary`, the model has all of the tokenizer's pieces."""
        self._tokenizer = tokenizer
        self._lacking: frozenset[str] = frozenset()
        if vocabulary is not None and isinstance(tokenizer, SentencePiece):
            self._lacking = frozenset(tokenizer.pieces()).difference(vocabulary, "▁")
        self._plain = {
            ord(mark): plain
            for mark, plain in PLAIN_SPELLINGS.items()
            if not self._has(mark) and self._has(plain.strip())
        }

    def encode(self, text: str) -> list[str]:
        return self._tokenizer.encode(text if text.isascii() else text.translate(self._plain))

    def decode(self, tokens: Sequence[str]) -> str:
        return self._tokenizer.decode(tokens)

    def knows(self, character: str) -> bool:
        return self._has(character.translate(self._plain).strip())

    def normalize(self, text: str) -> tuple[str, Sequence[int]]:
        return self._tokenizer.normalize(text)

    def _has(self, character: str) -> bool:
        # The tokenizer may change the character, so it is the pieces' characters that count.
        written = "".join(self._tokenizer.encode(character))
        return self._tokenizer.knows(character) and self._lacking.isdisjoint(written)


def spelled_out(tokens: list[str], control: Collection[str]) -> list[str]:
    """Split any control token that came from text into its characters: </s> gives < / s >."""
    return [part for token in tokens for part in (token if token in control else (token,))]


def from_config(config: ModelConfig, control: Collection[str] = ()) -> tuple[Tokenizer, Tokenizer]:
    """The source and target tokenizers that the `tokenizer` key describes."""
    if config.tokenizer is None:
        return Whitespace(), Whitespace()
    source, target = config.tokenizer.src, config.tokenizer.tgt
    first = _build(source, config, control)
    return first, first if source == target else _build(target, config, control)


def check_vocabulary(tokenizer: Tokenizer, vocabulary: Collection[str], model_name: str) -> None:
    """Refuse another model's tokenizer, which would load and then give nonsense in silence."""
    if not isinstance(tokenizer, SentencePiece):
        return
    # Compare only longer pieces, as all vocabularies share their single characters. Either set may
    # be the larger: one tokenizer can serve two languages, and one vocabulary two tokenizers.
    pieces, known = (
        {token for token in tokens if len(token) > 2 and token[0] != "<"}
        for tokens in (tokenizer.pieces(), vocabulary)
    )
    if len(pieces & known) < 0.6 * min(len(pieces), len(known)):
        raise LoadError(
            f"{tokenizer.path} is not the tokenizer of {model_name}: they share few tokens. "
            "Use the tokenizer file that the model was trained with."
        )


def check_pair(
    source: Tokenizer, target: Tokenizer, vocabularies: Sequence[Collection[str]], model_name: str
) -> None:
    """A file that serves both sides need only fit the source, as it can join any pieces."""
    check_vocabulary(source, vocabularies[0], model_name)
    if target is not source:
        check_vocabulary(target, vocabularies[1], model_name)


def _build(side: TokenizerConfig, config: ModelConfig, control: Collection[str]) -> Tokenizer:
    def existing(name: object) -> Path:
        if not (path := config.path(str(name))).is_file():
            raise LoadError(f"The tokenizer file {path} is missing. Check its path.")
        return path

    if side.type == "sentencepiece":
        return SentencePiece(existing(side.model), control)
    paths = {key: name for key, name in side.params.items() if key.endswith("path") and name}
    return Onmt(side.mode or "", side.params | {key: str(existing(paths[key])) for key in paths})
