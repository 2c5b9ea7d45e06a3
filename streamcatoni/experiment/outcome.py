"""What an experiment has decided so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.methods.protocol import MOST_FRAUD, Arms, Ending
from streamcatoni.experiment.results import Status
from streamcatoni.experiment.settings import Arm


class Final(NamedTuple):
    """How an experiment ended, and what was known of its stream by then."""

    ending: Ending
    best: Arm | None
    leader: Arm
    findings: tuple[Finding, ...]
    test: TestName
    level: tuple[int, float] | None = None
    """Under a cap, the count and the mean of the rewards of `best`, to tell later ones apart."""

    @property
    def status(self) -> Status:
        if self.best is None:
            return "inconclusive"
        return "winner" if self.ending == "winner" else "within_margin"


@dataclass
class Outcome:
    """The decisions, and what qualifies them.

    Attributes
    ----------
    eliminated
        For each eliminated arm, the number of rewards over all arms at the time.
    harmed
        For each arm that a guardrail eliminated, its name.
    counted_from
        Each arm's count when the split last changed, if it has.
    idle_at
        The number of rewards when no more were last expected.
    changed
        The names of the settings that were changed after rewards had arrived.
    reported
        The findings made outside the experiment.
    """

    phase: int = 0
    eliminated: dict[Arm, int] = field(default_factory=dict)
    contradicted: Arms = ()
    fraud_survived: float = MOST_FRAUD
    final: Final | None = None
    changed: tuple[str, ...] = ()
    reported: tuple[Finding, ...] = ()
    harmed: dict[Arm, str] = field(default_factory=dict)
    counted_from: dict[Arm, int] = field(default_factory=dict)
    idle_at: int | None = None
