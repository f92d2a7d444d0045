"""A self-contained source compiles as its files would, and keeps the code that release 0.1 gave it."""

import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pyopencl as cl
import pytest

from lwstune import InputError
from lwstune.opencl.programs import BuildError, CompileContext
from lwstune.source.bundled import bundled_source
from lwstune.source.includes import read_source, resolve_includes
from lwstune.source.markers import without_markers
from lwstune.workload.key import code_of, digest
from support import write_suite

KERNEL = "kernel void k(global int *y) { y[0] = ANSWER; }\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def answer(queue, source, options=()):
    result = np.zeros(1, np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)
    CompileContext(queue.context).kernel(source, options, "k")(queue, (1,), None, buffer)
    cl.enqueue_copy(queue, result, buffer)
    return result[0]


def guarded(name, body):
    return f"#ifndef {name}\n#define {name}\n{body}#endif\n"


@pytest.mark.parametrize("first", ["", '#ifdef UNSET\n#include "h25.h"\n#include "m0.h"\n#endif\n'])
def test_guarded_headers_are_not_repeated(tmp_path, queue, first):
    for i in range(26):
        earlier = "".join(f'#include "h{j}.h"\n' for j in (i - 1, i - 2) if j >= 0)
        write(tmp_path, {f"h{i}.h": guarded(f"H{i}", f"{earlier}constant int c{i} = {i};\n")})
    for i in range(11):
        write(tmp_path, {f"m{i}.h": guarded(f"M{i}", "".join(f'#include "m{j}.h"\n' for j in range(11)))})
    source = resolve_includes(
        f'{first}#include "h25.h"\n#include "m0.h"\n#define ANSWER c25 + c3\n{KERNEL}', [tmp_path]
    )
    assert len(source) < 60_000
    assert answer(queue, source) == 28


FILES = {
    "once.h": "#pragma once\nconstant int one = 1;\n",
    "a.h": "#define ANSWER 1\n",
    "b.h": "#define ANSWER 2",
    "lib/3.h": "#define ANSWER 3\n",
    "sets.h": guarded("SETS", '#define H "a.h"\n'),
    "self.h": '#ifndef INNER\n#define INNER\n#include "self.h"\n#else\n#define ANSWER 4\n#endif\n',
    "latin.h": b"// Zo\xeb\n#define ANSWER (uchar)'\xeb'\n",
}
ONCE = '#ifdef EARLY\n#include "once.h"\n#endif\n#include "once.h"\n#include "once.h"\n#define ANSWER one\n'
CHOSEN = '#if __OPENCL_VERSION__ > LEAST\n#define H "a.h"\n#else\n#define H "b.h"\n#endif\n#include H\n'
DEFAULTED = "#ifndef N\n#define N a\n#endif\n#define S(x) #x\n#define Q(x) S(x)\n#include Q(N.h)\n"


@pytest.mark.parametrize(
    ("text", "options", "wanted"),
    [
        (ONCE, (), 1),
        (ONCE, ("-DEARLY",), 1),
        (CHOSEN, ("-DLEAST=0",), 1),
        (CHOSEN, ("-DLEAST=9000",), 2),
        (DEFAULTED, (), 1),
        (DEFAULTED, ("-DN=lib/3",), 3),
        (DEFAULTED, ('-DN="lib/3"',), 3),
        ('#if 0\n#include NOTHING\n#endif\n#ifdef X\n#include X\n#endif\n/* */ # \\\ninclude "b.h"\n', (), 2),
        (
            '#ifdef X\n#include "sets.h"\n#undef H\n#define H "b.h"\n#endif\n#include "sets.h"\n#include H\n',
            ("-DX",),
            2,
        ),
        ('#include "self.h"\n', (), 4),
        ('#include "latin.h"\n', (), 0xEB),
    ],
)
def test_the_text_compiles_as_its_files_would(tmp_path, queue, text, options, wanted):
    write(tmp_path, FILES)
    assert answer(queue, resolve_includes(text + KERNEL, [tmp_path], options), options) == wanted


def test_a_shape_can_choose_a_header(tmp_path):
    write(tmp_path, {"8.h": "// eight\n", "9.h": "// nine\n"})
    entry = 'global_size = ["w"]\nshapes = [{ w = 8 }, { w = 9 }]\noptions = "-D W={w}"'
    eight, nine = write_suite(tmp_path, "#define S(x) #x\n#define Q(x) S(x)\n#include Q(W.h)\n", entry)
    assert "eight" in eight.source and "nine" not in eight.source and "nine" in nine.source
    assert eight.launch.code != nine.launch.code


@pytest.mark.parametrize("before", ['#include "long.h"', '#ifdef X\n#include "long.h"\n#endif', CHOSEN + ONCE])
def test_errors_name_the_users_file_and_line(tmp_path, queue, before):
    main = f'{before}\n#include "bad.h"\nconstant int b = second;\n'
    write(tmp_path, FILES | {"long.h": "\n" * 40, "bad.h": "\n\nconstant int a = first;", "main.cl": main})
    with pytest.raises(BuildError) as raised:
        answer(queue, read_source(tmp_path / "main.cl", []).text)
    assert re.search(r"bad\.h:3:.*first", str(raised.value))
    assert re.search(rf"main\.cl:{main.count(chr(10))}:.*second", str(raised.value))


def test_the_code_is_the_hash_of_the_flat_text_whatever_the_name(tmp_path):
    header = guarded("G", "int g;\n")
    main = '  #include "g.h" // why\r\n#include <g.h>\n#if 0\n#include "once.h"\n#endif\n#include "absent.h"\n'
    write(tmp_path, FILES | {"g.h": header, "one.cl": main, "lib/two.cl": b"\xef\xbb\xbf" + main.encode()})
    flat = f'{header} // why\n{header}\n#if 0\n\nconstant int one = 1;\n\n#endif\n#include "absent.h"\n'
    texts = [read_source(tmp_path / name, [tmp_path]).text for name in ("one.cl", "lib/two.cl")]
    assert {code_of(text) for text in [*texts, resolve_includes(main, [tmp_path]), flat]} == {digest(flat)}


def test_a_header_that_is_never_compiled_still_counts_in_the_code(tmp_path):
    write(tmp_path, FILES)
    assert code_of(resolve_includes('#if 0\n#include "b.h"\n#endif', [tmp_path])) == digest(
        f"#if 0\n{FILES['b.h']}\n#endif"
    )


def test_the_built_ins_name_their_files():
    assert '#line 1 "vectors.h"' in bundled_source("pixelwise_mul.cl")


@pytest.mark.parametrize("main", ['#include "a.h"\n', '#define H "a.h"\n#include H\n', '/**/ #include "a.h"\n'])
def test_any_edit_changes_the_code_and_no_name_does(tmp_path, main):
    write(tmp_path, FILES)
    before = resolve_includes(main, [tmp_path], name="k.cl")
    assert code_of(before) == code_of(resolve_includes(main, [tmp_path]))
    assert resolve_includes(before, [tmp_path], name="recorded.cl") == before
    edited = before.replace("ANSWER 1", "ANSWER 5")
    write(tmp_path, {"a.h": "#define ANSWER 6\n"})
    later = [edited, resolve_includes(edited, []), resolve_includes(main, [tmp_path])]
    assert code_of(before) not in map(code_of, later)


def test_a_text_with_nothing_to_state_stays_as_it_is():
    assert resolve_includes(KERNEL, []) == KERNEL


def test_a_text_that_release_0_2_stamped_keeps_its_code():
    first, rest = f"//lwstune source {'0' * 64} {'c' * 32}", f"//lwstune header 0 {'1' * 64} a.h\n{KERNEL}"
    stored = f"{first} {digest(first + chr(10) + rest)}\n{rest}"
    assert code_of(resolve_includes(stored, [])) == "c" * 32 and without_markers(stored) == KERNEL


def test_the_limit_holds_before_the_memory_is_spent(tmp_path):
    write(tmp_path, {"big.h": "x" * (1 << 20)})
    tracemalloc.start()
    with pytest.raises(InputError, match="over the limit of 16 MiB"):
        resolve_includes('#include "big.h"\n' * 2000, [tmp_path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 << 20


def test_plain_includes_need_no_parser():
    check = "assert not {'clang', 'dataclasses'} & set(sys.modules)"
    program = f"import sys, lwstune.source.bundled as b; b.bundled_source('pixelwise_mul.cl'); {check}"
    subprocess.run([sys.executable, "-c", program], check=True)
