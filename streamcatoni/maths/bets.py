"""Bets that the mean is above a candidate m.

A bet g(x, m) rises with x and falls with m, and E exp g(X, μ) ≤ 1 for every clean law that the
assumption allows. Each class holds one bet for each of a fixed set of stakes, written as a payoff
less a fee. Arrays have one row for each stake.
"""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence

_RUNGS = np.arange(30.0)
# Most of the weight is on the stakes that settle gaps of 0.03 to 0.5 standard deviations.
WEIGHTS: Floats = 1 / (1 + (np.abs(_RUNGS - 8) / 3.5) ** 3) + 0.15 / (_RUNGS + 4)
WEIGHTS /= WEIGHTS.sum()


class Bet(Protocol):
    """What the confidence sequence and the pair test need of a family of bets."""

    low: float
    """The least mean that the assumption allows."""
    high: float
    fees: Floats

    def negated(self) -> Bet:
        """The same bets for the negated data."""

    def payoffs(self, points: Floats, m: float) -> Floats:
        """g(x, m) plus the fee, for each stake and point."""

    def bucket_payoffs(self, wide: Buckets, m: float, cap: Floats) -> Floats:
        """A lower bound on each bucket's mean of min(payoff, cap)."""

    def sag(self, n: int, width: float) -> Floats | float:
        """How far a sum of n bets can lie below its chord, over candidates `width` apart."""

    def first_guess(self, sample: Buckets) -> tuple[float, float]:
        """A candidate near the mean, and a length of the order of the interval's."""


def _chord(wide: Buckets, at_min: Floats, at_max: Floats) -> Floats:
    """The least mean that a concave function can have on each bucket."""
    position = (wide.means - wide.mins) / (wide.maxs - wide.mins)
    return at_min + (at_max - at_min) * position


class MomentBet:
    """g = ψ(s (x - m)/σ) - log(1 + C s^p), for laws with E|X - μ|^p ≤ σ^p."""

    low, high = -math.inf, math.inf

    def __init__(self, scale: float, p: float) -> None:
        self._scale = scale
        self._psi = influence(p)
        # The best stake falls like n^(-1/p), so this spacing covers the same n for every p.
        self._stakes = 2.0 ** (-_RUNGS[:, None] / p)
        self.fees = np.log1p(self._psi.C * 2.0**-_RUNGS)

    def negated(self) -> MomentBet:
        return self

    def payoffs(self, points: Floats, m: float) -> Floats:
        return self._psi(self._stakes * ((points - m) / self._scale))

    def bucket_payoffs(self, wide: Buckets, m: float, cap: Floats) -> Floats:
        psi = self._psi
        # Left of m, ψ is convex and the mean is the worst case. Right of m it is concave, with
        # or without the cap, and the chord is.
        left = wide.maxs <= m
        ends = np.where(left, wide.means, (wide.mins, wide.maxs))
        at_min, at_max = (np.minimum(self.payoffs(end, m), cap) for end in ends)
        bound = _chord(wide, at_min, at_max)
        if psi.p < 1.5:
            # Here ψ bends the wrong way in places, by at most its curvature.
            spread = (wide.means - wide.mins) / self._scale * (wide.maxs - wide.means) / self._scale
            bound -= psi.curvature / 2 * self._stakes**2 * spread
        across = (wide.mins < m) & ~left
        if cap.min() < 0:
            across |= left & (self.payoffs(wide.maxs, m) > cap).any(axis=0)
        if across.any():
            # ψ(z) ≥ z - C |z|^p, which is concave everywhere.
            some = wide[across]
            z = self._stakes[:, None] * ((np.array([some.mins, some.maxs]) - m) / self._scale)
            below = np.minimum(z - psi.C * np.abs(z) ** psi.p, cap[:, None])
            bound[:, across] = _chord(some, below[:, 0], below[:, 1])
        # Where the bound has a correction, the value at the minimum may be better.
        loose = slice(None) if psi.p < 1.5 else across
        floor = np.minimum(self.payoffs(wide.mins[loose], m), cap)
        bound[:, loose] = np.fmax(bound[:, loose], floor)
        return bound

    def sag(self, n: int, width: float) -> Floats:
        # A function lies below its chord by at most a quarter of the width times the range of its
        # derivative, and ψ' = -h'/h varies over a step z by at most this much.
        psi = self._psi
        z: Floats = self._stakes[:, 0] * (width / self._scale)
        variation: Floats = psi.p * psi.C * z ** (psi.p - 1) / (1 - psi.W) + psi.curvature * z
        return n * z / 4 * variation

    def first_guess(self, sample: Buckets) -> tuple[float, float]:
        return sample.median, 4 * self._scale * sample.n ** (1 / self._psi.p - 1)


class RangeBet:
    """g = log(1 + 0.9 s (x - m)/reach), for values in [low, high].

    The reach is m - low, which allows the boldest bets, or with `paired` the whole range. Equal
    stakes for and against then have equal slopes, as the pair test needs when successes are rare.
    """

    fees = np.zeros(len(_RUNGS))
    # The largest stake is the best one whenever the values fill little of the range.
    _stakes = 0.9 * np.minimum(1, 2.0 ** (1.5 - _RUNGS[:, None] / 2))

    def __init__(self, low: float, high: float, paired: bool) -> None:
        self.low, self.high, self._paired = low, high, paired

    def negated(self) -> RangeBet:
        return RangeBet(-self.high, -self.low, self._paired)

    def payoffs(self, points: Floats, m: float) -> Floats:
        span = self.high - self.low
        # Raising m only lowers a bet, so stepping off the lower bound is safe.
        height = max(m - self.low, 1e-15 * span)
        return np.log1p(
            self._stakes * ((points - self.low - height) / (span if self._paired else height))
        )

    def bucket_payoffs(self, wide: Buckets, m: float, cap: Floats) -> Floats:
        at_min, at_max = (np.minimum(self.payoffs(end, m), cap) for end in (wide.mins, wide.maxs))
        return _chord(wide, at_min, at_max)

    def sag(self, n: int, width: float) -> float:
        # Paired bets are concave in m.
        return 0.0 if self._paired else math.inf

    def first_guess(self, sample: Buckets) -> tuple[float, float]:
        span = self.high - self.low
        variance = float(sample.counts @ ((sample.means - sample.mean) / span) ** 2) / sample.n
        return sample.mean, 4 * span * (math.sqrt(variance / sample.n) + 1 / sample.n)
