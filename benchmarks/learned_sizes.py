"""How close the sizes that `run` settles on come to the best of all that divide the global size.

A program launches ten kernels in turn, at 8x8, until it is stopped. Then every size is timed in shuffled rounds.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyopencl as cl

import rig
from lwstune.opencl.programs import kernel_limits
from lwstune.store.database import read_store
from lwstune.workload.sizes import candidates, show

SOURCE = Path(__file__).with_name("unseen.cl").read_text()
SOURCE += """
kernel void escape_time(global const float *in, global float *out, int w, int h) {
    const int x = get_global_id(0), y = get_global_id(1);
    float2 c = (float2)(3.0f * x / w - 2, 2.0f * y / h - 1), z = 0;
    int n = 0;
    for (; n < 48 && dot(z, z) < 4; n++) z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    out[y * w + x] = n;
}
kernel void tall_window(global const float *in, global float *out, int w, int h) {
    const int x = get_global_id(0), y = get_global_id(1);
    float most = 0;
    for (int k = -6; k <= 6; k++) most = fmax(most, in[clamp(y + k, 0, h - 1) * w + x]);
    out[y * w + x] = most;
}
"""
OWN = 8, 8


def launchers(queue):
    extents = (3840, 2160) if rig.on_gpu() else (640, 480)
    data = np.random.default_rng(0).random(extents[0] * extents[1], np.float32)
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=data) for _ in range(2)]
    for kernel in cl.Program(queue.context, SOURCE).build().all_kernels():
        kernel.set_args(*buffers, *map(np.int32, extents))
        yield kernel, extents, lambda size, k=kernel, alive=buffers: cl.enqueue_nd_range_kernel(queue, k, extents, size)


def program(seconds):
    queue = cl.CommandQueue(rig.queue().context)
    launches, end = [launch for *_, launch in launchers(queue)], time.monotonic() + seconds
    while time.monotonic() < end:
        for launch in launches:
            launch(OWN)
        queue.finish()


def main(database):
    rig.announce()
    command = sys.executable, __file__, "2.5" if rig.on_gpu() else "40"
    subprocess.run([sys.executable, "-m", "lwstune", "run", "--db", database, "--", *command], check=True)
    with read_store(database) as store:
        settled = {tuning.kernel: tuning.local_size for tuning in store.tunings(served=True)}
    rows, ratios = [], []
    for kernel, extents, launch in launchers(rig.queue()):
        sizes = candidates(extents, False, kernel_limits(kernel, rig.device(), ()))
        rough = rig.interleave({size: lambda s=size, go=launch: go(s) for size in sizes if np.prod(size) >= 8}, 2)
        learned = settled.get(kernel.function_name, OWN)
        finalists = {*sorted(rough, key=lambda size: rough[size].min())[:12], learned, OWN}
        over = rig.over_best(rig.interleave({size: lambda s=size, go=launch: go(s) for size in finalists}, 20))
        ratios.append(over[learned])
        best = show(min(over, key=over.get))
        rows.append([kernel.function_name, len(sizes), best, show(learned), f"{over[learned]:.3f}", f"{over[OWN]:.2f}"])
    rig.table(["kernel", "sizes", "best", "settled", "over the best", "8x8 over the best"], rows)
    print(f"{len(settled)} settled; geometric mean {geometric_mean(ratios):.3f}, at most {max(ratios):.3f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        program(float(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            main(f"{name}/tunings.db")
