"""The automatic cap, and what lies beyond a cap."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.maths.buckets import Buckets

# No automatic range is wider, or narrower than its inverse, so that squares stay finite.
_FARTHEST = 1e150
# With a stated scale, the range stays within this many of it from the median.
WIDEST = 30.0
# A value this many ranges outside stated bounds is no tail of what they cap.
_FAR_OUTSIDE = 100
# Other arms have next to none of some values if their share is this many times smaller.
_NEXT_TO_NONE = 5
_MARGINS = 20
# An automatic range leaves out at least this many times the values that may be forged.
LEFT_OUT = 1.5


def automatic_range(samples: Iterable[Buckets], contamination: float) -> Pair:
    """A range that leaves somewhat more of each sample beyond each end than may be forged."""

    def beyond(n: int) -> int:
        forged = contamination * n
        return math.floor(LEFT_OUT * forged + 2 * math.sqrt(forged)) + min(3, n // 25)

    return _widest(_inner(sample, beyond(sample.n)) for sample in samples if sample.n)


def range_to_bet_on(samples: Sequence[Buckets], contamination: float, margin: float) -> Pair:
    """The automatic range, unless that leaves nothing to compare.

    Conversions keep their own range. Values that are all but constant get one of a few margins, or
    equal arms could never be shown to be within one. If they are all 0 or all 1, the other may be
    yet to come, so that range holds both.
    """
    low, high = automatic_range(samples, contamination)
    if low < high:
        return low, high
    if (rate := is_rate(samples)) and wider_range(samples, 0.0) == (0, 1):
        return 0.0, 1.0
    width = margin * min(_MARGINS, 0.25 / contamination if contamination else _MARGINS)
    if rate and width:
        return (min(0.0, 1 - width), 1.0) if low else (0.0, max(1.0, width))
    low -= width / 2 if wider_range(samples, 0.0)[0] < low else 0.0
    return low, low + width


def is_rate(samples: Sequence[Buckets]) -> bool:
    """Whether there are values, and every one is 0 or 1."""
    values = np.concatenate([end for sample in samples for end in (sample.mins, sample.maxs)])
    return bool(len(values) and ((values == 0) | (values == 1)).all())


def wider_range(samples: Iterable[Buckets], contamination: float) -> Pair:
    """A range that leaves hardly more beyond it than may be forged."""

    def beyond(n: int) -> int:
        forged = contamination * n
        return math.floor(forged + math.sqrt(forged) * min(max(math.sqrt(forged) / 2, 1.5), 3))

    return _widest(_inner(sample, beyond(sample.n)) for sample in samples if sample.n)


def _inner(sample: Buckets, beyond: int) -> Pair:
    beyond, ranks = min(beyond, (sample.n - 1) // 2), sample.counts.cumsum()
    low, high = sample.means[ranks.searchsorted([beyond + 0.5, sample.n - beyond - 0.5])]
    return float(low), float(high)


def _widest(ranges: Iterable[Pair]) -> Pair:
    ends = np.clip([*ranges] or [(0.0, 0.0)], -_FARTHEST, _FARTHEST)
    low, high = float(ends[:, 0].min()), float(ends[:, 1].max())
    return low, high if high - low > 1 / _FARTHEST else low


def capped_moments(sample: Buckets, low: float, high: float) -> Pair:
    """The mean and the standard deviation of a sample clipped to a range."""
    if not sample.n or low == high:
        return low, 0.0
    heights = (sample.means.clip(low, high) - low) / (high - low)
    mean = float(sample.counts @ heights) / sample.n
    variance = float(sample.counts @ (heights - mean) ** 2) / sample.n
    return low + (high - low) * mean, (high - low) * math.sqrt(variance)


def outside(sample: Buckets, low: float, high: float) -> Buckets:
    """The values beyond a range."""
    return sample[(sample.means < low) | (sample.means > high)]


class FarOutside(NamedTuple):
    """How many values are far below and far above stated bounds, and how many just outside."""

    below: int
    above: int
    near: int

    @classmethod
    def of(
        cls, sample: Buckets, bounds: Pair, others: Iterable[Buckets], ranges: float
    ) -> "FarOutside":
        """Only so many `ranges` are far, if most values outside are that far and in this arm alone.

        A tail thins out, and one that is lumpy, like a price list, is so in the `others` too.
        """
        (low, high), clipped = bounds, outside(sample, *bounds)
        reach = ranges * (high - low)
        own = outside(clipped, low - reach, high + reach).n
        if 2 * own <= clipped.n or any(
            _NEXT_TO_NONE * outside(other, low - reach, high + reach).n * sample.n > own * other.n
            for other in others
        ):
            reach = _FAR_OUTSIDE * (high - low)
        below = clipped[clipped.means < low - reach].n
        above = clipped[clipped.means > high + reach].n
        return cls(below, above, clipped.n - below - above)


class Excess(NamedTuple):
    """What a cap hides at the top of a sample.

    Attributes
    ----------
    mean, share
        The excess of the values above a line: for each value, and as a share of all magnitudes.
    n
        How many they are.
    typical
        The size of that excess at which most of its total lies.
    """

    mean: float
    share: float
    n: int
    typical: float

    @classmethod
    def of(cls, sample: Buckets, cap: float, least: float = 0.0) -> "Excess":
        """Only values that exceed the cap by more than `least` count."""
        values = sample.means.clip(-_FARTHEST, _FARTHEST)
        counts, excess = sample.counts * (values - cap > least), values - cap
        if not (total := float(counts @ excess)):
            return cls(0.0, 0.0, 0, 0.0)
        share = total / max(float(sample.counts @ np.abs(values)), total)
        return cls(
            total / sample.n, share, round(counts.sum()), float((counts * excess / total) @ excess)
        )


def plain_lead(a: Buckets, b: Buckets, low: float, high: float) -> Pair:
    """The difference of two samples' means when clipped to a range, and its standard error."""
    (mean_a, spread_a), (mean_b, spread_b) = (capped_moments(s, low, high) for s in (a, b))
    return mean_a - mean_b, math.hypot(spread_a / math.sqrt(a.n), spread_b / math.sqrt(b.n))
