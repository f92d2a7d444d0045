"""Keeps the module names of release 0.1 importable."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and those that now hold its names.
_HOMES = {
    "lwstune.dbfile": ("runtime.dbfile",),
    "lwstune.fleet": ("tuning.fleet", "tuning.worker", "tuning.all_devices"),
    "lwstune.identity": ("workload.key", "workload.device", "workload.acl"),
    "lwstune.live": ("opencl.live",),
    "lwstune.matching": ("runtime.matching", "runtime.reader"),
    "lwstune.measure.bench": ("measure.runner",),
    "lwstune.measure.stage": ("measure.launcher",),
    "lwstune.programs": ("opencl.programs",),
    "lwstune.results": ("workload.results",),
    "lwstune.sizes": ("workload.sizes", "workload.fitting"),
    "lwstune.snapshot": ("opencl.snapshot",),
}


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in _HOMES[module.__name__]:
            names = vars(import_module(f"lwstune.{home}"))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})


def install() -> None:
    sys.meta_path.append(_Importer())
