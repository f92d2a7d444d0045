"""The rewriting of kernels: what it gives is the original's output, and what it cannot handle it leaves alone."""

import numpy as np
import pyopencl as cl
import pytest

from lwstune.opencl.live import Site
from lwstune.source.analysis import variant_template
from lwstune.source.includes import resolve_includes
from lwstune.source.variants import LeftAlone, constant_positions, make_variant, refusals
from lwstune.workload.key import Launch
from lwstune.workload.recipe import LEVERS, Recipe
from variant_cases import compare, launch_of, run_original, run_variant

EVERYTHING = Recipe(True, (1, 4), (2,), True)
BODY = "{ out[get_global_id(0)] = in[0] + n; }"
PARAMETERS = "(global int *out, global const int *in, int n)"
LAUNCH = Launch(None, "k", "", (), (7, 5), ("buffer 140", "buffer 140", "scalar 4"), ((2, 7),))


@pytest.mark.parametrize("seed", range(4))
def test_a_variant_leaves_what_its_original_leaves(queue, seed):
    compare(queue, 100 + seed, variants=2, standard="CL3.0" if seed % 2 else "CL1.2")


def test_images_structs_arrays_and_names_that_clash(queue):
    source = """
    typedef struct { int a; float b; } pair;
    typedef global float *floats;
    kernel void scale(floats out, constant float table[], int scale, read_only image2d_t item, sampler_t how,
                      pair both, int2 shift, global float (*rows)[7]) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        out[at.y * scale + at.x] += read_imagef(item, how, at + shift).x * table[both.a] + both.b + rows[at.y][at.x];
    }
    #define pair broken
    #define scale broken // ends in a splice \\"""
    pixels = np.arange(35, dtype=np.float32).reshape(5, 7)
    form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    image = cl.create_image(queue.context, cl.mem_flags.COPY_HOST_PTR, form, (7, 5), hostbuf=pixels)
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    both = np.array((3, 0.5), [("a", "i4"), ("b", "f4")])[()]
    args = [pixels, pixels, np.int32(7), image, sampler, both, cl.cltypes.make_int2(1, 0)[()], pixels]
    site = Site(source + "\n", (), "scale")
    launch = launch_of(site, (7, 5), [None if isinstance(arg, np.ndarray) else arg for arg in args])
    wanted = run_original(queue, site, launch, args)
    assert wanted[0] != pixels.tobytes()
    assert run_variant(queue, site, launch, EVERYTHING, (4, 3), args) == wanted
    assert make_variant(variant_template(site.source, (), "scale"), launch, EVERYTHING).source.count("restrict") == 3


def test_a_variant_keeps_lines_counters_and_the_names_of_functions(queue, tmp_path):
    (tmp_path / "where.h").write_text("\n\nint where(void) { return __LINE__ + 100 * __COUNTER__ + get_global_id(0); }")
    source = f"""#include "where.h"
    kernel void k{PARAMETERS} {{
        int value = where() + 1000 * __LINE__ + 10000 * __COUNTER__ * sizeof(__func__);
        out[get_global_id(1) * n + get_global_id(0)] = value;
    }}"""
    site = Site(resolve_includes(source, [tmp_path]), (), "k")
    args = [np.zeros(35, np.int32), np.zeros(35, np.int32), np.int32(7)]
    launch = launch_of(site, (7, 5), [None, None, args[2]])
    wanted = 23003 + np.arange(35, dtype=np.int32) % 7
    assert run_variant(queue, site, launch, EVERYTHING, (4, 3), args)[0] == wanted.tobytes()


def floats(body, options=()):
    """The template and the launch of a kernel whose key holds n, and neither t nor the integer step."""
    head = """constant float table[] = {0.1f, 0.3f};
    kernel void k(global float *out, global const float *in, int n, float t, int step)"""
    template = variant_template(f"{head} {{ int i = get_global_id(0); {body}; }}", options, "k")
    return template, LAUNCH._replace(options=options, arguments=(*LAUNCH.arguments, "scalar 4", "scalar 4"))


@pytest.mark.parametrize(
    ("body", "is_literal"),
    [
        ("out[i] = in[i] - n * 0.1f", False),
        ("out[i] = in[i] / convert_float(n + 1)", False),
        ("out[i] = in[i] / as_float(n)", False),
        ("out[i] = in[i] / *(float *)&n", False),
        ("out[i] = (t / convert_float2((int2)n)).y", False),
        ("out[i] = pown(in[i], n)", False),
        ("n *= 0.1f + t; out[i] = in[n]", False),
        ("out[i] = in[i] - table[n] * 3", False),
        ("out[i] = in[i] - (n > 2 ? 0.1f : 0.3f) * 3", False),
        ("for (int j = 0; j < n; j++) out[i] += in[i] - j * 0.1f", False),
        ("float s = 1; for (int j = 0; j < n; j++) s *= 1.1f; out[i] = in[i] + s * 0.3f", False),
        ("float s = 0; for (int j = 0; j < n; j++) s += in[i * n + j] * t; out[i] = s * 0.5f", True),
        ("if (i >= n) return; out[i] = ((global const int *)in)[i % n] * t", True),
        ("out[i] = n", True),
    ],
)
def test_an_integer_that_could_let_a_compiler_work_out_a_float_stays_an_argument(body, is_literal):
    assert constant_positions(*floats(body)) == (2,) * is_literal


@pytest.mark.parametrize(
    ("body", "options", "allowed"),
    [
        ("out[i] = t < 10 ? in[n] : in[i] * t + 1", (), {"padding"}),
        ("for (int j = 20; j < step; j++) out[i] += in[n] * t", (), {"padding"}),
        ("out[i] = step < 10 ? in[n] : in[i] / t", ("-cl-fast-relaxed-math",), set()),
        ("out[i] = in[n + step] / t", ("-cl-fast-relaxed-math",), set(LEVERS)),
        ("out[i] = step < 10 ? in[n] : t", (), set(LEVERS)),
    ],
)
def test_no_lever_may_change_the_rounding_in_a_branch_that_an_unchecked_value_takes(body, options, allowed):
    assert set(LEVERS) - set(refusals(*floats(body, options))) == allowed
    assert refusals(*floats(body, options), exact=False) == {}


def test_a_variant_names_the_buffers_that_must_be_apart():
    template = variant_template(f"kernel void k{PARAMETERS} {BODY}", (), "k")
    assert make_variant(template, LAUNCH, EVERYTHING).disjoint == (0, 1)
    assert make_variant(template, LAUNCH, Recipe(padding=True)).disjoint == ()


@pytest.mark.parametrize(
    ("before", "body", "levers", "reason"),
    [
        ("", "{ out[get_local_id(0)] = in[n]; }", LEVERS, "not group-blind: calls get_local_id at line 2"),
        ("", "{ int lwstune_item = n; out[get_global_id(0)] = in[lwstune_item]; }", LEVERS, "starts with lwstune_"),
        ("#undef get_global_size", BODY, LEVERS, "macro called get_global_size"),
        ("constant char name[] = __FILE__;", "{ out[get_global_id(0)] = in[n] + name[1]; }", LEVERS, "uses __FILE__"),
        ("", "{ out[get_global_id(0)] = in[n] * (1.0f / get_global_size(0)); }", ["padding", "items"], "global size"),
        ("", "{ out[0] = in[n]; }", ["items"], "reads no id"),
        ("", "{ atomic_add(out, in[get_global_id(0)] + n); }", ["restrict"], "calls atomic_add"),
        ("", "{ if (n) goto end; out[get_global_id(0)] = in[0]; end:; }", ["restrict"], "could not be followed"),
        (
            "#define CALL(f, x) f(x)\nint id(int d) { return get_global_id(d); }",
            "{ out[CALL(id, 0)] = in[n]; }",
            ["items"],
            "",
        ),
        (
            "#define OF(f) f(0)\nint id(int d) { return get_global_id(d); } int same(int d) { return d; }",
            "{ out[OF(id)] = in[OF(same)] + n; }",
            ["items"],
            "once rewritten",
        ),
        (
            "#define SIZE(x) sizeof(#x)\n#define BOTH(x) (SIZE(x) + x)",
            "{ out[BOTH(get_global_id(0))] = in[n]; }",
            ["items"],
            "other code",
        ),
    ],
)
def test_what_cannot_be_handled_is_left_alone_with_the_reason(before, body, levers, reason):
    template = variant_template(f"{before}\nkernel void k{PARAMETERS} {body}", (), "k")
    reasons = refusals(template, LAUNCH)
    assert set(reasons) == set(levers)
    assert all(reason in each for each in reasons.values())
    with pytest.raises(LeftAlone):
        make_variant(template, LAUNCH, EVERYTHING)


@pytest.mark.parametrize(
    ("launch", "reason"),
    [
        (LAUNCH._replace(scalars=()), "no integer argument keeps its value"),
        (LAUNCH._replace(arguments=(*LAUNCH.arguments[:2], "scalar 8")), "no integer argument"),
        (LAUNCH._replace(arguments=LAUNCH.arguments[:2]), "do not match"),
        (LAUNCH._replace(global_size=(35,)), "does not fit"),
        (LAUNCH._replace(global_offset=(2**31, 0)), "ids pass"),
    ],
)
def test_a_recipe_must_fit_its_launch(launch, reason):
    with pytest.raises(LeftAlone, match=reason):
        make_variant(variant_template(f"kernel void k{PARAMETERS} {BODY}", (), "k"), launch, EVERYTHING)


@pytest.mark.parametrize(
    "stored",
    [
        (("unroll", ()),),
        (("padding", (1,)),),
        (("items", (2, 1)),),
        *((("items", items), ("padding", ())) for items in [(3, 1), (2, 2), (1, 1), (2,), (), (0, 2), (1, 1, 2)]),
        *((("constants", positions),) for positions in [(), (-1,), (2, 2), (3, 2)]),
    ],
)
def test_only_known_recipes_are_read(stored):
    assert Recipe.read(EVERYTHING.specialization) == EVERYTHING
    with pytest.raises(ValueError, match="not a recipe"):
        Recipe.read(stored)
