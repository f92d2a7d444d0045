"""Data races, deciding scalars, premises and private memory, as the analysis finds them."""

import runpy
from collections import Counter
from pathlib import Path

import pytest

from lwstune.opencl import verdicts
from lwstune.source.analysis import analyse
from lwstune.source.facts import Bound, Macro, Target
from lwstune.source.includes import as_compiled
from lwstune.workload.device import identify
from lwstune.workload.key import code_of

HELPERS = """typedef struct { float a, b[3]; } pair;
int at(int x, int y, int pitch) { return y * pitch + x; }
void put(global float *to, int i, float value) { to[i] = value; }
void bump(int *i) { *i /= 2; }
"""
FLAT = {axis: Bound(axis, None, 1) for axis in range(3)}
LINE, PLANE = {FLAT[1], FLAT[2]}, {FLAT[2]}
W, H = 2, 3  # the positions of those arguments


def analysed(body, options=()):
    head = "kernel void k(global const float *in, global float *out, int w, int h, float t, write_only image2d_t image)"
    ids = "int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);"
    return analyse(f"{HELPERS}{head} {{ {ids}\n{body} }}", options, "k")


@pytest.mark.parametrize(
    ("body", "bounds", "access"),
    [
        ("out[x] = in[x];", LINE, "aA----"),
        ("out[x] = in[(int)in[x]] + in[x + 1];", LINE, ".A----"),
        ("out[x] *= 2;", LINE, "-A----"),
        ("out[w - 1 - x] = in[x];", LINE, ".A----"),
        ("out[y * w + x + h] = 1;", {Bound(0, W), *PLANE}, "-A----"),
        ("out[y * (w + 2) + x] = 1;", {Bound(0, W), *PLANE}, "-A----"),
        ("if (x >= w || y >= h) return; out[y * w + x] = in[y * w + x];", PLANE, "aA----"),
        ("if (x < w && y < h) out[y * w + x] = in[x * h + y];", PLANE, ".A----"),
        ("if (x < w || y < h) out[y * w + x] = 1;", {Bound(0, W), *PLANE}, "-A----"),
        ("if (x <= w) out[y * w + x] = 1;", {Bound(0, W), *PLANE}, "-A----"),
        ("if (x < w - 1u) out[y * w + x] = 1;", {Bound(0, W), *PLANE}, "-A----"),
        ("out[y * get_global_size(0) + x] = 1;", PLANE, "-A----"),
        ("out[x * get_global_size(0) + y] = 1;", {Bound(1, None, other_axis=0), *PLANE}, "-A----"),
        ("out[x * 1024 + y] = 1;", {Bound(1, None, 1024), *PLANE}, "-A----"),
        ("out[(z * h + y) * w + x] = 1;", {Bound(0, W), Bound(1, H)}, "-A----"),
        ("out[4 * x] = out[4 * x + 3];", LINE, "-A----"),
        ("for (int j = 0; j < 4; j++) out[(x << 2) + j] = 1;", LINE, "-A----"),
        ("for (int j = 0; j < w; j++) out[x * w + j] += 1;", LINE, "-A----"),
        ("for (int j = 0; j < h; j++) out[j * w + x] += 1;", {Bound(0, W), *LINE}, "-A----"),
        ("for (int i = x; i < w; i += get_global_size(0)) out[i] = in[i];", LINE, "aA----"),
        ("if (x < w) { out[x] = 1; out[x + w] = 2; }", LINE, "-A----"),
        ("vstore4(vload4(x, in), x, out);", LINE, "aA----"),
        ("vstore3(vload4(x, in).xyz, x, out);", LINE, ".A----"),
        ("((global float4 *)out)[x].y = out[4 * x + 1];", LINE, "-A----"),
        ("((global pair *)out)[x].a = 1;", LINE, "-A----"),
        ("put(out + h / 2, at(x, y, w), 1);", {Bound(0, W), *PLANE}, "-A----"),
        ("global float *row = &out[mad24(y, w, 0)]; row += x; *row = 1;", {Bound(0, W), *PLANE}, "-A----"),
        ("float own[4] = {0}; for (int j = 0; j < 4; j++) own[j] = in[j]; out[x] = own[y];", LINE, ".A----"),
        ("int j; float v; if (w) v = 1; else v = t; for (j = 0; j < h; j++) v += j; out[x] = v;", LINE, "-A----"),
        ("out[x] = mad(in[x], t, sqrt(t)) / w;", LINE, "aA----"),
        ("switch (w) { case 0: out[x] = 1; break; default: out[x] = 2; }", LINE, "-A----"),
        ("write_imagef(image, (int2)(x, y), 1);", PLANE, "-----A"),
        ("int2 p = (int2)(x, y); if (p.x < w) write_imagef(image, p, 1), out[p.y * w + p.x] = 1;", PLANE, "-A---B"),
        ("atomic_inc((global int *)out + (int)in[x]); atomic_sub((global int *)out, 2);", set(), ".*----"),
    ],
)
def test_work_items_that_keep_to_their_own_elements_do_not_race(body, bounds, access):
    races = analysed(body).races
    assert (races.reason, set(races.bounds), races.access) == ("", bounds, access)


@pytest.mark.parametrize(
    "body",
    [
        "out[x] = out[x + 1];",
        "out[(int)in[x]] = x;",
        "out[0] = x;",
        "out[x / 2] = x;",
        "out[(uchar)x] = x;",
        "short i = x; out[i] = x;",
        "out[x * 65536u * 65536u] = x;",
        "out[x * w] = x;",
        "out[x + y] = x;",
        "out[x * y] = x;",
        "out[4 * x] = out[4 * x + 4];",
        "for (int j = 0; j <= 4; j++) out[4 * x + j] = x;",
        "for (int j = 0; j < 4; j++) { j++; out[4 * x + j] = out[4 * x]; }",
        "for (int j = 0; j < 4; j--) out[4 * x + j] = x;",
        "int j = 0; do out[4 * x + j] = x; while (j++ < 4);",
        "for (int j = 0; j < h; j++) { out[x] = j; x /= 2; }",
        "int j = 0; for (; j < 4; j++); out[4 * x + j] = out[4 * x];",
        "if (y) x = 0; out[x] = y;",
        "w && (x = 0); out[x] = y;",
        "switch (w) { case 0: x = 0; case 1: out[x] = y; }",
        "bump(&x); out[x] = y;",
        "vstore4(x, 0, out + 3 * x);",
        "((global char *)out)[x] = out[x];",
        "((global float4 *)(out + x))->y = x;",
        "out[x] = ((global float4 *)out)->y;",
        "((global pair *)out)[x].b[y] = x;",
        "global const float *p = w ? in : out; out[x] = p[x + 1];",
        "fract(t, out);",
        "atomic_inc((global int *)out); atomic_max((global int *)out, x);",
        "atomic_min((global int *)out, -x); atomic_min((global uint *)out, x);",
        "atomic_inc((global int *)out); out[x + 1] = out[0];",
        "write_imagef(image, (int2)(x / 2, 0), 1);",
        "int2 p = (int2)(x, y); p.x = 0; write_imagef(image, p, 1);",
        "int2 p = (int2)(0, x); write_imagef(image, p.xx, 1);",
    ],
)
def test_a_possible_race_is_named_with_its_parameter_and_line(body):
    analysis = analysed(body)
    assert analysis.group_blind
    assert analysis.races.reason.endswith(" image at line 6" if "image" in body else " out at line 6")
    assert "*" in analysis.races.access


@pytest.mark.parametrize(
    "body",
    [
        "float v[4]; v[y] = 1; out[x] = v[0];",
        "float v; if (w) v = 1; out[x] = v;",
        "float v; for (int j = 0; j < w; j++) v = j; out[x] = v;",
        "for (int j = 0; j < w; j++) { float v; if (j == 0) v = 1; out[x] += v; }",
        "float2 v; v.x = 1; out[x] = v.y;",
        "pair v; v.a = 1; out[x] = v.b[0];",
        "int v; bump(&v);",
        "switch (w) { case 0:; float v = 1; case 1: out[x] = v; }",
    ],
)
def test_private_memory_that_may_be_unset_calls_for_a_check(body):
    assert analysed(body).races.reason == "v may hold what another work-item left at line 6"


def test_a_function_that_may_return_nothing_calls_for_a_check():
    source = "int f(int i) { if (i) return 1; } kernel void k(global int *out) { out[get_global_id(0)] = f(2); }"
    assert analyse(source, (), "k").races.reason.startswith("f may hold")


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        ("rsqrt(t)", (), "rsqrt"),
        ("native_divide(in[x], t)", (), "native_divide"),
        ("in[x] / t", ("-cl-fast-relaxed-math",), "-cl-fast-relaxed-math"),
        ("fmax(in[x / w], t)", ("-cl-fast-relaxed-math",), ""),
    ],
)
def test_floats_that_a_size_may_round_otherwise_call_for_a_check(value, options, cause):
    analysis = analysed(f"out[x] = {value};", options)
    assert analysis.group_blind and analysis.races.reason.partition(" may round otherwise")[0] == cause


@pytest.mark.parametrize(
    ("pragma", "is_fast"),
    [
        ("#pragma clang fp contract(on) reassociate(on)", True),
        ('_Pragma("clang fp reciprocal(on)")', True),
        ("#pragma float_control(precise, off)", True),
        ("#pragma OPENCL FP_CONTRACT OFF", False),
    ],
)
def test_fast_math_may_come_from_a_pragma(pragma, is_fast):
    analysis = analysed(f"{{\n{pragma}\nout[x] = in[x] / t; }}")
    assert analysis.group_blind and analysis.races.reason.startswith("a pragma for fast math") == is_fast


def test_fast_math_may_come_from_the_environment_and_is_no_part_of_the_key(queue, monkeypatch):
    source = "kernel void k(global float *x) { x[get_global_id(0)] /= 3; }"
    subject = verdicts.Subject("k", code_of(source), (), identify(queue.device))

    def why_it_may_race():
        return verdicts.judged(subject, lambda: verdicts.analyse_here(subject, source)).races.reason

    assert not why_it_may_race()
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    assert why_it_may_race().startswith("-cl-fast-relaxed-math may round")
    assert as_compiled(source, (), "") == (source, ())


def test_two_images_are_never_in_step():
    source = """kernel void k(read_only image2d_t in, write_only image2d_t out) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(out, at, read_imagef(in, at));
    }"""
    assert analyse(source, (), "k").races.access == ".A"


def test_no_random_kernel_that_may_get_any_size_changes_with_its_size(queue):
    compare = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "difference.py"))["compare"]
    counts = Counter((verdict, differs) for _, verdict, differs in compare(queue, range(30)))
    assert counts["any size", True] == 0
    # Neither harmless kernels nor an analysis that refuses everything may pass.
    assert counts["any size", False] >= 10 and counts["needs a check", True] and counts["not blind", True]


def test_what_is_written_is_told_for_kernels_that_are_not_blind_or_not_followed():
    assert analysed("out[get_local_id(0)] = in[x];").races.access == ".*----"
    lost = analysed("again: out[x--] = 1; if (x > 0) goto again;").races
    assert lost.reason and lost.access == "**---*"


@pytest.mark.parametrize(
    ("body", "deciding"),
    [
        ("out[x] = t * get_local_id(0) + t;", ()),
        ("out[x] = in[x] + w; write_imagef(image, (int2)(x, y), get_local_id(0));", ()),
        ("if (w < 2) out[x] = get_local_id(0);", (W,)),
        ("out[x + h] = get_local_id(0);", (H,)),
        ("out[x] = in[x] + (w & 4) * get_local_id(0);", (W,)),
        ("out[x] = in[x] + w * get_local_id(0);", (W,)),
        ("out[x] = (t > 9) * get_local_id(0);", (4,)),
        ("out[x] = (int)t * get_local_id(0);", (4,)),
        ("out[x] = fmax(t, get_local_id(0));", (4,)),
        ("local int s[9]; s[x] = 1; out[x] = s[0] * h;", (H,)),
        ("float v = out[x + 1]; barrier(CLK_GLOBAL_MEM_FENCE); out[x] = v * w;", (W,)),
        ("out[x / 2] = x % 2 ? w : h;", (W, H)),
        ("out[x] = in[x + 1] * w + h;", (W,)),
    ],
)
def test_scalars_that_could_hide_a_wrong_size_are_deciding(body, deciding):
    assert analysed(body).deciding == deciding


def test_premises_are_just_the_answers_that_the_kernel_rests_on():
    source = """
        #ifdef cl_khr_fp64
        #pragma OPENCL EXTENSION cl_khr_fp64 : enable
        #endif
        kernel void plain(global int *out) { out[get_global_id(0)] = 1; }
        kernel void k(global int *out) {
        #if defined TILES || !defined FAST || LEVEL < 2
            barrier(CLK_LOCAL_MEM_FENCE);
        #endif
        }"""
    answers = Macro("cl_khr_fp64", True, 1), Macro("FAST", True, 1), Macro("LEVEL", True, 3), Macro("TILES", False)
    assert analyse(source, (), "plain", Target(macros=answers)).premises == ()
    analysis = analyse(source, (), "k", Target(macros=answers))
    assert analysis.group_blind and analysis.premises == (Macro("FAST", True), *answers[2:])
    assert analyse(source, (), "k", Target(macros=analysis.premises)) == analysis


def test_private_bytes_count_the_arrays_of_all_that_is_called():
    source = """
        float f(int i) { float own[1000]; own[i] = 1; return own[0]; }
        float unused(int i) { float own[50]; return own[i]; }
        kernel void k(global float *out) { local int s[64]; struct { int a[6]; } t; out[0] = f(t.a[0]); }"""
    assert analyse(source, (), "k").private_bytes == 4024
