"""`run --specialize` learns variants on a program's own launches, also of kernels that see their groups."""

import json
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layer import looping_app
from lwstune.opencl import variant_cache
from lwstune.opencl.programs import analyse_on
from lwstune.source.analysis import trimmed_template
from lwstune.source.noise import may_hide_rounding, noise_mark
from lwstune.source.on_device import device_target
from lwstune.source.variants import VARIANT_KERNEL, LeftAlone, make_variant, refusals
from lwstune.store.database import read_store
from lwstune.workload.key import Launch
from lwstune.workload.recipe import Recipe
from observed import GENEROUS

APP = sys.executable, looping_app.__file__
ANSWERS = """
uint answers(uint axis) {
    return get_local_id(axis) + 7 * get_group_id(axis) + 97 * get_local_size(axis) + 991 * get_num_groups(axis)
        + 9973 * get_global_size(axis) + 99991 * get_global_id(axis);
}
kernel void k(global uint *out, int from) {
    size_t x = get_group_id(0) * get_local_size(0) + get_local_id(0), y = get_global_id(1) - from;
    out[y * get_global_size(0) + x] += answers(0) + 3 * answers(1) + 5 * answers(2);
}
"""


@pytest.fixture
def run(cli, tmp_path):
    """Gives the counts, having seen that the output is that of the program alone."""
    alone = {}

    def counts(kernel, length, *words, flags=(), **settings):
        alone[kernel] = alone.get(kernel) or subprocess.check_output([*APP, kernel, "1"], text=True, timeout=60)
        ran = cli(
            "run", "--summary", "summary.json", *flags, "--", *APP, kernel, length, *words, **GENEROUS, **settings
        )
        assert ran.out == alone[kernel]
        return json.loads((tmp_path / "summary.json").read_text())

    return counts


def variant_in(db):
    with read_store(db) as store:
        (tuning,) = store.tunings(served=True)
    return tuning.stored_variant


@pytest.mark.parametrize("words", [["blind"], ["replayable", "binary"], ["together"]], ids=" ".join)
def test_a_variant_is_learned_and_the_next_run_has_it_from_the_first_launch(run, db, words):
    assert run(words[0], "settled", *words[1:], flags=["--specialize"])["variants"] > 0
    assert "constants" in variant_in(db).recipe.levers
    later = run(words[0], "10", *words[1:])
    assert (later["variants"], later["trials"]) == (10, 0)
    assert run(words[0], "3", *words[1:], POCL_EXTRA_BUILD_FLAGS="-w")["variants"] == 0
    for path in variant_cache.folder().iterdir():
        path.write_bytes(path.read_bytes()[:-3] + b"bad")
    assert run(words[0], "1", *words[1:])["variants"] == 0


def test_a_run_without_the_flag_names_it_and_rewrites_nothing(cli, run):
    assert "`run --specialize` may speed it up" in cli("run", "--", *APP, "replayable", "judged", **GENEROUS).err
    assert run("replayable", "100")["missed"] == 100 and not variant_cache.folder().exists()


def test_timing_a_kernel_that_sees_its_groups_takes_no_variant_from_it(cli, run):
    run("replayable", "settled", flags=["--specialize"])
    optimized = cli("optimize", "--", *APP, "replayable", "3")
    assert "gets a faster size or variant" in optimized.out + optimized.err
    cli("record", "-o", "recording", "--", *APP, "replayable", "3")
    cli("tune", "recording", "--all", "--mode", "rapid")
    assert run("replayable", "10")["variants"] == 10


def test_a_kernel_that_relies_on_the_order_in_its_group_keeps_its_groups(run, db):
    run("racing", "settled", flags=["--specialize"])
    assert not (variant := variant_in(db)) or not variant.recipe.padding


@pytest.mark.parametrize(("flag", "cure"), [("--no-learn", "leave out --no-learn"), ("--on=adb:", "optimize")])
def test_specialize_is_refused_where_it_could_do_nothing(cli, flag, cure):
    assert cure in cli("run", "--specialize", flag, "--", "true", status=2).err


def template_of(queue, source):
    verdict = analyse_on(queue.context, source, (), "k")
    return trimmed_template(source, (), "k", device_target(queue.device), verdict)


def sizes(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@settings(max_examples=8)
@given(sizes(4), sizes(9), sizes(5), st.integers(0, 3), st.sampled_from([(1, 1), (2, 1), (1, 4)]))
def test_a_replayed_kernel_sees_the_programs_groups_at_any_real_size(queue, own, groups, real, start, items):
    extents, offset, recipe = tuple(np.multiply(own, groups).tolist()), (2, start), Recipe(True, items, trimmed=True)
    launch = Launch(None, "k", "", (), extents, ("buffer 4", "scalar 4"), (), False, own, offset)
    variant = make_variant(template_of(queue, ANSWERS), launch, recipe, exact=True)

    def output(source, name, global_size, local_size):
        values = np.zeros(np.prod(extents) + 64, np.uint32)
        out = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        kernel = cl.Kernel(cl.Program(queue.context, source).build(["-w"]), name)
        kernel(queue, global_size, local_size, out, np.int32(start), global_offset=offset)
        cl.enqueue_copy(queue, values, out)
        return values.tolist()

    padded = recipe.global_to_launch(extents, real, guarded=False)
    assert output(variant.source, VARIANT_KERNEL, padded, real) == output(ANSWERS, "k", extents, own)


@pytest.mark.parametrize(
    ("body", "own"),
    [
        ("out[get_local_id(0)] = 1;", None),  # only the driver knows its groups
        ("out[get_local_id(0)] = 1;", (3,)),  # the last group is smaller
        ("local int x; x = 1; barrier(CLK_LOCAL_MEM_FENCE); out[get_global_id(0)] = x;", (2,)),
        ("out[get_local_id(0)] = atomic_inc(out + 9);", (2,)),
    ],
)
def test_no_other_size_is_given_where_groups_cannot_be_replayed(queue, body, own):
    template = template_of(queue, f"kernel void k(global int *out) {{ {body} }}")
    with pytest.raises(LeftAlone):
        make_variant(template, Launch(None, "k", "", (), (8,), ("buffer 4",), default_size=own), Recipe(True), True)


@pytest.mark.parametrize(
    ("flag", "options", "refused"),
    [("int", (), {"restrict"}), ("float", (), set()), ("float", ("-cl-fast-relaxed-math",), {"restrict", "padding"})],
)
def test_no_lever_may_change_a_rounding_in_a_branch_that_a_buffer_can_turn_on(queue, flag, options, refused):
    source = f"""kernel void k(global float *sum, global const float *a, global const {flag} *on) {{
        size_t i = get_global_id(0);
        if (on[0] > 0) sum[i] += a[i] * a[i];
    }}"""
    launch = Launch(None, "k", "", options, (8,), ("buffer 32",) * 3)
    assert refusals(template_of(queue, source), launch).keys() & {"restrict", "padding"} == refused


@pytest.mark.parametrize(
    ("index", "sharing", "marks", "hides"),
    [
        ("i", (), "-fff-", False),
        ("i", ((0, 1, 0),), "-fff-", False),
        ("at[i]", (), "-fxf-", False),
        ("at[i]", ((1, 2, 0),), "-fxf-", True),
        ("(int)scale", (), "-ffx-", True),
    ],
)
def test_every_input_gets_noise_unless_it_steers_an_address(queue, index, sharing, marks, hides):
    source = f"""kernel void k(global float *out, global uchar *bytes, global const int *at, float scale, int n) {{
        size_t i = get_global_id(0);
        out[i] = ((global const float *)bytes)[{index}] * scale + at[i] + n;
    }}"""
    parameters = analyse_on(queue.context, source, (), "k").parameters
    assert ("".join(map(noise_mark, parameters)), may_hide_rounding(parameters, sharing)) == (marks, hides)
