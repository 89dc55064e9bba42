"""This server through HTTP beside fxtranslate with no server, on one seeded Firefox model.

python -m benchmarks.firefox ENGLISH
"""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import sentencepiece

from benchmarks import peers
from benchmarks.load import closed_loop, evenly_mixed
from benchmarks.seeded_firefox import write_seeded_firefox
from benchmarks.servers import ROOT, exchange, translator_server
from translator_server.machine import usable_cores

CLIENTS = 32
# The further pairs are copies of the one model, under these targets.
TARGETS = ("de", "fr", "es", "it")


def entry(folder: Path, target: str) -> dict[str, Any]:
    """The text is raw, or every sentence of the model's nonsense would be translated again."""
    model = {"model": str(folder / target), "source": "en", "target": target}
    return model | {"text": "raw", "cache_size": 0, "opt": {"max_length_ratio": 0}}


def send(
    pieces: Any, model: int, connection: HTTPConnection, sentences: Sequence[str]
) -> list[str]:
    """The model never ends a sentence, so ask for the length at which fxtranslate stops."""
    lengths = [min(256, 2 * len(ids) + 6) for ids in pieces.encode(list(sentences))]
    items = [
        {"id": model, "src": sentence, "opt": {"max_length": length}}
        for sentence, length in zip(sentences, lengths, strict=True)
    ]
    reply = exchange(connection, "POST", "/translator/translate", items)
    if reply.status != 200:
        raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
    return [each["tgt"] for each in reply.json[0]]


def fxtranslate(folder: Path, sentences: Sequence[str]) -> tuple[float, list[str]]:
    """Return its rate, summed over a process a core that each translate all, and the texts."""
    python = peers.environment("fxtranslate") / "python"
    command = [python, ROOT / "benchmarks" / "fxtranslate_peer.py", folder]

    def one_process(_: int) -> Any:
        question = json.dumps(list(sentences))
        return json.loads(subprocess.check_output(command, input=question, text=True))

    with ThreadPoolExecutor(usable_cores()) as pool:
        answers = list(pool.map(one_process, range(usable_cores())))
    return sum(len(sentences) / answer["seconds"] for answer in answers), answers[0]["texts"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path, help="one sentence a line")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="of each closed loop")
    options = parser.parse_args()
    text = options.english.read_text(encoding="utf-8")
    sentences = evenly_mixed(text.splitlines())[:55]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first = write_seeded_firefox(folder / TARGETS[0], text=text).parent
        for target in TARGETS[1:]:
            shutil.copytree(first, folder / target)
        pieces = sentencepiece.SentencePieceProcessor(model_file=str(next(first.glob("*.spm"))))
        config = {"models": [entry(folder, target) for target in TARGETS]}
        with translator_server(config, env={"XDG_CACHE_HOME": name}) as server:

            def translate(model: int) -> list[str]:
                with closing(server.connect()) as connection:
                    return send(pieces, model, connection, sentences)

            our_texts = translate(0)
            ours, theirs = [], []
            for _ in range(options.rounds):
                load = closed_loop(
                    server, sentences, CLIENTS, options.seconds, partial(send, pieces, 0)
                )
                rate, their_texts = fxtranslate(first, sentences)
                ours.append(load.rate)
                theirs.append(rate)
            with_one = server.memory_mb()
            for model in range(1, len(TARGETS)):
                translate(model)
            further = (server.memory_mb() - with_one) / (len(TARGETS) - 1)

    our_rate, their_rate = statistics.median(ours), statistics.median(theirs)
    equal = sum(a == b for a, b in zip(our_texts, their_texts, strict=True))
    print(f"translator-server, {CLIENTS} clients: {our_rate:.1f} sentences/s")
    print(f"fxtranslate, {usable_cores()} processes: {their_rate:.1f} sentences/s")
    print(f"Ratio: {our_rate / their_rate:.2f}")
    print(f"Outputs that are equal to the letter: {equal} of {len(sentences)}")
    print(f"Memory: {with_one:.0f} MB with one pair, and {further:.0f} MB for each further one")


if __name__ == "__main__":
    main()
