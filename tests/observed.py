"""Letting layer/observant_app.py learn, as on a machine that has no Python."""

import sys
from dataclasses import replace

from layer import observant_app
from lwstune.opencl.programs import analyse_on
from lwstune.opencl.verdicts import Subject
from lwstune.store import plan_file
from lwstune.workload.key import code_of

APP = sys.executable, observant_app.__file__
GENEROUS = {"LWSTUNE_ALLOWANCE_MS": "6000000"}


def settings(queue, folder):
    source, names = observant_app.SOURCE, ("advance", "add", "paint", "shift", "lean")
    verdicts = [(Subject(name, code_of(source), ()), analyse_on(queue.context, source, (), name)) for name in names]
    moody = analyse_on(queue.context, source.replace("get_local_size(0)", "1"), (), "moody")
    moody = replace(moody, races=replace(moody.races, reason="its size may decide a rounding"))
    verdicts.append((Subject("moody", code_of(source), ()), moody))
    (folder / "plan").write_bytes(plan_file.encode([], verdicts))
    return GENEROUS | {"LWSTUNE_PLAN": str(folder / "plan"), "LWSTUNE_LEARN": str(folder / "home")}
