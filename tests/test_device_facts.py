"""What the host tells a kernel about its device, and asks of one. `make test-drivers` runs these too."""

import struct
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from lwstune import ops
from lwstune.device.wire import Op, Subject
from lwstune.families import winograd
from lwstune.measure import device_queue, hardware, memory
from lwstune.measure.launcher import Launcher
from lwstune.measure.memory import buffer_of, make_image
from lwstune.measure.roles import find_roles
from lwstune.measure.session import DeviceSession
from lwstune.opencl.programs import BuildError, CompileContext
from lwstune.source.access_pattern import as_built_on
from lwstune.source.bundled import bundled_source
from lwstune.source.facts import Analysis
from lwstune.source.on_device import device_target
from lwstune.suite import load_suites
from lwstune.workload.arguments import Image
from lwstune.workload.device import identify
from lwstune.workload.images import ADDRESSING_MODES, CHANNEL_TYPES, CHANNELS, FILTER_MODES
from lwstune.workload.non_uniform import offered_by
from lwstune.workload.sizes import device_limits
from support import board, on, tune, write_suite

# The compiler's own headers have been read by then, so only the text that follows is held to it.
NO_64_BITS = "".join(f"#define {sign}long{lanes} @\n" for sign in ("", "u") for lanes in ("", "2", "3", "4", "8", "16"))


def test_the_host_tells_a_built_in_and_no_other_kernel_whether_it_is_on_a_cpu(session, store, tmp_path):
    built_in = load_suites(["smoke"])[0]
    wanted = f"#if !defined(CPU) || CPU != {session.device.type_name == 'CPU':d}\n#error\n#endif\n"
    strict = replace(built_in, source=wanted + built_in.source)
    source = "#ifdef CPU\n#error\n#endif\nkernel void k(global int *x) { x[get_global_id(0)] = 1; }"
    own = write_suite(tmp_path, source, 'global_size = [8]\nargs = [{ dtype = "s32", shape = [8] }]')
    assert [outcome.status for outcome in tune(session, store, [strict, *own], mode="rapid")] == ["tuned"] * 2
    assert {tuning.options for tuning in store.tunings()} == {built_in.options, ()}

    assert as_built_on(board(), built_in).options == (*built_in.options, "-DCPU=0")
    decided = replace(built_in, options=("-DCPU=1",))
    assert as_built_on(board(), decided).options == decided.options


def test_a_staged_kernel_keeps_within_the_devices_local_memory(queue):
    workload = winograd.operation("f32", (1, 4, 5, 5), layout="nchw").workload
    small, large = (board()._replace(local_mem_size=size) for size in (4096, 65536))

    def local_bytes(device):
        options = as_built_on(device, workload).options
        kernel = CompileContext(queue.context).kernel(workload.source, options, workload.kernel)
        return kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, queue.device)

    # As a ratio, because rusticl reports twice what a kernel declares.
    assert local_bytes(small) / local_bytes(large) == pytest.approx(3584 / 20480, abs=0.005)
    with DeviceSession() as on_a_gpu:
        on_a_gpu.use(small)
        assert not on_a_gpu.analyse(workload).group_blind


def test_an_operator_is_told_too(queue, monkeypatch):
    built, plain = [], CompileContext.program
    monkeypatch.setattr(CompileContext, "program", lambda *args: built.append(args[2]) or plain(*args))
    x = on(queue, np.ones(8, np.float32))
    ops.bind(ops.pixelwise_mul, x, x)().wait()
    assert built and all(f"-DCPU={bool(queue.device.type & cl.device_type.CPU):d}" in options for options in built)


@pytest.mark.parametrize("cpu", [0, 1])
def test_the_harness_needs_no_64_bit_integers(session, queue, monkeypatch, cpu):
    monkeypatch.setattr(device_queue, "cpu_option", lambda _: f"-DCPU={cpu}")
    with pytest.raises(BuildError):
        CompileContext(queue.context).program(NO_64_BITS + "kernel void k(ulong n) {}", ())
    monkeypatch.setattr(device_queue, "bundled_source", lambda name: NO_64_BITS + bundled_source(name))
    words = np.zeros(4 * (2**16 + 3), np.uint32)  # so that both parts of the count matter

    def checksum(device):
        device.scrub_local_memory(64)
        device.checksum(buffer_of(device, words.view(np.uint8)), words.nbytes, sums := device.take_buffer(256), 0)
        return device.driver.read(sums, 256)

    with DeviceSession() as apart:
        apart.use(session.device)
        sums = [apart.do(checksum) for words[-1] in (0, 1, 0)]
    assert sums[0] == sums[2] != sums[1]


def test_images_are_made_with_the_access_that_the_kernel_declares(session, tmp_path):
    source = """kernel void k(read_only image2d_t in, write_only image2d_t out) {
        write_imagef(out, (int2)(get_global_id(0), 0), (float4)get_image_width(in)); }"""
    image = '{ image = "rgba", dtype = "f32", shape = [4, 8, 4] }'
    (workload,) = write_suite(tmp_path, source, f"global_size = [8]\nargs = [{image}, {image}]")
    roles = find_roles(workload, Analysis(group_blind=True, judged=True))
    flags, access = cl.mem_flags, cl.kernel_arg_access_qualifier

    def check(device):
        def flags_of(image):
            return device.driver.agent.ask(Op.QUERY, Subject.IMAGE, image, cl.mem_info.FLAGS).number()

        blocks = Launcher(device, workload, roles).blocks
        assert [flags_of(block.image) for block in blocks] == [flags.READ_ONLY, flags.WRITE_ONLY]
        for accesses in {access.READ_WRITE}, {access.READ_ONLY, access.WRITE_ONLY}, set():
            assert flags_of(make_image(device, Image(0, (8, 4), "rgba", "float"), accesses)) == flags.READ_WRITE

    session.do(check)


def test_the_numbers_for_images_are_those_of_khronos():
    assert all(memory._ORDERS[name] == getattr(cl.channel_order, name.upper()) for name in CHANNELS)
    assert {name: getattr(cl.channel_type, name.upper()) for name in CHANNEL_TYPES} == memory._TYPES
    for first, names, known in (0x1130, ADDRESSING_MODES, cl.addressing_mode), (0x1140, FILTER_MODES, cl.filter_mode):
        assert [getattr(known, name.upper()) - first for name in names] == list(range(len(names)))


def test_a_null_argument_arrives_as_one(session, store, tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(8, np.int32))
    source = "kernel void k(global int *absent, global int *x) { x[get_global_id(0)] = absent == 0; }"
    entry = 'global_size = [8]\nargs = [{ null = true }, { dtype = "s32", shape = [8], expected = "ones.npy" }]'
    (outcome,) = tune(session, store, write_suite(tmp_path, source, entry), mode="rapid")
    assert outcome.status == "tuned", outcome.note


def test_every_driver_of_a_card_names_the_same_hardware():
    def name(extensions, answers, kind=4):
        return hardware.hardware_of(board()._replace(type=kind, extensions=extensions), answers)

    khr, uuid = {0x410F: struct.pack("4I", 0, 0xC3, 2, 0)}, {0x106A: bytes(range(16))}
    assert {
        name("cl_khr_pci_bus_info cl_khr_device_uuid", khr | uuid),
        name("cl_nv_device_attribute_query", {0x4008: struct.pack("I", 0xC3), 0x4009: struct.pack("I", 2 << 3)}),
        name("cl_amd_device_attribute_query", {0x4037: struct.pack("I", 1) + bytes(17) + b"\xc3\2\0"}),
    } == {"pci 0000:c3:02"}
    assert name("cl_khr_pci_bus_info", {0x410F: struct.pack("4I", 1, 0xC3, 2, 0)}) == "pci 0001:c3:02"
    assert name("cl_khr_pci_bus_info cl_khr_device_uuid", uuid) == f"uuid {bytes(range(16)).hex()}"
    assert name("cl_khr_device_uuid", {0x106A: bytes(16)}) is None
    assert name("cl_khr_device_uuid", uuid, kind=2) == "host"


def test_the_agent_describes_a_device_as_pyopencl_does(session, queue):
    told, device = session.device, queue.device
    assert told.id == identify(device) and device_limits(told) == device_limits(device)
    assert device_target(told) == device_target(device) and offered_by(told) == offered_by(device)
    for name in "max_mem_alloc_size", "local_mem_size", "global_mem_cache_size", "host_unified_memory":
        assert getattr(told, name) == getattr(device, name)
