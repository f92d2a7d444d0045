"""Running a program that learns on the simulated GPU of layer/simulated.c."""

import subprocess
from dataclasses import replace
from typing import NamedTuple

import stand_in
from lwstune.capture import learned
from lwstune.opencl.verdicts import Subject
from lwstune.source.facts import Analysis, Field, Layout, Parameter, Races
from lwstune.store import plan_file
from lwstune.workload.key import code_of

KERNEL = Subject("k", code_of("kernel void k() {}"), ("-DN=1",))
_PARAMETERS = (
    *[Parameter("memory", "buffer", "int *", None)] * 4,
    *[Parameter("mode", "scalar", "int", Layout(4, (Field(0, "s32"),)))] * 3,
    Parameter("rest", "scalar", "struct", None),
)
PROVEN = Analysis(True, True, parameters=_PARAMETERS, races=Races("", access="Aaaa----"), deciding=())
MAY_RACE = replace(PROVEN, races=Races("it may race", access="*...----"))


class Ran(NamedTuple):
    widths: list[int]
    output: int
    peak_kib: int


class Learner:
    def __init__(self, folder, library, flags=(), compiler="cc", runner=()):
        program, driver = stand_in.HERE / "learner.c", stand_in.HERE / "simulated.c"
        client, environment = stand_in.build(folder, library, program, flags, compiler, driver)
        self._command = [*runner, client]
        self._environment = environment | {"SIMULATED_DRIVER": str(folder / "driver" / "libOpenCL.so.1")}

    def keep_in(self, folder):
        self.home, self._plan = folder / "home", folder / "plan"
        return self

    def start(
        self, launches, *, size=1024, modes=1, threads=1, pause_us=0, verdict=PROVEN, best=64, rows=(), **settings
    ):
        self._plan.write_bytes(plan_file.encode(rows, [(KERNEL, verdict)] if verdict else []))
        settings |= {"LWSTUNE_PLAN": self._plan, "LWSTUNE_LEARN": self.home, "SIMULATED_BEST": best}
        return subprocess.Popen(
            [*self._command, *map(str, (threads, launches, size, modes, pause_us))],
            env=self._environment | {name: str(value) for name, value in settings.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, launches, *, status=0, warning="", **settings):
        process = self.start(launches, **settings)
        out, err = process.communicate()
        assert process.returncode == status and warning in err and err.count("\n") == bool(warning), err
        if status == 0:
            widths, output, peak = out.split("\n")[:3]
            return Ran(list(map(int, widths.split())), int(output), int(peak))
        return None

    def results(self):
        return learned.read_folder(self.home) if (self.home / "sites").is_dir() else []
