"""Whether values are missing more often in one arm than in another."""

import math

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.matched import Indexes, add_in_order


class Lacking:
    """Compares the arms' shares of rows that lack a value, within blocks (Mantel and Haenszel).

    `sums` holds, for each pair of arms, the first's excess of such rows, its variance, and the
    excess that a difference of 1 between the shares would give.
    """

    def __init__(self, first: Indexes, second: Indexes) -> None:
        self._first, self._second = first, second
        self.sums = np.zeros((3, len(first)))

    def add(self, cells: Indexes, counts: Floats) -> None:
        """Take the cells of the rows that lack it, and all rows' counts by arm and block."""
        lacking = np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        own, other = counts[self._first], counts[self._second]
        both = np.maximum(own + other, 2)
        share, weight = (lacking[self._first] + lacking[self._second]) / both, own * other / both
        excess = (lacking[self._first] - own * share) * (weight > 0)
        variance = weight * share * (1 - share) * both / (both - 1)
        self.sums[...] = add_in_order(self.sums, np.stack([excess, variance, weight]))

    def errors(self, pair: int, allowed: float = 0.0) -> float:
        """The standard errors by which a pair's shares differ, beyond the `allowed` difference."""
        excess, variance, weight = self.sums[:, pair].tolist()
        # The 2 keeps one block, in which the shares and the logging both changed, from counting.
        return max(abs(excess) - allowed * weight, 0.0) / math.sqrt(variance + 2)
