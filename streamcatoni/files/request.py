"""What is to be read from a table, and what the reading has to report beside the rows."""

from __future__ import annotations

import math
import reprlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from streamcatoni.files.columns import find_columns
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.repeats import RepeatCheck


@dataclass(frozen=True)
class Measure:
    """A column of numbers.

    Attributes
    ----------
    column
        Its name. None will do if the table has no other.
    aggregate
        How the rows of a unit become one value.
    empty
        What stands in for a missing value. NaN leaves it missing.
    """

    column: str | None
    aggregate: str = "sum"
    empty: float = math.nan


@dataclass(frozen=True)
class Request:
    """The columns to read. Without `arm`, all rows are of the arm "".

    Attributes
    ----------
    measures
        The reward, then any further numbers.
    arms
        The only arms whose rows are wanted.
    find_repeats
        Whether to search the other columns for a unit of assignment.
    """

    measures: tuple[Measure, ...]
    arm: str | None = None
    unit: str | None = None
    time: str | None = None
    by: str | None = None
    arms: tuple[Any, ...] | None = None
    find_repeats: bool = False
    dialect: Dialect = field(default_factory=Dialect)

    def __post_init__(self) -> None:
        for name in (*(measure.column for measure in self.measures), *self.labels.values()):
            if not isinstance(name, str | int | None):
                raise TypeError(f"a column is given by its name, got {reprlib.repr(name)}")

    @property
    def labels(self) -> dict[str, str]:
        """The columns that are not numbers, by their role."""
        roles = {"arm": self.arm, "unit": self.unit, "time": self.time, "by": self.by}
        return {role: name for role, name in roles.items() if name is not None}

    @property
    def wanted(self) -> list[str | None]:
        """The names of the measures, then of the labels."""
        names = [*(measure.column for measure in self.measures), *self.labels.values()]
        return [None if name is None else str(name) for name in names]

    def locate(self, header: Sequence[str]) -> Positions:
        """Find the columns in a header. Only measures may share one, or a time and its segments."""
        found = find_columns(self.wanted, header)
        measures = found[: len(self.measures)]
        labels = dict(zip(self.labels, found[len(self.measures) :], strict=True))
        for role, position in labels.items():
            sharing = {other for other in labels if labels[other] == position}
            if position in measures or sharing not in ({role}, {"time", "by"}):
                raise ValueError(f"column {header[position]!r} is named for two different roles")
        others = [i for i in range(len(header)) if i not in found] if self.find_repeats else []
        return Positions(measures, others, **labels)


@dataclass(frozen=True)
class Positions:
    """Where the columns of a request stand. `others` are those to search for repeats."""

    measures: list[int]
    others: list[int]
    arm: int | None = None
    unit: int | None = None
    time: int | None = None
    by: int | None = None


@dataclass
class Remarks:
    """What was noticed on the way. It is complete once the last row has been read.

    Attributes
    ----------
    skipped
        The number of rows left out for an empty cell.
    left_out
        The number of rows of each arm that was not asked for.
    moved
        How many of the units that began in each arm also have rows in another.
    moved_example
        One such unit, and two of its arms.
    """

    skipped: int = 0
    left_out: Counter[Any] = field(default_factory=Counter)
    moved: Counter[Any] = field(default_factory=Counter)
    moved_example: tuple[Any, Any, Any] | None = None
    repeats: RepeatCheck = field(default_factory=RepeatCheck)

    def include(self, other: Remarks) -> None:
        """Add the remarks on another part of the table."""
        self.skipped += other.skipped
        self.left_out += other.left_out
        self.moved += other.moved
        self.moved_example = self.moved_example or other.moved_example
        self.repeats.include(other.repeats)


def skipped_note(count: int) -> str:
    """The sentence that reports rows left out for an empty or NA cell; "" if there were none."""
    rows = "1 row" if count == 1 else f"{count:,} rows"
    return f"Skipped {rows} with an empty or NA cell." if count else ""
