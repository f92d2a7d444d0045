"""Builds the C library if there is a compiler. Everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDER = Path("tuner/layer")
FLAGS = (FOLDER / "flags.txt").read_text().replace("=entry/", f"={FOLDER}/entry/").split()
FILES = sorted(map(str, [*FOLDER.glob("*/*"), *Path("tuner/common").iterdir()]))
# Khronos's headers come with a build dependency; without it, the compiler finds the system's.
HEADERS = [str(path) for folder in sys.path for path in Path(folder).glob("nvidia/cuda_opencl/include")]


class BuildLibrary(build_ext):
    """It is no Python module, so its name has no interpreter's tag."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"


setup(
    cmdclass={"build_ext": BuildLibrary},
    ext_modules=[
        Extension(
            "lwstune.capture.liblwstune",
            sources=[name for name in FILES if name.endswith(".c")],
            depends=FILES,
            include_dirs=["tuner", str(FOLDER), *HEADERS],
            extra_compile_args=[flag for flag in FLAGS if not flag.startswith(("-Wl", "-l", "-shared"))] + ["-g0"],
            extra_link_args=FLAGS,
            optional=True,
        )
    ],
)
