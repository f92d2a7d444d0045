"""Launches one kernel again and again. Usage: looping_app.py KERNEL LAUNCHES|judged|settled [binary]

Prints a hash of each output that it saw. With `judged` it goes on until the library has a verdict, and with `settled`
until that has finished with the variants. With `binary`, it launches from a binary that it has just built.
"""

import glob
import hashlib
import os
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

N, COUNT = 4096, 16
# Each adds to global memory in a loop, which `restrict` and a constant bound turn into a sum in a register.
SOURCE = """
kernel void unused(global float *out) { out[get_local_id(0)] = 1; }

kernel void blind(global uint *out, global const uint *in, int count) {
    int i = get_global_id(0);
    out[i] = 0;
    for (int j = 0; j < 16 * count; j++) out[i] += in[(i + j) % (64 * count)] / count;
}

kernel void replayable(global uint *out, global const uint *in, int count) {
    int i = get_group_id(0) * get_local_size(0) + get_local_id(0);
    out[i] = get_group_id(0) * 1000 + get_local_id(0) + get_num_groups(0);
    for (int j = 0; j < 16 * count; j++) out[i] += in[(i + j) % (64 * count)] / count;
}

__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void together(global uint *out, global const uint *in, int count) {
    local uint sums[8];
    uint sum = 0;
    for (int j = 0; j < 16 * count; j++) sum += in[(get_global_id(0) + j) % (64 * count)] / count;
    sums[get_local_id(0)] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = sums[7 - get_local_id(0)];
}

// Each item reads what the one before it in its group wrote, which holds only while they run in order.
kernel void racing(global uint *out, global const uint *in, int count) {
    uint sum = get_local_id(0) ? out[get_global_id(0) - 1] : 0;
    for (int j = 0; j < 16 * count; j++) sum += in[(get_global_id(0) + j) % (64 * count)] / count;
    out[get_global_id(0)] = sum;
}
"""


def is_done(length, launches):
    if length.isdigit():
        return launches >= int(length)
    if length == "judged":
        return any("verdict" in path.read_text() for path in Path(os.environ["LWSTUNE_JOURNAL"]).glob("*.jsonl"))
    notes = glob.glob(os.environ["LWSTUNE_LEARN"] + "/sites/*/*.json")
    return any("plain_ns" in Path(note).read_text() for note in notes)


def main(name, ends_after, from_binary=False):
    queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
    program = cl.Program(context, SOURCE).build()
    kernel = cl.Kernel(cl.Program(context, context.devices, program.binaries).build() if from_binary else program, name)
    given, got = np.random.default_rng(0).integers(1 << 30, size=N, dtype=np.uint32), np.empty(N, np.uint32)
    out, data = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=given) for _ in range(2))
    seen, end = [], time.monotonic() + 100
    while time.monotonic() < end and not ends_after(len(seen)):
        cl.enqueue_copy(queue, out, given)
        kernel(queue, (N,), (8,), out, data, np.int32(COUNT))
        cl.enqueue_copy(queue, got, out)
        seen.append(hashlib.sha256(got).hexdigest()[:16])
    print(*set(seen))


if __name__ == "__main__":
    main(sys.argv[1], lambda launches: is_done(sys.argv[2], launches), bool(sys.argv[3:]))
