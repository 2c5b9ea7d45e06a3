"""One arm's rewards over time, kept coarsely, to notice drift."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from streamcatoni.checks import Floats

_MAX_BLOCKS = 64
# Fewer values on one side of a split say too little for a normal approximation.
_LEAST = 16


@dataclass(frozen=True, eq=False)
class Timeline:
    """Sums and sums of squares of clipped rewards, in up to 64 blocks of equal length.

    Values are measured from `origin` in multiples of the clipping radius. Neither ever moves, so
    a steady stream stays steady here, whatever is later assumed of it.
    """

    n: int = 0
    block: int = 4
    origin: float = 0.0
    radius: float = 1.0
    sums: Floats = field(default_factory=lambda: np.empty((2, 0)))

    @np.errstate(over="ignore", invalid="ignore")
    def extended(self, values: Floats) -> Timeline:
        """With more rewards, clipped so that forgeries count little."""
        origin, radius = self.origin, self.radius
        n, block, sums = self.n + len(values), self.block, self.sums
        while n > block * _MAX_BLOCKS:
            block, sums = 2 * block, np.add.reduceat(sums, np.arange(0, sums.shape[1], 2), axis=1)
        scaled = ((values - origin) / radius).clip(-1, 1)
        starts = np.arange(-(self.n % block), len(values), block).clip(0)
        grown = np.zeros((2, -(-n // block)))
        grown[:, : sums.shape[1]] = sums
        grown[0, -len(starts) :] += np.add.reduceat(scaled, starts)
        grown[1, -len(starts) :] += np.add.reduceat(scaled * scaled, starts)
        return Timeline(n, block, origin, radius, grown)

    def shift(self, slack: float) -> float:
        """The largest difference between earlier and later rewards, in standard errors.

        `slack` is how much forgeries may add to either part's sum, in radii. It is not counted.
        """
        early = self.block * np.arange(1, self.sums.shape[1])
        late = self.n - early
        usable = (early >= _LEAST) & (late >= _LEAST)
        if not usable.any():
            return 0.0
        total, squares = self.sums.sum(axis=1)
        before, early, late = self.sums[0, :-1].cumsum()[usable], early[usable], late[usable]
        gaps = np.abs(before / early - (total - before) / late)
        # One clipped value more, so that a single rare reward in a short part is no alarm.
        gaps -= (slack + 1) / np.minimum(early, late)
        variance = max(squares / self.n - (total / self.n) ** 2, 1e-12)
        return float((gaps / np.sqrt(variance * (1 / early + 1 / late))).max())
