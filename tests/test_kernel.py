import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

from lwstune import InputError, Kernel, Local, LwstuneError
from lwstune.workload.device import identify
from support import made_up, on, write_suite

ADD = """kernel void add(global float *x, global float *y, float by, int step) {
    y[get_global_id(0)] = x[get_global_id(0)] + by; }"""
# Reports the local size that it really ran with.
PROBE = """
kernel void k(global int *out, int rows) {
    if (get_global_id(0) == 0 && get_global_id(1) == 0) out[0] = get_local_size(0), out[1] = get_local_size(1);
}
"""
PROBE_ENTRY = 'global_size = [1024, 1024]\nargs = [{ dtype = "s32", shape = [2] }, { dtype = "s32", value = 1024 }]\n'


def test_tuning_leaves_the_callers_data_alone(queue):
    x = on(queue, np.arange(256, dtype=np.float32))
    add = Kernel(queue.context, ADD, "add", varying=["step"])
    assert add.lookup(queue, (256,), x, x, 1, 0).status == "miss"
    assert add.tune(queue, (256,), x, x, 1, 0).status == "exact"
    np.testing.assert_array_equal(x.get(), np.arange(256))
    for step in range(3):
        add(queue, (256,), x, x, 0.5, step)
        assert add.lookup(queue, (256,), x.data, x.data, np.float32(step), np.int32(step)).status == "exact"
    np.testing.assert_array_equal(x.get(), np.arange(256) + 1.5)


@pytest.mark.parametrize("guarded", [False, True])
def test_calls_use_a_size_stored_from_a_suite_and_only_where_it_applies(queue, store, tmp_path, guarded):
    (workload,) = write_suite(tmp_path, PROBE, PROBE_ENTRY + f"guarded = {str(guarded).lower()}")
    store.merge(made_up(workload, identify(queue.device), (2, 16)))
    probe, out = Kernel(queue.context, PROBE, "k", guarded=guarded), on(queue, np.zeros(2, np.int32))
    for _ in range(3):
        probe(queue, (1024, 1024), out.data, 1024)
        assert out.get().tolist() == [2, 16]
    assert probe.lookup(queue, (1024, 1024), out.data, 7).status == "miss"
    thin = probe.lookup(queue, (1024, 3), out.data, 3)
    probe(queue, (1024, 3), out.data, 3)
    assert thin.status == "miss" and out.get()[1] <= 4
    assert Kernel(queue.context, PROBE + " ", "k").lookup(queue, (1024, 1024), out.data, 1024).status == "miss"
    assert Kernel(queue.context, PROBE, "k", "-DX").lookup(queue, (1024, 1024), out.data, 1024).status == "miss"


def test_threads_do_not_share_arguments(queue):
    add = Kernel(queue.context, ADD, "add")

    def count(by):
        own = cl.CommandQueue(queue.context)
        x = on(own, np.zeros(64, np.float32))
        for _ in range(300):
            add(own, (64,), x.data, x.data, by, 0)
        return x.get()[0]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count, range(6))) == [300 * by for by in range(6)]


def test_local_memory_sized_by_the_group(queue):
    source = """kernel void k(global float *x, local float *t) {
        t[get_local_id(0)] = x[get_global_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = 2 * t[get_local_id(0)]; }"""
    x, double = on(queue, np.ones(128, np.float32)), Kernel(queue.context, source, "k", local_size=(4,))
    double(queue, (128,), x, Local(per_item=4))
    assert double.tune(queue, (128,), x, Local(per_item=4), mode="rapid").local_size is not None
    double(queue, (128,), x, Local(per_item=4))
    assert x.get().tolist() == [4] * 128


def test_errors_say_what_is_wrong(queue):
    add, x = Kernel(queue.context, ADD, "add"), on(queue, np.zeros(64, np.float32))
    with pytest.raises(InputError, match=r"add\(x, y, by, step\) takes 4"):
        add(queue, (64,), x)
    with pytest.raises(InputError, match="it has add"):
        Kernel(queue.context, ADD, "sub")
    with pytest.raises(InputError, match="budget"):
        add.tune(queue, (64,), x, x, 1, 0, budget=-1)
    with pytest.raises(LwstuneError, match="past the end"):
        add.tune(queue, (128,), x, x, 1, 0)


def test_a_discarded_kernel_leaves_nothing_behind(queue):
    x, add = on(queue, np.zeros(64, np.float32)), Kernel(queue.context, ADD, "add")
    add(queue, (64,), x, x, 1, 0)
    site = weakref.ref(add._site)
    del add
    gc.collect()
    assert site() is None


def test_a_miss_over_an_integer_names_it_and_the_cure(queue, store, tmp_path):
    (workload,) = write_suite(tmp_path, PROBE, PROBE_ENTRY)
    store.merge(made_up(workload, identify(queue.device), (2, 16)))
    hit = Kernel(queue.context, PROBE, "k").lookup(queue, (1024, 1024), on(queue, np.zeros(2, np.int32)), 7)
    assert "`rows`" in hit.reason and "varying=" in hit.reason


def test_tune_gives_the_sizes_tried_and_rejected(queue):
    """The wrong size does far less work, as only one that could win is sure to be checked."""
    source = """kernel void k(global float *x, int step) {
        for (volatile int turn = 0; turn < (get_local_size(0) == 8 ? 0 : 50000); turn++) {}
        if (step != 3 || get_local_size(0) != 8) x[get_global_id(0)] = get_global_id(0); }"""
    kernel = Kernel(queue.context, source, "k", guarded=True, local_size=(4,), varying=["step"])
    x = on(queue, np.zeros(8, np.float32))
    for _ in ("tuned", "cached"):
        hit = kernel.tune(queue, (8,), x, 0, other_values={"step": [3]})
        assert hit == kernel.lookup(queue, (8,), x, 0)
        assert not hit.kept_because and not hit.group_blind and "get_local_size" in hit.group_reason
        assert {(2,), (4,), (8,)} <= {candidate.local_size for candidate in hit.candidates}
        assert (8,) in [candidate.local_size for candidate in hit.rejected if candidate.status == "wrong_output"]
    with pytest.raises(InputError, match="other_values: 'x'"):
        kernel.tune(queue, (8,), x, 0, other_values={"x": [3]})


def test_has_include_sees_the_folders_of_the_options(queue, tmp_path):
    (tmp_path / "settings.h").write_text("#define V 3")
    source = """#if __has_include("settings.h")
        #include "settings.h"
        #else
        #define V 9
        #endif
        kernel void k(global int *x) { *x = V; }"""
    x = on(queue, np.zeros(1, np.int32))
    Kernel(queue.context, source, "k", ["-I", str(tmp_path)])(queue, (1,), x)
    assert x.get()[0] == 3
