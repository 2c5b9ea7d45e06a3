"""What two arms' samples say of each other."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.inference import Budget, Inference, Sign
from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.verdict import Difference
from streamcatoni.maths import pair
from streamcatoni.maths.bisection import last_holding
from streamcatoni.maths.evidence import Evidence

# With fewer forgeries than this expected in an arm, sampling error is still the larger part, and
# no forecast is made.
FEWEST_FORGERIES = 30


def oriented(ends: Pair, sign: Sign) -> Pair:
    """An interval for the mean times `sign`."""
    return ends if sign == 1 else (-ends[1], -ends[0])


def with_borrowed_scales(arms: Mapping[Arm, Inference], known: float = 0.0) -> dict[Arm, Inference]:
    """An arm whose rewards have hardly varied yet takes the largest of the others' scales."""
    largest = max([known, *(arm.scale or 0.0 for arm in arms.values())])
    return {
        name: Inference(arm.sample, arm.assumptions, arm.budget, largest)
        if arm.scale is None and largest and _nearly_constant(arm)
        else arm
        for name, arm in arms.items()
    }


def _nearly_constant(arm: Inference) -> bool:
    return bool(len(arm.sample) and 2 * arm.sample.counts.max() > arm.sample.n)


def beats(a: Inference, b: Inference, sign: Sign, margin: float = 0.0) -> bool:
    """Whether a's mean times `sign` is proved to exceed b's, less `margin`."""
    above, below = a.side(sign), b.side(_opposite(sign))
    if above is None or below is None or math.isinf(above.end) or math.isinf(below.end):
        return False
    stride = sum(side.length for side in (above, below)) / 2
    start = above.end / 2 - (below.end + margin) / 2
    return pair.beats(above.evidence, below.evidence, a.budget.end, margin, start, stride)


def inseparable(a: Inference, b: Inference, margin: float) -> bool:
    """A forecast that no number of samples will order the two, even to within `margin`.

    It takes blatant forgeries out and keeps the whole budget, since a forger may yet hide better.
    """
    (a_now, a_limit), (b_now, b_limit) = _hidden_forgery_ends(a), _hidden_forgery_ends(b)
    # A gap at the very edge of what can be faked would otherwise keep a test running for ever.
    edge = 0.05 * (a_limit[1] - a_limit[0] + b_limit[1] - b_limit[0])
    for now, limit in (
        (a_now[0] - b_now[1], a_limit[0] - b_limit[1]),
        (b_now[0] - a_now[1], b_limit[0] - a_limit[1]),
    ):
        if not limit + 3 * (limit - now) + margin < edge < math.inf:
            return False
    return True


def _hidden_forgery_ends(arm: Inference) -> tuple[Pair, Pair]:
    """The interval as it is, and as it would be with no sampling error."""
    lower, upper = arm.side(1), arm.side(-1)
    if lower is None or upper is None:
        return (-math.inf, math.inf), (-math.inf, math.inf)
    sample = arm.sample.trimmed(lower.forged[0], upper.forged[0])
    strong = arm.assumptions.adversary == "strong"

    def ends(k: int, level: float) -> Pair:
        low = Evidence(sample, lower.evidence.bet, k, strong).lower_end(level, 1e-2)
        high = Evidence(sample.negated(), upper.evidence.bet, k, strong).lower_end(level, 1e-2)
        return low, -high

    expected = math.floor(arm.assumptions.contamination * sample.n)
    now, limit = ends(arm.k, arm.budget.end), ends(expected, 1.0)
    # Near-constant rewards leave nothing to strike out, and a test of them would never end.
    least = arm.assumptions.contamination * (arm.scale or 0.0)
    pad = max(0.0, least - (limit[1] - limit[0]) / 2)
    return (now[0] - pad, now[1] + pad), (limit[0] - pad, limit[1] + pad)


def fraud_survived(
    a: Inference, b: Inference, sign: Sign, margin: float, arms: int, proved: float, most: float
) -> float:
    """The largest contamination up to `most` at which a still beats b; at least `proved`.

    Every rate tried splits δ in the same way, and a pass at one rate implies a pass at the true one
    if that is lower. So the search costs no δ.
    """

    def passes(rate: float) -> bool:
        both = []
        for r in (a, b):
            assumed = dataclasses.replace(r.assumptions, contamination=rate)
            budget = Budget.for_pairs(assumed, assumed.delta, arms)
            both.append(Inference(r.sample, assumed, budget, r.scale))
        return beats(both[0], both[1], sign, margin)

    # A test that has only just passed, as most have, is settled by the first try.
    low, high = max(1.03 * proved, 0.1 / max(a.sample.n, b.sample.n, 1)), most
    if low >= high or not passes(low):
        return min(proved, most)
    return high if passes(high) else last_holding(passes, low, high, ratio=1.03)


def difference(arm: Inference, control: Inference, arms: int) -> Difference:
    """The pair test inverted: the shifts that it cannot refute in either direction.

    That is 2 (K - 1) tests over all arms, which is what the eliminations' budget pays for.
    """
    budget = Budget.for_pairs(arm.assumptions, arm.assumptions.delta, arms)
    a, c = (Inference(r.sample, r.assumptions, budget, r.scale) for r in (arm, control))
    # The strong adversary voids the pair test at unequal counts, so each arm stands alone.
    strong = arm.assumptions.adversary == "strong"
    level = budget.end * (0.5 if strong else pair.SOLO)
    (a_low, a_high), (c_low, c_high) = (
        _solo_ends(r, level, trusted=not shown.contradicted)
        for r, shown in ((a, arm), (c, control))
    )
    lower, upper = a_low - c_high, a_high - c_low
    if not strong and upper - lower < math.inf and not (arm.contradicted or control.contradicted):
        middle = lower / 2 + upper / 2
        lower, upper = _largest_gap(a, c, lower, middle), -_largest_gap(c, a, -upper, -middle)
    estimate = arm.estimate - control.estimate
    lower, upper = min(lower, estimate), max(upper, estimate)
    relative = estimate / abs(control.estimate) if control.estimate else None
    ratios = [-math.inf, math.inf]
    if (c_low > 0 or c_high < 0) and c_high - c_low < math.inf:
        ratios = [gap / abs(base) for gap in (lower, upper) for base in (c_low, c_high)]
        ratios += [] if relative is None else [relative]
    return Difference(estimate, lower, upper, relative, min(ratios), max(ratios))


def _solo_ends(arm: Inference, level: float, trusted: bool) -> Pair:
    lower, upper = arm.side(1), arm.side(-1)
    if lower is None or upper is None or not trusted:
        return arm.assumptions.bounds or (-math.inf, math.inf)
    return lower.evidence.lower_end(level, 1e-3), -upper.evidence.lower_end(level, 1e-3)


def _largest_gap(a: Inference, b: Inference, proved: float, beyond: float) -> float:
    return last_holding(lambda gap: beats(a, b, 1, -gap), proved, beyond, steps=7)


def _opposite(sign: Sign) -> Sign:
    return -1 if sign == 1 else 1
