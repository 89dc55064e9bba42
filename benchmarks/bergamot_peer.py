"""Times Bergamot, the engine that Firefox's models were made for. It runs on Python 3.10.

bergamot_peer.py FOLDER WORKERS

Each line of its input is a JSON list of calls, and a call is a list of texts. It makes the calls
in turn, and answers with a line of JSON that has the seconds, the translations and their tokens.
"""

import importlib
import json
import sys
import sysconfig
import time
from pathlib import Path


def settings(folder: Path) -> str:
    """These are Firefox's own. JSON is a kind of YAML."""
    (weights,), (vocabulary,), (shortlist,) = map(folder.glob, ("model.*", "vocab.*", "lex.*"))
    return json.dumps(
        {
            "models": [str(weights)],
            "vocabs": [str(vocabulary)] * 2,
            "shortlist": [str(shortlist), False],
            "beam-size": 1,
            "mini-batch-words": 1024,
            "max-length-break": 128,
            "max-length-factor": 2,
            "skip-cost": True,
            "gemm-precision": "int8shiftAlphaAll",
            "alignment": "soft",
            "ssplit-mode": "paragraph",
        }
    )


def main() -> None:
    # To import the package would download a list of models, so take only its compiled module.
    sys.path.append(str(Path(sysconfig.get_path("platlib"), "bergamot")))
    bergamot = importlib.import_module("_bergamot")
    service = bergamot.Service(bergamot.ServiceConfig(numWorkers=int(sys.argv[2])))
    model = service.modelFromConfig(settings(Path(sys.argv[1])))
    options = bergamot.ResponseOptions(alignment=False, qualityScores=False, HTML=False)
    for line in sys.stdin:
        calls = json.loads(line)
        started = time.monotonic()
        targets = [
            response.target
            for call in calls
            for response in service.translate(model, bergamot.VectorString(call), options)
        ]
        seconds = time.monotonic() - started
        # Its "words" are tokens.
        tokens = sum(each.numWords(n) for each in targets for n in range(each.numSentences()))
        print(json.dumps([seconds, [each.text for each in targets], tokens]), flush=True)


if __name__ == "__main__":
    main()
