"""Reads the `opt` object of a model, a clone or an item.

Its keys are the options of OpenNMT-py's translator. Each is honoured, refused or without effect.
"""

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
    """The options that the config may set. It has more keys than a caller, and wider bounds."""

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


# These options would change the output, and are not implemented. Each has the value at which it
# does nothing and is accepted, and then the remedy for any other value.
_REFUSED: dict[str, tuple[object, str]] = {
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
# These options do not change the output. They are grouped by the reason that their warning gives.
# The first group has no reason, and gets no warning.
_KEYS_BY_REASON = {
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
_WITHOUT_EFFECT = {key: reason for reason, keys in _KEYS_BY_REASON.items() for key in keys.split()}
_KNOWN = frozenset({*HonouredOptions.model_fields, *_REFUSED, *_WITHOUT_EFFECT})
_COMPUTE_TYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8"}
# OpenNMT-py adds this many tokens to the limit that `max_length_ratio` gives.
_OPENNMT_LENGTH_MARGIN = 5


@dataclass(frozen=True)
class ModelOptions:
    """A model's `opt`, sorted by what each key does."""

    # The values for fields of `Decoding`.
    decoding: Mapping[str, Any] = field(default_factory=dict)
    # The device that `gpu` asks for: "cpu" or "cuda:N".
    device: str | None = None
    # The compute type that `precision`, `fp32` or `int8` asks for.
    compute_type: str | None = None
    # A message for each option that cannot be honoured. Any of them keeps the model from loading.
    refusals: tuple[str, ...] = ()
    # A message for each key that is unknown or has no effect.
    warnings: tuple[str, ...] = ()


def read_options(opt: Mapping[str, Any]) -> ModelOptions:
    """Sort a model's `opt`. A wrong value raises a `ValueError` that names its key."""
    # Results are cached, and a dict cannot be a cache's key, so its JSON stands for it.
    return _read_json_options(json.dumps(dict(opt), default=str))


@functools.lru_cache(maxsize=1024)
def _read_json_options(text: str) -> ModelOptions:
    opt = {_expand_prefix(key): value for key, value in json.loads(text).items()}
    # `beta` is the weight of the coverage penalty, which does nothing without it.
    if _is_off(opt.get("beta"), 0):
        opt.pop("coverage_penalty", None)

    honoured = {}
    refusals = []
    warnings = []
    for key, value in opt.items():
        # In OpenNMT-py 3, `tgt_prefix` is a transform's text, like `src_prefix`. The flag that
        # had that name before is `tgt_file_prefix` there.
        name = "src_prefix" if key == "tgt_prefix" and isinstance(value, str) else key
        if name in HonouredOptions.model_fields:
            honoured[key] = value
        elif name in _REFUSED:
            default, remedy = _REFUSED[name]
            if not _is_off(value, default):
                refusals.append(f"The option '{key}' is not supported. {remedy}")
        elif name in _WITHOUT_EFFECT:
            reason = _WITHOUT_EFFECT[name]
            if reason and value:
                warnings.append(f"The option '{key}' has no effect: {reason}.")
        else:
            nearest = difflib.get_close_matches(key, _KNOWN, n=1)
            hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
            warnings.append(f"The option '{key}' is unknown, and ignored.{hint}")

    options = HonouredOptions.model_validate(honoured)
    return ModelOptions(
        decoding=_decoding_fields(options),
        device=_device(options),
        compute_type=_compute_type(options),
        refusals=tuple(refusals),
        warnings=tuple(warnings),
    )


def _expand_prefix(key: str) -> str:
    """OpenNMT-py gave the keys to argparse, which takes any prefix that only one option has."""
    if key in _KNOWN:
        return key
    matches = [known for known in _KNOWN if known.startswith(key)]
    return matches[0] if len(matches) == 1 else key


def _is_off(value: object, default: object) -> bool:
    return not value or value in (default, str(default))


def _decoding_fields(options: HonouredOptions) -> dict[str, Any]:
    fields = options.model_dump(exclude_none=True, exclude={"gpu", "precision", "fp32", "int8"})
    if "tgt_file_prefix" in fields:
        fields["tgt_prefix"] = fields.pop("tgt_file_prefix")
    if "max_length_ratio" in fields:
        fields["max_length_margin"] = _OPENNMT_LENGTH_MARGIN
    # A temperature of 0 means that the likeliest token is always taken.
    if options.random_sampling_temp == 0:
        fields |= {"random_sampling_temp": 1, "random_sampling_topk": 1, "random_sampling_topp": 0}
    return fields


def _device(options: HonouredOptions) -> str | None:
    if options.gpu is None:
        return None
    return f"cuda:{options.gpu}" if options.gpu >= 0 else "cpu"


def _compute_type(options: HonouredOptions) -> str | None:
    if options.precision:
        return _COMPUTE_TYPES[options.precision]
    if options.fp32:
        return "float32"
    return "int8" if options.int8 else None
