"""What the checks can find, and what each finding does to a verdict."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Consequence(NamedTuple):
    """What a kind of finding does.

    Attributes
    ----------
    effect
        `note` only informs. `waits` explains a verdict that is still running, and `holds` delays
        every decision too. `voids` does that and takes the certificate. `uncertified` takes it but
        holds nothing, because the user chose a method that has none.
    remedy
        What would end a hold.
    """

    effect: Literal["note", "waits", "holds", "voids", "uncertified"]
    remedy: str = ""


_NOTE = Consequence("note")

CONSEQUENCES = {
    # A warning in a verdict of format 1
    "uncoded": _NOTE,
    # The method
    "estimated_scale": Consequence("uncertified"),
    "published_rule": Consequence("uncertified"),
    "settings_changed": _NOTE,
    "queue_overflow": _NOTE,
    # The rewards
    "contradicted": Consequence(
        "voids", "look for a fault or an attack, or raise contamination or the tail bound"
    ),
    "far_values": _NOTE,
    "clipped": _NOTE,
    "drift": Consequence("voids", "send the arms' rewards side by side, in order of time"),
    "overtaken": Consequence("voids", "test again"),
    # The split
    "silent_arm": _NOTE,
    "uneven_shares": _NOTE,
    "share_mismatch": Consequence(
        "voids", "find the lost units, or state the true weights, or weights='any'"
    ),
    # Files
    "skipped_rows": _NOTE,
    "drift_not_checked": _NOTE,
    "possible_ramp": Consequence(
        "voids", "name the time column with --time, or pass --unordered if the order means nothing"
    ),
    "repeated_units": Consequence(
        "voids", "name the unit, or say that the rewards are independent all the same"
    ),
    # The service
    "waiting": Consequence("waits"),
    "min_duration": Consequence("holds", "wait, or lower min_duration"),
    "paused": Consequence("holds", "set status = 'running'"),
    "rejected_items": _NOTE,
    "empty_windows": _NOTE,
    "lost_rewards": Consequence("voids", "check the senders, or raise contamination"),
    "lost_session": Consequence("voids", "mend the cause and start a new experiment"),
    "unrouted_messages": Consequence("voids", "make the topics agree with the configuration"),
    "clock_step": _NOTE,
    "skipped_messages": _NOTE,
    "silent_units": Consequence(
        "voids", "start a new experiment in which empty gives a silent unit a value"
    ),
    "units_in_both_arms": Consequence("voids", "keep each unit in one arm, or raise contamination"),
}


@dataclass(frozen=True)
class Finding:
    """Something that a reader of the verdict should know.

    Attributes
    ----------
    code
        Its kind, which stays the same between releases.
    text
        What was seen, in plain sentences.
    """

    code: str
    text: str

    def __post_init__(self) -> None:
        if self.code not in CONSEQUENCES:
            raise ValueError(f"there is no finding with the code {self.code!r}")

    @property
    def voids(self) -> bool:
        """Whether it takes the certificate away."""
        return CONSEQUENCES[self.code].effect in ("voids", "uncertified")

    @property
    def holds(self) -> bool:
        """Whether nothing is decided while it stands."""
        return CONSEQUENCES[self.code].effect in ("voids", "holds")
