"""Times `translate` when it has nothing to translate, on 10,000 strings in five languages.

    python -m benchmarks.second_run [json] [po] [xcstrings]

The translations are made up, and the first run adopts them, so no model is needed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

LANGUAGES = ("de", "fr", "es", "it", "pt")
STRINGS = {f"screen{n // 20}.label{n}": f"Open the report number {n}" for n in range(10_000)}


def _json(language: str) -> str:
    return json.dumps({key: f"{text} {language}" for key, text in STRINGS.items()}, indent=2)


def _po(language: str) -> str:
    header = f'msgid ""\nmsgstr "Language: {language}\\n"\n\n'
    entry = (
        '#: app.py:1\nmsgid "{0}"\nmsgstr "{0} {1}"\n\n'
        if language
        else 'msgid "{}"\nmsgstr ""\n\n'
    )
    return header + "".join(entry.format(text, language) for text in STRINGS.values())


def _xcstrings() -> str:
    def localizations(text: str) -> Mapping[str, object]:
        units = {each: {"state": "translated", "value": f"{text} {each}"} for each in LANGUAGES}
        return {"localizations": {each: {"stringUnit": unit} for each, unit in units.items()}}

    strings = {text: localizations(text) for text in STRINGS.values()}
    return json.dumps({"sourceLanguage": "en", "strings": strings, "version": "1.0"}, indent=2)


def _seconds(folder: Path, *arguments: str) -> float:
    started = time.monotonic()
    command = [sys.executable, "-m", "translator_server", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.monotonic() - started


def measure(kind: str, folder: Path) -> None:
    source, output = f"en.{kind}", f"{{lang}}.{kind}"
    if kind == "xcstrings":
        output = source
        (folder / source).write_text(_xcstrings())
    else:
        for language in ("", *LANGUAGES):
            text = _json(language) if kind == "json" else _po(language)
            (folder / f"{language or 'en'}.{kind}").write_text(text)
    command = "translate", source, "--target", ",".join(LANGUAGES), "-o", output
    figures = {
        "start-up": _seconds(folder, "--version"),
        "no lock yet": _seconds(folder, *command),
        "nothing to do": _seconds(folder, *command),
        "--check": _seconds(folder, *command, "--check"),
    }
    for language in LANGUAGES:
        path = folder / output.format(lang=language)
        path.write_text(path.read_text().replace(f"number 7 {language}", "A correction"))
    figures["--check after a correction in each"] = _seconds(folder, *command, "--check")
    print(kind, *(f"{name}: {seconds:.1f} s" for name, seconds in figures.items()), sep=" | ")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("json", "po", "xcstrings"):
        with tempfile.TemporaryDirectory() as temporary:
            measure(name, Path(temporary))
