"""One sheet of a workbook (xlsx, xlsb, xls or ods), saved as CSV with its rows in place."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from streamcatoni.checks import listing
from streamcatoni.extras import needs
from streamcatoni.files.columns import fold
from streamcatoni.files.delimited import HEAD_LINES
from streamcatoni.files.progress import progress_bar
from streamcatoni.files.request import Request

with needs("files"):
    import python_calamine as calamine


def save_sheet(path: Path, request: Request, copy: Path) -> None:
    """Save the sheet that is named, or else the only one that has the wanted columns."""
    try:
        with (
            progress_bar("Opening the workbook"),
            path.open("rb") as stream,
            calamine.CalamineWorkbook.from_filelike(stream) as book,
            copy.open("w", encoding="utf-8", newline="") as text,
        ):
            csv.writer(text, lineterminator="\n").writerows(_rows(_chosen(book, request)))
    except calamine.CalamineError as error:
        raise ValueError(f"the workbook cannot be read: {error}") from None


def _chosen(book: calamine.CalamineWorkbook, request: Request) -> calamine.CalamineSheet:
    names = book.sheet_names
    if (stated := request.dialect.sheet) is not None:
        names = [name for name in names if fold(name) == fold(stated)]
        if not names:
            raise ValueError(
                f"there is no sheet {stated!r}; the sheets are {listing(book.sheet_names)}"
            )
    opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = [sheet for sheet in opened if sheet.height]
    if not filled:
        raise ValueError("there are no rows")
    wanted = {fold(name) for name in request.wanted if name is not None}
    fitting = [
        sheet
        for sheet in filled
        if any(wanted <= set(map(fold, row)) for row in islice(_rows(sheet), HEAD_LINES))
    ]
    if len(choices := fitting or filled) > 1:
        raise ValueError(
            f"the rows could be in any of {listing([sheet.name for sheet in choices])}; "
            "name the sheet with --sheet"
        )
    return choices[0]


def _rows(sheet: calamine.CalamineSheet) -> Iterator[list[str]]:
    return (list(map(_text, row)) for row in sheet.iter_rows(preserve_errors=True))


def _text(cell: Any) -> str:
    if isinstance(cell, calamine.CellError):
        return cell.value
    if not isinstance(cell, float):
        return str(cell)
    # A spreadsheet keeps 15 digits, so a longer id is rounded. An exponent shows that.
    if abs(cell) >= 1e15:
        return f"{cell:.16e}"
    if cell.is_integer():
        return str(int(cell))
    # With a fourth decimal, 1.234 cannot be taken for a thousand.
    return f"{cell!r}0" if repr(cell)[-4:-3] == "." else repr(cell)
