"""OpenNMT-py's server, LitServe and this one, in alternating rounds on the same weights.

python -m benchmarks.compare ENGLISH GERMAN [--device cuda]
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
from typing import NamedTuple

import ctranslate2
import sacrebleu
import sentencepiece

from benchmarks import peers
from benchmarks.load import Send, closed_loop, evenly_mixed
from benchmarks.peers import CONTENDERS, OURS, Contender, Setting
from benchmarks.servers import Server, peak_memory
from translator_server.engines import cuda

CLIENTS = (1, 8, 32)
OFFLINE = "CTranslate2 offline"
LARGE = "One large request, sentences/s"
BESIDE = "A line beside it, p95, s"
PEAK = "Peak memory, MB"
# The cases by their names on the command line: their beam, and whether the model is seeded.
CASES = {"greedy": (1, False), "beam": (4, False), "opus": (1, True)}
# Only the greedy case has time for all the sentences in its large request.
SHORTER_REQUEST = 250
# The client beside the large request waits this long between its lines, as a person would.
PAUSE_SECONDS = 0.25

Figures = dict[str, float]


class News(NamedTuple):
    english: Sequence[str]
    german: Sequence[str]


def rate_of(clients: int) -> str:
    return f"{clients} client{'s' * (clients > 1)}, sentences/s"


def one_request(server: Server, send: Send, sentences: Sequence[str]) -> tuple[float, list[str]]:
    with contextlib.closing(server.connect(timeout=3600)) as connection:
        started = time.monotonic()
        texts = send(connection, sentences)
        return time.monotonic() - started, texts


def under_clients(server: Server, send: Send, english: Sequence[str], seconds: float) -> Figures:
    figures = {}
    for clients in CLIENTS:
        load = closed_loop(server, english, clients, seconds, send)
        figures[rate_of(clients)] = load.rate
        figures[f"{clients} p50, s"] = load.p50
        figures[f"{clients} p95, s"] = load.p95
    return figures


def line_beside(server: Server, send: Send, english: Sequence[str], seconds: float) -> float:
    """Return a line's p95 while a large request runs, whose client then hangs up."""
    with contextlib.closing(server.connect()) as connection, ThreadPoolExecutor(1) as pool:
        done = threading.Event()
        pool.submit(send, connection, english).add_done_callback(lambda _: done.set())
        time.sleep(1)
        beside = closed_loop(server, english, 1, seconds, send, done, PAUSE_SECONDS)
        connection.sock.shutdown(socket.SHUT_RDWR)
    return beside.p95


def measure(
    contender: Contender, setting: Setting, news: News, seconds: float, is_last: bool
) -> Figures:
    send = contender.send
    english = list(news.english)
    if contender.needs_prompt:
        english = [setting.prompt + line for line in english]
    with contender.start(setting) as server, peak_memory(server) as memory:
        figures = {"Start, s": server.start_seconds, "Idle memory, MB": memory[0]}
        one_request(server, send, english[:4])
        figures |= under_clients(server, send, english, seconds)
        if contender is CONTENDERS[OURS]:
            large = large_request(setting, news)
            took, texts = one_request(server, send, large)
            figures[LARGE] = len(large) / took
            if is_last and not setting.seeded:
                if len(large) < len(english):
                    _, texts = one_request(server, send, english)
                figures["BLEU"] = bleu(texts, news)
            figures[BESIDE] = line_beside(server, send, english, 2 * seconds)
    return {**figures, PEAK: max(memory)}


def large_request(setting: Setting, news: News) -> list[str]:
    if setting.device == "cpu" and (setting.beam > 1 or setting.seeded):
        return evenly_mixed(news.english)[:SHORTER_REQUEST]
    return list(news.english)


def bleu(texts: Sequence[str], news: News) -> float:
    return float(sacrebleu.corpus_bleu(texts, [list(news.german)]).score)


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
        tokens = [[*pieces.encode(setting.prompt + line, out_type=str), "</s>"] for line in lines]
        shortest, longest = setting.lengths
        found = translator.translate_batch(
            tokens,
            beam_size=setting.beam,
            max_batch_size=setting.batch_size,
            min_decoding_length=shortest,
            max_decoding_length=longest,
        )
        return [pieces.decode(result.hypotheses[0]) for result in found]

    translate(english[:4])
    started = time.monotonic()
    texts = translate(english)
    return time.monotonic() - started, texts


def offline(setting: Setting, news: News) -> Figures:
    large = large_request(setting, news)
    took, texts = translate_offline(setting, large)
    figures = {LARGE: len(large) / took}
    if len(large) == len(news.english) and not setting.seeded:
        figures["BLEU"] = bleu(texts, news)
    return figures


def medians(rounds: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for figures in rounds for name in figures)
    values = {name: [figures[name] for figures in rounds if name in figures] for name in names}
    return {
        name: max(each) if name.startswith("Peak") else statistics.median(each)
        for name, each in values.items()
    }


def table(results: dict[str, Figures]) -> str:
    rows = [["", *results], ["---"] * (len(results) + 1)]
    fullest_first = sorted(results.values(), key=len, reverse=True)
    for name in dict.fromkeys(name for each in fullest_first for name in each):
        rows.append([name, *(f"{f[name]:.4g}" if name in f else "" for f in results.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def ratios(results: dict[str, Figures]) -> Figures:
    """Our figures, with each rate divided by that of the best peer."""
    ours = results[OURS]
    others = [figures for name, figures in results.items() if name != OURS]
    found = {}
    for case in (*map(rate_of, CLIENTS), LARGE):
        if rates := [figures[case] for figures in others if case in figures]:
            found[f"{case.partition(',')[0]}, over the best peer"] = ours[case] / max(rates)
    found["A line beside it, p95 over the idle median"] = ours[BESIDE] / ours["1 p50, s"]
    return found | {name: ours[name] for name in ("BLEU", PEAK) if name in ours}


def run_rounds(setting: Setting, news: News, options: argparse.Namespace) -> dict[str, Figures]:
    rounds: dict[str, list[Figures]] = defaultdict(list)
    names = [*options.peers, OURS]
    for number in range(1, options.rounds + 1):
        for name in names:
            if name == OFFLINE:
                figures = offline(setting, news)
            else:
                is_last = number == options.rounds
                figures = measure(CONTENDERS[name], setting, news, options.seconds, is_last)
            rounds[name].append(figures)
            values = (f"{value:.4g}" for value in figures.values())
            print(f"{setting.title}, round {number}, {name}:", *values, file=sys.stderr)
        # The machine's speed drifts, so the order turns round each time.
        names.reverse()
    return {name: medians(each) for name, each in rounds.items()}


def main() -> None:
    all_peers = [*(name for name in CONTENDERS if name != OURS), OFFLINE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path, help="one sentence a line")
    parser.add_argument("german", type=Path, help="their reference translations")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=all_peers, default=all_peers)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="of each closed loop")
    parser.add_argument("--sentences", type=int, help="use only the first so many")
    options = parser.parse_args()
    files = options.english, options.german
    news = News(*(path.read_text("utf-8").splitlines()[: options.sentences] for path in files))
    summary = {}
    for case in options.cases:
        beam, seeded = CASES[case]
        setting = Setting(beam, options.device, seeded=seeded)
        # This converts the model now, so that no start below is timed with a conversion.
        with CONTENDERS[OURS].start(setting):
            pass
        results = run_rounds(setting, news, options)
        print(
            f"\n{setting.title}, medians of {options.rounds} rounds\n\n{table(results)}", flush=True
        )
        summary[setting.title] = ratios(results)
    print(f"\n{table(summary)}")


if __name__ == "__main__":
    main()
