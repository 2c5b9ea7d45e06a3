"""What a runner says about an experiment: now, and over time."""

from collections.abc import Mapping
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
    examples
        For each of those, why the latest such item was rejected.
    missing
        Sequence numbers that a producer has used and that have not arrived.
    skipped
        Messages on a source's topic that were not meant, such as those that `where` leaves out.
    excluded
        Accepted items of units outside the traffic, or from a time when it was not running.
    unrouted
        Items on a topic that the configuration does not account for.
    repeats
        Without a window, rewards whose unit had sent one before.
    late
        Accepted rewards that came after their unit's window.
    early
        Accepted rewards that date from before their unit's exposure.
    unmatched
        Accepted rewards that still wait for their unit's exposure.
    open_windows
        Units that are exposed and not yet a sample.
    empty_windows, empty_by_arm
        Windows that closed without a reward: in all, and for each arm.
    exposed
        For each arm, the units whose window has opened.
    conflicts
        Units that were seen in a second arm within their window.
    interrupted
        Windows that gave no sample, because the experiment did not run throughout them.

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
    examples: dict[str, str] = {}
    skipped: int = 0
    excluded: int = 0
    unrouted: int = 0
    repeats: int = 0
    empty_by_arm: dict[str, int] = {}
    exposed: dict[str, int] = {}
    interrupted: int = 0


class ArmPoint(NamedTuple):
    """One arm at one time. An unbounded end is infinite.

    `difference` is from the control: the estimate, the lower and the upper end.
    """

    n: int
    estimate: float
    lower: float
    upper: float
    raw_mean: float
    active: bool
    difference: tuple[float, float, float] | None = None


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
        The arms that units are spread over now.
    done
        Whether the verdict is final.
    window
        The length of a unit's window, or None if each reward is a sample.
    updated
        When the experiment last changed, in Unix seconds.
    problem
        Why the runner is not keeping this snapshot current, if it is not.
    trusted
        Whether what has been decided may be acted on. If not, `assign` keeps the split.
    mode
        The configuration's `status`. An experiment that was removed from it is stopped.
    counting
        False once the experiment has been removed.
    weights, traffic, max_samples, min_duration
        As configured. `weights` is None for an even split.
    outside
        The arm for units outside the traffic.
    started
        The Unix time of the first item, moved on by the length of every pause.
    columns, covariates
        The names that items may carry values for, and those that come with the exposure.

    """

    name: str
    verdict: Verdict
    counts: Counts
    assign: tuple[str, ...]
    done: bool
    window: float | None
    updated: float
    problem: str | None = None
    trusted: bool = True
    mode: str = "running"
    counting: bool = True
    weights: Mapping[str, float] | None = None
    traffic: float = 1.0
    max_samples: int | None = None
    min_duration: float | None = None
    outside: str | None = None
    started: float | None = None
    columns: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the document that is published on the state topic."""
        own = {k: v for k, v in vars(self).items() if k not in ("name", "verdict", "counts")}
        return {
            "experiment": self.name,
            **self.verdict.to_dict(),
            **msgspec.to_builtins(self.counts),
            **msgspec.to_builtins(own),
            "assign": list(self.assign),
        }

    @property
    def point(self) -> Point:
        arms = {}
        for name, a in self.verdict.arms.items():
            gap = (d.estimate, d.lower, d.upper) if (d := a.difference) else None
            arms[str(name)] = ArmPoint(a.n, a.estimate, a.lower, a.upper, a.raw_mean, a.active, gap)
        return Point(self.updated, self.verdict.samples, arms)
