"""Times fxtranslate on the JSON list of sentences that it reads from its input.

fxtranslate_peer.py FOLDER
"""

import json
import sys
import time
from pathlib import Path

from fxtranslate import Translator

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    vocabulary = next(folder.glob("*.spm")).read_bytes()
    translator = Translator(next(folder.glob("model.*.bin")).read_bytes(), vocabulary, vocabulary)
    sentences = json.load(sys.stdin)
    translator.translate(sentences[0])
    started = time.monotonic()
    texts = [translator.translate(sentence) for sentence in sentences]
    print(json.dumps({"seconds": time.monotonic() - started, "texts": texts}))
