"""`doctor`: trying what works on a device, through an agent that may crash or hang."""

from lwstune.doctor.examination import Result, examine, versions

__all__ = ["Result", "examine", "versions"]
