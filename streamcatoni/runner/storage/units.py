"""The exposed units of an experiment, and the rewards that wait for an exposure."""

import math
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from streamcatoni.runner.storage.checksums import seal, unseal
from streamcatoni.runner.storage.database import as_json

_CORRECTABLE = 16
"""The most lost rewards of one unit whose ids are kept."""
_AMONG = "experiment = ? AND unit IN (SELECT value FROM json_each(?))"
_OPEN = "units INDEXED BY open_units WHERE experiment = ? AND closed = 0"


class Unit(msgspec.Struct, gc=False, array_like=True):
    """A unit that was exposed between `earliest` and `opened`.

    Attributes
    ----------
    stamped
        Whether the time is the sender's.
    position
        Its place in the order in which units arrived.
    summaries
        By name, what is kept of its values: see `live/aggregates.py`.
    lost
        The ids of the rewards that it lacks. One noted as "" cannot be corrected.
    crossed
        Whether it was seen in a second arm within its window.

    """

    unit: str
    arm: str
    earliest: float
    opened: float
    stamped: bool
    received: float
    position: int
    summaries: dict[str, list[float]] | None = None
    lost: list[str] | None = None
    crossed: bool = False
    closed: bool = False

    def lose(self, id: str | None) -> None:
        ids = self.lost or []
        self.lost = sorted({*ids, id if id and (id in ids or len(ids) < _CORRECTABLE) else ""})

    def recover(self, id: str) -> None:
        self.lost = [other for other in self.lost or () if other != id]


class Reward(msgspec.Struct, gc=False, array_like=True):
    """Values, by name, that date from `earliest` to `latest`. One that was rejected has none."""

    unit: str
    earliest: float
    latest: float
    stamped: bool
    values: dict[str, float] | None
    id: str | None
    received: float = math.inf


_encode = msgspec.msgpack.Encoder().encode
_decode_unit = msgspec.msgpack.Decoder(Unit).decode
_decode_reward = msgspec.msgpack.Decoder(Reward).decode


class StoredUnits:
    """One experiment's rows of both tables."""

    def __init__(self, db: sqlite3.Connection, key: int) -> None:
        self._db = db
        self._key = key

    def find(self, names: Iterable[str]) -> dict[str, Unit]:
        query = f"SELECT data, closed FROM units WHERE {_AMONG}"
        units = {}
        for data, closed in self._db.execute(query, (self._key, as_json(names))):
            unit = _decode_unit(unseal(data))
            unit.closed, units[unit.unit] = bool(closed), unit
        return units

    def add(self, units: Iterable[Unit], unmatched: Iterable[Reward]) -> None:
        key = self._key
        waiting = [(key, reward.unit, seal(_encode(reward))) for reward in unmatched]
        self._db.executemany("INSERT INTO unmatched VALUES (?, ?, ?)", waiting)
        rows = [(key, u.unit, u.opened, u.position, u.received, seal(_encode(u))) for u in units]
        self._db.executemany("INSERT INTO units VALUES (?, ?, ?, ?, ?, 0, ?)", rows)

    def update(self, units: Iterable[Unit]) -> None:
        rows = [(seal(_encode(unit)), self._key, unit.unit) for unit in units]
        self._db.executemany("UPDATE units SET data = ? WHERE experiment = ? AND unit = ?", rows)

    def pop_unmatched(self, names: Iterable[str]) -> list[Reward]:
        """Remove the rewards that wait for these units. The index gives each unit's in order."""
        among = (self._key, as_json(names))
        waiting = f"SELECT data FROM unmatched INDEXED BY unmatched_units WHERE {_AMONG}"
        rewards = [_decode_reward(unseal(data)) for [data] in self._db.execute(waiting, among)]
        self._db.execute(f"DELETE FROM unmatched WHERE {_AMONG}", among)
        return rewards

    def close(
        self, both: tuple[float, float], either: tuple[float, float], most: int
    ) -> list[Unit]:
        """Close the oldest units whose `opened` and `received` meet both limits, and either."""
        rows = self._db.execute(
            f"SELECT data FROM {_OPEN} AND opened <= ? AND received <= ? "
            "AND (opened <= ? OR received <= ?) ORDER BY opened, position LIMIT ?",
            (self._key, *both, *either, most),
        )
        due = [_decode_unit(unseal(data)) for [data] in rows]
        if due:
            among = (self._key, as_json(unit.unit for unit in due))
            self._db.execute(f"UPDATE units SET closed = 1 WHERE {_AMONG}", among)
        return due

    def first_open(self) -> tuple[float, float] | None:
        """Return when the oldest open window was opened, and when its exposure was received."""
        query = f"SELECT opened, received FROM {_OPEN} ORDER BY opened LIMIT 1"
        row = self._db.execute(query, (self._key,)).fetchone()
        return (row[0], row[1]) if row else None

    def widen(self, seconds: float) -> None:
        """Let each open window's exposure date from before or after a step of the clock."""
        ahead = max(seconds, 0.0)
        for units in self._open_units():
            for unit in units:
                unit.earliest += seconds - ahead
                unit.opened += ahead
                unit.received += seconds
            self.update(units)
        update = "UPDATE units SET opened = opened + ?, received = received + ? "
        self._db.execute(
            update + "WHERE experiment = ? AND closed = 0", (ahead, seconds, self._key)
        )

    def _open_units(self) -> Iterator[list[Unit]]:
        query = "SELECT data FROM units WHERE experiment = ? AND unit > ? AND NOT closed "
        last = ""
        while rows := self._db.execute(
            query + "ORDER BY unit LIMIT 10000", (self._key, last)
        ).fetchall():
            units = [_decode_unit(unseal(data)) for [data] in rows]
            last = units[-1].unit
            yield units
