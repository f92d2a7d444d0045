"""A program that makes its kernels in every way but the plain one, and prints the local size that each got.

It keeps a binary in cached.bin, and builds the source if that is missing or refused.
"""

import warnings
from pathlib import Path

import numpy as np
import pyopencl as cl

SHOW = "kernel void {0}(global int *out) {{ out[get_global_id(0)] = get_local_size(0) + {1}; }}"
warnings.filterwarnings("ignore", "Pre-build attribute access")  # compiling in parts is the point
context = cl.create_some_context(interactive=False)
queue, out = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * 210)


def show(program, name):
    cl.Kernel(program, name).clone()(queue, (210,), None, out)
    size = np.zeros(1, np.int32)
    cl.enqueue_copy(queue, size, out)
    print(size[0], end=" ")


try:
    cached = cl.Program(context, context.devices, [Path("cached.bin").read_bytes()]).build("-DZERO=0")
except (FileNotFoundError, cl.Error):
    cached = cl.Program(context, SHOW.format("cached", "ZERO")).build("-DZERO=0")
    Path("cached.bin").write_bytes(cached.binaries[0])
show(cached, "cached")

header = cl.Program(context, "#pragma once\nint zero(void);")
main = cl.Program(context, '#include "zero.h"\n#define VALUE 1\n' + SHOW.format("linked", "zero()"))
other = cl.Program(context, "#ifndef VALUE\nint zero(void) { return 0; }\n#endif")
show(cl.link_program(context, [main.compile(headers=[("zero.h", header)]), other.compile()]), "linked")

latin = cl._cl._Program(context, b"\xef\xbb\xbf// caf\xe9\r\n" + SHOW.format("latin", 0).encode())
latin._build(b"", None)
show(latin, "latin")
