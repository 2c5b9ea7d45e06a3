"""Bets that the values spread further than a stated σ and contamination allow.

With z = (x - m)/σ, a value pays min(1 + b (|z|^p - 1), 1 + bt) / (1 + εbt). At m = μ a clean value
pays at most 1 on average before the division, and a forgery at most the cap, so a mixture of the
products is a supermartingale. Its least value over all m is no larger.
"""

import math
from functools import cached_property

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.folding import coarsened

# Arrays are indexed by cell of m, stake, cap and bucket.
_STAKES: Floats = 2.0 ** -np.arange(1.0, 9.0)[:, None]
_CAPS: Floats = np.array([3.0, 8.0, 24.0, 100.0])
_AT_CAP: Floats = np.log1p(_STAKES * _CAPS)
# The mean is within about σ of the median. The search covers this many σ to either side.
_REACH, _CELLS, _ROUNDS = 4.0, 8, 6


class Doubt:
    """The mixture's wealth on a sample of at least one value.

    Parameters
    ----------
    strong
        Whether an adversary chose the values to replace. Each may have been the lowest payer.
    """

    def __init__(self, sample: Buckets, scale: float, p: float, rate: float, strong: bool) -> None:
        self._sample, self._scale, self._p = sample, scale, p
        fee = rate * (_AT_CAP - np.log1p(-_STAKES)) if strong else np.log1p(rate * _STAKES * _CAPS)
        self._fees = float(sample.counts.sum()) * fee

    def seen(self, level: float) -> bool:
        """Whether a search finds no mean at which the wealth is below `level`."""
        counts, z = self._sample.counts, self._z(self._sample.means)
        near = counts * (np.abs(z) <= 2 * _REACH)
        centre = float(near @ z) / max(float(near.sum()), 1.0)
        # log(1 + x) ≤ x settles most samples that keep to the bound, with no logarithm.
        excess = np.minimum(np.abs(z - centre) ** self._p - 1, _CAPS[:, None]) @ counts
        if _log_mean(_STAKES * excess - self._fees) < math.log(level):
            return False
        for reach in (0.0, 1.0, 0.25, 0.06, 0.015):
            means = centre + reach * np.linspace(-1, 1, _CELLS + 1 if reach else 1)
            wealth = self._least(means, 0.0)
            if wealth.min() < math.log(level):
                return False
            centre = means[wealth.argmin()]
        return True

    def proved(self, level: float) -> bool:
        """Whether the wealth is at `level` for every mean, and whatever the buckets hold."""
        counts, _, mins, maxs = self._summary
        beyond = np.array([mins + _REACH, _REACH - maxs]).clip(0) ** self._p
        if _log_mean(_payoffs(beyond) @ counts - self._fees).min() < math.log(level):
            return False
        left, right = -_REACH, _REACH
        for _ in range(_ROUNDS):
            half = (right - left) / _CELLS / 2
            middles = np.linspace(left + half, right - half, _CELLS)
            failed = middles[self._least(middles, half) < math.log(level)]
            if not len(failed) or failed[-1] - failed[0] > right - left - 3 * half:
                break
            left, right = failed[0] - half, failed[-1] + half
        return not len(failed)

    @np.errstate(over="ignore")
    def _z(self, values: Floats) -> Floats:
        return ((values - self._sample.median) / self._scale).clip(-1e100, 1e100)

    @cached_property
    def _summary(self) -> tuple[Floats, Floats, Floats, Floats]:
        few = coarsened(self._sample, self._scale, self._p)
        return few.counts, self._z(few.means), self._z(few.mins), self._z(few.maxs)

    def _least(self, middles: Floats, half: float) -> Floats:
        """A lower bound on the wealth's logarithm, for m within `half` of each of these middles.

        A payoff rises with y = |z|^p and is concave in it, so it is above its chord over the y that
        a bucket can have. And y is convex in z, so it is above its tangent at the bucket's mean.
        """
        p, (counts, *places) = self._p, self._summary
        means, mins, maxs = (z - middles[:, None] for z in places)
        low = np.maximum(mins - half, -half - maxs).clip(0) ** p
        high = (np.maximum(maxs, -mins) + half) ** p
        at_low = _payoffs(low)
        slopes = (_payoffs(high) - at_low) / np.maximum(high - low, 1e-300)[:, None, None]
        rise = (np.abs(means) ** p - low) * counts
        tilt = p * np.copysign(np.abs(means) ** (p - 1), means) * counts
        gain, lean = (np.einsum("mscb,mb->msc", slopes, each) for each in (rise, tilt))
        return _log_mean(at_low @ counts + gain - half * np.abs(lean) - self._fees)


def _payoffs(powers: Floats) -> Floats:
    """The logarithm of what each |z|^p pays, before the fee."""
    logs = np.log1p(_STAKES * (powers[:, None] - 1))
    return np.minimum(logs[:, :, None], _AT_CAP[..., None])


def _log_mean(sums: Floats) -> Floats:
    """Over stakes and caps."""
    top = sums.max(axis=(-2, -1))
    mean: Floats = top + np.log(np.exp(sums - top[..., None, None]).mean(axis=(-2, -1)))
    return mean
