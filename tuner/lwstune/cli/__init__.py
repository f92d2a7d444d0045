"""The `lwstune` command. Each subcommand imports what it needs when it runs, to start quickly."""

import io
import os
import sys
from typing import Any

import click

from lwstune.cli import browse, check, doctor, exchange, fleet, output, programs, show, tune
from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.textfile import DISK_ERRORS, write_error

_EXTRAS = {"distributed": "fleet"}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if "pandas" not in sys.modules:
            # sqlite-utils imports it wherever it is installed, which would double our start-up time and memory.
            sys.modules["pandas"] = None  # type: ignore[assignment]
            ctx.call_on_close(lambda: sys.modules.pop("pandas"))
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            try:
                return super().invoke(ctx)
            finally:
                _flush_output()
        except ModuleNotFoundError as error:
            if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
                raise
            failure: LwstuneError = CannotRun(
                f"this needs the `{extra}` extra; in lwstune's checkout: pip install '.[{extra}]'"
            )
        except LwstuneError as error:
            failure = error
        except BrokenPipeError:  # the reader has seen enough, and click ends quietly
            raise
        except OSError as error:
            failure = _os_failure(error)
        except UnicodeEncodeError as error:
            failure = InputError(f"{error.object[:80]!r} is not UTF-8 text; give it as UTF-8")
        except MemoryError:
            failure = CannotRun("out of memory; close other programs, or use smaller inputs")
        except KeyboardInterrupt:
            resumes = ctx.invoked_subcommand in ("tune", "optimize")
            advice = " Finished workloads are stored; run the same command to resume." if resumes else ""
            click.echo(f"\nInterrupted.{advice}", err=True)
            raise SystemExit(130) from None
        output.notify(f"Error: {failure}")
        raise SystemExit(failure.exit_status)


def _flush_output() -> None:
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:  # Python would meet it again at exit, and change our status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _os_failure(error: OSError) -> LwstuneError:
    """For an error that no code nearer to it expected."""
    if error.errno in DISK_ERRORS:
        return write_error(error.filename or "the output, or a temporary file", error, "send it elsewhere")
    if error.filename:
        return InputError(f"{error.filename}: {error.strerror}; check the path")
    return CannotRun(str(error))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lwstune")
def main() -> None:
    """Find, store and guard the fastest OpenCL local work size for a kernel.

    Exit status: 0 fine, 1 a finding, 2 bad input, 3 could not run or judge.
    """


for _module in (browse, check, doctor, exchange, fleet, programs, show, tune):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
