"""The point estimate, for each kind of assumption.

It works on plain lists, because a pipeline asks for it on thousands of small groups.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.maths.influence import influence
from streamcatoni.maths.radii import tuned_parameters
from streamcatoni.maths.root import middle_pair, midpoint, sorted_root
from streamcatoni.maths.scale import Spread, between, beyond

# At an α this small, in units of 1/σ, ψ is the identity and the root is the plain mean.
_LINEAR = 2.0**-30
# A sample's moment may pass the stated one by this factor, beyond its own noise.
_TOLERANCE = 1.1


class Fit(NamedTuple):
    """Catoni's root and what is needed to step it as more values arrive."""

    centre: float
    alpha: float = 0.0
    """0 where the centre is the median."""
    slope: float = 0.0
    """Σ ψ' at the root."""
    reach: float = math.inf
    """Values farther than this from the centre are set aside."""
    set_aside: int = 0
    """How many were."""
    room: float = math.inf
    """What further values may add to Σ ψ² before the fit is out of date."""


def locate(
    values: Sequence[float],
    counts: Sequence[float],
    assumptions: Assumptions,
    surely_forged: Callable[[], int] = int,
) -> Fit:
    """Estimate the mean of ascending values, each seen `counts` times.

    Parameters
    ----------
    values
        Already clipped, if there are bounds.
    surely_forged
        Gives a lower bound on the number of corrupt points. It is called only where it can matter.
    """
    if not values:
        return Fit(0.0)
    n = round(sum(counts))
    scale = assumptions.scale
    if assumptions.bounds and scale:
        # Clipping has already limited each value's pull.
        return Fit(_mean(values, counts, n), _LINEAR / scale, n)
    p = assumptions.p
    if scale:
        mean = _mean(values, counts, n)
        # No value of a sample that keeps to the stated moment, roughly, is farther out than this.
        reach = scale * (4 * n) ** (1 / p)
        if mean - reach <= values[0] and values[-1] <= mean + reach:
            pairs = zip(values, counts, strict=True)
            moment = sum([c * abs((x - mean) / scale) ** p for x, c in pairs])
            if moment <= _TOLERANCE * n:
                return _plain(mean, n, scale, p, reach, 0)
    median = midpoint(*middle_pair(values, counts))
    k = assumptions.corrupt_count(n, assumptions.delta / 4) if assumptions.contamination else 0
    if scale is None:
        return _without_scale(values, counts, median, k)
    proved = surely_forged() if beyond(values, counts, median, 4 * scale) > k else 0
    if fit := _fitting_part(values, counts, median, scale, p, k + proved):
        return fit
    # The stated moment is too low, so only ψ can limit the far values' pull.
    k = max(k, proved)
    tuned = tuned_parameters(n, scale, k / n, assumptions.delta, assumptions.p)
    if tuned is None:
        return Fit(median)
    root, slope = sorted_root(values, counts, tuned[0], influence(assumptions.p))
    return Fit(root, tuned[0], slope)


def _mean(values: Sequence[float], counts: Sequence[float], n: int) -> float:
    # Offsets keep their precision far from zero, and halved ones cannot overflow.
    low = values[0] / 2
    excess = sum([(x / 2 - low) * (count / n) for x, count in zip(values, counts, strict=True)])
    return min(max(2 * (low + excess), values[0]), values[-1])


def _plain(mean: float, n: int, scale: float, p: float, reach: float, set_aside: int) -> Fit:
    """A plain mean, good until new values add half of the stated moment, over its n values."""
    return Fit(mean, _LINEAR / scale, n, reach, set_aside, (_LINEAR * (n / 2) ** (1 / p)) ** 2)


@np.errstate(over="ignore", invalid="ignore")
def _fitting_part(
    values: Sequence[float],
    counts: Sequence[float],
    median: float,
    scale: float,
    p: float,
    most: int,
) -> Fit | None:
    """The mean of the values that keep to the stated moment, if at most `most` must go for that."""
    weights, z = np.array(counts), ((np.array(values) - median) / scale).clip(-1e70, 1e70)
    near = weights * (np.abs(z) <= 8)
    distances = np.abs(z - near @ z / max(near.sum(), 1))
    levels, rows = np.unique(distances, return_inverse=True)
    tally, powers = np.bincount(rows, weights), levels**p
    kept, moment, squares = np.cumsum([tally, tally * powers, tally * powers**2], axis=1)
    # The excess may be three standard errors: as seen, or of as many values about as far out as the
    # moment that the nearer ones leave has room for. It is never more than three times the moment.
    left = np.maximum(kept - np.append(0, moment)[levels.searchsorted(levels / 2)], 0.15 * kept)
    noise = np.minimum(np.sqrt(np.minimum(squares, powers * left)), kept)
    fits = moment - _TOLERANCE * kept <= 3 * noise
    allowed = kept[-1] - kept <= min(most, (kept[-1] - 1) / 2)
    if not (fits & allowed).any():
        return None
    last, n = int(np.flatnonzero(fits)[-1]), round(kept[-1])
    reach = max((4 * n) ** (1 / p), levels[-1])
    if last + 1 < len(levels):
        # Values about as far out as one that must go are of its kind, and go too if they may.
        must = levels[last + 1]
        reach = max(must / 2, min(4, (must + levels[last]) / 2), levels[allowed][0])
    rest = np.flatnonzero(distances <= reach)
    part = slice(rest[0], rest[-1] + 1)
    size = round(sum(counts[part]))
    mean = _mean(values[part], counts[part], size)
    return _plain(mean, size, scale, p, float(reach * scale), n - size)


def _without_scale(values: Sequence[float], counts: Sequence[float], median: float, k: int) -> Fit:
    """Set gross values aside, then let ψ bend for only the five or so farthest of the rest."""
    spread = Spread(values, counts, median)
    if spread.count < 2:
        return Fit(median)
    reach = 10 * spread.reach(spread.suspects(k))[0]
    kept = between(values, median - reach, median + reach)
    set_aside = 0
    if kept.stop - kept.start < len(values):
        set_aside = round(beyond(values, counts, median, reach))
        values, counts = values[kept], counts[kept]
        spread = Spread(values, counts, median)
        if spread.count < 2:
            return Fit(median, set_aside=set_aside)
    alpha = 1 / max(spread.reach(min(5, spread.count / 2))[0], 1e-300)
    root, slope = sorted_root(values, counts, alpha, influence(2.0))
    return Fit(root, alpha, slope, reach, set_aside)
