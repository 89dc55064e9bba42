"""The sorting of `opt` and of `ct2_translate_batch_args`."""

import pytest

from tests.support.opennmt import recorded
from translator_server.config.ct2_args import with_ct2_batch_args
from translator_server.config.options import read_options
from translator_server.errors import LoadError
from translator_server.messages import Decoding

OPTIONS = recorded("options.json")


@pytest.mark.parametrize(
    "defaults",
    [
        {key: option["default"] for key, option in OPTIONS["opt_3.5.1"].items()},
        OPTIONS["opt_defaults_2.3.0"],
        OPTIONS["opt_defaults_1.2.0"],
    ],
)
def test_every_option_is_known_and_accepted_at_its_default(defaults):
    options = read_options(defaults)
    assert not options.refusals
    assert not [warning for warning in options.warnings if "unknown" in warning]
    decoding = Decoding(**options.decoding)
    assert (decoding.beam_size, decoding.samples, options.device) == (5, False, "cpu")


@pytest.mark.parametrize(
    ("opt", "decoding"),
    [
        ({"beam": 2, "n_b": "2"}, {"beam_size": 2, "n_best": 2}),
        ({"replace_unk": False, "verbose": False}, {"replace_unk": False}),
        ({"tgt_prefix": True}, {"tgt_prefix": True}),
        ({"tgt_file_prefix": True, "tgt_prefix": ""}, {"tgt_prefix": True}),
        ({"max_length_ratio": 2}, {"max_length_ratio": 2, "max_length_margin": 5}),
        ({"coverage_penalty": "wu", "beta": 0}, {}),
    ],
)
def test_honoured_options(opt, decoding):
    options = read_options(opt)
    assert (options.decoding, options.refusals, options.warnings) == (decoding, (), ())


def test_a_temperature_of_zero_is_greedy():
    options = read_options({"random_sampling_topk": 10, "random_sampling_temp": 0})
    assert not Decoding(**options.decoding).samples


def test_device_and_precision():
    options = read_options({"gpu": 1, "fp32": True})
    assert (options.device, options.compute_type) == ("cuda:1", "float32")


@pytest.mark.parametrize(
    "opt",
    [{"ratio": 0.5}, {"phrase_table": "t.txt"}, {"transforms": ["bpe"]}, {"data_type": "img"}],
)
def test_what_would_change_the_output_is_refused_by_name(opt):
    [refusal] = read_options(opt).refusals
    assert f"'{next(iter(opt))}'" in refusal


@pytest.mark.parametrize(
    ("opt", "words"),
    [
        ({"beam_sise": 2}, "Did you mean 'beam_size'?"),
        ({"max_l": 2}, "'max_l' is unknown"),
        ({"batch_size": 64}, "'batch_size' has no effect"),
    ],
)
def test_what_is_ignored_gets_a_warning(opt, words):
    [warning] = read_options(opt).warnings
    assert words in warning


@pytest.mark.parametrize(
    "opt", [{"beam_size": 0}, {"gpu": "first"}, {"length_penalty": "x"}, {"alpha": float("nan")}]
)
def test_a_wrong_value_names_its_key(opt):
    with pytest.raises(ValueError, match=next(iter(opt))):
        read_options(opt)


def test_ctranslate2_arguments_become_decoding_options():
    args = {"beam_size": 3, "length_penalty": 0.5, "end_token": ["a"], "max_batch_size": 8}
    assert with_ct2_batch_args(Decoding(length_penalty="none"), args) == Decoding(
        beam_size=3, length_penalty="avg", alpha=0.5, engine_args=(("end_token", ("a",)),)
    )
    assert with_ct2_batch_args(Decoding(), {"sampling_topk": 0}).samples
    assert not with_ct2_batch_args(Decoding(), {"sampling_topp": 0.5}).samples


@pytest.mark.parametrize("args", [{"callback": "f"}, {"patience": 0}])
def test_a_wrong_ctranslate2_argument_is_named(args):
    with pytest.raises(LoadError, match=next(iter(args))):
        with_ct2_batch_args(Decoding(), args)
