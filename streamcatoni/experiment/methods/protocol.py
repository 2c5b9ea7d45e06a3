"""What an experiment asks of the method that decides it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from streamcatoni.experiment.accounting import TestName
from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Arm

Ending = Literal[
    "winner",
    "within_margin",
    "safe",
    "inseparable",
    "unproved_safety",
    "max_samples",
    "out_of_data",
]
Arms = tuple[Arm, ...]

# A phase ends when the rewards have grown by this factor.
GROWTH = 1.05
MOST_FRAUD = 0.4999


class Standing(NamedTuple):
    """Where an experiment stands when a phase ends.

    Attributes
    ----------
    thorough
        Whether to test now and skip nothing, though no test may be due.
    out_of_data
        Whether no more rewards are expected, so that none are waited for.
    held
        Whether a finding from outside holds every decision, so that none need be looked for.
    """

    active: Arms
    samples: int
    thorough: bool = False
    out_of_data: bool = False
    held: bool = False


@dataclass
class Decision:
    """What one phase found.

    Attributes
    ----------
    beaten
        For each loser, the arm that beat it.
    harmed
        For each loser that broke a guardrail, its name.
    suspects
        The arms that may contradict the assumptions.
    survivals
        For each test that passed, the largest contamination up to a given one at which it still
        would. That is dear to find, so it is asked only if the decision is applied.
    """

    beaten: dict[Arm, Arm] = field(default_factory=dict)
    harmed: dict[Arm, str] = field(default_factory=dict)
    ending: Ending | None = None
    best: Arm | None = None
    suspects: Arms = ()
    survivals: list[Callable[[float], float]] = field(default_factory=list)


class Assessment(NamedTuple):
    """Which test decides as things stand, whether rewards drift, and what a reader should know."""

    test: TestName
    drifting: bool
    findings: list[Finding]


class Outlook(NamedTuple):
    """What stands between the leader and a decision.

    Attributes
    ----------
    remaining
        A forecast of the further rewards that it takes.
    waiting_for
        A clause for a test that has passed, but is not acted on yet.
    out_of_reach
        Whether the lead so far is one that forgeries could fake.
    """

    remaining: int | None = None
    waiting_for: str | None = None
    out_of_reach: bool = False


class Method(Protocol):
    """Says when a phase ends and what it finds. The experiment applies that, or holds it."""

    def until_phase(self, active: Arms, samples: int) -> int:
        """The fewest further rewards that can end the phase."""

    def wanted(self, active: Arms, samples: int) -> int:
        """How many more rewards for each active arm would end it."""

    def run_phase(self, standing: Standing) -> Decision | None:
        """Test the arms. None if the method does not test at these counts."""

    def assess(self, active: Arms) -> Assessment:
        """Check what the method assumes of the traffic. This changes nothing."""

    def outlook(self, standing: Standing, leader: Arm, test: TestName) -> Outlook:
        """Look ahead. This changes nothing."""

    def state(self) -> dict[str, Any]:
        """What its constructor needs to go on from here, as plain data."""
