"""Your own kernel from Python: tune it once, then call it."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune import Kernel

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
image = np.random.default_rng(0).random((600, 800), np.float32)
source, result = cl_array.to_device(queue, image), cl_array.empty(queue, (800, 600), np.float32)

transpose = Kernel(context, Path(__file__).with_name("transpose.cl").read_text(), "transpose", guarded=True)
hit = transpose.tune(queue, (800, 600), source, result, 800, 600)  # measures only the first time
transpose(queue, (800, 600), source, result, 800, 600)

assert (result.get() == image.T).all()
print(f"{hit.status}: local size {hit.local_size}, {hit.default_time_ns / hit.time_ns:.2f}x the default's speed")
