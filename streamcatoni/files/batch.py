"""A run of checked rewards with their arms, wherever they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats

# More arms than this mean that a column of users or times was taken for the arms.
MOST_ARMS = 5000

Codes = NDArray[np.int16]


@dataclass(frozen=True)
class Batch:
    """Row i is the finite reward `values[i]` of the arm `names[codes[i]]`."""

    names: Sequence[Any]
    codes: Codes
    values: Floats

    def by_arm(self) -> dict[Any, Floats]:
        """The rewards of each arm that has any, in order."""
        if len(self.names) == 1:
            parts = [self.values]
        else:
            ends = np.bincount(self.codes, minlength=len(self.names)).cumsum()
            parts = np.split(self.values[np.argsort(self.codes, kind="stable")], ends)[:-1]
        return {name: part for name, part in zip(self.names, parts, strict=True) if len(part)}


def check_arm_count(count: int, column: str) -> None:
    """Refuse a column with too many different values to be the arms."""
    if count > MOST_ARMS:
        raise ValueError(
            f"column {column!r} has more than {MOST_ARMS:,} different values; "
            "is it the one that names the arms?"
        )


def unit_error(unit: object, arm: object, other: object) -> ValueError:
    """Why a unit gives no sample: it is in two arms, or else its sum has overflowed."""
    if arm == other:
        return ValueError(f"the rewards of unit {unit!r} add up to more than 1e308")
    return ValueError(f"unit {unit!r} is in both {arm!r} and {other!r}; a unit belongs to one arm")


def skipped_note(count: int) -> str:
    """The sentence that reports rows left out for an empty or NA cell; "" if there were none."""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    return f"Skipped {rows} with an empty or NA cell." if count else ""
