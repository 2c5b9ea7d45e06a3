"""A stream's values over time, kept coarsely, to notice drift."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.root import midpoint

StoredTimeline = tuple[int, int, float, float, bytes]
# A shift of this many standard errors is drift.
DRIFT = 5.0
_MAX_BLOCKS = 64
# Fewer values on one side of a split say too little for a normal approximation.
_LEAST = 16
# Temporaries of this many values stay in the processor's cache.
_CHUNK = 1 << 15


@dataclass(frozen=True, eq=False)
class Timeline:
    """Sums and sums of squares of clipped rewards, in up to 64 blocks of equal length.

    Values are measured from `origin` in multiples of the clipping radius. Neither ever moves, so
    a steady stream stays steady here, whatever is later assumed of it.
    """

    n: int = 0
    block: int = 4
    origin: float = 0.0
    radius: float = 1.0
    sums: Floats = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def around(cls, median: float, assumed: Assumptions, scale: float = 0.0) -> Timeline:
        """An empty one for values near `median`. `scale` stands in for one that is not stated."""
        scale = assumed.scale or scale
        if assumed.bounds:
            return cls(origin=midpoint(*assumed.bounds), radius=scale)
        return cls(origin=median, radius=3 * scale)

    def stored(self) -> StoredTimeline:
        return self.n, self.block, self.origin, self.radius, floats_to_bytes(self.sums)

    @classmethod
    def restored(cls, stored: StoredTimeline) -> Timeline:
        return cls(*stored[:4], floats_from_bytes(stored[4]).reshape(2, -1))

    def extended(self, values: Floats) -> Timeline:
        """With more values, clipped so that forgeries count little."""
        timeline = self
        for start in range(0, len(values), _CHUNK):
            timeline = timeline._extended(values[start : start + _CHUNK])
        return timeline

    def followed_by(self, sample: Buckets, course: Timeline | None = None) -> Timeline:
        """With a summarised stream after this one. Without its `course` that counts as steady."""
        scaled = self._scaled(sample.means)
        totals = np.array([scaled, scaled * scaled]) @ sample.counts
        times, sums = np.array([0.0, sample.n]), np.zeros((2, 2))
        if course:
            times, sums = course._running()
            sums *= course.radius / self.radius
        # The other's ups and downs are kept, around its level as seen from this origin.
        sums += np.outer(totals - sums[:, -1], times / sample.n)
        own_times, own = self._running()
        times, sums = np.append(own_times, self.n + times), np.hstack([own, own[:, -1:] + sums])
        n, block = self.n + sample.n, self.block
        while n > block * _MAX_BLOCKS:
            block *= 2
        edges = np.append(np.arange(0, n, block), n)
        blocks = np.diff([np.interp(edges, times, row) for row in sums])
        return Timeline(n, block, self.origin, self.radius, blocks)

    def _running(self) -> tuple[Floats, Floats]:
        """The counts at the blocks' edges, and the sums up to each."""
        times = np.append(np.arange(0.0, self.n, self.block), self.n)
        return times, np.hstack([np.zeros((2, 1)), self.sums.cumsum(axis=1)])

    @np.errstate(over="ignore", invalid="ignore")
    def _scaled(self, values: Floats) -> Floats:
        scaled = values - self.origin
        scaled /= self.radius
        return scaled.clip(-1, 1, out=scaled)

    def _extended(self, values: Floats) -> Timeline:
        n, block, sums = self.n + len(values), self.block, self.sums
        while n > block * _MAX_BLOCKS:
            block, sums = 2 * block, np.add.reduceat(sums, np.arange(0, sums.shape[1], 2), axis=1)
        scaled = self._scaled(values)
        starts = np.arange(-(self.n % block), len(values), block).clip(0)
        grown = np.zeros((2, -(-n // block)))
        grown[:, : sums.shape[1]] = sums
        grown[0, -len(starts) :] += np.add.reduceat(scaled, starts)
        grown[1, -len(starts) :] += np.add.reduceat(scaled * scaled, starts)
        return Timeline(n, block, self.origin, self.radius, grown)

    def shift(self, assumed: Assumptions) -> float:
        """The largest difference between earlier and later values, in standard errors.

        What forgeries may add to either part's sum is not counted.
        """
        slack = assumed.corrupt_count(self.n, assumed.delta / 4) * (2 if assumed.bounds else 1)
        early = self.block * np.arange(1, self.sums.shape[1])
        late = self.n - early
        usable = (early >= _LEAST) & (late >= _LEAST)
        if not usable.any():
            return 0.0
        total, squares = self.sums.sum(axis=1)
        before, early, late = self.sums[0, :-1].cumsum()[usable], early[usable], late[usable]
        gaps = np.abs(before / early - (total - before) / late)
        # One clipped value more, so that a single rare reward in a short part is no alarm.
        gaps -= (slack + 1) / np.minimum(early, late)
        variance = max(squares / self.n - (total / self.n) ** 2, 1e-12)
        return float((gaps / np.sqrt(variance * (1 / early + 1 / late))).max())
