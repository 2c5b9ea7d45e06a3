"""Making one sample of each unit's rows, in memory. `file_units` does the same on disk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamcatoni.checks import Floats
from streamcatoni.files.batch import Batch, Indices
from streamcatoni.files.request import Remarks, Request

# Each takes the values, sorted by unit and then by time, and where each unit's begin and end.
_AGGREGATES: dict[str, Callable[[Floats, Indices, Indices], Any]] = {
    "sum": lambda x, starts, ends: np.add.reduceat(x, starts),
    "mean": lambda x, starts, ends: np.add.reduceat(x, starts) / (ends - starts),
    "count": lambda x, starts, ends: ends - starts,
    "any": lambda x, starts, ends: np.logical_or.reduceat(x != 0, starts),
    "min": lambda x, starts, ends: np.minimum.reduceat(x, starts),
    "max": lambda x, starts, ends: np.maximum.reduceat(x, starts),
    "first": lambda x, starts, ends: x[starts],
    "last": lambda x, starts, ends: x[ends - 1],
    "change": lambda x, starts, ends: x[ends - 1] - x[starts],
}
AGGREGATES = tuple(_AGGREGATES)


def overflow_error(unit: object) -> ValueError:
    return ValueError(f"the rewards of unit {unit!r} add up to more than 1e308")


def by_unit(
    rows: Batch, owners: Indices, units: Sequence[Any], request: Request, remarks: Remarks
) -> tuple[Batch, Indices]:
    """The units in the order in which they first appear, and the row at which each does.

    Row i belongs to `units[owners[i]]`. A unit has the arm, time and segment of its earliest row.
    """
    if not len(rows):
        return rows, owners
    order = np.lexsort((owners,) if rows.times is None else (rows.times, owners))
    rows, owners = rows[order], owners[order]
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    numbers = []
    for measure, values in zip(request.measures, rows.numbers, strict=True):
        known = ~np.isnan(values)
        counts = np.add.reduceat(known, starts, dtype=np.intp)
        ends, has_any = counts.cumsum(), counts > 0
        results = np.full(len(starts), np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            results[has_any] = _AGGREGATES[measure.aggregate](
                values[known], (ends - counts)[has_any], ends[has_any]
            )
        if (overflowed := has_any & ~np.isfinite(results)).any():
            raise overflow_error(units[owners[starts[overflowed.argmax()]]])
        numbers.append(results)
    samples = replace(rows[starts], numbers=tuple(numbers))
    low, high = (end.reduceat(rows.codes, starts) for end in (np.minimum, np.maximum))
    first_rows = np.minimum.reduceat(order, starts)
    appearance = np.argsort(first_rows)
    if len(moved := appearance[(low != high)[appearance]]):
        remarks.moved.update(rows.names[code] for code in samples.codes[moved].tolist())
        unit = moved[0]
        example = units[owners[starts[unit]]], rows.names[low[unit]], rows.names[high[unit]]
        remarks.moved_example = example
    return samples[appearance], first_rows[appearance]
