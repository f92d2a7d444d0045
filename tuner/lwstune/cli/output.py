"""Tables, progress and JSON. Results go to standard output and everything else to standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import click

from lwstune.textfile import one_line, printable

T = TypeVar("T")


class Coloured(NamedTuple):
    text: str
    background: str


def _marked(text: str) -> str:
    """Further lines may come from a name or a build log, and a CI runner obeys lines that start with `::`."""
    return printable(text).replace("\n", "\n  | ")


def say(text: str = "") -> None:
    click.echo(_marked(text))


def notify(text: str) -> None:
    if sys.stderr is not None:  # it was closed, and `print` would take standard output instead
        print(_marked(text), file=sys.stderr, flush=True)


def notify_if_possible(text: str) -> None:
    """For a command whose exit status is another program's."""
    try:
        notify(text)
    except OSError:  # Python would meet it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def print_json(objects: Iterable[dict[str, Any]]) -> None:
    click.echo("[\n" + ",\n".join(map(json.dumps, objects)) + "\n]")


def _texts(row: Sequence[str | Coloured]) -> Sequence[Any]:
    """The row itself if it is plain text, as nearly all are."""
    if Coloured not in map(type, row) and "".join(map(str, row)).isprintable():
        return row
    return [one_line(cell if isinstance(cell, str) else cell.text) for cell in row]


def _styled(cell: str | Coloured, padded: str) -> str:
    return padded if isinstance(cell, str) else click.style(padded, fg="black", bg=cell.background)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Coloured]], left: int = 1) -> None:
    """The first `left` columns are aligned left. Nothing is cut or wrapped, so that ids can be copied."""
    table = [headings, *rows]
    texts = [_texts(row) for row in table]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    forms = [f"{{:{'<' if index < left else '>'}{width}}}" for index, width in enumerate(widths)]
    lines = []
    for row, row_texts in zip(table, texts, strict=True):
        cells = map(str.format, forms, row_texts)
        lines.append("  ".join(cells if row_texts is row else map(_styled, row, cells)).rstrip())
    lines.insert(1, "-" * (sum(widths) + 2 * len(widths) - 2))
    click.echo("\n".join(lines))


def with_progress(items: Iterable[T], total: int | None, describe: Callable[[T], Sequence[str]]) -> Iterator[T]:
    """A line for each item as it ends, and its details. Redrawing a live bar would disturb a CPU device's timings."""
    for done, item in enumerate(items, 1):
        for index, line in enumerate(describe(item)):
            notify(f"    {line}" if index else f"[{done}{f'/{total}' if total else ''}] {one_line(line)}")
        yield item
