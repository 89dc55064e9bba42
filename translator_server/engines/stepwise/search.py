"""One sentence's search: greedy, beam or sampling. It chooses tokens, and never runs the model.

A search has a fixed number of lanes. A lane is one row of the model's batch, and holds one path,
which is an output so far. At each step, the runner feeds `tokens[lane]` to the decoder, and passes
each lane's most likely next tokens to `advance`. That takes the next token of the forced prefix,
if one is left. Otherwise it drops the banned tokens, and chooses among the rest.

Beam search follows transformers' `generate`. It ranks all extensions of its paths, and keeps the
best `lanes` that go on. One that ends becomes a hypothesis if it ranks among the first `lanes`. The
search stops when `lanes` hypotheses score at least as well as its best unfinished path.

One path may have several surviving extensions. The first stays in the path's lane, and the others
move to lanes whose paths were dropped. The runner must then copy the decoder state of
`parents[lane]` to `lane`. No parent's lane is overwritten, so the copies can go in any order.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.engines.base import Hypothesis, Sentence
from translator_server.engines.rules import (
    banned_tokens,
    check_score,
    n_best,
    needs_attention,
    penalised,
)
from translator_server.engines.stepwise.vocabulary import Vocabulary
from translator_server.messages import Decoding

# For each lane: token ids and their log-probabilities, best first.
Candidates = Sequence[tuple[Sequence[int], Sequence[float]] | tuple[NDArray[Any], NDArray[Any]]]
# For each lane, what it attended to: [lanes, source tokens].
Attention = NDArray[Any] | None


@dataclass(slots=True)
class Path:
    """An output so far."""

    ids: list[int] = field(default_factory=list)
    log_probability: float = 0.0
    # This has a row for each id, if the options need attention.
    attention: list[NDArray[Any]] = field(default_factory=list)

    def extended(self, token: int, score: float, attention: NDArray[Any] | None) -> "Path":
        rows = self.attention if attention is None else [*self.attention, attention]
        return Path([*self.ids, token], self.log_probability + score, rows)

    def hypothesis(self, vocabulary: Vocabulary, options: Decoding) -> Hypothesis:
        check_score(self.log_probability)
        complete = self.ids[-1] == vocabulary.end
        ids = self.ids[:-1] if complete else self.ids
        return Hypothesis(
            tuple(vocabulary.tokens[token] for token in ids),
            penalised(self.log_probability, len(self.ids) - 1, options),
            complete,
            np.array(self.attention)[: len(ids)] if self.attention else None,
        )


class Search(ABC):
    def __init__(self, sentence: Sentence, vocabulary: Vocabulary) -> None:
        self.sentence = sentence
        self.options = sentence.options
        self.lanes = lanes = sentence.options.lanes
        self.keeps_attention = needs_attention(sentence.options)
        self.prefix = vocabulary.ids_of(sentence.prefix)
        # How many steps have been taken, which is the position of the decoder's next input.
        self.steps = 0
        # The decoder's next input in each lane.
        self.tokens = [vocabulary.start] * lanes
        # The lane whose decoder state each lane continues from.
        self.parents = list(range(lanes))
        # How many first steps a lane has in common with its parent. These need no copying.
        self.shared_steps = [0] * lanes
        self.done = False
        self._vocabulary = vocabulary
        self._paths = [Path() for _ in range(lanes)]
        self._finished: list[Hypothesis] = []

    def candidates_needed(self) -> int:
        """How many candidates `advance` needs for each lane, allowing for banned ones."""
        most_banned = max(len(self._banned(path)) for path in self._paths)
        return min(self._choices() + most_banned, len(self._vocabulary.tokens))

    def advance(self, candidates: Candidates, attention: Attention) -> None:
        """Take one step. `attention` must be given if the search `keeps_attention`."""
        rows = list(attention) if attention is not None else [None] * self.lanes
        self.steps += 1
        if self.steps <= len(self.prefix):
            # As in the other engines, a forced token is certain.
            forced = self.prefix[self.steps - 1]
            paths = zip(self._paths, rows, strict=True)
            self._paths = [path.extended(forced, 0.0, row) for path, row in paths]
            if self.steps >= self.sentence.max_length or forced == self._vocabulary.end:
                self._finish(self._paths[0])
                self.done = True
        else:
            self._choose(candidates, rows)
        self.tokens = [path.ids[-1] if path.ids else 0 for path in self._paths]

    def hypotheses(self) -> list[Hypothesis]:
        return n_best(self._finished, self.options)

    @abstractmethod
    def _choices(self) -> int:
        """How many of a lane's best tokens this search considers."""

    @abstractmethod
    def _choose(self, candidates: Candidates, attention: list[Any]) -> None:
        """Extend the paths, finish those that end, and set `done`."""

    def _banned(self, path: Path) -> list[int]:
        return banned_tokens(path.ids, self.options, self._vocabulary.end, self._vocabulary.unknown)

    def _allowed(self, lane: int, candidates: Candidates) -> list[tuple[int, float]]:
        """Return the tokens that the search chooses among: the lane's best that are not banned."""
        banned = self._banned(self._paths[lane])
        pairs = zip(*candidates[lane], strict=True)
        allowed = [(int(token), float(score)) for token, score in pairs if token not in banned]
        return allowed[: self._choices()]

    def _has_ended(self, path: Path) -> bool:
        return path.ids[-1] == self._vocabulary.end or len(path.ids) >= self.sentence.max_length

    def _finish(self, path: Path) -> None:
        self._finished.append(path.hypothesis(self._vocabulary, self.options))


class Greedy(Search):
    """Takes the best token at each step."""

    @property
    def takes_any_token(self) -> bool:
        """Whether no token is ever forced or banned, so that a runner may choose them all."""
        options = self.options
        return not (
            self.prefix or options.min_length or options.block_ngram_repeat or options.ban_unk_token
        )

    def allows(self, token: int) -> bool:
        """Whether the token may come next. If so, a runner may pass it to `extend`."""
        if self.steps < len(self.prefix):
            return token == self.prefix[self.steps]
        return token not in self._banned(self._paths[0])

    def extend(self, ids: Sequence[int], scores: Sequence[float], attention: Attention) -> None:
        """Take tokens that the runner chose itself, under the prefix and the bans.

        `attention` has a row for each token. Tokens past the end of the output are ignored.
        """
        path = self._paths[0]
        for index, token in enumerate(ids):
            path.ids.append(token)
            if len(path.ids) > len(self.prefix):
                path.log_probability += scores[index]
            if attention is not None:
                path.attention.append(attention[index])
            if self._has_ended(path):
                self._finish(path)
                self.done = True
                break
        self.steps = len(path.ids)
        self.tokens = path.ids[-1:]

    def _choices(self) -> int:
        return 1

    def _choose(self, candidates: Candidates, attention: list[Any]) -> None:
        allowed = self._allowed(0, candidates)
        if not allowed:
            self.done = True
            return
        token, score = allowed[0]
        self.extend([token], [score], None if attention[0] is None else attention[0][None])


class Beam(Search):
    """Keeps the best paths at each step."""

    def __init__(self, sentence: Sentence, vocabulary: Vocabulary) -> None:
        super().__init__(sentence, vocabulary)
        # The lanes that hold a path. The others are fed a token, and their results are ignored.
        self._live = [0]

    def _choices(self) -> int:
        # One of a lane's candidates may be the end token, which leaves the beam.
        return self.lanes + 1

    def _choose(self, candidates: Candidates, attention: list[Any]) -> None:
        ranked = sorted(
            (
                (self._paths[lane].log_probability + score, lane, token, score)
                for lane in self._live
                for token, score in self._allowed(lane, candidates)
            ),
            key=lambda candidate: -candidate[0],
        )
        survivors: list[tuple[int, Path]] = []
        for rank, (_, lane, token, score) in enumerate(ranked):
            path = self._paths[lane].extended(token, score, attention[lane])
            if not self._has_ended(path):
                survivors.append((lane, path))
            elif rank < self.lanes:
                self._finish(path)
            if len(survivors) == self.lanes:
                break
        self.done = not survivors or self._is_beaten(survivors[0][1])
        self._assign_lanes(survivors)

    def _is_beaten(self, best: Path) -> bool:
        """Whether `lanes` hypotheses score at least as well as the best unfinished path."""
        if len(self._finished) < self.lanes:
            return False
        worst_kept = sorted(found.score for found in self._finished)[-self.lanes]
        return penalised(best.log_probability, len(best.ids) - 1, self.options) <= worst_kept

    def _assign_lanes(self, survivors: list[tuple[int, Path]]) -> None:
        self.parents = list(range(self.lanes))
        parents = {lane for lane, _ in survivors}
        free = [lane for lane in range(self.lanes) if lane not in parents]
        were_live = self._live
        self._live = []
        for parent, path in survivors:
            lane = free.pop() if parent in self._live else parent
            self.parents[lane] = parent
            if lane != parent:
                # An unused lane's decoder state no longer matches its old path, so copy it all.
                held = self._paths[lane].ids if lane in were_live else []
                self.shared_steps[lane] = 1 + _common_length(held, path.ids)
            self._paths[lane] = path
            self._live.append(lane)


class Sampling(Search):
    """Draws `n_best` independent outputs."""

    def __init__(self, sentence: Sentence, vocabulary: Vocabulary) -> None:
        super().__init__(sentence, vocabulary)
        self._live = list(range(self.lanes))
        self._random = np.random.default_rng()

    def _choices(self) -> int:
        top_k = self.options.random_sampling_topk
        return top_k if top_k > 1 else len(self._vocabulary.tokens)

    def _choose(self, candidates: Candidates, attention: list[Any]) -> None:
        going_on = []
        for lane in self._live:
            # There may be a candidate for each token of the vocabulary, so these stay arrays.
            ids, scores = map(np.asarray, candidates[lane])
            allowed = np.flatnonzero(~np.isin(ids, self._banned(self._paths[lane])))
            if not len(allowed):
                continue
            drawn = allowed[self._draw(scores[allowed[: self._choices()]])]
            token, score = int(ids[drawn]), float(scores[drawn])
            path = self._paths[lane] = self._paths[lane].extended(token, score, attention[lane])
            if self._has_ended(path):
                self._finish(path)
            else:
                going_on.append(lane)
        self._live = going_on
        self.done = not going_on

    def _draw(self, scores: NDArray[Any]) -> int:
        """Return an index into `scores`, which are sorted best first."""
        weights = np.exp((scores - scores[0]) / self.options.random_sampling_temp).cumsum(
            dtype=float
        )
        if top_p := self.options.random_sampling_topp:
            weights = weights[: np.searchsorted(weights, top_p * weights[-1]) + 1]
        return int(np.searchsorted(weights, self._random.random() * weights[-1]))


def best_tokens(scores: NDArray[np.float32], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the places and the values of one lane's highest scores, best first."""
    places = np.argpartition(scores, -count)[-count:]
    places = places[np.argsort(-scores[places])]
    return places, scores[places]


def _common_length(first: Sequence[int], second: Sequence[int]) -> int:
    shorter = min(len(first), len(second))
    return next((index for index in range(shorter) if first[index] != second[index]), shorter)


def search_for(sentence: Sentence, vocabulary: Vocabulary) -> Search:
    options = sentence.options
    if options.samples:
        return Sampling(sentence, vocabulary)
    if options.lanes > 1:
        return Beam(sentence, vocabulary)
    return Greedy(sentence, vocabulary)
