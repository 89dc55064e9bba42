"""Tells whether a vocabulary is another model's, which its size cannot show.

In a trained model, a token such as `▁House` has an embedding near that of `▁house`. So it is
nearer to that than to the token next to it in the vocabulary: in 99% of such pairs with Mozilla's
own vocabularies, and in half with another's.
"""

from collections.abc import Sequence

import numpy as np

from translator_server.weights.transformer import Array

# A toy model, or a script with no capitals, has too few pairs to judge by.
_MIN_PAIRS = 500
_MIN_NEARER_SHARE = 0.6
# The mean square of unrelated tokens' cosines, times the width, is 1 in an untrained model. In
# Mozilla's it is over 3.
_TRAINED = 2


def is_another_models(vocabulary: Sequence[str], embeddings: Array) -> bool:
    ids = {token: number for number, token in enumerate(vocabulary)}
    lowered = np.array([ids.get(token.lower(), number) for number, token in enumerate(vocabulary)])
    (capitals,) = np.nonzero(lowered != np.arange(len(lowered)))
    if len(capitals) < _MIN_PAIRS:
        return False
    related = _cosines(embeddings[capitals], embeddings[lowered[capitals]])
    unrelated = _cosines(embeddings[capitals], embeddings[lowered[capitals] - 1])
    is_trained = np.mean(unrelated**2) * embeddings.shape[1] > _TRAINED
    return bool(is_trained and np.mean(related > unrelated) < _MIN_NEARER_SHARE)


def _cosines(rows: Array, others: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(others, axis=1)
    cosines: Array = (rows * others).sum(axis=1) / np.maximum(lengths, 1e-12)
    return cosines
