"""Finding a database, telling it from other files, and opening it without creating it."""

import os
import sqlite3

APPLICATION_ID = 0x4C575354  # "LWST"
FORMAT_VERSION = 3

PathLike = str | os.PathLike[str]


class Unusable(Exception):
    """The file is not a database that this release can use."""


def database_path(path: PathLike | None = None) -> str:
    chosen = path or os.environ.get("LWSTUNE_DB")
    if not chosen:
        from platformdirs import user_data_dir

        chosen = os.path.join(user_data_dir("lwstune", appauthor=False), "tunings.db")
    return os.path.abspath(os.path.expanduser(chosen))


def connect(path: str, timeout: float) -> sqlite3.Connection:
    """`mode=rw` falls back on reading where it may not write, and unlike `ro` recovers from a killed writer."""
    escaped = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    return sqlite3.connect(f"file://{escaped}?mode=rw", uri=True, timeout=timeout, isolation_level=None)


def format_version(connection: sqlite3.Connection, path: str) -> int:
    """Call inside a transaction, so that no writer changes the file's length meanwhile."""
    application, version, pages, page_size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "page_count", "page_size")
    )
    if pages == 0:
        raise Unusable("the file is empty")
    if application != APPLICATION_ID:
        raise Unusable("it is another program's database")
    if version > FORMAT_VERSION:
        raise Unusable(f"its format {version} is newer than this release's {FORMAT_VERSION}; upgrade lwstune")
    if version < 1:
        raise Unusable("it has no format version")
    if os.path.getsize(path) % page_size:
        raise Unusable("the file is cut off")
    return int(version)
