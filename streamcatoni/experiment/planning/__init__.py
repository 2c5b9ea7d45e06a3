"""Which gaps an experiment can tell apart, and how many samples and days that takes.

Nothing here is a formula of its own. `shapes` says what the rewards look like, `expected` puts the
experiment's tests to them without noise, and `runs` finds where those pass and adds chance.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Unpack

import numpy as np

from streamcatoni.checks import Floats, finite_array, integer, listing, number
from streamcatoni.estimators.assumptions import AssumptionKeywords, Assumptions
from streamcatoni.estimators.buffer import Buffer
from streamcatoni.estimators.suggest import Suggestion, examine, summary_of
from streamcatoni.experiment import accounting
from streamcatoni.experiment.forecast import Forecast, Plan, keywords
from streamcatoni.experiment.monitors import sparse_advice
from streamcatoni.experiment.planning.expected import BEST, OTHER, ExpectedMatch, ExpectedPair
from streamcatoni.experiment.planning.runs import PlannedRuns
from streamcatoni.experiment.planning.shapes import Shape
from streamcatoni.experiment.rows import RowChecker
from streamcatoni.experiment.settings import Settings
from streamcatoni.maths.buckets import Buckets

# A covariate's worth is measured on at most this many of the pilot's rows, and needs the fewest.
_MOST_FITTED, _FEWEST_FITTED = 50_000, 200
# With fewer values than this away from its median, a pilot hardly shows the spread.
_FEW_VARIED = 200


class PlanOptions(AssumptionKeywords, total=False):
    """The keywords of `Experiment` that a plan follows."""

    margin: float
    minimize: bool
    min_samples: int | None
    regressor: Any


def plan(
    *,
    gap: float | str | None = None,
    baseline: float | None = None,
    pilot: Iterable[float] | Buffer | None = None,
    covariate: Iterable[float | None] | None = None,
    arms: int = 2,
    power: float = 0.5,
    per_day: float | None = None,
    **options: Unpack[PlanOptions],
) -> Plan:
    """Forecast an experiment: the smallest gap it can tell apart, and the samples a gap needs.

    It is a forecast for evenly split, steady traffic, and no guarantee.

    Parameters
    ----------
    gap
        By how much the best arm's mean is better than each of the others': a number, or a share of
        today's mean such as `"10%"`. By default a few gaps are forecast.
    baseline
        Today's mean, in place of a pilot. With `bounds` every value is taken to be at one of them,
        which is exact for conversions and otherwise the slowest case.
    pilot
        Past values, or the `buffer` of a `CatoniMean`. They give the shape of the rewards.
    covariate
        For each of the pilot's values, its covariate, or None.
    arms
        How many there are.
    power
        The share of runs that are to have ended within the samples forecast.
    per_day
        The rewards that a day brings over all arms, for an answer in days.
    options
        `contamination`, and any of `std`, `moment`, `bounds`, `adversary`, `delta`, `margin`,
        `minimize`, `min_samples` and `regressor`, as for `Experiment`.

    Examples
    --------
    >>> import numpy as np
    >>> history = np.random.default_rng(0).lognormal(2, 1, size=20_000)
    >>> forecast = plan(pilot=history, contamination=0.001, gap="10%", power=0.8, per_day=1000)
    >>> forecast.status, 10 < forecast.days < 30
    ('winner', True)
    >>> plan(std=3, contamination=0.01, gap=0.05).status
    'inconclusive'
    """
    if unknown := options.keys() - PlanOptions.__annotations__.keys():
        raise TypeError(f"a plan does not take {listing(sorted(unknown))}")
    number("arms", arms := integer("arms", arms, at_least=2), at_most=1e6)
    power = number("power", power, at_least=0.05, at_most=0.99)
    per_day = None if per_day is None else number("per_day", per_day, above=0)
    name = None if covariate is None else "covariate"
    settings = Settings((BEST, OTHER, *range(2, arms)), covariate=name, **options)
    assumed, table = settings.assumptions[BEST], None
    _check_sources(settings, baseline, pilot)
    if covariate is not None:
        pilot, table = _with_covariate(settings, pilot, covariate)
    suggestion, warnings = None, list[str]()
    if pilot is None:
        shape = Shape.within(assumed, baseline)
        baseline = None if baseline is None else number("baseline", baseline)
    else:
        shape, suggestion, warnings = _from_pilot(assumed, summary_of("pilot", pilot))
        baseline = shape.rewards.mean
    paired = accounting.pair_test_first(settings)
    test = ExpectedPair(settings) if paired else ExpectedMatch(settings, table)
    runs = PlannedRuns(settings, shape, test)
    gap = None if gap is None else _absolute(gap, baseline)
    if gap is not None and gap > runs.room * (1 + 1e-9):
        raise ValueError(
            f"gap must be at most {runs.room:.6g}, as far as a mean of {baseline:.6g} can "
            f"{'fall' if settings.minimize else 'rise'} among such values, got {gap:g}"
        )

    smallest, forecasts, evidence = runs.smallest_gap(attacked=False), [], []
    for each in _round_gaps(runs, shape, smallest, baseline) if gap is None else [gap]:
        run = runs.calm(each, power)
        attacked = math.inf if run.status == "inconclusive" else run.per_arm
        if settings.contamination and attacked < math.inf:
            attacked = runs.attacked(each, power)
        samples = _total(run.per_arm, arms)
        days = math.ceil(samples / per_day) if samples and per_day else None
        forecasts.append(Forecast(each, run.status, samples, _total(attacked, arms), days))
        evidence.append(run.evidence)

    if gap and pilot is None and not assumed.bounds and smallest / 2 < gap < 1.8 * smallest:
        warnings.append(
            "So near the smallest gap, the result depends on the shape of the rewards and may be "
            "off by more than a factor of 2; plan from a pilot."
        )
    if obstacle := next(filter(None, (each.obstacle for each in evidence)), None):
        warnings.append(f"The test would end by saying that {obstacle}.")
    if advice := sparse_advice(settings.contamination, shape.nonzero):
        warnings.append(advice)
    return Plan(
        smallest_gap=smallest,
        smallest_gap_under_attack=runs.smallest_gap(attacked=True),
        forecasts=tuple(forecasts),
        arms=arms,
        margin=settings.margin,
        assumptions=assumed,
        warnings=tuple(warnings),
        power=power,
        per_day=per_day,
        baseline=baseline,
        capped=None if assumed.bounds else evidence[0].cap,
        explained=None if table is None else max(0.0, 1 - test.noise_left**2),  # type: ignore[union-attr]
        suggestion=suggestion,
    )


def _check_sources(settings: Settings, baseline: float | None, pilot: object) -> None:
    if settings.std == "auto":
        raise ValueError("a plan cannot follow std='auto'; pass a number, or a pilot and no std")
    if baseline is not None and pilot is not None:
        raise ValueError("a pilot gives today's mean, so leave baseline out")
    if pilot is None and settings.bounds and baseline is None:
        raise ValueError("with bounds, a plan needs the baseline (today's mean) or a pilot")
    if pilot is None and not settings.bounds and not settings.tails_stated:
        raise ValueError("a plan needs one of: a pilot; bounds with a baseline; std; moment")


def _with_covariate(
    settings: Settings, pilot: Iterable[float] | Buffer | None, covariate: Iterable[float | None]
) -> tuple[Floats, Floats]:
    """The pilot's values, and a table of some of them over their covariates, in random order."""
    if pilot is None or isinstance(pilot, Buffer):
        raise ValueError("a covariate needs the pilot's own values, one for each of its values")
    if isinstance(covariate, str):
        raise TypeError(f"covariate must hold a value for each of the pilot's, got {covariate!r}")
    values, covariates = finite_array("pilot", pilot), list(covariate)
    if len(values) != len(covariates) or len(values) < _FEWEST_FITTED:
        raise ValueError(
            f"pilot and covariate must be equally long, and at least {_FEWEST_FITTED}, got "
            f"{len(values):,} and {len(covariates):,} values"
        )
    table = RowChecker(settings).table(len(values), values, {"covariate": covariates})
    return values, table[:, np.random.default_rng(0).permutation(len(values))[:_MOST_FITTED]]


def _from_pilot(assumed: Assumptions, pilot: Buckets) -> tuple[Shape, Suggestion | None, list[str]]:
    """Its shape, the bound that it suggests if none is stated, and any warnings."""
    if assumed.bounds:
        pilot = pilot.clipped(*assumed.bounds)
        if not len(pilot) or pilot.means[0] == pilot.means[-1]:
            raise ValueError(
                f"the pilot's {pilot.n:,} values do not vary within the bounds; use more data, or "
                "a baseline"
            )
        return Shape.of_pilot(pilot, pilot, assumed), None, []
    without, usual = examine(pilot, assumed.contamination)
    shape, warnings = Shape.of_pilot(pilot, usual, assumed), []
    if (varied := usual[usual.means != usual.median].n) < _FEW_VARIED:
        warnings.append(
            f"Only {varied} of the pilot's values differ from their median, so this plan is rough."
        )
    if far := pilot.n - usual.n:
        warnings.append(
            f"Far from the rest and taken to be forged: {far:,} of the pilot's {pilot.n:,} values. "
            f"Without them it suggests {keywords(without)}. If such values are genuine and must "
            f"count, lower contamination to well under {far / pilot.n:.1g}."
        )
    if not assumed.scale:
        with suppress(ValueError):  # Forgeries can be so large that no bound fits them.
            return shape, examine(pilot)[0], warnings
        return shape, None, warnings
    powers = np.abs((usual.means - usual.mean) / assumed.scale) ** assumed.p
    if (excess := float(np.average(powers, weights=usual.counts)) ** (1 / assumed.p)) > 1:
        warnings.append(
            f"The pilot's values spread {excess:.3g} times as far as the bound allows, which "
            "would void the guarantee; raise it."
        )
    return shape, None, warnings


def _absolute(gap: float | str, baseline: float | None) -> float:
    if not isinstance(gap, str):
        return number("gap", gap, at_least=0)
    try:
        share = float(gap.strip()[:-1]) / 100 if gap.strip().endswith("%") else math.nan
    except ValueError:
        share = math.nan
    if not 0 <= share < math.inf:
        raise ValueError(f"gap must be a number or a percentage such as '10%', got {gap!r}")
    if not baseline:
        raise ValueError(f"a gap of {gap} needs today's mean, other than 0: a pilot or a baseline")
    return share * abs(baseline)


def _round_gaps(
    runs: PlannedRuns, shape: Shape, smallest: float, baseline: float | None
) -> list[float]:
    """A few round gaps or percentages, from one that is dear to one that is cheap."""
    if smallest == math.inf:
        return [min(runs.room, runs.scale)]
    low, high = max(2 * smallest, 0.02 * shape.spread), shape.spread / 2
    unit = 1.0
    if baseline and shape.rewards.means[0] >= 0 and shape.change != "shift":
        unit, low, high = (
            baseline,
            max(2 * smallest, min(low, baseline / 20)),
            min(high, baseline / 2),
        )
    steps = np.geomspace(low, max(4 * low, high), 5) / unit
    gaps = sorted({unit * float(f"{step:.1g}") for step in steps})
    return [gap for gap in gaps if gap <= runs.room] or [runs.room]


def _total(count: float, arms: int) -> int | None:
    """Over all arms, with no more digits than a forecast has."""
    return None if count == math.inf else arms * int(float(f"{math.ceil(count):.2g}"))
