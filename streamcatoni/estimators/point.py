"""The point estimate, for each kind of assumption.

It works on plain lists, because a pipeline asks for it on thousands of small groups.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.maths.influence import influence
from streamcatoni.maths.radii import tuned_parameters
from streamcatoni.maths.root import middle_pair, midpoint, sorted_root
from streamcatoni.maths.scale import Spread, between, beyond


class Fit(NamedTuple):
    """Catoni's root and what is needed to step it as more values arrive."""

    centre: float
    alpha: float = 0.0
    """0 where the centre is the median."""
    slope: float = 0.0
    """Σ ψ' at the root."""
    reach: float = math.inf
    """Values farther than this from the centre are set aside."""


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
        # Clipping has already limited each value's pull. At so small an α, ψ is the identity.
        low = values[0]
        excess = math.fsum([(x - low) * count for x, count in zip(values, counts, strict=True)])
        return Fit(min(low + excess / n, values[-1]), 2.0**-30 / scale, n)
    median = midpoint(*middle_pair(values, counts))
    k = assumptions.corrupt_count(n, assumptions.delta / 4) if assumptions.contamination else 0
    if scale is None:
        return _without_scale(values, counts, median, k)
    if beyond(values, counts, median, 4 * scale) > k + 1:
        k = max(k, surely_forged())
    tuned = tuned_parameters(n, scale, k / n, assumptions.delta, assumptions.p)
    if tuned is None:
        return Fit(median)
    root, slope = sorted_root(values, counts, tuned[0], influence(assumptions.p))
    return Fit(root, tuned[0], slope)


def _without_scale(values: Sequence[float], counts: Sequence[float], median: float, k: int) -> Fit:
    """Set gross values aside, then let ψ bend for only the five or so farthest of the rest."""
    spread = Spread(values, counts, median)
    if spread.count < 2:
        return Fit(median)
    reach = 10 * spread.reach(spread.suspects(k))[0]
    kept = between(values, median - reach, median + reach)
    if kept.stop - kept.start < len(values):
        values, counts = values[kept], counts[kept]
        spread = Spread(values, counts, median)
        if spread.count < 2:
            return Fit(median)
    alpha = 1 / max(spread.reach(min(5, spread.count / 2))[0], 1e-300)
    root, slope = sorted_root(values, counts, alpha, influence(2.0))
    return Fit(root, alpha, slope, reach)
