"""Which kernels are group-blind, and what the analysis says of their parameters."""

import pickle
import random
import re
import subprocess
import sys
from dataclasses import astuple

import pytest

from lwstune import InputError
from lwstune.families import winograd
from lwstune.opencl.programs import CompileContext, analyse_on
from lwstune.source.analysis import analyse
from lwstune.source.compiler import Compiler
from lwstune.source.facts import Field, Layout, Macro, Target
from lwstune.source.includes import resolve_includes
from lwstune.suite import load_suites
from support import write_suite

CL2 = ("-cl-std=CL2.0",)


def kernel(body, before="", parameters="global int *y"):
    return f"{before}\nkernel void k({parameters}) {{\nint i = get_global_id(0);\n{body}\n}}\n"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (kernel("y[i] = get_num_groups(0);"), "calls get_num_groups at line 4"),
        (kernel("barrier(CLK_GLOBAL_MEM_FENCE);"), "calls barrier"),
        (kernel("local int t[4]; t[0] = 1;"), "uses local memory (t)"),
        (kernel("", "typedef local int *tile;", "tile t"), "uses local memory (t)"),
        (kernel("", "__attribute__((reqd_work_group_size(2, 1, 1)))"), "has reqd_work_group_size"),
        (kernel("", "__attribute__((reqd_work_group_size(2, 1, 1))) kernel void k(global int *);"), "has reqd_work"),
        (kernel('__asm__("nop");'), "has inline assembly"),
        (kernel("y[i] = work_group_reduce_add(i);"), "calls work_group_reduce_add"),
        (kernel("y[i] = get_sub_group_local_id();"), "calls get_sub_group_local_id"),
        (kernel("other(y);", "kernel void other(global int *y) { y[get_group_id(0)] = 1; }"), "calls get_group_id"),
        (kernel("y[atomic_inc(y)] = i;"), "uses the result of atomic_inc"),
        (kernel("y[i] = ({ atomic_inc(y); });"), "uses the result of atomic_inc"),
        (kernel("atomic_xchg(y, i);"), "calls atomic_xchg"),
        (kernel("while (!y[0]);", "", "volatile global int *y"), "uses volatile global memory"),
        (kernel('printf("%d", i);'), "calls printf"),
        (kernel("y[i] = last; last = i;", "global int last;"), "shares the variable last"),
        (kernel("y[i] = (size_t)&i;"), "takes a private address"),
        (kernel("y[i] = as_ulong(&i);"), "takes a private address"),
        (kernel("size_t at = &i; y[i] = at;"), "takes a private address"),
        (kernel("float2 v = 0; y[i] = as_ulong(&v);"), "takes a private address"),
        (kernel("int t[2] = {0}; y[i] = f(t);", "int f(int t[]) { return (size_t)t; }"), "takes a private address"),
        (kernel("y[i] = *now;", "global int last; global int *const now = &last;"), "shares the variable now"),
        (kernel("y[i] = *now;", "global int last; const global int *constant now = &last;"), "shares the variable"),
        (
            kernel("y[i] = *each[0];", "global int last; global int *const each[] = { &last };"),
            "shares the variable each",
        ),
        (kernel("y[i] = *s.p;", "global int last; constant struct { global int *p; } s = { &last };"), "shares the"),
        (kernel("static global int count; y[i] = count++;"), "shares the variable count"),
        (kernel("y[i] = atomic_load((global atomic_int *)y);"), "calls atomic_load"),
        (kernel("atomic_store((global atomic_int *)y, i);"), "calls atomic_store"),
        (kernel("volatile int *p = y; while (!*p);"), "uses volatile global memory"),
        (kernel("y[i] = to_local((int *)y) != 0;"), "local"),
        (kernel("y[i] = get_enqueued_local_size(0);"), "calls get_enqueued_local_size"),
        (kernel("y[i] = sub_group_shuffle(i, 0);"), "calls sub_group_shuffle"),
        (kernel("", "__attribute__((intel_reqd_sub_group_size(8)))"), "has intel_reqd_sub_group_size"),
        (kernel("enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{ y[0] = 1; });"), "calls enqueue_kernel"),
    ],
)
def test_what_can_see_the_group_is_named(source, reason):
    analysis = analyse(source, (), "k")
    assert (analysis.group_blind, analysis.judged) == (False, True)
    assert reason in analysis.reason


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (kernel("y[i] = lane();", "int lane(void);"), (), "calls lane, which is declared but not defined"),
        (kernel("y[i] = _local_id_x;", "extern constant size_t _local_id_x;"), (), "reads _local_id_x, which is"),
        (kernel("y[i] = clz(1, 2);", 'int clz(int, int) __asm__("_Z12get_local_idj");'), (), "not defined"),
        (kernel("y[i] = __builtin_readcyclecounter();"), (), "unknown function"),
        (kernel("y[i] = arm_get_core_id();"), (), "does not parse"),
        (kernel("y[i] = qcom_get_physical_sub_group_id();"), (), "does not parse"),
        (kernel("y[i] = clock_read_device();"), (), "does not parse"),
        (kernel("read_pipe(p, y + i);", "", "global int *y, read_only pipe int p"), CL2, "unknown function read_pipe"),
        (kernel("y[i] = f();", "int (^const f)(void) = ^{ return (int)get_local_id(0); };"), CL2, "cannot be followed"),
        (kernel("y[i] = __atomic_fetch_add(y, 1, 0);"), (), "one of the compiler's own operations"),
        (kernel("__opencl_atomic_store((global atomic_int *)y, i, 0, 2);"), CL2, "one of the compiler's own"),
        (kernel("y[i] = f();", "[[gnu::weak]] int f(void) { return 1; }"), (), "has the attribute weak"),
        (kernel("union { int *p; ulong n; } u = { &i }; y[i] = u.n;"), (), "keeps a pointer in a union"),
        (kernel("int *p = &i; y[i] = *(ulong *)&p;"), (), "may take a pointer for a number"),
        (kernel("y[i] = &i - (int *)0;"), (), "takes a private address"),
        (kernel("*(i ? y : (global int *)(size_t)y[0]) = 1;"), (), "makes a pointer from a number"),
        (kernel("*(global int *)(i ? (size_t)y : y[0]) = 1;"), (), "makes a pointer from a number"),
        (kernel("**(global int *global *)y = 1;"), (), "or a number for a pointer"),
        (
            kernel("y[i].p[0] = 1;", "struct s { global int *p; };", "global struct s *y"),
            CL2,
            "is handed pointers in y",
        ),
        (kernel("y[i] = ;"), (), "does not parse: expected expression at line 4"),
        (kernel("y[i] = f(1);", "int f(vendor_t x) { return get_local_id(0); }"), (), "does not parse"),
        (kernel("", '#include "absent.h"'), (), "does not parse"),
        (kernel("", "__attribute__((max_work_group_size(2, 1, 1)))"), (), "unknown attribute"),
        (kernel("int t __attribute__((cleanup(f)));", "void f(int *t) { barrier(1); }"), (), "does not parse"),
        (kernel("#if __has_builtin(x)\nbarrier(1);\n#endif"), (), "branches on __has_builtin"),
        (kernel("??=ifdef X\nbarrier(1);\n??=endif"), (), "uses ??="),
        (kernel("\u00a0#ifdef X\nbarrier(1);\n#endif"), (), "uses #ifdef in a way that is not followed"),
        (kernel(""), ("-include", "x.h"), "option -include is not understood"),
        (kernel(""), ("-cl-std=CLC++",), "is not understood"),
        ("", (), "has no kernel k"),
    ],
)
def test_what_cannot_be_judged_is_not_blind(queue, source, options, reason):
    analysis = analyse_on(queue.context, source, options, "k")
    assert (analysis.group_blind, analysis.judged) == (False, False)
    assert reason in analysis.reason


@pytest.mark.parametrize(
    "source",
    [
        kernel("y[i] = convert_int_sat_rte(sqrt(as_float(vload4(i, y).x)) * M_PI_F); // get_local_id(0)"),
        kernel("y[i] = 1;", "kernel void other(local int *t) { barrier(CLK_LOCAL_MEM_FENCE); }"),
        kernel("y[i] = 1;", "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif"),
        kernel("y[i] = 1;", 'int f(void) {\n#ifdef __NV_CL_C_VERSION\nasm("x");\n#else\nvendor();\n#endif\n}'),
        kernel("y[i] = 1;", "#ifdef __AMDGCN__\n#define LANES 64\n#endif"),
        kernel("#if TILED\nbarrier(1);\n#endif", "#define TILED 0"),
        kernel("#if 0\n#ifdef __AMDGCN__\nbarrier(1);\n#endif\n#endif"),
        kernel(
            "y[i] = *at + t[i] + s.n;", "constant int t[] = {1}, *constant at = t; const struct { int n; } s = {2};"
        ),
        kernel(
            "box b = { .p = y }; const box *c = &b; if (c != NULL) c->p[i] = 1;",
            "typedef struct { global int *p; } box;",
        ),
        kernel("int2 v = 0, *p = &v; bool has = p; y[i] = p->x + has + (y + i - y);"),
        kernel("if (i & 1) atomic_add(&y[i & 3], 2);", "", "volatile global int *y"),
    ],
)
def test_blind_kernels_need_no_device(source):
    analysis = analyse(source, (), "k")
    assert analysis.group_blind, analysis.reason
    assert pickle.loads(pickle.dumps(analysis)) == analysis


def test_the_built_ins_are_blind_unless_they_say_otherwise(queue):
    """`tune` relies on it, and does not parse them. With any options, they call only what their text names."""
    for workload in [*load_suites(["smoke"]), winograd.operation("f16", (1, 4, 5, 5), layout="nchw").workload]:
        for cpu in (0, 1):
            analysis = analyse_on(queue.context, workload.source, (*workload.options, f"-DCPU={cpu}"), workload.kernel)
            assert analysis.judged and analysis.group_blind == (cpu or not workload.built_in.stages_on_gpu)
        code = re.sub(r"//.*", "", workload.source)
        assert not re.search(r"sub_group|work_group|fence|async|atom|volatile|printf|asm", code)
        assert workload.kernel == "winograd_output_transform" or not re.search(
            r"local|barrier|get_group|num_groups", code
        )


def test_a_kernel_may_share_a_built_ins_name(queue):
    source = "kernel void sign(global int *y) { y[get_global_id(0)] = 1; }"
    name = CompileContext(queue.context).program(source, ()).kernel_names
    assert analyse_on(queue.context, source, (), name).group_blind


def test_a_reason_names_the_users_file(tmp_path):
    (tmp_path / "ids.h").write_text("// Zoë\nint lane(void) { return get_local_id(0); }\n")
    source = resolve_includes(kernel("y[i] = lane();", '#include "ids.h"'), [tmp_path], name="blur.cl")
    assert analyse(source, (), "k").reason == "calls get_local_id at ids.h:2"


def test_options_and_the_device_decide_a_branch(queue):
    source = kernel("#if defined(TILED) || __clang_major__ > LEAST\nbarrier(1);\n#endif")
    assert analyse_on(queue.context, source, ("-DLEAST=900",), "k").group_blind
    assert not analyse_on(queue.context, source, ("-DLEAST=900", "-DTILED"), "k").group_blind
    assert not analyse_on(queue.context, source, ("-DLEAST=-1",), "k").group_blind
    assert analyse(source, ("-DLEAST=900",), "k").reason.startswith("branches on TILED, which only the device's")
    old = Target(macros=(Macro("TILED", False), Macro("__clang_major__", True, 3)))
    assert analyse(source, ("-DLEAST=3",), "k", old).group_blind


def test_options_are_read_as_a_driver_reads_them():
    assert analyse(kernel("y[i] = ID;"), ('-DID="get_local_id(0) + 1"',), "k").reason.startswith("calls get_local_id")
    halved = kernel("y[i] = ((float2)i * 0.5).x;")
    assert analyse(halved, ("-cl-single-precision-constant",), "k").group_blind
    assert analyse(halved, (), "k", Target(has_double=False)).group_blind


def test_the_compiler_is_asked_once_and_only_when_needed():
    builds = []
    compiler = Compiler(lambda text, options: builds.append(text) or ["lwstune_answers"])
    assert analyse(kernel("y[i] = 1;", "#ifdef A\n#define B\n#endif"), (), "k", None, compiler).group_blind
    assert not builds
    for n in range(3):
        assert analyse(kernel("#ifdef A\nbarrier(1);\n#endif"), (f"-DN={n}",), "k", None, compiler).group_blind
    assert len(builds) == 1


def test_without_libclang_nothing_is_judged():
    program = """
import sys
sys.modules["clang"] = None
from lwstune.source.analysis import analyse
analysis = analyse("kernel void k() {}", (), "k")
assert not analysis.judged and not analysis.group_blind and "libclang cannot be loaded" in analysis.reason
assert "pyopencl" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


# Each step hides the expression `{e}` behind a new one. `{n}` keeps names apart, and `{c}` is true on the device.
STEPS = [
    ("int f{n}(int i) {{ return {e}; }}", "f{n}(i)"),
    ("static int f{n}(int i);\nstatic int f{n}(int i) {{ return i < 0 ? {e} : 0; }}", "f{n}(i)"),
    ("int f{n}(int i) {{ switch (i) {{ case -7: for (;;) return {e}; }} return 0; }}", "f{n}(i)"),
    ("void f{n}(int i, int *p) {{ int t[2] = {{ 0, {e} }}; *p = t[1]; }}", "(f{n}(i, &i), i)"),
    ("OVER int f{n}(float i) {{ return 0; }}\nOVER int f{n}(int i) {{ return {e}; }}", "f{n}(i)"),
    ("#define M{n}(i) ({e})", "M{n}(i)"),
    ("#define M{n}X ({e})", "CAT(M{n}, X)"),
    ("", "as_int(((int2)(0, {e})).y)"),
    ("#if {c}\n#define M{n} ({e})\n#else\n#define M{n} 0\n#endif", "M{n}"),
    ("#define M{n} ({e})\n#if !({c})\n#undef M{n}\n#define M{n} 0\n#endif", "M{n}"),
    (
        "#if 0\n#elif {c}\n#define F{n}\n#endif\nint f{n}(int i) {{\n#ifdef F{n}\ni = {e};\n#endif\nreturn i; }}",
        "f{n}(i)",
    ),
    ("#define C{n} ({c})\nint f{n}(int i) {{\n# /**/ i\\\nf C{n}\ni = {e};\n%:endif\nreturn i; }}", "f{n}(i)"),
    ("#if {c}\nint f{n}(int i) {{ return {e}; }}\n#else\nint f{n}(int i) {{ return 0; }}\n#endif", "f{n}(i)"),
    ("constant int M{n}X = 0;\nvoid u{n}(void) {{\n#if {c}\n#define M{n}X ({e})\n#endif\n}}", "CAT(M{n}, X)"),
    ("#define M{n}X N{n}\nconstant int N{n} = 0;\n#if {c}\n#define N{n} ({e})\n#endif", "CAT(M{n}, X)"),
    (
        "OVER int f{n}(float i) {{ return 0; }}\n"
        "void u{n}(void) {{\n#if {c}\n}} OVER int f{n}(int i) {{ return {e};\n#endif\n}}",
        "f{n}(i)",
    ),
    ("#define P{n}_{m} 0\n#define P{n}_{v} ({e})", "XCAT(P{n}_, {m})"),
]
OBSERVERS = ["get_local_id(0)", "CAT(get_local, _size)(0)", "XCAT(get_, GROUP)(0)", "get_num_\\\ngroups(0)"]
COMMON = """#define CAT(a, b) a ## b
#define XCAT(a, b) CAT(a, b)
#define GROUP group_id
#define OVER __attribute__((overloadable))
"""
# An invented driver, whose macros no list could hold. libclang's own differ from them.
DRIVER = {"__NV_CL_C_VERSION": 120, "cl_amd_media_ops": 1, "WARP_LANES": 32, "FP_FAST_FMAF": 1, "__clang_major__": 7}
CONDITIONS = [
    *(f"defined({name})" for name in DRIVER if name != "__clang_major__"),
    *("WARP_LANES == 32", "__clang_major__ < 10", "!defined __SPIR__", "XCAT(WARP, _LANES) > 8"),
]


def roundabout_kernel(seed, observer=None):
    rng = random.Random(seed)
    expression, parts = rng.choice(OBSERVERS), [COMMON]
    expression = observer or expression
    for n in range(rng.randint(1, 4)):
        macro = rng.choice(["WARP_LANES", "__NV_CL_C_VERSION"])
        names = {"n": n, "e": expression, "c": rng.choice(CONDITIONS), "m": macro, "v": DRIVER[macro]}
        part, expression = (each.format(**names) for each in rng.choice(STEPS))
        parts.append(part)
    return kernel(f"y[i] = {expression};", "\n".join(parts))


@pytest.fixture(scope="module")
def invented_driver(queue):
    """The real compiler, with that driver's macros ahead of any text."""
    ahead = "#undef __SPIR__\n" + "".join(f"#undef {name}\n#define {name} {value}\n" for name, value in DRIVER.items())
    programs = CompileContext(queue.context)
    return Compiler(lambda text, options: programs.program(ahead + text, options).kernel_names.split(";"))


def test_no_roundabout_dependence_is_called_blind(invented_driver):
    named = twins_blind = 0
    for seed in range(100):
        source = roundabout_kernel(seed)
        assert not analyse(source, (), "k").group_blind, source
        analysis = analyse(source, (), "k", None, invented_driver)
        assert not analysis.group_blind, source
        named += analysis.reason.startswith("calls get_")
        twins_blind += analyse(roundabout_kernel(seed, "i"), (), "k", None, invented_driver).group_blind
    # Neither broken sources nor an analysis that refuses everything may pass.
    assert named > 70
    assert twins_blind > 70


SAMPLER = "constant sampler_t s = CLK_FILTER_NEAREST | CLK_ADDRESS_{};"


@pytest.mark.parametrize(
    ("body", "before", "flags"),
    [
        ("", "", ""),
        ("y[i] = x[i] * 2;", "", "r"),
        ("x[i] = y[i];", "", "w"),
        ("x[i] += 1;", "", "rw"),
        ("global int *p = i ? x : y; p[i] = 1;", "", "w"),
        ("put(&x[i]);", "void put(global int *p) { vstore2((int2)0, 0, p); }", "w"),
        ("box b = { x }; box *c = &b; c->p[i]++;", "typedef struct { global int *p; } box;", "rw"),
        ("((global int2 *)((size_t)x + 8))[i].y = 1;", "", "w"),
        ("((global int2 *)x)->y = 1;", "", "w"),
        ("atomic_inc(x);", "", "rw"),
        ("fract(1.5f, (global float *)x);", "", "w"),
        ("y[x[i]] = 1;", "", "ra"),
        ("int t[2]; t[0] = x[i]; y[twice(t[i & 1])] = 1;", "int twice(int a) { return 2 * a; }", "ra"),
        ("local int t[2]; t[0] = x[i]; barrier(1); y[t[1]] = 1;", "", "ra"),
        ("y[0] = x[i]; y[1] = vload2(y[0], y).x;", "", "ra"),
        ("y[i] = 9 % x[i];", "", "ra"),
        ("y[i] = 9.f / x[i];", "", "r"),
        ("for (int j = 0; j < x[i]; j++) y[i]++;", "", "rab"),
        ("while (1) if (x[i]) break;", "", "rab"),
        ("if (x[i]) for (int j = 0; j < 3; j++) y[j] = 1;", "", "rb"),
        ("if (x[i] < 0) return; y[i] = 1;", "", "rb"),
        ("int j = 0; if (x[i]) j = 1000; y[j] = 1;", "", "rab"),
        ("y[pick(x[i])] = 1;", "int pick(int a) { if (a) return 1000; return 0; }", "rab"),
        ("y[i] = read_imagei(m, s, (int2)(x[i], 0)).x;", SAMPLER.format("CLAMP"), "r"),
        ("y[i] = read_imagei(m, s, (int2)(x[i], 0)).x;", SAMPLER.format("NONE"), "ra"),
        ("const int b = 16; sampler_t s = b; y[i] = read_imagei(m, s, (int2)(x[i], 0)).x;", "", "ra"),
        ("y[i] = read_imagei(m, (int2)(x[i], 0)).x;", "", "ra"),
        ("*(global int *)(size_t)y[0] = 1;", "", "rwab"),
        ("#ifdef __AMDGCN__\nx[i] = 1;\n#endif", "", "rwab"),
    ],
)
def test_what_a_kernel_does_with_a_buffer(body, before, flags):
    source = kernel(body, before, "global int *x, global int *y, read_only image2d_t m")
    use = analyse(source, (), "k").parameters[0].use
    assert "".join(letter for letter, holds in zip("rwab", astuple(use), strict=True) if holds) == flags


TYPES = "typedef float real;\ntypedef struct { char on; real gain; short taps[2]; } settings;"


def test_types_behind_typedefs_and_in_structs():
    source = kernel("", TYPES, "global real *x, constant settings *p, float3 v, global void *any")
    x, pointed, vector, anything = analyse(source, (), "k").parameters
    assert (x.name, x.kind, x.type_name, x.dtype) == ("x", "buffer", "real *", "f32")
    assert pointed.layout == Layout(12, (Field(0, "s8"), Field(4, "f32"), Field(8, "s16", 2)), is_struct=True)
    assert (vector.kind, vector.layout, anything.layout) == ("scalar", Layout(16, (Field(0, "f32", 3),)), None)


def test_a_type_that_the_device_chooses_is_not_guessed():
    choice = "#ifdef cl_khr_fp64\ntypedef double real;\n#else\ntypedef float real;\n#endif"
    source = kernel("", choice, "global real *x")
    assert analyse(source, (), "k").parameters is None
    assert analyse(source, (), "k", Target(macros=(Macro("cl_khr_fp64", False),))).parameters[0].dtype == "f32"


@pytest.mark.parametrize(
    "types",
    [
        "#ifdef X\n#define P __attribute__((packed))\n#else\n#define P\n#endif\nstruct s { char c; float f; } P;",
        "struct s { char c;\n#ifdef X\nint more;\n#endif\nfloat f; };",
        "enum {\n#ifdef X\nA,\n#endif\nB, N };\ntypedef int row[N];\nstruct s { row r; };",
    ],
)
def test_a_layout_that_the_device_chooses_is_not_guessed(types):
    source = kernel("", types, "struct s settings")
    assert analyse(source, (), "k").parameters is None
    assert analyse(source, ("-DX",), "k").parameters[0].layout.is_struct


def test_a_suite_gets_the_true_types(tmp_path):
    header = f"#ifndef TYPES_H\n#define TYPES_H\n{TYPES}\n#ifdef WIDE\nvoid f(void) {{}}\n#endif\n#endif"
    source = kernel("", header, "global real *x, global real *filled, settings s")
    entry = f"""global_size = [4]
    args = [{{ dtype = "u8", shape = [16] }}, {{ dtype = "u8", shape = [16], fill = 1 }},
            {{ dtype = "u8", value = {list(range(12))} }}]"""
    (workload,) = write_suite(tmp_path, source, entry)
    assert [(memory.dtype, memory.shape) for memory in workload.memories] == [("f32", (4,)), ("u8", (16,))]
    assert workload.launch.scalars == ((2, (0, *[None] * 7, 8, 9, 10, 11)),)


@pytest.mark.parametrize(
    ("buffer", "scalar", "message"),
    [
        ('"f32"', '"f32", value = 1', None),
        ('"u8", fill = 1', '"u8", value = [0, 0, 128, 63]', None),
        ('"s32", fill = 0', '"s32", value = 0', None),
        ('"f64"', '"f32", value = 1', r"`x` of k is real ?\*, but a buffer of f64 is given; give a buffer of f32"),
        ('"f32"', '"s32", value = 1', "`gain` of k is real, but 1 x s32 is given; give a scalar of f32"),
    ],
)
def test_arguments_are_checked_behind_typedefs(tmp_path, session, buffer, scalar, message):
    entry = f"global_size = [4]\nargs = [{{ shape = [16], dtype = {buffer} }}, {{ dtype = {scalar} }}]"
    (workload,) = write_suite(tmp_path, kernel("", TYPES, "global real *x, real gain"), entry)
    if message is None:
        session.check_signature(workload)
    else:
        with pytest.raises(InputError, match=message):
            session.check_signature(workload)
