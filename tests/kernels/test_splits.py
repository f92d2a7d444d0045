"""The split of work as parameters: each is right, and a stored one reaches the launch and nobody who cannot use it."""

import numpy as np
import pyopencl as cl
import pytest

from lwstune import Tunings, ops
from lwstune.families import multiply
from lwstune.workload import sizes
from lwstune.workload.device import identify
from split_cases import CASES, check_every_split
from support import board, made_up, on, values

GATED = multiply.operation("u8", (64, 28, 28, 72), other_shape=(72,)).workload
BANDS = (("AT_ONCE", 4), ("VECTOR", 8))


def with_split(workload, device, local_size, split, **changes):
    launch_size = sizes.round_up(workload.with_split(split).global_size, local_size)
    return made_up(workload, device, local_size, parameters=split, **{"launch_size": launch_size, **changes})


def resolved(workload):
    return Tunings().resolve(
        board(), workload.launch, sizes.device_limits(board()), workload.preferred, workload.splits(False)
    )


@pytest.mark.parametrize("name", CASES)
def test_every_split_matches_the_reference(queue, name):
    check_every_split(queue, CASES[name]())


def test_an_operator_launches_the_stored_split_over_a_global_size_of_its_own(queue, store, monkeypatch):
    workload = multiply.operation("f32", (5, 40, 64)).workload
    split = next(filter(None, workload.splits(sizes.device_limits(queue.device).is_cpu)))
    a = on(queue, values((5, 40, 64), "f32"))
    launches, enqueue = [], cl.enqueue_nd_range_kernel
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda *args: (launches.append(args[2:4]), enqueue(*args))[1])
    tunings = Tunings()
    ops.pixelwise_mul(a, a, tunings=tunings)
    store.merge(with_split(workload, identify(queue.device), (1, 3, 2), split, launch_size=(1, 300, 2)))
    tunings.refresh()
    np.testing.assert_array_equal(ops.pixelwise_mul(a, a, tunings=tunings).get(), a.get() ** 2)
    assert launches[-1] == (sizes.round_up(workload.with_split(split).global_size, (1, 3, 2)), (1, 3, 2))


def test_a_reader_of_sizes_alone_gets_acls_global_size(store, cli, tmp_path):
    store.merge(with_split(GATED, board(), (9, 16, 1), BANDS))
    hit = Tunings().lookup(board(), GATED.config_id)
    assert (*hit[:3], hit.parameters) == ("exact", (9, 16, 1), (9, 32, 1792), {})
    assert store.connection.execute("SELECT global_x, global_y, global_z FROM best_sizes").fetchall() == [hit[2]]
    hit = Tunings().lookup(board(), GATED.config_id, parameters=True)
    assert (hit.global_size, hit.setting) == ((9, 12544, 1), BANDS)
    assert store.connection.execute("SELECT global_x, global_y, global_z FROM best_configs").fetchall() == [hit[2]]

    cli("export", "-o", "split.jsonl")
    cli("import", "split.jsonl", "--db", "other.db")
    assert Tunings(tmp_path / "other.db").lookup(board(), GATED.config_id, parameters=True).setting == BANDS


def test_the_export_for_acl_says_that_the_geometry_differs(store, cli, tmp_path):
    workload = multiply.operation("u8", (28, 28, 72), other_shape=(72,)).workload
    store.merge(with_split(workload, board(), (9, 16, 1), BANDS))
    said = cli("export", "--format", "acl", "-o", "acl.csv")
    assert (tmp_path / "acl.csv").read_text() == f"lws\n{workload.config_id}_midgard_MP8;5;28;1\n"
    assert "1 of the sizes were tuned with another global size" in said.err and "`lwstune run`" in said.err


def test_an_untuned_launch_takes_the_split_of_one_about_as_large(store):
    assert dict(resolved(GATED).setting) == {"AT_ONCE": 8, "VECTOR": 8}
    store.merge(with_split(GATED, board(), (9, 16, 1), BANDS))
    near, far = (multiply.operation("u8", (n, 28, 28, 72), other_shape=(72,)).workload for n in (48, 4096))
    assert [(hit.status, dict(hit.setting)["AT_ONCE"]) for hit in map(resolved, (near, far))] == [
        ("nearest", 4),
        ("nearest", 8),
    ]


def test_a_split_that_the_kernel_lacks_is_not_used(store):
    store.merge(with_split(GATED, board(), (9, 16, 1), (("VECTOR", 5),)))
    assert resolved(GATED).setting in GATED.splits(False) and resolved(GATED).status == "nearest"
