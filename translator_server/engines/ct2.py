"""The CTranslate2 engine."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import ctranslate2
import numpy as np

from translator_server.engines.base import Batch, Hypothesis, Placement, penalised
from translator_server.engines.cuda import preload_cublas
from translator_server.errors import BadRequestError, EngineError, LoadError
from translator_server.formats.bundle import Bundle
from translator_server.messages import Decoding

CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 8192
UNLOAD_SECONDS = 5.0


class CTranslate2Engine:
    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        on_cpu = placement.device == "cpu"
        self.batch_tokens = CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS
        if not on_cpu:
            preload_cublas()
        try:
            self._translator = ctranslate2.Translator(
                str(bundle.path), **_translator_args(placement)
            )
            # The oldest folders have no config.json.
            config = bundle.path / "config.json"
            settings = json.loads(config.read_bytes()) if config.is_file() else {}
        except (RuntimeError, ValueError, TypeError, OSError) as error:
            raise LoadError(
                f"CTranslate2 cannot open {bundle.path} on {placement.device}: "
                f"{str(error).splitlines()[0]} "
                "Check the folder, 'compute_type' and 'ct2_translator_args'."
            ) from error
        self.workers: int = self._translator.num_translators
        self._has_vmap = (bundle.path / "vmap.txt").is_file()
        self._end_token: str = settings.get("eos_token", "</s>")

    def check(self, options: Decoding) -> None:
        if dict(options.engine_args).get("use_vmap") and not self._has_vmap:
            raise BadRequestError("'use_vmap' needs a vmap.txt in the model's folder. Add one.")

    def translate(self, batch: Batch) -> None:
        rows = [row for row in range(len(batch.sentences)) if batch.wanted(row)]
        if not rows:
            return
        try:
            _Search(self._translator, batch, self._end_token).run(rows)
        except RuntimeError as error:
            if any(sign in str(error).lower() for sign in ("out of memory", "alloc")):
                raise MemoryError(str(error)) from error
            raise

    def park(self) -> None:
        self._unload(to_cpu=True)

    def resume(self) -> None:
        self._translator.load_model()

    def close(self) -> None:
        self._unload(to_cpu=False)

    def _unload(self, to_cpu: bool) -> None:
        # CTranslate2 ignores an unload for a moment after it has handed back its last batch.
        deadline = time.monotonic() + UNLOAD_SECONDS
        self._translator.unload_model(to_cpu=to_cpu)
        while self._translator.model_is_loaded:
            if time.monotonic() > deadline:
                raise EngineError("CTranslate2 did not let go of the weights. Try again.")
            time.sleep(0.001)
            self._translator.unload_model(to_cpu=to_cpu)


def _translator_args(placement: Placement) -> dict[str, Any]:
    device, _, index = placement.device.partition(":")
    args = dict(placement.args)
    # Workers of one thread each beat one worker of many.
    threads = args.get("intra_threads") or max(1, placement.cores // args.get("inter_threads", 1))
    if not args.keys() & {"inter_threads", "intra_threads"}:
        threads = 1
    workers = max(1, placement.cores // threads) if device == "cpu" else 1
    # The placement has the last word on the device, since a model can be moved.
    return {
        "inter_threads": workers,
        "compute_type": placement.compute_type,
        **args,
        "intra_threads": threads,
        "device": device,
        "device_index": int(index or 0),
    }


def _batch_args(options: Decoding) -> dict[str, Any]:
    """`translate_batch`'s arguments, but for those that depend on the sentences."""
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
        "replace_unknowns": options.replace_unk,
        **dict(options.engine_args),
        "return_attention": options.attention or options.report_align,
        "return_scores": True,
        # Otherwise both input and output are cut with no sign of it.
        "max_input_length": 0,
        "return_end_token": True,
    }
    if options.samples:
        args["sampling_topk"] = options.random_sampling_topk * (options.random_sampling_topk > 1)
        args["sampling_topp"] = options.random_sampling_topp or 1
        args["sampling_temperature"] = options.random_sampling_temp
    return args


class _Search:
    """The decoding of one batch."""

    def __init__(self, translator: Any, batch: Batch, end_token: str) -> None:
        self._translator = translator
        self._batch = batch
        self._sentences = batch.sentences
        self._options = self._sentences[0].options
        self._args = args = _batch_args(self._options)
        ends = args.get("end_token") or end_token
        self._end_tokens = {ends} if isinstance(ends, str) else set(ends)
        self._greedy = args["beam_size"] == args["num_hypotheses"] == 1 and not (
            args.get("prefix_bias_beta") or args.get("return_alternatives")
        )
        # What needs attention comes only with the whole batch's results.
        self._releases_early = not (
            args["return_attention"] or args["replace_unknowns"] or args.get("coverage_penalty")
        )
        self._settled: set[int] = set()
        self._prefix_scores = self._score_prefixes() if self._options.tgt_prefix else {}

    def run(self, rows: Sequence[int]) -> None:
        sentences = [self._sentences[row] for row in rows]
        longest = max(sentence.max_length for sentence in sentences)
        prefixes = [list(sentence.prefix) or None for sentence in sentences]
        results = self._translator.translate_batch(
            [list(sentence.tokens) for sentence in sentences],
            target_prefix=prefixes if any(prefixes) else None,
            max_decoding_length=longest,
            callback=self._watcher(rows) if self._greedy else None,
            **self._args | {"min_decoding_length": min(self._options.min_length, longest)},
        )
        overlong: dict[int, list[int]] = defaultdict(list)
        for row, sentence, result in zip(rows, sentences, results, strict=True):
            if row in self._settled or not self._batch.wanted(row):
                continue
            ranked = sorted(self._hypotheses(row, result), key=lambda found: -found.score)
            best = ranked[: self._options.n_best]
            cap = sentence.max_length
            if cap < longest and any(len(found.tokens) + found.complete > cap for found in best):
                overlong[cap].append(row)
            else:
                self._batch.finish(row, best)
        # A beam cannot be stopped row by row. The few that overran go again under their own cap,
        # so that neither their text nor their score depends on their neighbours.
        for again in overlong.values():
            self.run(again)

    def _score_prefixes(self) -> dict[int, list[float]]:
        """CTranslate2 takes forced tokens as certain, where OpenNMT-py scores a `ref`."""
        forced = {row: each for row, each in enumerate(self._sentences) if each.prefix}
        if not forced or self._args.get("prefix_bias_beta"):
            return {}
        results = self._translator.score_batch(
            [list(each.tokens) for each in forced.values()],
            [list(each.prefix[: each.max_length - 1]) for each in forced.values()],
            max_input_length=0,
        )
        # The last is that of an end token.
        return {row: result.log_probs[:-1] for row, result in zip(forced, results, strict=True)}

    def _watcher(self, rows: Sequence[int]) -> Any:
        """A callback for each greedy token, which returns True to stop the token's row."""
        outputs: list[list[str]] = [[] for _ in rows]
        sums = [0.0] * len(rows)

        def watch(step: Any) -> bool:
            index = step.batch_id
            row, output = rows[index], outputs[index]
            output.append(step.token)
            sums[index] += step.log_prob
            if not (step.is_last or len(output) >= self._sentences[row].max_length):
                return not self._batch.wanted(row)
            if self._releases_early:
                self._settled.add(row)
                self._batch.finish(row, [self._hypothesis(row, output, sums[index])])
            return True

        return watch

    def _hypotheses(self, row: int, result: Any) -> list[Hypothesis]:
        return [
            self._hypothesis(
                row,
                tokens,
                result.scores[rank] * max(1, len(tokens)) ** self._args["length_penalty"],
                result.attention[rank] if self._args["return_attention"] and tokens else None,
            )
            for rank, tokens in enumerate(result.hypotheses)
        ]

    def _hypothesis(
        self,
        row: int,
        output: list[str],
        log_probability: float,
        attention: list[list[float]] | None = None,
    ) -> Hypothesis:
        # An empty source skips the model, and gives no end token.
        complete = not output or output[-1] in self._end_tokens
        tokens = tuple(output[:-1] if complete else output)
        log_probability += sum(self._prefix_scores.get(row, [])[: len(output)])
        # A cut hypothesis has no end token to count.
        score = penalised(log_probability, len(output) - 1, self._options)
        rows = None if attention is None else np.array(attention, np.float32)[: len(tokens)]
        return Hypothesis(tokens, score, complete, rows)
