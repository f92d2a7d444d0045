import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest

from lwstune import InputError, Tunings, ops
from lwstune.families import multiply, reference, reshape, winograd
from lwstune.opencl.programs import compile_context
from lwstune.workload.device import identify
from support import made_up, on, values

CALLS = {
    "multiply": (multiply.operation("f32", [2, 13, 27]), lambda a, b, **more: ops.pixelwise_mul(a, b, 0.5, **more)),
    "reshape": (reshape.operation("f32", [72, 63]), ops.gemm_reshape_lhs),
    "winograd": (
        winograd.operation("f32", [1, 7, 9, 6], bias=True, activation="relu"),
        lambda x, bias, **more: ops.winograd_output(x, (1, 7, 9, 6), bias=bias, activation="relu", **more),
    ),
}


def inputs(operation):
    memories = list(operation.workload.memories)
    del memories[2 if operation.workload.kernel == "pixelwise_mul" else 1]
    return [values(memory.shape, memory.dtype, seed) for seed, memory in enumerate(memories)]


def view_at(queue, array, offset):
    """The array inside a larger one that is otherwise full of 7."""
    whole = on(queue, np.concatenate([np.full(offset, 7, array.dtype), array.ravel(), np.full(5, 7, array.dtype)]))
    return whole, whole[offset : offset + array.size].reshape(array.shape)


@pytest.mark.parametrize("family", CALLS)
@pytest.mark.parametrize("offset", [0, 1, 4])
def test_launches_with_the_stored_size_at_any_offset(queue, store, monkeypatch, family, offset):
    operation, call = CALLS[family]
    wanted = call(*(on(queue, array) for array in inputs(operation)), tunings=Tunings(nearest=False)).get()
    store.merge(made_up(operation.workload, identify(queue.device), (3, 5, 1)))
    sizes, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *args: (sizes.append(args[3]), enqueue(*args))[1])
    whole, out = view_at(queue, np.zeros_like(wanted), offset)
    call(*(view_at(queue, array, offset)[1] for array in inputs(operation)), out=out)
    assert sizes == [(3, 5, 1)]
    np.testing.assert_allclose(whole.get(), [*[7] * offset, *wanted.ravel(), *[7] * 5], rtol=1e-5, atol=1e-5)


def test_with_no_database_a_rule_gives_the_size(queue, db):
    a = on(queue, values((64, 256), "f32"))
    hit = ops.bind(ops.pixelwise_mul, a, a).hit
    assert hit.status == "miss" and hit.local_size is not None
    assert "rule" in hit.reason and not db.exists()


def test_a_bound_operator_sees_new_contents_and_waits_for_their_events(queue):
    other_queue, gate = cl.CommandQueue(queue.context), cl.UserEvent(queue.context)
    a, b = on(queue, np.ones(64, np.float32), np.full(64, 3, np.float32))
    bound = ops.bind(ops.pixelwise_mul, a, b)
    bound()
    assert bound.out.get()[0] == 3
    a.add_event(cl.enqueue_copy(other_queue, a.data, b.data, wait_for=[gate]))
    event = bound()
    queue.flush()
    assert event.command_execution_status != cl.command_execution_status.COMPLETE
    assert bound.out.events == [event]
    gate.set_status(cl.command_execution_status.COMPLETE)
    other_queue.flush()
    assert bound.out.get()[0] == 9


def test_shapes_share_one_build(queue):
    workloads = [reshape.operation("f32", shape).workload for shape in ([8, 8], [3, 52, 400])]
    first, second = (compile_context(queue.context).program(w.source, w.options) for w in workloads)
    assert first is second


def test_a_dirty_output_gets_its_zeros(queue):
    a = values((5, 5), "f32")
    wanted = reference.reshape_lhs(a, 4, 4, 3, False, False)
    out = on(queue, np.ones_like(wanted))
    np.testing.assert_array_equal(ops.gemm_reshape_lhs(on(queue, a), v0=3, out=out).get(), wanted)


def test_refusals_name_the_rule(queue):
    a, flat = on(queue, values((8, 8), "f32"), values(128, "f32"))
    other_context = cl.Context([queue.device])
    elsewhere = cl_array.empty(cl.CommandQueue(other_context), (8, 8), np.float32)
    bytes_ = on(queue, values(8, "u8"))
    refusals = {
        "not contiguous": lambda: ops.pixelwise_mul(a.T, a),
        "expected a pyopencl array": lambda: ops.pixelwise_mul(a, np.ones(8)),
        "out: must be float32 of shape": lambda: ops.pixelwise_mul(a, a, out=flat),
        "it must be that very array": lambda: ops.pixelwise_mul(flat[:64], flat[:64], out=flat[4:68]),
        "cannot work in place": lambda: ops.gemm_reshape_lhs(a, out=a.reshape(1, 64)),
        "another OpenCL context": lambda: ops.pixelwise_mul(a, elsewhere),
        "bias: needs 8 values": lambda: ops.winograd_output(
            flat[:48].reshape(1, 6, 1, 8), (1, 1, 4, 8), "4x1_3x1", bias=flat
        ),
        "give .scale, offset": lambda: ops.pixelwise_mul(bytes_, bytes_, out_dtype="qasymm8"),
        "rounding: unknown": lambda: ops.pixelwise_mul(a, a, rounding="up"),
    }
    for rule, call in refusals.items():
        with pytest.raises(InputError, match=rule):
            call()


def test_a_call_like_an_earlier_one_uses_its_own_arrays_and_is_still_refused_an_overlap(queue):
    for seed in range(3):
        a, b, out = on(queue, *(values(128, "f32", seed + 10 * i) for i in range(3)))
        wanted = a.get()[:64] * b.get()[:64]
        np.testing.assert_array_equal(ops.pixelwise_mul(a[:64], b[:64]).get(), wanted)
        np.testing.assert_array_equal(ops.pixelwise_mul(a[:64], b[:64], out=out[4:68]).get(), wanted)
        with pytest.raises(InputError, match="overlaps a"):
            ops.pixelwise_mul(a[:64], b[:64], out=a[4:68])
        assert ops.pixelwise_mul(a, a, out=a).get()[0] == values(128, "f32", seed)[0] ** 2
        np.testing.assert_array_equal(ops.pixelwise_mul(a, b, out=out).get(), a.get() * b.get())
