"""Each arm's estimate, interval and difference from the control, by the test that decides."""

import math
from collections.abc import Mapping
from dataclasses import astuple
from typing import NamedTuple, Protocol

import numpy as np

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.estimators.budget import Budget
from streamcatoni.estimators.inference import Inference
from streamcatoni.experiment import accounting, caps, comparison
from streamcatoni.experiment.methods.guardrails import Guardrail
from streamcatoni.experiment.methods.matched import MatchedTest
from streamcatoni.experiment.observations import Observations
from streamcatoni.experiment.results import Difference, MetricSummary, Safety
from streamcatoni.experiment.series import Series
from streamcatoni.experiment.settings import Arm
from streamcatoni.maths.buckets import Buckets

_UNBOUNDED = -math.inf, math.inf
# Standard errors between two arms' covariates that random assignment does not explain.
_UNEQUAL = 4.5
_QUANTILES = {"median": 0.5, "p95": 0.95, "p99": 0.99}


class Level(NamedTuple):
    estimate: float
    lower: float
    upper: float


class Figures(Protocol):
    """What a test says of one metric."""

    @property
    def capped(self) -> Pair | None:
        """The range to which values were clipped, unless the claim is about the mean."""

    def level(self, arm: Arm) -> Level: ...

    def lead(self, arm: Arm, other: Arm) -> float:
        """The estimate of by how much `arm` is better."""

    def met(self, arm: Arm, other: Arm) -> bool:
        """Whether `lead` compares like with like."""

    def difference(self, arm: Arm, control: Arm) -> Difference: ...


class PairFigures:
    """The reward's true means. An arm is read again only when it has new rewards."""

    def __init__(self, observations: Observations) -> None:
        settings, self._rewards = observations.settings, observations.rewards
        self._settings = settings.with_delta(accounting.delta_of(settings, "pair"))
        self._read: dict[Arm, Inference] = {}
        self._differences: dict[Arm, tuple[Inference, Inference, Difference]] = {}

    @property
    def capped(self) -> Pair | None:
        return _if_clipped(
            self._settings.bounds, [seen.summary() for seen in self._rewards.values()]
        )

    def inference(self, arm: Arm) -> Inference:
        own = self._own_inference(arm)
        if own.scale is not None or not self._settings.scale_estimated:
            return own
        known = max(self._own_inference(other).scale or 0.0 for other in self._rewards)
        return comparison.with_borrowed_scales({arm: own}, known)[arm]

    def level(self, arm: Arm) -> Level:
        inference = self.inference(arm)
        return Level(inference.estimate, *inference.interval)

    def lead(self, arm: Arm, other: Arm) -> float:
        gap = self.inference(arm).estimate - self.inference(other).estimate
        return self._settings.sign * gap

    def met(self, arm: Arm, other: Arm) -> bool:
        return True

    def difference(self, arm: Arm, control: Arm) -> Difference:
        pair = self.inference(arm), self.inference(control)
        if arm not in self._differences or self._differences[arm][:2] != pair:
            self._differences[arm] = *pair, comparison.difference(*pair, len(self._rewards))
        return self._differences[arm][2]

    def _own_inference(self, arm: Arm) -> Inference:
        seen, settings = self._rewards[arm], self._settings
        if arm not in self._read or self._read[arm].sample.n != seen.n:
            assumed, sample = settings.assumptions[arm], seen.summary()
            budget = Budget.for_interval(assumed, settings.delta / len(settings.arms))
            sample = sample.clipped(*assumed.bounds) if assumed.bounds else sample
            self._read[arm] = Inference(sample, assumed, budget)
        return self._read[arm]


class MatchedFigures:
    """One metric's capped means over the blocks in which arms met. Its ends share `delta`."""

    def __init__(
        self, observations: Observations, name: str, delta: float, rail: Guardrail | None = None
    ) -> None:
        settings, self._series = observations.settings, observations.series[name]
        self._position, self._rail = observations.position, rail
        self._gains: dict[tuple[str, Arm], tuple[object, float]] = {}
        self._base = settings.arms[0] if settings.control is None else settings.control
        self._test = MatchedTest(observations, self._series, accounting.end_level(settings, delta))
        self._level, self._denominator = delta / (2 * len(settings.arms)), None
        if self._series.denominator:
            self._level /= 2
            level = accounting.end_level(settings, delta)
            self._denominator = MatchedTest(observations, self._series.denominator, level)

    @property
    def capped(self) -> Pair | None:
        series, cap = self._series, self._series.cap
        if series.metric.range:
            return _if_clipped(series.metric.bounds, [seen.summary() for seen in series.values])
        if series.used == (0, 1) and caps.is_rate([seen.summary() for seen in series.values]):
            return None
        return series.used or ((cap.low, cap.high) if cap else None)

    def level(self, arm: Arm) -> Level:
        estimate, lower, upper = self._unadjusted(arm)
        # What a covariate explains is taken off the differences, and the levels must agree.
        if self._series.metric.covariate and arm != self._base and self._test.lead(arm, self._base):
            gap = self._test.sign * self.lead(arm, self._base)
            estimate = self._unadjusted(self._base).estimate + gap
        return Level(estimate, min(lower, estimate), max(upper, estimate))

    def lead(self, arm: Arm, other: Arm) -> float:
        if arm != other and (lead := self._test.lead(arm, other)):
            return lead.estimate + self._test.sign * self._recapped_gap(arm, other)
        return self._test.sign * (self._unadjusted(arm).estimate - self._unadjusted(other).estimate)

    def difference(self, arm: Arm, control: Arm) -> Difference:
        # A guardrail's ends are those that its status is read from.
        tests = (self._rail.clearing, self._rail.harming) if self._rail else (self._test,) * 2
        ends = tests[0].lowest(arm, control), -tests[1].lowest(control, arm)
        lower, upper = comparison.oriented(ends, 1 if self._test.sign > 0 else -1)
        lower, upper = _stretched(lower, upper, self._recapped_gap(arm, control))
        estimate, base = self._test.sign * self.lead(arm, control), self.level(control)
        if not self._denominator and (limits := self._series.metric.range):
            lower, upper = max(lower, limits[0] - limits[1]), min(upper, limits[1] - limits[0])
        lower, upper = min(lower, estimate), max(upper, estimate)
        # A level of 0 comes out of the sums as a rounding error.
        known = abs(base.estimate) > 1e-9 * abs(estimate)
        relative, ratios = estimate / abs(base.estimate) if known else None, _UNBOUNDED
        if (base.lower > 0 or base.upper < 0) and upper - lower < math.inf:
            ratios = _extremes([gap / abs(end) for gap in (lower, upper) for end in base[1:]])
        cap = self._series.used
        if cap and cap[0] >= 0 and base.estimate > 0:
            # Rewards that are never negative cannot fall by more than all of the control's.
            ratios = max(ratios[0], min(-1.0, relative or 0.0)), ratios[1]
        return Difference(estimate, lower, upper, relative, *ratios)

    def met(self, arm: Arm, other: Arm) -> bool:
        return self._test.lead(arm, other) is not None

    def covariates_differ(self, arm: Arm, other: Arm) -> bool:
        test = self._test
        return max(abs(test.imbalance(arm, other)), test.unequally_recorded(arm, other)) > _UNEQUAL

    def denominators_differ(self, arm: Arm, other: Arm) -> bool:
        test = self._denominator
        return test is not None and (test.beats(arm, [other], 0) or test.beats(other, [arm], 0))

    def summary(self, arm: Arm, control: Arm | None, status: Safety | None) -> MetricSummary:
        series, position, capped = self._series, self._position[arm], self.capped
        metric, sample = series.metric, series.values[position].summary()
        quantiles = None
        if metric.above is not None and sample.n:
            rows = sample.counts.cumsum().searchsorted(np.array([*_QUANTILES.values()]) * sample.n)
            quantiles = dict(zip(_QUANTILES, sample.means[rows].tolist(), strict=True))
        samples = [series.compared(i) for i in self._position.values()]
        return MetricSummary(
            sample.n,
            *self.level(arm),
            missing=int(series.missing[position]),
            difference=None if control in (None, arm) else self.difference(arm, self._base),
            status=status,
            capped=capped,
            beyond_cap=beyond(sample, capped),
            minimize=metric.minimize,
            tolerance=metric.tolerance,
            above=metric.above,
            rate=not metric.per and caps.is_rate(samples),
            quantiles=quantiles,
        )

    def _unadjusted(self, arm: Arm) -> Level:
        own = self._plain_level(self._test, arm)
        if not self._denominator:
            return own
        under = self._plain_level(self._denominator, arm)
        ends = _UNBOUNDED
        if under.lower > 0 and max(own.upper - own.lower, under.upper) < math.inf:
            ends = _extremes([top / bottom for top in own[1:] for bottom in under[1:]])
        return Level(own.estimate / under.estimate if under.estimate else 0.0, *ends)

    def _recapping(self, series: Series, arm: Arm) -> float:
        """Earlier blocks had other ranges, while the figures are for the one that is named."""
        position = self._position[arm]
        state = series.values[position].n, series.run, float(series.now()[1].sets.sum())
        if self._gains.get(key := (series.name, arm), ((), 0.0))[0] != state:
            self._gains[key] = state, series.recapping(position)
        return self._gains[key][1]

    def _recapped_gap(self, arm: Arm, other: Arm) -> float:
        gains = [self._recapping(self._series, a) for a in (arm, other)]
        return (gains[0] - gains[1]) / self._test.unit

    def _plain_level(self, test: MatchedTest, arm: Arm) -> Level:
        series, limits = test.series, test.series.metric.range or _UNBOUNDED
        if found := test.level_of(arm, self._level):
            estimate, (lower, upper) = found
            gain = self._recapping(series, arm)
            lower, upper = _stretched(lower, upper, gain)
            return Level(estimate + gain, max(lower, limits[0]), min(upper, limits[1]))
        sample = series.compared(self._position[arm])
        cap = series.metric.range or caps.automatic_range([sample], series.contamination)
        return Level(sample.clipped(*cap).mean, *limits)


def with_proved_end(difference: Difference, end: float, side: int) -> Difference:
    """A difference that was once proved above `end`, or with `side` -1 below it.

    The ends hold at all times together, so later noise need not take that back.
    """
    estimate, lower, upper, relative, low, high = astuple(difference)
    if side > 0 and lower < end < estimate:
        lower, low = end, max(low, 0.0) if end >= 0 else low
    elif side < 0 and estimate < end < upper:
        upper, high = end, min(high, 0.0) if end <= 0 else high
    return Difference(estimate, lower, upper, relative, low, high)


def beyond(sample: Buckets, capped: Pair | None) -> float:
    """The share of a sample outside a range."""
    return caps.outside(sample, *capped).n / sample.n if capped and sample.n else 0.0


def _if_clipped(bounds: Pair | None, samples: list[Buckets]) -> Pair | None:
    return bounds if bounds and any(beyond(sample, bounds) for sample in samples) else None


def _stretched(lower: float, upper: float, shift: float) -> Pair:
    """An interval that holds the proved one, and also that moved by an estimated shift."""
    return lower + min(shift, 0.0), upper + max(shift, 0.0)


def _extremes(values: list[float]) -> Pair:
    return min(values), max(values)


def leader_of(figures: Figures, counts: Mapping[Arm, int]) -> Arm:
    """The arm with the best estimate, among those with a reward."""
    arms = [arm for arm, n in counts.items() if n] or [next(iter(counts))]
    leader = arms[0]
    for arm in arms[1:]:
        leader = arm if figures.lead(arm, leader) > 0 else leader
    return leader
