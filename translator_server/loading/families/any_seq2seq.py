"""A transformers model of no known family, which only the torch engine runs."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from translator_server.bundle import Bundle, Frame, Tokenizer
from translator_server.errors import LoadError
from translator_server.loading import disk_cache
from translator_server.loading.tokenizers import spelled_out
from translator_server.messages import Decoding, Languages
from translator_server.weights.folder import Folder

# A model that states no limit gets this one, as attention's memory grows with the length squared.
DEFAULT_MAX_TOKENS = 1024


class AutoTokenizer(Tokenizer):
    """Whichever tokenizer transformers finds for the folder. It is also the `bundle.TokenIds`."""

    def __init__(self, path: Path) -> None:
        import transformers

        try:
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                path, trust_remote_code=False, split_special_tokens=True
            )
        except Exception as error:  # Each tokenizer class fails in its own way.
            raise LoadError(
                f"transformers cannot read the tokenizer in {path}: {error} Check its files."
            ) from error
        self._control = set(self._tokenizer.all_special_tokens) - {self._tokenizer.unk_token}
        # Without any tokenizer file, transformers makes one of the special tokens alone.
        if len(self._tokenizer) <= len(self._control) + 2:
            raise LoadError(f"{path} has no tokenizer. Copy the model's tokenizer files into it.")
        # A call to the tokenizer changes its settings, so calls go one at a time.
        self._lock = threading.Lock()

    def encode(self, text: str) -> list[str]:
        with self._lock:
            return spelled_out(self._tokenizer.tokenize(text), self._control)

    def decode(self, tokens: Sequence[str]) -> str:
        words = [token for token in tokens if token and token not in self._control]
        with self._lock:
            return str(self._tokenizer.convert_tokens_to_string(words)).strip(" ")

    def knows(self, character: str) -> bool:
        return self._tokenizer.unk_token_id not in self.source_ids(self.encode(character))

    def source_ids(self, tokens: Sequence[str]) -> list[int]:
        with self._lock:
            return list(self._tokenizer.convert_tokens_to_ids(list(tokens)))

    def target_tokens(self, ids: Sequence[int]) -> list[str]:
        with self._lock:
            return [token or "" for token in self._tokenizer.convert_ids_to_tokens(list(ids))]

    def target_ids(self, tokens: Sequence[str]) -> list[int]:
        return self.source_ids(tokens)

    def frame(self, first_output: int | None) -> Frame:
        """The special tokens that the tokenizer puts around a text."""
        bare = self._tokenizer("a", add_special_tokens=False).input_ids
        whole = self._tokenizer("a").input_ids
        start = whole.index(bare[0])
        forced = [] if first_output is None else [first_output]
        parts = whole[:start], whole[start + len(bare) :], forced
        return Frame(*(tuple(self.target_tokens(ids)) for ids in parts))


def bundle(path: Path, stamp: str, languages: Languages, compute_type: str) -> Bundle:
    folder = Folder(path, path.name)
    tokenizer = AutoTokenizer(path)
    frame = tokenizer.frame(folder.setting("forced_bos_token_id"))
    return Bundle(
        engine="transformers",
        path=path,
        stamp=stamp,
        weight_bytes=disk_cache.folder_bytes(path),
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        languages=languages,
        frame=lambda source, target: frame,
        max_tokens=folder.config.get("max_position_embeddings") or DEFAULT_MAX_TOKENS,
        decoding=Decoding(),
        # A model with no target language may summarise or correct, so its text is left alone.
        text="document" if languages.targets else "raw",
        compute_type=compute_type,
        token_ids=tokenizer,
    )
