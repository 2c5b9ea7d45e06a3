"""Which gaps an experiment can tell apart, and how many samples that takes.

Nothing here is a formula of its own. The experiment's tests are put to a sample without noise,
whose counts are a law's probabilities times n, and n or the gap is found by bisection.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable

import numpy as np

from streamcatoni.checks import Floats, integer, number, one_of
from streamcatoni.estimators.assumptions import Adversary, Assumptions, Pair
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.inference import Budget, Inference
from streamcatoni.estimators.suggest import examine, summary_of
from streamcatoni.experiment import comparison
from streamcatoni.experiment.forecast import Ending, Forecast, Plan
from streamcatoni.maths.bisection import last_holding
from streamcatoni.maths.buckets import Buckets
from streamcatoni.maths.outliers import DISTANCES

# Rewards for each arm that stand for "any number".
_ENDLESS = 1e12
_PRECISION = 1.02


def plan(
    *,
    contamination: float,
    gap: float | None = None,
    std: float | None = None,
    moment: Pair | None = None,
    bounds: Pair | None = None,
    baseline: float | None = None,
    pilot: Iterable[float] | Buffer | None = None,
    arms: int = 2,
    margin: float = 0.0,
    minimize: bool = False,
    adversary: Adversary = "huber",
    delta: float = 0.05,
) -> Plan:
    """Forecast an experiment: the smallest gap it can tell apart, and the samples a gap needs.

    The samples are a forecast of the median run with evenly split traffic, not a guarantee.

    Parameters
    ----------
    gap
        By how much the best arm's mean is better than each of the others'. By default a few gaps
        are forecast.
    baseline
        With `bounds`: the other arms' mean, such as today's conversion rate. Every value is taken
        to be at one of the bounds, which is exact for conversions and otherwise the slowest case.
    pilot
        Past values, or the `buffer` of a `CatoniMean`. They give the shape of the rewards, and
        `std` or `moment` as by `suggest_assumption` unless a bound on the tails is passed.
    arms
        How many there are.
    contamination, std, moment, bounds, margin, minimize, adversary, delta
        As for `Experiment`.

    Examples
    --------
    >>> forecast = plan(std=3, contamination=0.01, gap=0.5)
    >>> forecast.status, 3000 < forecast.samples < 12_000, 0.2 < forecast.smallest_gap < 0.3
    ('winner', True, True)
    >>> plan(std=3, contamination=0.01, gap=0.1).status
    'inconclusive'
    """
    assumed = Assumptions(
        std=std,
        moment=moment,
        bounds=bounds,
        contamination=contamination,
        adversary=adversary,
        delta=delta,
    )
    arms, margin = integer("arms", arms, at_least=2), number("margin", margin, at_least=0)
    number("arms", arms, at_most=1e6)
    sign = -1 if one_of("minimize", minimize, (False, True)) else 1
    gap = None if gap is None else number("gap", gap, at_least=0)
    assumed, law, warnings = _shape(assumed, baseline, pilot)
    model = _Model(law, assumed, arms, margin, sign)
    if gap is not None and gap > model.room:
        raise ValueError(
            f"gap must be at most {model.room:.6g}, as far as a mean of {law.mean:.6g} can "
            f"{'fall' if minimize else 'rise'} among such values, got {gap:g}"
        )
    smallest = model.smallest_gap(attacked=False)
    if gap is not None and pilot is None and not bounds and smallest / 2 < gap < 1.8 * smallest:
        warnings += (
            "So near the smallest gap, the result depends on the shape of the rewards and may be "
            "off by more than a factor of 2; plan from a pilot.",
        )
    return Plan(
        smallest_gap=smallest,
        smallest_gap_under_attack=model.smallest_gap(attacked=True),
        forecasts=tuple(map(model.forecast, model.round_gaps(smallest) if gap is None else [gap])),
        arms=arms,
        margin=margin,
        assumptions=assumed,
        warnings=warnings,
    )


def _shape(
    assumed: Assumptions, baseline: float | None, pilot: Iterable[float] | Buffer | None
) -> tuple[Assumptions, Buckets, tuple[str, ...]]:
    """The full assumptions, the other arms' law as points and weights, and any warnings."""
    if assumed.std == "auto":
        raise ValueError(
            "a plan has no data to estimate std='auto' from; pass a number, or a pilot"
        )
    if baseline is not None and (pilot is not None or not assumed.bounds):
        raise ValueError("baseline goes with bounds, in place of a pilot; leave it out")
    if pilot is not None:
        return _from_pilot(assumed, summary_of("pilot", pilot))
    if assumed.scale is None:
        raise ValueError("a plan needs one of: std; moment; bounds with a baseline; a pilot")
    if assumed.bounds:
        if baseline is None:
            raise ValueError("with bounds, a plan needs the baseline (today's mean) or a pilot")
        low, high = assumed.bounds
        share = (number("baseline", baseline, above=low, below=high) - low) / (high - low)
        return assumed, Buckets.points(np.array([low, high]), np.array([1 - share, share])), ()
    # Student's t with 2p degrees of freedom. What forgeries can fake on it lies midway between the
    # Gaussian's and the most for any law within the bound.
    p, steps = assumed.p, np.linspace(-6, 6, 121)
    points = np.sinh(steps)
    weights = (1 + points**2 / (2 * p)) ** (-p - 0.5) * np.cosh(steps)
    points *= assumed.scale / np.average(np.abs(points) ** p, weights=weights) ** (1 / p)
    return assumed, Buckets.points(points, weights), ()


def _from_pilot(
    assumed: Assumptions, pilot: Buckets
) -> tuple[Assumptions, Buckets, tuple[str, ...]]:
    warnings: tuple[str, ...] = ()
    if assumed.bounds:
        pilot = pilot.clipped(*assumed.bounds)
        if not len(pilot) or pilot.means[0] == pilot.means[-1]:
            raise ValueError(
                f"the pilot's {pilot.n:,} values do not vary within the bounds; use more data, or "
                "a baseline"
            )
    else:
        suggestion, pilot = examine(pilot, assumed.contamination)
        warnings = suggestion.warnings
        if assumed.scale is None:
            assumed = dataclasses.replace(assumed, **suggestion.options)
        spread = np.abs(pilot.means - pilot.mean) ** assumed.p
        seen = float(np.average(spread, weights=pilot.counts)) ** (1 / assumed.p)
        if assumed.scale and seen > assumed.scale:
            warnings += (
                f"The pilot's values spread {seen / assumed.scale:.3g} times as far as the bound "
                "allows, which would void the guarantee; raise it.",
            )
    return assumed, Buckets.points(pilot.means, pilot.counts), warnings


class _Model:
    """The best arm and one of the others, turned so that higher is better.

    An attack is None, or the distance from each arm's mean at which the whole share of forgeries
    sits: below the best arm's and above the other's.
    """

    def __init__(
        self, law: Buckets, assumed: Assumptions, arms: int, margin: float, sign: int
    ) -> None:
        if sign < 0:
            law = law.negated()
            if assumed.bounds:
                low, high = assumed.bounds
                assumed = dataclasses.replace(assumed, bounds=(-high, -low))
        self._points, self._weights = law.means, law.counts / law.counts.sum()
        if not assumed.bounds:
            self._points = self._points - law.mean
        self._assumed, self._arms, self._margin = assumed, arms, margin
        self._budget = Budget.for_pairs(assumed, assumed.delta, arms)
        self._scale = assumed.scale or 0.0
        # The standard deviation, of the law that is planned for.
        offsets = (law.means - law.mean) / self._scale
        self._spread = self._scale * math.sqrt(self._weights @ offsets**2)
        self.room = math.inf
        self._attacks: list[float | None] = [None]
        if assumed.bounds:
            self.room = float(law.means[-1] - law.mean)
        if assumed.contamination:
            # A forgery does most harm just inside a line beyond which it could be exposed.
            lines = [2.0] if assumed.bounds else (0.97 * DISTANCES).tolist()
            self._attacks = [line * self._scale for line in lines]

    def smallest_gap(self, attacked: bool) -> float:
        """The gap below which no number of samples names a winner."""
        if not self._assumed.contamination:
            return 0.0

        def wins(gap: float, attack: float | None) -> bool:
            pair = self._pair(gap, _ENDLESS, attack)
            return comparison.beats(*pair, 1) and not comparison.inseparable(*pair, 0.0)

        attacks = self._attacks if attacked else [None]
        return _least(wins, attacks, 1e-9 * self._scale, min(self.room, 1e3 * self._scale))

    def round_gaps(self, smallest: float) -> list[float]:
        """A few round gaps, from one that is dear to one that is cheap."""
        if smallest == math.inf:
            return [min(self.room, self._scale)]
        low = max(2 * smallest, 0.02 * self._spread)
        gaps = {float(f"{gap:.1g}") for gap in np.geomspace(low, max(4 * low, self._spread / 2), 5)}
        return sorted(gap for gap in gaps if gap <= self.room) or [self.room]

    def forecast(self, gap: float) -> Forecast:
        def decides(n: float, attack: float | None) -> bool:
            # Any arm may pass with a margin, and among close arms chance alone gives one a lead:
            # at the median, 0.67 standard errors between two, and less between more.
            luck = 1.35 * self._spread / math.sqrt(n * self._arms) if self._margin else 0.0
            lead = min(math.hypot(gap, luck), gap + self._margin / 2, self.room)
            return comparison.beats(*self._pair(lead, n, attack), 1, self._margin)

        def gives_up(n: float, attack: float | None) -> bool:
            return comparison.inseparable(*self._pair(gap, n, attack), self._margin)

        def decided_by(attacks: list[float | None]) -> float:
            n = _least(decides, attacks, 1, _ENDLESS)
            return math.inf if n < math.inf and any(gives_up(n, a) for a in attacks) else n

        n = decided_by([None])
        status: Ending
        if n < math.inf:
            outright = comparison.beats(*self._pair(gap, n, None), 1) or not self._margin
            status = "winner" if outright else "within_margin"
        else:
            status = "inconclusive"
            if (rate := self._assumed.contamination) * _ENDLESS > comparison.FEWEST_FORGERIES:
                n = _least(gives_up, [None], comparison.FEWEST_FORGERIES / rate, _ENDLESS)
        attacked = math.inf if status == "inconclusive" else decided_by(self._attacks)
        return Forecast(gap, status, self._total(n), self._total(attacked))

    def _total(self, n: float) -> int | None:
        """Over all arms, with no more digits than a forecast has."""
        return None if n == math.inf else self._arms * int(float(f"{math.ceil(n):.2g}"))

    def _pair(self, gap: float, n: float, attack: float | None) -> tuple[Inference, Inference]:
        points, weights = self._points, self._weights
        if self._assumed.bounds:
            best = self._reading(points, self._tilted(gap), n, attack, -1)
        else:
            # A larger gap is no quicker, and would swamp the law in floating point.
            best = self._reading(points + min(gap, 1e6 * self._scale), weights, n, attack, -1)
        return best, self._reading(points, weights, n, attack, 1)

    def _reading(
        self, points: Floats, weights: Floats, n: float, attack: float | None, push: int
    ) -> Inference:
        n, rate = round(n), self._assumed.contamination
        sample = Buckets.points(points, n * weights)
        if attack is not None:
            forged = Buckets.points(np.array([sample.mean + push * attack]), np.array([rate * n]))
            counts = (1 - rate) * sample.counts
            if self._assumed.adversary == "strong":
                # It replaces the values that pull hardest the other way.
                ranks = sample.counts[::push].cumsum()
                counts = np.diff(np.maximum(ranks - rate * n, 0), prepend=0)[::push]
            sample = Buckets.pooled([Buckets.points(points, counts), forged])
            sample = sample.clipped(*self._assumed.bounds or (-math.inf, math.inf))
        return Inference(sample[sample.counts > 0], self._assumed, self._budget)

    def _tilted(self, gap: float) -> Floats:
        """Weights on the same points with a mean higher by `gap`, since bounds allow no shift."""
        heights = (self._points - self._points[-1]) / self._scale

        def weights(tilt: float) -> Floats:
            tilted: Floats = self._weights * np.exp(tilt * heights)
            return tilted / float(tilted.sum())

        wanted = self._weights @ heights + gap / self._scale
        tilt = _least(lambda t, _: weights(t) @ heights >= wanted, [None], 1e-12, 1e12, 1.0001)
        return weights(min(tilt, 1e12))


def _least(
    holds: Callable[[float, float | None], bool],
    attacks: Iterable[float | None],
    low: float,
    most: float,
    precision: float = _PRECISION,
) -> float:
    """The least x from `low` to `most` at which something holds under every attack, or infinity."""
    for attack in attacks:
        if holds(low, attack):
            continue
        if not holds(most, attack):
            return math.inf
        low = last_holding(lambda x: holds(x, attack), most, low, ratio=precision)  # noqa: B023
    return low
