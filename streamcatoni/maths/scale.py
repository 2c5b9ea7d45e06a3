"""Scales estimated from the data. They carry no guarantee."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from streamcatoni.maths.buckets import Buckets, largest

_LARGEST = 1.7e308


class Spread:
    """The distances of ascending values from a centre, so that mostly constant data have a scale.

    Attributes
    ----------
    count
        How many points differ from the centre.
    """

    __slots__ = ("_centre", "_counts", "_values", "count")

    def __init__(self, values: Sequence[float], counts: Sequence[float], centre: float) -> None:
        self._values, self._counts, self._centre = values, counts, centre
        self.count = beyond(values, counts, centre, 0.0)

    def suspects(self, forged: float) -> float:
        """How many of the farthest points should not set a scale, if `forged` may be corrupt."""
        return min(10 + max(0.06 * self.count, 2 * forged), max(self.count / 2, 1.5))

    def reach(self, z: float) -> tuple[float, float]:
        """The τ with Σ min(d²/τ², 1) = z, and the number of points beyond it. Needs 0 < z < count.

        Fewer than z points can be capped, so that many cannot move τ far, however large they are.
        """
        values, counts, centre = self._values, self._counts, self._centre
        left, right, capped = 0, len(values) - 1, 0.0
        farthest = []
        while True:
            below, above = centre - values[left], values[right] - centre
            unit, count = (below, counts[left]) if below > above else (above, counts[right])
            if capped + count >= z:
                break
            farthest.append((unit, count))
            capped += count
            left, right = (left + 1, right) if below > above else (left, right - 1)
        if unit > _LARGEST:
            return _LARGEST, capped
        squares = 0.0
        for row in range(left, right + 1):
            ratio = (values[row] - centre) / unit
            squares += counts[row] * ratio * ratio
        while True:
            tau = math.sqrt(squares / (z - capped))
            if not farthest or (ratio := farthest[-1][0] / unit) >= tau:
                return min(tau * unit, _LARGEST), capped
            count = farthest.pop()[1]
            capped -= count
            squares += count * ratio * ratio


def beyond(values: Sequence[float], counts: Sequence[float], centre: float, reach: float) -> float:
    """How many of the ascending values are more than `reach` from `centre`."""
    near = between(values, centre - reach, centre + reach)
    return sum(counts[: near.start]) + sum(counts[near.stop :])


def between(values: Sequence[float], low: float, high: float) -> slice:
    """The rows of ascending values from `low` to `high`."""
    return slice(bisect_left(values, low), bisect_right(values, high))


def estimated_scale(sample: Buckets, k: int) -> float | None:
    """A cautious standard deviation that k corrupt points cannot carry off, given enough data."""
    spread = Spread(sample.means.tolist(), sample.counts.tolist(), sample.median)
    z = 10 + 2 * k
    if spread.count <= 2 * z:
        return None
    tau, beyond = spread.reach(z)
    capped, deeper = beyond / z, z + 30
    if spread.count > 2 * deeper:
        # A heavy tail whose largest values have not come yet still shows further in.
        capped = max(capped, min(0.2, spread.reach(deeper)[1] / deeper))
    # The two factors pay for the tail that was capped and for a short sample.
    scale = tau * math.sqrt(z / sample.n * (1 + 100 / spread.count)) / (1 - capped) ** 2
    return scale if 0 < scale < math.inf else None


@np.errstate(over="ignore", invalid="ignore")
def seen_scale(sample: Buckets, p: float, k: int) -> float:
    """The sample's (E|X - μ|^p)^(1/p), without up to k values that lie far beyond all others."""
    distances = np.abs(sample.means - sample.median)
    kept = sample[distances <= 10 * largest(distances, sample.counts, k + 1)[0][-1]]
    return float(np.average(np.abs(kept.means - kept.mean) ** p, weights=kept.counts) ** (1 / p))


def rounded_up(value: float) -> float:
    """To two significant digits."""
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{math.ceil(value / 10.0**exponent)}e{exponent}")
