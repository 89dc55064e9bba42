"""The Hugging Face families. To add one, add an entry to `FAMILIES`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from translator_server.bundle import LostLetters
from translator_server.config.schema import ModelConfig
from translator_server.languages.codes import (
    best_match,
    is_one_language,
    language_name,
    normalise,
    varieties,
)
from translator_server.loading.families.lost_letters import T5_LOST_LETTERS
from translator_server.weights.folder import Folder

# A model's source codes and its target codes, each mapped to its tag token or to "".
Sides = tuple[Mapping[str, str], Mapping[str, str]]

M2M100_CODES = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy
ga gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn
mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur
uz vi wo xh yi yo zh zu"""
MBART50_CODES = """ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ
ko_KR lt_LT lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR
he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN
th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"""

# Finds the pair in opus-mt-en-de and in opus-mt-tc-big-en-pt.
_OPUS_NAME = re.compile(r"opus-mt-(?:tc-.*?(?:big|base)-)?(\w+)-(\w+)")
# Finds the pair in quickmt-zh-en.
_QUICKMT_NAME = re.compile(r"quickmt-([a-z]{2,3})-([a-z]{2,3})\b")
# Finds the pair in translation_en_to_de.
_T5_TASK = re.compile(r"translation_(\w+)_to_(\w+)")


def _any_to_any(folder: Folder, tags: Mapping[str, str], config: ModelConfig) -> Sides:
    return tags, tags


def _marian_sides(folder: Folder, tags: Mapping[str, str], config: ModelConfig) -> Sides:
    named = _OPUS_NAME.search(folder.name)

    def side(key: str, group: int, configured: str | None) -> dict[str, str]:
        codes = str(folder.setting(key) or (named[group] if named else "")).split("+")
        # A code such as ROMANCE or roa is a group's, so only the config can tell its language.
        # The config may also narrow down a code that has no tag of two letters, as `sh` to `hr`.
        if len(codes) == 1 and len(normalise(codes[0])) != 2:
            if configured:
                codes = [configured]
            elif not is_one_language(codes[0]):
                codes = []
        return dict.fromkeys(codes, "")

    # A vocabulary that also serves the other direction may hold that direction's tags.
    declared = side("target_lang", 2, None)
    if declared and not any(best_match(code, tags) for code in declared):
        tags = {}
    sources = [tag for code in side("source_lang", 1, config.source) for tag in varieties(code)]
    return dict.fromkeys(sources, ""), tags or side("target_lang", 2, config.target)


def _quickmt_sides(folder: Folder, tags: Mapping[str, str], config: ModelConfig) -> Sides:
    """Its files name no language, so the config or else the folder's name has to."""
    named = _QUICKMT_NAME.search(folder.name)
    source, target = named.groups() if named else (None, None)
    source = config.source or source
    target = config.target or target
    return {source: ""} if source else {}, {target: ""} if target else {}


def is_quickmt(folder: Folder) -> bool:
    has_both_sides = folder.has("src.spm.model") and folder.has("tgt.spm.model")
    return folder.is_ct2 and (has_both_sides or folder.has("joint.spm.model"))


def _is_small100(folder: Folder) -> bool:
    """SMaLL-100 has M2M100's configs, so it is known by its name or its tokenizer's code."""
    names = (Path(folder.name).name, folder.setting("tokenizer_class"))
    is_named = any("small100" in str(name).lower().replace("-", "") for name in names)
    return is_named or folder.has("tokenization_small100.py")


def _t5_sides(folder: Folder, tags: Mapping[str, str], config: ModelConfig) -> Sides:
    # Raw text with no pair brings its own prompt.
    if config.text == "raw" and not (config.source or config.target):
        return {}, {}
    tasks = " ".join(folder.setting("task_specific_params", {}))
    pairs = _T5_TASK.findall(tasks)
    if not pairs:
        pairs = [
            (config.source or "en", code) for code in (config.target, "de", "fr", "ro") if code
        ]
    return {source: "" for source, _ in pairs}, {target: "" for _, target in pairs}


def _t5_prompt(folder: Folder, source: str, target: str) -> str:
    task = folder.setting("task_specific_params", {}).get(f"translation_{source}_to_{target}", {})
    return str(
        task.get("prefix") or f"translate {language_name(source)} to {language_name(target)}:"
    )


@dataclass(frozen=True)
class Family:
    name: str
    # `model_type` in config.json, and the function of `weights.huggingface` that reads it.
    model_type: str
    layout: Literal["read_bart", "read_t5"]
    # The SentencePiece file, and the target's where it has its own.
    pieces: str
    target_pieces: str | None = None
    # Whether the tokens' ids can be derived from the order of the pieces.
    ids_follow_pieces: bool = True
    # This pattern matches a language's tag in the vocabulary. Its group is the language's code.
    tag: str | None = None
    # A model with fewer tags is of another family of the same type.
    min_tags: int = 0
    # These tags follow the pieces in the vocabulary, for a folder that does not record their ids.
    appended: tuple[str, ...] = ()
    # "both": the source's tag starts the input, and the target's the output.
    # "target": the target's tag, if any, starts the input, after the tokens of `lead`.
    tagging: Literal["both", "target"] = "both"
    lead: tuple[str, ...] = ()
    # Gives the words that ask for a source and a target, for a family that has no tags.
    prompt: Callable[[Folder, str, str], str] | None = None
    # Gives the languages on each side, from the tags that the vocabulary has.
    sides: Callable[[Folder, Mapping[str, str], ModelConfig], Sides] = _any_to_any
    max_tokens: int = 1024
    # T5's activations overflow float16.
    fits_float16: bool = True
    lost_letters: LostLetters = field(default_factory=dict)
    # A family that its model type and tags do not tell apart has this further test.
    is_marked: Callable[[Folder], bool] | None = None


_M2M100 = Family(
    "M2M100",
    "m2m_100",
    "read_bart",
    "sentencepiece.bpe.model",
    ids_follow_pieces=False,
    tag=r"__([a-z]{2,3})__",  # __de__
    min_tags=100,
    appended=tuple(f"__{code}__" for code in M2M100_CODES.split()),
)
# Its models come only as CTranslate2 folders, so its model type and layout are never read.
_QUICKMT = Family(
    "quickmt",
    "quickmt",
    "read_bart",
    "joint.spm.model",
    tagging="target",
    sides=_quickmt_sides,
    max_tokens=256,
    is_marked=is_quickmt,
)
# The first that matches wins.
FAMILIES = (
    _QUICKMT,
    replace(_QUICKMT, pieces="src.spm.model", target_pieces="tgt.spm.model"),
    replace(_M2M100, name="SMaLL-100", tagging="target", is_marked=_is_small100),
    Family(
        "NLLB",
        "m2m_100",
        "read_bart",
        "sentencepiece.bpe.model",
        tag=r"([a-z]{3}_[A-Z][a-z]{3})",  # deu_Latn
        min_tags=2,
    ),
    _M2M100,
    Family(
        "mBART-50",
        "mbart",
        "read_bart",
        "sentencepiece.bpe.model",
        tag=r"([a-z]{2}_[A-Z]{2})",  # de_DE
        # mBART-25 frames its input otherwise.
        min_tags=52,
        appended=(*MBART50_CODES.split(), "<mask>"),
    ),
    Family(
        "MADLAD-400",
        "t5",
        "read_t5",
        "spiece.model",
        tag=r"<2([a-z]{2,3}(?:[_-][A-Za-z]{2,4}){0,2})>",  # <2de>, <2zh_Hant>
        tagging="target",
        lead=("▁",),
        min_tags=1,
        max_tokens=512,
        fits_float16=False,
    ),
    Family(
        "T5",
        "t5",
        "read_t5",
        "spiece.model",
        tagging="target",
        prompt=_t5_prompt,
        sides=_t5_sides,
        lost_letters=T5_LOST_LETTERS,
        max_tokens=512,
        fits_float16=False,
    ),
    Family(
        "Marian",
        "marian",
        "read_bart",
        "source.spm",
        "target.spm",
        ids_follow_pieces=False,
        tag=r">>(\w+)<<",  # >>fra<<
        tagging="target",
        sides=_marian_sides,
        max_tokens=512,
    ),
)
