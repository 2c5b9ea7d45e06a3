"""One end of an interval."""

import math
from functools import cached_property

from streamcatoni.estimators.assumptions import Assumptions
from streamcatoni.estimators.budget import Budget
from streamcatoni.maths.bets import Bet
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.evidence import Evidence
from streamcatoni.maths.outliers import forged_below, mildest_below


class LowerEnd:
    """The lower end of a sample, with far points below it charged to the budget."""

    def __init__(
        self,
        sample: Buckets,
        bet: Bet,
        assumptions: Assumptions,
        budget: Budget,
        k: int,
        scale: float,
    ) -> None:
        self._sample, self._bet, self._assumptions = sample, bet, assumptions
        self._budget, self._k, self._scale = budget, k, scale
        self._strong = assumptions.adversary == "strong"
        self._precision = 1e-2 if budget.paired else 1e-6

    @cached_property
    def _uncharged(self) -> Evidence:
        return Evidence(self._sample, self._bet, self._k, self._strong)

    @cached_property
    def _anchor(self) -> float:
        return self._uncharged.lower_end(self._budget.anchor, self._precision)

    @cached_property
    def forged(self) -> tuple[int, float]:
        """How many points are certainly corrupt among those below a line, and that line."""
        sample, rest = self._sample, (self._scale, self._assumptions.p, self._budget.far)
        # The mean is within about σ of the median, so this spares clean samples the anchor.
        if self._assumptions.bounds or not forged_below(sample, sample.median + rest[0], *rest)[0]:
            return 0, -math.inf
        return forged_below(sample, self._anchor, *rest)

    @cached_property
    def evidence(self) -> Evidence:
        if not self._k or not self.forged[0]:
            return self._uncharged
        count, line = self.forged
        known = mildest_below(self._sample, line, min(count, self._k))
        return Evidence(self._sample, self._bet, self._k, self._strong, known)

    @cached_property
    def end(self) -> float:
        if self.evidence is self._uncharged and self._budget.anchor == self._budget.end:
            return self._anchor
        return self.evidence.lower_end(self._budget.end, self._precision)
