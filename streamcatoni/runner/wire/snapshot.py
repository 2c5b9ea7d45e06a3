"""What a runner says about an experiment: now, and over time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from streamcatoni.experiment.verdict import Verdict


class Counts(msgspec.Struct):
    """What became of the items that arrived. A snapshot holds a copy of its own.

    Attributes
    ----------
    accepted
        Rewards and exposures that were valid and new.
    duplicates
        Items seen before.
    rejected
        Invalid items. A message that cannot be read at all counts as one.
    reasons
        `rejected`, split by the field or limit at fault.
    missing
        Sequence numbers that a producer has passed and that have not arrived.
    late
        Accepted rewards that came after their unit's window.
    early
        Accepted rewards that date from before their unit's exposure.
    unmatched
        Accepted rewards that still wait for their unit's exposure.
    open_windows
        Units that are exposed and not yet a sample.
    empty_windows
        Windows that closed without a reward.
    conflicts
        Exposures that named another arm than the unit's first.

    """

    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    reasons: dict[str, int] = {}
    missing: int = 0
    late: int = 0
    early: int = 0
    unmatched: int = 0
    open_windows: int = 0
    empty_windows: int = 0
    conflicts: int = 0


class ArmPoint(NamedTuple):
    """One arm at one time. An unbounded end is infinite."""

    n: int
    estimate: float
    lower: float
    upper: float
    raw_mean: float
    active: bool


class Point(NamedTuple):
    """Every arm's interval at one time, in Unix seconds."""

    time: float
    samples: int
    arms: dict[str, ArmPoint]


@dataclass(frozen=True)
class Snapshot:
    """An experiment as of one commit.

    Attributes
    ----------
    name
        The experiment's name.
    verdict
        What the data say.
    counts
        What became of the items that arrived.
    assign
        The arms that units are spread over: the active ones, or the one chosen once `done`.
    done
        Whether the verdict is final.
    window
        The length of a unit's window, or None if each reward is a sample.
    updated
        When the experiment last changed, in Unix seconds.
    problem
        Why the runner is not keeping this snapshot current, if it is not.

    """

    name: str
    verdict: Verdict
    counts: Counts
    assign: tuple[str, ...]
    done: bool
    window: float | None
    updated: float
    problem: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the document that is published on the state topic."""
        return {
            "experiment": self.name,
            **self.verdict.to_dict(),
            **msgspec.to_builtins(self.counts),
            "assign": list(self.assign),
            "done": self.done,
            "window": self.window,
            "updated": self.updated,
            "problem": self.problem,
        }

    @property
    def point(self) -> Point:
        arms = {
            str(name): ArmPoint(a.n, a.estimate, a.lower, a.upper, a.raw_mean, a.active)
            for name, a in self.verdict.arms.items()
        }
        return Point(self.updated, self.verdict.samples, arms)
