"""Translates a few texts with a model that nobody here has tried, and refuses it if it is broken.

The texts are English whatever the model's source, so nothing can be asked of their translations
but that one of them looks like a sentence.
"""

import logging
import math

from translator_server.engines.base import Hypothesis
from translator_server.errors import LoadError
from translator_server.messages import Call, Decoding
from translator_server.models.copies import Copy

logger = logging.getLogger(__name__)

_TEXTS = (
    "The house is small.",
    "I have two books.",
    "We see the dog.",
    "Thank you.",
    "Paris",
    "12",
)
_MAX_TOKENS = 32
_OPTIONS = Decoding(length_penalty="none")
# These are rules of thumb, and far from what a trained model does. A loop repeats each token this
# often on average. A model that guesses gives its tokens less than this mean log-probability.
_LOOP_REPEATS = 3
_GUESSING_SCORE = -4.0
# Scores that differ by less than this are the same but for rounding.
_SAME_SCORE = 1e-4
# A model that gives a whole output more than this log-probability has no doubt of it.
_CERTAIN_SCORE = -0.05


def refuse_if_broken(copy: Copy, name: str) -> None:
    """A sound model costs one short sentence. See `bundle.Probe` for the two degrees."""
    outputs = []
    for text in _TEXTS:
        outputs.append(copy.try_out(text, _MAX_TOKENS, _OPTIONS, Call()))
        if _fault(outputs[-1]) is None:
            return
    fault = _fault(outputs[0])
    if copy.bundle.probe == "lenient" and _reads_its_input(outputs):
        logger.warning("%s %s on every probe. It is untrained or broken.", name, fault)
        return
    # With the path in the error, an entry of version 0.1.0 is converted again.
    raise LoadError(
        f"{name} is broken: it {fault} on every sentence of the probe, as converted in "
        f"{copy.bundle.path}. Give its pair another model in the config."
    )


def _fault(output: Hypothesis) -> str | None:
    tokens = output.tokens
    if not tokens:
        return "writes nothing"
    if len(tokens) >= _LOOP_REPEATS * len(set(tokens)):
        return "loops"
    # A score that is not a number fails this comparison too.
    is_sure = output.score / (len(tokens) + 1) > _GUESSING_SCORE
    return None if output.complete and is_sure else "writes nonsense"


def _reads_its_input(outputs: list[Hypothesis]) -> bool:
    """Even an untrained model answers different texts differently, if only in its doubts."""
    scores = [output.score for output in outputs]
    if not all(map(math.isfinite, scores)):
        return False
    if len({output.tokens for output in outputs}) > 1:
        return True
    return max(scores) - min(scores) > _SAME_SCORE and min(scores) < _CERTAIN_SCORE
