"""The immutable records that a verdict is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, Self

from streamcatoni.estimators.assumptions import Pair
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Arm

Status = Literal["running", "winner", "within_margin", "inconclusive", "contradicted"]
Safety = Literal["safe", "harmed", "undecided"]


@dataclass(frozen=True)
class Difference:
    """An arm's mean less the control's, and that as a share of the control's magnitude.

    All arms' differences hold together at all times, except with probability δ.
    `relative` is None while the control's estimate is 0.
    """

    estimate: float
    lower: float
    upper: float
    relative: float | None
    relative_lower: float
    relative_upper: float


@dataclass(frozen=True)
class ArmSummary:
    """One arm. All arms' intervals hold together at all times, except with probability δ.

    Attributes
    ----------
    raw_mean
        The plain mean, forgeries included.
    eliminated_at
        The number of rewards, over all arms, at which it was dropped.
    contamination_lower, contamination_upper
        The share of its rewards that were corrupt: certainly at least, and assumed at most.
    beyond_cap
        The share of its rewards outside the verdict's `capped`.
    eliminated_for
        The guardrail that it harmed, if that is why it was dropped.
    contradicted
        Whether its rewards refute the assumptions.
    capped_mean
        The plain mean of its rewards clipped to `capped`, if there is a cap.
    """

    n: int
    estimate: float
    lower: float
    upper: float
    raw_mean: float
    active: bool
    eliminated_at: int | None = None
    contamination_lower: float = 0.0
    contamination_upper: float = 1.0
    difference: Difference | None = None
    beyond_cap: float = 0.0
    eliminated_for: str | None = None
    contradicted: bool = False
    capped_mean: float | None = None


@dataclass(frozen=True)
class MetricSummary:
    """One further metric in one arm. Each metric's intervals hold as the reward's do.

    Attributes
    ----------
    n, missing
        How many rows had a value, and how many had none.
    status
        For a guardrail and an arm other than the control, what is proved of it.
    capped, beyond_cap
        The range to which values were clipped, if any were, and the share outside it.
    rate
        Whether it is a share: every value is 0 or 1, or it has an `above`.
    quantiles
        With `above`: the `median`, `p95` and `p99` of the values. They carry no guarantee.
    """

    n: int
    estimate: float
    lower: float
    upper: float
    missing: int = 0
    difference: Difference | None = None
    status: Safety | None = None
    capped: Pair | None = None
    beyond_cap: float = 0.0
    minimize: bool = False
    tolerance: float | None = None
    above: float | None = None
    rate: bool = False
    quantiles: Mapping[str, float] | None = None


@dataclass(frozen=True, repr=False)
class Results:
    """The fields of a `Verdict`.

    Attributes
    ----------
    best
        The arm, for `winner` and `within_margin`; otherwise None.
    leader
        Always the best guess.
    certified
        Whether no finding voids the guarantee. It says nothing of a result: see `proved`.
    reason
        Why the status is what it is, and what to do next.
    scale_estimated
        Whether `std="auto"` was used.
    fraud_survived
        The largest contamination at which `best` is still proved; None without a `best`.
    capped
        None if the claim is about the mean, else the range to which rewards were clipped.
    metrics
        For each further metric, each arm's summary.
    segments
        From `analyze` with `by`: a verdict for each value.
    remaining
        A forecast of the further rewards that a decision needs, if one is in sight.
    rate
        Whether every reward is 0 or 1.
    """

    status: Status
    best: Arm | None
    leader: Arm
    samples: int
    certified: bool
    reason: str
    findings: tuple[Finding, ...]
    arms: Mapping[Arm, ArmSummary]
    minimize: bool = False
    control: Arm | None = None
    scale_estimated: bool = False
    fraud_survived: float | None = None
    capped: Pair | None = None
    metrics: Mapping[str, Mapping[Arm, MetricSummary]] = field(default_factory=dict)
    segments: Mapping[Any, Self] = field(default_factory=dict)
    remaining: int | None = None
    contamination: float | None = None
    delta: float | None = None
    rate: bool = False

    def __post_init__(self) -> None:
        metrics = {name: MappingProxyType(dict(arms)) for name, arms in self.metrics.items()}
        for name, entries in ("arms", self.arms), ("metrics", metrics), ("segments", self.segments):
            object.__setattr__(self, name, MappingProxyType(dict(entries)))

    @property
    def proved(self) -> bool:
        """Whether an arm is named, and certified."""
        return self.certified and self.best is not None

    @property
    def warnings(self) -> tuple[str, ...]:
        """The findings' texts."""
        return tuple(finding.text for finding in self.findings)
