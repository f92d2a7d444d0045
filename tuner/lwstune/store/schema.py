"""The tables, as migrations. docs/database.md describes them. A released migration never changes."""

from sqlite_utils import Database, Migrations

from lwstune.runtime.dbfile import APPLICATION_ID
from lwstune.runtime.reader import WORK_ITEMS
from lwstune.store.standings import update_standings
from lwstune.workload.acl import spell_config_id

migrations = Migrations("lwstune")

_SAME_LAUNCH = " AND ".join(f"{name} = t.{name}" for name in ("device_id", "config_id", "launch_key", "scalars"))
_ROUNDED = ", ".join(
    f"coalesce((global_{a} + local_{a} - 1) / local_{a} * local_{a}, global_{a}) AS global_{a}" for a in "xyz"
)
_LAUNCHED = ", ".join(
    f"coalesce(launch_{a}, (global_{a} + local_{a} - 1) / local_{a} * local_{a}, global_{a}) AS global_{a}"
    for a in "xyz"
)
# A view cannot know whether its reader's device and build allow non-uniform work-groups.
_UNIFORM = "(guarded OR {})".format(
    " AND ".join(f"coalesce(coalesce(launch_{a}, global_{a}) % local_{a}, 0) = 0" for a in "xyz")
)
_CONFIGS = f"""
    SELECT config_id, platform, model, compute_units, driver, build_options, parameters, local_x, local_y, local_z,
           {_LAUNCHED}, time_ns, default_time_ns, 1.0 * default_time_ns / time_ns AS speedup,
           mode, cut_short, tuned_at, kernel, code, options, t.id AS tuning_id
    FROM tunings t JOIN devices d ON d.id = t.device_id
    WHERE standing = 2 AND specialization = '[]' AND {_UNIFORM}
"""


@migrations()
def format_1(db: Database) -> None:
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
        CREATE VIEW best_sizes AS
            SELECT config_id, platform, model, compute_units, driver, local_x, local_y, local_z, {_ROUNDED},
                   time_ns, default_time_ns, 1.0 * default_time_ns / time_ns AS speedup,
                   mode, cut_short, tuned_at, kernel, code, options, t.id AS tuning_id
            FROM tunings t JOIN devices d ON d.id = t.device_id
            WHERE t.id = (
                SELECT id FROM tunings WHERE {_SAME_LAUNCH} AND (driver, code) = (
                    SELECT driver, code FROM tunings WHERE {_SAME_LAUNCH} ORDER BY tuned_at DESC, uid DESC LIMIT 1
                ) ORDER BY effort DESC, tuned_at DESC, uid DESC LIMIT 1
            );
        PRAGMA application_id = {APPLICATION_ID};
        PRAGMA user_version = 1;
    """,
    )


@migrations()
def format_2(db: Database) -> None:
    _add_columns(db)
    db.register_function(spell_config_id, deterministic=True)
    _execute(
        db,
        f"""
        DROP VIEW best_sizes;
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
        CREATE VIEW best_sizes AS
            {_sizes_under("config_id", alias=False)} UNION ALL {_sizes_under("alias", alias=True)};
        CREATE VIEW best_configs AS {_CONFIGS};
        CREATE TABLE unfinished (search TEXT NOT NULL, config TEXT NOT NULL, candidate TEXT NOT NULL,
            PRIMARY KEY (search, config)) WITHOUT ROWID;
        CREATE TABLE program_launches (device TEXT NOT NULL, program TEXT NOT NULL, launch TEXT NOT NULL,
            share REAL NOT NULL, why_skipped TEXT NOT NULL, PRIMARY KEY (device, program, launch)) WITHOUT ROWID;
        PRAGMA user_version = 2
    """,
    )
    update_standings(db.conn, db.execute("SELECT DISTINCT config_id, device_id, launch_key FROM tunings").fetchall())


def _execute(db: Database, script: str) -> None:
    """Inside a transaction, `executescript` takes 20 ms to find where the statements end."""
    for statement in script.split(";"):
        db.execute(statement)


def _add_columns(db: Database) -> None:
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


def _sizes_under(name: str, alias: bool) -> str:
    """A reader of this view knows only sizes, so it gets none that needs parameters or a variant."""
    return f"""
        SELECT {name} AS config_id, platform, model, compute_units, driver, local_x, local_y, local_z, {_ROUNDED},
               time_ns, default_time_ns, 1.0 * default_time_ns / time_ns AS speedup,
               mode, cut_short, tuned_at, kernel, code, options, t.id AS tuning_id, {alias:d} AS old_spelling
        FROM tunings t JOIN devices d ON d.id = t.device_id
        WHERE standing = 2 AND {name} IS NOT NULL AND parameters = '[]' AND specialization = '[]'
            AND launch_x IS NULL AND {_UNIFORM}
    """
