"""A rough interval, at a fortieth of the cost, that says whether a test is worth making and where.

It proves nothing. It errs on the narrow side, so that it seldom delays a decision.
"""

import math

import numpy as np

from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence

# About this much of the mixture's weight is on stakes near the best one.
_USEFUL_WEIGHT = 0.3
# Values this many σ out on the wrong side are taken to use up the budget.
_FAR = 4.0


@np.errstate(over="ignore", invalid="ignore")
def rough_ends(
    sample: Buckets, scale: float, p: float | None, k: float, level: float
) -> tuple[float, float]:
    """A mean with k points struck out, give or take Catoni's radius. `p` is None for a range."""
    n, values, counts = sample.n, sample.means, sample.counts
    nats = -math.log(level * _USEFUL_WEIGHT) / n
    ranks = np.append(0, counts.cumsum())
    centre = sample.median
    offsets, far_below, far_above = (values - centre) / scale, 0.0, 0.0
    if p is None:
        variance = float(counts @ (offsets - counts @ offsets / n) ** 2) / n
        radius = max(math.sqrt(2 * variance * nats), 2 * nats)
    else:
        psi = influence(p)
        below, above = ranks[offsets.searchsorted((-_FAR, _FAR))].tolist()
        far_below, far_above = min(below, k), min(n - above, k)
        reach = psi.A * ((p - 1) * psi.C / nats) ** (1 / p)
        offsets = offsets.clip(-reach, reach)
        # Capped bets pay half their fee on the part of the stated spread that is not there.
        share = min(1.0, 0.5 + 0.5 * float(counts @ offsets**2) / n) if p == 2 else 0.8
        radius = math.sqrt(share) * (nats / psi.W) ** (1 - 1 / p)
    sums = np.append(0, (offsets * counts).cumsum())
    cuts = [far_below, n - k + far_below, k - far_above, n - far_above]
    a, b, c, d = np.interp(cuts, ranks, sums).tolist()
    return centre + scale * ((b - a) / n - radius), centre + scale * ((d - c) / n + radius)
