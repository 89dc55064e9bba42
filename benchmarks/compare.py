"""OpenNMT-py's server, LitServe and this one, in alternating rounds on the same weights.

python -m benchmarks.compare ENGLISH GERMAN [--beams 1 4] [--device cuda] [--chart docs/speed.svg]
"""

import argparse
import contextlib
import socket
import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ctranslate2
import sacrebleu
import sentencepiece

from benchmarks import peers
from benchmarks.chart import bar_chart
from benchmarks.load import Send, closed_loop
from benchmarks.peers import CONTENDERS, OURS, OURS_ONNX, Contender, Setting
from benchmarks.servers import Server, peak_memory
from translator_server.engines import cuda

CLIENTS = (1, 8, 32)
OFFLINE = "CTranslate2 offline"
LARGE = "One large request, sentences/s"
# The client beside the large request waits this long between its lines, as a person would.
PAUSE_SECONDS = 0.25

Figures = dict[str, float]


def rate_of(clients: int) -> str:
    return f"{clients} client{'s' * (clients > 1)}, sentences/s"


def one_request(server: Server, send: Send, sentences: Sequence[str]) -> tuple[float, list[str]]:
    with contextlib.closing(server.connect(timeout=3600)) as connection:
        started = time.monotonic()
        texts = send(connection, sentences)
        return time.monotonic() - started, texts


def measure(
    contender: Contender,
    setting: Setting,
    english: Sequence[str],
    german: Sequence[str],
    seconds: float,
    tenfold: bool,
) -> Figures:
    send = contender.send
    with contender.start(setting) as server, peak_memory(server) as memory:
        figures = {"Start, s": server.start_seconds, "Idle memory, MB": memory[0]}
        one_request(server, send, english[:4])
        loads = {n: closed_loop(server, english, n, seconds, send) for n in CLIENTS}
        for clients, load in loads.items():
            figures[rate_of(clients)] = load.rate
            figures[f"{clients} p50, s"], figures[f"{clients} p95, s"] = load.p50, load.p95

        alone, texts = one_request(server, send, english)
        figures[LARGE] = len(english) / alone
        figures["BLEU"] = sacrebleu.corpus_bleu(texts, [list(german)]).score

        if tenfold:
            took, _ = one_request(server, send, [*english] * 10)
            figures["Ten times the request, in times its time"] = took / alone

        # Last, so that nothing has to wait for the rest of this large request.
        with contextlib.closing(server.connect()) as connection, ThreadPoolExecutor(1) as pool:
            large, done = pool.submit(send, connection, english), threading.Event()
            large.add_done_callback(lambda _: done.set())
            time.sleep(1)
            beside = closed_loop(server, english, 1, 2 * seconds, send, done, PAUSE_SECONDS)
            connection.sock.shutdown(socket.SHUT_RDWR)
        figures["A line beside it, p95, s"] = beside.p95
        figures["The same, in idle medians"] = beside.p95 / loads[1].p50
    return {**figures, "Peak memory, MB": max(memory)}


def translate_offline(setting: Setting, english: Sequence[str]) -> tuple[float, list[str]]:
    """Translate with no server, in one call that CTranslate2 sorts and spreads over its workers."""
    if setting.device != "cpu":
        cuda.preload_cublas()
    pieces = sentencepiece.SentencePieceProcessor(model_file=peers.tokenizer_file())
    translator = ctranslate2.Translator(
        str(setting.weights),
        setting.device,
        compute_type=setting.compute_type,
        inter_threads=setting.workers,
        intra_threads=1,
    )

    def translate(lines: Sequence[str]) -> list[str]:
        tokens = [[*pieces.encode(peers.PROMPT + line, out_type=str), "</s>"] for line in lines]
        found = translator.translate_batch(
            tokens, beam_size=setting.beam, max_batch_size=setting.batch_size
        )
        return [pieces.decode(result.hypotheses[0]) for result in found]

    translate(english[:4])
    started = time.monotonic()
    texts = translate(english)
    return time.monotonic() - started, texts


def offline(setting: Setting, english: Sequence[str], german: Sequence[str]) -> Figures:
    took, texts = translate_offline(setting, english)
    return {LARGE: len(english) / took, "BLEU": sacrebleu.corpus_bleu(texts, [list(german)]).score}


def medians(rounds: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for figures in rounds for name in figures)
    values = {name: [figures[name] for figures in rounds if name in figures] for name in names}
    return {
        name: max(each) if name.startswith("Peak") else statistics.median(each)
        for name, each in values.items()
    }


def table(results: dict[str, Figures]) -> str:
    rows = [["", *results], ["---"] * (len(results) + 1)]
    for name in dict.fromkeys(name for each in reversed(results.values()) for name in each):
        rows.append([name, *(f"{f[name]:.4g}" if name in f else "" for f in results.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path, help="one sentence a line")
    parser.add_argument("german", type=Path, help="their reference translations")
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="of each closed loop")
    parser.add_argument("--sentences", type=int, help="use only the first so many")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--tenfold", action="store_true", help="in the last round, for ours")
    parser.add_argument("--chart", type=Path, help="where to draw the rates at the first beam")
    options = parser.parse_args()
    english, german = (
        path.read_text(encoding="utf-8").splitlines()[: options.sentences]
        for path in (options.english, options.german)
    )
    for beam in options.beams:
        setting = Setting(beam, options.device)
        names = [n for n in options.only if n != OURS_ONNX or setting == Setting(1, "cpu")]
        rounds: dict[str, list[Figures]] = defaultdict(list)
        for number in range(1, options.rounds + 1):
            # The machine's speed drifts, so the order turns round each time.
            for name in [OFFLINE, *names][:: 1 if number % 2 else -1]:
                tenfold = options.tenfold and number == options.rounds and name == OURS
                figures = (
                    offline(setting, english, german)
                    if name == OFFLINE
                    else measure(
                        CONTENDERS[name], setting, english, german, options.seconds, tenfold
                    )
                )
                rounds[name].append(figures)
                print(
                    f"round {number}, {name}:",
                    *(f"{v:.4g}" for v in figures.values()),
                    file=sys.stderr,
                )
        results = {name: medians(each) for name, each in rounds.items()}
        print(f"\nBeam {beam}, medians of {options.rounds} rounds\n\n{table(results)}", flush=True)
        if options.chart and beam == options.beams[0]:
            cases = {case.partition(",")[0]: case for case in [*map(rate_of, CLIENTS), LARGE]}
            groups = {title: {n: results[n][case] for n in names} for title, case in cases.items()}
            title = f"Sentences a second: t5-small, int8, beam {beam}, {setting.workers} workers"
            options.chart.write_text(bar_chart(title, groups), encoding="utf-8")


if __name__ == "__main__":
    main()
