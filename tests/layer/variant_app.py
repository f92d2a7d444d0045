"""An unedited program whose launches keep and break a variant's conditions. It prints a digest of each result."""

import sys
from hashlib import sha256

import numpy as np
import pyopencl as cl

N = 1031
SOURCE = """
kernel void total(global uint *out, global const uint *in, int count, float scale) {
    size_t i = get_global_id(0);
    for (int j = 0; j < count; j++) out[i] += in[i] * 3 + j + (uint)scale + get_global_size(0);
}"""


def cases(context):
    """For each name, the two buffers and the count."""

    def buffer(host=None):
        flags = cl.mem_flags.COPY_HOST_PTR if host is None else cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(context, flags, hostbuf=np.arange(N, dtype=np.uint32) if host is None else host)

    same, host = buffer(), np.arange(4 * N, dtype=np.uint32)
    whole = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host)
    return {
        "as tuned": (buffer(), buffer(), 5),
        "other integer": (buffer(), buffer(), 6),
        "same buffer": (same, same, 5),
        "overlapping parts": (whole.get_sub_region(0, 4 * N), whole.get_sub_region(0, 4 * N), 5),
        "separate parts": (whole.get_sub_region(0, 4 * N), whole.get_sub_region(8192, 4 * N), 5),
        "same host memory": (buffer(host[:N]), buffer(host[:N]), 5),
    }


def digest(queue, out):
    result = np.empty(N, np.uint32)
    cl.enqueue_copy(queue, result, out)
    return sha256(result).hexdigest()[:16]


if __name__ == "__main__":
    if sys.argv[1] == "apply":
        import lwstune

        lwstune.apply()
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    kernel = cl.Kernel(cl.Program(queue.context, SOURCE).build(), "total")
    for name in sys.argv[2:]:
        out, given, count = cases(queue.context)[name]
        kernel(queue, (N,), None, out, given, np.int32(count), np.float32(2)).wait()
        kernel.set_args(out, given, np.int32(count), np.float32(7))
        event = cl.enqueue_nd_range_kernel(queue, kernel, (N,), None)
        assert (kernel.function_name, event.command_type) == ("total", cl.command_type.NDRANGE_KERNEL)
        print(digest(queue, out))
    try:
        cl.enqueue_nd_range_kernel(cl.CommandQueue(cl.Context([queue.device])), kernel, (N,), None).wait()
    except cl.Error as error:
        print(error.code)
