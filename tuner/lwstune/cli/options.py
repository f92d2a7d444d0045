"""Options that several subcommands share."""

from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

import click


class Positive(click.ParamType):  # type: ignore[type-arg]
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = click.FLOAT.convert(value, param, ctx)
        if not (isfinite(number) and number > 0):
            self.fail(f"{value} is not a number above 0", param, ctx)
        return number


class _Text(click.ParamType):  # type: ignore[type-arg]
    """An unset shell variable gives an empty value, which must not mean "everything" or "the default"."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not str(value).strip():
            self.fail("it is empty; give a value, or leave it out", param, ctx)
        return str(value)


class _Target(click.ParamType):  # type: ignore[type-arg]
    name = "target"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from lwstune.device.targets import check_target

        return check_target(value)


def _only_target(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str:
    if len(set(given)) > 1:
        raise click.BadParameter("this command takes one target; run it once for each")
    return given[0] if given else ""


class _File(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(TEXT.convert(value, param, ctx), param, ctx)


TEXT = _Text()
FILE = _File(dir_okay=False, path_type=Path)

database = click.option(
    "--db", type=TEXT, metavar="FILE", help="The database. Default: LWSTUNE_DB, else your data folder."
)
device = click.option(
    "--device",
    type=TEXT,
    metavar="NAME",
    help="An index or part of a name. Default: PYOPENCL_CTX, else the first GPU, else a CPU.",
)
_ON_HELP = "On another machine: ssh:[USER@]HOST or adb:[SERIAL]."
on = click.option("--on", type=_Target(), multiple=True, callback=_only_target, help=_ON_HELP)
on_each = click.option(  # with none, it gives the one that stands for this machine
    "--on",
    "targets",
    type=_Target(),
    multiple=True,
    callback=lambda _, __, given: tuple(dict.fromkeys(given)) or ("",),
    help=f"{_ON_HELP} May be repeated.",
)
stored_device = click.option(
    "--device", type=TEXT, metavar="NAME", help="Only this device: part of a stored name, or the index of a local one."
)
override = partial(click.option, "--override", "overrides", multiple=True, type=TEXT, metavar="GLOB")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON array instead of a table.")
mode = click.option(
    "--mode",
    type=click.Choice(["rapid", "normal", "exhaustive"], case_sensitive=False),
    default="normal",
    show_default=True,
    help="How thoroughly to search.",
)
specialize = click.option(
    "--specialize", is_flag=True, help="Also try variants of group-blind kernels: padded, with more items, constants."
)
timeout = click.option(
    "--timeout",
    type=Positive(),
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="The deadline for one launch.",
)


def stored_name(wanted: str | None) -> str | None:
    """What `stored_device` means: an index stands for that local device's model."""
    from lwstune.measure.devices import choose, is_index
    from lwstune.measure.session import DeviceSession

    if wanted is None or not is_index(wanted):
        return None if wanted == "all" else wanted
    with DeviceSession() as session:
        return choose(session.devices(), wanted).id.model
