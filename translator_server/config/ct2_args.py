"""Reads `ct2_translate_batch_args`, the keyword arguments of CTranslate2's `translate_batch`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from translator_server.errors import LoadError
from translator_server.messages import Decoding

# The server itself sizes the batches, and asks for the scores and the attention that it needs.
_WITHOUT_EFFECT = {"max_batch_size", "batch_type", "return_scores", "return_attention"}


class _Arguments(BaseModel):
    """An argument that `Decoding` has a field for goes under that field's name.

    So `opt` can override it, and the batcher can see it. The others go into `engine_args`.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    beam_size: int | None = Field(None, ge=1)
    n_best: int | None = Field(None, ge=1, alias="num_hypotheses")
    min_length: int | None = Field(None, ge=0, alias="min_decoding_length")
    max_length: int | None = Field(None, ge=1, alias="max_decoding_length")
    alpha: float | None = Field(None, ge=-10, le=10, alias="length_penalty")
    block_ngram_repeat: int | None = Field(None, ge=0, alias="no_repeat_ngram_size")
    ban_unk_token: bool | None = Field(None, alias="disable_unk")
    replace_unk: bool | None = Field(None, alias="replace_unknowns")
    random_sampling_topk: int | None = Field(None, ge=0, alias="sampling_topk")
    random_sampling_topp: float | None = Field(None, gt=0, le=1, alias="sampling_topp")
    random_sampling_temp: float | None = Field(None, gt=0, alias="sampling_temperature")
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
    values = given.model_dump(exclude_none=True)
    fields = {name: values.pop(name) for name in vars(decoding) if name in values}
    engine_args = dict(decoding.engine_args) | values
    # CTranslate2's `length_penalty` is the exponent of the penalty that OpenNMT-py calls "avg".
    if given.alpha is not None:
        fields["length_penalty"] = "avg"
    # To sample from every token, CTranslate2 takes 0 and OpenNMT-py takes -1.
    if given.random_sampling_topk == 0:
        fields["random_sampling_topk"] = -1
    # In these cases CTranslate2 ignores `sampling_topp`, but `Decoding` would start to sample.
    if given.random_sampling_topp == 1 or given.random_sampling_topk in (None, 1):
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
