"""Tune a matrix product's tile size and work per item, then launch the winner."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune import Kernel

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
matmul = Kernel(
    context,
    Path(__file__).with_name("matmul.cl").read_text(),
    "matmul",
    parameters={"TILE": [8, 16, 32], "WPT": [1, 4]},
    default={"TILE": 16, "WPT": 1},
    restrictions=["TILE % WPT == 0"],
    local_size=("TILE", "TILE // WPT"),
)
n = 100
a, b = (cl_array.to_device(queue, values) for values in np.random.default_rng(0).random((2, n, n), np.float32))
c = cl_array.zeros_like(a)
size = (f"round_up({n}, TILE)", f"round_up({n}, TILE) // WPT")

hit = matmul.tune(queue, size, a, b, c, n)
matmul(queue, size, a, b, c, n)
np.testing.assert_allclose(c.get(), a.get() @ b.get(), rtol=1e-4)
print(f"{hit.parameters} at {hit.local_size}: {hit.default_time_ns / hit.time_ns:.2f}x the default's speed")
