"""Arm Compute Library's acl_tuner.csv, as ACL writes it and as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import TextIO

from lwstune.errors import InputError
from lwstune.store.lines import InputFile
from lwstune.workload.results import AclRow

MAX_LINE = 4096

Lines = list[tuple[int, str]]

_DELIMITERS = ";\t,"
_LINES_ABOVE_THE_ROWS = 10
_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")
_HEADER = re.compile(r"(?<![a-z])(lws|wbsm)(?![a-z])", re.IGNORECASE)
# A first word with an underscore, as keys have; a single word before a number cell; or three last numbers.
_DAMAGED_ROW = re.compile(r'^\W*[^\W_]*_|^[^\s;,]*[;,\t]+"?\d|([^\w/:.-]+\d+){3}\W*$')
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)


def is_plain_key(key: str) -> bool:
    """ACL's format has no quoting, and a spreadsheet would run a cell that starts with = + - or @."""
    return key.isprintable() and key == key.strip() and re.fullmatch(r'[^=+\-@;"][^;"]*', key) is not None


def parse(file: InputFile) -> Iterator[AclRow]:
    """Of a repeated key the first row counts, as in ACL."""
    lines = file.numbered_lines(MAX_LINE)
    start = list(islice(lines, _LINES_ABOVE_THE_ROWS + 1))
    if start and (hint := _SEPARATOR_HINT.match(start[0][1])):
        delimiter, start = hint[1], start[1:]
    else:
        delimiter = next((d for _, line in start for d in _DELIMITERS if _looks_like_a_row(line, d)), ";")
    header, start = _split_off_heading(start, delimiter)
    with_wbsm, saved_at = "wbsm" in header.lower(), file.saved_at
    seen: set[str] = set()
    for number, line in chain(start, lines):
        try:
            if not any(cells := _cells(line, delimiter)):
                continue
            x, y, z, *wbsm = _numbers(cells, with_wbsm, delimiter)
        except (ValueError, csv.Error) as error:
            form = delimiter.replace("\t", "<tab>").join(["key", "x", "y", "z", *["wbsm"] * with_wbsm])
            raise InputError(f"{file}: line {number}: {error}; write {form}, not {line.strip()[:80]!r}") from None
        if cells[0] not in seen:
            seen.add(cells[0])
            yield AclRow(cells[0], (x, y, z), saved_at, wbsm[0] if wbsm else None, bool(header))
    if not seen and not header:
        raise InputError(f"{file}: is empty; there is nothing to import")


def _split_off_heading(start: Lines, delimiter: str) -> tuple[str, Lines]:
    """The header if there is one, and the lines that must be rows. A damaged first row must not pass for a title."""
    above = [line for _, line in takewhile(lambda pair: not _looks_like_a_row(pair[1], delimiter), start)]
    if headers := [index for index, line in enumerate(above) if _HEADER.search(line)]:
        return above[headers[-1]], start[headers[-1] + 1 :]
    only_titles = len(above) < len(start) and not any(_DAMAGED_ROW.search(line) for line in above)
    return "", start[len(above) :] if only_titles else start


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))]


def _looks_like_a_row(line: str, delimiter: str) -> bool:
    return sum(bool(_INTEGER.fullmatch(cell.strip().strip('"'))) for cell in line.split(delimiter)[1:]) >= 2


def _numbers(cells: list[str], with_wbsm: bool, delimiter: str) -> list[int]:
    if not is_plain_key(cells[0]):
        raise ValueError(
            "the key is empty, starts with = + - or @, or holds a quote, a semicolon or a control character"
        )
    names = ["x", "y", "z", *["wbsm"] * with_wbsm]
    for name, cell in zip(names, [*cells[1:], *[""] * len(names)], strict=False):
        if not _INTEGER.fullmatch(cell):
            raise ValueError(f"{name} is {cell[:20]!r}, not a whole number" if cell else f"{name} is missing")
    # ACL ignores further cells, but between commas 1,024 would read as two.
    if delimiter == "," and any(map(_INTEGER.fullmatch, cells[1 + len(names) :])):
        raise ValueError("there are too many numbers")
    return [int(cell) for cell in cells[1 : 1 + len(names)]]


def write(rows: Sequence[AclRow], file: TextIO) -> None:
    """With a header, unless every row came from a file of the time before headers."""
    with_wbsm = any(row.wbsm is not None for row in rows)
    if with_wbsm or not rows or any(row.headed or re.search("lws|wbsm", row.key) for row in rows):
        print("lws wbsm" if with_wbsm else "lws", file=file)
    for row in sorted(rows, key=lambda row: row.key):
        print(row.key, *row.local_size, *[row.wbsm or 0] * with_wbsm, sep=";", file=file)
