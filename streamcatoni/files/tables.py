"""Each format as an SQL table of text cells, streamed in the file's order."""

import codecs
import dataclasses
import json
import re
import reprlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from streamcatoni.files import delimited
from streamcatoni.files.columns import find_columns, fold
from streamcatoni.files.database import BATCH_ROWS, connect, file_literal, literal
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.progress import progress_bar
from streamcatoni.files.unpack import first_bytes

_NUMERIC = re.compile(r"BOOLEAN|DOUBLE|FLOAT|DECIMAL\(.*\)|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")

_SHORT = re.compile(r"\D*[1-9]\d{0,2}\D*")


class Table:
    """A file's columns, named c0, c1 and so on in SQL, so that no header is ever code.

    `positions` are those of the wanted columns, of which the first holds the rewards.
    """

    header: list[str]
    positions: list[int]
    # The rewards are stored as numbers, not as text.
    numeric = False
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

    def row_name(self, index: int) -> str:
        """How a person finds the row that comes at `index` in a stream."""
        return f"row {index + 1}"

    def stream(self, columns: str, clause: str = "") -> Iterator[tuple[Any, float]]:
        """Arrow batches of the SQL expressions `columns`, each with the share of the file read."""
        done = 0
        while True:
            with self._database.cursor() as cursor:
                cursor.execute("SET enable_progress_bar = true")
                cursor.execute("SET enable_progress_bar_print = false")
                # Room for the parsing threads to run ahead while Python folds a batch.
                cursor.execute("SET streaming_buffer_size = '48MB'")
                query = f"SELECT {columns} FROM {self._source} {clause}"
                try:
                    result = cursor.sql(f"{query} OFFSET {done}" if done else query)
                    for batch in result.to_arrow_reader(BATCH_ROWS):
                        done += len(batch)
                        yield batch, max(0.0, cursor.query_progress() / 100)
                    return
                # Arrow passes an error in mid-stream on as an OSError.
                except (duckdb.Error, OSError) as error:
                    self._recover(error)

    def implies_point(self) -> bool:
        """Whether 1.234 is to be read with a decimal point, without looking for proof."""
        return self.favours_point

    def search(self, pattern: str) -> str | None:
        """The first reward cell that matches a regular expression."""
        cell = f"CAST(c{self.positions[0]} AS VARCHAR)"
        clause = f"WHERE regexp_matches({cell}, {literal(pattern)}) LIMIT 1"
        found = [batch[0][0].as_py() for batch, _ in self.stream(cell, clause) if len(batch)]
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
    def __init__(self, path: Path, scratch: Path, wanted: Sequence[str | None]) -> None:
        super().__init__(path, scratch)
        source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        described = self._fetch(f"DESCRIBE FROM {source}")
        self.header = [column[0] for column in described]
        self.positions = find_columns(wanted, self.header)
        self.numeric = bool(_NUMERIC.fullmatch(described[self.positions[0]][1]))
        self._source = f"{source} {_aliases(len(self.header))}"


class JsonTable(Table):
    def __init__(self, path: Path, scratch: Path, wanted: Sequence[str | None]) -> None:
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
            if {fold(name) for name in wanted if name} <= set(map(fold, keys)):
                break
        self.header = [keys[position] for position in find_columns(wanted, keys)]
        self.positions = list(range(len(wanted)))
        columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in self.header)
        self._source = (
            f"read_json({file}, columns = {{{columns}}}, records = true, "
            f"case_insensitive_keys = true) {_aliases(len(wanted))}"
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

    def __init__(
        self, path: Path, scratch: Path, wanted: Sequence[str | None], dialect: Dialect
    ) -> None:
        super().__init__(path, scratch)
        self._layout = layout = delimited.find_layout(path, wanted, dialect)
        self.header = layout.header
        self.positions = find_columns(wanted, self.header)
        self.favours_point = layout.delimiter == ","
        self._tidied = False
        if layout.skip or layout.bare:
            with progress_bar("Finding the rows"):
                self._tidy()
        else:
            self._read(path, layout.delimiter, header=True)

    def row_name(self, index: int) -> str:
        rows = delimited.rows(self._path, self._layout, strict=False)
        return f"row {next(islice(rows, index, None))[0]}"

    def implies_point(self) -> bool:
        """Not beside numbers such as 987, which is how a German sheet writes 987 and 1234."""
        if not self.favours_point:
            return False
        head = islice(delimited.rows(self._path, self._layout, strict=False), 2048)
        column = self.positions[0]
        return not any(_SHORT.fullmatch("".join(cells[column : column + 1])) for _, cells in head)

    def _read(self, path: Path, delimiter: str, header: bool) -> None:
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.header)))
        self._source = (
            f"read_csv({file_literal(path)}, columns = {{{columns}}}, header = {header}, "
            f"delim = {literal(delimiter)}, quote = '\"', escape = '\"', auto_detect = false, "
            f"strict_mode = true, max_line_size = {delimited.LONGEST_ROW}, "
            "hive_partitioning = false, compression = 'none')"
        )

    def _recover(self, error: Exception) -> None:
        if self._tidied:
            super()._recover(error)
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


def open_table(path: Path, scratch: Path, wanted: Sequence[str | None], dialect: Dialect) -> Table:
    """Tell the format by the content, since standard input has no suffix and suffixes mislead."""
    start = first_bytes(path)
    # JSON has no comments, but its parser says so better than that of CSV would.
    is_json = re.match(rb'(\xef\xbb\xbf)?(?:\s|(?:#|//).*\n)*+(\[\s*)?\{\s*["}]', start)
    is_parquet = start.startswith(b"PAR1") and b"\0" in start
    kind = dialect.format or ("parquet" if is_parquet else "jsonl" if is_json else "csv")
    if kind == "parquet":
        return ParquetTable(path, scratch, wanted)
    if kind == "jsonl":
        return JsonTable(path, scratch, wanted)
    return CsvTable(path, scratch, wanted, dialect)
