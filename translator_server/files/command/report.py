"""What the `translate` command says on standard error, and what `--check` lists."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from translator_server.files.records import Change
from translator_server.messages import FileWarning

# The summary has each kind of change in these words and this order, after a run and after a check.
_WORDS = {
    "new": ("new", "missing"),
    "changed": ("translated anew", "stale"),
    "moved": ("moved", "to move"),
    "removed": ("removed", "to remove"),
    "copied": ("copied", "to copy"),
    "kept": ("left as a person wrote",) * 2,
    "replaced": ("put aside in the lock",) * 2,
    "orphaned": ("without a source",) * 2,
    "failed": ("failed",) * 2,
}


class Report:
    def __init__(self, is_check: bool) -> None:
        self._is_check = is_check
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.failures = 0
        self.is_up_to_date = True

    def add(self, language: str, output: Path | None, changes: Iterable[Change]) -> None:
        counts = self._counts[language]
        for change in changes:
            counts[change.kind] += 1
            place = f"{output}: {change.key}" if change.key else str(output)
            if change.kind == "replaced":
                say(f'replaced: {place}: the lock keeps what a person wrote, "{change.text}"')
            elif change.kind == "orphaned":
                say(f"left: {place} is no longer in the source, but may be a person's work.")
            elif self._is_check and change.alters_output:
                self.is_up_to_date = False
                print(_printable(f"{_WORDS[change.kind][1]}: {place} ({language})"))

    def fail(self, language: str) -> None:
        self._counts[language]["failed"] += 1
        self.failures += 1

    def summarise(self) -> None:
        for language, counts in self._counts.items():
            parts = [
                f"{counts[k]} {words[self._is_check]}" for k, words in _WORDS.items() if counts[k]
            ]
            is_idle = set(counts) <= {"kept", "orphaned"}
            say(f"{language}: {', '.join(['up to date'] * is_idle + parts)}")


def warn(warning: FileWarning, name: str, target: str | None) -> None:
    place = f"{name} ({target})" if target else name
    if warning.member:
        place += f", {warning.member}"
    if warning.line:
        place += f", line {warning.line}"
    if warning.text:
        place += f', "{warning.text}"'
    say(f"warning ({warning.code}): {place}: {warning.message}")


def say(line: str) -> None:
    print(_printable(line), file=sys.stderr)


def _printable(line: str) -> str:
    """Drop control characters, with which a file's text could send commands to the terminal."""
    return "".join(filter(str.isprintable, " ".join(line.split())))
