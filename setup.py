"""Builds the C library if there is a compiler. Everything else is in pyproject.toml."""

import os
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDER = Path("tuner/layer")
FLAGS = (FOLDER / "flags.txt").read_text().replace("versions.map", str(FOLDER / "versions.map")).split()


class BuildLibrary(build_ext):
    """It is no Python module, so its name has no interpreter's tag."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"


setup(
    cmdclass={"build_ext": BuildLibrary},
    ext_modules=[
        Extension(
            "lwstune.capture.liblwstune",
            sources=sorted(map(str, FOLDER.glob("*.c"))),
            depends=sorted(str(path) for path in FOLDER.iterdir() if path.suffix != ".c"),
            extra_compile_args=[flag for flag in FLAGS if not flag.startswith(("-Wl", "-l", "-shared"))] + ["-g0"],
            extra_link_args=FLAGS,
            optional=True,
        )
    ],
)
