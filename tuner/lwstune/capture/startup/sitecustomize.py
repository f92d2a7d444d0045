"""Starts lwstune inside a program, at the moment the program imports pyopencl."""

import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import sys
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(spec: Any) -> None:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _start() -> None:
    module, function, settings = json.loads(os.environ["LWSTUNE_HOOK"])
    if "lwstune" not in sys.modules and importlib.util.find_spec("lwstune") is None:
        _load(importlib.util.spec_from_file_location("lwstune", os.path.join(_HERE, "..", "..", "__init__.py")))
    getattr(importlib.import_module(module), function)(**settings)


class _AfterPyopencl(importlib.abc.MetaPathFinder):
    """Importing pyopencl ourselves would be too early for the variables that a program sets for it."""

    # The program may import pyopencl by way of lwstune, whose half-loaded modules we cannot use.
    _unfinished = 0

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "pyopencl" and not name.startswith("lwstune."):
            return None
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                self._unfinished += 1
                try:
                    execute(module)
                finally:
                    self._unfinished -= 1
                if not self._unfinished and "pyopencl" in sys.modules and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    try:
                        _start()
                    except Exception as error:  # as in an environment that lacks our dependencies
                        print(
                            f"lwstune: could not start in this process, which runs as it is: {error!r}", file=sys.stderr
                        )

            spec.loader.exec_module = exec_module
        return spec


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    if os.environ.get("LWSTUNE_HOOK"):
        sys.meta_path.insert(0, _AfterPyopencl())
    if _shadowed := importlib.machinery.PathFinder.find_spec("sitecustomize"):
        _load(_shadowed)
