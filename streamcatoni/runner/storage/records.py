"""What the state file holds about an experiment beside its samples, units and ids."""

from typing import Any, NamedTuple

from msgspec import Struct, field

from streamcatoni.experiment.findings import Finding
from streamcatoni.runner.wire.snapshot import Counts


class Aggregate(NamedTuple):
    """How a unit's values become one, and what stands in if it has none."""

    kind: str = "sum"
    empty: float | None = None


class Operation(Struct, frozen=True):
    """The keys of the configuration that may change at any time. See `ExperimentConfig`.

    `mapped` tells whether a source gives rewards, and `self_opening` whether those open windows.
    """

    status: str = "running"
    traffic: float = 1.0
    weights: dict[str, float] | str | None = None
    serve: str | None = None
    min_duration: float | None = None
    grace: float = 60.0
    independent: bool = False
    at_least_once: bool = False
    removed: bool = False
    mapped: bool = False
    self_opening: bool = False

    @property
    def share(self) -> float:
        """The share of new units that take part."""
        return self.traffic if self.status == "running" else 0.0


class Times(Struct):
    """Moments in an experiment's life, in Unix seconds.

    Attributes
    ----------
    started
        The first item, moved on by the length of every pause.
    halted
        When it was paused or stopped, if it is.
    changed
        The last change of status, traffic or weights.
    exposed
        The arrival of the latest new unit.
    drained
        Up to here the broker's backlog is known to have been read.
    stepped
        Not a moment: the seconds by which the runner's clock last stepped.

    """

    created: float
    updated: float
    started: float | None = None
    halted: float | None = None
    changed: float = 0.0
    exposed: float = 0.0
    drained: float = 0.0
    stepped: float = 0.0


class Interruption(Struct):
    """A time in which only `share` of the units got their arm, or, if `removed`, none was read."""

    share: float
    removed: bool
    start: float
    end: float | None = None


class Withdrawal(Struct):
    """A time in which a decision gave an arm's units another arm."""

    arm: str
    start: float
    end: float | None = None


class Basis(Struct):
    """What an arm's samples were when it was last decided on.

    They are the units up to `position`. `lost` and `crossed` grow as more about them comes out.
    """

    time: float
    position: int
    samples: int
    lost: int
    crossed: int
    missing: int


class LostSession(Struct):
    """The broker dropped its queue at some time from `since` to `noticed`.

    `missing` is the count from before, and `resumed` tells whether a producer has since shown
    that it was there throughout.
    """

    since: float
    noticed: float
    missing: int
    resumed: bool = False


class Losses(Struct):
    """What an experiment's samples lack.

    Attributes
    ----------
    damaged, crossed
        For each arm, the closed windows that lack a reward, and those that saw a second arm.
    nameless
        Rejected rewards whose unit could not be read.
    waiting
        Rejected rewards whose unit is not exposed yet.
    decided
        For each arm that a decision was about. Later samples do not take that decision again.
    at_decision
        The words for losses on which a runner of format 1 took a decision.
    diluted
        Samples whose unit did not get its arm for a notable part of its window.
    unnumbered
        Whether any item came without a `seq`, so that the loss of such items would not show.

    """

    damaged: dict[str, int] = {}
    crossed: dict[str, int] = {}
    nameless: int = 0
    waiting: int = 0
    decided: dict[str, Basis] = {}
    at_decision: str | None = None
    diluted: int = 0
    unnumbered: bool = False
    session: LostSession | None = None


class Balance(Struct):
    """The counts by which arms are compared for missing and for silent units.

    Attributes
    ----------
    exposed, earlier
        Each arm's units that were exposed after `since`, and those counts at earlier times.
    doubted
        Such counts that did not fit the weights when those changed.
    closed, empty
        Each arm's windows, and for the reward and each metric those without a value.
    spans
        For each `change` and arm, the seconds from a unit's first value to its last: their number,
        sum and sum of squares.
    arms, until
        Once the verdict is final: the arms of the last decision, and the units exposed by then.

    """

    since: float = 0.0
    exposed: dict[str, int] = {}
    earlier: list[list[int]] = []
    doubted: dict[str, int] = {}
    closed: dict[str, int] = {}
    empty: dict[str, dict[str, int]] = {}
    spans: dict[str, dict[str, tuple[int, float, float]]] = {}
    arms: tuple[str, ...] = ()
    until: int | None = None


class IntakeState(Struct):
    """All of the above.

    Attributes
    ----------
    former_share
        The largest share of units that took part just before the last change.
    units, last_closed
        The position of the next unit to be exposed, and the highest among closed windows.
    boundaries
        The positions, among open windows, at which the split changed.
    samples
        How many each arm has.
    tested
        The number of samples when they were last tested as if no more would come.
    events, announced
        The events that the broker has not confirmed, and how many there have been in all.
    told, reported
        The findings that the sender gave, and all that the experiment was last given.
    entries
        The length of the journal.

    """

    window: float | None
    aggregates: dict[str, Aggregate]
    times: Times
    operation: Operation = Operation()
    former_share: float = 0.0
    counts: Counts = field(default_factory=Counts)
    losses: Losses = field(default_factory=Losses)
    balance: Balance = field(default_factory=Balance)
    units: int = 0
    last_closed: int = -1
    boundaries: list[int] = []
    interruptions: list[Interruption] = []
    withdrawals: list[Withdrawal] = []
    samples: dict[str, int] = {}
    tested: int = 0
    events: list[dict[str, Any]] = []
    announced: int = 0
    told: list[Finding] = []
    reported: list[Finding] = []
    entries: int = 0


class Routes(Struct):
    """A configuration's prefix, and each experiment's sources as their TOML tables."""

    prefix: str
    sources: dict[str, list[dict[str, Any]]] = {}


def increase(counts: dict[str, int], key: str, by: int = 1) -> None:
    counts[key] = counts.get(key, 0) + by
