"""The `opt` object of a model, a clone or an item."""

import difflib
import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class ItemOptions(BaseModel):
    """The decoding options that a caller may set, bounded so that no request costs too much."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    beam_size: int | None = Field(None, ge=1, le=32)
    n_best: int | None = Field(None, ge=1, le=32)
    min_length: int | None = Field(None, ge=0, le=1024)
    max_length: int | None = Field(None, ge=1, le=4096)
    max_length_ratio: float | None = Field(None, ge=0, le=1000)
    length_penalty: Literal["none", "avg", "wu"] | None = None
    alpha: float | None = Field(None, ge=0, le=10)
    block_ngram_repeat: int | None = Field(None, ge=0, le=32)
    replace_unk: bool | None = None
    ban_unk_token: bool | None = None
    random_sampling_topk: int | None = Field(None, ge=-1, le=1_000_000)
    random_sampling_topp: float | None = Field(None, ge=0, le=1)
    random_sampling_temp: float | None = Field(None, ge=0.01, le=100)


class HonouredOptions(ItemOptions):
    """What the config may set: more keys, and wider bounds."""

    beam_size: int | None = Field(None, ge=1, le=1024)
    n_best: int | None = Field(None, ge=1, le=1024)
    min_length: int | None = Field(None, ge=0)
    max_length: int | None = Field(None, ge=1)
    alpha: float | None = Field(None, ge=-10, le=10)
    random_sampling_temp: float | None = Field(None, ge=0)
    report_align: bool | None = None
    tgt_prefix: bool | None = None
    tgt_file_prefix: bool | None = None
    gpu: int | None = None
    precision: Literal["", "fp32", "fp16", "int8"] | None = None
    fp32: bool | None = None
    int8: bool | None = None


# Each with the value at which it does nothing, and what to do instead.
REFUSED: dict[str, tuple[object, str]] = {
    "config": ("", "Move that file's options into 'opt'."),
    "coverage_penalty": ("none", "Remove it, or use 'length_penalty'."),
    "data_type": ("text", "Only text is translated."),
    "ignore_when_blocking": ("", "Remove it: 'block_ngram_repeat' then covers every token."),
    "max_sent_length": (0, "Use 'max_length'."),
    "n_src_feats": (0, "Use a model without source features."),
    "phrase_table": ("", 'Use a \'glossary\', with "text": "document".'),
    "quant_layers": ("", "Use 'compute_type'."),
    "quant_type": ("", "Use 'compute_type'."),
    "ratio": (0, "Remove it, or use 'length_penalty'."),
    "src_feats": ("{}", "Use a model without source features."),
    "transforms": ("", "Use the model's 'tokenizer' key and hooks."),
    "world_size": (1, "Use one GPU for each model."),
}
# Keys that do not change the output, by the warning that they get.
WITHOUT_EFFECT = {
    "": """
    avg_raw_probs beta dynamic_dict gpu_backend gpu_verbose_level group_size
    image_channel_size master_ip master_port model models output parallel_mode sample_rate
    self_attn_type shard_size share_vocab src src_dir src_feats_defaults stepwise_penalty tgt w_bit
    window window_size window_stride with_score
    """,
    "batches are sized by the server": "batch_size batch_type",
    "the server logs to standard error, and never logs text": """
    align_debug attn_debug dump_beam gold_align log_file log_file_level profile report_time
    save_config verbose
    """,
    "requests share batches, so sampling cannot be repeated": "seed",
    "use 'gpu', or the model's 'device'": "gpu_ranks",
    "the idle timeout is the model's 'timeout', outside 'opt'": "timeout",
    "it belongs to a transform, and OpenNMT-py's server ran none": """
    avg_tok_max avg_tok_min doc_length fuzzy_corpus_ratio fuzzy_threshold fuzzy_token
    fuzzymatch_max_length fuzzymatch_min_length gpt2_pretok insert_ratio isolated_tag langid
    mask_length mask_ratio max_context max_tags norm_numbers norm_quote_commas paired_etag
    paired_stag penn permute_sent_ratio poisson_lambda post_remove_control_chars
    pre_replace_unicode_punct random_ratio replace_length response_patterns reversible_tokenization
    rotate_ratio same_char same_word scripts_nok scripts_ok src_delimiter src_eq_tgt src_lang
    src_onmttok_kwargs src_prefix src_seq_length src_spacy_language_model src_subword_alpha
    src_subword_model src_subword_nbest src_subword_type src_subword_vocab src_suffix
    src_term_stoken src_tgt_ratio src_vocab_threshold switchout_temperature tags_corpus_ratio
    tags_dictionary_path term_corpus_ratio term_example_ratio term_source_delimiter termbase_path
    tgt_lang tgt_onmttok_kwargs tgt_seq_length tgt_spacy_language_model tgt_subword_alpha
    tgt_subword_model tgt_subword_nbest tgt_subword_type tgt_subword_vocab tgt_suffix
    tgt_term_etoken tgt_term_stoken tgt_vocab_threshold tm_delimiter tm_path tokendrop_temperature
    tokenmask_temperature upper_corpus_ratio
    """,
}
REASONS = {key: reason for reason, keys in WITHOUT_EFFECT.items() for key in keys.split()}
KNOWN = frozenset({*HonouredOptions.model_fields, *REFUSED, *REASONS})
COMPUTE_TYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8"}


@dataclass(frozen=True)
class ModelOptions:
    """A model's `opt`, sorted by what each key does."""

    # Fields of `Decoding`.
    decoding: Mapping[str, Any] = field(default_factory=dict)
    # What `gpu` asks for: "cpu" or "cuda:N".
    device: str | None = None
    # What `precision`, `fp32` or `int8` asks for.
    compute_type: str | None = None
    # Why the model cannot load, one reason for each option that cannot be honoured.
    refusals: tuple[str, ...] = ()
    # About keys that are unknown or have no effect.
    warnings: tuple[str, ...] = ()


def read_options(opt: Mapping[str, Any]) -> ModelOptions:
    """Raises a `ValueError`, such as pydantic's, that names the key of a wrong value."""
    return _read(json.dumps(dict(opt), default=str))


@functools.lru_cache(maxsize=1024)
def _read(text: str) -> ModelOptions:
    opt = {_in_full(key): value for key, value in json.loads(text).items()}
    if _is_off(opt.get("beta"), 0):
        opt.pop("coverage_penalty", None)
    honoured, refusals, warnings = {}, [], []
    for key, value in opt.items():
        # In 3.x `tgt_prefix` is a transform's text, and the flag is `tgt_file_prefix`.
        name = "src_prefix" if key == "tgt_prefix" and isinstance(value, str) else key
        if name in HonouredOptions.model_fields:
            honoured[key] = value
        elif name in REFUSED:
            default, remedy = REFUSED[name]
            if not _is_off(value, default):
                refusals.append(f"The option '{key}' is not supported. {remedy}")
        elif name not in REASONS:
            nearest = difflib.get_close_matches(key, KNOWN, n=1)
            hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
            warnings.append(f"The option '{key}' is unknown, and ignored.{hint}")
        elif REASONS[name] and value:
            warnings.append(f"The option '{key}' has no effect: {REASONS[name]}.")
    values = HonouredOptions.model_validate(honoured).model_dump(exclude_none=True)
    gpu = values.pop("gpu", None)
    flags = [name for name in ("fp32", "int8") if values.pop(name, False)]
    precision = values.pop("precision", "") or next(iter(flags), "")
    return ModelOptions(
        decoding=_as_decoding(values),
        device=None if gpu is None else f"cuda:{gpu}" if gpu >= 0 else "cpu",
        compute_type=COMPUTE_TYPES.get(precision),
        refusals=tuple(refusals),
        warnings=tuple(warnings),
    )


def _in_full(key: str) -> str:
    """OpenNMT-py gave the keys to argparse, which takes any prefix that only one option has."""
    if key in KNOWN:
        return key
    matches = [known for known in KNOWN if known.startswith(key)]
    return matches[0] if len(matches) == 1 else key


def _is_off(value: object, default: object) -> bool:
    return not value or value in (default, str(default))


def _as_decoding(values: dict[str, Any]) -> dict[str, Any]:
    if "tgt_file_prefix" in values:
        values["tgt_prefix"] = values.pop("tgt_file_prefix")
    if "max_length_ratio" in values:
        values["max_length_margin"] = 5
    if values.get("random_sampling_temp") == 0:
        values |= {"random_sampling_temp": 1, "random_sampling_topk": 1, "random_sampling_topp": 0}
    return values
