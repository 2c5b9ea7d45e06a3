"""Reasons not to act on a test that has passed. They can only delay a decision."""

import math
from collections.abc import Callable
from typing import NamedTuple

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.experiment import caps
from streamcatoni.experiment.figures import percent
from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.settings import MIN_SAMPLES, Arm, Settings
from streamcatoni.maths.buckets import Buckets

# Standard errors by which a lead must stand above the cap, and with no cap at all.
_ABOVE_THE_CAP, _UNCAPPED = 2.0, 3.0
# Rare values are in one arm alone once the other has had none in this many rewards, or in as many
# as brought the first arm `_TELLING` of them.
_ENOUGH, _TELLING = 2500, 11
# After this many rare values in two arms, more will not say whether they are genuine.
_LASTING = 60
# Values this many ranges above the cap are a kind of their own, and no tail of the rest. An arm in
# which they weigh this many times less than in the other has none to speak of.
_APART, _FAR_FEWER = 20.0, 15.0
# No purchase is this many times the cap, nor a delay or a cost the second figure.
_NO_PURCHASE, _NO_COST = 1e6, 1e4
# A value this many of another arm's ranges beyond it is more likely a fault than an effect.
_ANOTHER_ORDER = 1e4
# Values this many ranges outside stated bounds, in one arm alone, count against it.
_SUSPECT_RANGES = 5


class Objection(NamedTuple):
    """What a decision waits for. If it is `lasting`, more rewards will not remove it.

    One that `ends_by_itself` does so at a count that is known.
    """

    text: str
    rare_values: bool = False
    lasting: bool = False
    ends_by_itself: bool = False


class Matching(NamedTuple):
    """What comparing within blocks does to a difference of plain means clipped to `cap`."""

    cap: Pair
    shift: float
    error: float


class Cautions:
    """The checks on one metric.

    Parameters
    ----------
    sample_of
        An arm's values, unclipped.
    capped
        Whether a cap or a scale was read off the data, so that rare values may hide from it.
    scale
        A stated one. Values very far beyond it are forged, by that statement.
    """

    def __init__(
        self,
        settings: Settings,
        metric: Metric,
        sample_of: Callable[[Arm], Buckets],
        capped: bool,
        scale: float | None = None,
        matching: Callable[[Arm, Arm], Matching | None] = lambda *arms: None,
    ) -> None:
        self._metric, self._sample_of, self._matching = metric, sample_of, matching
        self._capped, self._scale = capped, scale
        self._rate = metric.contamination or 0.0
        self.least = MIN_SAMPLES * capped if settings.min_samples is None else settings.min_samples
        """The rewards that both arms need, unless the data have run out."""

    def handicap(self, better: Arm, worse: Arm) -> float:
        """How much more lead it takes to count values far outside the bounds against `better`."""
        if not self._metric.bounds:
            return 0.0
        (low, high), share = self._metric.bounds, 0.0
        a, b = self._sample_of(better), self._sample_of(worse)
        for sample, other, helps_from_above in (a, b, True), (b, a, False):
            far = caps.FarOutside.of(sample, (low, high), [other], _SUSPECT_RANGES)
            helping = far.above if helps_from_above != self._metric.minimize else far.below
            share += helping / max(sample.n, 1)
        return max(0.0, share - self._rate) * (high - low) / (1 - self._rate)

    def objection(self, better: Arm, worse: Arm, margin: float) -> Objection | None:
        """Why the cap may mislead in saying that `better` beats `worse` less `margin`."""
        if not self._capped:
            return None
        a, b, matching = self._sample_of(better), self._sample_of(worse), None
        if not a.n or not b.n:
            return None
        matching = self._matching(better, worse)
        cap = matching.cap if matching else caps.automatic_range([a, b], self._rate)
        if self._metric.minimize:
            a, b, cap = a.negated(), b.negated(), (-cap[1], -cap[0])
        for end in (better, a, b, cap[1]), (worse, b.negated(), a.negated(), -cap[0]):
            if objection := self._flood(*end, margin):
                return objection
        lead, error = caps.plain_lead(a, b, *caps.wider_range([a, b], 0.0))
        if lead + margin < _UNCAPPED * error:
            room = caps.plain_lead(a, b, *cap)[0] + margin
            sides = (
                (worse, b, better, a, cap[1]),
                (better, a.negated(), worse, b.negated(), -cap[0]),
            )
            for side in sides:
                if objection := self._rare_values(*side, cap[1] - cap[0], room, margin):
                    return objection
        low, high = caps.wider_range([a, b], self._rate)
        lead, error = caps.plain_lead(a, b, min(low, cap[0]), max(high, cap[1]))
        if matching:
            within = caps.plain_lead(a, b, *cap)[1]
            lead += matching.shift
            error = math.sqrt(max(error * error - within * within, 0) + matching.error**2)
        if lead + margin < _ABOVE_THE_CAP * error:
            return Objection(
                f"{better!r} is ahead of {worse!r} on capped values, but not yet once the largest "
                "values count too"
            )
        return None

    def _flood(
        self, arm: Arm, own: Buckets, other: Buckets, cap: float, margin: float
    ) -> Objection | None:
        """Whether the lead rests on values of another order in `arm`, which the cap has let in."""
        low, high = caps.automatic_range([other], self._rate)
        line = high + _ANOTHER_ORDER * (high - low)
        rest = own[own.means <= line]
        far = own.n - rest.n
        # Most of an arm cannot be forged.
        if low == high or cap <= line or not 0 < far < rest.n:
            return None
        lead, error = caps.plain_lead(rest, other, *caps.automatic_range([rest, other], self._rate))
        if lead + margin >= _ABOVE_THE_CAP * error:
            return None
        text = (
            f"the lead rests on {far:,} of {arm!r}'s {own.n:,} values, which are of another order "
            f"than the rest and more than contamination={self._rate:g} allows. If they are forged, "
            "raise it; if they are genuine, state bounds"
        )
        return Objection(text, rare_values=True, lasting=far >= _LASTING)

    def _rare_values(
        self,
        arm: Arm,
        own: Buckets,
        other_arm: Arm,
        other: Buckets,
        cap: float,
        width: float,
        lead: float,
        margin: float,
    ) -> Objection | None:
        """Whether values above the cap in `arm` might be genuine, and would then undo the lead."""
        size = max(abs(cap), abs(own.median))
        size *= _NO_COST if self._metric.minimize else _NO_PURCHASE
        if reach := caps.WIDEST * self._scale if self._scale else size:
            own, other = (s[abs(s.means - s.median) <= reach] for s in (own, other))
        hidden = caps.Excess.of(own, cap)
        if hidden.share <= 0.5 and not (hidden.typical > _APART * width and hidden.mean > lead):
            return None
        here, there = (caps.Excess.of(s, cap, hidden.typical / 3) for s in (own, other))
        if not here.n:
            return None
        in_both = there.mean > here.mean / _FAR_FEWER
        alone = not in_both and (other.n >= _ENOUGH or here.n * other.n >= _TELLING * own.n)
        # Rare harm comes in one arm alone too. It is not waved through until it is clearly rarer
        # than what a cap leaves out.
        few = here.n + 2 * math.sqrt(here.n) <= caps.LEFT_OUT * self._rate * own.n
        if alone and (margin <= 0 or few):
            return None
        seen = f"extreme values ({here.n:,}) are {percent(here.share)} of the total in {arm!r}"
        if not in_both:
            what = (
                "they are few enough to be forged" if alone else f"{other_arm!r} has none like them"
            )
            text = f"{seen}, and it is too soon to say that {what}"
            return Objection(text, rare_values=True)
        return Objection(
            f"{seen} and {percent(there.share)} in {other_arm!r} ({there.n:,}). The cap "
            "hides them, and only you know whether they are genuine: if so, lower contamination to "
            f"well under {here.n / own.n:.1g}; if not, state a std",
            rare_values=True,
            lasting=bool(self._rate) and here.n + there.n >= _LASTING and there.n >= 5,
        )
