"""An experiment's intervals over time, thinned so that they stay few."""

import sqlite3

import msgspec

from streamcatoni.runner.storage.checksums import seal, unseal
from streamcatoni.runner.wire.snapshot import Point

MAX_POINTS = 500
_MAX_INTERVALS = 20_000
# A point is kept once the samples, or the experiment's age, have grown by this factor.
_GROWTH = 1.03
_POINT = msgspec.msgpack.Decoder(Point)


class History:
    """The stored points of one experiment. `record` runs inside the caller's transaction."""

    def __init__(self, db: sqlite3.Connection, key: int) -> None:
        self._db = db
        self._key = key
        rows = db.execute("SELECT data FROM history WHERE experiment = ? ORDER BY position", (key,))
        self._kept = tuple(_POINT.decode(unseal(data)) for [data] in rows)

    def ending_with(self, point: Point) -> tuple[Point, ...]:
        """Return the points so far, with `point` as the last."""
        if not point.samples:
            return ()
        return (*(kept for kept in self._kept if kept.samples < point.samples), point)

    def record(self, point: Point) -> None:
        """Keep `point` if it is far enough from the last one."""
        if not point.samples or (self._kept and not self._is_news(point)):
            return
        points, start = (*self._kept, point), len(self._kept)
        if len(points) >= min(MAX_POINTS, max(20, _MAX_INTERVALS // len(point.arms))):
            points, start = (*self._kept[::2], point), 0
            self._db.execute("DELETE FROM history WHERE experiment = ?", (self._key,))
        self._db.executemany(
            "INSERT INTO history VALUES (?, ?, ?)",
            [
                (self._key, i, seal(msgspec.msgpack.encode(points[i])))
                for i in range(start, len(points))
            ],
        )
        self._kept = points

    def _is_news(self, point: Point) -> bool:
        first, last = self._kept[0], self._kept[-1]
        return point.samples > last.samples and (
            point.samples >= _GROWTH * last.samples
            or point.time - first.time >= _GROWTH * (last.time - first.time)
            or any(arm.active != last.arms[name].active for name, arm in point.arms.items())
        )
