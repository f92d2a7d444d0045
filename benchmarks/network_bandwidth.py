"""Every distinct plane and width of the bundled suites, at a batch several times the cache, as a share of copy."""

import argparse
import sys
import tempfile
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyopencl as cl

import rig
from bandwidth import ROUNDS, TORCH_REPEATS, Entry, copiers, default_mib, torch_ns, wall_ns
from lwstune import Tunings
from lwstune.families import winograd
from lwstune.suite import load_suites
from lwstune.suite.built_in import built_in_workloads

HELD_OUT = Path(__file__).with_name("held_out.toml")
# No bundled network has these widths, and they are the hardest to align.
ODD = [
    {"op": "gemm_reshape_lhs", "dtype": "f32", "shape": [784, 1153], "interleave": True},
    {"op": "gemm_reshape_lhs", "dtype": "s8", "shape": [784, 1153], "k0": 16, "transpose": True},
    {"op": "winograd_output", "dtype": "f16", "shape": [1, 56, 56, 255], "variant": "4x4_3x3", "bias": True},
]


def entries_of(files: Iterable[Path]) -> Iterator[Entry]:
    for file in files:
        for entry in tomllib.loads(file.read_text())["workload"]:
            for shape in entry.pop("shapes", None) or [entry["shape"]]:
                yield entry | {"shape": shape}


def forms(entry: Entry) -> Iterator[tuple[str, str, Entry]]:
    """A group, what tells the case from others in it, and the entry. A Winograd plane comes in each layout and type."""
    if entry["op"] != "winograd_output":
        yield f"{entry['op']} {entry['dtype']}", f"width {entry['shape'][-1]}", entry
        return
    batches, height, width, channels = entry["shape"]
    for layout in winograd.VARIANTS[entry["variant"]].layouts:
        shape = entry["shape"] if layout == "nhwc" else [batches, channels, height, width]
        name = f"{height}x{width} {entry['variant']}" + ", odd channels" * (channels % 2)
        for dtype in ("f32", "f16"):
            yield f"winograd {layout} {dtype}", name, entry | {"shape": shape, "layout": layout, "dtype": dtype}


def batched(entry: Entry, mib: int) -> Entry:
    """With as large a batch as makes its first input about `mib`."""
    count = max(1, round((mib << 20) / built_in_workloads(entry)[0].memories[0].nbytes))
    shape = entry["shape"]
    return entry | {"shape": [count, *shape[1:]] if entry["op"] == "winograd_output" else [count, *shape]}


def chosen_cases(held_out: bool, only: str, mib: int) -> dict[tuple[str, str], Entry]:
    cases: dict[tuple[str, str], Entry] = {}
    bundled = sorted(Path(str(resources.files("lwstune.tuning_db")), "suites").glob("*.toml"))
    for entry in entries_of([HELD_OUT]) if held_out else [*entries_of(bundled), *ODD]:
        for group, name, form in forms(entry):
            if only in f"{group} {name}":
                cases.setdefault((group, name), batched(form, mib))
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, help="the size of the first input; the default is several times the cache")
    parser.add_argument("--only", default="", help="part of a case's name")
    parser.add_argument("--mode", default="normal", help="as for `lwstune tune`")
    parser.add_argument("--held-out", action="store_true", help="take the shapes of two other networks instead")
    parser.add_argument("--db", type=Path, help="keep the tunings here, so that another run only measures")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    mib = settings.mib or default_mib()
    rig.announce()
    cases = chosen_cases(settings.held_out, settings.only, mib)
    with tempfile.TemporaryDirectory() as folder:
        suite = rig.write_suite(Path(folder) / "suite.toml", list(cases.values()))
        database = settings.db or Path(folder) / "tunings.db"
        picks, _ = rig.lwstune("tune", suite, "--db", database, "--mode", settings.mode)
        workloads = load_suites([str(suite)])
        empty = Tunings(Path(folder) / "absent.db")

    copies, groups = copiers(mib << 20), defaultdict(dict)
    for ((group, name), entry), workload, pick in zip(cases.items(), workloads, picks, strict=True):
        kernel, at = rig.bind(workload)
        ours = {"tuned": at(rig.config_of(pick)), "untuned": at(rig.guessed(workload, kernel, empty))}
        ns = {key: np.median(series) for key, series in rig.interleave(ours | copies, ROUNDS).items()}
        peak = (2 * mib << 20) / min(ns[key] for key in copies)
        tuned, untuned = (workload.bytes_moved / ns[key] / peak for key in ours)
        theirs = torch_ns(entry, workload)
        ahead = theirs and theirs / wall_ns(ours["tuned"], rig.queue().finish, TORCH_REPEATS)  # timed as PyTorch is
        groups[group][name] = tuned, untuned, ahead
        others = f"untuned {untuned:.0%}" + (f"; {ahead:.2f}x PyTorch's speed" if ahead else "")
        print(f"{group} {name}: {tuned:.1%} of {peak:.0f} GB/s at {rig.config_of(pick)}; {others}", file=sys.stderr)
    groups["all"] = {f"{group} {name}": case for group, named in groups.items() for name, case in named.items()}
    rows = []
    for group, named in groups.items():
        tuned, untuned, ahead = zip(*named.values(), strict=True)
        shares = [f"{summary(each):.1%}" for each in (tuned, untuned) for summary in (geometric_mean, min)]
        over_torch = f"{geometric_mean(ahead):.2f}x, at least {min(ahead):.2f}x" if all(ahead) else "-"
        rows.append(
            [group, len(named), *shares[:2], min(named, key=lambda name: named[name][0]), *shares[2:], over_torch]
        )
    print(f"First inputs of {mib} MiB. Shares are of copy, in geometric mean.\n")
    rig.table(["kernel", "cases", "tuned", "lowest", "which", "untuned", "lowest", "speed over PyTorch"], rows)


if __name__ == "__main__":
    main()
