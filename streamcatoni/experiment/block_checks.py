"""What the blocks show of each pair of arms beside the bets, by which a lead may be doubted."""

import math

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.maths.matched import Indexes, add_in_order

# A block stands far out at this many times the others' root mean square.
_LONE = 4.0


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


class Imbalance:
    """For each pair, the sum and the sum of squares of the blocks' differences in prediction."""

    def __init__(self, first: Indexes, second: Indexes) -> None:
        self._first, self._second = first, second
        self.sums = np.zeros((2, len(first)))

    def add(self, cells: Indexes, counts: Floats, predictions: Floats, spread: float) -> None:
        totals = np.bincount(cells, predictions, counts.size).reshape(counts.shape)
        means = totals / counts.clip(1)
        sets = np.minimum(counts[self._first], counts[self._second])
        gaps = sets * (means[self._first] - means[self._second]) / spread
        self.sums[...] = add_in_order(self.sums, np.stack([gaps, gaps * gaps]))


class LargestBlocks:
    """For each pair, the blocks' count and sum of squares, and the largest in each direction."""

    def __init__(self, pairs: int) -> None:
        self.sums = np.zeros((4, pairs))

    def add(self, sets: Floats, leads: Floats) -> None:
        self.sums[:2] = add_in_order(self.sums[:2], np.stack([sets > 0, leads * leads]))
        self.sums[2:] = np.maximum(self.sums[2:], [leads.max(axis=1), -leads.min(axis=1)])

    def lone(self, pair: int, reverse: bool) -> float:
        """The largest block's lead in one direction if it stands far out, or else 0."""
        count, squares, *largest = self.sums[:, pair].tolist()
        most: float = largest[reverse]
        return 0.0 if most * most * (count - 1) < _LONE**2 * (squares - most * most) else most
