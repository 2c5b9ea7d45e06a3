"""A workbook gives what its sheet would as CSV."""

import io
from datetime import datetime

import openpyxl
import pytest

from streamcatoni import analyze

TABLE = [["Arm", "Value"], ["a", 1.234], ["b", 56], [7, True], ["a", "2.5"], ["b", "#N/A"]]
READ = [("a", 1.234), ("b", 56), ("7", 1), ("a", 2.5)], 1


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def test_the_table_is_found_below_a_title_and_beside_other_sheets(read):
    indented = [[], [None, "Export"], [], *([None, *row] for row in TABLE)]
    assert read(workbook(notes=[["About this"]], rows=indented)) == READ


def test_of_several_tables_one_must_be_named(read):
    content = workbook(May=TABLE[:2], June=TABLE)
    with pytest.raises(ValueError, match="'May', 'June'; name the sheet with --sheet"):
        read(content)
    assert read(content, sheet="june") == READ
    with pytest.raises(ValueError, match="no sheet 'July'; the sheets are 'Sheet', 'May'"):
        read(content, sheet="July")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[], *TABLE, ["a", "#DIV/0!"]], "row 8, column 'Value': '#DIV/0!'"),
        ([*TABLE, ["Total", 60]], "row 7 looks like a totals row"),
        ([["group", "amount"], ["a", 1]], "the columns are 'group', 'amount'"),
        ([], "no rows"),
    ],
)
def test_names_the_fault(read, rows, message):
    with pytest.raises(ValueError, match=message):
        read(workbook(rows=rows))


def test_an_id_of_more_digits_than_a_sheet_keeps_is_refused(read):
    with pytest.raises(ValueError, match="too large to be exact"):
        read(workbook(rows=[["arm", "value", "id"], ["a", 1, 1234567890123456]]), unit="id")


def test_dates_put_a_units_rows_in_order(tmp_path):
    days = [datetime(2024, 2, 1), datetime(2024, 1, 2, 12), datetime(2024, 1, 2)]
    rows = [["arm", "value", "day"], *zip("aab", [5, 3, 1], days, strict=True)]
    (path := tmp_path / "book.xlsx").write_bytes(workbook(rows=[[*x, x[0] + "1"] for x in rows]))
    columns = {"arm": "arm", "reward": "value", "time": "day", "unit": "arm1"}
    assert analyze(path, **columns, aggregate="change", contamination=0).arms["a"].raw_mean == 2
