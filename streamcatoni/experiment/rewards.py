"""What an experiment keeps of one arm's rewards."""

from __future__ import annotations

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


class ArmRewards:
    """One arm's rewards: all of them in `buffer` or `fresh`.

    Attributes
    ----------
    fresh
        The latest rewards, which cost nothing but an append until `settle`.
    """

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.buffer = Buffer(assumptions.bounds)
        self.fresh = array("d")
        self.timeline = Timeline()
        self._view: Buckets | None = None

    @property
    def n(self) -> int:
        return self.buffer.n + len(self.fresh)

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

    def sample(self, count: int, rough: bool = False) -> Buckets:
        """All the rewards. A `rough` sample takes the cheapest route: a few need only be sorted."""
        if not rough or self.buffer.n or len(self.fresh) >= GATHER:
            return self.settle()
        return Buckets.points(np.sort(np.array(self.fresh)), np.ones(len(self.fresh)))

    def settled(self) -> ArmRewards:
        """A settled copy, for a reader that must change nothing."""
        other = ArmRewards(self.assumptions)
        other.buffer, other.fresh, other.timeline = self.buffer.copy(), self.fresh[:], self.timeline
        other.settle()
        return other

    def drift(self) -> float:
        """How far the settled rewards have shifted over time, in standard errors."""
        assumed = self.assumptions
        k = assumed.corrupt_count(self.buffer.n, assumed.delta / 4)
        return self.timeline.shift(2 * k if assumed.bounds else k)

    def _absorb(self, values: Floats) -> None:
        self.buffer.extend(values)
        self.buffer.compact()
        self._view = view = self.buffer.view()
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
