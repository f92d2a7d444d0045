"""Seeded group-blind kernels, shapes and recipes. Each variant must leave just what its original leaves.

Every item adds to its own element, so an item that is skipped, done twice or given a wrong id shows. Buffers have no
slack, so that under Oclgrind an item too many is an invalid access.
"""

import random
import sys
from math import prod

import numpy as np
import pyopencl as cl

from lwstune.opencl.live import Site
from lwstune.opencl.programs import compile_context, compiler_of
from lwstune.source.analysis import variant_template
from lwstune.source.on_device import device_target
from lwstune.source.variants import VARIANT_KERNEL, constant_positions, make_variant, refusals
from lwstune.workload.device import identify
from lwstune.workload.recipe import ITEM_COUNTS, Recipe
from lwstune.workload.results import Specialized, StoredVariant
from records import made_up

PARAMETERS = "global uint *out, global const uint *in, int n, uint m, long wide, char narrow"
POSITION = " + ".join(
    f"(get_global_id({axis}) - get_global_offset({axis})) * {stride}"
    for axis, stride in enumerate(["1", "get_global_size(0)", "get_global_size(0) * get_global_size(1)"])
)
HELPERS = f"""
#define CAT_(a, b) a##b
#define CAT(a, b) CAT_(a, b)
#define TWICE(x) ((x) + (x))
#define ROW() row(3)
size_t position(void);
uint row(uint scale) {{ return scale * get_global_id(1); }}
uint CAT(id_, along)(uint axis) {{ return get_global_id(axis) + row(1); }}
uint mixed(uint a, uint b) {{ return a * 31 + (b ^ a >> 3); }}
size_t position(void) {{ return {POSITION}; }}
kernel void inner(global uint *out, uint add) {{ out[position()] += add + get_global_id(0); }}
kernel void grouped(global uint *out) {{ local uint t[4]; t[get_local_id(0)] = row(2); out[0] = t[0]; }}
"""
TERMS = [
    *("get_global_id(0)", "get_global_id(1)", "get_global_id(2)", "get_global_id(i % 3)", "get_work_dim()"),
    *("get_global_size(0)", "get_global_size(1)", "get_global_size(i % 3)", "get_global_offset(0)"),
    *("row(5)", "ROW()", "TWICE(row(7))", "CAT(id_, along)(0)", "id_along(row(1) % 2)", "in[i]", "in[i / 2]"),
    *("n", "m", "(wide >> 33)", "narrow", "__LINE__", "sizeof(get_global_id(0))"),
]
STATEMENTS = [
    "v = mixed(v, {0});",
    "if (({0} + {1}) % 5 == 0) {{ out[i] += v; return; }}",
    "n += {0} % 4; v += n;",
    "for (int j = 0; j < (n & 3); j++) out[i] += {0};",
    "inner(out, {0});",
    "out += i; *out ^= 1; out -= i;",
]
HEADS = [
    "kernel void k({parameters}) {{ {body} }}",
    "kernel void NAME({parameters}) {{ {body} }}",
    "#define PARAMETERS {parameters}\nkernel void CAT(k, )(PARAMETERS) {{ {body} }}",
    "#define MAKE(name) kernel void name({parameters}) {{ {body} }}\nMAKE(other)\nMAKE(k)",
]
EXTENTS = [1, 1, 2, 3, 5, 7, 8, 13]


def template_on(context, source, options, kernel):
    return variant_template(source, options, kernel, device_target(context.devices[0]), compiler_of(context))


def kernel_source(chance, linear):
    terms = TERMS + ["get_global_linear_id()"] * 4 * linear
    statements = [chance.choice(STATEMENTS).format(*chance.sample(terms, 2)) for _ in range(6)]
    start = "get_global_linear_id()" if linear else chance.choice([POSITION, "position()"])
    body = f"size_t i = {start}; uint v = 77777; {' '.join(statements)} out[i] += v + {' + '.join(terms)};"
    return HELPERS + chance.choice(HEADS).format(parameters=PARAMETERS, body=body)


def shape(chance):
    extents = [chance.choice(EXTENTS) for _ in range(chance.choice([1, 2, 2, 3]))]
    if len(extents) == 1:
        extents = [chance.choice([1, 31, 1031, 2053])]  # the longest have an aligned stride
    return tuple(extents), chance.choice([None, tuple(chance.randrange(9) for _ in extents)])


def recipe_for(chance, template, launch):
    items = [1, 1]
    items[chance.randrange(min(2, len(launch.global_size)))] = chance.choice([1, *ITEM_COUNTS])
    constants = tuple(position for position in constant_positions(template, launch) if chance.random() < 0.6)
    restrict = chance.random() < 0.5
    return Recipe(max(items) > 1 or chance.random() < 0.7 or not constants, tuple(items), constants, restrict)


def run(queue, kernel, geometry, args):
    """`args` as the launch leaves them. An array stands for a buffer."""
    flags = cl.mem_flags.COPY_HOST_PTR
    values = [cl.Buffer(queue.context, flags, hostbuf=arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    kernel.set_args(*values)
    cl.enqueue_nd_range_kernel(queue, kernel, *geometry)
    arrays = {index: np.empty_like(arg) for index, arg in enumerate(args) if isinstance(arg, np.ndarray)}
    for index, array in arrays.items():
        cl.enqueue_copy(queue, array, values[index])
    return [array.tobytes() for array in arrays.values()]


def launch_of(site, global_size, args, offset=None):
    return site.launch(global_size, site.describe(args), offset)


def run_variant(queue, site, launch, recipe, local_size, args):
    variant = make_variant(template_on(queue.context, site.source, site.options, site.name), launch, recipe)
    kernel = compile_context(queue.context).kernel(variant.source, site.options, VARIANT_KERNEL)
    extents = recipe.global_to_launch(launch.global_size, local_size, guarded=False)
    return run(queue, kernel, (extents, local_size, launch.global_offset), args)


def run_original(queue, site, launch, args):
    kernel = compile_context(queue.context).kernel(site.source, site.options, site.name)
    return run(queue, kernel, (launch.global_size, None, launch.global_offset), args)


def with_made_up_variant(queue, workload, recipe, local_size, device=None, **changes):
    """A stored tuning whose plain size is today's, and its source, without measuring."""
    template = template_on(queue.context, workload.source, workload.options, workload.kernel)
    fields = {"time_ns": 1000, "plain_time_ns": 2000, "build_ns": 10**9, "address_bits": 64, "has_double": True}
    fields["fingerprint"] = make_variant(template, workload.launch, recipe).fingerprint
    winner = StoredVariant(specialization=recipe.specialization, local_size=local_size, **fields | changes)
    facts = {"group_blind": True, "specialized": Specialized(winner)}
    return made_up(workload, device or identify(queue.device), workload.default_size, **facts)


def compare(queue, seed, variants, standard="CL1.2"):
    chance = random.Random(seed)
    site = Site(kernel_source(chance, linear=standard != "CL1.2"), ("-DNAME=k", f"-cl-std={standard}"), "k")
    template = template_on(queue.context, site.source, site.options, site.name)
    for _ in range(variants):
        global_size, offset = shape(chance)
        out, given = np.random.default_rng(seed).integers(0, 2**32, (2, prod(global_size)), np.uint32)
        integers = [
            chance.choice([np.int32(7), np.int32(-(2**31)), np.uint32(2**32 - 6)]),
            chance.choice([np.uint32(2**32 - 1), np.int32(-2)]),
            chance.choice([np.int64(-(2**63)), np.int64(5 << 40), np.uint64(2**64 - 1)]),
            chance.choice([np.int8(-128), np.uint8(200)]),
        ]
        args = [out, given, *integers]
        launch = launch_of(site, global_size, [None, None, *integers], offset)
        assert refusals(template, launch) == {}, site.source
        recipe = recipe_for(chance, template, launch)
        local_size = tuple(chance.choice([1, 2, 3, 5]) for _ in global_size) if recipe.padding else None
        wanted = run_original(queue, site, launch, args)
        assert wanted[0] != out.tobytes()
        assert run_variant(queue, site, launch, recipe, local_size, args) == wanted, (seed, launch, recipe, local_size)


if __name__ == "__main__":
    platform = next(platform for platform in cl.get_platforms() if platform.name == "Oclgrind")
    oclgrind = cl.CommandQueue(cl.Context(platform.get_devices()))
    for seed in range(int(sys.argv[1])):
        compare(oclgrind, seed, variants=4)
    print("done")
