"""Catoni's estimate: the θ at which Σ ψ(α (x - θ)) is zero."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.influence import Influence, influence

# Temporaries of this many values stay in the processor's cache.
_CHUNK = 16384
# Below this many values a plain loop beats NumPy's fixed cost.
_SHORT = 48

Score = Callable[[float], tuple[float, float]]


def catoni_root(
    values: Floats, alpha: float, p: float = 2.0, counts: Floats | None = None
) -> float:
    """The root for at least one finite value, in any order, each seen `counts` times.

    Where the roots fill an interval, its midpoint.

    Examples
    --------
    >>> round(catoni_root(np.array([0.0, 0.0, 0.0, 50.0]), alpha=1.0), 6)
    0.233579
    """
    psi = influence(p)
    if counts is not None:
        order = np.argsort(values)
        return sorted_root(values[order].tolist(), counts[order].tolist(), alpha, psi)[0]
    score = _array_score(values, None, alpha, psi)
    if len(values) > 4 * _CHUNK:
        # A thinned sample's root starts Newton's method close by, which spares the selection of
        # the median. A root where the sum has a slope is the only one.
        start = catoni_root(np.ascontiguousarray(values[::61]), alpha, p)
        reach = psi.knee / alpha
        root, slope = _newton(score, start, start - reach, start + reach, alpha)
        if slope > 1 and abs(root - start) < reach / 2:
            return root
    ranked = np.sort(values)
    left, right = ranked.item((len(values) - 1) // 2), ranked.item(len(values) // 2)
    return _solve(score, left, right, alpha, psi)[0]


def sorted_root(
    values: Sequence[float], counts: Sequence[float], alpha: float, psi: Influence
) -> tuple[float, float]:
    """The root for ascending values with their counts, and Σ ψ' there."""
    if len(values) > _SHORT:
        score = _array_score(np.array(values), np.array(counts), alpha, psi)
    else:

        def score(theta: float) -> tuple[float, float]:
            total = slope = 0.0
            scalar = psi.scalar
            for x, count in zip(values, counts, strict=True):
                pull, gradient = scalar(alpha * (x - theta))
                total += count * pull
                slope += count * gradient
            return total, slope

    return _solve(score, *middle_pair(values, counts), alpha, psi)


def middle_pair(values: Sequence[float], counts: Sequence[float]) -> tuple[float, float]:
    """The two middle order statistics of ascending values; they are equal for an odd count."""
    ranks = list(accumulate(counts))
    half = ranks[-1] / 2
    return values[bisect_left(ranks, half)], values[bisect_right(ranks, half)]


def midpoint(left: float, right: float) -> float:
    """Halfway between two floats, without overflow."""
    return left if left == right else left / 2 + right / 2


def _array_score(values: Floats, counts: Floats | None, alpha: float, psi: Influence) -> Score:
    def score(theta: float) -> tuple[float, float]:
        total = slope = 0.0
        with np.errstate(over="ignore"):
            for start in range(0, len(values), _CHUNK):
                z = values[start : start + _CHUNK] - theta
                z *= alpha
                pulls, gradients = psi.with_slope(z)
                if counts is not None:
                    pulls *= counts[start : start + _CHUNK]
                    gradients *= counts[start : start + _CHUNK]
                total += float(np.add.reduce(pulls))
                slope += float(np.add.reduce(gradients))
        return total, slope

    return score


def _solve(
    score: Score, left: float, right: float, alpha: float, psi: Influence
) -> tuple[float, float]:
    """Every root is within knee/α of the middle pair, and is unique unless they are far apart."""
    reach = psi.knee / alpha
    if right - left > 2 * reach:
        return midpoint(left, right), 0.0
    return _newton(score, midpoint(left, right), left - reach, right + reach, alpha)


def _newton(
    score: Score, theta: float, low: float, high: float, alpha: float
) -> tuple[float, float]:
    """Newton's method, falling back on bisection whenever a step leaves the bracket."""
    slope = 0.0
    for attempt in range(200):
        total, slope = score(theta)
        if total == 0:
            break
        low, high = (theta, high) if total > 0 else (low, theta)
        stride = total / slope if slope > 1e-9 else math.inf
        step = theta + stride / alpha
        # The error after a step is of the order of the step's square.
        if abs(stride) < 1e-5 or step == theta:
            return step, slope
        if not low < step < high or attempt > 20:
            step = midpoint(low, high)
        if not low < step < high:
            break
        theta = step
    return theta, slope
