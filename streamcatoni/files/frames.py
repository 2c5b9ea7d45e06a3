"""Buffers of data in memory: lists, arrays, dictionaries of columns and any narwhals frame."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from streamcatoni.checks import Floats, finite_array, number
from streamcatoni.estimators.assumptions import Pair
from streamcatoni.files.batch import Batch, check_arm_count, unit_error
from streamcatoni.files.columns import find_columns
from streamcatoni.files.summary import ArmBuffers, Request

Indices = NDArray[np.intp]


def fold_values(values: Any, arm: Any, bounds: Pair | None) -> ArmBuffers:
    """One arm's rewards, given bare. As everywhere in Python, a NaN among them is an error."""
    checked = finite_array("data" if arm == "" else f"data[{arm!r}]", values)
    return ArmBuffers.of([Batch((arm,), np.zeros(len(checked), np.int16), checked)], bounds)


def fold_frame(frame: Any, request: Request) -> ArmBuffers:
    """The rows of a table. One with an empty cell is skipped and counted, as in a file."""
    rewards, *labels = _columns(frame, request)
    values = _numbers(rewards, str(request.reward))
    names, codes = [""], np.zeros(len(values), np.intp)
    if request.arm is not None:
        names, codes = _encode(labels[0])
        check_arm_count(len(names), request.arm)
    usable = ~np.isnan(values) & (codes >= 0)
    if request.unit is not None:
        units, owners = _encode(labels[-1])
        usable &= owners >= 0
        codes, values = _by_unit(units, owners[usable], names, codes[usable], values[usable])
    elif not usable.all():
        codes, values = codes[usable], values[usable]
    batch = Batch(names, codes.astype(np.int16), values)
    return ArmBuffers.of([batch], request.bounds, skipped=len(usable) - int(usable.sum()))


def chosen_columns(header: Sequence[Any], request: Request) -> list[Any]:
    """The table's own names for the reward, then the arm and the unit if they are asked for."""
    labels = [name for name in (request.arm, request.unit) if name is not None]
    for name in (request.reward, *labels):
        if not isinstance(name, str | int | None):
            raise TypeError(f"a column is given by its name, got {reprlib.repr(name)}")
    wanted = [None if name is None else str(name) for name in (request.reward, *labels)]
    return [header[i] for i in find_columns(wanted, [str(name) for name in header])]


def _columns(frame: Any, request: Request) -> list[Any]:
    if isinstance(frame, Mapping):
        columns = [frame[name] for name in chosen_columns(list(frame), request)]
        columns = [nw.from_native(c, series_only=True, pass_through=True) for c in columns]
        if len(lengths := {len(column) for column in columns}) > 1:
            raise ValueError(f"the columns must be equally long, got lengths {sorted(lengths)}")
        return columns
    table = nw.from_native(frame, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.LazyFrame):
        raise TypeError(
            "data with named columns must be a frame, a dictionary of columns or a path, "
            f"got {type(frame).__name__}"
        )
    names = chosen_columns(table.collect_schema().names(), request)
    eager = table.select(names).collect() if isinstance(table, nw.LazyFrame) else table
    return [eager.get_column(name) for name in names]


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def _cells(column: Any) -> list[Any]:
    """A column as Python objects, with None where a frame holds one of its nulls."""
    if isinstance(column, nw.Series):
        cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
        return [None if null else cell for cell, null in cells]
    return list(column.tolist() if isinstance(column, np.ndarray) else column)


def _numbers(column: Any, name: str) -> Floats:
    """The rewards, with NaN where one is missing."""
    if isinstance(column, nw.Series) and (column.dtype.is_numeric() or column.dtype == nw.Boolean):
        values = np.asarray(column.cast(nw.Float64).to_numpy(), np.float64)
    elif type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biuf":
        values = column.astype(np.float64, copy=False)
    else:
        cells = enumerate(_cells(column))
        return np.array(
            [math.nan if _is_missing(x) else number(f"{name}[{i}]", x) for i, x in cells]
        )
    if (infinite := np.isinf(values)).any():
        number(f"{name}[{infinite.argmax()}]", values[infinite.argmax()])
    return values


def _encode(column: Any) -> tuple[list[Any], Indices]:
    """The distinct labels, and each row's position among them; -1 where it is missing."""
    if isinstance(column, nw.Series) and len(distinct := column.drop_nulls().unique()) <= 16:
        # Comparing in the frame's own engine is far quicker than making an object of each cell.
        labels = [label for label in distinct.to_list() if not _is_missing(label) and label != ""]
        codes = np.full(len(column), -1)
        for code, label in enumerate(labels):
            codes += (column == label).fill_null(False).to_numpy().astype(np.int8) * (code + 1)
    else:
        cells = _cells(column)
        labels = [label for label in dict.fromkeys(cells) if not _is_missing(label) and label != ""]
        positions = {label: code for code, label in enumerate(labels)}
        codes = np.array([positions.get(cell, -1) for cell in cells], np.intp)
    # pandas turns a column of whole numbers into floats as soon as one cell is empty.
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in labels], codes


def _by_unit(
    units: list[Any], owners: Indices, names: list[Any], codes: Indices, values: Floats
) -> tuple[Indices, Floats]:
    """The arm and the summed rewards of each unit that has any."""
    arms = np.full(len(units), -1)
    arms[owners] = codes
    sums = np.bincount(owners, values, len(units)).astype(np.float64)
    if (faulty := (arms[owners] != codes) | ~np.isfinite(sums)[owners]).any():
        row = faulty.argmax()
        raise unit_error(units[owners[row]], names[codes[row]], names[arms[owners[row]]])
    return arms[arms >= 0], sums[arms >= 0]
