"""The tables of the state file, and the way to them from every earlier version."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from streamcatoni.estimators.storage import migrations_from

MIGRATIONS: Sequence[Callable[[sqlite3.Connection], None]] = ()
"""The first takes a file from version 1 to 2, the next from 2 to 3, and so on."""
FORMAT = len(MIGRATIONS) + 1
"""SQLite's `user_version`."""
_APPLICATION = int.from_bytes(b"SCAT")

SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};

-- One row: the MQTT client id, and the filters of its session as a JSON array.
CREATE TABLE session (client_id TEXT NOT NULL, filters TEXT NOT NULL);
-- 23 letters and digits is the client id that every broker must accept.
INSERT INTO session VALUES ('run' || lower(hex(randomblob(10))), '[]');

-- `progress` is JSON: counts, unpublished events and what a sample is.
CREATE TABLE experiments (key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
    progress TEXT NOT NULL);

-- An experiment is its checkpoint, from Experiment.to_bytes, followed by its journal in order.
-- A journal entry is a MessagePack map from arm to little-endian doubles.
CREATE TABLE checkpoints (experiment INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE journal (experiment INTEGER, position INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (experiment, position));

-- MessagePack, because JSON has no infinity: [time, samples, arms].
CREATE TABLE history (experiment INTEGER, position INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (experiment, position));

-- What has been counted: ids (kind 0 for rewards, 1 for exposures) and runs of sequence numbers.
CREATE TABLE ids (experiment INTEGER, kind INTEGER, id TEXT,
    PRIMARY KEY (experiment, kind, id)) WITHOUT ROWID;
CREATE TABLE spans (experiment INTEGER, producer TEXT, first INTEGER, last INTEGER NOT NULL,
    PRIMARY KEY (experiment, producer, first)) WITHOUT ROWID;

-- Exposed units, and rewards that wait for an exposure. `stamped` says the time is the sender's;
-- otherwise it is a range that begins at `earliest`. `lost` is a JSON array of the ids of rewards
-- that a unit lacks, and a `reward` of NULL was rejected.
CREATE TABLE units (experiment INTEGER, unit TEXT, arm TEXT NOT NULL, earliest REAL NOT NULL,
    opened REAL NOT NULL, stamped INTEGER NOT NULL, received REAL NOT NULL, total REAL NOT NULL,
    rewards INTEGER NOT NULL, lost TEXT, closed INTEGER NOT NULL,
    PRIMARY KEY (experiment, unit)) WITHOUT ROWID;
CREATE INDEX open_units ON units (experiment, opened, received) WHERE closed = 0;
CREATE TABLE unmatched (experiment INTEGER NOT NULL, unit TEXT NOT NULL, earliest REAL NOT NULL,
    latest REAL NOT NULL, stamped INTEGER NOT NULL, reward REAL, id TEXT);
CREATE INDEX unmatched_units ON unmatched (experiment, unit);
COMMIT;
"""


def migrate(db: sqlite3.Connection, path: Path) -> None:
    """Bring a file up to date within the caller's transaction, or refuse it untouched."""
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise ValueError(f"{path} is not a streamcatoni state file")
    [version] = db.execute("PRAGMA user_version").fetchone()
    for step in migrations_from(f"state file, {path},", version, MIGRATIONS):
        step(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")
