"""Runs methods of choosing an arm on the very same seeded streams."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from benchmarks.evidence.traffic import Rng, Rows
from streamcatoni import Experiment, identify_best_arm
from streamcatoni.experiment.events import Finished
from streamcatoni.experiment.methods.protocol import GROWTH
from streamcatoni.simulate import Attack, Law, Stream, streams


class Outcome(NamedTuple):
    """The arm named, if any, and the rewards used."""

    best: str | int | None
    samples: int


Method = Callable[[Mapping[str, Stream]], Outcome]
RowMethod = Callable[[Rows], Outcome]


class Score(NamedTuple):
    """How the runs ended, and the median of the rewards that they used."""

    right: int
    wrong: int
    undecided: int
    samples: int

    @classmethod
    def of(cls, outcomes: Iterable[Outcome], best: str | int) -> "Score":
        named, samples = zip(*outcomes, strict=True)
        right, undecided = named.count(best), named.count(None)
        wrong = len(named) - right - undecided
        return cls(right, wrong, undecided, round(statistics.median(samples)))

    def __str__(self) -> str:
        faults = {"wrong": self.wrong, "undecided": self.undecided}
        notes = ", ".join(f"{count} {fault}" for fault, count in faults.items() if count)
        return f"{self.samples:,} ({notes})" if notes else f"{self.samples:,}"


@dataclass(frozen=True)
class Instance:
    """Arms, and what is done to them."""

    laws: Mapping[str, Law]
    attacks: Mapping[str, Attack] = field(default_factory=dict)

    def score(self, method: Method, runs: int) -> Score:
        best = max(self.laws, key=lambda arm: self.laws[arm].mean)
        outcomes = (method(streams(self.laws, self.attacks, seed)) for seed in range(runs))
        return Score.of(outcomes, best)

    def rows(self, rng: Rng, count: int) -> Rows:
        """The same streams as `score` gives for that seed, with each row's arm drawn at random."""
        draws = streams(self.laws, self.attacks, rng).values()
        arms, rewards = rng.integers(len(draws), size=count), np.empty(count)
        for arm, draw in enumerate(draws):
            rewards[arms == arm] = draw(int((arms == arm).sum()))
        return Rows(arms, rewards)


@dataclass(frozen=True)
class Race:
    """Rows in order of time, and the position of the arm that should win."""

    draw: Callable[[Rng], Rows]
    best: int = 1

    def score(self, method: RowMethod, runs: int) -> Score:
        outcomes = (method(self.draw(np.random.default_rng(seed))) for seed in range(runs))
        return Score.of(outcomes, self.best)


def looks(first: int, last: int) -> Iterator[int]:
    """Counts that grow as an experiment's phases do."""
    while first < last:
        yield first
        first = math.ceil(GROWTH * first)
    yield last


def play(rows: Rows, experiment: Experiment) -> Iterator[int]:
    """Feed the active arms' rows until the verdict is final, and yield the samples it has used."""
    start = 0
    for stop in looks(256, len(rows)):
        part, start = rows[start:stop], stop
        if len(experiment.active) < len(experiment.arms):
            part = part[np.isin(part.arms, experiment.active)]
        ended = [event.samples for event in part.feed(experiment) if isinstance(event, Finished)]
        yield ended[0] if ended else experiment.samples
        if ended:
            return


def ours_in_order(**options: Any) -> RowMethod:
    """An `Experiment` with these options. Only a certified arm counts as named."""

    def run(rows: Rows) -> Outcome:
        experiment = Experiment(range(rows.arm_count), **options)
        *_, samples = play(rows, experiment)
        return Outcome(experiment.verdict.best if experiment.verdict.proved else None, samples)

    return run


def ours(**options: Any) -> Method:
    """`identify_best_arm` with these options."""

    def run(draws: Mapping[str, Stream]) -> Outcome:
        verdict = identify_best_arm(draws, **options)
        return Outcome(verdict.best, verdict.samples)

    return run
