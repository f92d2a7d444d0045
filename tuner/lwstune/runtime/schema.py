"""The tables, as migrations.

`tunings` has a row for each search, with a column for each field of workload.results.Tuning. A size takes three
columns, such as `local_x`, `local_y` and `local_z`, and other lists are JSON. Only the fields marked as notes are ever
updated. A new field needs a column from a migration, a higher FORMAT_VERSION, and a fixture in tests/fixtures.

    effort        10, 20 or 30 for rapid, normal or exhaustive. If cut short, 5 more than the last mode it had time for
    yardstick_ns  the time of a plain copy of `bytes_moved`
    standing      0 for history, 1 for served, 2 for current. Like `wanted_at`, `pinned` and `alias`, it is worked out
                  whenever rows are written, so that a lookup never has to read history

    devices         platform, model and compute units
    candidates      each size and setting that was tried, with its status and its samples in ns
    sources         the text of each code, with its headers
    programs        what was last seen of each program; `record` is its line in an export
    proven_kernels  group-blind kernels that a program was seen to launch, tuned or not, for plans
    unfinished      the candidates of a search of parameters that has not ended. They are never served or exported
    acl_rows        the rows imported from ACL
"""

import json
import sqlite3
from collections import defaultdict

from lwstune.runtime.dbfile import APPLICATION_ID, FORMAT_VERSION
from lwstune.runtime.reader import WORK_ITEMS
from lwstune.runtime.standings import outdated_codes, retire_outdated, update_standings
from lwstune.workload.acl import spell_config_id
from lwstune.workload.key import compact_json

_ROUNDED = "(global_{0} + local_{0} - 1) / local_{0} * local_{0}, global_{0}) AS global_{0}"
# A view cannot know whether its reader's device and build allow non-uniform work-groups.
_UNIFORM = "(guarded OR {})".format(
    " AND ".join(f"coalesce(coalesce(launch_{a}, global_{a}) % local_{a}, 0) = 0" for a in "xyz")
)


def migrate(db: sqlite3.Connection) -> None:
    """Bring a database, or an empty one, to this release's format and kernels. Call it inside a transaction."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    for number, step in enumerate((_format_1, _format_2, _format_3)[version:], version + 1):
        step(db)
        db.execute(f"PRAGMA user_version = {number}")
    _execute(db, _views())
    groups = "SELECT DISTINCT config_id, device_id, launch_key FROM tunings WHERE warrant = '' AND standing > 0"
    unsettled = groups if version > 1 else groups.partition(" WHERE")[0]
    update_standings(db, db.execute(unsettled).fetchall())
    retire_outdated(db)


def needs_migration(db: sqlite3.Connection) -> bool:
    return db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION or bool(outdated_codes(db))


def private_copy(db: sqlite3.Connection) -> sqlite3.Connection:
    """In this release's format. No writer waits for it, and the file stays as its own release wrote it."""
    copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    db.backup(copy)
    if needs_migration(copy):
        copy.execute("BEGIN")
        with copy:
            migrate(copy)
    return copy


def _format_1(db: sqlite3.Connection) -> None:
    _execute(
        db,
        f"""
        CREATE TABLE devices (
            id INTEGER PRIMARY KEY,
            platform TEXT NOT NULL, model TEXT NOT NULL, compute_units INTEGER NOT NULL,
            UNIQUE (platform, model, compute_units)
        );
        CREATE TABLE sources (code TEXT PRIMARY KEY, text TEXT NOT NULL);
        CREATE TABLE tunings (
            id INTEGER PRIMARY KEY,
            config_id TEXT NOT NULL,
            device_id INTEGER NOT NULL REFERENCES devices (id),
            driver TEXT NOT NULL,
            global_x INTEGER NOT NULL, global_y INTEGER, global_z INTEGER,
            local_x INTEGER, local_y INTEGER, local_z INTEGER,
            time_ns INTEGER NOT NULL, default_time_ns INTEGER NOT NULL, yardstick_ns INTEGER,
            mode TEXT NOT NULL, effort INTEGER NOT NULL, cut_short INTEGER NOT NULL, budget_s REAL,
            timer TEXT NOT NULL, cache TEXT NOT NULL, tuned_at TEXT NOT NULL,
            kernel TEXT NOT NULL, code TEXT NOT NULL, options TEXT NOT NULL, arguments TEXT NOT NULL,
            scalars TEXT NOT NULL, guarded INTEGER NOT NULL, default_size TEXT NOT NULL,
            global_offset TEXT NOT NULL, variant TEXT NOT NULL, acl_geometry INTEGER NOT NULL,
            bytes_moved INTEGER NOT NULL, launch_key TEXT NOT NULL, uid TEXT NOT NULL UNIQUE
        );
        CREATE INDEX tunings_by_config_id ON tunings (config_id, device_id, launch_key);
        CREATE INDEX tunings_by_launch ON tunings (launch_key);
        CREATE INDEX tunings_by_kernel ON tunings (kernel, code);
        CREATE TABLE candidates (
            tuning_id INTEGER NOT NULL REFERENCES tunings (id),
            position INTEGER NOT NULL,
            local_x INTEGER, local_y INTEGER, local_z INTEGER,
            status TEXT NOT NULL, reason TEXT NOT NULL, samples TEXT NOT NULL, final_samples TEXT NOT NULL,
            PRIMARY KEY (tuning_id, position)
        ) WITHOUT ROWID;
        CREATE TABLE acl_rows (
            key TEXT PRIMARY KEY, config_id TEXT NOT NULL, target TEXT, compute_units INTEGER,
            local_x INTEGER NOT NULL, local_y INTEGER NOT NULL, local_z INTEGER NOT NULL,
            wbsm INTEGER, headed INTEGER NOT NULL, saved_at TEXT NOT NULL
        );
        CREATE INDEX acl_rows_by_config_id ON acl_rows (config_id);
        PRAGMA application_id = {APPLICATION_ID};
    """,
    )


def _format_2(db: sqlite3.Connection) -> None:
    _add_columns(db)
    db.create_function("spell_config_id", 1, spell_config_id, deterministic=True)
    _execute(
        db,
        f"""
        DROP INDEX tunings_by_launch;
        DROP INDEX tunings_by_kernel;
        UPDATE tunings SET config_id = spell_config_id(config_id) WHERE config_id != spell_config_id(config_id);
        UPDATE acl_rows SET config_id = spell_config_id(config_id);
        UPDATE tunings SET withdrawn = 1 WHERE local_x * coalesce(local_y, 1) * coalesce(local_z, 1) > 65536
            OR NOT guarded AND (global_x % local_x OR global_y % local_y OR global_z % local_z);
        UPDATE tunings SET built_in = 1 WHERE variant != '';
        UPDATE tunings SET size_sensitive = 1
            WHERE NOT built_in AND id IN (SELECT tuning_id FROM candidates WHERE status != 'ok');
        CREATE INDEX current_by_config_id ON tunings (config_id, device_id, standing) WHERE standing = 2;
        CREATE INDEX current_by_alias ON tunings (alias, device_id) WHERE standing = 2 AND alias IS NOT NULL;
        CREATE INDEX served_by_launch ON tunings (launch_key, code, driver) WHERE standing > 0;
        CREATE INDEX served_by_pinned ON tunings (kernel, code, pinned) WHERE standing > 0;
        CREATE INDEX served_by_work_items ON tunings (kernel, code, device_id, {WORK_ITEMS})
            WHERE standing > 0 AND local_x IS NOT NULL;
        CREATE INDEX size_sensitive_code ON tunings (kernel, code) WHERE size_sensitive;
        CREATE TABLE unfinished (search TEXT NOT NULL, config TEXT NOT NULL, candidate TEXT NOT NULL,
            PRIMARY KEY (search, config)) WITHOUT ROWID;
        CREATE TABLE program_launches (device TEXT NOT NULL, program TEXT NOT NULL, launch TEXT NOT NULL,
            share REAL NOT NULL, why_skipped TEXT NOT NULL, PRIMARY KEY (device, program, launch)) WITHOUT ROWID;
    """,
    )


def _format_3(db: sqlite3.Connection) -> None:
    _execute(
        db,
        f"""
        ALTER TABLE tunings ADD COLUMN warrant TEXT NOT NULL DEFAULT '';
        ALTER TABLE tunings ADD COLUMN macros TEXT NOT NULL DEFAULT 'null';
        ALTER TABLE tunings ADD COLUMN sharing TEXT NOT NULL DEFAULT '[]';
        ALTER TABLE tunings ADD COLUMN checked TEXT NOT NULL DEFAULT '[]';
        ALTER TABLE tunings ADD COLUMN reordered INTEGER NOT NULL DEFAULT 0;
        UPDATE tunings SET warrant = 'declared' WHERE group_blind IS NOT NULL AND (override OR program = '');
        UPDATE tunings SET warrant = 'proven' WHERE built_in OR group_blind AND launch_x IS NULL;
        DROP INDEX served_by_work_items;
        CREATE INDEX served_by_work_items ON tunings (kernel, code, device_id, {WORK_ITEMS}) WHERE standing > 0;
        CREATE TABLE proven_kernels (kernel TEXT NOT NULL, code TEXT NOT NULL, options TEXT NOT NULL,
            macros TEXT NOT NULL, PRIMARY KEY (kernel, code, options, macros)) WITHOUT ROWID;
        CREATE TABLE programs (name TEXT NOT NULL, devices TEXT NOT NULL, kind TEXT NOT NULL, seen_at TEXT NOT NULL,
            record TEXT NOT NULL, PRIMARY KEY (name, devices, kind))
    """,
    )
    _gather_programs(db)


def _gather_programs(db: sqlite3.Connection) -> None:
    """Format 2 kept a row for each launch of a program, with no date or driver."""
    programs = defaultdict(list)
    for device, name, launch, share, why in db.execute("SELECT * FROM program_launches"):
        kernel, _, reason = why.partition(" ")
        fate = {"state": "left", "reason": f"it {reason}"} if why else {"state": "waiting", "reason": "it is not tuned"}
        part = {"kernel": kernel or "a recorded launch", "share": share, "launch": launch, **fate}
        programs[name or "The recorded program", device].append(part)
    for (name, device), parts in programs.items():
        columns = {"name": name, "devices": f"[{device}]", "kind": "recorded", "seen_at": "1970-01-01T00:00:00.000000Z"}
        record = compact_json(columns | {"devices": [[*json.loads(device), ""]], "parts": parts})
        db.execute("INSERT INTO programs VALUES (?, ?, ?, ?, ?)", [*columns.values(), record])
    db.execute("DROP TABLE program_launches")


def _execute(db: sqlite3.Connection, script: str) -> None:
    """`executescript` would end the transaction."""
    for statement in script.split(";"):
        db.execute(statement)


def _add_columns(db: sqlite3.Connection) -> None:
    config = [f"{name} TEXT NOT NULL DEFAULT '[]'" for name in ("parameters", "specialization")]
    integers = ("built_in", "size_sensitive", "override", "withdrawn", "standing")
    texts = (
        *("group_reason", "kept_because", "program", "source_name", "wanted_at", "pinned"),
        *("space", "comparison", "build_options"),
    )
    for column in (
        *config,
        *(f"{name} INTEGER NOT NULL DEFAULT 0" for name in integers),
        *(f"{name} TEXT NOT NULL DEFAULT ''" for name in texts),
        *(f"launch_{axis} INTEGER" for axis in "xyz"),
        *("group_blind INTEGER", "share REAL", "confirmed_at TEXT", "alias TEXT"),
        "specialized TEXT NOT NULL DEFAULT 'null'",
    ):
        db.execute(f"ALTER TABLE tunings ADD COLUMN {column}")
    for column in config:
        db.execute(f"ALTER TABLE candidates ADD COLUMN {column}")


def _views() -> str:
    """They hold no data, so each migration makes them anew. Their condition is `warrant.why_not_by_name`."""

    def select(name: str, own_columns: str, last_columns: str = "") -> str:
        # A reader of sizes alone gets ACL's global size for a built-in, whatever split won.
        first = "coalesce(launch_{0}, " if own_columns else "coalesce("
        extents = ", ".join(map((first + _ROUNDED).format, "xyz"))
        return f"""
            SELECT {name} AS config_id, platform, model, compute_units, driver, {own_columns} local_x, local_y, local_z,
                   {extents}, time_ns, default_time_ns, 1.0 * default_time_ns / time_ns AS speedup,
                   mode, cut_short, tuned_at, kernel, code, options, t.id AS tuning_id {last_columns}
            FROM tunings t JOIN devices d ON d.id = t.device_id
            WHERE standing = 2 AND warrant != 'claimed' AND checked = '[]' AND {_UNIFORM}
        """

    return f"""
        DROP VIEW IF EXISTS best_sizes;
        DROP VIEW IF EXISTS best_configs;
        CREATE VIEW best_sizes AS
            {select("config_id", "", ", 0 AS old_spelling")} AND (launch_x IS NULL OR built_in)
            UNION ALL {select("alias", "", ", 1")} AND (launch_x IS NULL OR built_in) AND alias IS NOT NULL;
        CREATE VIEW best_configs AS {select("config_id", "build_options, parameters,")}
    """
