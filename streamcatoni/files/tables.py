"""Each format as an SQL table of text cells, streamed in the file's order."""

import codecs
import dataclasses
import functools
import json
import re
import reprlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from streamcatoni.files import delimited
from streamcatoni.files.columns import find_columns, fold
from streamcatoni.files.database import BATCH_ROWS, connect, file_literal, literal
from streamcatoni.files.progress import progress_bar
from streamcatoni.files.repeats import HEAD_ROWS
from streamcatoni.files.request import Positions, Request
from streamcatoni.files.unpack import first_bytes, is_workbook

_NUMERIC = re.compile(r"BOOLEAN|DOUBLE|FLOAT|DECIMAL\(.*\)|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")

# Records with more keys than this use them as data, not as the names of columns.
_MOST_KEYS = 1000
_SHORT = re.compile(r"\D*[1-9]\d{0,2}\D*")


def text_of(column: int) -> str:
    """The SQL for a column's cells as text, with "" for an empty one."""
    return f"coalesce(CAST(c{column} AS VARCHAR), '')"


class Table:
    """A file's columns, named c0, c1 and so on in SQL, so that no header is ever code."""

    header: list[str]
    positions: Positions
    # Decimal commas would be unusual in this format.
    favours_point = True
    # A sheet may have blank rows and totals.
    is_sheet = False
    _source: str

    def __init__(self, path: Path, scratch: Path) -> None:
        self._path = path
        self._scratch = scratch
        self._database = connect(scratch)

    def close(self) -> None:
        self._database.close()

    def kind(self, column: int) -> str:
        """The SQL type in which a column is stored."""
        return "VARCHAR"

    def is_numeric(self, column: int) -> bool:
        return bool(_NUMERIC.fullmatch(self.kind(column)))

    @functools.cached_property
    def head(self) -> list[list[str]]:
        """The first cells of every column, as text."""
        cells = ", ".join(text_of(column) for column in range(len(self.header)))
        parts = [batch for batch, _ in self.stream(lambda: cells, f"LIMIT {HEAD_ROWS}")]
        return [[x for part in parts for x in part[i].to_pylist()] for i in range(len(self.header))]

    def row_name(self, index: int) -> str:
        """How a person finds the row that comes at `index` in a stream."""
        return f"row {index + 1}"

    def expect_numbers(self, column: int) -> None:
        """Hear that a column of text begins with plain numbers, and has a decimal point."""

    def stream(self, columns: Callable[[], str], clause: str = "") -> Iterator[tuple[Any, float]]:
        """Arrow batches of the SQL that `columns` gives, each with the share of the file read."""
        done = 0
        while True:
            with self._database.cursor() as cursor:
                cursor.execute("SET enable_progress_bar = true")
                cursor.execute("SET enable_progress_bar_print = false")
                # Room for the parsing threads to run ahead while Python folds a batch.
                cursor.execute("SET streaming_buffer_size = '48MB'")
                query = f"SELECT {columns()} FROM {self._source} {clause}"
                try:
                    result = cursor.sql(f"{query} OFFSET {done}" if done else query)
                    for batch in result.to_arrow_reader(BATCH_ROWS):
                        done += len(batch)
                        yield batch, max(0.0, cursor.query_progress() / 100)
                    return
                # Arrow passes an error in mid-stream on as an OSError.
                except (duckdb.Error, OSError) as error:
                    self._recover(error)

    def implies_point(self, column: int) -> bool:
        """Whether 1.234 is to be read with a decimal point, without looking for proof."""
        return self.favours_point

    def search(self, column: int, pattern: str) -> str | None:
        """The first cell of a column that matches a regular expression."""
        cell = text_of(column)
        clause = f"WHERE regexp_matches({cell}, {literal(pattern)}) LIMIT 1"
        batches = self.stream(lambda: cell, clause)
        found = [batch[0][0].as_py() for batch, _ in batches if len(batch)]
        return str(found[0]) if found else None

    def _recover(self, error: Exception) -> None:
        raise self._refusal(error) from error

    def _refusal(self, error: Exception) -> ValueError:
        # The rest is advice on DuckDB's options, which our users cannot set.
        message = re.split(r"\n|\bTry ", str(error))[0].split(" Error: ", 1)[-1]
        message = re.sub(rf"( in file)? ['\"]{re.escape(str(self._path))}['\"]", "", message)
        return ValueError(f"cannot be read: {message[:300].strip()}")

    def _fetch(self, query: str) -> list[Any]:
        try:
            return self._database.sql(query).fetchall()
        except duckdb.Error as error:
            raise self._refusal(error) from error


def _aliases(count: int) -> str:
    return "t(" + ", ".join(f"c{i}" for i in range(count)) + ")"


class ParquetTable(Table):
    def __init__(self, path: Path, scratch: Path, request: Request) -> None:
        super().__init__(path, scratch)
        source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        described = self._fetch(f"DESCRIBE FROM {source}")
        self.header = [column[0] for column in described]
        self.positions = request.locate(self.header)
        self._kinds = [str(column[1]) for column in described]
        self._source = f"{source} {_aliases(len(self.header))}"

    def kind(self, column: int) -> str:
        return self._kinds[column]


class JsonTable(Table):
    def __init__(self, path: Path, scratch: Path, request: Request) -> None:
        super().__init__(path, scratch)
        self._is_array = first_bytes(path).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        file = (
            f"{file_literal(path)}, format = '{'array' if self._is_array else 'auto'}', "
            "hive_partitioning = false, compression = 'uncompressed'"
        )
        # A key may first appear far down, as the reward does in a log of events.
        for limit in ("LIMIT 2048", ""):
            objects = f"(FROM read_json_objects({file}) {limit})"
            query = f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1"
            keys = [key for (key,) in self._fetch(query)]
            if {fold(name) for name in request.wanted if name} <= set(map(fold, keys)):
                break
        wanted = [keys[position] for position in find_columns(request.wanted, keys)]
        # The parser ignores case, so of keys that differ only in that it may be given just one.
        others = keys if request.find_repeats and len(keys) <= _MOST_KEYS else []
        self.header = list({key.lower(): key for key in [*others, *wanted] if key}.values())
        self.positions = request.locate(self.header)
        columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in self.header)
        self._source = (
            f"read_json({file}, columns = {{{columns}}}, records = true, "
            f"case_insensitive_keys = true) {_aliases(len(self.header))}"
        )

    def row_name(self, index: int) -> str:
        return f"record {index + 1}"

    def _refusal(self, error: Exception) -> ValueError:
        """DuckDB's count of lines is off for malformed JSON, so find the line again."""
        if "Malformed JSON" in str(error) and not self._is_array:
            with self._path.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    try:
                        json.loads(line if line.strip() else "{}")
                    except (ValueError, RecursionError):
                        shown = reprlib.repr(line.decode(errors="replace").strip())
                        return ValueError(f"line {number} is not valid JSON: {shown}")
        return super()._refusal(error)


class CsvTable(Table):
    """DuckDB parses strictly, since its lenient mode drops cells and swallows rows unannounced.

    What it refuses but is harmless (a title, mixed line ends, a line of spaces) is tidied away in
    a copy, and the stream goes on from the same row. Its `skip` is no help with a title: after one
    with an open quote it gives no rows.
    """

    is_sheet = True

    def __init__(self, path: Path, scratch: Path, request: Request) -> None:
        super().__init__(path, scratch)
        self._layout = layout = delimited.find_layout(path, request.wanted, request.dialect)
        self.header = layout.header
        self.positions = request.locate(self.header)
        self.favours_point = layout.delimiter == ","
        self._tidied = False
        self._numeric: set[int] = set()
        if layout.skip or layout.bare:
            with progress_bar("Finding the rows"):
                self._tidy()
        else:
            self._read(path, layout.delimiter, header=True)

    def row_name(self, index: int) -> str:
        rows = delimited.rows(self._path, self._layout, strict=False)
        return f"row {next(islice(rows, index, None))[0]}"

    @functools.cached_property
    def head(self) -> list[list[str]]:
        rows = list(islice(delimited.rows(self._path, self._layout, strict=False), HEAD_ROWS))
        return [["".join(cells[i : i + 1]) for _, cells in rows] for i in range(len(self.header))]

    def implies_point(self, column: int) -> bool:
        """Not beside numbers such as 987, which is how a German sheet writes 987 and 1234."""
        return self.favours_point and not any(map(_SHORT.fullmatch, self.head[column]))

    def kind(self, column: int) -> str:
        return "DOUBLE" if column in self._numeric else "VARCHAR"

    def expect_numbers(self, column: int) -> None:
        """Parsing them at once takes under half the time. Any odd cell brings the text back."""
        if self._numeric or not _may_misread(self._file[0]):
            self._numeric.add(column)
            self._read(*self._file)

    def _read(self, path: Path, delimiter: str, header: bool) -> None:
        self._file = path, delimiter, header
        columns = ", ".join(f"c{i}: '{self.kind(i)}'" for i in range(len(self.header)))
        self._source = (
            f"read_csv({file_literal(path)}, columns = {{{columns}}}, header = {header}, "
            f"delim = {literal(delimiter)}, quote = '\"', escape = '\"', auto_detect = false, "
            f"strict_mode = true, max_line_size = {delimited.LONGEST_ROW}, "
            "hive_partitioning = false, compression = 'none')"
        )

    def _recover(self, error: Exception) -> None:
        if self._numeric:
            self._numeric.clear()
            self._read(*self._file)
        elif self._tidied:
            super()._recover(error)
        else:
            self._tidy()

    def _tidy(self) -> None:
        self._layout = dataclasses.replace(self._layout, escape=self._sniff_escape())
        copy = self._scratch / "tidy"
        delimited.write_tidy(self._path, self._layout, copy)
        self._read(copy, ",", header=False)
        self._tidied = True

    def _sniff_escape(self) -> str:
        """Spark and MySQL put a backslash before a quote inside quotes."""
        try:
            found = self._fetch(
                f"SELECT Escape FROM sniff_csv({file_literal(self._path)}, quote = '\"', "
                f"delim = {literal(self._layout.delimiter)}, skip = {self._layout.skip}, "
                "all_varchar = true, compression = 'none')"
            )
        except ValueError:
            return '"'
        return "\\" if found == [("\\",)] else '"'


def _may_misread(path: Path) -> bool:
    """Whether the file holds the like of 1_2 or +-1, which DuckDB would take for numbers."""
    with path.open("rb") as stream:
        while block := stream.read(1 << 20) + stream.readline(delimited.LONGEST_ROW):
            if b"+" in block and b"+-" in block:
                return True
            if b"_" in block:
                text = np.frombuffer(block, np.uint8)
                at = np.flatnonzero(text[1:-1] == ord("_"))
                if ((text[at] - ord("0") < 10) & (text[at + 2] - ord("0") < 10)).any():
                    return True
    return False


def open_table(path: Path, scratch: Path, request: Request) -> Table:
    """Tell the format by the content, since standard input has no suffix and suffixes mislead."""
    dialect = request.dialect
    if is_workbook(path):
        from streamcatoni.files.workbook import save_sheet

        save_sheet(path, request, copy := scratch / "sheet")
        commas = dataclasses.replace(dialect, delimiter=",")
        return CsvTable(copy, scratch, dataclasses.replace(request, dialect=commas))
    if dialect.sheet is not None:
        raise ValueError("this is not a workbook, so leave --sheet out")
    start = first_bytes(path)
    # JSON has no comments, but its parser says so better than that of CSV would.
    is_json = re.match(rb'(\xef\xbb\xbf)?(?:\s|(?:#|//).*\n)*+(\[\s*)?\{\s*["}]', start)
    is_parquet = start.startswith(b"PAR1") and b"\0" in start
    kind = dialect.format or ("parquet" if is_parquet else "jsonl" if is_json else "csv")
    if kind == "parquet":
        return ParquetTable(path, scratch, request)
    if kind == "jsonl":
        return JsonTable(path, scratch, request)
    return CsvTable(path, scratch, request)
