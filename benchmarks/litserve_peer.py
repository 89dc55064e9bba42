"""LitServe around CTranslate2, as its documentation advises: a worker a core, dynamic batches.

litserve_peer.py MODEL TOKENIZER PROMPT COMPUTE_TYPE BEAM SHORTEST LONGEST BATCH WORKERS DEVICE PORT
"""

import sys
from typing import Any

import ctranslate2
import litserve
import sentencepiece


class Translate(litserve.LitAPI):
    def __init__(
        self,
        model: str,
        tokenizer: str,
        prompt: str,
        compute_type: str,
        search: dict[str, int],
        batch: int,
    ) -> None:
        super().__init__(max_batch_size=batch, batch_timeout=0.01)
        self.settings = model, tokenizer, compute_type
        self.prompt = prompt
        self.search = search

    def setup(self, device: str) -> None:
        model, tokenizer, compute_type = self.settings
        self.translator = ctranslate2.Translator(
            model, device.partition(":")[0], compute_type=compute_type, intra_threads=1
        )
        self.pieces = sentencepiece.SentencePieceProcessor(model_file=tokenizer)

    def decode_request(self, request: dict[str, list[str]]) -> list[list[str]]:
        texts = [self.prompt + text for text in request["texts"]]
        return [[*tokens, "</s>"] for tokens in self.pieces.encode(texts, out_type=str)]

    def batch(self, requests: list[Any]) -> list[Any]:
        return requests

    def predict(self, requests: list[list[list[str]]]) -> list[list[str]]:
        sentences = [tokens for request in requests for tokens in request]
        found = self.translator.translate_batch(
            sentences, max_batch_size=self.max_batch_size, **self.search
        )
        texts = (self.pieces.decode(result.hypotheses[0]) for result in found)
        return [[next(texts) for _ in request] for request in requests]

    def encode_response(self, texts: list[str]) -> dict[str, list[str]]:
        return {"texts": texts}


if __name__ == "__main__":
    model, tokenizer, prompt, compute_type, *numbers, batch, workers, device, port = sys.argv[1:]
    names = "beam_size", "min_decoding_length", "max_decoding_length"
    search = dict(zip(names, map(int, numbers), strict=True))
    litserve.LitServer(
        Translate(model, tokenizer, prompt, compute_type, search, int(batch)),
        accelerator=device,
        devices=1,
        workers_per_device=int(workers),
        timeout=False,
    ).run(
        "127.0.0.1", int(port), num_api_servers=1, log_level="warning", generate_client_file=False
    )
