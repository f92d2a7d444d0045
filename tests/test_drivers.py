"""What differs between drivers. `make test-drivers` also runs these on Intel's CPU runtime and Mesa's rusticl."""

import gc
import time

import numpy as np
import pyopencl as cl
import pytest

from lwstune import Kernel, ops
from lwstune.doctor import examination
from lwstune.doctor.trials import TRIALS, launch
from lwstune.errors import LwstuneError
from lwstune.families import winograd
from lwstune.opencl.live import root_of
from lwstune.opencl.programs import CompileContext
from lwstune.source.bundled import bundled_source
from support import on

INCREMENT = "kernel void k(global float *x) { x[get_global_id(0)] += 1; }"


def test_doctor_finds_that_everything_works(cli):
    (report,) = cli("doctor", "--json", "--device", "0").json
    assert [trial["works"] for trial in report["trials"]] == [True] * 10


def test_doctor_names_the_trial_that_killed_its_process_and_goes_on(cli, scripted_driver):
    settings = {"OPENCL_LAYERS": scripted_driver, "SCRIPT_ABORT": "pixelwise_mul"}
    (report,) = cli("doctor", "--json", "--device", "0", status=1, **settings).json
    failed = {trial["trial"]: trial["detail"] for trial in report["trials"] if not trial["works"]}
    assert failed == {"multiply": "the process died (Aborted): the script says so"}


def test_doctor_tells_slow_trials_from_one_that_hangs(session, monkeypatch):
    clock, skipped = time.monotonic, []

    def taking(seconds):
        return lambda queue: skipped.append(seconds) or launch(queue)

    trials = {"slow": taking(70), "as slow": taking(70), "hangs": taking(130), "launch": launch}
    monkeypatch.setattr(examination, "TRIALS", trials)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(skipped))
    failed = {result.trial: result.detail for result in examination.examine(session.device) if not result.works}
    assert failed == {"hangs": "it did not finish within 120 s", "launch": "not tried"}


@pytest.mark.parametrize("loop", ["c < channels; c += 16", "v < 16; v++, dst"])
def test_doctor_reaches_the_winograd_code_for_many_channels(session, monkeypatch, loop):
    if session.device.type_name != "CPU":
        pytest.skip("only a CPU has that code")
    source = bundled_source("winograd_output.cl")
    assert loop in source
    monkeypatch.setattr(winograd, "bundled_source", lambda _: source.replace(loop, "get_work_dim() == 0 && " + loop))
    with pytest.raises(LwstuneError, match=r"wrong in .* with 19 channels"):
        session.do(TRIALS["Winograd"])


def test_a_kernel_outlives_its_programs_place_in_the_cache(queue):
    programs, x = CompileContext(queue.context, capacity=1), on(queue, np.zeros(1, np.int32))
    first, _ = (programs.kernel(f"kernel void k(global int *x) {{ *x = {n}; }}", (), "k") for n in (1, 2))
    gc.collect()
    first(queue, (1,), None, x.data)
    assert x.get()[0] == 1 and first.program.num_devices == 1


def test_a_buffer_on_shared_virtual_memory_is_its_own_root(queue):
    if queue.device.svm_capabilities:
        buffer = cl.SVM(cl.csvm_empty(queue.context, 256, np.float32)).as_buffer(queue.context)
    else:
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1024)
    assert root_of(buffer) == (buffer, 0)


def test_work_that_is_pending_on_another_queue_is_flushed(queue):
    other, x = cl.CommandQueue(queue.context), on(queue, np.full(64, 2, np.float32))
    square = ops.pixelwise_mul(x, x)
    fourth = ops.pixelwise_mul(square, square, queue=other)
    Kernel(queue.context, INCREMENT, "k")(queue, (64,), fourth)
    assert fourth.get(queue).tolist() == [17] * 64


def ends_unaided(event):
    """Waiting for it would flush its queue."""
    deadline = time.monotonic() + 30
    while event.command_execution_status != cl.command_execution_status.COMPLETE and time.monotonic() < deadline:
        time.sleep(0.01)
    return event.command_execution_status == cl.command_execution_status.COMPLETE


def test_a_launch_on_an_array_of_another_queue_is_flushed(queue):
    other, x = cl.CommandQueue(queue.context), on(queue, np.full(64, 2, np.float32))
    assert ends_unaided(ops.pixelwise_mul(x, x, out=x, queue=other).events[-1])
    assert ends_unaided(Kernel(queue.context, INCREMENT, "k")(other, (64,), x))
    assert x.get().tolist() == [5] * 64


def test_a_repeated_call_flushes_what_it_is_told_to_wait_for(queue):
    other, x = cl.CommandQueue(queue.context), on(queue, np.zeros(64, np.float32))
    kernel = Kernel(queue.context, INCREMENT, "k")
    kernel(queue, (64,), x.data).wait()
    kernel(queue, (64,), x.data, wait_for=[first := kernel(other, (64,), x.data)])
    assert ends_unaided(first) and x.get().tolist() == [3] * 64


@pytest.mark.parametrize(
    ("lie", "reason"), [(1 / 42, "times what the wall clock does"), (0, "0 times"), ("batch", "overlap")]
)
def test_a_scripted_clock_that_runs_short_or_times_whole_batches_is_noticed(scripted, lie, reason):
    assert reason in scripted(SCRIPT_CLOCK=lie).why_events_lie()


def test_an_honest_clock_is_believed(session):
    assert bool(session.why_events_lie()) == (session.device.platform.name == "rusticl")
