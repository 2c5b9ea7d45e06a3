"""Everything that one sample says under one set of assumptions."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Literal

from streamcatoni.estimators.assumptions import Assumptions, Pair
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.lower_end import LowerEnd
from streamcatoni.estimators.point import Fit, locate
from streamcatoni.maths.bets import Bet, MomentBet, RangeBet
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.doubt import Doubt
from streamcatoni.maths.folding import coarsened
from streamcatoni.maths.outliers import DISTANCES, surely_forged
from streamcatoni.maths.rough import rough_ends
from streamcatoni.maths.scale import estimated_scale, rounded_up, seen_scale

# +1 is the evidence that the mean is high, -1 that it is low.
Sign = Literal[1, -1]
# No drift of a few σ leaves values this many σ from every mean.
BLATANT = 8.0
# While the doubt bets' wealth is this or more, the pair test decides nothing.
_DOUBTFUL = 2.0
# Nor while this many times the stated share is proved forged, which chance allows in a few values.
_BURST = 4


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
    def _sides(self) -> dict[Sign, LowerEnd] | None:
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
            1: LowerEnd(self.sample, bet, *rest),
            -1: LowerEnd(self.sample.negated(), bet.negated(), *rest),
        }

    def side(self, sign: Sign) -> LowerEnd | None:
        """One side's evidence, about the data times `sign`. None without data or a scale."""
        return self._sides[sign] if self._sides else None

    @cached_property
    def ends(self) -> Pair:
        """The two ends, even if they cross."""
        if self._sides is None:
            return self.assumptions.bounds or (-math.inf, math.inf)
        return self._sides[1].end, 0.0 - self._sides[-1].end

    @cached_property
    def coarse(self) -> Buckets:
        """The sample in as few buckets as the capped bets need."""
        return coarsened(self.sample, self.scale, self.assumptions.p) if self.scale else self.sample

    @cached_property
    def rough_ends(self) -> Pair:
        """A cheap guess of where this arm's bets pass, which proves nothing."""
        assumed, n = self.assumptions, self.sample.n
        if not n or self.scale is None:
            return -math.inf, math.inf
        k = assumed.contamination * n if assumed.capped_bets else self.k
        p = None if assumed.bounds else assumed.p
        return rough_ends(self.sample, self.scale, p, k, self.budget.end)

    @property
    def interval(self) -> Pair:
        """Holds the mean at all times; says nothing while the assumptions are contradicted."""
        if self.contradicted:
            return self.assumptions.bounds or (-math.inf, math.inf)
        return self.ends

    @cached_property
    def _forged(self) -> tuple[int, int]:
        """Lower bounds on the number of corrupt points: by any distance, and by blatant ones."""
        if self.scale is None or self.assumptions.bounds:
            return 0, 0
        counts = surely_forged(self.sample, self.scale, self.assumptions.p, 4 * self.budget.corrupt)
        return int(counts.max()), int(counts[DISTANCES >= BLATANT].max())

    @property
    def surely_forged(self) -> int:
        """A lower bound on the number of corrupt points, with a δ of its own."""
        return self._forged[0]

    @property
    def contamination_interval(self) -> Pair:
        """At least the share proved forged. At most the budget, unless the data refute that."""
        self.assumptions.require()
        if not (n := self.sample.n):
            return 0.0, 1.0
        return self.surely_forged / n, 1.0 if self.contradicted else self.k / n

    @property
    def overspent(self) -> bool:
        """Whether more values are proved forged than allowed, too far out for drift to explain."""
        return self._forged[1] > self.k

    @cached_property
    def doubtful(self) -> bool:
        """Whether the values speak against the assumptions enough to hold the pair test."""
        assumed, forged = self.assumptions, self.surely_forged
        # Under a loose bound the doubt bets miss a burst of blatant forgeries. A count does not.
        burst = forged and (
            forged > _BURST * assumed.contamination * self.sample.n
            or forged > assumed.corrupt_count(self.sample.n, 1 / _DOUBTFUL)
        )
        return bool(burst) or self._doubted(assumed.scale)

    @cached_property
    def too_spread(self) -> bool:
        """Whether the stated spread is refuted, which drift can do as well as forgeries."""
        doubt = self._doubt(self.assumptions.scale) if self.doubtful else None
        if self.surely_forged > self.k or (doubt and doubt.proved(self.budget.doubt)):
            return True
        # The pair test has no use for the ends, which are dear.
        if self.budget.paired:
            return False
        far = sum(side.forged[0] for side in (self._sides or {}).values())
        return far > self.k or self.ends[0] > self.ends[1]

    @property
    def contradicted(self) -> bool:
        return self.overspent or self.too_spread

    @property
    def warning(self) -> str | None:
        """What the data say against the assumptions, if they refute them."""
        if not self.contradicted:
            return None
        assumed, n = self.assumptions, self.sample.n
        bound = "bounds" if assumed.bounds else "moment" if assumed.moment else "std"
        stated = None if assumed.bounds else assumed.scale
        spread = seen_scale(self.sample, assumed.p, self.k) if stated else 0.0
        seen = f"the values lie further apart than this {bound} and contamination allow"
        if self.surely_forged > self.k:
            seen = (
                f"at least {self.surely_forged:,} of {n:,} values are too far out for this "
                f"{bound}, where contamination={assumed.contamination:g} allows {self.k:,}"
            )
        elif stated and stated < spread < math.inf:
            seen = f"the values spread {spread / stated:.3g} times as far as this {bound} allows"
        fitting = self._fitting_bound(max(stated, spread)) if stated else None
        return f"{seen}; if they are genuine, {fitting} would fit" if fitting else seen

    def _fitting_bound(self, least: float) -> str | None:
        """A bound on the tails that the values would raise no doubt of."""
        p = self.assumptions.p
        for scale in (1.05 * least * 1.25**step for step in range(8)):
            if 1e-140 < scale < 1e140 and not self._doubted(scale):
                moment = f"moment=({p:g}, {rounded_up(scale**p):g})"
                return moment if self.assumptions.moment else f"std={rounded_up(scale):g}"
        return None

    def _doubt(self, scale: float | None) -> Doubt | None:
        assumed = self.assumptions
        if scale is None or assumed.bounds or not self.sample.n:
            return None
        strong = assumed.adversary == "strong"
        return Doubt(self.sample, scale, assumed.p, assumed.contamination, strong)

    def _doubted(self, scale: float | None) -> bool:
        doubt = self._doubt(scale)
        return doubt is not None and doubt.seen(_DOUBTFUL)

    @cached_property
    def fit(self) -> Fit:
        values, counts = self.sample.means.tolist(), self.sample.counts.tolist()
        return locate(values, counts, self.assumptions, lambda: self.surely_forged)

    @cached_property
    def estimate(self) -> float:
        """The fit's centre, moved into the interval if there is one."""
        centre = self.fit.centre
        if self.scale is None:
            return centre
        lower, upper = self.interval
        return min(max(centre, lower), upper)
