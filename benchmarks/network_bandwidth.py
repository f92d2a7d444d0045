"""Every distinct plane and width of the bundled suites, at a batch several times the cache, as a share of copy."""

import argparse
import sys
import tempfile
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyopencl as cl

import rig
from bandwidth import ROUNDS, Entry, copiers, default_mib
from lwstune.families import winograd
from lwstune.suite import load_suites
from lwstune.suite.built_in import built_in_workloads

# No bundled network has these widths, and they are the hardest to align.
ODD = [
    {"op": "gemm_reshape_lhs", "dtype": "f32", "shape": [784, 1153], "interleave": True},
    {"op": "gemm_reshape_lhs", "dtype": "s8", "shape": [784, 1153], "k0": 16, "transpose": True},
    {"op": "winograd_output", "dtype": "f16", "shape": [1, 56, 56, 255], "variant": "4x4_3x3", "bias": True},
]


def bundled_entries() -> Iterator[Entry]:
    for file in sorted(Path(str(resources.files("lwstune.tuning_db")), "suites").glob("*.toml")):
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, help="the size of the first input; the default is several times the cache")
    parser.add_argument("--only", default="", help="part of a case's name")
    parser.add_argument("--mode", default="normal", help="as for `lwstune tune`")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    mib = settings.mib or default_mib()
    rig.announce()
    cases: dict[tuple[str, str], Entry] = {}
    for entry in [*bundled_entries(), *ODD]:
        for group, name, form in forms(entry):
            if settings.only in f"{group} {name}":
                cases.setdefault((group, name), batched(form, mib))
    with tempfile.TemporaryDirectory() as folder:
        suite = rig.write_suite(Path(folder) / "suite.toml", list(cases.values()))
        picks, _ = rig.lwstune("tune", suite, "--db", Path(folder) / "tunings.db", "--mode", settings.mode)
        workloads = load_suites([str(suite)])

    copies, shares = copiers(mib << 20), defaultdict(dict)
    for (group, name), workload, pick in zip(cases, workloads, picks, strict=True):
        ours = rig.bind(workload)[1](pick["local_size"] and tuple(pick["local_size"]))
        ns = {key: np.median(series) for key, series in rig.interleave({"ours": ours} | copies, ROUNDS).items()}
        peak = (2 * mib << 20) / min(ns[key] for key in copies)
        shares[group][name] = share = workload.bytes_moved / ns["ours"] / peak
        print(f"{group} {name}: {share:.0%} of {peak:.0f} GB/s", file=sys.stderr)
    shares["all"] = {f"{group} {name}": share for group, named in shares.items() for name, share in named.items()}
    rows = [
        [group, len(of), f"{geometric_mean(of.values()):.0%}", f"{min(of.values()):.0%}", min(of, key=of.__getitem__)]
        for group, of in shares.items()
    ]
    print(f"First inputs of {mib} MiB.\n")
    rig.table(["kernel", "cases", "of copy, geometric mean", "lowest", "which"], rows)


if __name__ == "__main__":
    main()
