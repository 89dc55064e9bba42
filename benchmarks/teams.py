"""What a stored glossary, a rate, a quota and counting cost together, at 32 clients.

python -m benchmarks.teams SENTENCES [--terms TSV] [--rounds 8]

Two servers take turns on the same sentences: one with no keys, and one with a named key whose
requests all name a glossary. It fails if the second reaches less than 0.95 of the first's rate.
"""

import argparse
import contextlib
import itertools
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.load import uncached
from benchmarks.servers import ROOT, Server, exchange, translator_server

CLIENTS = 32
TERMS = 10_000
TARGET = 0.95
KEY = {"name": "shop", "key": "secret", "requests_per_minute": 10**6, "characters_per_month": 10**9}
HEADERS = {"X-API-Key": "secret"}
# Matches a name of two words inside a sentence, such as "Silver Fox".
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+ [A-Z][a-z]+")


def filled_up(terms: Mapping[str, str], text: str) -> dict[str, str]:
    """The added terms start with the text's words, so the search tries them, but none matches."""
    words = Counter(re.findall(r"[a-z]+", text.lower()))
    others = (f"{word} model{number}" for number in itertools.count() for word in words)
    return {
        **terms,
        **dict.fromkeys(itertools.islice(others, max(0, TERMS - len(terms))), "Modell"),
    }


def seconds_for(server: Server, sentences: Sequence[str], keys: Mapping[str, str]) -> float:
    """Each client sends one sentence at a time, until none is left."""
    waiting = iter(sentences)

    def client(_: int) -> None:
        with contextlib.closing(server.connect()) as connection:
            for sentence in waiting:
                item = {"src": sentence, **keys}
                reply = exchange(connection, "POST", "/translator/translate", [item], HEADERS)
                if reply.status != 200:
                    raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")

    started = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="English text, one sentence a line")
    parser.add_argument("--terms", type=Path, help="a TSV file; by default, the text's names stay")
    parser.add_argument("--rounds", type=int, default=8, help="the sentences are spread over these")
    options = parser.parse_args()
    text = options.sentences.read_text(encoding="utf-8")
    sentences = text.splitlines()
    if options.terms:
        rows = options.terms.read_text(encoding="utf-8").splitlines()
        terms = dict(row.split("\t") for row in rows)
    else:
        terms = {name: name for name in _NAME.findall(text)}
    entries = "\n".join(map("\t".join, filled_up(terms, text).items()))
    glossary = {"name": "News", "source_lang": "en", "target_lang": "de", "entries": entries}
    config = uncached(ROOT / "conf.json")

    with (
        tempfile.TemporaryDirectory() as folder,
        translator_server(config | {"data_dir": f"{folder}/unused"}) as plain,
        translator_server(config | {"data_dir": folder, "api_keys": [KEY]}) as team,
    ):
        stored = team.call("POST", "/v2/glossaries", glossary, HEADERS).json
        sides = [(plain, {}), (team, {"glossary_id": stored["glossary_id"]})]
        for server, keys in sides:
            seconds_for(server, sentences[:CLIENTS], keys)
        ratios = []
        for number in range(options.rounds):
            part = sentences[number :: options.rounds]
            rates = {
                server.port: len(part) / seconds_for(server, part, keys)
                for server, keys in (sides[::-1] if number % 2 else sides)
            }
            ratios.append(rates[team.port] / rates[plain.port])
            print(
                f"{rates[plain.port]:.1f} and {rates[team.port]:.1f} sentences/s: {ratios[-1]:.3f}"
            )
        counted = team.call("GET", "/translator/usage", headers=HEADERS).json["requests"]

    matched = sum(any(term in sentence for term in terms) for sentence in sentences)
    print(
        f"{stored['entry_count']} terms, which {matched / len(sentences):.0%} of the sentences "
        f"have. {counted} requests were counted.\n"
        f"Median ratio: {statistics.median(ratios):.3f} (target: {TARGET} at least)"
    )
    sys.exit("The target was missed." if statistics.median(ratios) < TARGET else 0)


if __name__ == "__main__":
    main()
