"""The columns of a file: the SQL that fetches each, and how its cells become checked values."""

import contextlib
import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamcatoni.checks import Floats
from streamcatoni.files import labels, times
from streamcatoni.files.batch import Codes, Indices
from streamcatoni.files.database import as_numpy, literal, take
from streamcatoni.files.numbers import MISSING, PLAIN_NUMBER, BadCell, NumberStyle
from streamcatoni.files.tables import Table, text_of


class Column:
    """`sql` maps a name in the fetched chunk to its expression. `start` is a chunk's first row."""

    sql: dict[str, str]

    def __init__(self, table: Table, position: int) -> None:
        self._table = table
        self._position = position
        self._text = text_of(position)
        # A column may serve in two ways, so its names in a chunk are those of its use.
        self.cells, self._values = (f"{type(self).__name__}{position}{x}" for x in "cv")

    def error(self, row: int, cell: object, problem: str) -> ValueError:
        where = f"{self._table.row_name(row)}, column {self._table.header[self._position]!r}"
        return ValueError(f"{where}: {reprlib.repr(cell)} {problem}")

    def _convert(
        self, cells: Any, convert: Callable[[str], float], row: Callable[[int], int]
    ) -> NDArray[Any]:
        """Convert each distinct cell of a dictionary-encoded column once."""
        indices = as_numpy(cells.indices)
        results: list[float] = []
        for cell in cells.dictionary.to_pylist():
            try:
                results.append(convert(cell))
            except BadCell as error:
                first = int((indices == len(results)).argmax())
                raise self.error(row(first), cell, str(error)) from None
        return np.array(results, self._dtype).take(indices)

    _dtype: type = np.float64

    def _reread(
        self, chunk: Any, start: int, rows: Indices, convert: Callable[[str], float]
    ) -> Floats:
        """The database's values, but in `rows` those that `convert` gives."""
        values = as_numpy(chunk[self._values])
        if len(rows):
            cells = take(chunk[self.cells], rows).dictionary_encode()
            values = values.copy()
            values[rows] = self._convert(cells, convert, lambda i: start + int(rows[i]))
        return values

    def _finite(self, chunk: Any, start: int) -> Floats:
        values = as_numpy(chunk[self._values])
        if (infinite := np.isinf(values)).any():
            row = int(infinite.argmax())
            raise self.error(start + row, values[row].item(), "is not finite")
        return values


class NumberColumn(Column):
    def __init__(self, table: Table, position: int, decimal: str | None) -> None:
        super().__init__(table, position)
        implies_point = partial(table.implies_point, position)
        self._style = NumberStyle(decimal, implies_point, partial(table.search, position))
        self._commas = decimal == "," or not (decimal or table.favours_point)
        if table.is_sheet and self._begins_plainly():
            table.expect_numbers(position)

    @property
    def sql(self) -> dict[str, str]:  # type: ignore[override]
        if self._table.is_numeric(self._position):
            return {self._values: f"coalesce(CAST(c{self._position} AS DOUBLE), 'nan')"}
        plain = f"CAST(c{self._position} AS VARCHAR)"
        plain = f"replace({plain}, ',', '.')" if self._commas else plain
        value = f"coalesce(TRY_CAST({plain} AS DOUBLE), 'nan')"
        return {self._values: value, self.cells: self._text}

    def _begins_plainly(self) -> bool:
        """Whether the first cells are plain numbers, of which one proves a decimal point."""
        head = [cell for cell in self._table.head[self._position] if cell]
        if not all(map(PLAIN_NUMBER.fullmatch, head)):
            return False
        with contextlib.suppress(BadCell):
            self._style.read(next((cell for cell in head if "." in cell), ""))
        return self._style.mark == "."

    def read(self, chunk: Any, start: int) -> Floats:
        """The numbers, with NaN where one is missing."""
        if self.cells not in chunk.schema.names:
            return self._finite(chunk, start)
        cells = chunk[self.cells]
        if self._style.mark is None and (marked := _holding(cells, ".", ",")).any():
            # The first cell with a mark settles the column's, or is refused.
            self._reread(chunk, start, np.flatnonzero(marked)[:1], self._style.read)
        # The database's reading stands for plain numbers with the column's own mark. It would also
        # accept 1_2 and +-1.
        foreign = {".", ","} - {self._style.mark}
        odd = ~np.isfinite(as_numpy(chunk[self._values])) | _holding(cells, "_", "+-", *foreign)
        return self._reread(chunk, start, np.flatnonzero(odd), self._style.read)


def _holding(cells: Any, *pieces: str) -> NDArray[np.bool_]:
    """Which cells hold any of the pieces. A search of the raw bytes rules most batches out."""
    text = cells.buffers()[2].to_pybytes()
    found = np.zeros(len(cells), np.bool_)
    for piece in pieces:
        if all(byte in text for byte in piece.encode()):
            found |= as_numpy(pc.match_substring(cells, piece).cast(pa.int8())) == 1
    return found


class TimeColumn(Column):
    def __init__(self, table: Table, position: int, dates: str | None) -> None:
        super().__init__(table, position)
        if table.is_numeric(position):
            self.sql = {self._values: f"coalesce(CAST(c{position} AS DOUBLE), 'nan')"}
            return
        if table.kind(position).startswith(("DATE", "TIMESTAMP")):
            self.sql = {self._values: f"coalesce(epoch_us(c{position}) / 1e6, 'nan')"}
            return
        first = next((x for x in table.head[position] if not times.is_missing(x)), "")
        search = partial(table.search, position)
        self._style = times.TimeStyle(dates, times.counts_time(first), search)
        # The database is trusted with ISO 8601 alone: it drops a PM, and takes 1/2/24 for year 1.
        cell = f"CAST(c{position} AS VARCHAR)"
        iso = f"""epoch_us(CASE
            WHEN {cell} LIKE '____-__-_____:__:__' THEN TRY_CAST({cell} AS TIMESTAMP)
            WHEN regexp_full_match({cell}, '\\d{{4}}-\\d\\d-\\d\\d[-+:.\\dT ]*(Z|UTC)?')
                THEN CAST(TRY_CAST({cell} AS TIMESTAMPTZ) AS TIMESTAMP)
        END) / 1e6"""
        value = f"TRY_CAST({cell} AS DOUBLE)" if self._style.numbers else iso
        self.sql = {self._values: f"coalesce({value}, 'nan')", self.cells: self._text}

    def read(self, chunk: Any, start: int) -> Floats:
        """Numbers in the order of the times, with NaN where one is missing."""
        if self.cells not in self.sql:
            return self._finite(chunk, start)
        odd = np.flatnonzero(~np.isfinite(as_numpy(chunk[self._values])))
        return self._reread(chunk, start, odd, self._style.read)


class NameColumn(Column):
    """Arms or segments."""

    _dtype = np.int16

    def __init__(self, table: Table, position: int, kind: str) -> None:
        super().__init__(table, position)
        self.sql = {self.cells: self._text}
        self._kind = kind
        self._names = labels.Names(kind)
        self._exact_below = _exact_below(table, position)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._names.names)

    def read(self, chunk: Any, start: int) -> Codes:
        """Positions in `names`, with -1 where the cell is empty."""
        cells, header = chunk[self.cells].dictionary_encode(), self._table.header[self._position]
        labels.check_count(len(cells.dictionary) - 1, self._kind, header)
        codes = self._convert(cells, self._code, lambda i: start + i)
        labels.check_count(len(self.names), self._kind, header)
        return codes

    def _code(self, cell: str) -> int:
        if self._exact_below and cell and abs(float(cell)) >= self._exact_below:
            raise BadCell(labels.INEXACT)
        return self._names.code(cell)


class UnitColumn(Column):
    """Ids as text, in which 42.0 is 42 but 042 is not."""

    def __init__(self, table: Table, position: int) -> None:
        super().__init__(table, position)
        unit = f"trim({self._text})"
        # The plain searches spare most ids the regular expressions.
        marked = f"contains({unit}, '.') OR contains({unit}, ',') OR contains({unit}, '+')"
        rounded = f"({marked}) AND regexp_full_match({unit}, {literal(labels.ROUNDED)})"
        if limit := _exact_below(table, position):
            rounded = f"isfinite(c{position}) AND abs(c{position}) >= {limit}"
        missing = f"lower({unit}) IN ({', '.join(map(literal, sorted(MISSING)))})"
        whole = f"regexp_replace({unit}, {literal(labels.WHOLE)}, '\\1')"
        self.sql = {
            self.cells: f"CASE WHEN {marked} THEN {whole} ELSE {unit} END",
            self._values: f"(CASE WHEN {missing} THEN 0 WHEN {rounded} THEN 2 ELSE 1 END)::TINYINT",
        }

    def read(self, chunk: Any, start: int) -> NDArray[np.bool_]:
        """Which rows have a unit."""
        states = as_numpy(chunk[self._values])
        if (states == 2).any():
            row = int(states.argmax())
            raise self.error(start + row, chunk[self.cells][row].as_py(), labels.INEXACT)
        return np.asarray(states == 1)


def _exact_below(table: Table, position: int) -> int | None:
    """The limit of whole numbers in a column that is stored as floats."""
    return {"FLOAT": 2**24, "DOUBLE": 2**53}.get(table.kind(position))
