"""Measures the text pipeline's own cost for large bodies, with a stand-in model. Linux only.

    python -m benchmarks.text_time NEWS_FILE [--megabytes 0.5 5] [--only news]

For each kind of text it gives the CPU time, the growth of memory, and the longest stretch of CPU
time without a check on the request. No call holds the GIL for longer than that stretch.
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from translator_server.engines.base import Hypothesis, Sentence
from translator_server.errors import ServerModelError
from translator_server.messages import TextFormat
from translator_server.text.read.elements import MAX_DEPTH


class Shape(NamedTuple):
    # This is repeated to fill a body. Its `#` becomes other letters in each copy.
    unit: str
    format: TextFormat = "text"
    start: str = ""
    glossary: dict[str, str] | None = None


def shapes(news: str) -> dict[str, Shape]:
    news = news.replace("#", "").replace(" the ", " the# ")
    depth = MAX_DEPTH - 1
    return {
        "news": Shape(news),
        "html": Shape('<p class="a">The <a href="/#">red house#</a> is old.</p>\n' * 9, "html"),
        "markdown": Shape("- The [red house#](a.md) is *old*, and\n  so is `it`.\n\n", "markdown"),
        "word": Shape("a"),
        "placeholders": Shape("send {item#} to %s and "),
        "nesting": Shape(f"<p>One {'<b>' * depth}word#{'</b>' * depth} more.</p>", "html"),
        "dots": Shape(".", start="[a]: "),
        "marks": Shape("\u0f72\u0f71", start="I have "),
        "terms": Shape("a\n", glossary={"a": "x" * 300_000}),
    }


def body(shape: Shape, size: int) -> str:
    copies = range(size // len(shape.unit.encode()) + 1)
    if "#" not in shape.unit:
        return shape.start + shape.unit * len(copies)
    letters = str.maketrans("0123456789", "abcdefghij")
    units = (shape.unit.replace("#", str(n).translate(letters)) for n in copies)
    return (shape.start + "".join(units))[:size]


def measure(shape: Shape, size: int) -> str:
    # The import goes by name, which keeps the untyped tests out of the type check.
    model: Any = import_module("tests.support.word_model").Model()
    # The first text pays for imports.
    model.text("Go *2* miles.", format=shape.format)
    text = body(shape, size)
    memory_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = last_check = time.thread_time()
    longest = 0.0
    decode = model.decode

    def timing(sentences: Sequence[Sentence]) -> Iterator[Sequence[Hypothesis]]:
        nonlocal last_check, longest
        now = time.thread_time()
        longest = max(longest, now - last_check)
        last_check = now
        answers: Iterator[Sequence[Hypothesis]] = decode(sentences)
        return answers

    model.decode = timing
    try:
        model.text(text, format=shape.format, glossary=shape.glossary or {})
        outcome = "answered"
    except ServerModelError as error:
        outcome = f"refused ({error.status})"
    timing(())
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory_before) / 1024
    return f"{last_check - start:6.1f} s {megabytes:5.0f} MB {longest:6.2f} s unchecked  {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news", type=Path, help="English text, a sentence to a line")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[0.5, 5])
    parser.add_argument("--only", nargs="+", choices=shapes(""), default=list(shapes("")))
    arguments = parser.parse_args()
    news = " ".join(arguments.news.read_text(encoding="utf-8").splitlines())
    for name in arguments.only:
        for megabytes in arguments.megabytes:
            # Each body gets a new process, whose peak memory is then its own.
            with multiprocessing.Pool(1) as process:
                figures = process.apply(measure, (shapes(news)[name], int(megabytes * 1e6)))
            print(f"{name:13}{megabytes:4} MB {figures}", flush=True)


if __name__ == "__main__":
    main()
