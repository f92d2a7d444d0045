"""A built-in operator with its stored size. Run `lwstune tune smoke` first for an exact hit."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune import ops

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
image = cl_array.to_device(queue, np.ones((1, 56, 56, 64), np.float32))
gains = cl_array.to_device(queue, np.arange(64, dtype=np.float32))

scale = ops.bind(ops.pixelwise_mul, image, gains)
for _ in range(10):
    scale()

assert scale.out.get()[0, 0, 0, 63] == 63
print(f"{scale.hit.status}: local size {scale.hit.local_size}")
