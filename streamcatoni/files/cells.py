"""One pass over a table: cells in, checked rewards out, and an error that names the row."""

import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamcatoni.checks import Floats
from streamcatoni.files.arms import ArmNames
from streamcatoni.files.batch import Batch, Codes
from streamcatoni.files.database import as_numpy, literal
from streamcatoni.files.numbers import MISSING, BadCell, NumberStyle
from streamcatoni.files.tables import Table
from streamcatoni.files.totals import TotalsWatch


def _text(position: int) -> str:
    return f"CAST(c{position} AS VARCHAR)"


def _take(column: Any, rows: NDArray[np.intp]) -> Any:
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
    return column.take(indices)


def _holding(cells: Any, *pieces: str) -> NDArray[np.bool_]:
    """Which cells hold any of the pieces. A search of the raw bytes rules most batches out."""
    text = cells.buffers()[2].to_pybytes()
    found = np.zeros(len(cells), np.bool_)
    for piece in pieces:
        if all(byte in text for byte in piece.encode()):
            found |= as_numpy(pc.match_substring(cells, piece).cast(pa.int8())) == 1
    return found


class CellReader:
    """Checks a table whose wanted columns are the reward, then the arm and the unit if any."""

    def __init__(self, table: Table, has_arm: bool, has_unit: bool, decimal: str | None) -> None:
        self.skipped = 0
        self._table = table
        self._reward = table.positions[0]
        self._arm = table.positions[1] if has_arm else None
        self._unit = table.positions[-1] if has_unit else None
        self._style = NumberStyle(decimal, table.implies_point, table.search)
        self._arms = ArmNames(table.header[table.positions[has_arm]])
        # A sheet says "Total" in the arm's column, or else in the first one.
        others = (i for i in range(len(table.header)) if i != self._reward)
        self._label = self._arm if has_arm else next(others, None) if table.is_sheet else None

    def read(self, advance: Callable[[float], None]) -> Iterator[tuple[Batch, Any]]:
        """Every usable row in order, with an Arrow column of the units if there are any."""
        start = skipped = 0
        totals = TotalsWatch()
        for chunk, share in self._table.stream(self._columns()):
            values = self._values(chunk, start)
            codes = self._codes(chunk, start)
            usable = ~np.isnan(values) & (codes >= 0)
            if self._unit is not None:
                usable &= as_numpy(chunk["has_unit"]) == 1
            rows = np.flatnonzero(usable)
            if len(rows) < len(chunk):
                skipped += len(chunk) - len(rows) - self._blank_rows(chunk, codes, ~usable)
                values, codes = values[rows], codes[rows]
            names = ("",) if self._arm is None else tuple(self._arms.names)
            batch = Batch(names, codes, values)
            if self._table.is_sheet and len(rows):
                totals.add(batch, start, rows, self._last_labels(chunk, rows))
            yield batch, None if self._unit is None else _take(chunk["unit"], rows)
            start += len(chunk)
            advance(share)
        if (total := totals.found()) is not None:
            row = self._table.row_name(total)
            raise ValueError(f"{row} looks like a totals row, not a reward; remove it")
        self.skipped = skipped

    def _columns(self) -> str:
        if self._table.numeric:
            columns = [f"coalesce(CAST(c{self._reward} AS DOUBLE), 'nan') AS value"]
        else:
            cell = plain = _text(self._reward)
            if self._style.mark == "," or not (self._style.mark or self._table.favours_point):
                plain = f"replace({cell}, ',', '.')"
            columns = [
                f"coalesce(TRY_CAST({plain} AS DOUBLE), 'nan') AS value",
                f"coalesce({cell}, '') AS cell",
            ]
        if self._label is not None:
            columns.append(f"coalesce({_text(self._label)}, '') AS label")
        if self._unit is not None:
            unit = f"trim(coalesce({_text(self._unit)}, ''))"
            missing = ", ".join(map(literal, sorted(MISSING)))
            columns.append(f"{unit} AS unit")
            columns.append(f"CAST(lower({unit}) NOT IN ({missing}) AS TINYINT) AS has_unit")
        return ", ".join(columns)

    def _values(self, chunk: Any, start: int) -> Floats:
        """The rewards, with NaN where one is missing."""
        values = as_numpy(chunk["value"])
        if self._table.numeric:
            if np.isinf(values).any():
                row = int(np.isinf(values).argmax())
                raise self._error(start + row, self._reward, values[row].item(), "is not finite")
            return values
        cells = chunk["cell"]
        if self._style.mark is None and (marked := _holding(cells, ".", ",")).any():
            # The first cell with a mark settles the column's, or is refused.
            self._parse(chunk, start, np.flatnonzero(marked)[:1])
        # The database's reading stands for plain numbers with the column's own mark. It would also
        # accept 1_2 and +-1.
        foreign = {".", ","} - {self._style.mark}
        odd = np.flatnonzero(~np.isfinite(values) | _holding(cells, "_", "+-", *foreign))
        if len(odd):
            values = values.copy()
            values[odd] = self._parse(chunk, start, odd)
        return values

    def _parse(self, chunk: Any, start: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        cells = _take(chunk["cell"], rows).dictionary_encode()
        return self._convert(cells, self._style.read, self._reward, lambda i: start + int(rows[i]))

    def _codes(self, chunk: Any, start: int) -> Codes:
        """The arms, with -1 where one is missing."""
        if self._arm is None:
            return np.zeros(len(chunk), np.int16)
        cells = chunk["label"].dictionary_encode()
        self._arms.check_count(len(cells.dictionary))
        codes = self._convert(cells, self._arms.code, self._arm, lambda i: start + i)
        self._arms.check_count()
        return codes.astype(np.int16)

    def _convert(
        self, cells: Any, convert: Callable[[str], float], column: int, row: Callable[[int], int]
    ) -> NDArray[Any]:
        """Convert each distinct cell of a dictionary-encoded column once."""
        indices = as_numpy(cells.indices)
        results: list[float] = []
        for cell in cells.dictionary.to_pylist():
            try:
                results.append(convert(cell))
            except BadCell as error:
                first = int((indices == len(results)).argmax())
                raise self._error(row(first), column, cell, str(error)) from None
        return np.array(results).take(indices)

    def _last_labels(self, chunk: Any, rows: NDArray[np.intp]) -> list[str]:
        return [] if self._label is None else _take(chunk["label"], rows[-200:]).to_pylist()

    def _blank_rows(self, chunk: Any, codes: Codes, unusable: NDArray[np.bool_]) -> int:
        """How many rows are bare separators, which a sheet has between and below its data."""
        if self._label is None or not self._table.is_sheet:
            return 0
        rows = np.flatnonzero(unusable if self._arm is None else codes < 0)
        cells = [_take(chunk[name], rows).to_pylist() for name in ("label", "cell")]
        return sum(not (label + cell).strip() for label, cell in zip(*cells, strict=True))

    def _error(self, index: int, column: int, cell: object, problem: str) -> ValueError:
        where = f"{self._table.row_name(index)}, column {self._table.header[column]!r}"
        return ValueError(f"{where}: {reprlib.repr(cell)} {problem}")
