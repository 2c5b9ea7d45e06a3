"""What an experiment keeps of one arm's rewards."""

from __future__ import annotations

import copy
from array import array

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.timeline import Timeline
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.root import midpoint
from streamcatoni.maths.scale import estimated_scale

# Rewards are settled once this many have gathered, even if no test needs them yet.
GATHER = 8192
# Where counts are fixed in advance, the most rewards by which one arm can be ahead of the test.
MAX_QUEUE = 1 << 20


class Track:
    """One arm's rewards: all of them in `buffer` or `fresh`.

    Attributes
    ----------
    fresh
        The latest rewards, which cost nothing but an append until `settle`.
    tested, queue
        Only where counts are fixed in advance: the rewards up to the last phase's count, and those
        that wait for a later phase.
    overflow
        Rewards that found the queue full. They are in `buffer`, but take no part in tests.
    """

    def __init__(self, assumptions: Assumptions, lockstep: bool) -> None:
        self.assumptions = assumptions
        self.buffer = Buffer(assumptions.bounds)
        self.fresh = array("d")
        self.timeline = Timeline()
        self.tested = Buffer(assumptions.bounds) if lockstep else None
        self.queue = array("d")
        self.overflow = 0
        self._view: Buckets | None = None

    @property
    def n(self) -> int:
        return self.buffer.n + len(self.fresh)

    @property
    def testable(self) -> int:
        """How many rewards tests can use."""
        return self.n - self.overflow

    def extend(self, values: Floats) -> None:
        if len(values) < GATHER:
            self.fresh.frombytes(values.tobytes())
        else:
            self.settle()
            self._absorb(values)

    def settle(self) -> Buckets:
        """Move the fresh rewards into the buffer, and return its view."""
        if self.fresh:
            values = np.array(self.fresh)
            del self.fresh[:]
            self._absorb(values)
        if self._view is None:
            self._view = self.buffer.view()
        return self._view

    def glance(self) -> Buckets:
        """All the rewards, by the cheapest route: a few need only be sorted."""
        if self.buffer.n or len(self.fresh) >= GATHER:
            return self.settle()
        return Buckets.points(np.sort(np.array(self.fresh)), np.ones(len(self.fresh)))

    def settled(self, with_queue: bool = False) -> Track:
        """A settled copy, for a reader that must change nothing."""
        other = copy.copy(self)
        other.buffer, other.fresh = self.buffer.copy(), self.fresh[:]
        other.tested, other.queue = (
            (self.tested, self.queue[:]) if with_queue else (None, array("d"))
        )
        other.settle()
        return other

    def release(self, count: int) -> Buffer:
        """Bring `tested` up to `count` rewards from the queue, as far as it reaches."""
        assert self.tested is not None
        self.settle()
        needed = max(0, count - self.tested.n)
        self.tested.extend(np.array(self.queue[:needed]))
        self.tested.compact()
        del self.queue[:needed]
        return self.tested

    def bound_queue(self, count: int) -> None:
        """Keep the queue within its limit. The first `count` rewards need not wait in it."""
        if len(self.queue) > MAX_QUEUE:
            self.release(count)
            self.overflow += len(self.queue[MAX_QUEUE:])
            del self.queue[MAX_QUEUE:]

    def drift(self) -> float:
        """How far the settled rewards have shifted over time, in standard errors."""
        assumed = self.assumptions
        k = assumed.corrupt_count(self.buffer.n, assumed.delta / 4)
        return self.timeline.shift(2 * k if assumed.bounds else k)

    def _absorb(self, values: Floats) -> None:
        self.buffer.extend(values)
        self.buffer.compact()
        self._view = view = self.buffer.view()
        if self.tested is not None:
            self.queue.frombytes(values.tobytes())
        if not self.timeline.n:
            assumed = self.assumptions
            scale = assumed.scale or estimated_scale(view, round(assumed.contamination * view.n))
            if scale is None or view.n < 16:
                return
            if assumed.bounds:
                self.timeline = Timeline(origin=midpoint(*assumed.bounds), radius=scale)
            else:
                self.timeline = Timeline(origin=view.median, radius=3 * scale)
        self.timeline = self.timeline.extended(values)
