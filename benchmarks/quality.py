"""Measures the quality of translation on news, documents and markup, through HTTP.

    python -m benchmarks.quality DATA_FOLDER [--pairs en-pt] [--url URL | --config FILE]

The folder holds ntrex/{news.en,news.pt,news.de,documents.txt} and markup/{glossary,eurlex}.{en,de}.
By default, Firefox's real models translate en-pt and pt-en, and t5-small en-de. Each also
translates the news as raw text, which shows what the pipeline adds or costs.
"""

import argparse
import json
import re
import urllib.request
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from sacrebleu.metrics.bleu import BLEU

from benchmarks import real_firefox
from benchmarks.servers import ROOT, translator_server

# Matches a tag, such as `<x id="1"/>`.
_TAG = re.compile(r"<[^>]*>")
# Matches a tagged term, such as `<g id="1">Rat</g>`. The groups are its id and its text.
_TERM = re.compile(r'<g id="(\d+)">(.*?)</g>')
# Matches a line of the metrics, such as `translator_sentences_total{model="0"} 12.0`.
_SENTENCE_COUNT = re.compile(r"^translator_sentences_total\S* (\S+)", re.MULTILINE)
# Matches what a model or its tokenizer must never leave in a result, such as `<unk>`.
_MODEL_TOKEN = re.compile("⁇|<unk>|▁")


class Pair(NamedTuple):
    source: str
    target: str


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


def report_cases(url: str, data: Path, pair: Pair) -> None:
    """The cases are in English, and some of their expectations in German."""
    if pair.source != "en":
        return
    cases = read_cases()
    if pair.target != "de":
        cases = [without_german(case) | {"target": pair.target} for case in cases]
    verdicts = list(map(holds, cases, _texts(translate(url, cases))))
    print(f"cases: {verdicts.count(True)} of {len(cases)}")


def report_news(url: str, data: Path, pair: Pair) -> list[str]:
    sources, references = (_lines(data / "ntrex" / f"news.{language}") for language in pair)
    before = _sentence_count(url)
    results = _translate_texts(url, sources, pair)
    asked = _sentence_count(url) - before
    outputs = _texts(results)
    print(f"news: BLEU {bleu(outputs, references):.2f} on {len(sources)} sentences")
    print(f"news: with clauses and repairs, the model was asked {asked} times")
    print(f"news: {_warnings(results)}")
    for source, result in zip(sources, results, strict=True):
        for found in result.get("warnings", ()):
            print(f"  {found['code']}: {source}\n    {result['tgt']}")
    return outputs


def report_news_and_documents(url: str, data: Path, pair: Pair) -> None:
    outputs = report_news(url, data, pair)
    sources, references = (_lines(data / "ntrex" / f"news.{language}") for language in pair)
    names = _lines(data / "ntrex" / "documents.txt")
    documents = _documents(sources, names)
    reference_documents = _documents(references, names)
    sent_whole = _texts(_translate_texts(url, documents, pair))
    print(
        f"documents: BLEU {bleu(sent_whole, reference_documents):.2f} sent whole, "
        f"{bleu(_documents(outputs, names), reference_documents):.2f} sentence by sentence, "
        f"on {len(documents)} documents"
    )


def report_markup(url: str, data: Path, pair: Pair) -> None:
    """The sets are in English, with references in German."""
    if pair.source != "en":
        return
    for name in ("glossary", "eurlex"):
        sources, references = (_lines(data / "markup" / f"{name}.{side}") for side in ("en", "de"))
        results = _translate_texts(url, sources, pair, "xml")
        outputs = _texts(results)
        intact = list(map(has_same_markup, sources, outputs)).count(True)
        print(f"{name}: {intact} of {len(sources)} well formed, with exactly their input's tags")
        print(f"{name}: {_warnings(results)}")
        if pair.target != "de":
            continue
        plain_outputs = _texts(_translate_texts(url, _untagged(sources), pair, "xml"))
        print(
            f"{name}: BLEU {bleu(_untagged(outputs), _untagged(references)):.2f} sent with tags, "
            f"{bleu(plain_outputs, _untagged(references)):.2f} without"
        )
        if name == "glossary":
            terms = tagged_terms(outputs, references)
            tagged = terms.count(True)
            print(f"{name}: {tagged} of {len(terms)} terms tagged ({tagged / len(terms):.1%})")


def _sentence_count(url: str) -> int:
    """Return how many sentences the server's models have been asked for, cached ones included."""
    with urllib.request.urlopen(f"{url}/metrics", timeout=60) as reply:
        counts = _SENTENCE_COUNT.findall(reply.read().decode())
    return int(sum(map(float, counts)))


def _translate_texts(
    url: str, texts: Sequence[str], pair: Pair, text_format: str = "text"
) -> list[dict[str, Any]]:
    return translate(
        url, [{"src": text, "format": text_format, **pair._asdict()} for text in texts]
    )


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
    return "warnings: " + (", ".join(f"{code} {n}" for code, n in counts.items()) or "none")


def _default_config(pair: Pair, text: str) -> dict[str, Any]:
    name = "-".join(pair)
    if name in real_firefox.PAIRS:
        return {"models": [{"model": str(real_firefox.model_folder(name)), "text": text}]}
    [t5_small] = json.loads((ROOT / "conf.json").read_bytes())["models"]
    return {"models": [t5_small | {"text": text}]}


def main() -> None:
    reports = {"cases": report_cases, "news": report_news_and_documents, "markup": report_markup}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--url", help="a running server, such as http://127.0.0.1:5000/translator")
    parser.add_argument("--config", type=Path, help="a server is started with this config")
    parser.add_argument("--pairs", nargs="+", default=[*real_firefox.PAIRS, "en-de"])
    parser.add_argument("--only", nargs="+", choices=reports, default=list(reports))
    options = parser.parse_args()

    def report(url: str, pair: Pair) -> None:
        for name in options.only:
            reports[name](url.rstrip("/"), options.data, pair)

    for name in options.pairs:
        pair = Pair(*name.split("-"))
        print(f"== {name}")
        if options.url:
            report(options.url, pair)
            continue
        with translator_server(options.config or _default_config(pair, "document")) as server:
            report(f"{server.url}/translator", pair)
        if "news" in options.only and not options.config:
            print(f"== {name}, raw")
            with translator_server(_default_config(pair, "raw")) as server:
                report_news(f"{server.url}/translator", options.data, pair)


if __name__ == "__main__":
    main()
