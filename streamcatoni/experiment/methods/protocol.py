"""What an experiment asks of the method that decides it."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.settings import Arm

Ending = Literal["winner", "within_margin", "inseparable", "max_samples", "out_of_data"]
Arms = tuple[Arm, ...]

# A phase ends when the rewards have grown by this factor.
GROWTH = 1.05
MOST_FRAUD = 0.4999


@dataclass
class Decision:
    """What one phase found.

    Attributes
    ----------
    beaten
        For each loser, the arm that beat it.
    fraud_survived
        The least, over the tests passed so far, of the contamination that they would survive.
    """

    beaten: dict[Arm, Arm] = field(default_factory=dict)
    ending: Ending | None = None
    best: Arm | None = None
    contradicted: Arms = ()
    fraud_survived: float = MOST_FRAUD


class Method(Protocol):
    """Says when a phase ends and what it decides. It never changes the experiment."""

    def until_phase(self, active: Arms, samples: int) -> int:
        """The fewest further rewards that can end the phase."""

    def wanted(self, active: Arms, samples: int) -> int:
        """How many more rewards for each active arm would end it."""

    def run_phase(self, active: Arms, samples: int, last: bool, fraud: float) -> Decision | None:
        """Test the arms. `last` skips nothing, and `fraud` is what earlier decisions survived.

        None if the method cannot test at these counts.
        """

    def findings(self, active: Arms) -> list[Finding]:
        """What a reader should know of the method."""

    def state(self) -> dict[str, Any]:
        """What its constructor needs to go on from here, as plain data."""
