"""Tune how many work-groups a sum uses, and how large they are. Each group leaves a partial sum."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune import Kernel

SOURCE = """
kernel void partial_sums(global const float *x, global float *partial, local float *sums, int n)
{
    const int id = get_local_id(0);
    float sum = 0;
    for (int i = get_global_id(0); i < n; i += GROUPS * get_local_size(0)) sum += x[i];
    sums[id] = sum;
    for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < step) sums[id] += sums[id + step];
    }
    if (id == 0) partial[get_group_id(0)] = sums[0];
}
"""
GROUPS = [8, 64, 512]

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
partial_sums = Kernel(
    context,
    SOURCE,
    "partial_sums",
    parameters={"GROUPS": GROUPS},
    restrictions=["256 % local_x == 0", "local_x >= 64"],  # the halving needs a power of two
    local_size=(64,),
)
n = 1_000_000
x = cl_array.to_device(queue, np.random.default_rng(0).random(n, np.float32))
partial = cl_array.zeros(queue, max(GROUPS), np.float32)
launch = queue, ("GROUPS * local_x",), x, partial, "4 * local_x", n

hit = partial_sums.tune(*launch, compare={"partial": "sum"})
partial_sums(*launch)
np.testing.assert_allclose(partial.get()[: hit.parameters["GROUPS"]].sum(), x.get().sum(), rtol=1e-4)
print(f"{hit.parameters} at {hit.local_size}: {hit.default_time_ns / hit.time_ns:.2f}x the default's speed")
