"""What to measure, and where: on one device here, on every device of this machine, or on a fleet."""

from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Job, Options, Outcome
from lwstune.tuning.measuring import check_fit

__all__ = ["Job", "Options", "Outcome", "check_fit", "tune"]
