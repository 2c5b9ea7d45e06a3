"""The exposed units of an experiment, and the rewards that wait for an exposure."""

import sqlite3
from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple

from streamcatoni.runner.storage.database import as_json

_CORRECTABLE = 16
"""The most lost rewards of one unit whose ids are kept."""
_AMONG = "experiment = ? AND unit IN (SELECT value FROM json_each(?))"


class Unit(msgspec.Struct, gc=False):
    """A row of the table `units`. It was exposed between `earliest` and `opened`."""

    unit: str
    arm: str
    earliest: float
    opened: float
    stamped: bool
    received: float
    total: float = 0.0
    rewards: int = 0
    lost: str | None = None
    closed: bool = False

    def lose(self, id: str | None) -> None:
        """Note a reward that the sample lacks. One noted as "" cannot be corrected."""
        ids = self._lost_ids()
        ids.add(id if id and (id in ids or len(ids) < _CORRECTABLE) else "")
        self.lost = as_json(sorted(ids))

    def recover(self, id: str) -> None:
        ids = self._lost_ids() - {id}
        self.lost = as_json(sorted(ids)) if ids else None

    def _lost_ids(self) -> set[str]:
        return msgspec.json.decode(self.lost or "[]", type=set[str])


class Reward(msgspec.Struct, gc=False):
    """A row of the table `unmatched`. A reward that was rejected has no value."""

    unit: str
    earliest: float
    latest: float
    stamped: bool
    value: float | None
    id: str | None


class StoredUnits:
    """One experiment's rows of both tables."""

    def __init__(self, db: sqlite3.Connection, key: int) -> None:
        self._db = db
        self._key = key

    def find(self, names: Iterable[str]) -> dict[str, Unit]:
        rows = self._db.execute(f"SELECT * FROM units WHERE {_AMONG}", (self._key, as_json(names)))
        return {row[1]: Unit(*row[1:]) for row in rows}

    def save(self, units: Iterable[Unit], unmatched: Iterable[Reward]) -> None:
        self._db.executemany(
            "INSERT INTO unmatched VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(self._key, *astuple(reward)) for reward in unmatched],
        )
        self._db.executemany(
            "INSERT INTO units VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (experiment, unit) DO UPDATE "
            "SET total = excluded.total, rewards = excluded.rewards, lost = excluded.lost",
            [(self._key, *astuple(unit)) for unit in units],
        )

    def pop_unmatched(self, names: Iterable[str]) -> list[Reward]:
        """Remove the rewards that wait for these units. The index gives each unit's in order."""
        among = (self._key, as_json(names))
        waiting = f"SELECT * FROM unmatched INDEXED BY unmatched_units WHERE {_AMONG}"
        rewards = [Reward(*row[1:]) for row in self._db.execute(waiting, among)]
        self._db.execute(f"DELETE FROM unmatched WHERE {_AMONG}", among)
        return rewards

    def close(
        self, both: tuple[float, float], either: tuple[float, float], most: int
    ) -> list[Unit]:
        """Close the oldest units whose `opened` and `received` meet both limits, and either."""
        rows = self._db.execute(
            "SELECT * FROM units INDEXED BY open_units "
            "WHERE experiment = ? AND closed = 0 AND opened <= ? AND received <= ? "
            "AND (opened <= ? OR received <= ?) ORDER BY opened LIMIT ?",
            (self._key, *both, *either, most),
        )
        due = [Unit(*row[1:]) for row in rows]
        among = (self._key, as_json(unit.unit for unit in due))
        self._db.execute(f"UPDATE units SET closed = 1 WHERE {_AMONG}", among)
        return due
