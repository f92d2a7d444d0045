"""Kernels and data that try to slip a wrong size past the output check, on the real device."""

from dataclasses import replace

import numpy as np
import pytest

from lwstune.measure import protocol
from lwstune.measure.contents import plain_layout, true_layout
from lwstune.measure.data_sets import quick_data, thorough_data
from lwstune.measure.roles import find_roles
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.tolerance import Tolerance, differing, first_difference, relative_gap
from lwstune.source.analysis import analyse
from lwstune.source.facts import Field, Layout
from lwstune.tuning import measuring
from lwstune.tuning.jobs import Job, Options
from lwstune.workload.config import Config
from support import write_suite

# `j` is `i` in groups of 16, and some other valid index in groups of 8. Both sizes write every `o[i]`.
PRELUDE = "int i = get_global_id(0), lid = get_local_id(0), j = (get_group_id(0) * 16 + lid) % 256;"
ZEROS = '{ dtype = "f32", shape = [256], fill = 0 }'
INTEGER_ZEROS = ZEROS.replace("f32", "s32")
RANDOM = '{ dtype = "f32", shape = [256] }'
INDICES = '{ dtype = "s32", shape = [256], range = [0, 256] }'
IMAGE = '{ image = "r", dtype = "f32", shape = [16, 16], fill = 0 }'
ONE_INTEGER = '{ dtype = "s32", shape = [1], fill = 0 }'
FLOAT_ZERO = '{ dtype = "f32", value = 0 }'
VARYING = '{ dtype = "s32", value = 0, varies = true }'
A_O = "global const float *a, global float *o"


def workload_of(folder, parameters, body, args, keys=""):
    source = (
        "typedef float real; typedef struct { char tag; real value; } item;\n"
        f"kernel void k({parameters}) {{ {PRELUDE} {body} }}"
    )
    return write_suite(folder, source, f"global_size = [256]\nlocal_size = [16]\nargs = [{', '.join(args)}]\n{keys}")[0]


def verify(runner, size):
    return runner.verify(protocol.Trial("subject", Config((size,))))


def measure(session, workload, **job):
    return measuring.measure(session, session.device, Job(workload, Options("rapid"), **job))


HIDDEN_BY_THE_DATA = {
    "zeros": (A_O, "o[i] = a[j];", [ZEROS, ZEROS]),
    "a skipped write of what is there": ("global float *o", "o[j] = 0;", [ZEROS]),
    "in place": ("global float *o", "o[i] *= 1 + j;", [ZEROS]),
    "an alias": (A_O, "o[i] = a[i] * j;", [ZEROS, "{ same_as = 0 }"]),
    "an accumulator": ("global const int *a, global int *o", "atomic_add(o, a[j]);", [INTEGER_ZEROS, ONE_INTEGER]),
    "a blank mask": (f"global const int *m, {A_O}", "if (m[i]) o[i] = a[j];", [INTEGER_ZEROS, RANDOM, ZEROS]),
    "a branch for negative values": (A_O, "o[i] = a[i] < 0 ? a[j] : a[i];", [RANDOM, ZEROS]),
    "a high threshold": (A_O, "o[i] = a[i] > 1e5f ? a[j] : a[i];", [ZEROS, ZEROS]),
    "a test for NaN": (A_O, "o[i] = isnan(a[i]) ? a[j] : a[i];", [ZEROS, ZEROS]),
    "saturation": (A_O, "o[i] = log(a[j]);", [ZEROS, ZEROS]),
    "a float of zero": (f"{A_O}, float s", "o[i] = a[i] + s * a[j];", [RANDOM, ZEROS, FLOAT_ZERO]),
    "a float that is not zero yet": (
        f"{A_O}, float s",
        "if (s == 0) o[i] = a[j]; else o[i] = a[i];",
        [RANDOM, ZEROS, FLOAT_ZERO.replace("= 0", "= 2")],
    ),
    "an integer that varies": (f"{A_O}, int n", "o[i] = a[i] + n * a[j];", [RANDOM, ZEROS, VARYING]),
    "valid indices": (f"global const int *at, {A_O}", "o[i] = a[at[j]];", [INDICES, ZEROS, ZEROS]),
    "images": (
        "read_only image2d_t a, write_only image2d_t o",
        "write_imagef(o, (int2)(i % 16, i / 16), read_imagef(a, (int2)(j % 16, j / 16)));",
        [IMAGE, IMAGE],
    ),
    "a struct": (
        "global const item *a, global item *o",
        "o[i].value = a[j].value;",
        ['{ dtype = "u8", shape = [2048], fill = 0 }'] * 2,
    ),
    "stale local memory": (
        A_O,
        "local float t[16]; t[lid] = lid + 1; barrier(CLK_LOCAL_MEM_FENCE); o[i] = a[i] * t[15 - i % 16];",
        [RANDOM, ZEROS],
    ),
}


@pytest.mark.parametrize("case", HIDDEN_BY_THE_DATA)
def test_the_check_sees_what_the_given_data_hide(session, tmp_path, case):
    runner = WorkloadRunner(session, workload_of(tmp_path, *HIDDEN_BY_THE_DATA[case]))
    assert runner.why_unverifiable() == ""
    assert verify(runner, 16) is None
    assert verify(runner, 8).status == "wrong_output"


UNVERIFIABLE = {
    "`at` holds almost nothing but one value": (
        f"global const int *at, {A_O}",
        "o[i] = a[at[j]] + i;",
        [INTEGER_ZEROS, RANDOM, ZEROS],
    ),
    "changes no buffer": (A_O, "if (a[j] > 1e9f) o[i] = 1;", [RANDOM, ZEROS]),
    "`o` gets the same value": (A_O, "o[i] = a[j] > 1e9f;", [RANDOM, ZEROS]),
    "`o` comes out the same when part": (
        "global const int *a, global int *o",
        "atomic_or(o, a[j] & 1);",
        [INDICES, ONE_INTEGER],
    ),
    "`a` has no effect": (
        f"global const int *m, {A_O}",
        "o[i] = m[i] == 12345 ? a[j] : m[i];",
        [INDICES, RANDOM, ZEROS],
    ),
    "`n` varies and steers": (f"{A_O}, int n", "o[i] = n == 7 ? a[j] : a[i];", [RANDOM, ZEROS, VARYING]),
    "`s` holds a float of 0": (f"{A_O}, float s", "o[i] = a[(i + (int)(s * j)) % 256];", [RANDOM, ZEROS, FLOAT_ZERO]),
    "on test data it writes past": (A_O, "o[i] = a[j]; if (a[i] < 0) o[256] = 1;", [RANDOM, ZEROS]),
    "even at today's size; check the kernel": (
        A_O,
        "o[i] = a[j]; if (a[i] < 0) o[(size_t)1 << 44] = 1;",
        [RANDOM, ZEROS],
    ),
}


@pytest.mark.parametrize("reason", UNVERIFIABLE)
def test_where_the_check_could_not_fail_todays_size_stays(session, tmp_path, reason):
    result = measure(
        session, workload_of(tmp_path, *UNVERIFIABLE[reason]), stored=(Config((8,)),), imported=((4, 1, 1),)
    )
    assert reason in result.kept_because
    assert (result.local_size, result.group_blind) == ((16,), False)
    assert [candidate.local_size for candidate in result.candidates if candidate.status == "ok"] == [(16,)]


def test_an_integer_is_checked_at_its_other_values(session, tmp_path):
    workload = workload_of(tmp_path, *UNVERIFIABLE["`n` varies and steers"])
    *buffers, phase = workload.args
    runner = WorkloadRunner(session, replace(workload, args=(*buffers, replace(phase, other_values=(1, 7)))))
    assert runner.why_unverifiable() == "" and verify(runner, 8).status == "wrong_output"


def test_test_data_leave_alone_whatever_steers_an_address_or_a_loop(tmp_path):
    workload = workload_of(
        tmp_path,
        f"global const int *start, global const float *place, {A_O}, float step",
        "o[i] = 0; for (int n = start[i]; n < start[i + 1]; n++) o[i] += a[(int)(place[n] * step)];",
        [INDICES, RANDOM, RANDOM, ZEROS, FLOAT_ZERO],
    )
    roles = find_roles(workload, analyse(workload.source, workload.options, "k"))
    data_sets = [*thorough_data(workload, roles), *quick_data(workload, roles)]
    assert {(data.fillings[:2], data.scalars) for data in data_sets} == {(("given", "given"), ())}
    assert {data.fillings[2] for data in data_sets} >= {"positive", "mixed"}


def test_a_blind_kernel_is_checked_too_and_test_data_never_fail_it(session, tmp_path):
    """Declared guarded, it takes the rounded-up global size for its width."""
    source = f"kernel void k({A_O}) {{ int i = get_global_id(0); if (i < 256) o[i] = a[i] * get_global_size(0); }}"
    entry = f"global_size = [256]\nguarded = true\nargs = [{ZEROS}, {ZEROS}]"
    runner = WorkloadRunner(session, write_suite(tmp_path, source, entry)[0])
    assert runner.analysis.group_blind and verify(runner, 8) is None and "on test data" in verify(runner, 24).reason
    fragile = source.replace("if (i", "if (a[0] > 0) o[256] = 1; if (i")
    result = measure(session, write_suite(tmp_path, fragile, entry)[0])
    assert (result.kept_because, result.group_blind) == ("", True) and len(result.candidates) > 2


def test_every_stored_size_that_is_wrong_is_recorded_whatever_the_budget(session, tmp_path):
    workload = workload_of(tmp_path, *HIDDEN_BY_THE_DATA["zeros"])
    job = Job(workload, Options("rapid", budget=1e-6), stored=tuple(Config((x,)) for x in (8, 4, 16, 48)))
    result = measuring.measure(session, session.device, job)
    statuses = {candidate.local_size: candidate.status for candidate in result.candidates}
    assert statuses == {(16,): "ok", (8,): "wrong_output", (4,): "wrong_output", (48,): "refused"}


def test_a_buffer_behind_a_typedef_is_compared_as_floats(session, tmp_path):
    body = "o[i] = (1 + i) * (get_local_size(0) == 16 ? 1 : get_local_size(0) == 8 ? 1.00001f : 2);"
    as_bytes = '{ dtype = "u8", shape = [1024], fill = 0 }'
    runner = WorkloadRunner(session, workload_of(tmp_path, "global real *o", body, [as_bytes], "tolerance = 0.001"))
    assert verify(runner, 8) is None and "element 0 of argument `o` is 2.0, not 1.0" in verify(runner, 4).reason


def test_a_struct_is_compared_field_by_field_and_its_padding_not_at_all():
    layout = true_layout("u8", 16, Layout(8, (Field(0, "s8"), Field(4, "f32")), is_struct=True))
    wanted = np.array([1, 2, 1, 4], np.float32)
    rounding = Tolerance(rounding=True)

    def after(byte, value):
        actual = wanted.view(np.uint8).copy()
        actual[byte] = value
        return first_difference(actual, wanted.view(np.uint8), layout, rounding)

    assert after(1, 9) is None and after(12, 1) is None
    assert after(8, 1) == (1, "has at byte 0 the value 1, not 0") and after(15, 0)[0] == 1


def test_noise_in_a_huge_element_widens_no_other():
    layout = plain_layout("f32")
    wanted, rerun, wrong = (
        np.array(values, np.float32).view(np.uint8) for values in ([-1e9, 1], [-1.000001e9, 1], [-1e9, 1.01])
    )
    tolerance = Tolerance(noise=4 * relative_gap(rerun, wanted, layout))
    assert not differing(rerun, wanted, layout, tolerance).any()
    assert differing(wrong, wanted, layout, tolerance).tolist() == [False, True]


@pytest.mark.parametrize("override", [False, True])
def test_indices_into_shared_work_keep_todays_size_unless_the_user_vouches(session, tmp_path, override):
    body = "local float t[256]; t[lid] = a[n[i]]; barrier(CLK_LOCAL_MEM_FENCE); o[i] = t[lid];"
    keys = f"override = {str(override).lower()}"
    tuning = measure(
        session, workload_of(tmp_path, f"global const int *n, {A_O}", body, [INDICES, RANDOM, ZEROS], keys)
    )
    assert ("`n` may steer" in tuning.kept_because, len(tuning.candidates) > 1) == (not override, override)


def test_test_data_leave_alone_a_mask_that_may_guard_indices(tmp_path):
    parameters = f"global const int *valid, global const int *n, {A_O}"
    workload = workload_of(tmp_path, parameters, "if (valid[i]) o[n[i]] = a[i];", [INDICES, INDICES, RANDOM, ZEROS])
    roles = find_roles(workload, analyse(workload.source, (), "k"))
    assert {data.fillings[:2] for data in thorough_data(workload, roles)} == {("given", "given")}


def test_an_additive_mask_widens_no_tolerance():
    wanted = np.random.default_rng(0).uniform(-1, 1, 4096).astype(np.float32)
    wanted[128:] -= 10000
    got = np.where(np.arange(4096) < 128, 0.9 * wanted, wanted).astype(np.float32)
    wrong = differing(got.view(np.uint8), wanted.view(np.uint8), plain_layout("f32"), Tolerance(rounding=True))
    assert wrong.sum() == 128
