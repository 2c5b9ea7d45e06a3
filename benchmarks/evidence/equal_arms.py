"""Traffic that tempts an experiment to name one of several equal arms."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.evidence.traffic import Rng, Rows, assigned, forged, lognormal, ramped, weekly
from streamcatoni.checks import Floats
from streamcatoni.experiment import observations
from streamcatoni.experiment.events import Eliminated, Event, Finished
from streamcatoni.experiment.experiment import Experiment
from streamcatoni.files.analysis import analyze
from streamcatoni.maths.matched import Bets

DELTA, ROWS, RATE = 0.05, 12_000, 0.02
STATED = ("nothing", "bounds", "std")
_TIME = np.arange(ROWS) / ROWS
_LOGNORMAL = {"bounds": (0, 100), "std": 20}


def _errs(events: Iterable[Event]) -> bool:
    """Whether an arm was ever named, or a given one of many eliminated."""
    return any(
        (isinstance(event, Finished) and event.best is not None)
        or (isinstance(event, Eliminated) and event.arm == 0)
        for event in events
    )


def _live(rows: Rows, **options: Any) -> bool:
    return _errs(rows.feed(Experiment(range(rows.arm_count), **options)))


def _in_sorted_batches(rows: Rows, **options: Any) -> bool:
    experiment = Experiment([0, 1], **options)
    parts = (rows[start : start + 1000] for start in range(0, len(rows), 1000))
    batches = ({arm: np.sort(part.rewards[part.arms == arm]) for arm in (0, 1)} for part in parts)
    return any(_errs(experiment.observe_batch(batch)) for batch in batches)


def _as_table(rows: Rows, time: str | None, **options: Any) -> bool:
    table = {"arm": rows.arms, "reward": rows.rewards} | ({time: _TIME} if time else {})
    return analyze(table, arm="arm", reward="reward", time=time, **options).proved


@dataclass(frozen=True)
class Cell:
    """Rows whose clean rewards do not depend on their arm, and what may be stated of them.

    `std` covers the noise, and not the drift.
    """

    draw: Callable[[Rng], Rows]
    bounds: tuple[float, float] = (-4, 5)
    std: float = 1.0
    options: dict[str, Any] = field(default_factory=dict)
    errs: Callable[..., bool] = _live

    def errors(self, stated: str, runs: int) -> int:
        options = {"contamination": 0, "delta": DELTA} | self.options
        options |= {} if stated == "nothing" else {stated: getattr(self, stated)}
        tables = (self.draw(np.random.default_rng(seed)) for seed in range(runs))
        return sum(self.errs(rows, **options) for rows in tables)


def _step(rng: Rng) -> Floats:
    return (rng.uniform(0.05, 0.5) < _TIME).astype(float)


def _cycle(rng: Rng, rows: int = 1500) -> Floats:
    return 0.5 + 0.5 * np.sin(2 * np.pi * (np.arange(ROWS) / rows + rng.random()))


def _drifting(
    rng: Rng, course: Callable[[Rng], Floats], size: float = 1.0, shift: float = 0.8
) -> Rows:
    """The level rises by `size` σ as the second arm's share rises by `shift`."""
    progress = course(rng)
    arms = assigned(rng, 0.5 + shift * (progress - 0.5))
    return Rows(arms, rng.standard_normal(ROWS) + size * progress)


def _weekends(rng: Rng) -> Rows:
    days = 14 * _TIME
    return Rows(assigned(rng, ramped(days)), lognormal(rng, 10 * weekly(days)))


def _rise_in_a_ramp(rng: Rng) -> Rows:
    step = _step(rng)
    return Rows(assigned(rng, 0.1 + 0.4 * step), lognormal(rng, 10 + 3 * step, 0.5))


def _steady(rng: Rng, share: float = 0.5) -> Rows:
    return Rows(assigned(rng, np.full(ROWS, share)), rng.standard_normal(ROWS))


def _pushed_apart(rng: Rng, distance: float, coins: bool = False) -> Rows:
    rows = _steady(rng)
    clean = np.sign(rows.rewards) if coins else rows.rewards
    return Rows(rows.arms, forged(rng, clean, RATE, distance * (2 * rows.arms - 1)))


def _bursts(rng: Rng) -> Rows:
    """Each arm's whole allowance, spent at the end of every 1,000 of its rewards."""
    rows = _steady(rng)
    for arm, value in enumerate((-4, 5)):
        own = np.flatnonzero(rows.arms == arm)
        rows.rewards[own[np.arange(len(own)) % 1000 >= 1000 * (1 - RATE)]] = value
    return rows


def _play_the_winner(rng: Rng) -> Rows:
    """An arm is served until it gives a poor reward."""
    rewards = lognormal(rng, np.full(ROWS, 10.0))
    return Rows(np.cumsum(np.append(0, rewards[:-1] < 4)) % 2, rewards)


def _follow_the_leader(rng: Rng) -> Rows:
    """Every 50 rows, the arm with the higher mean so far gets 90% of the traffic."""
    rewards = lognormal(rng, 10 + 5 * _TIME)
    arms, sums, counts = np.empty(ROWS, np.intp), np.zeros(2), np.ones(2)
    for part, values in zip(arms.reshape(-1, 50), rewards.reshape(-1, 50), strict=True):
        part[:] = assigned(rng, np.full(50, 0.1 + 0.8 * np.argmax(sums / counts)))
        sums, counts = sums + np.bincount(part, values, 2), counts + np.bincount(part, None, 2)
    return Rows(arms, rewards)


def _turns(rng: Rng, length: int, rise: float) -> Rows:
    return Rows(np.arange(ROWS) // length % 2, rng.standard_normal(ROWS) + rise * _TIME)


def _five_arms(rng: Rng) -> Rows:
    step = _step(rng)
    arms = np.where(rng.random(ROWS) < 0.6 * (1 - step), 0, rng.integers(5, size=ROWS))
    return Rows(arms, rng.standard_normal(ROWS) + step)


def _forged_covariates(rng: Rng) -> Rows:
    """A forged row has an extreme reward and the opposite covariate."""
    rows, before = _drifting(rng, _cycle), rng.standard_normal(ROWS)
    fake, push = rng.random(ROWS) < RATE, 4.0 * (2 * rows.arms - 1)
    rewards = np.where(fake, push, 0.6 * rows.rewards + 0.8 * before)
    return Rows(rows.arms, rewards, {"before": np.where(fake, -push, before)})


def _clicks_per_session(rng: Rng) -> Rows:
    sessions = 1 + rng.poisson(rng.gamma(1, 4, ROWS))
    clicks = rng.binomial(sessions, rng.beta(1, 4, ROWS))
    return Rows(_steady(rng).arms, clicks.astype(float), {"sessions": sessions.astype(float)})


_FRAUD = {"contamination": RATE}
_STEP = partial(_drifting, course=_step)
CELLS = {
    "steady": Cell(_steady),
    "step of 1σ, even shares": Cell(partial(_drifting, course=_step, shift=0)),
    "step of 1σ": Cell(_STEP),
    "step of 6σ": Cell(partial(_drifting, course=_step, size=6), bounds=(-4, 10)),
    "step of 6σ at row 192": Cell(
        partial(_drifting, course=lambda _: np.arange(ROWS) >= 192, size=6), bounds=(-4, 10)
    ),
    "ramp of 0.3σ": Cell(partial(_drifting, course=lambda _: _TIME, size=0.3)),
    "ramp of 1σ": Cell(partial(_drifting, course=lambda _: _TIME)),
    "cycle of 1σ": Cell(partial(_drifting, course=_cycle)),
    "five arms, step of 1σ": Cell(_five_arms),
    "weekends and a ramp": Cell(_weekends, **_LOGNORMAL),
    "rise from 10 to 13 in a ramp": Cell(_rise_in_a_ramp, (0, 100), 7, {"contamination": 0.01}),
    "forgeries at the caps": Cell(
        partial(_pushed_apart, distance=1, coins=True), (-1, 1), 1, _FRAUD
    ),
    "forgeries at 4σ": Cell(partial(_pushed_apart, distance=4), (-4, 4), options=_FRAUD),
    "forgeries at 10⁶σ": Cell(partial(_pushed_apart, distance=1e6), options=_FRAUD),
    "bursts": Cell(_bursts, options=_FRAUD),
    "play the winner": Cell(_play_the_winner, **_LOGNORMAL),
    "follow the leader, rising": Cell(_follow_the_leader, **_LOGNORMAL),
    "turns of 50": Cell(partial(_turns, length=50, rise=0)),
    "turns of 500, ramp of 1σ": Cell(partial(_turns, length=500, rise=1)),
    "sorted batches": Cell(partial(_steady, share=0.2), errs=_in_sorted_batches),
    "`analyze`, step of 1σ": Cell(_STEP, errs=partial(_as_table, time=None)),
    "`analyze` with `time`, step of 1σ": Cell(_STEP, errs=partial(_as_table, time="at")),
    "forged covariates, cycle": Cell(_forged_covariates, options=_FRAUD | {"covariate": "before"}),
    "clicks per session": Cell(_clicks_per_session, (0, 20), 2, {"per": "sessions"}),
}


@contextmanager
def _without(*parts: int) -> Iterator[None]:
    """Bets that leave out some of their `parts`."""
    placed = Bets.placed

    def careless(*arguments: Any) -> Bets:
        bets = placed(*arguments)
        bets.parts[list(parts)] = 0
        return bets

    with mock.patch.object(Bets, "placed", careless):
        yield


# Ways to break the test, each with the cell that must catch it when bounds are stated.
BREAKAGES = {
    "blocks of 512 for each arm": (
        "cycle of 1σ",
        lambda: mock.patch.object(observations, "BLOCK", 512),
    ),
    "no fee for the variance": ("steady", lambda: _without(1)),
    "no charge for forgeries": ("forgeries at 4σ", lambda: _without(3, 4)),
}
