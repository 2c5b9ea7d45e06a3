"""DuckDB, set up to read local files and nothing else, and its columns as NumPy arrays."""

import glob
import os
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_ROWS = 1 << 17


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    """A database in memory that spills to `scratch` and never fetches or loads an extension."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "temp_directory": str(scratch / "spill"),
            # Each thread holds buffers, and one Python thread consumes what all of them parse.
            "threads": min(4, os.cpu_count() or 1),
        }
    )


def literal(text: str) -> str:
    """`text` as an SQL string. Binding a parameter would import pandas, which takes a second."""
    if "\0" in text:
        raise ValueError(f"the name {text!r} has a NUL character")
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """An SQL string that names this file alone, even if its name looks like a pattern."""
    return literal(glob.escape(str(path.absolute())))


def as_numpy(column: Any) -> NDArray[Any]:
    """An Arrow column of numbers without nulls, in place. `to_numpy` would import pandas."""
    return np.from_dlpack(column)


def take(column: Any, rows: NDArray[np.intp]) -> Any:
    """Some rows of an Arrow column. Handing Arrow a NumPy array would import pandas."""
    return column.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))
