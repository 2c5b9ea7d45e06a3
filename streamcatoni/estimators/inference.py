"""Everything that one sample says under one set of assumptions."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Literal, NamedTuple

from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.point import locate
from streamcatoni.maths.bets import Bet, MomentBet, RangeBet
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.evidence import Evidence
from streamcatoni.maths.outliers import forged_below, mildest_below, surely_forged
from streamcatoni.maths.scale import estimated_scale

# This many points beyond the budget are a stray glitch. More refute the assumptions.
GLITCHES = 3
# +1 is the evidence that the mean is high, -1 that it is low.
Sign = Literal[1, -1]


class Budget(NamedTuple):
    """How the probability of error is spent."""

    end: float
    """On an end of the interval, or on the pair test."""
    corrupt: float
    """On the number of corrupt points."""
    anchor: float
    """On the first end, from which distances to far points are measured."""
    far: float
    """On one side's counts of clean far points."""
    paired: bool = False
    """Whether it is for a pair test, which takes its own bets and needs the ends only roughly."""

    @classmethod
    def for_interval(cls, assumptions: Assumptions, delta: float) -> Budget:
        count, far = delta / 4, 0.075 * delta
        end = (delta - _overhead(assumptions, count, 2 * far)) / 2
        # The first end fails only when the final one does, so at the same level it is free.
        return cls(end, count, end, far)

    @classmethod
    def for_pairs(cls, assumptions: Assumptions, delta: float, arms: int) -> Budget:
        """Only tests against a best arm can do harm.

        Naming a winner among tied arms is an error too. It takes the elimination of one of any two
        of them, hence 2 (K - 1) tests, and both sides of every arm.
        """
        count, far = delta / 4, 0.025 * delta
        end = delta - _overhead(assumptions, count, 4 * far)
        return cls(end / (2 * (arms - 1)), count / arms, far / arms, far / arms, paired=True)


def _overhead(assumptions: Assumptions, count: float, far: float) -> float:
    """What contamination takes from δ. A fixed count and a range need nothing."""
    if not assumptions.contamination:
        return 0.0
    return count * (assumptions.adversary == "huber") + far * (assumptions.bounds is None)


class Inference:
    """The estimate, interval and contamination of a sample, each computed when first asked for.

    Parameters
    ----------
    sample
        Clipped to the bounds, if there are any.
    budget
        By default, that of one interval at the assumptions' δ.
    scale
        σ, in place of the assumed or estimated one.
    """

    def __init__(
        self,
        sample: Buckets,
        assumptions: Assumptions,
        budget: Budget | None = None,
        scale: float | None = None,
    ) -> None:
        self.sample, self.assumptions = sample, assumptions
        self.budget = budget or Budget.for_interval(assumptions, assumptions.delta)
        self.k = assumptions.corrupt_count(sample.n, self.budget.corrupt)
        self.scale = scale or assumptions.scale
        if self.scale is None and assumptions.std == "auto":
            self.scale = estimated_scale(sample, self.k)

    @cached_property
    def _sides(self) -> dict[Sign, Side] | None:
        self.assumptions.require()
        if not self.sample.n or self.scale is None:
            return None
        bet: Bet
        if self.assumptions.bounds:
            bet = RangeBet(*self.assumptions.bounds, paired=self.budget.paired)
        else:
            bet = MomentBet(self.scale, self.assumptions.p)
        rest = self.assumptions, self.budget, self.k, self.scale
        return {
            1: Side(self.sample, bet, *rest),
            -1: Side(self.sample.negated(), bet.negated(), *rest),
        }

    def side(self, sign: Sign) -> Side | None:
        """One side's evidence, about the data times `sign`. None without data or a scale."""
        return self._sides[sign] if self._sides else None

    @cached_property
    def ends(self) -> Pair:
        """The two ends, even if they cross."""
        if self._sides is None:
            return self.assumptions.bounds or (-math.inf, math.inf)
        return self._sides[1].end, 0.0 - self._sides[-1].end

    @property
    def interval(self) -> Pair:
        """Holds the mean at all times; says nothing while the assumptions are contradicted."""
        if self.contradicted:
            return self.assumptions.bounds or (-math.inf, math.inf)
        return self.ends

    @cached_property
    def surely_forged(self) -> int:
        """A lower bound on the number of corrupt points, with a δ of its own."""
        if self.scale is None or self.assumptions.bounds:
            return 0
        return surely_forged(self.sample, self.scale, self.assumptions.p, 4 * self.budget.corrupt)

    @property
    def contamination_interval(self) -> Pair:
        self.assumptions.require()
        if not self.sample.n:
            return 0.0, 1.0
        return self.surely_forged / self.sample.n, max(self.surely_forged, self.k) / self.sample.n

    @cached_property
    def excess(self) -> int:
        """How many points are certainly corrupt beyond those that the budget allows."""
        far = sum(side.forged[0] for side in (self._sides or {}).values())
        return max(0, self.surely_forged - self.k, far - self.k)

    @property
    def contradicted(self) -> bool:
        return self.excess > GLITCHES or self.ends[0] > self.ends[1]

    @property
    def warning(self) -> str | None:
        """What the data say against the assumptions, if anything."""
        assumed = self.assumptions
        bound = "bounds" if assumed.bounds else "moment" if assumed.moment else "std"
        if self.surely_forged > self.k:
            return (
                f"at least {self.surely_forged:,} of {self.sample.n:,} values are too far out "
                f"for this {bound}, where contamination={assumed.contamination:g} allows {self.k:,}"
            )
        if self.excess or self.contradicted:
            return f"no mean leaves as few values far out as this {bound} and contamination allow"
        return None

    @cached_property
    def estimate(self) -> float:
        """Catoni's root, moved into the interval if there is one."""
        values, counts = self.sample.means.tolist(), self.sample.counts.tolist()
        centre = locate(values, counts, self.assumptions, lambda: self.surely_forged).centre
        if self.scale is None:
            return centre
        lower, upper = self.interval
        return min(max(centre, lower), upper)


class Side:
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

    @property
    def length(self) -> float:
        """Of the order of the distance from the end to the mean, but for contamination."""
        return self._bet.first_guess(self._sample)[1]
