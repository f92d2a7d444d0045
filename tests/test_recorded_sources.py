"""What is judged and tuned must be what the driver compiled, however a program's text and options come about."""

import sys

import pytest

from lwstune import Kernel
from lwstune.capture import recording
from lwstune.capture.suite_file import save_files
from lwstune.capture.units import Unit, join_units
from lwstune.errors import InputError
from lwstune.opencl.programs import analyse_on, compile_context
from lwstune.source.includes import resolve_includes
from lwstune.workload.key import code_of, digest
from stand_in import HERE, compile_c

# Group-blind unless TILED is set.
BODY = """
kernel void k(global int *out) {
#if TILED
    out[get_global_id(0)] = get_local_id(0);
#endif
}
"""
DEFAULT = "#ifndef TILED\n#define TILED 0\n#endif\n"
BOX = "#ifndef BOX_H\n#define BOX_H\n" + DEFAULT + "typedef struct { int v; } Box;\nint open(Box box);\n#endif\n"
OPEN = '#include "box.h"\nint open(Box box) { return box.v; }\n'


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("units") / "units"
    return compile_c(path, HERE / "units.c", "-Wl,--no-as-needed", "-lOpenCL")


@pytest.fixture
def record(program, session, tmp_path, monkeypatch):
    """Writes the files, and records a program made of those that end in .cl."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*session.device.address))

    def run(files, options="-I."):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [str(program), options, *(text for name, text in files.items() if name.endswith(".cl"))]
        result = recording.record(command, tmp_path / "rec", recording.Options(1 << 20, overwrite=True), print)
        assert result.exit_status == 0
        return result

    return run


def verdict(result):
    (entry,) = result.entries
    assert entry.analysis.judged, entry.analysis.reason
    return entry.analysis.group_blind


@pytest.mark.parametrize(
    "header, start",
    [
        ("#pragma once\n#define TILED 1\n", '#ifdef DEBUG\n#include "cfg.h"\n#endif\n#include "cfg.h"'),
        ('#ifndef PASS\n#define PASS\n#include "cfg.h"\n#else\n#define TILED 1\n#endif\n', '#include "cfg.h"'),
    ],
    ids=["once-in-an-inactive-branch", "second-pass"],
)
def test_a_header_counts_each_time_that_the_compiler_reads_it(record, tmp_path, header, start):
    result = record({"cfg.h": header, "a.cl": start + BODY})
    assert not verdict(result)
    assert result.entries[0].recorded.launch.code == code_of(resolve_includes(start + BODY, [tmp_path]))


def test_a_source_that_reads_its_line_numbers_keeps_them(record, queue):
    main = '#include "cfg.h"\n#if __LINE__ != 2\n#error\n#endif\nkernel void k(global int *out) { out[0] = __LINE__; }'
    (entry,) = record({"cfg.h": "// one\n// two\n", "a.cl": main}).entries
    assert compile_context(queue.context).program(entry.source, ()).kernel_names == "k"


def test_angle_brackets_do_not_look_beside_the_includer(record):
    files = {"inc/lib/lib.h": "#include <cfg.h>\n", "inc/lib/cfg.h": DEFAULT, "a.cl": '#include "lib/lib.h"' + BODY}
    blind, tiled = (record(files | {"inc/cfg.h": f"#define TILED {value}\n"}, "-Iinc") for value in (0, 1))
    assert verdict(blind) and not verdict(tiled)
    assert blind.entries[0].recorded.launch.code != tiled.entries[0].recorded.launch.code
    assert digest(blind.entries[0].source) == blind.entries[0].recorded.launch.code  # as variants need


@pytest.mark.parametrize(
    "files",
    [
        {"inc/cfg.h": DEFAULT, "cfg.h": "#define TILED 1\n", "a.cl": '#include "cfg.h"' + BODY},
        {"inc/cfg.h": DEFAULT, "a.cl": '/* first */ #include "cfg.h"' + BODY},
    ],
    ids=["drivers-differ", "after-a-comment"],
)
def test_a_header_that_the_code_may_not_cover_is_not_recorded(record, files):
    result = record(files, "-Iinc")
    assert not result.entries and "followed" in "".join(result.skipped)


def test_each_linked_unit_starts_with_the_macros_of_the_options(record):
    assert not verdict(record({"a.cl": DEFAULT, "b.cl": DEFAULT + BODY}, "-DTILED=1"))
    assert not verdict(record({"a.cl": DEFAULT, "b.cl": "#ifndef TILED\n#define TILED 1\n#endif" + BODY}))


def test_linked_units_may_share_a_header(record):
    files = {"box.h": BOX, "a.cl": OPEN, "b.cl": '#include "box.h"\nconstant Box box = {1};' + BODY}
    assert verdict(record(files))
    assert not verdict(record(files, "-I. -DTILED=1"))


def test_units_that_read_a_shared_header_differently_are_not_joined():
    units = [Unit({"": start + OPEN, "box.h": BOX}, {("", "box.h", True): "box.h"}) for start in ("", DEFAULT)]
    with pytest.raises(InputError, match=r"may read box\.h differently"):
        join_units(units, ())


def test_what_pocl_adds_to_the_options_counts_on_pocl_alone(record, queue, monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DTILED -cl-mad-enable")
    result, on_pocl = record({"a.cl": BODY}, "-DN=1"), queue.device.platform.name == "Portable Computing Language"
    assert result.entries[0].recorded.launch.options == (("-DN=1", "-DTILED") if on_pocl else ("-DN=1",))
    assert verdict(result) != on_pocl


def test_what_pyopencl_adds_to_the_options_reaches_the_verdict_and_the_key(queue, monkeypatch):
    assert analyse_on(queue.context, BODY, (), "k").group_blind
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-D TILED -cl-mad-enable")
    assert not analyse_on(queue.context, BODY, (), "k").group_blind
    assert not analyse_on(queue.context, BODY.replace("#if ", "#if !"), (), "k").group_blind
    assert Kernel(queue.context, BODY, "k", "-DN=1")._site.options == ("-DN=1", "-DTILED")


def test_options_that_a_script_forces_are_recorded(session, tmp_path, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*session.device.address))
    script = f"""
import os, pyopencl as cl
os.environ["PYOPENCL_BUILD_OPTIONS"] = "-DTILED"
context = cl.create_some_context(False)
queue, out = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 256)
cl.Program(context, {BODY!r}).build("-DN=1").k(queue, (64,), (1,), out)
queue.finish()
"""
    result = recording.record([sys.executable, "-c", script], tmp_path, recording.Options(1 << 20), print)
    assert not verdict(result) and result.entries[0].recorded.launch.options == ("-DN=1", "-DTILED")


def test_an_edited_source_is_kept_without_force(record, tmp_path):
    entries = record({"a.cl": BODY}, "-DN=1").entries
    (edited,) = (tmp_path / "rec").glob("*.cl")
    edited.write_text("// mine")
    save_files([entries[0]._replace(memories=[])], edited.parent, overwrite=False)
    assert edited.read_text() == "// mine" and (edited.parent / entries[0].table["source"]).read_text() == BODY


def test_a_task_is_counted_as_a_launch(record, monkeypatch):
    monkeypatch.setenv("AS_TASK", "1")
    assert record({"a.cl": BODY}, "-DN=1").skipped == {"k: it is a task of one work-item, with no size to tune": 1}


def test_a_program_that_fails_when_its_binary_is_refused_is_told_the_cure(queue, session, tmp_path, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*session.device.address))
    (cached := tmp_path / "cached.bin").write_bytes(compile_context(queue.context).program(BODY, ()).binaries[0])
    script = f"""
import pyopencl as cl
context = cl.create_some_context(False)
cl.Program(context, context.devices, [open({str(cached)!r}, "rb").read()])
"""
    result = recording.record([sys.executable, "-c", script], tmp_path, recording.Options(1 << 20, rebuild=True), print)
    assert result.exit_status and "Empty its cache instead" in result.notes()[0]


@pytest.mark.parametrize("line", ["#pragma OPENCL FP_CONTRACT OFF", '#include_next "cfg.h"', "int n = __COUNTER__;"])
def test_units_whose_joined_text_would_mean_something_else_are_refused(line):
    with pytest.raises(InputError, match=r"FP_CONTRACT|include_next|__COUNTER__"):
        join_units([Unit({"": line + "\n"}, {}), Unit({"": BODY + "enum { m = __COUNTER__ };"}, {})], ())
