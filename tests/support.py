"""Small builders that several test modules share."""

import textwrap
from math import prod

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune.opencl.programs import compile_context, kernel_limits
from lwstune.source.access_pattern import cpu_option
from lwstune.suite import load_suites
from lwstune.tuning import here, jobs
from lwstune.workload.arguments import Buffer
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.sizes import round_up
from records import board, made_up

__all__ = ["board", "launch", "made_up", "on", "tune", "values", "write_suite"]


def values(shape, dtype, seed=0):
    """Random values: the whole range of an integer type, or -1 to 1."""
    element, generator = DTYPES[dtype], np.random.default_rng(seed)
    if element.is_float:
        return generator.uniform(-1, 1, shape).astype(element.numpy)
    return generator.integers(*element.bounds, shape, element.numpy, endpoint=True)


def on(queue, *arrays):
    copies = [cl_array.to_device(queue, np.ascontiguousarray(array)) for array in arrays]
    return copies if len(copies) > 1 else copies[0]


def launch(queue, operation, inputs, local_size, vectors=(), cpu=None, split=(), global_size=None):
    """Run an operation at one local size on exact buffers, with a dirty output. `cpu` picks the access pattern."""
    workload = operation.workload.with_split(split)
    out = np.full(workload.memories[len(inputs)].nbytes, 0xAB, np.uint8).view(operation.out_dtype.numpy)
    arrays = on(queue, *inputs, out, *vectors)
    options = (*workload.options, cpu_option(queue.device) if cpu is None else f"-DCPU={cpu:d}")
    kernel = compile_context(queue.context).kernel(workload.source, options, workload.kernel)
    kernel.set_args(*(arrays[arg.memory].data if isinstance(arg, Buffer) else arg.packed for arg in workload.args))
    while local_size and prod(local_size) > kernel_limits(kernel, queue.device).max_items:  # rusticl may allow only 32
        local_size = tuple(extent - (extent == max(local_size)) for extent in local_size)
    cl.enqueue_nd_range_kernel(queue, kernel, round_up(global_size or workload.global_size, local_size), local_size)
    return arrays[len(inputs)].get().reshape(workload.memories[len(inputs)].shape)


def write_suite(folder, source, entry, name="k"):
    """A suite of one kernel called `name`. Returns its workloads."""
    (folder / f"{name}.cl").write_text(textwrap.dedent(source))
    head = f'[[workload]]\nsource = "{name}.cl"\nkernel = "{name}"\n'
    (folder / f"{name}.toml").write_text(head + textwrap.dedent(entry))
    return load_suites([str(folder / f"{name}.toml")])


def tune(session, store, workloads, **options):
    return list(here.tune(session, session.device, store, workloads, jobs.Options(**options), print))
