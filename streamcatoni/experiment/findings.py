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
        holds nothing, because the method that the user chose has none.
    problem, remedy
        For one that holds: a clause that says why, and what would end the hold.
    """

    effect: Literal["note", "waits", "holds", "voids", "uncertified"]
    problem: str = ""
    remedy: str = ""


def _voids(problem: str, remedy: str) -> Consequence:
    return Consequence("voids", problem, remedy)


_NOTES = [
    # The method. `uncoded` is a warning from a verdict of format 1.
    *("matched_took_over", "assumes_steady", "not_side_by_side", "approximate_ratio"),
    "covariate_suspect",
    *("settings_changed", "tested_again", "queue_overflow", "uncoded"),
    # The rewards and the split
    *("clipped", "plain_means_disagree", "missing_values", "tolerance_too_small"),
    *("silent_arm", "uneven_shares", "range_guessed"),
    # Files
    *("skipped_rows", "stray_arms", "units_moved", "drift_not_checked"),
    # The service
    *("rejected_items", "skipped_messages", "empty_windows", "clock_step"),
]
_UNCERTIFIED = ["estimated_scale", "published_rule", "learning_models", "denominators_differ"]

CONSEQUENCES = {
    **dict.fromkeys(_NOTES, Consequence("note")),
    **dict.fromkeys(_UNCERTIFIED, Consequence("uncertified")),
    "waiting": Consequence("waits"),
    "min_duration": Consequence("holds", "min_duration has not passed", "wait, or lower it"),
    "paused": Consequence("holds", "the experiment is paused", 'set status = "running"'),
    "contradicted": _voids(
        "the rewards contradict the assumptions",
        "look for a fault or an attack, or raise contamination or the tail bound",
    ),
    "drift": _voids(
        "the rewards drift, and the test in use needs steady arms",
        "mix the arms' rewards in order of time, and leave adversary and rule at their defaults",
    ),
    "covariate_differs": _voids(
        "the arms differ in a covariate", "mend how it is recorded, or test without it"
    ),
    "overtaken": _voids("later rewards go against it", "test again"),
    "share_mismatch": _voids(
        "the arms' shares are not those intended",
        "find the missing units, or state the true weights, or weights='any' if counts may differ",
    ),
    "possible_ramp": _voids(
        "the arms' shares shift along the rows",
        "name a column of exact times with --time, or pass --unordered if the order means nothing",
    ),
    "segments_disagree": _voids(
        "the arms' shares differ between the segments", "go by the segments' own verdicts"
    ),
    "repeated_units": _voids(
        "one unit may have given several samples",
        "count each unit once (--unit for a file, a window in the service), or declare the "
        "rewards independent",
    ),
    "lost_rewards": _voids(
        "more samples lack rewards than the contamination covers",
        "check the senders, or raise contamination",
    ),
    "lost_session": _voids(
        "the broker may have dropped rewards", "mend the cause and start a new experiment"
    ),
    "unrouted_messages": _voids(
        "messages have arrived that no route takes", "make the topics agree with the configuration"
    ),
    "silent_units": _voids(
        "more units are silent in one arm than in another",
        "start a new experiment in which empty gives a silent unit a value",
    ),
    "units_in_both_arms": _voids(
        "more units were in two arms than the contamination covers",
        "keep each unit in one arm, or raise contamination",
    ),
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
