"""Making one sample of each unit's rows, through the database, so that memory does not grow."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamcatoni.files.database import BATCH_ROWS, as_numpy, connect, file_literal
from streamcatoni.files.request import Remarks, Request
from streamcatoni.files.scan import Rows
from streamcatoni.files.units import overflow_error

# Of the values `x`, which are NULL where missing, in the order `o`.
_AGGREGATES = {
    "sum": "fsum({x})",
    "mean": "fsum({x}) / count({x})",
    "count": "nullif(count({x}), 0)",
    "any": "bool_or({x} != 0)",
    "min": "min({x})",
    "max": "max({x})",
    "first": "arg_min({x}, {o})",
    "last": "arg_max({x}, {o})",
    "change": "arg_max({x}, {o}) - arg_min({x}, {o})",
}


def by_unit(
    stream: Iterable[Rows], request: Request, remarks: Remarks, scratch: Path
) -> Iterator[Rows]:
    """The units in the order in which they first appear, as `units.by_unit` gives them."""
    remaining = iter(stream)
    if (first := next(remaining, None)) is None:
        return
    staged = scratch / "staged"
    with pq.ParquetWriter(staged, _as_table(first).schema, use_dictionary=["a0"]) as writer:
        for last in chain([first], remaining):
            writer.write_table(_as_table(last))
    names, width = last.batch.names, len(last.batch.arrays)
    with connect(scratch) as database:
        try:
            # Past this limit DuckDB spills to disk. Each thread and column needs a share of it.
            megabytes = 100 + 30 * (width + len(last.others))
            database.execute(f"SET memory_limit = '{megabytes}MB'; SET threads = 2")
            result = database.sql(_query(staged, request, len(last.others)))
            for chunk in result.to_arrow_reader(BATCH_ROWS):
                if chunk["overflowed"].null_count < len(chunk):
                    raise overflow_error(chunk["overflowed"].drop_null()[0].as_py())
                arrays = [as_numpy(chunk[i]) for i in range(width + len(last.others))]
                low, high = as_numpy(chunk["low"]), as_numpy(chunk["high"])
                if len(moved := np.flatnonzero(low != high)):
                    remarks.moved.update(names[code] for code in arrays[0][moved].tolist())
                    row = int(moved[0])
                    example = chunk["moved"][row].as_py(), names[low[row]], names[high[row]]
                    remarks.moved_example = remarks.moved_example or example
                others = dict(zip(last.others, arrays[width:], strict=True))
                yield Rows(last.batch.with_arrays(arrays[:width]), None, others)
        except duckdb.Error as error:
            raise OSError(f"the units could not be summed: {error}") from error


def _as_table(rows: Rows) -> pa.Table:
    # Parquet's statistics ignore NaN, so the database would too. It heeds a null.
    arrays = [pa.array(x, from_pandas=True) for x in (*rows.batch.arrays, *rows.others.values())]
    return pa.table({f"a{i}": array for i, array in enumerate(arrays)} | {"unit": rows.units})


def _query(staged: Path, request: Request, others: int) -> str:
    """The columns a0, a1 and so on are those of `_as_table`, and so are the first results."""
    count = len(request.measures)
    order = "file_row_number" if request.time is None else f"(a{count + 1}, file_row_number)"
    values = [
        f"CAST({_AGGREGATES[measure.aggregate]} AS DOUBLE)".format(x=f"a{i}", o=order)
        for i, measure in enumerate(request.measures, 1)
    ]
    columns = [f"arg_min(a0, {order})", *(f"coalesce({value}, 'nan')" for value in values)]
    if request.time is not None:
        columns.append(f"min(a{len(columns)})")
    if request.by is not None:
        columns.append(f"arg_min(a{len(columns)}, {order})")
    columns += [f"max(a{len(columns) + i})" for i in range(others)]
    overflowed = " OR ".join(f"NOT isfinite({value})" for value in values)
    return f"""
        SELECT {", ".join(columns)}, min(a0) AS low, max(a0) AS high,
            CASE WHEN low != high THEN unit END AS moved,
            CASE WHEN {overflowed} THEN unit END AS overflowed
        FROM read_parquet({file_literal(staged)}, file_row_number = true, hive_partitioning = false)
        GROUP BY unit ORDER BY min(file_row_number)
    """
