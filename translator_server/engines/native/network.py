"""A converted model, opened in the kernels. All workers share it, and none changes it."""

import logging

import numpy as np
from numpy.typing import NDArray

from translator_server.bundle import Bundle
from translator_server.engines.base import Sentence
from translator_server.engines.native import _kernels
from translator_server.engines.native.candidates import Candidates
from translator_server.engines.native.layout import WEIGHTS, Layout, Shape
from translator_server.engines.reference import TOLERANCE, probe_error
from translator_server.engines.stepwise.layout import PROBE
from translator_server.errors import LoadError
from translator_server.weights.shortlist import another_models, read_shortlist

logger = logging.getLogger(__name__)


class Network:
    def __init__(self, bundle: Bundle, kernels: str) -> None:
        """This raises `ValueError` for a model that the kernels do not run."""
        layout = Layout.load(bundle.path)
        if layout.activation != "relu":
            raise ValueError(f"the kernels lack {layout.activation}")
        self._shape = Shape(*layout.shape)
        sides = layout.vocabularies(layout.source_vocabulary, layout.target_vocabulary)
        self._source_vocabulary, self.target_vocabulary = sides
        weights = np.memmap(bundle.path / WEIGHTS, mode="r")
        self.model = _kernels.open_model(kernels, weights, layout.shape, True)
        error = self._probe_error(layout, np.load(bundle.path / PROBE))
        if not error <= TOLERANCE["int8"]:
            raise ValueError(f"its self-check is {error:.0%} off float32's result")
        self._candidates = self._read_candidates(bundle)
        if not self._candidates:
            self.model = _kernels.open_model(kernels, weights, layout.shape, False)

    def new_sentence(self, sentence: Sentence) -> "tuple[_kernels.Sentence, bytes | None]":
        """Also return its candidates, for `distinct`."""
        ids = self._source_vocabulary.ids_of(sentence.tokens)
        candidates = self._candidates.of(sentence, ids) if self._candidates else None
        return _kernels.new_sentence(self.model, ids, candidates), candidates

    def new_states(self, lanes: int) -> NDArray[np.float32]:
        _, layers, _ = self._shape.decoder
        return np.zeros((lanes, layers, self._shape.width), np.float32)

    def distinct(self, candidates: bytes | None) -> NDArray[np.int32]:
        """Return the ids in the order in which the kernels score them."""
        if candidates is None:
            return np.arange(len(self.target_vocabulary.tokens), dtype=np.int32)
        return np.unique(np.frombuffer(candidates, np.int32))

    def _read_candidates(self, bundle: Bundle) -> Candidates | None:
        if bundle.shortlist is None:
            return None
        sizes = len(self._source_vocabulary.tokens), len(self.target_vocabulary.tokens)
        try:
            shortlist = read_shortlist(bundle.shortlist, *sizes)
            found = Candidates(shortlist, bundle, self._source_vocabulary, self.target_vocabulary)
            if found.is_another_models(self._first_token):
                raise another_models(bundle.shortlist)
        except (LoadError, OSError) as error:
            logger.warning("The model runs more slowly, without its shortlist: %s", error)
            return None
        return found

    def _first_token(self, source_id: int) -> tuple[int, float]:
        """Translate one token with the whole vocabulary. Also return the log-probability."""
        source = [source_id, self._source_vocabulary.end]
        sentence = _kernels.new_sentence(self.model, source, self.distinct(None).tobytes())
        row = sentence, self.new_states(1), self.target_vocabulary.start, 0, 1, None, None
        ((token, score),) = _kernels.decode(self.model, (row,))
        return np.frombuffer(token, np.int32).item(), np.frombuffer(score, np.float32).item()

    def _probe_error(self, layout: Layout, expected: NDArray[np.float32]) -> float:
        everything = self.distinct(None).tobytes()
        sentence = _kernels.new_sentence(self.model, layout.probe_source, everything)
        state = self.new_states(1)
        scores = np.empty((1, expected.shape[1]), np.float32)
        errors = []
        for position, token in enumerate(layout.probe_target):
            _kernels.decode(self.model, ((sentence, state, token, position, 1, None, scores),))
            errors.append(probe_error(scores, expected[position]))
        return float(np.mean(errors))
