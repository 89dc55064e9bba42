"""Reads `ct2_translate_batch_args`, the keyword arguments of CTranslate2's `translate_batch`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from translator_server.errors import LoadError
from translator_server.messages import Decoding

# These arguments become fields of `Decoding`, so that `opt` can override them and the batcher can
# see them. The others reach CTranslate2 through `Decoding.engine_args`.
_DECODING_FIELDS = {
    "beam_size": "beam_size",
    "num_hypotheses": "n_best",
    "min_decoding_length": "min_length",
    "max_decoding_length": "max_length",
    "length_penalty": "alpha",
    "no_repeat_ngram_size": "block_ngram_repeat",
    "disable_unk": "ban_unk_token",
    "replace_unknowns": "replace_unk",
    "sampling_topk": "random_sampling_topk",
    "sampling_topp": "random_sampling_topp",
    "sampling_temperature": "random_sampling_temp",
}
# The server itself sizes the batches, and asks for the scores and the attention that it needs.
_WITHOUT_EFFECT = {"max_batch_size", "batch_type", "return_scores", "return_attention"}


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    beam_size: int | None = Field(None, ge=1)
    num_hypotheses: int | None = Field(None, ge=1)
    min_decoding_length: int | None = Field(None, ge=0)
    max_decoding_length: int | None = Field(None, ge=1)
    length_penalty: float | None = Field(None, ge=-10, le=10)
    no_repeat_ngram_size: int | None = Field(None, ge=0)
    disable_unk: bool | None = None
    replace_unknowns: bool | None = None
    sampling_topk: int | None = Field(None, ge=0)
    sampling_topp: float | None = Field(None, gt=0, le=1)
    sampling_temperature: float | None = Field(None, gt=0)
    patience: float | None = Field(None, gt=0)
    coverage_penalty: float | None = None
    repetition_penalty: float | None = Field(None, gt=0)
    suppress_sequences: tuple[tuple[str, ...], ...] | None = None
    end_token: str | tuple[str, ...] | None = None
    prefix_bias_beta: float | None = Field(None, ge=0, lt=1)
    max_input_length: int | None = Field(None, ge=0)
    use_vmap: bool | None = None
    return_alternatives: bool | None = None
    min_alternative_expansion_prob: float | None = Field(None, ge=0, le=1)


def with_ct2_batch_args(decoding: Decoding, args: Mapping[str, Any]) -> Decoding:
    """Apply the arguments to a model's defaults, or raise a `LoadError` that names a wrong one."""
    given = _validate(args)
    fields: dict[str, Any] = {}
    engine_args = dict(decoding.engine_args)
    for name, value in given.model_dump(exclude_none=True).items():
        if name in _DECODING_FIELDS:
            fields[_DECODING_FIELDS[name]] = value
        else:
            engine_args[name] = value
    # CTranslate2's `length_penalty` is the exponent of the penalty that OpenNMT-py calls "avg".
    if given.length_penalty is not None:
        fields["length_penalty"] = "avg"
    # To sample from every token, CTranslate2 takes 0 and OpenNMT-py takes -1.
    if given.sampling_topk == 0:
        fields["random_sampling_topk"] = -1
    # In these cases CTranslate2 ignores `sampling_topp`, but `Decoding` would start to sample.
    if given.sampling_topp == 1 or given.sampling_topk in (None, 1):
        fields.pop("random_sampling_topp", None)
    return replace(decoding, **fields, engine_args=tuple(sorted(engine_args.items())))


def _validate(args: Mapping[str, Any]) -> _Arguments:
    with_effect = {name: value for name, value in args.items() if name not in _WITHOUT_EFFECT}
    try:
        return _Arguments.model_validate(with_effect)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "not supported" if first["type"] == "extra_forbidden" else f"wrong ({first['msg']})"
        raise LoadError(
            f"'{first['loc'][0]}' in ct2_translate_batch_args is {cause}. Correct or remove it."
        ) from None
