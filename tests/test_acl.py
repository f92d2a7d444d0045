"""ACL's names and files. The expectations in fixtures/acl were written by Arm Compute Library 24.11."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune import InputError, Tunings
from lwstune.families import multiply, reshape, winograd
from lwstune.store import acl_file, exchange
from lwstune.store.database import open_store
from lwstune.workload import sizes
from lwstune.workload.acl import acl_target, old_spelling, split_acl_key
from lwstune.workload.results import AclRow
from support import board, made_up, tune, write_suite

REAL = Path(__file__).parent / "fixtures" / "acl"
MULTIPLY = multiply.operation("f32", [2, 13, 27]).workload
RESHAPE = reshape.operation("f32", [72, 63], interleave=True).workload
REAL_2019 = "depthwise_convolution_3x3_f32_150_150_32_150_150;1;6;2\n"


def acl_rows(tmp_path, contents):
    path = tmp_path / "acl_tuner.csv"
    path.write_bytes(contents.encode(errors="surrogateescape"))
    return list(exchange.read(path))


@pytest.mark.parametrize(
    "text",
    [
        REAL_2019,
        "a_g71_MP8;0;0;0\nb_5th Gen_MP10;4;2;1\n",
        "lws\na_g78ae_MP8;0;0;0\nb_midgard_MP2;128;1;1\n",
        "lws wbsm\na_g71_MP8;1;2;3;-2\nb_g71_MP8;0;0;0;0\n",
    ],
)
def test_every_era_of_acl_file_survives_a_round_trip(cli, tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    cli("import", "in.csv")
    cli("export", "-o", "out.csv", "--format", "acl")
    assert (tmp_path / "out.csv").read_text() == text
    assert {row["mode"] for row in cli("list", "--json").json} == {"unmeasured"}


@pytest.mark.parametrize(
    "text",
    [
        "\ufefflws\r\na;1;2;3\r\n\r\n",
        'LWS;;;\n;;;\n"a";"1";"2";"3"\n',
        "lws\n a ; 1 ;2;\t3;extra\na;9;9;9",
        "lws,,,\na,1,2,3",
        "lws\t\t\t\na\t1\t2\t3\t",
        "sep=;\nlws\na;1;2;3",
        "sep=|\nlws\na|1|2|3",
        "Tuned on the board, March 2024;;;\n\nlws\na;1;2;3",
        "Results 26.12.2026\nTuning results;2024;;\nACL sizes for g71_MP8\nlws\na;1;2;3",
        "wbsm and lws notes\nlws\na;1;2;3",
        "lws\nSizes for the board;;;\n;;;\na;1;2;3",
        "Gr\udcf6\udcdfen, in Latin-1\r;lws\r;a;1;2;3",
    ],
)
def test_acl_files_as_people_save_them(tmp_path, text):
    assert [(row.key, row.local_size, row.headed) for row in acl_rows(tmp_path, text)] == [("a", (1, 2, 3), True)]


@pytest.mark.parametrize("above", ["", "acl_tuner.csv, March;;;\n", "# wbsm is off; 1;2;3\n" * 20, '"# a, b"\nTitle\n'])
@pytest.mark.parametrize(
    "row", ["a;4;128;1", ";a;4;128;1", ",,a,4.0,128.00,1.0", "a;4,0;1,28E+02;1E+00", "\ta\t4\t128\t1"]
)
def test_a_file_with_no_header_reads_like_the_clean_one(tmp_path, above, row):
    rows = acl_rows(tmp_path, f"{above}{row}\n# b;1;1;1\n{row.replace('a', 'Total')}\n")
    assert [(row.key, row.local_size, row.wbsm, row.headed) for row in rows] == [("a", (4, 128, 1), None, False)]


@pytest.mark.parametrize(
    "text",
    [
        "a;1.000;1;1",
        "a;1,000;1;1",
        "a;1.02E+03;1;1",
        "caf\udce9;1;2;3",
        "a\0;\0001\0;\0002\0;\0003\0",
        ";conv_a;;;\n;conv_b;1;2;3",
        "a 1 2 3\nb;1;2;3",
        "a;4;;2;1",
        "lws\nconv_a;;;\nconv_b;1;2;3",
        "conv_a;;;\nconv_b;1;2;3",
        "lws\nconv_a;four;two;one",
        '# a remark\n{"format":"lwstune","version":2}',
        "a;1\xa0024;1;1",
        "a;1 2;3;4",
        "a,1,024,1,1",
        'a,"1,024",1,1',
        "b;1;2;3\nforgotten",
        "\t1\t2\t3\t4",
        "=1+1;1;1;1",
        "\x1b[2Jx;1;1;1",
        '"""q"" k";1;1;1',
        "a;1;2;x",
        "a;1.5;2;3",
        "lws wbsm\na;1;2;3",
        "a;1;2;3" + " " * 5000 + "4",
        '"a;1;2;3',
    ],
)
def test_malformed_acl_rows_name_their_line(tmp_path, text):
    with pytest.raises(InputError, match=r"acl_tuner\.csv: line [12]: "):
        acl_rows(tmp_path, text)


@settings(max_examples=200)
@given(st.text('ab;;;12- "\n\r\0', max_size=30))
def test_any_acl_text_is_refused_or_survives_a_round_trip(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    try:
        rows = acl_rows(folder, "a;1;2;3\n" + text)
    except InputError as error:
        assert "line" in str(error)
        return
    written = io.StringIO()
    acl_file.write(rows, written)
    assert {row.key: row.local_size for row in acl_rows(folder, written.getvalue())} == {
        row.key: row.local_size for row in rows
    }


def test_imported_sizes_serve_where_their_key_fits_and_they_are_legal(store, tmp_path):
    store.merge(acl_rows(tmp_path, f"{RESHAPE.config_id}_g71_MP8;8;16;1\n"))
    hit = Tunings().resolve(board(), RESHAPE.launch, sizes.device_limits(board()))
    assert hit[:3] == ("nearest", (8, 16, 1), (16, 32, 1)) and "unmeasured" in hit.reason
    for device in (board(max_items=64), board(units=4), board("Mali-G76")):
        assert Tunings().lookup(device, RESHAPE.config_id).status == "miss"


def test_imported_sizes_seed_the_search(session, store, tmp_path):
    store.merge(acl_rows(tmp_path, f"{RESHAPE.config_id}_g71_MP8;5;7;1\n{RESHAPE.config_id}_g72_MP8;9999;9999;-1\n"))
    (outcome,) = tune(session, store, [RESHAPE], mode="rapid")
    assert (5, 7, 1) in [candidate.local_size for candidate in next(store.tunings(full=True)).candidates]
    assert outcome.rejected == ()


def test_acl_export_writes_acls_keys_and_counts_what_it_leaves_out(store, cli, tmp_path):
    colliding = [multiply.operation("f32", [n, 3, 9, 9]).workload for n in (4, 5)]
    batched = winograd.operation("f32", [2, 8, 8, 4]).workload
    store.merge(made_up(MULTIPLY, board(), (8, 4, 1)) + made_up(RESHAPE, board(), None))
    for workload in (*colliding, batched, *write_suite(tmp_path, "", "global_size = [4, 4, 4]")):
        store.merge(made_up(workload, board(), (1, 1, 1)))
    ran = cli("export", "--format", "acl", "--target", "G76")
    assert ran.out == f"lws\n{RESHAPE.config_id}_g76_MP8;0;0;0\n{MULTIPLY.config_id}_midgard_MP8;7;4;1\n"
    assert all(text in ran.err for text in ("left out 4", "2: ids collide", "1: geometry differs"))


def real(name):
    return [line.split("\t") for line in (REAL / name).read_text().splitlines()]


@pytest.mark.parametrize(("name", "target"), real("targets.tsv"))
def test_the_target_is_the_one_that_acl_derives(name, target):
    assert acl_target(name) == target


@pytest.mark.parametrize(("arguments", "config_id"), real("reshape_ids.tsv"))
def test_a_reshape_has_acls_config_id(arguments, config_id):
    dtype, shape, *settings = arguments.split()
    options = {key: int(value) for key, value in (setting.split("=") for setting in settings)}
    assert reshape.operation(dtype, list(map(int, shape.split(","))), **options).workload.config_id == config_id


# The launches behind the rows of each file, in its order. None is a kernel that lwstune does not have.
LAUNCHES = {
    "operators_g71.csv": [
        winograd.operation("f16", [1, 14, 14, 32]),
        reshape.operation("f32", [3, 32, 24], m0=8, k0=2, v0=4, interleave=True, transpose=True),
        winograd.operation("f32", [1, 16, 14, 14], layout="nchw"),
        winograd.operation("f32", [1, 13, 11, 8]),
        multiply.operation("f16", [14, 14, 64]),
        winograd.operation("f32", [1, 13, 11, 7]),
        reshape.operation("f32", [7, 7, 32], as_3d=True, interleave=True),
        multiply.operation("f32", [8, 10, 16]),
        multiply.operation("qasymm8", [14, 14, 40], other_shape=[40]),
        multiply.operation("s32", [4, 11, 13]),
        reshape.operation("f32", [196, 64], interleave=True),
        multiply.operation("f32", [56, 56, 64]),
        winograd.operation("f32", [1, 56, 56, 64]),
        multiply.operation("f32", [28, 28, 64], other_shape=[64]),
        reshape.operation("f32", [37, 29], m0=5, k0=3, v0=3),
        multiply.operation("f32", [8, 10, 20], other_shape=[20]),
    ],
    "convolution.csv": [
        winograd.operation("f32", [1, 14, 14, 16]),
        None,
        reshape.operation("f32", [36, 16, 8], m0=5),
        None,
    ],
}


@pytest.mark.parametrize(("name", "device"), [("operators_g71.csv", board()), ("convolution.csv", board("CPU", 2))])
def test_every_row_that_acl_wrote_reaches_its_launch_and_is_written_alike(store, cli, name, device):
    _, *lines = (REAL / name).read_text().splitlines()
    cli("import", REAL / name)
    assert cli("export", "--format", "acl").out.splitlines() == ["lws", *sorted(lines)]
    ours = [(plan.workload, line) for plan, line in zip(LAUNCHES[name], lines, strict=True) if plan]
    with open_store(store.path + "2", create=True) as tuned:
        for workload, line in ours:
            key, *size = line.split(";")
            assert workload.config_id == split_acl_key(key)[0]
            hit = Tunings().resolve(device, workload.launch, sizes.device_limits(device))
            assert hit[:2] == ("nearest", tuple(map(int, size)))
            tuned.merge(made_up(workload, device, hit.local_size))
    written = cli("export", "--format", "acl", "--db", tuned.path).out.splitlines()[1:]
    assert [line.split(";")[0] for line in written] == sorted(line.split(";")[0] for _, line in ours)


def test_the_old_spelling_of_a_reshape_works_everywhere(store, db, cli, tmp_path):
    old = old_spelling(RESHAPE.config_id)
    assert old.endswith("_2_1_0")
    store.merge(made_up(RESHAPE, board(), (4, 4, 1)))
    (tmp_path / "old.jsonl").write_text(cli("export").out.replace(RESHAPE.config_id, old))
    assert cli("import", "old.jsonl", "--json").json[0]["added"] == 0
    for name in (old, RESHAPE.config_id):
        assert Tunings().lookup(board(), name)[:2] == ("exact", (4, 4, 1))
        assert cli("show", name, "--json").json[0]["config_id"] == RESHAPE.config_id
        with closing(sqlite3.connect(db)) as connection:
            assert connection.execute("SELECT local_x FROM best_sizes WHERE config_id = ?", [name]).fetchall() == [(4,)]


@pytest.mark.parametrize("target", ["fifthgen", "5th Gen"])
def test_both_names_of_the_fifth_generation(store, cli, target):
    store.merge(made_up(RESHAPE, board(), (4, 4, 1)))
    key = cli("export", "--format", "acl", "--target", target.upper()).out.splitlines()[1].split(";")[0]
    assert split_acl_key(key) == (RESHAPE.config_id, target, 8)


@pytest.mark.parametrize(
    ("device", "flags", "size", "message"),
    [
        (board("H100"), [], "8;2;1", "so the imported row with that key stays"),
        (board("H100"), ["--device", "H100"], "8;2;1", "so the imported row with that key stays"),
        (board("H100"), ["--replace-imported"], "4;4;1", "Replaced 1 imported rows with sizes tuned on H100"),
        (board(), [], "4;4;1", "Replaced 1 imported rows with sizes tuned on Mali-G71"),
    ],
)
def test_an_export_never_silently_replaces_an_imported_row(store, cli, tmp_path, device, flags, size, message):
    key = f"{RESHAPE.config_id}_g71_MP8"
    store.merge(acl_rows(tmp_path, f"lws\n{key};8;2;1\n") + made_up(RESHAPE, device, (4, 4, 1)))
    ran = cli("export", "--format", "acl", "--target", "g71", *flags)
    assert ran.out == f"lws\n{key};{size}\n" and message in ran.err


def test_an_imported_size_is_no_warrant_for_a_kernel_that_is_not_built_in(store, tmp_path):
    store.merge(acl_rows(tmp_path, "fill;64;1;1\nwide;4;2;1\nbroken;0;4;1\n"))
    asked = [("fill", None), ("fill", (100,)), ("fill", (128,)), ("wide", (8,)), ("broken", (8, 8, 8))]
    assert [Tunings().lookup(board(), *question)[:3] for question in asked] == [("miss", None, n) for _, n in asked]


def test_a_stored_key_that_is_not_plain_text_stays_out_of_an_acl_file(store, cli):
    store.merge(AclRow(key, (1, 1, 1), "2026-01-01T00:00:00.000000Z") for key in ("=1+1", "\x1b[2J", '"q"', "Zoë"))
    ran = cli("export", "--format", "acl", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert ran.out == "Zoë;1;1;1\n" and "3: the key is not plain text" in ran.err


def test_a_title_needs_no_header_below_it(tmp_path):
    assert [row.key for row in acl_rows(tmp_path, "Results 26.12.2026,,,\nkey,x,y,z\na,1,2,3")] == ["a"]


def test_an_export_for_one_device_keeps_the_rows_imported_for_its_gpu(store, cli, tmp_path):
    kept = "a_g71_MP8;4;2;1", "b_midgard_MP8;8;1;1"
    store.merge(acl_rows(tmp_path, "\n".join([*kept, "c_g76_MP8;1;1;1"])) + made_up(MULTIPLY, board(), (4, 4, 1)))
    ran = cli("export", "--format", "acl", "--device", "mali")
    assert tuple(ran.out.splitlines()[1:3]) == kept and "1: imported for another GPU" in ran.err
