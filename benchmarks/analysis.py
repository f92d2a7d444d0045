"""How many of other projects' kernels are group-blind, not blind and not judged, and what judging them costs.

    python benchmarks/analysis.py --darktable /usr/share/darktable/kernels --hashcat /usr/share/hashcat/OpenCL \
        --gputools SITE/gputools --clesperanto SITE/pyclesperanto_prototype --suite RECORDING

Each file gets one typical set of the macros that its project's host code would pass. Only programs that the device
builds are counted, but for hashcat's: a CPU driver takes a minute over each, so all are taken to build.
"""

import argparse
import random
import re
import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

import pyopencl as cl

from lwstune.opencl.programs import BuildError, CompileContext, analyse_on
from lwstune.source.includes import read_source, resolve_includes
from lwstune.suite import load_suites

HASHCAT = """KERNEL_STATIC XM2S(x)=#x M2S(x)=XM2S(x) LOCAL_MEM_TYPE=2 VENDOR_ID=64 CUDA_ARCH=0 VECT_SIZE=1 DEVICE_TYPE=2
DGST_R0=0 DGST_R1=3 DGST_R2=2 DGST_R3=1 DGST_ELEM=4 KERN_TYPE=0 ATTACK_EXEC=11 ATTACK_KERN=0 ATTACK_MODE=0
FIXED_LOCAL_SIZE=8 FIXED_LOCAL_SIZE_COMP=8 _unroll"""
GPUTOOLS = """DTYPE=float FS=2 BS=3 FSIZE=2 BSIZE=3 SIGMA=1.f FSIZE_X=3 FSIZE_Y=3 FSIZE_Z=3 CVAL=0 TYPENAME=float
ADDRESSMODE=CLK_ADDRESS_CLAMP SAMPLER_ADDRESS=CLK_ADDRESS_CLAMP SAMPLER_FILTER=CLK_FILTER_LINEAR READ_IMAGE=read_imagef
FUNC=fmax(res,val) DEFAULT=0"""
CLESPERANTO = """#define MAX_ARRAY_SIZE 1000
#define GET_IMAGE_WIDTH(image) IMAGE_SIZE_ ## image ## _WIDTH
#define GET_IMAGE_HEIGHT(image) IMAGE_SIZE_ ## image ## _HEIGHT
#define GET_IMAGE_DEPTH(image) IMAGE_SIZE_ ## image ## _DEPTH
"""


def defines(macros: str) -> tuple[str, ...]:
    return tuple(f"-D{macro}" for macro in macros.split())


def plain_file(options: tuple[str, ...], path: Path):
    return read_source(path, [], options).text, options


def hashcat_file(path: Path):
    return plain_file((*defines(HASHCAT), f"-DINCLUDE_PATH={path.parent.resolve()}", "-w"), path)


def clesperanto_file(package: Path, path: Path):
    """With the macros that the library writes for an argument that is a float buffer."""
    text = path.read_text()
    macros = []
    for key in sorted(set(re.findall(r"\b(?:IMAGE|POS)_(\w+?)(?:_PIXEL)?_TYPE\b", text))):
        rank = 2 if "2d" in path.name or ("projection" in path.name and key.startswith("dst")) else 3
        position = "int2" if rank == 2 else "int4"
        where = "GET_IMAGE_WIDTH(a), GET_IMAGE_HEIGHT(a), GET_IMAGE_DEPTH(a), a, b, c"
        macros += [
            f"CONVERT_{key}_PIXEL_TYPE clij_convert_float_sat",
            f"IMAGE_{key}_PIXEL_TYPE float",
            f"IMAGE_{key}_TYPE __global float*",
            f"POS_{key}_TYPE {position}",
            f"POS_{key}_INSTANCE(x, y, z, w) ({position})({'x, y' if rank == 2 else 'x, y, z, 0'})",
            f"READ_{key}_IMAGE(a, b, c) read_buffer{rank}df({where})",
            f"WRITE_{key}_IMAGE(a, b, c) write_buffer{rank}df({where})",
            *(f"IMAGE_SIZE_{key}_{extent} 64" for extent in ("WIDTH", "HEIGHT", "DEPTH")),
        ]
    preamble = (package / "_tier0" / "preamble.cl").read_text()
    whole = "\n".join([CLESPERANTO, *(f"#define {macro}" for macro in macros), preamble, text])
    return resolve_includes(whole, [], name=path.name), ()


def built_kernels(context: cl.Context, source: str, options: tuple[str, ...]) -> list[str]:
    return CompileContext(context).program(source, options).kernel_names.split(";")


def hashcat_kernels(context: cl.Context, source: str, options: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(re.findall(r"^KERNEL_FQ void (\w+)", source, re.MULTILINE)))


def survey(context: cl.Context, title: str, programs, kernels_of=built_kernels) -> None:
    verdicts, unjudged, first_times, times, failed = Counter(), Counter(), [], [], 0
    for source, options in programs:
        try:
            names = kernels_of(context, source, options)
        except BuildError:
            failed += 1
            continue
        for index, name in enumerate(filter(None, names)):
            start = time.perf_counter()
            analysis = analyse_on(context, source, options, name)
            times.append(time.perf_counter() - start)
            first_times += times[-1:] if index == 0 else []
            verdicts["blind" if analysis.group_blind else "not blind" if analysis.judged else "not judged"] += 1
            if not analysis.judged:
                unjudged[analysis.reason] += 1
    counts = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ("blind", "not blind", "not judged"))
    print(f"{title}: {len(times)} kernels in {len(first_times)} programs ({failed} more do not build): {counts}")
    if times:
        print(f"  median {median(times):.3f} s a kernel; {median(first_times):.3f} s for a program's first")
    for reason, count in unjudged.most_common():
        print(f"  {count} x {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for project in ("darktable", "hashcat", "gputools", "clesperanto"):
        parser.add_argument(f"--{project}", type=Path, metavar="FOLDER")
    parser.add_argument("--suite", action="append", default=[], help="a suite or a recording")
    parser.add_argument("--sample", type=int, help="take at most this many files of each project, by a fixed seed")
    arguments = parser.parse_args()
    context = cl.create_some_context(interactive=False)
    print(context.devices[0].name)
    analyse_on(context, "kernel void k() {}", (), "k")  # libclang loads once a process
    readers = {
        "darktable": partial(plain_file, ("-cl-fast-relaxed-math",)),
        "hashcat": hashcat_file,
        "gputools": partial(plain_file, defines(GPUTOOLS)),
        "clesperanto": partial(clesperanto_file, arguments.clesperanto),
    }
    for project, read in readers.items():
        if folder := getattr(arguments, project):
            files = sorted(path for path in folder.rglob("*.cl") if not path.name.startswith(("inc_", "preamble")))
            chosen = random.Random(0).sample(files, min(arguments.sample or len(files), len(files)))
            kernels_of = hashcat_kernels if project == "hashcat" else built_kernels
            survey(context, f"{project}, {len(chosen)} of {len(files)} files", map(read, chosen), kernels_of)
    for suite in arguments.suite:
        survey(context, suite, dict.fromkeys((each.source, each.options) for each in load_suites([suite])))


if __name__ == "__main__":
    main()
