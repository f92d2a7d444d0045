"""Asking the compiler of a device, here or `on` a TARGET, without launching anything there."""

from functools import cache
from typing import NamedTuple

from lwstune.device.agent import Agent, ChildLost
from lwstune.device.driver import Driver
from lwstune.errors import BuildError, InputError
from lwstune.measure.device_queue import open_driver
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.hardware import list_devices, start_listing
from lwstune.measure.signature import parameters
from lwstune.opencl import verdicts
from lwstune.source.compiler import Compiler
from lwstune.source.facts import Analysis
from lwstune.source.on_device import Parameter, analyse_for
from lwstune.workload.device import DeviceId


class _Opened(NamedTuple):
    device: DeviceInfo
    driver: Driver
    compiler: Compiler


@cache
def _open(on: str, wanted: DeviceId | None) -> _Opened | None:
    """The agent lasts as long as this process."""
    agent = Agent(on)
    for device in list_devices(agent, start_listing(agent)):
        if device.id == wanted:
            driver = open_driver(agent, device, only_builds=True)
            return _Opened(device, driver, Compiler(driver.kernel_names))
    agent.close()
    return None


def analyse_there(on: str, subject: verdicts.Subject, source: str) -> Analysis:
    """As `verdicts.analyse_here`, through an agent."""
    try:
        if verdicts.needs_device(subject, source) and (opened := _open(on, subject.device)):
            return analyse_for(opened.device, opened.compiler, source, subject.options, subject.kernel)
    except ChildLost as lost:
        _open.cache_clear()
        return Analysis(False, False, f"could not be read: {lost}")
    return verdicts.analyse_unasked(subject, source)


def parameters_there(on: str, subject: verdicts.Subject, source: str) -> list[Parameter] | None:
    try:
        opened = _open(on, subject.device)
        return parameters(opened.driver.kernel(source, subject.options, subject.kernel).facts) if opened else None
    except (BuildError, InputError):
        return None
    except ChildLost:
        _open.cache_clear()
        return None
