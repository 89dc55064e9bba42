"""The vocabularies of a Hugging Face folder: which token has which id."""

from collections.abc import Mapping, Sequence

from translator_server.errors import LoadError
from translator_server.loading.families.table import Family
from translator_server.loading.tokenizers import SentencePiece
from translator_server.weights.folder import Folder


class VocabularyIds:
    """See `bundle.TokenIds`. A token that a vocabulary lacks gets the id of `<unk>`."""

    def __init__(self, source: Sequence[str], target: Sequence[str]) -> None:
        self._target = target
        self._source_ids = {token: number for number, token in enumerate(source)}
        self._target_ids = {token: number for number, token in enumerate(target)}

    def source_ids(self, tokens: Sequence[str]) -> list[int]:
        return [self._source_ids.get(token, self._source_ids["<unk>"]) for token in tokens]

    def target_ids(self, tokens: Sequence[str]) -> list[int]:
        return [self._target_ids.get(token, self._target_ids["<unk>"]) for token in tokens]

    def target_tokens(self, ids: Sequence[int]) -> list[str]:
        return [self._target[number] for number in ids]


def read_vocabularies(folder: Folder, family: Family) -> tuple[list[str], list[str]]:
    """The source's and the target's tokens, each in the order of their ids."""
    ids = _source_ids(folder, family)
    source = _in_order(ids, folder.config.get("vocab_size") or len(ids), folder)
    target_ids = folder.json("target_vocab.json")
    if not target_ids:
        if folder.setting("separate_vocabs"):
            raise no_tokenizer(folder, "target_vocab.json")
        return source, source
    target_size = folder.config.get("decoder_vocab_size") or len(target_ids)
    return source, _in_order(target_ids, target_size, folder)


def no_tokenizer(folder: Folder, file: str) -> LoadError:
    return LoadError(
        f"{folder.name} has no tokenizer, or only a part of it. Copy the model's {file}, "
        "with its other tokenizer files, into the folder."
    )


def _source_ids(folder: Folder, family: Family) -> dict[str, int]:
    """Read the ids from the file that records them, or else derive them from the pieces."""
    ids = dict(folder.json("vocab.json"))
    if not ids and (fast := folder.json("tokenizer.json")):
        ids = fast.get("model", {}).get("vocab", {})
        if not isinstance(ids, dict):
            # A unigram model lists [token, score] in the order of the ids.
            ids = {row[0]: number for number, row in enumerate(ids)}
        return ids | {token["content"]: token["id"] for token in fast.get("added_tokens", ())}
    if not ids:
        if not folder.has(family.pieces):
            raise no_tokenizer(folder, family.pieces)
        if not family.ids_follow_pieces:
            raise no_tokenizer(folder, "vocab.json")
        tokens = SentencePiece(folder.path / family.pieces).pieces()
        if family.layout == "read_bart":
            # fairseq puts four special tokens in the place of SentencePiece's three.
            tokens = ["<s>", "<pad>", "</s>", "<unk>", *tokens[3:]]
        ids = {token: number for number, token in enumerate(tokens)}
    listed = folder.setting("additional_special_tokens") or folder.setting("extra_special_tokens")
    for token in family.appended or listed or ():
        ids.setdefault(token["content"] if isinstance(token, dict) else token, len(ids))
    added = folder.setting("added_tokens_decoder", {})
    ids |= {token["content"]: int(number) for number, token in added.items()}
    return ids | dict(folder.json("added_tokens.json"))


def _in_order(ids: Mapping[str, int], size: int, folder: Folder) -> list[str]:
    # Tables are padded to round sizes, and a tokenizer may list a few tags that its model lacks.
    if abs(len(ids) - size) > max(256, size // 50):
        raise LoadError(
            f"The tokenizer in {folder.name} has {len(ids)} tokens, but the model has {size}. "
            "Use the tokenizer files that the model was trained with."
        )
    tokens = {number: token for token, number in ids.items()}
    return [tokens.get(number) or f"<unused_{number}>" for number in range(size)]
