"""Fold values and buckets into a bounded number of buckets.

The cells are fine near the median and widen with the distance from it. Each is a dyadic interval
[j 2^e, (j + 1) 2^e), so the cells of any two grids are nested or disjoint: moving the centre, or
merging buffers centred elsewhere, never smears a bucket over its neighbours.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats
from streamcatoni.maths.buckets import Buckets, weighted_median

MAX_BUCKETS = 1500
# A cell with more than this share of the points holds a cluster that the grid does not resolve.
_CROWDED = 1 / 24
_PROBES = (np.arange(128) + 0.5) / 128


class _Grid:
    """Rings around a centre. Each has cells twice as wide as those of the ring inside it."""

    def __init__(self, cells: int) -> None:
        self.shift = cells.bit_length() - 2
        rings = [(ring, cells) for ring in range(12)]
        rings += [(self.shift + 10 + ring, 8) for ring in range(11)]
        rings += [(self.shift + 23 + ring, 2) for ring in range(12)]
        steps = [
            (ring, j)
            for ring, reach in rings
            for j in range(-reach, reach + 1)
            if ring == 0 or abs(j) >= reach // 2 - 2
        ]
        steps += [(self.shift + ring, j) for ring in range(48, 2100, 32) for j in (-1, 1)]
        self.rings = np.array([ring for ring, _ in steps], dtype=np.int32)
        self.steps = np.array([j for _, j in steps], dtype=np.float64)

    def edges(self, sample: Buckets) -> Floats:
        """Edges around the median, scaled by the median of the deviations that are not zero."""
        deviations = np.abs(sample.means / 2 - sample.median / 2)
        order = deviations.argsort()[np.count_nonzero(deviations == 0) :]
        if not len(order):
            return np.array([sample.median])
        exponent = math.frexp(weighted_median(deviations[order], sample.counts[order]))[1]
        exponents = self.rings + np.int32(exponent - self.shift)
        middle = 2 * np.rint(np.ldexp(sample.median, -1 - exponents))
        edges: Floats = np.ldexp(middle + self.steps, exponents)
        return edges[np.isfinite(edges)]


_FINE, _COARSE = _Grid(64), _Grid(16)


@np.errstate(over="ignore", invalid="ignore")
def fold(parts: Sequence[Buckets], values: Floats, cuts: Sequence[float] = ()) -> Buckets:
    """Summarise `parts` and `values` together. No new bucket reaches across any of `cuts`."""
    values = np.sort(values)
    parts = [part for part in parts if len(part)]
    if not parts and not len(values):
        return Buckets.exact(values)
    probe = Buckets.pooled([*parts, _probe(values)] if len(values) else parts)
    fixed = np.array([0.0, *cuts])
    lines = [_FINE.edges(probe)]
    edges = _edges(fixed, *lines)

    if len(values):
        fresh = _cut(values, edges)
        if crowd := _crowded(fresh):
            inside = values[values.searchsorted(crowd[0]) : values.searchsorted(crowd[1], "right")]
            lines.append(_COARSE.edges(_probe(inside)))
            edges = _edges(fixed, *lines)
            fresh = _cut(values, edges)
        parts.append(fresh)

    merged = pool = Buckets.pooled(parts)
    if len(parts) > 1:
        merged = _merge(pool, edges)
        if crowd := _crowded(merged):
            lines.append(_COARSE.edges(pool[(pool.mins >= crowd[0]) & (pool.maxs <= crowd[1])]))
            merged = _merge(pool, _edges(fixed, *lines))
    if len(merged) > MAX_BUCKETS:
        kept = np.unique(np.concatenate(lines))
        kept = kept[np.abs(kept - probe.median).argsort()]
        while len(merged) > MAX_BUCKETS:
            kept = kept[: len(kept) * 7 // 8]
            merged = _merge(merged, _edges(fixed, kept))
    return merged


@np.errstate(over="ignore")
def coarsened(sample: Buckets, scale: float, p: float) -> Buckets:
    """The sample in buckets no finer than bets under a stated moment need."""
    if len(sample) <= 64:
        return sample
    lines = sample.median + scale * _coarse_lines(p)
    inside = (sample.mins.min() <= lines) & (lines <= sample.maxs.max())
    return _merge(sample, _edges(np.zeros(1), lines[inside]))


@lru_cache(maxsize=64)
def _coarse_lines(p: float) -> Floats:
    """In units of σ, out to half a million. Cells this wide cost a few thousandths of a fee."""
    width = 0.007 ** (1 / p)
    lines: Floats = np.sinh(width * (np.arange(-round(14 / width), round(14 / width)) + 0.5))
    return lines


def _probe(values: Floats) -> Buckets:
    """A few hundred weighted points that stand for sorted values.

    Ties with the median count as one point, or 99% zeros would hide the rest.
    """
    n = len(values)
    middle = float(values[(n - 1) // 2] / 2 + values[n // 2] / 2)
    below, above = int(values.searchsorted(middle)), n - int(values.searchsorted(middle, "right"))
    lower, upper = (_PROBES * below).astype(np.intp), n - 1 - (_PROBES * above).astype(np.intp)
    points = np.concatenate([values[lower], [middle], values[upper[::-1]]])
    size = len(_PROBES)
    counts = np.repeat([below / size, n - below - above, above / size], [size, 1, size])
    return Buckets.points(points[counts > 0], counts[counts > 0])


def _edges(fixed: Floats, *lines: Floats) -> Floats:
    """Where each cell starts. A value on a line goes away from zero, so negation is a mirror."""
    edges = np.concatenate([fixed, *lines])
    edges = np.where(edges > 0, edges, np.nextafter(edges, np.inf))
    return np.unique(np.concatenate([edges, [0.0]]))


def _cut(values: Floats, edges: Floats) -> Buckets:
    ranks = np.concatenate([[0], values.searchsorted(edges), [len(values)]])
    filled = ranks[1:] > ranks[:-1]
    starts, ends = ranks[:-1][filled], ranks[1:][filled]
    counts = (ends - starts).astype(np.float64)
    means = np.add.reduceat(values, starts) / counts
    if not (finite := np.isfinite(means)).all():
        means = np.where(
            finite, means, np.add.reduceat(values * 2.0**-64, starts) / counts * 2.0**64
        )
    mins, maxs = values[starts], values[ends - 1]
    return Buckets(counts, np.minimum(np.maximum(means, mins), maxs), mins, maxs)


def _merge(pool: Buckets, edges: Floats) -> Buckets:
    """Join the buckets that span the same cells, so that a wide one cannot spoil narrow ones."""
    keys = edges.searchsorted(pool.mins, "right") << 16 | edges.searchsorted(pool.maxs, "right")
    order = keys.argsort(kind="stable")
    keys, pool = keys[order], pool[order]
    first: NDArray[np.bool_] = np.concatenate([[True], keys[1:] != keys[:-1]])
    starts, group = first.nonzero()[0], first.cumsum() - 1
    counts = np.add.reduceat(pool.counts, starts)
    mins, maxs = np.minimum.reduceat(pool.mins, starts), np.maximum.reduceat(pool.maxs, starts)
    # Offsets from one member keep their precision far from zero. Zero is always an edge, so they
    # cannot overflow.
    origins = pool.means[starts]
    offsets = (pool.means - origins[group]) * (pool.counts / counts[group])
    means = np.minimum(np.maximum(origins + np.add.reduceat(offsets, starts), mins), maxs)
    return Buckets(counts, means, mins, maxs)[means.argsort(kind="stable")]


def _crowded(buckets: Buckets) -> tuple[float, float] | None:
    """The extent of the fullest bucket with more than one value, if it is too full."""
    mass = buckets.counts * (buckets.maxs > buckets.mins)
    fullest = mass.argmax()
    if mass[fullest] <= max(32, _CROWDED * mass.sum()):
        return None
    return float(buckets.mins[fullest]), float(buckets.maxs[fullest])
