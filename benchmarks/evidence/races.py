"""Traffic in which one arm should win."""

import csv
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.evidence.contest import Instance, Race
from benchmarks.evidence.traffic import Rng, Rows, assigned, forged, lognormal, ramped, weekly
from streamcatoni.checks import Floats
from streamcatoni.experiment.metric import Metric
from streamcatoni.simulate import Huber, Law, Lognormal


def instance(*laws: Law, fraud: bool = False) -> Instance:
    """With `fraud`, 1% of the first arm's rewards are forged at 1000."""
    arms = {str(arm): law for arm, law in enumerate(laws)}
    return Instance(arms, {"0": Huber(0.01, 1000)} if fraud else {})


def steady(*laws: Law, fraud: bool = False, rows: int = 100_000) -> Race:
    """The last arm is the best."""
    return Race(partial(instance(*laws, fraud=fraud).rows, count=rows), len(laws) - 1)


def lognormals(*means: float, fraud: bool = False, rows: int = 100_000) -> Race:
    return steady(*map(Lognormal, means), fraud=fraud, rows=rows)


def resampled(path: Path, worse: str, better: str, rows: int = 150_000) -> Race:
    """Values drawn with replacement from two arms of a CSV file of `arm` and `value`."""
    with path.open(newline="") as file:
        table = list(csv.DictReader(file))
    pools = [[float(r["value"]) for r in table if r["arm"] == arm] for arm in (worse, better)]

    def draw(rng: Rng) -> Rows:
        arms = rng.integers(2, size=rows)
        return Rows(arms, np.choose(arms, [rng.choice(pool, rows) for pool in pools]))

    return Race(draw)


def fewer_payers(rng: Rng, rows: int = 200_000) -> Rows:
    """Cents from ads and 0.6% of payers near 100, against more ads and 0.3% of payers."""
    arms = rng.integers(2, size=rows)
    paid = (rng.random(rows) < 0.003 * (1 + arms)) * lognormal(rng, np.full(rows, 100.0), 0.3)
    return Rows(arms, lognormal(rng, 0.15 - 0.05 * arms, 0.5) + paid)


def _weeks(rng: Rng, rows: int, per_day: int) -> tuple[np.ndarray, Floats]:
    """Each row's arm in a ramp, and the level of its day."""
    days = np.arange(rows) / per_day
    return assigned(rng, ramped(days)), weekly(days)


def weekend_conversions(rng: Rng) -> Rows:
    arms, level = _weeks(rng, 560_000, 10_000)
    return Rows(arms, (rng.random(len(arms)) < level * (0.02 + 0.003 * arms)).astype(float))


def weekend_revenue(rng: Rng) -> Rows:
    arms, level = _weeks(rng, 56_000, 500)
    return Rows(arms, lognormal(rng, level * (10 + arms)))


def gaussian_covariate(rng: Rng, rows: int = 40_000) -> Rows:
    arms, (before, noise) = rng.integers(2, size=rows), 4 * rng.standard_normal((2, rows))
    rewards = 20 + 0.34 * arms + np.sqrt(0.55) * before + np.sqrt(0.45) * noise
    return Rows(arms, rewards, {"before": 20 + before})


def skewed_covariate(rng: Rng, rows: int = 40_000) -> Rows:
    """Spending is the earlier spending times a noise that leaves 55% of the variance explained."""
    arms, before = rng.integers(2, size=rows), lognormal(rng, np.full(rows, 10.0), 0.8)
    return Rows(arms, lognormal(rng, before * (1 + 0.11 * arms), 0.572), {"before": before})


def curved_covariate(rng: Rng, rows: int = 40_000) -> Rows:
    """The hour of the day explains 75% of the variance, and a line through it 1%."""
    arms, hours = rng.integers(2, size=rows), rng.uniform(0, 24, rows)
    curve = np.sqrt(1.5) * np.cos(2 * np.pi * (hours - 13) / 24)
    rewards = 20 + 0.3 * arms + 4 * (curve + 0.5 * rng.standard_normal(rows))
    return Rows(arms, rewards, {"before": hours})


FRAUD = 0.002
GUARDRAILS = {
    "refund": Metric(bounds=(0, 1), minimize=True, tolerance=0.02),
    "latency": Metric(above=250, minimize=True, tolerance=0.02),
    "cost": Metric(minimize=True, tolerance=0.3),
    "retained": Metric(bounds=(0, 1), tolerance=0.04),
    "pages": Metric(tolerance=0.4),
}


def guarded(rng: Rng, count: int, harmful: bool, rows: int = 100_000) -> Rows:
    """A variant with 20% more revenue, in a ramp with weekends, under `count` guardrails.

    A `harmful` one is 1.05 tolerances worse on the last of them. Forgeries in both arms push every
    metric towards the wrong decision.
    """
    arms, level = _weeks(rng, rows, 500)
    names = list(GUARDRAILS)[:count]
    harm = dict.fromkeys(GUARDRAILS, 0.0)
    harm[names[-1]] = 1.05 * GUARDRAILS[names[-1]].tolerance * arms * harmful
    flattered = arms == harmful

    def happens(chance: Floats) -> Floats:
        return (rng.random(rows) < chance).astype(float)

    # Each with its clean values, and a forger's best and worst ones.
    metrics = {
        "refund": lambda: (happens(0.05 * level + harm["refund"]), 0, 1),
        "latency": lambda: (
            rng.uniform(20, 250, rows) + 300 * happens(0.04 * level + harm["latency"]),
            0,
            1e4,
        ),
        "cost": lambda: (lognormal(rng, 5 * level, 0.4) + harm["cost"], 0, 100),
        "retained": lambda: (happens(0.3 * level - harm["retained"]), 1, 0),
        "pages": lambda: (lognormal(rng, 6 * level, 0.4) - harm["pages"], 100, 0),
    }
    columns = {}
    for name in names:
        clean, best, worst = metrics[name]()
        columns[name] = forged(rng, clean, FRAUD, np.where(flattered, best, worst))
    rewards = forged(rng, lognormal(rng, level * (10 + 2 * arms)), FRAUD, 1000.0 * flattered)
    return Rows(arms, rewards, columns)
