"""The immutable records that a verdict is made of."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Arm

Status = Literal["running", "winner", "within_margin", "inconclusive", "contradicted"]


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
        Whether the guarantee is proved under the stated assumptions, and the data raise no doubt
        about them.
    reason
        Why the status is what it is, and what to do next.
    scale_estimated
        Whether `std="auto"` was used.
    fraud_survived
        The largest contamination at which `best` is still proved; None without a `best`.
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "arms", MappingProxyType(dict(self.arms)))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The findings' texts."""
        return tuple(finding.text for finding in self.findings)
