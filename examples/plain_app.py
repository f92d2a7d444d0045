"""A program that knows nothing of lwstune.

lwstune record -o recording -- python examples/plain_app.py
lwstune tune recording/suite.toml
lwstune run -- python examples/plain_app.py
"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

SOURCE = """
kernel void diffuse(global const float *old, global float *new, float rate, int step)
{
    const int x = get_global_id(0), y = get_global_id(1), n = get_global_size(0);
    const float around = old[max(x - 1, 0) * n + y] + old[min(x + 1, n - 1) * n + y]
                       + old[x * n + max(y - 1, 0)] + old[x * n + min(y + 1, n - 1)];
    new[x * n + y] = mix(old[x * n + y], around / 4, rate) + (x == step && y == step);
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
diffuse = program.diffuse
old, new = (cl_array.to_device(queue, np.zeros((512, 512), np.float32)) for _ in range(2))
for step in range(100):
    diffuse(queue, old.shape, None, old.data, new.data, np.float32(0.5), np.int32(step))
    old, new = new, old
print(f"peak {old.get().max():.6f}")
