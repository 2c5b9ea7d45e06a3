"""The tables of the state file, and the way to them from every earlier version."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

from streamcatoni.estimators.storage import migrations_from
from streamcatoni.runner.storage.migrations import to_version_2

Migration = Callable[[sqlite3.Connection], None]

MIGRATIONS: Sequence[Migration] = (to_version_2,)
"""The first takes a file from version 1 to 2, the next from 2 to 3, and so on."""
FORMAT = len(MIGRATIONS) + 1
"""SQLite's `user_version`."""
_APPLICATION = int.from_bytes(b"SCAT")

# Every BLOB but a checkpoint, which has a checksum of its own, is sealed: see checksums.py.
SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};

-- One row: the MQTT client id, the filters of its session as a JSON array, whether the broker
-- should hold that session (NULL if not known), and a JSON array of Routes, those in force first.
CREATE TABLE session (client_id TEXT NOT NULL, filters TEXT NOT NULL,
    subscribed INTEGER, routes TEXT NOT NULL DEFAULT '[]');
-- 23 letters and digits is the client id that every broker must accept.
INSERT INTO session VALUES ('run' || lower(hex(randomblob(10))), '[]', 0, '[]');

-- `state` is an IntakeState, in JSON.
CREATE TABLE experiments (key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, state BLOB NOT NULL);

-- An experiment is its checkpoint, from Experiment.to_bytes, followed by its journal in order.
-- The entries of the journal and the points of the history are MessagePack.
CREATE TABLE checkpoints (experiment INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE journal (experiment INTEGER, position INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (experiment, position));
CREATE TABLE history (experiment INTEGER, position INTEGER, data BLOB NOT NULL,
    PRIMARY KEY (experiment, position));

-- What has been counted: ids (kind 0 for rewards, 1 for exposures, 2 for the units of rewards
-- without a window) and runs of sequence numbers. A producer is known to have used the numbers
-- from `low` to `high`; it has `finished` if its last word was that it holds none of them.
CREATE TABLE ids (experiment INTEGER, kind INTEGER, id TEXT,
    PRIMARY KEY (experiment, kind, id)) WITHOUT ROWID;
CREATE TABLE spans (experiment INTEGER, producer TEXT, first INTEGER, last INTEGER NOT NULL,
    PRIMARY KEY (experiment, producer, first)) WITHOUT ROWID;
CREATE TABLE producers (experiment INTEGER, producer TEXT, low INTEGER NOT NULL,
    high INTEGER NOT NULL, heard REAL NOT NULL, finished INTEGER NOT NULL,
    PRIMARY KEY (experiment, producer)) WITHOUT ROWID;

-- Exposed units, and rewards that wait for an exposure. `data` is a Unit or a Reward in
-- MessagePack; the other columns repeat what is needed to find it.
CREATE TABLE units (experiment INTEGER, unit TEXT, opened REAL NOT NULL, position INTEGER NOT NULL,
    received REAL NOT NULL, closed INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (experiment, unit)) WITHOUT ROWID;
CREATE INDEX open_units ON units (experiment, opened, position, received) WHERE closed = 0;
CREATE TABLE unmatched (experiment INTEGER NOT NULL, unit TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX unmatched_units ON unmatched (experiment, unit);
COMMIT;
"""


def pending(db: sqlite3.Connection, path: Path) -> Sequence[Migration]:
    """Return the migrations that a file needs. One that is foreign or too new is refused."""
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise ValueError(f"{path} is not a streamcatoni state file")
    [version] = db.execute("PRAGMA user_version").fetchone()
    return migrations_from(f"state file, {path},", version, MIGRATIONS)


def migrate(db: sqlite3.Connection, path: Path) -> None:
    """Bring a file up to date, within the caller's transaction."""
    for step in pending(db, path):
        step(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")
