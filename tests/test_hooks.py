"""Whatever goes wrong inside the pyopencl hooks, the program runs as it would without them."""

import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np, pyopencl as cl, pyopencl.array as cla
from lwstune.capture import hooks
def fail(*args, **keywords):
    raise ZeroDivisionError
before = lambda call: call.local_size
{damage}
hooks.install(before)
context = cl.Context([cl.get_platforms()[{0}].get_devices()[{1}]])
queue = cl.CommandQueue(context)
x = cla.to_device(queue, np.zeros(6, np.int32))
source = "kernel void k(global int *x, int n) {{ x[get_global_id(0)] += n * get_local_size(0); }}"
k = cl.Program(context, source).build().k
k.set_scalar_arg_dtypes([None, np.int32])
k(queue, (6,), (2,), x.data, 1)
k.set_args(x.data, 5)
k.set_arg(1, np.int32(10))
cl.enqueue_nd_range_kernel(queue, k, (6,), (3,))
queue.finish()
try:
    k(queue, (6,), (4,), x.data, 1)
except cl.LogicError:
    print(*x.get())
"""


@pytest.mark.parametrize(
    "damage",
    [
        "before = fail",
        "before = lambda call: hooks.Substitute(fail, (1,))",
        "before = lambda call: (5,)",  # which the driver refuses
        "hooks.as_compiled = fail",
        "hooks._Notes = fail",
    ],
)
def test_a_failure_leaves_each_call_as_it_was(session, damage):
    program = PROGRAM.format(*session.device.address, damage=damage)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "32 32 32 32 32 32\n"), done.stderr
    assert done.stderr.count("left a call as it was after ") == 1
