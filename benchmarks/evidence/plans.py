"""Instances on which `plan` and a verdict's `remaining` are set against simulated experiments."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.evidence import races
from benchmarks.evidence.contest import Instance, play
from benchmarks.evidence.traffic import Rng, Rows
from streamcatoni import Experiment, plan
from streamcatoni.simulate import (
    Bernoulli,
    Gaussian,
    Huber,
    Law,
    Lognormal,
    Pareto,
    StudentT,
    ZeroInflated,
)

PILOT = 20_000
# A run is cut off at this many times the samples planned.
_PATIENCE = 8


class Comparison(NamedTuple):
    """The ending and the samples at powers of 0.5 and 0.8, as planned and as simulated."""

    planned_status: str
    usual_status: str
    planned: tuple[int, int]
    simulated: tuple[float, float]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    """Rows whose last arm leads the others by `gap`.

    The plan is told the gap and the options, and of the rewards only a baseline or a pilot.
    """

    draw: Callable[[Rng, int], Rows]
    gap: float
    options: dict[str, Any]
    known: dict[str, Any]
    pilot: bool = False
    attacked: bool = False

    def planned(self, power: float) -> tuple[str, int, tuple[str, ...]]:
        known, options = dict(self.known), dict(self.options)
        if self.pilot:
            rows = self.draw(np.random.default_rng(10**6), known.get("arms", 2) * PILOT)
            rows = rows[rows.arms == 0]
            known["pilot"] = rows.rewards
            if "covariate" in options:
                options["covariate"] = rows.columns[options["covariate"]]
        found = plan(gap=self.gap, power=power, **known, **options)
        samples = found.forecasts[0].samples_under_attack if self.attacked else found.samples
        return found.status, samples, found.warnings

    def runs(self, count: int, rows: int) -> Iterator[tuple[Experiment, Iterator[int]]]:
        for seed in range(count):
            experiment = Experiment(range(self.known.get("arms", 2)), **self.options)
            yield experiment, play(self.draw(np.random.default_rng(seed), rows), experiment)

    def compare(self, runs: int) -> Comparison:
        (status, median, warnings), (_, most, _) = self.planned(0.5), self.planned(0.8)
        ends = [
            ([*used][-1], ran.verdict.status) for ran, used in self.runs(runs, _PATIENCE * median)
        ]
        samples, statuses = zip(*ends, strict=True)
        usual = Counter(statuses).most_common(1)[0][0]
        return Comparison(status, usual, (median, most), np.quantile(samples, [0.5, 0.8]), warnings)

    def remaining(self, runs: int, shares: tuple[float, ...]) -> list[list[float]]:
        """At each share of the planned samples, `remaining` over what was still needed.

        A run that has ended by then is left out, and one that makes no forecast counts as NaN.
        """
        median = self.planned(0.5)[1]
        ratios: list[list[float]] = [[] for _ in shares]
        for experiment, used in self.runs(runs, _PATIENCE * median):
            said = []
            for samples in used:
                due = len(said) < len(shares) and samples >= shares[len(said)] * median
                if due and not experiment.done:
                    said.append((samples, experiment.verdict.remaining or np.nan))
            for found, (then, remaining) in zip(ratios, said, strict=False):
                found.append(remaining / max(samples - then, 1))
        return ratios


def _case(
    rest: Law,
    best: Law,
    rate: float,
    arms: int = 2,
    pilot: bool = False,
    forged_at: float | None = None,
    **options: Any,
) -> Case:
    """Forgeries are `forged_at` from each arm's mean, against the best arm."""
    laws = dict(zip(map(str, range(arms)), [rest] * (arms - 1) + [best], strict=True))
    attacks = {
        arm: Huber(rate, law.mean + forged_at * (-1 if law is best else 1))
        for arm, law in laws.items()
        if forged_at
    }
    known = {"arms": arms} | ({"baseline": rest.mean} if "bounds" in options and not pilot else {})
    options["contamination"], gap = rate, abs(best.mean - rest.mean)
    return Case(Instance(laws, attacks).rows, gap, options, known, pilot, bool(forged_at))


def _shifted(law: Law, gap: float, rate: float, p: float = 2, **options: Any) -> Case:
    return _case(law, law + gap, rate, **law.assumption(p) | options)


def _conversions(rest: float, best: float, rate: float, **options: Any) -> Case:
    return _case(Bernoulli(rest), Bernoulli(best), rate, bounds=(0, 1), **options)


def _piloted(rest: Law, best: Law, rate: float, **options: Any) -> Case:
    return _case(rest, best, rate, pilot=True, **options)


def _adjusted(draw: Callable[[Rng, int], Rows], gap: float, rate: float) -> Case:
    return Case(draw, gap, {"contamination": rate, "covariate": "before"}, {}, pilot=True)


_G, _L = Gaussian(), Lognormal(10)

CASES = {
    "std: Gaussian, gap 1σ": _shifted(_G, 1, 0),
    "std: Gaussian, gap 0.03σ": _shifted(_G, 0.03, 0),
    "std: Gaussian, gap 0.2σ, 3 times too high": _shifted(_G, 0.2, 0, std=3),
    "std: Gaussian, gap 0.3σ, ε = 1%": _shifted(_G, 0.3, 0.01),
    "std: Gaussian, gap 0.17σ, ε = 1%": _shifted(_G, 0.17, 0.01),
    "std: Gaussian, gap 0.6σ, ε = 1%, strong": _shifted(_G, 0.6, 0.01, adversary="strong"),
    "std: Gaussian, gap 0.5σ, ε = 1% forged at 6σ": _shifted(_G, 0.5, 0.01, forged_at=6),
    "std: t(3), gap 0.6σ, ε = 5%": _shifted(StudentT(3), 0.6 * StudentT(3).std, 0.05),
    "std: lognormal, gap 0.17σ, ε = 1%": _shifted(_L, 0.17 * _L.std, 0.01),
    "std: lognormal, gap 0.3σ, ε = 1%, 10 arms": _shifted(_L, 0.3 * _L.std, 0.01, arms=10),
    "std: lognormal, gap 0.1σ, ε = δ = 0.1%": _shifted(_L, 0.1 * _L.std, 0.001, delta=0.001),
    "std: Gaussian, no gap, margin 0.1σ": _shifted(_G, 0, 0, margin=0.1),
    "std: Gaussian, no gap, margin 0.3σ, ε = 1%, 5 arms": _shifted(_G, 0, 0.01, arms=5, margin=0.3),
    "std: lognormal, no gap, ε = 1%": _shifted(_L, 0, 0.01),
    "std and pilot: Gaussian, gap 0.11σ, ε = 1%": _shifted(_G, 0.11, 0.01, pilot=True),
    "moment: Pareto(1.8), p = 1.5, gap 1, ε = 0.1%": _shifted(Pareto(1.8), 1, 0.001, p=1.5),
    "bounds: conversions, 4% and 5%": _conversions(0.04, 0.05, 0),
    "bounds: conversions, 1% and 1.5%, ε = 0.1%": _conversions(0.01, 0.015, 0.001),
    "bounds: failures, 30% and 25%, ε = 1%": _conversions(0.3, 0.25, 0.01, minimize=True),
    "bounds: 30% and 36%, ε = 1% forged": _conversions(0.3, 0.36, 0.01, forged_at=0.7),
    "bounds and pilot: lognormal, 10 and 12, ε = 0.5%": _piloted(
        _L, Lognormal(12), 0.005, bounds=(0, 100)
    ),
    "pilot: lognormal, 10 and 11": _piloted(_L, Lognormal(11), 0),
    "pilot: lognormal, 10 and 15": _piloted(_L, Lognormal(15), 0),
    "pilot: lognormal, 10 and 12, ε = 1%": _piloted(_L, Lognormal(12), 0.01),
    "pilot: lognormal, 10 and 11.5, ε = 0.5%, 4 arms": _piloted(_L, Lognormal(11.5), 0.005, arms=4),
    "pilot: lognormal, no gap, ε = 1%": _piloted(_L, _L, 0.01),
    "pilot: lognormal, no gap, margin 1, ε = 0.1%": _piloted(_L, _L, 0.001, margin=1),
    "pilot: latency, 10 and 9, ε = 0.1%": _piloted(_L, Lognormal(9), 0.001, minimize=True),
    "pilot: t(3), gap 0.2, ε = 1%": _piloted(StudentT(3), StudentT(3) + 0.2, 0.01),
    "pilot: Pareto(1.8), gap 0.3, ε = 0.1%": _piloted(Pareto(1.8), Pareto(1.8) + 0.3, 0.001),
    "pilot: revenue, 5% and 7% buy, ε = 0.01%": _piloted(
        ZeroInflated(0.05, _L), ZeroInflated(0.07, _L), 0.0001
    ),
    "pilot and covariate: Gaussian": _adjusted(races.gaussian_covariate, 0.34, 0),
    "pilot and covariate: lognormal, ε = 0.1%": _adjusted(races.skewed_covariate, 1.1, 0.001),
}
