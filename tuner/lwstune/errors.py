"""The errors that users see, each with the exit status of the command that meets it."""


class LwstuneError(Exception):
    """A finding, such as a kernel that does not build."""

    exit_status = 1


class BuildError(LwstuneError):
    """Its one argument is the compiler's log."""

    def __str__(self) -> str:
        return f"the build failed:\n{self.args[0]}"


class InputError(LwstuneError, ValueError):
    """A file, flag or argument is wrong. The message names it and the cure."""

    exit_status = 2


class CannotRun(LwstuneError, RuntimeError):
    """The machine lacks something that the job needs, such as a device."""

    exit_status = 3


class TuningWarning(UserWarning):
    """A stored size is stale, or its database cannot be read."""
