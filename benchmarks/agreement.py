"""Whether Python and the C library choose the same size, over many seeded random launches. It needs no device."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import choices

CASES, LAUNCHES = 250, 20  # for each seed, and for each case


def main(folder, count):
    os.environ["XDG_CACHE_HOME"] = str(folder)  # the verdicts are made up
    library, totals = choices.build_library(folder), Counter()
    for seed in range(-(-count // (CASES * LAUNCHES))):
        for case, launch, python, c in choices.random_answers(library, folder, seed, CASES, LAUNCHES):
            if python != c:
                print(json.dumps(case | {"launches": [launch], "python": python, "c": c}))
            totals["differ" if python != c else "left alone" if c == choices.UNCHANGED else "same size"] += 1
    print(f"{totals.total()} launches:", ", ".join(f"{totals[k]} {k}" for k in ("same size", "left alone", "differ")))
    return bool(totals["differ"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name), parser.parse_args().launches))
