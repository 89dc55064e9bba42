"""Measures the text pipeline's own CPU time, with a stand-in model that copies its input.

    python -m benchmarks.text_time NEWS_FILE [--megabytes 0.3 1.25 5] [--only news]

A copied sentence counts as untranslated and is retried, so this is the pipeline's worst case.
"""

import argparse
import time
from importlib import import_module
from pathlib import Path

from translator_server.messages import TextFormat
from translator_server.text.elements import MAX_DEPTH


def shapes(news: str) -> dict[str, tuple[str, TextFormat]]:
    """Return, for each kind of text, the unit that is repeated to fill a body, and its format."""
    depth = MAX_DEPTH - 1
    return {
        "news": (news.replace("#", "").replace(" the ", " the# "), "text"),
        "word": ("a", "text"),
        "placeholders": ("send {item#} to %s and ", "text"),
        "nesting": (f"<p>One {'<b>' * depth}word#{'</b>' * depth} more.</p>", "html"),
    }


def body(unit: str, size: int) -> str:
    """Repeat a unit. Its `#` becomes other letters in each copy, so that no cache can help."""
    copies = range(size // len(unit) + 1)
    letters = str.maketrans("0123456789", "abcdefghij")
    return "".join(unit.replace("#", str(n).translate(letters)) for n in copies)[:size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("news", type=Path, help="English text, a sentence to a line")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[0.3, 1.25, 5])
    parser.add_argument("--only", nargs="+", choices=shapes(""), default=list(shapes("")))
    arguments = parser.parse_args()
    news = " ".join(arguments.news.read_text(encoding="utf-8").splitlines())
    # The import goes by name, which keeps the untyped tests out of the type check.
    support = import_module("tests.support.word_model")
    # The first text pays for imports.
    support.Model(support.copy).text("Go.")
    for name in arguments.only:
        unit, text_format = shapes(news)[name]
        for megabytes in arguments.megabytes:
            text = body(unit, int(megabytes * 1e6))
            start = time.process_time()
            output = support.Model(support.copy).text(text, format=text_format)
            seconds = time.process_time() - start
            if output != text:
                raise SystemExit(f"{name}: the text did not come back unchanged")
            rate = seconds / megabytes
            print(f"{name:13}{megabytes:5} MB {seconds:6.2f} s {rate:5.2f} s/MB", flush=True)


if __name__ == "__main__":
    main()
