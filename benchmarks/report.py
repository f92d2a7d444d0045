"""What a report of many launches costs to write, and how it responds in Chromium, which must be on the PATH.

python benchmarks/report.py [LAUNCHES ...]
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random
from statistics import median

import msgspec
from playwright.sync_api import Browser, sync_playwright

import synthetic
from lwstune.families import multiply
from lwstune.store.database import open_store
from lwstune.workload.device import DeviceId
from lwstune.workload.results import Candidate, Tuning

# With the number of sizes that a normal search tries on each: PoCL compiles for every size, and a GPU does not.
DEVICES = (
    (DeviceId("Portable Computing Language", "A CPU", 8, "3.1"), 14),
    (DeviceId("ARM Platform", "Mali-G71", 8, "r1"), 40),
    (DeviceId("NVIDIA CUDA", "A discrete GPU", 132, "580"), 160),
)
SIZES = [(2**x, 2**y, 2**z) for x in range(11) for y in range(11) for z in range(5) if x + y + z <= 10]
REPEATS = 5

# Each ends when the browser has painted the result.
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
FILTER = "const box = document.getElementById('search'); box.value = text; box.dispatchEvent(new Event('input'));"
SORT = "document.querySelector(`#head [name=${text}]`).click();"


def candidates(random: Random, count: int) -> tuple[Candidate, ...]:
    """The driver's choice, and then the winner. Two reach the final, a dozen race, and clear losers run once."""
    best_ns = random.lognormvariate(11, 1.5) + 2000
    ratios = [random.uniform(1.02, 2), 1, *sorted(1 + random.expovariate(1) for _ in range(count - 1))]

    def samples(ratio: float, number: int) -> tuple[int, ...]:
        return tuple(round(best_ns * ratio * random.uniform(0.97, 1.1)) for _ in range(number))

    return tuple(
        Candidate(size, samples(ratio, 16 if rank < 12 else 3 if ratio < 2 else 1), samples(ratio, 32 * (rank < 3)))
        for rank, (size, ratio) in enumerate(zip([None, *random.sample(SIZES, count)], ratios, strict=True))
    )


def tunings(count: int) -> Iterator[Tuning]:
    random, workload = Random(0), multiply.operation("f32", [64, 1024, 1024]).workload
    kinds = [(synthetic.tuning_for(workload, device), sizes) for device, sizes in DEVICES]
    for index in range(count):
        first, sizes = kinds[index % len(kinds)]
        tried = candidates(random, sizes)
        default_ns, time_ns = (round(median(each.final_samples)) for each in tried[:2])
        yield msgspec.structs.replace(
            first,
            config_id=f"{first.config_id}_{index // len(kinds)}",
            local_size=tried[1].local_size,
            time_ns=time_ns,
            default_time_ns=default_ns,
            yardstick_ns=round(time_ns * random.uniform(0.1, 1.1)),
            candidates=tried,
        )


def make_database(path: Path, count: int) -> None:
    with open_store(path, create=True) as store:
        store.merge(tunings(count))


def write_report(database: Path, page: Path) -> list[str]:
    """The command's wall time and peak memory, and the page's size."""
    command = [sys.executable, "-m", "lwstune", "report", "--db", str(database), "-o", str(page)]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("`lwstune report` failed")
    return [f"{seconds:.1f} s", f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB", f"{page.stat().st_size / 1e6:.1f} MB"]


def use_report(browser: Browser, file: Path) -> list[str]:
    """The median time to load, the slowest search and the slowest sort, and what the page says that it left out."""

    def milliseconds(action: str, text: str) -> float:
        script = f"const start = performance.now(); {action} {PAINTED} return performance.now() - start;"
        return float(page.evaluate(f"async (text) => {{ {script} }}", text))

    rounds = []
    for _ in range(REPEATS):
        with browser.new_page() as page:
            page.goto(file.as_uri())
            load = page.evaluate(f"async () => {{ {PAINTED} return performance.now(); }}")
            search = max(milliseconds(FILTER, text) for text in ("p", "mali 12", ""))
            sort = max(milliseconds(SORT, column) for column in ("name", "size", "time", "copy"))
            rounds.append((load, search, sort))
            left_out = page.locator("#left-out").text_content()
    return [*(f"{median(times):.0f} ms" for times in zip(*rounds, strict=True)), left_out or "Nothing"]


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("install Chromium")
    print("| Launches | Database | `report` | Peak memory | Page | Load | Search | Sort | Left out |")
    print("|---" * 9 + "|", flush=True)
    for count in map(int, sys.argv[1:] or (10_000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            database, page = Path(folder, "many.db"), Path(folder, "report.html")
            with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
                apart.submit(make_database, database, count).result()
            row = [f"{count:,}", f"{database.stat().st_size / 1e6:.0f} MB", *write_report(database, page)]
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
                row += use_report(browser, page)
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
