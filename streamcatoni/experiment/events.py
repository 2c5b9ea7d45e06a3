"""What an experiment reports as it happens."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from streamcatoni.experiment.results import Status
from streamcatoni.experiment.settings import Arm


@dataclass(frozen=True)
class Event:
    """Something that happened once `samples` rewards had arrived, over all arms."""

    kind: ClassVar[str]
    samples: int

    def to_dict(self) -> dict[str, Any]:
        return {"event": self.kind, **asdict(self)}


@dataclass(frozen=True)
class PhaseEnded(Event):
    """The arms were considered for elimination."""

    kind = "phase"
    phase: int


@dataclass(frozen=True)
class Eliminated(Event):
    """`arm` is out: `by` beat it, or it broke `guardrail` against `by`, the control."""

    kind = "eliminated"
    arm: Arm
    by: Arm
    guardrail: str | None = None


@dataclass(frozen=True)
class Contradicted(Event):
    """These arms' rewards refute the assumptions. Nothing is decided while that lasts."""

    kind = "contradicted"
    arms: tuple[Arm, ...]


@dataclass(frozen=True)
class Finished(Event):
    """The verdict is final."""

    kind = "finished"
    status: Status
    best: Arm | None
