"""What a page of the manual leaves to its reader, for `check_docs.py`: files, and names for its Python."""

import re
import subprocess
from functools import cache
from pathlib import Path

from lwstune import Kernel

BLUR = """
kernel void blur(global float *out, global const float *in, int width) {
    int x = get_global_id(0), row = get_global_id(1) * width;
    out[row + x] = (in[row + max(x - 1, 0)] + in[row + min(x + 1, width - 1)]) / 2;
}
"""
ACL_ROW = "pixelwise_mul_float_f32_27_13_2_27_13_2_27_13_2_midgard_MP8;4;2;1\n"


@cache
def context():
    import pyopencl as cl

    from lwstune.measure.devices import choose
    from lwstune.measure.session import DeviceSession

    with DeviceSession() as session:
        platform, index = choose(session.devices(), None).address
    return cl.Context([cl.get_platforms()[platform].get_devices()[index]])


def arrays(**shapes):
    """Random f32 arrays under these names, with their `context`, `queue` and `device`."""
    import pyopencl as cl

    from support import on, values

    queue = cl.CommandQueue(context())
    made = {name: on(queue, values(shape, "f32", seed)) for seed, (name, shape) in enumerate(shapes.items())}
    return made | {"context": context(), "queue": queue, "device": queue.device}


def blur():
    names = arrays(a=(64, 64), b=(64, 64), out=(64, 64), image=(64, 64))
    sizes = {"size": (64, 64), "global_size": (64, 64), "width": 64}
    return names | sizes | {"Kernel": Kernel, "source": BLUR, "args": (names["out"], names["image"], 64)}


def operators():
    return arrays(a=(16, 64), b=(16, 64), shift=(64,), bias=(64,), x=(1, 36, 196, 64))


def transpose():
    import numpy as np
    import pyopencl as cl

    names = arrays(image=(480, 640), out=(640, 480))
    kernel = cl.Program(context(), Path("examples/transpose.cl").read_text()).build().transpose
    return names | {"transpose": kernel, "args": (names["image"].data, names["out"].data, np.int32(640), np.int32(480))}


def product_and_reduction():
    """`source` is the reduction's."""
    source = re.search(r'SOURCE = """(.*?)"""', Path("examples/reduction.py").read_text(), re.DOTALL)[1]
    names = arrays(a=(100, 100), b=(100, 100), c=(100, 100), x=(100_000,), partial=(512,))
    return names | {"n": 100, "source": source}


def parameters():
    names = product_and_reduction()
    space = {"parameters": {"GROUPS": [8, 64]}, "restrictions": ["local_x == 64"]}
    return names | {
        "partial_sums": Kernel(context(), names["source"], "partial_sums", **space),
        "launch": (names["queue"], ("GROUPS * local_x",), names["x"], names["partial"], "4 * local_x", 100_000),
        "source": Path("examples/matmul.cl").read_text(),
    }


def acl_file():
    Path("acl_tuner.csv").write_text(ACL_ROW)
    return {}


def operators_and_acl_file():
    return operators() | acl_file()


# tests/release/against_0_2.py runs that release's pages, some of which are gone from today's manual.
GIVENS = {
    "README.md": blur,
    "from-kernel-tuner.md": product_and_reduction,
    "group-blind.md": arrays,
    "operators.md": operators_and_acl_file,
    "parameters.md": parameters,
    "runtime.md": transpose,
    "sharing.md": acl_file,
    "specialization.md": blur,
}


def supply(page):
    """Writes the files into the working directory, and returns the names. On any page, `./app` is the C example."""
    if "./app" in page.read_text():
        subprocess.run(["cc", "examples/plain_app.c", "-lOpenCL", "-o", "app"], check=True)
    return GIVENS.get(page.name, dict)()
