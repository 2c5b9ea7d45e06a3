"""The exponentially weighted Catoni mean."""

import math
import statistics
from collections.abc import Iterator
from math import log1p
from typing import Any

from river.stats.base import Univariate

from streamcatoni.checks import number
from streamcatoni.estimators.pickling import VersionedPickle
from streamcatoni.maths.influence import influence

# The first values are kept, as each may show that an earlier one was a spike.
_FIRST = 9
# The spread and the share of far values follow about the inverse of this many values.
_SLOW = 0.04
# Far values are no spikes once they are this share of the latest: the spread has grown.
_COMMON = 0.1
# Distances are limited to this, so that sums of a few do not overflow.
_HUGE = 1e305
_FLAT = influence(2.0).A


class EWCatoniMean(Univariate[float], VersionedPickle):
    """Exponentially weighted mean that spikes do not move, in place of `stats.EWMean`.

    A value pulls on the mean through Catoni's ψ, which is nearly linear within several usual
    distances of it. Beyond that fence a value pulls the less the farther it is, and a run of them
    on one side is a jump, to which the mean goes at once. Memory is constant.

    Parameters
    ----------
    fading_factor
        The weight of the latest value, as for `stats.EWMean`. A jump is followed after 3 values at
        0.12 or more, and after up to 6 at less.

    Attributes
    ----------
    n
        The number of values seen.
    set_aside
        How many of them were beyond the fence, and no part of a jump.

    Examples
    --------
    >>> stat = EWCatoniMean(fading_factor=0.2)
    >>> for x in [10, 11, 9] * 10 + [1e9]:
    ...     stat.update(x)
    >>> round(stat.get()), stat.set_aside
    (10, 1)
    >>> for x in [10, 50, 51, 49]:
    ...     stat.update(x)
    >>> round(stat.get())
    50
    """

    _learnt = (
        *("n", "set_aside", "_mean", "_spread", "_rate", "_last"),
        *("_first", "_run", "_far_share", "_far_at"),
    )

    def __init__(self, fading_factor: float = 0.5) -> None:
        self.fading_factor = rate = number("fading_factor", fading_factor, above=0, at_most=1)
        # Catoni's scale: it grows as the root of the number of values that count, so that the bias
        # on a long tail shrinks as the noise does.
        self._width = max(8.0, 1.4 / math.sqrt(rate))
        self._jump = max(3, round(min(0.4 / rate, 6)))
        self.n = self.set_aside = self._far_at = 0
        # `_spread` is the usual distance from the mean, and `_rate` the weight of the next value.
        self._mean = self._spread = self._last = self._far_share = 0.0
        self._rate = rate
        self._first: list[float] = []
        self._run: list[float] = []

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"fading_factor": 0.01}

    @property
    def name(self) -> str:
        return f"{super().name}_{self.fading_factor}"

    def get(self) -> float:
        """The mean; 0.0 when empty."""
        return self._mean

    def update(self, x: float) -> None:
        """Add one finite value."""
        # x - x is 0 for finite floats only.
        if type(x) is not float or x - x:
            x = number("x", x)
        self.n += 1
        distance, fence = x - self._mean, self._width * self._spread
        size = distance if distance > 0.0 else -distance
        if not size < fence or self._first:
            self._take_unusual(x)
            return
        if self._run:
            self._run.clear()
        # ψ at p = 2, written out: a call would take a third of the time.
        u, rate = size / fence, self._rate
        step = rate * fence * log1p(u * (0.5 * u - 1.0))
        self._mean += -step if distance > 0.0 else step
        if rate > self.fading_factor:
            self._rate = max(rate / (1.0 + rate), self.fading_factor)
        # Repeats say nothing of the spread: that of mostly zero values is the size of the others.
        if x != self._last and size < _HUGE:
            self._last = x
            self._spread += _SLOW * (size - self._spread)

    def _take_unusual(self, x: float) -> None:
        if self.n <= _FIRST:
            self._first.append(x)
            self._begin()
            return
        distance = min(max(x - self._mean, -_HUGE), _HUGE)
        if not self._spread:
            # After nothing but zeros, there is no size to judge a value by.
            self._mean += self._rate * distance
            self._spread = min(abs(distance), _HUGE / self._width)
            return
        run, fence = self._run, self._width * self._spread
        if run and (run[-1] > self._mean) != (distance > 0):
            run.clear()
        run.append(x)
        self.set_aside += 1
        if len(run) == self._jump:
            self.set_aside -= len(run)
            self._mean, self._far_share = statistics.median_low(run), 0.0
            self._rate = max(1 / len(run), self.fading_factor)
            run.clear()
            return
        # Each further value of a run is likelier to be true, and pulls harder.
        self._mean += self._rate * distance * min(_FLAT * (len(run) * fence / distance) ** 2, 1.0)
        self._far_share = self._far_share * (1 - _SLOW) ** (self.n - self._far_at) + _SLOW
        self._far_at = self.n
        if self._far_share > _COMMON and len(run) == 1:
            self._spread = min(2 * self._spread, _HUGE / self._width)

    def _begin(self) -> None:
        """Start from the first values, less those that are far from their median."""
        first = self._first
        median = statistics.median_low(first)
        distances = [min(abs(x - median), _HUGE / self._width) for x in first]
        # A lone departure from a constant cannot vouch for its own size.
        differing = [distance for distance in distances if distance]
        spread = statistics.median_low(differing) if len(differing) > 1 else abs(median)
        spread = min(spread, _HUGE / self._width) or max(distances)
        kept = [x for x, d in zip(first, distances, strict=True) if d <= 2 * self._width * spread]
        for count, x in enumerate(kept, 1):
            rate = max(1 / count, self.fading_factor)
            self._mean = (1 - rate) * self._mean + rate * x
        self._rate = max(1 / (len(kept) + 1), self.fading_factor)
        self._spread, self._last, self.set_aside = 2 * spread, first[-1], len(first) - len(kept)
        if self.n >= _FIRST:
            first.clear()
