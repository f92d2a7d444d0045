import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune import InputError
from lwstune.source.includes import resolve_includes
from lwstune.source.markers import without_markers
from lwstune.source.options import split_options
from lwstune.suite import bundled_suites, load_entry, load_suites
from lwstune.workload.arguments import Buffer, Local, Scalar
from support import write_suite

MULTIPLY = '[[workload]]\nop = "pixelwise_mul"\ndtype = "f32"\nshape = [2, 13, 27]\n'


@pytest.mark.parametrize("name", bundled_suites())
def test_bundled_suites_load_without_repeats(name):
    launches = [workload.launch for workload in load_suites([name])]
    assert len(set(launches)) == len(launches) > 1


def test_no_two_bundled_launches_share_a_config_id():
    """Or tuning two suites into one database would make a lookup ambiguous."""
    launches = {workload.launch for workload in load_suites(bundled_suites())}
    assert len({launch.config_id for launch in launches}) == len(launches)


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(tmp_path):
    (tmp_path / "clean.toml").write_text(MULTIPLY)
    (tmp_path / "saved.toml").write_bytes(
        b"\xef\xbb\xbf" + MULTIPLY.upper().replace("F32", "Float32").replace("\n", "\r\n\r\n").encode()
    )
    assert load_suites([str(tmp_path / "saved.toml")]) == load_suites([str(tmp_path / "clean.toml")])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("shape", "shap", "workload 2: unknown key `shap`; did you mean `shape`"),
        ("f32", "f33", "workload 2: dtype: unknown type 'f33'"),
        ("pixelwise_mul", "blur", "workload 2: op: unknown value 'blur'"),
        ("13", "0", "workload 2: shape: every dimension"),
        ("13", "-1", "workload 2: shape: every dimension"),
        ("13", "1.5", r"workload 2: shape\[1\]: expected `int`"),
        ('dtype = "f32"', "", "workload 2: `dtype` is missing"),
        ("27]", "27", "not valid TOML"),
        ("[[workload]]", "[[workloads]]", "unknown key `workloads`"),
    ],
)
def test_bad_entries_are_named(tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(MULTIPLY + MULTIPLY.replace(old, new))
    with pytest.raises(InputError, match=f"bad.toml: {message}"):
        load_suites([str(tmp_path / "bad.toml")])


def test_one_entry_gives_several_shapes(tmp_path):
    entry = """
        shapes = [{ w = 64, h = 48 }, { w = 32, h = 3 }]
        global_size = ["w", "h"]
        local_size = [8, 1]
        options = "-D W={w} -cl-mad-enable"
        args = [{ dtype = "f32", shape = ["h", "3 * w"] }, { same_as = 0 }, { dtype = "s32", value = ["w", "h", 1] },
                { dtype = "f32", local_per_item = 1, halo = [2] }]
    """
    first, second = write_suite(tmp_path, "", entry)
    assert (first.config_id, second.config_id) == ("k_f32_64_48", "k_f32_32_3")
    assert second.options == ("-DW=32", "-cl-mad-enable")
    assert second.args == (Buffer(0, 1152), Buffer(0, 1152), Scalar("s32", (32, 3, 1, 0)), Local(0, 4, (2,)))
    assert second.args[3].bytes_for((8, 2)) == 80


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ('{ dtype = "u8", value = 256 }', "value: 256 does not fit u8"),
        ('{ dtype = "s32", shape = [4], fill = 0.5 }', "fill: 0.5 does not fit s32"),
        ('{ dtype = "f32", shape = ["n"] }', "shape: 'n' has the unknown name"),
        ('{ dtype = "f32", file = "ints.npy" }', "file: ints.npy holds s32"),
        ('{ file = "objects.npy" }', "file: cannot read"),
        ('{ file = "absent.npy" }', "file: cannot read"),
        ('{ file = "damaged.npy" }', "file: cannot read"),
        ('{ dtype = "u8", value = 1, varies = true, other_values = [256] }', "other_values: 256 does not fit u8"),
        ('{ dtype = "u8", value = 1, varies = true, other_values = [[1, 2]] }', "other_values: each needs as many"),
        ('{ dtype = "u8", value = 1, other_values = [2] }', "other_values: .*add varies = true"),
        ("{ same_as = 0 }", "same_as: 0 is not"),
        ('{ dtype = "f32" }', "a buffer needs"),
        ('{ image = "rgba", dtype = "f32", shape = [4, 4, 3] }', "shape: a rgba image needs"),
    ],
)
def test_bad_arguments_are_named(tmp_path, argument, message):
    np.save(tmp_path / "ints.npy", np.zeros(4, np.int32))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    (tmp_path / "damaged.npy").write_bytes((tmp_path / "ints.npy").read_bytes().replace(b"}", b" "))
    with pytest.raises(InputError, match=rf"workload 1: args\[0\]: {message}"):
        write_suite(tmp_path, "", f"global_size = [4]\nargs = [{argument}]")


def test_an_entry_tells_of_its_program(tmp_path):
    entry = """
        global_size = [4]
        override = true
        program = "blur"
        share = 0.42
        args = [{ dtype = "s32", value = 1, varies = true, other_values = [2, 3] }]
    """
    (workload,) = write_suite(tmp_path, "", entry)
    assert (workload.override, workload.program, workload.share) == (True, "blur", 0.42)
    assert workload.args == (Scalar("s32", 1, True, (2, 3)),)


def test_includes_are_inlined_once_and_not_from_comments(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "a.h").write_bytes(b'\xef\xbb\xbf#pragma once\r\nA\r\n#include "b.h"')
    (tmp_path / "lib" / "b.h").write_text('B\n#include "a.h"')
    text = '#include "lib/a.h"\n#include <lib/a.h>\n/*\n#include "lib/b.h"\n*/\n#include "absent.h"'
    resolved = resolve_includes(text, [tmp_path])
    assert without_markers(resolved).split() == [
        "A",
        "B",
        "/*",
        "#include",
        '"lib/b.h"',
        "*/",
        "#include",
        '"absent.h"',
    ]
    assert resolve_includes(resolved, [tmp_path]) == resolved


def test_spellings_of_options_agree():
    assert (
        split_options("-D A=1 -I inc -DB") == split_options(["-D", "A=1", "-Iinc -D B"]) == (("-DA=1", "-DB"), ["inc"])
    )


@pytest.mark.parametrize("options", ["-I 'my dir'", '-I"my dir"', ["-I", "my dir"], ['-I"my dir"'], ["-I", '"my dir"']])
def test_an_include_folder_keeps_its_spaces(options):
    assert split_options(options) == ((), ["my dir"])


ANYTHING = st.recursive(
    st.integers(-2, 20)
    | st.floats()
    | st.booleans()
    | st.sampled_from(["f32", "u8", "relu", "add", "channel", "r", "w", "", "k.cl"]),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=5,
)
BUILT_IN_KEYS = (
    "shape other_shape out_dtype scale activation epilogue channel_axis quantization in_place m0 v0 as_3d bias"
)
ARGUMENT_KEYS = "dtype shape fill range value local local_per_item halo same_as offset size image sampler file buffer"


@settings(max_examples=400)
@given(
    st.sampled_from(["pixelwise_mul", "pixelwise_mul_complex", "gemm_reshape_lhs", "winograd_output", None]),
    st.dictionaries(st.sampled_from(BUILT_IN_KEYS.split()), ANYTHING, max_size=2),
    st.dictionaries(st.sampled_from(ARGUMENT_KEYS.split()), ANYTHING, max_size=2),
)
def test_any_entry_loads_or_is_refused_cleanly(tmp_path_factory, op, keys, argument):
    folder = tmp_path_factory.getbasetemp()
    (folder / "k.cl").write_text("")
    own = {"source": "k.cl", "kernel": "k", "global_size": [4], "args": [{"dtype": "f32"} | argument]}
    try:
        (workload,) = load_entry(
            {"op": op, "dtype": "f32", "shape": [1, 4, 4, 4]} | keys if op else own, folder, "here"
        )
    except InputError as error:
        assert str(error).startswith("here: ")
    else:
        assert workload.launch.key


@pytest.mark.parametrize(
    ("first_line", "program"),
    [(b"\xef\xbb\xbf# Zo\xeb", ""), (b"# Recorded by lwstune, in order", "The recorded program")],
)
def test_a_first_line_in_any_encoding_tells_whether_a_suite_was_recorded(tmp_path, first_line, program):
    (tmp_path / "k.cl").write_text("kernel void k() {}")
    entry = b'\r[[workload]]\r\nsource = "k.cl"\nkernel = "k"\nglobal_size = [8]\n'

    def programs(text):
        (tmp_path / "s.toml").write_bytes(text)
        return [workload.program for workload in load_suites([str(tmp_path / "s.toml")])]

    assert programs(first_line + entry) == [program]
    assert programs(first_line + entry + b'program = "app"' + entry) == ["app", ""]  # a person added the second
