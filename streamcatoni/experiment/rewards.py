"""What an experiment keeps of one arm's values."""

from array import array
from typing import Self

import msgspec
import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.buffer import Buffer, StoredBuffer
from streamcatoni.estimators.storage import floats_from_bytes, floats_to_bytes
from streamcatoni.estimators.timeline import StoredTimeline, Timeline
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.scale import estimated_scale

# Values are folded this many at a time, so that no result depends on how they were batched.
GATHER = 8192


class StoredValues(msgspec.Struct, omit_defaults=True):
    """The stored form of `Values` and its subclasses."""

    buffer: StoredBuffer
    fresh: bytes
    timeline: StoredTimeline | None = None
    tested: StoredBuffer | None = None
    queue: bytes = b""
    overflow: int = 0


class Values:
    """A stream's values: the earlier ones in `buffer`, and the latest in `fresh` as they came."""

    def __init__(self, bounds: Pair | None = None) -> None:
        self.buffer, self.fresh = Buffer(bounds), array("d")
        self._summary = Buckets.exact(np.empty(0))

    @property
    def n(self) -> int:
        return self.buffer.n + len(self.fresh)

    def extend(self, values: Floats) -> None:
        self.fresh.frombytes(np.ascontiguousarray(values).data.cast("B"))

    def fold(self, count: int, step: int) -> None:
        """Move whole steps of the first `count` values into the buffer."""
        if (ready := (count - self.buffer.n) // step * step) > 0:
            for values in np.frombuffer(self.fresh[:ready]).reshape(-1, step):
                self._absorb(values)
            del self.fresh[:ready]

    def summary(self) -> Buckets:
        """All the values, with nothing clipped."""
        if self._summary.n != self.n:
            buffer = self.buffer.copy()
            buffer.extend(np.array(self.fresh))
            buffer.compact()
            exact = not buffer.folded_n
            self._summary = Buckets.exact(np.array(buffer.pending)) if exact else buffer.folded
        return self._summary

    def earlier(self, count: int) -> Buckets:
        """Most of the first `count` values, cheaply: those that are folded, if any are."""
        if self.buffer.folded_n:
            return self.buffer.folded
        values = np.sort(self.buffer.pending + self.fresh[: count - self.buffer.n])
        return Buckets.points(values, np.ones(len(values)))

    def stored(self) -> StoredValues:
        return StoredValues(self.buffer.stored(), floats_to_bytes(self.fresh))

    def restore(self, stored: StoredValues) -> Self:
        self.buffer = Buffer.restored(stored.buffer, self.buffer.bounds)
        self.fresh = array("d", floats_from_bytes(stored.fresh).tobytes())
        return self

    def _absorb(self, values: Floats) -> None:
        self.buffer.extend(values)
        self.buffer.compact()


class ArmRewards(Values):
    """One arm's rewards, with their course over time."""

    def __init__(self, assumptions: Assumptions) -> None:
        super().__init__(assumptions.bounds)
        self.assumptions, self.timeline = assumptions, Timeline()

    def sample(self, count: int, rough: bool = False) -> Buckets:
        """All the rewards, clipped to any bounds. A `rough` sample of a few is only sorted."""
        sample = self.earlier(self.n) if rough and not self.buffer.folded_n else self.summary()
        return sample.clipped(*self.assumptions.bounds) if self.assumptions.bounds else sample

    def drift(self) -> float:
        """How far the rewards have shifted over time, in standard errors."""
        return self._extended(np.array(self.fresh)).shift(self.assumptions)

    def stored(self) -> StoredValues:
        stored = super().stored()
        stored.timeline = self.timeline.stored()
        return stored

    def restore(self, stored: StoredValues) -> Self:
        if stored.timeline:
            self.timeline = Timeline.restored(stored.timeline)
        return super().restore(stored)

    def _absorb(self, values: Floats) -> None:
        self.timeline = self._extended(values)
        super()._absorb(values)

    def _extended(self, values: Floats) -> Timeline:
        timeline, assumed = self.timeline, self.assumptions
        if not timeline.n and len(values) >= 16:
            first = Buckets.exact(values[:GATHER])
            scale = assumed.scale or estimated_scale(first, round(assumed.contamination * first.n))
            if scale is None:
                return timeline
            timeline = Timeline.around(first.median, assumed, scale)
        elif not timeline.n or not len(values):
            return timeline
        return timeline.extended(values)
