"""Units of assignment: one sample each, and found even if nobody named them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamcatoni import analyze
from streamcatoni.files.batch import joined
from streamcatoni.files.request import Measure, Remarks, Request
from streamcatoni.files.samples import read_table
from streamcatoni.files.units import AGGREGATES
from tests.files.rows import codes

COLUMNS = {"arm": "arm", "reward": "value", "contamination": 0}


@pytest.fixture(params=["frame", "csv", "parquet", "jsonl"])
def held(request, tmp_path):
    """Give a pandas frame as it is, or the path that it was saved to."""

    def held(frame):
        path = tmp_path / "rows"
        if request.param == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        elif request.param != "frame":
            getattr(frame, f"to_{request.param}")(path, index=False)
        return frame if request.param == "frame" else path

    return held


def samples(verdict):
    return [(arm.n, arm.raw_mean) for arm in verdict.arms.values()]


def test_a_unit_is_one_sample_however_its_number_is_written(held):
    users = ["42", "042", " 42.0", "NA", None, "042", "9"]
    rows = pd.DataFrame({"user": users, "arm": [*"ababbba"], "value": [1, 2, 4, 8, 8, None, 0]})
    verdict = analyze(held(rows), unit="user", **COLUMNS)
    assert samples(verdict) == [(2, 2.5), (1, 2)]
    assert "Skipped 3 rows with an empty or NA cell." in verdict.warnings


def test_a_number_and_its_text_are_one_unit():
    table = {"user": [42, 42.0, "42", 7], "arm": [*"aaab"], "value": [1, 2, 4, 0]}
    assert samples(analyze(table, unit="user", **COLUMNS)) == [(1, 7), (1, 0)]


@pytest.mark.parametrize(
    "users",
    [
        [2**60, 2**60 + 1, None],
        np.array([2**24, 2**24 + 1, 1], np.float32),
        ["1.15292E+18", "1.15292E+18", "7"],
    ],
    ids=["a null", "float32", "a spreadsheet"],
)
@pytest.mark.parametrize("held", ["frame", "parquet"], indirect=True)
def test_ids_that_may_have_been_rounded_are_refused(held, users):
    rows = pd.DataFrame({"user": users, "arm": [*"aab"], "value": 1})
    with pytest.raises(ValueError, match=r"column 'user'.*too large to be exact"):
        analyze(held(rows), unit="user", **COLUMNS)


@pytest.mark.parametrize("frame", [pl.DataFrame, lambda x: pd.DataFrame(x, dtype="Int64")])
def test_large_ids_beside_a_null_stay_exact_as_integers(frame):
    rows = frame(
        {"user": [2**60, 2**60 + 1, 2**60 + 2, None], "arm": [0, 0, 1, 1], "value": [1] * 4}
    )
    assert samples(analyze(rows, unit="user", **COLUMNS)) == [(2, 1), (1, 1)]


def test_units_in_two_arms_count_against_the_contamination(held):
    rows = pd.DataFrame({"user": [*range(200), 0], "arm": [*"ab" * 100, "b"], "value": 1})
    with pytest.raises(ValueError, match=r"unit '?0'? is in both 'a' and 'b'.* 1.00% of an arm"):
        analyze(held(rows), unit="user", **COLUMNS | {"contamination": 0.005})
    verdict = analyze(held(rows), unit="user", **COLUMNS | {"contamination": 0.01})
    assert "units_moved" in codes(verdict)
    assert samples(verdict) == [(100, pytest.approx(1.01)), (100, 1)]
    stricter = {"contamination": 0.01, "metrics": {"other": {"contamination": 0}}}
    with pytest.raises(ValueError, match="raise contamination from 0 "):
        analyze(held(rows.assign(other=1)), unit="user", **COLUMNS | stricter)


@pytest.mark.parametrize("held", ["frame", "csv"], indirect=True)
def test_a_sum_that_overflows_is_named(held):
    rows = pd.DataFrame({"user": "u", "arm": "a", "value": [1e308, 1e308]})
    with pytest.raises(ValueError, match=r"unit 'u'.*more than 1e308"):
        analyze(held(rows), unit="user", **COLUMNS)


def test_a_metric_in_a_row_of_its_own_reaches_its_unit(held):
    rows = pd.DataFrame({"user": [1, 1, 2, 3], "arm": [*"aabb"], "value": [5, None, 1, None]})
    rows["refund"] = [None, 1, None, None]
    options = {"unit": "user", "metrics": {"refund": {}}, **COLUMNS}
    verdict = analyze(held(rows), **options)
    assert [(x.n, x.missing) for x in verdict.metrics["refund"].values()] == [(1, 0), (0, 1)]
    filled = analyze(held(rows), empty={"value": 0, "refund": 0}, **options)
    assert samples(filled) == [(1, 5), (2, 0.5)]
    assert filled.metrics["refund"]["b"].n == 2


BY_HAND = {
    "sum": sum,
    "mean": np.mean,
    "count": len,
    "any": lambda x: float(any(x)),
    "min": min,
    "max": max,
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
    "change": lambda x: x[-1] - x[0],
}


@settings(suppress_health_check=list(HealthCheck), max_examples=10, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=20))
@pytest.mark.parametrize("held", ["frame", "csv"], indirect=True)
def test_every_aggregate_follows_time_and_then_position(held, rows):
    frame = pd.DataFrame(rows, columns=["user", "time", "value"])
    measures = tuple(Measure("value", name) for name in AGGREGATES)
    request = Request(measures, unit="user", time="time")
    found = joined(list(read_table(held(frame), request, Remarks())))
    rows_by_time = sorted(rows, key=lambda row: row[1])
    units = [[row for row in rows_by_time if row[0] == user] for user in frame.user.unique()]
    assert found.times.tolist() == [unit[0][1] for unit in units]
    for name, values in zip(AGGREGATES, found.numbers, strict=True):
        assert values == pytest.approx([BY_HAND[name]([row[2] for row in unit]) for unit in units])


def visits(users, each, seed=0):
    """An A/A test in which each user has a level of their own, with the rows in rounds."""
    rng = np.random.default_rng(seed)
    user = np.tile(np.arange(users), each)
    arm = rng.integers(0, 2, users)[user]
    value = rng.normal(size=users)[user] + rng.normal(size=len(user))
    return pd.DataFrame({"arm": arm, "value": value, "user": [f"u{i}" for i in user]})


@pytest.mark.parametrize("order", ["rounds", "user", "arm"])
def test_a_repeating_unit_takes_the_certificate_until_it_is_named(held, order):
    rows = visits(100, 20)
    table = held(rows if order == "rounds" else rows.sort_values(order))
    verdict = analyze(table, **COLUMNS)
    assert (verdict.best, verdict.certified) == (None, False)
    assert any("--unit 'user'" in x and "--independent" in x for x in verdict.warnings)
    assert analyze(table, unit="user", **COLUMNS).certified


@pytest.mark.parametrize("held", ["frame", "parquet"], indirect=True)
def test_repeats_are_found_far_apart_or_in_one_heavy_user(held):
    assert "repeated_units" in codes(analyze(held(visits(100_000, 2)), **COLUMNS))
    rows = visits(200_000, 1)
    rows.loc[199_000:, ["user", "arm"]] = "bot", 1
    assert "repeated_units" in codes(analyze(held(rows), **COLUMNS))


def test_a_few_users_in_both_arms_and_a_placeholder_do_not_hide_the_unit():
    rows = visits(1000, 4)
    rows.loc[:29, "arm"] = 1 - rows.arm[:30]
    rows.loc[::5, "user"] = "anonymous"
    assert "repeated_units" in codes(analyze(rows, **COLUMNS))
    assert "repeated_units" not in codes(analyze(rows, independent=True, **COLUMNS))


def test_a_unit_in_the_index_is_found_and_can_be_named():
    rows = visits(100, 20).set_index("user")
    assert "repeated_units" in codes(analyze(rows, **COLUMNS))
    assert analyze(rows, unit="user", **COLUMNS).samples == 100


def test_a_unit_within_a_larger_one_is_not_enough(held):
    rows = visits(100, 20).assign(session=lambda rows: rows.index % 500)
    assert "repeated_units" in codes(analyze(held(rows), unit="session", **COLUMNS))
    assert "repeated_units" not in codes(analyze(held(rows), unit="user", **COLUMNS))


@pytest.mark.parametrize("share", [0.5, 0.02])
@pytest.mark.parametrize("by_arm", [False, True])
def test_ordinary_columns_are_not_taken_for_units(held, share, by_arm):
    rng = np.random.default_rng(0)
    rows = visits(3000, 1).assign(arm=(rng.random(3000) < share).astype(int))
    rows["country"] = rng.zipf(1.5, 3000).clip(max=10**6)
    rows["second"] = np.sort(rng.integers(0, 20_000, 3000))
    rows["name"] = rows.arm.map({0: "old", 1: "new"})
    rows["coupon"] = np.where(rows.arm, rng.choice([*"xyz"], 3000), "")
    rows["price"] = rows.arm + rng.choice([9.99, 19.99], 3000)
    rows["site"], rows["note"], rows["tags"] = "shop", None, [np.arange(2)] * 3000
    table = held(rows.sort_values("arm", kind="stable") if by_arm else rows)
    assert "repeated_units" not in codes(analyze(table, **COLUMNS))


def test_a_threshold_on_units_needs_an_aggregate_of_its_own():
    rows = {"user": [1, 1, 2, 2], "arm": list("aabb"), "x": [1] * 4, "ms": [200, 200, 200, 400]}
    options = {"arm": "arm", "reward": "x", "unit": "user", "contamination": 0}
    options["metrics"] = {"ms": {"above": 250}}
    with pytest.raises(ValueError, match="give 'ms' an aggregate"):
        analyze(rows, aggregate="mean", **options)
    slow = analyze(rows, aggregate={"ms": "mean"}, **options).metrics["ms"]
    assert (slow["a"].estimate, slow["b"].estimate) == (0, 1)
