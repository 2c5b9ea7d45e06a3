"""Where the table stands in a file of delimited text, and what its rows are.

The header is found by the names that the user asks for. DuckDB's sniffer is not trusted with that:
it takes rows that begin with # for comments and ragged rows for a title, and drops them silently.
"""

import csv
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from streamcatoni.files.columns import find_columns, fold
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.numbers import is_number

LONGEST_ROW = 2_000_000
HEAD_LINES = 100
_DELIMITERS = (",", ";", "\t", "|")
# The unit separator stands in where a file has one column, so that "1,5" stays one cell.
_NO_DELIMITER = "\x1f"


@dataclass(frozen=True)
class Layout:
    """`skip` lines, then the header unless `bare`, then rows of `len(header)` cells."""

    header: list[str]
    delimiter: str
    skip: int = 0
    bare: bool = False
    escape: str = '"'


def _open(path: Path) -> TextIO:
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    return path.open(encoding="utf-8-sig")


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(LONGEST_ROW + 1):
        if len(line) > LONGEST_ROW:
            raise ValueError(f"a line is longer than {LONGEST_ROW:,} characters")
        yield line


def _split(lines: list[str], start: int, delimiter: str) -> list[str]:
    """The cells of the row at line `start`. A wrapped column name runs over several lines."""
    try:
        return next(csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"a quote is never closed: {error}") from None


def find_layout(path: Path, wanted: Sequence[str | None], dialect: Dialect) -> Layout:
    """The header is the first of the widest lines that hold the most wanted names."""
    skip = dialect.skip or 0
    with _open(path) as text:
        head = list(islice(_lines(text), skip, skip + HEAD_LINES))
    starts = [i for i, line in enumerate(head) if line.strip()]
    if not starts:
        raise ValueError("there are no rows")
    names = {fold(name) for name in wanted if name is not None}

    def merit(choice: tuple[int, str]) -> tuple[int, int]:
        cells = [cell for cell in _split(head, *choice) if cell.strip()]
        return len(names.intersection(map(fold, cells))), len(cells)

    if not names and is_number(head[starts[0]]):
        return Layout(["1"], _NO_DELIMITER, skip, bare=True)
    if dialect.skip is not None or not names:
        starts = starts[:1]
    delimiters = [dialect.delimiter] if dialect.delimiter else _DELIMITERS
    start, delimiter = max(((i, d) for i in starts for d in delimiters), key=merit)
    header = _split(head, start, delimiter)
    if len(header) == 1:
        delimiter = _NO_DELIMITER
    reward = find_columns(wanted, header)[0]
    above = _split(head, start - 1, delimiter) if start else []
    if len(above) == len(header) and is_number(above[reward]):
        raise ValueError(
            f"row {skip + start} looks like data but is above the header; "
            f"move the header up, or pass --skip {skip + start}"
        )
    return Layout(header, delimiter, skip + start)


def rows(path: Path, layout: Layout, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, without blank lines, numbered as a spreadsheet would."""
    number = layout.skip
    with _open(path) as text:
        records = csv.reader(
            islice(_lines(text), layout.skip, None),
            delimiter=layout.delimiter,
            escapechar=None if layout.escape == '"' else layout.escape,
            skipinitialspace=True,
            strict=strict,
        )
        try:
            for number, cells in enumerate(records, layout.skip + 1):
                if number == layout.skip + 1 and not layout.bare:
                    continue
                # In a single column a blank line is an empty cell.
                if len(cells) > 1 or len(layout.header) == 1 or "".join(cells).strip():
                    yield number, cells
        except csv.Error as error:
            raise ValueError(f"row {number + 1} has a quote out of place: {error}") from None


def write_tidy(path: Path, layout: Layout, copy: Path) -> None:
    """Copy the rows as standard CSV without a header, or name the first that does not fit."""
    width = len(layout.header)
    named = max((i + 1 for i, name in enumerate(layout.header) if name.strip()), default=width)
    with copy.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        for number, cells in rows(path, layout):
            if len(cells) != width:
                if "".join(cells[width:] if len(cells) >= named else cells).strip():
                    raise ValueError(_ragged(number, cells, layout))
                cells = (cells + [""] * width)[:width]
            writer.writerow(cells)


def _ragged(number: int, cells: list[str], layout: Layout) -> str:
    found = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
    message = f"row {number} has {found} but the header has {len(layout.header)}: "
    message += reprlib.repr(cells)
    if len(cells) > len(layout.header):
        return f"{message}; put quotes around a cell that holds {layout.delimiter!r}"
    return f"{message}; complete the row or remove it"
