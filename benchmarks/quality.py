"""Measures the quality of English to German on news, documents and markup, through HTTP.

    python -m benchmarks.quality DATA_FOLDER [--url URL | --config FILE] [--only news markup]

The folder holds ntrex/{news.en,news.de,documents.txt} and markup/{glossary,eurlex}.{en,de}.
"""

import argparse
import json
import re
import urllib.request
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any, get_args
from xml.etree import ElementTree

from sacrebleu.metrics.bleu import BLEU

from benchmarks.servers import ROOT, translator_server
from translator_server.messages import WarningCode

# Matches a tag, such as `<x id="1"/>`.
_TAG = re.compile(r"<[^>]*>")
# Matches a tagged term, such as `<g id="1">Rat</g>`. The groups are its id and its text.
_TERM = re.compile(r'<g id="(\d+)">(.*?)</g>')
# Matches a line of the metrics, such as `translator_sentences_total{model="0"} 12.0`.
_SENTENCE_COUNT = re.compile(r"^translator_sentences_total\S* (\S+)", re.MULTILINE)
# Matches what a model or its tokenizer must never leave in a result, such as `<unk>`.
_MODEL_TOKEN = re.compile("⁇|<unk>|▁")


def translate(url: str, items: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    request = urllib.request.Request(f"{url}/translate", json.dumps(items).encode())
    with urllib.request.urlopen(request, timeout=3600) as reply:
        results: list[dict[str, Any]] = json.load(reply)[0]
    return results


def bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    return float(BLEU().corpus_score(outputs, [references]).score)


def read_cases() -> list[dict[str, Any]]:
    files = sorted(ROOT.glob("tests/text/cases*.json"))
    return [case for file in files for case in json.loads(file.read_bytes())["cases"]]


def without_german(case: dict[str, Any]) -> dict[str, Any]:
    """Keep the expectations of a case that hold in any target language."""
    return {key: value for key, value in case.items() if key != "match"}


def holds(case: dict[str, Any], output: str) -> bool:
    """Tell whether an output meets a case of `read_cases`."""
    source = case["src"]
    return (
        all(output.count(kept) == source.count(kept) for kept in case.get("keep", ()))
        and all(re.search(pattern, output) for pattern in case.get("match", ()))
        and (output == source or not case.get("unchanged"))
        and len(output) <= case.get("max_chars", len(output))
        and not _MODEL_TOKEN.search(output)
    )


def has_same_markup(source: str, output: str) -> bool:
    """Tell whether an output is well formed, and has exactly the tags of its source."""
    try:
        ElementTree.fromstring(f"<segment>{output}</segment>")
    except ElementTree.ParseError:
        return False
    return sorted(_TAG.findall(source)) == sorted(_TAG.findall(output))


def tagged_terms(outputs: Sequence[str], references: Sequence[str]) -> list[bool]:
    """Judge each term of the references that stands exactly once in its output.

    A term passes if its tag covers it, and covers one more word at most.
    """
    verdicts = []
    for output, reference in zip(outputs, references, strict=True):
        tagged = dict(_TERM.findall(output))
        for number, term in _TERM.findall(reference):
            # Matches the term as whole words: `Rat`, but not in `Ratte`.
            whole_term = re.compile(rf"(?<!\w){re.escape(term)}(?!\w)")
            if len(whole_term.findall(_TAG.sub("", output))) == 1:
                inside = tagged.get(number, "")
                tight = len(inside.split()) <= len(term.split()) + 1
                verdicts.append(tight and bool(whole_term.search(inside)))
    return verdicts


def report_cases(url: str, data: Path) -> None:
    cases = read_cases()
    verdicts = list(map(holds, cases, _texts(translate(url, cases))))
    print(f"cases: {verdicts.count(True)} of {len(cases)}")


def report_news(url: str, data: Path) -> None:
    sources, references, names = (
        _lines(data / "ntrex" / name) for name in ("news.en", "news.de", "documents.txt")
    )
    before = _sentence_count(url)
    results = translate(url, [{"src": source, "target": "de"} for source in sources])
    asked = _sentence_count(url) - before
    outputs = _texts(results)
    print(f"news: BLEU {bleu(outputs, references):.2f} on {len(sources)} sentences")
    warned = sum(1 for result in results if result.get("warnings"))
    print(f"news: {warned} have {_warnings(results)}")
    print(f"news: with clauses and repairs, the model was asked {asked} times")

    documents = _documents(sources, names)
    reference_documents = _documents(references, names)
    sent_whole = _texts(translate(url, [{"src": text, "target": "de"} for text in documents]))
    print(
        f"documents: BLEU {bleu(sent_whole, reference_documents):.2f} sent whole, "
        f"{bleu(_documents(outputs, names), reference_documents):.2f} sentence by sentence, "
        f"on {len(documents)} documents"
    )


def report_markup(url: str, data: Path) -> None:
    for name in ("glossary", "eurlex"):
        sources, references = (_lines(data / "markup" / f"{name}.{side}") for side in ("en", "de"))
        results = _translate_xml(url, sources)
        outputs = _texts(results)
        plain_outputs = _texts(_translate_xml(url, _untagged(sources)))
        intact = list(map(has_same_markup, sources, outputs)).count(True)
        print(f"{name}: {intact} of {len(sources)} well formed, with exactly their input's tags")
        print(
            f"{name}: BLEU {bleu(_untagged(outputs), _untagged(references)):.2f} sent with tags, "
            f"{bleu(plain_outputs, _untagged(references)):.2f} without"
        )
        print(f"{name}: {_warnings(results)}")
        if name == "glossary":
            terms = tagged_terms(outputs, references)
            tagged = terms.count(True)
            print(f"{name}: {tagged} of {len(terms)} terms tagged ({tagged / len(terms):.1%})")


def _sentence_count(url: str) -> int:
    """Return how many sentences the server's models have been asked for, cached ones included."""
    with urllib.request.urlopen(f"{url}/metrics", timeout=60) as reply:
        counts = _SENTENCE_COUNT.findall(reply.read().decode())
    return int(sum(map(float, counts)))


def _translate_xml(url: str, texts: Sequence[str]) -> list[dict[str, Any]]:
    return translate(url, [{"src": text, "target": "de", "format": "xml"} for text in texts])


def _texts(results: Sequence[dict[str, Any]]) -> list[str]:
    return [result["tgt"] for result in results]


def _documents(lines: Sequence[str], names: Sequence[str]) -> list[str]:
    """Join the lines that have the same document's name, as a headline and one paragraph."""
    documents = []
    for _, group in groupby(zip(names, lines, strict=True), key=lambda pair: pair[0]):
        headline, *sentences = (line for _, line in group)
        documents.append(f"{headline}\n{' '.join(sentences)}")
    return documents


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")


def _untagged(texts: Sequence[str]) -> list[str]:
    return [_TAG.sub("", text) for text in texts]


def _warnings(results: Sequence[dict[str, Any]]) -> str:
    counts = Counter(found["code"] for result in results for found in result.get("warnings", ()))
    return "warnings: " + ", ".join(f"{code} {counts[code]}" for code in get_args(WarningCode))


def main() -> None:
    reports = {"cases": report_cases, "news": report_news, "markup": report_markup}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--url", help="a running server, such as http://127.0.0.1:5000/translator")
    parser.add_argument(
        "--config",
        type=Path,
        default=ROOT / "conf.json",
        help="without --url, a server is started with this config",
    )
    parser.add_argument("--only", nargs="+", choices=reports, default=list(reports))
    options = parser.parse_args()
    with ExitStack() as stack:
        url = options.url
        if not url:
            server = stack.enter_context(translator_server(options.config))
            url = f"{server.url}/translator"
        for name in options.only:
            reports[name](url.rstrip("/"), options.data)


if __name__ == "__main__":
    main()
