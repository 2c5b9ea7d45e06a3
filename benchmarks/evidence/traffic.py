"""Streams of rewards in order of time, with the drift, ramps and fraud of real traffic."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.experiment.events import Event
from streamcatoni.experiment.experiment import Experiment

Rng = np.random.Generator


@dataclass(frozen=True)
class Rows:
    """Each row's arm, as a position, its reward and its further columns."""

    arms: np.ndarray
    rewards: Floats
    columns: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def arm_count(self) -> int:
        return int(self.arms.max()) + 1

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Rows(self.arms[rows], self.rewards[rows], columns)

    def feed(self, experiment: Experiment) -> tuple[Event, ...]:
        columns = {name: self.columns[name] for name in experiment.settings.columns}
        return experiment.observe_indexed(self.arms, self.rewards, columns or None)


def assigned(rng: Rng, shares: Floats) -> np.ndarray:
    """One of two arms for each row: the second with that row's share."""
    return (rng.random(len(shares)) < shares).astype(np.intp)


def lognormal(rng: Rng, means: Floats, log_sd: float | Floats = 1.0) -> Floats:
    return means * np.exp(log_sd * rng.standard_normal(len(means)) - np.square(log_sd) / 2)


def forged(rng: Rng, values: Floats, rate: float | Floats, forgeries: float | Floats) -> Floats:
    return np.where(rng.random(len(values)) < rate, forgeries, values)


def weekly(days: Floats) -> Floats:
    """A level that is 40% higher at weekends."""
    return np.where(days % 7 >= 5, 1.4, 1.0)


def ramped(days: Floats) -> Floats:
    """A variant's share: 10% for five days, and 50% from the first weekend on."""
    return np.where(days < 5, 0.1, 0.5)
