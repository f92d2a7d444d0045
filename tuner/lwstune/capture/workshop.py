"""A process that writes and builds variants while the program runs. Several may work at once.

An order is a file in the journal's orders/, and the one whose name comes first is the most urgent. It asks for the
binary of a stored variant, or for variants of a site. Those are offered in a small plan, named like the site, once
their binaries are in the cache.
"""

import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import msgspec
import pyopencl as cl

from lwstune.capture import trays
from lwstune.capture.learned import Making, Site
from lwstune.capture.sources import read_source
from lwstune.errors import LwstuneError
from lwstune.opencl import variant_cache, verdicts
from lwstune.source.analysis import trimmed_template
from lwstune.source.facts import Analysis
from lwstune.source.on_device import device_target
from lwstune.source.recipes import likely_recipes
from lwstune.source.stored_variants import text_for_a_plan
from lwstune.source.variants import VARIANT_KERNEL, make_variant
from lwstune.store import plan_file
from lwstune.textfile import replacing
from lwstune.workload.device import DeviceId

_BUILD_LIMIT_S = 60
_NICENESS = 5  # at the lowest priority, a program that keeps all processors busy would never get its variants
_PRIORITY_DIGITS = 2


class Build(msgspec.Struct, frozen=True):
    name: str
    device: DeviceId
    options: str
    source: str


class Order(msgspec.Struct, frozen=True):
    build: Build | None = None
    site: Site | None = None


def _built(program: Any, options: str) -> Any:
    _ = program.int_ptr  # once it has a handle, pyopencl builds just that, with no cache of its own
    return program.build(options)


def _is_built(build: Build) -> bool:
    """Whether its binary is in the cache now. A compiler that hangs ends this process."""
    if variant_cache.read(build.name) is not None:
        return True
    if (context := verdicts.context_on(build.device)) is None:
        return False
    signal.alarm(_BUILD_LIMIT_S)
    try:
        (binary,) = _built(cl.Program(context, build.source), build.options).binaries
        # Where a binary is not yet machine code, this leaves the rest of the work in the driver's own cache.
        cl.Kernel(_built(cl.Program(context, context.devices, [binary]), build.options), VARIANT_KERNEL)
    except cl.Error:
        return False
    finally:
        signal.alarm(0)
    return variant_cache.write(build.name, binary)


def _offers(journal: Path, site: Site, context: cl.Context, verdict: Analysis) -> Iterator[plan_file.Offered]:
    if (source := text_for_a_plan(read_source(journal, site.code, site.options), site.code)) is None:
        return
    device, launch = context.devices[0], site.launch(verdict.parameters or ())
    target = device_target(device)
    target = replace(target, macros=tuple({each.name: each for each in target.macros + verdict.premises}.values()))
    template = trimmed_template(source, site.options, site.kernel, target, verdict)
    for recipe in likely_recipes(template, launch, site.sharing, verdict.private_bytes, device):
        variant, began = make_variant(template, launch, recipe, exact=True), time.monotonic_ns()
        device_id, options = DeviceId(*site.device), variant_cache.build_options(launch, recipe)
        if _is_built(Build(variant_cache.binary_name(device_id, options, variant), device_id, options, variant.source)):
            variant_cache.note_text(launch, recipe, variant)
            compiler = target.address_bits, target.has_double, tuple(map(astuple, target.macros))
            making = Making(recipe.specialization, variant.fingerprint, time.monotonic_ns() - began, *compiler)
            about = msgspec.json.encode(making).decode()
            yield plan_file.Offered(variant, recipe, device_id, about)


def _fulfil(journal: Path, answers: Path, order: Order, name: str) -> None:
    if order.build:
        _is_built(order.build)
    elif (site := order.site) and (context := verdicts.context_on(DeviceId(*site.device))):
        if (verdict := verdicts.remembered(site.subject)) is None:
            return
        offers = list(_offers(journal, site, context, verdict))
        with replacing(answers / name) as draft:
            draft.write_bytes(plan_file.encode_offers(site.launch(verdict.parameters or ()), offers))


def work(journal: Path, answers: Path) -> None:
    os.nice(_NICENESS)
    warnings.simplefilter("ignore")
    if not variant_cache.is_writable():
        os.environ["XDG_CACHE_HOME"] = str(journal)
    for path in trays.taken_from(journal / "orders", _PRIORITY_DIGITS):
        with suppress(LwstuneError):
            _fulfil(journal, answers, msgspec.json.decode(path.read_bytes(), type=Order), path.name)
        variant_cache.prune()


if __name__ == "__main__":
    work(Path(sys.argv[1]), Path(sys.argv[2]))
