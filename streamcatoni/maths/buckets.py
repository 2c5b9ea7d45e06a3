"""A sample summarised as buckets of (count, mean, min, max)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats
from streamcatoni.maths.root import midpoint


@dataclass(frozen=True, eq=False)
class Buckets:
    """A partition of a sample, in ascending order of mean. Buckets may overlap.

    Every bound computed from buckets holds for all samples that they could have come from.
    """

    counts: Floats
    means: Floats
    mins: Floats
    maxs: Floats

    @classmethod
    def exact(cls, values: Floats) -> Buckets:
        """One bucket for each distinct value, so that nothing is lost."""
        points, counts = np.unique(values, return_counts=True)
        return cls.points(points, counts.astype(np.float64))

    @classmethod
    def points(cls, values: Floats, counts: Floats) -> Buckets:
        """Ascending values, each seen `counts` times."""
        return cls(counts, values, values, values)

    @classmethod
    def pooled(cls, parts: Sequence[Buckets]) -> Buckets:
        """All the buckets of several samples, side by side."""
        if len(parts) == 1:
            return parts[0]
        columns = np.concatenate([part.columns for part in parts], axis=1)
        return cls(*columns[:, columns[1].argsort(kind="stable")])

    @property
    def columns(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.counts, self.means, self.mins, self.maxs

    @cached_property
    def n(self) -> int:
        return round(float(self.counts.sum()))

    @cached_property
    def mean(self) -> float:
        """The plain mean; 0.0 when empty."""
        if not len(self):
            return 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            mean = (self.counts * self.means).sum() / self.counts.sum()
            if not np.isfinite(mean):
                mean = (self.counts / self.counts.sum() * self.means).sum()
        return float(min(max(mean, self.means[0]), self.means[-1]))

    @cached_property
    def median(self) -> float:
        """The median, with every value at its bucket's mean; 0.0 when empty."""
        return weighted_median(self.means, self.counts) if len(self) else 0.0

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Buckets:
        return Buckets(*(column[rows] for column in self.columns))

    def negated(self) -> Buckets:
        """The summary of the negated sample."""
        return Buckets(self.counts[::-1], -self.means[::-1], -self.maxs[::-1], -self.mins[::-1])

    def clipped(self, low: float, high: float) -> Buckets:
        """The summary of the clipped sample. No bucket may reach across `low` or `high`."""
        return Buckets(self.counts, *(column.clip(low, high) for column in self.columns[1:]))

    def trimmed(self, bottom: int, top: int) -> Buckets:
        """Without that many points at each end; a bucket that is cut keeps its mean."""
        ranks = self.counts.cumsum().clip(bottom, self.n - top)
        counts = np.diff(ranks, prepend=bottom)
        return Buckets(counts, self.means, self.mins, self.maxs)[counts > 0]


def weighted_median(values: Floats, counts: Floats) -> float:
    """The median of ascending values. Negating the values negates it."""
    ranks = counts.cumsum()
    half = ranks[-1] / 2
    left, right = values[ranks.searchsorted(half)], values[ranks.searchsorted(half, "right")]
    return midpoint(float(left), float(right))


def largest(values: Floats, counts: Floats, k: int) -> tuple[Floats, Floats]:
    """The `k` largest points, descending, as values and counts."""
    order = values.argsort(kind="stable")[::-1]
    taken = np.diff(np.minimum(counts[order].cumsum(), k), prepend=0)
    return values[order[taken > 0]], taken[taken > 0]
