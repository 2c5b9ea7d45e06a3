"""Times as exports spell them give one order, or a message that names what settles it."""

from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamcatoni.files.batch import joined
from streamcatoni.files.dialect import Dialect
from streamcatoni.files.request import Measure, Remarks, Request
from streamcatoni.files.samples import read_table

MOMENTS = [datetime(2024, 2, 1, 0, 5), datetime(2023, 12, 31, 13, 30), datetime(2024, 1, 2, 12, 0)]
SECONDS = [moment.replace(tzinfo=UTC).timestamp() for moment in MOMENTS]


def times(data, **dialect):
    request = Request((Measure("value"),), time="when", dialect=Dialect(**dialect))
    return joined(list(read_table(data, request, Remarks()))).times.tolist()


@pytest.fixture(params=["frame", "file"])
def table(request, tmp_path):
    def table(cells):
        frame = pd.DataFrame({"when": cells, "value": 1})
        frame.to_csv(path := tmp_path / "rows.csv", index=False)
        return frame if request.param == "frame" else path

    return table


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H:%M",
        "%d-%m-%Y %H:%M:%S,%f",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
    ],
)
def test_a_spelling_gives_the_time(table, form):
    assert times(table([moment.strftime(form) for moment in MOMENTS])) == SECONDS


@pytest.mark.parametrize(
    "cell",
    [
        "2024-02-01T02:05:00+02:00",
        "2024-02-01 02:05:00+02",
        "2024-01-31 19:05:00 -0500",
        "2024-02-01 01:05:00 CET",
        "Jan 31, 2024 4:05:00 PM PST",
        "Thu Feb 01 2024 01:05:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_a_zone_is_heeded(table, cell):
    assert times(table([cell, "2023-12-31 13:30"])) == SECONDS[:2]


@pytest.mark.parametrize("cells", [["1706745900000", "5"], ["45323,5", "5"], ["20240201", "5"]])
def test_plain_numbers_keep_their_order(table, cells):
    assert times(table(cells)) == [float(cell.replace(",", ".")) for cell in cells]


def test_an_ambiguous_date_needs_the_option(table):
    with pytest.raises(ValueError, match=r"'01/02/24' may begin.*--dates dmy"):
        times(table(["01/02/24", "02/02/24"]))
    days = {"dmy": (2003, 2, 1), "mdy": (2003, 1, 2), "ymd": (2001, 2, 3)}
    for order, day in days.items():
        assert times(table(["01/02/03"]), dates=order) == [datetime(*day, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024", "01/13/2024"], "does not fit the order dmy.*'13/01/2024'"),
        (["2024-01-31", "45323"], "first times, which are dates"),
        (["45323", "2024-01-31"], "first times, which are numbers"),
        (["2024-01-31", "2024-02-30"], "is not a date"),
        (["2024-01-31", "12:30"], "is not a date"),
        (["2024-01-31", "soon"], "is not a date"),
        (["2024-01-31", "2024-01-31 10:00:00 XYZ"], "unknown time zone XYZ"),
        (["2024-01-31", None], "no time"),
    ],
)
def test_a_fault_names_its_row(table, cells, message):
    with pytest.raises(ValueError, match=rf"(row 3|when\[1\]).*{message}"):
        times(table(cells))


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, "parquet"])
def test_times_that_are_stored_as_such(kind, tmp_path):
    def table(cells):
        columns = {"when": [*cells, None], "value": [*[1] * len(cells), None]}
        pl.DataFrame(columns).write_parquet(path := tmp_path / "rows")
        return path if kind == "parquet" else kind(columns)

    east = timezone(timedelta(hours=2))
    assert times(table(MOMENTS)) == SECONDS
    assert times(table([x.replace(tzinfo=UTC).astimezone(east) for x in MOMENTS])) == SECONDS
    assert times(table([date(1970, 1, 2)])) == [86400]


def test_numpy_times():
    found = times({"when": np.array(MOMENTS, "datetime64[ns]"), "value": [1, 1, 1]})
    assert np.argsort(found).tolist() == [1, 2, 0]
