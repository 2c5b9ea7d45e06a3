"""One pass over a file's table: cells in, checked rows out, and an error that names the row."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcatoni.files.batch import Batch
from streamcatoni.files.cells import NameColumn, NumberColumn, TimeColumn, UnitColumn
from streamcatoni.files.database import as_numpy, take
from streamcatoni.files.repeats import Hashes, could_be_unit
from streamcatoni.files.request import Remarks, Request
from streamcatoni.files.selection import usable_rows
from streamcatoni.files.tables import Table, text_of
from streamcatoni.files.times import NO_TIME
from streamcatoni.files.totals import TotalsWatch


class Rows(NamedTuple):
    """A batch with an Arrow column of its units, and the columns that are searched for repeats."""

    batch: Batch
    units: Any
    others: dict[str, Hashes]


class Scan:
    def __init__(self, table: Table, request: Request, remarks: Remarks) -> None:
        self._table, self._request, self._remarks = table, request, remarks
        at, dialect = table.positions, request.dialect
        self._numbers = {i: NumberColumn(table, i, dialect.decimal) for i in at.measures}
        self._arm = None if at.arm is None else NameColumn(table, at.arm, "arm")
        self._by = None if at.by is None else NameColumn(table, at.by, "segment")
        self._time = None if at.time is None else TimeColumn(table, at.time, dialect.dates)
        self._unit = None if at.unit is None else UnitColumn(table, at.unit)
        self._others = [
            i for i in at.others if could_be_unit(table.head[i], table.head[at.arm or 0])
        ]
        self._sql = {
            f"other{i}": f"CASE WHEN {text_of(i)} = '' THEN 0::UBIGINT ELSE hash(c{i}) END"
            for i in self._others
        }
        # A sheet says "Total" in the arm's column, or else in the first one.
        self._label = self._arm.cells if self._arm else None
        first = next((i for i in range(len(table.header)) if i not in at.measures), None)
        if self._label is None and table.is_sheet and first is not None:
            self._label, self._sql["label"] = "label", text_of(first)

    def rows(self, advance: Callable[[float], None]) -> Iterator[Rows]:
        """Every usable row in order. A totals row is refused only at the end."""
        start, totals = 0, TotalsWatch()
        for chunk, share in self._table.stream(self._columns):
            batch = self._batch(chunk, start)
            has_unit = self._unit.read(chunk, start) if self._unit else None
            usable = usable_rows(batch, has_unit, self._request, self._remarks)
            if self._table.is_sheet:
                self._note_sheet(chunk, start, batch, usable, totals)
            if self._time and batch.times is not None:
                for row in np.flatnonzero(np.isnan(batch.times) & usable)[:1].tolist():
                    raise self._time.error(start + row, "", NO_TIME)
            rows = slice(None) if usable.all() else np.flatnonzero(usable)
            units = take(chunk[self._unit.cells], np.flatnonzero(usable)) if self._unit else None
            header = self._table.header
            others = {header[i]: as_numpy(chunk[f"other{i}"])[rows] for i in self._others}
            yield Rows(batch[rows], units, others)
            start += len(chunk)
            advance(share)
        if (total := totals.found()) is not None:
            row = self._table.row_name(total)
            raise ValueError(f"{row} looks like a totals row, not a reward; remove it")

    def _columns(self) -> str:
        wanted = dict(self._sql)
        for column in (*self._numbers.values(), self._arm, self._by, self._time, self._unit):
            wanted |= column.sql if column else {}
        return ", ".join(f"{sql} AS {name}" for name, sql in wanted.items())

    def _batch(self, chunk: Any, start: int) -> Batch:
        numbers = {i: column.read(chunk, start) for i, column in self._numbers.items()}
        codes = self._arm.read(chunk, start) if self._arm else np.zeros(len(chunk), np.int16)
        return Batch(
            self._arm.names if self._arm else ("",),
            codes,
            tuple(numbers[i] for i in self._table.positions.measures),
            self._time.read(chunk, start) if self._time else None,
            self._by.read(chunk, start) if self._by else None,
            self._by.names if self._by else (),
        )

    def _note_sheet(
        self, chunk: Any, start: int, batch: Batch, usable: NDArray[np.bool_], totals: TotalsWatch
    ) -> None:
        """Watch for totals. Bare separators, between and below the data, are not skipped rows."""
        rewarded = usable & ~np.isnan(batch.rewards)
        if len(rows := np.flatnonzero(rewarded)):
            labels = take(chunk[self._label], rows[-200:]).to_pylist() if self._label else []
            totals.add(batch.where(rewarded), start, rows, labels)
        if self._label and len(rows) < len(batch):
            rows = np.flatnonzero(batch.codes < 0 if self._arm else ~usable)
            rows = rows[np.isnan(batch.rewards[rows])]
            reward = self._numbers[self._table.positions.measures[0]].cells
            names = {self._label, reward}.intersection(chunk.schema.names)
            cells = zip(*(take(chunk[name], rows).to_pylist() for name in names), strict=True)
            self._remarks.skipped -= sum(not "".join(row).strip() for row in cells)
