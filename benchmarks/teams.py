"""What a stored glossary, a rate, a quota and counting cost together, at 32 clients.

python -m benchmarks.teams SENTENCES [--rounds 6] [--seconds 6]

Two servers take turns on the same sentences: one with no keys, and one with a named key whose
requests all name a glossary. It fails if the second reaches less than 0.95 of the first's rate.
"""

import argparse
import itertools
import re
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.load import Send, closed_loop, uncached
from benchmarks.servers import ROOT, exchange, translator_server

CLIENTS = 32
TERMS = 10_000
TARGET = 0.95
KEY = {"name": "shop", "key": "secret", "requests_per_minute": 10**6, "characters_per_month": 10**9}
HEADERS = {"X-API-Key": "secret"}
# Matches a name of two words inside a sentence, such as "Silver Fox".
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+ [A-Z][a-z]+")


def glossary_terms(sentences: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the text's names, and terms that fill the glossary up.

    The others start with the text's own words, so the search has to look at each, but never match.
    """
    text = " ".join(sentences)
    names = list(Counter(_NAME.findall(text)))[:TERMS]
    words = list(Counter(re.findall(r"[a-z]+", text.lower())))
    others = (f"{word} model{number}" for number in itertools.count() for word in words)
    return names, list(itertools.islice(others, TERMS - len(names)))


def sender(keys: Mapping[str, str], headers: Mapping[str, str]) -> Send:
    def send(connection: HTTPConnection, sentences: Sequence[str]) -> list[str]:
        items = [{"src": sentence, **keys} for sentence in sentences]
        reply = exchange(connection, "POST", "/translator/translate", items, headers)
        if reply.status != 200:
            raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
        return [entry["tgt"] for entry in reply.json[0]]

    return send


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="English text, one sentence a line")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=6)
    options = parser.parse_args()
    sentences = options.sentences.read_text(encoding="utf-8").splitlines()
    names, others = glossary_terms(sentences)
    entries = "\n".join(f"{term}\t{term}" for term in names + others)
    glossary = {"name": "News", "source_lang": "en", "target_lang": "de", "entries": entries}
    config = uncached(ROOT / "conf.json")

    with (
        tempfile.TemporaryDirectory() as folder,
        translator_server(config | {"data_dir": f"{folder}/unused"}) as plain,
        translator_server(config | {"data_dir": folder, "api_keys": [KEY]}) as team,
    ):
        stored = team.call("POST", "/v2/glossaries", glossary, HEADERS).json
        sides = [
            (plain, sender({}, {})),
            (team, sender({"glossary_id": stored["glossary_id"]}, HEADERS)),
        ]
        for server, send in sides:
            closed_loop(server, sentences, CLIENTS, 0.1, send)
        ratios = []
        for number in range(options.rounds):
            # Each round has its own sentences, and the server that goes first changes.
            part = sentences[number :: options.rounds]
            rates = {
                server.port: closed_loop(server, part, CLIENTS, options.seconds, send).rate
                for server, send in (sides[::-1] if number % 2 else sides)
            }
            ratios.append(rates[team.port] / rates[plain.port])
            print(
                f"{rates[plain.port]:.1f} and {rates[team.port]:.1f} sentences/s: {ratios[-1]:.3f}"
            )
        counted = team.call("GET", "/translator/usage", headers=HEADERS).json["requests"]

    matched = sum(any(name in sentence for name in names) for sentence in sentences)
    print(
        f"{stored['entry_count']} terms, which {matched / len(sentences):.0%} of the sentences "
        f"have. {counted} requests were counted.\n"
        f"Median ratio: {statistics.median(ratios):.3f} (target: {TARGET} at least)"
    )
    sys.exit("The target was missed." if statistics.median(ratios) < TARGET else 0)


if __name__ == "__main__":
    main()
