"""Runs the drills against real servers on loopback, and fails if one misses its limit. Linux only.

python -m benchmarks.drills SENTENCES [DRILL ...]
"""

import argparse
import sys
from pathlib import Path

from benchmarks.drills import callers, costly, results, stress, stuck_models
from benchmarks.drills.watch import Drill, allow_many_files

GROUPS: dict[str, dict[str, Drill]] = {
    "stress": stress.DRILLS,
    "costly": costly.DRILLS,
    "callers": callers.DRILLS,
    "models": stuck_models.DRILLS,
    "results": results.DRILLS,
}


def main() -> None:
    drills = {name: drill for group in GROUPS.values() for name, drill in group.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument(
        "drills", nargs="*", help=f"groups ({', '.join(GROUPS)}) or any of {', '.join(drills)}"
    )
    options = parser.parse_args()
    names = [name for given in options.drills or GROUPS for name in GROUPS.get(given, [given])]
    if unknown := set(names) - drills.keys():
        parser.error(f"there is no drill {min(unknown)}")
    lines = options.sentences.read_text(encoding="utf-8").splitlines()
    allow_many_files()
    failed = []
    for name in names:
        for outcome in drills[name](lines):
            verdict = f" FAILED: {', '.join(outcome.misses)}" if outcome.misses else ""
            print(f"{name}: {outcome.text}{verdict}", flush=True)
            if outcome.misses:
                failed.append(name)
    sys.exit(f"Failed: {', '.join(dict.fromkeys(failed))}" if failed else 0)


if __name__ == "__main__":
    main()
