"""Bets that the values spread further than a stated σ and contamination allow.

With z = (x - m)/σ, a value pays min(1 + b (|z|^p - 1), 1 + bt) / (1 + εbt). At m = μ a clean value
pays at most 1 on average before the division, and a forgery at most the cap, so a mixture of the
products is a supermartingale. Its least value over all m is no larger.
"""

import math

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets

_STAKES: Floats = 2.0 ** -np.arange(1.0, 9.0)[:, None]
_CAPS: Floats = np.array([3.0, 8.0, 24.0, 100.0])
_AT_CAP: Floats = np.log1p(_STAKES * _CAPS)
# The mean is within about σ of the median. The cells' edges, in units of σ from there.
_REACH, _CELLS, _ROUNDS = 4.0, 12, 5


class Doubt:
    """The mixture's wealth on a sample of at least one value.

    Parameters
    ----------
    strong
        Whether an adversary chose the values to replace. Each may have been the lowest payer.
    """

    @np.errstate(over="ignore")
    def __init__(self, sample: Buckets, scale: float, p: float, rate: float, strong: bool) -> None:
        self._sample, self._scale, self._p = sample, scale, p
        self._offsets = self._from_median(sample.means)
        fee = rate * (_AT_CAP - np.log1p(-_STAKES)) if strong else np.log1p(rate * _STAKES * _CAPS)
        self._fees = float(sample.counts.sum()) * fee

    def seen(self, level: float) -> bool:
        """Whether a search finds no mean at which the wealth is below `level`. It errs to True."""

        def at(m: float) -> tuple[float, float]:
            return self._log_wealth(np.abs(self._offsets - m)), m

        near = self._sample.counts * (np.abs(self._offsets) <= 2 * _REACH)
        least, step = at(float(near @ self._offsets) / max(float(near.sum()), 1.0)), 0.5
        while least[0] >= math.log(level) and step > 0.002:
            least, step = min(least, at(least[1] - step), at(least[1] + step)), step / 2
        return least[0] >= math.log(level)

    @np.errstate(over="ignore")
    def proved(self, level: float) -> bool:
        """Whether the wealth is at `level` for every mean, and whatever the buckets hold."""
        mins, maxs = self._from_median(self._sample.mins), self._from_median(self._sample.maxs)

        def passes(left: float, right: float) -> bool:
            nearest = np.maximum(mins - right, left - maxs).clip(0)
            return self._log_wealth(nearest) >= math.log(level)

        if not (passes(-math.inf, -_REACH) and passes(_REACH, math.inf)):
            return False
        left, right = -_REACH, _REACH
        for _ in range(_ROUNDS):
            edges = np.linspace(left, right, _CELLS + 1).tolist()
            failed = [i for i in range(_CELLS) if not passes(edges[i], edges[i + 1])]
            if not failed or failed[-1] - failed[0] == _CELLS - 1:
                break
            left, right = edges[failed[0]], edges[failed[-1] + 1]
        return not failed

    def _from_median(self, values: Floats) -> Floats:
        return ((values - self._sample.median) / self._scale).clip(-1e100, 1e100)

    def _log_wealth(self, distances: Floats) -> float:
        counts, excess = self._sample.counts, distances**self._p - 1
        within = (excess < _CAPS[:, None]) * counts
        sums = np.log1p(_STAKES * excess) @ within.T - self._fees
        sums += _AT_CAP * (counts.sum() - within.sum(axis=1))
        top = float(sums.max())
        return top + math.log(np.exp(sums - top).mean())
