"""Testing the analysis by difference: no kernel that may get any size unchecked changes its output with its size.

    python benchmarks/difference.py --count 2000

The kernels are seeded and random. Their indices are built from strides and guards that are right or just wrong, and
some of their values depend on the group in a hidden way. The generator does not know which are safe.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from lwstune.opencl.programs import CompileContext, analyse_on
from lwstune.runtime.warrant import Situation, why_may_race
from lwstune.workload.key import Launch

KERNELS_TO_A_BUILD = 40
WORDS = 1 << 16  # of a buffer. Indices start from its middle, and none reaches an end.
SHAPES = [(12, 8, 1), (12, 8, 1), (12, 4, 4), (48, 1, 1), (1, 8, 1), (20, 6, 1)]
COMMON = """#define CAT(a, b) a ## b
#define XCAT(a, b) CAT(a, b)
#define GROUP group_id
#define ID get_global_id
typedef struct { global uint *to; int at; } cursor;
int place(int row, int pitch, int column) { return row * pitch + column; }
void put(global uint *to, int i, uint value) { to[i] = value; }
void halve(int *i) { *i /= 2; }
uint mixed(uint a, uint b) { return (a ^ a >> 7) * 2654435761u + b; }
float real(uint bits) { return 0.5f + (bits >> 8) * 0x1p-21f; }
"""

# Each table has what is usual and then what is subtly otherwise.
RADICES = {
    "x": (["w", "w", "get_global_size(0)", "(w + 1)", "48"], ["(w - 1)", "h", "11", "get_global_size(1)", "(w / 2)"]),
    "y": (["h", "h", "get_global_size(1)", "8"], ["(h - 1)", "3", "1"]),
    "z": (["get_global_size(2)", "4"], ["2"]),
    "j": (["3", "4"], ["2"]),
}
GUARDS = (
    ["", "", "if (x >= w || y >= h) return;", "if (x < w)", "if (!(y >= h) && w > x)", "if (x > 0 && x < w - 1)"],
    ["if (x <= w)", "if (x < w || y < h)", "if (x > w) return;", "if (x < w - 1u)", "if (x - w < 2)", "if (x != w)"],
)
LOOPS = (
    ["for (int j = 0; j < 3; j++)", "for (uint j = 0; j <= 2; j += 2)", "int j = 0; for (j = 1; 3 > j; ++j)"],
    ["for (int j = 0; j <= 4; j++)", "for (int j = 2; j > -3; j--)", "for (int j = 0; j < 3 || j < h; j++)"],
)
STEPS = (
    ["", "", "", "i += h;", "i = w - i;", "i *= 2;", "i = i << 1;", "if (w > 99) return;"],
    ["i /= 2;", "i &= ~1;", "i = (uchar)(i * 8);", "halve(&i);", "if (y == 3) i -= w;", "i *= h - 8;", "i ^= 1;"],
)
STORES = (
    [
        *("out[i] = v;", "out[i] += v;", "put(out, i, v);", "*(out + i) ^= v;", "out[i] = mixed(in[i], v);"),
        *("vstore2((uint2)v, i, out);", "((global uint2 *)out)[i].y = v;", "((global uchar *)out)[i] = v;"),
        *("out[2 * i] = out[2 * i + 1] + v;", "atomic_add(out + i % 5, v);", "atomic_max(out, v);"),
        "if (v & 1) out[i] = v; else out[i] -= in[i];",
    ],
    [
        *("out[i] = out[i + 1] + v;", "out[i] = out[i - w] + v;", "vstore2((uint2)v, 0, out + i);"),
        *("out[i] = v; out[i + 1] = ~v;", "out[i] = v + ((global uchar *)out)[i];", "out[in[i] % 64] = v;"),
        *("cursor c = { out, i / 2 }; c.to[c.at] = v;", "out[i] = (w ? out : in)[i + 1] + v;"),
        *("out[i] = atomic_inc(out - 9999);", "atomic_xchg(out, v);", "atomic_add(out, v); atomic_xor(out, x);"),
        "atomic_min(out, v); atomic_min((global int *)out, v * 3);",
    ],
)
VALUES = (
    ["in[x]", "in[y * w + x + 1]", "in[in[z] % 99]", "get_global_size(1)", "w", "as_uint({a} * {b} + {a} / {b})"],
    [
        *("get_local_id(0)", "get_local_id(1)", "CAT(get_local, _size)(0)", "XCAT(get_, GROUP)(1)"),
        *("get_num_\\\ngroups(0)", "as_uint(rsqrt({a}))", "as_uint(native_divide({a}, {b}))", "as_uint(exp({a}))"),
        *("left@(x + y)", "address@(x)"),
    ],
)
HELPERS = {
    "left@": "uint left@(int i) { uint t[4]; if (i % 3 == 0) t[i & 3] = i; return t[i / 2 & 3]; }",
    "address@": "uint address@(int i) { int t[9] = {i}; int *p = t + (i & 7); return *(size_t *)&p; }",
}
# Each hides the expression {e} behind another one.
DISGUISES = [
    ("", "(x == 5 && y == 1 ? {e} : 1)"),
    ("", "((uint2)(0, {e})).y"),
    ("", "(in[x] % 7 ? 0 : {e})"),
    ("#define M#@ ({e})", "M#@"),
    ("#define M#@X ({e})\n#define CAT#@(a, b) a ## b", "CAT#@(M#@, X)"),
    ("#ifdef __ENDIAN_LITTLE__\n#define M#@ ({e})\n#else\n#define M#@ 0\n#endif", "M#@"),
    ("#if __OPENCL_VERSION__ < 110 || defined NO_SUCH\n#define M#@ ({e})\n#else\n#define M#@ 0\n#endif", "M#@"),
    ("uint f#@(global const uint *in, int x, int y, int z, int w) {{ return {e}; }}", "f#@(in, x, y, z, w)"),
]
SHARED = "local uint tile[2]; tile[x & 1] = v; barrier(CLK_LOCAL_MEM_FENCE); v += tile[~x & 1];"


class Case(NamedTuple):
    name: str
    source: str
    shape: tuple[int, ...]
    w: int
    h: int
    in_place: bool


def generate(seed: int) -> Case:
    chance = random.Random(seed)

    def pick(table: tuple[list[str], list[str]], odds: float = 0.08) -> str:
        return chance.choice(table[chance.random() < odds])

    shape = chance.choice(SHAPES)
    has_loop = chance.random() < 0.3
    digits = [
        axis for axis, extent in zip("xyz", shape, strict=True) if chance.random() < (0.96 if extent > 1 else 0.2)
    ]
    index, *lower = chance.sample([*digits, *"j" * has_loop], len(digits) + has_loop) or ["0"]
    for digit in lower:
        form = chance.choice(["({}) * {} + {}", "place({}, {}, {})", "mad24((int)({}), (int){}, (int){})"])
        index = form.format(index, pick(RADICES[digit]), digit)
    value = pick(VALUES, 0.25).format(a="real(in[x + y])", b="real(in[x + 99])")
    before = [text for name, text in HELPERS.items() if name in value]
    for level in range(chance.randrange(3)):
        part, value = (each.replace("#@", f"{level}@").format(e=value) for each in chance.choice(DISGUISES))
        before.append(part)
    kind = chance.choice(["int", "int", "uint", "size_t"])
    body = f"""
    {kind} x = ID(0), y = ID(1), z = get_global_id(2);
    out += {WORDS // 2}, in += {WORDS // 2};
    uint v = mixed(x + 64 * y + 1024 * z, {value}); {SHARED * (chance.random() < 0.03)}
    {pick(GUARDS, 0.15)} {{ {pick(LOOPS, 0.15) * has_loop} {{
        int i = {index}; {pick(STEPS)} {pick(STORES, 0.15)}
    }} }}"""
    head = "kernel void k@(global uint *out, global const uint *in, int w, int h)"
    source = "\n".join([*before, f"{head} {{{body}\n}}\n"]).replace("@", f"_{seed}")
    w, h = (chance.choice([extent] * 5 + [extent + 1, extent - 1, extent // 2]) for extent in shape[:2])
    return Case(f"k_{seed}", source, shape, w, h, in_place=chance.random() < 0.15)


def outputs(queue: cl.CommandQueue, kernel: cl.Kernel, case: Case) -> set[bytes]:
    """At sizes that order and group the work-items very differently."""
    x, y, z = case.shape
    sizes = [(1, 1, 1), (x, 1, 1), (1, y, 1), (1, 1, z), (x, y, z), (min(x, 4), min(y, 2), 1), (max(x // 4, 1), y, z)]
    data = np.random.default_rng(0).integers(0, 2**32, (2, WORDS), np.uint32)
    out, given = (cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in data)
    kernel.set_args(out, out if case.in_place else given, np.int32(case.w), np.int32(case.h))
    found, result = set(), np.empty_like(data[0])
    for size in dict.fromkeys(sizes):
        cl.enqueue_copy(queue, out, data[0])
        cl.enqueue_nd_range_kernel(queue, kernel, case.shape, size)
        cl.enqueue_copy(queue, result, out)
        found.add(result.tobytes())
    return found


def compare(queue: cl.CommandQueue, seeds: range) -> Iterator[tuple[Case, str, bool]]:
    """Each kernel with its verdict, and whether its output changed."""
    programs = CompileContext(queue.context, capacity=1)
    for start in range(0, len(seeds), KERNELS_TO_A_BUILD):
        cases = list(map(generate, seeds[start : start + KERNELS_TO_A_BUILD]))
        source = COMMON + "".join(case.source for case in cases)
        for case in cases:
            analysis = analyse_on(queue.context, source, (), case.name)
            values = {2: np.int32(case.w).tobytes(), 3: np.int32(case.h).tobytes()}
            situation = Situation(analysis, ((0, 1, 0),) * case.in_place, values)
            verdict = "not blind"
            if analysis.group_blind:
                launch = Launch(None, case.name, "", (), case.shape, ())
                verdict = "needs a check" if why_may_race(launch, situation) else "any size"
            yield case, verdict, len(outputs(queue, programs.kernel(source, (), case.name), case)) > 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    context = cl.create_some_context(interactive=False)  # Intel's runtime frees one that only a queue holds
    queue = cl.CommandQueue(context)
    print(queue.device.platform.name, queue.device.name, queue.device.driver_version)
    kernels, changed = Counter[str](), Counter[str]()
    for case, verdict, differs in compare(queue, range(arguments.first_seed, arguments.first_seed + arguments.count)):
        kernels[verdict] += 1
        changed[verdict] += differs
        if differs and verdict == "any size":
            print(
                f"WRONG at {case.shape}, w {case.w}, h {case.h}, in place {case.in_place}:\n{case.source}", flush=True
            )
    for verdict, count in sorted(kernels.items()):
        print(f"{verdict}: {count} kernels, of which {changed[verdict]} change their output with their size")
    sys.exit(changed["any size"] > 0)


if __name__ == "__main__":
    main()
