"""The tokenizer of Argos packages that have a `bpe.model`."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from translator_server.bundle import Tokenizer
from translator_server.errors import LoadError, missing_extra


class MosesBpe(Tokenizer):
    """Splits words as Moses does, then applies subword-nmt's merges: "lower" gives lo@@ w@@ er."""

    def __init__(self, path: Path, source: str, target: str) -> None:
        try:
            import sacremoses
        except ModuleNotFoundError as error:
            raise missing_extra("An Argos package with a bpe.model", "argos") from error
        self._normaliser = sacremoses.MosesPunctNormalizer(source)
        self._splitter = sacremoses.MosesTokenizer(source)
        self._joiner = sacremoses.MosesDetokenizer(target)
        lines = path.read_text(encoding="utf-8", errors="replace").strip("\n").split("\n")
        # From version 0.2 of the file, the end mark is part of a word's last letter.
        self._marks_letter = lines[0].strip() == "#version: 0.2"
        merges = [
            tuple(line.strip().split(" ")) for line in lines if not line.startswith("#version")
        ]
        if any(len(merge) != 2 for merge in merges):
            raise LoadError(f"{path} is not a list of BPE merges. Download the package again.")
        self._ranks = {merge: rank for rank, merge in reversed(list(enumerate(merges)))}

    def encode(self, text: str) -> list[str]:
        words = self._splitter.tokenize(self._normaliser.normalize(text))
        return [piece for word in words for piece in self._pieces(word)]

    def decode(self, tokens: Sequence[str]) -> str:
        words = " ".join(tokens).replace("@@ ", "").removesuffix("@@").split(" ")
        return str(self._joiner.detokenize(words))

    def _pieces(self, word: str) -> list[str]:
        parts = [*word[:-1], f"{word[-1]}</w>"] if self._marks_letter else [*word, "</w>"]
        while known := [pair for pair in pairwise(parts) if pair in self._ranks]:
            best = min(known, key=self._ranks.__getitem__)
            merged: list[str] = []
            for part in parts:
                if merged and (merged[-1], part) == best:
                    merged[-1] += part
                else:
                    merged.append(part)
            parts = merged
        *inner, last = filter(None, (part.removesuffix("</w>") for part in parts))
        return [*(f"{part}@@" for part in inner), last]
