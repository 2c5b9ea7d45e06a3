"""Capped bets that a mean is above m, for a stated moment under Huber's contamination.

With z = (x - m)/σ, a stake s, a shape b and a cap c, a value pays

    min(q(z)/(1 + b), c) / (1 - ε + εc),        q(z) = 1 + s z + b |z|^p > 0.

At m = μ a clean value's q/(1 + b) is at most 1 on average and a forgery pays at most c, so the
products are supermartingales with no bound on the number of forgeries. Arrays are indexed by stake,
shape and cap, in that order.
"""

from __future__ import annotations

import math
from functools import cached_property, lru_cache
from statistics import NormalDist

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.pair import Weights

_RUNGS = np.arange(31.0)
# How far q dips below 1. The deepest shape has the least fee, but a value at its lowest point is
# dear. The shallow ones gain from forgeries that use up the stated spread.
_DIPS = np.array([0.98, 0.5, 0.25])
# The best cap is met by the share ε of values. These are multiples of where that is for a Gaussian.
_REACHES = np.array([0.07, 0.15, 0.27, 0.45, 0.7, 1.05, 1.55, 2.2, 3.2, 5, 9])
_USUAL = np.array([0, 0, 0, 0, 0.15, 0.68, 0.17, 0, 0, 0, 0])
_SHORT = np.array([0.02, 0.08, 0.35, 0.35, 0.2, 0, 0, 0, 0, 0, 0])
_LONG = np.array([0, 0, 0, 0, 0, 0.22, 0.63, 0.12, 0.03, 0, 0])
# The weight of each two arms' caps. They bet in opposite directions, so on skewed rewards one needs
# a cap for the long tail and the other for the short one.
_CAP_PAIRS = (
    0.5 * np.outer(_USUAL, _USUAL)
    + 0.18 * (np.outer(_SHORT, _LONG) + np.outer(_LONG, _SHORT))
    + 0.14 / len(_REACHES) ** 2
)
# Without contamination a cap costs nothing. This one keeps a single glitch from deciding a test.
_HIGHEST_CAP = 4.0


class CappedBets:
    """The mixture for a moment of order `p`, weighted for the gaps that `rate` leaves in reach.

    It is valid at any contamination, whichever rate it was weighted for.
    """

    def __init__(self, p: float, rate: float) -> None:
        self.p = p
        # The best stake falls like n^(-1/p), so this spacing covers the same n for every p.
        self.stakes: Floats = 2.0 ** ((1 - _RUNGS) / p)
        # Most of the weight is on the stakes for gaps from 0.04 σ, or what can be faked, to 0.8 σ.
        outside = np.maximum(4 - _RUNGS, _RUNGS + 2 * math.log2(0.025 + rate) - 1).clip(0)
        weights = 1 / (1 + outside**2) + 0.15 / (_RUNGS + 4)
        reaches, cap_pairs = np.array([math.inf]), np.ones((1, 1))
        if rate:
            reaches, cap_pairs = max(-NormalDist().inv_cdf(rate), 0.5) * _REACHES, _CAP_PAIRS
        self.weights = Weights(weights / weights.sum(), cap_pairs)

        s = self.stakes[:, None]
        self.shapes: Floats = s**p * ((p - 1) / _DIPS) ** (p - 1) / p**p
        self.lowest: Floats = -_DIPS * p / (p - 1) / s
        self.caps: Floats = np.minimum(1 + s * reaches, _HIGHEST_CAP)[:, None]
        shallow = min(0.05 + 2 * rate, 0.25)
        self.log_shares: Floats = np.log([[1 - 2 * shallow], [shallow], [shallow]])
        self.ceilings: Floats = self.caps * (1 + self.shapes[..., None])
        self.left, self.right = self._meets_ceiling(-1), self._meets_ceiling(1)

    def excess(self, z: Floats, stakes: int) -> Floats:
        """q - 1 of each z, for that many of the largest stakes."""
        excess: Floats = self.shapes[:stakes, :, None] * np.abs(z) ** self.p
        excess += self.stakes[:stakes, None, None] * z
        return excess

    def _meets_ceiling(self, side: int) -> Floats:
        """Where q reaches each cap, on one side. From outside, Newton's method cannot overshoot."""
        s, b, p = self.stakes[:, None, None], self.shapes[..., None], self.p
        # Without its dip, q is 1 or more beyond this distance.
        u = np.abs(self.lowest[..., None]) * p ** (1 / (p - 1)) + (self.ceilings / b) ** (1 / p)
        for _ in range(60):
            slope = side * s + p * b * u ** (p - 1)
            u = u - (1 + side * s * u + b * u**p - self.ceilings) / slope
        roots: Floats = side * u
        return roots


capped_bets = lru_cache(maxsize=64)(CappedBets)


class CappedEvidence:
    """The wealth of capped bets on a sample, for the pair test. See `pair.Wealth`.

    A bucket counts as its two ends, weighted to keep its mean, less what `_sag` allows. That is
    no more than the values in it would pay.
    """

    low, high = -math.inf, math.inf

    def __init__(self, sample: Buckets, bets: CappedBets, scale: float, rate: float) -> None:
        self._sample, self._bets, self._scale, self.weights = sample, bets, scale, bets.weights
        n = float(sample.counts.sum())
        # Smaller stakes can neither win nor lose much yet. Leaving them out only lowers a mixture.
        self._used = used = max(1, int((n * bets.stakes**bets.p > 0.1).sum()))
        fees = np.log1p(bets.shapes[:used, :, None]) + np.log1p(rate * (bets.caps[:used] - 1))
        self._start: Floats = bets.log_shares - n * fees
        self._at_cap: Floats = np.log(bets.ceilings[:used])
        self._known: dict[float, Floats] = {}
        self.stride = scale * (4 * n ** (1 / bets.p - 1) + rate ** (1 - 1 / bets.p))

    def sums(self, m: float) -> Floats:
        return _over_shapes(self._terms(m)).ravel()

    def sums_up_to(self, m: float) -> Floats:
        # Flat to the left of its lowest point, a bet is no larger, rises with x and falls with m.
        order = self._sample.mins.argsort(kind="stable")
        z, counts = self._z(self._sample.mins[order], m), self._sample.counts[order]
        lowest = self._bets.lowest[: self._used, :, None]
        terms = self._paid(z, counts, lowest, np.log1p(-_DIPS)[:, None])
        return _over_shapes(terms).ravel()

    def floors(self, left: float, right: float, steps: Floats) -> Floats:
        sample, half = self._sample, min((right / 2 - left / 2) / self._scale, 1e100)
        sag = self._sag(self._z(sample.mins, right), self._z(sample.maxs, left), half**2, sample)
        first, last = self._terms(left), self._terms(right)
        # Each term is above its chord less the sag. The logarithm of their mixture is convex along
        # those chords, and so above its tangent at the middle.
        middle = (first + last) / 2 - sag
        height = _over_shapes(middle)
        slope = (np.exp(middle - height[:, None]) * (last - first)).sum(axis=1)
        floors: Floats = height.ravel() + slope.ravel() * (steps[:, None] - 0.5)
        return floors

    @cached_property
    def _wide(self) -> Buckets:
        return self._sample[self._sample.maxs > self._sample.mins]

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        """Ascending values and their counts, with each wide bucket split between its ends."""
        sample, wide = self._sample, self._wide
        if not len(wide):
            return sample.means, sample.counts
        exact = sample[sample.maxs == sample.mins]
        upper = wide.counts * ((wide.means - wide.mins) / (wide.maxs - wide.mins))
        values = np.concatenate([exact.means, wide.mins, wide.maxs])
        order = values.argsort(kind="stable")
        return values[order], np.concatenate([exact.counts, wide.counts - upper, upper])[order]

    @np.errstate(over="ignore")
    def _z(self, values: Floats, m: float | Floats) -> Floats:
        return ((values - m) / self._scale).clip(-1e100, 1e100)

    def _terms(self, m: float) -> Floats:
        """A lower bound on the logarithm of each bet's wealth, times its shape's share."""
        if m not in self._known:
            (values, counts), wide = self._points, self._wide
            left = self._bets.left[: self._used]
            terms = self._paid(self._z(values, m), counts, left, self._at_cap)
            if len(wide):
                variance = self._z(wide.means, wide.mins) * self._z(wide.maxs, wide.means)
                terms -= self._sag(self._z(wide.mins, m), self._z(wide.maxs, m), variance, wide)
            self._known[m] = terms
        return self._known[m]

    def _paid(self, z: Floats, counts: Floats, left: Floats, paid_left: Floats) -> Floats:
        """The terms for ascending z, of which those below `left` each add `paid_left`."""
        used = self._used
        logs = self._bets.excess(z, used)
        np.minimum(logs, self._bets.ceilings[:used, :, -1:], out=logs)
        np.log1p(logs, out=logs)
        logs *= counts
        sums = np.zeros((used, len(_DIPS), len(z) + 1))
        logs.cumsum(axis=2, out=sums[..., 1:])
        ranks = np.append(0, counts.cumsum())
        first, last = z.searchsorted(left), z.searchsorted(self._bets.right[:used])
        between = np.take_along_axis(sums, last, 2) - np.take_along_axis(sums, first, 2)
        outside = paid_left * ranks[first] + self._at_cap * (ranks[-1] - ranks[last])
        terms: Floats = self._start + between + outside
        return terms

    def _sag(self, low: Floats, high: Floats, variance: Floats | float, rows: Buckets) -> Floats:
        """How far the sums can lie below their chords, if each row's z stays in [low, high].

        `variance` is that of the two-point law on the chord's ends. The convex q is below its chord
        by some D at most, and min(log, cap) is concave, so a bet is below its own by D / min q.
        """
        bets, used, p = self._bets, self._used, self._bets.p
        gaps = 2 ** (2 - p) * variance ** (p / 2)
        if p < 2:
            nearest = np.maximum(np.maximum(low, -high), 1e-50)
            gaps = np.minimum(gaps, p * (p - 1) / 2 * nearest ** (p - 2) * variance)
        z = np.minimum(np.maximum(bets.lowest[:used, :, None], low), high)
        shapes = bets.shapes[:used, :, None]
        least = 1 + bets.stakes[:used, None, None] * z + shapes * np.abs(z) ** p
        # Nor can it sag by more than the way from the highest cap down to min q.
        room = np.maximum(bets.ceilings[:used, :, -1:] - least, 0)
        sag: Floats = (np.minimum(shapes * gaps, room) / least) @ rows.counts
        return sag[..., None]


def _over_shapes(terms: Floats) -> Floats:
    """Each arm mixes its own shapes."""
    top = terms.max(axis=1)
    sums: Floats = top + np.log(np.exp(terms - top[:, None]).sum(axis=1))
    return sums
