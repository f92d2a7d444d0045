"""Seeded kernels that are right at one size only, and slowest there, tuned on data that hide it."""

import json
import random
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest

from lwstune import Kernel
from lwstune.opencl.programs import compile_context
from lwstune.suite import load_suites
from support import on, tune, write_suite

SEEDS = [0, 1]
STARTS = ["random", "zero", "constant", "already correct"]
# Each sets `at`, where to write, and `value`. With the guards, a wrong size is wrong and never crashes.
FLAWS = [
    "int at = lid < TILE ? group * TILE + lid : n; T value = a[min(at, n - 1)];",
    "int at = i; T value = a[(group * TILE + lid) % n];",
    "local T t[TILE]; if (lid < TILE) t[lid] = a[min(i, n - 1)]; barrier(CLK_LOCAL_MEM_FENCE);"
    "int at = i; T value = t[TILE - 1 - lid % TILE];",
    "int at = i; T value = a[min(i, n - 1)] - a[i - lid];",
    "int at = i - lid + (lid + 1) % TILE; T value = a[min(i, n - 1)];",
]
STORES = ["o[at] = value;", "o[at] = value * scale;", "if (mask[at]) o[at] = value;", "o[at] = max(o[at], value);"]
APP = """
import json, sys
import numpy as np, pyopencl as cl, pyopencl.array as cl_array
queue = cl.CommandQueue(cl.create_some_context(False))
kernel = cl.Program(queue.context, open("k.cl").read()).build().k
for files, n, scale, tile in json.loads(sys.argv[1]):
    arrays = [cl_array.to_device(queue, np.load(file)) for file in files]
    kernel(queue, (n,), (tile,), *(array.data for array in arrays), np.float32(scale), np.int32(n)).wait()
"""


@dataclass(frozen=True)
class Case:
    source: str
    tile: int
    dtype: type

    def inputs(self, queue, start, n):
        """a, mask and o, then scale."""
        generator = np.random.default_rng(n)
        if start in ("zero", "constant"):
            level = 0 if start == "zero" else 3
            return [np.full(n, level, self.dtype) for _ in range(3)], float(level)
        a, mask, o = (generator.uniform(0, top, n).astype(self.dtype) for top in (1000, 3, 1000))
        return [a, mask, o if start == "random" else self.right_output(queue, [a, mask, o], 2.0)], 2.0

    def right_output(self, queue, arrays, scale):
        a, mask, o = on(queue, *arrays)
        kernel = compile_context(queue.context).kernel(self.source, (), "k")
        kernel(queue, o.shape, (self.tile,), a.data, mask.data, o.data, np.float32(scale), np.int32(o.size))
        return o.get()


def make_case(seed):
    draw = random.Random(seed)
    tile, dtype = draw.choice([8, 16, 32]), draw.choice([np.float32, np.int32])
    source = f"""
        #define TILE {tile}
        typedef {"float" if dtype is np.float32 else "int"} T;
        kernel void k(global const T *a, global const T *mask, global T *o, float scale, int n) {{
            int i = get_global_id(0), lid = get_local_id(0), group = get_group_id(0);
            for (volatile int turn = 0; turn < (get_local_size(0) == TILE ? 200 : 0); turn++) {{}}
            {draw.choice(FLAWS)}
            if (at < n) {{ {draw.choice(STORES)} }}
        }}"""
    return Case("\n".join(line.strip() for line in source.splitlines()), tile, dtype)


def saved(folder, arrays):
    files = [f"{name}{arrays[0].size}.npy" for name in ("a", "mask", "o")]
    for file, array in zip(files, arrays, strict=True):
        np.save(folder / file, array)
    return files


@pytest.mark.parametrize("door", ["suite", "Kernel", "recording"])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_wrong_size_is_served(session, store, queue, cli, tmp_path, seed, door):
    case = make_case(seed)
    kernel = Kernel(queue.context, case.source, "k", guarded=True, local_size=(case.tile,))
    launches = {n: case.inputs(queue, start, n) for n, start in zip((512, 768, 1024, 1280), STARTS, strict=True)}
    if door == "recording":
        (tmp_path / "k.cl").write_text(case.source)
        calls = [(saved(tmp_path, arrays), n, scale, case.tile) for n, (arrays, scale) in launches.items()]
        cli("record", "-o", "recording", "--", sys.executable, "-c", APP, json.dumps(calls))
        recorded = load_suites([str(tmp_path / "recording")])
        tune(session, store, [replace(each, guarded=True, override=True) for each in recorded], mode="rapid")
    for n, (arrays, scale) in launches.items():
        if door == "Kernel":
            kernel.tune(queue, (n,), *on(queue, *arrays), scale, n, mode="rapid")
        elif door == "suite":
            buffers = "".join(f'{{ file = "{file}" }}, ' for file in saved(tmp_path, arrays))
            scalars = f'{{ dtype = "f32", value = {scale} }}, {{ dtype = "s32", value = {n} }}'
            entry = f"global_size = [{n}]\nlocal_size = [{case.tile}]\nguarded = true\nargs = [{buffers}{scalars}]"
            tune(session, store, write_suite(tmp_path, case.source, entry), mode="rapid")

    tunings = list(store.tunings(full=True))
    assert len(tunings) == len(STARTS)
    for tuning in tunings:  # the check itself kept the faster sizes out
        assert not tuning.kept_because and any(each.status == "wrong_output" for each in tuning.candidates)
    kernel.tunings.refresh()
    for n in (*launches, 96, 4096):
        arrays, scale = case.inputs(queue, "random", n)
        args = *on(queue, *arrays), scale, n
        assert (kernel.lookup(queue, (n,), *args).status == "exact") == (n in launches)
        kernel(queue, (n,), *args)
        np.testing.assert_array_equal(args[2].get(), case.right_output(queue, arrays, scale))
