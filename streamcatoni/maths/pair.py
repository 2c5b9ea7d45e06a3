"""The pair test: one mean exceeds another if the evidence refutes every common value."""

import heapq
import math
from itertools import pairwise

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.bets import WEIGHTS
from streamcatoni.maths.evidence import Evidence
from streamcatoni.maths.root import midpoint

# The weight of one arm's bets with none on the other. It lets a pair pass at any two counts.
SOLO = 0.01
_RUNGS = np.arange(len(WEIGHTS))
_NEAR = np.sqrt(np.outer(WEIGHTS, WEIGHTS)) * 0.5 ** np.abs(_RUNGS - _RUNGS[:, None])
# Equal stakes are best for arms of equal count and scale, which is the usual case.
_PAIRED: Floats = (1 - 2 * SOLO) * (0.7 * np.diag(WEIGHTS) + 0.3 * _NEAR / _NEAR.sum())
_MAX_EVALUATIONS = 64
_STEPS = np.linspace(0, 1, 65)[:, None]


def beats(
    above: Evidence, below: Evidence, level: float, margin: float, start: float, stride: float
) -> bool:
    """Whether μ_a > μ_b - `margin` is proved. A false claim is ever made with chance `level`.

    If it is false, some m has μ_a ≤ m and m + margin ≤ μ_b. The mixture at that m is at most a
    mixture of products of the arms' clean supermartingales. So every m must pass.

    Parameters
    ----------
    above
        The evidence from arm a.
    below
        The evidence from arm b's negated rewards.
    start, stride
        Where the test is likely to be weakest, and how far from there one arm alone passes. They
        affect only how much work is done.
    """
    first = max(above.bet.low, -below.bet.high - margin)
    last = min(above.bet.high, -below.bet.low - margin)
    if first > last:
        return margin > 0
    sums: dict[float, tuple[Floats, Floats]] = {}

    def passes_at(m: float) -> bool:
        if len(sums) >= _MAX_EVALUATIONS or m in sums or math.isinf(m):
            return False
        sums[m] = above.sums(m), below.sums(-(m + margin))
        return bool(_mixture(*sums[m]) * level >= 1)

    start = min(max(start, first), last)
    if not passes_at(start):
        return False
    # Walk out until one arm's bets alone pass, as they then do for all m farther out.
    for side, direction, limit in ((0, -1, first), (1, 1, last)):
        m, step = start, stride
        while m != limit and SOLO * (_wealth(sums[m][side]) @ WEIGHTS) * level < 1:
            m, step = min(max(m + direction * step, first), last), 2 * step
            if not passes_at(m):
                return False

    def cell(left: float, right: float) -> tuple[float, float, float]:
        """A lower bound on the mixture over [left, right], and the cell."""
        (a_left, b_left), (a_right, b_right) = sums[left], sums[right]
        # The clean sums are monotone in m, and lie below their chords by no more than the sag.
        a = a_left + (a_right - a_left) * _STEPS - above.bet.sag(above.sample.n, right - left)
        b = b_left + (b_right - b_left) * _STEPS - below.bet.sag(below.sample.n, right - left)
        a, b = np.fmax(a, a_right), np.fmax(b, b_left)
        bound = _mixture(np.minimum(a[:-1], a[1:]), np.minimum(b[:-1], b[1:]))
        return float(bound.min()), left, right

    with np.errstate(over="ignore", invalid="ignore"):
        cells = sorted(cell(*ends) for ends in pairwise(sorted(sums)))
        while cells and cells[0][0] * level < 1:
            _, left, right = heapq.heappop(cells)
            middle = midpoint(left, right)
            if not passes_at(middle):
                return False
            heapq.heappush(cells, cell(left, middle))
            heapq.heappush(cells, cell(middle, right))
    return True


def _wealth(sums: Floats) -> Floats:
    # Capping only lowers the mixture, and keeps products finite.
    return np.exp(np.minimum(sums, 300))


def _mixture(a_sums: Floats, b_sums: Floats) -> Floats:
    a, b = _wealth(a_sums), _wealth(b_sums)
    mixture: Floats = ((a @ _PAIRED) * b).sum(axis=-1) + SOLO * ((a + b) @ WEIGHTS)
    return mixture
