"""Builds the C library. Everything else is in pyproject.toml."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

FOLDER = Path("tuner/layer")
FILES = sorted([*FOLDER.glob("*/*"), *Path("tuner/common").iterdir()])
# NVIDIA's is the smallest package that holds Khronos's headers. Nothing else of it is used.
HEADERS_PACKAGE, HEADERS_FOLDER = "nvidia-cuda-opencl-cu12", "nvidia/cuda_opencl/include"
NO_COMPILER = """\
lwstune needs a C compiler to install from source, and `{}` does not work. Install one, and try again:
    Debian, Ubuntu:  apt-get install gcc libc6-dev
    Fedora:          dnf install gcc glibc-devel
Or install lwstune from a wheel, which needs no compiler."""
NO_HEADERS = "lwstune could not fetch the OpenCL headers. Install them (on Debian: opencl-c-headers), and try again."


def compiles(compiler: list[str], header: str, scratch: Path) -> bool:
    (source := scratch / "probe.c").write_text(f"#include <{header}>\n")
    try:
        command = [*compiler, "-shared", source, "-o", scratch / "probe.so"]
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def header_options(compiler: list[str], scratch: Path) -> list[str]:
    for folder in sys.path:
        if (Path(folder) / HEADERS_FOLDER).is_dir():
            return [f"-I{Path(folder, HEADERS_FOLDER).absolute()}"]
    if compiles(compiler, "CL/cl.h", scratch):
        return []
    # The package is published only for x86-64, though its headers suit any machine. No requirement can say that.
    fetch = ["install", "-q", "--no-deps", "--only-binary=:all:", "--platform=manylinux1_x86_64", "--target", scratch]
    if subprocess.run([sys.executable, "-m", "pip", *fetch, HEADERS_PACKAGE]).returncode:
        raise CompileError(NO_HEADERS)
    return [f"-I{scratch / HEADERS_FOLDER}"]


class BuildLibrary(build_ext):
    """It is no Python module, so it takes neither Python's compiler options nor its tag."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        output, scratch = Path(self.get_ext_fullpath(ext.name)).absolute(), Path(self.build_temp).absolute()
        for folder in (output.parent, scratch):
            folder.mkdir(parents=True, exist_ok=True)
        name = os.environ.get("CC") or "cc"
        compiler = [*shlex.split(name), "-O2", *shlex.split(os.environ.get("CFLAGS", ""))]
        if not compiles(compiler, "pthread.h", scratch):
            raise CompileError(NO_COMPILER.format(name))
        sources = [os.path.relpath(source, FOLDER) for source in ext.sources]
        options = ["-I.", "-I..", *header_options(compiler, scratch), *(FOLDER / "flags.txt").read_text().split()]
        command = [*compiler, *sources, *options, "-o", output, *shlex.split(os.environ.get("LDFLAGS", ""))]
        if subprocess.run(command, cwd=FOLDER).returncode:
            raise CompileError(f"`{name}` could not build lwstune's C library; its messages are above")


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


library = Extension("lwstune.capture.liblwstune", [str(path) for path in FILES if path.suffix == ".c"])
setup(
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": WheelForAnyPython},
    ext_modules=[library] if sys.platform == "linux" else [],
)
