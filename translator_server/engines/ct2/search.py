"""The decoding of one batch with CTranslate2."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from translator_server.engines.base import Batch, Hypothesis
from translator_server.engines.rules import n_best, needs_attention, penalised
from translator_server.messages import Decoding
from translator_server.weights.folder import Folder


@dataclass
class Model:
    translator: Any
    folder: Folder
    # Whether outputs are scored again without the search's constraints, as OpenNMT-py scores them.
    rescores: bool

    @cached_property
    def vocabulary_size(self) -> int:
        return len(self.folder.ct2_vocabulary("target"))


@dataclass
class _Output:
    """A hypothesis as CTranslate2 gives it, with its end token."""

    row: int
    tokens: list[str]
    log_probability: float = 0.0
    attention: list[list[float]] | None = None


def _batch_args(options: Decoding, model: Model) -> dict[str, Any]:
    """Return `translate_batch`'s arguments, except those that depend on the sentences."""
    beam_size = 1 if options.samples else options.beam_size
    # Under a penalty that CTranslate2 lacks, it searches with none and we rank what it finds.
    # With none, it also goes on until its best path ends, as OpenNMT-py's search does.
    averages = options.length_penalty == "avg" and options.length_offset == 1
    ranks_itself = averages or options.length_penalty == "none"
    args = {
        "beam_size": beam_size,
        "num_hypotheses": options.n_best if ranks_itself else max(options.n_best, beam_size),
        "length_penalty": options.alpha if averages else 0,
        "min_decoding_length": options.min_length,
        "no_repeat_ngram_size": options.block_ngram_repeat,
        "disable_unk": options.ban_unk_token,
        **dict(options.engine_args),
        "return_attention": needs_attention(options),
        "return_scores": True,
        # Without these two, CTranslate2 cuts the input and the output with no sign of it.
        "max_input_length": 0,
        "return_end_token": True,
    }
    if options.samples:
        topk = options.random_sampling_topk
        args["sampling_topk"] = topk if 1 < topk < model.vocabulary_size else 0
        args["sampling_topp"] = options.random_sampling_topp or 1
        args["sampling_temperature"] = options.random_sampling_temp
    return args


def _length(hypothesis: Hypothesis) -> int:
    """Count its tokens as `max_length` does, with the end token."""
    return len(hypothesis.tokens) + 1 if hypothesis.complete else len(hypothesis.tokens)


class Search:
    """One batch's run. A greedy row is handed back at its last token, and a beam's at the end."""

    def __init__(self, model: Model, batch: Batch) -> None:
        self._translator = model.translator
        self._batch = batch
        self._sentences = batch.sentences
        self._options = options = self._sentences[0].options
        self._args = args = _batch_args(options, model)
        ends = args.get("end_token") or model.folder.config.get("eos_token", "</s>")
        self._end_tokens = {ends} if isinstance(ends, str) else set(ends)
        self._unknown_token = model.folder.config.get("unk_token", "<unk>")
        self._greedy = args["beam_size"] == args["num_hypotheses"] == 1 and not (
            args.get("prefix_bias_beta") or args.get("return_alternatives")
        )
        constraints = options.min_length, options.block_ngram_repeat, options.ban_unk_token
        forced = any(sentence.prefix for sentence in self._sentences)
        self._rescores = model.rescores and (forced or any(constraints))
        # The callback gets no attention: that comes with the whole batch's results.
        self._releases_early = not (
            args["return_attention"] or args.get("coverage_penalty") or self._rescores
        )
        self._released: set[int] = set()

    def run(self, rows: Sequence[int]) -> None:
        overlong: dict[int, list[int]] = defaultdict(list)
        longest = max(self._sentences[row].max_length for row in rows)
        for row, outputs in self._decode(rows, longest).items():
            best = n_best(map(self._hypothesis, outputs), self._options)
            cap = self._sentences[row].max_length
            if cap < longest and any(_length(found) > cap for found in best):
                overlong[cap].append(row)
            else:
                self._batch.finish(row, best)
        # A beam cannot be stopped row by row. Those that overran go again under their own cap,
        # so that neither their text nor their score depends on their neighbours.
        for again in overlong.values():
            self.run(again)

    def _decode(self, rows: Sequence[int], longest: int) -> dict[int, list[_Output]]:
        """Return the outputs of the rows that are still awaited when the search ends."""
        prefixes = [list(self._sentences[row].prefix) or None for row in rows]
        results = self._translator.translate_batch(
            [self._source(row) for row in rows],
            target_prefix=prefixes if any(prefixes) else None,
            max_decoding_length=longest,
            callback=self._watcher(rows) if self._greedy else None,
            **self._args | {"min_decoding_length": min(self._options.min_length, longest)},
        )
        by_row = {
            row: [self._output(row, result, rank) for rank in range(len(result.hypotheses))]
            for row, result in zip(rows, results, strict=True)
            if row not in self._released and self._batch.wanted(row)
        }
        outputs = [output for each in by_row.values() for output in each if output.tokens]
        if self._args["return_attention"] and self._args["beam_size"] > 1 and len(rows) > 1:
            self._mend_attention(outputs)
        if self._rescores:
            self._rescore(outputs)
        return by_row

    def _watcher(self, rows: Sequence[int]) -> Callable[[Any], bool]:
        """Make the callback that gets each greedy token, and returns True to stop its row."""
        outputs = [_Output(row, []) for row in rows]

        def watch(step: Any) -> bool:
            output = outputs[step.batch_id]
            output.tokens.append(step.token)
            output.log_probability += step.log_prob
            if not (step.is_last or len(output.tokens) >= self._sentences[output.row].max_length):
                return not self._batch.wanted(output.row)
            if self._releases_early:
                self._released.add(output.row)
                self._batch.finish(output.row, [self._hypothesis(output)])
            return True

        return watch

    def _mend_attention(self, outputs: Sequence[_Output]) -> None:
        """In a batch, beam search gives the first token another sentence's attention."""
        if not (self._options.attention or self._options.report_align):
            outputs = [output for output in outputs if output.tokens[0] == self._unknown_token]
        rows = list({output.row for output in outputs})
        steps = self._translator.translate_batch(
            [self._source(row) for row in rows],
            beam_size=1,
            max_input_length=0,
            max_decoding_length=1,
            return_attention=True,
        )
        first = dict(zip(rows, steps, strict=True))
        for output in outputs:
            if output.attention:
                output.attention[0] = first[output.row].attention[0][0]

    def _rescore(self, outputs: Sequence[_Output]) -> None:
        """Score outputs again, as forced and banned tokens skew the scores of a search."""
        results = self._translator.score_batch(
            [self._source(output.row) for output in outputs],
            [output.tokens for output in outputs],
            max_batch_size=len(self._sentences),
            max_input_length=0,
        )
        for output, result in zip(outputs, results, strict=True):
            output.log_probability = sum(result.log_probs[: len(output.tokens)])

    def _source(self, row: int) -> list[str]:
        return list(self._sentences[row].tokens)

    def _output(self, row: int, result: Any, rank: int) -> _Output:
        tokens = result.hypotheses[rank]
        total = result.scores[rank] * max(1, len(tokens)) ** self._args["length_penalty"]
        attends = tokens and self._args["return_attention"]
        return _Output(row, tokens, total, result.attention[rank] if attends else None)

    def _hypothesis(self, output: _Output) -> Hypothesis:
        # An empty source skips the model, and gives no end token.
        complete = not output.tokens or output.tokens[-1] in self._end_tokens
        tokens = tuple(output.tokens[:-1] if complete else output.tokens)
        # A cut hypothesis has no end token to count.
        score = penalised(output.log_probability, len(output.tokens) - 1, self._options)
        if output.attention is None:
            return Hypothesis(tokens, score, complete)
        attention = np.array(output.attention, np.float32)[: len(tokens)]
        return Hypothesis(tokens, score, complete, attention)
