"""Arm Compute Library's acl_tuner.csv, as ACL writes it and as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

from lwstune.errors import InputError
from lwstune.store.lines import InputFile
from lwstune.workload.results import AclRow

MAX_LINE = 4096

_DELIMITERS = ";\t,"
_LINES_ABOVE_THE_ROWS = 10
_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")
_ROW_WITH_OTHER_SEPARATORS = re.compile(r"([^\w/:-]+\d+){3}\W*$")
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
    seen: set[str] = set()
    headed = with_wbsm = False
    saved_at = file.saved_at
    for number, line in chain(start, lines):
        try:
            if not any(cells := _cells(line, delimiter)):
                continue
            if not seen and _is_heading(line, cells):
                if re.search("lws|wbsm", line, re.IGNORECASE):
                    headed, with_wbsm = True, "wbsm" in line.lower()
                continue
            x, y, z, *wbsm = _numbers(cells, with_wbsm, delimiter)
        except (ValueError, csv.Error) as error:
            form = delimiter.replace("\t", "<tab>").join(["key", "x", "y", "z", *["wbsm"] * with_wbsm])
            raise InputError(f"{file}: line {number}: {error}; write {form}, not {line.strip()[:80]!r}") from None
        if cells[0] not in seen:
            seen.add(cells[0])
            yield AclRow(cells[0], (x, y, z), saved_at, wbsm[0] if wbsm else None, headed)
    if not seen and not headed:
        where = f"line {start[0][0]}: neither it nor any other is" if start else "is empty, without"
        raise InputError(f"{file}: {where} a row of key;x;y;z or an lwstune export; there is nothing to import")


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))]


def _looks_like_a_row(line: str, delimiter: str) -> bool:
    return sum(bool(_INTEGER.fullmatch(cell.strip().strip('"'))) for cell in line.split(delimiter)[1:]) >= 2


def _is_heading(line: str, cells: list[str]) -> bool:
    """A header or a title. A damaged first row must not pass for one."""
    has_numbers = any(re.fullmatch(r"[+-]?\d[\d\s.,]*", cell) for cell in cells[1:])
    return not has_numbers and not _ROW_WITH_OTHER_SEPARATORS.search(line) and not re.search(r"_MP\d", cells[0])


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
