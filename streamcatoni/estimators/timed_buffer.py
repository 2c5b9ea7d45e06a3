"""A buffer that keeps enough of the order of its values to notice drift."""

from __future__ import annotations

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.buffer import PENDING, Buffer
from streamcatoni.estimators.timeline import Timeline
from streamcatoni.maths.buckets import Buckets

# The median of this many first values is the timeline's origin.
_FIRST = 256


class TimedBuffer(Buffer):
    """Notes its values on a timeline before it folds them, if a scale is stated.

    Parameters
    ----------
    source
        The values so far. It is taken over, not copied.
    past
        The timeline of the first of them. Folded values beyond it count as one steady stretch.
    """

    __slots__ = ("_assumptions", "past")

    def __init__(
        self, assumptions: Assumptions, source: Buffer | None = None, past: Timeline | None = None
    ) -> None:
        super().__init__(assumptions.bounds)
        self._assumptions, self.past = assumptions, past if assumptions.scale else None
        if source is not None:
            self.folded, self.folded_n = source.folded, source.folded_n
            self.pending, self.settled = source.pending, source.settled
            if self.past is None and self.folded_n:
                self.forget_order()

    def forget_order(self) -> None:
        """Count the values so far as one steady stretch."""
        if self._assumptions.scale and self.n:
            sample = self.unclipped()
            self.past = Timeline.around(sample.median, self._assumptions).followed_by(sample)

    def timeline(self) -> Timeline | None:
        """Of all the values; None without values or a stated scale."""
        noted = self.past.n - self.folded_n if self.past else 0
        return self._noted(self.past, np.array(self.pending[noted:]))

    def spill(self) -> None:
        if len(self.pending) >= PENDING:
            self.past = self.timeline()
            super().spill()

    def extend(self, values: Floats) -> None:
        if self._assumptions.scale and len(self.pending) + len(values) >= PENDING:
            self.past = self._noted(self.timeline(), values)
        super().extend(values)

    def compact(self) -> None:
        self.past = self.timeline()
        super().compact()

    def joined(self, other: TimedBuffer) -> TimedBuffer:
        """These values, and then the other's."""
        if not other.past and not other.folded_n:
            merged = TimedBuffer(self._assumptions, self.copy(), self.past)
            merged.extend(np.array(other.pending))
            return merged
        first, second = self.timeline(), other.timeline()
        both = first.followed_by(other.unclipped(), second) if first and second else second
        return TimedBuffer(self._assumptions, self + other, both)

    def _noted(self, timeline: Timeline | None, values: Floats) -> Timeline | None:
        if not self._assumptions.scale or not len(values):
            return timeline
        if timeline is None:
            origin = Buckets.exact(values[:_FIRST]).median
            timeline = Timeline.around(origin, self._assumptions)
        return timeline.extended(values)
