"""OpenCL on one device, as the agent offers it. Objects are numbers. Only what returns facts waits for the device."""

import hashlib
import itertools
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from lwstune.device import wire
from lwstune.device.agent import Agent, Answer, DriverError
from lwstune.device.wire import Batch, Fact, Op, Subject
from lwstune.errors import BuildError, InputError
from lwstune.source.binary import binary_of
from lwstune.workload.key import Size

_KEPT_PROGRAMS = 24
_CHUNK_BYTES = 4 << 20
_KEPT_BYTES = 64 << 20  # of data that the agent holds on to, so that they cross the link once
_LONGEST_LOG, _LONGEST_BINARY, _MOST_ARGUMENTS = 1 << 22, 60 << 20, 1024

# Khronos's numbers.
_PROGRAM_BINARIES, _PROGRAM_KERNEL_NAMES, _BUILD_LOG, _KERNEL_NUM_ARGS = 0x1166, 0x1168, 0x1183, 0x1191
_ARG_ADDRESS, _ARG_ACCESS, _ARG_TYPE_NAME, _ARG_NAME = 0x1196, 0x1197, 0x1198, 0x119A
_GROUP_SIZE, _COMPILE_SIZE, _LOCAL_MEM_SIZE, _PREFERRED_MULTIPLE = range(0x11B0, 0x11B4)


class KernelFacts(NamedTuple):
    argument_count: int
    max_items: int
    multiple: int
    required: Size
    local_bytes: int  # before any argument is set
    signature: list[tuple[str, str, int, int]] | None  # each name, type, address space and access, where it is kept


class Kernel(NamedTuple):
    number: int
    facts: KernelFacts


class Timed(NamedTuple):
    """A batch of launches that may still be on its way."""

    answer: Answer

    def result(self) -> Batch:
        return wire.read_batch(self.answer.data())


@dataclass
class _Program:
    number: int
    made: Answer
    names: list[str] | None = None  # of its kernels, once it is known to be built
    kernels: dict[str, KernelFacts] = field(default_factory=dict)


def sizes_in(data: bytes, count: int) -> Size:
    """An array of the device's size_t."""
    width = len(data) // count
    return tuple(int.from_bytes(data[at * width :][: min(width, 8)], "little") for at in range(count))


class Driver:
    """`added_options` are for every build, as pyopencl adds those of PYOPENCL_BUILD_OPTIONS."""

    def __init__(self, agent: Agent, address: tuple[int, int], added_options: str, only_builds: bool = False) -> None:
        self.agent, self._added_options = agent, added_options.split()
        self._capacity = 1 if only_builds else _KEPT_PROGRAMS
        self._numbers = itertools.count(1)
        self._programs: OrderedDict[tuple[str | bytes, tuple[str, ...]], _Program] = OrderedDict()
        self._kept: OrderedDict[bytes, tuple[int, int]] = OrderedDict()  # a number and a size, by hash
        self._kept_bytes = self._batch_length = 0
        agent.do(Op.OPEN, *address, only_builds)

    def start_build(self, code: str | bytes, options: tuple[str, ...], ahead: bool = False) -> _Program:
        """Of a source or a binary, once for each. `ahead` builds it in the background."""
        if (key := (code, options)) not in self._programs:
            binary = code if isinstance(code, bytes) else binary_of(code)
            is_recorded = binary is not None and isinstance(code, str)
            words = [*options, *["-cl-kernel-arg-info"] * (not is_recorded), *self._added_options]
            data = b"\0".join([_encoded(" ".join(words)), _encoded(str(code)) if binary is None else binary])
            made = self.agent.ask(Op.BUILD, number := next(self._numbers), binary is not None, ahead, data=data)
            self._programs[key] = _Program(number, made)
            if len(self._programs) > self._capacity:
                self.release(self._programs.popitem(last=False)[1].number)
        self._programs.move_to_end(key)
        return self._programs[key]

    def kernel_names(self, code: str | bytes, options: tuple[str, ...]) -> list[str]:
        """Raises BuildError."""
        program = self.start_build(code, options)
        if program.names is None:
            names = self._query(Subject.PROGRAM, program.number, _PROGRAM_KERNEL_NAMES, most=_LONGEST_LOG)
            if status := program.made.status or names.status:
                log = self._query(Subject.BUILD, program.number, _BUILD_LOG, most=_LONGEST_LOG)
                self.agent.refuse_full_disk(self.agent.fact(Fact.FULL_FOLDER).text())
                raise BuildError((not log.status and log.text().strip()) or DriverError(Op.BUILD, status).name)
            program.names = names.text().split(";")
        return program.names

    def binary(self, source: str, options: tuple[str, ...]) -> bytes:
        number = self.start_build(source, options).number
        return self._query(Subject.PROGRAM, number, _PROGRAM_BINARIES, most=_LONGEST_BINARY).data()

    def kernel(self, code: str | bytes, options: tuple[str, ...], name: str) -> Kernel:
        """A new kernel object, whose arguments are the caller's own."""
        if name not in (names := self.kernel_names(code, options)):
            raise InputError(f"kernel: the source has no kernel {name!r}; it has {', '.join(names) or 'none'}")
        program = self.start_build(code, options)
        self.agent.do(Op.KERNEL, number := next(self._numbers), program.number, data=name.encode() + b"\0")
        if name not in program.kernels:
            program.kernels[name] = self._facts(number)
        return Kernel(number, program.kernels[name])

    def _facts(self, kernel: int) -> KernelFacts:
        count = self._query(Subject.KERNEL, kernel, _KERNEL_NUM_ARGS)
        most, multiple, required, local = (
            self._query(Subject.GROUP, kernel, name)
            for name in (_GROUP_SIZE, _PREFERRED_MULTIPLE, _COMPILE_SIZE, _LOCAL_MEM_SIZE)
        )
        names = _ARG_NAME, _ARG_TYPE_NAME, _ARG_ADDRESS, _ARG_ACCESS
        arguments = range(min(count.number(), _MOST_ARGUMENTS))
        asked = [[self._query(Subject.ARGUMENT, kernel, name, index) for name in names] for index in arguments]
        signature = None
        if not any(answer.status for answers in asked for answer in answers):
            signature = [(a.text(), b.text(), c.number(), d.number()) for a, b, c, d in asked]
        limits = max(most.number(), 1), max(multiple.number(), 1), sizes_in(required.data(), 3)
        return KernelFacts(count.number(), *limits, local.number(), signature)

    def _query(self, subject: int, number: int, name: int, index: int = 0, most: int = 4096) -> Answer:
        return self.agent.ask(Op.QUERY, subject, number, name, index, most=most)

    def buffer(self, nbytes: int, fenced: bool = False) -> int:
        """A write just outside one that is `fenced` kills the process at once. Only a CPU has such."""
        self.agent.do(Op.BUFFER, number := next(self._numbers), nbytes, fenced)
        return number

    def make(self, op: int, *words: int) -> int:
        """A sub-buffer, an image or a sampler. Raises DriverError if the device refuses it."""
        self.agent.ask(op, number := next(self._numbers), *words).data()
        return number

    def release(self, number: int) -> None:
        self.agent.do(Op.RELEASE, number)

    def write(self, buffer: int, data: memoryview) -> None:
        for offset in range(0, len(data), _CHUNK_BYTES):
            chunk = data[offset : offset + _CHUNK_BYTES]
            if len(data) > _KEPT_BYTES // 2:
                self.agent.do(Op.WRITE, buffer, offset, data=bytes(chunk))
            else:
                self.agent.do(Op.WRITE, buffer, offset, self._keep(chunk))
            if len(chunk) > _CHUNK_BYTES // 8:  # so that no message outgrows the agent's limit
                self.agent.post()

    def _keep(self, chunk: memoryview) -> int:
        if (name := hashlib.sha256(chunk).digest()) not in self._kept:
            self._kept[name] = next(self._numbers), len(chunk)
            self._kept_bytes += len(chunk)
            self.agent.do(Op.KEEP, self._kept[name][0], data=bytes(chunk))
        self._kept.move_to_end(name)
        while self._kept_bytes > _KEPT_BYTES:
            number, nbytes = self._kept.popitem(last=False)[1]
            self._kept_bytes -= nbytes
            self.release(number)
        return self._kept[name][0]

    def start_read(self, buffer: int, offset: int, nbytes: int, wanted: bytes = b"") -> Answer:
        """If `wanted` is given and the bytes differ from it, all that is queued after this is skipped."""
        return self.agent.ask(Op.READ, buffer, offset, nbytes, data=wanted, least=nbytes, most=nbytes)

    def read(self, buffer: int, nbytes: int) -> bytearray:
        whole = bytearray()
        for offset in range(0, nbytes, _CHUNK_BYTES):
            whole += self.start_read(buffer, offset, min(_CHUNK_BYTES, nbytes - offset)).data()
        return whole

    def copy(self, to: int, source: int, offset: int = 0, nbytes: int = 0) -> None:
        """From the start of one buffer to an offset in another, or between a buffer and a whole image."""
        self.agent.do(Op.COPY, to, source, offset, nbytes)

    def fill(self, buffer: int, pattern: bytes, offset: int, nbytes: int) -> None:
        self.agent.do(Op.FILL, buffer, offset, nbytes, data=pattern)

    def set_argument(self, kernel: int, index: int, value: int | bytes = 0, local_bytes: int = 0) -> None:
        """An object, a scalar, or local memory. The object 0 is a null pointer."""
        if isinstance(value, bytes):
            self.agent.do(Op.ARGUMENT, kernel, index, data=value)
        else:
            self.agent.do(Op.ARGUMENT, kernel, index, value, local_bytes)

    def try_argument(self, kernel: int, index: int, value: int | bytes = 0, local_bytes: int = 0) -> Answer:
        if isinstance(value, bytes):
            return self.agent.ask(Op.ARGUMENT, kernel, index, data=value)
        return self.agent.ask(Op.ARGUMENT, kernel, index, value, local_bytes)

    def launch(
        self,
        kernel: int,
        global_size: Size,
        local_size: Size | None,
        offset: Size | None = None,
        trial: int | None = None,
    ) -> None:
        """With a `trial`, which may be NO_TRIAL, it is timed, and that is blamed if the launch kills the process."""
        sizes = [extent for size in (global_size, local_size, offset) for extent in (*(size or ()), 0, 0, 0)[:3]]
        self.agent.do(Op.LAUNCH, kernel, 0 if trial is None else trial + 2, len(global_size), *sizes)
        if trial is not None:
            self._batch_length += 1
            self.agent.expect_trial(trial)

    def wait(self, all_at_once: bool = False, stop_after_s: float = 0.0) -> Timed:
        """For the timed launches. If the round trip has lasted `stop_after_s` by then, the rest of it is skipped."""
        nbytes, self._batch_length = wire.batch_bytes(self._batch_length), 0
        microseconds = int(stop_after_s * 1e6) + 1 if 0 < stop_after_s < 4000 else 0
        return Timed(self.agent.ask(Op.WAIT, all_at_once, microseconds, least=nbytes, most=nbytes))

    def finish(self) -> None:
        self.agent.do(Op.FINISH)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
