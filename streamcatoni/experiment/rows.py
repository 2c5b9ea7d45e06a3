"""Checks on the rows that callers pass to an experiment."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streamcatoni.checks import Floats, finite_array, listing, number
from streamcatoni.experiment.settings import Arm, Settings
from streamcatoni.maths.matched import Indexes


class RowChecker:
    """Turns arms into positions, and rewards and further values into a table of floats."""

    def __init__(self, settings: Settings) -> None:
        self.positions = {arm: i for i, arm in enumerate(settings.arms)}
        self.names = settings.columns
        needed = {*(settings.metrics or ()), *(m.per for m in settings.measured.values())}
        self._allowed, self._needed = set(self.names), needed & set(self.names)

    def position(self, arm: Arm) -> int:
        try:
            return self.positions[arm]
        except (KeyError, TypeError):
            raise ValueError(
                f"unknown arm {arm!r}: the arms are {listing(self.positions)}"
            ) from None

    def indexes(self, arms: Iterable[Arm]) -> Indexes:
        """The positions of a list, an array or a column of arms."""
        if isinstance(arms, str | bytes | Mapping) or not isinstance(arms, Iterable):
            raise TypeError(f"arms must hold an arm for each reward, got {reprlib.repr(arms)}")
        names = np.asarray(arms).tolist() if hasattr(arms, "__array__") else list(arms)
        try:
            return np.fromiter(map(self.positions.__getitem__, names), np.intp, len(names))
        except (KeyError, TypeError):
            return np.array([self.position(arm) for arm in names])

    def checked_indexes(self, indexes: Any) -> Indexes:
        array, count = np.asarray(indexes), len(self.positions)
        if not array.size:
            return np.empty(0, dtype=np.intp)
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise TypeError(f"indexes must be whole numbers, got {reprlib.repr(indexes)}")
        if not 0 <= array.min() <= array.max() < count:
            raise ValueError(f"indexes must be from 0 to {count - 1}, one for each of the arms")
        return array

    def row(self, values: Mapping[str, float | None] | None) -> list[float]:
        """One reward's further values, with NaN for a missing one."""
        # Most rows are complete and finite, which is quickly shown.
        if type(values) is dict and len(values) == len(self.names):
            row = []
            for name in self.names:
                value = values.get(name)
                if not isinstance(value, (float, int)) or not -1e300 < value < 1e300:
                    break
                row.append(value)
            else:
                return row
        given = self._named(values)
        return [_number_or_nan(name, given.get(name)) for name in self.names]

    def table(self, rows: int, rewards: Any, columns: Mapping[str, Any] | None) -> Floats:
        """A line for the rewards, and one for each further column."""
        given = self._named(columns)
        lines = {"rewards": finite_array("rewards", rewards)}
        for name in self.names:
            absent = np.broadcast_to(np.nan, rows)
            lines[repr(name)] = _column(name, given[name]) if name in given else absent
        if wrong := [
            f"{name} has {len(line):,}" for name, line in lines.items() if len(line) != rows
        ]:
            raise ValueError(f"arms has {rows:,} rows, but {' and '.join(wrong)}")
        return np.stack([*lines.values()])

    def _named(self, values: Mapping[str, Any] | None) -> Mapping[str, Any]:
        values = {} if values is None else values
        if not isinstance(values, Mapping):
            raise TypeError(f"further values must be given by name, got {reprlib.repr(values)}")
        if not self._needed <= values.keys() <= self._allowed:
            faults = []
            if unknown := [name for name in values if name not in self._allowed]:
                known = listing(self.names) or "no metric, covariate or denominator"
                faults.append(f"unknown metric {listing(unknown)}: the experiment has {known}")
            if absent := [name for name in self.names if name in self._needed - values.keys()]:
                faults.append(
                    f"each reward needs {listing(absent)} too, through observe or observe_rows; "
                    "give None for a value that is missing"
                )
            raise ValueError("; ".join(faults))
        return values


def _number_or_nan(name: str, value: Any) -> float:
    # pandas' NA can be neither compared nor converted, and pandas is not imported here.
    missing = value is None or type(value).__name__ == "NAType" or value != value
    return math.nan if missing else number(name, value)


def _column(name: str, values: Any) -> Floats:
    array = np.asarray(values if hasattr(values, "__array__") else list(values))
    if array.dtype.kind == "O":
        return np.array([_number_or_nan(name, x) for x in array])
    if array.dtype.kind != "f" or array.ndim != 1:
        return finite_array(name, array)
    if np.isinf(array).any():
        raise ValueError(f"{name} must be finite or missing, got {array[np.isinf(array)][0]}")
    return array
