"""Bets on the difference between two arms' capped values, within blocks that arrived together.

The rewards of a block are paired off into sets, and each set pays 1 + ρD, where D is the first
arm's mean in it less the second's and |D| ≤ 1. A polynomial below log(1 + ρD), averaged over every
way to form the sets, leaves five sums. docs/method.md has the proof.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats

Indexes = NDArray[np.integer]

_RUNGS = np.arange(28.0)
# Each stake is the best one for a difference of this many standard deviations of D.
STAKES: Floats = 2.0 ** ((1 - _RUNGS) / 2)
# Most of the weight is on the gaps of a test that takes thousands of rewards. Some is on the large
# gaps that a small fleet can show, and a little on every other.
_WEIGHTS = (
    1 / (1 + ((_RUNGS - 9.5) / 1.8) ** 4)
    + 0.2 / (1 + ((_RUNGS - 4) / 1.3) ** 4)
    + 0.12 / (_RUNGS + 4)
)
# Nearer 1, the polynomial gives away more than a bolder stake gains.
_BOLDEST = 0.75


class Cumulants(NamedTuple):
    """The count, the mean and the next three cumulants of some groups of values."""

    n: Floats
    mean: Floats
    k2: Floats
    k3: Floats
    k4: Floats

    @classmethod
    def of(cls, groups: Indexes, values: Floats, n: Floats) -> "Cumulants":
        """`groups` holds each value's position in the flattened counts `n`."""
        squares, share = values * values, 1 / np.maximum(n, 1)
        moments = (
            np.bincount(groups, power, n.size).reshape(n.shape) * share
            for power in (values, squares, squares * values, squares * squares)
        )
        return cls.from_moments(n, *moments)

    @classmethod
    def from_moments(cls, n: Floats, m1: Floats, m2: Floats, m3: Floats, m4: Floats) -> "Cumulants":
        square = m1 * m1
        k2 = m2 - square
        k3 = m3 - m1 * (3 * k2 + square)
        return cls(n, m1, k2, k3, m4 - 4 * m1 * k3 - 3 * k2 * k2 - square * (6 * k2 + square))

    def rows(self, which: Indexes) -> "Cumulants":
        return Cumulants(*(part[which] for part in self))


def pair_sums(a: Cumulants, b: Cumulants) -> Floats:
    """The number of sets in each block, and their sums of E D, E D², E D³ and E D⁴."""
    sets = np.minimum(a.n, b.n)
    (a1, a2, a3), (b1, b2, b3) = _shrinkage(a.n, sets), _shrinkage(b.n, sets)
    # One of the two arms has a single reward in every set, so the cross term's mean factors.
    k2_squared = a.k2 * a.k2 * a2 + b.k2 * b.k2 * b2 + 2 * a.k2 * b.k2 * a1 * b1
    k2, k3, k4 = a.k2 * a1 + b.k2 * b1, a.k3 * a2 - b.k3 * b2, a.k4 * a3 + b.k4 * b3
    return _sums(sets, a.mean - b.mean, k2, k3, k4 + 3 * k2_squared)


def level_sums(a: Cumulants, sets: Floats) -> Floats:
    """The same for one arm against zero, with its rewards dealt into at most `a.n` sets."""
    a1, a2, a3 = _shrinkage(a.n, sets)
    return _sums(sets, a.mean, a.k2 * a1, a.k3 * a2, a.k4 * a3 + 3 * a.k2 * a.k2 * a2)


def _shrinkage(n: Floats, sets: Floats) -> tuple[Floats, Floats, Floats]:
    """The means of 1/k, 1/k² and 1/k³ over sets that share n rewards evenly, k to a set."""
    ratio = np.maximum(n, 1) / np.maximum(sets, 1)
    k = np.floor(ratio)
    small, large = 1 / k, 1 / (k + 1)
    fuller = (ratio - k) * large
    rest = (1 - (ratio - k)) * small
    rest2, fuller2 = rest * small, fuller * large
    return rest + fuller, rest2 + fuller2, rest2 * small + fuller2 * large


def _sums(sets: Floats, d: Floats, c2: Floats, c3: Floats, c4: Floats) -> Floats:
    """From the mean d of D and its central moments."""
    square = d * d
    fourth = c4 + 4 * c3 * d + square * (6 * c2 + square)
    sums = np.stack([np.ones_like(d), d, c2 + square, c3 + d * (3 * c2 + square), fourth])
    sums *= sets
    return sums


def add_in_order(total: Floats, terms: Floats) -> Floats:
    """`total` plus the terms along their last axis, rounded alike however they are batched."""
    terms[..., 0] += total
    return terms.cumsum(axis=-1)[..., -1]


def log_weights(most_sets: float) -> Floats:
    """The mixture's weights. A stake too small to pay within `most_sets` gets little."""
    weights = _WEIGHTS * np.clip((STAKES * math.sqrt(most_sets) / 2.5) ** 4, 1e-3, 1)
    logs: Floats = np.log(weights / weights.sum())
    return logs


def stakes_for(noise: Floats) -> Floats:
    """Each ρ, in a row for each standard deviation of D. They level off below 1."""
    return _BOLDEST * np.tanh(STAKES / (_BOLDEST * noise[..., None]))


@dataclass(frozen=True, eq=False)
class Bets:
    """What each stake has made, in several comparisons: the last axis is the stakes'.

    At a clean effect θ, in the rewards' units, and a contamination ε, a stake's wealth has the
    logarithm gain - cost - ε high - (1 - ε) θ staked.
    """

    parts: Floats
    """gain, cost, staked, low and high, along the first axis."""

    @classmethod
    def none(cls, comparisons: int) -> "Bets":
        return cls(np.zeros((5, comparisons, len(STAKES))))

    @classmethod
    def placed(cls, sums: Floats, rho: Floats, scales: Floats) -> "Bets":
        """The bets at stakes `rho` on sets with these sums.

        `scales` holds, in the rewards' units, what one unit of D is, what D = 0 stands for, and
        the least and the most that forgeries can make it stand for.
        """
        sets, t1, t2, t3, t4 = sums[..., None]
        width, centre, low, high = scales[..., None]
        staked = rho / width * sets
        # What -log(1 - ρ) has beyond its first three terms.
        quartic = np.maximum(-np.log1p(-rho) - rho - rho**2 / 2 - rho**3 / 3, rho**4 / 4)
        gain, cost = rho * t1 + staked * centre + rho**3 / 3 * t3, rho**2 / 2 * t2 + quartic * t4
        return cls(np.stack([gain, cost, staked, staked * low, staked * high]))

    def __add__(self, other: "Bets") -> "Bets":
        return Bets(self.parts + other.parts)

    def on(self, comparison: int, sign: int) -> "Bets":
        """One comparison's bets that its effect times `sign` is high."""
        gain, cost, staked, low, high = own = self.parts[:, comparison]
        return Bets(own if sign > 0 else np.stack([-gain, cost, staked, -high, -low]))

    def log_wealth(self, effect: float, contamination: float) -> Floats:
        gain, cost, staked, _, high = self.parts
        wealth: Floats = gain - cost - contamination * high - (1 - contamination) * effect * staked
        return wealth

    def refute(self, effect: float, contamination: float, log_odds: Floats) -> bool:
        """Whether the effect is proved above `effect`. `log_odds` are weights times the level."""
        return bool(np.logaddexp.reduce(self.log_wealth(effect, contamination) + log_odds) >= 0)

    def lower_end(self, contamination: float, log_odds: Floats) -> float:
        """The largest effect that is refuted."""
        slopes = (1 - contamination) * self.parts[2]
        return _crossing(self.log_wealth(0.0, contamination) + log_odds, slopes)

    def most_contamination(self, effect: float, log_odds: Floats) -> float:
        """The largest contamination at which `effect` is refuted."""
        slopes = np.maximum(self.parts[4] - effect * self.parts[2], 1e-12 * self.parts[4])
        return _crossing(self.log_wealth(effect, 0.0) + log_odds, slopes)


def _crossing(terms: Floats, slopes: Floats) -> float:
    """The x at which Σ exp(terms - x slopes) falls to 1, or just under it."""
    if not (slopes > 0).all():
        return -math.inf
    # One term alone reaches 1 here. The sum's logarithm is convex, so Newton's method stays left.
    x = float((terms / slopes).max())
    terms, shift = terms - x * slopes, 0.0
    for _ in range(5):
        shares = np.exp(np.minimum(terms - shift * slopes, 0))
        total = float(shares.sum())
        shift += math.log(total) * total / float(shares @ slopes)
    return x + shift
