"""The samples that the best single capped bet would need, chosen with hindsight.

Every valid bet for a stated `std` under Huber's contamination is at most a capped bet, so no test
at the same level grows faster. The figure is the level's logarithm over that rate of growth.
"""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from benchmarks.evidence.contest import Instance
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.folding import fold
from streamcatoni.simulate import sample

_DRAWS = 1_000_000


def growth(values: Buckets, m: float, std: float, rate: float) -> float:
    """The most that a bet on a mean above m gains from each value."""
    z = (values.means - m) / std

    def loss(logs: np.ndarray) -> float:
        s, spare, t = np.exp(logs.clip(-12, 12))
        b, cap = (0.25 + spare) * s * s, 1 + t * s
        paid = np.log(np.minimum((1 + s * z + b * z * z) / (1 + b), cap))
        return math.log1p(rate * (cap - 1)) - np.average(paid, weights=values.counts)

    starts = np.log([(0.1, 0.1, 3.0), (0.5, 0.2, 1.5)])
    options = {"xatol": 0.02, "fatol": 1e-7}
    found = [minimize(loss, start, method="Nelder-Mead", options=options) for start in starts]
    return max(0.0, -min(result.fun for result in found))


def best_bet_samples(instance: Instance, std: float, rate: float, delta: float = 0.05) -> float:
    """Over all arms, if each rival is dropped when its pair reaches the level of the pair test."""
    laws = instance.laws
    values = {
        arm: fold([], sample(law, _DRAWS, instance.attacks.get(arm), 0).values)
        for arm, law in laws.items()
    }
    best = max(laws, key=lambda arm: laws[arm].mean)

    def count(rival: str) -> float:
        def both(m: float) -> float:
            below = growth(values[rival].negated(), -m, std, rate)
            return growth(values[best], m, std, rate) + below

        ends = laws[rival].mean, laws[best].mean
        weakest = minimize_scalar(both, bounds=ends, options={"xatol": 0.01 * (ends[1] - ends[0])})
        return math.log(2 * (len(laws) - 1) / delta) / weakest.fun if weakest.fun else math.inf

    counts = [count(arm) for arm in laws if arm != best]
    return sum(counts) + max(counts)
