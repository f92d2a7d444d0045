"""The library under sanitizers, a fuzzer and qemu. `make test-layer` runs these; they need more than `make test`."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest

import observed
import stand_in
from lwstune.capture import journal, learned
from lwstune.capture.launches import read_launches
from lwstune.capture.summary import Outcome
from lwstune.source.facts import Bound, Races
from lwstune.store import plan_file
from lwstune.workload.non_uniform import ARM_OPTION
from records import BLIND
from simulated import Learner
from stand_in import HERE, LAYER, MIXED_LAUNCHES

WARNINGS = "-Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Werror"
ADDRESS = "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
# The compiler, its flags, and what runs the result. The Arm builds meet only the stand-in driver.
BUILDS = {
    "address": ("gcc", ADDRESS, []),
    "thread": ("gcc", "-O1 -g -fsanitize=thread", ["setarch", "-R"]),
    "arm64": ("aarch64-linux-gnu-gcc", "-O2", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
    "arm32": ("arm-linux-gnueabihf-gcc", "-O2", ["qemu-arm", "-L", "/usr/arm-linux-gnueabihf"]),
}


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")

    @cache
    def build(name):
        compiler, flags, _ = BUILDS[name]
        settings = f"CC={compiler}", f"CFLAGS={flags} {WARNINGS}", f"OUT={folder / name}.so"
        subprocess.run(["make", "-s", "-C", LAYER, *settings], check=True)
        return folder / f"{name}.so"

    return build


def sanitized(libraries, folder):
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    return {
        "LD_PRELOAD": f"{runtime}:libstdc++.so.6",  # it must find the C++ runtime's functions as it starts
        "ASAN_OPTIONS": "detect_leaks=0",  # Python and the driver leak; the tests on the stand-in look for ours
        "OPENCL_LAYERS": str(libraries("address")),
        "XDG_CACHE_HOME": str(folder),
    }


@pytest.mark.parametrize("name", BUILDS)
def test_it_serves_and_records_from_four_threads_on_the_stand_in(name, libraries, tmp_path):
    compiler, flags, runner = BUILDS[name]
    client, environment = stand_in.build(tmp_path, libraries(name), flags=flags.split(), compiler=compiler)
    (tmp_path / "plan").write_bytes(plan_file.encode(stand_in.mixed_rows()))

    def launch(folder, **settings):
        (tmp_path / folder).mkdir()
        command = [*runner, client, "4", "200", *MIXED_LAUNCHES]
        settings["LWSTUNE_JOURNAL"] = str(tmp_path / folder)
        done = subprocess.run(command, env=environment | settings, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return list(map(int, done.stdout.split()))

    assert launch("served", LWSTUNE_PLAN=str(tmp_path / "plan")) == list(MIXED_LAUNCHES.values())
    assert sum(sum(counted.values[: len(Outcome)]) for counted in journal.read(tmp_path / "served")) == 800 * len(
        MIXED_LAUNCHES
    )
    assert launch("recorded", LWSTUNE_RECORD="1000000") == [int(text.split(",")[1]) for text in MIXED_LAUNCHES]
    found = read_launches(tmp_path / "recorded", 1000000)
    assert not found.skipped and sum(launch.ns for launch in found.recorded) == 1000 * 800 * len(MIXED_LAUNCHES)


@pytest.mark.parametrize("name", BUILDS)
def test_it_learns_from_four_threads_on_the_simulated_gpu(name, libraries, tmp_path):
    compiler, flags, runner = BUILDS[name]
    learner = Learner(tmp_path, libraries(name), flags.split(), compiler, runner).keep_in(tmp_path)
    generous = {"LWSTUNE_ALLOWANCE_MS": 10**6, "threads": 4}
    learner(30, **generous)
    learner(1500, modes=2, pause_us=100, **generous)
    assert [result.size_of(result.entrants[result.winner]) for result in learner.results()] == [(64,)] * 2
    learner(5000, size=512, verdict=None, **generous)  # these are passed on
    learner(15000, size="64+", **generous)  # more sites than it keeps


def test_it_learns_on_a_real_driver_under_the_address_sanitizer(libraries, queue, tmp_path):
    settings = sanitized(libraries, tmp_path) | observed.settings(queue, tmp_path)
    scenarios = "events", "out_of_order", "sub_buffers_and_maps", "images", "never_waits", "in_place_shift"
    subprocess.run([*observed.APP, *scenarios], env=os.environ | settings, check=True, timeout=200)
    assert {result.kernel for result in learned.read_folder(tmp_path / "home")} == {"advance", "add", "paint", "shift"}


@pytest.mark.parametrize("script", ["every_argument.py", "every_program.py"])
def test_it_records_on_a_real_driver_under_the_address_sanitizer(script, libraries, tmp_path):
    settings = sanitized(libraries, tmp_path) | {"LWSTUNE_JOURNAL": str(tmp_path), "LWSTUNE_RECORD": "10000000"}
    subprocess.run([sys.executable, HERE / script], cwd=tmp_path, env=os.environ | settings, check=True)
    found = read_launches(tmp_path, 10000000)
    assert len(found.recorded) >= 3 and not found.skipped


def fuzz(target, corpus, runs):
    flags = "-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", "-fno-strict-aliasing"
    sources = [path for path in stand_in.SOURCES if path.name != "drop_in.c"]
    fuzzer = stand_in.compile_c(corpus.parent / "fuzzer", HERE / target, *sources, *flags, compiler="clang")
    # A count of runs, not of seconds, so that a faster machine tries no other inputs.
    command = ["setarch", "-R", fuzzer, "-seed=1", f"-runs={runs}", "-reload=0", "-max_len=2048", corpus]
    done = subprocess.run(command, cwd=corpus.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    assert len(list(corpus.iterdir())) > 20  # it found paths that the seeds do not take


def test_the_reader_of_notes_survives_fuzzing(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "unchanged").write_bytes(bytes(1500))
    (corpus / "text").write_text('{"state":"01000000')
    fuzz("fuzz_note.c", corpus, 10000)


def test_the_plan_reader_survives_fuzzing(tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "seed").write_bytes(plan_file.encode(stand_in.mixed_rows()))
    (corpus / "first format").write_bytes((HERE.parent / "fixtures" / "format-1.plan").read_bytes())
    bounded = replace(BLIND, races=Races("", (Bound(0, 4), Bound(1, None, 8)), "aA*.----"))
    racing = stand_in.proven(960, 8, kernel="b", reordered=True)._replace(verdict=bounded)
    (corpus / "warrants").write_bytes(plan_file.encode([stand_in.declared(960, 48, mode=0), racing]))
    for name, option in {"standard": "-cl-std=CL2.0", "arm": ARM_OPTION}.items():
        row = stand_in.proven(26, 7, options=(option,))
        (corpus / name).write_bytes(plan_file.encode([row]))
    fuzz("fuzz_plan.c", corpus, 300000)
