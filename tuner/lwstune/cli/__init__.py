"""The `lwstune` command. Each subcommand imports what it needs when it runs, to start quickly."""

import sys
from typing import Any

import click

from lwstune.cli import browse, check, exchange, fleet, programs, tune
from lwstune.errors import CannotRun, LwstuneError
from lwstune.textfile import printable

_EXTRAS = {"distributed": "fleet", "plotly": "report", "jinja2": "report"}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if "pandas" not in sys.modules:
            # sqlite-utils imports it wherever it is installed, which would double our start-up time and memory.
            sys.modules["pandas"] = None  # type: ignore[assignment]
            ctx.call_on_close(lambda: sys.modules.pop("pandas"))
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
                raise
            failure: LwstuneError = CannotRun(
                f"this needs the `{extra}` extra; in lwstune's checkout: pip install '.[{extra}]'"
            )
        except LwstuneError as error:
            failure = error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished workloads are stored; run the same command to resume.", err=True)
            raise SystemExit(130) from None
        click.echo(f"Error: {printable(str(failure))}", err=True)
        raise SystemExit(failure.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lwstune")
def main() -> None:
    """Find, store and guard the fastest OpenCL local work size for a kernel.

    Exit status: 0 fine, 1 a finding, 2 bad input, 3 could not run or judge.
    """


for _module in (browse, check, exchange, fleet, programs, tune):
    for _command in _module.COMMANDS:
        main.add_command(_command)
