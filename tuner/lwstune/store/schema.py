"""The tables, as migrations. docs/database.md describes them. A released migration never changes."""

from sqlite_utils import Database, Migrations

from lwstune.runtime.dbfile import APPLICATION_ID, SERVING_ORDER

migrations = Migrations("lwstune")

_SAME_LAUNCH = " AND ".join(f"{name} = t.{name}" for name in ("device_id", "config_id", "launch_key", "scalars"))


@migrations()
def format_1(db: Database) -> None:
    rounded = ", ".join(
        f"coalesce((global_{a} + local_{a} - 1) / local_{a} * local_{a}, global_{a}) AS global_{a}" for a in "xyz"
    )
    db.executescript(f"""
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
            SELECT config_id, platform, model, compute_units, driver, local_x, local_y, local_z, {rounded},
                   time_ns, default_time_ns, 1.0 * default_time_ns / time_ns AS speedup,
                   mode, cut_short, tuned_at, kernel, code, options, t.id AS tuning_id
            FROM tunings t JOIN devices d ON d.id = t.device_id
            WHERE t.id = (
                SELECT id FROM tunings WHERE {_SAME_LAUNCH} AND (driver, code) = (
                    SELECT driver, code FROM tunings WHERE {_SAME_LAUNCH} ORDER BY tuned_at DESC, uid DESC LIMIT 1
                ) ORDER BY {SERVING_ORDER} LIMIT 1
            );
        PRAGMA application_id = {APPLICATION_ID};
        PRAGMA user_version = 1;
    """)


@migrations()
def format_2(db: Database) -> None:
    config = ("parameters TEXT NOT NULL DEFAULT '[]'", "specialization TEXT NOT NULL DEFAULT '[]'")
    flags = (f"{name} INTEGER NOT NULL DEFAULT 0" for name in ("built_in", "size_sensitive", "override"))
    texts = (f"{name} TEXT NOT NULL DEFAULT ''" for name in ("group_reason", "kept_because", "program"))
    for column in (*config, *flags, *texts, "group_blind INTEGER", "share REAL"):
        db.execute(f"ALTER TABLE tunings ADD COLUMN {column}")
    for column in config:
        db.execute(f"ALTER TABLE candidates ADD COLUMN {column}")
    db.execute("PRAGMA user_version = 2")
