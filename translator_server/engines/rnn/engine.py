"""The engine for OpenNMT-py's RNN models: torch, and OpenNMT-py's beam search and sampling.

A batch is encoded once. Each step then extends every path of every sentence by a token: a beam
keeps its `beam_size` best extensions, and in sampling each path draws its own. A path that ends
becomes a hypothesis, and its sum is set to -inf so that it is not extended again. A sentence leaves
the batch once its best path has ended and it has enough hypotheses.

`stepwise.search` follows transformers, and would give other results. It has another stop rule,
leaves a forced prefix out of the score, and applies top-k before top-p.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from translator_server.bundle import Bundle
from translator_server.engines.base import Batch, Hypothesis, Placement, Sentence
from translator_server.engines.rnn.network import Network
from translator_server.engines.rules import (
    banned_tokens,
    check_score,
    n_best,
    needs_attention,
    refuse_engine_args,
)
from translator_server.engines.stepwise.search import Path
from translator_server.engines.stepwise.vocabulary import Vocabulary
from translator_server.engines.torch_support import dtype, inference, return_gpu_memory
from translator_server.errors import BadRequestError, LoadError
from translator_server.messages import Decoding
from translator_server.weights.opennmt_checkpoint import END, UNKNOWN, read_checkpoint
from translator_server.weights.transformer import Array


@dataclass
class _Beam:
    """The search for one sentence."""

    row: int
    sentence: Sentence
    prefix: list[int]
    paths: list[Path]
    found: list[Hypothesis] = field(default_factory=list)
    best_has_ended: bool = False


class RnnEngine:
    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        checkpoint = read_checkpoint(bundle.path)
        self._device = placement.device
        self._version = checkpoint.version
        special = checkpoint.start_token, END, UNKNOWN
        self._source = Vocabulary(checkpoint.source_vocabulary, *special)
        self._target = Vocabulary(checkpoint.target_vocabulary, *special)
        on_cpu = placement.device == "cpu"
        self.workers = placement.cores if on_cpu else 1
        self.batch_tokens = 2048 if on_cpu else 16384
        self.batch_rows = 64 if on_cpu else 256
        self.spare_workers = 1 if on_cpu else 0
        try:
            self._start = self._target.ids[checkpoint.start_token]
            self._end = self._target.ids[END]
            self._network = Network(checkpoint, dtype(placement.compute_type))
        except (KeyError, RuntimeError) as error:
            raise LoadError(
                f"{bundle.path} does not hold the RNN that its options describe ({error!r}). "
                "Copy or save it again."
            ) from error
        try:
            self.resume()
        except (AssertionError, RuntimeError) as error:
            raise LoadError(
                f"torch cannot use {placement.device}: {error}. "
                'Install a CUDA build of torch, or set "device": "cpu".'
            ) from error

    def check(self, options: Decoding) -> None:
        refuse_engine_args(options, "torch")
        for name in ("replace_unk", "report_align"):
            if getattr(options, name) and self._network.attention == "none":
                raise BadRequestError(f"'{name}' needs a model with attention. Turn it off.")

    def translate(self, batch: Batch) -> None:
        # A step is too small to gain from several threads. Each core has its own worker instead.
        with inference(threads=1):
            last = self._search(batch)
        # Deliver the last results only after leaving torch. A script may exit as soon as it has
        # them, and Python aborts if a thread is still in torch then.
        for beam in last:
            batch.finish(beam.row, n_best(beam.found, beam.sentence.options))

    def park(self) -> None:
        self._network.move("cpu")
        return_gpu_memory()

    def resume(self) -> None:
        self._network.move(self._device)

    def close(self) -> None:
        self._network.move("meta")
        return_gpu_memory()

    def _search(self, batch: Batch) -> list[_Beam]:
        """Finish each row as it ends, except the last ones, which are returned."""
        options = batch.sentences[0].options
        width = options.n_best if options.samples else options.beam_size
        beams = [
            _Beam(row, sentence, self._target.ids_of(sentence.prefix), [Path()] * width)
            for row, sentence in enumerate(batch.sentences)
        ]
        sources = [self._source.ids_of(beam.sentence.tokens or [UNKNOWN]) for beam in beams]
        padded = pad_sequence([torch.tensor(source) for source in sources], batch_first=True)
        lengths = torch.tensor([len(source) for source in sources])
        memory, state = self._network.encode(padded.to(self._device), lengths)
        state = state.select(torch.arange(len(beams), device=self._device).repeat_interleave(width))
        tokens = torch.full((len(beams), width), self._start, device=self._device)
        # Each path's summed log-probability. A beam starts with only its first path.
        sums = torch.zeros(len(beams), width, device=self._device)
        sums[:, 1:] = 0 if options.samples else -torch.inf
        attends = needs_attention(options)
        while True:
            logits, attention, state = self._network.step(tokens.flatten(), state, memory)
            scores = logits.log_softmax(dim=1).view(len(beams), width, -1)
            self._forbid(scores, beams, options)
            sums, parents, tokens = (_sample if options.samples else _best)(scores, sums, options)
            rows = attention.view(len(beams), width, -1).float().cpu().numpy() if attends else None
            going_on, ended = [], []
            steps = zip(sums.tolist(), parents.tolist(), tokens.tolist(), strict=True)
            for index, (beam, step) in enumerate(zip(beams, steps, strict=True)):
                if self._advance(beam, *step, None if rows is None else rows[index]):
                    ended.append(beam)
                elif batch.wanted(beam.row):
                    going_on.append(index)
            if not going_on:
                return ended
            for beam in ended:
                batch.finish(beam.row, n_best(beam.found, beam.sentence.options))
            kept = torch.tensor(going_on, dtype=torch.long, device=self._device)
            if len(going_on) < len(beams):
                beams, memory = [beams[index] for index in going_on], memory.select(kept)
            state = state.select((kept[:, None] * width + parents[kept]).flatten())
            sums, tokens = sums.masked_fill(tokens == self._end, -torch.inf)[kept], tokens[kept]

    def _forbid(self, scores: Tensor, beams: list[_Beam], options: Decoding) -> None:
        """Rule out tokens in `scores`, which is [sentences, paths, vocabulary]."""
        step = len(beams[0].paths[0].ids)
        for index, beam in enumerate(beams):
            if step < len(beam.prefix):
                forced = scores[index, :, beam.prefix[step]].clone()
                scores[index] = -torch.inf
                scores[index, :, beam.prefix[step]] = forced
                continue
            for number, path in enumerate(beam.paths):
                if banned := banned_tokens(path.ids, options, self._end, self._target.unknown):
                    scores[index, number, banned] = -torch.inf

    def _advance(
        self,
        beam: _Beam,
        sums: list[float],
        parents: list[int],
        tokens: list[int],
        attention: Array | None,
    ) -> bool:
        """Extend a sentence's paths, keep those that end, and say whether its search is over."""
        options = beam.sentence.options
        beam.paths = [
            beam.paths[parent].extended(token, 0, None if attention is None else attention[parent])
            for parent, token in zip(parents, tokens, strict=True)
        ]
        at_cap = len(beam.paths[0].ids) >= beam.sentence.max_length
        alive = 0
        for path, total in zip(beam.paths, sums, strict=True):
            check_score(total)
            path.log_probability = total
            if total > -torch.inf and (at_cap or path.ids[-1] == self._end):
                beam.found.append(self._hypothesis(path, beam.sentence))
            elif total > -torch.inf:
                alive += 1
        # Before OpenNMT-py 3.0, it was enough that the best path of any earlier step had ended.
        # 2.x needed `beam_size` hypotheses, and the other versions `n_best`.
        remembered = beam.best_has_ended and self._version < 3
        beam.best_has_ended = remembered or tokens[0] == self._end
        enough = len(beam.paths) if self._version == 2 else options.n_best
        return not alive or (beam.best_has_ended and len(beam.found) >= enough)

    def _hypothesis(self, path: Path, sentence: Sentence) -> Hypothesis:
        """A forced token keeps its text even if it is unknown, and attention loses its padding."""
        found = path.hypothesis(self._target, sentence.options)
        tokens = sentence.prefix[: len(found.tokens)] + found.tokens[len(sentence.prefix) :]
        attention = None if found.attention is None else found.attention[:, : len(sentence.tokens)]
        return replace(found, tokens=tokens, attention=attention)


def _best(scores: Tensor, sums: Tensor, options: Decoding) -> tuple[Tensor, Tensor, Tensor]:
    """Return the next paths' sums, parents and tokens, each [sentences, paths], best first."""
    totals, choices = (scores + sums[..., None]).flatten(1).topk(options.beam_size)
    return totals, choices // scores.shape[2], choices % scores.shape[2]


def _sample(scores: Tensor, sums: Tensor, options: Decoding) -> tuple[Tensor, Tensor, Tensor]:
    """Return the same as `_best`, but let each path draw its own next token."""
    ranked, order = (scores / options.random_sampling_temp).sort(descending=True)
    if options.random_sampling_topp > 0:
        chances = ranked.softmax(dim=2)
        ranked[chances.cumsum(dim=2) - chances >= options.random_sampling_topp] = -torch.inf
    if options.random_sampling_topk > 1:
        ranked[..., options.random_sampling_topk :] = -torch.inf
    # Adding Gumbel noise and taking the largest draws from the softmax.
    drawn = (ranked - torch.empty_like(ranked).exponential_().log()).argmax(dim=2, keepdim=True)
    tokens = order.gather(2, drawn)
    parents = torch.arange(sums.shape[1], device=sums.device).expand_as(sums)
    return sums + scores.gather(2, tokens)[..., 0], parents, tokens[..., 0]
