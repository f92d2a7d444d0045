"""How the C library gets into a program: what works alone works under `run`, and each launch is seen once."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lwstune.capture import drop_in, elf, native
from stand_in import HERE, compile_c

SYSTEM_LOADER = drop_in.reachable_loaders(native.LIBRARY, (), os.environ)["libOpenCL.so.1"][0]
EXAMPLE = Path(__file__).parent.parent / "examples" / "plain_app.c"
SHARED = "-shared", "-fPIC"
AS_LOADER = *SHARED, "-Wl,-soname,libOpenCL.so.1"
CLIENT_ARGUMENTS = "1", "3", "64,0,0"  # three launches
PLATFORMS = """
int clGetPlatformIDs(unsigned, void *, unsigned *);
unsigned platforms(void) { unsigned count = 0; clGetPlatformIDs(0, 0, &count); return count; }
"""
OPENED_PLATFORMS = """
#include <dlfcn.h>
unsigned platforms(void) {
    unsigned count = 0;
    ((int (*)(unsigned, void *, unsigned *))dlsym(dlopen("libOpenCL.so", RTLD_NOW), "clGetPlatformIDs"))(0, 0, &count);
    return count;
}
"""


def build(output, source, *words):
    output.parent.mkdir(exist_ok=True)
    (path := output.with_name(f"{output.name}.c")).write_text(source)
    return compile_c(output, path, *words)


def small_example(folder):
    """It makes 41 launches on the real driver."""
    return build(folder / "app", EXAMPLE.read_text().replace("N = 1024", "N = 64"), "-lOpenCL")


def with_link(loader):
    loader.with_name("libOpenCL.so").symlink_to(loader.name)
    return loader


def run_path(folder):
    return f"-Wl,--enable-new-dtags,-rpath,{folder}"


def printed(*command, **settings):
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    """A mock of a vendor's libOpenCL: it has 7 platforms, no layers, and a function and a version of its own."""
    folder = tmp_path_factory.mktemp("vendor")
    (folder / "map").write_text(
        "OPENCL_1.0 { clGetPlatformIDs; }; OPENCL_9.9 { clNew; }; ARM_2 { clImportMemoryARM; };"
    )
    source = """
    int clGetPlatformIDs(unsigned room, void *platforms, unsigned *count) { *count = 7; return 0; }
    int clNew(void) { return 99; }
    int clImportMemoryARM(void) { return 2; }
    """
    return with_link(build(folder / "libOpenCL.so.1", source, *AS_LOADER, f"-Wl,--version-script={folder}/map"))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The mock driver, which loads no layers. It makes a task by calling its own exported launch."""
    source = """
    #include "stand_in.c"
    API(cl_int, clEnqueueTask, Object *queue, Object *kernel, WAITS) {
        size_t one = 1;
        return own_clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, wait_count, waits, event);
    }
    """
    return with_link(build(tmp_path_factory.mktemp("driver") / "libOpenCL.so.1", source, *AS_LOADER))


@pytest.fixture
def launches(cli, tmp_path):
    def count(*command, **settings):
        cli("run", "--summary", "summary.json", "--", *command, **settings)
        return json.loads((tmp_path / "summary.json").read_text())["launches"]

    return count


def test_nothing_stands_in_for_a_loader_that_loads_layers(tmp_path):
    for name in drop_in.NAMES:
        (tmp_path / name).symlink_to(SYSTEM_LOADER)
    assert drop_in.needed(native.LIBRARY, ["true"], {"LD_LIBRARY_PATH": str(tmp_path)}) == {}


def test_a_linked_program_finds_the_functions_and_versions_of_its_loader(cli, vendor, tmp_path):
    source = """
    #include <stdio.h>
    int clNew(void), clImportMemoryARM(void);
    int main(void) { printf("%u %d %d", platforms(), clNew(), clImportMemoryARM()); }
    """
    app = build(tmp_path / "app", PLATFORMS + source, vendor, "-Wl,-z,now")
    ran = cli("run", "--", app, LD_LIBRARY_PATH=str(vendor.parent))
    assert ran.out == "7 99 2" and "used OpenCL" in ran.err
    folder = cli("layer", "--drop-in", LD_LIBRARY_PATH=str(vendor.parent)).out.strip()
    assert printed(app, LD_LIBRARY_PATH=f"{folder}:{vendor.parent}") == "7 99 2"


def test_dlsym_finds_what_it_finds_alone_and_no_more(cli, vendor):
    script = """if True:
        import ctypes
        library = ctypes.CDLL("libOpenCL.so")
        print([name for name in ("clGetPlatformIDs", "clImportMemoryARM", "clSVMAlloc") if hasattr(library, name)])
        print([line.split()[1] for line in open("/proc/self/maps") if "[stack]" in line])
        library.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
    """
    ran = cli("run", "--", sys.executable, "-S", "-c", script, LD_LIBRARY_PATH=str(vendor.parent))
    assert ran.out == "['clGetPlatformIDs', 'clImportMemoryARM']\n['rw-p']\n" and "used OpenCL" in ran.err


@pytest.mark.parametrize("is_linked", [True, False])
def test_a_plug_in_keeps_its_own_loader(cli, vendor, tmp_path, monkeypatch, is_linked):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)  # it would come before the run path
    source, libraries = (PLATFORMS, [vendor]) if is_linked else (OPENED_PLATFORMS, [])
    plug_in = build(tmp_path / "plug_in.so", source, *SHARED, *libraries, run_path(vendor.parent))
    host = sys.executable, "-S", "-c", f"import ctypes; print(ctypes.CDLL({str(plug_in)!r}).platforms())"
    assert cli("run", "--", *host).out == "7\n"
    # As on a machine whose own loader has no layers.
    assert printed(*host, LD_LIBRARY_PATH=cli("layer", "--drop-in").out.strip()) == "7\n"


def test_a_loader_without_layers_is_seen_through_a_run_path(cli, launches, driver, tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    client = compile_c(tmp_path / "client", HERE / "client.c", driver, "-pthread", run_path(driver.parent))
    assert launches("env", "A=1", client, *CLIENT_ARGUMENTS) == 3
    assert drop_in.needed(native.LIBRARY, ["cksum", str(client)], {}) == drop_in.needed(native.LIBRARY, [], {})
    assert "3 launches" in cli("record", "-o", "rec", "--", client, *CLIENT_ARGUMENTS).err
    assert launches("sh", "-c", " ".join([str(client), *CLIENT_ARGUMENTS]), LWSTUNE_OPENCL=str(driver)) == 3


def test_a_loader_without_layers_is_seen_when_opened_through_a_run_path(cli, vendor, tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    beside = run_path(f"$ORIGIN/{os.path.relpath(vendor.parent, tmp_path)}")
    app = build(tmp_path / "app", OPENED_PLATFORMS + "int main(void) { return platforms(); }", beside)
    assert "used OpenCL" in cli("run", "--", app, status=7).err


def test_a_task_that_the_driver_makes_with_a_launch_is_seen_once(launches, driver, tmp_path):
    source = """
    #include "client.h"
    int main(void) {
        Client client = client_open();
        return client_launch(&client, 64, 0, 0) || clEnqueueTask(client.queue, client.kernel, 0, NULL, NULL);
    }
    """
    assert launches(build(tmp_path / "app", source, driver), LD_LIBRARY_PATH=str(driver.parent)) == 2


def test_pyopencl_works_beside_a_driver_that_is_its_own_loader(launches, driver, tmp_path):
    source = '#include "client.h"\nint launch(void) { Client it = client_open(); return client_launch(&it, 64, 0, 0); }'
    plug_in = build(tmp_path / "plug_in.so", source, *SHARED, driver)
    script = f"""if True:
        import ctypes, pyopencl as cl
        assert ctypes.CDLL({str(plug_in)!r}).launch() == 0
        queue = cl.CommandQueue(context := cl.create_some_context(False))
        program = cl.Program(context, "kernel void k(global int *x) {{ *x = 5; }}").build()
        program.k(queue, (1,), None, buffer := cl.Buffer(context, 0, 4))
        cl.enqueue_copy(queue, result := bytearray(4), buffer)
        assert result[0] == 5
    """
    assert launches(sys.executable, "-c", script, LD_LIBRARY_PATH=str(driver.parent)) == 1


def test_a_wrapper_around_a_loader_gets_every_launch_and_each_is_seen_once(cli, tmp_path):
    source = f"""
    #include <dlfcn.h>
    #include <stdio.h>
    static void *inner(const char *name) {{ return dlsym(dlopen("{SYSTEM_LOADER}", RTLD_LAZY), name); }}
    typedef int Call(long, long, long, long, long, long, long, long, long);
    #define WRAP(name, says) int name(long a, long b, long c, long d, long e, long f, long g, long h, long i) {{ \\
        fputs(says, stderr); return ((Call *)inner(#name))(a, b, c, d, e, f, g, h, i); }}
    WRAP(clGetPlatformIDs, "") WRAP(clEnqueueNDRangeKernel, "wrapped\\n")
    """
    (inner := tmp_path / "inner.so").symlink_to(SYSTEM_LOADER)
    # The wrapper is linked with a name for the loader that is not its own.
    alias = build(tmp_path / "alias.so", "", *SHARED, f"-Wl,-soname,{inner}")
    wrapper = build(tmp_path / "lib/libOpenCL.so.1", source, *AS_LOADER, "-Wl,--no-as-needed", alias)
    app = small_example(tmp_path)
    ran = cli("run", "--summary", "summary.json", "--", app, LD_LIBRARY_PATH=str(wrapper.parent))
    assert json.loads((tmp_path / "summary.json").read_text())["launches"] == 41
    assert ran.err.count("wrapped\n") >= 41


def test_of_two_copies_of_the_library_only_one_works(launches, tmp_path):
    (tmp_path / "shipped").mkdir()
    copy = shutil.copy(native.LIBRARY, tmp_path / "shipped" / "libOpenCL.so.1")
    app = small_example(tmp_path)
    assert launches(app, OPENCL_LAYERS=str(copy)) == 41
    assert launches(app, LD_LIBRARY_PATH=str(copy.parent)) == 41


def test_children_inherit_every_layer(cli, tmp_path):
    source = """
    #include <stdlib.h>
    int main(void) { platforms(); return system("printenv OPENCL_LAYERS"); }
    """
    app = build(tmp_path / "app", PLATFORMS + source, "-lOpenCL")
    theirs = compile_c(tmp_path / "theirs.so", HERE / "user_layer.c", *SHARED)
    assert cli("run", "--", app, OPENCL_LAYERS=str(theirs)).out == f"{native.LIBRARY}:{theirs}\n"
    added_later = "sh", "-c", f"OPENCL_LAYERS=$OPENCL_LAYERS:/a=b/absent.so:{theirs.name} {app}"
    assert cli("run", "--", *added_later).out == f"{native.LIBRARY}:/a=b/absent.so:{theirs.name}\n"


def test_a_run_inside_a_run_stands_in_for_the_real_loader(cli, driver, tmp_path):
    client = compile_c(tmp_path / "client", HERE / "client.c", driver, "-pthread")
    inner = sys.executable, "-m", "lwstune", "run", "--summary", "inner.json", "--", client, *CLIENT_ARGUMENTS
    cli("run", "--", *inner, LD_LIBRARY_PATH=str(driver.parent))
    assert json.loads((tmp_path / "inner.json").read_text())["launches"] == 3


def test_a_wrong_or_damaged_loader_gives_no_traceback(cli, vendor, tmp_path):
    assert "LWSTUNE_OPENCL: absent.so" in cli("run", "--", "true", status=2, LWSTUNE_OPENCL="absent.so").err
    assert elf.names_of(vendor) == (b"libOpenCL.so.1", (b"OPENCL_1.0", b"OPENCL_9.9", b"ARM_2"), b"")
    (tmp_path / "libOpenCL.so.1").write_bytes(vendor.read_bytes()[:200])
    assert cli("run", "--", "echo", "fine", LD_LIBRARY_PATH=str(tmp_path)).out == "fine\n"
