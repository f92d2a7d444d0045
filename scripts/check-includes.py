"""Fails if a C file includes one from a folder above its own, or if the files of one folder form a cycle."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# From the top down. A new folder must be listed here.
FOLDERS = ["agent", "entry", "record", "learn", "serve", "tracking", "key", "common"]
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]*)"')


def problems(tuner: Path) -> list[str]:
    found = []
    uses: dict[str, set[str]] = {}  # a .c file and its header count as one
    for path in sorted(path for part in ("agent", "layer", "common") for path in tuner.glob(f"{part}/**/*.[ch]")):
        folder = path.parent.name
        if folder not in FOLDERS:
            found.append(f"{path}: give its folder a place in FOLDERS of {Path(__file__).name}")
            continue
        unit = f"{folder}/{path.stem}"
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if match := INCLUDE.match(line):
                target = Path(match[1])
                if str(target.parent) not in FOLDERS[FOLDERS.index(folder) :]:
                    allowed = ", ".join(f"{name}/" for name in FOLDERS[FOLDERS.index(folder) :])
                    found.append(f"{path}:{number}: includes {target}, but may include only from {allowed}")
                uses.setdefault(unit, set()).update({str(target.with_suffix(""))} - {unit})
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        found.append(f"these include one another: {' -> '.join(reversed(error.args[1]))}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or 0)
