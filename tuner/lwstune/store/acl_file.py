"""Arm Compute Library's acl_tuner.csv, as ACL writes it and as spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, dropwhile, islice, repeat, takewhile
from operator import not_
from typing import TextIO

from lwstune.errors import InputError
from lwstune.store.lines import InputFile
from lwstune.workload.results import AclRow

MAX_LINE = 4096

Lines = list[tuple[int, str]]

_DELIMITERS = ";\t,"
_LINES_ABOVE_THE_ROWS = 10
_NUMBER = re.compile(r"[+-]?[0-9]{1,9}([.,](?![0-9]{3}$)[0-9]+)?([eE][+-]?0?[0-9])?")  # 1.000 may be a thousand
_HEADER = re.compile(r"(?<![a-z])(lws|wbsm)(?![a-z])", re.IGNORECASE)
# A first cell that is like a key; a single word before a number cell; or three last numbers.
_DAMAGED_ROW = re.compile(
    r'^\W*[^\W_]*_\w*( Gen_\w+)?[ \d"]*([;,\t]|$)|^[;,\t]*[^\s;,]*[;,\t]+"?\d+"?([;,\t]|$)|([^\w/:.-]+\d+){3}\W*$'
)
_REMARK = re.compile(r'[\s;,"]*(#|total"?[;,\t])', re.IGNORECASE)
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)


def is_plain_key(key: str) -> bool:
    """ACL's format has no quoting, and a spreadsheet would run a cell that starts with = + - or @."""
    return key.isprintable() and key == key.strip() and re.fullmatch(r'[^=+\-@;"][^;"]*', key) is not None


def parse(file: InputFile) -> Iterator[AclRow]:
    """Of a repeated key the first row counts, as in ACL."""
    lines = (pair for pair in file.numbered_lines(MAX_LINE) if not _REMARK.match(pair[1]))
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
    after = max((index + 1 for index, line in enumerate(above) if _HEADER.search(line)), default=0)
    only_titles = len(above) < len(start) and not any(_DAMAGED_ROW.search(line) for line in above[after:])
    return above[after - 1] if after else "", start[len(above) if only_titles else after :]


def _cells(line: str, delimiter: str) -> list[str]:
    """Without the empty columns before a key. Before a number, it is the key that is missing."""
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))]
    filled = list(dropwhile(not_, cells))
    return cells if filled and _NUMBER.fullmatch(filled[0]) else filled


def _looks_like_a_row(line: str, delimiter: str) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell.strip().strip('"'))) for cell in line.split(delimiter)[1:]) >= 2


def _numbers(cells: list[str], with_wbsm: bool, delimiter: str) -> list[int]:
    if "\\x" in cells[0]:
        raise ValueError("the key is not UTF-8 text")
    if not is_plain_key(cells[0]):
        raise ValueError(
            "the key is empty, starts with = + - or @, or holds a quote, a semicolon or a control character"
        )
    names = ["x", "y", "z", *["wbsm"] * with_wbsm]
    # ACL ignores further cells, but between commas 1,024 would read as two.
    if delimiter == "," and any(map(_NUMBER.fullmatch, cells[1 + len(names) :])):
        raise ValueError("there are too many numbers")
    return list(map(_whole_number, names, chain(cells[1:], repeat(""))))


def _whole_number(name: str, cell: str) -> int:
    """4.0 and 1.28E+02 are whole. 1.02E+03 has lost its last digit."""
    if _NUMBER.fullmatch(cell):
        number = Decimal(cell.replace(",", "."))
        if number == int(number) and int(number.as_tuple().exponent) <= 0 and abs(number) < 1e9:
            return int(number)
    raise ValueError(f"{name} is {cell[:20]!r}, not a whole number written in full" if cell else f"{name} is missing")


def write(rows: Sequence[AclRow], file: TextIO) -> None:
    """With a header, unless every row came from a file of the time before headers."""
    with_wbsm = any(row.wbsm is not None for row in rows)
    if with_wbsm or not rows or any(row.headed or re.search("lws|wbsm", row.key) for row in rows):
        print("lws wbsm" if with_wbsm else "lws", file=file)
    for row in sorted(rows, key=lambda row: row.key):
        print(row.key, *row.local_size, *[row.wbsm or 0] * with_wbsm, sep=";", file=file)
