"""How soon a streamed document starts to arrive, and whether it equals the plain reply."""

import argparse
import json
import time
from contextlib import closing
from pathlib import Path

from benchmarks.load import uncached
from benchmarks.servers import ROOT, Server, translator_server


def streamed(server: Server, text: str) -> tuple[list[float], str]:
    """The seconds at which each piece came, and their text."""
    arrivals, pieces, started = [], [], time.monotonic()
    with closing(server.connect()) as connection:
        connection.request("POST", "/translator/translate/stream", json.dumps({"src": text}))
        for line in connection.getresponse():
            if line.strip():
                arrivals.append(time.monotonic() - started)
                pieces.append(json.loads(line.removeprefix(b"data: "))["tgt"])
    return arrivals, "".join(pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("--documents", type=int, default=3, help="each has 200 lines")
    parser.add_argument("--compute-type", default="int8")
    parser.add_argument("--compare", action="store_true", help="also call the plain route")
    args = parser.parse_args()
    lines = args.sentences.read_text(encoding="utf-8").splitlines()
    with translator_server(uncached(ROOT / "conf.json", compute_type=args.compute_type)) as server:
        for start in range(0, 200 * args.documents, 200):
            text = "\n".join(lines[start : start + 200])
            arrivals, joined = streamed(server, text)
            first, last = arrivals[0], arrivals[-1]
            print(
                f"{len(arrivals)} pieces: first {first:.2f} s of {last:.2f} s, {first / last:.1%}"
            )
            if args.compare:
                plain = server.call("POST", "/translator/translate", {"src": text}).json[0][0]
                print("equal to the plain reply:", joined == plain["tgt"])


if __name__ == "__main__":
    main()
