"""Keeping the serving rule's verdict beside each row, so that no reader has to look at history."""

import sqlite3
from collections.abc import Iterable

from lwstune.runtime.dbfile import Unusable
from lwstune.runtime.reader import Reader
from lwstune.runtime.serving import settle
from lwstune.workload.acl import BUILT_IN_KERNELS, old_spelling
from lwstune.workload.key import compact_json, pinned_lanes

# A config_id, a device's row id and a launch key. No row affects the standing of one in another group.
Group = tuple[str, int, str]

_IN_GROUP = "config_id = ? AND device_id = ? AND launch_key = ?"


def update_standings(connection: sqlite3.Connection, groups: Iterable[Group]) -> None:
    """Call it in the transaction that changed these groups."""
    reader = Reader(connection)
    for group in groups:
        try:
            rows = reader.rows(_IN_GROUP, group)
        except (ValueError, TypeError) as error:
            raise Unusable(f"a row of {group[0]} is damaged ({error})") from None
        standing = {row.id: row for row in settle(rows)}
        alias = old_spelling(group[0])
        for before in rows:
            if (row := standing.get(before.id)) is None:
                if before.standing:
                    connection.execute("UPDATE tunings SET standing = 0 WHERE id = ?", [before.id])
            elif (row.standing, row.wanted_at) != (before.standing, before.wanted_at):
                pinned = compact_json(pinned_lanes(row.key.scalars))
                connection.execute(
                    "UPDATE tunings SET standing = ?, wanted_at = ?, pinned = ?, alias = ? WHERE id = ?",
                    [int(row.standing), row.wanted_at, pinned, None if alias == row.config_id else alias, row.id],
                )


def is_outdated(kernel: str, code: str) -> bool:
    """Of a built-in's row. Only such rows pay for this import, which would add half to the time of a first lookup."""
    from lwstune.source.bundled import is_todays

    return not is_todays(kernel, code)


def outdated_codes(connection: sqlite3.Connection) -> list[tuple[str, str]]:
    """The built-in kernels, each with a code other than today's, whose rows still stand."""
    query = "SELECT DISTINCT kernel, code FROM tunings WHERE kernel IN (?, ?, ?) AND standing > 0 AND built_in"
    return [row for row in connection.execute(query, BUILT_IN_KERNELS) if is_outdated(*row)]


def retire_outdated(connection: sqlite3.Connection) -> None:
    """Take their warrant away, which makes them history. Call it inside a transaction."""
    query = "UPDATE tunings SET warrant = '' WHERE built_in AND kernel = ? AND code = ? "
    query += "RETURNING config_id, device_id, launch_key"
    while outdated := outdated_codes(connection):  # rows of yet another code may stand in their place
        update_standings(connection, {group for row in outdated for group in connection.execute(query, row)})
