"""A rough interval, at a fortieth of the cost, that says whether the real one is worth finding.

It proves nothing. It errs on the narrow side, so that it seldom delays a decision.
"""

import math

import numpy as np

from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.inference import GLITCHES
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.influence import influence

_DISTANCES = np.array([4.0, 16.0, 64.0, 1024.0])
_LINES = np.concatenate([-_DISTANCES, _DISTANCES])
# About this much of the mixture's weight is on stakes near the best one.
_USEFUL_WEIGHT = 0.3


@np.errstate(over="ignore", invalid="ignore")
def rough_ends(sample: Buckets, assumed: Assumptions, k: int, level: float) -> Pair | None:
    """A mean with k points struck out, give or take Catoni's radius.

    None where only a full reading can tell: the scale is unknown, or the assumptions are in doubt.
    """
    scale, n, values = assumed.scale, sample.n, sample.means
    if scale is None or not n:
        return None
    psi, nats = influence(assumed.p), -math.log(level * _USEFUL_WEIGHT) / n
    ranks = sample.counts.cumsum()
    centre = float(values[ranks.searchsorted(n / 2)])
    offsets, far_below, far_above = values - centre, 0, 0
    if assumed.bounds:
        variance = float(sample.counts @ (offsets + (centre - sample.mean)) ** 2) / n
        radius = max(math.sqrt(2 * variance * nats), 2 * scale * nats)
    else:
        if max(-offsets[0], offsets[-1]) > _DISTANCES[0] * scale:
            rows = offsets.searchsorted(_LINES * scale)
            below, above = np.where(rows, ranks[rows - 1], 0).reshape(2, -1)
            if (below + n - above - n * _DISTANCES**-assumed.p).max() > k + GLITCHES:
                return None
            far_below, far_above = min(int(below[0]), k), min(int(n - above[0]), k)
        if (n - 2 * k) * psi.A < n * nats / 2:
            return -math.inf, math.inf
        radius = scale * (nats / psi.W) ** (1 - 1 / psi.p)
        reach = scale * psi.A * ((psi.p - 1) * psi.C / nats) ** (1 / psi.p)
        offsets = np.minimum(np.maximum(offsets, -reach), reach)
    sums = np.concatenate([[0.0], (offsets * sample.counts).cumsum()])
    cuts = [far_below, n - k + far_below, k - far_above, n - far_above]
    a, b, c, d = np.interp(cuts, np.concatenate([[0.0], ranks]), sums).tolist()
    ends = centre + (b - a) / n - radius, centre + (d - c) / n + radius
    return ends if ends[0] < ends[1] else None
