"""Each tuned kernel as a share of the device's copy bandwidth, beside other libraries doing the same work."""

import argparse
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

import rig
from lwstune.families import reference, winograd
from lwstune.opencl.programs import compile_context
from lwstune.suite import load_suites
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload

Entry = dict[str, Any]
COPY = "kernel void copy(global const uint4 *a, global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
ROUNDS = 15
TORCH_REPEATS = 10


def cases(mib: int) -> dict[str, tuple[Entry, Entry]]:
    """Each with inputs of about `mib`, and again with a width that is no multiple of the vector."""
    found = {}

    def add(name: str, entry: Entry, *odd_axes: int) -> None:
        shapes = {
            key: [n - (i in odd_axes and n > 1) for i, n in enumerate(entry[key])]
            for key in ("shape", "other_shape")
            if key in entry
        }
        found[name] = entry, entry | shapes

    for dtype, size in [("f32", 4), ("f16", 2), ("u8", 1), ("qasymm8", 1)]:
        add(f"multiply {dtype}", {"op": "pixelwise_mul", "dtype": dtype, "shape": [mib // 4, 1024, 4096 // size]}, 2)
    n = mib // 3
    add(
        "multiply f32 per channel",
        {"op": "pixelwise_mul", "dtype": "f32", "shape": [n, 56, 56, 256], "other_shape": [n, 1, 1, 256]},
        3,
    )
    for dtype, k0 in [("f32", 4), ("f16", 8), ("s8", 16)]:
        for transpose in (False, True):
            entry = {
                "op": "gemm_reshape_lhs",
                "dtype": dtype,
                "shape": [mib * 64, 1024 * k0],
                "k0": k0,
                "transpose": transpose,
            }
            add(f"reshape {dtype} 4x{k0}{' transposed' * transpose}", entry, 1)
    for layout in ("nhwc", "nchw"):
        for dtype, size in [("f32", 4), ("f16", 2)]:
            n = mib * 4 // size // 7
            shape, width = ([n, 56, 56, 256], 2) if layout == "nhwc" else ([n, 256, 56, 56], 3)
            entry = {
                "op": "winograd_output",
                "dtype": dtype,
                "shape": shape,
                "layout": layout,
                "bias": True,
                "activation": "relu",
            }
            add(f"Winograd {layout.upper()} {dtype}", entry, width)
    return found


def default_mib() -> int:
    return 384 if rig.on_gpu() else max(48, 3 * rig.queue().device.global_mem_cache_size >> 20)


def copiers(nbytes: int) -> dict[str, rig.Launcher]:
    """The driver's copy and a plain kernel; the faster is the yardstick."""
    queue = rig.queue()
    a, b = (cl_array.empty(queue, nbytes, np.uint8).fill(7).data for _ in range(2))
    kernel = compile_context(queue.context).kernel(COPY, (), "copy")
    return {
        "copy": lambda: cl.enqueue_copy(queue, b, a),
        "copy kernel": lambda: kernel(queue, (nbytes // 16,), (256,), a, b),
    }


def wall_ns(work: Callable[[], object], finish: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter_ns()
        for _ in range(repeats):
            work()
        finish()
        return (time.perf_counter_ns() - start) / repeats

    return median([once() for _ in range(4)][1:])


def numpy_work(entry: Entry, a: Any, b: Any, *rest: Any) -> Callable[[], object] | None:
    if entry["op"] == "gemm_reshape_lhs":
        return lambda: reference.reshape_lhs(a, 4, entry["k0"], 2, entry["transpose"], False)
    if entry["op"] == "winograd_output":
        bias = rest[0] if entry["layout"] == "nhwc" else rest[0][:, None, None]
        return lambda: np.maximum(
            reference.winograd_output(a, b.shape, "4x4_3x3", entry["layout"], np.float32) + bias, 0
        ).astype(a.dtype, copy=False)
    if entry["dtype"] == "qasymm8":
        return lambda: np.clip(
            np.rint((a - np.float32(3)) * (b - np.float32(5)) * np.float32(0.01) + 7), 0, 255
        ).astype(np.uint8)
    if entry["dtype"] == "u8":
        return lambda: np.minimum(np.multiply(a, b, dtype=np.uint16), 255, out=rest[0], casting="unsafe")
    return lambda: np.multiply(a, b, out=rest[0])


def torch_ns(entry: Entry, workload: Workload) -> float | None:
    """PyTorch's time on an NVIDIA GPU, for the same result composed from its own operators."""
    if not (find_spec("torch") and "NVIDIA" in rig.queue().device.name):
        return None
    import torch

    a, b, *rest = (
        torch.empty(memory.shape, dtype=getattr(torch, DTYPES[memory.dtype].numpy), device="cuda").random_(100)
        for memory in workload.memories
    )

    def reshape() -> object:
        k0 = entry.get("k0", 4)
        overhang = -a.shape[-1] % k0, -a.shape[-2] % 8
        padded = torch.nn.functional.pad(a, (0, overhang[0], 0, overhang[1])) if any(overhang) else a
        order = [(1, 2, 4), (2, 1, 4), (1, 4, 2), (4, 1, 2)][entry.get("interleave", 0) + 2 * entry.get("transpose", 0)]
        return padded.view(-1, 2, 4, padded.shape[-1] // k0, k0).permute(0, 3, *order).contiguous()

    def quantized() -> object:
        return torch.addcmul(zero, a.float().sub_(3), b.float().sub_(5), value=0.01).round_().clamp_(0, 255).byte()

    def transform() -> object:
        tiles = (matrix @ a.flatten(2)).view(len(a), tile_h, tile_w, -(-height // tile_h), -(-width // tile_w), -1)
        order, axis = ((0, 3, 1, 4, 2, 5), 1) if layout == "nhwc" else ((0, 5, 3, 1, 4, 2), 2)
        planes = tiles.add_(rest[0]).relu_().permute(order).flatten(axis, axis + 1).flatten(axis + 1, axis + 2)
        return planes.narrow(axis, 0, height).narrow(axis + 1, 0, width).contiguous()

    zero, work = torch.tensor(7.0, device="cuda"), lambda: torch.mul(a, b, out=rest[0])
    if entry["op"] == "winograd_output":
        tile_w, tile_h, kernel_w, kernel_h, _ = winograd.VARIANTS[entry.get("variant", "4x4_3x3")]
        _, height, width, _ = winograd.as_nhwc(b.shape, layout := entry["layout"])
        factors = reference.output_matrix(tile_h, kernel_h), reference.output_matrix(tile_w, kernel_w)
        matrix, work = torch.from_numpy(np.kron(*factors)).to(a), transform
    elif entry["op"] == "gemm_reshape_lhs" or entry["dtype"] == "qasymm8":
        work = quantized if entry["op"] == "pixelwise_mul" else reshape
    return wall_ns(work, torch.cuda.synchronize, TORCH_REPEATS)


def rivals(entry: Entry, workload: Workload) -> dict[str, float]:
    """Times in ns. pyopencl.array's and PyTorch's u8 wraps, which is less work than our saturating."""
    queue, times = rig.queue(), {}
    if entry["op"] == "pixelwise_mul" and entry["dtype"] in ("f32", "u8") and "other_shape" not in entry:
        a, b, out = (
            cl_array.Array(queue, m.shape, DTYPES[m.dtype].numpy, data=rig.device_buffer(m)) for m in workload.memories
        )
        # What `a * b` launches, without its allocation.
        times["pyopencl.array"] = wall_ns(
            lambda: cl_array.Array._elwise_multiply(out, a, b), queue.finish, 20 if rig.on_gpu() else 1
        )
    if not rig.on_gpu():
        times["NumPy"] = wall_ns(numpy_work(entry, *map(rig.host_array, workload.memories)), lambda: None, 1)
    elif ns := torch_ns(entry, workload):
        times["PyTorch"] = ns
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, help="the size of each input; the default is several times the cache")
    parser.add_argument("--only", default="", help="part of a case's name")
    settings = parser.parse_args()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    mib = settings.mib or default_mib()
    rig.announce()
    chosen = {name: pair for name, pair in cases(mib).items() if settings.only in name}
    with tempfile.TemporaryDirectory() as folder:
        suite = rig.write_suite(Path(folder) / "suite.toml", [entry for pair in chosen.values() for entry in pair])
        picks, _ = rig.lwstune("tune", suite, "--db", Path(folder) / "tunings.db")
        tuned = iter(zip(load_suites([str(suite)]), map(rig.config_of, picks), strict=True))
    copies, rows, peaks = copiers(mib << 20), [], []
    others = ["pyopencl.array", "PyTorch" if rig.on_gpu() else "NumPy"]
    for name, (entry, _) in chosen.items():
        (even, even_size), (odd, odd_size) = next(tuned), next(tuned)
        launchers = {"even": rig.bind(even)[1](even_size), "odd": rig.bind(odd)[1](odd_size)}
        ns = {key: float(np.median(series)) for key, series in rig.interleave(launchers | copies, ROUNDS).items()}
        peaks.append(peak := (2 * mib << 20) / min(ns[key] for key in copies))
        rate, odd_rate = even.bytes_moved / ns["even"], odd.bytes_moved / ns["odd"]
        ours = wall_ns(launchers["even"], rig.queue().finish, 20 if rig.on_gpu() else 1)  # timed as the rivals are
        theirs = rivals(entry, even)
        ahead = [f"{theirs[other] / ours:.2f}x" if other in theirs else "-" for other in others]
        rows.append(
            [
                name,
                f"{rate:.1f}" if rate < 100 else f"{rate:.0f}",
                f"{rate / peak:.0%}",
                f"{odd_rate / rate:.0%}",
                *ahead,
            ]
        )
        print(*rows[-1], file=sys.stderr)
    print(f"Inputs of {mib} MiB. Copy bandwidth: {median(peaks):.1f} GB/s, read plus written.\n")
    rig.table(["kernel", "GB/s", "of copy", "odd width keeps", *(f"speed over {other}" for other in others)], rows)


if __name__ == "__main__":
    main()
