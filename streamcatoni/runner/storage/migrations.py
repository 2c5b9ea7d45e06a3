"""From each version of the state file to the next.

A step spells out what it writes and uses none of today's records, which will change again.
"""

import json
import sqlite3
from typing import Any
from zlib import crc32

from msgspec import msgpack

from streamcatoni.runner.storage.checksums import seal
from streamcatoni.runner.wire.fields import unit_key

_TO_2 = """
ALTER TABLE session ADD COLUMN subscribed INTEGER;
ALTER TABLE session ADD COLUMN routes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE experiments RENAME TO old_experiments;
ALTER TABLE units RENAME TO old_units;
ALTER TABLE unmatched RENAME TO old_unmatched;
DROP INDEX open_units;
DROP INDEX unmatched_units;
CREATE TABLE experiments (key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, state BLOB NOT NULL);
CREATE TABLE producers (experiment INTEGER, producer TEXT, low INTEGER NOT NULL,
    high INTEGER NOT NULL, heard REAL NOT NULL, finished INTEGER NOT NULL,
    PRIMARY KEY (experiment, producer)) WITHOUT ROWID;
CREATE TABLE units (experiment INTEGER, unit TEXT, opened REAL NOT NULL, position INTEGER NOT NULL,
    received REAL NOT NULL, closed INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (experiment, unit)) WITHOUT ROWID;
CREATE INDEX open_units ON units (experiment, opened, position, received) WHERE closed = 0;
CREATE TABLE unmatched (experiment INTEGER NOT NULL, unit TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX unmatched_units ON unmatched (experiment, unit);
INSERT INTO producers SELECT experiment, producer, 0, max(last), 0, 0 FROM spans GROUP BY 1, 2;
UPDATE OR IGNORE old_units SET unit = unit_key(unit) WHERE unit != unit_key(unit);
UPDATE old_unmatched SET unit = unit_key(unit);
UPDATE history SET data = seal(data);
UPDATE journal SET data = unordered(data)
"""


def to_version_2(db: sqlite3.Connection) -> None:
    """Add checksums, the order of exposures, further metrics and what producers have used."""
    db.create_function("seal", 1, seal)
    db.create_function("unit_key", 1, unit_key)
    db.create_function("unordered", 1, lambda data: _packed(["batch", msgpack.decode(data)]))
    # `executescript` would commit.
    for statement in _TO_2.split(";"):
        db.execute(statement)
    units = map(_unit, db.execute("SELECT * FROM old_units"))
    db.executemany("INSERT INTO units VALUES (?, ?, ?, ?, ?, ?, ?)", units)
    rewards = map(_reward, db.execute("SELECT * FROM old_unmatched ORDER BY rowid"))
    db.executemany("INSERT INTO unmatched VALUES (?, ?, ?)", rewards)
    filters = json.loads(db.execute("SELECT filters FROM session").fetchone()[0])
    prefixes = set()
    for key, name, progress in db.execute("SELECT * FROM old_experiments").fetchall():
        own = {f.removesuffix(f"/{name}/+") for f in filters if f.endswith(f"/{name}/+")}
        prefixes |= {prefix for prefix in own if "+" not in prefix}
        state = _state(db, key, json.loads(progress))
        if filters and not own and not any(f.endswith("#") for f in filters):
            # It has not been read for some time, and another runner may have its name by now.
            state["operation"] = {"status": "stopped", "removed": True}
            left = state["times"]["updated"]
            state["interruptions"] = [{"share": 0.0, "removed": True, "start": left}]
        row = (key, name, seal(json.dumps(state).encode()))
        db.execute("INSERT INTO experiments VALUES (?, ?, ?)", row)
    routes = json.dumps([{"prefix": prefix} for prefix in sorted(prefixes)])
    db.execute("UPDATE session SET routes = ?", (routes,))
    for table in ("experiments", "units", "unmatched"):
        db.execute(f"DROP TABLE old_{table}")


def _packed(record: list[Any]) -> bytearray:
    return seal(msgpack.encode(record))


def _unit(row: tuple[Any, ...]) -> tuple[Any, ...]:
    key, unit, arm, earliest, opened, stamped, received, total, rewards, lost, closed = row
    # The order of arrival was not kept. A hash breaks ties without following the units' names.
    position = -1 - crc32(unit.encode())
    values = {"reward": [float(rewards), total]} if rewards and not closed else None
    record = [unit, arm, earliest, opened, bool(stamped), received, position, values]
    data = _packed([*record, json.loads(lost or "null")])
    return key, unit, opened, position, received, closed, data


def _reward(row: tuple[Any, ...]) -> tuple[Any, ...]:
    key, unit, earliest, latest, stamped, reward, id = row
    values = None if reward is None else {"reward": reward}
    return key, unit, _packed([unit, earliest, latest, bool(stamped), values, id])


def _state(db: sqlite3.Connection, key: int, old: dict[str, Any]) -> dict[str, Any]:
    def one(query: str) -> Any:
        return db.execute(query.format("WHERE experiment = ?"), (key,)).fetchone()[0]

    by_arm = "SELECT arm, count(*) FROM old_units WHERE experiment = ? AND {} GROUP BY arm"
    exposed, closed, empty = (
        dict(db.execute(by_arm.format(which), (key,)))
        for which in ("1", "closed", "closed AND NOT rewards")
    )
    first = one("SELECT (SELECT data FROM history {} ORDER BY position LIMIT 1)")
    started = (
        msgpack.decode(first[:-4])[0] if first else one("SELECT min(received) FROM old_units {}")
    )
    numbered = one("SELECT total(last - first + 1) FROM spans {}")
    counts = old["counts"]
    # In version 1 a reward of the unit 42.0 missed the exposure of 42.
    old["losses"]["nameless"] += one(
        "SELECT count(DISTINCT unit) FROM old_unmatched JOIN old_units USING (experiment, unit) {}"
    )
    # Nor did it keep which units were in two arms, so they may be any arm's.
    old["losses"]["crossed"] = dict.fromkeys(
        exposed if counts["conflicts"] else (), counts["conflicts"]
    )
    return {
        "window": old["window"],
        "aggregates": {"reward": [old["aggregate"], None]},
        "times": {
            "created": 0.0,
            "updated": old["updated"],
            "started": started,
            "exposed": one("SELECT coalesce(max(received), 0) FROM old_units {}"),
            "drained": old["drained"],
        },
        "counts": counts | {"exposed": exposed, "empty_by_arm": empty},
        "losses": old["losses"] | {"unnumbered": counts["accepted"] > numbered},
        "balance": {"exposed": exposed, "closed": closed, "empty": {"reward": empty}},
        "events": old["events"],
        "announced": old["announced"],
        "entries": one("SELECT count(*) FROM journal {}"),
    }
