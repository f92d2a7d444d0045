"""Local sizes that do not divide the global size. Of the drivers in CI only Intel's has them: see `make test-drivers`.

A test on a real device asserts what is right for that device, which it finds out by launching.
"""

import io
import json
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pyopencl as cl
import pytest

import stand_in
from lwstune import Kernel, Tunings
from lwstune.capture import native
from lwstune.errors import InputError
from lwstune.opencl.programs import compile_context
from lwstune.store import jsonl, plan_file
from lwstune.suite import load_suites
from lwstune.workload import non_uniform, sizes
from lwstune.workload.device import identify
from lwstune.workload.recipe import Recipe
from records import BLIND, chosen
from support import board, made_up, on, tune, write_suite
from variant_cases import with_made_up_variant

PRIME = 10007  # more than any device allows in a group
CL3, ARM = "-cl-std=CL3.0", "-cl-arm-non-uniform-work-group-size"
COUNT = "kernel void k(global int *x) { x[get_global_id(0)] += get_global_size(0); }"
ENTRY = f'global_size = [{PRIME}]\nargs = [{{ dtype = "s32", shape = [{PRIME}] }}]\noptions = "{CL3}"\n'
UNIFORM = sizes.device_limits(board())
NON_UNIFORM = UNIFORM._replace(non_uniform=True)


@pytest.fixture(scope="module")
def allowed(queue):
    kernel, x = compile_context(queue.context).kernel(COUNT, (CL3,), "k"), on(queue, np.zeros(7, np.int32))
    try:
        kernel(queue, (7,), (2,), x.data).wait()
    except cl.Error:
        assert "Intel" not in queue.device.platform.name
        return False
    return True


@pytest.fixture
def workload(tmp_path):
    return write_suite(tmp_path, COUNT, ENTRY)[0]


@pytest.mark.parametrize(
    ("options", "version", "supported", "extension", "wanted"),
    [
        (["-cl-std=CL2.0"], "2.1", False, False, True),
        (["-cl-std=CL2.0"], "1.2", True, False, False),
        (["-cl-std=CL2.0"], "3.0", False, False, False),
        ([CL3], "3.0", True, False, True),
        ([], "3.0", True, True, False),
        (["-cl-std=CL1.2"], "3.0", True, True, False),
        ([CL3, "-cl-std=CL1.2"], "3.0", True, False, False),
        ([CL3, "-cl-uniform-work-group-size"], "3.0", True, False, False),
        ([ARM], "1.2", False, True, True),
        ([ARM], "3.0", True, False, False),
        ([CL3], "3.0", False, True, False),
    ],
)
class TestTheOptionsMustAskInAWayThatTheDeviceOffers:
    def test_in_python(self, options, version, supported, extension, wanted):
        device = SimpleNamespace(
            version=f"OpenCL {version} v1",
            non_uniform_work_group_support=supported,
            extensions="cl_khr_icd cl_arm_non_uniform_work_group_size" * extension,
        )
        assert non_uniform.allowed(options, device) == wanted

    def test_in_a_plan(self, widths, options, version, supported, extension, wanted):
        """Made for another driver, so that only the library's own look at the device can hold a size back."""
        device = {"STAND_IN_VERSION": f"OpenCL {version} v1"} | ({"STAND_IN_NON_UNIFORM": "1"} if supported else {})
        device["STAND_IN_EXTENSIONS"] = "cl_khr_icd cl_arm_non_uniform_work_group_size" * extension
        row = stand_in.proven(PRIME, 48, options=tuple(options))
        tuned, untuned = widths(row, f"{PRIME},0,0", "10009,0,0", **device)
        assert tuned == untuned == (48 if wanted else 0)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("stand-in"), native.library())


@pytest.fixture
def widths(client, tmp_path):
    """The stand-in takes any size, as a driver that checks nothing would."""

    def run(row, *launches, **settings):
        (tmp_path / "app.plan").write_bytes(plan_file.encode([row]))
        settings |= {"LWSTUNE_PLAN": str(tmp_path / "app.plan"), "CLIENT_OPTIONS": " ".join(row.tuning.options)}
        done = subprocess.run([client[0], "1", "1", *launches], env=client[1] | settings, capture_output=True)
        return list(map(int, done.stdout.split()))

    return run


def test_a_plan_gives_none_that_was_checked_rounded_up_or_that_the_environment_forbids(widths):
    def width(guarded=False, **settings):
        row = stand_in.proven(PRIME, 48, options=("-cl-std=CL2.0",), guarded=guarded)._replace(is_model=False)
        return widths(row, f"{PRIME},0,0", STAND_IN_VERSION="OpenCL 2.0", **settings)

    assert width() == [48]
    assert width(guarded=True) == width(PYOPENCL_BUILD_OPTIONS="-cl-uniform-work-group-size") == [0]


def test_the_environment_can_take_back_what_the_options_ask(monkeypatch):
    device = SimpleNamespace(version="OpenCL 2.0", extensions="")
    assert non_uniform.allowed(["-cl-std=CL2.0"], device)
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-std=CL1.2")
    assert not non_uniform.allowed(["-cl-std=CL2.0"], device)


def test_only_a_launch_that_can_take_it_is_served_one(store, db, workload):
    store.merge(made_up(workload, board(), (48,), group_blind=True))
    assert chosen(workload, board(), BLIND, NON_UNIFORM)[:3] == ("exact", (48,), (PRIME,))
    nearest = chosen(replace(workload, global_size=(10009,)), board(), BLIND, NON_UNIFORM)
    assert nearest[:3] == ("nearest", (48,), (10009,))

    exact_only = Tunings(nearest=False)
    for hit in (
        chosen(workload, board(driver="r2"), BLIND, UNIFORM, exact_only),
        chosen(replace(workload, guarded=True), board(), BLIND, NON_UNIFORM, exact_only),  # it would be rounded up
        Tunings().lookup(board(), workload.config_id),
        Tunings().lookup(board(), workload.config_id, (PRIME,), parameters=True),
    ):
        assert hit[:2] == ("miss", None) and "needs non-uniform work-groups" in hit.reason
    assert sizes.divides(chosen(workload, board(driver="r2"), BLIND, UNIFORM).local_size, (PRIME,))
    with closing(sqlite3.connect(db)) as views:
        assert [views.execute(f"SELECT * FROM {view}").fetchall() for view in ("best_sizes", "best_configs")] == [
            []
        ] * 2


def test_a_size_that_was_checked_rounded_up_is_not_served_as_non_uniform(store, workload):
    store.merge(made_up(replace(workload, guarded=True), board(), (48,), group_blind=False))
    assert chosen(workload, board(), limits=NON_UNIFORM)[:3] == ("miss", None, (PRIME,))


def test_an_import_takes_one_only_with_options_that_ask(workload, tmp_path):
    def read(workload, **changes):
        jsonl.write(made_up(workload, board(), (48,), **changes), text := io.StringIO())
        (tmp_path / "in.jsonl").write_text(text.getvalue())
        return next(jsonl.read(tmp_path / "in.jsonl"))

    assert read(workload, group_blind=True).global_to_launch == (PRIME,)
    with pytest.raises(InputError, match="48 does not divide"):
        read(replace(workload, options=()), group_blind=True)


def test_a_prime_gets_one_from_a_suite(session, store, workload, allowed):
    (outcome,) = tune(session, store, [workload], mode="rapid")
    (tuning,) = store.tunings(full=True)
    assert outcome.status == "tuned" and not tuning.rejected and tuning.global_to_launch == (PRIME,)
    assert any(not sizes.divides(candidate.local_size, (PRIME,)) for candidate in tuning.candidates) == allowed


def test_a_suites_own_size_need_not_divide(session, store, tmp_path, allowed):
    (outcome,) = tune(session, store, write_suite(tmp_path, COUNT, ENTRY + "local_size = [2]"), mode="rapid")
    assert outcome.status == "tuned" if allowed else "has no non-uniform work-groups" in outcome.note
    with pytest.raises(InputError, match="must divide global_size"):
        write_suite(tmp_path, COUNT, ENTRY.replace(CL3, "") + "local_size = [2]")


def test_a_kernel_that_needs_whole_groups_is_given_no_other(session, store, tmp_path, allowed):
    source = "kernel void k(global int *x) { x[get_group_id(0) * get_local_size(0) + get_local_id(0)] += 3; }"
    tune(session, store, write_suite(tmp_path, source, ENTRY), mode="rapid")
    (tuning,) = store.tunings(full=True)
    assert sizes.divides(tuning.local_size, (PRIME,)) and bool(tuning.rejected) == allowed


def test_kernel_launches_one_over_the_true_global_size(queue, store, allowed):
    kernel, x = Kernel(queue.context, COUNT, "k", CL3), on(queue, np.zeros(PRIME + 64, np.int32))
    tried = kernel.tune(queue, (PRIME,), x, mode="rapid").candidates
    assert any(not sizes.divides(candidate.local_size, (PRIME,)) for candidate in tried) == allowed

    (tuning,) = store.tunings()
    store.merge([msgspec.structs.replace(tuning, local_size=(24,), effort=99)])
    kernel.tunings.refresh()
    hit = kernel.lookup(queue, (PRIME,), x)
    assert (hit.local_size == (24,), hit.global_size) == (allowed, (PRIME,))
    kernel(queue, (PRIME,), x)
    plain = Kernel(queue.context, COUNT, "k", CL3)
    for _ in range(2):  # the second takes the short way
        plain(queue, (PRIME,), x.data)
    assert x.get().tolist() == [3 * PRIME] * PRIME + [0] * 64


APP = f"""
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.Context([cl.get_platforms()[int(sys.argv[1])].get_devices()[int(sys.argv[2])]])
queue = cl.CommandQueue(context)
source = "kernel void k(global int *x) {{ x[get_global_id(0)] = get_local_size(0); }}"
if sys.argv[3] == "linked":
    program = cl.link_program(context, [cl.Program(context, source).compile("{CL3}")])
else:
    program = cl.Program(context, source).build("{CL3}")
x = cla.to_device(queue, np.zeros({PRIME} + 64, np.int32))
program.k(queue, ({PRIME},), (int(sys.argv[4]),), x.data)
print(x.get()[0], np.count_nonzero(x.get()))
"""


@pytest.mark.parametrize("made", ["built", "linked"])
def test_a_program_is_recorded_with_one_and_run_with_another(cli, made, session, store, tmp_path, allowed):
    (tmp_path / "app.py").write_text(APP)
    own = 2 if allowed else 1
    command = sys.executable, "app.py", *session.device.address, made, own
    assert cli("record", "-o", "rec", "--", *command).out == f"{own} {PRIME}\n"
    assert tomllib.loads((tmp_path / "rec" / "suite.toml").read_text())["workload"][0]["local_size"] == [own]
    (recorded,) = load_suites([str(tmp_path / "rec")])
    store.merge(made_up(recorded, identify(session.device), (24,), group_blind=False, override=True))
    ran = cli("run", "--no-learn", "--summary", "summary.json", "--", *command)
    assert ran.out == f"{24 if allowed else own} {PRIME}\n"
    assert json.loads((tmp_path / "summary.json").read_text())["changed"] == allowed


TWO_LAUNCHES = f"""
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.Context([cl.get_platforms()[int(sys.argv[1])].get_devices()[int(sys.argv[2])]])
queue = cl.CommandQueue(context)
source = "kernel void k(global int *x, global int *y) {{ x[get_global_id(0)] += get_global_size(0) + *y; }}"
program = cl.Program(context, source).build("{CL3}")
kernel = program.k
x, y = cla.to_device(queue, np.zeros(2**14 + 1, np.int32)), cla.to_device(queue, np.ones(1, np.int32))
kernel(queue, ({PRIME},), (int(sys.argv[3]),), x.data, y.data)
if sys.argv[4:]:
    kernel(queue, ({PRIME},), (int(sys.argv[3]),), x.data, x.data.get_sub_region(4 * 2**14, 4))
print(*np.unique(x.get()[:{PRIME}]), *np.unique(x.get()[{PRIME}:]))
"""


def test_a_variant_replaces_a_non_uniform_launch_while_its_conditions_hold(
    cli, session, queue, store, tmp_path, allowed
):
    (tmp_path / "app.py").write_text(TWO_LAUNCHES)
    command = sys.executable, "app.py", *session.device.address, 2 if allowed else 1
    cli("record", "-o", "rec", "--", *command)
    (recorded,) = load_suites([str(tmp_path / "rec")])
    store.merge(with_made_up_variant(queue, recorded, Recipe(True, (4, 1), (), True), (16,)))
    ran = cli("run", "--no-learn", "--summary", "summary.json", "--", *command, "overlapping", LWSTUNE_VARIANTS="now")
    assert ran.out == f"{2 * PRIME + 1} 0\n"
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["launches"], summary["changed"]) == (2, 1)
