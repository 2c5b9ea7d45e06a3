"""The columns of a table in memory, as checked values. A column is a narwhals series or a list."""

import contextlib
import hashlib
import math
import re
import reprlib
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from typing import Any

import narwhals as nw
import numpy as np

from streamcatoni.checks import Floats, number
from streamcatoni.files import labels, times
from streamcatoni.files.batch import Indices
from streamcatoni.files.numbers import MISSING, BadCell, NumberStyle
from streamcatoni.files.repeats import Hashes

# Up to so many labels are found by comparing in the frame's own engine, which is far quicker than
# making an object of each cell.
_FEW = 16
_ROUNDED, _WHOLE = re.compile(labels.ROUNDED), re.compile(labels.WHOLE)


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def cells_of(column: Any) -> list[Any]:
    """A column as Python objects, with None where a frame holds one of its nulls."""
    if not isinstance(column, nw.Series):
        return list(column.tolist() if isinstance(column, np.ndarray) else column)
    if not column.null_count():
        return column.to_list()
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return [None if null else cell for cell, null in cells]


def taken(column: Any, rows: Indices) -> Any:
    if isinstance(column, nw.Series | np.ndarray):
        return column[rows]
    return [column[row] for row in rows.tolist()]


def _as_floats(column: Any, name: str) -> Floats | None:
    """A column that is stored as numbers, with NaN where one is missing."""
    if isinstance(column, nw.Series) and (column.dtype.is_numeric() or column.dtype == nw.Boolean):
        values = np.asarray(column.cast(nw.Float64).to_numpy(), np.float64)
    elif type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biuf":
        values = column.astype(np.float64, copy=False)
    else:
        return None
    if (infinite := np.isinf(values)).any():
        number(f"{name}[{infinite.argmax()}]", values[infinite.argmax()])
    return values


def _texts(cells: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(cell for cell in cells if isinstance(cell, str)))


def _searcher(texts: list[str]) -> Callable[[str], str | None]:
    return lambda pattern: next(filter(re.compile(pattern).search, texts), None)


def _read(
    cells: list[Any], texts: list[str], read: Callable[[str], float], name: str
) -> dict[Any, float]:
    """The value of each distinct text."""
    values = {}
    for text in texts:
        try:
            values[text] = read(text)
        except BadCell as error:
            raise ValueError(f"{name}[{cells.index(text)}]: {reprlib.repr(text)} {error}") from None
    return values


def _floats(cells: list[Any], of_text: dict[Any, float], name: str) -> Floats:
    def value(row: int, cell: Any) -> float:
        if isinstance(cell, str):
            return of_text[cell]
        return math.nan if _is_missing(cell) else number(f"{name}[{row}]", cell)

    return np.fromiter(map(value, range(len(cells)), cells), np.float64, len(cells))


def numbers_of(column: Any, name: str, decimal: str | None) -> Floats:
    """With NaN where one is missing. Text is read as in a file."""
    if (values := _as_floats(column, name)) is not None:
        return values
    texts = _texts(cells := cells_of(column))
    style = NumberStyle(decimal, implies_point=lambda: False, search=_searcher(texts))
    return _floats(cells, _read(cells, texts, style.read, name), name)


def times_of(column: Any, name: str, dates: str | None) -> Floats:
    """Numbers in the order of the times, with NaN where one is missing."""
    if isinstance(column, nw.Series) and column.dtype == nw.Duration:
        column = column.dt.total_microseconds()
    elif isinstance(column, nw.Series) and column.dtype.is_temporal() and column.dtype != nw.Time:
        column = column.dt.timestamp("us") / 1e6
    elif isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        column = np.where(np.isnat(column), np.nan, column.astype(np.int64))
    if (values := _as_floats(column, name)) is not None:
        return values
    texts = _texts(cells := cells_of(column))
    first = next((text for text in texts if not times.is_missing(text)), "")
    style = times.TimeStyle(dates, times.counts_time(first), _searcher(texts))
    return _floats(list(map(_seconds, cells)), _read(cells, texts, style.read, name), name)


def _seconds(cell: Any) -> Any:
    if not isinstance(cell, date):
        return cell
    # pandas has a missing time that is a datetime, and unequal to itself.
    if cell != cell:
        return None
    return times.seconds(cell if isinstance(cell, datetime) else datetime.combine(cell, time()))


def labels_of(column: Any, name: str, of_units: bool = False) -> tuple[list[Any], Indices]:
    """The distinct labels, and each row's position among them; -1 where it is missing."""
    is_series = isinstance(column, nw.Series)
    if is_series and not of_units and len(few := column.drop_nulls().unique()) <= _FEW:
        distinct = [cell for cell in few.to_list() if not _is_missing(cell)]
        codes: Any = np.full(len(column), -1, np.int8)
        for code, cell in enumerate(distinct, 1):
            codes += (column == cell).fill_null(False).to_numpy().astype(np.int8) * np.int8(code)
    elif is_series and column.dtype.is_integer() and not column.null_count():
        whole, codes = np.unique(column.to_numpy(), return_inverse=True)
        return whole.tolist(), codes.astype(np.intp, copy=False)
    else:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells_of(column)], np.intp)
        distinct = list(seen)
    exact_below = 2**24 if str(getattr(column, "dtype", "")).lower() == "float32" else 2**53
    known: dict[Any, int] = {}
    merged = []
    for cell in distinct:
        try:
            label = _label(cell, exact_below, of_units)
        except BadCell as error:
            raise ValueError(f"column {name!r}: {cell!r} {error}") from None
        merged.append(-1 if label is None else known.setdefault(label, len(known)))
    return list(known), np.array([*merged, -1], np.intp)[codes]


def _label(cell: Any, exact_below: int, of_unit: bool) -> Any:
    """None for a missing one. A unit is the same as 42, 42.0 and "42", but not as "042"."""
    if type(cell) is not str and isinstance(cell, float | np.floating):
        if abs(float(cell)) >= exact_below:
            raise BadCell(labels.INEXACT)
        # pandas turns a column of whole numbers into floats as soon as one cell is empty.
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    if not isinstance(cell, str):
        return cell
    if not of_unit:
        return cell or None
    # Most ids are neither a number nor a word for "missing", and this is the quickest way to tell.
    if len(cell) > 4 and cell[0].isalpha() and cell[-1].isalnum():
        return cell
    if (text := cell.strip()).lower() in MISSING:
        return None
    if _ROUNDED.fullmatch(text):
        raise BadCell(labels.INEXACT)
    if text[-1].isdigit() and text[0] in "-0123456789":
        text = whole[1] if (whole := _WHOLE.match(text)) else text
        with contextlib.suppress(ValueError):
            return int(text) if str(int(text)) == text else text
    return text


def hashes_of(column: Any) -> Hashes:
    """The same in every process, unlike Python's own."""
    texts = ("" if _is_missing(cell) else str(cell) for cell in cells_of(column))
    digests = (
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() if text else bytes(8)
        for text in texts
    )
    return np.frombuffer(b"".join(digests), np.uint64)
