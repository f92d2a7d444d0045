"""Builds the C library and the agent. Everything else is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

TUNER = Path("tuner")
LAYER_FILES = sorted([*TUNER.glob("layer/*/*.c"), *TUNER.glob("common/*.c")])
LIBRARY = Extension("lwstune.capture.liblwstune", [str(path) for path in LAYER_FILES])
AGENT = Extension("lwstune.device.lwstune-agent", [str(path) for path in sorted(TUNER.glob("agent/*.c"))])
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


def fetched_headers(scratch: Path) -> Path:
    """A folder that holds CL/."""
    for folder in [*(Path(each, HEADERS_FOLDER) for each in sys.path), Path("/usr/include"), scratch / HEADERS_FOLDER]:
        if (folder / "CL" / "cl.h").is_file():
            return folder.absolute()
    # The package is published only for x86-64, though its headers suit any machine. No requirement can say that.
    fetch = ["install", "-q", "--no-deps", "--only-binary=:all:", "--platform=manylinux1_x86_64", "--target", scratch]
    if subprocess.run([sys.executable, "-m", "pip", *fetch, HEADERS_PACKAGE]).returncode:
        raise CompileError(NO_HEADERS)
    return scratch / HEADERS_FOLDER


class BuildC(build_ext):
    """They are no Python modules, so they take neither Python's compiler options nor its tag."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ("" if fullname.endswith("agent") else ".so")

    def build_extension(self, ext: Extension) -> None:
        output, scratch = Path(self.get_ext_fullpath(ext.name)).absolute(), Path(self.build_temp).absolute()
        for folder in (output.parent, scratch):
            folder.mkdir(parents=True, exist_ok=True)
        name = os.environ.get("CC") or "cc"
        compiler = [*shlex.split(name), "-O2", *shlex.split(os.environ.get("CFLAGS", ""))]
        if not compiles(compiler, "pthread.h", scratch):
            raise CompileError(NO_COMPILER.format(name))
        folder, headers = TUNER / ("agent" if ext is AGENT else "layer"), fetched_headers(scratch)
        sources = [os.path.relpath(source, folder) for source in ext.sources]
        options = ["-I.", "-I..", "-idirafter", headers, *(folder / "flags.txt").read_text().split()]
        command = [*compiler, *sources, *options, "-o", output, *shlex.split(os.environ.get("LDFLAGS", ""))]
        if subprocess.run(command, cwd=folder).returncode:
            raise CompileError(f"`{name}` could not build {output.name}; its messages are above")
        if ext is AGENT and not self.editable_mode:  # for machines that are built for on first use, such as Android
            for each in (TUNER / "agent", TUNER / "common", TUNER / "layer", headers / "CL"):
                skipped = shutil.ignore_patterns("*.so", "*.hpp")
                shutil.copytree(each, output.parent / "sources" / each.name, ignore=skipped, dirs_exist_ok=True)


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    cmdclass={"build_ext": BuildC, "bdist_wheel": WheelForAnyPython},
    ext_modules=[AGENT, LIBRARY] if sys.platform == "linux" else [AGENT],
)
