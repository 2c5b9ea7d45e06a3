"""How runs end: where a test passes without noise, and how far chance moves that."""

import math
from collections.abc import Callable
from functools import cache, partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.experiment.forecast import FinalStatus
from streamcatoni.experiment.methods.protocol import GROWTH
from streamcatoni.experiment.planning.expected import (
    BEST,
    ExpectedEvidence,
    ExpectedMatch,
    ExpectedPair,
)
from streamcatoni.experiment.planning.shapes import ENDLESS, Shape, law, mixed
from streamcatoni.experiment.settings import Settings
from streamcatoni.maths.bisection import last_holding
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.outliers import DISTANCES

# The evidence at each count of rewards in an arm.
Course = Callable[[float], ExpectedEvidence]
# Further arms add to the samples in proportion, so no more than these are followed.
_FOLLOWED_ARMS, _PATHS = 16, 6000
# Standard errors that chance does not reach.
_BEYOND_CHANCE = 6


class Run(NamedTuple):
    """An ending, the mean number of rewards in an arm by then, and the evidence near there."""

    status: FinalStatus
    per_arm: float
    evidence: ExpectedEvidence


class PlannedRuns:
    """Experiments whose best arm leads all the others by one gap.

    An attack is None, or the distance from each arm's mean at which the whole share of forgeries
    sits, against the best arm and for the others.
    """

    def __init__(self, settings: Settings, shape: Shape, test: ExpectedPair | ExpectedMatch):
        self._settings, self._shape, self._test = settings, shape, test
        self._assumed = assumed = settings.assumptions[BEST]
        self.scale, self.room = assumed.scale or shape.spread, shape.room(settings.sign)
        self._least = max(1, settings.least_samples)
        self._attacks = [math.inf]
        if isinstance(test, ExpectedPair) and not assumed.bounds:
            # A forgery does most harm just inside a cap, or a line beyond which it is exposed.
            lines = np.geomspace(1.5, 48, 9) if assumed.capped_bets else 0.97 * DISTANCES
            # The search is quickest if the worst comes first.
            likeliest = np.abs(np.log(3 * lines * math.sqrt(assumed.contamination or 1))).argsort()
            self._attacks = (self.scale * lines[likeliest]).tolist()

    def smallest_gap(self, attacked: bool) -> float:
        """The gap below which no number of samples names a winner."""
        settings, most = self._settings, min(self.room, 1e3 * self.scale)

        def wins(attack: float | None, gap: float) -> bool:
            evidence = self._course(gap, attack)(ENDLESS)
            return evidence.passes(0.0) and (bool(settings.margin) or not evidence.gives_up(0.0))

        if not settings.contamination:
            return 0.0
        gap = max(settings.contamination / 10, 1e-7) * self.scale
        for attack in self._attacks if attacked else [None]:
            if gap < math.inf:
                gap = _first(partial(wins, attack), gap, most)
        return gap

    def calm(self, gap: float, power: float) -> Run:
        """The run that the share `power` of runs is no longer than, if no forgery arrives."""
        course = self._course(gap, None)
        n, named = self._end(course, self._least)
        if named:
            return self._by_chance(course, gap, n, power)
        # Chance gives either arm a lead, and that puts off giving up.
        luck = NormalDist().inv_cdf((1 + power) / 2)
        n = _first(lambda n: course(n).gives_up(luck * course(n).error), n, ENDLESS)
        return Run("inconclusive", n, course(min(n, ENDLESS)))

    def attacked(self, gap: float, power: float) -> float:
        """Its count under the worst attack; infinite if that keeps any arm from being named."""
        n, worst = float(self._least), None
        for attack in self._attacks:
            later, named = self._end(course := self._course(gap, attack), n)
            if not named:
                return math.inf
            if later > n or not worst:
                n, worst = later, course
        assert worst
        return self._by_chance(worst, gap, n, power).per_arm

    def _end(self, course: Course, start: float) -> tuple[float, bool]:
        """The first count from `start` that ends a run without noise, and whether in a name."""
        margin = self._settings.margin

        n = _first(lambda n: course(n).passes(margin) or course(n).gives_up(0.0), start, ENDLESS)
        return n, n < math.inf and course(n).passes(margin)

    def _by_chance(self, course: Course, gap: float, n: float, power: float) -> Run:
        """Find the lead that passes at each look around n, and run Gaussian paths against it."""
        margin, first, last = self._settings.margin, max(self._least, n / 25), 5 * n
        known = np.unique([first, max(first, n / 3), n, last])
        errors = np.array([course(count).error for count in known])
        leads = np.array([self._passing_lead(course(count), gap) for count in known])
        looks = np.geomspace(first, last, math.ceil(math.log(last / first, GROWTH)))
        error = np.exp(np.interp(np.log(looks), np.log(known), np.log(errors)))
        # Measured from the lead at n, so that a bar of very many standard errors stays exact there.
        at_n = leads[known.searchsorted(n)]
        bar = at_n / error + np.interp(np.sqrt(looks), np.sqrt(known), (leads - at_n) / errors)
        arms = min(len(self._settings.arms), _FOLLOWED_ARMS)
        counts, outright = _paths(looks, arms, self._capped(gap) / error, bar, margin / error)
        status: FinalStatus = "winner" if outright.mean() >= 0.5 or not margin else "within_margin"
        return Run(status, float(np.quantile(counts, power)), course(n))

    def _passing_lead(self, evidence: ExpectedEvidence, gap: float) -> float:
        """The least lead over the other arm that would eliminate it."""
        gap = self._capped(gap)
        # Where a wide range limits the stakes, the lead that passes is many standard errors.
        wanted = gap + self._settings.margin
        most = 2 * wanted + _BEYOND_CHANCE * evidence.error
        steps = min(math.ceil(math.log2(12 * (gap + most) / evidence.error)), 30)
        passing = last_holding(evidence.passes, most, -gap, steps)
        return gap + passing - math.ldexp(gap + most, -steps - 1)

    def _capped(self, gap: float) -> float:
        """A larger gap is no quicker, and would swamp the law in floating point."""
        return min(gap, 1e6 * self.scale)

    def _course(self, gap: float, attack: float | None) -> Course:
        shape, sign = self._shape, self._settings.sign
        best, other = shape.moved(sign * self._capped(gap)), shape.rewards
        if attack is not None:
            best, other = self._forged(best, attack, -sign), self._forged(other, attack, sign)
        elif shape.extremes:
            best, other = mixed(best, shape.extremes), mixed(other, shape.extremes)
        return cache(lambda n: self._test.evidence(best, other, n))

    def _forged(self, rewards: Buckets, distance: float, push: int) -> Buckets:
        rate, value = self._assumed.contamination, rewards.mean + push * distance
        if distance == math.inf:
            value = (self._assumed.bounds or rewards.means)[-1 if push > 0 else 0]
        if self._assumed.adversary == "strong":
            # It replaces the values that pull hardest the other way.
            ranks = rewards.counts[::push].cumsum()
            rewards = law(rewards.means, np.diff(np.maximum(ranks - rate, 0), prepend=0)[::push])
        return mixed(rewards, law(np.array([value]), np.ones(1), rate))


def _first(holds: Callable[[float], bool], least: float, most: float) -> float:
    """The least x at which something holds, or infinity. It need not hold for all larger ones."""
    low = high = least
    while high > most or not holds(high):
        if high >= most:
            return math.inf
        low, high = high, min(4 * high, most)
    return last_holding(holds, high, low, ratio=1.03)


def _paths(
    looks: Floats, arms: int, gap: Floats, bar: Floats, margin: Floats
) -> tuple[Floats, Floats]:
    """For seeded runs, the mean count in an arm at the end, and whether one arm beat all others.

    `gap`, `bar` and `margin` are in standard errors of a difference at each look.
    """
    steps = np.random.default_rng(0).standard_normal((_PATHS // arms, arms, len(looks)))
    levels = (steps * np.sqrt(np.diff(looks, prepend=0))).cumsum(axis=2) / np.sqrt(2 * looks)
    levels[:, 0] += gap
    behind = levels.max(axis=1, keepdims=True) - levels
    out = np.logical_or.accumulate(behind > bar, axis=2)
    ended = (out | (behind + margin > bar)).sum(axis=1) >= arms - 1
    ended[:, -1] = True
    end = ended.argmax(axis=1)
    leaving = np.minimum((~out).sum(axis=2), end[:, None])
    return looks[leaving].mean(axis=1), out[np.arange(len(end)), :, end].sum(axis=1) >= arms - 1
