"""What a recorded kernel's source says of it. The program's own calls give only bytes."""

from dataclasses import replace
from typing import cast

from lwstune.measure.compiling import analyse_there, parameters_there
from lwstune.opencl import verdicts
from lwstune.source.facts import Analysis, Field, Kind, Layout, Parameter
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Launch


def _from_driver(subject: verdicts.Subject, source: str, on: str) -> list[Parameter]:
    """Empty where the driver keeps no signatures. It knows no typedef or struct."""
    found = parameters_there(on, subject, source) or []
    layouts = [p.dtype and Layout(p.dtype.size * p.lanes, (Field(0, p.dtype.name, p.lanes),)) for p in found]
    return [
        Parameter(p.name, cast(Kind, p.kind), p.type_name, layout) for p, layout in zip(found, layouts, strict=True)
    ]


def _lacks_type(parameter: Parameter) -> bool:
    return parameter.kind in ("buffer", "scalar") and parameter.layout is None


def _is_typed(analysis: Analysis) -> bool:
    return analysis.parameters is not None and not any(map(_lacks_type, analysis.parameters))


def examine(source: str, launch: Launch, device: DeviceId, on: str) -> Analysis:
    """Its parameters are None unless there is one for each argument."""
    subject = verdicts.Subject(launch.kernel, launch.code, launch.options, device)
    analysis = verdicts.judged(subject, lambda: analyse_there(on, subject, source))
    # Some drivers know a binary's signature.
    if not _is_typed(analysis) and (reported := _from_driver(subject, source, on)):
        pairs = zip(analysis.parameters or reported, reported, strict=False)
        analysis = replace(analysis, parameters=tuple(other if _lacks_type(one) else one for one, other in pairs))
    fits = analysis.parameters is not None and len(analysis.parameters) == len(launch.arguments)
    return analysis if fits else replace(analysis, parameters=None)
