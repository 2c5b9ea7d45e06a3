"""What an arm's rewards are taken to look like, and how a better arm's differ."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from streamcatoni.checks import Floats, number
from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.experiment.caps import capped_moments
from streamcatoni.maths.bisection import last_holding
from streamcatoni.maths.buckets import Buckets

# Rewards for each arm that stand for "any number".
ENDLESS = 1e12
# So few distinct values are ratings or prices, which a variant does not move.
_FEW_VALUES = 12

Change = Literal["shift", "scale", "share", "tilt"]


def law(points: Floats, weights: Floats, mass: float = 1.0) -> Buckets:
    """Ascending points, whose counts are probabilities that add up to `mass`."""
    return Buckets.points(points, weights * (mass / weights.sum()))


def expected(rewards: Buckets, n: float) -> Buckets:
    """A sample of n without noise."""
    return Buckets.points(rewards.means, n * rewards.counts)


def mixed(rewards: Buckets, others: Buckets) -> Buckets:
    """A law in which `others`, with their probabilities, stand in for some rewards at random."""
    return Buckets.pooled([expected(rewards, 1 - others.counts.sum()), others])


def spread_of(rewards: Buckets) -> float:
    """A law's standard deviation."""
    return capped_moments(expected(rewards, ENDLESS), *rewards.means[[0, -1]].tolist())[1]


@dataclass(frozen=True)
class Shape:
    """The law of every arm but the best.

    Attributes
    ----------
    change
        How another mean comes about: all values shift or are scaled, the share of non-zero ones
        changes, or weight is tilted from the low values to the high ones.
    extremes
        A pilot's values that lie far from the rest. They come alike in every arm.
    """

    rewards: Buckets
    change: Change
    extremes: Buckets | None = None

    @classmethod
    def within(cls, assumed: Assumptions, baseline: float | None) -> Self:
        """From a bound alone. With `bounds`, every value is at one of them."""
        if assumed.bounds:
            low, high = assumed.bounds
            share = (number("baseline", baseline, above=low, below=high) - low) / (high - low)
            return cls(law(np.array([low, high]), np.array([1 - share, share])), "tilt")
        # Student's t with 2p degrees of freedom. What forgeries can fake on it lies midway between
        # the Gaussian's and the most for any law within the bound.
        p, steps = assumed.p, np.linspace(-6, 6, 121)
        points = np.sinh(steps)
        weights = (1 + points**2 / (2 * p)) ** (-p - 0.5) * np.cosh(steps)
        assert assumed.scale
        points *= assumed.scale / np.average(np.abs(points) ** p, weights=weights) ** (1 / p)
        return cls(law(points, weights), "shift")

    @classmethod
    def of_pilot(cls, pilot: Buckets, usual: Buckets, assumed: Assumptions) -> Self:
        """`usual` is the pilot without its extremes. A stated bound says that those are forged."""
        rewards, change = law(usual.means, usual.counts), "shift"
        if assumed.scale and not assumed.bounds:
            return cls(rewards, "shift")
        if rewards.means[0] == 0 == rewards.median:
            change = "share"
        elif assumed.bounds or len(np.unique(rewards.means)) <= _FEW_VALUES:
            change = "tilt"
        elif rewards.means[0] >= 0:
            change = "scale"
        far = pilot[(pilot.means < usual.means[0]) | (pilot.means > usual.means[-1])]
        extremes = law(far.means, far.counts, far.n / pilot.n) if far.n else None
        return cls(rewards, change, extremes)  # type: ignore[arg-type]

    @cached_property
    def spread(self) -> float:
        return spread_of(self.rewards)

    @cached_property
    def nonzero(self) -> float:
        """The share of rewards that are not zero."""
        return float(self.rewards.counts[self.rewards.means != 0].sum())

    def room(self, sign: int) -> float:
        """How far the mean can move in this direction."""
        mean = self.rewards.mean
        if self.change == "tilt":
            return abs(float(self.rewards.means[-1 if sign > 0 else 0]) - mean)
        if self.change != "shift" and sign < 0:
            return mean
        return mean / self.nonzero - mean if self.change == "share" else math.inf

    def moved(self, by: float) -> Buckets:
        """The law with a mean that is higher by this much."""
        points, weights = self.rewards.means, self.rewards.counts
        if self.change == "shift":
            return law(points + by, weights)
        if self.change == "tilt":
            return law(points, self._tilted(by))
        factor = max(0.0, 1 + by / self.rewards.mean)
        if self.change == "scale":
            return law(points * factor, weights)
        zeros = max(0.0, 1 - factor * self.nonzero) / (1 - self.nonzero)
        return law(points, weights * np.where(points == 0, zeros, factor))

    def _tilted(self, by: float) -> Floats:
        points, weights = self.rewards.means, self.rewards.counts
        heights = -np.abs(points - points[-1 if by > 0 else 0]) / self.spread

        def tilted(tilt: float) -> Floats:
            return law(points, weights * np.exp(tilt * heights)).counts

        wanted = weights @ heights + abs(by) / self.spread
        return tilted(
            last_holding(lambda t: tilted(t) @ heights < wanted, 1e-12, 1e9, ratio=1.0001)
        )
