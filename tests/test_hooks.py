"""Whatever goes wrong inside the pyopencl hooks, or is in doubt there, the program runs as it would without them."""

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


WITH_HEADER = """
import lwstune, pyopencl as cl
applier = lwstune.apply(report=False)
queue = cl.CommandQueue(context := cl.Context([cl.get_platforms()[{0}].get_devices()[{1}]]))
source = "#include <value.h>\\nkernel void k(global int *x) {{ x[get_global_id(0)] = VALUE; }}"
k = cl.Program(queue.context, source).build(["-I", "include"]).k
k(queue, (4,), None, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 16)).wait()
print(applier.summary())
"""


@pytest.mark.parametrize("value", ["1", "get_local_id(0)"])
def test_a_header_that_drivers_find_in_different_places_is_not_guessed(session, tmp_path, value):
    (tmp_path / "include").mkdir()
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    (tmp_path / "include" / "value.h").write_text(f"#define VALUE {value}\n")
    program = WITH_HEADER.format(*session.device.address)
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ("differs between the working directory" in done.stdout) == (value != "1")
