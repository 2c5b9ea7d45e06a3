"""Rows from memory: lists, arrays, dictionaries of columns and any narwhals frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from streamcatoni.checks import finite_array
from streamcatoni.files import frame_cells as cells
from streamcatoni.files.batch import Batch, Codes, Indices
from streamcatoni.files.labels import check_count
from streamcatoni.files.repeats import HEAD_ROWS, could_be_unit, sampled_rows
from streamcatoni.files.request import Positions, Remarks, Request
from streamcatoni.files.selection import completed, usable_rows
from streamcatoni.files.times import NO_TIME
from streamcatoni.files.units import by_unit


def read_values(values: Any, arm: Any) -> Batch:
    """One arm's rewards, given bare. As everywhere in Python, a NaN among them is an error."""
    checked = finite_array("data" if arm == "" else f"data[{arm!r}]", values)
    return Batch((arm,), np.zeros(len(checked), np.int16), (checked,))


def read_frame(frame: Any, request: Request, remarks: Remarks) -> Batch:
    """The rows or units of a table. A row with an empty cell is skipped, as in a file."""
    table = nw.from_native(with_index(frame), pass_through=True)
    if isinstance(table, nw.LazyFrame):
        head = table.head(HEAD_ROWS if request.find_repeats else 0).collect()
        columns = columns_of(table.select(needed_columns(columns_of(head), request)).collect())
    else:
        columns = columns_of(table)
        columns = {name: columns[name] for name in needed_columns(columns, request)}
    return read_columns(columns, request, remarks)[0]


def with_index(frame: Any) -> Any:
    """A pandas or Dask frame with its named index as columns, since that often holds the unit."""
    if not (hasattr(type(frame), "reset_index") and hasattr(frame, "columns")):
        return frame
    names = set(getattr(frame.index, "names", None) or [frame.index.name])
    return frame if None in names or names & set(frame.columns) else frame.reset_index()


def columns_of(frame: Any) -> dict[Any, Any]:
    if isinstance(frame, Mapping):
        return {k: nw.from_native(x, series_only=True, pass_through=True) for k, x in frame.items()}
    table = nw.from_native(frame, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise TypeError(
            "data with named columns must be a frame, a dictionary of columns or a path, "
            f"got {type(frame).__name__}"
        )
    return {name: table.get_column(name) for name in table.columns}


def locate(names: Sequence[Any], request: Request) -> Positions:
    return request.locate([str(name) for name in names])


def needed_columns(head: Mapping[Any, Any], request: Request) -> list[Any]:
    """The names of the columns asked for, and of those that the first rows leave in suspicion."""
    names, columns = list(head), list(head.values())
    at = locate(names, request)
    asked = [*at.measures, *(i for i in (at.arm, at.unit, at.time, at.by) if i is not None)]
    if len(lengths := {len(columns[i]) for i in asked}) > 1:
        raise ValueError(f"the columns must be equally long, got lengths {sorted(lengths)}")
    first = np.arange(min(HEAD_ROWS, *lengths))
    arms = cells.cells_of(cells.taken(columns[at.arm or 0], first)) if at.others else []
    suspects = [
        i
        for i in at.others
        if isinstance(columns[i], nw.Series | np.ndarray | list | tuple)
        and len(columns[i]) in lengths
        if could_be_unit(cells.cells_of(cells.taken(columns[i], first)), arms)
    ]
    return [names[i] for i in sorted({*asked, *suspects})]


def read_columns(
    table: Mapping[Any, Any], request: Request, remarks: Remarks, before: int = 0
) -> tuple[Batch, Indices]:
    """The samples in the `needed_columns`, and the row at which each begins.

    `before` is roughly the number of rows in earlier parts of the same table.
    """
    names, columns = [str(name) for name in table], list(table.values())
    at, dialect = locate(names, request), request.dialect
    numbers = tuple(cells.numbers_of(columns[i], names[i], dialect.decimal) for i in at.measures)
    arms, codes = [""], np.zeros(len(numbers[0]), np.int16)
    segment_names: list[Any] = []
    times = segments = owners = None
    if at.arm is not None:
        arms, codes = _names(columns[at.arm], names[at.arm], "arm")
    if at.by is not None:
        segment_names, segments = _names(columns[at.by], names[at.by], "segment")
    if at.time is not None:
        times = cells.times_of(columns[at.time], names[at.time], dialect.dates)
    if at.unit is not None:
        units, owners = cells.labels_of(columns[at.unit], names[at.unit], of_units=True)
    batch = Batch(arms, codes, numbers, times, segments, segment_names)
    usable = usable_rows(batch, None if owners is None else owners >= 0, request, remarks)
    if times is not None and (untimed := np.isnan(times) & usable).any():
        raise ValueError(f"{request.time}[{untimed.argmax()}] {NO_TIME}")
    batch, rows = batch.where(usable), np.flatnonzero(usable)
    if owners is not None:
        batch, first_rows = by_unit(batch, owners[rows], units, request, remarks)
        rows = rows[first_rows]
    if at.others and len(chosen := np.sort(sampled_rows(before, len(batch)))):
        sample = {
            names[i]: cells.hashes_of(cells.taken(columns[i], rows[chosen])) for i in at.others
        }
        remarks.repeats.add(batch, chosen, sample)
    samples = completed(batch, request, remarks)
    return samples, rows if len(samples) == len(rows) else rows[~np.isnan(batch.rewards)]


def _names(column: Any, name: str, kind: str) -> tuple[list[Any], Codes]:
    names, codes = cells.labels_of(column, name)
    check_count(len(names), kind, name)
    return names, codes.astype(np.int16)
