"""What the C library does with a plan. The driver is a stand-in, so that a test can choose what it refuses."""

import struct
import subprocess
import zlib
from functools import partial

import pytest

import stand_in
from lwstune.capture import native
from lwstune.capture.summary import read_summary
from lwstune.opencl import verdicts
from lwstune.store import plan, plan_file
from records import BLIND, NOT_BLIND
from stand_in import MIXED_LAUNCHES, declared, proven, tuning


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("stand-in"), native.library())


@pytest.fixture
def launch(client, tmp_path):
    """Gives the local sizes that the driver got, and the library's warnings."""

    def run(contents, *launches, **settings):
        (tmp_path / "app.plan").write_bytes(contents)
        environment = client[1] | {"LWSTUNE_PLAN": str(tmp_path / "app.plan")} | settings
        done = subprocess.run([client[0], "2", "3", *launches], env=environment, capture_output=True, text=True)
        assert done.returncode == 0
        return list(map(int, done.stdout.split())), done.stderr

    return run


@pytest.fixture
def served(store, launch):
    def run(tunings, *launches, **settings):
        for each in tunings:
            subject = verdicts.Subject(each.kernel, each.code, each.options, each.device)
            verdicts.judged(subject, lambda each=each: BLIND if each.group_blind else NOT_BLIND)
        store.merge(tunings)
        return launch(plan.for_run(store), *launches, **settings)[0]

    return run


@pytest.mark.parametrize(
    ("facts", "sizes"),
    [
        ({"group_blind": True}, [48, 64, 64, 48]),
        ({"group_blind": True, "size_sensitive": True}, [48, 64, 4, 0]),
        ({}, [48, 4, 4, 0]),
        ({"guarded": True}, [48, 4, 4, 0]),
        ({"override": True}, [48, 64, 4, 0]),
        ({"program": "app"}, [0, 4, 4, 0]),
        ({"program": "app", "override": True}, [48, 64, 4, 0]),
        ({"override": True, "sharing": ()}, [0, 4, 4, 0]),
        ({"warrant": "proven"}, [0, 4, 4, 0]),
        ({"warrant": "claimed"}, [0, 4, 4, 0]),
        ({"group_blind": None, "warrant": ""}, [0, 4, 4, 0]),
    ],
)
def test_only_what_has_a_warrant_changes(served, facts, sizes):
    tunings = [tuning(4096, 64, own=4, **facts), tuning(960, 48, **facts)]
    assert served(tunings, "960,0,0", "4096,4,0", "8192,4,0", "1440,0,0") == sizes


def test_own_sizes_and_guesses_can_be_switched_off(served):
    tunings, launches = [tuning(4096, 64, own=4, group_blind=True)], ("4096,4,0", "8192,0,0")
    assert served(tunings, *launches, LWSTUNE_KEEP_OWN_SIZES="1") == [4, 64]
    assert served(tunings, *launches, LWSTUNE_NEAREST="0") == [64, 0]


@pytest.mark.parametrize(
    "row",
    [
        tuning(960, 480),  # over the kernel's limit
        tuning(960, 128, guarded=True),  # it would need the global size rounded up
        tuning(960, 48, parameters=(("TILE", 4),)),
        tuning(960, 48, options=("-DN=2",), group_blind=True),
        tuning(960, 48, code="0" * 32, group_blind=True),
        tuning(960, 48, mode=7),
        tuning(480, None, group_blind=True),  # nothing beat the driver there, so nothing is guessed from it
    ],
)
def test_a_row_that_does_not_fit_changes_nothing(served, row):
    assert served([row], "960,0,0") == [0]


def test_rows_are_preferred_by_the_serving_rule(served):
    tuning = partial(stand_in.tuning, group_blind=True)
    stale = tuning(960, 8, driver="older", effort=99)
    assert served([stale], "960,0,0") == [8]
    assert served([tuning(960, 16, config_id="a"), tuning(960, 32, config_id="b", effort=30)], "960,0,0") == [32]
    assert served([tuning(960, 480, config_id="c", effort=40)], "960,0,0") == [32]


def test_run_warns_once_of_another_driver_and_a_shipped_plan_does_not(launch, tmp_path):
    contents = plan_file.encode([proven(size, 8, driver="older") for size in (480, 960)])
    assert launch(contents, "480,0,0", "960,0,0") == ([8, 8], "")
    assert launch(contents, "480,0,0", "960,0,0", LWSTUNE_JOURNAL=str(tmp_path))[1].count("driver differs") == 1


def test_each_outcome_is_counted_once_with_its_reason(launch, tmp_path):
    contents = plan_file.encode([*stand_in.mixed_rows(), proven(64, 8, own=8)._replace(is_model=False)])
    sizes, _ = launch(contents, *MIXED_LAUNCHES, "64,8,0", "960,2,1", LWSTUNE_JOURNAL=str(tmp_path))
    assert sizes == [*MIXED_LAUNCHES.values(), 8, 64]
    summary = read_summary(tmp_path)
    assert summary.totals == {
        "launches": 48,
        "changed": 30,
        "kept": 6,
        "missed": 12,
        "trials": 0,
        "learned": 0,
        "variants": 0,
    }
    assert sorted(reason[-24:] for _, reason in summary.misses) == [
        " refused the stored size",
        "an be fitted to this one",
    ]


def _with_section(contents, tag):
    """The same plan with one more, empty, section."""
    (count,) = struct.unpack_from("<I", contents, 20)
    end = 24 + 12 * count
    directory = b"".join(
        struct.pack("<4sII", name, offset + 12, length)
        for name, offset, length in struct.iter_unpack("<4sII", contents[24:end])
    )
    checked = struct.pack("<II", len(contents) + 12, count + 1) + directory + struct.pack("<4sII", tag, 0, 0)
    checked += contents[end:]
    return contents[:12] + struct.pack("<I", zlib.crc32(checked)) + checked


GOOD = plan_file.encode([declared(960, 48)])


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        (b"", "not a plan"),
        (b'{"type": "tuning"}' * 9, "not a plan"),
        (GOOD[:-1], "damaged"),
        (GOOD.replace(struct.pack("<I", 48), struct.pack("<I", 40)), "damaged"),
        (GOOD[:8] + struct.pack("<I", plan_file.VERSION + 1) + GOOD[12:], "newer"),
        (_with_section(GOOD, b"MUST"), "newer"),
        (plan_file.encode([declared(960, 48, compute_units=3)]), "another device"),
        (plan_file.encode([declared(960, 48, model="Other", kernel="other")]), "another device"),
    ],
)
def test_an_unusable_plan_changes_nothing_with_one_warning(launch, contents, warning):
    sizes, printed = launch(contents, "960,0,0", "1920,0,0")
    assert sizes == [0, 0] and printed.count("\n") == 1 and warning in printed and "app.plan" in printed


def test_a_section_that_may_be_ignored_is(launch):
    assert launch(_with_section(GOOD, b"note"), "960,0,0") == ([48], "")


def test_a_plan_of_format_1_serves_its_group_blind_rows_as_they_were_checked(launch):
    """Release 0.2 wrote the fixture: 64 for a blind kernel's 4096 items, and 48 for another's 960."""
    contents = (stand_in.HERE.parent / "fixtures" / "format-1.plan").read_bytes()
    launches = "4096,4,0", "960,0,0", "8192,4,0"
    assert launch(contents, *launches, CLIENT_APART="1") == ([64, 0, 4], "")
    assert launch(contents, *launches)[0] == launch(contents, *launches, CLIENT_APART="1", STAND_IN_VERSION="2")[0]
    assert launch(contents, *launches)[0] == [4, 0, 4]
