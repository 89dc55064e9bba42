"""LitServe around CTranslate2, as its documentation advises: a worker a core, dynamic batches.

litserve_peer.py MODEL TOKENIZER COMPUTE_TYPE BEAM BATCH WORKERS DEVICE PORT
"""

import sys
from typing import Any

import ctranslate2
import litserve
import sentencepiece


class Translate(litserve.LitAPI):
    def __init__(
        self, model: str, tokenizer: str, compute_type: str, beam: int, batch: int
    ) -> None:
        super().__init__(max_batch_size=batch, batch_timeout=0.01)
        self.settings = model, tokenizer, compute_type, beam

    def setup(self, device: str) -> None:
        model, tokenizer, compute_type, self.beam = self.settings
        self.translator = ctranslate2.Translator(
            model, device.partition(":")[0], compute_type=compute_type, intra_threads=1
        )
        self.pieces = sentencepiece.SentencePieceProcessor(model_file=tokenizer)

    def decode_request(self, request: dict[str, list[str]]) -> list[list[str]]:
        return [[*tokens, "</s>"] for tokens in self.pieces.encode(request["texts"], out_type=str)]

    def batch(self, requests: list[Any]) -> list[Any]:
        return requests

    def predict(self, requests: list[list[list[str]]]) -> list[list[str]]:
        sentences = [tokens for request in requests for tokens in request]
        found = self.translator.translate_batch(
            sentences, beam_size=self.beam, max_batch_size=self.max_batch_size
        )
        texts = (self.pieces.decode(result.hypotheses[0]) for result in found)
        return [[next(texts) for _ in request] for request in requests]

    def encode_response(self, texts: list[str]) -> dict[str, list[str]]:
        return {"texts": texts}


if __name__ == "__main__":
    model, tokenizer, compute_type, beam, batch, workers, device, port = sys.argv[1:]
    litserve.LitServer(
        Translate(model, tokenizer, compute_type, int(beam), int(batch)),
        accelerator=device,
        devices=1,
        workers_per_device=int(workers),
        timeout=False,
    ).run(
        "127.0.0.1", int(port), num_api_servers=1, log_level="warning", generate_client_file=False
    )
