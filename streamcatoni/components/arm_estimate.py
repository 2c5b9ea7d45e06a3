"""The mean and variance of one arm's rewards, for a policy that compares arms at small counts."""

import math
from collections import deque

import numpy as np

from streamcatoni.components.profiles import usual_distance
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence
from streamcatoni.maths.scale import Spread

# In units from the median: where ψ goes flat at the least, where a reward is set aside, and what
# rewards are capped to for the variance, which one lucky reward would otherwise inflate.
_KNEE, _GROSS, _CAP = 20.0, 30.0, 8.0
# Until this many rewards differ from the median, each one that does is a reason to fit again.
_FEW = 8
# Limits on distances and units, within which no square overflows.
_TINY, _HUGE = 1e-150, 1e150
_PSI = influence(2.0)


class ArmEstimate(VersionedPickle):
    """One Newton step toward Catoni's root from the median, which is refitted as rewards come.

    `CatoniMean` would not do: on a few skewed rewards it is near their median, so an arm with few
    pulls would lose to its equal with many. Here the scale is at least that of the other arms.

    Attributes
    ----------
    n
        The number of rewards held.
    mean, variance, lowest
        Those of the rewards that are not set aside.
    unit
        The arm's own usual distance from the median; infinite while unknown.
    power
        The power of the mean that the variance is taken to grow with: 1 for rare rewards, which
        would come more often, and 2 for continuous ones, which would be larger.
    due
        Whether to call `fit` before reading.
    """

    _learnt = (
        *("n", "mean", "variance", "lowest", "unit", "power", "due", "_buffer", "_latest"),
        *("_median", "_scale", "_knee", "_sums", "_changes_left", "_few"),
    )

    def __init__(self, contamination: float, forgets: bool) -> None:
        self.contamination, self.forgets = contamination, forgets
        self._buffer = Buffer()
        self._latest: deque[float] = deque()
        self.n = self._changes_left = 0
        self.mean = self.variance = self.lowest = self._median = 0.0
        self.unit, self._scale, self._knee = math.inf, 1.0, 1.0
        self.power = 1.0
        self.due = self._few = False
        # Of the kept rewards: their number, Σψ, Σψ', and the capped distances and their squares.
        self._sums = [0.0] * 5

    def add(self, reward: float) -> None:
        reward = min(max(reward, -_HUGE), _HUGE)
        if self.forgets:
            self._latest.append(reward)
        else:
            self._buffer.add(reward)
        self._count(reward, 1)

    def forget_oldest(self) -> None:
        self._count(self._latest.popleft(), -1)

    def fit(self, shared_unit: float) -> None:
        """Judge all rewards afresh, given the usual unit among the arms."""
        sample = Buckets.exact(np.array(self._latest)) if self.forgets else self._buffer.view()
        self.due, self._changes_left = False, self.n // 4
        if not self.n:
            self._sums = [0.0] * 5
            return
        median, counts = sample.median, sample.counts
        spread = Spread(sample.means.tolist(), counts.tolist(), median)
        self.unit = usual_distance(spread, spread.suspects(self.contamination * self.n), median)
        distances = sample.means - median
        known = [unit for unit in (self.unit, shared_unit) if unit < math.inf]
        self._scale = scale = min(max(*known or [np.abs(distances).max()], _TINY), _HUGE)
        self._median, self._few = median, spread.count < _FEW
        self.power = 1 + spread.count / self.n
        self._knee = scale * max(_KNEE, math.sqrt(self.n))
        kept = np.abs(distances) <= _GROSS * scale
        distances, counts = distances[kept], counts[kept]
        capped = distances.clip(-_CAP * scale, _CAP * scale)
        terms = np.ones(len(capped)), *_PSI.with_slope(distances / self._knee), capped, capped**2
        self._sums = [float(term @ counts) for term in terms]
        self.lowest = median + float(distances.min(initial=0.0))
        self._read()

    def _count(self, reward: float, sign: int) -> None:
        self.n += sign
        self._changes_left -= 1
        distance, sums = reward - self._median, self._sums
        if self._changes_left < 0 or (self._few and distance):
            self.due = True
        elif abs(distance) <= _GROSS * self._scale:
            pull, slope = _PSI.scalar(distance / self._knee)
            cap = _CAP * self._scale
            capped = cap if distance > cap else -cap if distance < -cap else distance
            sums[0] += sign
            sums[1] += sign * pull
            sums[2] += sign * slope
            sums[3] += sign * capped
            sums[4] += sign * capped * capped
            self._read()

    def _read(self) -> None:
        kept, pull, slope, total, squares = self._sums
        kept = max(kept, 1.0)
        self.mean = self._median + self._knee * pull / max(slope, kept / 2)
        self.variance = max(squares - total * total / kept, 0.0) / max(kept - 1, 1.0)
