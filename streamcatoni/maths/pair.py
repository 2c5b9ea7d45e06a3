"""The pair test: which pairs of means the two arms' bets refute together.

At the true means, a mixture of products of the arms' wealth is at most a supermartingale. So the
true pair is ever refuted with probability at most the level, and so is any set of pairs that holds
it. Every pair of a set is covered by proof: beyond a window by one arm's bets alone, and inside it
by a lower bound on each cell of a grid.
"""

import math
import sys
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats

# The weight of one arm's bets with none on the other. It lets a pair pass at any two counts.
SOLO = 0.01
_STEPS: Floats = np.linspace(0, 1, 41)
# A window is cut into this many parts, and into more when that no longer narrows it.
_PARTS, _MOST_PARTS, _ROUNDS = 4, 16, 12


class Weights:
    """How a mixture is shared among the bets. An arm's wealth may leave out the last ones.

    Parameters
    ----------
    stakes
        Of each stake. Equal ones are paired most, being best for arms of equal count and scale.
    caps
        Of each two caps, if every stake has several.
    """

    def __init__(self, stakes: Floats, caps: Floats | float = 1.0) -> None:
        rungs = np.arange(len(stakes))
        near = np.sqrt(np.outer(stakes, stakes)) * 0.5 ** np.abs(rungs - rungs[:, None])
        pairs = np.kron(0.8 * np.diag(stakes) + 0.2 * near / near.sum(), caps)
        self._pairs, self._solo = (1 - 2 * SOLO) * pairs, SOLO * pairs.sum(axis=1)

    def solo(self, sums: Floats) -> Floats:
        """What one arm's bets add with none on the other."""
        solo: Floats = _wealth(sums) @ self._solo[: sums.shape[-1]]
        return solo

    def mixture(self, a_sums: Floats, b_sums: Floats) -> Floats:
        """The joint wealth of each row of one arm's sums with each row of the other's."""
        a, b = _wealth(a_sums), _wealth(b_sums)
        rows, columns = a.shape[-1], b.shape[-1]
        both = a @ self._pairs[:rows, :columns] @ b.T
        joint: Floats = both + np.add.outer(a @ self._solo[:rows], b @ self._solo[:columns])
        return joint


class Wealth(Protocol):
    """One arm's bets that its mean is above m, as the logarithm of each one's wealth."""

    weights: Weights
    low: float
    """The least mean that the assumption allows."""
    high: float
    stride: float
    """Of the order of the distance from the mean at which these bets pass alone."""

    def sums(self, m: float) -> Floats:
        """At m."""

    def sums_up_to(self, m: float) -> Floats:
        """A lower bound at m and at every candidate below it."""

    def floors(self, left: float, right: float, steps: Floats) -> Floats:
        """At these fractions of the way. Between two of them the lower one is a lower bound."""


class Side(NamedTuple):
    """One arm's bets in one direction, and a guess of the mean up to which they pass."""

    wealth: Wealth
    guess: float


class Region(NamedTuple):
    """The cells of a grid that hold every pair of means not refuted: a cell in each position."""

    a_low: Floats
    a_high: Floats
    b_low: Floats
    b_high: Floats


def beats(a: Side, negated_b: Side, level: float, margin: float) -> bool:
    """Whether μ_a > μ_b - `margin` is proved, by refuting every pair with m_a + margin ≤ m_b."""
    above, below = a.wealth, negated_b.wealth
    first, last = max(above.low, -below.high - margin), min(above.high, -below.low - margin)
    if first > last:
        return margin > 0

    def passes(m: float) -> bool:
        return bool(above.weights.mixture(above.sums(m), below.sums(-m - margin)) * level >= 1)

    if not passes(min(max(a.guess / 2 - (negated_b.guess + margin) / 2, first), last)):
        return False
    # The grid runs over m_a, and over m_b less the margin.
    left, right = max(alone(a, level), first), min(-alone(negated_b, level) - margin, last)
    parts = _PARTS
    for _ in range(_ROUNDS):
        if left > right:
            return True
        if not right - left < math.inf or parts > _MOST_PARTS:
            return False
        knots = np.linspace(left, right, parts + 1)
        if not all(passes(m) for m in knots[1:-1].tolist()):
            return False
        edges, a_floors = _cells(a, knots)
        b_floors = _cells(negated_b, -knots[::-1] - margin)[1][::-1]
        rows, columns = np.triu(_unrefuted(a_floors, b_floors, above.weights, level)).nonzero()
        if not len(rows):
            return True
        left, right, width = edges[rows[0]], edges[columns.max() + 1], right - left
        parts *= 2 if right - left > 0.7 * width else 1
    return False


def region(a: tuple[Side, Side], b: tuple[Side, Side], level: float) -> Region | None:
    """The pairs that neither direction refutes, each at `level`. None if they have no bounds.

    Each arm gives its bets on the rewards and on the negated rewards.
    """
    windows = [(alone(above, level), -alone(below, level)) for above, below in (a, b)]
    found, weights = None, a[0].wealth.weights
    for _ in range(_ROUNDS):
        if not all(0 <= high - low < math.inf for low, high in windows):
            break
        a_knots, b_knots = (np.linspace(*window, _PARTS + 1) for window in windows)
        (a_edges, a_above), (b_edges, b_above) = _cells(a[0], a_knots), _cells(b[0], b_knots)
        a_below, b_below = _cells(a[1], -a_knots[::-1])[1], _cells(b[1], -b_knots[::-1])[1]
        kept = _unrefuted(a_above, b_below[::-1], weights, level)
        kept &= _unrefuted(a_below[::-1], b_above, weights, level)
        rows, columns = kept.nonzero()
        if not len(rows):
            return None
        found = Region(a_edges[rows], a_edges[rows + 1], b_edges[columns], b_edges[columns + 1])
        earlier, windows = windows, [(found[i].min(), found[i + 1].max()) for i in (0, 2)]
        if (np.diff(windows) >= 0.8 * np.diff(earlier)).all():
            break
    return found


def alone(side: Side, level: float) -> float:
    """A mean below which these bets pass with no help; the least allowed if none is found."""
    bets, guess = side

    def passes(m: float) -> bool:
        return bool(bets.weights.solo(bets.sums_up_to(m)) * level >= 1)

    least, step = max(bets.low, -sys.float_info.max), bets.stride / 2
    for attempt in range(40):
        m = max(min(guess, bets.high) - step, least)
        if passes(m):
            return m
        if m == least or (attempt == 2 and not passes(least)):
            break
        step *= 2 + attempt**2
    return bets.low


@np.errstate(over="ignore", invalid="ignore")
def _cells(bets: Side, knots: Floats) -> tuple[Floats, Floats]:
    """The edges of a finer grid, and a lower bound on the sums within each of its cells."""
    floors = np.array([bets.wealth.floors(*ends, _STEPS) for ends in pairwise(knots.tolist())])
    edges = np.append(knots[:-1, None] + np.diff(knots)[:, None] * _STEPS[:-1], knots[-1])
    return edges, np.concatenate(np.minimum(floors[:, :-1], floors[:, 1:]))


def _unrefuted(a: Floats, b: Floats, weights: Weights, level: float) -> NDArray[np.bool_]:
    """For each of a's cells and each of b's, whether the mixture may be short of its level."""
    return ~(weights.mixture(a, b) * level >= 1)


def _wealth(sums: Floats) -> Floats:
    # Capping only lowers the mixture and keeps products finite. Subnormal numbers are slow.
    return np.exp(np.minimum(sums, 300), out=np.zeros(sums.shape), where=sums > -300)
