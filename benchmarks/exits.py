"""Ends programs at random moments while their variant is being built, and then shares one cache among eight.

    python benchmarks/exits.py [EXITS]

Each run has an empty cache of binaries, and a variant that an earlier run stored. The wait is from the
program's last statement until `run` has returned, beside that of runs which build nothing.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

APP = Path(__file__).parent.parent / "tests" / "layer" / "looping_app.py"
ENDING = f"""
import sys, time
sys.path.insert(0, {str(APP.parent)!r})
import looping_app
seconds, began = float(sys.argv[1]), []
def is_done(launches):
    began.extend([time.monotonic()] * (launches == 1))
    return began and time.monotonic() > began[0] + seconds
looping_app.main("blind", is_done)
print(time.monotonic(), file=sys.stderr)
"""


def main(folder, exits):
    def run(*words, **settings):
        command = sys.executable, "-m", "lwstune", "run", "--db", folder / "db", *words
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
        outputs.add(done.stdout)
        return done

    def end_after(seconds, **settings):
        for path in (cache := folder / "cache" / "lwstune" / "variants").iterdir():
            path.unlink()
        done = run("--", sys.executable, "-c", ENDING, str(seconds), XDG_CACHE_HOME=str(folder / "cache"), **settings)
        return time.monotonic() - float(done.stderr.splitlines()[0]), not any(cache.iterdir())

    outputs, dice = set(), random.Random(0)
    run("--specialize", "--", sys.executable, APP, "blind", "settled", XDG_CACHE_HOME=str(folder / "cache"))
    usual = [end_after(0.1, LWSTUNE_VARIANTS="0")[0] for _ in range(9)]
    waits, unfinished = zip(*(end_after(dice.uniform(0.05, 0.7)) for _ in range(exits)), strict=True)
    print(f"{exits} exits, {sum(unfinished)} of them before the binary was there; no crash")
    print(f"wait: median {median(waits):.2f} s, most {max(waits):.2f} s; with no build {median(usual):.2f} s")
    with ThreadPoolExecutor(8) as pool:
        shared = {"XDG_CACHE_HOME": str(folder / "shared")}
        list(pool.map(lambda _: run("--", sys.executable, "-c", ENDING, "15", **shared), range(8)))
    print("all outputs were the same" if len(outputs) == 1 else f"THE OUTPUTS DIFFER: {outputs}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 200)
