"""A folder as a member of its family: its vocabularies, tokenizers, languages and frames."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from translator_server.bundle import Frame, Tokenizer
from translator_server.config.schema import ModelConfig
from translator_server.errors import UnsupportedLanguageError
from translator_server.languages.codes import best_match
from translator_server.loading import tokenizers
from translator_server.loading.families.table import FAMILIES, Family
from translator_server.loading.families.vocabularies import no_tokenizer, read_vocabularies
from translator_server.loading.languages import by_tag, offered_languages, sample
from translator_server.messages import Languages
from translator_server.weights.folder import Folder

# Tokens that are never text, such as </s>, <2de>, <extra_id_7> and madeupword0001.
_CONTROL = re.compile(r"</?s>|<pad>|<mask>|<2\w+>|<(extra_id|unused)_\d+>|madeupword\d+")


@dataclass(frozen=True)
class Member:
    """A folder whose family has been identified."""

    folder: Folder
    family: Family
    source_vocabulary: Sequence[str]
    target_vocabulary: Sequence[str]
    # The tag token of each language code.
    tags: Mapping[str, str]

    def tokenizers(self, config: ModelConfig) -> tuple[Tokenizer, Tokenizer]:
        folder = self.folder
        family = self.family
        control = {*self.tags.values(), *filter(_CONTROL.fullmatch, self.target_vocabulary)}
        # Words added in fine-tuning are not in the SentencePiece file.
        added = folder.json("tokenizer.json").get("added_tokens", ())
        grown = any(not token["special"] and token["content"] not in control for token in added)
        source: Tokenizer
        target: Tokenizer
        if config.tokenizer:
            source, target = tokenizers.from_config(config, control)
        elif folder.has(family.pieces) and not grown:
            source = target = tokenizers.SentencePiece(folder.path / family.pieces, control)
            if family.target_pieces:
                target = tokenizers.SentencePiece(folder.path / family.target_pieces, control)
        elif folder.has("tokenizer.json"):
            source = target = tokenizers.TokenizerJson(folder.path / "tokenizer.json", control)
        else:
            raise no_tokenizer(folder, family.pieces)
        vocabularies = self.source_vocabulary, self.target_vocabulary
        tokenizers.check_pair(source, target, vocabularies, folder.name)
        return tokenizers.WithinVocabulary(source, self.source_vocabulary), target

    def languages(self, config: ModelConfig) -> Languages:
        sources, targets = self.family.sides(self.folder, self.tags, config)
        offered = offered_languages(sources, targets, config)
        # A model for one language may have several varieties of it, as opus-mt-en-zh has.
        source = best_match(str(self.folder.setting("source_lang", "")), offered.sources)
        target = best_match(str(self.folder.setting("target_lang", "")), offered.targets)
        return replace(
            offered,
            default_source=offered.default_source or source,
            default_target=offered.default_target or target,
        )

    def framer(
        self, config: ModelConfig, tokenizer: Tokenizer
    ) -> Callable[[str | None, str | None], Frame]:
        """Return `Bundle.frame`, which holds neither `self` nor its large vocabularies."""
        family = self.family
        folder = Folder(self.folder.path, self.folder.name)
        source_tags, target_tags = family.sides(folder, self.tags, config)
        sources, targets = by_tag(source_tags), by_tag(target_tags)
        defaults = self.languages(config)
        end = () if folder.config.get("add_source_eos") else ("</s>",)
        tag_comes_last = folder.setting("legacy_behaviour")

        def code(tag: str | None, codes: Mapping[str, str], side: str) -> str:
            if tag not in codes:
                raise UnsupportedLanguageError(
                    f"{folder.name} needs a {side} language. Give '{side}' in the request or in "
                    f"the model's config: one of {sample(codes)}."
                )
            return codes[tag or ""]

        @cache
        def frame(source: str | None, target: str | None) -> Frame:
            source = source or defaults.default_source
            target = target or defaults.default_target
            if family.prompt and targets:
                pair = code(source, sources, "source"), code(target, targets, "target")
                return Frame(tuple(tokenizer.encode(family.prompt(folder, *pair))), end)
            if not any(target_tags.values()):
                return Frame((), end)
            into = target_tags[code(target, targets, "target")]
            if family.tagging == "target":
                return Frame((*family.lead, into), end)
            origin = source_tags[code(source, sources, "source")]
            if tag_comes_last:
                return Frame((), (*end, origin), (into,))
            return Frame((origin,), end, (into,))

        return frame


def identify(folder: Folder) -> Member | None:
    """Find the folder's family, if it has one."""
    # ByT5 has T5's model type, but reads bytes.
    if folder.setting("tokenizer_class") == "ByT5Tokenizer":
        return None
    for family in FAMILIES:
        if family.is_marked and not family.is_marked(folder):
            continue
        if folder.is_ct2:
            # Such a folder records no model type, so its tags, tokenizer or converter must tell.
            named = str(folder.config.get("loader")).startswith(family.name)
            if not (family.min_tags or named or folder.has(family.pieces)):
                continue
            source, target = folder.ct2_vocabulary("source"), folder.ct2_vocabulary("target")
            # Only OpenNMT pads with <blank>. Its users send their own tags, whatever they resemble.
            if "<blank>" in source[:4] and not family.is_marked:
                return None
        elif folder.config.get("model_type") == family.model_type:
            source, target = read_vocabularies(folder, family)
        else:
            continue
        found = map(re.compile(family.tag).fullmatch, source) if family.tag else ()
        tags = {match[1]: match[0] for match in found if match}
        if len(tags) >= family.min_tags:
            return Member(folder, family, source, target, tags)
    return None
