"""Tables, progress and JSON. Results go to standard output and everything else to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from lwstune.textfile import printable
from lwstune.workload import sizes

if TYPE_CHECKING:
    from rich.text import Text

    from lwstune.workload.results import Tuning

T = TypeVar("T")

TUNING_HEADINGS = ("config_id", "local size", "time", "speed-up", "GB/s")


def say(text: str = "") -> None:
    click.echo(printable(text))


def notify(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json(objects: Iterable[dict[str, Any]]) -> None:
    click.echo("[\n" + ",\n".join(map(json.dumps, objects)) + "\n]")


def print_table(headings: Sequence[str], rows: Iterable[Sequence["str | Text"]], left: int = 1) -> None:
    """The first `left` columns are aligned left. Nothing is cut or wrapped, so that ids can be copied."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(headings):
        table.add_column(Text(heading), justify="left" if index < left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    Console(width=10_000).print(table)


def with_progress(items: Iterable[T], total: int | None, describe: Callable[[T], str]) -> Iterator[T]:
    """A line for each item as it ends. Redrawing a live bar would disturb a CPU device's timings."""
    for done, item in enumerate(items, 1):
        notify(f"[{done}{f'/{total}' if total else ''}] {describe(item)}")
        yield item


def tuning_cells(tuning: "Tuning") -> list[str]:
    from lwstune.report import landscape

    figures = (
        landscape.duration(tuning.time_ns),
        landscape.speedup(tuning),
        f"{landscape.gigabytes_per_second(tuning):.1f}",
    )
    return [tuning.config_id, sizes.show(tuning.local_size), *figures]


def tuning_json(tuning: "Tuning") -> dict[str, Any]:
    names = (
        "config_id",
        "local_size",
        "time_ns",
        "default_time_ns",
        "mode",
        "cut_short",
        "timer",
        "cache",
        "driver",
        "tuned_at",
    )
    launch = {"global_size": sizes.round_up(tuning.global_size, tuning.local_size), "device": tuning.model}
    return {name: getattr(tuning, name) for name in names} | launch
