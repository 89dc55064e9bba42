"""`ct2_translate_batch_args`: keyword arguments of CTranslate2's `translate_batch`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from translator_server.errors import LoadError
from translator_server.messages import Decoding

# These become fields of `Decoding`, so that `opt` overrides them and the batcher sees them.
AS_DECODING = {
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
# The server sizes the batches, and asks for the results that it needs.
WITHOUT_EFFECT = {"max_batch_size", "batch_type", "return_scores", "return_attention"}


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
    """A model's defaults under its arguments. Raises `LoadError`, naming one that is wrong."""
    try:
        given = _Arguments.model_validate(
            {k: v for k, v in args.items() if k not in WITHOUT_EFFECT}
        )
    except ValidationError as error:
        first = error.errors()[0]
        cause = "not supported" if first["type"] == "extra_forbidden" else f"wrong ({first['msg']})"
        raise LoadError(
            f"'{first['loc'][0]}' in ct2_translate_batch_args is {cause}. Correct or remove it."
        ) from None
    values = given.model_dump(exclude_none=True)
    fields = {ours: values.pop(theirs) for theirs, ours in AS_DECODING.items() if theirs in values}
    if "alpha" in fields:
        fields["length_penalty"] = "avg"
    # CTranslate2 and OpenNMT-py spell "every token" differently.
    if given.sampling_topk == 0:
        fields["random_sampling_topk"] = -1
    if given.sampling_topp == 1 or given.sampling_topk in (None, 1):
        fields.pop("random_sampling_topp", None)
    engine_args = dict(decoding.engine_args) | values
    return replace(decoding, **fields, engine_args=tuple(sorted(engine_args.items())))
