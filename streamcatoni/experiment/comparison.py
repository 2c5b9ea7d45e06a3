"""What two arms' samples say of each other."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import BLATANT, Inference, Sign
from streamcatoni.experiment.settings import Arm
from streamcatoni.experiment.verdict import Difference
from streamcatoni.maths import pair
from streamcatoni.maths.bisection import last_holding
from streamcatoni.maths.capped import CappedEvidence, capped_bets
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
    """Whether a's mean times `sign` is proved to exceed b's less `margin`, beyond doubt."""
    return _passes(a, b, sign, margin) and not (a.doubtful or b.doubtful)


def _passes(
    a: Inference, b: Inference, sign: Sign, margin: float, weighted_for: float | None = None
) -> bool:
    first, second = (a, b)[::sign]
    above, below = _bets(first, 1, weighted_for), _bets(second, -1, weighted_for)
    return bool(above and below and pair.beats(above, below, a.budget.end, margin))


def _bets(arm: Inference, sign: Sign, weighted_for: float | None = None) -> pair.Side | None:
    """On the rewards times `sign`; None without data or a scale."""
    assumed, guess = arm.assumptions, oriented(arm.rough_ends, sign)[0]
    if not assumed.capped_bets:
        side = arm.side(sign)
        return pair.Side(side.evidence, guess) if side else None
    if not arm.sample.n or arm.scale is None:
        return None
    rate, sample = assumed.contamination, arm.coarse if sign == 1 else arm.coarse.negated()
    bets = capped_bets(assumed.p, rate if weighted_for is None else weighted_for)
    return pair.Side(CappedEvidence(sample, bets, arm.scale, rate), guess)


def inseparable(a: Inference, b: Inference, margin: float) -> bool:
    """A forecast that no number of samples will order the two, even to within `margin`.

    It takes blatant forgeries out and keeps the whole budget, since a forger may yet hide better.
    """
    (a_now, a_limit, a_pad), (b_now, b_limit, b_pad) = map(_hidden_forgery_ends, (a, b))
    # A gap at the very edge of what can be faked would otherwise keep a test running for ever.
    edge = 0.05 * (a_limit[1] - a_limit[0] + b_limit[1] - b_limit[0])
    luck = 0.0
    for now, limit in (
        (a_now[0] - b_now[1], a_limit[0] - b_limit[1]),
        (b_now[0] - a_now[1], b_limit[0] - a_limit[1]),
    ):
        if not limit + 3 * (limit - now) + margin < edge < math.inf:
            return False
        luck = max(luck, limit - now)
    if not a.assumptions.capped_bets:
        return True
    # Where forgeries use up the stated spread, the capped bets reach further than those ends.
    a, b, slack = _endless(a), _endless(b), margin + luck - edge - a_pad - b_pad
    return not (_passes(a, b, 1, slack) or _passes(b, a, 1, slack))


def _endless(arm: Inference) -> Inference:
    """Very many values like these, but for the blatant ones."""
    sample, reach = arm.sample, 2 * BLATANT * (arm.scale or 0.0)
    near = sample[(sample.maxs >= sample.median - reach) & (sample.mins <= sample.median + reach)]
    if sample.n - near.n > 2 * arm.surely_forged:
        near = sample
    many = dataclasses.replace(near, counts=1e4 * near.counts)
    return Inference(many, arm.assumptions, arm.budget, arm.scale)


def _hidden_forgery_ends(arm: Inference) -> tuple[Pair, Pair, float]:
    """The interval as it is, as it would be with no sampling error, and the padding of both."""
    lower, upper = arm.side(1), arm.side(-1)
    if lower is None or upper is None:
        return (-math.inf, math.inf), (-math.inf, math.inf), 0.0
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
    return (now[0] - pad, now[1] + pad), (limit[0] - pad, limit[1] + pad), pad


def fraud_survived(
    a: Inference, b: Inference, sign: Sign, margin: float, arms: int, proved: float, most: float
) -> float:
    """The largest contamination up to `most` at which a still beats b; at least `proved`.

    Every rate tried has the same bets and splits δ in the same way, so a pass at one
    rate implies a pass at the true one if that is lower. The search costs no δ.
    """
    weighted_for = a.assumptions.contamination or 0.01

    def at(arm: Inference, rate: float) -> Inference:
        assumed = dataclasses.replace(arm.assumptions, contamination=rate)
        budget = Budget.for_pairs(assumed, assumed.delta, arms)
        sample = arm.coarse if assumed.capped_bets else arm.sample
        return Inference(sample, assumed, budget, arm.scale)

    def passes(rate: float) -> bool:
        return _passes(at(a, rate), at(b, rate), sign, margin, weighted_for)

    low = max(1.03 * proved, 0.1 / max(a.sample.n, b.sample.n, 1))
    if low >= most:
        return min(proved, most)
    # A test that has only just passed, as most have, survives little more than was stated.
    near = min(1.25 * low, most)
    if passes(near):
        return (
            most if near == most or passes(most) else last_holding(passes, near, most, ratio=1.03)
        )
    return last_holding(passes, low, near, ratio=1.03) if passes(low) else proved


def difference(arm: Inference, control: Inference, arms: int) -> Difference:
    """The pair test inverted: the range over the pairs of means that neither direction refutes.

    That is 2 (K - 1) tests over all arms, which is what the eliminations' budget pays for.
    """
    a_low, a_high, c_low, c_high = _plausible_means(arm, control, arms)
    estimate = arm.estimate - control.estimate
    relative = estimate / abs(control.estimate) if control.estimate else None
    ratios = [-math.inf, math.inf]
    with np.errstate(over="ignore", invalid="ignore"):
        lower, upper = float((a_low - c_high).min()), float((a_high - c_low).max())
        if (c_low.min() > 0 or c_high.max() < 0) and upper - lower < math.inf:
            corners = np.array([(a - c) / abs(c) for a in (a_low, a_high) for c in (c_low, c_high)])
            ratios = [float(corners.min()), float(corners.max())]
            ratios += [] if relative is None else [relative]
    lower, upper = min(lower, estimate), max(upper, estimate)
    return Difference(estimate, lower, upper, relative, min(ratios), max(ratios))


def _plausible_means(arm: Inference, control: Inference, arms: int) -> pair.Region:
    assumed = arm.assumptions
    budget = Budget.for_pairs(assumed, assumed.delta, arms)
    both = [Inference(r.sample, r.assumptions, budget, r.scale) for r in (arm, control)]
    # The strong adversary voids the pair test at unequal counts, so each arm stands alone.
    strong, trusted = assumed.adversary == "strong", [not r.contradicted for r in (arm, control)]
    if not strong and all(trusted):
        (a, minus_a), (c, minus_c) = ((_bets(each, 1), _bets(each, -1)) for each in both)
        if (
            a
            and minus_a
            and c
            and minus_c
            and (found := pair.region((a, minus_a), (c, minus_c), budget.end))
        ):
            return found
    ends = [assumed.bounds or (-math.inf, math.inf)] * 2
    for row, each in enumerate(both):
        lower, upper = each.side(1), each.side(-1)
        if strong and trusted[row] and lower and upper:
            low, high = (end.evidence.lower_end(budget.end / 2, 1e-3) for end in (lower, upper))
            ends[row] = low, -high
    return pair.Region(*np.reshape(ends, (4, 1)))
