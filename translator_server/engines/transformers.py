"""The torch engine, for any sequence-to-sequence model of transformers."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from translator_server.bundle import Bundle
from translator_server.engines import cuda
from translator_server.engines.base import Batch, Hypothesis, Placement, Sentence
from translator_server.engines.rules import n_best, needs_attention, penalised, refuse_engine_args
from translator_server.engines.torch_support import dtype, inference, return_gpu_memory
from translator_server.errors import LoadError
from translator_server.messages import Decoding
from translator_server.weights.folder import Folder
from translator_server.weights.tensors import verify_weights

# `generate` needs these of a model's own settings. The rest would override a request's options.
KEPT_SETTINGS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id")
# transformers changes torch's global state while it loads.
_LOADING = threading.Lock()


class TransformersEngine:
    # torch spreads one batch over the cores.
    workers = 1
    spare_workers = 0

    def __init__(self, bundle: Bundle, placement: Placement) -> None:
        self.batch_tokens = 1024 if placement.device == "cpu" else 4096
        self.batch_rows = 64 if placement.device == "cpu" else 128
        self._device = placement.device
        self._cores = placement.cores
        assert bundle.token_ids is not None
        self._token_ids = bundle.token_ids
        self._model = _load(bundle, placement)
        saved = self._model.generation_config
        self._banned = [words[0] for words in saved.bad_words_ids or () if len(words) == 1]
        kept = {key: getattr(saved, key) for key in KEPT_SETTINGS}
        self._model.generation_config = transformers.GenerationConfig(**kept)
        ends = saved.eos_token_id
        self._ends = set(ends) if isinstance(ends, list) else {ends}
        self._pad = saved.pad_token_id or 0
        # The tokenizer of a model that has no such token gives None.
        unknown = self._token_ids.target_ids([bundle.unknown_token])
        self._unknown = [number for number in unknown if number is not None]

    def check(self, options: Decoding) -> None:
        refuse_engine_args(options, "torch")

    def translate(self, batch: Batch) -> None:
        with inference(self._cores):
            self._translate(batch, range(len(batch.sentences)))

    def park(self) -> None:
        self._model.to("cpu")
        return_gpu_memory()

    def resume(self) -> None:
        self._model.to(self._device)

    def close(self) -> None:
        self._model = None
        return_gpu_memory()

    def _translate(self, batch: Batch, candidates: Sequence[int]) -> None:
        rows = [row for row in candidates if batch.wanted(row)]
        if not rows:
            return
        options = batch.sentences[0].options
        searches = not options.samples and options.lanes > 1
        longest = max(batch.sentences[row].max_length for row in rows)
        overlong: dict[int, list[int]] = defaultdict(list)
        for row, outputs in zip(rows, self._generate(batch, rows, longest), strict=True):
            sentence = batch.sentences[row]
            cap = sentence.max_length
            found = [self._ended(output[1:], len(sentence.prefix)) for output in outputs]
            if searches and cap < longest and max(map(len, found)) > cap:
                overlong[cap].append(row)
            elif batch.wanted(row):
                scored = [self._scored(sentence, outputs[0][0], ids[:cap]) for ids in found]
                batch.finish(row, n_best(scored, options))
        # A beam cannot be stopped row by row, so one that overran goes again under its own cap.
        for again in overlong.values():
            self._translate(batch, again)

    def _generate(self, batch: Batch, rows: Sequence[int], longest: int) -> list[list[list[int]]]:
        """Return each row's outputs. One has the start token, the ids, and then padding."""
        sentences = [batch.sentences[row] for row in rows]
        options = sentences[0].options
        sources = [self._token_ids.source_ids(sentence.tokens) for sentence in sentences]
        prefixes = [self._token_ids.target_ids(sentence.prefix) for sentence in sentences]
        width = max(map(len, sources))
        banned = self._banned + (self._unknown if options.ban_unk_token else [])
        search = _search(options)
        each = search["num_return_sequences"]

        def steer(so_far: Any, scores: Any) -> Any:
            step = so_far.shape[1] - 1
            scores[:, banned] = -torch.inf
            for prefix, own in zip(prefixes, scores.split(each), strict=True):
                if step < len(prefix):
                    own.fill_(-torch.inf)[:, prefix[step]] = 0
            return scores

        def stop(so_far: Any, scores: Any, **_: Any) -> Any:
            """Return a flag for each row of `so_far`, which has several rows for each sentence."""
            done = [not batch.wanted(row) for row in rows]
            if "num_beams" not in search:
                capped = (so_far.shape[1] > sentence.max_length for sentence in sentences)
                done = [gone or full for gone, full in zip(done, capped, strict=True)]
            return self._tensor(done).repeat_interleave(len(so_far) // len(rows))

        outputs = self._model.generate(
            input_ids=self._tensor([ids + [self._pad] * (width - len(ids)) for ids in sources]),
            attention_mask=self._tensor(
                [[n < len(ids) for n in range(width)] for ids in sources]
            ).long(),
            logits_processor=transformers.LogitsProcessorList([steer]),
            stopping_criteria=transformers.StoppingCriteriaList([stop]),
            max_new_tokens=longest,
            min_new_tokens=min(options.min_length, longest),
            no_repeat_ngram_size=options.block_ngram_repeat,
            **search,
        )
        return [own.tolist() for own in outputs.split(each)]

    def _ended(self, ids: list[int], forced: int) -> list[int]:
        end = next((n for n in range(forced, len(ids)) if ids[n] in self._ends), len(ids))
        return ids[: end + 1]

    def _scored(self, sentence: Sentence, start: int, ids: list[int]) -> Hypothesis:
        """Score an output in one more pass, as `generate` reports only scores that it altered."""
        options = sentence.options
        forced = len(sentence.prefix)
        attends = needs_attention(options)
        result = self._model(
            input_ids=self._tensor([self._token_ids.source_ids(sentence.tokens)]),
            decoder_input_ids=self._tensor([[start, *ids[:-1]]]),
            output_attentions=attends,
            use_cache=False,
        )
        logits = result.logits[0].float()
        logits[:, self._banned] = -torch.inf
        chosen = logits.log_softmax(-1).gather(1, self._tensor(ids)[:, None])
        complete = ids[-1] in self._ends
        tokens = self._token_ids.target_tokens(ids[:-1] if complete else ids)
        attention = None
        if attends:
            # This is the layer that a converted model would use.
            layers = result.cross_attentions
            index = len(layers) // 2 if "t5" in self._model.config.model_type else len(layers) - 2
            attention = layers[index][0].float().mean(0)[: len(tokens)].cpu().numpy()
        # As in CTranslate2, a forced token costs nothing.
        score = penalised(float(chosen[forced:].sum()), len(ids) - 1, options)
        return Hypothesis(tuple(tokens), score, complete, attention)

    def _tensor(self, values: Sequence[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self._device)


def _search(options: Decoding) -> dict[str, Any]:
    if options.samples:
        return {
            "do_sample": True,
            "num_return_sequences": options.n_best,
            "top_k": options.random_sampling_topk if options.random_sampling_topk > 1 else 0,
            "top_p": options.random_sampling_topp or 1.0,
            "temperature": float(options.random_sampling_temp),
        }
    beams = options.lanes
    if beams == 1:
        return {"num_return_sequences": 1}
    # All the beams come back, to be ranked under our own penalty.
    penalty = 0.0 if options.length_penalty == "none" else options.alpha
    return {"num_beams": beams, "num_return_sequences": beams, "length_penalty": penalty}


def _load(bundle: Bundle, placement: Placement) -> Any:
    verify_weights(bundle.path)
    precision = dtype(placement.compute_type)
    transformers.logging.disable_progress_bar()
    try:
        with _LOADING:
            model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                bundle.path,
                dtype=precision,
                # No other implementation reports its attention.
                attn_implementation="eager",
                trust_remote_code=False,
                output_loading_info=True,
            )
        if Folder(bundle.path, bundle.path.name).ties_output_layer:
            model.lm_head.weight = model.get_decoder().embed_tokens.weight
        model.to(placement.device).eval()
    except Exception as error:  # From torch, safetensors, pickle or any model's own code.
        remedy = cuda.explain(error) or "Check that it is a whole sequence-to-sequence model."
        cause = str(error).partition("\n")[0]
        raise LoadError(f"transformers cannot load {bundle.path}: {cause} {remedy}") from error
    # transformers would fill them with random numbers.
    if missing := sorted(report["missing_keys"]):
        raise LoadError(
            f"{bundle.path} lacks the weight {missing[0]}. Check that its config.json is its own."
        )
    return model
